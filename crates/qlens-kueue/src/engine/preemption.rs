//! Whom a workload preempts (pkg/scheduler/preemption/preemption.go).

use std::cmp::Ordering;
use std::rc::Rc;
use std::sync::Arc;

use super::cache::SchedulerCache;
use super::candidate::QuotaReservation;
use crate::objects::{PreemptionPolicy, PreemptionStrategy};
use crate::order::Rank;
use crate::quantity::Amount;
use crate::quota::{Cell, ShareOrder};
use crate::request::charged;
use crate::topology::PlacementRule;

const BOTH_STRATEGIES: [PreemptionStrategy; 2] =
    [PreemptionStrategy::LessThanOrEqualToFinalShare, PreemptionStrategy::LessThanInitialShare];

pub(super) type Victims = Vec<Rc<QuotaReservation>>;

/// A workload that needs others to leave.
pub(super) struct Preemptor<'a> {
    pub(super) queue: usize,
    pub(super) rank: &'a Rank,
    pub(super) charges: &'a [(Cell, Amount)],
    /// The cells that need preemption.
    pub(super) short: &'a [Cell],
    pub(super) pod_sets: &'a [(Arc<PlacementRule>, u64)],
}

/// A queue whose workloads may be preempted.
#[derive(Clone)]
struct TargetQueue {
    queue: usize,
    /// The children of the ancestor that it shares with the preemptor: the preemptor's, and its own.
    sides: (usize, usize),
    /// The preemptor's side has room for the whole request in its own quota.
    is_entitled: bool,
    /// Its next candidate, and the position after that one among the queue's holders.
    next: Option<Rc<QuotaReservation>>,
    cursor: usize,
    /// The first candidate that the first strategy of fair sharing spared.
    spared: Option<Rc<QuotaReservation>>,
}

struct VictimSearch<'a, 'c> {
    cache: &'a mut SchedulerCache<'c>,
    preemptor: &'a Preemptor<'a>,
    /// In the order of their queues.
    targets: Vec<TargetQueue>,
    /// Their usage is out of the cache until the search ends.
    victims: Victims,
}

/// As `getTargets`. None if preemption cannot make room. The cache is left as it was.
pub(super) fn victims(cache: &mut SchedulerCache, preemptor: &Preemptor) -> Victims {
    if !cache.cluster.queues[preemptor.queue].object.preempts() {
        return Victims::new();
    }
    let mut search = VictimSearch { cache, preemptor, targets: Vec::new(), victims: Vec::new() };
    search.find_targets();
    if search.targets.is_empty() || !search.may_have_place() {
        return Victims::new();
    }
    if search.cache.has_fair_sharing { search.by_shares() } else { search.classical() }
}

impl VictimSearch<'_, '_> {
    fn is_over(&self, node: usize) -> bool {
        let tree = &self.cache.cluster.tree;
        self.preemptor.short.iter().any(|cell| self.cache.usage.borrowed(tree, node, *cell) > 0)
    }

    /// Its own queue, and those of its tree that borrow (classical/hierarchical_preemption.go).
    fn find_targets(&mut self) {
        let (cluster, own) = (self.cache.cluster, self.preemptor.queue);
        let (tree, object) = (&cluster.tree, &cluster.queues[own].object);
        self.add_target(own, (own, own), false);
        let (mut wanted, mut is_entitled) = (self.preemptor.charges.to_vec(), false);
        for side in tree.path(own).filter(|_| object.within_cohort() != PreemptionPolicy::Never) {
            let Some(ancestor) = tree.nodes[side].parent else { break };
            let mut has_room = true;
            for (cell, amount) in &mut wanted {
                let (quota, used) = (tree.quota(side, *cell), self.cache.usage.used(side, *cell));
                has_room &= used + *amount <= quota.subtree;
                *amount = (*amount - (quota.kept - used).max(0)).max(0);
            }
            is_entitled |= has_room;
            let takes_others =
                is_entitled || object.borrowing_threshold().is_some() || !self.targets.is_empty();
            let others = tree.nodes[ancestor].children.iter().filter(|other| **other != side);
            for &other in others.filter(|_| takes_others || self.cache.has_fair_sharing).collect::<Vec<_>>() {
                self.add_borrowers(other, (side, other), is_entitled);
            }
        }
        self.targets.sort_by_key(|target| target.queue);
    }

