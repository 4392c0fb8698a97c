//! One node over time: its room, and all else that keeps a job off it.

use super::allocation::Allocation;
use super::timeline::{FOREVER, SOON, Time, Timeline, offset};
use crate::cluster::{Bound, Cluster, Node, Room, Service};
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
    /// The node has several kinds of device, so which it takes depends on which are free.
    is_chosen: bool,
}

impl LeastPart {
    /// `None` if even the empty node is too small.
    pub(super) fn of(demand: &Demand, node: &Node, bound: Bound) -> Option<Self> {
        let total = node.total(bound);
        let room = demand.take(node, total, total, demand.units_per_node.0)?;
        Some(Self { room, is_chosen: node.gres.len() > 1 && !demand.devices.is_empty() })
    }
}

/// A stretch in which the node serves a reservation or a user, or no one.
#[derive(Clone)]
struct Booking<Holder> {
    holder: Holder,
    start: Time,
    end: Time,
}

impl<Holder> Booking<Holder> {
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
    closures: Vec<Booking<Closed>>,
    /// For each partition with `MaxCPUsPerNode`, what its jobs have left of that.
    partition_cpus: Vec<(usize, Timeline)>,
    /// For each reservation of single cores, what its jobs have left of them.
    reserved_cpus: Vec<(usize, Timeline)>,
    /// In order of their ends. `None` on a cluster where no one has nodes to themselves.
    users: Option<Vec<Booking<NodeUser<'a>>>>,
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
            is_explained |= start == 0;
            match cores.map(|cores| Room::single(cores.saturating_mul(node.threads))) {
                Some(cpus) => {
                    plan.timeline.take(start, end, &cpus);
                    plan.restrict().reserved_cpus.push((at, Timeline::new(cpus)));
                }
                None => {
                    plan.restrict().closures.push(Booking { holder: Closed::Reserved(Some(at)), start, end })
                }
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
        if let Some((holder, end)) = closure {
            plan.restrict().closures.insert(0, Booking { holder, start: 0, end });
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
        !self.restrictions.iter().flat_map(|own| &own.closures).any(|closure| closure.end == FOREVER)
    }

    pub(super) fn book(&mut self, allocation: &Allocation<'a>, taken: &Room) {
        let (start, end) = (allocation.span.start.max(0), allocation.span.end);
        let Some(Restrictions { partition_cpus, reserved_cpus, users, .. }) =
            self.restrictions.as_deref_mut()
        else {
            return self.timeline.take(start, end, taken);
        };
        for (_, cpus) in
            partition_cpus.iter_mut().filter(|(at, _)| allocation.partition.is_none_or(|own| own == *at))
        {
            cpus.take(start, end, taken);
        }
        if let Some(users) = users {
            users.insert(
                users.partition_point(|stay| stay.end <= end),
                Booking { holder: allocation.user, start, end },
            );
        }
        let mut taken = taken.clone();
        if let Some((_, cpus)) = reserved_cpus.iter_mut().find(|(at, _)| allocation.reservation == Some(*at))
        {
            cpus.take(start, end, &taken);
            taken[Room::CPUS] = 0;
        }
        self.timeline.take(start, end, &taken);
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
        if let Some(Restrictions { closures, partition_cpus, users, kept, .. }) = self.restrictions.as_deref()
        {
            let is_own = |closure: &Booking<Closed>| matches!(closure.holder, Closed::Reserved(Some(at)) if access.may_enter(at));
            if let Some(closure) =
                closures.iter().find(|closure| closure.overlaps(start, run) && !is_own(closure))
            {
                return Err((closure.holder, closure.end));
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
