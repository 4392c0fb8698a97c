//! What jobs share besides nodes, over time: accounting limits, licences and an array's throttle.

use std::rc::Rc;

use foldhash::HashMap;
use qlens_model::Visibility;

use crate::cluster::{Cluster, Job, Partition, Phase, Room};
use crate::limit::{Limit, Measure};
use crate::rules::candidate::Candidate;
use crate::rules::demand::charge;
use crate::rules::space::{Allocation, FOREVER, Span, Time, Timeline};
use crate::rules::{licenses, limits};
use crate::tres::Tres;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(in crate::rules) enum SharedResource {
    Limit(Limit),
    License(String),
    Throttle { array: u64 },
}

#[derive(Clone)]
struct Counter {
    shared: SharedResource,
    timeline: Timeline,
    /// For each amount, a time before which that much is never free.
    exhausted_until: HashMap<u64, Time>,
    /// For a limit on nodes, when each is last counted. A node counts once, however many jobs share it.
    nodes: Option<HashMap<usize, (Time, Time)>>,
}

/// What a job needs of one counter.
#[derive(Clone, Copy)]
pub(super) struct Need {
    counter: usize,
    /// How much must be free for it to start.
    free: u64,
    taken: u64,
}

/// A job that holds resources as a pass begins.
struct StartedJob<'a> {
    job: &'a Job,
    partition: Option<&'a Partition>,
    size: Tres,
    nodes: Vec<usize>,
    span: Span,
}

#[derive(Clone)]
pub(super) struct LimitSpace<'a> {
    cluster: &'a Cluster,
    started: Rc<[StartedJob<'a>]>,
    by_limit: HashMap<Limit, usize>,
    others: HashMap<SharedResource, usize>,
    counters: Vec<Counter>,
}

impl Counter {
    fn new(shared: SharedResource, amount: u64) -> Self {
        let nodes = matches!(&shared, SharedResource::Limit(limit) if limit.is_held_while_running() && limit.tres() == Some("node"));
        Self {
            shared,
            timeline: Timeline::new(Room::single(amount)),
            exhausted_until: HashMap::default(),
            nodes: nodes.then(HashMap::default),
        }
    }

