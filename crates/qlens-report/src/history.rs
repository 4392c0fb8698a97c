//! What a source's history adds to a reading of it.

use std::sync::Arc;

use jiff::SignedDuration;
use qlens_forecast::Model;
use qlens_model::{Job, JobState, Note, PastJobs, RunTimes, Samples, Snapshot};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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

/// How forecasts of waiting jobs would have fared at this site, without the plays of its queue.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct TrackRecord {
    /// Looks at waiting jobs.
    pub samples: u64,
    /// Each counts once in the figures.
    #[serde(default)]
    pub user_days: u64,
    /// What the forecasts go by, and so what the figures are of.
    #[serde(default)]
    pub basis: ForecastBasis,
    pub median_error_s: i64,
    /// The share of jobs that started by their p90.
    pub within_p90: Option<f64>,
    /// The learned model's loss as a share of that of recent waits. `None` while the record is too short to mean anything.
    #[serde(default)]
    pub loss_ratio: Option<f64>,
    /// All of it in words.
    #[serde(default)]
    pub text: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ForecastBasis {
    #[default]
    Learned,
    /// The learned model has not been shown to beat them here.
    RecentWaits,
}

impl TrackRecord {
    pub fn of(model: &Model) -> Self {
        let record = model.comparison();
        let figures = Self {
            text: String::new(),
            samples: record.looks,
            user_days: record.user_days,
            basis: if record.favours_learned() { ForecastBasis::Learned } else { ForecastBasis::RecentWaits },
            median_error_s: record.quoted().median_error_s,
            within_p90: record.quoted().within_p90.filter(|_| record.is_long_enough()),
            loss_ratio: record
                .is_long_enough()
                .then(|| record.learned.loss / record.baseline.loss.max(f64::EPSILON)),
        };
        Self { text: crate::wording::track_record(&figures), ..figures }
    }
}

/// Each job runs for the mean of those like it, and needs room for its limit.
pub(crate) struct LearnedRunTimes<'a>(pub LimitsOrLearned<'a>);

impl RunTimes for LearnedRunTimes<'_> {
    fn reserved(&self, job: &Job) -> Option<SignedDuration> {
        self.0.reserved(job)
    }

    fn real(&self, job: &Job) -> Option<SignedDuration> {
        let model = self.0.model.filter(|_| job.state != JobState::Ended)?;
        match job.started.filter(|_| job.state == JobState::Running) {
            Some(start) => {
                model.run_range(job, self.0.snapshot.taken_at.duration_since(start)).map(|run| run.p50)
            }
            None => model.likely_run_time(job),
        }
        .or_else(|| self.reserved(job))
    }

    fn are_foreseen(&self) -> bool {
        true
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
