//! The engine paused on its way down the queue, so that many imagined jobs share one play of it.

use super::pass::Pass;
use super::{Engine, TimedJob};
use crate::rules::candidate::Candidate;
use crate::wording::{Obstacle, Start};

/// Positions are in the engine's queue, and must be given in rising order.
pub(in crate::rules) struct Preview<'a> {
    engine: &'a Engine<'a>,
    first: Pass<'a>,
    second: Pass<'a>,
    /// No job from this position on starts now.
    last_start: usize,
}

impl<'a> Preview<'a> {
    pub(in crate::rules) fn new(engine: &'a Engine<'a>) -> Self {
        let first = Pass::first(engine);
        let second = first.clone().next();
        let last_start = engine
            .queue
            .iter()
            .rposition(|record| second.outcomes[record.job].starts_now())
            .map_or(0, |last| last + 1);
        Self { engine, first, second, last_start }
    }

    /// The engine's whole play. From the turn of this job on, the preview leaves it out.
    pub(in crate::rules) fn fork_at(&mut self, job: usize, position: usize) -> Pass<'a> {
        self.second.play_to(position);
        let rest = self.second.clone();
        (self.first.skipped, self.second.skipped) = (Some(job), Some(job));
        Engine::play_from(rest, usize::MAX)
    }

    /// The start that a job would have in the queue. Jobs behind it that could start now have to yield to it.
    pub(in crate::rules) fn start_of(&mut self, timed: TimedJob<'a>, position: usize) -> Start {
        self.start(timed, position, position >= self.last_start)
    }

    /// The same once those jobs have started, as they will have before anyone can change a job.
    pub(in crate::rules) fn start_after_change(&mut self, timed: TimedJob<'a>, position: usize) -> Start {
        self.start(timed, position, true)
    }

    fn start(&mut self, timed: TimedJob<'a>, position: usize, leaves_first_pass: bool) -> Start {
        let cluster = self.engine.cluster;
        self.first.play_to(position);
        let now = self.first.probe(timed);
        if now.starts_now() {
            return now.start(cluster);
        }
        if leaves_first_pass && self.engine.is_settled_by_limits() {
            self.second.play_to(position);
            return self.second.probe(timed).start(cluster);
        }
        let engine = self.engine.clone().with([timed]);
        let mut first = Pass::first(&engine);
        first.skipped = self.first.skipped;
        let index = self.engine.jobs.len();
        let turn = engine
            .queue
            .iter()
            .position(|record| record.job == index)
            .filter(|_| engine.is_settled_by_limits() && timed.job.dependency.is_none());
        Engine::play_from(first, turn.map_or(usize::MAX, |turn| turn + 1)).outcomes[index].start(cluster)
    }

    /// How many copies of a job would start now, and what stops the next.
    pub(in crate::rules) fn copies_now(&mut self, candidate: &Candidate, position: usize) -> (u64, Obstacle) {
        self.first.play_to(position);
        self.first.copies_now(candidate)
    }
}
