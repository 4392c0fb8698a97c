//! A job that one scheduler calls running, while the work that it submitted waits in another.

use std::collections::HashMap;

use qlens_model::{Code, Job, JobState, Reason, Snapshot, words};
use serde::{Deserialize, Serialize};

use crate::queue::{self, Ahead, waited_s};
use crate::reading::Answered;
use crate::{Outlook, Survey};

/// The job that was submitted, where it stands, and the wait across both queues.
#[derive(Debug, Clone, Serialize, Deserialize)]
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
    #[serde(flatten)]
    pub outlook: Outlook,
    /// Its index in that source's snapshot.
    #[serde(skip)]
    pub(crate) index: usize,
}

impl SecondQueue {
    pub(crate) fn as_reason(&self) -> Reason {
        let place =
            self.position.map(|position| format!("number {} ", words::grouped(position))).unwrap_or_default();
        Reason::new(
            Code::SecondQueue,
            format!(
                "It has a runner, but its work waits in {} as job {}, {place}in {}.",
                self.source, self.id, self.pool
            ),
        )
    }
}

impl<'a> Survey<'a> {
    pub(crate) fn source_named(&self, name: &str) -> Result<Answered<'a>, String> {
        let reading =
            self.readings.iter().find(|reading| reading.name == name).ok_or("it is not among the sources")?;
        reading.answered(self.filter).map_err(|error| error.to_string())
    }

    /// By the index of each of the source's jobs that has handed work on.
    pub(crate) fn second_queues(
        &self,
        source: Answered,
        notes: &mut Vec<String>,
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
                Err(cause) => notes.push(format!(
                    "Running jobs may still wait in {name}, which could not be read: {cause}."
                )),
            }
        }
        found
    }

    fn join(&self, source: Answered, jobs: &[(usize, &Job)], target: Answered) -> Vec<(usize, SecondQueue)> {
        let mut by_name: HashMap<&str, Vec<(usize, &Job)>> = HashMap::new();
        target
            .snapshot
            .jobs
            .iter()
            .enumerate()
            .for_each(|(index, job)| by_name.entry(&job.name).or_default().push((index, job)));
        let (entries, prospects) = (queue::entries(target.snapshot), self.prospects(target));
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
            let best = entries
                .iter()
                .filter(|entry| entry.index == index)
                .min_by_key(|entry| entry.position().unwrap_or(u64::MAX));
            let there = waited_together_s(target.snapshot, submitted.iter().map(|(_, job)| *job));
            let second = SecondQueue {
                source: target.name.to_owned(),
                pool: best.map(|entry| entry.place).or(job.places.first())?.pool.clone(),
                id: job.id.clone(),
                state: job.state,
                position: best.and_then(|entry| entry.position()),
                ahead: best.and_then(|entry| entry.ahead),
                reason: job.reason.clone(),
                waited_s: waited_s(target.snapshot, job),
                total_wait_s: waited_s(source.snapshot, own).map(|first| first + there),
                outlook: prospects.outlook(index, best.map_or(0, |entry| entry.place_index)),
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
