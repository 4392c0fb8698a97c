//! The one model of Kueue's decisions. The plan, `fit`, `why` and advice differ only in what it is given.
//!
//! `cycle` is one scheduling cycle, in which `flavors` and `preemption` judge each head against the
//! `cache`. `replay` runs cycles through time for the queues that share quota or nodes, and
//! [`Engine`] holds the state that every replay begins with.

mod cache;
mod candidate;
mod cycle;
mod flavors;
mod index;
mod ordering;
mod pending;
mod preemption;
mod replay;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Arrival, Job, Note, Plan, Scenario, Start};

use self::cache::{QuotaHolders, SchedulerCache};
use self::candidate::{Candidate, QuotaReservation, VictimOrder};
use self::pending::PendingQueue;
use self::replay::{CohortReplay, Upcoming};
use crate::cluster::{AdmissionState, Cluster, QueueInfo, WorkloadInfo};
use crate::objects::{ClusterQueue, PreemptionPolicy};
use crate::order::Rank;
use crate::quota::Usage;
use crate::reasons;
use crate::submission::NewWorkload;
use crate::wording::{Caveat, Condition, Gap, Obstacle, PlannedStart};

/// The id of the workload that `fit` asks about.
pub(crate) const NEW_WORKLOAD: usize = usize::MAX;
/// The effort that the replays of one question share, where there are many.
pub(crate) const SHARED_EFFORT: u64 = 30_000_000;

/// New workloads share a replay once their number, times that of the workloads that wait, is above this.
const MOST_REPLAYED_APART: usize = 5_000;

/// A cohort tree, with any others that place pods on the same nodes, as every replay of it begins.
#[derive(Default)]
struct TreeState {
    /// Those that admit workloads, in the order of their indexes.
    queues: Vec<PendingQueue>,
    holders: QuotaHolders,
    upcoming: Upcoming,
    preempts: bool,
}

pub(crate) struct Engine<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) jobs: &'a [Job],
    scenario: Scenario<'a>,
    /// The reported usage, raised where the workloads hold more: a queue's status can lag.
    pub(crate) usage: Usage,
    /// By queue, its key in `trees`.
    tree_of: Vec<usize>,
    trees: BTreeMap<usize, TreeState>,
    /// By id, the starts that no replay decides. The arrivals' ids follow the workloads'.
    fixed_starts: HashMap<usize, PlannedStart>,
}

/// What becomes of a workload that is added to the cluster.
pub(crate) struct AddedWorkload {
    pub(crate) start: PlannedStart,
    /// How many of its copies start now; `None` if that is unknown.
    pub(crate) now: Option<u64>,
    /// The workloads that the start of its first copy preempts.
    pub(crate) preempts: Vec<usize>,
    /// The workload ahead of it that its StrictFIFO queue is waiting for now.
    pub(crate) strict_head: Option<String>,
    pub(crate) has_skipped_cycles: bool,
}

