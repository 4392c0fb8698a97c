//! What state a pool is in.

use std::collections::BTreeSet;

use derive_more::Display;
use jiff::SignedDuration;
use qlens_model::words::{count, duration};
use qlens_model::{Code, Reason};

use super::obstacle::Obstacle;
use super::phrases::{IdleCause, NoRunner, Scopes, ShutOut, label_list, unless_zero};

#[derive(Debug, Display)]
pub(crate) enum Diagnosis<'a> {
    #[display("GitHub hosts these runners and shows no capacity; {_0}.")]
    Hosted(JobLoad),
    #[display(
        "{} for up to {} while {} {} running. Runners are made on demand, to a limit that GitHub does not show.",
        queue(load.waiting),
        duration(*longest),
        load.running,
        if load.running == 1 { "is" } else { "are" }
    )]
    Scaling { load: JobLoad, longest: SignedDuration },
    #[display("0 jobs running or waiting; runners are made on demand.")]
    ScaledToZero,
    #[display("Its runners cannot all be listed; {_0}.")]
    RunnersUnread(JobLoad),
    #[display("Its runners cannot all be listed, but it has at least {seen}; {load}.")]
    RunnersSeen { seen: u64, load: JobLoad },
    #[display(
        "{}, and {} busy. There may be more, since its runners cannot all be listed.",
        queue(*waiting),
        if *seen == 1 { "the 1 runner seen in its jobs is".to_owned() } else { format!("all {seen} runners seen in its jobs are") }
    )]
    SeenRunnersBusy { seen: u64, waiting: u64 },
    #[display("{}. {group}", queue(*waiting))]
    ShutOut { waiting: u64, group: ShutOut<'a> },
    #[display("{}. {}", queue(*waiting), Obstacle::RunnersGone(labels))]
    RunnersGone { waiting: u64, labels: &'a BTreeSet<String> },
    #[display("The runners that ran its jobs are not listed now. They may be made on demand.")]
    NoneLeft,
    #[display("0 of {} online, with {}.", count(*total, "runner"), queue(*waiting))]
    Offline { total: u64, waiting: u64 },
    #[display("0 of its {} registered, with {}.", count(*named, "named runner"), queue(*waiting))]
    Unregistered { named: u64, waiting: u64 },
    #[display("{} for runners that are offline; the {online} online lack their labels.", queue(*waiting))]
    SuitableOffline { online: u64, waiting: u64 },
    #[display("{}. {unmatched}", queue(*waiting))]
    NoRunner { waiting: u64, unmatched: NoRunner<'a> },
    #[display("{}. No runner that could be listed has the labels {}.", queue(*waiting), label_list(labels))]
    NoRunnerRead { waiting: u64, labels: &'a BTreeSet<String> },
    #[display("0 runners are listed for it.")]
    Empty,
    #[display(
        "{} idle beside {} for up to {}. {cause}",
        count(*idle, "runner"),
        queue(*passed_over),
        duration(*longest)
    )]
    IdleWithQueue { idle: u64, passed_over: u64, longest: SignedDuration, cause: IdleCause },
    #[display(
        "{} and {outside}.{}",
        queue(*waiting),
        unless_zero(" The ", *idle, " idle cannot take them all.")
    )]
    Saturated { waiting: u64, idle: u64, outside: BusyOutside, mostly_outside: bool },
    #[display("{busy} of {} busy, but the queue was not read whole{scopes}.", count(*online, "online runner"))]
    QueueUnread { busy: u64, online: u64, scopes: Scopes<'a> },
    #[display(
        "{} running, but GitHub calls {} busy. Jobs and runners are read moments apart; ask again.",
        count(*running, "job"),
        count(*reported, "runner")
    )]
    Skew { running: u64, reported: u64 },
    #[display("{_0}.")]
    BusyElsewhere(BusyOutside),
    #[display("{idle} of {} idle; {load}.", count(*online, "online runner"))]
    Healthy { idle: u64, online: u64, load: JobLoad },
}

impl From<Diagnosis<'_>> for Reason {
    fn from(diagnosis: Diagnosis) -> Self {
        use Diagnosis as D;
        let code = match diagnosis {
            D::Hosted(_) => Code::Hosted,
            D::Scaling { .. } => Code::Scaling,
            D::ScaledToZero => Code::ScaledToZero,
            D::RunnersUnread(_)
            | D::RunnersSeen { .. }
            | D::RunnersGone { .. }
            | D::NoneLeft
            | D::NoRunnerRead { .. }
            | D::QueueUnread { .. } => Code::Unknown,
            D::Offline { .. } | D::Unregistered { .. } | D::SuitableOffline { .. } => Code::Down,
            D::NoRunner { .. } | D::ShutOut { .. } | D::Empty => Code::NoRunner,
            D::IdleWithQueue { .. } => Code::IdleWithQueue,
            D::Saturated { mostly_outside: true, .. } | D::BusyElsewhere(_) => Code::BusyElsewhere,
            D::Saturated { .. } | D::SeenRunnersBusy { .. } => Code::Saturated,
            D::Skew { .. } => Code::Skew,
            D::Healthy { .. } => Code::Healthy,
        };
        Self::new(code, diagnosis.to_string())
    }
}

/// A pool's own jobs, counted.
#[derive(Debug, Clone, Copy, Display)]
#[display("{} running and {waiting} waiting", count(*running, "job"))]
pub(crate) struct JobLoad {
    pub running: u64,
    pub waiting: u64,
}

/// A pool's busy runners, and how many of them have no job of that pool.
#[derive(Debug, Clone, Copy, Display)]
#[display(
    "{busy} of {} busy{}{}",
    count(*online, "online runner"),
    unless_zero("; ", *other_pools, " with other pools' jobs"),
    unless_zero("; ", *unexplained, match queue_unread {
        true => " with a job that was not read",
        false => " with another repository's job, or stuck",
    })
)]
pub(crate) struct BusyOutside {
    pub busy: u64,
    pub online: u64,
    pub other_pools: u64,
    /// With no job that was read.
    pub unexplained: u64,
    /// Jobs that could take the pool's runners were not all read.
    pub queue_unread: bool,
}

fn queue(waiting: u64) -> String {
    format!("{} waiting", count(waiting, "job"))
}
