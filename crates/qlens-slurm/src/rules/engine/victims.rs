//! The nodes as they are, and as each kind of preemptor sees them: without the jobs that it may preempt.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::cluster::{Bound, Cluster, Job, Partition, Room};
use crate::preempt_mode::PreemptMode;
use crate::rules::candidate::Candidate;
use crate::rules::packing::place_one;
use crate::rules::preemption::{PreemptionTerms, Preemptor};
use crate::rules::space::{Allocation, NodeSpace, Slot, Time};

/// A job that runs as a pass begins, and that may be preempted.
#[derive(Clone)]
struct Preemptee<'a> {
    /// Its place among the pass's allocations.
    index: usize,
    /// With only what preemption frees.
    allocation: Allocation<'a>,
    job: &'a Job,
    partition: &'a Partition,
    terms: PreemptionTerms,
    is_preempted: bool,
}

impl Preemptee<'_> {
    fn exempt_until(&self) -> Time {
        self.allocation.span.start.saturating_add(self.terms.exempt_s).max(0)
    }

    fn yields_to(&self, preemptor: Preemptor) -> bool {
        !self.is_preempted && preemptor.may_preempt(self.job, self.partition)
    }
}

/// One job that another preempts.
#[derive(Debug, Clone, Copy)]
pub(in crate::rules) struct Victim {
    preemptee: usize,
    pub(super) allocation: usize,
    pub job: usize,
    pub mode: PreemptMode,
    /// When its grace time ends.
    pub(super) stops: Time,
}

#[derive(Clone)]
pub(super) struct NodeViews<'a> {
    cluster: &'a Cluster,
    pub real: NodeSpace<'a>,
    /// `None` for a preemptor that has no one to preempt.
    views: Vec<(Preemptor<'a>, Option<NodeSpace<'a>>)>,
    /// In the order in which Slurm takes them (preempt.c, `slurm_find_preemptable_jobs`).
    preemptees: Vec<Preemptee<'a>>,
}

