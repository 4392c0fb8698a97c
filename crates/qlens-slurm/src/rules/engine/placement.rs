//! Finding one job's slot among the nodes and the limits, as a pass has booked them so far.

use jiff::SignedDuration;

use super::TimedJob;
use super::depth::SchedulingDepth;
use super::limit_space::{LimitSpace, Need, Rule};
use super::victims::{NodeViews, Victim};
use crate::cluster::Room;
use crate::rules::candidate::Candidate;
use crate::rules::demand::charge;
use crate::rules::space::{Allocation, FOREVER, NodeSpace, SOON, Slot, Span, Time, offset, seconds};
use crate::tres::Tres;
use crate::wording::{Condition, Gap, Start};

/// A job that may compete for nodes, in each partition that could start it.
pub(super) struct Eligible<'a> {
    pub timed: TimedJob<'a>,
    pub candidates: Vec<Candidate<'a>>,
    pub from: Time,
}

pub(super) struct Placement<'c, 'a> {
    pub candidate: &'c Candidate<'a>,
    pub slot: Slot,
    pub needs: Vec<Need<'c>>,
    pub victims: Vec<Victim>,
}

/// Why a job finds no slot; `None` where the nodes are the cause, which takes longer to word.
pub(super) type NoSlot = Option<Box<Start>>;

impl<'a> Placement<'_, 'a> {
    pub(super) fn allocation(&self, job: Option<usize>, span: Span) -> Allocation<'a> {
        let Candidate { access, user, .. } = self.candidate;
        Allocation {
            job,
            partition: access.partition,
            reservation: access.reservation,
            user: *user,
            span,
            parts: self.slot.parts.clone(),
        }
    }
}

/// All that a pass books.
#[derive(Clone)]
pub(super) struct Bookings<'a> {
    pub nodes: NodeViews<'a>,
    pub limits: LimitSpace<'a>,
    pub depth: SchedulingDepth<'a>,
}

/// When the job's reservation lets it start.
pub(super) fn window(candidate: &Candidate) -> std::ops::Range<Time> {
    let own = candidate.reservation.filter(|own| !own.is_flexible);
    own.map_or(0..FOREVER, |own| offset(candidate.cluster, own.start)..offset(candidate.cluster, own.end))
}

pub(super) fn size_on(candidate: &Candidate, parts: &[(usize, Room)]) -> Tres {
    if candidate.limits.is_empty() {
        Tres::default()
    } else {
        charge(candidate.cluster, candidate.partition, parts)
    }
}

type Searched<'c, 'a> = Result<Placement<'c, 'a>, NoSlot>;

fn start_of(found: &Searched) -> Time {
    found.as_ref().map_or(FOREVER, |found| found.slot.start)
}

/// The first, unless the second is sooner.
fn sooner<'c, 'a>(first: Searched<'c, 'a>, second: Searched<'c, 'a>) -> Searched<'c, 'a> {
    std::cmp::min_by_key(first, second, start_of)
}

/// As in the controller, nodes are selected first, and the limits are then held against what they give.
fn within_limits<'c, 'a>(
    limits: &mut LimitSpace,
    candidate: &'c Candidate<'a>,
    mut from: Time,
    run: Time,
    mut select: impl FnMut(Time) -> Option<Slot>,
) -> Searched<'c, 'a> {
    loop {
        let slot = select(from).filter(|slot| window(candidate).contains(&slot.start)).ok_or(None)?;
        let size = size_on(candidate, &slot.parts);
        if candidate.over_limit(&size, |_| true).is_some() {
            let objection = candidate.size_when_empty().and_then(|size| candidate.objection_at(&size));
            return Err(objection.map(|objection| Start::Never(objection).into()));
        }
        let needs = limits.needs(candidate, &size, &slot.parts, slot.start, run);
        from = limits.earliest(&needs, slot.start, run).map_err(|rule| match rule {
            Rule::Limit(limit) if !limit.is_held_while_running() => {
                Some(Start::After(Condition::RoomInLimit(limit.clone())).into())
            }
            _ => None,
        })?;
        if from == slot.start {
            return Ok(Placement { candidate, slot, needs, victims: Vec::new() });
        }
    }
}

