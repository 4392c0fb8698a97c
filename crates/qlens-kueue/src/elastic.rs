//! An elastic job that grows: a new Workload waits to replace the slice that runs.

use std::collections::HashMap;

use crate::cluster::{Cluster, WorkloadInfo};

/// Kueue keeps a replacement on the old slice's flavors, and charges it only the increase
/// (`flavorassigner.go`, where it has a `replaceWorkloadSlice`).
pub(crate) fn link_slices(cluster: &Cluster, infos: &mut [WorkloadInfo]) {
    let replacements = infos.iter().enumerate().filter(|(_, info)| info.state.wants_quota());
    let replacements: HashMap<String, usize> = replacements
        .filter_map(|(new, info)| Some((info.workload.metadata.annotations.replaces.clone()?, new)))
        .collect();
    if replacements.is_empty() {
        return;
    }
    for old in 0..infos.len() {
        let Some(&new) = replacements.get(&infos[old].workload.metadata.id()) else { continue };
        let Ok([running, waiting]) = infos.get_disjoint_mut([old, new]) else { continue };
        if running.state.holds_quota() && running.pool == waiting.pool {
            (running.replaced_by, waiting.replaces) = (Some(new), Some(old));
            reduce_to_increase(cluster, waiting, running);
        }
    }
}

fn reduce_to_increase(cluster: &Cluster, waiting: &mut WorkloadInfo, running: &WorkloadInfo) {
    for (set, held) in waiting.size.sets.iter_mut().zip(&running.size.sets) {
        set.flavors.clone_from(&held.flavors);
    }
    // If the whole can never fit, the whole is what it is judged by.
    let is_beyond =
        |queue| cluster.held(waiting).iter().any(|(cell, all)| *all > cluster.tree.quota(queue, *cell).reach);
    if waiting.queue.is_some_and(is_beyond) {
        return;
    }
    for (set, held) in waiting.size.sets.iter_mut().zip(&running.size.sets) {
        set.pods = set.pods.saturating_sub(held.pods);
        set.min_pods = set.pods;
        for (resource, total) in &mut set.totals {
            *total = (*total - held.totals.get(resource).unwrap_or(&0)).max(0);
        }
    }
}
