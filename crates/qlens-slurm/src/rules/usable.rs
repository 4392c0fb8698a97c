//! How much of a node a new job could have now, which is less than what no job holds.

use jiff::SignedDuration;

use super::applicant::Applicant;
use crate::cluster::{Bound, Cluster, Job, Node, Partition, Phase, Reservation, Room, Service};

/// Why a node offers nothing.
#[derive(Debug, Clone, Copy)]
pub(super) enum Closed<'a> {
    OutOfService,
    /// By this reservation, if it is visible. It may be still to come.
    Reserved(Option<&'a Reservation>),
    OutsideReservation,
    /// Another user has it under `--exclusive=user`.
    Owned,
    /// The job may not share a node with the other user who is on it.
    Shared,
}

/// What decides which room a job may use.
pub(super) struct Claim<'a> {
    cluster: &'a Cluster,
    applicant: Applicant<'a>,
    reservation: Option<&'a Reservation>,
    time_limit: SignedDuration,
    /// Under `MaxCPUsPerNode`, what the partition's jobs have left on each node.
    cpu_allowance: Option<Vec<u64>>,
    /// For a job that shares with no other user, whether each node has one.
    has_others: Option<Vec<bool>>,
}

impl<'a> Claim<'a> {
    /// Of anyone's very short job.
    pub(super) fn brief(cluster: &'a Cluster) -> Self {
        let applicant = Applicant { user: cluster.viewer.as_deref(), ..Applicant::default() };
        Self {
            cluster,
            applicant,
            reservation: None,
            time_limit: SignedDuration::ZERO,
            cpu_allowance: None,
            has_others: None,
        }
    }

    /// The same, within one partition's limits.
    pub(super) fn for_anyone(cluster: &'a Cluster, partition: &Partition) -> Self {
        Self::new(cluster, partition, Self::brief(cluster).applicant, None, SignedDuration::ZERO)
    }

    pub(super) fn new(
        cluster: &'a Cluster,
        partition: &Partition,
        applicant: Applicant<'a>,
        reservation: Option<&'a Reservation>,
        time_limit: SignedDuration,
    ) -> Self {
        let cpu_allowance = partition.max_cpus_per_node.map(|most| cpu_allowance(cluster, partition, most));
        let has_others = applicant.keeps_apart_in(partition).then(|| has_others(cluster, applicant.user));
        Self { cluster, applicant, reservation, time_limit, cpu_allowance, has_others }
    }

    pub(super) fn room(&self, index: usize, bound: Bound) -> Result<Room, Closed<'a>> {
        let (cluster, node) = (self.cluster, &self.cluster.nodes[index]);
        let covers = |reservation: &&Reservation| reservation.nodes.contains_key(&index);
        let is_own = |reservation: &Reservation| match self.reservation {
            Some(own) => own.name == reservation.name,
            None => reservation.is_magnetic && self.applicant.may_use(cluster, reservation),
        };
        let mut room = node.unallocated(bound).clone();
        if let Some(allowance) = &self.cpu_allowance {
            room[Room::CPUS] = room[Room::CPUS].min(allowance[index]);
        }
        let active =
            cluster.reservations.iter().filter(covers).find(|reservation| reservation.is_active(cluster.now));
        match node.state.service {
            Service::Settling | Service::Out | Service::Future => return Err(Closed::OutOfService),
            Service::Maintenance if !active.is_some_and(is_own) => return Err(Closed::OutOfService),
            Service::Reserved if active.is_none() => return Err(Closed::Reserved(None)),
            _ if node.owner.is_some() && node.owner.as_deref() != self.applicant.user => {
                return Err(Closed::Owned);
            }
            _ if self.has_others.as_ref().is_some_and(|has_others| has_others[index]) => {
                return Err(Closed::Shared);
            }
            _ => {}
        }
        match self.reservation.map(|own| (own, own.nodes.get(&index))) {
            Some((own, None)) if !own.is_flexible && !own.nodes.is_empty() => {
                return Err(Closed::OutsideReservation);
            }
            Some((own, Some(Some(cores)))) => {
                room[Room::CPUS] = room[Room::CPUS].min(idle_cpus(cluster, own, index, *cores));
            }
            _ => {}
        }
        let is_in_the_way = |other: &&Reservation| {
            let begins_in = other.start.duration_since(cluster.now);
            other.end > cluster.now
                && (other.is_active(cluster.now) || begins_in < self.time_limit)
                && !is_own(other)
        };
        for other in cluster.reservations.iter().filter(covers).filter(is_in_the_way) {
            let cores = other.nodes[&index].ok_or(Closed::Reserved(Some(other)))?;
            room[Room::CPUS] = room[Room::CPUS].saturating_sub(idle_cpus(cluster, other, index, cores));
        }
        Ok(room)
    }

    pub(super) fn rooms(&self, nodes: &[usize], bound: Bound) -> Vec<(usize, Room)> {
        nodes.iter().filter_map(|index| Some((*index, self.room(*index, bound).ok()?))).collect()
    }
}

