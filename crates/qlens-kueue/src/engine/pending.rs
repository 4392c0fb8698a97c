//! One ClusterQueue's pending workloads, and which of them it offers next.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use super::candidate::Candidate;
use super::flavors::{FlavorAssignment, Mode};
use super::index::RequestIndex;
use crate::cluster::Cluster;
use crate::quota::Usage;

/// A clone is cheap, and shares the index until a workload is admitted.
#[derive(Clone)]
pub(super) struct PendingQueue {
    pub(super) queue: usize,
    pub(super) is_strict: bool,
    /// In order. An index of this is a place.
    pub(super) candidates: Rc<[Candidate]>,
    /// The places of those that become pending later.
    pub(super) joining: Rc<[usize]>,
    /// How many have a request.
    pub(super) admissible: usize,
    index: Rc<RequestIndex>,
    /// Everything before this place is parked, which Kueue calls inadmissible, until quota is freed.
    cursor: usize,
    /// The hashes and priorities of requests that did not fit. Their look-alikes are parked with them.
    parked: HashSet<(u64, i64)>,
    /// By place, where the flavor search of a head that lost a cycle goes on.
    resume: BTreeMap<usize, Vec<usize>>,
    /// By place, for a candidate of which some copies are left.
    admitted_copies: BTreeMap<usize, u64>,
}

impl PendingQueue {
    pub(super) fn new(cluster: &Cluster, queue: usize, candidates: Vec<Candidate>) -> Self {
        Self {
            queue,
            is_strict: cluster.queues[queue].object.is_strict(),
            joining: (0..candidates.len()).filter(|place| candidates[*place].joins.is_some()).collect(),
            admissible: candidates.iter().filter(|candidate| candidate.request.is_some()).count(),
            index: RequestIndex::new(cluster, queue, &candidates).into(),
            candidates: candidates.into(),
            cursor: 0,
            parked: HashSet::new(),
            resume: BTreeMap::new(),
            admitted_copies: BTreeMap::new(),
        }
    }

    pub(super) fn unpark(&mut self) {
        self.cursor = 0;
        self.parked.clear();
    }

    pub(super) fn join(&mut self, place: usize) {
        Rc::make_mut(&mut self.index).set(place, true);
    }

    /// Takes copies of a candidate out of the queue, and returns how many: one for every `stride`
    /// taken before, as far as they `fit`, so that a million tiny ones take no million cycles.
    pub(super) fn take(&mut self, place: usize, stride: u64, fit: impl FnOnce() -> u64) -> u64 {
        let before = self.admitted_copies.remove(&place).unwrap_or(0);
        let left = self.candidates[place].copies - before;
        let taken = if before < stride { 1 } else { (before / stride).min(left).min(fit()) };
        if taken < left {
            self.admitted_copies.insert(place, before + taken);
        } else {
            Rc::make_mut(&mut self.index).set(place, false);
        }
        self.resume.remove(&place);
        taken
    }

    pub(super) fn resume(&self, place: usize) -> &[usize] {
        self.resume.get(&place).map_or(&[], Vec::as_slice)
    }

    fn likeness(&self, place: usize) -> Option<(u64, i64)> {
        let candidate = &self.candidates[place];
        Some((candidate.request.as_ref()?.hash, candidate.rank.priority.0))
    }

    pub(super) fn first(&self) -> Option<usize> {
        self.index.first(0)
    }

    pub(super) fn first_that_may_fit(
        &self,
        cluster: &Cluster,
        usage: &Usage,
        effort: &mut u64,
    ) -> Option<usize> {
        self.index.first_that_may_fit(cluster, usage, self.cursor, effort)
    }

    pub(super) fn first_unparked(&mut self, effort: &mut u64) -> Option<usize> {
        loop {
            let place = self.index.first(self.cursor)?;
            if !self.likeness(place).is_some_and(|likeness| self.parked.contains(&likeness)) {
                return Some(place);
            }
            self.cursor = place + 1;
            *effort += 1;
        }
    }

    /// Puts back a head that was not admitted. Returns whether it was parked.
    pub(super) fn requeue(&mut self, place: usize, assignment: FlavorAssignment, blocks: bool) -> bool {
        let has_untried_flavors = assignment.resume.iter().any(|next| *next > 0);
        let stays = blocks || assignment.mode == Mode::Fit || has_untried_flavors;
        if has_untried_flavors {
            self.resume.insert(place, assignment.resume);
        } else {
            self.resume.remove(&place);
        }
        if !stays {
            self.cursor = place + 1;
            self.parked.extend(self.likeness(place));
        }
        !stays
    }
}
