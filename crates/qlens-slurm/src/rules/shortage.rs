//! Naming what is short when a job does not fit.

use std::collections::BTreeMap;

use qlens_model::{Code, Reason, Shape, words};

use super::demand::{Demand, Lack, Resource};
use super::usable::{Claim, Closed, empty_room};
use crate::cluster::{Bound, Cluster, Partition};
use crate::hostlist;

fn noun(demand: &Demand, resource: Resource) -> String {
    match resource {
        Resource::Cpus => "CPU".into(),
        Resource::Memory => "memory".into(),
        Resource::Device(index) => {
            let device = &demand.devices[index];
            let name = if device.is_gpu() { "GPU" } else { &device.name };
            device.model.as_ref().map_or(name.to_owned(), |model| format!("{model} {name}"))
        }
    }
}

fn amount(demand: &Demand, resource: Resource, number: u64) -> String {
    match resource {
        Resource::Memory => format!("{} of memory", words::memory(number)),
        _ => words::count(number, &noun(demand, resource)),
    }
}

fn figure(resource: Resource, number: u64) -> String {
    if resource == Resource::Memory { words::memory(number) } else { words::grouped(number) }
}

fn code(demand: &Demand, resource: Resource) -> &'static str {
    match resource {
        Resource::Cpus => "cpus",
        Resource::Memory => "memory",
        Resource::Device(index) if demand.devices[index].is_gpu() => "gpus",
        Resource::Device(_) => "gres",
    }
}

/// The partition's nodes that could hold a part of the job if they were empty.
pub(super) fn suitable(cluster: &Cluster, partition: &Partition, demand: &Demand) -> Vec<usize> {
    let suits = |index: &usize| {
        let node = &cluster.nodes[*index];
        let room = empty_room(cluster, partition, *index, Bound::Most);
        // With as many named nodes as it can have, the job can use no other.
        let is_candidate = (demand.required.len() as u64) < demand.nodes.1 || demand.required.contains(index);
        is_candidate
            && demand.accepts(*index, node)
            && demand.capacity(node, node.total(Bound::Most), &room) > 0
    };
    partition.nodes.iter().copied().filter(suits).collect()
}

/// Why the job would not fit even if the partition were empty.
pub(super) fn when_empty(cluster: &Cluster, partition: &Partition, demand: &Demand, shape: &Shape) -> Reason {
    if let Some(outside) = demand.required.iter().find(|index| !partition.nodes.contains(index)) {
        return Reason::new(
            Code::Nodes,
            format!("Node {} is not in this partition.", cluster.nodes[*outside].name),
        );
    }
    if demand.units_per_node.0 > demand.units_per_node.1 {
        return Reason::new(Code::Shape, "Its counts of nodes, tasks and GPUs contradict each other.");
    }
    let is_candidate = |index: &&usize| demand.required.is_empty() || demand.required.contains(index);
    let nodes = partition
        .nodes
        .iter()
        .filter(is_candidate)
        .filter(|index| demand.accepts(**index, &cluster.nodes[**index]));
    let mut lacks: Vec<Vec<Lack>> = nodes
        .map(|index| {
            let node = &cluster.nodes[*index];
            demand.lacks(node, node.total(Bound::Most), &empty_room(cluster, partition, *index, Bound::Most))
        })
        .collect();
    let with_features = shape.constraint.as_ref().map(|text| format!(" with {text}")).unwrap_or_default();
    if lacks.is_empty() {
        let code = if shape.constraint.is_some() { "features" } else { "nodes" };
        return Reason::new(code, format!("It has no node{with_features} for this job."));
    }
    let able = lacks.iter().filter(|lacks| lacks.is_empty()).count() as u64;
    if able > 0 {
        let text = match demand.nodes.0 {
            least if able < least => {
                format!("It needs {}; only {able} here could hold a part.", words::count(least, "node"))
            }
            _ => format!("Its {} could not hold all of it together.", words::count(able, "suitable node")),
        };
        return Reason::new(Code::Nodes, text);
    }
    // Narrow down to the nodes that pass each resource, until one that none passes.
    let resources = (0..demand.devices.len()).map(Resource::Device).chain([Resource::Cpus, Resource::Memory]);
    let mut such = "";
    for resource in resources {
        let of = |lacks: &Vec<Lack>| lacks.iter().find(|lack| lack.resource == resource).cloned();
        if let Some(best) = lacks
            .iter()
            .map(of)
            .collect::<Option<Vec<Lack>>>()
            .and_then(|all| all.into_iter().max_by_key(|lack| lack.found))
        {
            let text = match best.found {
                0 => format!("No {such}node{with_features} has any {}.", noun(demand, resource)),
                most => format!(
                    "It needs {} on a node; no {such}node{with_features} has more than {}.",
                    amount(demand, resource, best.needed),
                    figure(resource, most)
                ),
            };
            return Reason::new(code(demand, resource), text);
        }
        let before = lacks.len();
        lacks.retain(|lacks| of(lacks).is_none());
        such = if lacks.len() < before { "otherwise suitable " } else { such };
    }
    Reason::new(Code::Nodes, "No node suits it.")
}

