//! Workloads as jobs.

use std::collections::{BTreeSet, HashMap};

use qlens_model::{Details, Job, JobState, Place, Reason};

use crate::cluster::{Cluster, Entry, Standing};
use crate::objects::Workload;
use crate::quantity::{self, CPU, is_gpu, is_slice, unsigned};
use crate::size::Size;

pub(super) fn all(cluster: &Cluster) -> Vec<Job> {
    let mut jobs: Vec<Job> = cluster.entries.iter().map(|entry| job(cluster, entry)).collect();
    let mut uses: HashMap<String, usize> = HashMap::new();
    jobs.iter().for_each(|job| *uses.entry(job.label.clone()).or_default() += 1);
    // A label is what people type next, so it has to name one job.
    for job in jobs.iter_mut().filter(|job| uses[&job.label] > 1) {
        job.label.clone_from(&job.id);
    }
    jobs
}

pub(crate) fn job(cluster: &Cluster, entry: &Entry) -> Job {
    let Entry { workload, size, standing, .. } = entry;
    let (metadata, name) = (&workload.metadata, workload.known_name());
    let state = match standing {
        Standing::InLine => JobState::Waiting,
        Standing::BackingOff(_) | Standing::OutOfLine | Standing::Reserved => JobState::Blocked,
        Standing::Admitted => JobState::Running,
        Standing::Finished => JobState::Ended,
    };
    let mut aliases = Vec::new();
    if let [owner] = metadata.owner_references.as_slice() {
        let kind = owner.kind.to_lowercase();
        aliases =
            vec![metadata.name.clone(), format!("{}/{name}", metadata.namespace()), format!("{kind}/{name}")];
    }
    let (started, time_limit) = (workload.since("Admitted"), workload.time_limit());
    let is_sized = !size.sets.is_empty();
    let by_usage = entry.queue.is_some_and(|queue| cluster.queues[queue].object.orders_by_usage());
    let precedence =
        if workload.is_preempting() { Some("preempting") } else { by_usage.then_some("LocalQueue usage") };
    let priority = cluster.priority(workload);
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
            pool: entry.pool.clone(),
            barred: false,
            position: entry.position,
            priority: Some(priority),
            factors,
            precedence,
        }],
        tasks: 1,
        gpus: is_sized.then(|| unsigned(size.total(is_gpu))),
        cpus: is_sized.then(|| unsigned(size.total(|name| name == CPU)).div_ceil(1000)),
        pods: is_sized.then(|| size.pods()),
        request: request(size),
        time_limit,
        submitted: metadata.creation_timestamp,
        eligible: eligible(entry),
        started,
        ended: workload.since("Finished"),
        ends_by: started
            .filter(|_| state == JobState::Running)
            .and_then(|started| started.checked_add(time_limit?).ok()),
        reason: match state {
            JobState::Running | JobState::Ended => outcome(workload),
            _ => cluster.obstacles(entry).into_iter().next().map(|obstacle| obstacle.reason),
        },
        details: details(entry),
        ..Job::default()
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
fn eligible(entry: &Entry) -> Option<jiff::Timestamp> {
    let workload = &entry.workload;
    let evicted = workload.since("Evicted").filter(|_| entry.standing.wants_quota());
    workload.since("Requeued").max(evicted).or(workload.metadata.creation_timestamp)
}

fn outcome(workload: &Workload) -> Option<Reason> {
    let (code, condition) = match (workload.that_is("Finished"), workload.that_is("Evicted")) {
        (Some(end), _) if end.reason == "Succeeded" => ("completed", end),
        (Some(end), _) if end.reason == "Failed" => ("failed", end),
        (Some(end), _) => ("finished", end),
        (None, eviction) => ("evicted", eviction?),
    };
    Some(Reason::new(code, if condition.message.is_empty() { &condition.reason } else { &condition.message }))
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

fn details(entry: &Entry) -> Details {
    let Entry { workload, size, .. } = entry;
    let resources: BTreeSet<&String> = size.sets.iter().flat_map(|set| set.totals.keys()).collect();
    let total =
        |name: &String| (name.clone(), quantity::in_units(name, size.total(|other| other == name)).into());
    let details = Details::default()
        .field("namespace", workload.metadata.namespace())
        .field("local_queue", workload.spec.queue_name.as_str())
        .field("local_position", entry.local_position)
        .field("priority_class", workload.priority_class())
        .field("requests", resources.into_iter().map(total).collect::<serde_json::Map<_, _>>())
        .field("flavors", Vec::from_iter(flavors(size)))
        .field("holds_quota", entry.standing.holds_quota());
    // The place in the LocalQueue earns a column only where it is all that is known.
    match (entry.position, entry.local_position) {
        (None, Some(place)) => {
            details.column("LOCAL QUEUE", format!("#{place} in {}", workload.spec.queue_name))
        }
        _ => details,
    }
}
