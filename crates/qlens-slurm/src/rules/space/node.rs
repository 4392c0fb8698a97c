//! One node over time: its room, and all else that keeps a job off it.

use qlens_model::Per;

use super::allocation::Allocation;
use super::timeline::{FOREVER, SOON, Time, Timeline, offset};
use crate::cluster::{Bound, Cluster, Node, Reservation, Room, Service};
use crate::rules::access::{NodeAccess, NodeUser};
use crate::rules::demand::Demand;

/// Why a node offers a job nothing.
#[derive(Debug, Clone, Copy)]
pub(in crate::rules) enum Closed {
    OutOfService,
    /// By this reservation, if it is visible.
    Reserved(Option<usize>),
    /// Another user has it under `--exclusive=user`.
    Owned,
    /// The job may not share a node with the other user who is on it.
    Shared,
    /// A job ahead is to start there at this time.
    Promised(Time),
}

/// The least that a job takes of a node.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct LeastPart {
    room: Room,
    /// Which devices it takes, or how many, depends on which are free.
    is_chosen: bool,
}

impl LeastPart {
    /// `None` if even the empty node is too small.
    pub(super) fn of(demand: &Demand, node: &Node, bound: Bound) -> Option<Self> {
        let total = node.total(bound);
        let room = demand.take(node, total, total, demand.units_per_node.0)?;
        Some(Self {
            room,
            is_chosen: demand.devices.iter().any(|device| node.gres.len() > 1 || device.per == Per::Socket),
        })
    }
}

/// A stretch in which a user has a job on the node.
#[derive(Clone)]
struct Stay<'a> {
    holder: NodeUser<'a>,
    start: Time,
    end: Time,
}

impl Stay<'_> {
    fn overlaps(&self, start: Time, run: Time) -> bool {
        self.start < start.saturating_add(run) && start < self.end
    }
}

/// A search looks at many, so it is kept to one cache line.
#[derive(Clone)]
pub(super) struct NodePlan<'a> {
    node: &'a Node,
    bound: Bound,
    pub timeline: Timeline,
    restrictions: Option<Box<Restrictions<'a>>>,
}

#[derive(Clone, Default)]
struct Restrictions<'a> {
    /// Why the node's state shuts out every job, and until when.
    outage: Option<(Closed, Time)>,
    /// Those that have the whole node, each with its index.
    reservations: Vec<(usize, &'a Reservation)>,
    /// For each partition with `MaxCPUsPerNode`, what its jobs have left of that.
    partition_cpus: Vec<(usize, Timeline)>,
    /// For each reservation of single cores, what its jobs have left of them.
    reserved_cpus: Vec<(usize, Timeline)>,
    /// In order of their ends. `None` on a cluster where no one has nodes to themselves.
    users: Option<Vec<Stay<'a>>>,
    /// No job that would run across the first time starts before the second.
    kept: Option<(Time, Time)>,
}

impl<'a> NodePlan<'a> {
    pub(super) fn new(cluster: &'a Cluster, index: usize, bound: Bound, tracks_users: bool) -> Self {
        let node = &cluster.nodes[index];
        let mut plan =
            Self { node, bound, timeline: Timeline::new(node.total(bound).clone()), restrictions: None };
        let mut is_explained = false;
        for (at, reservation) in
            cluster.reservations.iter().enumerate().filter(|(_, one)| one.end > cluster.now)
        {
            let Some(cores) = reservation.nodes.get(&index) else { continue };
            let [start, end] = [reservation.start, reservation.end].map(|time| offset(cluster, time));
            is_explained |= reservation.marks_nodes();
            match cores.map(|cores| Room::single(cores.saturating_mul(node.threads))) {
                Some(cpus) => {
                    plan.timeline.take(start, end, &cpus);
                    plan.restrict().reserved_cpus.push((at, Timeline::new(cpus)));
                }
                None => plan.restrict().reservations.push((at, reservation)),
            }
        }
        // No one knows when a broken node returns, or when another job frees a blocked one's network.
        let closure = match node.state.service {
            Service::Reserved | Service::Maintenance if is_explained => None,
            Service::Open => None,
            Service::Settling if !node.state.has("blocked") => Some((Closed::OutOfService, SOON)),
            Service::Reserved => Some((Closed::Reserved(None), FOREVER)),
            _ => Some((Closed::OutOfService, FOREVER)),
        };
        if closure.is_some() {
            plan.restrict().outage = closure;
        }
        if tracks_users {
            plan.restrict().users = Some(Vec::new());
        }
        plan
    }

