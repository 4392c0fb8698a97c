//! Partitions and nodes in the neutral vocabulary.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;
use qlens_model::{Capacity, Code, Details, Pool, PoolPart, Reason, Unit, Visibility, words};

use super::demand::Demand;
use super::line::Line;
use super::packing::place_one;
use super::usable::Claim;
use crate::cluster::{Bound, Cluster, Kind, Node, Partition, Room, Service};

/// What to count on a node: its CPUs, or the devices of some kinds.
#[derive(Clone, Copy)]
enum Measure<'a> {
    Cpus,
    Devices(&'a dyn Fn(&Kind) -> bool),
}

/// One node's total, online, busy and free amounts. A free GPU is one that a job could get, which
/// also takes a core and some memory.
fn measure(cluster: &Cluster, claim: &Claim, index: usize, what: Measure, bound: Bound) -> [u64; 4] {
    let node = &cluster.nodes[index];
    let amount = |room: &Room| match what {
        Measure::Cpus => room[Room::CPUS],
        Measure::Devices(is_wanted) => node.count(room, is_wanted),
    };
    let total = if node.state.service == Service::Future { 0 } else { amount(node.total(bound)) };
    let busy = total.saturating_sub(amount(node.unallocated(bound)));
    let online = if node.state.service <= Service::Settling { total } else { busy };
    let counts_memory = cluster.config.as_ref().is_none_or(|config| config.allocation.counts_memory);
    let free = claim.room(index, bound).ok().filter(|room| room[Room::MEMORY] > 0 || !counts_memory).map_or(
        0,
        |room| match what {
            Measure::Cpus => amount(&room),
            Measure::Devices(_) => amount(&room).min(room[Room::CPUS].div_ceil(node.threads)),
        },
    );
    [total, online, busy, free]
}

fn capacity(cluster: &Cluster, claim: &Claim, nodes: &[usize], what: Measure) -> Capacity {
    let [least, most] = [Bound::Least, Bound::Most].map(|bound| {
        let each = nodes.iter().map(|index| measure(cluster, claim, *index, what, bound));
        each.fold([0; 4], |sum, node| std::array::from_fn(|at| sum[at] + node[at]))
    });
    let [total, online, mut busy, free] =
        std::array::from_fn(|at| (least[at] == most[at]).then_some(least[at]));
    if total.is_none() {
        busy = None;
    }
    Capacity { total, online, busy, free }
}

pub(super) fn pools(cluster: &Cluster, line: &Line, with_diagnoses: bool) -> Vec<Pool> {
    let pool = |(at, partition): (usize, &Partition)| {
        let mut pool = Pool { name: partition.name.clone(), ..Pool::default() };
        if partition.is_unlisted {
            let wants_gpus = cluster
                .jobs
                .iter()
                .any(|job| !job.request.gpus.is_empty() && job.partitions.contains(&partition.name));
            pool.unit = if wants_gpus { Unit::Gpu } else { Unit::Cpu };
        } else {
            count(cluster, partition, &mut pool);
        }
        pool.diagnosis = match &partition.closed {
            Some(state) => {
                Some(Reason::new(Code::Down, format!("The partition is {}.", state.to_lowercase())))
            }
            None => with_diagnoses.then(|| fragmentation(cluster, line, at, &pool)).flatten(),
        };
        pool.details = pool.details.field("max_time_s", partition.max_time.map(|limit| limit.as_secs()));
        pool
    };
    cluster.partitions.iter().enumerate().map(pool).collect()
}

fn count(cluster: &Cluster, partition: &Partition, pool: &mut Pool) {
    let claim = Claim::for_anyone(cluster, partition);
    let of = |what| {
        let capacity = capacity(cluster, &claim, &partition.nodes, what);
        if partition.closed.is_some() { Capacity { free: Some(0), ..capacity } } else { capacity }
    };
    let nodes = || partition.nodes.iter().map(|index| &cluster.nodes[*index]);
    let gpus = || nodes().flat_map(|node| &node.kinds).filter(|kind| kind.is_gpu());
    let cpus = of(Measure::Cpus);
    (pool.unit, pool.capacity) = match gpus().next() {
        Some(_) => (Unit::Gpu, of(Measure::Devices(&Kind::is_whole_gpu))),
        None => (Unit::Cpu, cpus),
    };
    pool.slices = gpus().any(Kind::is_slice).then(|| of(Measure::Devices(&Kind::is_slice)));
    for model in gpus().map(|kind| &kind.model).collect::<BTreeSet<_>>() {
        let is_model = |kind: &Kind| kind.is_gpu() && kind.model == *model;
        let mut capacity = capacity(cluster, &claim, &partition.nodes, Measure::Devices(&is_model));
        capacity.free = if partition.closed.is_some() { Some(0) } else { capacity.free };
        pool.parts.push(PoolPart {
            name: model.clone().unwrap_or_else(|| "untyped".into()),
            capacity,
            ..PoolPart::default()
        });
    }
    let others: BTreeSet<&String> =
        nodes().flat_map(|node| &node.partitions).filter(|name| **name != partition.name).collect();
    pool.overlaps = others.into_iter().cloned().collect();
    pool.details = Details::default()
        .field("nodes", partition.nodes.len())
        .field("cpus", cpus.total)
        .field("cpus_free", cpus.free);
}

