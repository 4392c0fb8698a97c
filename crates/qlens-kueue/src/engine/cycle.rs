//! Kueue's scheduling cycle, for the ClusterQueues that share quota or nodes.

use std::collections::HashSet;
use std::rc::Rc;

use jiff::Timestamp;

use super::cache::SchedulerCache;
use super::candidate::{Candidate, QuotaReservation, VictimOrder};
use super::flavors::{FlavorAssignment, FlavorSearch, Mode};
use super::ordering::{self, Nomination};
use super::pending::PendingQueue;
use super::preemption::Victims;
use crate::quantity::{Amount, unsigned};
use crate::topology;

/// Kueue spends a cycle on each head that does not fit, and that decides which heads meet. Past
/// this much effort the replay skips those cycles, which would make a long queue quadratic. Then,
/// quota that the first to fit have lost to a claim is not offered to those further back.
const FAITHFUL_EFFORT: u64 = 500_000;

/// Within that effort, this many copies of a new workload are admitted one at a time.
const FAITHFUL_COPIES: u64 = 64;

/// The workload that one queue offers in a cycle.
struct Head {
    /// Its index in [`CohortScheduler::queues`].
    pending: usize,
    place: usize,
    /// Something in its queue may fit.
    has_hope: bool,
}

struct CycleResult {
    /// Some head fitted when it began.
    had_room: bool,
    has_parked: bool,
}

/// A candidate that got quota.
pub(super) struct Admitted {
    pub(super) holder: Rc<QuotaReservation>,
    pub(super) place: usize,
    /// Those that it preempted.
    pub(super) victims: Victims,
}

/// What happened at one instant.
#[derive(Default)]
struct Settled {
    /// Less those that were preempted again at once.
    admitted: Vec<Admitted>,
    /// Each was preempted, and is back in line. A second time, it stays out until the next instant.
    evicted: HashSet<usize>,
    /// Since the queues were last unparked.
    has_freed_quota: bool,
}

/// The state of Kueue's scheduler for the queues of one replay.
#[derive(Clone)]
pub(super) struct CohortScheduler<'a> {
    pub(super) cache: SchedulerCache<'a>,
    pub(super) queues: Vec<PendingQueue>,
    /// Evicted workloads still hold quota, which those that preempted them wait for.
    pub(super) is_evicting: bool,
    /// Evicted workloads that are back in line at the next instant.
    pub(super) returning: Victims,
    /// The queues whose watched workload would have changed what happened. It is watched no more.
    pub(super) noticed: Vec<usize>,
    /// The queues are of several cohort trees, which share nodes.
    has_several_trees: bool,
    now: Timestamp,
    /// Counts on from the cluster's workloads.
    serial: usize,
    faithful_effort: u64,
}

impl<'a> CohortScheduler<'a> {
    pub(super) fn new(cache: SchedulerCache<'a>, queues: Vec<PendingQueue>, most_effort: u64) -> Self {
        let (cluster, tree) = (cache.cluster, &cache.cluster.tree);
        Self {
            has_several_trees: queues
                .iter()
                .any(|other| tree.root(other.queue) != tree.root(queues[0].queue)),
            cache,
            queues,
            is_evicting: false,
            returning: Victims::new(),
            noticed: Vec::new(),
            now: cluster.now,
            serial: cluster.workloads.len(),
            faithful_effort: FAITHFUL_EFFORT.min(most_effort / 6),
        }
    }

