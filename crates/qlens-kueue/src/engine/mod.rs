//! The one model of Kueue's decisions. The plan, `fit`, `why` and advice differ only in what it is given.
//!
//! `cycle` is one scheduling cycle, `replay` runs cycles through time for one cohort tree, and
//! [`Engine`] holds the state that every replay begins with.

mod candidate;
mod cycle;
mod flavors;
mod index;
mod ordering;
mod pending;
mod replay;

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Arrival, Job, Note, Plan, Scenario, Start};

use self::candidate::{Candidate, QuotaReservation};
use self::pending::PendingQueue;
use self::replay::{CohortReplay, Upcoming};
use crate::cluster::{AdmissionState, Cluster, WorkloadInfo};
use crate::quota::Usage;
use crate::reasons;
use crate::submission::NewWorkload;
use crate::wording::{Caveat, Condition, Gap, Obstacle, PlannedStart};

/// The id of the workload that `fit` asks about.
pub(crate) const NEW_WORKLOAD: usize = usize::MAX;
/// The effort that the replays of one question share, where there are many.
pub(crate) const SHARED_EFFORT: u64 = 30_000_000;

/// A cohort tree as every replay of it begins.
#[derive(Default)]
struct TreeState {
    /// Those that admit workloads, in the order of their indexes.
    queues: Vec<PendingQueue>,
    upcoming: Upcoming,
}

pub(crate) struct Engine<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) jobs: &'a [Job],
    scenario: Scenario<'a>,
    /// The reported usage, raised where the workloads hold more: a queue's status can lag.
    pub(crate) usage: Usage,
    /// By root.
    trees: BTreeMap<usize, TreeState>,
    /// By id, the starts that no replay decides. The arrivals' ids follow the workloads'.
    fixed_starts: HashMap<usize, PlannedStart>,
}

/// What becomes of a workload that is added to the cluster.
pub(crate) struct AddedWorkload {
    pub(crate) start: PlannedStart,
    /// How many of its copies start now; `None` if that is unknown.
    pub(crate) now: Option<u64>,
    /// The workload ahead of it that its StrictFIFO queue is waiting for now.
    pub(crate) strict_head: Option<String>,
    pub(crate) has_skipped_cycles: bool,
}

impl<'a> Engine<'a> {
    pub(crate) fn new(cluster: &'a Cluster, jobs: &'a [Job], scenario: Scenario<'a>) -> Self {
        let (trees, fixed_starts) = Default::default();
        let mut engine = Self { cluster, jobs, scenario, usage: cluster.usage.clone(), trees, fixed_starts };
        engine.add_holders();
        let mut lines = vec![Vec::new(); cluster.queues.len()];
        // Kueue's own order of the pending workloads stands, even where the ranks differ from it.
        for &id in cluster.pending.values().flatten() {
            if let Some((queue, candidate)) = engine.queued_candidate(id) {
                lines[queue].push(candidate);
            }
        }
        for (id, job) in jobs.iter().enumerate() {
            let is_away = job.state.is_queued() && cluster.workloads[id].state != AdmissionState::Pending;
            if let Some((queue, candidate)) = is_away.then(|| engine.queued_candidate(id)).flatten() {
                candidate.insert_into(&mut lines[queue]);
            }
        }
        for (id, arrival) in (jobs.len()..).zip(scenario.arrivals) {
            if let Some((queue, candidate)) = engine.arriving_candidate(id, arrival) {
                candidate.insert_into(&mut lines[queue]);
            }
        }
        for (queue, line) in
            lines.into_iter().enumerate().filter(|(queue, _)| cluster.queues[*queue].fault.is_none())
        {
            let tree = engine.trees.entry(cluster.tree.root(queue)).or_default();
            tree.queues.push(PendingQueue::new(cluster, queue, line));
        }
        engine
    }

    fn add_holders(&mut self) {
        let (cluster, tree) = (self.cluster, &self.cluster.tree);
        let (mut holders, mut held) = (Vec::from_iter(cluster.holders()), Usage::none(tree));
        holders.sort_by_key(|(_, _, info)| info.workload.since("QuotaReserved"));
        for (id, queue, info) in holders {
            let (charges, is_evicted) = (cluster.held(info), info.workload.that_is("Evicted").is_some());
            held.reserve(tree, queue, &charges);
            for &(cell, _) in &charges {
                self.usage.add(
                    tree,
                    queue,
                    cell,
                    (held.used(queue, cell) - self.usage.used(queue, cell)).max(0),
                );
            }
            // An evicted workload holds its quota only until its pods have stopped.
            let end = if is_evicted { Some(cluster.now) } else { self.end_of(id) };
            let upcoming = &mut self.trees.entry(tree.root(queue)).or_default().upcoming;
            upcoming.has_evictions |= is_evicted;
            upcoming.hold(QuotaReservation { id, queue, charges, copies: 1 }, cluster.now, end);
        }
    }

