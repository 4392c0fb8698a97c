//! Why a start is not a time.

use std::rc::Rc;

use derive_more::Display;
use jiff::SignedDuration;
use qlens_model::Awaited;
use qlens_model::words::{count, grouped, list};

use super::obstacle::{Obstacle, Shortage, StatusReason};
use super::phrases::Scopes;

pub(crate) type Start<'a> = qlens_model::Start<Condition<'a>, Obstacle<'a>, Gap<'a>>;

/// What must happen before a job starts. The runners' names are shared by all the jobs that wait for them.
#[derive(Debug, Clone, Display)]
pub(crate) enum Condition<'a> {
    /// It is a range where jobs ahead could go to other runners.
    #[display("after {} on {}", jobs_end(*least, *most), these(runners))]
    JobsEnd { least: u64, most: u64, runners: Rc<[&'a str]> },
    #[display("after the job that holds its place ends")]
    Concurrency,
    #[display("after its approval or wait timer")]
    Approval,
    #[display("once an offline runner comes back: {}", list(_0, 3))]
    RunnerReturns(Rc<[&'a str]>),
    #[display("when the idle runner {_0} takes it")]
    IdleRunnerTakesIt(&'a str),
}

impl From<Condition<'_>> for Awaited {
    fn from(condition: Condition) -> Self {
        let text = condition.to_string();
        match condition {
            Condition::JobsEnd { .. } | Condition::Concurrency => Self::Jobs(text),
            Condition::Approval | Condition::RunnerReturns(_) | Condition::IdleRunnerTakesIt(_) => {
                Self::Action(text)
            }
        }
    }
}

fn jobs_end(least: u64, most: u64) -> String {
    let from = if least < most { format!("{} to ", grouped(least)) } else { String::new() };
    format!("{from}{} {}", count(most, "job"), if most == 1 { "ends" } else { "end" })
}

fn these(runners: &[&str]) -> String {
    match runners {
        [runner] => (*runner).to_owned(),
        _ => format!("these {} runners: {}", runners.len(), list(runners, 3)),
    }
}

/// What would have to be known in order to give a start.
#[derive(Debug, Clone, Display)]
pub(crate) enum Gap<'a> {
    #[display("GitHub does not show the capacity of its own runners")]
    Hosted,
    #[display("its runners are made on demand, to a limit that GitHub does not show")]
    Autoscaled,
    #[display("its runners cannot all be listed{_0}")]
    RunnersUnread(Scopes<'a>),
    #[display("the queue was not read whole{_0}")]
    QueueUnread(Scopes<'a>),
    #[display("no listed runner has its labels")]
    NoListedRunner,
    #[display("GitHub cancels a job after {} hours in the queue, before its turn", _0.as_hours())]
    CancelledFirst(SignedDuration),
    #[display("{}", Shortage::UnknownHardware)]
    Hardware,
    Status(&'a StatusReason),
}
