//! Everything that stands between a job and a runner.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use qlens_model::{Explanation, Job, JobState, Reason, RunTimes};

use crate::advice;
use crate::fleet::{Fleet, GroupExclusion, LabelSet, Runner, RunnerCounts, Supply};
use crate::labels::looks_one_off;
use crate::wording::{IdleCause, LabelHint, NoRunner, Obstacle, RunningJob, ShutOut};

/// A scale set at zero is in no list, and gets this long to make a runner.
const SCALE_UP: SignedDuration = SignedDuration::from_mins(15);

/// `jobs` are the snapshot's rows for the fleet's jobs.
pub(crate) fn explain(fleet: &Fleet, jobs: &[Job], job: usize, run_times: &dyn RunTimes) -> Explanation {
    let Some(row) = jobs.get(job).filter(|row| row.state.is_queued()) else {
        return Explanation::default();
    };
    let mut obstacles = Vec::from_iter(row.reason.clone());
    if row.state != JobState::Stuck {
        let (set, priority) = (fleet.label_set_of(job), fleet.jobs[job].priority);
        let is_reason = row.state == JobState::Waiting && set.runners.is_empty();
        let closed = shut_out(fleet, set).skip(usize::from(is_reason)).map(Obstacle::ShutOut);
        obstacles.extend(closed.map(Reason::from));
        let others = [
            meant_label(fleet, set).map(|(label, nearest)| Obstacle::UnknownLabel { label, nearest }),
            jobs_ahead(fleet, job),
            held_runners(fleet, set, |job| run_times.real(&jobs[job])),
            names_where(fleet, set, |runner| runner.is_busy() && runner.job.is_none())
                .map(Obstacle::BusyElsewhere),
            names_where(fleet, set, |runner| !runner.is_online()).map(Obstacle::Offline),
            lacking_labels(fleet, set),
            fleet.jobs[job].controlled.then_some(Obstacle::Controller { priority }),
        ];
        obstacles.extend(others.into_iter().flatten().map(Reason::from));
    }
    Explanation { obstacles, advice: advice::for_job(fleet, jobs, job, run_times) }
}

/// Why a job in line has no runner yet.
pub(crate) fn waiting_reason(fleet: &Fleet, job: usize) -> Obstacle<'_> {
    let set = fleet.label_set_of(job);
    let pool = &fleet.pools[set.pool];
    let RunnerCounts { total, online, busy, idle } = set.counts;
    if let Some(group) = shut_out(fleet, set).next().filter(|_| total == 0) {
        return Obstacle::ShutOut(group);
    }
    match pool.supply {
        _ if fleet.is_passed_over(job) => Obstacle::IdleRunner { idle, cause: idle_cause(fleet, job) },
        _ if idle > 0 => Obstacle::Starting { idle },
        Supply::Hosted => Obstacle::Hosted,
        Supply::Group => Obstacle::RunnerGroup,
        Supply::Autoscaled => Obstacle::Scaling,
        Supply::Fixed if !fleet.is_countable(pool, set.repo.as_deref()) => {
            Obstacle::RunnersUnread(&set.labels)
        }
        Supply::Fixed if total == 0 => match no_runner(fleet, set) {
            None => Obstacle::RunnersUnread(&set.labels),
            Some(_) if pool.runs_on_unlisted => Obstacle::RunnersUnlisted,
            Some(_) if !set.ran_on.is_empty() => Obstacle::RunnersGone(&set.labels),
            Some(unmatched) => Obstacle::NoRunner(unmatched),
        },
        Supply::Fixed if online == 0 => Obstacle::RunnersOffline { total },
        Supply::Fixed => Obstacle::RunnersBusy { busy, online },
    }
}

/// Why a job in line will never start, unless there is any sign that a runner could still come for it.
pub(crate) fn never_starts(fleet: &Fleet, job: usize) -> Option<Obstacle<'_>> {
    let set = fleet.label_set_of(job);
    let may_yet_come = fleet.saved_files
        || fleet.jobs[job].controlled
        || fleet.waited(job) < SCALE_UP
        || !set.ran_on.is_empty()
        || !fleet.pools[set.pool].unregistered.is_empty();
    let reason = (!may_yet_come).then(|| waiting_reason(fleet, job));
    let has_no_other = matches!(no_runner(fleet, set), Some(NoRunner { hint: LabelHint::Mistyped, .. }));
    reason.filter(|reason| has_no_other && matches!(reason, Obstacle::NoRunner(_) | Obstacle::ShutOut(_)))
}

/// The groups that keep such jobs from runners with their labels.
pub(crate) fn shut_out<'a>(fleet: &'a Fleet, set: &'a LabelSet) -> impl Iterator<Item = ShutOut<'a>> {
    set.shut_out.iter().map(|&GroupExclusion { group, exclusion }| ShutOut {
        group: &fleet.groups[group].listed.name,
        repo: set.repo.as_deref().unwrap_or("its repository"),
        exclusion,
    })
}