/// Of a node's reserved cores, the CPUs that the reservation's own jobs do not hold.
fn idle_cpus(cluster: &Cluster, reservation: &Reservation, index: usize, cores: u64) -> u64 {
    let is_inside = |job: &&Job| {
        job.phase == Phase::Running && job.request.shape.reservation.as_ref() == Some(&reservation.name)
    };
    let held = cluster.jobs.iter().filter(is_inside).filter_map(|job| {
        let nodes = cluster.nodes_in(&job.nodes);
        nodes.contains(&index).then(|| job.request.tres.get("cpu").unwrap_or(0) / nodes.len() as u64)
    });
    held.fold(cores.saturating_mul(cluster.nodes[index].threads), u64::saturating_sub)
}

/// A node as a partition's jobs would find it empty and healthy.
pub(super) fn empty_room(cluster: &Cluster, partition: &Partition, index: usize, bound: Bound) -> Room {
    let node = &cluster.nodes[index];
    let mut room = if node.state.service == Service::Future {
        node.total(bound).emptied()
    } else {
        node.total(bound).clone()
    };
    room[Room::CPUS] = room[Room::CPUS].min(partition.max_cpus_per_node.unwrap_or(u64::MAX));
    room
}

pub(super) fn empty_rooms(cluster: &Cluster, partition: &Partition, bound: Bound) -> Vec<(usize, Room)> {
    partition.nodes.iter().map(|index| (*index, empty_room(cluster, partition, *index, bound))).collect()
}

/// CPUs that no listed job of another partition explains count as this partition's.
fn cpu_allowance(cluster: &Cluster, partition: &Partition, most: u64) -> Vec<u64> {
    let mut used: Vec<u64> = cluster.nodes.iter().map(Node::busy_cpus).collect();
    for job in cluster
        .jobs
        .iter()
        .filter(|job| job.phase == Phase::Running && !job.partitions.contains(&partition.name))
    {
        let nodes = cluster.nodes_in(&job.nodes);
        for index in &nodes {
            used[*index] =
                used[*index].saturating_sub(job.request.tres.get("cpu").unwrap_or(0) / nodes.len() as u64);
        }
    }
    used.into_iter().map(|used| most.saturating_sub(used)).collect()
}

/// A busy node with no listed job has a hidden one, which is someone else's.
fn has_others(cluster: &Cluster, user: Option<&str>) -> Vec<bool> {
    let mut listed: Vec<Option<bool>> = vec![None; cluster.nodes.len()];
    for job in cluster.jobs.iter().filter(|job| job.phase == Phase::Running) {
        for index in cluster.nodes_in(&job.nodes) {
            *listed[index].get_or_insert(false) |= job.user.as_deref() != user;
        }
    }
    let judge = |(node, listed): (&Node, Option<bool>)| {
        listed.unwrap_or(node.owner.is_none() && node.busy_cpus() > 0)
    };
    cluster.nodes.iter().zip(listed).map(judge).collect()
}
