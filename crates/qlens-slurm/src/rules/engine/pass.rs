//! One pass of the controller over its queue.

use std::rc::Rc;

use foldhash::HashMap;

use super::depth::SchedulingDepth;
use super::diagnose::diagnose;
use super::eligibility::{admitted, doubt_of_now, eligible_at};
use super::limit_space::LimitSpace;
use super::outcome::{JobOutcome, Unbooked};
use super::placement::{Bookings, Eligible, NoSlot, Placement, window};
use super::{Engine, TimedJob};
use crate::cluster::Job;
use crate::limit::Limit;
use crate::rules::access::NodeAccess;
use crate::rules::candidate::Candidate;
use crate::rules::demand::Demand;
use crate::rules::limits;
use crate::rules::queue::QueueRecord;
use crate::rules::space::{Allocation, FOREVER, NodeSpace, SOON, Time, offset, running};
use crate::rules::submitter::Submitter;
use crate::wording::{Gap, Obstacle, Start};

/// Bookings in one pass, counting each task of an array. It bounds the time that a plan takes.
const MOST_BOOKINGS: usize = 1_000_000;
/// Backfill sets nodes aside for no more of one array's tasks (`bf_max_job_array_resv`).
const TASKS_SET_ASIDE: usize = 20;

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
    bookings: Bookings<'a>,
    /// By job, the nodes that the first pass set aside for it, each with the time.
    set_aside: HashMap<usize, Vec<(usize, Time)>>,
    /// By job, those that can be tried only after it.
    awaiting: HashMap<usize, Vec<QueueRecord>>,
    limits: HashMap<(usize, Submitter<'a>), Rc<[Limit]>>,
    /// Slow to work out, and the same for all jobs of a kind.
    diagnoses: HashMap<(NodeAccess, Demand), Rc<Start>>,
}

