//! Placing copies of a job on nodes, in the order that Slurm prefers them.

use std::cmp::Reverse;

use super::demand::Demand;
use crate::cluster::{Bound, Cluster, Partition, Room, Service};

/// A node, by index, with how many of the job's units it can take or is given.
pub(super) type Offer = (usize, u64);

/// A node as a partition's jobs would find it empty and healthy.
pub(super) fn empty_room(cluster: &Cluster, partition: &Partition, index: usize, bound: Bound) -> Room {
    let (total, service) = (cluster.nodes[index].total(bound), cluster.nodes[index].state.service);
    let mut room = if service == Service::Future { total.emptied() } else { total.clone() };
    room[Room::CPUS] = room[Room::CPUS].min(partition.max_cpus_per_node.unwrap_or(u64::MAX));
    room
}

pub(super) fn empty_rooms(cluster: &Cluster, partition: &Partition, bound: Bound) -> Vec<(usize, Room)> {
    partition.nodes.iter().map(|index| (*index, empty_room(cluster, partition, *index, bound))).collect()
}

/// The partition's nodes that could hold a part of the job if they were empty, in rising order.
pub(super) fn suitable_nodes(
    cluster: &Cluster,
    partition: &Partition,
    demand: &Demand,
) -> impl Iterator<Item = usize> {
    partition.nodes.iter().copied().filter(|index| {
        let (node, room) = (&cluster.nodes[*index], empty_room(cluster, partition, *index, Bound::Most));
        // With as many named nodes as it can have, the job can use no other.
        let is_wanted = (demand.required.len() as u64) < demand.nodes.1 || demand.required.contains(index);
        is_wanted && demand.accepts(*index, node) && demand.capacity(node, node.total(Bound::Most), &room) > 0
    })
}

/// Picks the nodes for one job and divides its units among them.
pub(super) fn choose(
    cluster: &Cluster,
    demand: &Demand,
    offers: impl Iterator<Item = Offer> + Clone,
) -> Option<Vec<Offer>> {
    let offers = offers.filter(|(_, capacity)| *capacity > 0);
    let anywhere = choose_anywhere(cluster, demand, offers.clone())?;
    let Some((locality, topology)) =
        demand.locality.zip(cluster.topology.as_ref()).filter(|_| anywhere.len() > 1)
    else {
        return Some(anywhere);
    };
    let nodes = if demand.spare_nodes > 0 { demand.nodes.0 } else { anywhere.len() as u64 };
    let choices = locality.choices(topology, nodes, &demand.required, offers);
    choices.into_iter().find_map(|offers| choose_anywhere(cluster, demand, offers.into_iter()))
}

fn choose_anywhere(
    cluster: &Cluster,
    demand: &Demand,
    offers: impl Iterator<Item = Offer> + Clone,
) -> Option<Vec<Offer>> {
    let mut fixed = Vec::new();
    for required in &demand.required {
        fixed.push(offers.clone().find(|(node, _)| node == required)?);
    }
    for (expression, count) in &demand.constraint.counts {
        let meets = |(node, _): &Offer| expression.holds(&cluster.nodes[*node].features);
        for _ in fixed.iter().filter(|offer| meets(offer)).count() as u64..*count {
            fixed.push(offers.clone().find(|offer| meets(offer) && !fixed.contains(offer))?);
        }
    }
    let others = offers.filter(|offer| !fixed.contains(offer));
    // A job that could spread is still kept on one node if any holds it.
    let may_spread = fixed.is_empty() && demand.nodes.0 == 1 && demand.nodes.1 > 1;
    let alone = may_spread.then(|| others.clone().find(|(_, capacity)| *capacity >= demand.units)).flatten();
    // Where the first nodes are too small for the node limit, the roomiest may still do.
    let chosen = gather(demand, &fixed, alone.into_iter().chain(others.clone())).or_else(|| {
        let mut roomiest: Vec<Offer> = others.clone().collect();
        roomiest.sort_by_key(|(_, capacity)| Reverse(*capacity));
        gather(demand, &fixed, roomiest.into_iter())
    })?;

    let least = demand.units_per_node.0;
    let mut spare = demand.units.checked_sub(least.saturating_mul(chosen.len() as u64))?;
    let give = |(node, capacity): Offer| {
        let extra = spare.min(capacity - least);
        spare -= extra;
        (node, least + extra)
    };
    let more = others.filter(|offer| !chosen.contains(offer)).take(demand.spare_nodes as usize);
    Some(chosen.iter().copied().map(give).chain(more.map(|(node, _)| (node, least))).collect())
}

fn gather(demand: &Demand, fixed: &[Offer], mut others: impl Iterator<Item = Offer>) -> Option<Vec<Offer>> {
    let mut chosen = fixed.to_vec();
    let mut units: u64 = chosen.iter().map(|(_, capacity)| capacity).sum();
    while (chosen.len() as u64) < demand.nodes.0 || units < demand.units {
        let offer = others.next().filter(|_| (chosen.len() as u64) < demand.nodes.1)?;
        units += offer.1;
        chosen.push(offer);
    }
    Some(chosen)
}

/// Places copies one after another, for as long as they fit and `placed` wants more. It is given
/// what each copy takes of each of its nodes. Returns how many it accepted.
pub(super) fn pack(
    cluster: &Cluster,
    demand: &Demand,
    bound: Bound,
    rooms: impl IntoIterator<Item = (usize, Room)>,
    mut placed: impl FnMut(&[(usize, Room)]) -> bool,
) -> u64 {
    let capacity = |index: usize, room: &Room| {
        demand.capacity(&cluster.nodes[index], cluster.nodes[index].total(bound), room)
    };
    let mut rooms: Vec<(usize, Room)> =
        rooms.into_iter().filter(|(index, _)| demand.accepts(*index, &cluster.nodes[*index])).collect();
    rooms.sort_by_key(|(index, _)| *index);
    let mut copies = 0;
    for choice in 0..demand.constraint.choices() {
        let allowed = rooms
            .iter()
            .filter(|(index, _)| demand.constraint.allows(&cluster.nodes[*index].features, choice));
        let mut offers: Vec<Offer> = allowed.map(|(index, room)| (*index, capacity(*index, room))).collect();
        offers.retain(|(_, capacity)| *capacity > 0);
        let mut first = 0;
        while let Some(chosen) = choose(cluster, demand, offers[first..].iter().copied()) {
            let mut parts = Vec::with_capacity(chosen.len());
            for (index, units) in chosen {
                let node = &cluster.nodes[index];
                let (room, offer) = (
                    rooms.partition_point(|room| room.0 < index),
                    offers.partition_point(|offer| offer.0 < index),
                );
                let room = &mut rooms[room].1;
                let Some(taken) = demand.take(node, node.total(bound), room, units) else { return copies };
                room.remove(&taken);
                offers[offer].1 = capacity(index, room);
                parts.push((index, taken));
            }
            if !placed(&parts) {
                return copies;
            }
            copies += 1;
            first += offers[first..].iter().take_while(|(_, capacity)| *capacity == 0).count();
        }
    }
    copies
}

/// The first copy's part of each of its nodes, if one fits.
pub(super) fn place_one(
    cluster: &Cluster,
    demand: &Demand,
    rooms: impl IntoIterator<Item = (usize, Room)>,
) -> Option<Vec<(usize, Room)>> {
    let mut first = None;
    pack(cluster, demand, Bound::Most, rooms, |parts| {
        first = Some(parts.to_vec());
        false
    });
    first
}
