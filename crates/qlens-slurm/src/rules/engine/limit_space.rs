//! What jobs share besides nodes, over time: accounting limits, licences and an array's throttle.

use std::rc::Rc;

use foldhash::HashMap;
use qlens_model::Visibility;

use crate::cluster::{Cluster, Job, License, Partition, Phase, Room};
use crate::limit::{Limit, Measure};
use crate::rules::candidate::Candidate;
use crate::rules::demand::charge;
use crate::rules::space::{Allocation, FOREVER, Span, Time, Timeline, offset};
use crate::rules::{budget, licenses, limits};
use crate::tres::Tres;

/// Each counter begins at this, and not at its limit, since `LimitFactor` gives jobs different limits on one count.
const PLENTY: u64 = 1 << 62;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum CounterKey {
    Limit(Limit),
    /// As the jobs of this reservation, or of none, find it.
    License(String, Option<usize>),
    Throttle {
        array: u64,
    },
}

#[derive(Clone)]
struct Counter {
    timeline: Timeline,
    /// For each amount, a time before which that much is never free.
    exhausted_until: HashMap<u64, Time>,
    /// What a job takes comes back by decay and real run times, which the plan does not play. So only starts now count.
    is_never_returned: bool,
    /// For a limit on nodes, when each is last counted. A node counts once, however many jobs share it.
    nodes: Option<HashMap<usize, (Time, Time)>>,
}

/// What a job is held to.
#[derive(Clone, Copy)]
pub(super) enum Rule<'c> {
    Limit(&'c Limit),
    License(&'c str),
    Throttle,
}

/// What a job needs of one counter.
#[derive(Clone, Copy)]
pub(super) struct Need<'c> {
    rule: Rule<'c>,
    counter: usize,
    /// How much must be left for it to start.
    left: u64,
    taken: u64,
}

/// A job that holds resources as a pass begins.
struct StartedJob<'a> {
    job: &'a Job,
    partition: Option<&'a Partition>,
    reservation: Option<usize>,
    size: Tres,
    nodes: Vec<usize>,
    span: Span,
}

#[derive(Clone)]
pub(super) struct LimitSpace<'a> {
    cluster: &'a Cluster,
    started: Rc<[StartedJob<'a>]>,
    keys: HashMap<CounterKey, usize>,
    /// The same for the limits as jobs have them, to spare making a key.
    by_limit: HashMap<Limit, usize>,
    counters: Vec<Counter>,
}

impl Counter {
    fn new() -> Self {
        Self {
            timeline: Timeline::new(Room::single(PLENTY)),
            exhausted_until: HashMap::default(),
            is_never_returned: false,
            nodes: None,
        }
    }

    fn hold(&mut self, start: Time, end: Time, amount: u64) {
        if amount > 0 {
            self.timeline.take(start.max(0), end, &Room::single(amount));
        }
    }

    fn take(&mut self, Span { start, end, .. }: Span, amount: u64, nodes: impl Iterator<Item = usize>) {
        match &mut self.nodes {
            Some(counted) => nodes.for_each(|node| {
                let start = start.max(0);
                let (from, until) = counted.entry(node).or_insert((start, start));
                let is_joined = (*from..=*until).contains(&start);
                self.timeline.take(if is_joined { *until } else { start }, end, &Room::single(1));
                (*from, *until) = if is_joined { (*from, end.max(*until)) } else { (start, end) };
            }),
            None if self.is_never_returned => self.hold(0, FOREVER, if start > 0 { 0 } else { amount }),
            None => self.hold(start, end, amount),
        }
    }
}

impl Need<'_> {
    fn left_for(amount: u64, limit: u64) -> u64 {
        if amount == 0 { 0 } else { PLENTY.saturating_add(amount).saturating_sub(limit) }
    }
}