    /// One cycle, in the steps of pkg/scheduler/scheduler.go, `schedule`. `None` if nothing can fit.
    fn cycle(&mut self, live: &mut Vec<usize>, settled: &mut Settled) -> Option<CycleResult> {
        // 1. Each queue offers its head.
        let heads = self.heads(live);

        // 2. Kueue copies the usage here. The replay works on the one copy, and undoes its claims below.
        let (tree, mut claims) = (&self.cache.cluster.tree, Vec::new());

        // 3. Each head is nominated: it gets flavors, a place on their nodes, and victims if it needs them.
        let mut nominations: Vec<Nomination> = heads.iter().map(|head| self.nominate(head)).collect();
        let has_hope = |one: &Nomination| self.may_start(one) || one.assignment.stopped_too_soon;
        if !heads.iter().any(|head| head.has_hope) && !nominations.iter().any(has_hope) {
            let mut watched = self.nominate_watched(&[]);
            self.notice(&mut watched, None);
            return None;
        }
        let mut watched = self.nominate_watched(&heads);

        // 4. The nominations are taken in order. Once none can start, the order of the rest changes nothing.
        let (mut had_room, mut passed_over) = (false, Vec::new());
        while nominations.iter().any(|one| self.may_start(one)) {
            had_room = true;
            let Some(next) = self.pop_next(&mut nominations) else { break };
            self.notice(&mut watched, Some(&next));

            // 5. One that still fits, once its victims are gone, is admitted. Their pods are taken to stop at once.
            //    One whose quota is in use, with nobody to preempt, claims that quota for this cycle.
            if let Some(admitted) = self.admit(&next) {
                self.record(admitted, settled);
            } else {
                let is_preempting = self.is_evicting && self.candidate(&next).is_preempting;
                let claim = next.assignment.claim(&self.cache, next.queue, is_preempting);
                self.cache.usage.reserve(tree, next.queue, &claim);
                claims.push((next.queue, claim));
                passed_over.push(next);
            }
        }
        self.notice(&mut watched, None);
        claims.iter().for_each(|(queue, claim)| self.cache.usage.release(tree, *queue, claim));

        // 6. The heads that were not admitted go back to their queues.
        let mut has_parked = false;
        for Nomination { pending, place, assignment, .. } in passed_over.into_iter().chain(nominations) {
            let blocks = self.blocking_head(&self.queues[pending]).is_some();
            has_parked |= self.queues[pending].requeue(place, assignment, blocks);
        }
        Some(CycleResult { had_room, has_parked })
    }

    /// Runs cycles, as Kueue does when quota has been freed, until nothing more is admitted.
    pub(super) fn settle(&mut self, now: Timestamp) -> Vec<Admitted> {
        self.now = now;
        std::mem::take(&mut self.returning).iter().for_each(|victim| self.take_back(victim));
        let (mut settled, mut live) = (Settled { has_freed_quota: true, ..Settled::default() }, Vec::new());
        // A head that keeps losing to a claim has tried all its flavors after this many cycles.
        let tree = &self.cache.cluster.tree;
        let (patience, most_flavors) =
            (tree.cells.len() + 1, tree.resources.values().map(Vec::len).max().unwrap_or(1));
        let (mut idle_cycles, mut lost_cycles) = (0, 0);
        while idle_cycles <= patience && (self.is_faithful() || lost_cycles < most_flavors) {
            if std::mem::take(&mut settled.has_freed_quota) {
                self.queues.iter_mut().for_each(PendingQueue::unpark);
                live = Vec::from_iter(0..self.queues.len());
            }
            let before = self.serial;
            let Some(CycleResult { had_room, has_parked }) = self.cycle(&mut live, &mut settled) else {
                break;
            };
            (idle_cycles, lost_cycles) = match self.serial > before {
                true => (0, 0),
                false => (if has_parked { 0 } else { idle_cycles + 1 }, lost_cycles + usize::from(had_room)),
            };
        }
        settled.admitted
    }

    /// Sends the victims back to their queues. One that was admitted at this very instant never ran,
    /// so those that it had preempted count instead.
    fn record(&mut self, mut admitted: Admitted, settled: &mut Settled) {
        for victim in std::mem::take(&mut admitted.victims) {
            settled.has_freed_quota = true;
            match settled.admitted.iter().rposition(|other| Rc::ptr_eq(&other.holder, &victim)) {
                Some(undone) => admitted.victims.extend(settled.admitted.remove(undone).victims),
                None => admitted.victims.push(Rc::clone(&victim)),
            }
            if settled.evicted.insert(victim.id) {
                self.take_back(&victim);
            } else {
                self.returning.push(victim);
            }
        }
        settled.admitted.push(admitted);
    }

