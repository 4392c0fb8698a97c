//! When each source is read. This alone decides the load on a scheduler.

use std::time::{Duration, Instant};

use crate::cli::SHORTEST_TOP_INTERVAL;
use crate::sources::Sources;
use crate::top::data::Upstream;

const SCHEDULER_INTERVAL: Duration = Duration::from_secs(60);
/// A server answers from its own last poll, so asking it costs the scheduler nothing.
const SERVER_INTERVAL: Duration = Duration::from_secs(15);

pub(in crate::top) struct Schedule(Vec<ScheduledRead>);

struct ScheduledRead {
    upstream: Upstream,
    /// `None` for a recording, which is read once.
    interval: Option<Duration>,
    phase: ReadPhase,
}

#[derive(Clone, Copy)]
enum ReadPhase {
    Due,
    Reading { began: Instant },
    Resting { began: Instant, ended: Instant },
}

impl Schedule {
    pub(super) fn new(sources: &Sources, interval: Option<Duration>) -> Self {
        let own = sources.inputs.iter().enumerate().map(|(at, input)| {
            (Upstream::Source(at), input.is_live().then(|| interval.unwrap_or(SCHEDULER_INTERVAL)))
        });
        let served =
            (0..sources.servers.len()).map(|at| (Upstream::Server(at), interval.or(Some(SERVER_INTERVAL))));
        Self(
            own.chain(served)
                .map(|(upstream, interval)| ScheduledRead { upstream, interval, phase: ReadPhase::Due })
                .collect(),
        )
    }

    /// Those to read now. None is given again until its read has ended.
    pub(in crate::top) fn start_due(&mut self, now: Instant) -> Vec<Upstream> {
        let is_due = |slot: &&mut ScheduledRead| match (slot.phase, slot.interval) {
            (ReadPhase::Due, _) => true,
            // A scheduler that is slow to answer still gets half an interval of rest.
            (ReadPhase::Resting { began, ended }, Some(interval)) => {
                now - began >= interval && now - ended >= interval / 2
            }
            _ => false,
        };
        let start = |slot: &mut ScheduledRead| {
            slot.phase = ReadPhase::Reading { began: now };
            slot.upstream
        };
        self.0.iter_mut().filter(is_due).map(start).collect()
    }

    pub(super) fn end(&mut self, upstreams: &[Upstream], now: Instant) {
        for slot in self.0.iter_mut().filter(|slot| upstreams.contains(&slot.upstream)) {
            if let ReadPhase::Reading { began } = slot.phase {
                slot.phase = ReadPhase::Resting { began, ended: now };
            }
        }
    }

    /// Makes due all that have rested for long enough, or says why none has.
    pub(super) fn hurry(&mut self, now: Instant) -> Result<(), String> {
        let mut waits = Vec::new();
        for slot in self.0.iter_mut().filter(|slot| slot.interval.is_some()) {
            if let ReadPhase::Resting { ended, .. } = slot.phase {
                let wait = SHORTEST_TOP_INTERVAL.saturating_sub(now - ended);
                slot.phase = if wait.is_zero() { ReadPhase::Due } else { slot.phase };
                waits.push(wait);
            }
        }
        match waits.into_iter().min() {
            Some(Duration::ZERO) => Ok(()),
            Some(wait) => Err(format!(
                "It was just read. To spare the scheduler, try again in {}s.",
                wait.as_secs_f64().ceil()
            )),
            None if self.is_live() => Err("A read is under way.".into()),
            None => Err("A recording does not change, so it is read only once.".into()),
        }
    }

    pub(in crate::top) fn is_reading(&self) -> bool {
        self.0.iter().any(|slot| matches!(slot.phase, ReadPhase::Reading { .. }))
    }

    pub(in crate::top) fn is_live(&self) -> bool {
        self.shortest_interval().is_some()
    }

    pub(in crate::top) fn shortest_interval(&self) -> Option<Duration> {
        self.0.iter().filter_map(|slot| slot.interval).min()
    }
}
