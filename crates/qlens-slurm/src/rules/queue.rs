//! The order in which the controller tries pending jobs, which is neither `squeue`'s nor `sprio`'s.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use qlens_model::Code;

use super::preemption::PreemptionTerms;
use super::submitter::Submitter;
use crate::cluster::{Cluster, Job, Partition, Phase};
use crate::preempt_mode::PreemptMode;
use crate::wording::{Caveat, Precedence};

/// A job in one of its partitions, both by index, as in Slurm's `job_queue_rec_t`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct QueueRecord {
    pub job: usize,
    pub partition: usize,
    /// If not, the job is blocked, and stands where its rank would have it.
    pub is_in_line: bool,
}

/// Across all partitions, first to last (job_scheduler.c, `build_job_queue` and `sort_job_queue2`). Each job
/// comes with what is taken off its priority. A running job that preemption would requeue stands among the blocked.
pub(super) fn sorted(cluster: &Cluster, jobs: &[(&Job, i64)]) -> Vec<QueueRecord> {
    let by_name: HashMap<&str, &Partition> = cluster.partitions.iter().map(|one| (&*one.name, one)).collect();
    let (mut line, mut blocked) = (Vec::new(), Vec::new());
    for (index, (job, _)) in jobs.iter().enumerate().filter(|(_, (job, _))| job.phase != Phase::Ended) {
        let record = |partition: &Partition, is_in_line| QueueRecord {
            job: index,
            partition: partition.index,
            is_in_line,
        };
        let partitions = job.partitions.iter().filter_map(|name| by_name.get(name.as_str()).copied());
        let Some(reason) = &job.state_reason else {
            let may_return = |partition: &&Partition| {
                PreemptionTerms::of(cluster, job, partition)
                    .is_some_and(|terms| terms.mode == PreemptMode::Requeue)
            };
            blocked.extend(partitions.take(1).filter(may_return).map(|partition| record(partition, false)));
            continue;
        };
        let open = partitions.clone().filter(|partition| considers(cluster, partition, job));
        // One partition's objection does not stop a job that names another.
        let is_local_objection = job.partitions.len() > 1
            && (job.reason.starts_with("Partition") || reason.code == Code::NotAllowed)
            && (reason.code == Code::TooLarge || open.clone().count() < job.partitions.len());
        let before = line.len();
        line.extend(
            open.filter(|_| reason.is_in_line || is_local_objection).map(|partition| record(partition, true)),
        );
        blocked.extend(
            partitions.filter(|_| line.len() == before).take(1).map(|partition| record(partition, false)),
        );
    }
    let rank = |record: &QueueRecord| rank(jobs[record.job], &cluster.partitions[record.partition]);
    line.sort_by_cached_key(rank);
    blocked.sort_by_cached_key(rank);
    // The blocked are merged in last, so that they cannot change the order of the line.
    let (line, mut blocked) =
        (preemptors_first(cluster, jobs, line), VecDeque::from(preemptors_first(cluster, jobs, blocked)));
    let mut records = Vec::with_capacity(line.len() + blocked.len());
    for record in line {
        let is_before = |other: &mut QueueRecord| {
            let (theirs, own) = (jobs[other.job].0, jobs[record.job].0);
            preempts(cluster, theirs, own) || (rank(other) < rank(&record) && !preempts(cluster, own, theirs))
        };
        records.extend(std::iter::from_fn(|| blocked.pop_front_if(is_before)));
        records.push(record);
    }
    records.extend(blocked);
    records
}

fn preempts(cluster: &Cluster, job: &Job, other: &Job) -> bool {
    let victims = job
        .qos
        .as_ref()
        .filter(|qos| job.qos != other.qos && cluster.may_preempt(qos))
        .and_then(|qos| cluster.victims_of(qos));
    victims.zip(other.qos.as_ref()).is_some_and(|(victims, qos)| victims.contains(qos))
}

