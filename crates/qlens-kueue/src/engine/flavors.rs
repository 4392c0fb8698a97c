//! Kueue's choice of flavors for the head of a queue (flavorassigner.go), and of whom it preempts for them.

use std::cmp::Reverse;
use std::sync::Arc;

use super::cache::{PodSetsToPlace, SchedulerCache};
use super::preemption::{self, Preemptor, Victims};
use crate::objects::PreemptionPolicy;
use crate::order::Rank;
use crate::quantity::Amount;
use crate::quota::Cell;
use crate::request::{Charges, FlavorOption, GroupRequest, QuotaRequest, charge, charged};

/// Whether a request fits. Worst first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mode {
    #[default]
    NoFit,
    /// The queue has a claim to the quota, which is in use, but there is nobody to preempt.
    NoCandidates,
    /// Some of those who would have to go are of its own queue.
    Preempt,
    /// All of them are of other queues.
    Reclaim,
    Fit,
}

/// A mode, and how far up the tree the queue has to go for the quota; 0 if it does not borrow.
type Verdict = (Mode, usize);

/// The flavors that a head would get.
#[derive(Clone, Default)]
pub(super) struct FlavorAssignment {
    pub(super) mode: Mode,
    /// How far up the tree it has to go for quota; 0 if it does not borrow.
    pub(super) borrowing: usize,
    pub(super) charges: Charges,
    pub(super) pod_sets: PodSetsToPlace,
    /// Who must go first. Empty if it fits, and if preemption cannot make it fit.
    pub(super) victims: Victims,
    /// For each part, the flavor with which the next search starts.
    pub(super) resume: Vec<usize>,
    /// The search stopped at flavors that then had no place or no victims, so a later one may do.
    pub(super) stopped_too_soon: bool,
}

/// One head's search for flavors.
pub(super) struct FlavorSearch<'a, 'c> {
    pub(super) cache: &'a mut SchedulerCache<'c>,
    pub(super) request: &'a QuotaRequest,
    pub(super) rank: &'a Rank,
    pub(super) resume: &'a [usize],
}

