//! One node over time: its room, and all else that keeps a job off it.

use super::running::Tenant;
use super::timeline::{FOREVER, Time, Timeline};
use crate::cluster::{Bound, Cluster, Node, Reservation, Room};
use crate::rules::ask::Ask;
use crate::rules::demand::Demand;

/// The least that a job takes of a node.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Part {
    least: Room,
    /// The node has several kinds of device, so which it takes depends on which are free.
    is_chosen: bool,
}

impl Part {
    /// `None` if even the empty node is too small.
    pub(super) fn of(demand: &Demand, node: &Node) -> Option<Self> {
        let total = node.total(Bound::Least);
        let least = demand.take(node, total, total, demand.units_per_node.0)?;
        Some(Self { least, is_chosen: node.kinds.len() > 1 && !demand.devices.is_empty() })
    }
}

/// A stretch in which the node serves a reservation or a user.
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

#[derive(Clone, Copy)]
struct User<'a> {
    name: Option<&'a str>,
    shuts_out_others: bool,
}

impl<'a> User<'a> {
    fn of(ask: &Ask<'a>) -> Self {
        Self { name: ask.applicant.user, shuts_out_others: ask.applicant.keeps_apart_in(ask.partition) }
    }
}

/// A search looks at many, so it is kept to one cache line.
#[derive(Clone)]
pub(super) struct NodePlan<'a> {
    node: &'a Node,
    pub timeline: Timeline,
    /// When Slurm's own backfill has promised the node to a job ahead.
    pub kept_from: Time,
    restrictions: Option<Box<Restrictions<'a>>>,
}

#[derive(Clone, Default)]
struct Restrictions<'a> {
    reservations: Vec<Booking<&'a str>>,
    /// For each partition with `MaxCPUsPerNode`, what its jobs have left of that.
    partition_cpus: Vec<(&'a str, Timeline)>,
    /// In order of their ends. `None` on a cluster where no one has nodes to themselves.
    users: Option<Vec<Booking<User<'a>>>>,
}