/// There is free room and a queue for nodes, but no job in it fits that room.
fn fragmentation(cluster: &Cluster, line: &Line, at: usize, pool: &Pool) -> Option<Reason> {
    let partition = &cluster.partitions[at];
    let free = pool.capacity.free.filter(|free| *free > 0 && cluster.visibility == Visibility::All)?;
    let mut rooms = Claim::for_anyone(cluster, partition).rooms(&partition.nodes, Bound::Most);
    rooms.retain(|(_, room)| room[Room::CPUS] > 0);
    let (mut requests, mut tried) = (HashSet::default(), HashSet::default());
    for turn in line.turns.iter().filter(|turn| turn.partition == at) {
        let job = &cluster.jobs[turn.job];
        let code = line.meanings[turn.job].as_ref().map(|meaning| meaning.code);
        if !matches!(code, Some("resources" | "priority"))
            || job.request.shape.reservation.is_some()
            || job.het.is_some()
            || !requests.insert(Arc::as_ptr(&job.request))
        {
            continue;
        }
        let demand = Demand::new(cluster, partition, &job.request.shape).ok()?;
        if !tried.contains(&demand) && place_one(cluster, &demand, rooms.iter().cloned()).is_some() {
            return None;
        }
        tried.insert(demand);
    }
    let free = words::count(free, &format!("free {}", pool.unit.noun()));
    (!tried.is_empty()).then(|| {
        Reason::new(Code::Fragmented, format!("It has {free}, but no job that waits for nodes fits them."))
    })
}

pub(super) fn nodes(cluster: &Cluster) -> Vec<qlens_model::Node> {
    let claim = Claim::brief(cluster);
    let row = |(index, node): (usize, &Node)| {
        let of = |what| capacity(cluster, &claim, &[index], what);
        let gpus = of(Measure::Devices(&Kind::is_whole_gpu));
        qlens_model::Node {
            name: node.name.clone(),
            pools: node.partitions.clone(),
            state: node.state.headline().to_owned(),
            gpus: gpus.total,
            gpus_used: gpus.busy,
            gpus_usable: gpus.free,
            details: node_details(node, of(Measure::Cpus), of(Measure::Devices(&Kind::is_slice))),
        }
    };
    let mut rows: Vec<_> = cluster.nodes.iter().enumerate().map(row).collect();
    rows.sort_by_cached_key(|row| {
        let prefix = row.name.trim_end_matches(|c: char| c.is_ascii_digit());
        (prefix.to_owned(), row.name.len(), row.name.clone())
    });
    rows
}

fn node_details(node: &Node, cpus: Capacity, slices: Capacity) -> Details {
    let total = |slot| Bound::agreed(|bound| node.total(bound)[slot]);
    let used = |slot| Bound::agreed(|bound| node.total(bound)[slot] - node.unallocated(bound)[slot]);
    let left = |slot| Bound::agreed(|bound| node.unallocated(bound)[slot]);
    let shown = |value: Option<u64>, write: fn(u64) -> String| value.map_or("?".into(), write);
    let of_total = |slot, write| format!("{}/{}", shown(left(slot), write), shown(total(slot), write));
    let mut models: Vec<&str> =
        node.kinds.iter().filter(|kind| kind.is_gpu()).filter_map(|kind| kind.model.as_deref()).collect();
    let mut details = Details::default().field("gpu_models", models.clone());

    let sliced =
        format!("{}/{} MIG", shown(slices.free, words::grouped), shown(slices.total, words::grouped));
    models.retain(|model| !qlens_model::Classes::is_slice(model));
    models.extend((slices.total != Some(0)).then_some(sliced.as_str()));
    for (name, total_field, used_field) in [("shard", "shards", "shards_used"), ("mps", "mps", "mps_used")] {
        let count = |room: &Room| node.count(room, |kind| kind.name == name);
        let in_use = Bound::agreed(|bound| count(node.total(bound)) - count(node.unallocated(bound)));
        details = details.field(total_field, count(node.total(Bound::Most))).field(used_field, in_use);
    }
    details
        .field("mig_slices", slices.total)
        .field("mig_slices_used", slices.busy)
        .field("mig_slices_usable", slices.free)
        .field("cpus", total(Room::CPUS))
        .field("cpus_used", used(Room::CPUS))
        .field("cpus_usable", cpus.free)
        .field("memory_mib", total(Room::MEMORY))
        .field("memory_used_mib", used(Room::MEMORY))
        .field("features", node.features.clone())
        .field("state_flags", node.state.words.clone())
        .field("state_reason", node.reason.clone())
        .column("MODEL", models.join(","))
        .column("CPU LEFT", of_total(Room::CPUS, words::grouped))
        .column("MEM LEFT", of_total(Room::MEMORY, words::memory))
        .column("REASON", node.reason.clone().unwrap_or_default())
}
