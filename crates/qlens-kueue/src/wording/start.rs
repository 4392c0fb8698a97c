//! What a start waits for, where it has no time. The words follow "It starts".

use std::rc::Rc;

use derive_more::Display;
use jiff::SignedDuration;
use qlens_model::Awaited;
use qlens_model::words::{count, duration, grouped, list};

use super::listed;

/// Stands for the name of an arrival, which has none.
pub(crate) const LATER_WORKLOAD: &str = "a later workload";

#[derive(Debug, Clone, PartialEq, Display)]
pub(crate) enum Condition {
    #[display("after {}", listed(_0, _0.len()))]
    Actions(Vec<Action>),
    #[display("once {_0}, which blocks the queue, is changed or removed")]
    HeadRemoved(String),
    #[display("after the workloads that it preempted have stopped")]
    VictimsStopped,
    #[display("after it gets quota in {} and passes admission check {}", duration(*wait), list(checks, 3))]
    QuotaThenChecks { wait: SignedDuration, checks: Vec<String> },
    /// `holders` have quota and no known end. `ends` of them, and of those admitted after them, must end.
    #[display("{}{}", after_ends(*ends, holders), then_checks(checks))]
    Ends { ends: u64, holders: Rc<[String]>, checks: Vec<String> },
}

/// Something that a person or a controller has to do.
#[derive(Debug, Clone, PartialEq, Display)]
pub(crate) enum Action {
    #[display("it is reactivated")]
    Reactivate,
    #[display("{_0} lifts its gate")]
    LiftGate(String),
    #[display("LocalQueue {_0} is resumed")]
    ResumeLocalQueue(String),
    #[display("ClusterQueue {_0} admits workloads again")]
    ResumeQueue(String),
    #[display("its owner releases it")]
    Release,
    #[display("its failed pods are replaced")]
    ReplacePods,
    #[display("nodes with room for it are in service")]
    ProvideNodes,
    #[display("its pods leave Pending")]
    StartPods,
    #[display("Kueue admits it")]
    Admit,
    #[display("it passes admission check {}", list(_0, 4))]
    PassChecks(Vec<String>),
}

impl From<Condition> for Awaited {
    fn from(condition: Condition) -> Self {
        let text = condition.to_string();
        match condition {
            Condition::VictimsStopped => Self::Jobs(text),
            Condition::Ends { checks, .. } if checks.is_empty() => Self::Jobs(text),
            _ => Self::Action(text),
        }
    }
}

fn after_ends(ends: u64, names: &[String]) -> String {
    let (holders, listed) = (names.len() as u64, list(names, 3));
    let (all, needed) = (grouped(holders), grouped(ends));
    let later = || count(ends - holders, "workload");
    match holders {
        1 if ends == 1 => format!("after {listed} ends"),
        1 => format!("after {listed} ends, and then {} now waiting", later()),
        _ if ends < holders => {
            format!("after {needed} of these {all} end, if the oldest end first: {listed}")
        }
        _ if ends == holders => format!("after these {all} end: {listed}"),
        _ => format!("after these {all} end, and then {} now waiting: {listed}", later()),
    }
}

fn then_checks(checks: &[String]) -> String {
    match checks {
        [] => String::new(),
        _ => format!("; then it must pass admission check {}", list(checks, 3)),
    }
}
