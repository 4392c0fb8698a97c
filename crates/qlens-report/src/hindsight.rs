//! What a source's history adds to a reading of it.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use qlens_forecast::{Forecast, Model, NoForecast, Record};
use qlens_model::{Error, Job, JobSize, JobState, RunTimes, Snapshot};

use crate::Samples;

#[derive(Clone, Default)]
pub struct Hindsight {
    pub model: Option<Arc<Model>>,
    /// Why there is no model, and how to get one.
    pub lack: Option<String>,
    /// Past jobs, which the scheduler itself may have forgotten.
    pub jobs: Option<Arc<dyn PastJobs>>,
    pub samples: Option<Arc<dyn Samples>>,
}

/// A history can hold millions of jobs, so it lends them one at a time.
pub trait PastJobs: Send + Sync {
    /// In any order, those that joined the line at or after `since`.
    fn each(&self, since: Option<Timestamp>, visit: &mut dyn FnMut(PastJob)) -> Result<(), Error>;
}

/// As a [`Record`] has it.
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

impl PastJobs for Vec<Record> {
    fn each(&self, since: Option<Timestamp>, visit: &mut dyn FnMut(PastJob)) -> Result<(), Error> {
        for record in self.iter().filter(|record| Some(record.eligible) >= since) {
            let Record { ref id, ref pool, gpus, cpus, tasks, eligible, started, ended, .. } = *record;
            let (user, account) = (record.user.as_deref(), record.account.as_deref());
            visit(PastJob { id, pool, user, account, gpus, cpus, tasks, eligible, started, ended });
        }
        Ok(())
    }
}

impl Hindsight {
    pub(crate) fn forecast_new(
        &self,
        snapshot: &Snapshot,
        size: &JobSize,
        owner: &Job,
    ) -> Option<Result<Forecast, NoForecast>> {
        let JobSize { gpus, cpus, time_limit, .. } = *size;
        let job = Job { gpus, cpus, time_limit, tasks: 1, ..owner.clone() };
        Some(self.model.as_ref()?.forecast_new(snapshot, &size.pool, &job))
    }
}

/// A job runs to its limit if it has one, and else for as long as those like it have.
pub(crate) struct LimitsOrLearned<'a> {
    pub snapshot: &'a Snapshot,
    pub model: Option<&'a Model>,
}

impl RunTimes for LimitsOrLearned<'_> {
    fn reserved(&self, job: &Job) -> Option<SignedDuration> {
        let so_far = job
            .started
            .filter(|_| job.state == JobState::Running)
            .map(|start| self.snapshot.taken_at.duration_since(start));
        // Of a job that has outrun its like, the history tells nothing.
        job.time_limit.or_else(|| self.model?.likely_run_time(job).filter(|run| Some(*run) > so_far))
    }
}
