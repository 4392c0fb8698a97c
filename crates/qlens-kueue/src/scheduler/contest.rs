//! Which of a cycle's heads is considered next.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::flavors::Assignment;
use crate::cluster::Cluster;
use crate::quota::{Usage, WeightedShare};

/// The workload that one queue offers in a cycle.
pub(super) struct Head {
    pub(super) lane: usize,
    pub(super) place: usize,
    pub(super) queue: usize,
    pub(super) seniority: Seniority,
    pub(super) assignment: Assignment,
    /// Among its queue's siblings. Only the head itself changes that queue's usage within a cycle.
    pub(super) own_score: Option<Score>,
}

type Seniority = (Reverse<i64>, Option<Timestamp>);

/// Whether it borrows, its share, and its seniority. The lowest wins.
type Score = (bool, (bool, u64), Seniority);

/// The head that a cohort passes on.
struct Champion {
    /// The cohort's height and index.
    cohort: (usize, usize),
    head: usize,
    score: Score,
}

/// Without fair sharing: least borrowing, then priority, then age.
pub(super) fn by_borrowing(heads: &[Head]) -> Option<usize> {
    (0..heads.len()).min_by_key(|head| (heads[*head].assignment.borrowing, heads[*head].seniority))
}

/// The fair-sharing tournament. Each cohort, from the bottom up, passes on the candidate of the
/// child whose share would be lowest with that candidate admitted.
pub(super) fn by_share(cluster: &Cluster, usage: &mut Usage, heads: &mut [Head]) -> Option<usize> {
    let tree = &cluster.tree;
    if heads.len() <= 1 {
        return heads.len().checked_sub(1);
    }
    // Highest first, so that a cohort comes off the end only after all its children.
    let mut champions: Vec<Champion> = Vec::new();
    let enter = |champions: &mut Vec<Champion>, parent: usize, head: usize, score: Score| {
        let cohort = (tree.nodes[parent].height, parent);
        match champions.binary_search_by(|champion| cohort.cmp(&champion.cohort)) {
            Ok(at) if score < champions[at].score => champions[at] = Champion { cohort, head, score },
            Ok(_) => {}
            Err(at) => champions.insert(at, Champion { cohort, head, score }),
        }
    };
    for (index, head) in heads.iter_mut().enumerate() {
        let own = head.own_score.unwrap_or_else(|| score(cluster, usage, head, head.queue));
        head.own_score = Some(own);
        enter(&mut champions, tree.nodes[head.queue].parent?, index, own);
    }
    loop {
        let Champion { cohort: (_, node), head, .. } = champions.pop()?;
        let Some(parent) = tree.nodes[node].parent.filter(|_| !champions.is_empty()) else {
            return Some(head);
        };
        enter(&mut champions, parent, head, score(cluster, usage, &heads[head], node));
    }
}

/// That of `node`, if the head were admitted.
fn score(cluster: &Cluster, usage: &mut Usage, head: &Head, node: usize) -> Score {
    let (tree, charges) = (&cluster.tree, &head.assignment.charges);
    charges.iter().for_each(|(cell, amount)| usage.add(tree, head.queue, *cell, *amount));
    let borrows = charges.iter().any(|(cell, _)| usage.borrowed(tree, node, *cell) > 0);
    let score = (borrows, sortable(usage.share(tree, node)), head.seniority);
    charges.iter().for_each(|(cell, amount)| usage.add(tree, head.queue, *cell, -amount));
    score
}

/// Borrowers of weight 0 come last, in the order of their ratios.
fn sortable(share: WeightedShare) -> (bool, u64) {
    match share.value() {
        f64::INFINITY => (true, share.ratio.to_bits()),
        value => (false, value.to_bits()),
    }
}