impl<'a> Engine<'a> {
    pub(crate) fn new(cluster: &'a Cluster, jobs: &'a [Job], scenario: Scenario<'a>) -> Self {
        let (trees, fixed_starts) = Default::default();
        let (usage, tree_of) = (cluster.usage.clone(), joined_trees(cluster));
        let mut engine = Self { cluster, jobs, scenario, usage, tree_of, trees, fixed_starts };
        engine.add_holders();
        let mut lines = vec![Vec::new(); cluster.queues.len()];
        // Kueue's own order of the pending workloads stands, even where the ranks differ from it.
        for &id in cluster.pending.values().flatten() {
            if let Some((queue, candidate)) = engine.queued_candidate(id) {
                lines[queue].push(candidate);
            }
        }
        let is_away = |id: &usize| {
            jobs[*id].state.is_queued() && cluster.workloads[*id].state != AdmissionState::Pending
        };
        let mut away =
            Vec::from_iter((0..jobs.len()).filter(is_away).filter_map(|id| engine.queued_candidate(id)));
        // A simulation has many, and in this order each goes in near the end.
        away.sort_by(|(_, a), (_, b)| a.rank.cmp(&b.rank));
        for (queue, candidate) in away {
            candidate.insert_into(&mut lines[queue]);
        }
        for (id, queue, info) in cluster.holders() {
            if info.request.is_some() && reasons::exclusions(cluster, &info.workload, &info.pool).is_empty() {
                let backoff = info.workload.status.requeue_state.requeue_at.filter(|at| *at > cluster.now);
                let (joins, run_time) =
                    (backoff.filter(|_| info.workload.that_is("Evicted").is_some()), engine.run_time(id));
                let candidate =
                    Candidate { is_holding: true, joins, run_time, ..Candidate::new(cluster, id, info) };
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
            let tree = engine.trees.entry(engine.tree_of[queue]).or_default();
            tree.preempts |= cluster.queues[queue].object.preempts();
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
            let (rank, workload) = (Rank::of(cluster, info), &info.workload);
            let reserved_at =
                workload.since("QuotaReserved").or(workload.since("Admitted")).unwrap_or(cluster.now);
            let (order, placed) = (VictimOrder::new(&rank, is_evicted, reserved_at, id), info.placed.clone());
            let holder = Rc::new(QuotaReservation {
                id,
                queue,
                charges,
                placed,
                copies: 1,
                order,
                queued_at: rank.queued_at,
            });
            let TreeState { holders, upcoming, .. } = self.trees.entry(self.tree_of[queue]).or_default();
            holders.insert(Rc::clone(&holder));
            upcoming.has_evictions |= is_evicted;
            // A slice that is to be replaced does not end by itself, but with its replacement.
            let replacement = info.replaced_by.map(|new| &cluster.workloads[new]).filter(|_| !is_evicted);
            let is_stuck = |new| {
                reasons::start_without_replay(cluster, new, &reasons::obstacles(cluster, new)).is_some()
            };
            if replacement.is_none_or(is_stuck) {
                upcoming.hold(holder, cluster.now, end);
            }
        }
    }

    /// A workload is played for as long as it really runs, and Kueue stops it at its limit.
    fn run_time(&self, id: usize) -> Option<SignedDuration> {
        let job = self.jobs.get(id)?;
        Some(self.scenario.run_times.real(job)?.min(job.time_limit.unwrap_or(SignedDuration::MAX)))
    }

    /// Of an admitted workload.
    pub(crate) fn end_of(&self, id: usize) -> Option<Timestamp> {
        self.jobs[id]
            .started
            .or(self.cluster.workloads[id].workload.since("Admitted"))?
            .checked_add(self.run_time(id)?)
            .ok()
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
        let cache = SchedulerCache::new(self.cluster, self.usage.clone(), tree.holders.clone());
        CohortReplay::begin(cache, self.jobs, queues, tree.upcoming.clone(), most_effort)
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
        let (mut has_skipped_cycles, mut preempts) = (false, BTreeMap::new());
        for tree in
            self.trees.values().filter(|tree| tree.queues.iter().any(|pending| pending.admissible > 0))
        {
            let mut replay = self.replay(tree, tree.queues.clone(), None);
            replay.finish(None);
            has_skipped_cycles |= replay.scheduler.has_skipped_cycles();
            for PendingQueue { queue, candidates, .. } in &tree.queues {
                for Candidate { id, .. } in candidates.iter().filter(|candidate| candidate.awaits_start()) {
                    starts[*id] = Some(self.start_in(&mut replay, *queue, *id).worded());
                    let victims = replay.victims_of(*id);
                    preempts.extend((*id < self.jobs.len() && !victims.is_empty()).then_some((*id, victims)));
                }
            }
        }
        let arrivals = starts.split_off(self.jobs.len()).into_iter().flatten().collect();
        Plan {
            starts,
            arrivals,
            preempts,
            leaves_out: self.leaves_out(has_skipped_cycles),
            ..Plan::default()
        }
    }

    /// The plan's start for one queued workload, and whom it preempts, from a replay that goes no further.
    pub(crate) fn start_of(&self, id: usize) -> (PlannedStart, Vec<usize>) {
        let (None, Some(queue)) = (self.fixed_starts.get(&id), self.cluster.workloads[id].queue) else {
            return (
                self.fixed_starts.get(&id).cloned().unwrap_or(Start::Unknown(Gap::UnreadQueue)),
                Vec::new(),
            );
        };
        let tree = &self.trees[&self.tree_of[queue]];
        let mut replay = self.replay(tree, tree.queues.clone(), None);
        replay.finish(Some(id));
        (self.start_in(&mut replay, queue, id), replay.victims_of(id))
    }

    /// From 1, the place that a new workload would have among the pending ones of its queue.
    pub(crate) fn position_of(&self, info: &WorkloadInfo) -> Option<u64> {
        let cluster = self.cluster;
        cluster.queues[info.queue?].pending_gap.is_none().then_some(())?;
        let (rank, line) = (Rank::of(cluster, info), cluster.pending_in(&info.pool));
        Some(1 + line.partition_point(|other| Rank::of(cluster, &cluster.workloads[*other]) <= rank) as u64)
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
            return AddedWorkload {
                start,
                now,
                preempts: Vec::new(),
                strict_head: None,
                has_skipped_cycles: false,
            };
        };
        let (tree, former) = (&self.trees[&self.tree_of[queue]], self.cluster.workloads.get(id));
        let begin = |copies| {
            let changed = |pending: &PendingQueue| {
                if pending.queue != queue && former.is_none_or(|former| former.queue != Some(pending.queue)) {
                    return pending.clone();
                }
                let mut line =
                    Vec::from_iter(pending.candidates.iter().filter(|other| other.id != id).cloned());
                if pending.queue == queue {
                    Candidate { copies, ..Candidate::new(self.cluster, id, info) }.insert_into(&mut line);
                }
                PendingQueue::new(self.cluster, pending.queue, line)
            };
            self.replay(tree, tree.queues.iter().map(changed).collect(), most_effort)
        };
        let started = |replay: &CohortReplay| replay.started_now.get(&id).copied().unwrap_or(0);
        // Later copies can bring about a preemption of the first, so there it is played alone.
        let mut replay = begin(if tree.preempts { 1 } else { copies });
        let now = match started(&replay) {
            1 if tree.preempts && copies > 1 => started(&begin(copies)).max(1),
            now => now,
        };
        let ahead = replay.strict_head(queue).filter(|head| head.id != id && now == 0);
        let strict_head = ahead.map(|head| replay.name(head.id));
        replay.finish(Some(id));
        self.outcome(replay, queue, id, now, strict_head)
    }

