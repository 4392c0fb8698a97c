//! The settings that shape an answer. A capture records them, so that it replays the same anywhere.

use std::collections::{BTreeMap, BTreeSet};

use qlens_model::{Capture, Error, Reply};
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::labels::pool_name;
use crate::read::wire::Run;
use crate::{KueueLink, Settings, SlurmLink};

/// How labels and runners make up pools, and where their work goes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PoolPolicy {
    /// Labels as they were written, each with the names of its runners.
    pub pools: BTreeMap<String, BTreeSet<String>>,
    pub autoscaled: Vec<String>,
    pub ignore_labels: Vec<String>,
    pub priority_label: Option<String>,
    pub slurm: Option<SlurmLink>,
    pub kueue: Option<KueueLink>,
}

/// What a capture records beside GitHub's replies.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CaptureSetup {
    pub repos: Vec<String>,
    pub anonymous: bool,
    pub synthetic: bool,
    pub is_enterprise_server: bool,
    /// Webhooks stood in for some requests.
    pub relies_on_webhooks: bool,
    pub policy: PoolPolicy,
    pub whole_orgs: Vec<OrgCoverage>,
    /// Finished runs whose jobs were read only to learn how their workflows go.
    pub earlier_runs: Vec<Run>,
}

/// How much of an organisation was read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct OrgCoverage {
    pub name: String,
    pub repos: u64,
    pub active: u64,
    pub active_days: u64,
}

impl CaptureSetup {
    pub(crate) const KEY: &str = "qlens_github_setup";
    const FILE: &str = "setup.json";

    /// Without reading any other reply.
    pub(crate) fn of(capture: &Capture) -> Option<Self> {
        let reply = capture.replies.iter().find(|reply| reply.file.ends_with(Self::FILE))?;
        reply.json::<BTreeMap<String, Self>>().ok()?.remove(Self::KEY)
    }

    pub(crate) fn reply(&self) -> Reply {
        Reply::new(Self::FILE, Vec::new(), format!("{:#}\n", json!({ Self::KEY: self })))
    }
}

impl PoolPolicy {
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
            kueue: settings.kueue.clone(),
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
            kueue: self.kueue.or(recorded.kueue),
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

/// The patterns of a [`PoolPolicy`]. Each must match a whole label or name.
pub(crate) struct LabelRules {
    ignored: Vec<Regex>,
    priority: Option<Regex>,
    autoscaled: Vec<Regex>,
}

impl LabelRules {
    pub(crate) fn new(policy: &PoolPolicy) -> Result<Self, Error> {
        let all = |setting, patterns: &[String]| {
            patterns.iter().map(|pattern| whole(setting, pattern)).collect::<Result<Vec<_>, _>>()
        };
        let priority =
            policy.priority_label.as_ref().map(|text| whole("priority_label", text)).transpose()?;
        if priority.as_ref().is_some_and(|pattern| pattern.captures_len() < 2) {
            return Err(Error::Usage(
                r"priority_label needs a group around the number, as in 'priority-(\d+)'".to_owned(),
            ));
        }
        Ok(Self {
            ignored: all("ignore_labels", &policy.ignore_labels)?,
            autoscaled: all("autoscaled", &policy.autoscaled)?,
            priority,
        })
    }

    pub(crate) fn is_ignored(&self, label: &str) -> bool {
        self.ignored.iter().chain(&self.priority).any(|pattern| pattern.is_match(label))
    }

    /// The labels that count.
    pub(crate) fn kept<'a>(&self, labels: impl IntoIterator<Item = &'a String>) -> BTreeSet<String> {
        labels.into_iter().filter(|label| !self.is_ignored(label)).map(|label| label.to_lowercase()).collect()
    }

    pub(crate) fn priority(&self, labels: &[String]) -> Option<f64> {
        let pattern = self.priority.as_ref()?;
        let number = |label: &String| pattern.captures(label)?.get(1)?.as_str().parse::<f64>().ok();
        labels.iter().filter_map(number).find(|number| number.is_finite())
    }

    pub(crate) fn is_autoscaled(&self, pool: &str) -> bool {
        self.autoscaled.iter().any(|pattern| pattern.is_match(pool))
    }
}

fn whole(setting: &str, pattern: &str) -> Result<Regex, Error> {
    // The pattern is tried alone first, so that an error quotes only what the user wrote.
    Regex::new(pattern)
        .and_then(|_| RegexBuilder::new(&format!("^(?:{pattern})$")).case_insensitive(true).build())
        .map_err(|cause| Error::Usage(format!("{setting}: {pattern:?} is not a regular expression: {cause}")))
}
