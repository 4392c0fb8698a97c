//! The cluster in the model's vocabulary.

mod completions;
mod jobs;
mod nodes;
mod pools;
mod preemption;
mod shares;

use qlens_model::{Note, Snapshot};

use crate::cluster::Cluster;
use crate::wording::Caveat;

pub(crate) fn snapshot(cluster: &Cluster, me: Option<String>) -> Snapshot {
    let mut notes = cluster.inventory.notes.clone();
    if !cluster.tree.cycle.is_empty() {
        notes.push(Caveat::CohortCycle(cluster.tree.cycle.iter().cloned().collect()));
    }
    notes.push(Caveat::ShortPast);
    notes.extend(jobs::uncounted_claims(cluster));
    let mut jobs = jobs::all(cluster);
    preemption::mark_reclaimable(cluster, &mut jobs);
    Snapshot {
        taken_at: cluster.now,
        me,
        pools: pools::all(cluster, &jobs),
        nodes: nodes::all(cluster),
        jobs,
        groups: completions::groups(cluster),
        dependencies: Vec::new(),
        visibility: cluster.inventory.seen.workloads,
        // What others may see is a matter of RBAC, which cannot be read from here.
        is_public: false,
        is_partial: false,
        misses_open_jobs: false,
        branches: Vec::new(),
        held_without_jobs: Default::default(),
        shares: shares::all(cluster, &mut notes),
        notes: notes.into_iter().map(Note::from).collect(),
    }
}
