//! Queues that share quota or nodes, through time: workloads end and arrive, and the scheduler admits what it can.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Job, Start};

use super::cache::SchedulerCache;
use super::candidate::{Candidate, QuotaReservation};
use super::cycle::{Admitted, CohortScheduler};
use super::pending::PendingQueue;
use crate::cluster::Cluster;
use crate::wording::{Action, Condition, Gap, LATER_WORKLOAD, PlannedStart};

/// The index cannot prune every mix of requests, so this keeps the worst case linear.
const EFFORT_PER_WORKLOAD: u64 = 5_000;
/// Quota that is held now is not free now, even if its holder is evicted or overdue.
const SOONEST_END: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone)]
enum ReplayEvent {
    End(Rc<QuotaReservation>),
    Join { pending: usize, place: usize },
}

/// What is still to happen in a tree. A clone is cheap.
#[derive(Clone, Default)]
pub(super) struct Upcoming {
    /// By instant and workload.
    events: BTreeMap<(Timestamp, usize), ReplayEvent>,
    /// Holders of quota whose end has no time, oldest first.
    endless: VecDeque<Rc<QuotaReservation>>,
    pub(super) has_evictions: bool,
}

impl Upcoming {
    pub(super) fn hold(&mut self, holder: Rc<QuotaReservation>, now: Timestamp, end: Option<Timestamp>) {
        match end.and_then(|end| Some(end.max(now.checked_add(SOONEST_END).ok()?))) {
            Some(end) => drop(self.events.insert((end, holder.id), ReplayEvent::End(holder))),
            None => self.endless.push_back(holder),
        }
    }
}

#[derive(Clone)]
pub(super) struct CohortReplay<'a> {
    cluster: &'a Cluster,
    jobs: &'a [Job],
    pub(super) scheduler: CohortScheduler<'a>,
    upcoming: Upcoming,
    most_effort: u64,
    /// How many candidates may be admitted.
    admissible: usize,
    pub(super) starts: HashMap<usize, PlannedStart>,
    /// By candidate, how many copies start at the cluster's own instant.
    pub(super) started_now: HashMap<usize, u64>,
    /// By candidate, the workloads that its start preempts.
    preempts: HashMap<usize, Vec<usize>>,
    /// By workload, how long it ran before it was evicted.
    spent: HashMap<usize, SignedDuration>,
    instant: Timestamp,
    /// Past the last known end: the workloads that held quota then, and how many have ended since.
    untimed: Option<(Rc<[String]>, u64)>,
}

impl<'a> CohortReplay<'a> {
    /// Plays the present instant. `queues` are those that have candidates, in the order of their indexes.
    pub(super) fn begin(
        cache: SchedulerCache<'a>,
        jobs: &'a [Job],
        queues: Vec<PendingQueue>,
        mut upcoming: Upcoming,
        most_effort: Option<u64>,
    ) -> Self {
        for (pending, queue) in queues.iter().enumerate() {
            for &place in queue.joining.iter() {
                let Candidate { id, joins, .. } = queue.candidates[place];
                upcoming.events.extend(joins.map(|at| ((at, id), ReplayEvent::Join { pending, place })));
            }
        }
        let admissible = queues.iter().map(|queue| queue.admissible).sum();
        let most_effort = most_effort.unwrap_or(EFFORT_PER_WORKLOAD * (admissible as u64 + 1_000));
        let (cluster, instant) = (cache.cluster, cache.cluster.now);
        let mut scheduler = CohortScheduler::new(cache, queues, most_effort);
        scheduler.is_evicting = upcoming.has_evictions;
        let (starts, started_now, preempts, spent) = Default::default();
        let mut replay = Self {
            cluster,
            jobs,
            scheduler,
            upcoming,
            most_effort,
            admissible,
            starts,
            started_now,
            preempts,
            spent,
            instant,
            untimed: None,
        };
        replay.advance_to(cluster.now);
        replay
    }

    /// Plays on until every start is known, or that of `wanted`.
    pub(super) fn finish(&mut self, wanted: Option<usize>) {
        while wanted.is_none_or(|id| !self.starts.contains_key(&id)) && self.step() {}
    }

    /// Plays the next instant. Returns whether there was one, and effort and candidates left for it.
    pub(super) fn step(&mut self) -> bool {
        if self.scheduler.cache.effort >= self.most_effort || self.starts.len() >= self.admissible {
            return false;
        }
        if let Some(&(instant, _)) = self.upcoming.events.keys().next() {
            self.scheduler.is_evicting = false;
            self.advance_to(instant);
            return true;
        }

        // Past the last known end, only the order of events can be told.
        let (holders, ended) = self.untimed.take().unwrap_or_else(|| {
            let holding = &self.scheduler.cache.holders;
            let endless = self.upcoming.endless.iter().filter(|holder| holding.position(holder).is_some());
            (endless.map(|holder| self.name(holder.id)).collect(), 0)
        });
        let mut oldest = std::iter::from_fn(|| self.upcoming.endless.pop_front());
        if !oldest.any(|holder| self.scheduler.cache.release(&holder)) {
            return false;
        }
        self.instant = self.instant.checked_add(SOONEST_END).unwrap_or(self.instant);
        for admitted in self.scheduler.settle(self.instant) {
            let (holders, checks) = (Rc::clone(&holders), self.checks(&admitted.holder));
            self.record(&admitted, Start::After(Condition::Ends { ends: ended + 1, holders, checks }), false);
            self.upcoming.endless.push_back(admitted.holder);
        }
        self.untimed = Some((holders, ended + 1));
        true
    }