    fn add_borrowers(&mut self, node: usize, sides: (usize, usize), is_entitled: bool) {
        let cluster = self.cache.cluster;
        self.cache.effort += 1;
        if let Some(queue) = cluster.queues.get(node) {
            if self.is_over(node) && queue.fault.is_none() {
                self.add_target(node, sides, is_entitled);
            }
        } else if self.cache.has_fair_sharing || self.is_over(node) {
            cluster.tree.nodes[node]
                .children
                .iter()
                .for_each(|child| self.add_borrowers(*child, sides, is_entitled));
        }
    }

    fn add_target(&mut self, queue: usize, sides: (usize, usize), is_entitled: bool) {
        self.targets.push(TargetQueue { queue, sides, is_entitled, next: None, cursor: 0, spared: None });
        self.pop(self.targets.len() - 1);
        self.targets.pop_if(|target| target.next.is_none());
    }

    /// Takes a queue's next candidate (common/preemption_policy.go, `SatisfiesPreemptionPolicy`).
    fn pop(&mut self, target: usize) -> Option<Rc<QuotaReservation>> {
        let (target, Preemptor { queue, rank, short, .. }) = (&mut self.targets[target], self.preemptor);
        let (queues, priority) = (&self.cache.cluster.queues, rank.priority.0);
        let own = &queues[*queue].object;
        let policy = if target.queue == *queue { own.within_queue() } else { own.within_cohort() };
        let is_by_priority = !queues[target.queue].object.orders_by_usage();
        let mut found = None;
        for holder in &self.cache.holders.of(target.queue)[target.cursor..] {
            let is_allowed = match policy {
                PreemptionPolicy::Never => break,
                PreemptionPolicy::Any => true,
                _ if holder.order.priority < priority => true,
                PreemptionPolicy::LowerOrNewerEqualPriority if holder.order.priority == priority => {
                    rank.queued_at < holder.queued_at
                }
                _ if is_by_priority && !holder.is_evicted() => break,
                _ => false,
            };
            target.cursor += 1;
            self.cache.effort += 1;
            if is_allowed && short.iter().any(|cell| charged(&holder.charges, *cell) > 0) {
                found = Some(Rc::clone(holder));
                break;
            }
        }
        std::mem::replace(&mut target.next, found)
    }

    /// Placing is dear, so one attempt with every candidate gone saves the many that would all fail.
    fn may_have_place(&mut self) -> bool {
        let (pod_sets, mut all) = (self.preemptor.pod_sets, Victims::new());
        if pod_sets.is_empty() {
            return true;
        }
        let untouched = self.targets.clone();
        (0..untouched.len()).for_each(|target| all.extend(std::iter::from_fn(|| self.pop(target))));
        self.targets = untouched;
        self.cache.without(&all, |cache| cache.place(pod_sets).is_some())
    }

    fn evict(&mut self, victim: Rc<QuotaReservation>) {
        self.cache.remove_usage(&victim);
        self.victims.push(victim);
    }

    /// As `workloadFits`.
    fn fits(&mut self, may_borrow: bool) -> bool {
        let (Preemptor { queue, charges, pod_sets, .. }, tree) = (self.preemptor, &self.cache.cluster.tree);
        let is_own = |(cell, amount): &(Cell, Amount)| {
            self.cache.usage.used(*queue, *cell) + amount <= tree.quota(*queue, *cell).nominal
        };
        (may_borrow || charges.iter().all(is_own))
            && self.cache.has_quota(*queue, charges)
            && self.cache.place(pod_sets).is_some()
    }

