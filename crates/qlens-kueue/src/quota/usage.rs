//! What is in use throughout the tree, and what follows from it: room, borrowing and shares.

use super::{Cell, Tree};
use crate::quantity::Amount;

/// By node and cell. A cohort counts only what its children use beyond the quota that they keep.
#[derive(Debug, Clone)]
pub(crate) struct Usage {
    used: Vec<Amount>,
    cells: usize,
}

/// A node's dominant resource share.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct WeightedShare<'a> {
    /// Thousandths of what can be lent.
    pub(crate) ratio: f64,
    pub(crate) weight: f64,
    pub(crate) resource: Option<&'a str>,
    pub(crate) borrowed: Amount,
    pub(crate) lendable: Amount,
}

/// Sorts as shares do. Borrowers of weight 0 come last, in the order of their ratios.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ShareOrder(bool, u64);

impl WeightedShare<'_> {
    /// Infinite for a borrower of weight 0.
    pub(crate) fn value(&self) -> f64 {
        if self.ratio == 0.0 { 0.0 } else { self.ratio / self.weight }
    }

    pub(crate) fn order(&self) -> ShareOrder {
        match self.value() {
            f64::INFINITY => ShareOrder(true, self.ratio.to_bits()),
            value => ShareOrder(false, value.to_bits()),
        }
    }
}

impl Usage {
    pub(crate) fn none(tree: &Tree) -> Self {
        Self { used: vec![0; tree.nodes.len() * tree.cells.len()], cells: tree.cells.len() }
    }

    pub(crate) fn used(&self, node: usize, cell: Cell) -> Amount {
        self.used[node * self.cells + cell]
    }

    /// A negative amount gives quota back.
    pub(crate) fn add(&mut self, tree: &Tree, queue: usize, cell: Cell, mut amount: Amount) {
        for node in tree.path(queue) {
            let kept = tree.quota(node, cell).kept;
            let used = &mut self.used[node * self.cells + cell];
            let passed_up = (*used - kept).max(0);
            *used += amount;
            amount = (*used - kept).max(0) - passed_up;
        }
    }

    pub(crate) fn reserve(&mut self, tree: &Tree, queue: usize, charges: &[(Cell, Amount)]) {
        charges.iter().for_each(|(cell, amount)| self.add(tree, queue, *cell, *amount));
    }

    pub(crate) fn release(&mut self, tree: &Tree, queue: usize, charges: &[(Cell, Amount)]) {
        charges.iter().for_each(|(cell, amount)| self.add(tree, queue, *cell, -amount));
    }

    /// What fits now, borrowing included.
    pub(crate) fn free(&self, tree: &Tree, queue: usize, cell: Cell) -> Amount {
        let (mut kept_below, mut least) = (0, Amount::MAX);
        for node in tree.path(queue) {
            let (quota, used) = (tree.quota(node, cell), self.used(node, cell));
            let limit = if tree.nodes[node].parent.is_some() { quota.borrowing_limit } else { Some(0) };
            if let Some(limit) = limit {
                least = least.min(kept_below + quota.subtree + limit - used);
            }
            kept_below += (quota.kept - used).max(0);
        }
        least.max(0)
    }

    /// The lowest node whose own subtree has room for `amount` more, if any has.
    pub(crate) fn lowest_with_room(
        &self,
        tree: &Tree,
        queue: usize,
        cell: Cell,
        mut amount: Amount,
    ) -> Option<usize> {
        tree.path(queue).find(|node| {
            let (quota, used) = (tree.quota(*node, cell), self.used(*node, cell));
            let has_room = used + amount <= quota.subtree;
            amount -= (quota.kept - used).max(0);
            has_room
        })
    }

    /// The lowest node whose borrowing limit refuses `amount` more, and that limit.
    pub(crate) fn limit_against(
        &self,
        tree: &Tree,
        queue: usize,
        cell: Cell,
        mut amount: Amount,
    ) -> Option<(usize, Amount)> {
        tree.path(queue).filter(|node| tree.nodes[*node].parent.is_some()).find_map(|node| {
            let (quota, used) = (tree.quota(node, cell), self.used(node, cell));
            let limit = quota.borrowing_limit.filter(|limit| used + amount > quota.subtree + limit);
            amount -= (quota.kept - used).max(0);
            Some((node, limit?))
        })
    }

    pub(crate) fn borrowed(&self, tree: &Tree, node: usize, cell: Cell) -> Amount {
        (self.used(node, cell) - tree.quota(node, cell).subtree).max(0)
    }

    pub(crate) fn share<'a>(&self, tree: &'a Tree, node: usize) -> WeightedShare<'a> {
        let mut share = WeightedShare { weight: tree.nodes[node].weight, ..WeightedShare::default() };
        let Some(parent) = tree.nodes[node].parent else { return share };
        for (resource, cells) in &tree.resources {
            // Idle quota in one flavor does not offset borrowing in another.
            let borrowed: Amount = cells.iter().map(|cell| self.borrowed(tree, node, *cell)).sum();
            if borrowed == 0 {
                continue;
            }
            let lendable: Amount = cells.iter().map(|cell| tree.quota(parent, *cell).reach).sum();
            // The order of these operations is Kueue's, and decides the last bit.
            let ratio = borrowed as f64 * 1000.0 / lendable as f64;
            if lendable > 0 && ratio > share.ratio {
                share = WeightedShare { ratio, resource: Some(resource), borrowed, lendable, ..share };
            }
        }
        share
    }
}