    /// A copy in which the candidate at a place is in line, and which may take this much more effort.
    pub(super) fn branch(&self, queue: usize, place: usize, effort: u64) -> Self {
        let mut branch = self.clone();
        branch.most_effort = self.most_effort.min(self.scheduler.cache.effort.saturating_add(effort));
        if let Some(pending) = self.scheduler.index_of(queue) {
            branch.scheduler.queues[pending].join(place);
        }
        branch
    }

    fn advance_to(&mut self, now: Timestamp) {
        self.instant = now;
        while let Some(event) = self.upcoming.events.first_entry().filter(|event| event.key().0 <= now) {
            match event.remove() {
                ReplayEvent::End(holder) => {
                    if self.scheduler.cache.release(&holder) && holder.is_evicted() {
                        self.count_run(&holder);
                        self.scheduler.returning.push(holder);
                    }
                }
                ReplayEvent::Join { pending, place } => self.scheduler.queues[pending].join(place),
            }
        }
        let settled = self.scheduler.settle(now);
        settled.iter().flat_map(|admitted| &admitted.victims).for_each(|victim| self.count_run(victim));
        for admitted in settled {
            let Admitted { holder, victims, .. } = &admitted;
            let Some(&Candidate { run_time, time_limit, is_preempting, .. }) = self.candidate(&admitted)
            else {
                continue;
            };
            // With nobody left to evict, it only waits for pods that are already stopping.
            let only_waits = !victims.is_empty() && victims.iter().all(|victim| victim.is_evicted());
            let now = now.checked_add(SOONEST_END).ok().filter(|_| only_waits).unwrap_or(now);
            let wait = now.duration_since(self.cluster.now);
            let left =
                time_limit.zip(self.spent.get(&holder.id)).map(|(limit, spent)| limit.saturating_sub(*spent));
            let run_time = run_time.map(|run| run.min(left.unwrap_or(run)));
            // Admission checks take as long as they take, so a workload that has some gets no times.
            let checks = self.checks(holder);
            let end = run_time.filter(|_| checks.is_empty()).and_then(|run| now.checked_add(run).ok());
            let start = match checks.is_empty() {
                true if is_preempting && wait <= SOONEST_END => Start::After(Condition::VictimsStopped),
                true => Start::At(now),
                false if wait.is_zero() => Start::After(Condition::Actions(vec![Action::PassChecks(checks)])),
                false => Start::After(Condition::QuotaThenChecks { wait, checks }),
            };
            self.record(&admitted, start, wait.is_zero());
            self.upcoming.hold(admitted.holder, now, end);
        }
    }

    /// An evicted workload begins again, but its time limit counts all its runs.
    fn count_run(&mut self, victim: &QuotaReservation) {
        let spent = self.spent.entry(victim.id).or_default();
        *spent = spent.saturating_add(self.instant.duration_since(victim.order.reserved_at.0));
    }

    fn candidate(&self, Admitted { holder, place, .. }: &Admitted) -> Option<&Candidate> {
        Some(&self.scheduler.queues[self.scheduler.index_of(holder.queue)?].candidates[*place])
    }

    /// A candidate's start is the first of its first copy.
    fn record(&mut self, admitted: &Admitted, start: PlannedStart, is_now: bool) {
        let Admitted { holder, victims, .. } = admitted;
        if !self.candidate(admitted).is_some_and(Candidate::awaits_start) {
            return;
        }
        let gap =
            self.cluster.queues[holder.queue].holder_gap.clone().filter(|_| !is_now || !victims.is_empty());
        if gap.is_none() && !victims.is_empty() && !self.starts.contains_key(&holder.id) {
            self.preempts.insert(holder.id, victims.iter().map(|victim| victim.id).collect());
        }
        let starts_now = start == Start::At(self.cluster.now);
        let first = self.starts.entry(holder.id).or_insert(gap.map_or(start, Start::Unknown));
        if starts_now && matches!(first, Start::At(_)) {
            *self.started_now.entry(holder.id).or_default() += holder.copies;
        }
    }

    /// The listed workloads that a candidate's start preempts, in order.
    pub(super) fn victims_of(&mut self, id: usize) -> Vec<usize> {
        let victims = self.preempts.remove(&id).into_iter().flatten();
        Vec::from_iter(
            victims.filter(|victim| *victim < self.jobs.len() && *victim != id).collect::<BTreeSet<_>>(),
        )
    }

    fn checks(&self, holder: &QuotaReservation) -> Vec<String> {
        let flavors = holder.charges.iter().map(|(cell, _)| self.cluster.tree.cells[*cell].flavor.as_str());
        self.cluster.queues[holder.queue].object.checks(&Vec::from_iter(flavors))
    }

    pub(super) fn name(&self, id: usize) -> String {
        self.jobs.get(id).map_or(LATER_WORKLOAD, |job| &job.label).to_owned()
    }

    /// The workload that a StrictFIFO queue is waiting for.
    pub(super) fn strict_head(&self, queue: usize) -> Option<&Candidate> {
        let pending = &self.scheduler.queues[self.scheduler.index_of(queue)?];
        Some(&pending.candidates[pending.first().filter(|_| pending.is_strict)?])
    }

    /// Why the replay ended before it admitted a queue's remaining candidates.
    pub(super) fn gap(&self, queue: usize) -> Gap {
        let gave_up = self.scheduler.cache.effort >= self.most_effort;
        self.cluster.queues[queue].holder_gap.clone().unwrap_or(if gave_up {
            Gap::TooFar
        } else {
            Gap::NeverFreed
        })
    }
}
