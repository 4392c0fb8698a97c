//! Workloads as jobs.

use std::collections::{BTreeSet, HashMap};

use qlens_model::{Code, Details, Job, JobFacts, JobState, Key, Place, Reason};
use serde_json::{Map, Value};

use crate::cluster::{AdmissionState, Cluster, WorkloadInfo};
use crate::objects::Workload;
use crate::quantity::{self, CPU, is_gpu, is_slice};
use crate::size::Size;
use crate::wording::{BeingPreempted, Caveat};
use crate::{order, reasons, simulation};

const NAMESPACE: Key<&str> = Key::new("namespace");
const LOCAL_QUEUE: Key<&str> = Key::new("local_queue");
const LOCAL_POSITION: Key<Option<u64>> = Key::new("local_position");
const PRIORITY_CLASS: Key<Option<&str>> = Key::new("priority_class");
const REQUESTS: Key<Map<String, Value>> = Key::new("requests");
const FLAVORS: Key<Vec<&str>> = Key::new("flavors");
const HOLDS_QUOTA: Key<bool> = Key::new("holds_quota");

pub(super) fn all(cluster: &Cluster) -> Vec<Job> {
    let mut jobs: Vec<Job> = cluster.workloads.iter().map(|info| job(cluster, info)).collect();
    let mut uses: HashMap<String, usize> = HashMap::new();
    jobs.iter().for_each(|job| *uses.entry(job.label.clone()).or_default() += 1);
    // A label is what people type next, so it has to name one job.
    for job in jobs.iter_mut().filter(|job| uses[&job.label] > 1) {
        job.label.clone_from(&job.id);
    }
    jobs
}

pub(super) fn uncounted_claims(cluster: &Cluster) -> Option<Caveat> {
    let computed = cluster.workloads.iter().filter(|info| info.state.wants_quota() && !info.size.is_reported);
    let claiming = computed
        .filter(|info| info.workload.spec.pod_sets.iter().any(|set| set.template.spec.has_claims()))
        .map(|info| info.workload.known_name().to_owned());
    Some(Vec::from_iter(claiming)).filter(|names| !names.is_empty()).map(Caveat::UncountedClaims)
}

fn job(cluster: &Cluster, info: &WorkloadInfo) -> Job {
    let WorkloadInfo { workload, size, state, .. } = info;
    let (metadata, name) = (&workload.metadata, workload.known_name());
    let state = match state {
        AdmissionState::Pending => JobState::Waiting,
        AdmissionState::BackingOff(_) | AdmissionState::Excluded | AdmissionState::Reserved => {
            JobState::Blocked
        }
        AdmissionState::Admitted if info.awaits_pods() => JobState::Blocked,
        AdmissionState::Admitted => JobState::Running,
        AdmissionState::Finished => JobState::Ended,
    };
    let mut aliases = Vec::new();
    if let [owner] = metadata.owner_references.as_slice() {
        let kind = owner.kind.to_lowercase();
        aliases =
            vec![metadata.name.clone(), format!("{}/{name}", metadata.namespace()), format!("{kind}/{name}")];
        // An elastic job's name means the slice that waits.
        aliases.extend(info.replaces.map(|_| name.to_owned()));
        aliases.truncate(if info.replaced_by.is_some() { 1 } else { aliases.len() });
    }
    let admitted = workload.admitted().filter(|_| !info.awaits_pods());
    let (started, time_limit) =
        (admitted.and_then(|since| since.last_transition_time), workload.time_limit());
    let by_usage = info.queue.is_some_and(|queue| cluster.queues[queue].object.orders_by_usage());
    let precedence =
        if workload.is_preempting() { Some("preempting") } else { by_usage.then_some("LocalQueue usage") };
    let priority = order::priority(workload, &cluster.settings);
    let mut factors = vec![("priority".to_owned(), workload.spec.priority as f64)];
    if priority != workload.spec.priority {
        factors.push(("boost".into(), priority as f64 - workload.spec.priority as f64));
    }
    Job {
        id: metadata.id(),
        label: name.to_owned(),
        aliases,
        name: name.to_owned(),
        user: Some(owner(cluster, workload).to_owned()),
        account: Some(metadata.namespace().to_owned()),
        state,
        places: vec![Place {
            pool: info.pool.clone(),
            barred: false,
            position: info.position,
            priority: Some(priority),
            factors,
            precedence,
        }],
        tasks: 1,
        gpus: size.gpus(),
        cpus: size.cpus(),
        pods: (!size.sets.is_empty()).then(|| size.pods()),
        request: request(size),
        time_limit,
        submitted: metadata.creation_timestamp,
        eligible: eligible(info),
        started,
        ended: workload.since("Finished"),
        ends_by: started
            .filter(|_| state == JobState::Running)
            .and_then(|started| started.checked_add(time_limit?).ok()),
        reason: match state {
            JobState::Ended => outcome(workload),
            JobState::Running => being_preempted(cluster, info)
                .or_else(|| outcome(workload))
                .or_else(|| reasons::pending_pods(info).map(Reason::from)),
            _ => reasons::obstacles(cluster, info).into_iter().next().map(Reason::from),
        },
        facts: Some(facts(info).into()),
        details: details(info),
        ..Job::default()
    }
}

