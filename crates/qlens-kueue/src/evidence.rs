//! What the objects show of each other, and of a configuration that could not be read.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::cluster::{AdmissionState, Cluster, PodPhases, WorkloadInfo};
use crate::objects::{PodSummary, Workload};
use crate::size;
use crate::topology::PlacedPods;

/// The resources that admitted workloads request, but were given no flavor for.
pub(crate) fn ignored_resources(cluster: &Cluster, workloads: &[Workload]) -> BTreeSet<String> {
    let mut ignored = BTreeSet::new();
    for workload in workloads.iter().filter(|_| cluster.inventory.configuration.is_none()) {
        let Some(admission) = workload.status.admission.as_ref() else { continue };
        let queue = cluster.queue_named(&admission.cluster_queue).map(|queue| &cluster.queues[queue].object);
        let Some(queue) = queue.filter(|queue| queue.metadata.unreadable.is_none()) else { continue };
        for (set, given) in workload.spec.pod_sets.iter().zip(&admission.pod_set_assignments) {
            let requests = set.template.spec.containers.iter().flat_map(|one| &one.resources.requests);
            let dropped = requests.filter(|(name, amount)| {
                amount.to_f64() > 0.0
                    && !given.flavors.contains_key(*name)
                    && queue.covered().all(|own| own != *name)
            });
            ignored.extend(dropped.map(|(name, _)| name.clone()));
        }
    }
    ignored
}

/// Whether Kueue has refused a flavor that only the label keys of its whole resource group rule out.
pub(crate) fn matches_by_group(cluster: &Cluster, infos: &[WorkloadInfo]) -> bool {
    infos.iter().filter(|info| info.state == AdmissionState::Pending).any(|info| {
        let (Some(queue), Some(refusal), [set]) =
            (info.queue, info.workload.refusal(), &info.workload.spec.pod_sets[..])
        else {
            return false;
        };
        let groups = 0..cluster.queues[queue].object.spec.resource_groups.len();
        refusal.message.contains("node affinity")
            && groups.map(|group| cluster.group_flavors(queue, group)).any(|all| {
                all.iter().any(|flavor| {
                    refusal
                        .message
                        .contains(&format!("flavor {} doesn't match node affinity", flavor.metadata.name))
                        && flavor.mismatch(&set.template.spec, &[]).is_none()
                        && flavor.mismatch(&set.template.spec, &all).is_some()
                })
            })
    })
}

/// Where the topology assignments of a workload that holds quota put its pods.
pub(crate) fn placed_pods(
    cluster: &Cluster,
    WorkloadInfo { workload, state, .. }: &WorkloadInfo,
) -> Vec<PlacedPods> {
    let admission = workload.status.admission.iter().filter(|_| state.holds_quota());
    let placed = admission.flat_map(|admission| &admission.pod_set_assignments).filter_map(|given| {
        let assignment = given.topology_assignment.as_deref()?;
        let set = workload.spec.pod_sets.iter().find(|set| set.name() == given.name)?;
        let requests =
            size::pod_requests(&set.template.spec, workload.metadata.namespace(), &cluster.inventory);
        cluster.nodes.placed(
            given.flavors.values().find(|flavor| cluster.has_topology(flavor))?,
            &requests,
            assignment,
        )
    });
    placed.collect()
}

/// Fills in [`WorkloadInfo::pods`]. A pod names its workload, or has the same owner, or is the owner.
pub(crate) fn count_pods(infos: &mut [WorkloadInfo], pods: &BTreeMap<String, Box<PodSummary>>) {
    let mut admitted = HashMap::new();
    for (id, info) in infos.iter().enumerate().filter(|(_, info)| info.state == AdmissionState::Admitted) {
        let metadata = &info.workload.metadata;
        let owners = metadata.owner_references.iter().map(|owner| (owner.kind.as_str(), owner.name.as_str()));
        admitted.extend(
            owners
                .chain([("Workload", metadata.name.as_str())])
                .map(|name| ((metadata.namespace(), name), id)),
        );
    }
    let mut phases: HashMap<usize, PodPhases> = HashMap::new();
    for pod in pods.values() {
        let metadata = &pod.metadata;
        let owner = metadata.owner_references.first().map(|owner| (owner.kind.as_str(), owner.name.as_str()));
        let names = [
            pod.workload.as_deref().map(|name| ("Workload", name)),
            Some(("Pod", metadata.name.as_str())),
            owner,
        ];
        let Some(id) =
            names.into_iter().flatten().find_map(|name| admitted.get(&(metadata.namespace(), name)))
        else {
            continue;
        };
        let counted = phases.entry(*id).or_default();
        *(if pod.phase == "Pending" { &mut counted.pending } else { &mut counted.running }) += 1;
        counted.cause = counted.cause.take().or_else(|| pod.unscheduled.clone());
    }
    for (id, counted) in phases.into_iter().filter(|(_, counted)| counted.pending > 0) {
        infos[id].pods = Some(counted.into());
    }
}

/// Fills in [`WorkloadInfo::preemptor`].
pub(crate) fn link_preemptors(infos: &mut [WorkloadInfo]) {
    let wanted: BTreeSet<&str> = infos.iter().filter_map(|info| info.workload.preemptor()).collect();
    let uids =
        infos.iter().enumerate().filter_map(|(id, info)| Some((info.workload.metadata.uid.as_deref()?, id)));
    let ids: HashMap<String, usize> =
        uids.filter(|(uid, _)| wanted.contains(uid)).map(|(uid, id)| (uid.into(), id)).collect();
    for info in infos {
        info.preemptor = info.workload.preemptor().and_then(|uid| ids.get(uid).copied());
    }
}
