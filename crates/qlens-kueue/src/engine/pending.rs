//! One ClusterQueue's pending workloads, and which of them it offers next.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use super::candidate::Candidate;
use super::flavors::FlavorAssignment;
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
    /// How many await a start.
    pub(super) admissible: usize,
    /// The place of a new workload that is kept out of line, until it would first change what happens.
    pub(super) watched: Option<usize>,
    pub(super) is_watched_parked: bool,
    index: Rc<RequestIndex>,
    /// Everything before this place is parked, which Kueue calls inadmissible, until quota is freed.
    cursor: usize,
    /// The hashes and priorities of requests that did not fit. Their look-alikes are parked with them.
    parked: HashSet<(u64, i64)>,
    /// Where all later workloads have no more to preempt: the places of parked ones. Any as large fails too.
    too_large: Option<Vec<usize>>,
    /// By place, where the flavor search of a head that lost a cycle goes on.
    resume: BTreeMap<usize, Vec<usize>>,
    /// By place, for a candidate of which some copies are left.
    admitted_copies: BTreeMap<usize, u64>,
}

impl PendingQueue {
    pub(super) fn new(cluster: &Cluster, queue: usize, candidates: Vec<Candidate>) -> Self {
        let object = &cluster.queues[queue].object;
        Self {
            queue,
            is_strict: object.is_strict(),
            too_large: (object.preempts() && !object.orders_by_usage()).then(Vec::new),
            joining: (0..candidates.len()).filter(|place| candidates[*place].joins.is_some()).collect(),
            admissible: candidates.iter().filter(|candidate| candidate.awaits_start()).count(),
            index: RequestIndex::new(cluster, queue, &candidates).into(),
            candidates: candidates.into(),
            watched: None,
            is_watched_parked: false,
            cursor: 0,
            parked: HashSet::new(),
            resume: BTreeMap::new(),
            admitted_copies: BTreeMap::new(),
        }
    }

    pub(super) fn watch(&mut self, place: usize) {
        self.watched = Some(place);
        Rc::make_mut(&mut self.index).set(place, false);
    }

    pub(super) fn unpark(&mut self) {
        (self.cursor, self.is_watched_parked) = (0, false);
        self.parked.clear();
        self.too_large.iter_mut().for_each(Vec::clear);
    }

    pub(super) fn join(&mut self, place: usize) {
        Rc::make_mut(&mut self.index).set(place, true);
    }

    /// Puts evicted copies back in line, unless they must first sit out a backoff.
    pub(super) fn take_back(&mut self, id: usize, copies: u64) {
        let returns = |one: &Candidate| one.id == id && !(one.is_holding && one.joins.is_some());
        let Some(place) = self.candidates.iter().position(returns) else { return };
        let admitted = self.admitted_copies.get(&place).copied().unwrap_or(self.candidates[place].copies);
        self.admitted_copies.insert(place, admitted.saturating_sub(copies));
        self.join(place);
    }

    /// How many copies of a candidate to admit at once: one for every `stride` admitted before, so
    /// that a million tiny ones take no million cycles.
    pub(super) fn batch(&self, place: usize, stride: u64) -> u64 {
        let before = self.admitted_copies.get(&place).copied().unwrap_or(0);
        (before / stride).clamp(1, self.candidates[place].copies - before)
    }

    pub(super) fn take(&mut self, place: usize, taken: u64) {
        let before = self.admitted_copies.remove(&place).unwrap_or(0);
        if before + taken < self.candidates[place].copies {
            self.admitted_copies.insert(place, before + taken);
        } else {
            Rc::make_mut(&mut self.index).set(place, false);
        }
        self.resume.remove(&place);
    }

    pub(super) fn resume(&self, place: usize) -> &[usize] {
        self.resume.get(&place).map_or(&[], Vec::as_slice)
    }

    fn is_parked(&self, place: usize) -> bool {
        self.candidates[place].likeness().is_some_and(|likeness| self.parked.contains(&likeness))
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
        let too_large = self.too_large.as_deref().unwrap_or_default();
        self.index.first_that_may_fit(
            cluster,
            usage,
            self.cursor,
            too_large,
            |place| self.is_parked(place),
            effort,
        )
    }

    pub(super) fn first_unparked(&mut self, effort: &mut u64) -> Option<usize> {
        loop {
            let place = self.index.first(self.cursor)?;
            if !self.is_parked(place) {
                return Some(place);
            }
            self.cursor = place + 1;
            *effort += 1;
        }
    }

    /// Puts back a head that was not admitted. Returns whether it was parked.
    pub(super) fn requeue(&mut self, place: usize, assignment: FlavorAssignment, blocks: bool) -> bool {
        let has_untried_flavors = assignment.resume.iter().any(|next| *next > 0);
        let stays = blocks || assignment.can_start() || has_untried_flavors;
        let began_later = self.resume.remove(&place).is_some();
        if has_untried_flavors {
            self.resume.insert(place, assignment.resume);
        }
        if !stays {
            self.cursor = place + 1;
            let candidate = &self.candidates[place];
            self.parked.extend(candidate.likeness());
            // Only for such a request does the index know all that it needs.
            let is_plain = candidate.request.as_ref().is_some_and(|request| {
                !request.has_topology && request.parts.iter().all(|part| part.set == request.parts[0].set)
            });
            if is_plain && !began_later && !candidate.is_preempting {
                self.too_large.iter_mut().for_each(|places| places.push(place));
            }
        }
        !stays
    }
}
