//! The cluster in the model's vocabulary.

mod jobs;
mod pools;
mod shares;

use qlens_model::{Note, Snapshot, Topic, words};

use crate::cluster::Cluster;

pub(crate) fn snapshot(cluster: &Cluster, me: Option<String>) -> Snapshot {
    let mut notes = cluster.inventory.notes.clone();
    if !cluster.tree.cycle.is_empty() {
        let cohorts = words::list(&Vec::from_iter(&cluster.tree.cycle), 5);
        let text = format!(
            "The parents of cohorts {cohorts} form a cycle: their queues admit nothing and have no share."
        );
        notes.push(Note::on(&[], text));
    }
    notes.push(Note::on(&[Topic::Past], "Kueue remembers a workload only until its object is deleted."));
    let jobs = jobs::all(cluster);
    Snapshot {
        taken_at: cluster.now,
        me,
        pools: pools::all(cluster, &jobs),
        nodes: None,
        jobs,
        visibility: cluster.inventory.seen.workloads,
        // What others may see is a matter of RBAC, which cannot be read from here.
        is_public: false,
        is_partial: false,
        misses_open_jobs: false,
        held_without_jobs: Default::default(),
        shares: shares::all(cluster, &mut notes),
        notes,
    }
}