    /// A workload is played for as long as it really runs, and Kueue stops it at its limit.
    fn run_time(&self, id: usize) -> Option<SignedDuration> {
        let job = self.jobs.get(id)?;
        Some(self.scenario.run_times.real(job)?.min(job.time_limit.unwrap_or(SignedDuration::MAX)))
    }

    /// Of an admitted workload.
    pub(crate) fn end_of(&self, id: usize) -> Option<Timestamp> {
        self.jobs[id].started?.checked_add(self.run_time(id)?).ok()
    }

    fn queued_candidate(&mut self, id: usize) -> Option<(usize, Candidate)> {
        let info = &self.cluster.workloads[id];
        let (queue, candidate) = self.candidate(id, info, &reasons::obstacles(self.cluster, info))?;
        Some((queue, Candidate { run_time: self.run_time(id), ..candidate }))
    }

    fn arriving_candidate(&mut self, id: usize, arrival: &Arrival) -> Option<(usize, Candidate)> {
        let submitted = NewWorkload::arriving(self.cluster, arrival);
        let (info, obstacles) =
            submitted.map_err(|gap| self.fixed_starts.insert(id, Start::Unknown(gap))).ok()?;
        let (queue, candidate) = self.candidate(id, &info, &obstacles)?;
        let run_time = arrival.real_run_time.into_iter().chain(info.workload.time_limit()).min();
        Some((
            queue,
            Candidate { joins: Some(arrival.at).filter(|at| *at > self.cluster.now), run_time, ..candidate },
        ))
    }

    /// With its queue; `None` if it has no place in any. Notes its start, if no replay decides that.
    fn candidate(
        &mut self,
        id: usize,
        info: &WorkloadInfo,
        obstacles: &[Obstacle],
    ) -> Option<(usize, Candidate)> {
        let mut candidate = Candidate::new(self.cluster, id, info);
        if let Some(start) = reasons::start_without_replay(self.cluster, info, obstacles) {
            self.fixed_starts.insert(id, start);
            candidate.request = None;
        }
        let has_place = matches!(info.state, AdmissionState::Pending | AdmissionState::BackingOff(_));
        Some((info.queue.filter(|_| has_place)?, candidate))
    }

    /// The queues that have a workload which may be admitted.
    pub(crate) fn competing_queues(&self) -> impl Iterator<Item = usize> {
        let queues = self.trees.values().flat_map(|tree| &tree.queues);
        queues.filter(|pending| pending.admissible > 0).map(|pending| pending.queue)
    }

