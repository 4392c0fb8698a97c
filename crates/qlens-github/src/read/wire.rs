//! The fields of GitHub's objects that qlens uses. Old replies lack some that are required today.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Run {
    pub id: u64,
    pub workflow_id: Option<u64>,
    pub name: Option<String>,
    pub status: Option<String>,
    pub conclusion: Option<String>,
    pub event: Option<String>,
    pub run_attempt: Option<u64>,
    pub created_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    pub html_url: Option<String>,
    pub actor: Option<Account>,
    pub triggering_actor: Option<Account>,
    pub repository: Option<Repository>,
}

impl Run {
    pub(crate) fn is_open(&self) -> bool {
        self.status.as_deref() != Some("completed")
    }

    /// Of two copies of a run, the one read later has the greater version.
    pub(crate) fn version(&self) -> (Option<u64>, Option<Timestamp>, bool) {
        (self.run_attempt, self.updated_at, !self.is_open())
    }

    /// Whoever started this attempt, and so waits for it.
    pub(crate) fn user(&self) -> Option<&str> {
        Some(&self.triggering_actor.as_ref().or(self.actor.as_ref())?.login)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Account {
    pub login: String,
    #[serde(rename = "type")]
    pub kind: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Repository {
    pub owner: Option<Account>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub id: u64,
    pub run_id: u64,
    pub run_attempt: Option<u64>,
    #[serde(default)]
    pub name: String,
    pub workflow_name: Option<String>,
    pub head_branch: Option<String>,
    pub url: Option<String>,
    pub html_url: Option<String>,
    pub status: String,
    pub conclusion: Option<String>,
    pub created_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub completed_at: Option<Timestamp>,
    #[serde(default)]
    pub labels: Vec<String>,
    pub runner_id: Option<u64>,
    pub runner_name: Option<String>,
    pub steps: Option<Vec<JobStep>>,
}

impl Job {
    /// GitHub writes "no runner" both as null and as an empty name.
    pub(crate) fn runner(&self) -> Option<&str> {
        self.runner_name.as_deref().filter(|name| !name.is_empty())
    }

    pub(crate) fn steps(&self) -> &[JobStep] {
        self.steps.as_deref().unwrap_or_default()
    }

    /// Of two copies of a job, the one read later has got further.
    pub(crate) fn progress(&self) -> Option<usize> {
        ["queued", "in_progress", "completed"].iter().position(|status| *status == self.status)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct JobStep {
    pub name: Option<String>,
    pub status: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Runner {
    pub id: u64,
    pub name: String,
    pub os: Option<String>,
    pub status: String,
    pub busy: bool,
    pub ephemeral: Option<bool>,
    #[serde(default)]
    pub labels: Vec<RunnerLabel>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RunnerLabel {
    pub name: String,
}