impl<'a> NodeViews<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        bound: Bound,
        allocations: &[Allocation<'a>],
        job_at: impl Fn(usize) -> &'a Job,
    ) -> Self {
        let preemptee = |(index, allocation): (usize, &Allocation<'a>)| {
            let (job, partition) = (job_at(allocation.job?), &cluster.partitions[allocation.partition?]);
            let (terms, mut allocation) = (PreemptionTerms::of(cluster, job, partition)?, allocation.clone());
            for (_, held) in allocation.parts.iter_mut().filter(|_| terms.mode == PreemptMode::Suspend) {
                *held = Room::single(held[Room::CPUS]);
            }
            Some(Preemptee { index, allocation, job, partition, terms, is_preempted: false })
        };
        let mut preemptees: Vec<Preemptee> = allocations.iter().enumerate().filter_map(preemptee).collect();
        match cluster.config.as_ref().is_some_and(|config| config.preempts_youngest_first) {
            true => preemptees.sort_by_key(|one| Reverse(one.allocation.span.start)),
            false => preemptees
                .sort_by_key(|one| (one.terms.priority, one.allocation.parts.len(), one.allocation.job)),
        }
        Self { cluster, real: NodeSpace::new(cluster, bound, allocations), views: Vec::new(), preemptees }
    }

    /// What is booked goes into all of them.
    pub(super) fn each(&mut self) -> impl Iterator<Item = &mut NodeSpace<'a>> {
        std::iter::once(&mut self.real).chain(self.views.iter_mut().filter_map(|(_, view)| view.as_mut()))
    }

    fn preemptor(&self, candidate: &Candidate<'a>) -> Option<Preemptor<'a>> {
        Preemptor::new(self.cluster, candidate.job.qos.as_deref(), candidate.partition)
            .filter(|_| !self.preemptees.is_empty())
    }

    /// `None` if the job has no one to preempt.
    pub(super) fn without_victims(&mut self, candidate: &Candidate<'a>) -> Option<&mut NodeSpace<'a>> {
        let preemptor = self.preemptor(candidate)?;
        if !self.views.iter().any(|(known, _)| *known == preemptor) {
            let mut view = None;
            for preemptee in self.preemptees.iter().filter(|preemptee| preemptee.yields_to(preemptor)) {
                view.get_or_insert_with(|| self.real.unindexed())
                    .release(&preemptee.allocation, preemptee.exempt_until());
            }
            self.views.push((preemptor, view));
        }
        self.views.iter_mut().find(|(known, _)| *known == preemptor)?.1.as_mut()
    }

    /// Slurm takes preemptees away on paper until the job fits. It then tries again with the last one in front,
    /// and those on the chosen nodes next (cons_tres/job_test.c, `_run_now`). The slot is after their grace times.
    pub(super) fn choose_victims(
        &mut self,
        candidate: &Candidate<'a>,
        start: Time,
        run: Time,
    ) -> Option<(Slot, Vec<Victim>)> {
        let (preemptor, config) = (self.preemptor(candidate)?, self.cluster.config.as_ref()?);
        let useful: Vec<usize> = self
            .without_victims(candidate)?
            .useful_rooms(candidate, &candidate.partition.nodes, start, run)
            .map(|(node, _)| node)
            .collect();
        let is_in_the_way = |one: &Preemptee| {
            let is_exposed =
                one.yields_to(preemptor) && (one.exempt_until()..one.allocation.span.end).contains(&start);
            is_exposed && one.allocation.parts.iter().any(|(node, _)| useful.binary_search(node).is_ok())
        };
        let mut order: Vec<usize> =
            (0..self.preemptees.len()).filter(|at| is_in_the_way(&self.preemptees[*at])).collect();
        let mut reorders = config.preempt_reorder_count + 1;
        loop {
            let (last, parts) = self.take_away(candidate, &useful, &order, start, run)?;
            let shared = |at: &usize| {
                self.preemptees[*at]
                    .allocation
                    .parts
                    .iter()
                    .filter(|(node, _)| parts.iter().any(|(own, _)| own == node))
                    .count()
            };
            if reorders == 0 || last == 0 {
                let victims: Vec<Victim> = order[..=last]
                    .iter()
                    .filter(|at| shared(at) > 0)
                    .filter_map(|at| self.victim(*at, start))
                    .collect();
                let start = victims.iter().map(|victim| victim.stops).max().unwrap_or(start);
                return Some((Slot { start, parts: parts.into() }, victims));
            }
            order[..=last].rotate_right(1);
            if !config.has_strict_preempt_order {
                order[1..=last].sort_by_key(|at| Reverse(shared(at)));
            }
            reorders -= 1;
        }
    }

    /// The place in `order` of the last that must go, and what the job then gets.
    fn take_away(
        &mut self,
        candidate: &Candidate,
        useful: &[usize],
        order: &[usize],
        start: Time,
        run: Time,
    ) -> Option<(usize, Vec<(usize, Room)>)> {
        let mut rooms: BTreeMap<usize, Room> =
            self.real.useful_rooms(candidate, useful, start, run).collect();
        let found = order.iter().enumerate().find_map(|(place, at)| {
            let allocation = &self.preemptees[*at].allocation;
            self.real.release_for_trial(allocation, start);
            let freed: Vec<usize> = allocation
                .parts
                .iter()
                .map(|(node, _)| *node)
                .filter(|node| useful.binary_search(node).is_ok())
                .collect();
            rooms.extend(self.real.useful_rooms(candidate, &freed, start, run));
            Some((place, place_one(self.cluster, &candidate.demand, rooms.clone())?))
        });
        self.real.end_trial();
        found
    }

    fn victim(&self, preemptee: usize, at: Time) -> Option<Victim> {
        let Preemptee { index, allocation, job, terms, .. } = &self.preemptees[preemptee];
        // One that Slurm has already preempted runs to its end, which is that of its grace time.
        let stops = if job.is_preempted {
            allocation.span.end
        } else {
            at.saturating_add(terms.grace_s).min(allocation.span.end)
        };
        Some(Victim { preemptee, allocation: *index, job: allocation.job?, mode: terms.mode, stops })
    }

    pub(super) fn preempt(&mut self, victim: &Victim) {
        let preemptee = &mut self.preemptees[victim.preemptee];
        let views = self.views.iter_mut().filter(|(preemptor, _)| !preemptee.yields_to(*preemptor));
        for space in views.filter_map(|(_, view)| view.as_mut()).chain([&mut self.real]) {
            space.release(&preemptee.allocation, victim.stops);
        }
        preemptee.is_preempted = true;
    }
}
