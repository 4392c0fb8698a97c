//! All nodes over time, and the search for a job's earliest start on them.
//!
//! Planning only ever adds load, so the earliest start of a kind of job on a node only moves later.
//! For each kind, a heap therefore keeps every node under a time that is no later than the true
//! one, and a search looks only at the nodes on top. Sizes and run times are rounded down to make
//! the kinds few.

use std::collections::HashMap;

use super::candidates::{Candidate, Candidates};
use super::running;
use super::search::{Part, Search};
use super::timeline::{FOREVER, Time, Timeline};
use crate::cluster::{Bound, Cluster, Room, Service};
use crate::rules::demand::{Demand, power_of_two_below};
use crate::rules::fit::Ask;
use crate::rules::shortage;

/// A start, with what the job takes of each node.
#[derive(Debug, Clone)]
pub(in crate::rules) struct Slot {
    pub start: Time,
    pub parts: Vec<(usize, Room)>,
}

#[derive(Clone)]
pub(super) struct Booking<'a> {
    pub name: &'a str,
    pub start: Time,
    pub end: Time,
}

#[derive(Clone)]
pub(super) struct NodePlan<'a> {
    pub timeline: Timeline,
    running: Vec<usize>,
    pub reservations: Vec<Booking<'a>>,
    /// When Slurm's own backfill has promised the node to a job ahead.
    pub kept_from: Time,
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
    candidates: Vec<Candidate>,
    by_run: HashMap<Time, Candidates>,
}

impl Index {
    fn new(cluster: &Cluster, demand: Demand, nodes: impl Iterator<Item = usize>) -> Self {
        let (mut parts, mut candidates) = (Vec::new(), Vec::new());
        for (node, part) in nodes.filter_map(|node| Some((node, Part::of(&demand, &cluster.nodes[node])?))) {
            if parts.last() != Some(&part) {
                parts.push(part);
            }
            candidates.push(Candidate { bound: 0, node: node as u32, part: parts.len() as u32 - 1 });
        }
        Self { demand, parts, candidates, by_run: HashMap::new() }
    }
}

#[derive(Clone)]
pub(super) struct Floor<'a> {
    cluster: &'a Cluster,
    nodes: Vec<NodePlan<'a>>,
    indexes: HashMap<Kind<'a>, Index>,
    /// The timelines as they were before [`Floor::pencil`].
    pencilled: Vec<(usize, Timeline)>,
}

impl<'a> Floor<'a> {
    pub(super) fn new(cluster: &'a Cluster, ends: &[Option<Time>]) -> Self {
        let plan = |(timeline, running)| NodePlan {
            timeline,
            running,
            reservations: Vec::new(),
            kept_from: FOREVER,
        };
        let mut nodes: Vec<NodePlan> = running::timelines(cluster, ends).into_iter().map(plan).collect();
        for reservation in cluster.reservations.iter().filter(|reservation| reservation.end > cluster.now) {
            let [start, end] = [reservation.start, reservation.end].map(|time| super::offset(cluster, time));
            for (index, cores) in &reservation.nodes {
                let node = &cluster.nodes[*index];
                let Some(cores) = cores else {
                    nodes[*index].reservations.push(Booking { name: &reservation.name, start, end });
                    continue;
                };
                let mut cpus = node.total(Bound::Least).emptied();
                cpus[Room::CPUS] = cores * node.threads;
                nodes[*index].timeline.take(start, end, &cpus);
            }
        }
        Self { cluster, nodes, indexes: HashMap::new(), pencilled: Vec::new() }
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
        &self.nodes[node].running
    }

    pub(super) fn book(&mut self, slot: &Slot, run: Time, is_promised: bool) {
        for (node, taken) in &slot.parts {
            let timeline = &mut self.nodes[*node].timeline;
            timeline.take(slot.start, slot.start.saturating_add(run), taken);
            if is_promised {
                timeline.promise(slot.start);
            }
        }
    }

    /// Keeps a slot from all further searches, until [`Floor::erase`].
    pub(super) fn pencil(&mut self, slot: &Slot) {
        self.pencilled.extend(slot.parts.iter().map(|(node, _)| (*node, self.nodes[*node].timeline.clone())));
        self.book(slot, FOREVER, false);
    }

    pub(super) fn erase(&mut self) {
        self.pencilled.drain(..).rev().for_each(|(node, timeline)| self.nodes[node].timeline = timeline);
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
        let Index { demand, parts, candidates, by_run } =
            self.indexes.entry(kind).or_insert_with_key(|kind| {
                let is_inside = |node: &usize| {
                    reservation.is_none_or(|own| {
                        own.is_flexible || own.nodes.is_empty() || own.nodes.contains_key(node)
                    })
                };
                let nodes = shortage::suitable(cluster, ask.partition, &kind.demand).into_iter();
                Index::new(
                    cluster,
                    kind.demand.clone(),
                    nodes.filter(|node| Self::is_in_service(cluster, *node) && is_inside(node)),
                )
            });
        let least_run = power_of_two_below(run as u64) as Time;
        let heap = by_run.entry(least_run).or_insert_with(|| Candidates::new(candidates));
        // What is learned under a load that will be erased must not stay in the index.
        let mut scratch = (!self.pencilled.is_empty()).then(|| heap.clone());
        let heap = scratch.as_mut().unwrap_or(heap);
        let mut search = Search::new(cluster, &self.nodes, ask, not_before.max(floor), run);
        heap.raise_floor(floor);
        let mut drawn = Vec::new();
        let slot = loop {
            let next = search.next();
            match (next > search.start).then(|| heap.pop_by(next)).flatten() {
                Some(candidate @ Candidate { bound, node, part }) => {
                    match search.earliest(node as usize, demand, &parts[part as usize], bound, least_run) {
                        None => {}
                        Some(time) if time > bound => heap.push(Candidate { bound: time, ..candidate }),
                        Some(time) => {
                            drawn.push(candidate);
                            search.consider(node as usize, time);
                        }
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
        drawn.into_iter().for_each(|candidate| heap.push(candidate));
        slot
    }
}
