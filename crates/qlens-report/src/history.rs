//! What a source's history adds to a reading of it.

use std::sync::Arc;

use jiff::SignedDuration;
use qlens_forecast::{Forecast, Model, NoForecast};
use qlens_model::{Job, JobSize, JobState, Note, PastJobs, RunTimes, Samples, Snapshot};

/// A source's forecast model, past jobs and samples, as far as a history has them.
#[derive(Clone, Default)]
pub struct SourceHistory {
    pub model: Option<Arc<Model>>,
    /// Why there is no model, and how to get one.
    pub why_no_model: Option<Note>,
    /// Past jobs, which the scheduler itself may have forgotten.
    pub jobs: Option<Arc<dyn PastJobs>>,
    pub samples: Option<Arc<dyn Samples>>,
}

impl SourceHistory {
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
