//! A workload as the engine sees it, before and after it gets quota.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::cluster::{AdmissionState, Cluster, WorkloadInfo};
use crate::order::Rank;
use crate::request::{Charges, QuotaRequest};
use crate::topology::PlacedPods;

/// A workload that wants quota.
#[derive(Clone)]
pub(super) struct Candidate {
    /// Its index in the cluster's workloads, or a higher number for one that is not there.
    pub(super) id: usize,
    /// `None` for one that cannot be admitted. It still blocks a strict queue.
    pub(super) request: Option<Arc<QuotaRequest>>,
    pub(super) rank: Rank,
    /// When it becomes pending, if it is not yet.
    pub(super) joins: Option<Timestamp>,
    /// It holds quota at the start, and becomes pending only if it is evicted.
    pub(super) is_holding: bool,
    pub(super) run_time: Option<SignedDuration>,
    /// All its runs together may last this long.
    pub(super) time_limit: Option<SignedDuration>,
    pub(super) is_preempting: bool,
    /// How many alike stand at this rank, one behind the other.
    pub(super) copies: u64,
}

impl Candidate {
    pub(super) fn new(cluster: &Cluster, id: usize, info: &WorkloadInfo) -> Self {
        Self {
            id,
            request: info.request.clone(),
            rank: Rank::of(cluster, info),
            joins: if let AdmissionState::BackingOff(until) = info.state { Some(until) } else { None },
            is_holding: false,
            run_time: None,
            time_limit: info.workload.time_limit(),
            is_preempting: info.workload.is_preempting(),
            copies: 1,
        }
    }

    /// Equal for those that the scheduler cannot tell apart.
    pub(super) fn likeness(&self) -> Option<(u64, i64)> {
        Some((self.request.as_ref()?.hash, self.rank.priority.0))
    }

    /// Whether the plan owes it a start.
    pub(super) fn awaits_start(&self) -> bool {
        self.request.is_some() && !self.is_holding
    }

    /// Returns its place.
    pub(super) fn insert_into(self, line: &mut Vec<Self>) -> usize {
        let place = line.partition_point(|other| other.rank <= self.rank);
        line.insert(place, self);
        place
    }
}

/// The quota that a workload holds.
pub(super) struct QuotaReservation {
    pub(super) id: usize,
    pub(super) queue: usize,
    /// For all its `copies`.
    pub(super) charges: Charges,
    pub(super) placed: Vec<PlacedPods>,
    pub(super) copies: u64,
    pub(super) order: VictimOrder,
    pub(super) queued_at: Option<Timestamp>,
}

/// Within one queue, the least is preempted first (preemption/common/ordering.go, `CandidatesOrdering`).
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct VictimOrder {
    is_evicted: Reverse<bool>,
    /// Of its LocalQueue, under admission fair sharing.
    usage: Reverse<u64>,
    pub(super) priority: i64,
    pub(super) reserved_at: Reverse<Timestamp>,
    uid: Option<String>,
    /// Tells apart the copies of a workload, and its runs.
    serial: usize,
}

impl VictimOrder {
    pub(super) fn new(rank: &Rank, is_evicted: bool, reserved_at: Timestamp, serial: usize) -> Self {
        Self {
            is_evicted: Reverse(is_evicted),
            usage: Reverse(rank.usage),
            priority: rank.priority.0,
            reserved_at: Reverse(reserved_at),
            uid: rank.uid.clone(),
            serial,
        }
    }
}

impl QuotaReservation {
    pub(super) fn is_evicted(&self) -> bool {
        self.order.is_evicted.0
    }

    /// Its order beside a workload of another queue, where usage does not count.
    pub(super) fn across_queues(&self) -> impl Ord + Copy {
        (self.order.priority, self.order.reserved_at, &self.order.uid)
    }
}
