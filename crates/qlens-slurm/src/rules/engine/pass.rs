//! One pass of the controller over its queue.

use std::rc::Rc;

use foldhash::HashMap;

use super::copies::copies_now;
use super::depth::SchedulingDepth;
use super::diagnose::diagnose;
use super::eligibility::{admitted, doubt_of_now, eligible_at, is_just_submitted};
use super::limit_space::LimitSpace;
use super::outcome::{JobOutcome, Unbooked};
use super::placement::{Bookings, Eligible, NoSlot, Placement, window};
use super::set_aside::{RunningEnds, set_aside};
use super::victims::{NodeViews, Victim};
use super::{Engine, TimedJob};
use crate::cluster::Job;
use crate::limit::Limit;
use crate::preempt_mode::PreemptMode;
use crate::rules::access::NodeAccess;
use crate::rules::candidate::Candidate;
use crate::rules::demand::Demand;
use crate::rules::limits;
use crate::rules::queue::{QueueRecord, rank};
use crate::rules::space::{Allocation, FOREVER, SOON, Span, Time, running};
use crate::rules::submitter::Submitter;
use crate::wording::{Gap, Obstacle, Start};

/// Bookings in one pass, counting each task of an array. It bounds the time that a plan takes.
const MOST_BOOKINGS: usize = 1_000_000;
/// Backfill sets nodes aside for no more of one array's tasks (`bf_max_job_array_resv`).
const TASKS_SET_ASIDE: usize = 20;
/// A requeued job waits so long for its old credential to expire.
const REQUEUE_DELAY: Time = 120;

#[derive(Clone)]
pub(in crate::rules) struct Pass<'a> {
    engine: &'a Engine<'a>,
    now: Time,
    /// What this pass books before then really starts.
    horizon: Time,
    /// How many of the queue's records it has tried.
    pub(super) position: usize,
    /// A job that is passed over, to find what a changed one would get in its place.
    pub(super) skipped: Option<usize>,
    /// By job.
    pub outcomes: Vec<JobOutcome>,
    /// What runs as the pass begins, and then what it has booked.
    pub allocations: Vec<Allocation<'a>>,
    pub(super) bookings: Bookings<'a>,
    /// How many jobs it has found to wait for nothing but nodes.
    pub(super) counted: usize,
    pub(super) running_ends: RunningEnds,
    /// By job, the nodes that the first pass set aside for it, each with the time.
    set_aside: HashMap<usize, Vec<(usize, Time)>>,
    /// By job, its slots in the partitions where it has had its turn, while it hopes for a sooner one.
    held: HashMap<usize, Vec<Allocation<'a>>>,
    /// Each with the run of the job that preempts it.
    victims: Vec<(Victim, Span)>,
    /// By job, when it is back in line after it was last preempted.
    requeued: HashMap<usize, Time>,
    /// By job, those that can be tried only after it.
    awaiting: HashMap<usize, Vec<QueueRecord>>,
    pub(super) limits: HashMap<(usize, Submitter<'a>), Rc<[Limit]>>,
    /// Slow to work out, and the same for all jobs of a kind.
    diagnoses: HashMap<(NodeAccess, Demand, Option<Time>), Rc<Start>>,
}

impl<'a> Pass<'a> {
    /// It decides only what starts now.
    pub(super) fn first(engine: &'a Engine<'a>) -> Self {
        let allocations =
            running(engine.cluster, engine.bound, |job| engine.jobs[job].span_so_far(engine.cluster));
        Self::first_beside(engine, allocations)
    }

    /// The same, where these run.
    pub(super) fn first_beside(engine: &'a Engine<'a>, allocations: Vec<Allocation<'a>>) -> Self {
        let mut outcomes = vec![JobOutcome::default(); engine.jobs.len()];
        for (job, span) in
            allocations.iter().filter_map(|allocation| Some((allocation.job?, allocation.span)))
        {
            outcomes[job].tasks.push(span);
        }
        Self { horizon: SOON, ..Self::new(engine, 0, allocations, outcomes) }
    }

