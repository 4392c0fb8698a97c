//! Changes to a waiting workload, each with the start that the engine then gives it.
//!
//! Kueue does not backfill, so a shorter time limit never helps and is not tried.

use std::collections::BTreeSet;

use qlens_model::{Advice, Awaited, Start, Trial};

use crate::cluster::{Cluster, WorkloadInfo};
use crate::engine::{AddedWorkload, Engine, NEW_WORKLOAD, SHARED_EFFORT};
use crate::objects::{Mismatch, Toleration, Workload};
use crate::quantity::{Amount, CPU, MEBIBYTE, MEMORY, Quantity};
use crate::wording::{Action, Change, Condition, Gap, Obstacle, PlannedStart};
use crate::{assemble, reasons, submission};

pub(super) fn advise(engine: &Engine, id: usize, present: PlannedStart) -> Vec<Advice> {
    let (cluster, info) = (engine.cluster, &engine.cluster.workloads[id]);
    if info.workload.is_only_job {
        return Vec::new();
    }
    // No replay can beat such a start.
    if !info.state.wants_quota() || matches!(present, Start::Unknown(_)) || present == Start::At(cluster.now)
    {
        return Vec::new();
    }
    let mut single = Vec::from_iter((info.workload.spec.active == Some(false)).then_some(Change::Reactivate));
    let (kind, mut series) = (info.workload.edited_kind(), Vec::new());
    // A job that runs cannot change its queue or its pods (`validateUpdateForQueueName`), and
    // the webhooks of these two kinds can refuse a new queue even before that.
    let kind = kind.filter(|_| info.replaces.is_none());
    if kind
        .as_ref()
        .is_some_and(|kind| !kind.starts_with("statefulset.") && !kind.starts_with("leaderworkerset."))
    {
        single.extend(other_queues(cluster, &info.workload));
    }
    // Only for these is it known where the pod template is.
    if let (Some(kind @ ("job" | "workload")), [_]) = (kind.as_deref(), &info.size.sets[..]) {
        single.extend(other_flavors(info, kind == "job"));
        series = cuts(engine, info, kind == "job");
    }
    series.splice(..0, single.into_iter().map(|change| vec![change]));

    choose(engine, (id, info), &comparable(present), series)
}

/// The smaller requests that start sooner than a manifest's, which has not been submitted.
pub(crate) fn smaller_manifests(engine: &Engine, info: &WorkloadInfo, present: &Start) -> Vec<Advice> {
    let series = if info.size.sets.len() == 1 { cuts(engine, info, false) } else { Vec::new() };
    choose(engine, (NEW_WORKLOAD, info), present, series)
}

fn choose(
    engine: &Engine,
    workload: (usize, &WorkloadInfo),
    present: &Start,
    series: Vec<Vec<Change>>,
) -> Vec<Advice> {
    // Each change takes a replay.
    let effort = SHARED_EFFORT / series.iter().flatten().count().max(10) as u64;
    let trials = |changes: Vec<Change>| {
        changes.iter().filter_map(|change| trial(engine, workload, change, effort)).collect()
    };
    Advice::choose(engine.cluster.now, present, series.into_iter().map(trials))
}

/// A workload that only has admission checks still to pass is not blocked, and nothing says that it is slow.
fn comparable(start: PlannedStart) -> Start {
    match start {
        Start::After(Condition::Actions(ref actions)) if !matches!(actions[..], [Action::PassChecks(_)]) => {
            start.worded()
        }
        Start::After(Condition::HeadRemoved(_)) => start.worded(),
        Start::After(condition) => Start::After(Awaited::Jobs(condition.to_string())),
        start => start.worded(),
    }
}

