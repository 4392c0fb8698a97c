//! Joins the objects of an inventory into a cluster, and works out which queues each gap in them affects.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use qlens_model::Visibility;

use crate::cluster::{AdmissionState, Cluster, NO_POOL, QueueInfo, WorkloadInfo};
use crate::inventory::Inventory;
use crate::nodes::NodeSet;
use crate::objects::{ClusterQueue, Workload};
use crate::quota::{Tree, Usage};
use crate::size::Size;
use crate::wording::{Gap, Inactivity, Obstacle};
use crate::{Settings, elastic, evidence, order, reasons, suspended};

pub(crate) fn cluster(
    mut inventory: Inventory,
    mut settings: Settings,
    namespace: Option<String>,
    now: Timestamp,
) -> Cluster {
    inventory.configuration.iter().for_each(|configuration| settings.adopt(configuration));
    let (tree, nodes) = (Tree::new(&inventory), NodeSet::new(&mut inventory));
    let objects = std::mem::take(&mut inventory.cluster_queues).into_values().enumerate();
    let queue = |(node, object)| QueueInfo {
        fault: fault(&object, node, &tree, &inventory),
        object,
        ..QueueInfo::default()
    };
    let queues = objects.map(queue).collect();
    let mut objects = std::mem::take(&mut inventory.workloads);
    for (id, pending) in &inventory.pending {
        objects.entry(id.clone()).or_insert_with(|| pending.into());
    }
    suspended::add_jobs_without_workloads(&mut inventory, &mut objects, now);
    let (usage, workloads, pending) = (Usage::none(&tree), Vec::new(), BTreeMap::new());
    let mut cluster =
        Cluster { now, settings, namespace, inventory, tree, nodes, usage, queues, workloads, pending };
    let objects = Vec::from_iter(objects.into_values());
    cluster.inventory.ignored_resources = evidence::ignored_resources(&cluster, &objects);
    let mut infos = workload_infos(&cluster, objects);
    elastic::link_slices(&cluster, &mut infos);
    evidence::count_pods(&mut infos, &cluster.inventory.pods);
    evidence::link_preemptors(&mut infos);
    cluster.inventory.matches_by_group |= evidence::matches_by_group(&cluster, &infos);
    infos.iter_mut().for_each(|info| info.placed = evidence::placed_pods(&cluster, info));
    cluster.nodes.assign(infos.iter().map(|info| info.placed.as_slice()));
    add_requests(&cluster, &mut infos);
    cluster.workloads = infos;
    cluster.usage = reported_usage(&cluster);
    let hides_pending = mark_gaps(&mut cluster);
    order::sort_pending(&mut cluster, &hides_pending);
    cluster
}

/// What the cluster was made from, less its workloads.
pub(crate) fn site_objects(cluster: &Cluster) -> Inventory {
    let queues =
        cluster.queues.iter().map(|queue| (queue.object.metadata.name.clone(), queue.object.clone()));
    let nodes = cluster.nodes.objects.iter().map(|node| (node.metadata.name.clone(), node.clone()));
    Inventory { cluster_queues: queues.collect(), nodes: nodes.collect(), ..cluster.inventory.clone() }
}

