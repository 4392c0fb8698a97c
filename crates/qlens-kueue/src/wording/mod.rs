//! What the rules answer, as values, and every sentence that the crate says about a cluster.

mod allowance;
mod change;
mod diagnosis;
mod manifest;
mod note;
mod obstacle;
mod running;
mod simulation;
mod start;

pub(crate) use allowance::Allowance;
pub(crate) use change::{Change, create_command, fewer_gpus};
pub(crate) use diagnosis::{CycleFlag, Diagnosis, PreemptionRule};
pub(crate) use manifest::{ManifestFault, Omission};
pub(crate) use note::{Caveat, MissingList};
pub(crate) use obstacle::{
    Gap, HeldQuota, Inactivity, Misfit, NodeShortage, NodesWhen, Obstacle, ShortageCause,
};
pub(crate) use running::{BeingPreempted, Reclaimable};
pub(crate) use simulation::SimulationCaveat;
pub(crate) use start::{Action, Condition, LATER_WORKLOAD};

/// A start before it is worded.
pub(crate) type PlannedStart = qlens_model::Start<Condition, Obstacle, Gap>;

fn listed<T: ToString>(items: &[T], most: usize) -> String {
    qlens_model::words::list(&Vec::from_iter(items.iter().map(T::to_string)), most)
}

/// The value between two pieces of text, or nothing at all.
fn optional(before: &str, value: &Option<impl std::fmt::Display>, after: &str) -> String {
    value.as_ref().map_or_else(String::new, |value| format!("{before}{value}{after}"))
}