fn trial(
    engine: &Engine,
    (id, before): (usize, &WorkloadInfo),
    change: &Change,
    most_effort: u64,
) -> Option<Trial> {
    let cluster = engine.cluster;
    let workload = changed(cluster, &before.workload, change);
    let resizes =
        matches!(change, Change::FewerPods { .. } | Change::Shrink { .. } | Change::Resubmit { .. });
    let size = if resizes { cluster.computed_size(&workload) } else { before.size.clone() };
    let pool = if let Change::Move { queue, .. } = change { queue } else { &before.pool };
    let mut info = assemble::workload_info(cluster, workload, size, pool.clone());
    let queue = info.queue.filter(|_| !info.size.sets.is_empty());
    info.request = queue.map(|queue| cluster.request(&info.workload, &info.size, queue).into());

    let obstacles = reasons::obstacles(cluster, &info);
    // A request that seems too much for its queue is no remedy, though "never" is not proven.
    let seems_barred =
        obstacles.iter().any(|one| matches!(one, Obstacle::Uncovered { .. } | Obstacle::BeyondFiles(_)));
    if seems_barred && !matches!(change, Change::Reactivate) {
        return None;
    }
    let AddedWorkload { start, preempts, .. } =
        engine.with_added(id, &info, &obstacles, 1, Some(most_effort));
    let victims = Vec::from_iter(preempts.iter().map(|victim| engine.jobs[*victim].label.clone()));
    // Quota is no start if the pods then find no node, so such a change can only lift a block.
    let unchecked = unchecked_flavors(cluster, before, &info)?;
    let start = match unchecked.is_empty() || start.clone().worded().needs_action() {
        true => start,
        false => Start::Unknown(Gap::UncheckedSelector),
    };
    Some(Trial {
        kind: change.kind(),
        finishes: None,
        text: change.text(&unchecked, &victims),
        command: change.command(&info.workload),
        start: comparable(start),
    })
}

/// The flavors that a change opens, and whose nodes the pods may not select. Kueue admits by a
/// flavor's own labels alone, and leaves a selector on any other to the node scheduler. `None` if one is
/// known to have no node for them.
fn unchecked_flavors(cluster: &Cluster, before: &WorkloadInfo, after: &WorkloadInfo) -> Option<Vec<String>> {
    let suitable = |info: &WorkloadInfo| -> BTreeSet<String> {
        let parts = info.request.iter().flat_map(|request| &request.parts);
        parts.flat_map(|part| part.suitable()).map(|option| option.flavor.clone()).collect()
    };
    let is_unchecked = |name: &&String| {
        let labels = cluster.inventory.flavors.get(*name).map(|flavor| &flavor.spec.node_labels);
        let mut keys = after.workload.spec.pod_sets.iter().flat_map(|set| set.template.spec.selected_keys());
        // A flavor with no labels keeps the pods from no node, and under a topology the engine has placed them.
        !cluster.has_topology(name)
            && keys.any(|key| labels.is_none_or(|labels| !labels.is_empty() && !labels.contains_key(key)))
    };
    let mut unchecked = Vec::new();
    for name in suitable(after).difference(&suitable(before)).filter(is_unchecked) {
        // A flavor with no node at all may be one that an autoscaler fills.
        let Some(own) = cluster.nodes.flavors.get(name).filter(|own| !own.members.is_empty()) else {
            unchecked.push(name.clone());
            continue;
        };
        let nodes = own.members.iter().flatten().map(|node| &cluster.nodes.objects[*node].metadata.labels);
        let mut pods = after.workload.spec.pod_sets.iter().map(|set| &set.template.spec);
        pods.all(|pod| nodes.clone().any(|labels| pod.accepts(labels, |_| true))).then_some(())?;
    }
    Some(unchecked)
}

