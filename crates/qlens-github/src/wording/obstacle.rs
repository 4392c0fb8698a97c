//! Why a job has no runner.

use std::collections::BTreeSet;

use derive_more::Display;
use jiff::SignedDuration;
use qlens_model::words::{count, duration, list};
use qlens_model::{Code, Reason};

use super::hold::{ConcurrencyGroups, Environments};
use super::phrases::{IdleCause, NoRunner, Scopes, ShutOut, label_list, unless_zero};

/// What stands between a waiting job and a runner.
#[derive(Debug, Clone, Display)]
pub(crate) enum Obstacle<'a> {
    #[display("{} with its labels idle. {cause}", count(*idle, "runner"))]
    IdleRunner {
        idle: u64,
        cause: IdleCause,
    },
    #[display("Just queued, with {} idle.", count(*idle, "matching runner"))]
    Starting {
        idle: u64,
    },
    #[display("It waits for one of GitHub's runners, or for the account's job limit.")]
    Hosted,
    #[display("It waits for a runner of a group that GitHub does not name.")]
    RunnerGroup,
    #[display("It waits for its pool to make a runner.")]
    Scaling,
    #[display("It waits for a runner with the labels {}.", label_list(_0))]
    RunnersUnread(&'a BTreeSet<String>),
    #[display("It waits for runners that GitHub does not list, though they run its pool's jobs.")]
    RunnersUnlisted,
    #[display(
        "No runner with the labels {} is listed now, but such jobs have run, so its runners may be made on demand.",
        label_list(_0)
    )]
    RunnersGone(&'a BTreeSet<String>),
    NoRunner(NoRunner<'a>),
    ShutOut(ShutOut<'a>),
    #[display("0 of {} with its labels online.", count(*total, "runner"))]
    RunnersOffline {
        total: u64,
    },
    #[display("{busy} of {} with its labels busy.", count(*online, "online runner"))]
    RunnersBusy {
        busy: u64,
        online: u64,
    },
    #[display("It asks for {label}; the nearest label that a listed runner has is {nearest}.")]
    UnknownLabel {
        label: &'a str,
        nearest: &'a str,
    },
    #[display(
        "It ranks behind {} waiting for the same runners{}. GitHub may still start it first.",
        count(*jobs, "job"),
        unless_zero(", ", *in_other_pools, " of them in other pools")
    )]
    JobsAhead {
        jobs: u64,
        in_other_pools: u64,
    },
    #[display("Running on its runners: {}.", list(&Vec::from_iter(_0.iter().map(ToString::to_string)), 3))]
    RunnersHeld(Vec<RunningJob<'a>>),
    #[display("Busy with a job that was not read, or stuck: {}.", runners(_0))]
    BusyElsewhere(Vec<&'a str>),
    #[display("Offline: {}.", runners(_0))]
    Offline(Vec<&'a str>),
    /// Each runner with the labels that it lacks.
    #[display("{} of its pool cannot take it: {}.", count(_0.len() as u64, "runner"), lacks(_0))]
    LackingLabels(Vec<(&'a str, Vec<&'a String>)>),
    #[display(
        "It starts only once a runner is given its one-off labels.{}",
        priority.map(|number| format!(" Its priority is {number}.")).unwrap_or_default()
    )]
    Controller {
        priority: Option<f64>,
    },
    #[display("GitHub ends a job after 5 days at most.")]
    TimeLimit,
}

impl From<Obstacle<'_>> for Reason {
    fn from(obstacle: Obstacle) -> Self {
        let code = match obstacle {
            Obstacle::IdleRunner { .. } => Code::IdleRunner,
            Obstacle::Starting { .. } => Code::Starting,
            Obstacle::Hosted => Code::Hosted,
            Obstacle::RunnerGroup
            | Obstacle::RunnersUnread(_)
            | Obstacle::RunnersUnlisted
            | Obstacle::RunnersGone(_) => Code::Queued,
            Obstacle::ShutOut(_) => Code::RunnerGroup,
            Obstacle::Scaling => Code::Scaling,
            Obstacle::NoRunner(_) => Code::NoRunner,
            Obstacle::RunnersOffline { .. } => Code::RunnersOffline,
            Obstacle::RunnersBusy { .. } => Code::RunnersBusy,
            Obstacle::UnknownLabel { .. } => Code::UnknownLabel,
            Obstacle::JobsAhead { .. } => Code::JobsAhead,
            Obstacle::RunnersHeld(_) => Code::RunnersHeld,
            Obstacle::BusyElsewhere(_) => Code::BusyElsewhere,
            Obstacle::Offline(_) => Code::Offline,
            Obstacle::LackingLabels(_) => Code::LackingLabels,
            Obstacle::Controller { .. } => Code::Controller,
            Obstacle::TimeLimit => Code::TimeLimit,
        };
        Self::new(code, obstacle.to_string())
    }
}

