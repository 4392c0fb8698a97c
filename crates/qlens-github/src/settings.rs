//! The body of a `[sources.NAME]` table whose kind is `github`.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

const DEFAULT_TIMEOUT_S: u64 = 30;
const DEFAULT_ACTIVE_DAYS: u16 = 7;

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// `OWNER/NAME`, `HOST/OWNER/NAME`, a repository's URL, `.` for the checkout's repository, or `OWNER/*`
    /// for an organisation's active ones.
    pub repos: Vec<String>,
    /// The organisations whose runners to list; by default the owners of `repos`.
    pub orgs: Option<Vec<String>>,
    /// The enterprise whose runners to list as well.
    pub enterprise: Option<String>,
    /// How recent a push or a run makes a repository of `OWNER/*` active. By default 7.
    pub active_days: Option<NonZeroU16>,
    /// The secret that signs the webhooks for `serve`. By default that in `QLENS_WEBHOOK_SECRET`.
    pub webhook_secret_file: Option<PathBuf>,
    /// By default `GITHUB_API_URL`, else that of the repositories' host.
    pub api_url: Option<String>,
    /// Without this or `app`, a token is found as `gh` finds it.
    pub token_file: Option<PathBuf>,
    pub app: Option<App>,
    /// A `runners.yaml` that lists each pool's runners.
    pub pools_file: Option<PathBuf>,
    /// A label, and the names of its runners. These add to the file's.
    pub pools: BTreeMap<String, Vec<String>>,
    /// Patterns for the pools whose runners are made on demand.
    pub autoscaled: Vec<String>,
    /// Patterns for labels that say nothing about the pool, such as a controller's one-off labels.
    pub ignore_labels: Vec<String>,
    /// A pattern for a label whose first group is the job's priority. Higher goes first.
    pub priority_label: Option<String>,
    pub slurm: Option<SlurmLink>,
    pub kueue: Option<KueueLink>,
    /// By default `qlens/github` in the user's cache folder.
    pub cache_dir: Option<PathBuf>,
    /// The longest wait for one reply, and for all rate limits in one read. By default 30.
    pub timeout_s: Option<u64>,
}

/// An installation of a GitHub App.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct App {
    pub id: u64,
    pub installation: u64,
    /// The App's private key, in PEM.
    pub key_file: PathBuf,
}

/// The Slurm source to which the runners submit their work.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SlurmLink {
    pub source: String,
    /// The Slurm job's possible names, in which `{runner}` stands for the runner's name.
    #[serde(default = "runner_name_alone")]
    pub job_names: Vec<String>,
    /// The Slurm user that the runners run as.
    #[serde(default)]
    pub user: Option<String>,
}

/// The Kueue source in which the pods of scale sets wait.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KueueLink {
    pub source: String,
    /// Where the pods are; by default anywhere.
    #[serde(default)]
    pub namespace: Option<String>,
}

impl SlurmLink {
    pub(crate) const PLACEHOLDER: &str = "{runner}";
}

fn runner_name_alone() -> Vec<String> {
    vec![SlurmLink::PLACEHOLDER.to_owned()]
}

impl Settings {
    pub(crate) fn active_days(&self) -> u16 {
        self.active_days.map_or(DEFAULT_ACTIVE_DAYS, NonZeroU16::get)
    }

    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_s.unwrap_or(DEFAULT_TIMEOUT_S))
    }
}
