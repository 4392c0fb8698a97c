//! The order in which the controller tries pending jobs, which is neither `squeue`'s nor `sprio`'s.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use qlens_model::{Note, Topic};

use super::reasons::{self, Effect, Meaning};
use crate::cluster::{Cluster, Job, Partition, Phase};

/// One try: a job in one of its partitions, both by index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Turn {
    pub job: usize,
    pub partition: usize,
}

pub(super) struct Line {
    /// Across all partitions, first to last.
    pub turns: Vec<Turn>,
    /// For each pending job, what its reason means.
    pub meanings: Vec<Option<Meaning>>,
    pub doubt: Option<Note>,
}

impl Line {
    pub(super) fn new(cluster: &Cluster) -> Self {
        let pending = |job: &Job| (job.phase == Phase::Pending).then(|| reasons::meaning(cluster, job));
        let meanings: Vec<Option<Meaning>> = cluster.jobs.iter().map(pending).collect();
        let index: HashMap<&str, usize> =
            (0..).zip(&cluster.partitions).map(|(at, partition)| (&*partition.name, at)).collect();
        let mut turns = Vec::new();
        for (at, (job, meaning)) in cluster.jobs.iter().zip(&meanings).enumerate() {
            let Some(meaning) = meaning else { continue };
            let partitions = job.partitions.iter().filter_map(|name| index.get(name.as_str()).copied());
            let (open, barred): (Vec<_>, Vec<_>) =
                partitions.partition(|at| considers(cluster, &cluster.partitions[*at], job));
            // One partition's objection does not stop a job that names another.
            let is_local_objection = job.reason.starts_with("Partition") && !barred.is_empty();
            if meaning.effect == Effect::InLine || is_local_objection {
                turns.extend(open.into_iter().map(|partition| Turn { job: at, partition }));
            }
        }
        turns.sort_by_cached_key(|turn| rank(cluster, *turn));
        let mut line = Self { turns, meanings, doubt: None };
        if cluster.preempts_by_qos() {
            line.put_preemptors_first(cluster);
        }
        line
    }

    /// A job goes before any that its QOS may preempt. That relation need not be an order, so each
    /// step takes the best job that no remaining one may preempt.
    fn put_preemptors_first(&mut self, cluster: &Cluster) {
        let mut by_qos: BTreeMap<&str, VecDeque<usize>> = BTreeMap::new();
        for (place, turn) in self.turns.iter().enumerate() {
            by_qos
                .entry(cluster.jobs[turn.job].qos.as_deref().unwrap_or_default())
                .or_default()
                .push_back(place);
        }
        let victims = |qos: &str| cluster.victims_of(qos);
        if by_qos.len() > 1 && cluster.config.is_some() && by_qos.keys().any(|qos| victims(qos).is_none()) {
            let text = "Jobs whose QOS may preempt go first here, but sacctmgr did not say which those are, \
                        so positions among jobs of different QOS are uncertain.";
            self.doubt = Some(Note::on(&[Topic::Order], text));
        }
        let preempts = |a: &str, b: &str| {
            a != b && victims(a).is_some_and(|victims| victims.iter().any(|victim| victim == b))
        };
        if !by_qos.keys().any(|a| by_qos.keys().any(|b| preempts(a, b))) {
            return;
        }
        let mut ordered = Vec::with_capacity(self.turns.len());
        while let Some(qos) = by_qos.keys().copied().min_by_key(|qos| {
            let head = by_qos[qos][0];
            let is_victim = by_qos.keys().any(|other| preempts(other, qos));
            (!is_expedited(&cluster.jobs[self.turns[head].job]), is_victim, head)
        }) {
            let places = by_qos.entry(qos).or_default();
            ordered.extend(places.pop_front().map(|place| self.turns[place]));
            by_qos.retain(|_, places| !places.is_empty());
        }
        self.turns = ordered;
    }
}

fn is_expedited(job: &Job) -> bool {
    job.state.contains("EXPEDITING")
}

/// The first difference decides. Preemption by partition follows the tiers, and so changes no
/// place within a partition.
pub(super) fn rank(cluster: &Cluster, turn: Turn) -> impl Ord + use<> {
    let (job, partition) = (&cluster.jobs[turn.job], &cluster.partitions[turn.partition]);
    let id = job.array.as_ref().map_or_else(|| job.id.parse().unwrap_or(u64::MAX), |array| array.id);
    (
        !is_expedited(job),
        job.request.shape.reservation.is_none(),
        Reverse(partition.tier),
        Reverse(job.priority_in(&partition.name)),
        job.submitted,
        id,
        job.array.as_ref().and_then(|array| array.tasks.first().copied()),
    )
}

/// What puts a job before others of higher priority in the same partition.
pub(super) fn precedence(cluster: &Cluster, job: &Job) -> Option<&'static str> {
    let may_preempt = job.qos.as_ref().is_some_and(|qos| cluster.may_preempt(qos));
    match () {
        () if is_expedited(job) => Some("an expedited requeue"),
        () if may_preempt => Some("a QOS that may preempt"),
        () => job.request.shape.reservation.as_ref().map(|_| "a reservation"),
    }
}

/// A partition passes over a job that is too long for it. Where a job names only one, its reason
/// already says so, and allows for a QOS that lifts the limit.
fn considers(cluster: &Cluster, partition: &Partition, job: &Job) -> bool {
    let is_too_large = || {
        let qos = cluster.qos(job.qos.as_deref());
        partition
            .longest_under(qos)
            .zip(job.request.shape.time_limit)
            .is_some_and(|(most, limit)| limit > most)
            || partition
                .widest_under(qos)
                .zip(job.request.shape.nodes)
                .is_some_and(|(most, (least, _))| least > most)
    };
    partition.starts_jobs() && (job.partitions.len() == 1 || !is_too_large())
}
