//! The order of each queue's pending workloads: Kueue's own where it told us, else by its rules.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use qlens_model::{Basis, Visibility};

use crate::Settings;
use crate::cluster::{AdmissionState, Cluster, WorkloadInfo};
use crate::objects::{LocalQueue, Workload};
use crate::wording::Caveat;

/// Sorts as Kueue does inside one ClusterQueue.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    /// The bits of a float that is not negative, which sort as it does.
    pub(crate) usage: u64,
    sticky: Reverse<bool>,
    pub(crate) priority: Reverse<i64>,
    pub(crate) queued_at: Option<Timestamp>,
    pub(crate) uid: Option<String>,
}

impl Rank {
    pub(crate) fn of(cluster: &Cluster, WorkloadInfo { workload, queue, .. }: &WorkloadInfo) -> Self {
        let (queue, settings) = (queue.map(|queue| &cluster.queues[queue].object), &cluster.settings);
        let local = queue.filter(|queue| queue.orders_by_usage()).and_then(|_| cluster.local_queue(workload));
        Self {
            usage: local.map_or(0, |local| recent_usage(local, settings).to_bits()),
            sticky: Reverse(workload.is_preempting() && !queue.is_some_and(|queue| queue.is_strict())),
            priority: Reverse(priority(workload, settings)),
            queued_at: queued_at(workload, settings),
            uid: workload.metadata.uid.clone(),
        }
    }
}

pub(crate) fn priority(workload: &Workload, settings: &Settings) -> i64 {
    let boost = workload.metadata.annotations.priority_boost.as_ref().filter(|_| settings.priority_boost);
    workload.spec.priority.saturating_add(boost.and_then(|boost| boost.parse().ok()).unwrap_or(0))
}

/// Two kinds of eviction send a workload to the back. Preemption keeps its place.
fn queued_at(workload: &Workload, settings: &Settings) -> Option<Timestamp> {
    let sent_back = workload.that_is("Evicted").filter(|eviction| match eviction.reason.as_str() {
        "PodsReadyTimeout" => !settings.requeue_by_creation,
        reason => reason == "AdmissionCheck",
    });
    sent_back.and_then(|eviction| eviction.last_transition_time).or(workload.metadata.creation_timestamp)
}

/// The key of admission fair sharing: lower goes first, and weight 0 last.
pub(crate) fn recent_usage(local: &LocalQueue, settings: &Settings) -> f64 {
    let status =
        local.status.fair_sharing.as_ref().and_then(|status| status.admission_fair_sharing_status.as_ref());
    let weight_of = |resource| settings.resource_weights.as_ref()?.get(resource).copied();
    let consumed = status.into_iter().flat_map(|status| &status.consumed_resources);
    let sum =
        consumed.fold(0.0, |sum, (resource, used)| sum + weight_of(resource).unwrap_or(1.0) * used.to_f64());
    match local.spec.fair_sharing.weight() {
        0.0 => f64::INFINITY,
        weight => sum / weight,
    }
}

/// Fills in [`Cluster::pending`] and each workload's positions. `hides_pending` is by queue.
pub(crate) fn sort_pending(cluster: &mut Cluster, hides_pending: &[bool]) {
    let mut pending: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (index, info) in cluster.workloads.iter().enumerate() {
        if info.state == AdmissionState::Pending {
            pending.entry(info.pool.clone()).or_default().push(index);
        }
    }
    let (mut by_usage, mut lacks_positions) = (Vec::new(), false);
    for (pool, line) in &mut pending {
        let queue = cluster.queue_named(pool);
        let sees_all =
            queue.map_or(cluster.inventory.seen.workloads == Visibility::All, |queue| !hides_pending[queue]);
        line.sort_by_cached_key(|index| Rank::of(cluster, &cluster.workloads[*index]));
        number(cluster, line, sees_all);
        let positions = || line.iter().map(|index| cluster.workloads[*index].position);
        lacks_positions |= positions().any(|position| position.is_none());
        if queue.is_some_and(|queue| cluster.queues[queue].object.orders_by_usage())
            && positions().flatten().any(|(_, basis)| basis == Basis::Derived)
        {
            by_usage.push(pool.clone());
        }
    }
    cluster.pending = pending;
    if !by_usage.is_empty() && cluster.settings.resource_weights.is_none() {
        cluster.inventory.notes.push(Caveat::OrderNeedsWeights(by_usage));
    }
    cluster.inventory.notes.extend(lacks_positions.then_some(Caveat::LocalPositionsOnly));
}

/// Gives a line that is sorted by the rules its positions, and sorts it by those.
fn number(Cluster { inventory, workloads, .. }: &mut Cluster, line: &mut [usize], sees_all: bool) {
    let told: Vec<Option<(u64, u64)>> = (line.iter())
        .map(|index| inventory.pending.get(&workloads[*index].workload.metadata.id()))
        .map(|told| told.map(|told| (told.position_in_cluster_queue, told.position_in_local_queue)))
        .map(|told| told.map(|(overall, local)| (u64::from(overall) + 1, u64::from(local) + 1)))
        .collect();
    let taken: HashSet<u64> = told.iter().flatten().map(|told| told.0).collect();
    // Kueue's list can be cut, or a moment apart from the objects. Where the rules give its
    // order and the objects leave no gap in it, they also place the workloads that it lacks.
    let rules_hold = sees_all
        && told.contains(&None)
        && told.iter().flatten().is_sorted()
        && taken.iter().all(|position| *position <= line.len() as u64);
    let mut vacant = (1..).filter(|position| !taken.contains(position));
    for (derived, (index, told)) in (1..).zip(line.iter().zip(&told)) {
        let info = &mut workloads[*index];
        (info.position, info.local_position) = match *told {
            Some((overall, local)) if !rules_hold || overall == derived => {
                (Some((overall, Basis::Scheduler)), Some(local))
            }
            _ if rules_hold => (Some((derived, Basis::Derived)), None),
            _ if sees_all => (vacant.next().map(|position| (position, Basis::Derived)), None),
            _ => (None, None),
        };
    }
    line.sort_by_key(|index| workloads[*index].position.map_or(u64::MAX, |(position, _)| position));
    let mut counts: HashMap<String, u64> = HashMap::new();
    for index in line {
        let info = &mut workloads[*index];
        let count = counts.entry(info.workload.local_queue_id()).or_default();
        *count += 1;
        info.local_position.get_or_insert(*count);
    }
}