    /// Spares each victim that is not needed after all (`fillBackWorkloads`), and restores the cache.
    fn finish(&mut self, has_room: bool, may_borrow: bool) -> Victims {
        for index in (0..self.victims.len().saturating_sub(1)).rev().filter(|_| has_room) {
            self.cache.add_usage(&self.victims[index]);
            if self.fits(may_borrow) {
                self.victims.remove(index);
            } else {
                self.cache.remove_usage(&self.victims[index]);
            }
        }
        let victims = std::mem::take(&mut self.victims);
        victims.iter().for_each(|victim| self.cache.add_usage(victim));
        if has_room { victims } else { Victims::new() }
    }

    /// As `classicalPreemptions`: a pass in which the queue may end up borrowing, and one in which it may not.
    fn classical(&mut self) -> Victims {
        let (cluster, Preemptor { queue, short, .. }) = (self.cache.cluster, self.preemptor);
        let has_threshold = cluster.queues[*queue].object.borrowing_threshold().is_some();
        let has_unused =
            |cell: &Cell| self.cache.usage.used(*queue, *cell) < cluster.tree.quota(*queue, *cell).nominal;
        let passes: &[bool] = if self.targets.iter().all(|target| target.queue == *queue)
            || !(has_threshold || short.iter().all(has_unused))
        {
            &[true]
        } else if has_threshold || self.targets.iter().any(|target| target.is_entitled) {
            &[true, false]
        } else {
            &[false, true]
        };
        let untouched = self.targets.clone();
        let found = passes.iter().map(|may_borrow| {
            self.targets.clone_from(&untouched);
            let has_room = self.classical_pass(*may_borrow);
            self.finish(has_room, *may_borrow)
        });
        found.into_iter().find(|victims| !victims.is_empty()).unwrap_or_default()
    }

    /// The order and the tests are those of classical/candidate_generator.go.
    fn classical_pass(&mut self, may_borrow: bool) -> bool {
        let (cluster, Preemptor { queue: own, rank, .. }) = (self.cache.cluster, self.preemptor);
        let threshold = cluster.queues[*own].object.borrowing_threshold();
        loop {
            self.cache.effort += self.targets.len() as u64;
            let next = self.targets.iter().enumerate().filter_map(|(index, target)| {
                let next = target.next.as_ref()?;
                Some((
                    !next.is_evicted(),
                    target.queue == *own,
                    !target.is_entitled,
                    next.across_queues(),
                    index,
                ))
            });
            let Some((.., index)) = next.min() else { return false };
            let TargetQueue { queue, sides, is_entitled, .. } = self.targets[index];
            let ancestor = cluster.tree.nodes[sides.1].parent;
            let mut branch = cluster.tree.path(queue).take_while(|node| Some(*node) != ancestor);
            if queue != *own && !branch.all(|node| self.is_over(node)) {
                self.targets[index].next = None;
                continue;
            }
            let Some(candidate) = self.pop(index) else { continue };
            let priority = candidate.order.priority;
            let yields_to_borrower =
                priority < rank.priority.0 && threshold.is_some_and(|most| priority <= most);
            if queue == *own || is_entitled || !may_borrow || yields_to_borrower {
                self.evict(candidate);
                if self.fits(may_borrow) {
                    return true;
                }
            }
        }
    }

    /// As `fairPreemptions`. Shares are compared with the request counted as the preemptor's usage.
    fn by_shares(&mut self) -> Victims {
        let (cluster, Preemptor { queue, charges, .. }) = (self.cache.cluster, self.preemptor);
        let configured = &cluster.settings.preemption_strategies;
        let strategies = if configured.is_empty() { &BOTH_STRATEGIES } else { &configured[..] };
        self.cache.usage.reserve(&cluster.tree, *queue, charges);
        let has_room = self.first_strategy(strategies[0]) || (strategies.len() > 1 && self.second_strategy());
        self.cache.usage.release(&cluster.tree, *queue, charges);
        self.finish(has_room, true)
    }

