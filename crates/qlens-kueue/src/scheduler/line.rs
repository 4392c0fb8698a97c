//! One ClusterQueue's line, indexed so that the first workload that may fit is found without a scan.

use std::ops::Range;

use super::Candidate;
use crate::cluster::Cluster;
use crate::quantity::unsigned;
use crate::quota::{Cell, Usage};

const IMPOSSIBLE: u64 = u64::MAX;

/// A binary tree over the places in line. Each node holds, for every cell of the queue, the least
/// that any workload below it would need there, so a subtree that cannot fit is skipped whole.
pub(super) struct Line {
    queue: usize,
    cells: Vec<Cell>,
    /// For each resource group, the range of `cells` of each flavor.
    groups: Vec<Vec<Range<usize>>>,
    leaves: usize,
    least: Vec<u64>,
    occupied: Vec<bool>,
}

impl Line {
    /// The place of a candidate that joins later is vacant for now.
    pub(super) fn new(cluster: &Cluster, queue: usize, candidates: &[Candidate]) -> Self {
        let (mut cells, mut groups) = (Vec::new(), Vec::new());
        for group in &cluster.queues[queue].object.spec.resource_groups {
            let flavors = group.flavors.iter().map(|flavor| {
                let start = cells.len();
                cells.extend(
                    flavor.resources.iter().filter_map(|quota| cluster.tree.cell(&flavor.name, &quota.name)),
                );
                start..cells.len()
            });
            groups.push(flavors.collect());
        }
        let leaves = candidates.len().next_power_of_two();
        let (least, occupied) = (vec![IMPOSSIBLE; 2 * leaves * cells.len()], vec![false; 2 * leaves]);
        let mut line = Self { queue, cells, groups, leaves, least, occupied };
        for (place, candidate) in candidates.iter().enumerate().filter(|(_, one)| one.joins.is_none()) {
            line.write(leaves + place, Some(candidate));
        }
        (1..leaves).rev().for_each(|node| line.combine(node));
        line
    }

    pub(super) fn set(&mut self, place: usize, candidate: Option<&Candidate>) {
        let mut node = self.leaves + place;
        self.write(node, candidate);
        while node > 1 {
            node /= 2;
            self.combine(node);
        }
    }

    fn write(&mut self, node: usize, candidate: Option<&Candidate>) {
        self.occupied[node] = candidate.is_some();
        let least = &mut self.least[node * self.cells.len()..][..self.cells.len()];
        least.fill(IMPOSSIBLE);
        let Some(ask) = candidate.and_then(|candidate| candidate.ask) else { return };
        for (group, flavors) in self.groups.iter().enumerate() {
            // One pod set gives a lower bound for the whole workload.
            let Some(part) = ask.parts.iter().rfind(|part| part.group == group) else {
                flavors.iter().for_each(|range| least[range.clone()].fill(0));
                continue;
            };
            for (choice, range) in
                part.choices.iter().zip(flavors).filter(|(choice, _)| choice.mismatch.is_none())
            {
                for slot in range.clone() {
                    let need = ask.least(part, choice).find(|(cell, _)| *cell == self.cells[slot]);
                    least[slot] = need.map_or(0, |(_, amount)| unsigned(amount));
                }
            }
        }
    }

    fn combine(&mut self, node: usize) {
        let width = self.cells.len();
        self.occupied[node] = self.occupied[2 * node] || self.occupied[2 * node + 1];
        for slot in 0..width {
            self.least[node * width + slot] =
                self.least[2 * node * width + slot].min(self.least[(2 * node + 1) * width + slot]);
        }
    }

    /// The first occupied place from `from` on.
    pub(super) fn first(&self, from: usize) -> Option<usize> {
        self.search(1, 0..self.leaves, from, &mut |_| true)
    }

    /// The first place from `from` on whose workload may fit. Each node visited adds to `effort`.
    pub(super) fn first_that_may_fit(
        &self,
        cluster: &Cluster,
        usage: &Usage,
        from: usize,
        effort: &mut u64,
    ) -> Option<usize> {
        let free = |cell: &Cell| unsigned(usage.free(&cluster.tree, self.queue, *cell));
        let free: Vec<u64> = self.cells.iter().map(free).collect();
        self.search(1, 0..self.leaves, from, &mut |node| {
            *effort += 1;
            let least = &self.least[node * free.len()..];
            let has_room = |flavor: &Range<usize>| flavor.clone().all(|slot| least[slot] <= free[slot]);
            self.groups.iter().all(|flavors| flavors.is_empty() || flavors.iter().any(has_room))
        })
    }

    fn search(
        &self,
        node: usize,
        span: Range<usize>,
        from: usize,
        passes: &mut impl FnMut(usize) -> bool,
    ) -> Option<usize> {
        if span.end <= from || !self.occupied[node] || !passes(node) {
            return None;
        }
        if span.len() == 1 {
            return Some(span.start);
        }
        let middle = span.start.midpoint(span.end);
        self.search(2 * node, span.start..middle, from, passes)
            .or_else(|| self.search(2 * node + 1, middle..span.end, from, passes))
    }
}