/// A job on a runner that another job waits for.
#[derive(Debug, Clone, Display)]
#[display(
    "{name} on {runner}{}{}",
    ran.map(|ran| format!(" for {}", duration(ran))).unwrap_or_default(),
    left.map(|left| format!(" (about {} left)", duration(left))).unwrap_or_default()
)]
pub(crate) struct RunningJob<'a> {
    pub name: &'a str,
    pub runner: &'a str,
    pub ran: Option<SignedDuration>,
    pub left: Option<SignedDuration>,
}

fn runners(names: &[&str]) -> String {
    format!("{} ({})", count(names.len() as u64, "runner"), list(names, 3))
}

fn lacks(runners: &[(&str, Vec<&String>)]) -> String {
    let lacks = runners.iter().map(|(runner, labels)| format!("{runner} lacks {}", list(labels, 3)));
    list(&Vec::from_iter(lacks), 3)
}

/// Why fewer new jobs start now than a pool has runners, or why that cannot be counted.
#[derive(Debug, Display)]
pub(crate) enum Shortage<'a> {
    #[display("GitHub does not show a runner's GPUs, CPUs or memory. Ask with no shape for free runners.")]
    UnknownHardware,
    #[display("Its runners cannot be listed.")]
    RunnersUnread,
    #[display("Runners are made on demand, to a limit that GitHub does not show.")]
    Autoscaled,
    #[display("{online} of {} online, and none idle.", count(*total, "runner"))]
    NoneIdle { online: u64, total: u64 },
    #[display("The queue was not read whole{_0}.")]
    QueueUnread(Scopes<'a>),
    #[display("Jobs that already wait can take {taken} of {}.", count(*idle, "idle runner"))]
    Queue { taken: u64, idle: u64 },
}

impl From<Shortage<'_>> for Reason {
    fn from(shortage: Shortage) -> Self {
        let code = match shortage {
            Shortage::UnknownHardware => Code::UnknownHardware,
            Shortage::RunnersUnread | Shortage::QueueUnread(_) => Code::Unknown,
            Shortage::Autoscaled => Code::Scaling,
            Shortage::NoneIdle { online: 0, .. } => Code::RunnersOffline,
            Shortage::NoneIdle { .. } => Code::RunnersBusy,
            Shortage::Queue { .. } => Code::Queue,
        };
        Self::new(code, shortage.to_string())
    }
}

/// Why a job neither waits for a runner nor runs, by its own status.
#[derive(Debug, Clone, Display)]
pub(crate) enum StatusReason {
    Approval(Environments),
    Concurrency(ConcurrencyGroups),
    #[display("It comes from a fork, and a maintainer must approve it.")]
    ForkApproval,
    #[display("GitHub has created it but not queued it yet.")]
    Requested,
    #[display("GitHub gives its status as {_0}.")]
    Unrecognized(String),
    #[display("Listed as queued for {}, but {sign}. Re-run it.", duration(*age))]
    StuckQueued {
        age: SignedDuration,
        sign: StuckSign,
    },
    #[display("Listed as running for {}, past GitHub's limit of 5 days.", duration(*age))]
    StuckRunning {
        age: SignedDuration,
    },
    #[display("It was cancelled in the queue and never got a runner.")]
    Abandoned,
    #[display("It has ended, with the conclusion {_0}.")]
    Ended(String),
}

/// What shows that GitHub has lost a queued job.
#[derive(Debug, Clone, Display)]
pub(crate) enum StuckSign {
    #[display("GitHub ends a real wait after {} hours", _0.as_hours())]
    PastQueueLimit(SignedDuration),
    #[display("its run has ended")]
    RunEnded,
    #[display("it has steps already and no runner")]
    HasSteps,
}

impl From<&StatusReason> for Reason {
    fn from(reason: &StatusReason) -> Self {
        let code = match reason {
            StatusReason::Approval(_) | StatusReason::ForkApproval => Code::Approval,
            StatusReason::Concurrency(_) => Code::Concurrency,
            StatusReason::Requested => Code::Requested,
            StatusReason::Unrecognized(_) => Code::Other,
            StatusReason::StuckQueued { .. } | StatusReason::StuckRunning { .. } => Code::Stuck,
            StatusReason::Abandoned => Code::Abandoned,
            StatusReason::Ended(_) => Code::Ended,
        };
        Self::new(code, reason.to_string())
    }
}
