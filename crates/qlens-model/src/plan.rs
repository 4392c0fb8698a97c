//! Answers to "when will I start, and why not now?".

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Job, Reason};

/// How long jobs are taken to run.
pub trait RunTimes {
    /// The whole run, from its start. `None` is unknown, and the plan then invents no time.
    fn of(&self, job: &Job) -> Option<SignedDuration>;
}

/// Every job runs to its limit.
#[derive(Debug, Clone, Copy)]
pub struct TimeLimits;

impl RunTimes for TimeLimits {
    fn of(&self, job: &Job) -> Option<SignedDuration> {
        job.time_limit
    }
}

/// When a job starts if nothing else arrives.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Start {
    At(Timestamp),
    /// A condition, where a time would be invented. It begins "after" if running jobs must end
    /// ("after 2 of these 5 end: ..."), and otherwise if someone must act ("once it is released").
    After(String),
    /// As submitted it cannot start, however long it waits.
    Never(Reason),
    /// Why the plan cannot say.
    Unknown(String),
}

#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// By index in the snapshot's jobs; `None` for a job that is not queued.
    pub starts: Vec<Option<Start>>,
    /// Sentences on what the plan leaves out, such as preemption.
    pub leaves_out: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Explanation {
    /// Everything that holds the job back, not only what the scheduler met first.
    pub obstacles: Vec<Reason>,
    /// Only changes that the plan shows to help, best first.
    pub advice: Vec<Advice>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Advice {
    pub text: String,
    /// What makes the change, quoted for a shell. qlens never runs it.
    pub command: String,
    /// How much sooner the job starts; `None` if it has no planned start as it stands.
    pub gain_s: Option<i64>,
    /// Its planned start after the change.
    pub planned_start: Option<Timestamp>,
    /// The job after the change, if the change is to what a forecast goes by.
    #[serde(skip)]
    pub request: Option<Request>,
}

/// A job's size, as far as a forecast goes by it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    pub pool: String,
    pub gpus: Option<u64>,
    pub cpus: Option<u64>,
    pub time_limit: Option<SignedDuration>,
}
