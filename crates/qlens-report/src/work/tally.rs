//! Counting the tasks of a piece of work.

use qlens_model::{Completions, Ending, Job, JobState};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MOST_NAMED: usize = 100;

/// Where ended tasks may be missing, `total` is `None`, and the ended ones are counted only if some are known.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub total: Option<u64>,
    pub succeeded: Option<u64>,
    /// All that ended without success.
    pub failed: Option<u64>,
    /// Those of the failed that someone cancelled.
    pub cancelled: u64,
    pub running: u64,
    pub queued: u64,
    /// Of a run, about how many jobs do not exist yet. They are in no other count.
    #[serde(default)]
    pub to_come: u64,
    /// The first hundred of the other failed ones: task numbers, or jobs' labels.
    pub failed_tasks: Vec<String>,
    /// Attempts that failed, and were or will be made again.
    pub retries: u64,
}

impl Tally {
    pub(super) fn none() -> Self {
        Self { total: Some(0), succeeded: Some(0), failed: Some(0), ..Self::default() }
    }

    /// The failures that no one asked for.
    pub fn failures(&self) -> u64 {
        self.failed.unwrap_or(0).saturating_sub(self.cancelled)
    }

    fn add_ended(&mut self, succeeded: u64, failed: u64) {
        self.succeeded = self.succeeded.map(|count| count + succeeded);
        self.failed = self.failed.map(|count| count + failed);
    }

    /// `prefix` is left off the label of a task that failed.
    pub(super) fn add(&mut self, job: &Job, prefix: &str) {
        self.total = self.total.map(|total| total + job.tasks);
        match (job.state, job.ending()) {
            (_, Some(Ending::Succeeded)) => self.add_ended(job.tasks, 0),
            (_, Some(Ending::Failed)) => {
                self.add_ended(0, job.tasks);
                self.failed_tasks.push(job.label.strip_prefix(prefix).unwrap_or(&job.label).to_owned());
            }
            (_, Some(Ending::Cancelled)) => {
                self.add_ended(0, job.tasks);
                self.cancelled += job.tasks;
            }
            (JobState::Ended, None) => self.total = None,
            (JobState::Running, _) => self.running += job.tasks,
            _ => self.queued += job.tasks,
        }
    }

    /// What is left of a Job when it ends shares its fate.
    pub(super) fn add_completions(&mut self, job: &Job, counts: &Completions) {
        let failed = counts.failed.len() as u64;
        let left = counts.total.saturating_sub(counts.succeeded + failed);
        self.total = self.total.map(|total| total + counts.total);
        self.add_ended(counts.succeeded, failed);
        self.failed_tasks.extend(counts.failed.iter().map(u32::to_string));
        self.retries += counts.retries;
        let running = if job.state == JobState::Running { counts.running.min(left) } else { 0 };
        match (job.state, job.ending()) {
            (_, Some(Ending::Succeeded)) => self.add_ended(left, 0),
            (JobState::Ended, _) => self.add_ended(0, left),
            _ => (self.running, self.queued) = (self.running + running, self.queued + left - running),
        }
    }

    pub(super) fn finished(mut self, lacks_ended: bool) -> Self {
        self.failed_tasks.sort_by_key(|task| task.parse::<u64>().ok());
        self.failed_tasks.truncate(MOST_NAMED);
        if lacks_ended || self.total.is_none() {
            let known = |count: Option<u64>| count.filter(|count| *count > 0);
            (self.total, self.succeeded, self.failed) = (None, known(self.succeeded), known(self.failed));
        }
        self
    }
}