    fn take_back(&mut self, victim: &QuotaReservation) {
        if let Some(pending) = self.index_of(victim.queue) {
            self.queues[pending].take_back(victim.id, victim.copies);
        }
    }

    /// A queue on its own meets no other heads, so skipping its failed cycles changes nothing.
    fn is_faithful(&self) -> bool {
        self.cache.effort < self.faithful_effort && self.queues.len() > 1
    }

    pub(super) fn has_skipped_cycles(&self) -> bool {
        self.cache.effort >= self.faithful_effort && self.queues.len() > 1
    }

    /// The place of a head that keeps the rest of its queue waiting: under StrictFIFO, and while
    /// the workloads that it preempted are stopping.
    pub(super) fn blocking_head(&self, pending: &PendingQueue) -> Option<usize> {
        (pending.is_strict || self.is_evicting).then_some(())?;
        pending.first().filter(|place| pending.is_strict || pending.candidates[*place].is_preempting)
    }

    /// A queue that has no head left is dropped from `live`.
    fn heads(&mut self, live: &mut Vec<usize>) -> Vec<Head> {
        let (is_faithful, mut heads) = (self.is_faithful(), Vec::new());
        live.retain(|&pending| {
            let blocking = self.blocking_head(&self.queues[pending]);
            let Self { cache: SchedulerCache { cluster, usage, effort, .. }, queues, .. } = self;
            let (queue, mut hope) = (&mut queues[pending], None);
            let place = blocking.or_else(|| {
                hope = queue.first_that_may_fit(cluster, usage, effort);
                if is_faithful { queue.first_unparked(effort) } else { hope }
            });
            let Some(place) = place else { return false };
            heads.push(Head { pending, place, has_hope: hope.is_some() || !queue.resume(place).is_empty() });
            *effort += 1;
            true
        });
        heads
    }

    /// As scheduler.go, `nominate`.
    fn nominate(&mut self, &Head { pending, place, .. }: &Head) -> Nomination {
        let (queue, cache) = (&self.queues[pending], &mut self.cache);
        let Candidate { request, rank, .. } = &queue.candidates[place];
        let assign = |request| FlavorSearch { cache, request, rank, resume: queue.resume(place) }.run();
        let assignment = request.as_deref().map(assign).unwrap_or_default();
        let seniority = (rank.priority, rank.queued_at);
        Nomination { pending, place, queue: queue.queue, seniority, assignment, own_score: None }
    }

    /// The watched workloads that would stand before these heads, and could start or claim quota.
    /// This is not counted as effort.
    fn nominate_watched(&mut self, heads: &[Head]) -> Vec<Nomination> {
        let (effort, mut all) = (self.cache.effort, Vec::new());
        for pending in 0..self.queues.len() {
            let PendingQueue { watched: Some(place), is_watched_parked: false, is_strict, .. } =
                self.queues[pending]
            else {
                continue;
            };
            let head =
                heads.binary_search_by_key(&pending, |head| head.pending).ok().map(|at| heads[at].place);
            let first = if is_strict { self.queues[pending].first() } else { head };
            if first.is_some_and(|first| first < place) {
                continue;
            }
            let one = self.nominate(&Head { pending, place, has_hope: true });
            let can_start = one.assignment.can_start();
            let claims =
                || one.assignment.claim(&self.cache, one.queue, false).iter().any(|(_, amount)| *amount > 0);
            if one.assignment.stopped_too_soon || (first.is_some() && (is_strict || can_start)) {
                self.stop_watching(pending);
            } else if can_start || ((is_strict || self.is_faithful()) && claims()) {
                all.push(one);
            }
            self.queues[pending].is_watched_parked = !can_start && !is_strict;
        }
        self.cache.effort = effort;
        all
    }

