//! What the waiting jobs want of each GPU model, and why each idle GPU is idle.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use qlens_model::{Code, IdleCause, IdleGpus, IdleTally, Visibility};

use super::access::{NodeAccess, NodeUser};
use super::demand::Demand;
use super::queue::QueueRecord;
use super::space::{Closed, NodeSpace, SOON, Time, seconds};
use crate::cluster::{Bound, Cluster, Gres, Job, Node, Partition, Phase, Room, Service};
use crate::wording::Resource;

/// The name of a pool's part.
pub(super) fn model_name(model: Option<&str>) -> &str {
    model.unwrap_or("untyped")
}

/// The pending GPU jobs of one partition that ask for the same, and wait for the same.
struct WaitingGroup<'a> {
    /// The first in line.
    job: &'a Job,
    partition: &'a Partition,
    demand: Demand,
    /// A limit holds them back, and not the nodes.
    is_held: bool,
    /// Of all those that are in line.
    gpus: u64,
    shortest_run: Time,
}

impl WaitingGroup<'_> {
    /// Whether it could have GPUs of this kind on the node, if that were empty.
    fn wants(&self, index: usize, node: &Node, kind: &Gres) -> bool {
        let (demand, total) = (&self.demand, node.total(Bound::Most));
        demand
            .devices
            .iter()
            .any(|device| device.is_gpu() && (device.model.is_none() || device.model == kind.model))
            && node.partitions.contains(&self.partition.name)
            && ((demand.required.len() as u64) < demand.nodes.1 || demand.required.contains(&index))
            && demand.accepts(index, node)
            && demand.take(node, total, total, demand.units_per_node.0).is_some()
    }
}

/// What tells nodes apart for a waiting job. A node that some job names is like no other.
type NodeClass<'a> = (&'a [String], &'a [String], &'a [Gres], &'a Room, Option<usize>);

/// Why a node's GPUs of one kind are idle, if a job could get them.
#[derive(Clone, Copy)]
enum Verdict {
    NoDemand,
    Unwanted,
    /// This group has room there, and does not start.
    Fits(usize),
    Held(usize),
    /// Of the memory, or else of the CPUs.
    Stranded {
        of_memory: bool,
    },
    /// This is the first group that wants the node.
    TooFew(usize),
}