impl<'a> Bookings<'a> {
    /// A job that gave `--switches` takes any nodes once it has waited long enough.
    fn slot<'c>(&mut self, candidate: &'c Candidate<'a>, from: Time, run: Time) -> Searched<'c, 'a> {
        let from = from
            .max(window(candidate).start)
            .max(self.depth.first_try(candidate.job, candidate.partition.index));
        let strict = self.slot_as(candidate, candidate, from, run);
        match candidate.without_switches().map(|(relaxed, wait)| (relaxed, wait.as_secs().max(from))) {
            Some((relaxed, from)) if from < start_of(&strict) => {
                sooner(self.slot_as(candidate, &relaxed, from, run), strict)
            }
            _ => strict,
        }
    }

    /// Free room comes first. Where there is none, or not as soon, the job preempts if it may.
    fn slot_as<'c>(
        &mut self,
        candidate: &'c Candidate<'a>,
        wanted: &Candidate<'a>,
        from: Time,
        run: Time,
    ) -> Searched<'c, 'a> {
        let Self { nodes, limits, depth } = self;
        let floor = depth.floor(candidate.partition.index);
        let mut free =
            within_limits(limits, candidate, from, run, |from| nodes.real.search(wanted, floor, from, run));
        let counted = limits.counted_nodes(candidate, from);
        if !counted.is_empty() {
            let preferred = within_limits(limits, candidate, from, run, |from| {
                nodes.real.search_among(&counted, wanted, from, run)
            });
            free = if preferred.is_ok() { sooner(preferred, free) } else { free };
        }
        let Some(view) = (start_of(&free) > from).then(|| nodes.without_victims(wanted)).flatten() else {
            return free;
        };
        let start = start_of(&within_limits(limits, candidate, from, run, |from| {
            view.search(wanted, floor, from, run)
        }));
        let Some((slot, victims)) =
            (start < start_of(&free)).then(|| nodes.choose_victims(wanted, start, run)).flatten()
        else {
            return free;
        };
        let needs = limits.needs(candidate, &size_on(candidate, &slot.parts), &slot.parts, slot.start, run);
        Ok(Placement { candidate, slot, needs, victims })
    }

    /// In whichever of its partitions is soonest, and of those the first.
    pub(super) fn best_slot<'c>(&mut self, job: &'c Eligible<'a>, from: Time, run: Time) -> Searched<'c, 'a> {
        job.candidates
            .iter()
            .map(|candidate| self.slot(candidate, from, run))
            .reduce(sooner)
            .unwrap_or(Err(None))
    }

    /// Keeps the job's slot in one partition from later jobs, until it is released.
    pub(super) fn hold(
        &mut self,
        job: &Eligible<'a>,
        partition: usize,
        from: Time,
    ) -> Option<Allocation<'a>> {
        let candidate = job.candidates.iter().find(|candidate| candidate.partition.index == partition)?;
        let found =
            self.slot(candidate, from, job.timed.reserved).ok().filter(|found| found.victims.is_empty())?;
        let allocation = found.allocation(None, job.timed.span_from(found.slot.start));
        self.nodes.each().for_each(|space| space.book(&allocation));
        Some(allocation)
    }

    /// What `--deadline` and `--time-min` leave open about a start at `whole`.
    pub(super) fn urgency(&mut self, job: &Eligible<'a>, from: Time, whole: Time) -> Option<Gap> {
        let (cluster, TimedJob { job: own, reserved, .. }) = (job.candidates.first()?.cluster, job.timed);
        let shortened =
            own.least_time.and_then(|least| self.best_slot(job, from, seconds(least).min(reserved)).ok());
        let soonest = shortened.map_or(whole, |found| found.slot.start);
        let least = own.least_time.or(own.time_limit).map_or(0, |least| least.as_secs());
        match own.deadline.map(|deadline| offset(cluster, deadline)) {
            Some(deadline) if soonest.saturating_add(least) > deadline => Some(Gap::Deadline),
            _ => (soonest < whole)
                .then(|| Gap::TimeMin(SignedDuration::from_secs(if soonest > SOON { soonest } else { 0 }))),
        }
    }

    /// The first start at which all components of a heterogeneous job have room side by side. If one has no
    /// slot even alone, `from` is given back, for that to be found.
    pub(super) fn common_start(
        &mut self,
        components: &[Eligible<'a>],
        mut from: Time,
    ) -> Result<Time, Start> {
        'starts: loop {
            for component in components {
                let run = component.timed.reserved;
                let found = self.best_slot(component, from, run);
                if let Some(found) = found.as_ref().ok().filter(|found| found.slot.start == from) {
                    let allocation =
                        found.allocation(None, Span { start: from, end: FOREVER, real_end: FOREVER });
                    self.nodes.each().for_each(|space| space.book_for_trial(&allocation));
                    continue;
                }
                self.nodes.each().for_each(NodeSpace::end_trial);
                from = match found {
                    Ok(later) => later.slot.start,
                    Err(_) if self.best_slot(component, from, run).is_err() => return Ok(from),
                    Err(_) => return Err(Start::Unknown(Gap::Components)),
                };
                continue 'starts;
            }
            self.nodes.each().for_each(NodeSpace::end_trial);
            return Ok(from);
        }
    }
}
