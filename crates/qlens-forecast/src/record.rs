//! What the forecast is told about the past.

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Job, JobState, Pool, Unit};

/// One job as history keeps it.
///
/// With neither `started` nor `ended` it still waits; with `ended` alone it was withdrawn from the
/// queue. A job that has vanished must be closed or left out, or it stands in the queue for ever.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Record {
    pub id: String,
    pub pool: String,
    pub user: Option<String>,
    pub account: Option<String>,
    pub name: String,
    /// For each task.
    pub gpus: Option<u64>,
    /// For each task.
    pub cpus: Option<u64>,
    /// How many jobs it stands for: 1 unless it is the pending part of an array.
    pub tasks: u64,
    pub time_limit: Option<SignedDuration>,
    /// When it began to wait for the cluster, rather than for a hold or another job.
    pub eligible: Timestamp,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
}

impl Record {
    /// The job in the first pool that considers it. `None` if it is not known to have stood in line.
    pub fn from_job(job: &Job) -> Option<Self> {
        let place = job.places.iter().find(|place| !place.barred)?;
        let eligible = match job.state {
            JobState::Blocked | JobState::Stuck => None,
            // It may have been cancelled while held.
            JobState::Ended if job.started.is_none() => job.ended.and(job.eligible),
            _ => job.eligible.or(job.submitted),
        };
        Some(Self::in_pool(job, &place.pool, eligible?))
    }

    pub(crate) fn in_pool(job: &Job, pool: &str, eligible: Timestamp) -> Self {
        Self {
            id: job.id.clone(),
            pool: pool.to_owned(),
            user: job.user.clone(),
            account: job.account.clone(),
            name: job.name.clone(),
            gpus: job.gpus,
            cpus: job.cpus,
            tasks: job.tasks,
            time_limit: job.time_limit,
            eligible,
            started: job.started.filter(|_| !job.state.is_queued()),
            ended: job.ended.filter(|_| job.state == JobState::Ended),
        }
    }
}

/// A pool's size. A pool that has none is taken to count jobs, as runners do.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PoolSize {
    pub name: String,
    pub unit: Unit,
    pub total: Option<u64>,
    /// Pools with some of the same nodes. Those of the same size are taken to be one machine.
    pub overlaps: Vec<String>,
}

impl From<&Pool> for PoolSize {
    fn from(pool: &Pool) -> Self {
        Self {
            name: pool.name.clone(),
            unit: pool.unit,
            total: pool.capacity.total,
            overlaps: pool.overlaps.clone(),
        }
    }
}