pub(super) struct GpuDemand<'a> {
    cluster: &'a Cluster,
    space: &'a NodeSpace<'a>,
    /// In the queue's order.
    groups: Vec<WaitingGroup<'a>>,
    named_nodes: HashSet<usize>,
    /// By node, the job that backfill plans there, and those that run there.
    planned: HashMap<usize, &'a Job>,
    running: HashMap<usize, Vec<&'a Job>>,
    /// By slot, the groups that want it.
    wanters: HashMap<(NodeClass<'a>, usize), Vec<usize>>,
    verdicts: HashMap<(NodeClass<'a>, usize, Room), Verdict>,
}

impl<'a> GpuDemand<'a> {
    pub(super) fn new(cluster: &'a Cluster, space: &'a NodeSpace<'a>, queue: &[QueueRecord]) -> Self {
        let (mut groups, mut planned): (Vec<WaitingGroup>, HashMap<_, _>) = Default::default();
        let (mut by_request, mut by_demand) = (HashMap::default(), HashMap::default());
        for record in queue {
            let (job, partition) = (&cluster.jobs[record.job], &cluster.partitions[record.partition]);
            let is_held = match job.reason_code() {
                Some(
                    Code::UserLimit
                    | Code::SharedLimit
                    | Code::JobCountLimit
                    | Code::Limit
                    | Code::Budget
                    | Code::ArrayThrottle
                    | Code::Licenses,
                ) => true,
                Some(Code::JobSizeLimit) => continue,
                _ if record.is_in_line => false,
                _ => continue,
            };
            for node in job
                .planned_nodes
                .iter()
                .filter(|list| !list.is_empty())
                .flat_map(|list| cluster.nodes_in(list))
            {
                planned.entry(node).or_insert(job);
            }
            let group = *by_request
                .entry((Arc::as_ptr(&job.request), partition.index, is_held))
                .or_insert_with(|| {
                    let shape = Some(&job.request.shape)
                        .filter(|shape| !job.request.gpus.is_empty() && shape.reservation.is_none())?;
                    let demand = Demand::new(cluster, partition, shape).ok()?;
                    Some(*by_demand.entry((demand.clone(), partition.index, is_held)).or_insert_with(|| {
                        groups.push(WaitingGroup {
                            job,
                            partition,
                            demand,
                            is_held,
                            gpus: 0,
                            shortest_run: Time::MAX,
                        });
                        groups.len() - 1
                    }))
                });
            let Some(group) = group.map(|index| &mut groups[index]) else { continue };
            let each = job.request.gpus.iter().fold(0, |sum: u64, (_, count)| sum.saturating_add(*count));
            group.gpus = group.gpus.saturating_add(each.saturating_mul(if record.is_in_line {
                job.tasks()
            } else {
                0
            }));
            group.shortest_run = group.shortest_run.min(job.time_limit.map_or(Time::MAX, seconds));
        }
        let mut running: HashMap<usize, Vec<&Job>> = HashMap::default();
        for job in cluster.jobs.iter().filter(|job| job.phase == Phase::Running) {
            cluster
                .nodes_in(&job.nodes)
                .into_iter()
                .for_each(|node| running.entry(node).or_default().push(job));
        }
        let named_nodes = groups.iter().flat_map(|group| &group.demand.required).copied().collect();
        Self {
            cluster,
            space,
            groups,
            named_nodes,
            planned,
            running,
            wanters: HashMap::default(),
            verdicts: HashMap::default(),
        }
    }

    fn class(&self, index: usize) -> NodeClass<'a> {
        let node = &self.cluster.nodes[index];
        let named = self.named_nodes.contains(&index).then_some(index);
        (&node.partitions, &node.features, &node.gres, node.total(Bound::Most), named)
    }

    fn wanters(&mut self, index: usize, slot: usize) -> &[usize] {
        let (node, groups) = (&self.cluster.nodes[index], &self.groups);
        let wants = |group: &usize| groups[*group].wants(index, node, &node.gres[slot - Room::DEVICES]);
        self.wanters
            .entry((self.class(index), slot))
            .or_insert_with(|| (0..groups.len()).filter(wants).collect())
    }

    /// By model, the GPUs that the partition's line asks for and that no other model could give.
    pub(super) fn wanted(&mut self, partition: &Partition) -> HashMap<&'a str, u64> {
        let (cluster, mut seen) = (self.cluster, HashSet::default());
        let mut models: HashMap<usize, BTreeSet<&str>> = HashMap::default();
        for &index in &partition.nodes {
            if cluster.nodes[index].has_gpu() && seen.insert(self.class(index)) {
                for (slot, kind) in cluster.nodes[index].devices().filter(|(_, kind)| kind.is_gpu()) {
                    for group in self.wanters(index, slot) {
                        models.entry(*group).or_default().insert(model_name(kind.model.as_deref()));
                    }
                }
            }
        }
        let mut wanted: HashMap<&str, u64> = HashMap::default();
        for (group, models) in models.iter().map(|(group, models)| (&self.groups[*group], models)) {
            if let Some(model) =
                models.first().filter(|_| models.len() == 1 && group.partition.index == partition.index)
            {
                let sum = wanted.entry(model).or_default();
                *sum = sum.saturating_add(group.gpus);
            }
        }
        wanted
    }

    pub(super) fn idle(&mut self, partition: &Partition) -> Vec<IdleGpus> {
        let (cluster, mut tally) = (self.cluster, IdleTally::default());
        for (index, node) in partition.nodes.iter().map(|index| (*index, &cluster.nodes[*index])) {
            let free = node.unallocated(self.space.bound);
            for (slot, kind) in node.devices().filter(|(slot, kind)| kind.is_whole_gpu() && free[*slot] > 0) {
                let mut add = |(cause, culprit): (IdleCause, String), gpus| {
                    tally.add(cause, model_name(kind.model.as_deref()), &culprit, gpus);
                };
                match self.open_room(partition, index) {
                    _ if node.state.service == Service::Future => {}
                    Err(closure) => add(closure, free[slot]),
                    Ok(room) => {
                        // Each GPU takes a core and some memory with it.
                        let of_memory = room[Room::MEMORY] == 0 && partition.select_type.counts_memory;
                        let cores = if of_memory { 0 } else { room[Room::CPUS].div_ceil(node.threads) };
                        let usable = free[slot].min(cores);
                        if usable < free[slot] {
                            add(self.stranded(index, of_memory), free[slot] - usable);
                        }
                        add(self.cause(index, slot, room), usable);
                    }
                }
            }
        }
        tally.into_rows()
    }

    fn room_for(&self, partition: &Partition, node: usize, run: Time) -> Result<Room, Closed> {
        let access = NodeAccess { partition: Some(partition.index), ..NodeAccess::default() };
        self.space.room_now(node, &access, NodeUser::default(), run)
    }

    fn open_room(&self, partition: &Partition, index: usize) -> Result<Room, (IdleCause, String)> {
        let node = &self.cluster.nodes[index];
        if let Some(state) = partition.closed.as_ref().filter(|_| !partition.starts_jobs()) {
            return Err((IdleCause::OutOfService, format!("the partition is {}", state.to_lowercase())));
        }
        self.room_for(partition, index, SOON).map_err(|closed| match closed {
            Closed::Reserved(name) => (IdleCause::Reserved, self.reservation(name)),
            Closed::Owned | Closed::Shared => (IdleCause::Reserved, "a node that one user has alone".into()),
            Closed::OutOfService | Closed::Promised(_) => {
                // The reason ends in who gave it and when, which would tell like reasons apart.
                let reason = node.reason.as_deref().and_then(|reason| reason.split(" [").next());
                (
                    IdleCause::OutOfService,
                    reason.map_or_else(|| node.state.headline().replace('_', " "), Into::into),
                )
            }
        })
    }

    fn reservation(&self, index: Option<usize>) -> String {
        index.map(|index| self.cluster.reservations[index].name.clone()).unwrap_or_default()
    }

    /// It names the job that holds most of what is lacking for each GPU that it has.
    fn stranded(&self, node: usize, of_memory: bool) -> (IdleCause, String) {
        let greed = |job: &&&Job| {
            let amount = |name| job.request.tres.get(name).unwrap_or(0);
            amount(if of_memory { "mem" } else { "cpu" }) / amount("gres/gpu").max(amount("node")).max(1)
        };
        let culprit = self.running.get(&node).and_then(|jobs| jobs.iter().max_by_key(greed));
        (IdleCause::Stranded, culprit.map(|job| named(job)).unwrap_or_default())
    }

    fn cause(&mut self, index: usize, slot: usize, room: Room) -> (IdleCause, String) {
        let cluster = self.cluster;
        if cluster.visibility != Visibility::All {
            return (IdleCause::Unknown, String::new());
        }
        let key = (self.class(index), slot, room);
        let verdict = self.verdicts.get(&key).copied().unwrap_or_else(|| self.judge(index, slot, &key.2));
        self.verdicts.insert(key, verdict);
        let planned =
            |fallback: &Job| (IdleCause::Planned, named(self.planned.get(&index).unwrap_or(&fallback)));
        match verdict {
            Verdict::NoDemand => (IdleCause::NoDemand, String::new()),
            Verdict::Unwanted => (IdleCause::UnwantedModel, String::new()),
            Verdict::Fits(group) => {
                let WaitingGroup { partition, shortest_run, .. } = self.groups[group];
                if let Err(Closed::Reserved(name)) = self.room_for(partition, index, shortest_run) {
                    return (IdleCause::Reserved, self.reservation(name));
                }
                let wanters = &self.wanters[&(self.class(index), slot)];
                let first = wanters.iter().map(|one| &self.groups[*one]).find(|one| !one.is_held);
                planned(first.unwrap_or(&self.groups[group]).job)
            }
            Verdict::Held(group) => {
                let job = self.groups[group].job;
                (IdleCause::Limit, format!("{} for {}", job.reason, job.user.as_deref().unwrap_or("a user")))
            }
            Verdict::Stranded { of_memory } => self.stranded(index, of_memory),
            Verdict::TooFew(group)
                if self.planned.contains_key(&index) || cluster.nodes[index].state.has("planned") =>
            {
                planned(self.groups[group].job)
            }
            Verdict::TooFew(_) => (IdleCause::Fragmented, String::new()),
        }
    }

    fn judge(&mut self, index: usize, slot: usize, room: &Room) -> Verdict {
        let wanters = self.wanters(index, slot).to_vec();
        let (node, groups) = (&self.cluster.nodes[index], &self.groups);
        let total = node.total(Bound::Most);
        let (held, waiting): (Vec<usize>, Vec<usize>) =
            wanters.into_iter().partition(|group| groups[*group].is_held);
        let fits = |group: &&usize| {
            let demand = &groups[**group].demand;
            demand.take(node, total, room, demand.units_per_node.0).is_some()
        };
        let stranded = |group: &usize| match &groups[*group].demand.lacks(node, total, room).first()?.resource
        {
            Resource::Device(_) => None,
            resource => Some(Verdict::Stranded { of_memory: *resource == Resource::Memory }),
        };
        (waiting.iter().find(fits).map(|group| Verdict::Fits(*group)))
            .or_else(|| held.iter().find(fits).map(|group| Verdict::Held(*group)))
            .or_else(|| waiting.iter().find_map(stranded))
            .or(waiting.first().map(|group| Verdict::TooFew(*group)))
            .or(held.first().map(|group| Verdict::Held(*group)))
            .or_else(|| {
                groups
                    .iter()
                    .any(|group| node.partitions.contains(&group.partition.name))
                    .then_some(Verdict::Unwanted)
            })
            .unwrap_or(Verdict::NoDemand)
    }
}

fn named(job: &Job) -> String {
    let owner = job.user.as_ref().map(|user| format!(" ({user})")).unwrap_or_default();
    format!("job {}{owner}", job.label())
}
