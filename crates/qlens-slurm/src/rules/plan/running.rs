//! When the jobs that run now give back each node's room.

use super::timeline::{FOREVER, Time};
use crate::cluster::{Bound, Cluster, Job, Node, Room};

pub(super) struct Tenant {
    /// `None` for what is in use, and that no listed job explains.
    pub job: Option<usize>,
    pub end: Time,
    pub held: Room,
}

/// What is on each node now. `ends` is by job, for those that run.
pub(super) fn tenants(cluster: &Cluster, ends: &[Option<Time>]) -> impl Iterator<Item = Vec<Tenant>> {
    let mut by_node: Vec<Vec<(Time, usize, u64)>> = vec![Vec::new(); cluster.nodes.len()];
    for (index, (job, end)) in cluster.jobs.iter().zip(ends).enumerate() {
        let Some(end) = *end else { continue };
        let nodes = cluster.nodes_in(&job.nodes);
        nodes.iter().for_each(|node| by_node[*node].push((end, index, nodes.len() as u64)));
    }
    cluster.nodes.iter().zip(by_node).map(|(node, mut jobs)| {
        jobs.sort_unstable();
        let mut in_use = node.total(Bound::Least).clone();
        in_use.remove(node.unallocated(Bound::Least));
        let mut tenants = Vec::new();
        for (end, job, nodes) in jobs {
            let held = share(node, &cluster.jobs[job], nodes, &in_use);
            in_use.remove(&held);
            tenants.push(Tenant { job: Some(job), end, held });
        }
        // The rest comes back with the last of them, or never if none is listed.
        let end =
            tenants.last().map_or(if node.state.has("completing") { 0 } else { FOREVER }, |last| last.end);
        tenants.extend((in_use != in_use.emptied()).then_some(Tenant { job: None, end, held: in_use }));
        tenants
    })
}

/// The queue gives only a job's totals, so it is taken to hold an even part of each of its nodes.
fn share(node: &Node, job: &Job, nodes: u64, in_use: &Room) -> Room {
    let mut held = in_use.emptied();
    for (slot, name) in [(Room::CPUS, "cpu"), (Room::MEMORY, "mem")] {
        held[slot] = (job.request.tres.get(name).unwrap_or(0) / nodes).min(in_use[slot]);
    }
    let gpus = job.request.gpus.iter().map(|(model, count)| ("gpu", model, count / nodes));
    let others = job.request.shape.devices.iter().filter(|device| !device.is_gpu());
    for (name, model, mut count) in
        gpus.chain(others.map(|device| (device.name.as_str(), &device.model, device.count)))
    {
        for (slot, _) in
            node.devices().filter(|(_, kind)| kind.name == name && (model.is_none() || kind.model == *model))
        {
            let taken = count.min(in_use[slot] - held[slot]);
            held[slot] += taken;
            count -= taken;
        }
    }
    held
}
