use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use smallvec::SmallVec;

use super::victims::Victim;
use crate::cluster::{Cluster, Job};
use crate::rules::space::{FOREVER, Span, Time};
use crate::wording::{Gap, Start};

/// What the passes so far have made of one job.
#[derive(Clone, Default)]
pub(in crate::rules) struct JobOutcome {
    /// Of each task that runs or is booked, in order.
    pub tasks: SmallVec<[Span; 1]>,
    /// Why it has no start, or why the booked one cannot be trusted.
    pub verdict: Option<Rc<Start>>,
    /// Whom its first task preempts.
    pub victims: Box<[Victim]>,
    /// How many runs it has lost to preemption, and must have again.
    pub(super) requeues: u32,
    /// The time of the last pass that settled it.
    pub(super) tried_at: Option<Time>,
}

impl JobOutcome {
    pub(in crate::rules) fn start(&self, cluster: &Cluster) -> Start {
        match (&self.verdict, self.tasks.first()) {
            (Some(verdict), _) => Start::clone(verdict),
            (None, Some(first)) => {
                let instant = cluster.now.checked_add(SignedDuration::from_secs(first.start));
                instant.map_or(Start::Unknown(Gap::TooFar), Start::At)
            }
            (None, None) => Start::Unknown(Gap::DependencyCycle),
        }
    }

    /// When its last run is over, if all are booked.
    pub(in crate::rules) fn end(&self, cluster: &Cluster, job: &Job) -> Option<Timestamp> {
        (self.verdict.is_none() && self.tasks.len() >= self.runs(job)).then_some(())?;
        let last = self.tasks.iter().map(|task| task.real_end).max().filter(|end| *end != FOREVER)?;
        cluster.now.checked_add(SignedDuration::from_secs(last)).ok()
    }

    /// How many runs it has in all.
    pub(in crate::rules) fn runs(&self, job: &Job) -> usize {
        job.tasks() as usize + self.requeues as usize
    }

    pub(super) fn starts_now(&self) -> bool {
        self.tasks.first().is_some_and(|first| first.start == 0)
    }
}

/// Why a pass does not book a job.
pub(super) enum Unbooked {
    Verdict(Rc<Start>),
    /// The pass must first settle this other job.
    Awaits(usize),
    /// It does better in a partition where its turn is still to come.
    LaterTurn,
}

impl From<Start> for Unbooked {
    fn from(start: Start) -> Self {
        Self::Verdict(Rc::new(start))
    }
}
