//! Nodes as rows, and the room that they leave each flavor.

use std::collections::{BTreeMap, BTreeSet};

use qlens_model::{Details, Key, Node};
use serde::Serialize;

use crate::cluster::Cluster;
use crate::nodes::{NodeSet, usual_tolerations};
use crate::objects::Flavor;
use crate::quantity::{CPU, MEMORY, PODS, is_gpu};
use crate::topology::NodeRoom;

const FLAVORS: Key<Vec<&str>> = Key::new("flavors");
const TAINTS: Key<Vec<String>> = Key::new("taints");
const CPUS: Key<u64> = Key::new("cpus");
const CPUS_USED: Key<Option<u64>> = Key::new("cpus_used");

/// What a flavor's nodes have, in whole GPUs or CPUs.
#[derive(Debug, Clone, Default, Serialize)]
pub(super) struct NodeFigures {
    pub(super) total: u64,
    pub(super) in_service: u64,
    /// Unused, on nodes that would take a pod.
    pub(super) usable: u64,
    /// From the top level to the lowest.
    pub(super) largest: Vec<LargestDomain>,
}

/// The most that is usable within one domain of a level.
#[derive(Debug, Clone, Serialize)]
pub(super) struct LargestDomain {
    pub(super) level: String,
    pub(super) usable: u64,
}

/// By flavor, and by whether it is GPUs or CPUs that are counted.
pub(super) type FlavorFigures<'a> = BTreeMap<(&'a str, bool), NodeFigures>;

/// Whole GPUs, or else whole CPUs.
fn units(nodes: &NodeSet, room: &NodeRoom, node: usize, gpus: bool) -> u64 {
    let counted = nodes.resources.iter().filter(|(name, _)| if gpus { is_gpu(name) } else { *name == CPU });
    let sum = counted.fold(0u64, |sum, (_, index)| sum.saturating_add(room.left(node, *index).max(0) as u64));
    (sum / if gpus { 1 } else { 1000 }).min(u32::MAX.into())
}

/// Whether a pod that is meant for the flavor could still start there.
fn is_open(nodes: &NodeSet, node: usize, flavor: &Flavor) -> bool {
    let (object, devices) = (&nodes.objects[node], nodes.resources.keys());
    let is_used_up = |name: &str| {
        let index = nodes.resources.get(name);
        index
            .is_some_and(|index| nodes.healthy.left(node, *index) > 0 && nodes.unused.left(node, *index) <= 0)
    };
    object.is_in_service()
        && ![CPU, MEMORY, PODS].into_iter().any(is_used_up)
        && !object.taints().any(|taint| taint.repels(&usual_tolerations(flavor, devices.clone())))
}

/// Empty unless the pods are known too.
pub(super) fn by_flavor(cluster: &Cluster) -> FlavorFigures<'_> {
    let (nodes, mut all) = (&cluster.nodes, FlavorFigures::new());
    for (name, own) in nodes.flavors.iter().filter(|_| cluster.inventory.seen.pods) {
        let flavor = &cluster.inventory.flavors[name];
        for gpus in [true, false] {
            let of_domains = |room: &NodeRoom, counts: &dyn Fn(usize) -> bool| {
                let of_node = |node: &usize| if counts(*node) { units(nodes, room, *node, gpus) } else { 0 };
                Vec::<u64>::from_iter(own.members.iter().map(|members| members.iter().map(of_node).sum()))
            };
            let usable = own.domains.sums(of_domains(&nodes.unused, &|node| is_open(nodes, node, flavor)));
            let largest = own.domains.levels.iter().zip(&usable).map(|(level, domains)| LargestDomain {
                level: level.clone(),
                usable: domains.iter().copied().max().unwrap_or(0),
            });
            let figures = NodeFigures {
                total: of_domains(&nodes.healthy, &|_| true).iter().sum(),
                in_service: of_domains(&nodes.healthy, &|node| nodes.objects[node].is_in_service())
                    .iter()
                    .sum(),
                usable: usable[0].iter().sum(),
                largest: largest.collect(),
            };
            all.insert((name, gpus), figures);
        }
    }
    all
}

pub(super) fn all(cluster: &Cluster) -> Option<Vec<Node>> {
    let (nodes, seen) = (&cluster.nodes, &cluster.inventory.seen);
    let mut flavors_of = vec![Vec::new(); nodes.objects.len()];
    for (name, flavor) in &nodes.flavors {
        flavor.members.iter().flatten().for_each(|node| flavors_of[*node].push(name.as_str()));
    }
    let mut pools_of: BTreeMap<&str, BTreeSet<&String>> = BTreeMap::new();
    for queue in cluster.queues.iter().map(|queue| &queue.object) {
        for flavor in queue.flavors() {
            pools_of.entry(&flavor.name).or_default().insert(&queue.metadata.name);
        }
    }
    let row = |(node, flavors): (usize, Vec<&str>)| {
        let object = &nodes.objects[node];
        let [gpus, cpus] = [true, false].map(|gpus| units(nodes, &nodes.healthy, node, gpus));
        let [gpus_left, cpus_left] = [true, false].map(|gpus| units(nodes, &nodes.unused, node, gpus));
        let (all, left) = if gpus > 0 { (gpus, gpus_left) } else { (cpus, cpus_left) };
        let state = match () {
            () if !object.is_ready() => "not_ready",
            () if object.is_cordoned() => "cordoned",
            () if !seen.pods => "ready",
            () if left == all => "idle",
            () if left == 0 => "allocated",
            () => "mixed",
        };
        let is_usable = flavors.iter().any(|name| is_open(nodes, node, &cluster.inventory.flavors[*name]));
        let pools: BTreeSet<&String> =
            flavors.iter().filter_map(|name| pools_of.get(name)).flatten().copied().collect();
        let taints = Vec::from_iter(object.taints().map(|taint| taint.key.clone()));
        let details =
            Details::default().column("FLAVORS", flavors.join(",")).column("TAINTS", taints.join(","));
        Node {
            name: object.metadata.name.clone(),
            pools: pools.into_iter().cloned().collect(),
            state: state.into(),
            gpus: Some(gpus),
            gpus_used: seen.pods.then_some(gpus - gpus_left),
            gpus_usable: (seen.pods && seen.flavors).then_some(if is_usable { gpus_left } else { 0 }),
            details: (details.with(FLAVORS, flavors).with(TAINTS, taints))
                .with(CPUS, cpus)
                .with(CPUS_USED, seen.pods.then_some(cpus - cpus_left)),
        }
    };
    seen.nodes.then(|| flavors_of.into_iter().enumerate().map(row).collect())
}
