//! What would start a job sooner.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Advice, Job, JobState, RunTimes, Scenario, Start, Trial};

use crate::engine::Engine;
use crate::explain::meant_label;
use crate::fleet::Fleet;
use crate::read::wire::Run;
use crate::wording::{Exclusion, Remedy, StatusReason};

/// How long a runner takes to come free once its job is cancelled.
const CANCELLING: SignedDuration = SignedDuration::from_secs(10);

/// `jobs` are the snapshot's rows for the fleet's jobs.
pub(crate) fn for_job(fleet: &Fleet, jobs: &[Job], job: usize, run_times: &dyn RunTimes) -> Vec<Advice> {
    let Some(run) = fleet.run_of(job).filter(|_| fleet.jobs[job].state != JobState::Stuck) else {
        return Vec::new();
    };
    // The plan has no time for the job as it stands, so there is no gain to tell.
    let untimed = |remedy: Remedy| {
        let (text, command) = (remedy.text(run), remedy.command(run)?);
        Some(Advice { kind: remedy.kind(), text, command, ..Advice::default() })
    };
    let label = meant_label(fleet, fleet.label_set_of(job))
        .map(|(label, meant)| Remedy::ChangeLabel { label, meant });
    let remedies = [approval(fleet, job, run), label, group_access(fleet, job, run)];
    let mut advice = Vec::from_iter(remedies.into_iter().flatten().filter_map(untimed));

    let superseded = superseded_ahead(fleet, job, run);
    if superseded.is_empty() {
        return advice;
    }
    let start =
        |run_times| Engine::play(fleet, jobs, Scenario::of(run_times)).into_plan().starts.swap_remove(job);
    let of_superseded =
        fleet.jobs.iter().zip(jobs).filter(|(job, _)| superseded.contains(&job.listed.run_id));
    let cancelled = Cancelled {
        jobs: of_superseded.map(|(_, row)| row.id.as_str()).collect(),
        now: fleet.now,
        others: run_times,
    };
    let Some(cancel) = untimed(Remedy::CancelSuperseded(Vec::from_iter(superseded))) else { return advice };
    match (start(run_times), start(&cancelled)) {
        (Some(present @ Start::At(_)), Some(start)) => {
            let Advice { kind, text, command, .. } = cancel;
            let trial = Trial { kind, text, command, start, finishes: None };
            advice.extend(Advice::choose(fleet.now, &present, [vec![trial]]));
        }
        (_, Some(Start::At(start))) => advice.push(Advice { planned_start: Some(start), ..cancel }),
        _ => advice.push(cancel),
    }
    advice
}

fn approval<'a>(fleet: &'a Fleet, job: usize, run: &Run) -> Option<Remedy<'a>> {
    let is_held = matches!(fleet.jobs[job].reason, Some(StatusReason::Approval(_)));
    let reviewed = fleet.holds.get(&run.id)?.deployments.iter().filter(|one| !one.reviewers.is_empty());
    let environments = Vec::from_iter(reviewed.map(|deployment| &deployment.environment));
    (is_held && !environments.is_empty()).then_some(Remedy::Approve(environments))
}

fn group_access<'a>(fleet: &'a Fleet, job: usize, run: &Run) -> Option<Remedy<'a>> {
    let set = fleet.label_set_of(job);
    let closed =
        set.shut_out.iter().find(|one| one.exclusion == Exclusion::Repository && set.runners.is_empty())?;
    let group = &fleet.groups[closed.group].listed;
    Some(Remedy::JoinGroup { name: &group.name, group: group.id, repository: run.repository.as_ref()?.id? })
}

/// The open runs of older commits on the job's branch that hold its runners, or its place in a concurrency group.
fn superseded_ahead(fleet: &Fleet, job: usize, run: &Run) -> BTreeSet<u64> {
    let (set, place) = (fleet.label_set_of(job), fleet.line.iter().position(|&other| other == job));
    let ahead: BTreeSet<&usize> = fleet.line[..place.unwrap_or(0)].iter().collect();
    let is_in_its_way = |other: usize, older: &Run| {
        let theirs = fleet.label_set_of(other);
        let competes =
            theirs.pool == set.pool || theirs.runners.iter().any(|runner| set.runners.contains(runner));
        match (&fleet.jobs[job].reason, place) {
            (Some(StatusReason::Concurrency(_)), _) => older.workflow_id == run.workflow_id,
            (_, Some(_)) => competes && (ahead.contains(&other) || fleet.jobs[other].is_really_running()),
            _ => false,
        }
    };
    let older =
        |other| fleet.run_of(other).filter(|older| supersedes(run, older) && is_in_its_way(other, older));
    (0..fleet.jobs.len()).filter_map(older).map(|older| older.id).collect()
}

/// A run that someone scheduled or started by hand is wanted for its own sake.
fn supersedes(newer: &Run, older: &Run) -> bool {
    let follows_commits = |run: &Run| run.is_for_pull_request() || run.event.as_deref() == Some("push");
    older.is_open()
        && older.created_at < newer.created_at
        && older.head_sha.as_ref().zip(newer.head_sha.as_ref()).is_some_and(|(old, new)| old != new)
        && follows_commits(older)
        && follows_commits(newer)
        && older.repo() == newer.repo()
        && older.branch().is_some_and(|branch| Some(branch) == newer.branch())
}

/// Some jobs end at once.
struct Cancelled<'a> {
    jobs: BTreeSet<&'a str>,
    now: Timestamp,
    others: &'a dyn RunTimes,
}

impl RunTimes for Cancelled<'_> {
    fn real(&self, job: &Job) -> Option<SignedDuration> {
        if !self.jobs.contains(job.id.as_str()) {
            return self.others.real(job);
        }
        Some(job.started.map_or(SignedDuration::ZERO, |start| self.now.duration_since(start) + CANCELLING))
    }
}
