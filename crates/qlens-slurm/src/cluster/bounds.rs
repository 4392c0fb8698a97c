//! A few bytes of a reply can stand for millions of nodes or tasks. These are counted before any is made.

use qlens_model::words;

use crate::formats::Records;
use crate::formats::fields::{JobField, NodeField, PartitionField, ReservationField, TopologyField};
use crate::hostlist;

/// What the limits of one read are on, and how much each allows.
#[derive(Clone, Copy)]
pub(super) struct InputLimit(&'static str, u64);

impl InputLimit {
    pub(super) const NODES: Self = Self("nodes", hostlist::MAX_HOSTS);
    pub(super) const NODE_BYTES: Self = Self("bytes of nodes' descriptions", 256 << 20);
    /// Slurm counts them in 16 bits.
    pub(super) const CPUS: Self = Self("CPUs on one node", 65_535);
    pub(super) const PARTITIONS: Self = Self("partitions", 10_000);
    pub(super) const TASKS: Self = Self("tasks in all arrays", 20_000_000);
    /// `sinfo` lists a node once for each of its partitions.
    const NODE_ROWS: Self = Self("rows of nodes", 1_000_000);
    const RESERVATIONS: Self = Self("repeating reservations", 1_000);
    const DEVICE_KINDS: Self = Self("kinds of device on one node", 256);
    const MEMBERS: Self = Self("hosts in all partitions and reservations", 5_000_000);
    const JOB_HOSTS: Self = Self("hosts in all jobs' lists", 100_000_000);

    pub(super) fn check(self, count: u64) -> Result<(), String> {
        let Self(what, most) = self;
        words::within_limit(count, most, what)
    }

    fn check_hosts<'a>(self, lists: impl Iterator<Item = &'a str>) -> Result<(), String> {
        self.check(lists.map(hostlist::count).sum::<Result<u64, String>>()?)
    }
}

fn repeats(flags: &str) -> bool {
    ["HOURLY", "DAILY", "WEEK"].iter().any(|flag| flags.contains(flag))
}

pub(super) fn check(records: &Records) -> Result<(), String> {
    let nodes = records.nodes.iter().flatten();
    InputLimit::NODE_ROWS.check_hosts(nodes.clone().map(|node| node.raw(NodeField::Name)))?;
    for node in nodes {
        InputLimit::DEVICE_KINDS
            .check(hostlist::split_outside_brackets(node.raw(NodeField::Gres)).count() as u64)?;
    }
    let partitions = records.partitions.iter().flatten();
    // `sinfo -N --json` repeats a partition for each of its nodes.
    let mut seen = std::collections::HashSet::new();
    let members = partitions
        .filter(|partition| seen.insert(partition.raw(PartitionField::Name)))
        .map(|partition| partition.raw(PartitionField::Nodes));
    let reserved = records.reservations.iter().flatten().map(|one| one.raw(ReservationField::Nodes));
    let linked = records.topology.iter().flatten().map(|one| one.raw(TopologyField::Nodes));
    InputLimit::MEMBERS.check_hosts(members.chain(reserved).chain(linked))?;
    InputLimit::RESERVATIONS.check(
        records
            .reservations
            .iter()
            .flatten()
            .filter(|one| one.get(ReservationField::Flags).is_some_and(repeats))
            .count() as u64,
    )?;
    InputLimit::PARTITIONS.check(seen.len() as u64)?;

    // A job's list can be cut or broken and cost only that job its nodes, but it cannot be too long.
    let fields =
        [JobField::NodeList, JobField::PlannedNodes, JobField::RequiredNodes, JobField::ExcludedNodes];
    let jobs = records.jobs.iter().chain(&records.accounted).flatten();
    let values = jobs.flat_map(|job| fields.map(|field| job.raw(field)));
    let lists = values.filter(|list| list.contains('['));
    InputLimit::JOB_HOSTS.check_hosts(lists.filter(|list| hostlist::size(list).is_some()))
}
