//! Why a workload waits, worked out from the objects: Kueue's message is often missing or stale.

mod placement;
mod quota;

use qlens_model::{Code, Start, Visibility};

use crate::cluster::{AdmissionState, Cluster, WorkloadInfo};
use crate::objects::Workload;
use crate::suspended;
use crate::wording::{Action, Condition, Gap, Misfit, NodesWhen, Obstacle, PlannedStart};

pub(crate) use placement::pending_pods;

/// What Kueue's messages contain, and our code for each. The first match counts.
pub(crate) const KNOWN_MESSAGES: [(&str, Code); 12] = [
    ("Pending the preemption of", Code::Preempting),
    ("insufficient unused quota", Code::Quota),
    ("insufficient quota", Code::ExceedsQuota),
    ("unavailable in ClusterQueue", Code::UncoveredResource),
    ("node affinity", Code::NoMatchingFlavor),
    ("untolerated taint", Code::NoMatchingFlavor),
    ("ClusterQueue selector", Code::NamespaceNotAllowed),
    ("resources validation failed", Code::InvalidRequest),
    ("LimitRange constraints", Code::InvalidRequest),
    ("is inactive", Code::QueueInactive),
    ("doesn't exist", Code::QueueInactive),
    ("no longer fits", Code::Quota),
];

/// What ends an obstacle.
#[derive(PartialEq)]
enum Lasts {
    Forever,
    Until(Action),
    /// qlens cannot tell.
    Unknown,
    /// The queue has to move, which the engine plays out.
    ItsTurn,
}

fn lasts(obstacle: &Obstacle) -> Lasts {
    use Obstacle::*;
    Lasts::Until(match obstacle {
        NoQueueName | NoLocalQueue { .. } | NoOpenLocalQueue { .. } | NoClusterQueue { .. } => {
            return Lasts::Forever;
        }
        NamespaceNotAllowed { .. } | AboveOwnLimit { .. } => return Lasts::Forever,
        NoQueueLabel | NoPriorityClass(_) => return Lasts::Forever,
        NoWorkload { .. } => return Lasts::Unknown,
        NoFlavor { .. } | Uncovered { is_sure: true, .. } => return Lasts::Forever,
        Uncovered { .. } | BeyondFiles(_) | LastAttempt { .. } | Unknown(_) => return Lasts::Unknown,
        NoPlacement { when: NodesWhen::Ever, .. } => return Lasts::Forever,
        NoPlacement { when: NodesWhen::Idle, .. } => Action::ProvideNodes,
        PodsPending { .. } => Action::StartPods,
        Deactivated { .. } => Action::Reactivate,
        Gated(gates) => Action::LiftGate(gates.clone()),
        LocalQueueStopped(local) => Action::ResumeLocalQueue(local.clone()),
        QueueStopped(queue) | QueueInactive(queue, _) => Action::ResumeQueue(queue.clone()),
        OnHold => Action::Release,
        ReplacementPods => Action::ReplacePods,
        NotYetAdmitted => Action::Admit,
        OpenChecks(checks) => Action::PassChecks(checks.iter().map(|check| check.name.clone()).collect()),
        _ => return Lasts::ItsTurn,
    })
}

/// The start of a workload that waits for more than its turn, or whose turn cannot be played.
pub(crate) fn start_without_replay(
    cluster: &Cluster,
    info: &WorkloadInfo,
    obstacles: &[Obstacle],
) -> Option<PlannedStart> {
    let (mut actions, mut doubt) = (Vec::new(), None);
    for obstacle in obstacles {
        match lasts(obstacle) {
            Lasts::Forever => return Some(Start::Never(obstacle.clone())),
            Lasts::Until(action) => actions.push(action),
            Lasts::Unknown => doubt = doubt.or_else(|| Some(Gap::Doubtful(obstacle.clone()))),
            Lasts::ItsTurn => {}
        }
    }
    if !actions.is_empty() {
        return Some(Start::After(Condition::Actions(actions)));
    }
    let gap = match info.queue.map(|queue| &cluster.queues[queue]) {
        Some(queue) => queue.quota_gap.clone().or(doubt).or(queue.pending_gap.clone()),
        None if cluster.inventory.seen.workloads != Visibility::All => Some(Gap::HiddenWorkloads(None)),
        None => doubt,
    };
    gap.or_else(|| unread_topology(info))
        .or(info.request.is_none().then_some(Gap::UnreadQueue))
        .map(Start::Unknown)
}

fn unread_topology(info: &WorkloadInfo) -> Option<Gap> {
    info.request.as_ref()?.unread_topology.clone().map(Gap::UnreadNodes)
}

