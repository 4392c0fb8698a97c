//! Who may preempt whom, and to what effect (preempt.c, and its `partition_prio` and `qos` plugins).

use jiff::SignedDuration;

use crate::cluster::{Cluster, Job, Partition};
use crate::preempt_mode::PreemptMode;
use crate::wording::RunState;

/// What decides whom a job may preempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Preemptor<'a> {
    /// Those of a lower tier than this.
    Tier(u64),
    /// Those of the QOS that its own lists.
    Qos(&'a str, &'a [String]),
}

impl<'a> Preemptor<'a> {
    pub(super) fn new(cluster: &'a Cluster, qos: Option<&'a str>, partition: &Partition) -> Option<Self> {
        match cluster.config.as_ref().filter(|config| config.preempts)?.preempts_by_qos {
            true => Some(Self::Qos(qos?, cluster.victims_of(qos?).filter(|victims| !victims.is_empty())?)),
            false => Some(Self::Tier(partition.tier)),
        }
    }

    pub(super) fn may_preempt(self, job: &Job, partition: &Partition) -> bool {
        match self {
            Self::Tier(tier) => partition.tier < tier,
            Self::Qos(own, victims) => {
                job.qos.as_ref().is_some_and(|qos| qos != own && victims.contains(qos))
            }
        }
    }
}

/// How a job is preempted. All of it is the preemptee's own.
#[derive(Debug, Clone, Copy)]
pub(super) struct PreemptionTerms {
    pub mode: PreemptMode,
    pub grace_s: i64,
    /// It is spared until it has run so long.
    pub exempt_s: i64,
    /// The lowest is preempted first.
    pub priority: u64,
}

impl PreemptionTerms {
    /// `None` for a job that is never preempted.
    pub(super) fn of(cluster: &Cluster, job: &Job, partition: &Partition) -> Option<Self> {
        let config = cluster.config.as_ref().filter(|config| config.preempts && !job.is_completing())?;
        let qos = cluster.qos(job.qos.as_deref());
        let (mode, grace_s, priority) = match config.preempts_by_qos {
            true => (qos?.preempt_mode.or(config.preempt_mode)?, qos?.grace_s, qos?.priority.unwrap_or(0)),
            false => (partition.preempt_mode?, partition.grace_s, partition.tier),
        };
        let exempt =
            [cluster.qos(partition.qos.as_deref()), qos].into_iter().find_map(|qos| qos?.preempt_exempt_s);
        Some(match mode {
            PreemptMode::Suspend => Self { mode, grace_s: 0, exempt_s: 0, priority },
            _ => Self {
                mode: if job.is_never_requeued { PreemptMode::Cancel } else { mode },
                grace_s,
                exempt_s: exempt.unwrap_or(config.preempt_exempt_s),
                priority,
            },
        })
    }
}

/// For a job that others may preempt when it runs.
pub(super) fn exposure(cluster: &Cluster, job: &Job) -> Option<RunState> {
    let partition = cluster.partition_of(job)?;
    let PreemptionTerms { mode, grace_s, exempt_s, .. } =
        PreemptionTerms::of(cluster, job, partition).filter(|_| !job.is_preempted)?;
    let by_qos = cluster.config.as_ref()?.preempts_by_qos;
    let preempts = |qos, theirs| {
        Preemptor::new(cluster, qos, theirs).is_some_and(|them| them.may_preempt(job, partition))
    };
    let by: Vec<String> = if by_qos {
        cluster
            .accounting
            .as_ref()?
            .qos
            .keys()
            .filter(|qos| preempts(Some(qos), partition))
            .cloned()
            .collect()
    } else {
        let nodes = if job.nodes.is_empty() { partition.nodes.clone() } else { cluster.nodes_in(&job.nodes) };
        let shares_a_node =
            |other: &&Partition| nodes.iter().any(|node| other.nodes.binary_search(node).is_ok());
        cluster
            .partitions
            .iter()
            .filter(|other| preempts(None, other))
            .filter(shares_a_node)
            .map(|other| other.name.clone())
            .collect()
    };
    let [exempt, grace] = [exempt_s, grace_s].map(SignedDuration::from_secs);
    let exempt = exempt - job.start.map_or(SignedDuration::ZERO, |start| cluster.now.duration_since(start));
    (!by.is_empty()).then_some(RunState::Preemptible { by, by_qos, mode, exempt, grace })
}
