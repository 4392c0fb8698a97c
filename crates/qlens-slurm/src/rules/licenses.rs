//! A job's `Licenses`, such as `matlab:2,ansys`.

use crate::cluster::Job;

fn listed(list: &str) -> impl Iterator<Item = (&str, u64)> {
    list.split([',', ';']).filter(|entry| !entry.is_empty()).map(|entry| {
        entry.split_once([':', '*']).map_or((entry, 1), |(name, count)| (name, count.parse().unwrap_or(1)))
    })
}

/// How many of each it needs.
pub(super) fn asked(job: &Job) -> impl Iterator<Item = (&str, u64)> {
    listed(job.request.shape.licenses.as_deref().unwrap_or_default())
}

pub(super) fn count_in(list: &str, name: &str) -> u64 {
    listed(list).filter(|(own, _)| *own == name).fold(0, |sum, (_, count)| sum.saturating_add(count))
}

pub(super) fn held_by(job: &Job, name: &str) -> u64 {
    count_in(job.request.shape.licenses.as_deref().unwrap_or_default(), name)
}
