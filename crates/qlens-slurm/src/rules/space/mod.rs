//! All nodes over time, like backfill's `node_space`, and the search for a job's earliest start on them.
//!
//! But for preemption, a pass only adds load, so the earliest start of a kind of job on a node only moves later.
//! For each kind, an index therefore keeps every node under a time that is no later than the true
//! one, and a search looks only at the soonest. Sizes and run times are rounded down to make
//! the kinds few.

mod allocation;
mod node;
mod search;
mod soonest;
mod timeline;

use foldhash::HashMap;

pub(super) use allocation::{Allocation, Parts, Span, running};
pub(super) use node::Closed;
pub(super) use search::Slot;
pub(super) use timeline::{FOREVER, SOON, Time, Timeline, offset, seconds};

use super::access::{NodeAccess, NodeUser};
use super::candidate::Candidate;
use super::demand::{Demand, power_of_two_below};
use super::packing::suitable_nodes;
use crate::cluster::{Bound, Cluster, Reservation, Room};
use node::{LeastPart, NodePlan};
use search::Search;
use soonest::Soonest;

/// The nodes that could take one kind of job.
#[derive(Clone, Default)]
struct KindIndex {
    /// Like nodes share one, so that a search touches little memory.
    parts: Vec<LeastPart>,
    /// Each node, with which of `parts` the kind takes there.
    nodes: Vec<(u32, u32)>,
    by_run: HashMap<Time, Soonest>,
}

/// Which nodes suit each kind of job. That holds for any load, so one pass can leave it to the next.
#[derive(Default)]
pub(super) struct KindIndexes(HashMap<(NodeAccess, Demand), KindIndex>);

#[derive(Clone)]
pub(super) struct NodeSpace<'a> {
    cluster: &'a Cluster,
    pub bound: Bound,
    nodes: Vec<NodePlan<'a>>,
    indexes: HashMap<(NodeAccess, Demand), KindIndex>,
    /// The nodes as they were before [`NodeSpace::book_for_trial`].
    before_trial: Vec<(usize, NodePlan<'a>)>,
    /// How often its searches have looked at a node.
    pub looks: u64,
}

