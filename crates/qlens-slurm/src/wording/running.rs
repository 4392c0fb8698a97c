//! What there is to say of a job that runs.

use derive_more::Display;
use jiff::SignedDuration;
use qlens_model::words::{duration, list};
use qlens_model::{Code, Reason};

use crate::limit::Limit;
use crate::preempt_mode::PreemptMode;

#[derive(Debug, Clone, Display)]
pub(crate) enum RunState {
    #[display("It is suspended: it keeps its memory and GPUs, and its time does not run.")]
    Suspended,
    #[display("It has ended, and its nodes are being cleaned up.")]
    Completing,
    #[display("It has been preempted, and stops within {}.", duration(*_0))]
    Preempted(SignedDuration),
    #[display("{limit}, and {} are spent. Slurm ends it in about {}, when the rest is.", qlens_model::words::grouped(limit.counted.unwrap_or(0)), duration(*left))]
    BudgetEnds { limit: Limit, left: SignedDuration },
    #[display("Jobs {} {} may preempt it{}, and it is then {}{}.", if *by_qos { "of QOS" } else { "in" }, list(by, 4),
        if exempt.is_positive() { format!(" in {} at the earliest", duration(*exempt)) } else { String::new() },
        effect(*mode), if grace.is_positive() { format!(" after {}", duration(*grace)) } else { String::new() })]
    Preemptible {
        by: Vec<String>,
        by_qos: bool,
        mode: PreemptMode,
        exempt: SignedDuration,
        grace: SignedDuration,
    },
}

pub(super) fn effect(mode: PreemptMode) -> &'static str {
    match mode {
        PreemptMode::Requeue => "requeued",
        PreemptMode::Cancel => "cancelled",
        PreemptMode::Suspend => "suspended",
    }
}

impl From<RunState> for Reason {
    fn from(state: RunState) -> Self {
        let code = match state {
            RunState::Suspended => Code::Suspended,
            RunState::Completing => Code::Completing,
            RunState::Preempted(_) => Code::Preempted,
            RunState::BudgetEnds { .. } => Code::Budget,
            RunState::Preemptible { .. } => Code::Preemptible,
        };
        Self::new(code, state.to_string())
    }
}
