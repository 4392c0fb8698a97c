//! Jobs as a history keeps them, and as a forecast learns from them.

use jiff::{SignedDuration, Timestamp};

use crate::{Error, Job, JobState, Pool, Unit};

/// One job as history keeps it.
///
/// With neither `started` nor `ended` it still waits; with `ended` alone it was withdrawn from the
/// queue. A job that has vanished must be closed or left out, or it stands in the queue for ever.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct JobRecord {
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

impl JobRecord {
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

    /// The job as if it had joined the line of `pool` at `eligible`.
    pub fn in_pool(job: &Job, pool: &str, eligible: Timestamp) -> Self {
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

/// A history can hold millions of jobs, so it lends them one at a time.
pub trait PastJobs: Send + Sync {
    /// In any order, those that joined the line at or after `since`.
    fn each(&self, since: Option<Timestamp>, visit: &mut dyn FnMut(PastJob)) -> Result<(), Error>;

    /// In any order, those that waited or ran at some time after `since`.
    fn each_run(&self, since: Option<Timestamp>, visit: &mut dyn FnMut(PastRun)) -> Result<(), Error>;

    /// The newest ended job of this id, label or name, with the others of its array or run.
    fn ended(&self, _typed: &str) -> Result<Vec<Job>, Error> {
        Ok(Vec::new())
    }
}

/// A past job with what it takes to count its use, or to play it again. The texts are as in [`crate::JobFacts`].
#[derive(Debug, Clone, Copy)]
pub struct PastRun<'a> {
    pub job: PastJob<'a>,
    pub time_limit: Option<SignedDuration>,
    pub priority: Option<i64>,
    pub qos: Option<&'a str>,
    pub gpu_model: Option<&'a str>,
    pub requested: Option<&'a str>,
    pub outcome: Option<&'a str>,
}

/// As a [`JobRecord`] has it.
#[derive(Debug, Clone, Copy)]
pub struct PastJob<'a> {
    pub id: &'a str,
    pub pool: &'a str,
    pub user: Option<&'a str>,
    pub account: Option<&'a str>,
    pub gpus: Option<u64>,
    pub cpus: Option<u64>,
    pub tasks: u64,
    pub eligible: Timestamp,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
}

impl JobRecord {
    pub fn lent(&self) -> PastJob<'_> {
        let Self { ref id, ref pool, gpus, cpus, tasks, eligible, started, ended, .. } = *self;
        let (user, account) = (self.user.as_deref(), self.account.as_deref());
        PastJob { id, pool, user, account, gpus, cpus, tasks, eligible, started, ended }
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
            overlaps: pool.overlaps.iter().cloned().collect(),
        }
    }
}
