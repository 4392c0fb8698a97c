//! A job that one scheduler calls running, while the work that it submitted waits in another.

use std::collections::HashMap;

use jiff::Timestamp;
use qlens_model::zone::Rfc3339;
use qlens_model::{Job, JobState, Note, Reason, Snapshot};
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
        let Self { source, id, pool, position, .. } = self;
        Obstacle::SecondQueue { source, id, pool, position: *position }.into()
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
        for (index, job) in
            source.snapshot.jobs.iter().enumerate().filter(|(_, job)| job.state == JobState::Running)
        {
            job.handoff
                .as_ref()
                .inspect(|handoff| by_target.entry(&handoff.source).or_default().push((index, job)));
        }
        let mut found = HashMap::new();
        for (name, jobs) in by_target {
            match self.source_named(name) {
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
        let mut by_name: HashMap<&str, Vec<(usize, &Job)>> = HashMap::new();
        target
            .snapshot
            .jobs
            .iter()
            .enumerate()
            .for_each(|(index, job)| by_name.entry(&job.name).or_default().push((index, job)));
        let (all_queued, predictions) = (position::jobs_in_pools(target.snapshot), self.predictions(target));
        let follow = |(own_index, own): &(usize, &Job)| {
            let (handoff, began) = own.handoff.as_ref().zip(own.started)?;
            // Every job of a runner reuses the name, so only what was submitted since is this one's.
            let is_its = |job: &Job| {
                job.submitted >= Some(began) && (handoff.user.is_none() || job.user == handoff.user)
            };
            let named = handoff.job_names.iter().filter_map(|name| by_name.get(name.as_str())).flatten();
            let submitted: Vec<&(usize, &Job)> = named.filter(|(_, job)| is_its(job)).collect();
            let (index, job) =
                **submitted.iter().max_by_key(|(_, job)| (job.state.is_queued(), job.submitted))?;
            let best = all_queued
                .iter()
                .filter(|queued| queued.index == index)
                .min_by_key(|queued| queued.position().unwrap_or(u64::MAX));
            let there = waited_together_s(target.snapshot, submitted.iter().map(|(_, job)| *job));
            let second = SecondQueue {
                source: target.name.to_owned(),
                pool: best.map(|queued| queued.place).or(job.places.first())?.pool.clone(),
                id: job.id.clone(),
                state: job.state,
                position: best.and_then(|queued| queued.position()),
                ahead: best.and_then(|queued| queued.ahead),
                reason: job.reason.clone(),
                waited_s: waited_s(target.snapshot, job),
                total_wait_s: waited_s(source.snapshot, own).map(|first| first + there),
                scheduler_start: job.scheduler_start,
                estimate: predictions.estimate(index, best.map_or(0, |queued| queued.place_index)),
                index,
            };
            Some((*own_index, second))
        };
        jobs.iter().filter_map(follow).collect()
    }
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
