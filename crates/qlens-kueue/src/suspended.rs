//! Suspended Jobs for which Kueue has made no Workload, and which so wait in no queue.

use std::collections::{BTreeMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use qlens_model::Visibility;

use crate::inventory::Inventory;
use crate::objects::Workload;
use crate::wording::Obstacle;

/// A Job that is newer than this may be about to get its Workload.
const WORKLOAD_DELAY: SignedDuration = SignedDuration::from_secs(60);

pub(crate) fn add_jobs_without_workloads(
    inventory: &mut Inventory,
    workloads: &mut BTreeMap<String, Workload>,
    now: Timestamp,
) {
    let mut jobs = std::mem::take(&mut inventory.suspended_jobs);
    if jobs.is_empty() || inventory.seen.workloads == Visibility::Nothing {
        return;
    }
    let owners = workloads.values().flat_map(|Workload { metadata, .. }| {
        let jobs = metadata.owner_references.iter().filter(|owner| owner.kind == "Job");
        jobs.map(|job| (metadata.namespace(), job.name.as_str()))
    });
    let owners: HashSet<(&str, &str)> = owners.collect();
    jobs.retain(|job| {
        job.needs_own_workload() && !owners.contains(&(job.metadata.namespace(), job.metadata.name.as_str()))
    });
    for job in jobs.into_iter().map(Workload::from) {
        let is_new = job.metadata.creation_timestamp.is_none_or(|at| now.duration_since(at) < WORKLOAD_DELAY);
        if !is_new || !matches!(cause(inventory, &job), Obstacle::NoWorkload { .. }) {
            workloads.entry(job.metadata.id()).or_insert(job);
        }
    }
}

/// Why the Job has no Workload.
pub(crate) fn cause(inventory: &Inventory, job: &Workload) -> Obstacle {
    let unread_class = job.priority_class().filter(|class| !inventory.priority_classes.contains_key(*class));
    match unread_class.map(str::to_owned) {
        _ if job.spec.queue_name.is_empty() => Obstacle::NoQueueLabel,
        Some(class) if inventory.seen.priority_classes => Obstacle::NoPriorityClass(class),
        unread_class => Obstacle::NoWorkload { unread_class },
    }
}
