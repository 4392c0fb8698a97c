//! A recording of a real Kueue: nine queues, most of which borrow from one cohort.

use jiff::Timestamp;
use qlens_model::{Capture, Reply};

use crate::KIND;
use crate::objects::GROUP;

/// 2026-12-25T11:50:33Z.
const RECORDED_AT: Timestamp = Timestamp::constant(1_798_199_433, 0);

const LISTS: [(&str, &str); 5] = [
    ("clusterqueues", include_str!("../demo/clusterqueues.json")),
    ("cohorts", include_str!("../demo/cohorts.json")),
    ("localqueues", include_str!("../demo/localqueues.json")),
    ("resourceflavors", include_str!("../demo/resourceflavors.json")),
    ("workloads", include_str!("../demo/workloads.json")),
];

pub(crate) fn capture() -> Capture {
    let reply = |(plural, body): (&str, &str)| {
        Reply::to_get(format!("{plural}.json"), format!("/apis/{GROUP}/v1beta2/{plural}"), body.as_bytes())
    };
    Capture {
        user: Some("team-half".into()),
        replies: LISTS.map(reply).into(),
        ..Capture::new(KIND, "demo-kueue", RECORDED_AT)
    }
}
