//! Why a job finds no nodes, however long it waits in the plan.

use super::TimedJob;
use crate::cluster::Bound;
use crate::rules::candidate::Candidate;
use crate::rules::packing::{empty_room, place_one, suitable_nodes};
use crate::rules::space::{Allocation, FOREVER, NodeSpace};
use crate::wording::{Condition, Gap, Obstacle, Start};

pub(super) fn diagnose(
    candidate: &Candidate,
    space: &NodeSpace,
    allocations: &[Allocation],
    jobs: &[TimedJob],
) -> Start {
    let (Candidate { cluster, partition, .. }, demand) = (candidate, &*candidate.lasting_demand());
    let suitable: Vec<usize> = suitable_nodes(cluster, partition, demand).collect();
    let lasting = |node: &usize| space.lasting_reservation(*node, candidate);
    let open: Vec<usize> = suitable.iter().copied().filter(|node| lasting(node).is_none()).collect();
    let (working, broken): (Vec<usize>, Vec<usize>) =
        open.iter().partition(|node| space.is_in_service(**node));
    let fits = |nodes: &[usize]| {
        let rooms = nodes.iter().map(|node| (*node, empty_room(cluster, partition, *node, Bound::Most)));
        place_one(cluster, demand, rooms).is_some()
    };
    // Slurm refuses at submission what can never fit, so here it is qlens that may be mistaken.
    if !fits(&suitable) {
        return Start::Unknown(Gap::SuitableNodes);
    }
    if let Some(reservation) =
        suitable.iter().filter_map(lasting).max_by_key(|one| one.longest_gap).filter(|_| !fits(&open))
    {
        let longest = jiff::SignedDuration::from_secs(reservation.longest_gap.unwrap_or(0));
        return Start::Never(Obstacle::ReservationGap { name: reservation.name.clone(), longest });
    }
    if !fits(&working) {
        return Start::After(Condition::NodesReturn(
            broken.iter().map(|node| cluster.nodes[*node].name.clone()).collect(),
        ));
    }
    let is_in_the_way = |allocation: &&Allocation| {
        allocation.span.end == FOREVER
            && allocation.parts.iter().any(|(node, _)| working.binary_search(node).is_ok())
    };
    let mut endless: Vec<String> = allocations
        .iter()
        .filter(is_in_the_way)
        .filter_map(|held| Some(jobs[held.job?].job.label()))
        .collect();
    endless.sort_unstable();
    endless.dedup();
    match (&endless[..], candidate.reservation) {
        ([], Some(own)) => Start::Unknown(Gap::ReservationFull(own.name.clone())),
        ([], None) => Start::Unknown(Gap::UnknownEnds),
        ([only], _) => Start::After(Condition::EndlessJob(only.clone())),
        _ => Start::After(Condition::EndlessJobs(endless)),
    }
}
