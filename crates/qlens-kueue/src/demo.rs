//! Four teams that share a cohort's GPUs, restaged from a real Kueue by `lab/demo`.

use qlens_model::{Body, Capture};

pub(crate) fn capture() -> Capture {
    qlens_model::built_in_snapshot!(
        "../demo/": "clusterqueues.json.gz", "cohorts.json.gz", "localqueues.json.gz", "resourceflavors.json.gz",
        "workloads.json.gz", "configmaps.json.gz"
    )
}

/// The controller's log of the cycles that led to the demo's state.
pub fn demo_log() -> Body {
    include_bytes!("../demo/scheduler.log.gz").as_slice().into()
}