    /// As `runFirstFsStrategy`.
    fn first_strategy(&mut self, strategy: PreemptionStrategy) -> bool {
        let (tree, own) = (&self.cache.cluster.tree, self.preemptor.queue);
        let is_within_quota = !self.is_over(own);
        let may_yield = |TargetQueue { sides, .. }: &TargetQueue| self.share(sides.0) <= self.share(sides.1);
        if !is_within_quota && !self.targets.iter().any(may_yield) {
            return false;
        }
        while let Some(index) = self.next_target(tree.root(own)) {
            let TargetQueue { queue, sides, .. } = self.targets[index];
            let (ours, theirs) = (self.share(sides.0), self.share(sides.1));
            while let Some(candidate) = self.pop(index) {
                let is_allowed = match strategy {
                    _ if queue == own || is_within_quota => true,
                    PreemptionStrategy::LessThanInitialShare => ours < theirs,
                    PreemptionStrategy::LessThanOrEqualToFinalShare => {
                        self.cache.usage.release(tree, queue, &candidate.charges);
                        let left = self.share(sides.1);
                        self.cache.usage.reserve(tree, queue, &candidate.charges);
                        ours <= left
                    }
                };
                if is_allowed {
                    self.evict(candidate);
                    if self.fits_beside_itself() {
                        return true;
                    }
                    break;
                }
                let target = &mut self.targets[index];
                target.spared.get_or_insert(candidate);
                // No removal raises a share, so the rest would be spared too.
                target.next.take_if(|_| ours > theirs);
            }
        }
        false
    }

    /// As `runSecondFsStrategy`: one of those that were spared, from each queue.
    fn second_strategy(&mut self) -> bool {
        self.targets.iter_mut().for_each(|target| target.next = target.spared.take());
        while let Some(index) = self.next_target(self.cache.cluster.tree.root(self.preemptor.queue)) {
            let (sides, candidate) = (self.targets[index].sides, self.targets[index].next.take());
            if let Some(candidate) = candidate.filter(|_| self.share(sides.0) < self.share(sides.1)) {
                self.evict(candidate);
                if self.fits_beside_itself() {
                    return true;
                }
            }
        }
        false
    }

    fn fits_beside_itself(&mut self) -> bool {
        let (tree, Preemptor { queue, charges, .. }) = (&self.cache.cluster.tree, self.preemptor);
        self.cache.usage.release(tree, *queue, charges);
        let fits = self.fits(true);
        self.cache.usage.reserve(tree, *queue, charges);
        fits
    }

    fn share(&self, node: usize) -> ShareOrder {
        self.cache.usage.share(&self.cache.cluster.tree, node).order()
    }

    /// Descends into the child with the highest share that has a candidate (fairsharing/ordering.go, `nextTarget`).
    fn next_target(&mut self, node: usize) -> Option<usize> {
        let (cluster, own) = (self.cache.cluster, self.preemptor.queue);
        let is_queue = |node: usize| node < cluster.queues.len();
        if is_queue(node) {
            let index = self.targets.binary_search_by_key(&node, |target| target.queue).ok();
            return index.filter(|index| self.targets[*index].next.is_some());
        }
        let mut best: Option<((ShareOrder, bool), usize)> = None;
        for &child in &cluster.tree.nodes[node].children {
            self.cache.effort += 1;
            let Some(index) = self.next_target(child) else { continue };
            let standing = (self.share(child), !is_queue(child));
            if standing.0 == ShareOrder::default() && cluster.tree.path(own).all(|above| above != child) {
                continue;
            }
            let first = |index: usize| {
                let TargetQueue { queue, next, .. } = &self.targets[index];
                next.as_ref().map(|next| (!next.is_evicted(), *queue == own, next.across_queues()))
            };
            let beats = |(rival, other): (_, usize)| {
                standing.cmp(&rival).then_with(|| first(other).cmp(&first(index))) == Ordering::Greater
            };
            if best.is_none_or(beats) {
                best = Some((standing, index));
            }
        }
        best.map(|(_, index)| index)
    }
}