/// For labels that no listed runner has; `None` if one that could not be listed may have them.
pub(crate) fn no_runner<'a>(fleet: &Fleet, set: &'a LabelSet) -> Option<NoRunner<'a>> {
    let repo = set.repo.as_deref();
    // A scale set can have labels besides its name, and its runners are listed with none.
    let hides_labels = |runner: &Runner| runner.listed.labels.is_empty() && runner.serves(repo);
    let hint = if fleet.unread_runners_for(repo).is_some() {
        return None;
    } else if set.labels.iter().any(|label| looks_one_off(label)) {
        LabelHint::OneOff
    } else if fleet.runners.iter().any(hides_labels) {
        LabelHint::ScaleSet
    } else if !fleet.unread_groups.is_empty() {
        LabelHint::UnreadGroups
    } else {
        LabelHint::Mistyped
    };
    Some(NoRunner { labels: &set.labels, hint })
}

pub(crate) fn idle_cause(fleet: &Fleet, job: usize) -> IdleCause {
    if fleet.jobs[job].controlled { IdleCause::Controller } else { IdleCause::Unseen }
}

fn names_where<'a>(fleet: &'a Fleet, set: &LabelSet, test: fn(&Runner) -> bool) -> Option<Vec<&'a str>> {
    let names =
        Vec::from_iter(fleet.runners_at(&set.runners).filter(|runner| test(runner)).map(Runner::name));
    (!names.is_empty()).then_some(names)
}

/// A label that no runner has or is known to have had, and the one that it nearly spells.
pub(crate) fn meant_label<'a>(fleet: &'a Fleet, set: &'a LabelSet) -> Option<(&'a str, &'a str)> {
    if fleet.pools[set.pool].supply != Supply::Fixed || !set.ran_on.is_empty() {
        return None;
    }
    let carried: BTreeSet<&String> = fleet.runners.iter().flat_map(|runner| &runner.labels).collect();
    let label = set.labels.iter().find(|label| !carried.contains(label))?;
    let distances = carried.into_iter().map(|other| (strsim::damerau_levenshtein(label, other), other));
    let (_, nearest) = distances.filter(|(distance, _)| *distance <= 2).min()?;
    Some((label, nearest))
}

fn jobs_ahead(fleet: &Fleet, job: usize) -> Option<Obstacle<'_>> {
    let set = fleet.label_set_of(job);
    let ours: BTreeSet<&usize> = set.runners.iter().collect();
    let competes = |other: &LabelSet| {
        if ours.is_empty() {
            other.pool == set.pool && other.runners.is_empty()
        } else {
            other.runners.iter().any(|runner| ours.contains(runner))
        }
    };
    let rivals: Vec<bool> = fleet.label_sets.iter().map(competes).collect();
    let before = &fleet.line[..fleet.line.iter().position(|&other| other == job)?];
    let ahead = before.iter().filter(|&&other| rivals[fleet.jobs[other].label_set]);
    let jobs = ahead.clone().count() as u64;
    let in_other_pools = ahead.filter(|&&other| fleet.label_set_of(other).pool != set.pool).count() as u64;
    (jobs > 0).then_some(Obstacle::JobsAhead { jobs, in_other_pools })
}

/// The jobs on its runners, longest-running first.
fn held_runners<'a>(
    fleet: &'a Fleet,
    set: &LabelSet,
    run_time: impl Fn(usize) -> Option<SignedDuration>,
) -> Option<Obstacle<'a>> {
    let holder = |runner: &'a Runner| {
        let job = runner.job?;
        let ran = fleet.jobs[job].started.map(|start| fleet.now.duration_since(start));
        let left = ran.and_then(|ran| run_time(job)?.checked_sub(ran)).filter(|left| left.is_positive());
        Some(RunningJob { name: &fleet.jobs[job].listed.name, runner: runner.name(), ran, left })
    };
    let mut holders = Vec::from_iter(fleet.runners_at(&set.runners).filter_map(holder));
    holders.sort_by_key(|job| job.ran.map(std::cmp::Reverse));
    (set.counts.idle == 0 && !holders.is_empty()).then_some(Obstacle::RunnersHeld(holders))
}

/// The runners of its pool that cannot take it.
fn lacking_labels<'a>(fleet: &'a Fleet, set: &'a LabelSet) -> Option<Obstacle<'a>> {
    let lacks = |runner: &'a Runner| (runner.name(), Vec::from_iter(set.labels.difference(&runner.labels)));
    let members = fleet.runners_at(&fleet.pools[set.pool].members);
    let unsuited = Vec::from_iter(members.map(lacks).filter(|(_, missing)| !missing.is_empty()));
    (!unsuited.is_empty()).then_some(Obstacle::LackingLabels(unsuited))
}
