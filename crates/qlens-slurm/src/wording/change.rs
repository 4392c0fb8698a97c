use derive_more::Display;
use jiff::SignedDuration;
use qlens_model::AdviceKind;
use qlens_model::words::{count, duration, memory};

use super::running::effect;
use crate::preempt_mode::PreemptMode;

/// What a job's owner could do.
#[derive(Debug, Clone, Display)]
pub(crate) enum Change {
    #[display("Release it.")]
    Release,
    #[display("Drop the dependency.")]
    NoDependency,
    #[display("Let it start from now on.")]
    NoBeginTime,
    #[display("Set a time limit of {}, not {}.", duration(*new), old.map_or("none".into(), duration))]
    TimeLimit { new: SignedDuration, old: Option<SignedDuration> },
    #[display("Ask for {}{}, not {old}.", count(*new, "GPU"), if *on_each_node { " on each node" } else { "" })]
    Gpus { new: u64, old: u64, on_each_node: bool },
    #[display("Use {new} GPUs, not {old}{}.", if *is_new_job { ", in a new job with any arguments that its script takes, and cancel this one" } else { "" })]
    Model { new: String, old: String, is_new_job: bool },
    #[display("Ask for {} a task, not {old}.", count(*new, "CPU"))]
    Cpus { new: u64, old: u64 },
    #[display("Ask for {} of memory{}, not {}.", memory(*new), if *per_cpu { " a CPU" } else { "" }, memory(*old))]
    Memory { new: u64, old: u64, per_cpu: bool },
    #[display("Take any node, not only {_0}.")]
    AnyNode(String),
    #[display("Move it to {_0}.")]
    Partition(String),
    #[display("Use QOS {new}, not {old}.")]
    Qos { new: String, old: String },
    #[display("Charge it to account {new}, not {old}.")]
    Account { new: String, old: String },
    #[display("Drop its nice of {_0}.")]
    NoNice(i64),
    #[display("Run {new} at once, not {old}.")]
    Throttle { new: u64, old: u64 },
}

impl Change {
    pub(crate) fn kind(&self) -> AdviceKind {
        match self {
            Self::Release | Self::NoDependency | Self::NoBeginTime => AdviceKind::Release,
            Self::TimeLimit { .. } => AdviceKind::TimeLimit,
            Self::Gpus { .. } | Self::Cpus { .. } | Self::Memory { .. } => AdviceKind::Size,
            Self::Model { .. } | Self::AnyNode(_) => AdviceKind::Hardware,
            Self::Partition(_) => AdviceKind::Pool,
            Self::Qos { .. } => AdviceKind::Qos,
            Self::Account { .. } => AdviceKind::Account,
            Self::NoNice(_) => AdviceKind::Nice,
            Self::Throttle { .. } => AdviceKind::Throttle,
        }
    }
}

/// What comes with a change.
#[derive(Debug, Clone, Copy, Display)]
pub(crate) enum Cost {
    #[display("It can then be preempted, and {}.", effect(*_0))]
    Preemptible(PreemptMode),
    #[display("It is then charged {}.", if _0.is_finite() { format!("{} times as much", (_0 * 10.0).round() / 10.0) } else { "for".into() })]
    Charged(f64),
}
