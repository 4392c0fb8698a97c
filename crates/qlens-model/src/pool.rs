//! What jobs wait for: pools, their nodes, and the shares that divide them.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::{Details, IdleGpus, Key, Reason};

/// A Slurm partition, a Kueue ClusterQueue or a group of runners.
#[derive(Debug, Clone, Default)]
pub struct Pool {
    pub name: String,
    pub unit: Unit,
    pub capacity: Capacity,
    /// Slices of GPUs, which are never added to whole ones.
    pub slices: Option<Capacity>,
    /// The capacity by GPU model or flavor.
    pub parts: Vec<PoolPart>,
    /// They add up to the GPUs that no job holds. `None` where that is unknown, or the pool counts no GPUs.
    pub idle: Option<Vec<IdleGpus>>,
    /// Pools with some of the same nodes or runners: their figures must not be summed.
    pub overlaps: OtherPools,
    /// A diagnosis that takes the scheduler's rules to make. Without one, the counts decide.
    pub diagnosis: Option<Reason>,
    pub details: Details,
}

impl Pool {
    /// Where the total is unknown, the least that it can be. The next two are the same for their counts.
    pub const TOTAL_AT_LEAST: Key<Option<u64>> = Key::new("total_at_least");
    pub const ONLINE_AT_LEAST: Key<Option<u64>> = Key::new("online_at_least");
    pub const BUSY_AT_LEAST: Key<Option<u64>> = Key::new("busy_at_least");
}

/// The names of pools. Thousands can all overlap each other, so they share one list and each leaves itself out.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "Vec<String>")]
pub struct OtherPools {
    names: Arc<[String]>,
    left_out: Option<usize>,
}

impl OtherPools {
    /// The whole list, less one name.
    #[must_use]
    pub fn without(&self, own: &str) -> Self {
        Self { names: Arc::clone(&self.names), left_out: self.names.iter().position(|name| name == own) }
    }

    pub fn iter(&self) -> impl Iterator<Item = &String> {
        self.names.iter().enumerate().filter(|(index, _)| Some(*index) != self.left_out).map(|(_, name)| name)
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }
}

impl From<Vec<String>> for OtherPools {
    fn from(names: Vec<String>) -> Self {
        Self { names: names.into(), left_out: None }
    }
}

impl FromIterator<String> for OtherPools {
    fn from_iter<Names: IntoIterator<Item = String>>(names: Names) -> Self {
        Vec::from_iter(names).into()
    }
}

impl Serialize for OtherPools {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Gpu,
    #[default]
    Cpu,
    Runner,
}

impl Unit {
    /// The singular, as it stands in a sentence.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Gpu => "GPU",
            Self::Cpu => "CPU",
            Self::Runner => "runner",
        }
    }
}

/// Counts in a pool's unit. `None` is unknown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Capacity {
    pub total: Option<u64>,
    /// In service, whether busy or not.
    pub online: Option<u64>,
    pub busy: Option<u64>,
    /// What a new job could really use, which can differ from `online - busy` either way.
    pub free: Option<u64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct PoolPart {
    pub name: String,
    #[serde(flatten)]
    pub capacity: Capacity,
    /// The GPUs that waiting jobs ask for and that only this part could give them.
    #[serde(default)]
    pub wanted: Option<u64>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub details: Details,
}

/// A node or a runner. GPU counts are of whole GPUs.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "NodeRow")]
pub struct Node {
    pub name: String,
    pub pools: Vec<String>,
    pub state: String,
    pub gpus: Option<u64>,
    pub gpus_used: Option<u64>,
    /// Unused GPUs that a new job could really get.
    pub gpus_usable: Option<u64>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub details: Details,
}

impl Node {
    pub const GPU_MODELS: Key<Vec<String>> = Key::new("gpu_models");
}

/// A node of the fair-share tree.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ShareRow")]
pub struct Share {
    pub name: String,
    pub kind: ShareKind,
    pub parent: Option<String>,
    /// 0 for a root.
    pub depth: usize,
    pub weight: Option<f64>,
    pub share: Option<f64>,
    /// A borrower of weight 0, whose share has no finite value.
    pub unbounded: bool,
    pub dominant_resource: Option<String>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub details: Details,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ShareKind {
    Cohort,
    ClusterQueue,
    LocalQueue,
    #[default]
    Account,
    User,
}

impl Share {
    /// Its part of all past use, where the scheduler keeps that apart from its share.
    pub const EFFECTIVE_USAGE: Key<Option<f64>> = Key::new("effective_usage");
}