    /// [`Self::with_added`] for one new workload in each of many queues, by queue. One replay finds the first
    /// step at which each would change what happens, and another, a step behind, branches there. Left out are those
    /// that do so at once, and those of trees that are cheap to replay for each.
    pub(crate) fn with_each_added(
        &self,
        all: &[&WorkloadInfo],
        effort: u64,
    ) -> HashMap<usize, AddedWorkload> {
        let mut by_tree: BTreeMap<usize, BTreeMap<usize, &WorkloadInfo>> = BTreeMap::new();
        for (queue, info) in all.iter().filter_map(|info| Some((info.queue?, *info))) {
            by_tree.entry(self.tree_of[queue]).or_default().insert(queue, info);
        }
        let mut added = HashMap::new();
        for (tree, new) in by_tree.iter().map(|(tree, new)| (&self.trees[tree], new)) {
            let waiting: usize = tree.queues.iter().map(|pending| pending.admissible).sum();
            if new.len() > 1 && new.len() * waiting > MOST_REPLAYED_APART {
                self.add_each(tree, new, effort, &mut added);
            }
        }
        added
    }

    fn add_each(
        &self,
        tree: &TreeState,
        new: &BTreeMap<usize, &WorkloadInfo>,
        effort: u64,
        added: &mut HashMap<usize, AddedWorkload>,
    ) {
        let (mut queues, mut places) = (tree.queues.clone(), BTreeMap::new());
        for pending in &mut queues {
            let Some(info) = new.get(&pending.queue) else { continue };
            let mut line = pending.candidates.to_vec();
            let place = Candidate::new(self.cluster, NEW_WORKLOAD, info).insert_into(&mut line);
            *pending = PendingQueue::new(self.cluster, pending.queue, line);
            pending.watch(place);
            places.insert(pending.queue, place);
        }
        let mut ahead = self.replay(tree, queues, None);
        for queue in std::mem::take(&mut ahead.scheduler.noticed) {
            places.remove(&queue);
        }
        let mut behind = ahead.clone();
        behind.scheduler.queues.iter_mut().for_each(|pending| pending.watched = None);
        let head = |queue: &usize| Some((*queue, behind.name(behind.strict_head(*queue)?.id)));
        let mut strict_heads: HashMap<usize, String> = places.keys().filter_map(head).collect();
        while !places.is_empty() {
            let goes_on = ahead.step();
            let noticed = std::mem::take(&mut ahead.scheduler.noticed);
            for queue in if goes_on { noticed } else { places.keys().copied().collect() } {
                let Some(place) = places.remove(&queue) else { continue };
                let mut replay = behind.branch(queue, place, effort);
                replay.finish(Some(NEW_WORKLOAD));
                added
                    .insert(queue, self.outcome(replay, queue, NEW_WORKLOAD, 0, strict_heads.remove(&queue)));
            }
            behind.step();
        }
    }