fn fault(queue: &ClusterQueue, node: usize, tree: &Tree, inventory: &Inventory) -> Option<Obstacle> {
    let name = queue.metadata.name.clone();
    if queue.is_stopped() {
        return Some(Obstacle::QueueStopped(name));
    }
    let active = queue.status.conditions.iter().find(|condition| condition.r#type == "Active");
    let flavors = queue.flavors().map(|flavor| flavor.name.clone());
    let missing: Vec<String> = flavors.filter(|flavor| !inventory.flavors.contains_key(flavor)).collect();
    let cause = match active {
        _ if tree.nodes[node].under_cycle => Inactivity::CohortCycle(tree.cycle.iter().cloned().collect()),
        Some(active) if active.holds() => return None,
        _ if inventory.seen.flavors && !missing.is_empty() => Inactivity::MissingFlavors(missing),
        _ => Inactivity::Reported(active?.explanation().to_owned()),
    };
    Some(Obstacle::QueueInactive(name, cause))
}

/// A workload in a pool. Its request is for the caller to fill in.
pub(crate) fn workload_info(cluster: &Cluster, workload: Workload, size: Size, pool: String) -> WorkloadInfo {
    let requeue_at = workload.status.requeue_state.requeue_at.filter(|at| *at > cluster.now);
    let state = match () {
        // A finished workload keeps its other conditions.
        () if workload.that_is("Finished").is_some() => AdmissionState::Finished,
        () if workload.admitted().is_some() => AdmissionState::Admitted,
        () if workload.that_is("QuotaReserved").is_some() => AdmissionState::Reserved,
        () if !reasons::exclusions(cluster, &workload, &pool).is_empty() => AdmissionState::Excluded,
        () => requeue_at.map_or(AdmissionState::Pending, AdmissionState::BackingOff),
    };
    WorkloadInfo { workload, state, queue: cluster.queue_named(&pool), pool, size, ..WorkloadInfo::default() }
}

fn workload_infos(cluster: &Cluster, workloads: Vec<Workload>) -> Vec<WorkloadInfo> {
    let sizes = sizes_of(cluster, &workloads);
    let admitted_to: HashMap<String, String> = (workloads.iter())
        .filter(|workload| !cluster.inventory.seen.local_queues_in(workload.metadata.namespace()))
        .filter_map(|workload| {
            Some((workload.local_queue_id(), workload.status.admission.as_ref()?.cluster_queue.clone()))
        })
        .collect();
    let info = |(workload, size): (Workload, Size)| {
        let pool = match (&workload.status.admission, cluster.local_queue(&workload)) {
            (Some(admission), _) => admission.cluster_queue.clone(),
            (None, Some(local)) => local.spec.cluster_queue.clone(),
            (None, None) if reasons::lacks_local_queue(cluster, &workload) => NO_POOL.into(),
            (None, None) => {
                let id = workload.local_queue_id();
                admitted_to.get(&id).cloned().unwrap_or(id)
            }
        };
        workload_info(cluster, workload, size, pool)
    };
    workloads.into_iter().zip(sizes).map(info).collect()
}

fn add_requests(cluster: &Cluster, infos: &mut [WorkloadInfo]) {
    let queues = cluster.queues.iter().enumerate();
    let preempting =
        queues.filter(|(_, queue)| queue.object.preempts()).map(|(queue, _)| cluster.tree.root(queue));
    let (preempting, mut known) = (HashSet::<usize>::from_iter(preempting), HashMap::new());
    for WorkloadInfo { workload, state, queue, size, request, .. } in infos {
        let Some(queue) = queue.filter(|_| !size.sets.is_empty()) else { continue };
        let may_return =
            preempting.contains(&cluster.tree.root(queue)) || workload.that_is("Evicted").is_some();
        let size = match state.holds_quota() {
            true if may_return => Cow::Owned(size.requeued(workload)),
            false if state.wants_quota() => Cow::Borrowed(&*size),
            _ => continue,
        };
        // A namespace's LimitRanges change what its pods take of a node.
        let namespace =
            cluster.inventory.limit_ranges.get_key_value(workload.metadata.namespace()).map(|(name, _)| name);
        let shared = known.entry((queue, namespace, &workload.spec.pod_sets, size));
        *request = Some(Arc::clone(
            shared.or_insert_with_key(|(.., size)| cluster.request(workload, size, queue).into()),
        ));
    }
}

/// Kueue sizes only the first of several look-alikes, so the others take its figures.
fn sizes_of(cluster: &Cluster, workloads: &[Workload]) -> Vec<Size> {
    fn likeness(workload: &Workload) -> impl std::hash::Hash + Eq {
        (workload.metadata.namespace(), &workload.spec.pod_sets, &workload.status.reclaimable_pods)
    }
    let tried: HashMap<_, Size> = (workloads.iter())
        .filter(|workload| workload.status.admission.is_none())
        .filter_map(|workload| Some((likeness(workload), Size::reported(workload)?)))
        .collect();
    let size = |workload| {
        Size::reported(workload)
            .or_else(|| tried.get(&likeness(workload)).cloned())
            .unwrap_or_else(|| cluster.computed_size(workload))
    };
    workloads.iter().map(size).collect()
}

fn reported_usage(cluster: &Cluster) -> Usage {
    let (tree, mut usage) = (&cluster.tree, Usage::none(&cluster.tree));
    for (node, queue) in cluster.queues.iter().enumerate() {
        for flavor in &queue.object.status.flavors_reservation {
            for used in &flavor.resources {
                if let Some(cell) = tree.cell(&flavor.name, &used.name) {
                    usage.add(tree, node, cell, used.total.amount(&used.name));
                }
            }
        }
    }
    for (_, node, info) in cluster.holders() {
        if cluster.queues[node].object.status.flavors_reservation.is_empty() {
            usage.reserve(tree, node, &cluster.held(info));
        }
    }
    usage
}

/// A gap affects the queues that share quota with the object that has it, and no others.
/// Returns, by queue, whether some of its own pending workloads are hidden.
fn mark_gaps(cluster: &mut Cluster) -> Vec<bool> {
    let (tree, seen) = (&cluster.tree, &cluster.inventory.seen);
    // Where a cohort seems to use more than it has, Kueue takes that from its isolated queues too.
    let is_overdrawn = |root| (0..tree.cells.len()).any(|cell| cluster.usage.borrowed(tree, root, cell) > 0);
    let sharing =
        |node| if tree.is_isolated(node) && !is_overdrawn(tree.root(node)) { node } else { tree.root(node) };
    let sharing: Vec<usize> = (0..cluster.queues.len()).map(sharing).collect();
    let [mut quota, mut pending, mut holders] = [(); 3].map(|()| HashMap::<usize, Gap>::new());
    for (node, name) in tree.nodes.iter().map(|node| node.name.clone()).enumerate() {
        let (kind, metadata) = match cluster.queues.get(node) {
            Some(queue) => ("ClusterQueue", Some(&queue.object.metadata)),
            None => ("Cohort", cluster.inventory.cohorts.get(&name).map(|cohort| &cohort.metadata)),
        };
        match metadata {
            Some(metadata) if metadata.unreadable.is_none() => None,
            Some(_) => quota.insert(tree.root(node), Gap::Unreadable { kind, name }),
            // Saved files are taken at their word.
            None if seen.cohorts || seen.in_files => None,
            None => quota.insert(tree.root(node), Gap::UnreadCohort(name)),
        };
    }

    let (mut listed, mut held) = (vec![0; cluster.queues.len()], Usage::none(tree));
    for (info, queue) in cluster.workloads.iter().filter_map(|info| Some((info, info.queue?))) {
        listed[queue] += u64::from(info.state == AdmissionState::Pending && info.request.is_some());
        let takes_part = !matches!(info.state, AdmissionState::Excluded | AdmissionState::Finished);
        if info.workload.metadata.unreadable.is_some() && takes_part {
            let gap = Gap::Unreadable { kind: "Workload", name: info.workload.metadata.id() };
            let is_counted = !cluster.queues[queue].object.status.flavors_reservation.is_empty();
            let gaps = if info.state.holds_quota() && is_counted { &mut holders } else { &mut pending };
            gaps.insert(sharing[queue], gap);
        }
    }

    // A ClusterQueue's status tells whether it has workloads besides those that were listed.
    let mut hides_pending = vec![false; cluster.queues.len()];
    if seen.workloads != Visibility::All {
        cluster.holders().for_each(|(_, queue, info)| held.reserve(tree, queue, &cluster.held(info)));
        for (queue, QueueInfo { object, fault, .. }) in cluster.queues.iter().enumerate() {
            hides_pending[queue] = object.status.pending_workloads != Some(listed[queue]);
            if hides_pending[queue] && fault.is_none() {
                pending.insert(sharing[queue], Gap::HiddenWorkloads(Some(cluster.name(queue))));
            }
            if (0..tree.cells.len()).any(|cell| cluster.usage.used(queue, cell) > held.used(queue, cell)) {
                holders.insert(sharing[queue], Gap::HiddenHolders(cluster.name(queue)));
            }
        }
    }
    for (node, queue) in cluster.queues.iter_mut().enumerate() {
        [queue.quota_gap, queue.pending_gap, queue.holder_gap] =
            [&quota, &pending, &holders].map(|gaps| gaps.get(&sharing[node]).cloned());
    }
    hides_pending
}