impl<'a> LimitSpace<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        allocations: &[Allocation],
        job_at: impl Fn(usize) -> &'a Job,
    ) -> Self {
        let started = |allocation: &Allocation| {
            let (job, partition) =
                (job_at(allocation.job?), allocation.partition.map(|at| &cluster.partitions[at]));
            let size = match partition {
                Some(partition) if job.phase == Phase::Pending => {
                    charge(cluster, partition, &allocation.parts)
                }
                _ => job.request.tres.clone(),
            };
            let nodes = allocation.parts.iter().map(|(node, _)| *node).collect();
            Some(StartedJob {
                job,
                partition,
                reservation: allocation.reservation,
                size,
                nodes,
                span: allocation.span,
            })
        };
        let started = allocations.iter().filter_map(started).collect();
        Self {
            cluster,
            started,
            keys: HashMap::default(),
            by_limit: HashMap::default(),
            counters: Vec::new(),
        }
    }

    /// For a job of this size on these nodes, over this run (acct_policy.c, `acct_policy_job_runnable_post_select`).
    pub(super) fn needs<'c>(
        &mut self,
        candidate: &'c Candidate,
        size: &Tres,
        parts: &[(usize, Room)],
        start: Time,
        run: Time,
    ) -> Vec<Need<'c>> {
        let (cluster, job) = (self.cluster, candidate.job);
        let mut needs = Vec::new();
        for limit in candidate.limits.iter().filter(|limit| limit.is_shared()) {
            let taken = self.taken_by(limit, job, size);
            // A job that is in the queue has been counted as submitted.
            if limit.cost(size, candidate.time_limit) == 0
                || (limit.measure == Measure::SubmittedJobs && !job.is_new)
            {
                continue;
            }
            let counter = self.counter_of(limit);
            let covers = |(from, until): &(Time, Time)| *from <= start && start.saturating_add(run) <= *until;
            let needed = match &self.counters[counter].nodes {
                _ if !candidate.is_held_to(limit) => 0,
                Some(counted) => {
                    parts.iter().filter(|(node, _)| !counted.get(node).is_some_and(covers)).count() as u64
                }
                None => taken.max(1),
            };
            needs.push(Need {
                rule: Rule::Limit(limit),
                counter,
                left: Need::left_for(needed, limit.amount),
                taken,
            });
        }
        for (name, count) in licenses::asked(job) {
            let Some(license) = cluster.licenses.as_ref().and_then(|all| all.get(name)) else { continue };
            let own = candidate.access.reservation;
            let counter = self.counter(CounterKey::License(name.into(), own), |space| {
                space.license_counter(name, license, own)
            });
            needs.push(Need {
                rule: Rule::License(name),
                counter,
                left: Need::left_for(count, license.total),
                taken: count,
            });
        }
        if let Some((array, throttle)) =
            job.array.as_ref().and_then(|array| Some((array.id, array.throttle?)))
        {
            let counter = self.counter(CounterKey::Throttle { array }, |space| {
                let mut counter = Counter::new();
                space.started.iter().for_each(|one| {
                    counter.hold(one.span.start, one.span.end, one.job.is_in_array(array).into())
                });
                counter
            });
            needs.push(Need { rule: Rule::Throttle, counter, left: Need::left_for(1, throttle), taken: 1 });
        }
        needs
    }

    /// Unless limits are `safe`, a job starts on whatever is left of a budget, and takes nothing in advance.
    fn taken_by(&self, limit: &Limit, job: &Job, size: &Tres) -> u64 {
        let cost = limit.cost(size, job.time_limit.unwrap_or(jiff::SignedDuration::MAX));
        match limit.measure {
            Measure::Minutes(_) | Measure::WallMinutes if !self.cluster.guards_budgets() => 0,
            Measure::Minutes(_) | Measure::WallMinutes | Measure::RunMinutes(_) => {
                (cost as f64 * limits::usage_factor(self.cluster, job)) as u64
            }
            _ => cost,
        }
    }

    /// The nodes that a limit on nodes already counts after `from`, which Slurm prefers.
    pub(super) fn counted_nodes(&mut self, candidate: &Candidate, from: Time) -> Vec<usize> {
        let Some(limit) = candidate.limits.iter().find(|limit| limit.counts_nodes()) else {
            return Vec::new();
        };
        let counter = self.counter_of(limit);
        let counted = self.counters[counter].nodes.iter().flatten().filter(|(_, (_, until))| *until > from);
        let mut nodes: Vec<usize> = counted
            .map(|(node, _)| *node)
            .filter(|node| candidate.partition.nodes.binary_search(node).is_ok())
            .collect();
        nodes.sort_unstable();
        nodes
    }

    fn counter(&mut self, key: CounterKey, make: impl FnOnce(&Self) -> Counter) -> usize {
        if !self.keys.contains_key(&key) {
            self.counters.push(make(self));
        }
        *self.keys.entry(key).or_insert(self.counters.len() - 1)
    }

    fn counter_of(&mut self, limit: &Limit) -> usize {
        if let Some(known) = self.by_limit.get(limit) {
            return *known;
        }
        let counter = self.counter(CounterKey::Limit(Limit { amount: 0, ..limit.clone() }), |space| {
            space.limit_counter(limit)
        });
        *self.by_limit.entry(limit.clone()).or_insert(counter)
    }

    fn limit_counter(&self, limit: &Limit) -> Counter {
        let (cluster, is_held) = (self.cluster, limit.is_held_while_running());
        let mut counter = Counter {
            is_never_returned: !is_held,
            nodes: limit.counts_nodes().then(HashMap::default),
            ..Counter::new()
        };
        let is_uncounted = |job: &Job| {
            if limit.measure == Measure::SubmittedJobs {
                job.is_new
            } else {
                is_held || job.phase == Phase::Pending
            }
        };
        for one in self
            .started
            .iter()
            .filter(|one| is_uncounted(one.job) && limits::counts(cluster, limit, one.job, one.partition))
        {
            counter.take(one.span, self.taken_by(limit, one.job, &one.size), one.nodes.iter().copied());
        }
        let besides = match is_held {
            true if cluster.visibility == Visibility::All => 0,
            true => limit.counted.unwrap_or(0).saturating_sub(PLENTY - counter.timeline.least(0, 0)[0]),
            false => budget::counted(cluster, limit).unwrap_or(0),
        };
        counter.hold(0, FOREVER, besides);
        budget::runs_out_at(cluster, limit, None).inspect(|time| counter.hold(*time, FOREVER, limit.amount));
        counter
    }

    fn license_counter(&self, name: &str, license: &License, own: Option<usize>) -> Counter {
        let (cluster, mut counter) = (self.cluster, Counter::new());
        let reserved = |at: usize| licenses::count_in(&cluster.reservations[at].licenses, name);
        let (mut listed_use, mut listed_reserved) = (0_u64, 0_u64);
        for one in self.started.iter() {
            let held = licenses::held_by(one.job, name);
            listed_use = listed_use.saturating_add(if one.job.phase == Phase::Running { held } else { 0 });
            // Those of another reservation's jobs are among the reserved ones.
            if one.reservation == own || one.reservation.is_none_or(|at| reserved(at) == 0) {
                counter.hold(one.span.start, one.span.end, held);
            }
        }
        for (at, reservation) in cluster.reservations.iter().enumerate() {
            let [start, end] = [reservation.start, reservation.end].map(|time| offset(cluster, time));
            listed_reserved = listed_reserved.saturating_add(if start == 0 { reserved(at) } else { 0 });
            counter.hold(start, end, if own == Some(at) { 0 } else { reserved(at) });
        }
        // What is held outside the listed jobs and reservations, as from a licence server, has no known end.
        let unlisted = license.total.saturating_sub(license.unused).saturating_sub(listed_use);
        counter.hold(0, FOREVER, unlisted + license.reserved.saturating_sub(listed_reserved));
        counter
    }

    /// Of making its counters, in units of one look at a node.
    pub(super) fn effort(&self) -> usize {
        self.counters.len() * self.started.len() / 8
    }

    /// A budget bears on the start alone.
    fn checked_run(&self, need: &Need, run: Time) -> Time {
        if self.counters[need.counter].is_never_returned { 0 } else { run }
    }

    /// The first start at or after `from` that all of them allow, or one that allows none.
    pub(super) fn earliest<'c>(
        &mut self,
        needs: &[Need<'c>],
        mut from: Time,
        run: Time,
    ) -> Result<Time, Rule<'c>> {
        loop {
            let before = from;
            for need in needs {
                let (run, is_enough) = (self.checked_run(need, run), |left: &Room| left[0] >= need.left);
                let Counter { timeline, exhausted_until, .. } = &mut self.counters[need.counter];
                let first = exhausted_until.entry(need.left).or_insert(0);
                *first = timeline.earliest(*first, 0, is_enough).unwrap_or(FOREVER);
                from = timeline.earliest(from.max(*first), run, is_enough).ok_or(need.rule)?;
            }
            if from == before {
                return Ok(from);
            }
        }
    }

    /// One that does not allow this run.
    pub(super) fn short<'c>(&self, needs: &[Need<'c>], start: Time, run: Time) -> Option<Rule<'c>> {
        let is_short = |need: &&Need| {
            self.counters[need.counter].timeline.least(start, self.checked_run(need, run))[0] < need.left
        };
        needs.iter().find(is_short).map(|need| need.rule)
    }

    pub(super) fn book(&mut self, needs: &[Need], span: Span, parts: &[(usize, Room)]) {
        for need in needs {
            self.counters[need.counter].take(span, need.taken, parts.iter().map(|(node, _)| *node));
        }
    }
}