/// The first difference decides. Preemption by partition follows the tiers, and so changes no
/// place within a partition.
pub(super) fn rank((job, handicap): (&Job, i64), partition: &Partition) -> impl Ord + use<> {
    let id = job.array.as_ref().map_or_else(|| job.id.parse().unwrap_or(u64::MAX), |array| array.id);
    (
        !is_expedited(job),
        job.request.shape.reservation.is_none(),
        Reverse(partition.tier),
        Reverse(job.priority_in(&partition.name).map(|priority| priority - handicap)),
        job.submitted,
        id,
        job.array.as_ref().and_then(|array| array.tasks.first().copied()),
    )
}

/// A job goes before any that its QOS may preempt. That relation need not be an order, so each
/// step takes the best job that no remaining one may preempt.
fn preemptors_first(cluster: &Cluster, jobs: &[(&Job, i64)], line: Vec<QueueRecord>) -> Vec<QueueRecord> {
    if !cluster.has_preempting_qos() {
        return line;
    }
    let mut by_qos: BTreeMap<&str, VecDeque<usize>> = BTreeMap::new();
    for (place, record) in line.iter().enumerate() {
        by_qos.entry(jobs[record.job].0.qos.as_deref().unwrap_or_default()).or_default().push_back(place);
    }
    let preempts = |a: &str, b: &str| {
        a != b && cluster.victims_of(a).is_some_and(|victims| victims.iter().any(|victim| victim == b))
    };
    let mut ordered = Vec::with_capacity(line.len());
    while let Some(qos) = by_qos.keys().copied().min_by_key(|qos| {
        let head = by_qos[qos][0];
        let is_victim = by_qos.keys().any(|other| preempts(other, qos));
        (!is_expedited(jobs[line[head].job].0), is_victim, head)
    }) {
        ordered.extend(by_qos.entry(qos).or_default().pop_front().map(|place| line[place]));
        by_qos.retain(|_, places| !places.is_empty());
    }
    ordered
}

/// Where jobs of several QOS wait, and no reply said which of those preempt.
pub(super) fn caveat(cluster: &Cluster, queue: &[QueueRecord]) -> Option<Caveat> {
    cluster.config.as_ref().filter(|config| config.preempts_by_qos)?;
    let in_line = queue.iter().filter(|record| record.is_in_line);
    let mut all = in_line.map(|record| cluster.jobs[record.job].qos.as_deref().unwrap_or_default());
    let first = all.clone().next()?;
    (all.clone().any(|qos| qos != first) && all.any(|qos| cluster.victims_of(qos).is_none()))
        .then_some(Caveat::UnknownPreemptors)
}

fn is_expedited(job: &Job) -> bool {
    job.state.contains("EXPEDITING")
}

/// What puts a job before others of higher priority in the same partition.
pub(super) fn precedence(cluster: &Cluster, job: &Job) -> Option<Precedence> {
    let may_preempt = job.qos.as_ref().is_some_and(|qos| cluster.may_preempt(qos));
    match () {
        () if is_expedited(job) => Some(Precedence::Expedited),
        () if may_preempt => Some(Precedence::Preemptor),
        () => job.request.shape.reservation.as_ref().map(|_| Precedence::Reservation),
    }
}

/// A partition passes over a job that is too long or too wide for it, or that it shuts out. Where a job names only one, its
/// reason already says so, and allows for a QOS that lifts the limit.
fn considers(cluster: &Cluster, partition: &Partition, job: &Job) -> bool {
    let is_too_large = || {
        let (qos, shape) = (cluster.qos(job.qos.as_deref()), &job.request.shape);
        partition.longest_under(qos).zip(shape.time_limit).is_some_and(|(most, limit)| limit > most)
            || partition.widest_under(qos).zip(shape.nodes).is_some_and(|(most, (least, _))| least > most)
    };
    partition.starts_jobs()
        && (job.partitions.len() == 1
            || !(is_too_large() || Submitter::of(job).partition_denial(cluster, partition).is_some()))
}
