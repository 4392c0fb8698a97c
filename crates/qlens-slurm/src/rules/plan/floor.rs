//! All nodes over time, and the search for a job's earliest start on them.
//!
//! Planning only ever adds load, so the earliest start of a kind of job on a node only moves later.
//! For each kind, an index therefore keeps every node under a time that is no later than the true
//! one, and a search looks only at the soonest. Sizes and run times are rounded down to make
//! the kinds few.

use foldhash::HashMap;

use super::candidates::Candidates;
use super::node_plan::{NodePlan, Part};
use super::running::{self, Tenant};
use super::search::Search;
use super::timeline::{FOREVER, Time};
use crate::cluster::{Cluster, Room, Service};
use crate::rules::ask::Ask;
use crate::rules::demand::{Demand, power_of_two_below};
use crate::rules::shortage;

/// A start, with what the job takes of each node.
#[derive(Debug, Clone)]
pub(in crate::rules) struct Slot {
    pub start: Time,
    pub parts: Vec<(usize, Room)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Kind<'a> {
    partition: &'a str,
    reservation: Option<&'a str>,
    demand: Demand,
}

#[derive(Clone)]
struct Index {
    demand: Demand,
    /// Like nodes share one, so that a search touches little memory.
    parts: Vec<Part>,
    /// Each node that could take the kind, with which of `parts` it takes there.
    nodes: Vec<(u32, u32)>,
    by_run: HashMap<Time, Candidates>,
}

impl Index {
    fn new(cluster: &Cluster, demand: Demand, nodes: impl Iterator<Item = usize>) -> Self {
        let (mut parts, mut able) = (Vec::new(), Vec::new());
        for (node, part) in nodes.filter_map(|node| Some((node, Part::of(&demand, &cluster.nodes[node])?))) {
            if parts.last() != Some(&part) {
                parts.push(part);
            }
            able.push((node as u32, parts.len() as u32 - 1));
        }
        Self { demand, parts, nodes: able, by_run: HashMap::default() }
    }
}

#[derive(Clone)]
pub(super) struct Floor<'a> {
    cluster: &'a Cluster,
    nodes: Vec<NodePlan<'a>>,
    /// The jobs that are on each node now.
    running: Vec<Vec<usize>>,
    indexes: HashMap<Kind<'a>, Index>,
    /// The nodes as they were before [`Floor::pencil`].
    pencilled: Vec<(usize, NodePlan<'a>)>,
}

impl<'a> Floor<'a> {
    pub(super) fn new(cluster: &'a Cluster, ends: &[Option<Time>]) -> Self {
        let tracks_users = cluster.nodes.iter().any(|node| node.owner.is_some())
            || cluster.partitions.iter().any(|partition| partition.keeps_users_apart)
            || cluster.jobs.iter().any(|job| job.request.shuts_out_others);
        let plan = |(node, tenants): (_, Vec<Tenant>)| {
            let running = tenants.iter().filter_map(|tenant| tenant.job).collect::<Vec<_>>();
            (NodePlan::new(cluster, node, &tenants, tracks_users), running)
        };
        let (mut nodes, running): (Vec<_>, _) =
            cluster.nodes.iter().zip(running::tenants(cluster, ends)).map(plan).unzip();
        for reservation in cluster.reservations.iter().filter(|reservation| reservation.end > cluster.now) {
            let span = [reservation.start, reservation.end].map(|time| super::offset(cluster, time));
            reservation
                .nodes
                .iter()
                .for_each(|(node, cores)| nodes[*node].reserve(reservation, span, *cores));
        }
        Self { cluster, nodes, running, indexes: HashMap::default(), pencilled: Vec::new() }
    }

    /// Whether the plan can count on the node: no one knows when a broken one returns.
    pub(super) fn is_in_service(cluster: &Cluster, index: usize) -> bool {
        let is_explained = || {
            cluster
                .reservations
                .iter()
                .any(|one| one.is_active(cluster.now) && one.nodes.contains_key(&index))
        };
        match cluster.nodes[index].state.service {
            Service::Open => true,
            // Another job holds its part of the network, for no known time.
            Service::Settling => !cluster.nodes[index].state.has("blocked"),
            Service::Reserved | Service::Maintenance => is_explained(),
            Service::Out | Service::Future => false,
        }
    }