fn changed(cluster: &Cluster, workload: &Workload, change: &Change) -> Workload {
    let mut workload = workload.clone();
    // Kueue's last refusal was of the workload as it stood, unless it records a hold.
    if !workload.is_on_hold() {
        workload.status.conditions.retain(|condition| condition.r#type != "QuotaReserved");
    }
    let sets = &mut workload.spec.pod_sets;
    match change {
        Change::Reactivate => workload.spec.active = None,
        Change::Move { local, .. } => workload.spec.queue_name.clone_from(local),
        Change::Tolerate { key, .. } => {
            let toleration =
                Toleration { key: key.clone(), operator: "Exists".into(), ..Toleration::default() };
            sets[0].template.spec.tolerations.push(toleration);
        }
        Change::DropSelector { .. } | Change::ResubmitAnywhere { .. } => {
            sets[0].template.spec.node_selector.clear()
        }
        Change::FewerPods { to, .. } => sets[0].count = Some(*to),
        Change::Shrink { resource, each } | Change::Resubmit { resource, each } => {
            let resources = &mut sets[0].template.spec.containers[0].resources;
            let quantity = Quantity::from_amount(resource, *each);
            resources.requests.insert(resource.clone(), quantity);
            resources.limits.entry(resource.clone()).and_modify(|limit| *limit = quantity);
        }
    }
    if let Change::Resubmit { .. } | Change::ResubmitAnywhere { .. } = change {
        submission::create_at(&mut workload, cluster.now);
    }
    workload
}

/// One LocalQueue for each ClusterQueue that may take the namespace.
fn other_queues(cluster: &Cluster, workload: &Workload) -> Vec<Change> {
    let (namespace, mut pools) = (workload.metadata.namespace(), BTreeSet::new());
    let others = cluster.open_local_queues(namespace).filter(|local| {
        let queue = cluster.queue_named(&local.spec.cluster_queue);
        local.metadata.name != workload.spec.queue_name
            && queue.is_none_or(|queue| cluster.admits_namespace(queue, namespace) == Some(true))
            && pools.insert(&local.spec.cluster_queue)
    });
    others
        .map(|local| Change::Move {
            local: local.metadata.name.clone(),
            queue: local.spec.cluster_queue.clone(),
        })
        .collect()
}

/// Opens the flavors that the pod's own selector or a taint closes to it.
fn other_flavors(info: &WorkloadInfo, is_job: bool) -> Vec<Change> {
    let (mut changes, mut flavors) = (Vec::new(), Vec::new());
    for option in info.request.iter().flat_map(|request| &request.parts).flat_map(|part| &part.options) {
        match option.mismatch.clone() {
            Some(Mismatch::Labels) => flavors.push(option.flavor.clone()),
            Some(Mismatch::Taint(key)) => {
                changes.push(Change::Tolerate { key, flavor: option.flavor.clone() })
            }
            _ => {}
        }
    }
    if !flavors.is_empty() && !info.workload.spec.pod_sets[0].template.spec.node_selector.is_empty() {
        changes.push(if is_job {
            Change::ResubmitAnywhere { flavors }
        } else {
            Change::DropSelector { flavors }
        });
    }
    changes
}

/// For each resource that is short and for the pod count, smaller values to try, largest first.
fn cuts(Engine { cluster, usage, .. }: &Engine, info: &WorkloadInfo, is_job: bool) -> Vec<Vec<Change>> {
    // Where Kueue's size is not the one that we compute, that of a smaller request is unknown.
    let is_computable = cluster.computed_size(&info.workload).sets == info.size.sets;
    let Some(queue) = info.queue.filter(|_| is_computable) else { return Vec::new() };
    let (tree, set) = (&cluster.tree, &info.size.sets[0]);
    let pods = Amount::from(set.pods.max(1));
    let (mut all, mut counts) = (Vec::new(), BTreeSet::from([pods / 2]));
    for (resource, total) in set.totals.iter().filter(|(_, total)| **total >= pods) {
        let cells = cluster.cells(queue, |name| name == resource).into_iter();
        let rooms = cells.flat_map(|cell| [usage.free(tree, queue, cell), tree.quota(queue, cell).reach]);
        let rooms: Vec<Amount> = rooms.filter(|room| room < total).collect();
        counts.extend(rooms.iter().map(|room| room / (total / pods)));
        if rooms.is_empty() || !is_adjustable(&info.workload, resource) {
            continue;
        }
        let step = match resource.as_str() {
            CPU => 1000,
            MEMORY => 1024 * MEBIBYTE,
            _ => 1,
        };
        let each: BTreeSet<Amount> =
            rooms.iter().chain([&(total / 2)]).map(|room| room / pods / step * step).collect();
        let cut = |each| match is_job {
            true => Change::Resubmit { resource: resource.clone(), each },
            false => Change::Shrink { resource: resource.clone(), each },
        };
        all.push(each.into_iter().rev().filter(|each| *each > 0).map(cut).collect());
    }
    let fewer = counts.into_iter().rev().filter_map(|count| u32::try_from(count).ok());
    let fewer = fewer.filter(|count| (1..set.pods).contains(count) && set.min_pods == set.pods);
    all.push(fewer.map(|to| Change::FewerPods { from: set.pods, to }).collect());
    all
}

/// Whether one container alone states the request, so that one command can change it.
fn is_adjustable(workload: &Workload, resource: &str) -> bool {
    let [only] = &workload.spec.pod_sets[0].template.spec.containers[..] else { return false };
    only.resources.requests.contains_key(resource) || only.resources.limits.contains_key(resource)
}
