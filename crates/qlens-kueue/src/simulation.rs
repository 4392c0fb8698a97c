//! The past played again: a cluster with today's queues, whose workloads join and end as they did.

use jiff::SignedDuration;
use qlens_model::{
    Error, Job, JobKind, RunTimes, Scenario, Simulated, SimulatedJob, SimulatedStart, Simulation, Visibility,
    words,
};
use serde_json::json;

use crate::cluster::Cluster;
use crate::engine::Engine;
use crate::objects::{Quantities, Workload};
use crate::quantity::{Amount, CPU, PODS, Quantity, is_gpu};
use crate::size::Size;
use crate::wording::SimulationCaveat;
use crate::{assemble, views};

/// Each is a whole object in memory.
const MOST_WORKLOADS: u64 = 100_000;

/// What a history keeps to make a workload again: its LocalQueue, its pods, and its total of each resource.
pub(crate) fn summary(workload: &Workload, size: &Size) -> Option<String> {
    let mut text = format!("{} {}", workload.spec.queue_name, size.pods());
    for (name, amount) in size.sets.iter().flat_map(|set| &set.totals).filter(|(name, _)| *name != PODS) {
        text += &format!(" {name}={amount}");
    }
    (!size.sets.is_empty()).then_some(text)
}

/// By the workload's name, which is its index in the simulation.
struct RealRunTimes(Vec<SignedDuration>);

impl RunTimes for RealRunTimes {
    fn real(&self, job: &Job) -> Option<SignedDuration> {
        self.0.get(job.name.parse::<usize>().ok()?).copied()
    }
}

pub(crate) fn simulate(today: &Cluster, simulation: &Simulation) -> Result<Simulated, Error> {
    words::within_limit(simulation.jobs.len() as u64, MOST_WORKLOADS, "workloads")
        .map_err(|cause| Error::Usage(format!("that period has {cause}; give a shorter one")))?;
    if today.inventory.seen.workloads != Visibility::All || !today.inventory.seen.cluster_queues {
        return Err(Error::Unavailable(
            "a simulation takes the ClusterQueues, and the workloads of all namespaces".into(),
        ));
    }
    let mut inventory = assemble::site_objects(today);
    (inventory.pending, inventory.pods) = Default::default();
    for queue in inventory.cluster_queues.values_mut() {
        (queue.status.flavors_reservation, queue.status.pending_workloads) = Default::default();
        (queue.spec.admission_checks, queue.spec.admission_checks_strategy) = Default::default();
    }
    let mut run_times = RealRunTimes(Vec::from_iter(simulation.jobs.iter().map(|job| job.run_time)));
    for (index, job) in simulation.jobs.iter().enumerate() {
        let Some(mut workload) = workload(today, simulation, job) else { continue };
        if let Some(started) = simulation.running_since(job).filter(|_| workload.status.admission.is_none()) {
            run_times.0[index] -= simulation.from.duration_since(started);
        }
        (workload.metadata.name, workload.metadata.owner_references) = (index.to_string(), Vec::new());
        inventory.workloads.insert(workload.metadata.id(), workload);
    }
    let cluster = assemble::cluster(inventory, today.settings.clone(), None, simulation.from);
    let jobs = views::snapshot(&cluster, None).jobs;
    let plan = Engine::new(&cluster, &jobs, Scenario::of(&run_times)).plan();
    let mut starts = vec![SimulatedStart::Unplayable; simulation.jobs.len()];
    for (job, start) in jobs.iter().zip(plan.starts) {
        let Ok(index) = job.name.parse::<usize>() else { continue };
        starts[index] = match (simulation.running_since(&simulation.jobs[index]), start) {
            (Some(started), _) => SimulatedStart::At(started),
            (None, start) => SimulatedStart::planned(start, today.now),
        };
    }
    let is_remade = simulation.jobs.iter().any(|job| job.listed.is_none());
    let caveats = [Some(SimulationCaveat::TodaysQueues), is_remade.then_some(SimulationCaveat::Remade)];
    Ok(Simulated { starts, notes: caveats.into_iter().flatten().map(Into::into).collect() })
}

/// As it stands when the play begins. One that is still to arrive is kept out of line until then.
fn workload(today: &Cluster, simulation: &Simulation, job: &SimulatedJob) -> Option<Workload> {
    let mut workload = match job.listed {
        Some(index) => today.workloads.get(index)?.workload.clone(),
        None => remade(today, &simulation.kinds[job.kind], job)?,
    };
    let former = std::mem::take(&mut workload.status);
    (workload.spec.active, workload.metadata.annotations.replaces) = (None, None);
    workload.status.resource_requests = former.resource_requests;
    if simulation.running_since(job).is_some() && former.admission.is_some() {
        (workload.status.admission, workload.status.conditions) = (former.admission, former.conditions);
        workload
            .status
            .conditions
            .retain(|condition| ["QuotaReserved", "Admitted"].contains(&&*condition.r#type));
    } else {
        workload.status.requeue_state.requeue_at = Some(job.arrives);
    }
    Some(workload)
}

/// One that the cluster has deleted, from what the history has of it. It asks for the flavor that it had.
fn remade(today: &Cluster, kind: &JobKind, job: &SimulatedJob) -> Option<Workload> {
    let (namespace, queue) = (kind.account.as_deref()?, today.queue_named(&kind.pool)?);
    let mut words = kind.requested.iter().flat_map(|text| text.split(' '));
    let own = words.next().and_then(|name| today.inventory.local_queues.get(&format!("{namespace}/{name}")));
    let feeder = || today.open_local_queues(namespace).find(|local| local.spec.cluster_queue == kind.pool);
    let local = own.filter(|local| local.spec.cluster_queue == kind.pool).or_else(feeder)?;
    let pods: u32 = words.next().and_then(|pods| pods.parse().ok()).unwrap_or(1).max(1);
    let mut amounts = Vec::from_iter(words.filter_map(|word| {
        word.split_once('=').and_then(|(name, amount)| Some((name, amount.parse::<Amount>().ok()?)))
    }));
    if amounts.is_empty() {
        let gpus =
            today.queues[queue].object.covered().find(|name| is_gpu(name)).zip(kind.gpus.map(Amount::from));
        amounts.extend(gpus.into_iter().chain(kind.cpus.map(|cpus| (CPU, Amount::from(cpus) * 1000))));
    }
    let divided = |by: u32| {
        let mut all = Quantities::new();
        for (name, amount) in &amounts {
            let part = Quantity::from_amount(name, amount / Amount::from(by));
            all.entry((*name).into()).and_modify(|sum| *sum = sum.plus(part)).or_insert(part);
        }
        all
    };
    let flavor = kind.gpu_model.as_ref().and_then(|name| today.inventory.flavors.get(name));
    let pod = json!({
        "containers": [{"resources": {"requests": divided(pods)}}],
        "nodeSelector": flavor.map(|flavor| flavor.spec.node_labels.clone()).unwrap_or_default(),
        "tolerations": [{"operator": "Exists"}],
    });
    let by_class = kind.qos.as_ref().and_then(|class| today.inventory.priority_classes.get(class)).copied();
    let workload = json!({
        "metadata": {"namespace": namespace, "creationTimestamp": job.arrives},
        "spec": {
            "queueName": local.metadata.name,
            "priority": by_class.or(job.priority).unwrap_or(0),
            "podSets": [{"count": pods, "template": {"spec": pod}}],
        },
        "status": {"resourceRequests": [{"name": "main", "resources": divided(1)}]},
    });
    serde_json::from_value(workload).ok()
}