impl<'a> NodeSpace<'a> {
    pub(super) fn new(cluster: &'a Cluster, bound: Bound, allocations: &[Allocation<'a>]) -> Self {
        let tracks_users = cluster.keeps_any_users_apart();
        let mut nodes: Vec<_> =
            (0..cluster.nodes.len()).map(|node| NodePlan::new(cluster, node, bound, tracks_users)).collect();
        for (partition, most) in
            cluster.partitions.iter().filter_map(|one| Some((one, one.max_cpus_per_node?)))
        {
            partition.nodes.iter().for_each(|node| nodes[*node].cap_cpus(partition.index, most));
        }
        let (indexes, before_trial) = Default::default();
        let mut space = Self { cluster, bound, nodes, indexes, before_trial, looks: 0 };
        allocations.iter().for_each(|allocation| space.book(allocation));
        space
    }

    /// With the running jobs, and none that wait. There is one for each of the cluster's bounds.
    pub(super) fn present(cluster: &'a Cluster) -> Vec<Self> {
        let span = |job: usize| Span::to_limit(cluster, &cluster.jobs[job]);
        cluster
            .bounds()
            .iter()
            .map(|bound| Self::new(cluster, *bound, &running(cluster, *bound, span)))
            .collect()
    }

    /// A copy, which makes its own indexes.
    pub(super) fn unindexed(&self) -> Self {
        Self { nodes: self.nodes.clone(), indexes: HashMap::default(), before_trial: Vec::new(), ..*self }
    }

    /// Gives its indexes in exchange for these, and forgets the times in them.
    pub(super) fn swap_indexes(&mut self, other: &mut KindIndexes) {
        const MOST_KEPT: usize = 2_000;
        self.indexes.values_mut().for_each(|index| index.by_run.clear());
        if self.indexes.len() > MOST_KEPT {
            self.indexes.clear();
        }
        std::mem::swap(&mut self.indexes, &mut other.0);
    }

    pub(super) fn lasting_reservation(&self, node: usize, candidate: &Candidate) -> Option<&'a Reservation> {
        self.nodes[node].lasting_reservation(&candidate.access, seconds(candidate.time_limit))
    }

    /// Of those of these nodes that could take a part of the job for this run.
    pub(super) fn useful_rooms(
        &self,
        candidate: &Candidate,
        nodes: &[usize],
        start: Time,
        run: Time,
    ) -> impl Iterator<Item = (usize, Room)> {
        let Candidate { access, user, demand, .. } = candidate;
        nodes.iter().filter_map(move |&index| {
            let node = Some(&self.cluster.nodes[index])
                .filter(|node| demand.accepts(index, node) && access.reaches(self.cluster, index))?;
            let room = self.nodes[index].room(access, Some(*user), start, run).ok()?;
            (demand.capacity(node, node.total(self.bound), &room) > 0).then_some((index, room))
        })
    }

    pub(super) fn is_in_service(&self, node: usize) -> bool {
        self.nodes[node].is_in_service()
    }

    pub(super) fn room_now(
        &self,
        node: usize,
        access: &NodeAccess,
        user: NodeUser,
        run: Time,
    ) -> Result<Room, Closed> {
        self.nodes[node].room(access, Some(user), 0, run).map_err(|(closed, _)| closed)
    }

    /// Of each node on which the job could have anything now.
    pub(super) fn rooms_now(&self, candidate: &Candidate) -> Vec<(usize, Room)> {
        let Candidate { partition, access, user, time_limit, .. } = candidate;
        let nodes = partition.nodes.iter().filter(|node| access.reaches(self.cluster, **node));
        nodes
            .filter_map(|node| Some((*node, self.room_now(*node, access, *user, seconds(*time_limit)).ok()?)))
            .collect()
    }

    /// The same for a very short job of this user, on one node.
    pub(super) fn brief_room(&self, node: usize, access: &NodeAccess, name: Option<&str>) -> Option<Room> {
        let is_exclusive = access.partition.is_some_and(|at| self.cluster.partitions[at].keeps_users_apart);
        self.room_now(node, access, NodeUser { name, is_exclusive }, SOON).ok()
    }

    pub(super) fn book(&mut self, allocation: &Allocation<'a>) {
        allocation.parts.iter().for_each(|(node, taken)| self.nodes[*node].book(allocation, taken));
    }

    /// Frees what a job holds from this time on. The indexes forget its nodes' times, which may now be earlier.
    pub(super) fn release(&mut self, allocation: &Allocation<'a>, from: Time) {
        for (node, taken) in &allocation.parts {
            self.nodes[*node].release(allocation, taken, from);
            for KindIndex { nodes, by_run, .. } in self.indexes.values_mut() {
                let Ok(place) = nodes.binary_search_by_key(node, |(node, _)| *node as usize) else {
                    continue;
                };
                by_run.values_mut().for_each(|soonest| soonest.set(place, 0));
            }
        }
    }

    /// The same until [`NodeSpace::end_trial`], with no search in between.
    pub(super) fn release_for_trial(&mut self, allocation: &Allocation<'a>, from: Time) {
        for (node, taken) in &allocation.parts {
            self.before_trial.push((*node, self.nodes[*node].clone()));
            self.nodes[*node].release(allocation, taken, from);
        }
    }

    /// Backfill keeps a whole node for a planned job, so no later job may run across its start,
    /// even where there is room for both. It may start at the same moment, or after.
    pub(super) fn promise(&mut self, node: usize, start: Time) {
        self.nodes[node].timeline.promise(start);
    }

    /// Takes the whole node for a run, as backfill does (backfill.c, `_add_reservation`).
    pub(super) fn set_aside(&mut self, node: usize, start: Time, run: Time) {
        self.nodes[node].timeline.take(
            start,
            start.saturating_add(run),
            self.cluster.nodes[node].total(self.bound),
        );
        self.promise(node, start);
    }

    /// What backfill has set aside stands until something changes on the node, whatever a finer plan would do.
    pub(super) fn keep(&mut self, node: usize, now: Time, start: Time) {
        self.nodes[node].keep(now, start);
    }

    /// Books until [`NodeSpace::end_trial`].
    pub(super) fn book_for_trial(&mut self, allocation: &Allocation<'a>) {
        self.before_trial.extend(allocation.parts.iter().map(|(node, _)| (*node, self.nodes[*node].clone())));
        self.book(allocation);
    }

    pub(super) fn end_trial(&mut self) {
        self.before_trial.drain(..).rev().for_each(|(node, plan)| self.nodes[node] = plan);
    }

    fn new_index(&self, candidate: &Candidate, demand: &Demand) -> KindIndex {
        let (cluster, mut index) = (self.cluster, KindIndex::default());
        let is_open = |node: &usize| self.is_in_service(*node) && candidate.access.reaches(cluster, *node);
        for node in suitable_nodes(cluster, candidate.partition, demand).filter(is_open) {
            let Some(part) = LeastPart::of(demand, &cluster.nodes[node], self.bound) else { continue };
            if index.parts.last() != Some(&part) {
                index.parts.push(part);
            }
            index.nodes.push((node as u32, index.parts.len() as u32 - 1));
        }
        index
    }

    /// The earliest slot on a few nodes, which takes no index.
    pub(super) fn search_among(
        &self,
        nodes: &[usize],
        candidate: &Candidate,
        from: Time,
        run: Time,
    ) -> Option<Slot> {
        let mut search = Search::new(&self.nodes, candidate, self.bound, from, run);
        nodes
            .iter()
            .filter(|node| candidate.access.reaches(self.cluster, **node))
            .for_each(|node| search.consider(*node, from));
        std::iter::from_fn(|| (search.next() != FOREVER).then(|| search.advance())).flatten().next()
    }

    /// The earliest slot at or after both times. `floor` must never fall from one search of a partition to the next.
    pub(super) fn search(
        &mut self,
        candidate: &Candidate,
        floor: Time,
        not_before: Time,
        run: Time,
    ) -> Option<Slot> {
        let kind = (candidate.access.clone(), candidate.demand.rounded_down(&candidate.job.request.shape));
        let KindIndex { parts, nodes, by_run } = match self.indexes.get_mut(&kind) {
            Some(index) => index,
            None => {
                let index = self.new_index(candidate, &kind.1);
                self.indexes.entry(kind.clone()).or_insert(index)
            }
        };
        let least_run = power_of_two_below(run as u64) as Time;
        let soonest = by_run.entry(least_run).or_insert_with(|| Soonest::new(nodes.len()));
        // What is learned under a load that will be taken back must not stay in the index.
        let mut scratch = (!self.before_trial.is_empty()).then(|| soonest.clone());
        let soonest = scratch.as_mut().unwrap_or(soonest);
        let mut search = Search::new(&self.nodes, candidate, self.bound, not_before.max(floor), run);
        let mut drawn = Vec::new();
        let slot = loop {
            let next = search.next();
            self.looks += 1;
            match (next > search.start).then(|| soonest.first(floor)).flatten() {
                Some((place, bound)) if bound <= next => {
                    let (node, part) = (nodes[place].0 as usize, &parts[nodes[place].1 as usize]);
                    match self.nodes[node].earliest(&kind.0, None, &kind.1, part, bound, least_run) {
                        Some(time) if time == bound => {
                            soonest.set(place, FOREVER);
                            drawn.push((place, bound));
                            search.consider(node, time);
                        }
                        later => soonest.set(place, later.unwrap_or(FOREVER)),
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
        drawn.into_iter().for_each(|(place, bound)| soonest.set(place, bound));
        slot
    }
}