    pub(super) fn running_on(&self, node: usize) -> &[usize] {
        &self.running[node]
    }

    pub(super) fn book(&mut self, ask: &Ask<'a>, slot: &Slot, run: Time, is_promised: bool) {
        for (node, taken) in &slot.parts {
            self.nodes[*node].book(ask, slot.start, run, taken);
            if is_promised {
                self.nodes[*node].timeline.promise(slot.start);
            }
        }
    }

    /// Keeps a slot from all further searches, until [`Floor::erase`].
    pub(super) fn pencil(&mut self, ask: &Ask<'a>, slot: &Slot) {
        self.pencilled.extend(slot.parts.iter().map(|(node, _)| (*node, self.nodes[*node].clone())));
        self.book(ask, slot, FOREVER, false);
    }

    pub(super) fn erase(&mut self) {
        self.pencilled.drain(..).rev().for_each(|(node, plan)| self.nodes[node] = plan);
    }

    /// Slurm may have picked other nodes than this plan does, and its choice decides what starts now.
    pub(super) fn keep(&mut self, nodes: &[usize], from: Time) {
        nodes.iter().for_each(|node| self.nodes[*node].kept_from = self.nodes[*node].kept_from.min(from));
    }

    /// `floor` must never fall from one search of a partition to the next.
    pub(super) fn search(
        &mut self,
        ask: &Ask<'_>,
        partition: &'a str,
        floor: Time,
        not_before: Time,
        run: Time,
    ) -> Option<Slot> {
        let cluster = self.cluster;
        let reservation =
            ask.reservation.and_then(|own| cluster.reservations.iter().find(|one| one.name == own.name));
        let demand = ask.demand.rounded_down(ask.shape);
        let kind = Kind { partition, reservation: reservation.map(|own| own.name.as_str()), demand };
        let Index { demand, parts, nodes, by_run } = self.indexes.entry(kind).or_insert_with_key(|kind| {
            let is_inside = |node: &usize| {
                reservation
                    .is_none_or(|own| own.is_flexible || own.nodes.is_empty() || own.nodes.contains_key(node))
            };
            let nodes = shortage::suitable(cluster, ask.partition, &kind.demand).into_iter();
            Index::new(
                cluster,
                kind.demand.clone(),
                nodes.filter(|node| Self::is_in_service(cluster, *node) && is_inside(node)),
            )
        });
        let least_run = power_of_two_below(run as u64) as Time;
        let candidates = by_run.entry(least_run).or_insert_with(|| Candidates::new(nodes.len()));
        // What is learned under a load that will be erased must not stay in the index.
        let mut scratch = (!self.pencilled.is_empty()).then(|| candidates.clone());
        let candidates = scratch.as_mut().unwrap_or(candidates);
        let mut search = Search::new(cluster, &self.nodes, ask, not_before.max(floor), run);
        let mut drawn = Vec::new();
        let slot = loop {
            let next = search.next();
            match (next > search.start).then(|| candidates.first(floor)).flatten() {
                Some((place, bound)) if bound <= next => {
                    let (node, part) = (nodes[place].0 as usize, &parts[nodes[place].1 as usize]);
                    match self.nodes[node].earliest(ask, demand, part, bound, least_run) {
                        Some(time) if time == bound => {
                            candidates.set(place, FOREVER);
                            drawn.push((place, bound));
                            search.consider(node, time);
                        }
                        later => candidates.set(place, later.unwrap_or(FOREVER)),
                    }
                }
                _ if next == FOREVER => break None,
                _ => {
                    if let Some(slot) = search.advance() {
                        break Some(slot);
                    }
                }
            }
        };
        drawn.into_iter().for_each(|(place, bound)| candidates.set(place, bound));
        slot
    }
}
