//! The one model of the controller. The plan, `fit` and advice are this engine with other jobs.
//!
//! It works in passes, as the controller does. The first decides what starts now. Each later one gives
//! every job, in the queue's order, the earliest start that delays no job before it, and holds until a
//! job ends early or arrives. So where all jobs run to their limits, the second pass is the last.

mod dependencies;
mod depth;
mod diagnose;
mod eligibility;
mod limit_space;
mod outcome;
mod pass;
mod placement;
mod preview;

use std::borrow::Cow;
use std::rc::Rc;

use foldhash::HashMap;
use jiff::SignedDuration;

pub(super) use dependencies::Targets;
pub(super) use pass::Pass;
pub(super) use preview::Preview;

use super::queue::{self, QueueRecord};
use super::space::{FOREVER, SOON, Span, Time, seconds};
use crate::cluster::{Bound, Cluster, Job, Phase};
use crate::wording::{Gap, Start};

/// A job with the times that the engine plays for it.
#[derive(Clone, Copy)]
pub(super) struct TimedJob<'a> {
    pub job: &'a Job,
    /// The run that the controller plans for.
    pub reserved: Time,
    /// The run that it really has.
    pub real: Time,
    /// When the controller learns of it.
    pub arrives: Time,
}

impl<'a> TimedJob<'a> {
    pub(super) fn new(job: &'a Job, reserved: Option<SignedDuration>, real: Option<SignedDuration>) -> Self {
        let reserved = reserved.map_or(FOREVER, seconds);
        Self { job, reserved, real: real.map_or(FOREVER, seconds).min(reserved), arrives: 0 }
    }

    pub(super) fn to_limit(job: &'a Job) -> Self {
        Self::new(job, job.time_limit, None)
    }

    fn span_from(&self, start: Time) -> Span {
        let end = |run: Time| if run == FOREVER { FOREVER } else { start.saturating_add(run).max(SOON) };
        Span { start, end: end(self.reserved), real_end: end(self.real) }
    }

    /// Slurm's own end time is kept where it applies, since it allows for a suspension.
    fn span_so_far(&self, cluster: &Cluster) -> Span {
        let by_limit = Span::to_limit(cluster, self.job);
        let played = self.span_from(by_limit.start);
        let end_of = |run, end: Time| {
            if run == Self::to_limit(self.job).reserved { by_limit.end } else { end.min(by_limit.end) }
        };
        Span {
            end: end_of(self.reserved, played.end),
            real_end: end_of(self.real, played.real_end),
            ..played
        }
    }
}

#[derive(Clone)]
pub(super) struct Engine<'a> {
    cluster: &'a Cluster,
    bound: Bound,
    /// The cluster's, by the same indexes, and then those that were added.
    jobs: Vec<TimedJob<'a>>,
    queue: Cow<'a, [QueueRecord]>,
    targets: Rc<Targets<'a>>,
    /// The components of each pending heterogeneous job, by its leader.
    components: HashMap<u64, Vec<usize>>,
}

impl<'a> Engine<'a> {
    /// `jobs` are the cluster's, and `queue` is their order.
    pub(super) fn new(
        cluster: &'a Cluster,
        bound: Bound,
        jobs: Vec<TimedJob<'a>>,
        queue: &'a [QueueRecord],
    ) -> Self {
        let mut components: HashMap<u64, Vec<usize>> = HashMap::default();
        for (index, job) in cluster.jobs.iter().enumerate().filter(|(_, job)| job.phase == Phase::Pending) {
            job.het.inspect(|(leader, _)| components.entry(*leader).or_default().push(index));
        }
        Self {
            cluster,
            bound,
            jobs,
            queue: queue.into(),
            targets: Rc::new(Targets::new(cluster)),
            components,
        }
    }

    /// Each added job takes the next index, and the place in the queue that its priority gives it.
    pub(super) fn with(mut self, added: impl IntoIterator<Item = TimedJob<'a>>) -> Self {
        let before = self.jobs.len();
        self.jobs.extend(added);
        if self.jobs.len() > before {
            self.queue =
                queue::sorted(self.cluster, &Vec::from_iter(self.jobs.iter().map(|timed| timed.job))).into();
        }
        self
    }

    /// Plays on from `pass` until nothing can upset the plan any more. The last pass has every job's start.
    /// If only the jobs before `position` matter, and none ends early, that pass may stop there.
    fn play_from(mut pass: Pass, position: usize) -> Pass {
        loop {
            // 1. Try each pending job in the queue's order, and book the earliest slot that it may have.
            pass.play_to(position);
            // 2. The bookings stand until a job ends before its limit, or a new one arrives.
            if pass.is_last() {
                return pass;
            }
            // 3. Start the jobs that are due before then, end those that have run, and plan the rest anew.
            pass = pass.next();
        }
    }

    pub(super) fn play(&self) -> Pass<'_> {
        Self::play_from(Pass::first(self), usize::MAX)
    }

    /// Whether all that a later pass books is sure to stand.
    fn is_settled_by_limits(&self) -> bool {
        self.jobs.iter().all(|timed| timed.real == timed.reserved && timed.arrives == 0)
    }

    /// How many of the queue's records come before that of a job which is not in it.
    pub(super) fn position_for(&self, job: &'a Job, partition: usize) -> usize {
        if self.cluster.has_preempting_qos() {
            let queue = self.clone().with([TimedJob::to_limit(job)]).queue;
            return queue.iter().take_while(|record| record.job != self.jobs.len()).count();
        }
        let rank = |job, partition: usize| queue::rank(job, &self.cluster.partitions[partition]);
        self.queue.partition_point(|record| {
            rank(self.jobs[record.job].job, record.partition) <= rank(job, partition)
        })
    }
}

/// The start that the least and the most room agree on. Otherwise it hangs on the nodes in doubt: those of the
/// job's partitions or, if these have none, those that the jobs ahead may use.
pub(super) fn agreed(cluster: &Cluster, job: &Job, starts: impl IntoIterator<Item = Start>) -> Start {
    let doubt = || {
        let own = job.partitions.iter().filter_map(|name| cluster.partition(name));
        let own = cluster.inexact_among(own.flat_map(|partition| partition.nodes.iter().copied()));
        Start::Unknown(Gap::NodeUse(if own.is_empty() {
            cluster.inexact_among(0..cluster.nodes.len())
        } else {
            own
        }))
    };
    starts.into_iter().reduce(|least, most| if least == most { least } else { doubt() }).unwrap_or_else(doubt)
}
