//! Slurm's jobs in the neutral vocabulary.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::SignedDuration;
use qlens_model::{Basis, Classes, Code, Details, JobFacts, JobState, Key, Needs, Place, Topic, words};

use super::preemption;
use super::queue::{self, QueueRecord};
use super::space::Time;
use crate::cluster::{Cluster, Gres, Job, Phase};
use crate::wording::{EarlyEnd, RunState, StateReason, ending};

const ARRAY_THROTTLE: Key<Option<u64>> = Key::new("array_throttle");
const QOS: Key<Option<String>> = Key::new("qos");
const CPUS: Key<Option<u64>> = Key::new("cpus");
const MEMORY_MIB: Key<Option<u64>> = Key::new("memory_mib");
const MIG_SLICES: Key<u64> = Key::new("mig_slices");
const NODES: Key<String> = Key::new("nodes");
const SCHEDULER_REASON: Key<String> = Key::new("scheduler_reason");
const SCHEDULER_STATE: Key<String> = Key::new("scheduler_state");

/// Those of pending jobs, by their throttle, QOS, CPUs, memory, slices and reason. A long queue has few different ones.
type KnownDetails<'a> = HashMap<([Option<u64>; 4], Option<&'a str>, &'a str), Details>;

pub(super) fn neutral(
    cluster: &Cluster,
    queue: &[QueueRecord],
    early_ends: &[(usize, EarlyEnd, Time)],
    needs: &Needs,
) -> Vec<qlens_model::Job> {
    let with_factors = needs.any(&[Topic::Priority]);
    let mut known = KnownDetails::default();
    let mut jobs: Vec<_> =
        cluster.jobs.iter().map(|job| unplaced(cluster, job, with_factors, &mut known)).collect();
    if needs.any(&[Topic::Past, Topic::Facts, Topic::Work]) {
        let is_wanted = |own: &Job| own.phase == Phase::Ended || needs.any(&[Topic::Past, Topic::Facts]);
        let mut known = HashSet::<Arc<JobFacts>>::default();
        for (job, own) in jobs.iter_mut().zip(&cluster.jobs).filter(|(_, own)| is_wanted(own)) {
            let facts = facts(own, job.started.is_some());
            job.facts = known.get(&facts).cloned().or_else(|| {
                let facts = Arc::new(facts);
                known.insert(Arc::clone(&facts));
                Some(facts)
            });
        }
    }
    let mut lengths = vec![0; cluster.partitions.len()];
    for record in queue {
        let (job, own) = (&mut jobs[record.job], &cluster.jobs[record.job]);
        if record.is_in_line {
            job.state = JobState::Waiting;
            lengths[record.partition] += 1;
            for place in
                job.places.iter_mut().filter(|place| place.pool == cluster.partitions[record.partition].name)
            {
                place.barred = false;
                place.position =
                    cluster.knows_places().then_some((lengths[record.partition], Basis::Derived));
            }
        } else if own.state_reason.as_ref().is_some_and(|reason| reason.is_in_line) {
            job.reason = Some(own.reported_reason(&StateReason::NO_PARTITION, cluster.now));
        }
    }
    for (index, cause, left) in early_ends {
        let state = RunState::EndsEarly(cause.clone(), SignedDuration::from_secs(*left));
        jobs[*index].reason.get_or_insert_with(|| state.into());
    }
    jobs
}

fn facts(job: &Job, has_started: bool) -> JobFacts {
    let models: Vec<&str> = job.request.gpus.iter().filter_map(|(model, _)| model.as_deref()).collect();
    let ending = job.outcome();
    JobFacts {
        qos: job.qos.clone(),
        gpu_model: (!models.is_empty()).then(|| models.join(",")),
        requested: job.request.summary(),
        nodes: (has_started && !job.nodes.is_empty()).then(|| job.nodes.clone()),
        outcome: ending.map(str::to_lowercase),
        exit_code: job.exit_code.filter(|_| has_started),
        array_or_run: job.array.as_ref().map(|array| array.id.to_string()),
        preempted: match ending {
            _ if job.is_preempted => Some(true),
            // The state does not say why a run was requeued.
            Some("REQUEUED") | None => None,
            Some(state) => Some(state == "PREEMPTED"),
        },
    }
}

/// For a job that holds nodes and does not simply run.
fn run_state(cluster: &Cluster, job: &Job) -> Option<RunState> {
    match job.end {
        _ if job.is_completing() => Some(RunState::Completing),
        _ if job.is_suspended() => Some(RunState::Suspended),
        Some(end) if job.is_preempted => {
            Some(RunState::Preempted(end.duration_since(cluster.now).max(SignedDuration::ZERO)))
        }
        _ => None,
    }
}

