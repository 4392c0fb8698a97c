//! One queue's part in the replay: which of its workloads it offers next.

use std::collections::{BTreeMap, HashSet};

use super::Candidate;
use super::flavors::{Assignment, Mode};
use super::line::Line;
use crate::ask::Ask;
use crate::cluster::Cluster;
use crate::quota::Usage;

pub(super) struct Lane<'a> {
    pub(super) queue: usize,
    pub(super) is_strict: bool,
    pub(super) candidates: &'a [Candidate<'a>],
    line: Line,
    /// Everything before this place is parked until quota is freed.
    cursor: usize,
    /// Requests that did not fit, with their priorities. Their look-alikes are parked with them.
    parked: HashSet<(*const Ask, i64)>,
    /// By place, where the flavor search of a head that lost a cycle goes on.
    resume: BTreeMap<usize, Vec<usize>>,
}

impl<'a> Lane<'a> {
    pub(super) fn new(cluster: &Cluster, queue: usize, candidates: &'a [Candidate<'a>]) -> Self {
        Self {
            queue,
            is_strict: cluster.queues[queue].object.is_strict(),
            candidates,
            line: Line::new(cluster, queue, candidates),
            cursor: 0,
            parked: HashSet::new(),
            resume: BTreeMap::new(),
        }
    }

    pub(super) fn unpark(&mut self) {
        self.cursor = 0;
        self.parked.clear();
    }

    pub(super) fn rejoin(&mut self, place: usize) {
        self.line.set(place, true);
    }

    pub(super) fn remove(&mut self, place: usize) -> &'a Candidate<'a> {
        self.line.set(place, false);
        self.resume.remove(&place);
        &self.candidates[place]
    }

    pub(super) fn resume(&self, place: usize) -> &[usize] {
        self.resume.get(&place).map_or(&[], Vec::as_slice)
    }

    fn likeness(&self, place: usize) -> Option<(*const Ask, i64)> {
        let candidate = &self.candidates[place];
        Some((std::ptr::from_ref(candidate.ask?), candidate.rank.priority.0))
    }

    pub(super) fn first(&self) -> Option<usize> {
        self.line.first(0)
    }

    pub(super) fn first_that_may_fit(
        &self,
        cluster: &Cluster,
        usage: &Usage,
        effort: &mut u64,
    ) -> Option<usize> {
        self.line.first_that_may_fit(cluster, usage, self.cursor, effort)
    }

    pub(super) fn first_unparked(&mut self, effort: &mut u64) -> Option<usize> {
        loop {
            let place = self.line.first(self.cursor)?;
            if !self.likeness(place).is_some_and(|likeness| self.parked.contains(&likeness)) {
                return Some(place);
            }
            self.cursor = place + 1;
            *effort += 1;
        }
    }

    /// Puts back a head that was not admitted. Returns whether it was parked.
    pub(super) fn requeue(&mut self, place: usize, assignment: Assignment) -> bool {
        let has_untried_flavors = assignment.resume.iter().any(|next| *next > 0);
        let stays = self.is_strict || assignment.mode == Mode::Fit || has_untried_flavors;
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
