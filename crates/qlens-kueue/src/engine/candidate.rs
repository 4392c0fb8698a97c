//! A workload as the engine sees it, before and after it gets quota.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::cluster::{AdmissionState, Cluster, WorkloadInfo};
use crate::order::Rank;
use crate::request::{Charges, QuotaRequest};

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
    pub(super) run_time: Option<SignedDuration>,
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
            run_time: None,
            is_preempting: info.workload.is_preempting(),
            copies: 1,
        }
    }

    pub(super) fn insert_into(self, line: &mut Vec<Self>) {
        line.insert(line.partition_point(|other| other.rank <= self.rank), self);
    }
}

/// The quota that a workload holds.
pub(super) struct QuotaReservation {
    pub(super) id: usize,
    pub(super) queue: usize,
    /// For all its `copies`.
    pub(super) charges: Charges,
    pub(super) copies: u64,
}