    fn new(
        engine: &'a Engine<'a>,
        now: Time,
        allocations: Vec<Allocation<'a>>,
        outcomes: Vec<JobOutcome>,
    ) -> Self {
        let early_ends =
            allocations.iter().filter(|one| one.span.real_end < one.span.end).map(|one| one.span.real_end);
        let arrivals = engine.jobs.iter().map(|timed| timed.arrives).filter(|arrives| *arrives > now);
        Self {
            engine,
            now,
            horizon: early_ends.chain(arrivals).min().unwrap_or(FOREVER),
            position: 0,
            skipped: None,
            counted: 0,
            running_ends: RunningEnds::default(),
            outcomes,
            bookings: Bookings {
                nodes: NodeViews::new(engine.cluster, engine.bound, &allocations, |job| engine.jobs[job].job),
                limits: LimitSpace::new(engine.cluster, &allocations, |job| engine.jobs[job].job),
                depth: SchedulingDepth::new(engine.cluster, &engine.overlaps, now),
            },
            allocations,
            set_aside: HashMap::default(),
            held: HashMap::default(),
            victims: Vec::new(),
            requeued: HashMap::default(),
            awaiting: HashMap::default(),
            limits: HashMap::default(),
            diagnoses: HashMap::default(),
        }
    }

    /// Age has its effect only after the first pass.
    fn queue(&self) -> &'a [QueueRecord] {
        &self.engine.queues[usize::from(self.now > 0)]
    }

    /// Leaves out the jobs that neither scheduler gets to before this time.
    pub(super) fn look_no_further_than(&mut self, time: Time) {
        self.horizon = self.horizon.min(time);
    }

    pub(super) fn is_last(&self) -> bool {
        self.horizon == FOREVER
    }

    /// Finishes this pass, and forgets what it booked from its horizon on.
    pub(super) fn next(mut self) -> Self {
        self.play_to(usize::MAX);
        let Self {
            engine,
            horizon: now,
            mut outcomes,
            mut allocations,
            set_aside,
            victims,
            mut requeued,
            limits,
            skipped,
            ..
        } = self;
        for job in allocations.iter().filter(|one| one.span.start >= now).filter_map(|one| one.job) {
            outcomes[job].tasks.pop();
        }
        for (victim, preemptor) in victims {
            let held = &mut allocations[victim.allocation];
            match victim.mode {
                PreemptMode::Requeue if preemptor.start >= now => {
                    outcomes[victim.job].requeues -= 1;
                    requeued.remove(&victim.job);
                }
                _ if preemptor.start >= now => {}
                PreemptMode::Suspend => {
                    let pause = preemptor.end - preemptor.start;
                    (held.span.end, held.span.real_end) =
                        (held.span.end.saturating_add(pause), held.span.real_end.saturating_add(pause));
                }
                _ => {
                    (held.span.end, held.span.real_end) = (victim.stops, victim.stops.min(held.span.real_end))
                }
            }
        }
        allocations.retain(|one| (one.span.start < now || one.job.is_none()) && now < one.span.real_end);
        Self { set_aside, requeued, limits, skipped, ..Self::new(engine, now, allocations, outcomes) }
    }

    /// Tries the queue's records up to this position.
    pub(super) fn play_to(&mut self, position: usize) {
        let (engine, queue) = (self.engine, self.queue());
        while let Some(record) = queue.get(self.position).filter(|_| self.position < position) {
            self.position += 1;
            let mut due = vec![*record];
            while let Some(record) = due.pop() {
                let (timed, outcome) = (&engine.jobs[record.job], &self.outcomes[record.job]);
                let is_open =
                    outcome.tried_at != Some(self.now) && outcome.tasks.len() < outcome.runs(timed.job);
                let is_reached = || {
                    timed.arrives <= self.now
                        && self.bookings.depth.first_try(timed.job, record.partition) < self.horizon
                };
                if is_open && (self.is_last() || is_reached()) && self.skipped != Some(record.job) {
                    due.extend(self.settle(record).into_iter().rev());
                }
            }
        }
    }

    /// Gives the job its outcome, unless it must wait for another's. Returns those that waited for it.
    fn settle(&mut self, record: QueueRecord) -> Vec<QueueRecord> {
        let (engine, alone) = (self.engine, [record.job]);
        let leader = engine.jobs[record.job].job.het.and_then(|(leader, _)| engine.components.get(&leader));
        let components = leader.map_or(&alone[..], Vec::as_slice);
        let has_begun = !self.outcomes[record.job].tasks.is_empty();
        let verdict = match self.schedule(components, record) {
            Ok(doubt) => doubt.map(|gap| Rc::new(Start::Unknown(gap))),
            Err(Unbooked::Verdict(verdict)) => Some(verdict),
            Err(Unbooked::LaterTurn) => return Vec::new(),
            Err(Unbooked::Awaits(other)) => {
                self.outcomes[record.job].verdict.take_if(|_| !has_begun);
                self.awaiting.entry(other).or_default().push(record);
                return Vec::new();
            }
        };
        let mut waited = Vec::new();
        for index in components {
            let outcome = &mut self.outcomes[*index];
            // Backfill tries a job in each of its partitions, and sets nodes aside in each.
            let has_more_turns =
                self.now == 0 && engine.jobs[*index].job.partitions.len() > 1 && outcome.tasks.is_empty();
            outcome.tried_at = Some(self.now).filter(|_| !has_more_turns);
            if !has_begun {
                outcome.verdict.clone_from(&verdict);
            }
            for (node, start) in self.set_aside.get(index).filter(|_| self.now == SOON).into_iter().flatten()
            {
                self.bookings.nodes.each().for_each(|space| space.keep(*node, SOON, *start));
            }
            waited.extend(self.awaiting.remove(index).unwrap_or_default());
        }
        waited
    }

    /// The controller's steps for one job, or for the components of a heterogeneous one. What is returned
    /// casts doubt on the start that was booked.
    fn schedule(&mut self, components: &[usize], record: QueueRecord) -> Result<Option<Gap>, Unbooked> {
        // 1. Leave out a job that is held, too large for its limits, or not yet eligible (`build_job_queue`).
        let jobs = components.iter().map(|index| self.eligible(self.engine.jobs[*index], record.is_in_line));
        let mut jobs: Vec<Eligible> = jobs.collect::<Result<_, _>>()?;
        let has_turns = record.is_in_line && jobs.len() == 1;
        if has_turns && self.now == 0 {
            jobs[0].candidates.retain(|candidate| candidate.partition.index == record.partition);
        }
        jobs[0].from = jobs[0].from.max(self.requeued.get(&record.job).copied().unwrap_or(0));
        let mut from = jobs.iter().map(|job| job.from).max().unwrap_or(self.now);
        if from >= self.horizon || jobs[0].candidates.is_empty() {
            return Ok(None);
        }
        // 2. The components of a heterogeneous job start together.
        if jobs.len() > 1 {
            from = self.bookings.common_start(&jobs, from)?;
        }
        let (mut doubt, mut held) = (None, self.held.remove(&record.job).unwrap_or_default());
        for allocation in &held {
            self.bookings.nodes.each().for_each(|space| space.release(allocation, allocation.span.start));
        }
        for (index, job) in components.iter().zip(&jobs) {
            // 3. Select the nodes that are free soonest, at a time that its limits allow, if need be by
            // preempting (`_attempt_backfill`).
            let (first, gap) = self.first_slot(job, from)?;
            let rank_in =
                |partition: usize| rank((job.timed.job, 0), &self.engine.cluster.partitions[partition]);
            let chosen = first.candidate.partition.index;
            if has_turns && chosen != record.partition && rank_in(chosen) > rank_in(record.partition) {
                // The jobs between its turns may take the sooner slot, but not those that it has had its turn for.
                held.iter().for_each(|allocation| {
                    self.bookings.nodes.each().for_each(|space| space.book(allocation))
                });
                held.extend(self.bookings.hold(job, record.partition, from));
                self.held.insert(record.job, held);
                return Err(Unbooked::LaterTurn);
            }
            doubt = doubt.or(gap);
            // 4. Book them, and the same for each further task, so that no later job delays it.
            self.book_tasks(*index, job, first);
        }
        Ok(doubt)
    }

    /// The outcome that a job which is not in the queue would have if its turn came now. Nothing is booked.
    pub(super) fn probe(&mut self, timed: TimedJob<'a>) -> JobOutcome {
        let mut outcome = JobOutcome::default();
        match self.eligible(timed, true).and_then(|job| {
            self.first_slot(&job, job.from).map(|(first, gap)| (first.slot.start, first.victims, gap))
        }) {
            Ok((start, victims, gap)) => {
                outcome.victims = victims.into();
                outcome.tasks.push(timed.span_from(start));
                outcome.verdict = gap.map(|gap| Rc::new(Start::Unknown(gap)));
            }
            Err(Unbooked::Verdict(verdict)) => outcome.verdict = Some(verdict),
            Err(Unbooked::LaterTurn) => {}
            // What it depends on may stand anywhere in line.
            Err(Unbooked::Awaits(other)) => {
                while self.outcomes[other].tried_at != Some(self.now) && self.position < self.queue().len() {
                    self.play_to(self.position + 1);
                }
                if self.outcomes[other].tried_at == Some(self.now) {
                    return self.probe(timed);
                }
            }
        }
        outcome
    }

    /// The outcome of all the tasks of a job that stands in for the skipped one, if its turn came now.
    pub(super) fn probe_tasks(&self, timed: TimedJob<'a>) -> Option<JobOutcome> {
        let (mut pass, index) = (self.clone(), self.skipped?);
        let job = pass.eligible(timed, true).ok()?;
        let (first, _) = pass.first_slot(&job, job.from).ok().filter(|(_, gap)| gap.is_none())?;
        pass.book_tasks(index, &job, first);
        Some(JobOutcome { verdict: None, ..pass.outcomes.swap_remove(index) })
    }

    pub(super) fn copies_now(&mut self, candidate: &Candidate<'a>) -> (u64, Obstacle) {
        copies_now(&mut self.bookings, candidate)
    }

    fn candidates(&mut self, job: &'a Job) -> Vec<Candidate<'a>> {
        let (cluster, submitter) = (self.engine.cluster, Submitter::of(job));
        let partitions =
            cluster.partitions.iter().filter(|partition| job.partitions.contains(&partition.name));
        let candidates = partitions.filter_map(|partition| {
            let limits = self
                .limits
                .entry((partition.index, submitter))
                .or_insert_with(|| limits::binding(cluster, partition, submitter).into());
            Candidate::with_limits(cluster, job, partition, Rc::clone(limits)).ok()
        });
        let mut candidates: Vec<Candidate> = candidates.collect();
        candidates.sort_by_key(|candidate| rank((job, 0), candidate.partition));
        candidates
    }

    fn eligible(&mut self, timed: TimedJob<'a>, is_in_line: bool) -> Result<Eligible<'a>, Unbooked> {
        let (Engine { cluster, targets, .. }, job) = (self.engine, timed.job);
        let candidates = admitted(cluster, job, is_in_line, self.candidates(job))?;
        if self.engine.has_unlisted_use && is_just_submitted(cluster, job) {
            return Err(Start::Unknown(Gap::Starting).into());
        }
        Ok(Eligible {
            timed,
            candidates,
            from: eligible_at(cluster, job, &targets.of(job), &self.outcomes, self.now)?,
        })
    }

    fn first_slot<'c>(
        &mut self,
        job: &'c Eligible<'a>,
        from: Time,
    ) -> Result<(Placement<'c, 'a>, Option<Gap>), Unbooked> {
        if self.allocations.len() >= MOST_BOOKINGS {
            return Err(Start::Unknown(Gap::TooManyJobs).into());
        }
        let first = self
            .bookings
            .best_slot(job, from, job.timed.reserved)
            .map_err(|cause| self.no_slot(job, cause))?;
        match self.bookings.urgency(job, from, first.slot.start) {
            Some(Gap::Deadline) => Err(Start::Unknown(Gap::Deadline).into()),
            gap => {
                let gap =
                    gap.or_else(|| (first.slot.start == 0).then(|| doubt_of_now(first.candidate)).flatten());
                Ok((first, gap))
            }
        }
    }

    fn no_slot(&mut self, job: &Eligible, cause: NoSlot) -> Unbooked {
        let candidate = &job.candidates[0];
        Unbooked::Verdict(cause.map(Rc::from).unwrap_or_else(|| {
            let has_gaps = candidate.cluster.reservations.iter().any(|one| one.longest_gap.is_some());
            let known = self.diagnoses.entry((
                candidate.access.clone(),
                candidate.demand.clone(),
                has_gaps.then_some(job.timed.reserved),
            ));
            let diagnose = || {
                diagnose(candidate, &self.bookings.nodes.real, &self.allocations, &self.engine.jobs).into()
            };
            Rc::clone(known.or_insert_with(diagnose))
        }))
    }

    fn book_tasks(&mut self, index: usize, job: &Eligible<'a>, first: Placement<'_, 'a>) {
        let (run, mut tasks_set_aside) = (job.timed.reserved, 0);
        let left = self.outcomes[index].runs(job.timed.job) - self.outcomes[index].tasks.len();
        let mut next = Some(first);
        for task in 0..left {
            let Some(placement @ Placement { candidate, slot, needs, .. }) = &next else { break };
            let start = slot.start;
            // Slurm keeps nodes only for a job that waits for nothing else.
            let is_due = job.from.max(window(candidate).start) <= self.now;
            let waits_for_nodes = is_due && self.bookings.limits.short(needs, self.now, 0).is_none();
            let (depth, partition) = (&mut self.bookings.depth, candidate.partition.index);
            let is_backfilled =
                task > 0 || matches!(depth.by_backfill(candidate.job, partition), 0 | FOREVER);
            if waits_for_nodes && task == 0 {
                depth.count(candidate.job, partition, start);
                self.counted += 1;
            }
            if self.now > 0 || start == 0 {
                self.book(index, job.timed, placement, waits_for_nodes);
            } else if waits_for_nodes && is_backfilled && tasks_set_aside < TASKS_SET_ASIDE {
                let Some((nodes, from)) = set_aside(candidate, slot, task == 0, &self.running_ends) else {
                    break;
                };
                for node in nodes {
                    self.bookings.nodes.each().for_each(|space| space.set_aside(node, from, run));
                    self.set_aside.entry(index).or_default().push((node, from));
                }
                tasks_set_aside += 1;
            } else {
                break;
            }
            let has_more = task + 1 < left && self.allocations.len() < MOST_BOOKINGS;
            next = has_more.then(|| self.bookings.best_slot(job, start, run).ok()).flatten();
        }
    }

    fn book(&mut self, index: usize, timed: TimedJob, placement: &Placement<'_, 'a>, is_promised: bool) {
        let span = timed.span_from(placement.slot.start);
        let allocation = placement.allocation(Some(index), span);
        for victim in &placement.victims {
            // A suspended job keeps its claim on its CPUs against all but preemptors.
            if victim.mode != PreemptMode::Suspend {
                self.bookings.nodes.preempt(victim);
            }
            self.victims.push((*victim, span));
            if victim.mode == PreemptMode::Requeue {
                self.outcomes[victim.job].requeues += 1;
                self.requeued.insert(victim.job, victim.stops.saturating_add(REQUEUE_DELAY));
            }
        }
        if self.outcomes[index].tasks.is_empty() {
            self.outcomes[index].victims = placement.victims.as_slice().into();
        }
        for space in self.bookings.nodes.each() {
            space.book(&allocation);
            allocation
                .parts
                .iter()
                .filter(|_| is_promised)
                .for_each(|(node, _)| space.promise(*node, span.start));
        }
        self.bookings.limits.book(&placement.needs, span, &allocation.parts);
        self.outcomes[index].tasks.push(span);
        self.allocations.push(allocation);
        if span.real_end < span.end {
            self.horizon = self.horizon.min(span.real_end);
        }
    }
}
