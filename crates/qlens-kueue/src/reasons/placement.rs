//! Obstacles that come from nodes.

use crate::cluster::{Cluster, WorkloadInfo};
use crate::request::{FlavorOption, GroupRequest, QuotaRequest};
use crate::topology::{Closeness, LargestPodSet};
use crate::wording::{NodeShortage, NodesWhen, Obstacle};

/// A pod set that no flavor's nodes can take, by the gravest of the three measures that shows it.
pub(super) fn obstacle(cluster: &Cluster, request: &QuotaRequest) -> Option<Obstacle> {
    request.has_topology.then_some(())?;
    let (tree, queue) = (&cluster.tree, request.queue);
    [NodesWhen::Ever, NodesWhen::Idle, NodesWhen::Now].into_iter().find_map(|when| {
        let has_quota = |part: &GroupRequest, option: &FlavorOption| {
            request.least(part, option).all(|(cell, need)| match when {
                NodesWhen::Now => need <= cluster.usage.free(tree, queue, cell),
                _ => need <= tree.quota(queue, cell).reach || cluster.inventory.seen.in_files,
            })
        };
        request.parts.iter().find_map(|part| {
            let pods = request.pods(part, request.spare_pods);
            let options = part.suitable().filter(|option| has_quota(part, option));
            let shortages: Vec<_> =
                options.map(|option| shortage(option, pods, when)).collect::<Option<_>>()?;
            (!shortages.is_empty()).then_some(Obstacle::NoPlacement { pods, when, shortages })
        })
    })
}

fn shortage(option: &FlavorOption, pods: u64, when: NodesWhen) -> Option<NodeShortage> {
    let rule = option.placement.as_ref()?;
    let LargestPodSet { now, when_idle, ever } = rule.largest;
    let most = match when {
        NodesWhen::Now => now,
        NodesWhen::Idle => when_idle,
        NodesWhen::Ever => ever,
    };
    let level = if let Closeness::Required(level) = rule.closeness {
        Some(&rule.domains.levels[level])
    } else {
        None
    };
    (most < pods).then(|| NodeShortage { flavor: option.flavor.clone(), level: level.cloned(), most })
}

/// Of an admitted workload.
pub(crate) fn pending_pods(info: &WorkloadInfo) -> Option<Obstacle> {
    let pods = info.pods.as_deref().filter(|pods| pods.pending > 0)?;
    Some(Obstacle::PodsPending { pending: pods.pending, running: pods.running, cause: pods.cause.clone() })
}
