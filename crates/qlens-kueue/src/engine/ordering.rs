//! Which of a cycle's heads is considered next.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::cache::SchedulerCache;
use super::flavors::FlavorAssignment;
use crate::cluster::Cluster;
use crate::quota::{ShareOrder, Usage};

/// A head with its flavors.
pub(super) struct Nomination {
    /// Its index among the queues of the replay.
    pub(super) pending: usize,
    pub(super) place: usize,
    pub(super) queue: usize,
    pub(super) seniority: Seniority,
    pub(super) assignment: FlavorAssignment,
    /// Among its queue's siblings. Only the head itself changes that queue's usage within a cycle.
    pub(super) own_score: Option<TournamentScore>,
}

type Seniority = (Reverse<i64>, Option<Timestamp>);

/// Whether it borrows, its share, and its seniority. The lowest wins.
type TournamentScore = (bool, ShareOrder, Seniority);

/// The head that a cohort passes on.
struct CohortWinner {
    /// The cohort's height and index.
    cohort: (usize, usize),
    head: usize,
    score: TournamentScore,
}

/// Without fair sharing: least borrowing, then priority, then age.
pub(super) fn by_borrowing(heads: &[Nomination]) -> Option<usize> {
    (0..heads.len()).min_by_key(|head| (heads[*head].assignment.borrowing, heads[*head].seniority))
}

/// The fair-sharing tournament. Each cohort, from the bottom up, passes on the candidate of the
/// child whose share would be lowest with that candidate admitted.
pub(super) fn by_share(cluster: &Cluster, usage: &mut Usage, heads: &mut [Nomination]) -> Option<usize> {
    let tree = &cluster.tree;
    if heads.len() <= 1 {
        return heads.len().checked_sub(1);
    }
    // Highest first, so that a cohort comes off the end only after all its children.
    let mut winners: Vec<CohortWinner> = Vec::new();
    let enter = |winners: &mut Vec<CohortWinner>, parent: usize, head: usize, score: TournamentScore| {
        let cohort = (tree.nodes[parent].height, parent);
        match winners.binary_search_by(|winner| cohort.cmp(&winner.cohort)) {
            Ok(at) if score < winners[at].score => winners[at] = CohortWinner { cohort, head, score },
            Ok(_) => {}
            Err(at) => winners.insert(at, CohortWinner { cohort, head, score }),
        }
    };
    for (index, head) in heads.iter_mut().enumerate() {
        let own = head.own_score.unwrap_or_else(|| score(cluster, usage, head, head.queue));
        head.own_score = Some(own);
        enter(&mut winners, tree.nodes[head.queue].parent?, index, own);
    }
    loop {
        let CohortWinner { cohort: (_, node), head, .. } = winners.pop()?;
        let Some(parent) = tree.nodes[node].parent.filter(|_| !winners.is_empty()) else {
            return Some(head);
        };
        enter(&mut winners, parent, head, score(cluster, usage, &heads[head], node));
    }
}

/// Whether one head would be considered before another, if the two met.
pub(super) fn precedes(cache: &mut SchedulerCache, one: &Nomination, other: &Nomination) -> bool {
    let SchedulerCache { cluster, usage, has_fair_sharing, .. } = cache;
    if !*has_fair_sharing {
        return (one.assignment.borrowing, one.seniority) <= (other.assignment.borrowing, other.seniority);
    }
    let tree = &cluster.tree;
    let side = |own: usize, rival: usize| {
        tree.path(own).find(|node| tree.path(rival).any(|above| Some(above) == tree.nodes[*node].parent))
    };
    let sides = side(one.queue, other.queue).zip(side(other.queue, one.queue));
    sides.is_none_or(|sides| score(cluster, usage, one, sides.0) <= score(cluster, usage, other, sides.1))
}

/// That of `node`, if the head were admitted.
fn score(cluster: &Cluster, usage: &mut Usage, head: &Nomination, node: usize) -> TournamentScore {
    let (tree, charges) = (&cluster.tree, &head.assignment.charges);
    usage.reserve(tree, head.queue, charges);
    let borrows = charges.iter().any(|(cell, _)| usage.borrowed(tree, node, *cell) > 0);
    let score = (borrows, usage.share(tree, node).order(), head.seniority);
    usage.release(tree, head.queue, charges);
    score
}