    fn restrict(&mut self) -> &mut Restrictions<'a> {
        self.restrictions.get_or_insert_default()
    }

    pub(super) fn cap_cpus(&mut self, partition: usize, most: u64) {
        self.restrict().partition_cpus.push((partition, Timeline::new(Room::single(most))));
    }

    pub(super) fn is_in_service(&self) -> bool {
        self.restrictions.as_ref().and_then(|own| own.outage).is_none_or(|(_, until)| until != FOREVER)
    }

    pub(super) fn book(&mut self, allocation: &Allocation<'a>, taken: &Room) {
        let (start, end) = (allocation.span.start.max(0), allocation.span.end);
        self.change(allocation, taken, |timeline, amounts| timeline.take(start, end, amounts));
        if let Some(users) = self.restrictions.as_mut().and_then(|own| own.users.as_mut()) {
            users.insert(
                users.partition_point(|stay| stay.end <= end),
                Stay { holder: allocation.user, start, end },
            );
        }
    }

    /// Undoes [`NodePlan::book`] from this time on.
    pub(super) fn release(&mut self, allocation: &Allocation<'a>, taken: &Room, from: Time) {
        let end = allocation.span.end;
        self.change(allocation, taken, |timeline, amounts| timeline.give(from.min(end), end, amounts));
        if let Some(users) = self.restrictions.as_mut().and_then(|own| own.users.as_mut())
            && let Some(stay) =
                users.iter_mut().find(|stay| stay.end == end && stay.holder.name == allocation.user.name)
        {
            stay.end = from.min(end);
            users.sort_by_key(|stay| stay.end);
        }
    }

    /// Applies a change to each timeline that the allocation bears on.
    fn change(&mut self, allocation: &Allocation, taken: &Room, change: impl Fn(&mut Timeline, &Room)) {
        let Some(Restrictions { partition_cpus, reserved_cpus, .. }) = self.restrictions.as_deref_mut()
        else {
            return change(&mut self.timeline, taken);
        };
        for (_, cpus) in
            partition_cpus.iter_mut().filter(|(at, _)| allocation.partition.is_none_or(|own| own == *at))
        {
            change(cpus, taken);
        }
        let mut taken = taken.clone();
        if let Some((_, cpus)) = reserved_cpus.iter_mut().find(|(at, _)| allocation.reservation == Some(*at))
        {
            change(cpus, &taken);
            taken[Room::CPUS] = 0;
        }
        change(&mut self.timeline, &taken);
    }

    /// One that floats or repeats, and never leaves room for this run.
    pub(super) fn lasting_reservation(&self, access: &NodeAccess, run: Time) -> Option<&'a Reservation> {
        let mut others =
            self.restrictions.as_ref()?.reservations.iter().filter(|(at, _)| !access.may_enter(*at));
        others.find(|(_, one)| one.longest_gap.is_some_and(|gap| run > gap)).map(|(_, one)| *one)
    }

    /// Until the node next changes after `now`, no job starts that would run across `start`.
    pub(super) fn keep(&mut self, now: Time, start: Time) {
        let kept = (start, start.min(self.timeline.next_change(now)));
        let known = &mut self.restrict().kept;
        *known = Some(known.map_or(kept, |known| known.min(kept)));
    }

    fn reserved_cpus(&self, access: &NodeAccess) -> Option<&Timeline> {
        let all = &self.restrictions.as_ref()?.reserved_cpus;
        all.iter().find(|(at, _)| access.reservation == Some(*at)).map(|(_, cpus)| cpus)
    }

    /// What a job can have throughout a run, or why it can have nothing and until when. With no `user`,
    /// no one is kept apart.
    pub(super) fn room(
        &self,
        access: &NodeAccess,
        user: Option<NodeUser>,
        start: Time,
        run: Time,
    ) -> Result<Room, (Closed, Time)> {
        let mut room = self.timeline.least(start, run);
        if let Some(Restrictions { outage, reservations, partition_cpus, users, kept, .. }) =
            self.restrictions.as_deref()
        {
            if let Some(outage) = outage.filter(|(_, until)| start < *until) {
                return Err(outage);
            }
            let mut others = reservations.iter().filter(|(at, _)| !access.may_enter(*at));
            if let Some(reserved) =
                others.find_map(|(at, one)| Some((Closed::Reserved(Some(*at)), one.blocks(start, run)?)))
            {
                return Err(reserved);
            }
            if let Some((user, stays)) = user.zip(users.as_ref()) {
                let not_over = &stays[stays.partition_point(|stay| stay.end <= start)..];
                let is_unwelcome =
                    |other: NodeUser| other.name != user.name && (other.is_exclusive || user.is_exclusive);
                if let Some(stay) =
                    not_over.iter().rfind(|stay| is_unwelcome(stay.holder) && stay.overlaps(start, run))
                {
                    return Err((
                        if stay.holder.is_exclusive { Closed::Owned } else { Closed::Shared },
                        stay.end,
                    ));
                }
            }
            if let Some((kept, until)) =
                kept.filter(|(kept, until)| start < *until && *kept < start.saturating_add(run))
            {
                return Err((Closed::Promised(kept), until));
            }
            if let Some(cpus) = self.reserved_cpus(access) {
                room[Room::CPUS] = cpus.least(start, run)[Room::CPUS];
            }
            for (_, cpus) in partition_cpus.iter().filter(|(at, _)| access.partition == Some(*at)) {
                room[Room::CPUS] = room[Room::CPUS].min(cpus.least(start, run)[Room::CPUS]);
            }
        }
        self.timeline.promise_within(start, run).map_or(Ok(room), |time| Err((Closed::Promised(time), time)))
    }

    /// The first start at or after `from` at which [`NodePlan::room`] holds the part.
    pub(super) fn earliest(
        &self,
        access: &NodeAccess,
        user: Option<NodeUser>,
        demand: &Demand,
        part: &LeastPart,
        mut from: Time,
        run: Time,
    ) -> Option<Time> {
        if self.restrictions.is_none() && !part.is_chosen {
            return self.timeline.earliest(from, run, |free| free.holds(&part.room));
        }
        let holds = |free: &Room| match part.is_chosen {
            true => {
                demand.take(self.node, self.node.total(self.bound), free, demand.units_per_node.0).is_some()
            }
            false => free.holds(&part.room),
        };
        let has_own_cpus = self.reserved_cpus(access).is_some();
        while from != FOREVER {
            let start = self.timeline.earliest(from, run, |free| has_own_cpus || holds(free))?;
            from = match self.room(access, user, start, run) {
                Ok(room) if holds(&room) => return Some(start),
                Ok(_) => self.timeline.next_change(start),
                Err((_, until)) => until,
            };
        }
        None
    }
}