/// Everything that holds a queued workload back, the gravest first.
pub(crate) fn obstacles(cluster: &Cluster, info: &WorkloadInfo) -> Vec<Obstacle> {
    let workload = &info.workload;
    if info.state == AdmissionState::Admitted {
        return Vec::from_iter(pending_pods(info));
    }
    if info.state == AdmissionState::Reserved {
        let open = workload.status.admission_checks.iter().filter(|check| check.state != "Ready");
        let open = Vec::from_iter(open.cloned());
        return vec![if open.is_empty() { Obstacle::NotYetAdmitted } else { Obstacle::OpenChecks(open) }];
    }
    let mut refusals = exclusions(cluster, workload, &info.pool);
    if workload.is_only_job {
        return refusals;
    }
    refusals.extend(info.queue.and_then(|queue| namespace_refusal(cluster, workload, queue)));
    obstacles_after(refusals, cluster, info)
}

/// `all` holds why its queue does not take it. This adds what it meets once it is there.
pub(crate) fn obstacles_after(
    mut all: Vec<Obstacle>,
    cluster: &Cluster,
    info: &WorkloadInfo,
) -> Vec<Obstacle> {
    let (workload, queue) = (&info.workload, info.queue.map(|queue| &cluster.queues[queue]));
    if let AdmissionState::BackingOff(until) = info.state {
        let reason = workload.that_is("Evicted").map(|evicted| evicted.reason.clone());
        all.push(Obstacle::Backoff { reason, wait: until.duration_since(cluster.now) });
    }
    all.extend(invalid_request(workload));
    all.extend(queue.and_then(|queue| queue.fault.clone()));
    if let Some(request) = &info.request {
        all.extend(workload.is_preempting().then_some(Obstacle::Preempting));
        all.extend(strict_order(cluster, info));
        all.extend(quota::obstacles(cluster, request, info));
        if !all.iter().any(|obstacle| lasts(obstacle) == Lasts::Forever) {
            all.extend(placement::obstacle(cluster, request));
        }
    }
    let is_disputed = all.extract_if(.., |obstacle| is_disputed(workload, obstacle)).count() > 0;
    let gap = match queue.and_then(|queue| queue.quota_gap.clone()) {
        _ if workload.metadata.unreadable.is_some() => {
            Some(Gap::Unreadable { kind: "Workload", name: workload.metadata.id() })
        }
        gap => gap.or(info.request.is_none().then_some(Gap::NoRecordedReason)),
    };
    if info.state == AdmissionState::Pending && all.iter().all(|obstacle| lasts(obstacle) == Lasts::ItsTurn) {
        // Kueue's word is all there is without the quota, and for a cause that quota does not show.
        let is_placed_here = info.request.as_ref().is_some_and(|request| request.has_topology)
            && workload.refusal().is_some_and(|refusal| refusal.message.to_lowercase().contains("topology"));
        let is_wanted =
            |code: &Code| gap.is_some() || is_disputed || (*code == Code::Scheduler && !is_placed_here);
        all.extend(last_attempt(workload, is_wanted));
    }
    if all.is_empty() {
        all.push(
            gap.or_else(|| unread_topology(info))
                .map_or(Obstacle::Admissible, |gap| Obstacle::Unknown(gap.into())),
        );
    }
    all.sort_by_key(|obstacle| lasts(obstacle) != Lasts::Forever);
    all
}

/// Whether Kueue's own message has the workload waiting only for quota in a flavor that is ruled out here.
fn is_disputed(workload: &Workload, obstacle: &Obstacle) -> bool {
    let (Obstacle::NoFlavor { misfits, .. }, Some(refusal)) = (obstacle, workload.refusal()) else {
        return false;
    };
    // Kueue stops at the first pod set that cannot fit.
    let last = refusal.message.rsplit("couldn't assign flavors").next().unwrap_or_default();
    let says = |cause: &str, flavor: &str| {
        let mut named = last.split(cause).skip(1).filter_map(|rest| rest.split(" in flavor ").nth(1));
        named.any(|rest| rest.split([',', ' ']).next() == Some(flavor))
    };
    let waits_in =
        |flavor| says("insufficient unused quota for ", flavor) && !says("insufficient quota for ", flavor);
    workload.is_preempting() || misfits.iter().map(Misfit::flavor).any(waits_in)
}

/// A saved list may be filtered, so there Kueue has to agree that the object is missing.
fn is_missing(cluster: &Cluster, workload: &Workload, kind: &str, is_listed: bool) -> bool {
    let said = workload.refusal().map_or("", |refusal| refusal.message.as_str());
    (is_listed && !cluster.inventory.seen.in_files)
        || (said.starts_with(kind) && said.contains("doesn't exist"))
}

pub(crate) fn lacks_local_queue(cluster: &Cluster, workload: &Workload) -> bool {
    let is_listed = cluster.inventory.seen.local_queues_in(workload.metadata.namespace());
    let is_unlabelled = workload.is_only_job && workload.spec.queue_name.is_empty();
    is_unlabelled
        || (cluster.local_queue(workload).is_none() && is_missing(cluster, workload, "LocalQueue", is_listed))
}