impl<'a> NodePlan<'a> {
    pub(super) fn new(cluster: &'a Cluster, node: &'a Node, tenants: &[Tenant], tracks_users: bool) -> Self {
        let holding = |total: Room, tenants: &mut dyn Iterator<Item = &Tenant>| {
            let mut timeline = Timeline::new(total);
            tenants.for_each(|tenant| timeline.take(0, tenant.end, &tenant.held));
            timeline
        };
        let job = |tenant: &Tenant| tenant.job.map(|job| &cluster.jobs[job]);
        let capped = |name: &'a String| {
            let most = cluster.partition(name)?.max_cpus_per_node?;
            let is_its = |tenant: &&Tenant| job(tenant).is_none_or(|job| job.partitions.contains(name));
            Some((name.as_str(), holding(Room::of_cpus(most), &mut tenants.iter().filter(is_its))))
        };
        let stay = |tenant: &Tenant| {
            let name = node.owner.as_deref().or_else(|| job(tenant)?.user.as_deref());
            Booking {
                holder: User { name, shuts_out_others: node.owner.is_some() },
                start: 0,
                end: tenant.end,
            }
        };
        let partition_cpus: Vec<_> = node.partitions.iter().filter_map(capped).collect();
        let restrictions = (tracks_users || !partition_cpus.is_empty()).then(|| {
            let users = tracks_users.then(|| tenants.iter().map(stay).collect());
            Box::new(Restrictions { reservations: Vec::new(), partition_cpus, users })
        });
        let timeline = holding(node.total(Bound::Least).clone(), &mut tenants.iter());
        Self { node, timeline, kept_from: FOREVER, restrictions }
    }

    /// The whole node, or so many cores.
    pub(super) fn reserve(
        &mut self,
        reservation: &'a Reservation,
        [start, end]: [Time; 2],
        cores: Option<u64>,
    ) {
        match cores {
            Some(cores) => self.timeline.take(start, end, &Room::of_cpus(cores * self.node.threads)),
            None => self.restrictions.get_or_insert_default().reservations.push(Booking {
                holder: &reservation.name,
                start,
                end,
            }),
        }
    }

    pub(super) fn book(&mut self, ask: &Ask<'a>, start: Time, run: Time, taken: &Room) {
        let end = start.saturating_add(run);
        self.timeline.take(start, end, taken);
        let Some(Restrictions { partition_cpus, users, .. }) = self.restrictions.as_deref_mut() else {
            return;
        };
        for (_, cpus) in partition_cpus.iter_mut().filter(|(name, _)| *name == ask.partition.name) {
            cpus.take(start, end, taken);
        }
        if let Some(users) = users {
            users.insert(
                users.partition_point(|stay| stay.end <= end),
                Booking { holder: User::of(ask), start, end },
            );
        }
    }

    fn cpus_left_to(&self, ask: &Ask) -> Option<&Timeline> {
        let partition_cpus = &self.restrictions.as_ref()?.partition_cpus;
        partition_cpus.iter().find(|(name, _)| *name == ask.partition.name).map(|(_, cpus)| cpus)
    }

    /// What a job can have throughout a run.
    pub(super) fn room(&self, ask: &Ask, start: Time, run: Time) -> Room {
        let mut room = self.timeline.least(start, run);
        if let Some(cpus) = self.cpus_left_to(ask) {
            room[Room::CPUS] = room[Room::CPUS].min(cpus.least(start, run)[Room::CPUS]);
        }
        room
    }

    /// The first start for anyone's job that has this demand in the partition and reservation of `ask`.
    pub(super) fn earliest(
        &self,
        ask: &Ask,
        demand: &Demand,
        part: &Part,
        mut from: Time,
        run: Time,
    ) -> Option<Time> {
        let node = self.node;
        let has_choice = |free: &Room| {
            demand.take(node, node.total(Bound::Least), free, demand.units_per_node.0).is_some()
        };
        let is_others =
            |booking: &&Booking<&str>| ask.reservation.is_none_or(|own| own.name != booking.holder);
        loop {
            let start = match part.is_chosen {
                true => self.timeline.earliest(from, run, has_choice)?,
                false => self.timeline.earliest(from, run, |free| free.holds(&part.least))?,
            };
            let within_cap = match self.cpus_left_to(ask) {
                Some(cpus) => cpus.earliest(start, run, |left| left.holds(&part.least))?,
                None => start,
            };
            let reservations = self.restrictions.iter().flat_map(|restrictions| &restrictions.reservations);
            from = match reservations.filter(is_others).find(|other| other.overlaps(start, run)) {
                _ if within_cap > start => within_cap,
                // Each step may have enough GPUs and yet none keep the same ones throughout.
                _ if part.is_chosen && !has_choice(&self.timeline.least(start, run)) => {
                    self.timeline.next_change(start)
                }
                Some(other) => other.end,
                None if start == 0 && (1..run).contains(&self.kept_from) => {
                    self.kept_from.min(self.timeline.next_change(0))
                }
                None => return Some(start),
            };
        }
    }

    /// The first start for this very job, which may have to wait for other users to leave.
    pub(super) fn earliest_for(&self, ask: &Ask, mut from: Time, run: Time) -> Option<Time> {
        let (part, user) = (Part::of(&ask.demand, self.node)?, User::of(ask));
        let stays = self.restrictions.as_ref().and_then(|own| own.users.as_deref()).unwrap_or_default();
        let is_unwelcome = |stay: &&Booking<User>| {
            stay.holder.name != user.name && (stay.holder.shuts_out_others || user.shuts_out_others)
        };
        loop {
            let start = self.earliest(ask, &ask.demand, &part, from, run)?;
            let not_over = &stays[stays.partition_point(|stay| stay.end <= start)..];
            match not_over.iter().filter(is_unwelcome).rfind(|stay| stay.overlaps(start, run)) {
                Some(stay) => from = Some(stay.end).filter(|end| *end != FOREVER)?,
                None => return Some(start),
            }
        }
    }
}
