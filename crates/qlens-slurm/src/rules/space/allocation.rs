//! What a job holds of each node, and for how long.

use smallvec::SmallVec;

use super::timeline::{FOREVER, SOON, Time, offset};
use crate::cluster::{Bound, Cluster, Job, Node, Phase, Room};
use crate::rules::access::NodeUser;

/// For each of a job's nodes, by index, what it takes there.
pub(in crate::rules) type Parts = SmallVec<[(usize, Room); 1]>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::rules) struct Span {
    pub start: Time,
    /// When the controller expects it to end.
    pub end: Time,
    /// No later than that.
    pub real_end: Time,
}

impl Span {
    /// Of a job that runs now, and to its limit. One that is past it, or completing, is about to end.
    pub(in crate::rules) fn to_limit(cluster: &Cluster, job: &Job) -> Self {
        let end = job.end_by_limit().map_or(FOREVER, |end| offset(cluster, end));
        let end = if job.is_completing() { SOON } else { end.max(SOON) };
        Self {
            start: job.start.map_or(0, |start| start.duration_since(cluster.now).as_secs().min(0)),
            end,
            real_end: end,
        }
    }
}

#[derive(Debug, Clone)]
pub(in crate::rules) struct Allocation<'a> {
    /// `None` for what is in use, and that no listed job explains.
    pub job: Option<usize>,
    /// With none, it counts against the `MaxCPUsPerNode` of every partition.
    pub partition: Option<usize>,
    pub reservation: Option<usize>,
    pub user: NodeUser<'a>,
    pub span: Span,
    pub parts: Parts,
}

/// What is on the nodes now. `span_of` is asked about each running job, by its index.
pub(in crate::rules) fn running<'a>(
    cluster: &'a Cluster,
    bound: Bound,
    span_of: impl Fn(usize) -> Span,
) -> Vec<Allocation<'a>> {
    let in_use = |node: &Node| {
        let mut room = node.total(bound).clone();
        room.remove(node.unallocated(bound));
        room
    };
    let mut unexplained: Vec<Room> = cluster.nodes.iter().map(in_use).collect();
    let jobs = cluster.jobs.iter().enumerate().filter(|(_, job)| job.phase == Phase::Running);
    let mut jobs: Vec<(usize, &Job, Span)> = jobs.map(|(index, job)| (index, job, span_of(index))).collect();
    jobs.sort_by_key(|(.., span)| span.end);
    let mut last_on: Vec<Option<(Span, NodeUser)>> = vec![None; cluster.nodes.len()];
    let mut allocations = Vec::with_capacity(jobs.len());
    for (index, job, span) in jobs {
        let (nodes, partition) = (cluster.nodes_in(&job.nodes), cluster.partition_of(job));
        let owner = nodes.iter().find_map(|node| cluster.nodes[*node].owner.as_deref());
        let user = NodeUser { name: owner.or(job.user.as_deref()), is_exclusive: owner.is_some() };
        let part = |node: &usize| {
            let held = even_share(&cluster.nodes[*node], job, nodes.len() as u64, &unexplained[*node]);
            unexplained[*node].remove(&held);
            let real_end = last_on[*node].map_or(span.real_end, |(last, _)| last.real_end.max(span.real_end));
            last_on[*node] = Some((Span { real_end, ..span }, user));
            (*node, held)
        };
        allocations.push(Allocation {
            job: Some(index),
            partition: partition.map(|partition| partition.index),
            reservation: job
                .request
                .shape
                .reservation
                .as_ref()
                .and_then(|name| cluster.reservation_named(name)),
            user,
            span,
            parts: nodes.iter().map(part).collect(),
        });
    }
    add_resumptions(cluster, bound, &mut allocations);
    // The rest comes back with the node's last job, or never if none is listed.
    for (index, held) in unexplained.into_iter().enumerate().filter(|(_, held)| *held != held.emptied()) {
        let (node, parts) = (&cluster.nodes[index], Parts::from_buf([(index, held)]));
        let end = if node.state.has("completing") { SOON } else { FOREVER };
        let owner = NodeUser { name: node.owner.as_deref(), is_exclusive: node.owner.is_some() };
        let (span, user) = last_on[index].unwrap_or((Span { start: 0, end, real_end: end }, owner));
        allocations.push(Allocation { job: None, partition: None, reservation: None, user, span, parts });
    }
    allocations
}

/// A job that a preemptor suspended, and not an administrator, keeps its claim on its CPUs. It runs again once the
/// others on its nodes have ended.
fn add_resumptions(cluster: &Cluster, bound: Bound, allocations: &mut Vec<Allocation>) {
    let job_of = |allocation: &Allocation| allocation.job.map(|job| &cluster.jobs[job]);
    for index in 0..allocations.len() {
        let Some(job) =
            job_of(&allocations[index]).filter(|job| job.is_suspended() && job.priority > Some(0))
        else {
            continue;
        };
        let mut later = Allocation { job: None, ..allocations[index].clone() };
        let is_beside = |other: &&Allocation| {
            job_of(other).is_some_and(|job| !job.is_suspended())
                && other.parts.iter().any(|(node, _)| later.parts.iter().any(|(own, _)| own == node))
        };
        let start = allocations.iter().filter(is_beside).map(|other| other.span.end).max().unwrap_or(SOON);
        let (end, cpus) = (
            start.saturating_add(later.span.end),
            job.request.tres.get("cpu").unwrap_or(0) / later.parts.len().max(1) as u64,
        );
        later.span = Span { start, end, real_end: end };
        later.parts.iter_mut().for_each(|(_, held)| held[Room::CPUS] = cpus);
        for (node, held) in &mut allocations[index].parts {
            held[Room::CPUS] = cpus.min(cluster.nodes[*node].unallocated(bound)[Room::CPUS]);
        }
        allocations.push(later);
    }
}

/// The queue gives only a job's totals, so it is taken to hold an even part of each of its nodes.
fn even_share(node: &Node, job: &Job, nodes: u64, in_use: &Room) -> Room {
    let mut held = in_use.emptied();
    for (slot, name) in [(Room::CPUS, "cpu"), (Room::MEMORY, "mem")] {
        held[slot] = (job.request.tres.get(name).unwrap_or(0) / nodes).min(in_use[slot]);
    }
    if job.is_suspended() {
        held[Room::CPUS] = 0;
    }
    let gpus = job.request.gpus.iter().map(|(model, count)| ("gpu", model, count / nodes));
    let others = job.request.shape.devices.iter().filter(|device| !device.is_gpu());
    for (name, model, mut count) in
        gpus.chain(others.map(|device| (device.name.as_str(), &device.model, device.count)))
    {
        for (slot, _) in node
            .devices()
            .filter(|(_, gres)| gres.name == name && (model.is_none() || gres.is(name, model.as_deref())))
        {
            let taken = count.min(in_use[slot] - held[slot]);
            held[slot] += taken;
            count -= taken;
        }
    }
    held
}
