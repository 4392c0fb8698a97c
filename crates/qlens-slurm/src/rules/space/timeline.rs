//! What is free of one node or one limit, from now on.

use jiff::{SignedDuration, Timestamp};

use crate::cluster::{Cluster, Room};

/// Seconds from the snapshot's instant.
pub(in crate::rules) type Time = i64;
pub(in crate::rules) const FOREVER: Time = Time::MAX;
/// Not now, but at any moment.
pub(in crate::rules) const SOON: Time = 1;
const RECENT_INTERVALS: usize = 8;

pub(in crate::rules) fn offset(cluster: &Cluster, instant: Timestamp) -> Time {
    instant.duration_since(cluster.now).as_secs().max(0)
}

/// A run takes some time, and [`SignedDuration::MAX`] is [`FOREVER`].
pub(in crate::rules) fn seconds(run: SignedDuration) -> Time {
    run.as_secs().max(1)
}

#[derive(Debug, Clone)]
struct Interval {
    from: Time,
    free: Room,
    /// A job that is ahead in line starts here.
    is_promised: bool,
}

/// The first interval is at 0, and the last has no end.
#[derive(Debug, Clone)]
pub(in crate::rules) struct Timeline(Vec<Interval>);

impl Timeline {
    pub(in crate::rules) fn new(free: Room) -> Self {
        Self(vec![Interval { from: 0, free, is_promised: false }])
    }

    fn interval_at(&self, time: Time) -> usize {
        // Most questions are about the last few intervals, and the others are no longer in the cache.
        let (old, recent) = self.0.split_at(self.0.len().saturating_sub(RECENT_INTERVALS));
        match recent.iter().rposition(|interval| interval.from <= time) {
            Some(at) => old.len() + at,
            None => old.partition_point(|interval| interval.from <= time).saturating_sub(1),
        }
    }

    /// The index of the interval that begins at `time`, which is made if there is none.
    fn split(&mut self, time: Time) -> usize {
        let at = self.interval_at(time);
        match time {
            FOREVER => self.0.len(),
            _ if self.0[at].from >= time => at,
            _ => {
                self.0.insert(
                    at + 1,
                    Interval { from: time, free: self.0[at].free.clone(), is_promised: false },
                );
                at + 1
            }
        }
    }

    pub(in crate::rules) fn take(&mut self, start: Time, end: Time, amounts: &Room) {
        let (first, last) = (self.split(start), self.split(end.max(start)));
        self.0[first..last].iter_mut().for_each(|interval| interval.free.remove(amounts));
    }

    /// Undoes [`Timeline::take`].
    pub(super) fn give(&mut self, start: Time, end: Time, amounts: &Room) {
        let (first, last) = (self.split(start), self.split(end.max(start)));
        for interval in &mut self.0[first..last] {
            interval
                .free
                .0
                .iter_mut()
                .zip(&amounts.0)
                .for_each(|(free, given)| *free = free.saturating_add(*given));
        }
    }

    /// No later run may cross this time.
    pub(super) fn promise(&mut self, start: Time) {
        let at = self.split(start);
        self.0[at].is_promised = true;
    }

    pub(super) fn promise_within(&self, start: Time, run: Time) -> Option<Time> {
        self.after(self.interval_at(start), start.saturating_add(run))
            .find(|interval| interval.is_promised)
            .map(|interval| interval.from)
    }

    /// The first change after `time`.
    pub(super) fn next_change(&self, time: Time) -> Time {
        self.0.get(self.interval_at(time) + 1).map_or(FOREVER, |interval| interval.from)
    }

    /// The first start at or after `from` at which each interval of the run has enough.
    pub(in crate::rules) fn earliest(
        &self,
        from: Time,
        run: Time,
        is_enough: impl Fn(&Room) -> bool,
    ) -> Option<Time> {
        let mut first = self.interval_at(from);
        loop {
            first += self.0[first..].iter().position(|interval| is_enough(&interval.free))?;
            let start = from.max(self.0[first].from);
            match self
                .after(first, start.saturating_add(run))
                .position(|interval| interval.is_promised || !is_enough(&interval.free))
            {
                Some(passed) => first += passed + 1,
                None => return Some(start),
            }
        }
    }

    /// What stays free throughout a run.
    pub(in crate::rules) fn least(&self, start: Time, run: Time) -> Room {
        let first = self.interval_at(start);
        let mut least = self.0[first].free.clone();
        for interval in self.after(first, start.saturating_add(run)) {
            least.0.iter_mut().zip(&interval.free.0).for_each(|(least, free)| *least = (*least).min(*free));
        }
        least
    }

    /// The intervals that follow this one and begin before `end`.
    fn after(&self, interval: usize, end: Time) -> impl Iterator<Item = &Interval> {
        self.0[interval + 1..].iter().take_while(move |interval| interval.from < end)
    }
}
