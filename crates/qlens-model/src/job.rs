use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Details, Reason};

/// A job, a workload, or all the pending tasks of an array.
#[derive(Debug, Clone, Default)]
pub struct Job {
    /// Unique within the source.
    pub id: String,
    /// The form that people know, shown in tables: `111_[1-99]`, `118+1`.
    pub label: String,
    /// Other ways to name it on the command line, such as its URL.
    pub aliases: Vec<String>,
    /// For an array, its id and the task numbers held here, so that `111_7` finds this job.
    pub array: Option<(String, Vec<u32>)>,
    /// The parts of a heterogeneous job share this, and count as one job within a pool.
    pub part_of: Option<String>,
    pub name: String,
    pub user: Option<String>,
    pub account: Option<String>,
    pub state: JobState,
    /// One for each pool that it waits in; exactly one once it has started.
    pub places: Vec<Place>,
    /// How many jobs this record stands for: 1 unless it is an array.
    pub tasks: u64,
    /// Whole GPUs for each task. Slices and shares of a GPU appear only in `request`.
    pub gpus: Option<u64>,
    /// For each task.
    pub cpus: Option<u64>,
    pub pods: Option<u64>,
    /// The size in a few words: `8 h100`, `160 CPUs`.
    pub request: String,
    pub time_limit: Option<SignedDuration>,
    pub submitted: Option<Timestamp>,
    /// When it began to wait for the cluster, rather than for a hold or another job.
    pub eligible: Option<Timestamp>,
    /// `None` for a job that ended without ever starting.
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    /// When a running job reaches its time limit, or the end of a budget.
    pub ends_by: Option<Timestamp>,
    /// The scheduler's own estimate, if it makes one.
    pub scheduler_start: Option<Timestamp>,
    /// Why it waits, how it ended, or what is unusual about its run, such as that it is suspended.
    pub reason: Option<Reason>,
    /// For a running job that others may preempt: who, and to what effect.
    pub preemptible: Option<Reason>,
    pub handoff: Option<Box<Handoff>>,
    /// A source may leave it out unless [`crate::Topic::Past`] is asked for. Jobs that are alike share one.
    pub facts: Option<Arc<JobFacts>>,
    pub details: Details,
}

/// What a history keeps of a job beside its request, priority and times. `None` is unknown.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct JobFacts {
    /// Its QOS or priority class.
    pub qos: Option<String>,
    /// The type or flavor of its GPUs; several are joined by commas.
    pub gpu_model: Option<String>,
    /// What it takes to make the job again, in a form that only its scheduler's rules read.
    pub requested: Option<String>,
    /// Its host list or runner.
    pub nodes: Option<String>,
    /// `completed`, `failed`, `cancelled` or `timeout`; else the scheduler's own word, in lower case.
    pub outcome: Option<String>,
    /// As a shell has it: 128 more than a signal that ended it.
    pub exit_code: Option<u32>,
    /// The id of its array or workflow run.
    pub array_or_run: Option<String>,
    pub preempted: Option<bool>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// In line.
    #[default]
    Waiting,
    /// Not in line: held, dependent or gated.
    Blocked,
    /// Listed as queued, but the scheduler has lost it. It is not demand.
    Stuck,
    Running,
    Ended,
}

impl JobState {
    pub fn is_queued(self) -> bool {
        matches!(self, Self::Waiting | Self::Blocked | Self::Stuck)
    }
}

/// A job's standing in one pool.
#[derive(Debug, Clone, Default)]
pub struct Place {
    pub pool: String,
    /// The job is in line elsewhere, but this pool does not consider it.
    pub barred: bool,
    /// From 1, with how it is known. `None` out of line, and where the line cannot be seen.
    pub position: Option<(u64, Basis)>,
    pub priority: Option<i64>,
    /// Weighted terms that add up to `priority`; empty where the scheduler gives none.
    pub factors: Vec<(String, f64)>,
    /// What sorts before priority here, such as a reservation.
    pub precedence: Option<&'static str>,
}

/// How a position is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// The scheduler said so.
    Scheduler,
    /// By the scheduler's ordering rules.
    Derived,
    /// A rank by age: the scheduler promises no order.
    Age,
}

/// A second queue, in which a job's work or its runner may wait.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Handoff {
    /// The other source's name.
    pub source: String,
    pub job: HandedOn,
    /// Whose job it is there, and in which account or namespace, if that is known.
    pub user: Option<String>,
    pub account: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HandedOn {
    /// What a running job has submitted, by the names that it may have.
    Work(Vec<String>),
    /// Any runner that is being made for a waiting job, by a regular expression for its name.
    Runner(String),
}