    fn take(&mut self, span: Span, amount: u64, nodes: impl Iterator<Item = usize>) {
        let (start, end) = (span.start.max(0), span.end);
        match (&self.shared, &mut self.nodes) {
            (_, Some(counted)) => nodes.for_each(|node| {
                let (from, until) = counted.entry(node).or_insert((start, start));
                let is_joined = (*from..=*until).contains(&start);
                self.timeline.take(if is_joined { *until } else { start }, end, &Room::single(1));
                (*from, *until) = if is_joined { (*from, end.max(*until)) } else { (start, end) };
            }),
            // Minutes come back by decay and real run times, which the plan does not play. So only starts now count.
            (SharedResource::Limit(limit), _) if !limit.is_held_while_running() && start > 0 => {}
            (SharedResource::Limit(limit), _) if !limit.is_held_while_running() => {
                self.timeline.take(0, FOREVER, &Room::single(amount))
            }
            _ if amount > 0 => self.timeline.take(start, end, &Room::single(amount)),
            _ => {}
        }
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
            Some(StartedJob {
                job,
                partition,
                size,
                nodes: allocation.parts.iter().map(|(node, _)| *node).collect(),
                span: allocation.span,
            })
        };
        let started = allocations.iter().filter_map(started).collect();
        Self {
            cluster,
            started,
            by_limit: HashMap::default(),
            others: HashMap::default(),
            counters: Vec::new(),
        }
    }

    /// For a job of this size on these nodes, over this run (acct_policy.c, `acct_policy_job_runnable_post_select`).
    pub(super) fn needs(
        &mut self,
        candidate: &Candidate,
        size: &Tres,
        parts: &[(usize, Room)],
        start: Time,
        run: Time,
    ) -> Vec<Need> {
        let (cluster, job) = (self.cluster, candidate.job);
        let guards_budgets = cluster.config.as_ref().is_some_and(|config| config.guards_budgets);
        let mut needs = Vec::new();
        for limit in candidate.limits.iter().filter(|limit| limit.is_shared()) {
            let cost = limit.cost(size, candidate.time_limit);
            // A job that is in the queue has been counted as submitted.
            if cost == 0 || (limit.measure == Measure::SubmittedJobs && !job.is_new) {
                continue;
            }
            let counter = self.counter_of(limit);
            let (free, taken) = match &self.counters[counter].nodes {
                Some(counted) => {
                    let covers =
                        |(from, until): &(Time, Time)| *from <= start && start.saturating_add(run) <= *until;
                    (
                        parts.iter().filter(|(node, _)| !counted.get(node).is_some_and(covers)).count()
                            as u64,
                        cost,
                    )
                }
                // Unless limits are `safe`, a job starts on whatever is left of a budget.
                None if limit.is_budget() && !guards_budgets => (1, 0),
                None => (cost, cost),
            };
            needs.push(Need { counter, free: if candidate.is_held_to(limit) { free } else { 0 }, taken });
        }
        for (name, count) in licenses::asked(job) {
            let Some(&(total, free)) = cluster.licenses.as_ref().and_then(|all| all.get(name)) else {
                continue;
            };
            let held = |job: &Job| licenses::held_by(job, name);
            // What is held outside the listed jobs, as from a licence server, has no known end.
            let running = cluster.jobs.iter().filter(|job| job.phase == Phase::Running);
            let within_reach = || running.map(held).fold(free, u64::saturating_add).min(total);
            needs.push(Need {
                counter: self.counter(SharedResource::License(name.into()), within_reach, held),
                free: count,
                taken: count,
            });
        }
        if let Some((array, throttle)) =
            job.array.as_ref().and_then(|array| Some((array.id, array.throttle?)))
        {
            let counter = self.counter(
                SharedResource::Throttle { array },
                || throttle,
                |job| job.is_in_array(array).into(),
            );
            needs.push(Need { counter, free: 1, taken: 1 });
        }
        needs
    }

    fn counter_of(&mut self, limit: &Limit) -> usize {
        if let Some(known) = self.by_limit.get(limit) {
            return *known;
        }
        let cluster = self.cluster;
        let counts = |started: &&StartedJob| {
            (limit.is_held_while_running() || started.job.phase == Phase::Pending)
                && limits::counts(cluster, limit, started.job, started.partition)
        };
        let cost = |started: &StartedJob| {
            limit.cost(&started.size, started.job.time_limit.unwrap_or(jiff::SignedDuration::MAX))
        };
        let unlisted = match limit.is_held_while_running() {
            true if cluster.visibility == Visibility::All => 0,
            true => limit
                .counted
                .unwrap_or(0)
                .saturating_sub(self.started.iter().filter(counts).map(cost).fold(0, u64::saturating_add)),
            false => limits::used(cluster, limit).unwrap_or(0),
        };
        let mut counter =
            Counter::new(SharedResource::Limit(limit.clone()), limit.amount.saturating_sub(unlisted));
        for started in self
            .started
            .iter()
            .filter(counts)
            .filter(|started| started.job.is_new || limit.measure != Measure::SubmittedJobs)
        {
            counter.take(started.span, cost(started), started.nodes.iter().copied());
        }
        self.counters.push(counter);
        *self.by_limit.entry(limit.clone()).or_insert(self.counters.len() - 1)
    }

    fn counter(
        &mut self,
        shared: SharedResource,
        amount: impl FnOnce() -> u64,
        held: impl Fn(&Job) -> u64,
    ) -> usize {
        *self.others.entry(shared).or_insert_with_key(|shared| {
            let mut counter = Counter::new(shared.clone(), amount());
            self.started
                .iter()
                .for_each(|started| counter.take(started.span, held(started.job), std::iter::empty()));
            self.counters.push(counter);
            self.counters.len() - 1
        })
    }

    /// The first start at or after `from` that all of them allow, or one that allows none.
    pub(super) fn earliest(
        &mut self,
        needs: &[Need],
        mut from: Time,
        run: Time,
    ) -> Result<Time, SharedResource> {
        loop {
            let before = from;
            for need in needs {
                let Counter { shared, timeline, exhausted_until, .. } = &mut self.counters[need.counter];
                let is_enough = |left: &Room| left[0] >= need.free;
                let first = exhausted_until.entry(need.free).or_insert(0);
                *first = timeline.earliest(*first, 0, is_enough).unwrap_or(FOREVER);
                from = timeline.earliest(from.max(*first), run, is_enough).ok_or_else(|| shared.clone())?;
            }
            if from == before {
                return Ok(from);
            }
        }
    }

    /// One that does not allow this run.
    pub(super) fn short(&self, needs: &[Need], start: Time, run: Time) -> Option<&SharedResource> {
        let is_short = |need: &&Need| self.counters[need.counter].timeline.least(start, run)[0] < need.free;
        needs.iter().find(is_short).map(|need| &self.counters[need.counter].shared)
    }

    pub(super) fn book(&mut self, needs: &[Need], span: Span, parts: &[(usize, Room)]) {
        for need in needs {
            self.counters[need.counter].take(span, need.taken, parts.iter().map(|(node, _)| *node));
        }
    }
}
