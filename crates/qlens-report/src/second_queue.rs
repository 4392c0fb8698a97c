//! A job that one scheduler calls running, while the work that it submitted waits in another; or whose runner does.

use std::collections::HashMap;

use jiff::Timestamp;
use qlens_model::zone::Rfc3339;
use qlens_model::{HandedOn, Handoff, Job, JobState, Note, Reason, Snapshot};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::position::{self, Ahead, waited_s};
use crate::reading::AnsweredSource;
use crate::wording::{Caveat, Obstacle};
use crate::{ReportScope, StartEstimate};

/// The job that was submitted, where it stands, and the wait across both queues.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SecondQueue {
    pub source: String,
    pub pool: String,
    pub id: String,
    /// It is the pod of a runner that the job waits for, and not the job's own work.
    #[serde(default)]
    pub is_runner: bool,
    pub state: JobState,
    pub position: Option<u64>,
    pub ahead: Option<Ahead>,
    pub reason: Option<Reason>,
    pub waited_s: Option<i64>,
    pub total_wait_s: Option<i64>,
    #[schemars(with = "Option<Rfc3339>")]
    pub scheduler_start: Option<Timestamp>,
    #[serde(flatten)]
    pub estimate: StartEstimate,
    /// Its index in that source's snapshot.
    #[serde(skip)]
    pub(crate) index: usize,
}

impl SecondQueue {
    pub(crate) fn as_reason(&self) -> Reason {
        let Self { source, id, pool, position, is_runner, .. } = self;
        Obstacle::SecondQueue { source, id, pool, position: *position, is_runner: *is_runner }.into()
    }
}

impl<'a> ReportScope<'a> {
    /// By the index of each of the source's jobs that has handed work on.
    pub(crate) fn second_queues(
        &self,
        source: AnsweredSource,
        notes: &mut Vec<Note>,
    ) -> HashMap<usize, SecondQueue> {
        let mut by_target: HashMap<&str, Vec<(usize, &Job)>> = HashMap::new();
        for (index, job) in source.snapshot.jobs.iter().enumerate() {
            job.handoff
                .as_ref()
                .inspect(|handoff| by_target.entry(&handoff.source).or_default().push((index, job)));
        }
        let mut found = HashMap::new();
        for (name, jobs) in by_target {
            match self.second_source(name) {
                Ok(target) => found.extend(self.join(source, &jobs, target)),
                Err(cause) => notes.push(Caveat::SecondQueueUnread { source: name, cause }.into()),
            }
        }
        found
    }

    fn join(
        &self,
        source: AnsweredSource,
        jobs: &[(usize, &Job)],
        target: AnsweredSource,
    ) -> Vec<(usize, SecondQueue)> {
        let (all_queued, predictions) = (position::jobs_in_pools(target.snapshot), self.predictions(target));
        let best_place = |index: usize| {
            let places = all_queued.iter().filter(|queued| queued.index == index);
            places.min_by_key(|queued| queued.position().unwrap_or(u64::MAX))
        };
        let place_in_line = |index| best_place(index).and_then(|queued| queued.position());
        let matches = submitted_work(jobs, target.snapshot).into_iter();
        let matches = matches.chain(awaited_runners(jobs, target.snapshot, place_in_line));
        let follow = |Match { own, other: index, added_wait_s }| {
            let (job, best) = (&target.snapshot.jobs[index], best_place(index));
            let first_wait_s = waited_s(source.snapshot, &source.snapshot.jobs[own]);
            let second = SecondQueue {
                source: target.name.to_owned(),
                pool: best.map(|queued| queued.place).or(job.places.first())?.pool.clone(),
                id: job.id.clone(),
                is_runner: added_wait_s.is_none(),
                state: job.state,
                position: best.and_then(|queued| queued.position()),
                ahead: best.and_then(|queued| queued.ahead),
                reason: job.reason.clone(),
                waited_s: waited_s(target.snapshot, job),
                total_wait_s: first_wait_s.map(|first| first + added_wait_s.unwrap_or(0)),
                scheduler_start: job.scheduler_start,
                estimate: predictions.estimate(index, best.map_or(0, |queued| queued.place_index)),
                index,
            };
            Some((own, second))
        };
        matches.filter_map(follow).collect()
    }
}