fn facts(WorkloadInfo { workload, size, .. }: &WorkloadInfo) -> JobFacts {
    let models = Vec::from_iter(flavors(size)).join(",");
    let end = workload.that_is("Finished");
    JobFacts {
        qos: workload.priority_class().map(str::to_owned),
        gpu_model: (size.total(is_gpu) > 0 && !models.is_empty()).then_some(models),
        requested: simulation::summary(workload, size),
        outcome: end.map(|end| {
            if end.reason == "Succeeded" { "completed".into() } else { end.reason.to_lowercase() }
        }),
        // The condition stays, as false, once the workload is admitted again.
        preempted: workload.condition("Preempted").map(|_| true).or(end.map(|_| false)),
        ..JobFacts::default()
    }
}

fn owner<'a>(cluster: &Cluster, workload: &'a Workload) -> &'a str {
    let templates = workload.spec.pod_sets.iter().map(|set| &set.template.metadata.labels);
    let mut labels = std::iter::once(&workload.metadata.labels).chain(templates);
    let named =
        cluster.settings.owner_label.as_ref().and_then(|key| labels.find_map(|labels| labels.get(key)));
    named.map_or(workload.metadata.namespace(), String::as_str)
}

/// The time that it ran, or was away, before it was requeued is not part of this wait.
fn eligible(info: &WorkloadInfo) -> Option<jiff::Timestamp> {
    let workload = &info.workload;
    let evicted = workload.since("Evicted").filter(|_| info.state.wants_quota());
    workload.since("Requeued").max(evicted).or(workload.metadata.creation_timestamp)
}

fn being_preempted(cluster: &Cluster, info: &WorkloadInfo) -> Option<Reason> {
    let WorkloadInfo { workload, pool, .. } = &cluster.workloads[info.preemptor?];
    info.workload.that_is("Evicted")?;
    Some(BeingPreempted { preemptor: workload.known_name().into(), queue: pool.clone() }.into())
}

fn outcome(workload: &Workload) -> Option<Reason> {
    let (code, condition) = match (workload.that_is("Finished"), workload.that_is("Evicted")) {
        (Some(end), _) if end.reason == "Succeeded" => (Code::Completed, end),
        (Some(end), _) if end.reason == "Failed" => (Code::Failed, end),
        (Some(end), _) => (Code::Finished, end),
        (None, eviction) => (Code::Evicted, eviction?),
    };
    Some(Reason::new(code, condition.explanation()))
}

/// The flavors of its GPUs, or of everything if it has none.
fn flavors(size: &Size) -> BTreeSet<&str> {
    let has_gpus = size.total(is_gpu) > 0;
    size.held().filter(|(_, resource, _)| !has_gpus || is_gpu(resource)).map(|(flavor, ..)| flavor).collect()
}

fn request(size: &Size) -> String {
    let gpus = size.total(is_gpu);
    let asked = || {
        size.sets.iter().flat_map(|set| &set.totals).filter(|(_, amount)| **amount > 0).map(|(name, _)| name)
    };
    let main = (asked().find(|name| is_gpu(name)))
        .or_else(|| asked().find(|name| is_slice(name)))
        .or_else(|| asked().find(|name| *name == CPU))
        .or_else(|| asked().next());
    match (main, Vec::from_iter(flavors(size)).as_slice()) {
        (None, _) => String::new(),
        (_, [flavor]) if gpus > 0 => format!("{gpus} {flavor}"),
        (Some(main), _) if gpus > 0 => quantity::phrase(main, gpus),
        (Some(main), _) if is_slice(main) => {
            format!("{} {}", size.total(|name| name == main), main.rsplit('/').next().unwrap_or(main))
        }
        (Some(main), _) => quantity::phrase(main, size.total(|name| name == main)),
    }
}

fn details(info: &WorkloadInfo) -> Details {
    let WorkloadInfo { workload, size, .. } = info;
    let resources: BTreeSet<&String> = size.sets.iter().flat_map(|set| set.totals.keys()).collect();
    let total =
        |name: &String| (name.clone(), quantity::in_units(name, size.total(|other| other == name)).into());
    let details = Details::default()
        .with(NAMESPACE, workload.metadata.namespace())
        .with(LOCAL_QUEUE, workload.spec.queue_name.as_str())
        .with(LOCAL_POSITION, info.local_position)
        .with(PRIORITY_CLASS, workload.priority_class())
        .with(REQUESTS, resources.into_iter().map(total).collect())
        .with(FLAVORS, Vec::from_iter(flavors(size)))
        .with(HOLDS_QUOTA, info.state.holds_quota());
    // The place in the LocalQueue earns a column only where it is all that is known.
    match (info.position, info.local_position) {
        (None, Some(place)) => {
            details.column("LOCAL QUEUE", format!("#{place} in {}", workload.spec.queue_name))
        }
        _ => details,
    }
}
