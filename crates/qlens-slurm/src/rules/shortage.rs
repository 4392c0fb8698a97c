//! Why a job that would fit the empty partition does not fit it now.

use std::cmp::Reverse;

use super::candidate::Candidate;
use super::demand::Lack;
use super::packing::{place_one, suitable_nodes};
use super::space::{Closed, NodeSpace, seconds};
use crate::cluster::Bound;
use crate::wording::{NodeGroup, NodeStatus, Obstacle};

/// Sorts the suitable nodes by the first thing that keeps the job off each.
pub(super) fn shortage(space: &NodeSpace, candidate: &Candidate) -> Obstacle {
    let Candidate { cluster, partition, demand, access, .. } = candidate;
    if let Some(locality) = demand
        .locality
        .filter(|_| place_one(cluster, &demand.anywhere(), space.rooms_now(candidate)).is_some())
    {
        return Obstacle::Scattered { switches: locality.switches };
    }
    let mut groups: Vec<NodeGroup> = Vec::new();
    for index in suitable_nodes(cluster, partition, demand).filter(|node| access.reaches(cluster, *node)) {
        let status = status(space, candidate, index);
        let name = cluster.nodes[index].name.clone();
        let is_alike = |group: &&mut NodeGroup| match (group.status.lack(), status.lack()) {
            (Some((its, _)), Some((own, _))) => its == own,
            _ => group.status == status,
        };
        match groups.iter_mut().find(is_alike) {
            Some(group) => {
                group.names.push(name);
                group.status = std::cmp::max_by_key(status, group.status.clone(), |status| {
                    status.lack().map(|(_, free)| free)
                });
            }
            None => groups.push(NodeGroup { names: vec![name], status }),
        }
    }
    groups.iter_mut().for_each(|group| group.names.sort_unstable());
    groups.sort_by_key(|group| (Reverse(group.names.len()), group.status.lack().is_none()));
    Obstacle::Shortage { nodes: demand.nodes, groups }
}

fn status(space: &NodeSpace, candidate: &Candidate, index: usize) -> NodeStatus {
    let Candidate { cluster, demand, access, user, time_limit, .. } = candidate;
    let node = &cluster.nodes[index];
    match space.room_now(index, access, *user, seconds(*time_limit)) {
        Ok(room) => match demand.lacks(node, node.total(Bound::Most), &room).into_iter().next() {
            Some(_) if demand.is_whole_node() => NodeStatus::NotIdle,
            Some(Lack { resource, found: 0, .. }) => NodeStatus::Lacks(resource),
            Some(Lack { resource, needed, found }) => NodeStatus::Short { resource, needed, free: found },
            None => NodeStatus::HasRoom,
        },
        Err(Closed::Reserved(Some(coming))) if cluster.reservations[coming].start > cluster.now => {
            let coming = &cluster.reservations[coming];
            NodeStatus::ReservedSoon {
                name: coming.name.clone(),
                wait: coming.start.duration_since(cluster.now),
            }
        }
        Err(Closed::OutOfService) => NodeStatus::OutOfService,
        Err(Closed::Reserved(_) | Closed::Promised(_)) => NodeStatus::Reserved,
        Err(Closed::Owned) => NodeStatus::Owned,
        Err(Closed::Shared) => NodeStatus::Shared,
    }
}
