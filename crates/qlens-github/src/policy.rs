//! The settings that shape an answer. A capture records them, so that it replays the same anywhere.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use qlens_model::{Body, Error, Reply};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::labels::{LabelRules, pool_name};
use crate::{Settings, SlurmLink};

const MAX_POOLS_FILE_BYTES: u64 = 4 << 20;
/// Bounds what aliases of aliases expand to.
const MOST_ANCHORED_VALUES: usize = 100_000;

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
        let mut pools = settings.pools_file.as_deref().map(read_pools_file).transpose()?.unwrap_or_default();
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

/// A label with nothing under it has no runners.
type Lists = BTreeMap<String, Option<BTreeSet<String>>>;

#[derive(Deserialize)]
struct Nested {
    labels: Lists,
}

fn read_pools_file(path: &Path) -> Result<BTreeMap<String, BTreeSet<String>>, Error> {
    let wrong = |cause: String| {
        Error::Usage(format!(
            "pools file {}: {cause}. It must map each label to a list of runner names, \
             at the top or under `labels:`",
            path.display()
        ))
    };
    let text = Body::File(path.to_owned())
        .text_within(MAX_POOLS_FILE_BYTES)
        .map_err(|cause| Error::Usage(format!("pools file {}: {cause}", path.display())))?;
    let lists = parse_pools(&text).map_err(|cause| wrong(cause.without_snippet().to_string()))?;
    if lists.is_empty() {
        return Err(wrong("it names no pool".to_owned()));
    }
    Ok(lists.into_iter().map(|(label, runners)| (label, runners.unwrap_or_default())).collect())
}

fn yaml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, serde_saphyr::Error> {
    let budget = serde_saphyr::budget! { max_recorded_anchor_events: MOST_ANCHORED_VALUES };
    serde_saphyr::from_str_with_options(text, serde_saphyr::options! { budget: budget })
}

fn parse_pools(text: &str) -> Result<Lists, serde_saphyr::Error> {
    let top: Option<BTreeMap<String, serde::de::IgnoredAny>> = yaml(text)?;
    match top {
        None => Ok(Lists::new()),
        Some(top) if top.contains_key("labels") => Ok(yaml::<Nested>(text)?.labels),
        Some(_) => yaml(text),
    }
}