    /// Notices those that would go before the next head, if any, and start or keep it from starting.
    fn notice(&mut self, watched: &mut Vec<Nomination>, next: Option<&Nomination>) {
        watched.retain(|one| {
            let competes = self.may_start(one)
                || (!one.assignment.can_start() && next.is_some_and(|next| self.may_start(next)));
            let matters = competes && next.is_none_or(|next| ordering::precedes(&mut self.cache, one, next));
            if matters {
                self.stop_watching(one.pending);
            }
            !matters
        });
    }

    fn stop_watching(&mut self, pending: usize) {
        self.queues[pending].watched = None;
        self.noticed.push(self.queues[pending].queue);
    }

    /// As the iterators of scheduler.go, `makeIterator`. Each tree has a tournament of its own.
    fn pop_next(&mut self, nominations: &mut Vec<Nomination>) -> Option<Nomination> {
        let SchedulerCache { cluster, usage, effort, has_fair_sharing, .. } = &mut self.cache;
        *effort += nominations.len() as u64;
        let next = match (*has_fair_sharing, self.has_several_trees) {
            (false, _) => ordering::by_borrowing(nominations),
            (true, false) => ordering::by_share(cluster, usage, nominations),
            (true, true) => {
                let root = |one: &Nomination| cluster.tree.root(one.queue);
                nominations.sort_by_key(root);
                ordering::by_share(
                    cluster,
                    usage,
                    nominations.chunk_by_mut(|a, b| root(a) == root(b)).next()?,
                )
            }
        };
        Some(nominations.remove(next?))
    }

    fn candidate(&self, nomination: &Nomination) -> &Candidate {
        &self.queues[nomination.pending].candidates[nomination.place]
    }

    /// No earlier head of this cycle has taken its quota, or one of its victims.
    fn may_start(&self, Nomination { queue, assignment, .. }: &Nomination) -> bool {
        let is_there = |victim: &Rc<QuotaReservation>| self.cache.holders.position(victim).is_some();
        match assignment.victims.is_empty() {
            true => assignment.mode == Mode::Fit && self.cache.has_quota(*queue, &assignment.charges),
            false => assignment.victims.iter().all(is_there),
        }
    }

    fn admit(&mut self, nomination: &Nomination) -> Option<Admitted> {
        let &Nomination { pending, place, queue, .. } = nomination;
        let FlavorAssignment { charges, pod_sets, victims, .. } = &nomination.assignment;
        self.may_start(nomination).then_some(())?;
        let placed_alone =
            |cache: &mut SchedulerCache| cache.has_quota(queue, charges).then(|| cache.place(pod_sets));
        let mut placed = self.cache.without(victims, placed_alone).flatten()?;
        for victim in victims {
            self.cache.release(victim);
        }

        let stride = if self.is_faithful() { FAITHFUL_COPIES } else { 1 };
        let (mut copies, cache) = (self.queues[pending].batch(place, stride), &mut self.cache);
        if copies > 1 {
            let free = |cell| cache.usage.free(&cache.cluster.tree, queue, cell);
            let fit = charges.iter().filter_map(|(cell, need)| free(*cell).checked_div(*need));
            copies = copies.min(fit.min().map_or(1, unsigned));
        }
        if copies > 1 && !pod_sets.is_empty() {
            (copies, placed) = topology::take_copies(cache.room(), pod_sets, copies);
            cache.room().give_back(&placed);
        }
        self.queues[pending].take(place, copies);
        self.serial += 1;
        let Candidate { id, rank, .. } = self.candidate(nomination);
        let holder = Rc::new(QuotaReservation {
            id: *id,
            queue,
            charges: charges.iter().map(|(cell, amount)| (*cell, amount * Amount::from(copies))).collect(),
            placed,
            copies,
            order: VictimOrder::new(rank, false, self.now, self.serial),
            queued_at: rank.queued_at,
        });
        self.cache.hold(&holder);
        Some(Admitted { holder, place, victims: victims.clone() })
    }

    /// The index in `queues` of a ClusterQueue that has candidates.
    pub(super) fn index_of(&self, queue: usize) -> Option<usize> {
        self.queues.binary_search_by_key(&queue, |pending| pending.queue).ok()
    }
}