impl FlavorSearch<'_, '_> {
    /// With as many pods as can start, where the workload accepts fewer (scheduler.go, `getInitialAssignments`).
    pub(super) fn run(mut self) -> FlavorAssignment {
        let (whole, spare_pods) = (self.leaving_out(0), self.request.spare_pods);
        if whole.can_start() || spare_pods == 0 || !self.leaving_out(spare_pods).can_start() {
            return whole;
        }
        let (mut too_few, mut enough) = (0, spare_pods);
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            if self.leaving_out(middle).can_start() { enough = middle } else { too_few = middle }
        }
        self.leaving_out(enough)
    }

    /// As `assignFlavors`, and then the search for victims.
    fn leaving_out(&mut self, left_out: u64) -> FlavorAssignment {
        let request = self.request;
        let mut found = FlavorAssignment { mode: Mode::Fit, ..FlavorAssignment::default() };
        let (mut short, mut chosen, mut placed_sets) = (Vec::new(), Vec::new(), Vec::new());

        // 1. Each pod set gets a flavor in each resource group.
        for (index, part) in request.parts.iter().enumerate() {
            let Some((option, (mode, borrowing), next)) = self.flavor(index, part, left_out, &found.charges)
            else {
                return FlavorAssignment::default();
            };
            (found.mode, found.borrowing) = (found.mode.min(mode), found.borrowing.max(borrowing));
            found.resume.push(next);
            charge(&mut found.charges, request.needs(part, option, left_out));
            if mode != Mode::Fit {
                let cells = request.needs(part, option, left_out).map(|(cell, _)| cell);
                short.extend(cells.filter(|cell| {
                    !self.cache.has_quota(request.queue, &[(*cell, charged(&found.charges, *cell))])
                }));
            }
            if let Some(rule) = option.placement.as_ref().filter(|_| !placed_sets.contains(&part.set)) {
                found.pod_sets.push((Arc::clone(rule), request.pods(part, left_out)));
                placed_sets.push(part.set);
            }
            if request.has_topology {
                chosen.push((part, option));
            }
        }

        // 2. Its pods are placed. If they cannot be, or quota is short, all their cells need preemption.
        if found.mode == Mode::Fit && self.cache.place(&found.pod_sets).is_some() {
            return found;
        }
        let has_stopped = found.resume.iter().any(|next| *next > 0);
        if found.pod_sets.iter().any(|(rule, pods)| *pods > rule.largest.when_idle) {
            return FlavorAssignment {
                resume: found.resume,
                stopped_too_soon: has_stopped,
                ..FlavorAssignment::default()
            };
        }
        for (part, option) in chosen.into_iter().filter(|(part, _)| placed_sets.contains(&part.set)) {
            short.extend(request.needs(part, option, left_out).map(|(cell, _)| cell));
            found.mode = found.mode.min(Mode::Preempt);
        }

        // 3. Victims are sought for the whole request.
        let (queue, rank) = (request.queue, self.rank);
        let preemptor =
            Preemptor { queue, rank, charges: &found.charges, short: &short, pod_sets: &found.pod_sets };
        found.victims = preemption::victims(self.cache, &preemptor);
        found.stopped_too_soon = has_stopped && found.victims.is_empty() && found.mode > Mode::NoCandidates;
        found
    }

    /// As `findFlavorForPodSets`. It also gives the place at which the next search would start.
    fn flavor<'p>(
        &mut self,
        index: usize,
        part: &'p GroupRequest,
        left_out: u64,
        taken: &Charges,
    ) -> Option<(&'p FlavorOption, Verdict, usize)> {
        let (request, mut best) = (self.request, None);
        let object = &self.cache.cluster.queues[request.queue].object;
        // As `isPreferred`: the greater is the better.
        let preference = |&(mode, borrowing): &Verdict| {
            let first = if object.prefers_preemption() { borrowing } else { 0 };
            (mode.min(Mode::Preempt), Reverse(first), mode, Reverse(borrowing))
        };
        let untried = part.options.iter().enumerate().skip(self.resume.get(index).copied().unwrap_or(0));
        for (place, option) in untried.filter(|(_, option)| option.mismatch.is_none()) {
            let needs = request.needs(part, option, left_out);
            let verdicts = needs.map(|(cell, amount)| self.judge(cell, amount + charged(taken, cell)));
            let verdict @ (mode, borrowing) = verdicts.min_by_key(preference).unwrap_or((Mode::Fit, 0));
            let will_do = mode == Mode::Fit || (mode >= Mode::Preempt && object.stops_at_preemption());
            if will_do && (borrowing == 0 || !object.avoids_borrowing()) {
                return Some((option, verdict, (place + 1) % part.options.len()));
            }
            if mode != Mode::NoFit && best.is_none_or(|(_, best, _)| preference(&verdict) > preference(&best))
            {
                best = Some((option, verdict, 0));
            }
        }
        best
    }

    /// As `fitsResourceQuota`, which seeks victims for this one cell and ignores nodes.
    fn judge(&mut self, cell: Cell, amount: Amount) -> Verdict {
        let (cluster, queue) = (self.cache.cluster, self.request.queue);
        let (tree, object) = (&cluster.tree, &cluster.queues[queue].object);
        let quota = tree.quota(queue, cell);
        if amount > quota.reach {
            return (Mode::NoFit, 0);
        }
        let lender = |cache: &mut SchedulerCache| {
            cache.usage.lowest_with_room(tree, queue, cell, amount).unwrap_or_else(|| tree.root(queue))
        };
        let present = &tree.nodes[lender(self.cache)];
        if self.cache.has_quota(queue, &[(cell, amount)]) {
            return (Mode::Fit, present.height);
        }
        if amount > quota.nominal && present.parent.is_none() && !object.preempts_while_borrowing() {
            return (Mode::NoFit, present.height);
        }
        let preemptor =
            Preemptor { queue, rank: self.rank, charges: &[(cell, amount)], short: &[cell], pod_sets: &[] };
        let victims = preemption::victims(self.cache, &preemptor);
        if victims.is_empty() {
            return (Mode::NoCandidates, present.height);
        }
        let mode =
            if victims.iter().any(|victim| victim.queue == queue) { Mode::Preempt } else { Mode::Reclaim };
        (mode, tree.nodes[self.cache.without(&victims, lender)].height)
    }
}

impl FlavorAssignment {
    pub(super) fn can_start(&self) -> bool {
        self.mode == Mode::Fit || !self.victims.is_empty()
    }

    /// What a head with nobody to preempt sets aside for the rest of the cycle, so that others do not take it.
    pub(super) fn claim(&self, cache: &SchedulerCache, queue: usize, is_preempting: bool) -> Charges {
        if is_preempting {
            return self.charges.clone();
        }
        if self.can_start() || cache.cluster.queues[queue].object.within_cohort() == PreemptionPolicy::Any {
            return Charges::new();
        }
        let claim = |&(cell, amount): &(Cell, Amount)| {
            let quota = cache.cluster.tree.quota(queue, cell);
            let beyond_nominal = if self.borrowing > 0 { quota.borrowing_limit } else { Some(0) };
            let most =
                beyond_nominal.map_or(amount, |limit| quota.nominal + limit - cache.usage.used(queue, cell));
            (cell, amount.min(most).max(0))
        };
        self.charges.iter().map(claim).collect()
    }
}
