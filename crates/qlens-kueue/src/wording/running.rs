//! What is said of a workload that holds quota, and may lose it.

use derive_more::Display;
use qlens_model::words::list;
use qlens_model::{Code, Reason};

use crate::quantity::{Amount, phrase};

#[derive(Debug, Display)]
#[display("{queue} has borrowed {} in {}, which {} may take back by evicting it{}.",
    phrase(resource, *borrowed), flavor, list(takers, 3),
    if *needs_priority { " for a workload of higher priority" } else { "" })]
pub(crate) struct Reclaimable {
    pub(crate) queue: String,
    pub(crate) flavor: String,
    pub(crate) resource: String,
    pub(crate) borrowed: Amount,
    pub(crate) takers: Vec<String>,
    pub(crate) needs_priority: bool,
}

impl From<Reclaimable> for Reason {
    fn from(reclaimable: Reclaimable) -> Self {
        Self::new(Code::Preemptible, reclaimable.to_string())
    }
}

#[derive(Debug, Display)]
#[display(
    "It is being evicted to make room for {preemptor} in {queue}, and holds its quota until its pods stop."
)]
pub(crate) struct BeingPreempted {
    pub(crate) preemptor: String,
    pub(crate) queue: String,
}

impl From<BeingPreempted> for Reason {
    fn from(eviction: BeingPreempted) -> Self {
        Self::new(Code::Evicted, eviction.to_string())
    }
}