    fn outcome(
        &self,
        mut replay: CohortReplay,
        queue: usize,
        id: usize,
        now: u64,
        strict_head: Option<String>,
    ) -> AddedWorkload {
        // Some of those whom it could preempt are not listed.
        let QueueInfo { object, holder_gap, .. } = &self.cluster.queues[queue];
        AddedWorkload {
            start: self.start_in(&mut replay, queue, id),
            now: (now > 0 || holder_gap.is_none() || !object.preempts()).then_some(now),
            preempts: replay.victims_of(id),
            strict_head,
            has_skipped_cycles: replay.scheduler.has_skipped_cycles(),
        }
    }

    /// What an answer about these queues assumes of preemption.
    pub(crate) fn assumed_strategies<'q>(
        &self,
        mut queues: impl Iterator<Item = &'q ClusterQueue>,
    ) -> Option<Caveat> {
        let Cluster { inventory, settings, .. } = self.cluster;
        let is_known = inventory.configuration.is_some() || !settings.preemption_strategies.is_empty();
        let reclaims = |queue: &ClusterQueue| queue.within_cohort() != PreemptionPolicy::Never;
        (!is_known && self.cluster.has_fair_sharing() && queues.any(reclaims))
            .then_some(Caveat::BothStrategies)
    }

    fn leaves_out(&self, has_skipped_cycles: bool) -> Vec<Note> {
        let queues = self.trees.values().flat_map(|tree| &tree.queues);
        let busy = queues.filter(|pending| pending.candidates.iter().any(|one| !one.is_holding));
        let busy = busy.map(|pending| &self.cluster.queues[pending.queue].object);
        let by_usage = busy.clone().filter(|queue| queue.orders_by_usage());
        let by_usage = Vec::from_iter(by_usage.map(|queue| queue.metadata.name.clone()));
        let endless = self.cluster.holders().filter(|(id, ..)| self.run_time(*id).is_none()).count() as u64;
        let caveats = [
            (!self.cluster.places_all_pods()).then_some(Caveat::PlanIgnoresNodes),
            busy.clone().any(|queue| queue.preempts()).then_some(Caveat::VictimsStopAtOnce),
            self.assumed_strategies(busy.clone()),
            (endless > 0).then_some(Caveat::UnknownRunTimes(endless)),
            (!by_usage.is_empty()).then_some(Caveat::OrderWillShift(by_usage)),
            has_skipped_cycles.then_some(Caveat::SkippedCycles),
        ];
        caveats.into_iter().flatten().map(Note::from).collect()
    }
}

/// By queue, one root for all the trees whose flavors with a topology have a node in common.
fn joined_trees(cluster: &Cluster) -> Vec<usize> {
    let mut roots = Vec::from_iter((0..cluster.queues.len()).map(|queue| cluster.tree.root(queue)));
    let mut user_of: Vec<Option<usize>> = vec![None; cluster.nodes.objects.len()];
    for (name, nodes) in &cluster.nodes.flavors {
        let lists_it =
            |queue: &usize| cluster.queues[*queue].object.flavors().any(|flavor| flavor.name == *name);
        let users = (0..roots.len()).filter(|_| cluster.has_topology(name)).filter(lists_it);
        let mut users = Vec::from_iter(users);
        let Some(&first) = users.first() else { continue };
        users.extend(nodes.members.iter().flatten().filter_map(|node| user_of[*node].replace(first)));
        let (joined, root) = (BTreeSet::from_iter(users.iter().map(|queue| roots[*queue])), roots[first]);
        roots.iter_mut().filter(|other| joined.contains(other)).for_each(|other| *other = root);
    }
    roots
}