/// Suitable nodes that stand the same way.
pub(super) struct Group {
    pub code: &'static str,
    pub nodes: Vec<usize>,
    /// Follows the nodes' names: `at most 2 of 8 GPUs free`.
    pub text: String,
}

/// Sorts the suitable nodes by the first thing that keeps the job off each; largest group first.
pub(super) fn groups(cluster: &Cluster, demand: &Demand, claim: &Claim, suitable: &[usize]) -> Vec<Group> {
    let mut closed: BTreeMap<(&'static str, String), Vec<usize>> = BTreeMap::new();
    let mut lacking: BTreeMap<Resource, (Lack, Vec<usize>)> = BTreeMap::new();
    for &index in suitable {
        let node = &cluster.nodes[index];
        let key = match claim.room(index, Bound::Most) {
            Ok(room) => match demand.lacks(node, node.total(Bound::Most), &room).into_iter().next() {
                Some(_) if demand.is_whole_node() => ("cpus", "not wholly idle".to_owned()),
                Some(lack) => {
                    let (best, nodes) = lacking.entry(lack.resource).or_insert((lack.clone(), Vec::new()));
                    *best = std::cmp::max_by_key(best.clone(), lack, |lack| lack.found);
                    nodes.push(index);
                    continue;
                }
                None => ("nodes", "room for a part".to_owned()),
            },
            Err(Closed::OutsideReservation) => continue,
            Err(Closed::OutOfService) => ("out_of_service", "out of service".to_owned()),
            Err(Closed::Owned) => ("reserved", "kept to one user".to_owned()),
            Err(Closed::Shared) => {
                ("reserved", "in use by another user, with whom it may not share".to_owned())
            }
            Err(Closed::Reserved(Some(coming))) if coming.start > cluster.now => {
                let wait = words::duration(coming.start.duration_since(cluster.now));
                ("reserved", format!("reserved in {wait} ({}), before it would end", coming.name))
            }
            Err(Closed::Reserved(_)) => ("reserved", "reserved".to_owned()),
        };
        closed.entry(key).or_default().push(index);
    }
    let short = lacking.into_iter().map(|(resource, (best, nodes))| {
        let needed = amount(demand, resource, best.needed);
        let text = match best.found {
            0 => format!("no {} free", noun(demand, resource)),
            most => format!(
                "{}{} of {needed} free",
                if nodes.len() > 1 { "at most " } else { "" },
                figure(resource, most)
            ),
        };
        Group { code: code(demand, resource), nodes, text }
    });
    let mut groups: Vec<Group> =
        short.chain(closed.into_iter().map(|((code, text), nodes)| Group { code, nodes, text })).collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.nodes.len()));
    groups
}

impl Group {
    pub(super) fn sentence(&self, cluster: &Cluster) -> String {
        let mut names: Vec<&str> =
            self.nodes.iter().map(|index| cluster.nodes[*index].name.as_str()).collect();
        names.sort_unstable();
        let folded = hostlist::fold(names);
        let nodes = if folded.len() > 32 { words::count(self.nodes.len() as u64, "node") } else { folded };
        format!("{nodes}: {}", self.text)
    }
}

/// Why a job that would fit the empty partition does not fit it now.
pub(super) fn now(cluster: &Cluster, partition: &Partition, demand: &Demand, claim: &Claim) -> Reason {
    let groups = groups(cluster, demand, claim, &suitable(cluster, partition, demand));
    let Some(largest) = groups.iter().find(|group| group.code != "nodes").or(groups.first()) else {
        return Reason::new(Code::Reserved, "No node of its reservation suits it.");
    };
    let needs = match demand.nodes {
        (_, 1) => "No node has room".to_owned(),
        (least, most) if least == most => format!("Fewer than {least} nodes have room"),
        _ => "The nodes have too little room together".to_owned(),
    };
    let parts: Vec<String> = groups.iter().map(|group| group.sentence(cluster)).collect();
    Reason::new(largest.code, format!("{needs}. {}.", parts.join("; ")))
}
