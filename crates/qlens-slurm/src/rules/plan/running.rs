//! When the jobs that run now give back each node's room.

use super::timeline::{FOREVER, Time, Timeline};
use crate::cluster::{Bound, Cluster, Job, Node, Room};

/// Each node's timeline, and the running jobs on it. `ends` is by job, for those that run.
pub(super) fn timelines(cluster: &Cluster, ends: &[Option<Time>]) -> Vec<(Timeline, Vec<usize>)> {
    let mut tenants: Vec<Vec<(Time, usize, u64)>> = vec![Vec::new(); cluster.nodes.len()];
    for (index, (job, end)) in cluster.jobs.iter().zip(ends).enumerate() {
        let Some(end) = *end else { continue };
        let nodes = cluster.nodes_in(&job.nodes);
        nodes.iter().for_each(|node| tenants[*node].push((end, index, nodes.len() as u64)));
    }
    let timeline = |(node, mut tenants): (&Node, Vec<(Time, usize, u64)>)| {
        tenants.sort_unstable();
        let mut timeline = Timeline::new(node.total(Bound::Least).clone());
        let mut in_use = node.total(Bound::Least).clone();
        in_use.remove(node.unallocated(Bound::Least));
        for (end, job, nodes) in &tenants {
            let held = share(node, &cluster.jobs[*job], *nodes, &in_use);
            timeline.take(0, *end, &held);
            in_use.remove(&held);
        }
        // What no job explains comes back with the last of them, or never if none is listed.
        let last_end =
            tenants.last().map_or(if node.state.has("completing") { 0 } else { FOREVER }, |(end, ..)| *end);
        timeline.take(0, last_end, &in_use);
        (timeline, tenants.into_iter().map(|(_, job, _)| job).collect())
    };
    cluster.nodes.iter().zip(tenants).map(timeline).collect()
}

/// The queue gives only a job's totals, so it is taken to hold an even part of each of its nodes.
fn share(node: &Node, job: &Job, nodes: u64, in_use: &Room) -> Room {
    let mut held = in_use.emptied();
    for (slot, name) in [(Room::CPUS, "cpu"), (Room::MEMORY, "mem")] {
        held[slot] = (job.tres.get(name).unwrap_or(0) / nodes).min(in_use[slot]);
    }
    let gpus = job.gpus.iter().map(|(model, count)| ("gpu", model, count / nodes));
    let others = job.shape.devices.iter().filter(|device| !device.is_gpu());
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
