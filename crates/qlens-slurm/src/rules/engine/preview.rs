//! The engine paused on its way down the queue, so that many imagined jobs share one play of it.

use jiff::Timestamp;

use super::outcome::JobOutcome;
use super::pass::Pass;
use super::{Engine, TimedJob, Turn};
use crate::rules::candidate::Candidate;
use crate::wording::Obstacle;

/// Turns must be given in rising order.
#[derive(Clone)]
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
        let starts_now =
            |job: usize| engine.jobs[job].job.state_reason.is_some() && second.outcomes[job].starts_now();
        let last_start =
            engine.queues[0].iter().rposition(|record| starts_now(record.job)).map_or(0, |last| last + 1);
        Self { engine, first, second, last_start }
    }

    /// Imagined jobs then stand in for this one.
    pub(in crate::rules) fn without(mut self, job: usize) -> Self {
        (self.first.skipped, self.second.skipped) = (Some(job), Some(job));
        self
    }

    /// The engine's whole play, with the job that is left out, whose turn this is.
    pub(in crate::rules) fn fork_at(&mut self, turn: Turn) -> Pass<'a> {
        self.second.play_to(turn[1]);
        let mut rest = self.second.clone();
        rest.skipped = None;
        Engine::play_from(rest, usize::MAX)
    }

    /// When the last task of an array would be done.
    pub(in crate::rules) fn finish_of(&mut self, timed: TimedJob<'a>, turn: Turn) -> Option<Timestamp> {
        self.second.play_to(turn[1]);
        self.second.probe_tasks(timed)?.end(self.engine.cluster, timed.job)
    }

    /// The outcome that a job would have in the queue. Jobs behind it that could start now have to yield to it.
    pub(in crate::rules) fn outcome_of(&mut self, timed: TimedJob<'a>, turn: Turn) -> JobOutcome {
        self.outcome(timed, turn, turn[0] >= self.last_start)
    }

    /// The same once those jobs have started, as they will have before anyone can change a job.
    pub(in crate::rules) fn outcome_after_change(&mut self, timed: TimedJob<'a>, turn: Turn) -> JobOutcome {
        self.outcome(timed, turn, true)
    }

    fn outcome(&mut self, timed: TimedJob<'a>, turn: Turn, leaves_first_pass: bool) -> JobOutcome {
        self.first.play_to(turn[0]);
        let now = self.first.probe(timed);
        if now.starts_now() {
            return now;
        }
        let is_settled = self.engine.is_settled_by_limits();
        if leaves_first_pass && is_settled {
            self.second.play_to(turn[1]);
            return self.second.probe(timed);
        }
        let (engine, index) = (self.engine.clone().with([timed]), self.engine.jobs.len());
        let mut first = Pass::first(&engine);
        first.skipped = self.first.skipped;
        let is_final_at_its_turn =
            is_settled && timed.job.dependency.is_none() && timed.job.partitions.len() == 1;
        let position = if is_final_at_its_turn { engine.turn_of(index)[1] + 1 } else { usize::MAX };
        Engine::play_from(first.next(), position).outcomes.swap_remove(index)
    }

    /// How many copies of a job would start now, and what stops the next.
    pub(in crate::rules) fn copies_now(&mut self, candidate: &Candidate<'a>, turn: Turn) -> (u64, Obstacle) {
        self.first.play_to(turn[0]);
        self.first.copies_now(candidate)
    }
}
