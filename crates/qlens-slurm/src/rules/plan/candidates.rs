//! The nodes for one kind of job, soonest first and then in Slurm's order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::timeline::Time;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Candidate {
    /// No later than the kind's earliest start here.
    pub bound: Time,
    pub node: u32,
    /// Which of the kind's parts it takes of this node.
    pub part: u32,
}

#[derive(Clone)]
pub(super) struct Candidates {
    /// No job starts before this, and it rises with nearly every job.
    floor: Time,
    /// The nodes and parts whose bound is the floor. They rise with it at no cost, which matters
    /// where backfill reaches too few jobs to fill a large cluster.
    at_floor: BinaryHeap<Reverse<(u32, u32)>>,
    later: BinaryHeap<Reverse<Candidate>>,
}

impl Candidates {
    pub(super) fn new(all: &[Candidate]) -> Self {
        Self { floor: 0, at_floor: BinaryHeap::new(), later: all.iter().copied().map(Reverse).collect() }
    }

    pub(super) fn raise_floor(&mut self, floor: Time) {
        self.floor = floor;
        while let Some(passed) = self.pop_later_by(floor) {
            self.push(passed);
        }
    }

    pub(super) fn push(&mut self, candidate: Candidate) {
        if candidate.bound <= self.floor {
            self.at_floor.push(Reverse((candidate.node, candidate.part)));
        } else {
            self.later.push(Reverse(candidate));
        }
    }

    /// The first, unless its bound is after `time`, which is not before the floor.
    pub(super) fn pop_by(&mut self, time: Time) -> Option<Candidate> {
        match self.at_floor.pop() {
            Some(Reverse((node, part))) => Some(Candidate { bound: self.floor, node, part }),
            None => self.pop_later_by(time),
        }
    }

    fn pop_later_by(&mut self, time: Time) -> Option<Candidate> {
        self.later.peek().filter(|Reverse(first)| first.bound <= time)?;
        self.later.pop().map(|Reverse(first)| first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn those_that_the_floor_has_passed_go_by_node() {
        let all = [(30, 0), (20, 1), (10, 2), (25, 3), (99, 4)];
        let mut candidates = Candidates::new(&all.map(|(bound, node)| Candidate { bound, node, part: 0 }));
        candidates.raise_floor(20);
        let drawn = std::iter::from_fn(|| candidates.pop_by(30)).map(|one| (one.bound, one.node));
        assert_eq!(drawn.collect::<Vec<_>>(), [(20, 1), (20, 2), (25, 3), (30, 0)]);
    }
}
