//! Why a job would not fit even if its partition were empty.

use qlens_model::Shape;

use super::demand::{Demand, Lack};
use super::packing::{empty_room, empty_rooms, place_one};
use crate::cluster::{Bound, Cluster, Partition};
use crate::wording::Misfit;

pub(super) fn misfit(cluster: &Cluster, partition: &Partition, demand: &Demand, shape: &Shape) -> Misfit {
    if let Some(outside) = demand.required.iter().find(|index| !partition.nodes.contains(index)) {
        return Misfit::NodeOutside(cluster.nodes[*outside].name.clone());
    }
    if demand.units_per_node.0 > demand.units_per_node.1 {
        return Misfit::Contradiction;
    }
    if demand.locality.is_some()
        && place_one(cluster, &demand.anywhere(), empty_rooms(cluster, partition, Bound::Most)).is_some()
    {
        return Misfit::Topology;
    }
    let lacks_of = |index: &usize| {
        let (node, room) = (&cluster.nodes[*index], empty_room(cluster, partition, *index, Bound::Most));
        let is_wanted = demand.required.is_empty() || demand.required.contains(index);
        (is_wanted && demand.accepts(*index, node))
            .then(|| demand.lacks(node, node.total(Bound::Most), &room))
    };
    let mut nodes: Vec<Vec<Lack>> = partition.nodes.iter().filter_map(lacks_of).collect();
    let (all, constraint) = (nodes.len(), shape.constraint.clone());
    match nodes.iter().filter(|lacks| lacks.is_empty()).count() as u64 {
        0 => {}
        able if able < demand.nodes.0 => return Misfit::TooFewNodes { needed: demand.nodes.0, able },
        able => return Misfit::TooSmallTogether { able },
    }
    // Narrow down to the nodes that pass each resource, until one that none passes.
    for resource in demand.resources() {
        let of = |lacks: &Vec<Lack>| lacks.iter().find(|lack| lack.resource == resource).cloned();
        let in_each = nodes.iter().map(of).collect::<Option<Vec<Lack>>>();
        if let Some(Lack { needed, found, .. }) = in_each.into_iter().flatten().max_by_key(|lack| lack.found)
        {
            return Misfit::TooSmall {
                resource,
                needed,
                most: found,
                constraint,
                of_some: nodes.len() < all,
            };
        }
        nodes.retain(|lacks| of(lacks).is_none());
    }
    Misfit::NoNode { constraint }
}
