//! The state of a pool, and what stands out in a logged scheduling cycle.

use derive_more::Display;
use qlens_model::words::count;
use qlens_model::{Code, Reason, Unit};

use super::obstacle::Obstacle;

/// What a pool's counts alone would get wrong.
#[derive(Debug, Display)]
pub(crate) enum Diagnosis {
    #[display("These workloads name a LocalQueue that does not exist.")]
    NoLocalQueue,
    #[display("ClusterQueue {_0} does not exist.")]
    NoClusterQueue(String),
    #[display("Its ClusterQueue was not read, so its quota is unknown.")]
    Unread,
    #[display("Kueue's controller does not answer, so it may admit nothing.")]
    ControllerSilent,
    Down(Obstacle),
    #[display("It has no quota of its own, and can borrow {}.", count(*_0, _1.noun()))]
    OnlyBorrows(u64, Unit),
    #[display("It has no quota of its own, and nothing is left to borrow.")]
    NothingToBorrow,
    #[display("Other queues have borrowed {} of its quota.", count(*_0, _1.noun()))]
    Lent(u64, Unit),
    #[display("It has room for {}, but admits in order and {head} does not fit.", count(*free, unit.noun()))]
    HeadBlocks {
        free: u64,
        unit: Unit,
        head: String,
    },
    #[display("It has room for {}, but no waiting workload can use that.", count(*_0, _1.noun()))]
    Fragmented(u64, Unit),
}

impl From<Diagnosis> for Reason {
    fn from(diagnosis: Diagnosis) -> Self {
        let code = match diagnosis {
            Diagnosis::NoLocalQueue | Diagnosis::NoClusterQueue(_) => Code::Missing,
            Diagnosis::Unread | Diagnosis::ControllerSilent => Code::Unknown,
            Diagnosis::Down(_) => Code::Down,
            Diagnosis::OnlyBorrows(..) => Code::Healthy,
            Diagnosis::NothingToBorrow => Code::Saturated,
            Diagnosis::Lent(..) => Code::BusyElsewhere,
            Diagnosis::HeadBlocks { .. } => Code::HeadBlocks,
            Diagnosis::Fragmented(..) => Code::Fragmented,
        };
        Self::new(code, diagnosis.to_string())
    }
}

/// Each has the name and the share of the winner, and then those of a rival.
#[derive(Debug, Display)]
pub(crate) enum CycleFlag<'a> {
    #[display("{_0} ({_1}) and {_2} ({_3}) both round to {}.", _1.ceil())]
    NearTie(&'a str, f64, &'a str, f64),
    #[display("{_0} won with {} although {_2} had {}; one that need not borrow what it asks for goes first.",
        share(*_1), share(*_3))]
    Unexplained(&'a str, f64, &'a str, f64),
    #[display("{_0} and {_2} both had {}, so the shares did not decide.", share(*_1))]
    Tie(&'a str, f64, &'a str),
}

impl From<CycleFlag<'_>> for Reason {
    fn from(flag: CycleFlag) -> Self {
        let code = match flag {
            CycleFlag::NearTie(..) => Code::NearTie,
            CycleFlag::Unexplained(..) => Code::Unexplained,
            CycleFlag::Tie(..) => Code::Tie,
        };
        Self::new(code, flag.to_string())
    }
}

/// The fair-sharing strategy that allowed a preemption, with the preemptor's share and the target's.
#[derive(Debug, Clone, Copy, Display)]
pub(crate) enum PreemptionRule {
    #[display("The preemptor's new share, {}, is at most the target's share without it, {}.", share(*_0), share(*_1))]
    AtMostFinalShare(f64, f64),
    #[display("The preemptor's new share, {}, is below the target's present share, {}.", share(*_0), share(*_1))]
    BelowInitialShare(f64, f64),
}

fn share(share: f64) -> String {
    if share.is_finite() { share.to_string() } else { "unbounded".into() }
}
