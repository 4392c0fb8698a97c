//! Which of a cycle's heads is considered next.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;

use super::flavors::Assignment;
use crate::cluster::Cluster;
use crate::quota::{Usage, WeightedShare};

/// The workload that one queue offers in a cycle.
pub(super) struct Head {
    pub(super) lane: usize,
    pub(super) place: usize,
    pub(super) queue: usize,
    pub(super) seniority: (Reverse<i64>, Option<Timestamp>),
    pub(super) assignment: Assignment,
}

/// Without fair sharing: least borrowing, then priority, then age.
pub(super) fn by_borrowing(heads: &[Head]) -> Option<usize> {
    (0..heads.len()).min_by_key(|head| (heads[*head].assignment.borrowing, heads[*head].seniority))
}

/// The fair-sharing tournament. Each cohort, from the bottom up, passes on the candidate of the
/// child whose share would be lowest with that candidate admitted.
pub(super) fn by_share(cluster: &Cluster, usage: &mut Usage, heads: &[Head]) -> Option<usize> {
    let tree = &cluster.tree;
    // Keyed by height first, so that a cohort comes up only after all its children.
    let mut champions = BTreeMap::new();
    for (index, head) in heads.iter().enumerate() {
        champions.insert((0, head.queue), (index, None));
    }
    loop {
        let ((_, node), (index, _)) = champions.pop_first()?;
        let Some(parent) = tree.nodes[node].parent.filter(|_| !champions.is_empty()) else {
            return Some(index);
        };
        let head = &heads[index];
        let charges = &head.assignment.charges;
        charges.iter().for_each(|(cell, amount)| usage.add(tree, head.queue, *cell, *amount));
        let borrows = charges.iter().any(|(cell, _)| usage.borrowed(tree, node, *cell) > 0);
        let score = Some((borrows, sortable(usage.share(tree, node)), head.seniority));
        charges.iter().for_each(|(cell, amount)| usage.add(tree, head.queue, *cell, -amount));
        let champion = champions.entry((tree.nodes[parent].height, parent)).or_insert((index, score));
        if score < champion.1 {
            *champion = (index, score);
        }
    }
}

/// Borrowers of weight 0 come last, in the order of their ratios.
fn sortable(share: WeightedShare) -> (bool, u64) {
    match share.value() {
        f64::INFINITY => (true, share.ratio.to_bits()),
        value => (false, value.to_bits()),
    }
}
