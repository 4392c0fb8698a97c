//! What is free of one node or one limit, from now on.

use crate::cluster::Room;

/// Seconds from the snapshot's instant.
pub(in crate::rules) type Time = i64;
pub(in crate::rules) const FOREVER: Time = Time::MAX;
const RECENT_STEPS: usize = 8;

#[derive(Debug, Clone)]
struct Step {
    from: Time,
    free: Room,
    /// A job that is ahead in line starts here.
    is_promised: bool,
}

/// The first step is at 0, and the last has no end.
#[derive(Debug, Clone)]
pub(super) struct Timeline(Vec<Step>);

impl Timeline {
    pub(super) fn new(free: Room) -> Self {
        Self(vec![Step { from: 0, free, is_promised: false }])
    }

    fn step_at(&self, time: Time) -> usize {
        // Most questions are about the last few steps, and the others are no longer in the cache.
        let (old, recent) = self.0.split_at(self.0.len().saturating_sub(RECENT_STEPS));
        match recent.iter().rposition(|step| step.from <= time) {
            Some(at) => old.len() + at,
            None => old.partition_point(|step| step.from <= time).saturating_sub(1),
        }
    }

    /// The index of the step that begins at `time`, which is made if there is none.
    fn split(&mut self, time: Time) -> usize {
        let at = self.step_at(time);
        match time {
            FOREVER => self.0.len(),
            _ if self.0[at].from >= time => at,
            _ => {
                self.0.insert(at + 1, Step { from: time, free: self.0[at].free.clone(), is_promised: false });
                at + 1
            }
        }
    }

    pub(super) fn take(&mut self, start: Time, end: Time, amounts: &Room) {
        let (first, last) = (self.split(start), self.split(end.max(start)));
        self.0[first..last].iter_mut().for_each(|step| step.free.remove(amounts));
    }

    /// Backfill keeps a whole node for a planned job, so no later job may run across its start,
    /// even where there is room for both. It may start at the same moment, or after.
    pub(super) fn promise(&mut self, start: Time) {
        let at = self.split(start);
        self.0[at].is_promised = true;
    }

    /// The first change after `time`.
    pub(super) fn next_change(&self, time: Time) -> Time {
        self.0.get(self.step_at(time) + 1).map_or(FOREVER, |step| step.from)
    }

    /// The first start at or after `from` at which each step of the run has enough.
    pub(super) fn earliest(&self, from: Time, run: Time, is_enough: impl Fn(&Room) -> bool) -> Option<Time> {
        let mut first = self.step_at(from);
        loop {
            first += self.0[first..].iter().position(|step| is_enough(&step.free))?;
            let start = from.max(self.0[first].from);
            match self
                .after(first, start.saturating_add(run))
                .position(|step| step.is_promised || !is_enough(&step.free))
            {
                Some(passed) => first += passed + 1,
                None => return Some(start),
            }
        }
    }

    /// What stays free throughout a run.
    pub(super) fn least(&self, start: Time, run: Time) -> Room {
        let first = self.step_at(start);
        let mut least = self.0[first].free.clone();
        for step in self.after(first, start.saturating_add(run)) {
            least.0.iter_mut().zip(&step.free.0).for_each(|(least, free)| *least = (*least).min(*free));
        }
        least
    }

    /// The steps that follow this one and begin before `end`.
    fn after(&self, step: usize, end: Time) -> impl Iterator<Item = &Step> {
        self.0[step + 1..].iter().take_while(move |step| step.from < end)
    }
}
