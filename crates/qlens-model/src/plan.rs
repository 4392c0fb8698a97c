//! What a scheduler's engine is given, and the starts that it gives back.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::{Job, Note, Reason, Shape};

/// What an engine plays, besides the snapshot.
#[derive(Clone, Copy)]
pub struct Scenario<'a> {
    pub run_times: &'a dyn RunTimes,
    pub arrivals: &'a [Arrival],
}

impl<'a> Scenario<'a> {
    /// Nothing else arrives.
    pub fn of(run_times: &'a dyn RunTimes) -> Self {
        Self { run_times, arrivals: &[] }
    }
}

/// Both are the whole run, from its start. `None` has no end, and the plan then invents no time.
pub trait RunTimes {
    /// How long the scheduler expects the job to hold its resources.
    fn reserved(&self, job: &Job) -> Option<SignedDuration> {
        job.time_limit
    }

    /// How long it really runs. A scheduler learns that only when the job ends, and ends it at its limit.
    fn real(&self, job: &Job) -> Option<SignedDuration> {
        self.reserved(job)
    }

    /// Whether the engine may take each real end as known, and so plan once and not anew at every end.
    fn are_foreseen(&self) -> bool {
        false
    }
}

/// Every job runs to its limit.
#[derive(Debug, Clone, Copy)]
pub struct TimeLimits;

impl RunTimes for TimeLimits {}

/// Every job ends at once, so that only the rules hold another back.
#[derive(Debug, Clone, Copy)]
pub struct InstantEnds;

impl RunTimes for InstantEnds {
    fn reserved(&self, _job: &Job) -> Option<SignedDuration> {
        Some(SignedDuration::from_secs(1))
    }
}

/// A job that is submitted after the snapshot. The scheduler knows nothing of it until then.
#[derive(Debug, Clone)]
pub struct Arrival {
    pub at: Timestamp,
    /// It names the job's pool, and its time limit is what the job reserves.
    pub shape: Shape,
    /// `None` for the scheduler's default, or else the last place in line.
    pub priority: Option<i64>,
    /// `None` if it runs to its limit.
    pub real_run_time: Option<SignedDuration>,
}

/// When a job starts. An engine fills it with its own enums, and words them only as it hands it over.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Start<Condition = Awaited, Obstacle = Reason, Gap = String> {
    At(Timestamp),
    /// A condition, where a time would be invented.
    After(Condition),
    /// As submitted it cannot start, however long it waits.
    Never(Obstacle),
    /// What would have to be known.
    Unknown(Gap),
}

/// A condition in words that follow "It starts": `once it is released`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Awaited {
    /// Jobs must end. The past can tell how long that takes.
    Jobs(String),
    /// Someone or something must act, and nothing tells when.
    Action(String),
}

impl<Condition: Into<Awaited>, Obstacle: Into<Reason>, Gap: ToString> Start<Condition, Obstacle, Gap> {
    pub fn worded(self) -> Start {
        match self {
            Self::At(instant) => Start::At(instant),
            Self::After(condition) => Start::After(condition.into()),
            Self::Never(obstacle) => Start::Never(obstacle.into()),
            Self::Unknown(gap) => Start::Unknown(gap.to_string()),
        }
    }
}

impl Start {
    /// Whether waiting alone will not start the job.
    pub fn needs_action(&self) -> bool {
        matches!(self, Self::Never(_) | Self::After(Awaited::Action(_)))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// By index in the snapshot's jobs; `None` for a job that is not queued.
    pub starts: Vec<Option<Start>>,
    /// By index in the scenario's arrivals.
    pub arrivals: Vec<Start>,
    /// For a job that starts by preempting, the running jobs that it preempts. All are indexes as for `starts`.
    pub preempts: BTreeMap<usize, Vec<usize>>,
    /// When a job is done, where that is not one run after its start, as for an array. `None` is unknown.
    pub ends: BTreeMap<usize, Option<Timestamp>>,
    /// What the plan leaves out.
    pub leaves_out: Vec<Note>,
}

/// The times at which the rules forbid a job to start, whatever other jobs do. It is cheap to clone.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClosedPeriods(Arc<[Range<Timestamp>]>);

impl ClosedPeriods {
    pub fn new(mut periods: Vec<Range<Timestamp>>) -> Self {
        periods.sort_by_key(|period| period.start);
        Self(periods.into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first instant from this one on that is in none of them.
    pub fn next_open(&self, instant: Timestamp) -> Timestamp {
        self.0
            .iter()
            .fold(instant, |instant, period| if period.contains(&instant) { period.end } else { instant })
    }
}