    fn replay(
        &self,
        tree: &TreeState,
        mut queues: Vec<PendingQueue>,
        most_effort: Option<u64>,
    ) -> CohortReplay<'a> {
        queues.retain(|pending| !pending.candidates.is_empty());
        CohortReplay::begin(
            self.cluster,
            self.jobs,
            queues,
            self.usage.clone(),
            tree.upcoming.clone(),
            most_effort,
        )
    }

    /// Of a candidate, once its replay has finished.
    fn start_in(&self, replay: &mut CohortReplay, queue: usize, id: usize) -> PlannedStart {
        replay.starts.remove(&id).unwrap_or_else(|| match replay.strict_head(queue) {
            Some(head) if head.request.is_none() => match self.fixed_starts.get(&head.id) {
                Some(Start::Unknown(_)) => Start::Unknown(Gap::BehindUnknown(replay.name(head.id))),
                _ => Start::After(Condition::HeadRemoved(replay.name(head.id))),
            },
            _ => Start::Unknown(replay.gap(queue)),
        })
    }

    pub(crate) fn plan(&self) -> Plan {
        let mut starts = vec![None; self.jobs.len() + self.scenario.arrivals.len()];
        self.fixed_starts.iter().for_each(|(id, start)| starts[*id] = Some(start.clone().worded()));
        let mut has_skipped_cycles = false;
        for tree in
            self.trees.values().filter(|tree| tree.queues.iter().any(|pending| pending.admissible > 0))
        {
            let mut replay = self.replay(tree, tree.queues.clone(), None);
            replay.finish(None);
            has_skipped_cycles |= replay.scheduler.has_skipped_cycles();
            for PendingQueue { queue, candidates, .. } in &tree.queues {
                for Candidate { id, .. } in candidates.iter().filter(|candidate| candidate.request.is_some())
                {
                    starts[*id] = Some(self.start_in(&mut replay, *queue, *id).worded());
                }
            }
        }
        let arrivals = starts.split_off(self.jobs.len()).into_iter().flatten().collect();
        Plan { starts, arrivals, leaves_out: self.leaves_out(has_skipped_cycles), ..Plan::default() }
    }

    /// The plan's start for one queued workload, from a replay that goes no further.
    pub(crate) fn start_of(&self, id: usize) -> PlannedStart {
        if let Some(start) = self.fixed_starts.get(&id) {
            return start.clone();
        }
        let Some(queue) = self.cluster.workloads[id].queue else { return Start::Unknown(Gap::UnreadQueue) };
        let tree = &self.trees[&self.cluster.tree.root(queue)];
        let mut replay = self.replay(tree, tree.queues.clone(), None);
        replay.finish(Some(id));
        self.start_in(&mut replay, queue, id)
    }

    /// Plays the plan with copies of one more workload at its rank, in the stead of any that has its id.
    pub(crate) fn with_added(
        &self,
        id: usize,
        info: &WorkloadInfo,
        obstacles: &[Obstacle],
        copies: u64,
        most_effort: Option<u64>,
    ) -> AddedWorkload {
        let fixed = reasons::start_without_replay(self.cluster, info, obstacles);
        let Some(queue) = info.queue.filter(|_| fixed.is_none()) else {
            let start = fixed.unwrap_or(Start::Unknown(Gap::UnreadQueue));
            let now = (!matches!(start, Start::Unknown(_))).then_some(0);
            return AddedWorkload { start, now, strict_head: None, has_skipped_cycles: false };
        };
        let (tree, former) = (&self.trees[&self.cluster.tree.root(queue)], self.cluster.workloads.get(id));
        let changed = |pending: &PendingQueue| {
            if pending.queue != queue && former.is_none_or(|former| former.queue != Some(pending.queue)) {
                return pending.clone();
            }
            let mut line = Vec::from_iter(pending.candidates.iter().filter(|other| other.id != id).cloned());
            if pending.queue == queue {
                Candidate { copies, ..Candidate::new(self.cluster, id, info) }.insert_into(&mut line);
            }
            PendingQueue::new(self.cluster, pending.queue, line)
        };
        let mut replay = self.replay(tree, tree.queues.iter().map(changed).collect(), most_effort);
        let now = replay.started_now.get(&id).copied().unwrap_or(0);
        let ahead = replay.strict_head(queue).filter(|head| head.id != id && now == 0);
        let strict_head = ahead.map(|head| replay.name(head.id));
        replay.finish(Some(id));
        let has_skipped_cycles = replay.scheduler.has_skipped_cycles();
        AddedWorkload {
            start: self.start_in(&mut replay, queue, id),
            now: Some(now),
            strict_head,
            has_skipped_cycles,
        }
    }

    fn leaves_out(&self, has_skipped_cycles: bool) -> Vec<Note> {
        let queues = self.trees.values().flat_map(|tree| &tree.queues);
        let busy = queues.filter(|pending| !pending.candidates.is_empty());
        let mut busy = busy.map(|pending| &self.cluster.queues[pending.queue].object);
        let by_usage = busy.clone().filter(|queue| queue.orders_by_usage());
        let by_usage = Vec::from_iter(by_usage.map(|queue| queue.metadata.name.clone()));
        let endless = self.cluster.holders().filter(|(id, ..)| self.run_time(*id).is_none()).count() as u64;
        let caveats = [
            Some(Caveat::PlanIgnoresNodes),
            busy.any(|queue| queue.preempts()).then_some(Caveat::PlanIgnoresPreemption),
            (endless > 0).then_some(Caveat::UnknownRunTimes(endless)),
            (!by_usage.is_empty()).then_some(Caveat::OrderWillShift(by_usage)),
            has_skipped_cycles.then_some(Caveat::SkippedCycles),
        ];
        caveats.into_iter().flatten().map(Note::from).collect()
    }
}