/// A pending job begins as blocked everywhere, until the queue gives it a place.
fn unplaced<'a>(
    cluster: &Cluster,
    job: &'a Job,
    with_factors: bool,
    known: &mut KnownDetails<'a>,
) -> qlens_model::Job {
    let is_pending = job.phase == Phase::Pending;
    let place = |partition: &String| Place {
        pool: partition.clone(),
        barred: is_pending,
        position: None,
        priority: job.priority_in(partition),
        factors: (job.priority_entry(partition).zip(job.priority_in(partition)).filter(|_| with_factors))
            .map_or_else(Vec::new, |(entry, total)| entry.factors(total)),
        precedence: queue::precedence(cluster, job).map(Into::into),
    };
    let (gpus, slices) = gpus_and_slices(cluster, job);
    qlens_model::Job {
        id: job.id.clone(),
        label: job.label(),
        array: job.array.as_ref().map(|array| (array.id.to_string(), array.tasks.clone())),
        part_of: job.het.map(|(leader, _)| leader.to_string()),
        name: job.name.clone(),
        user: job.user.clone(),
        account: job.account.clone(),
        state: match job.phase {
            Phase::Pending => JobState::Blocked,
            Phase::Running => JobState::Running,
            Phase::Ended => JobState::Ended,
        },
        places: job.partitions.iter().take(if is_pending { usize::MAX } else { 1 }).map(place).collect(),
        tasks: job.tasks(),
        gpus: Some(gpus),
        cpus: job.request.tres.get("cpu"),
        request: request(job, gpus, slices),
        time_limit: job.time_limit,
        submitted: job.submitted,
        // A job that is held after submission keeps the time at which it was eligible.
        eligible: job.eligible.filter(|_| {
            !matches!(job.reason_code(), Some(Code::Held | Code::HeldByAdmin | Code::LaunchFailed))
        }),
        reason: match &job.state_reason {
            Some(reason) => Some(job.reported_reason(reason, cluster.now)),
            None if job.phase == Phase::Ended => Some(ending(&job.state)),
            None => run_state(cluster, job).map(Into::into),
        },
        preemptible: (job.phase == Phase::Running)
            .then(|| preemption::exposure(cluster, job))
            .flatten()
            .map(Into::into),
        started: job.start.filter(|_| !is_pending),
        ended: job.end.filter(|_| job.phase == Phase::Ended),
        ends_by: job.ends_by(),
        scheduler_start: job.start.filter(|_| is_pending && !is_placeholder(cluster, job)),
        details: details(job, slices, known),
        ..qlens_model::Job::default()
    }
}

/// An estimate about a year away only means "behind a job with no time limit".
fn is_placeholder(cluster: &Cluster, job: &Job) -> bool {
    job.start != job.eligible
        && job.start.is_some_and(|start| start.duration_since(cluster.now).as_hours() > 300 * 24)
}

fn gpus_and_slices(cluster: &Cluster, job: &Job) -> (u64, u64) {
    let has_only_slices = || {
        let nodes = cluster.nodes_in(&job.nodes);
        let kinds = || nodes.iter().flat_map(|node| &cluster.nodes[*node].gres);
        kinds().any(Gres::is_slice) && !kinds().any(Gres::is_whole_gpu)
    };
    job.request.gpus.iter().fold((0, 0), |(gpus, slices): (u64, u64), (model, count)| {
        match model.as_deref().map_or_else(has_only_slices, Classes::is_slice) {
            true => (gpus, slices.saturating_add(*count)),
            false => (gpus.saturating_add(*count), slices),
        }
    })
}

fn request(job: &Job, gpus: u64, slices: u64) -> String {
    match (&job.request.gpus[..], job.request.gpu_share()) {
        _ if gpus > 0 && slices > 0 => format!("{} + {slices} MIG", words::count(gpus, "GPU")),
        _ if slices > 0 => format!("{slices} MIG"),
        ([(Some(model), count)], _) => format!("{count} {model}"),
        _ if gpus > 0 => words::count(gpus, "GPU"),
        (_, Some(share)) if share.name == "shard" => words::count(share.count, "shard"),
        (_, Some(share)) => format!("{} MPS", share.count),
        _ => job.request.tres.get("cpu").map(|cpus| words::count(cpus, "CPU")).unwrap_or_default(),
    }
}

fn details<'a>(job: &'a Job, slices: u64, known: &mut KnownDetails<'a>) -> Details {
    let throttle = job.array.as_ref().and_then(|array| array.throttle);
    let [cpus, memory] = ["cpu", "mem"].map(|name| job.request.tres.get(name));
    let common = || {
        Details::default()
            .with(ARRAY_THROTTLE, throttle)
            .with(QOS, job.qos.clone())
            .with(CPUS, cpus)
            .with(MEMORY_MIB, memory)
            .with(MIG_SLICES, slices)
    };
    if job.phase == Phase::Pending {
        let key = ([throttle, cpus, memory, Some(slices)], job.qos.as_deref(), job.reason.as_str());
        return known
            .entry(key)
            .or_insert_with(|| common().with(SCHEDULER_REASON, job.reason.clone()))
            .clone();
    }
    let state = job.state.to_lowercase();
    let is_told = state == "running" || job.is_suspended() || job.is_completing();
    let unusual = if is_told { String::new() } else { state.clone() };
    let details = common().with(NODES, job.nodes.clone()).with(SCHEDULER_STATE, state);
    details.column("NODES", &job.nodes).column("SLURM STATE", unusual)
}
