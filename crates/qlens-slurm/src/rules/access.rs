//! What decides, besides its size, which nodes a job may use.

use smallvec::SmallVec;

use super::submitter::Submitter;
use crate::cluster::{Cluster, Job, Partition};

/// The partition and reservations are indexes into the cluster's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct NodeAccess {
    pub partition: Option<usize>,
    /// The one that it names.
    pub reservation: Option<usize>,
    /// The magnetic ones that draw it in, if it names none.
    pub magnetic: SmallVec<[usize; 2]>,
}

impl NodeAccess {
    pub(super) fn new(
        cluster: &Cluster,
        partition: Option<&Partition>,
        submitter: Submitter,
        reservation: Option<usize>,
    ) -> Self {
        let attracts = |index: &usize| {
            let magnet = &cluster.reservations[*index];
            reservation.is_none() && magnet.is_magnetic && submitter.may_use(cluster, magnet)
        };
        let magnetic = (0..cluster.reservations.len()).filter(attracts).collect();
        Self { partition: partition.map(|partition| partition.index), reservation, magnetic }
    }

    pub(super) fn may_enter(&self, reservation: usize) -> bool {
        self.reservation == Some(reservation) || self.magnetic.contains(&reservation)
    }

    /// Whether the node is within the reservation that confines the job, if one does.
    pub(super) fn reaches(&self, cluster: &Cluster, node: usize) -> bool {
        let own = self.reservation.map(|own| &cluster.reservations[own]);
        own.is_none_or(|own| own.is_flexible || own.nodes.is_empty() || own.nodes.contains_key(&node))
    }
}

/// Whose job it is, for `--exclusive=user` and `ExclusiveUser`.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct NodeUser<'a> {
    pub name: Option<&'a str>,
    pub is_exclusive: bool,
}

impl<'a> NodeUser<'a> {
    pub(super) fn of(job: &'a Job, partition: Option<&Partition>) -> Self {
        let is_exclusive =
            job.request.shuts_out_others || partition.is_some_and(|partition| partition.keeps_users_apart);
        Self { name: job.user.as_deref(), is_exclusive }
    }
}
