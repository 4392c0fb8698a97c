//! The settings that shape an answer. A capture records them, so that it replays the same anywhere.

use std::collections::{BTreeMap, BTreeSet};

use qlens_model::{Error, Reply};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::labels::{LabelRules, pool_name};
use crate::{Settings, SlurmLink};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Policy {
    /// Labels as they were written, each with the names of its runners.
    pub pools: BTreeMap<String, BTreeSet<String>>,
    pub autoscaled: Vec<String>,
    pub ignore_labels: Vec<String>,
    pub priority_label: Option<String>,
    pub slurm: Option<SlurmLink>,
}

/// What a capture records beside GitHub's replies.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Setup {
    pub repos: Vec<String>,
    pub anonymous: bool,
    pub synthetic: bool,
    pub policy: Policy,
}

impl Setup {
    pub(crate) const KEY: &str = "qlens_github_setup";

    pub(crate) fn reply(&self) -> Reply {
        Reply::new("setup.json", Vec::new(), format!("{:#}\n", json!({ Self::KEY: self })))
    }
}

impl Policy {
    pub(crate) fn from_settings(settings: &Settings) -> Result<Self, Error> {
        let mut pools =
            settings.pools_file.as_deref().map(crate::pools_file::read).transpose()?.unwrap_or_default();
        for (label, runners) in &settings.pools {
            pools.entry(label.clone()).or_default().extend(runners.iter().cloned());
        }
        if let Some(SlurmLink { job_names, .. }) = &settings.slurm
            && (job_names.is_empty() || job_names.iter().any(|name| !name.contains(SlurmLink::PLACEHOLDER)))
        {
            return Err(Error::Usage(format!(
                "slurm.job_names needs one name or more, each with {} for the runner's name",
                SlurmLink::PLACEHOLDER
            )));
        }
        let policy = Self {
            pools,
            autoscaled: settings.autoscaled.clone(),
            ignore_labels: settings.ignore_labels.clone(),
            priority_label: settings.priority_label.clone(),
            slurm: settings.slurm.clone(),
        };
        // A wrong pattern is reported before any request is spent.
        LabelRules::new(&policy)?;
        Ok(policy)
    }

    /// Each part that is not set here comes from `recorded`.
    pub(crate) fn or(self, recorded: Self) -> Self {
        let either = |own: Vec<String>, other| if own.is_empty() { other } else { own };
        Self {
            pools: if self.pools.is_empty() { recorded.pools } else { self.pools },
            autoscaled: either(self.autoscaled, recorded.autoscaled),
            ignore_labels: either(self.ignore_labels, recorded.ignore_labels),
            priority_label: self.priority_label.or(recorded.priority_label),
            slurm: self.slurm.or(recorded.slurm),
        }
    }

    /// The runners of each pool by its name, under which `x` and `cluster:x` are one.
    pub(crate) fn members(&self) -> BTreeMap<String, BTreeSet<&str>> {
        let mut members: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
        for (label, runners) in &self.pools {
            members.entry(pool_name(label)).or_default().extend(runners.iter().map(String::as_str));
        }
        members
    }
}
