//! One cohort tree through time: workloads end and arrive, and the scheduler admits what it can.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Job, Start};

use super::candidate::{Candidate, QuotaReservation};
use super::cycle::CohortScheduler;
use super::pending::PendingQueue;
use crate::cluster::Cluster;
use crate::quota::Usage;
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
    pub(super) fn hold(&mut self, holder: QuotaReservation, now: Timestamp, end: Option<Timestamp>) {
        match end.and_then(|end| Some(end.max(now.checked_add(SOONEST_END).ok()?))) {
            Some(end) => drop(self.events.insert((end, holder.id), ReplayEvent::End(holder.into()))),
            None => self.endless.push_back(holder.into()),
        }
    }
}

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
}

impl<'a> CohortReplay<'a> {
    /// Plays the present instant. `queues` are those that have candidates, in the order of their indexes.
    pub(super) fn begin(
        cluster: &'a Cluster,
        jobs: &'a [Job],
        queues: Vec<PendingQueue>,
        usage: Usage,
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
        let mut scheduler = CohortScheduler::new(cluster, queues, usage, most_effort);
        scheduler.is_evicting = upcoming.has_evictions;
        let (starts, started_now) = Default::default();
        let mut replay =
            Self { cluster, jobs, scheduler, upcoming, most_effort, admissible, starts, started_now };
        replay.advance_to(cluster.now);
        replay
    }

    /// Plays on until every start is known, or that of `wanted`.
    pub(super) fn finish(&mut self, wanted: Option<usize>) {
        let goes_on = |replay: &Self| {
            replay.scheduler.effort < replay.most_effort
                && replay.starts.len() < replay.admissible
                && wanted.is_none_or(|id| !replay.starts.contains_key(&id))
        };
        while let Some(&(instant, _)) = self.upcoming.events.keys().next().filter(|_| goes_on(self)) {
            self.scheduler.is_evicting = false;
            self.advance_to(instant);
        }

        // Past the last known end, only the order of events can be told.
        let endless = self.upcoming.endless.iter().filter(|_| goes_on(self));
        let (holders, mut ends): (Rc<[String]>, u64) =
            (endless.map(|holder| self.name(holder.id)).collect(), 0);
        while goes_on(self) {
            let Some(holder) = self.upcoming.endless.pop_front() else { break };
            self.scheduler.usage.release(&self.cluster.tree, holder.queue, &holder.charges);
            ends += 1;
            for (holder, _) in self.scheduler.settle() {
                let condition =
                    Condition::Ends { ends, holders: Rc::clone(&holders), checks: self.checks(&holder) };
                self.record(&holder, Start::After(condition), false);
                self.upcoming.endless.push_back(holder.into());
            }
        }
    }

    fn advance_to(&mut self, now: Timestamp) {
        while let Some(event) = self.upcoming.events.first_entry().filter(|event| event.key().0 <= now) {
            match event.remove() {
                ReplayEvent::End(holder) => {
                    self.scheduler.usage.release(&self.cluster.tree, holder.queue, &holder.charges);
                }
                ReplayEvent::Join { pending, place } => self.scheduler.queues[pending].join(place),
            }
        }
        let wait = now.duration_since(self.cluster.now);
        for (holder, place) in self.scheduler.settle() {
            let Some(pending) = self.scheduler.index_of(holder.queue) else { continue };
            let Candidate { run_time, is_preempting, .. } = self.scheduler.queues[pending].candidates[place];
            // Admission checks take as long as they take, so a workload that has some gets no times.
            let checks = self.checks(&holder);
            let end = run_time.filter(|_| checks.is_empty()).and_then(|run| now.checked_add(run).ok());
            let start = match checks.is_empty() {
                true if is_preempting && wait <= SOONEST_END => Start::After(Condition::VictimsStopped),
                true => Start::At(now),
                false if wait.is_zero() => Start::After(Condition::Actions(vec![Action::PassChecks(checks)])),
                false => Start::After(Condition::QuotaThenChecks { wait, checks }),
            };
            self.record(&holder, start, wait.is_zero());
            self.upcoming.hold(holder, now, end);
        }
    }

    /// A candidate's start is that of its first copy.
    fn record(&mut self, holder: &QuotaReservation, start: PlannedStart, is_now: bool) {
        let gap = self.cluster.queues[holder.queue].holder_gap.clone().filter(|_| !is_now);
        let starts_now = start == Start::At(self.cluster.now);
        let first = self.starts.entry(holder.id).or_insert(gap.map_or(start, Start::Unknown));
        if starts_now && matches!(first, Start::At(_)) {
            *self.started_now.entry(holder.id).or_default() += holder.copies;
        }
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
        let gave_up = self.scheduler.effort >= self.most_effort;
        self.cluster.queues[queue].holder_gap.clone().unwrap_or(if gave_up {
            Gap::TooFar
        } else {
            Gap::NeverFreed
        })
    }
}
