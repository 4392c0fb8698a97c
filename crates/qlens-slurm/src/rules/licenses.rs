//! A job's `Licenses`, such as `matlab:2,ansys`.

use crate::cluster::Job;

/// How many of each it needs.
pub(super) fn asked(job: &Job) -> impl Iterator<Item = (&str, u64)> {
    let entries = job.request.shape.licenses.iter().flat_map(|list| list.split([',', ';']));
    entries.filter(|entry| !entry.is_empty()).map(|entry| {
        entry.split_once([':', '*']).map_or((entry, 1), |(name, count)| (name, count.parse().unwrap_or(1)))
    })
}

pub(super) fn held_by(job: &Job, name: &str) -> u64 {
    asked(job).filter(|(own, _)| *own == name).fold(0, |sum, (_, count)| sum.saturating_add(count))
}
