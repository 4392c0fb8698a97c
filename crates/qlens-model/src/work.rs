//! Jobs that people think of as one thing, and how a job ended.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Code, Job, JobState};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WorkKind {
    /// A job by itself.
    #[default]
    Job,
    /// A Slurm array, or a Kubernetes Job with many completions.
    Array,
    /// Jobs that depend on one another.
    Chain,
    /// The jobs of a workflow run.
    Run,
}

/// The jobs that a scheduler keeps under one id.
#[derive(Debug, Clone, Default)]
pub struct JobGroup {
    pub kind: WorkKind,
    pub id: String,
    pub name: String,
    /// Other ways to name it on the command line.
    pub aliases: Vec<String>,
    /// By index in the snapshot: the latest run of each.
    pub jobs: Vec<usize>,
    /// Some that have ended may be missing.
    pub lacks_ended: bool,
    pub completions: Option<Completions>,
    /// It may get further jobs, even when all that it has are ended.
    pub is_open: bool,
    pub projection: Option<Projection>,
    /// For several runs that are one piece of work.
    pub runs_of: Option<RunsOf>,
    pub url: Option<String>,
}

/// What the runs of one commit are for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunsOf {
    PullRequest,
    Branch,
}

/// The rest of an open run, as the earlier runs of its workflow went.
#[derive(Debug, Clone, Copy)]
pub struct Projection {
    /// Its p10, p50 and p90.
    pub finish: [Timestamp; 3],
    /// Those that do not exist yet.
    pub jobs_to_come: u64,
    pub earlier_runs: u64,
}

/// The counts of a job whose tasks are not listed one by one.
#[derive(Debug, Clone, Default)]
pub struct Completions {
    pub total: u64,
    pub succeeded: u64,
    /// The tasks that have failed for good, if they have numbers.
    pub failed: Vec<u32>,
    pub running: u64,
    /// Attempts that failed, and were or will be made again.
    pub retries: u64,
    pub at_once: u64,
    /// Since when it runs, if it has never been interrupted.
    pub began: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Succeeded,
    Failed,
    Cancelled,
}

impl Job {
    /// `None` while it is open, and where nothing tells how it ended.
    pub fn ending(&self) -> Option<Ending> {
        (self.state == JobState::Ended).then_some(())?;
        match (self.outcome(), self.reason.as_ref().map(|reason| &reason.code)) {
            (Some("completed" | "skipped" | "neutral"), _) | (_, Some(Code::Completed)) => {
                Some(Ending::Succeeded)
            }
            (Some("cancelled"), _) | (_, Some(Code::Cancelled | Code::Abandoned)) => Some(Ending::Cancelled),
            (Some("failed" | "timeout"), _) | (_, Some(Code::Failed)) => Some(Ending::Failed),
            _ => None,
        }
    }

    /// As in [`crate::JobFacts::outcome`].
    pub fn outcome(&self) -> Option<&str> {
        self.facts.as_ref()?.outcome.as_deref()
    }
}