/// What keeps a workload from being pending in its ClusterQueue.
pub(crate) fn exclusions(cluster: &Cluster, workload: &Workload, pool: &str) -> Vec<Obstacle> {
    let (mut all, local) = (Vec::new(), &workload.spec.queue_name);
    let is_listed = cluster.inventory.seen.cluster_queues && !pool.contains('/');
    if workload.is_only_job {
        return vec![suspended::cause(&cluster.inventory, workload)];
    }
    if lacks_local_queue(cluster, workload) {
        all.push(match local.as_str() {
            "" => Obstacle::NoQueueName,
            _ => Obstacle::NoLocalQueue {
                local: local.clone(),
                namespace: workload.metadata.namespace().into(),
            },
        });
    } else if cluster.queue_named(pool).is_none() && is_missing(cluster, workload, "ClusterQueue", is_listed)
    {
        all.push(Obstacle::NoClusterQueue { local: local.clone(), queue: pool.into() });
    }
    if workload.spec.active == Some(false) {
        let said = workload.that_is("Evicted").map_or("", |evicted| unpunctuated(&evicted.message));
        let cause = said.strip_prefix("The workload is deactivated").unwrap_or_default();
        all.push(Obstacle::Deactivated { cause: cause.into() });
    }
    let gates = workload.metadata.annotations.gated_by.clone().filter(|gates| !gates.is_empty());
    all.extend(gates.map(Obstacle::Gated));
    if cluster.local_queue(workload).is_some_and(|local| local.is_stopped()) {
        all.push(Obstacle::LocalQueueStopped(local.clone()));
    }
    all.extend(workload.is_on_hold().then_some(Obstacle::OnHold));
    all.extend(workload.that_is("WaitingForReplacementPods").map(|_| Obstacle::ReplacementPods));
    all
}

fn invalid_request(workload: &Workload) -> Option<Obstacle> {
    let pods = workload.spec.pod_sets.iter().map(|set| &set.template.spec);
    let mut containers = pods.flat_map(|pod| pod.containers.iter().chain(&pod.init_containers));
    let above_limit = containers.find_map(|container| {
        let limits = &container.resources.limits;
        let mut requests = container.resources.requests.iter();
        requests.find(|(name, request)| limits.get(*name).is_some_and(|limit| *request > limit))
    });
    match above_limit {
        Some((resource, _)) => Some(Obstacle::AboveOwnLimit { resource: resource.clone() }),
        // LimitRanges can refuse a pod too, and can be changed, so that is not known to be final.
        None => last_attempt(workload, |code| *code == Code::InvalidRequest),
    }
}

pub(crate) fn namespace_refusal(cluster: &Cluster, workload: &Workload, queue: usize) -> Option<Obstacle> {
    let namespace = workload.metadata.namespace();
    let said_so = || last_attempt(workload, |code| *code == Code::NamespaceNotAllowed).is_some();
    let is_refused = cluster.admits_namespace(queue, namespace).map_or_else(said_so, |admits| !admits);
    is_refused
        .then(|| Obstacle::NamespaceNotAllowed { queue: cluster.name(queue), namespace: namespace.into() })
}

fn strict_order(cluster: &Cluster, info: &WorkloadInfo) -> Option<Obstacle> {
    let (position, _) = info.position.filter(|(position, _)| *position > 1)?;
    cluster.queues[info.queue?].object.is_strict().then_some(())?;
    let head = cluster.workloads[*cluster.pending_in(&info.pool).first()?].workload.known_name().into();
    Some(Obstacle::StrictOrder { queue: info.pool.clone(), ahead: position - 1, head })
}

/// Kueue's message from its last attempt, as it wrote it, if its code is wanted.
fn last_attempt(workload: &Workload, is_wanted: impl Fn(&Code) -> bool) -> Option<Obstacle> {
    let refusal = workload.refusal().filter(|refusal| !refusal.message.is_empty())?;
    let known = KNOWN_MESSAGES.into_iter().find(|(part, _)| refusal.message.contains(part));
    let repeats_eviction =
        workload.condition("Evicted").is_some_and(|evicted| evicted.message == refusal.message);
    let is_outdated =
        ["PendingEvaluation", "AdmissionGated", "Deactivated"].contains(&refusal.reason.as_str());
    if known.is_none() && (repeats_eviction || is_outdated) {
        return None;
    }
    let code = Some(known.map_or(Code::Scheduler, |(_, code)| code)).filter(is_wanted)?;
    Some(Obstacle::LastAttempt { code, message: unpunctuated(&refusal.message).into() })
}

fn unpunctuated(text: &str) -> &str {
    text.trim().trim_end_matches('.')
}
