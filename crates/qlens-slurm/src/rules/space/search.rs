//! One job's search for a start at which enough nodes have room together.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::allocation::Parts;
use super::node::{LeastPart, NodePlan};
use super::timeline::{FOREVER, Time};
use crate::cluster::{Bound, Room};
use crate::rules::candidate::Candidate;
use crate::rules::packing::{Offer, choose};

#[derive(Debug, Clone)]
pub(in crate::rules) struct Slot {
    pub start: Time,
    pub parts: Parts,
}

/// Moves a start later until enough nodes can take the job then.
pub(super) struct Search<'s, 'a> {
    nodes: &'s [NodePlan<'a>],
    candidate: &'s Candidate<'s>,
    bound: Bound,
    run: Time,
    pub start: Time,
    later: BinaryHeap<Reverse<(Time, usize)>>,
    /// Nodes that could take a part at some start so far.
    ready: BTreeMap<usize, Ready>,
}

struct Ready {
    units: u64,
    free: Room,
    at: Time,
}

impl<'s, 'a> Search<'s, 'a> {
    pub(super) fn new(
        nodes: &'s [NodePlan<'a>],
        candidate: &'s Candidate<'s>,
        bound: Bound,
        start: Time,
        run: Time,
    ) -> Self {
        Self { nodes, candidate, bound, run, start, later: BinaryHeap::new(), ready: BTreeMap::new() }
    }

    fn earliest(&self, index: usize, from: Time) -> Option<Time> {
        let Candidate { cluster, access, user, demand, .. } = self.candidate;
        let part = LeastPart::of(demand, &cluster.nodes[index], self.bound)?;
        self.nodes[index].earliest(access, Some(*user), demand, &part, from, self.run)
    }

    /// When the next of the nodes considered so far could take a part.
    pub(super) fn next(&self) -> Time {
        self.later.peek().map_or(FOREVER, |Reverse((time, _))| *time)
    }

    pub(super) fn consider(&mut self, node: usize, from: Time) {
        if self.candidate.demand.accepts(node, &self.candidate.cluster.nodes[node])
            && let Some(time) = self.earliest(node, from.max(self.start))
        {
            self.later.push(Reverse((time, node)));
        }
    }

    /// Makes the node ready if it can take a part at the present start, and else puts it off.
    fn admit(&mut self, index: usize) {
        let Candidate { cluster, access, user, demand, .. } = self.candidate;
        let node = &cluster.nodes[index];
        self.ready.remove(&index);
        let again = match self.earliest(index, self.start) {
            Some(time) if time == self.start => {
                let free = self.nodes[index].room(access, Some(*user), time, self.run);
                let Ok(free) = free else { return };
                let units = demand.capacity(node, node.total(self.bound), &free);
                self.ready.insert(index, Ready { units, free, at: time });
                // It may take more of the job once its room changes.
                if units < demand.units_per_node.1 {
                    self.nodes[index].timeline.next_change(time)
                } else {
                    FOREVER
                }
            }
            later => later.unwrap_or(FOREVER),
        };
        if again != FOREVER {
            self.later.push(Reverse((again, index)));
        }
    }

    fn could_suffice(&self) -> bool {
        let demand = &self.candidate.demand;
        self.ready.len() as u64 >= demand.nodes.0
            && self.ready.values().map(|ready| ready.units).sum::<u64>() >= demand.units
    }

    /// Takes in the next node, and places the job if that is enough.
    pub(super) fn advance(&mut self) -> Option<Slot> {
        let Reverse((time, node)) = self.later.pop()?;
        self.start = self.start.max(time);
        if self.ready.get(&node).is_some_and(|ready| ready.at == self.start) {
            return None;
        }
        self.admit(node);
        self.could_suffice().then_some(())?;
        let stale: Vec<usize> =
            self.ready.iter().filter(|(_, ready)| ready.at < self.start).map(|(node, _)| *node).collect();
        stale.into_iter().for_each(|node| self.admit(node));
        self.place()
    }

    fn place(&self) -> Option<Slot> {
        let (cluster, demand) = (self.candidate.cluster, &self.candidate.demand);
        let chosen = (0..demand.constraint.choices()).find_map(|choice| {
            let offers = self.ready.iter().map(|(node, ready)| (*node, ready.units));
            choose(
                cluster,
                demand,
                offers.filter(|(node, _)| demand.constraint.allows(&cluster.nodes[*node].features, choice)),
            )
        })?;
        let part = |(index, units): Offer| {
            let node = &cluster.nodes[index];
            Some((index, demand.take(node, node.total(self.bound), &self.ready.get(&index)?.free, units)?))
        };
        Some(Slot { start: self.start, parts: chosen.into_iter().map(part).collect::<Option<_>>()? })
    }
}