/// A job and its counterpart in the second queue, each by its index.
struct Match {
    own: usize,
    other: usize,
    /// `None` for a runner, whose wait is the job's own.
    added_wait_s: Option<i64>,
}

fn may_be_for(handoff: &Handoff, job: &Job) -> bool {
    [(&handoff.user, &job.user), (&handoff.account, &job.account)]
        .iter()
        .all(|(own, its)| own.is_none() || own == its)
}

fn submitted_work(jobs: &[(usize, &Job)], target: &Snapshot) -> Vec<Match> {
    let mut by_name: HashMap<&str, Vec<(usize, &Job)>> = HashMap::new();
    target
        .jobs
        .iter()
        .enumerate()
        .for_each(|(index, job)| by_name.entry(&job.name).or_default().push((index, job)));
    let submitted = |(own, job): &(usize, &Job)| {
        let (handoff, began) = job.handoff.as_ref().zip(job.started)?;
        let HandedOn::Work(names) = &handoff.job else { return None };
        let named = names.iter().filter_map(|name| by_name.get(name.as_str())).flatten();
        // Every job of a runner reuses the name, so only what was submitted since is this one's.
        let all = named.filter(|(_, job)| job.submitted >= Some(began) && may_be_for(handoff, job));
        let (other, _) = *all.clone().max_by_key(|(_, job)| (job.state.is_queued(), job.submitted))?;
        Some(Match {
            own: *own,
            other,
            added_wait_s: Some(waited_together_s(target, all.map(|(_, job)| *job))),
        })
    };
    jobs.iter().filter_map(submitted).collect()
}

/// Any runner takes any job of its set, so the oldest job is paired with the first runner in line, and so on.
fn awaited_runners(
    jobs: &[(usize, &Job)],
    target: &Snapshot,
    place: impl Fn(usize) -> Option<u64>,
) -> Vec<Match> {
    let mut by_set: HashMap<&str, (&Handoff, Vec<_>)> = HashMap::new();
    for (index, job) in jobs {
        if let Some(handoff @ Handoff { job: HandedOn::Runner(names), .. }) = job.handoff.as_deref() {
            by_set.entry(names).or_insert((handoff, Vec::new())).1.push((*index, job));
        }
    }
    let mut matches = Vec::new();
    for (names, (handoff, mut waiting)) in by_set {
        let Ok(names) = Regex::new(names) else { continue };
        let is_runner =
            |job: &Job| job.state.is_queued() && may_be_for(handoff, job) && names.is_match(&job.name);
        let mut runners =
            Vec::from_iter((0..target.jobs.len()).filter(|index| is_runner(&target.jobs[*index])));
        runners.sort_by_cached_key(|index| place(*index).unwrap_or(u64::MAX));
        waiting.sort_by_key(|(_, job)| job.eligible);
        matches.extend(waiting.iter().zip(runners).map(|((own, _), other)| Match {
            own: *own,
            other,
            added_wait_s: None,
        }));
    }
    matches
}

/// The time in which any of the jobs waited, so that an array's tasks count once.
fn waited_together_s<'a>(snapshot: &Snapshot, jobs: impl Iterator<Item = &'a Job>) -> i64 {
    let mut waits: Vec<(i64, i64)> =
        jobs.filter_map(|job| Some((job.eligible?.as_second(), waited_s(snapshot, job)?))).collect();
    waits.sort_unstable();
    let (mut total, mut counted_to) = (0, i64::MIN);
    for (from, length) in waits {
        total += (from + length - from.max(counted_to)).max(0);
        counted_to = counted_to.max(from + length);
    }
    total
}
