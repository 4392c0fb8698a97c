//! Answers to "what could I get right now?".

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Advice, Details, Note, Reason, Start, Unit};

/// One source's answer for a shape.
#[derive(Debug, Clone, Default)]
pub struct Fits {
    pub rows: Vec<Fit>,
    /// What the counts assume or leave out.
    pub notes: Vec<Note>,
}

/// How many copies of a shape one pool could take. `None` is unknown.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Fit {
    pub pool: String,
    /// On an empty, healthy pool.
    pub exists: Option<u64>,
    /// In today's usable room.
    pub free: Option<u64>,
    /// Those that would really start, behind the queue and within the user's limits. It includes
    /// those that start by preempting, which `free` does not.
    pub now: Option<u64>,
    /// For each node or flavor, how many of the `free` copies use it.
    pub nodes: BTreeMap<String, u64>,
    /// The GPU models that the first copy may get, where it asks for GPUs and that is known.
    #[serde(default)]
    pub gpu_models: Vec<String>,
    /// What is short, or why `now` is less than `free` or unknown.
    pub short: Option<Reason>,
    /// Of the first copy. It is now exactly when `now` is above 0.
    #[serde(skip)]
    pub start: Option<Start>,
    /// The priority that the first copy would have.
    #[serde(default)]
    pub priority: Option<i64>,
    /// The first copy's place in the pool's line, from 1.
    #[serde(default)]
    pub position: Option<u64>,
    /// The ids of the running jobs that the first copy would preempt.
    #[serde(default)]
    pub preempts: Vec<String>,
    /// What would end the first copy before its time limit, such as a budget.
    #[serde(default)]
    pub cut_short: Option<Reason>,
    /// What to paste in order to submit the shape here, quoted for a shell.
    pub submit: Option<String>,
    /// For Slurm, a whole command that does so, with the job's other flags and its script.
    #[serde(default)]
    pub command: Option<String>,
    /// The cluster that `command` names, if it is not the one at hand.
    #[serde(default)]
    pub cluster: Option<String>,
    /// The options and lines that the counts leave out.
    #[serde(default)]
    pub left_out: Vec<String>,
    /// Where the shape starts now nowhere, the best pool has the nearest shapes that start sooner.
    #[serde(default)]
    pub advice: Vec<Advice>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub details: Details,
}

impl Fit {
    /// Whether the shape cannot start now, but surely fits the pool, and needs nothing but time.
    pub fn only_waits(&self) -> bool {
        self.now.unwrap_or(0) == 0
            && self.exists > Some(0)
            && !self.start.as_ref().is_some_and(Start::needs_action)
    }
}

/// One cell of the table of all shapes: jobs of `size` units on one class of hardware.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Availability {
    pub pool: String,
    /// `any`, a model, a feature, or `a100+` for "or better".
    pub class: String,
    /// The class is one GPU model.
    #[serde(default)]
    pub is_model: bool,
    pub unit: Unit,
    pub size: u64,
    pub exists: Option<u64>,
    pub free: Option<u64>,
    /// The most to ask on an empty node.
    pub no_starve: Headroom,
    /// The most to ask on the nodes that have room now.
    pub no_starve_now: Headroom,
    /// The flags that ask for this class.
    pub select: Option<String>,
}

/// The most to ask for each GPU or CPU while leaving as much for the node's others.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Headroom {
    pub cpus_per_gpu: Option<u64>,
    pub memory_mib_per_gpu: Option<u64>,
    pub memory_mib_per_cpu: Option<u64>,
}

impl Availability {
    /// The job sizes that the table counts.
    pub fn sizes(unit: Unit) -> &'static [u64] {
        match unit {
            Unit::Gpu => &[1, 2, 3, 4, 6, 8, 10],
            Unit::Cpu => &[1, 2, 4, 8, 16, 32, 64, 128],
            Unit::Runner => &[1],
        }
    }
}
