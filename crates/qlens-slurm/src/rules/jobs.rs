//! Slurm's jobs in the neutral vocabulary.

use foldhash::HashMap;
use qlens_model::{Basis, Classes, Code, Details, JobState, Place, Reason, Visibility, words};

use super::line::{self, Line};
use super::reasons::{self, Effect};
use crate::cluster::{Cluster, Job, Kind, Phase};

/// Those of pending jobs, by their throttle, QOS, CPUs, memory, slices and reason. A long queue has few different ones.
type KnownDetails<'a> = HashMap<([Option<u64>; 4], Option<&'a str>, &'a str), Details>;

pub(super) fn neutral(cluster: &Cluster, line: &Line, with_factors: bool) -> Vec<qlens_model::Job> {
    let mut known = KnownDetails::default();
    let one = |(job, meaning): (_, &Option<reasons::Meaning>)| {
        let mut neutral = unplaced(cluster, job, with_factors, &mut known);
        neutral.reason = match meaning {
            Some(meaning) => Some(reasons::worded(cluster, job, meaning)),
            None => (job.phase == Phase::Ended).then(|| ending(job)),
        };
        neutral
    };
    let mut jobs: Vec<qlens_model::Job> = cluster.jobs.iter().zip(&line.meanings).map(one).collect();

    let knows_places = cluster.visibility == Visibility::All && !cluster.is_accounting;
    let mut lengths = vec![0; cluster.partitions.len()];
    for turn in &line.turns {
        let job = &mut jobs[turn.job];
        job.state = JobState::Waiting;
        lengths[turn.partition] += 1;
        if let Some(place) =
            job.places.iter_mut().find(|place| place.pool == cluster.partitions[turn.partition].name)
        {
            place.barred = false;
            place.position = knows_places.then_some((lengths[turn.partition], Basis::Derived));
        }
    }
    for (job, meaning) in
        jobs.iter_mut().zip(&line.meanings).filter(|(job, _)| job.state == JobState::Blocked)
    {
        match meaning {
            Some(meaning) if meaning.effect == Effect::InLine => {
                job.reason = Some(Reason::new(Code::PartitionDown, "None of its partitions will start it."));
            }
            // A job that is held after submission keeps the time at which it was eligible.
            Some(meaning) if meaning.code.starts_with("held") => job.eligible = None,
            _ => {}
        }
    }
    jobs
}

fn ending(job: &Job) -> Reason {
    let state = job.state.split([',', ' ']).next().unwrap_or_default();
    let code = match state {
        "COMPLETED" => "completed",
        "CANCELLED" => "cancelled",
        _ => "failed",
    };
    Reason::new(code, format!("It ended as {state}."))
}

/// A pending job begins as blocked everywhere, until the line gives it a turn.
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
        factors: if with_factors { job.factors_in(partition) } else { Vec::new() },
        precedence: line::precedence(cluster, job),
    };
    // A job that is cancelled in the queue is given that moment as its start.
    let started = job.start.filter(|_| !is_pending && (job.phase == Phase::Running || !job.nodes.is_empty()));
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
        eligible: job.eligible,
        started,
        ended: job.end.filter(|_| job.phase == Phase::Ended),
        ends_by: end_by_limit(job),
        scheduler_start: job.start.filter(|_| is_pending && !is_placeholder(cluster, job)),
        details: details(job, slices, known),
        ..qlens_model::Job::default()
    }
}

/// Slurm gives a job with no limit an end one year on.
pub(super) fn end_by_limit(job: &Job) -> Option<jiff::Timestamp> {
    let limit = job.time_limit.filter(|_| job.phase == Phase::Running)?;
    job.end.or_else(|| job.start?.checked_add(limit).ok())
}

/// An estimate about a year away only means "behind a job with no time limit".
fn is_placeholder(cluster: &Cluster, job: &Job) -> bool {
    job.start != job.eligible
        && job.start.is_some_and(|start| start.duration_since(cluster.now).as_hours() > 300 * 24)
}

fn gpus_and_slices(cluster: &Cluster, job: &Job) -> (u64, u64) {
    let has_only_slices = || {
        let nodes = cluster.nodes_in(&job.nodes);
        let kinds = || nodes.iter().flat_map(|node| &cluster.nodes[*node].kinds);
        kinds().any(Kind::is_slice) && !kinds().any(Kind::is_whole_gpu)
    };
    job.request.gpus.iter().fold((0, 0), |(gpus, slices): (u64, u64), (model, count)| {
        match model.as_deref().map_or_else(has_only_slices, Classes::is_slice) {
            true => (gpus, slices.saturating_add(*count)),
            false => (gpus.saturating_add(*count), slices),
        }
    })
}

fn request(job: &Job, gpus: u64, slices: u64) -> String {
    let share =
        job.request.shape.devices.iter().find(|device| device.name == "shard" || device.name == "mps");
    match (&job.request.gpus[..], share) {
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
            .field("array_throttle", throttle)
            .field("qos", job.qos.clone())
            .field("cpus", cpus)
            .field("memory_mib", memory)
            .field("mig_slices", slices)
    };
    if job.phase == Phase::Pending {
        let key = ([throttle, cpus, memory, Some(slices)], job.qos.as_deref(), job.reason.as_str());
        return known
            .entry(key)
            .or_insert_with(|| common().field("scheduler_reason", job.reason.clone()))
            .clone();
    }
    let state = job.state.to_lowercase();
    let unusual = if state == "running" { String::new() } else { state.clone() };
    let details = common().field("nodes", job.nodes.clone()).field("scheduler_state", state);
    details.column("NODES", &job.nodes).column("STATE", unusual)
}
