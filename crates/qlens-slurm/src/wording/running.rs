//! What there is to say of a job that runs.

use derive_more::Display;
use jiff::SignedDuration;
use qlens_model::words::{duration, grouped, list};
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
    #[display("Slurm ends it in about {}: {_0}", duration(*_1))]
    EndsEarly(EarlyEnd, SignedDuration),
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

/// What ends a job before its time limit.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub(crate) enum EarlyEnd {
    #[display("its budget is then spent. {_0}, and {} are gone.", grouped(_0.counted.unwrap_or(0)))]
    Budget(Limit),
    #[display("its reservation, {_0}, is then over.")]
    Reservation(String),
}

impl EarlyEnd {
    pub(super) fn code(&self) -> Code {
        match self {
            Self::Budget(_) => Code::Budget,
            Self::Reservation(_) => Code::Reservation,
        }
    }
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
            RunState::EndsEarly(ref cause, _) => cause.code(),
            RunState::Preemptible { .. } => Code::Preemptible,
        };
        Self::new(code, state.to_string())
    }
}
