//! A job's `Licenses`, such as `matlab:2,ansys`.

use qlens_model::{Shape, words};

use crate::cluster::Job;

/// How many of each one copy needs.
pub(super) fn asked(shape: &Shape) -> impl Iterator<Item = (&str, u64)> {
    let entries = shape.licenses.iter().flat_map(|list| list.split([',', ';']));
    entries.filter(|entry| !entry.is_empty()).map(|entry| {
        entry.split_once([':', '*']).map_or((entry, 1), |(name, count)| (name, count.parse().unwrap_or(1)))
    })
}

pub(super) fn held_by(job: &Job, name: &str) -> u64 {
    asked(&job.request.shape)
        .filter(|(own, _)| *own == name)
        .fold(0, |sum, (_, count)| sum.saturating_add(count))
}

pub(super) fn worded(name: &str, count: u64) -> String {
    words::count(count, &format!("{name} licence"))
}
