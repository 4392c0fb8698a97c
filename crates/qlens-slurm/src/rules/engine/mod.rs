//! The one model of the controller. The plan, `fit` and advice are this engine with other jobs.
//!
//! It works in passes, as the controller does. The first decides what starts now. Each later one gives
//! every job, in the queue's order, the earliest start that delays no job before it, and holds until a
//! job ends early or arrives. So where all jobs run to their limits, the second pass is the last.

mod closed_periods;
mod copies;
mod dependencies;
mod depth;
mod diagnose;
mod eligibility;
mod limit_space;
mod outcome;
mod pass;
mod placement;
mod preview;
mod set_aside;
mod starts_now;
mod victims;

use std::borrow::Cow;
use std::rc::Rc;

use foldhash::HashMap;
use jiff::SignedDuration;
use qlens_model::Code;

pub(super) use dependencies::{Targets, Term};
pub(super) use outcome::JobOutcome;
pub(super) use pass::Pass;
pub(super) use preview::Preview;
pub(super) use starts_now::{JobInLine, JobOnNodes, JobStart, starts_now};

use super::priority;
use super::queue::{self, QueueRecord};
use super::space::{FOREVER, SOON, Span, Time, seconds};
use crate::cluster::{Bound, Cluster, Job, Phase};
use crate::wording::{Gap, Start};
use depth::Overlaps;

/// A place in the queue as it is, and as age will have changed it.
pub(super) type Turn = [usize; 2];

/// A job with the times that the engine plays for it.
#[derive(Clone, Copy)]
pub(super) struct TimedJob<'a> {
    pub job: &'a Job,
    /// The run that the controller plans for.
    pub reserved: Time,
    /// The run that it really has.
    pub real: Time,
    /// It needs room for its reserved run, but is booked only for its real one.
    pub is_foreseen: bool,
    /// When the controller learns of it.
    pub arrives: Time,
    /// What it falls back in priority, by age, before it starts.
    pub handicap: i64,
}

impl<'a> TimedJob<'a> {
    pub(super) fn new(job: &'a Job, reserved: Option<SignedDuration>, real: Option<SignedDuration>) -> Self {
        let reserved = reserved.map_or(FOREVER, seconds);
        let real = real.map_or(FOREVER, seconds).min(reserved);
        Self { job, reserved, real, is_foreseen: false, arrives: 0, handicap: 0 }
    }

    pub(super) fn to_limit(job: &'a Job) -> Self {
        Self::new(job, job.time_limit, None)
    }

    fn booked(&self) -> Time {
        if self.is_foreseen { self.real } else { self.reserved }
    }

    fn span_from(&self, start: Time) -> Span {
        let end = |run: Time| if run == FOREVER { FOREVER } else { start.saturating_add(run).max(SOON) };
        Span { start, end: end(self.booked()), real_end: end(self.real) }
    }

    /// Slurm's own end time is kept where it applies, since it allows for a suspension.
    fn span_so_far(&self, cluster: &Cluster) -> Span {
        let by_limit = Span::to_limit(cluster, self.job);
        let played = self.span_from(by_limit.start);
        let end_of = |run, end: Time| {
            if run == Self::to_limit(self.job).reserved { by_limit.end } else { end.min(by_limit.end) }
        };
        Span {
            end: end_of(self.booked(), played.end),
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
    /// The order now, and the one that age makes of it.
    queues: [Cow<'a, [QueueRecord]>; 2],
    has_unlisted_use: bool,
    overlaps: Rc<Overlaps>,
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
            queues: [queue.into(), queue.into()],
            has_unlisted_use: eligibility::has_unlisted_use(cluster),
            overlaps: Rc::new(Overlaps::new(cluster)),
            targets: Rc::new(Targets::new(cluster)),
            components,
        }
    }

    /// Each added job takes the next index, and the place in the queue that its priority gives it.
    pub(super) fn with(mut self, added: impl IntoIterator<Item = TimedJob<'a>>) -> Self {
        let before = self.jobs.len();
        self.jobs.extend(added);
        if self.jobs.len() > before {
            self.queues = [self.sorted(false), self.sorted(true)];
        }
        self
    }

    fn sorted(&self, is_aged: bool) -> Cow<'a, [QueueRecord]> {
        let jobs = self.jobs.iter().map(|timed| (timed.job, if is_aged { timed.handicap } else { 0 }));
        queue::sorted(self.cluster, &Vec::from_iter(jobs)).into()
    }

    /// By job, how far it falls back by the time that it starts in the present order. It is empty where jobs are
    /// of nearly one age. Those that Slurm has not tried yet are left out, so that a new job changes none of it.
    pub(super) fn handicaps(mut self) -> Vec<i64> {
        let cluster = self.cluster;
        let Some(weights) = cluster.weights().filter(|weights| weights.age > 0.0) else { return Vec::new() };
        let pending = cluster.jobs.iter().filter(|job| job.phase == Phase::Pending);
        if pending.filter_map(|job| priority::age(cluster, weights, job)).max()
            <= Some(weights.max_age_s / 50)
        {
            return Vec::new();
        }
        for queue in &mut self.queues {
            queue.to_mut().retain(|record| cluster.jobs[record.job].reason_code() != Some(&Code::NotTried));
        }
        let mut pass = Pass::first(&self).next();
        pass.look_no_further_than(weights.max_age_s);
        pass.play_to(usize::MAX);
        let handicap = |(job, outcome): (&Job, &JobOutcome)| match (job.phase, job.reason_code()) {
            (Phase::Running | Phase::Ended, _) | (_, Some(Code::NotTried)) => 0,
            _ => priority::lost_to_age(
                cluster,
                weights,
                job,
                outcome.tasks.first().map_or(FOREVER, |first| first.start),
            ),
        };
        cluster.jobs.iter().zip(&pass.outcomes).map(handicap).collect()
    }

    pub(super) fn aged(mut self, handicaps: &[i64]) -> Self {
        if handicaps.iter().any(|handicap| *handicap > 0) {
            self.jobs.iter_mut().zip(handicaps).for_each(|(timed, handicap)| timed.handicap = *handicap);
            self.queues[1] = self.sorted(true);
        }
        self
    }

    /// The job at this index, as the engine plays it.
    pub(super) fn job(&self, index: usize) -> TimedJob<'a> {
        self.jobs[index]
    }

    /// That of the first record of a job which is in the queue.
    pub(super) fn turn_of(&self, job: usize) -> Turn {
        self.queues.each_ref().map(|queue| queue.iter().take_while(|record| record.job != job).count())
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
        self.jobs.iter().all(|timed| timed.real == timed.booked() && timed.arrives == 0)
    }

    /// The one that a job which is not in the queue would have.
    pub(super) fn turn_for(&self, timed: TimedJob<'a>) -> Turn {
        if self.cluster.has_preempting_qos() {
            return self.clone().with([timed]).turn_of(self.jobs.len());
        }
        let partitions = timed.job.partitions.iter().filter_map(|name| self.cluster.partition(name));
        [0, 1].map(|order| {
            let rank = |timed: &TimedJob, partition| {
                queue::rank((timed.job, timed.handicap * order as i64), partition)
            };
            let own = partitions.clone().map(|partition| rank(&timed, partition)).min();
            let rank_of = |record: &QueueRecord| {
                rank(&self.jobs[record.job], &self.cluster.partitions[record.partition])
            };
            self.queues[order].partition_point(|record| Some(rank_of(record)) <= own)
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
