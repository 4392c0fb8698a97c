//! What a change costs the job's owner.

use crate::cluster::{Cluster, Job};
use crate::rules::{limits, preemption};
use crate::wording::{Cost, RunState};

pub(super) fn of(cluster: &Cluster, before: &Job, after: &Job) -> impl Iterator<Item = Cost> {
    let exposure = match preemption::exposure(cluster, after)
        .filter(|_| preemption::exposure(cluster, before).is_none())
    {
        Some(RunState::Preemptible { mode, .. }) => Some(Cost::Preemptible(mode)),
        _ => None,
    };
    let [old, new] =
        [before, after].map(|job| job.request.tres.get("billing").filter(|billing| *billing > 0));
    // Within a partition, a pending job's own billing may be unknown or stale.
    let billing = old.zip(new).filter(|_| before.partitions != after.partitions);
    let times = billing.map_or(1.0, |(old, new)| new as f64 / old as f64)
        * limits::usage_factor(cluster, after)
        / limits::usage_factor(cluster, before);
    exposure.into_iter().chain((times >= 1.05).then_some(Cost::Charged(times)))
}
