//! Which running workloads hold borrowed quota that another queue may take back.

use std::collections::HashMap;

use qlens_model::{Job, Reason};

use crate::cluster::Cluster;
use crate::objects::PreemptionPolicy;
use crate::quota::Cell;
use crate::wording::Reclaimable;

pub(super) fn mark_reclaimable(cluster: &Cluster, jobs: &mut [Job]) {
    let reclaims = |queue: &usize| {
        let queue = &cluster.queues[*queue];
        queue.fault.is_none() && queue.object.within_cohort() != PreemptionPolicy::Never
    };
    let reclaiming = Vec::from_iter((0..cluster.queues.len()).filter(reclaims));
    let mut known: HashMap<(usize, Cell), Option<Reason>> = HashMap::new();
    for (id, queue, info) in cluster.holders().filter(|_| !reclaiming.is_empty()) {
        if cluster.knows_quota(queue) && info.workload.that_is("Evicted").is_none() {
            jobs[id].preemptible = cluster.held(info).into_iter().find_map(|(cell, _)| {
                let reason = || reclaimable(cluster, queue, cell, &reclaiming).map(Reason::from);
                known.entry((queue, cell)).or_insert_with(reason).clone()
            });
        }
    }
}

fn reclaimable(cluster: &Cluster, queue: usize, cell: Cell, reclaiming: &[usize]) -> Option<Reclaimable> {
    let Cluster { tree, usage, queues, .. } = cluster;
    let borrowed = Some(usage.borrowed(tree, queue, cell)).filter(|borrowed| *borrowed > 0)?;
    let may_take = |other: &usize| {
        let Some(shared) = tree.path(*other).find(|node| tree.path(queue).any(|above| above == *node)) else {
            return false;
        };
        let below = |from| tree.path(from).take_while(|node| *node != shared);
        let has_unused = below(*other).any(|node| usage.used(node, cell) < tree.quota(node, cell).subtree);
        *other != queue
            && queues[*other].object.flavors().any(|flavor| flavor.name == tree.cells[cell].flavor)
            && below(queue).all(|node| usage.borrowed(tree, node, cell) > 0)
            && (has_unused || queues[*other].object.preempts_while_borrowing())
    };
    let takers = Vec::from_iter(reclaiming.iter().copied().filter(may_take));
    (!takers.is_empty()).then(|| Reclaimable {
        queue: cluster.name(queue),
        flavor: tree.cells[cell].flavor.clone(),
        resource: tree.cells[cell].resource.clone(),
        borrowed,
        needs_priority: takers
            .iter()
            .all(|other| queues[*other].object.within_cohort() != PreemptionPolicy::Any),
        takers: takers.into_iter().map(|other| cluster.name(other)).collect(),
    })
}
