//! Where each waiting job stands in its pool, and what is ahead of it.

use std::collections::{HashMap, HashSet};

use qlens_model::{Job, JobState, Place, Snapshot, Visibility};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// All that is in line before a job. Each task of an array counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Ahead {
    pub jobs: u64,
    pub gpus: Option<u64>,
    pub pods: Option<u64>,
}

/// A queued job's place, with its index among the snapshot's jobs.
#[derive(Clone, Copy)]
pub(crate) struct JobInPool<'a> {
    pub index: usize,
    pub job: &'a Job,
    pub place: &'a Place,
    pub place_index: usize,
    pub ahead: Option<Ahead>,
    pub line_length: Option<u64>,
}

impl JobInPool<'_> {
    pub(crate) fn position(&self) -> Option<u64> {
        self.place.position.map(|(position, _)| position)
    }

    pub(crate) fn state(&self) -> JobState {
        if self.place.barred && self.job.state == JobState::Waiting {
            JobState::Blocked
        } else {
            self.job.state
        }
    }
}

pub(crate) fn waited_s(snapshot: &Snapshot, job: &Job) -> Option<i64> {
    let until = job.started.or(job.ended).unwrap_or(snapshot.taken_at);
    job.eligible
        .filter(|eligible| *eligible <= until)
        .map(|eligible| until.duration_since(eligible).as_secs())
}

/// Pool by pool: those in line by position, then the rest.
pub(crate) fn jobs_in_pools(snapshot: &Snapshot) -> Vec<JobInPool<'_>> {
    let queued = snapshot.jobs.iter().enumerate().filter(|(_, job)| job.state.is_queued());
    let mut all_queued: Vec<JobInPool> = queued
        .flat_map(|(index, job)| {
            job.places.iter().enumerate().map(move |(place_index, place)| JobInPool {
                index,
                place_index,
                job,
                place,
                ahead: None,
                line_length: None,
            })
        })
        .collect();
    let pool_order: HashMap<&str, usize> =
        (0..).zip(&snapshot.pools).map(|(at, pool)| (&*pool.name, at)).collect();
    all_queued.sort_by_cached_key(|queued| {
        let pool = (pool_order.get(&*queued.place.pool), &queued.place.pool);
        (pool, queued.state() as u8, queued.position().unwrap_or(u64::MAX), queued.job.submitted)
    });
    for line in all_queued.chunk_by_mut(|a, b| a.place.pool == b.place.pool) {
        count_ahead(line, snapshot.visibility);
    }
    all_queued
}

fn count_ahead(line: &mut [JobInPool], visibility: Visibility) {
    let length = line.iter().filter_map(JobInPool::position).max().filter(|_| visibility == Visibility::All);
    let mut ahead = Ahead { jobs: 0, gpus: Some(0), pods: Some(0) };
    let mut next = 1;
    let mut wholes = HashSet::new();
    for queued in line {
        let Some(position) = queued.position() else { continue };
        if position > next {
            // Jobs that cannot be seen hold the positions between, and their sizes are unknown.
            ahead = Ahead { jobs: ahead.jobs + position - next, gpus: None, pods: None };
        }
        let job = queued.job;
        queued.ahead =
            Some(Ahead { pods: job.pods.and(ahead.pods), gpus: job.gpus.and(ahead.gpus), ..ahead });
        queued.line_length = length;
        let add =
            |sum: Option<u64>, each: Option<u64>| Some(sum?.saturating_add(each?.saturating_mul(job.tasks)));
        let is_new = job.part_of.as_ref().is_none_or(|whole| wholes.insert(whole));
        ahead = Ahead {
            jobs: ahead.jobs + job.tasks * u64::from(is_new),
            gpus: add(ahead.gpus, job.gpus),
            pods: add(ahead.pods, job.pods),
        };
        next = position + 1;
    }
}
