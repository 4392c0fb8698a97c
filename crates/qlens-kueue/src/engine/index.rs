//! One ClusterQueue's pending workloads, indexed so that the first workload that may fit is found without a scan.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use smallvec::SmallVec;

use super::candidate::Candidate;
use crate::cluster::Cluster;
use crate::quantity::unsigned;
use crate::quota::{Cell, Usage};
use crate::request::QuotaRequest;

const IMPOSSIBLE: u64 = u64::MAX;
const VACANT: usize = usize::MAX;

/// A k-d tree of the different requests. Each node holds the earliest place below it and, for every cell of
/// the queue, the least that anything below it needs, so a search skips whole subtrees that come
/// too late or cannot fit.
#[derive(Clone)]
pub(super) struct RequestIndex {
    queue: usize,
    preempts: bool,
    /// Free quota does not tell what fits, so only look-alikes share a leaf, and are skipped together.
    is_by_likeness: bool,
    cells: Vec<Cell>,
    /// For each resource group, the range of `cells` of each flavor.
    groups: Vec<Vec<Range<usize>>>,
    occupied: BTreeSet<usize>,
    /// The node of each place. Node 1 is the root, and the children of n are 2n and 2n + 1.
    leaf_of: Vec<usize>,
    /// By leaf, from the first: its request's needs, and the occupied places that have it.
    requests: Vec<(Vec<u64>, BTreeSet<usize>)>,
    earliest: Vec<usize>,
    least: Vec<u64>,
}

impl RequestIndex {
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
        let (occupied, requests, earliest, least) = Default::default();
        let leaf_of = vec![0; candidates.len()];
        let preempts = cluster.queues[queue].object.preempts();
        let is_by_likeness =
            preempts || candidates.iter().flat_map(|one| &one.request).any(|one| one.has_topology);
        let mut index = Self {
            queue,
            preempts,
            is_by_likeness,
            cells,
            groups,
            occupied,
            leaf_of,
            requests,
            earliest,
            least,
        };
        let mut alike: BTreeMap<_, BTreeSet<usize>> = BTreeMap::new();
        for (place, candidate) in candidates.iter().enumerate() {
            let likeness = candidate.likeness().filter(|_| index.is_by_likeness);
            alike.entry((index.needs(candidate.request.as_deref()), likeness)).or_default().insert(place);
        }
        index.requests = alike.into_iter().map(|((needs, _), places)| (needs, places)).collect();
        let leaves = index.requests.len().next_power_of_two();
        arrange(&mut index.requests, leaves, 0);
        (index.earliest, index.least) =
            (vec![VACANT; 2 * leaves], vec![IMPOSSIBLE; 2 * leaves * index.cells.len()]);
        for leaf in leaves..leaves + index.requests.len() {
            let places = &mut index.requests[leaf - leaves].1;
            places.iter().for_each(|place| index.leaf_of[*place] = leaf);
            places.retain(|place| candidates[*place].joins.is_none() && !candidates[*place].is_holding);
            index.occupied.extend(places.iter());
            index.write(leaf);
        }
        (1..leaves).rev().for_each(|node| index.combine(node));
        index
    }

    fn leaves(&self) -> usize {
        self.earliest.len() / 2
    }

    pub(super) fn set(&mut self, place: usize, is_occupied: bool) {
        let (mut node, leaves) = (self.leaf_of[place], self.leaves());
        for places in [&mut self.occupied, &mut self.requests[node - leaves].1] {
            if is_occupied {
                places.insert(place)
            } else {
                places.remove(&place)
            };
        }
        self.write(node);
        while node > 1 {
            node /= 2;
            self.combine(node);
        }
    }

    /// A lower bound for each cell, if the workload were to use that cell's flavor.
    fn needs(&self, request: Option<&QuotaRequest>) -> Vec<u64> {
        let mut needs = vec![IMPOSSIBLE; self.cells.len()];
        let Some(request) = request else { return needs };
        for (group, flavors) in self.groups.iter().enumerate() {
            // Any one pod set gives a bound. The workers usually come last.
            let Some(part) = request.parts.iter().rfind(|part| part.group == group) else {
                flavors.iter().for_each(|range| needs[range.clone()].fill(0));
                continue;
            };
            for (option, range) in
                part.options.iter().zip(flavors).filter(|(option, _)| option.mismatch.is_none())
            {
                for slot in range.clone() {
                    let need = request.least(part, option).find(|(cell, _)| *cell == self.cells[slot]);
                    needs[slot] = need.map_or(0, |(_, amount)| unsigned(amount));
                }
            }
        }
        needs
    }

    /// Those of the workload at a place.
    pub(super) fn needs_at(&self, place: usize) -> &[u64] {
        &self.requests[self.leaf_of[place] - self.leaves()].0
    }

    fn write(&mut self, leaf: usize) {
        let (needs, places) = &self.requests[leaf - self.leaves()];
        self.earliest[leaf] = places.first().copied().unwrap_or(VACANT);
        let least = &mut self.least[leaf * needs.len()..][..needs.len()];
        if places.is_empty() { least.fill(IMPOSSIBLE) } else { least.copy_from_slice(needs) }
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

    /// The first place from `from` on whose workload may fit. It is not parked, and needs less
    /// of something than each at the places `too_large`. Each node visited adds to `effort`.
    pub(super) fn first_that_may_fit(
        &self,
        cluster: &Cluster,
        usage: &Usage,
        from: usize,
        too_large: &[usize],
        is_parked: impl Fn(usize) -> bool,
        effort: &mut u64,
    ) -> Option<usize> {
        let free = |cell: &Cell| match self.preempts {
            true => unsigned(cluster.tree.quota(self.queue, *cell).reach),
            false => unsigned(usage.free(&cluster.tree, self.queue, *cell)),
        };
        let free: SmallVec<[u64; 16]> = self.cells.iter().map(free).collect();
        let (mut best, mut stack) = (VACANT, SmallVec::<[usize; 32]>::from_elem(1, 1));
        while let Some(node) = stack.pop() {
            *effort += 1;
            let (earliest, least) = (self.earliest[node], &self.least[node * free.len()..]);
            let has_room = |flavor: &Range<usize>| flavor.clone().all(|slot| least[slot] <= free[slot]);
            if earliest >= best
                || !self.groups.iter().all(|flavors| flavors.is_empty() || flavors.iter().any(has_room))
                || too_large
                    .iter()
                    .any(|place| self.needs_at(*place).iter().zip(least).all(|(one, other)| one <= other))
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
            } else if let Some(place) = self.requests[node - self.leaves()].1.range(from..best).next()
                && !(self.is_by_likeness && is_parked(*place))
            {
                best = *place;
            }
        }
        (best != VACANT).then_some(best)
    }
}

/// Orders the leaves of a subtree, halving them by each cell's need in turn.
fn arrange(needs: &mut [(Vec<u64>, BTreeSet<usize>)], leaves: usize, depth: usize) {
    let Some(slot) = needs.get(1).and_then(|(second, _)| depth.checked_rem(second.len())) else { return };
    let half = (leaves / 2).min(needs.len());
    if half < needs.len() {
        needs.select_nth_unstable_by_key(half, |(needs, _)| needs[slot]);
    }
    let (smaller, larger) = needs.split_at_mut(half);
    arrange(smaller, leaves / 2, depth + 1);
    arrange(larger, leaves / 2, depth + 1);
}
