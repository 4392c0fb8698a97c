//! One ClusterQueue's line, indexed so that the first workload that may fit is found without a scan.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Candidate;
use crate::ask::Ask;
use crate::cluster::Cluster;
use crate::quantity::unsigned;
use crate::quota::{Cell, Usage};

const IMPOSSIBLE: u64 = u64::MAX;
const VACANT: usize = usize::MAX;

/// A k-d tree of the requests. Each node holds the earliest place below it and, for every cell of
/// the queue, the least that anything below it needs, so a search skips whole subtrees that come
/// too late or cannot fit.
pub(super) struct Line {
    queue: usize,
    cells: Vec<Cell>,
    /// For each resource group, the range of `cells` of each flavor.
    groups: Vec<Vec<Range<usize>>>,
    occupied: BTreeSet<usize>,
    /// The node of each place. Node 1 is the root, and the children of n are 2n and 2n + 1.
    leaf_of: Vec<usize>,
    earliest: Vec<usize>,
    least: Vec<u64>,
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
        let (earliest, least) = (vec![VACANT; 2 * leaves], vec![IMPOSSIBLE; 2 * leaves * cells.len()]);
        let leaf_of = vec![0; candidates.len()];
        let mut line = Self { queue, cells, groups, occupied: BTreeSet::new(), leaf_of, earliest, least };
        let mut needs: Vec<_> =
            candidates.iter().map(|candidate| line.needs(candidate.ask)).enumerate().collect();
        arrange(&mut needs, leaves, 0);
        for (leaf, (place, needs)) in (leaves..).zip(needs) {
            line.leaf_of[place] = leaf;
            if candidates[place].joins.is_none() {
                line.occupied.insert(place);
                line.write(leaf, place, &needs);
            }
        }
        (1..leaves).rev().for_each(|node| line.combine(node));
        line
    }

    pub(super) fn set(&mut self, place: usize, candidate: Option<&Candidate>) {
        let mut node = self.leaf_of[place];
        let needs = self.needs(candidate.and_then(|candidate| candidate.ask));
        if candidate.is_some() {
            self.occupied.insert(place);
            self.write(node, place, &needs);
        } else {
            self.occupied.remove(&place);
            self.write(node, VACANT, &needs);
        }
        while node > 1 {
            node /= 2;
            self.combine(node);
        }
    }

    /// A lower bound for each cell, if the workload were to use that cell's flavor.
    fn needs(&self, ask: Option<&Ask>) -> Vec<u64> {
        let mut needs = vec![IMPOSSIBLE; self.cells.len()];
        let Some(ask) = ask else { return needs };
        for (group, flavors) in self.groups.iter().enumerate() {
            // Any one pod set gives a bound. The workers usually come last.
            let Some(part) = ask.parts.iter().rfind(|part| part.group == group) else {
                flavors.iter().for_each(|range| needs[range.clone()].fill(0));
                continue;
            };
            for (choice, range) in
                part.choices.iter().zip(flavors).filter(|(choice, _)| choice.mismatch.is_none())
            {
                for slot in range.clone() {
                    let need = ask.least(part, choice).find(|(cell, _)| *cell == self.cells[slot]);
                    needs[slot] = need.map_or(0, |(_, amount)| unsigned(amount));
                }
            }
        }
        needs
    }

    fn write(&mut self, node: usize, earliest: usize, needs: &[u64]) {
        self.earliest[node] = earliest;
        self.least[node * needs.len()..][..needs.len()].copy_from_slice(needs);
    }

    fn combine(&mut self, node: usize) {
        let width = self.cells.len();
        self.earliest[node] = self.earliest[2 * node].min(self.earliest[2 * node + 1]);
        for slot in 0..width {
            self.least[node * width + slot] =
                self.least[2 * node * width + slot].min(self.least[(2 * node + 1) * width + slot]);
        }
    }

    /// The first occupied place from `from` on.
    pub(super) fn first(&self, from: usize) -> Option<usize> {
        self.occupied.range(from..).next().copied()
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
        let (mut best, mut stack) = (VACANT, vec![1]);
        while let Some(node) = stack.pop() {
            *effort += 1;
            let (earliest, least) = (self.earliest[node], &self.least[node * free.len()..]);
            let has_room = |flavor: &Range<usize>| flavor.clone().all(|slot| least[slot] <= free[slot]);
            if earliest >= best
                || !self.groups.iter().all(|flavors| flavors.is_empty() || flavors.iter().any(has_room))
            {
                continue;
            }
            let (left, right) = (2 * node, 2 * node + 1);
            if left < self.earliest.len() {
                stack.extend(if self.earliest[left] < self.earliest[right] {
                    [right, left]
                } else {
                    [left, right]
                });
            } else if earliest >= from {
                best = earliest;
            }
        }
        (best != VACANT).then_some(best)
    }
}

/// Orders the leaves of a subtree, halving them by each cell's need in turn.
fn arrange(needs: &mut [(usize, Vec<u64>)], leaves: usize, depth: usize) {
    let Some(slot) = needs.get(1).and_then(|(_, second)| depth.checked_rem(second.len())) else { return };
    let half = (leaves / 2).min(needs.len());
    if half < needs.len() {
        needs.select_nth_unstable_by_key(half, |(place, needs)| (needs[slot], *place));
    }
    let (smaller, larger) = needs.split_at_mut(half);
    arrange(smaller, leaves / 2, depth + 1);
    arrange(larger, leaves / 2, depth + 1);
}
