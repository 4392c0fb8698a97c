//! What an engine is given to play the past again, and what it gives back.

use jiff::{SignedDuration, Timestamp};

use crate::Note;

/// The jobs of a stretch of the past, to be played on the site as it is set up now.
pub struct Simulation<'a> {
    pub from: Timestamp,
    /// It may stop once every job that arrived before this has started. It never goes past the snapshot's instant.
    pub until: Timestamp,
    pub kinds: &'a [JobKind],
    /// In the order of their arrival.
    pub jobs: &'a [SimulatedJob],
    /// Hears how far the play has come, and says whether to go on.
    pub progress: &'a dyn Fn(Timestamp) -> bool,
}

/// All that jobs which the scheduler cannot tell apart have in common.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct JobKind {
    pub pool: String,
    pub user: Option<String>,
    pub account: Option<String>,
    pub gpus: Option<u64>,
    pub cpus: Option<u64>,
    pub time_limit: Option<SignedDuration>,
    /// These three are as [`crate::JobFacts`] has them.
    pub qos: Option<String>,
    pub gpu_model: Option<String>,
    pub requested: Option<String>,
}

#[derive(Debug, Clone, Copy)]
pub struct SimulatedJob {
    /// Its index in [`Simulation::kinds`].
    pub kind: usize,
    /// Its index in the snapshot's jobs, if the scheduler still lists it.
    pub listed: Option<usize>,
    /// For a scheduler that does not work it out from the job.
    pub priority: Option<i64>,
    /// When it joined the line, which may be before the play begins.
    pub arrives: Timestamp,
    /// When it really started. One that did so before the play begins is running then.
    pub started: Option<Timestamp>,
    pub run_time: SignedDuration,
}

impl Simulation<'_> {
    /// When a job that runs as the play begins had started.
    pub fn running_since(&self, job: &SimulatedJob) -> Option<Timestamp> {
        job.started.filter(|started| *started < self.from)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SimulatedStart {
    At(Timestamp),
    /// It still waits as the play ends.
    Waiting,
    /// The site could never run it, or its rules are not known.
    Unplayable,
}

impl SimulatedStart {
    /// Of a job that a play which ends `now` has planned.
    pub fn planned(start: Option<crate::Start>, now: Timestamp) -> Self {
        match start {
            Some(crate::Start::At(start)) if start <= now => Self::At(start),
            Some(crate::Start::At(_)) => Self::Waiting,
            _ => Self::Unplayable,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Simulated {
    /// By index in [`Simulation::jobs`].
    pub starts: Vec<SimulatedStart>,
    /// What the play assumes or leaves out.
    pub notes: Vec<Note>,
}
