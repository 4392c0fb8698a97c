//! Kueue's scheduling cycle, for the ClusterQueues of one cohort tree.

use super::candidate::{Candidate, QuotaReservation};
use super::flavors::{FlavorAssignment, Mode};
use super::ordering::{self, Nomination};
use super::pending::PendingQueue;
use crate::cluster::Cluster;
use crate::quantity::{Amount, unsigned};
use crate::quota::Usage;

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

/// The state of Kueue's scheduler for one cohort tree, or for one queue that has no cohort.
pub(super) struct CohortScheduler<'a> {
    cluster: &'a Cluster,
    pub(super) usage: Usage,
    pub(super) queues: Vec<PendingQueue>,
    /// Evicted workloads still hold quota, which those that preempted them wait for.
    pub(super) is_evicting: bool,
    has_fair_sharing: bool,
    /// Steps of work done so far.
    pub(super) effort: u64,
    faithful_effort: u64,
}

impl<'a> CohortScheduler<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        queues: Vec<PendingQueue>,
        usage: Usage,
        most_effort: u64,
    ) -> Self {
        let (has_fair_sharing, faithful_effort) =
            (cluster.has_fair_sharing(), FAITHFUL_EFFORT.min(most_effort / 6));
        Self { cluster, usage, queues, is_evicting: false, has_fair_sharing, effort: 0, faithful_effort }
    }

    /// One cycle, in the steps of pkg/scheduler/scheduler.go, `schedule`. `None` if nothing can fit.
    fn cycle(
        &mut self,
        live: &mut Vec<usize>,
        admitted: &mut Vec<(QuotaReservation, usize)>,
    ) -> Option<CycleResult> {
        // 1. Each queue offers its head.
        let heads = self.heads(live);

        // 2. Kueue copies the usage here. The replay works on the one copy, and undoes its claims below.
        let mut claims = Vec::new();

        // 3. Each head is nominated: it gets flavors, and learns whether it fits and how far it borrows.
        let mut nominations: Vec<Nomination> = heads.iter().map(|head| self.nominate(head)).collect();
        if !heads.iter().any(|head| head.has_hope) && !nominations.iter().any(|one| self.fits(one)) {
            return None;
        }

        // 4. The nominations are taken in order. Once none fits, the order of the rest changes nothing.
        let (mut had_room, mut passed_over) = (false, Vec::new());
        while nominations.iter().any(|one| self.fits(one)) {
            had_room = true;
            let Some(next) = self.pop_next(&mut nominations) else { break };

            // 5. One that still fits is admitted. One whose quota is in use claims it for this cycle.
            if self.fits(&next) {
                admitted.push(self.admit(next));
            } else {
                let is_preempting = self.is_evicting && self.candidate(&next).is_preempting;
                let claim = next.assignment.claim(self.cluster, &self.usage, next.queue, is_preempting);
                self.usage.reserve(&self.cluster.tree, next.queue, &claim);
                claims.push((next.queue, claim));
                passed_over.push(next);
            }
        }
        claims.iter().for_each(|(queue, claim)| self.usage.release(&self.cluster.tree, *queue, claim));

        // 6. The heads that were not admitted go back to their queues.
        let mut has_parked = false;
        for Nomination { pending, place, assignment, .. } in passed_over.into_iter().chain(nominations) {
            let blocks = self.blocking_head(&self.queues[pending]).is_some();
            has_parked |= self.queues[pending].requeue(place, assignment, blocks);
        }
        Some(CycleResult { had_room, has_parked })
    }

    /// Runs cycles, as Kueue does when quota has been freed, until nothing more is admitted. Each
    /// reservation comes with its candidate's place.
    pub(super) fn settle(&mut self) -> Vec<(QuotaReservation, usize)> {
        self.queues.iter_mut().for_each(PendingQueue::unpark);
        let (mut admitted, mut live) = (Vec::new(), Vec::from_iter(0..self.queues.len()));
        // A head that keeps losing to a claim has tried all its flavors after this many cycles.
        let patience = self.cluster.tree.cells.len() + 1;
        let most_flavors = self.cluster.tree.resources.values().map(Vec::len).max().unwrap_or(1);
        let (mut idle_cycles, mut lost_cycles) = (0, 0);
        while idle_cycles <= patience && (self.is_faithful() || lost_cycles < most_flavors) {
            let before = admitted.len();
            let Some(CycleResult { had_room, has_parked }) = self.cycle(&mut live, &mut admitted) else {
                break;
            };
            (idle_cycles, lost_cycles) = match admitted.len() > before {
                true => (0, 0),
                false => (if has_parked { 0 } else { idle_cycles + 1 }, lost_cycles + usize::from(had_room)),
            };
        }
        admitted
    }

    /// A queue on its own meets no other heads, so skipping its failed cycles changes nothing.
    fn is_faithful(&self) -> bool {
        self.effort < self.faithful_effort && self.queues.len() > 1
    }

    pub(super) fn has_skipped_cycles(&self) -> bool {
        self.effort >= self.faithful_effort && self.queues.len() > 1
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
            let Self { cluster, usage, queues, effort, .. } = self;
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

    /// As scheduler.go, `nominate`, less the search for workloads to preempt and for a topology.
    fn nominate(&self, &Head { pending, place, .. }: &Head) -> Nomination {
        let queue = &self.queues[pending];
        let Candidate { request, rank, .. } = &queue.candidates[place];
        let assign =
            |request| FlavorAssignment::find(self.cluster, &self.usage, request, queue.resume(place));
        let assignment = request.as_deref().map(assign).unwrap_or_default();
        let seniority = (rank.priority, rank.queued_at);
        Nomination { pending, place, queue: queue.queue, seniority, assignment, own_score: None }
    }

    /// As the iterators of scheduler.go, `makeIterator`.
    fn pop_next(&mut self, nominations: &mut Vec<Nomination>) -> Option<Nomination> {
        self.effort += nominations.len() as u64;
        let next = match self.has_fair_sharing {
            true => ordering::by_share(self.cluster, &mut self.usage, nominations),
            false => ordering::by_borrowing(nominations),
        };
        Some(nominations.remove(next?))
    }

    fn candidate(&self, nomination: &Nomination) -> &Candidate {
        &self.queues[nomination.pending].candidates[nomination.place]
    }

    fn fits(&self, Nomination { queue, assignment, .. }: &Nomination) -> bool {
        let free = |cell| self.usage.free(&self.cluster.tree, *queue, cell);
        assignment.mode == Mode::Fit && assignment.charges.iter().all(|(cell, amount)| *amount <= free(*cell))
    }

    fn admit(&mut self, nomination: Nomination) -> (QuotaReservation, usize) {
        let (id, tree) = (self.candidate(&nomination).id, &self.cluster.tree);
        let Nomination { pending, place, queue, assignment: FlavorAssignment { mut charges, .. }, .. } =
            nomination;
        let stride = if self.is_faithful() { FAITHFUL_COPIES } else { 1 };
        let copies = self.queues[pending].take(place, stride, || {
            let fit = charges
                .iter()
                .filter_map(|(cell, need)| self.usage.free(tree, queue, *cell).checked_div(*need));
            fit.min().map_or(1, unsigned)
        });
        charges.iter_mut().for_each(|(_, amount)| *amount *= Amount::from(copies));
        self.usage.reserve(tree, queue, &charges);
        (QuotaReservation { id, queue, charges, copies }, place)
    }

    /// The index in `queues` of a ClusterQueue that has candidates.
    pub(super) fn index_of(&self, queue: usize) -> Option<usize> {
        self.queues.binary_search_by_key(&queue, |pending| pending.queue).ok()
    }
}
