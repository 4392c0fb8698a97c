//! The priority of a job that is just submitted, and what age does to that of one that waits
//! (priority_multifactor.c, `set_priority_factors`).

use qlens_model::{Memory, Per, Totals};

use super::candidate::Candidate;
use super::submitter::Submitter;
use crate::cluster::{Bound, Cluster, Job, PriorityWeights, Room};
use crate::tres::Tres;
use crate::wording::Factor;

/// No job that may start has less.
pub(super) const LOWEST: i64 = 1;

/// `None` under `priority/basic`, where the newest job is last.
pub(super) fn at_submission(candidate: &Candidate) -> Result<Option<i64>, Factor> {
    let Candidate { cluster, job, partition, .. } = candidate;
    if cluster.config.as_ref().is_some_and(|config| !config.has_factors) {
        return Ok(None);
    }
    let (weights, accounting) = (cluster.weights().ok_or(Factor::Weights)?, cluster.accounting.as_ref());
    // A factor with no weight need not be known.
    let known = |weight: f64, term: &dyn Fn() -> Option<f64>, factor| {
        if weight == 0.0 { Ok(0.0) } else { term().ok_or(factor) }
    };
    let fair_share = || {
        let find = |partition| cluster.fair_shares.get(&(job.user.clone()?, job.account.clone()?, partition));
        find(Some(partition.name.clone())).or_else(|| find(None)).map(|factor| weights.fair_share * factor)
    };
    let qos = || {
        let highest = accounting?.qos.values().filter_map(|qos| qos.priority).max()?;
        Some(weights.qos.times(cluster.qos(job.qos.as_deref())?.priority?, highest))
    };
    let association = || {
        let highest = accounting?.associations().filter_map(|association| association.priority).max()?;
        Some(
            weights.association.times(Submitter::of(job).association(cluster, partition)?.priority?, highest),
        )
    };
    let has_accounting = cluster.config.as_ref().is_some_and(|config| config.has_accounting);
    let by_accounting = match has_accounting {
        true => {
            known(weights.fair_share, &fair_share, Factor::FairShare)?
                + known(weights.qos.weight, &qos, Factor::Qos)?
                + known(weights.association.weight, &association, Factor::Association)?
        }
        false => 0.0,
    };
    let highest = cluster.partitions.iter().map(|partition| partition.job_factor).max().unwrap_or(0);
    let asked = as_asked(candidate);
    let by_tres = weights
        .tres
        .iter()
        .filter_map(|(name, weight)| Some(weight.times(asked.get(name)?, partition.tres.get(name)?)));
    let total = by_accounting
        + weights.partition.times(partition.job_factor, highest)
        + weights.job_size * size_factor(candidate, weights, &asked)
        + by_tres.sum::<f64>();
    Ok(Some((total as i64).saturating_sub(job.request.shape.nice.unwrap_or(0)).max(LOWEST)))
}

/// The controller weighs the amounts as they are written, before it works out the nodes that they take.
fn as_asked(Candidate { cluster, job, demand, .. }: &Candidate) -> Tres {
    let (shape, mut tres) = (&job.request.shape, Tres::default());
    // After 22.05, sbatch works out the nodes from the tasks on each.
    let by_tasks = shape
        .tasks
        .zip(shape.tasks_per_node)
        .filter(|_| !cluster.is_older_than((23, 2)))
        .map(|(all, each)| all.div_ceil(each.max(1)));
    let totals =
        Totals { nodes: shape.nodes.map(|(least, _)| least).or(by_tasks).unwrap_or(1), ..shape.totals() };
    let tasks = totals.tasks.unwrap_or(totals.nodes.saturating_mul(totals.tasks_per_node.unwrap_or(1)));
    let cpus = tasks.saturating_mul(shape.cpus_per_task.unwrap_or(1));
    let has_total = shape.gpus_per(Per::Job).is_some();
    for device in
        shape.devices.iter().filter(|device| !(has_total && device.is_gpu()) || device.per == Per::Job)
    {
        tres.add_gres(&device.name, device.model.as_deref(), totals.of(device));
    }
    let (each, count) = match demand.memory() {
        Some(Memory::PerNode(size)) => (size, totals.nodes),
        Some(Memory::PerCpu(size)) => (size, cpus),
        Some(Memory::PerGpu(size)) => (size, tres.gpus().unwrap_or(0)),
        None => (0, 0),
    };
    for (name, amount) in [("node", totals.nodes), ("cpu", cpus), ("mem", each.saturating_mul(count))] {
        tres.add(name, amount);
    }
    tres
}

fn size_factor(
    Candidate { cluster, time_limit, .. }: &Candidate,
    weights: &PriorityWeights,
    asked: &Tres,
) -> f64 {
    let all_cpus: u64 = cluster.nodes.iter().map(|node| node.total(Bound::Most)[Room::CPUS]).sum();
    let share = |name, all: u64| asked.get(name).unwrap_or(0) as f64 / all.max(1) as f64;
    let (nodes, cpus) = (share("node", cluster.nodes.len() as u64), share("cpu", all_cpus));
    let size = if weights.is_size_relative_to_time {
        nodes.max(cpus) / time_limit.as_mins().max(1) as f64
    } else {
        (nodes + cpus) / 2.0
    };
    if weights.favors_small { 1.0 - size } else { size }.clamp(0.0, 1.0)
}

/// In seconds, as far as it counts.
pub(super) fn age(cluster: &Cluster, weights: &PriorityWeights, job: &Job) -> Option<i64> {
    Some(cluster.now.duration_since(job.accrued?).as_secs().clamp(0, weights.max_age_s))
}

/// What its age adds to a pending job's priority.
pub(super) fn by_age(cluster: &Cluster, job: &Job) -> i64 {
    let gained = |(weights, since): (&PriorityWeights, _)| {
        let age = cluster.now.duration_since(since).as_secs().clamp(0, weights.max_age_s);
        (weights.age * age as f64 / weights.max_age_s as f64) as i64
    };
    cluster.weights().zip(job.accrued.or(job.eligible)).map_or(0, gained)
}

/// All waiting jobs gain alike until one reaches `PriorityMaxAge`. This is how far a job has then fallen
/// back, against those that still gain, after so many more seconds.
pub(super) fn lost_to_age(cluster: &Cluster, weights: &PriorityWeights, job: &Job, seconds: i64) -> i64 {
    let past_most =
        age(cluster, weights, job).map_or(0, |age| age + seconds.min(weights.max_age_s) - weights.max_age_s);
    (weights.age * past_most.max(0) as f64 / weights.max_age_s as f64) as i64
}
