//! Finding one job's slot among the nodes and the limits, as a pass has booked them so far.

use jiff::SignedDuration;

use super::TimedJob;
use super::depth::SchedulingDepth;
use super::limit_space::{LimitSpace, Need, SharedResource};
use crate::cluster::Room;
use crate::rules::candidate::Candidate;
use crate::rules::demand::charge;
use crate::rules::limits;
use crate::rules::packing::pack;
use crate::rules::space::{Allocation, Closed, FOREVER, NodeSpace, SOON, Slot, Span, Time, offset, seconds};
use crate::tres::Tres;
use crate::wording::{Condition, Gap, Obstacle, Start};

/// A job that may compete for nodes, in each partition that could start it.
pub(super) struct Eligible<'a> {
    pub timed: TimedJob<'a>,
    pub candidates: Vec<Candidate<'a>>,
    pub from: Time,
}

pub(super) struct Placement<'c, 'a> {
    pub candidate: &'c Candidate<'a>,
    pub slot: Slot,
    pub needs: Vec<Need>,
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
    pub nodes: NodeSpace<'a>,
    pub limits: LimitSpace<'a>,
    pub depth: SchedulingDepth,
}

/// When the job's reservation lets it start.
pub(super) fn window(candidate: &Candidate) -> std::ops::Range<Time> {
    let own = candidate.reservation.filter(|own| !own.is_flexible);
    own.map_or(0..FOREVER, |own| offset(candidate.cluster, own.start)..offset(candidate.cluster, own.end))
}

fn size_on(candidate: &Candidate, parts: &[(usize, Room)]) -> Tres {
    if candidate.limits.is_empty() {
        Tres::default()
    } else {
        charge(candidate.cluster, candidate.partition, parts)
    }
}

impl<'a> Bookings<'a> {
    /// As in the controller, nodes are selected first, and the limits are then held against what they give.
    fn slot<'c>(
        &mut self,
        candidate: &'c Candidate<'a>,
        from: Time,
        run: Time,
    ) -> Result<Placement<'c, 'a>, NoSlot> {
        let (window, floor) = (window(candidate), self.depth.first_try(candidate.partition.index));
        let mut from = from.max(window.start);
        loop {
            let slot = self
                .nodes
                .search(candidate, floor, from, run)
                .filter(|slot| window.contains(&slot.start))
                .ok_or(None)?;
            let size = size_on(candidate, &slot.parts);
            if candidate.over_limit(&size, |_| true).is_some() {
                let objection = candidate.size_when_empty().and_then(|size| candidate.objection_at(&size));
                return Err(objection.map(|objection| Start::Never(objection).into()));
            }
            let needs = self.limits.needs(candidate, &size, &slot.parts, slot.start, run);
            from = self.limits.earliest(&needs, slot.start, run).map_err(|shared| match shared {
                SharedResource::Limit(limit) if !limit.is_held_while_running() => {
                    Some(Start::After(Condition::RoomInLimit(limit)).into())
                }
                _ => None,
            })?;
            if from == slot.start {
                return Ok(Placement { candidate, slot, needs });
            }
        }
    }

    /// In whichever of its partitions is soonest.
    pub(super) fn best_slot<'c>(
        &mut self,
        job: &'c Eligible<'a>,
        from: Time,
        run: Time,
    ) -> Result<Placement<'c, 'a>, NoSlot> {
        let slots = job.candidates.iter().map(|candidate| self.slot(candidate, from, run));
        slots
            .min_by_key(|found| found.as_ref().map_or(FOREVER, |found| found.slot.start))
            .unwrap_or(Err(None))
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
                    self.nodes.book_for_trial(
                        &found.allocation(None, Span { start: from, end: FOREVER, real_end: FOREVER }),
                    );
                    continue;
                }
                self.nodes.end_trial();
                from = match found {
                    Ok(later) => later.slot.start,
                    Err(_) if self.best_slot(component, from, run).is_err() => return Ok(from),
                    Err(_) => return Err(Start::Unknown(Gap::Components)),
                };
                continue 'starts;
            }
            self.nodes.end_trial();
            return Ok(from);
        }
    }

    /// How many copies of a job would start now, one after another, and what stops the next.
    pub(super) fn copies_now(&self, candidate: &Candidate) -> (u64, Obstacle) {
        let Candidate { cluster, partition, demand, access, user, time_limit, .. } = candidate;
        let (mut limits, run, mut short) = (self.limits.clone(), seconds(*time_limit), None);
        let is_tried = self.depth.first_try(partition.index) == 0;
        let rooms = if is_tried { self.nodes.rooms_now(candidate) } else { Vec::new() };
        let copies = pack(cluster, demand, self.nodes.bound, rooms, |parts| {
            let needs = limits.needs(candidate, &size_on(candidate, parts), parts, 0, run);
            short = limits.short(&needs, 0, run).cloned();
            limits.book(&needs, Span { start: 0, end: run, real_end: run }, parts);
            short.is_none()
        });
        let licenses = |name: &String| cluster.licenses.as_ref()?.get(name).copied();
        let promise = |node: usize| match self.nodes.room_now(node, access, *user, run) {
            Err(Closed::Promised(time)) => Some(time),
            _ => None,
        };
        let obstacle = match short {
            Some(SharedResource::Limit(limit)) => {
                Obstacle::AtLimit { used: limits::used(cluster, &limit).unwrap_or(0), limit }
            }
            Some(SharedResource::License(name)) => {
                let (total, free) = licenses(&name).unwrap_or_default();
                Obstacle::LicensesFree { name, total, free }
            }
            _ => {
                let has_room = |node: &usize| {
                    let (own, room) =
                        (&cluster.nodes[*node], self.nodes.brief_room(*node, access, user.name));
                    demand.accepts(*node, own)
                        && room
                            .is_some_and(|room| demand.capacity(own, own.total(self.nodes.bound), &room) > 0)
                };
                let first = partition.nodes.iter().copied().filter(has_room).filter_map(promise).min();
                Obstacle::KeptForQueue {
                    gap: first.filter(|time| is_tried && *time >= 60).map(SignedDuration::from_secs),
                }
            }
        };
        (copies, obstacle)
    }
}