impl<'a> Pass<'a> {
    /// It decides only what starts now.
    pub(super) fn first(engine: &'a Engine<'a>) -> Self {
        let allocations =
            running(engine.cluster, engine.bound, |job| engine.jobs[job].span_so_far(engine.cluster));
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
            outcomes,
            bookings: Bookings {
                nodes: NodeSpace::new(engine.cluster, engine.bound, &allocations),
                limits: LimitSpace::new(engine.cluster, &allocations, |job| engine.jobs[job].job),
                depth: SchedulingDepth::new(engine.cluster, now),
            },
            allocations,
            set_aside: HashMap::default(),
            awaiting: HashMap::default(),
            limits: HashMap::default(),
            diagnoses: HashMap::default(),
        }
    }

    pub(super) fn is_last(&self) -> bool {
        self.horizon == FOREVER
    }

    /// Finishes this pass, and forgets what it booked from its horizon on.
    pub(super) fn next(mut self) -> Self {
        self.play_to(usize::MAX);
        let Self { engine, horizon: now, mut outcomes, mut allocations, set_aside, limits, skipped, .. } =
            self;
        for job in allocations.iter().filter(|one| one.span.start >= now).filter_map(|one| one.job) {
            outcomes[job].tasks.pop();
        }
        allocations.retain(|one| one.span.start < now && now < one.span.real_end);
        Self { set_aside, limits, skipped, ..Self::new(engine, now, allocations, outcomes) }
    }

    /// Tries the queue's records up to this position.
    pub(super) fn play_to(&mut self, position: usize) {
        let engine = self.engine;
        while let Some(record) = engine.queue.get(self.position).filter(|_| self.position < position) {
            self.position += 1;
            let mut due = vec![*record];
            while let Some(record) = due.pop() {
                let (timed, outcome) = (&engine.jobs[record.job], &self.outcomes[record.job]);
                let is_open =
                    outcome.tried_at != Some(self.now) && (outcome.tasks.len() as u64) < timed.job.tasks();
                let is_reached = timed.arrives <= self.now
                    && self.bookings.depth.first_try(record.partition) < self.horizon;
                if is_open && (is_reached || self.is_last()) && self.skipped != Some(record.job) {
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
        let verdict = match self.schedule(components, record.is_in_line) {
            Ok(doubt) => doubt.map(|gap| Rc::new(Start::Unknown(gap))),
            Err(Unbooked::Verdict(verdict)) => Some(verdict),
            Err(Unbooked::Awaits(other)) => {
                self.outcomes[record.job].verdict.take_if(|_| !has_begun);
                self.awaiting.entry(other).or_default().push(record);
                return Vec::new();
            }
        };
        let mut waited = Vec::new();
        for index in components {
            let outcome = &mut self.outcomes[*index];
            outcome.tried_at = Some(self.now);
            if !has_begun {
                outcome.verdict.clone_from(&verdict);
            }
            for (node, start) in self.set_aside.get(index).filter(|_| self.now == SOON).into_iter().flatten()
            {
                self.bookings.nodes.keep(*node, self.now, *start);
            }
            waited.extend(self.awaiting.remove(index).unwrap_or_default());
        }
        waited
    }

    /// The controller's steps for one job, or for the components of a heterogeneous one. What is returned
    /// casts doubt on the start that was booked.
    fn schedule(&mut self, components: &[usize], is_in_line: bool) -> Result<Option<Gap>, Unbooked> {
        // 1. Leave out a job that is held, too large for its limits, or not yet eligible (`build_job_queue`).
        let jobs = components.iter().map(|index| self.eligible(self.engine.jobs[*index], is_in_line));
        let jobs: Vec<Eligible> = jobs.collect::<Result<_, _>>()?;
        let mut from = jobs.iter().map(|job| job.from).max().unwrap_or(self.now);
        if from >= self.horizon {
            return Ok(None);
        }
        // 2. The components of a heterogeneous job start together.
        if jobs.len() > 1 {
            from = self.bookings.common_start(&jobs, from)?;
        }
        let mut doubt = None;
        for (index, job) in components.iter().zip(&jobs) {
            // 3. Select the nodes that are free soonest, at a time that its limits allow (`_attempt_backfill`).
            let (first, gap) = self.first_slot(job, from)?;
            doubt = doubt.or(gap);
            // 4. Book them, and the same for each further task, so that no later job delays it.
            self.book_tasks(*index, job, first);
        }
        Ok(doubt)
    }

    /// The outcome that a job which is not in the queue would have if its turn came now. Nothing is booked.
    pub(super) fn probe(&mut self, timed: TimedJob<'a>) -> JobOutcome {
        let mut outcome = JobOutcome::default();
        match self
            .eligible(timed, true)
            .and_then(|job| self.first_slot(&job, job.from).map(|(first, gap)| (first.slot.start, gap)))
        {
            Ok((start, gap)) => {
                outcome.tasks.push(timed.span_from(start));
                outcome.verdict = gap.map(|gap| Rc::new(Start::Unknown(gap)));
            }
            Err(Unbooked::Verdict(verdict)) => outcome.verdict = Some(verdict),
            // What it depends on may stand anywhere in line.
            Err(Unbooked::Awaits(other)) => {
                while self.outcomes[other].tried_at != Some(self.now)
                    && self.position < self.engine.queue.len()
                {
                    self.play_to(self.position + 1);
                }
                if self.outcomes[other].tried_at == Some(self.now) {
                    return self.probe(timed);
                }
            }
        }
        outcome
    }

    pub(super) fn copies_now(&self, candidate: &Candidate) -> (u64, Obstacle) {
        self.bookings.copies_now(candidate)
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
        candidates.collect()
    }

    fn eligible(&mut self, timed: TimedJob<'a>, is_in_line: bool) -> Result<Eligible<'a>, Unbooked> {
        let (Engine { cluster, targets, .. }, job) = (self.engine, timed.job);
        let candidates = admitted(cluster, job, is_in_line, self.candidates(job))?;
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
            let known = self.diagnoses.entry((candidate.access.clone(), candidate.demand.clone()));
            let diagnose =
                || diagnose(candidate, &self.bookings.nodes, &self.allocations, &self.engine.jobs).into();
            Rc::clone(known.or_insert_with(diagnose))
        }))
    }

    fn book_tasks(&mut self, index: usize, job: &Eligible<'a>, first: Placement<'_, 'a>) {
        let (run, mut set_aside) = (job.timed.reserved, 0);
        let left = job.timed.job.tasks() as usize - self.outcomes[index].tasks.len();
        let mut next = Some(first);
        for task in 0..left {
            let Some(placement @ Placement { candidate, slot, needs }) = &next else { break };
            let start = slot.start;
            // Slurm keeps nodes only for a job that waits for nothing else.
            let is_due = job.from.max(window(candidate).start) <= self.now;
            let waits_for_nodes = is_due && self.bookings.limits.short(needs, self.now, 0).is_none();
            if waits_for_nodes && task == 0 {
                self.bookings.depth.count(candidate.partition.index, start);
            }
            if self.now > 0 || start == 0 {
                self.book(index, job.timed, placement, waits_for_nodes);
            } else if waits_for_nodes && set_aside < TASKS_SET_ASIDE {
                self.set_aside(index, job.timed, placement, task == 0);
                set_aside += 1;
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
        self.bookings.nodes.book(&allocation);
        for (node, _) in allocation.parts.iter().filter(|_| is_promised) {
            self.bookings.nodes.promise(*node, span.start);
        }
        self.bookings.limits.book(&placement.needs, span, &allocation.parts);
        self.outcomes[index].tasks.push(span);
        self.allocations.push(allocation);
        if span.real_end < span.end {
            self.horizon = self.horizon.min(span.real_end);
        }
    }

    /// What starts now hangs on the nodes that backfill itself has set aside: those that it shows as
    /// `SchedNodes`, or would choose once it sees the job. Beyond `bf_window` it gives a start and no nodes.
    fn set_aside(
        &mut self,
        index: usize,
        TimedJob { job, reserved, .. }: TimedJob,
        placement: &Placement,
        is_first_task: bool,
    ) {
        let (cluster, slot) = (self.engine.cluster, &placement.slot);
        let told = job
            .start
            .filter(|start| is_first_task && *start > cluster.now)
            .map(|start| offset(cluster, start));
        let window =
            cluster.config.as_ref().and_then(|config| config.backfill).map(|backfill| backfill.window_s);
        let (nodes, start) = match (job.planned_nodes.as_deref().filter(|_| is_first_task), told) {
            (Some(""), Some(_)) => return,
            (Some(nodes), _) if !nodes.is_empty() => (cluster.nodes_in(nodes), told.unwrap_or(slot.start)),
            _ if window.is_some_and(|window| slot.start > window) => return,
            _ => (slot.parts.iter().map(|(node, _)| *node).collect(), slot.start),
        };
        for node in nodes {
            self.bookings.nodes.set_aside(node, start, reserved);
            self.set_aside.entry(index).or_default().push((node, start));
        }
    }
}
