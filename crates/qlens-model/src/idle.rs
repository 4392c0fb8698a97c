//! Why GPUs that no job holds are not at work.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::words;

/// What keeps a GPU idle.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum IdleCause {
    /// No job waits for a GPU.
    NoDemand,
    /// The waiting jobs ask for other models, or other nodes.
    UnwantedModel,
    /// It is kept for a job that is planned to start there.
    Planned,
    /// Running jobs have taken the CPUs or memory that go with it.
    Stranded,
    /// The waiting jobs each need more than are free together.
    Fragmented,
    /// A reservation has it, or its node is kept to one user.
    Reserved,
    /// The jobs that would fit are at a limit.
    Limit,
    /// Other queues have borrowed the quota.
    Lent,
    /// Its node or queue takes no jobs.
    OutOfService,
    /// The queue cannot be seen, or the cause is one of a later release.
    #[serde(other)]
    Unknown,
}

/// A pool's idle GPUs of one model and cause.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct IdleGpus {
    pub cause: IdleCause,
    /// The name of one of the pool's parts.
    pub model: String,
    pub gpus: u64,
    /// The jobs, reservations, limits or reasons behind it, by the GPUs that each keeps idle. At most ten.
    pub culprits: Vec<String>,
    pub text: String,
}

/// Adds up a pool's idle GPUs.
#[derive(Debug, Default)]
pub struct IdleTally(BTreeMap<(IdleCause, String), BTreeMap<String, u64>>);

impl IdleTally {
    const MOST_CULPRITS: usize = 10;

    /// `culprit` is empty where there is none to name.
    pub fn add(&mut self, cause: IdleCause, model: &str, culprit: &str, gpus: u64) {
        if gpus > 0 {
            *self.0.entry((cause, model.into())).or_default().entry(culprit.into()).or_default() += gpus;
        }
    }

    /// The most GPUs first.
    pub fn into_rows(self) -> Vec<IdleGpus> {
        let row = |((cause, model), culprits): ((IdleCause, String), BTreeMap<String, u64>)| {
            let gpus = culprits.values().sum();
            let mut named = Vec::from_iter(culprits.into_iter().filter(|(name, _)| !name.is_empty()));
            named.sort_by_key(|(_, gpus)| std::cmp::Reverse(*gpus));
            let mut culprits = Vec::from_iter(named.into_iter().map(|(name, _)| name));
            let text = cause.sentence(&words::list(&culprits, 3));
            culprits.truncate(Self::MOST_CULPRITS);
            IdleGpus { cause, model, gpus, culprits, text }
        };
        let mut rows = Vec::from_iter(self.0.into_iter().map(row));
        rows.sort_by_key(|row| std::cmp::Reverse(row.gpus));
        rows
    }
}

impl IdleCause {
    fn sentence(self, culprits: &str) -> String {
        let (plain, lead) = match self {
            Self::NoDemand => ("No job waits for a GPU", ""),
            Self::UnwantedModel => ("No waiting job asks for them", ""),
            Self::Planned => ("Kept for a planned job", ":"),
            Self::Stranded => ("Stranded: the CPUs or memory beside them are taken", " by"),
            Self::Fragmented => ("Too few together for any waiting job", ""),
            Self::Reserved => ("Reserved", ":"),
            Self::Limit => ("The jobs that want them are held back by a limit", ":"),
            Self::Lent => ("Lent to other queues", ""),
            Self::OutOfService => ("Out of service", ":"),
            Self::Unknown => ("The queue cannot be seen, so the cause is unknown", ""),
        };
        match culprits.trim_end_matches('.') {
            "" => format!("{plain}."),
            culprits => format!("{plain}{lead} {culprits}."),
        }
    }
}
