//! Partitions and nodes in the neutral vocabulary.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use foldhash::HashSet;
use qlens_model::{Capacity, Code, Details, Key, OtherPools, Pool, PoolPart, Unit, Visibility, words};

use super::access::NodeAccess;
use super::demand::Demand;
use super::idle::{GpuDemand, model_name};
use super::packing::place_one;
use super::queue::QueueRecord;
use super::space::NodeSpace;
use super::submitter::Submitter;
use crate::cluster::{Bound, Cluster, Gres, Node, Partition, Room, Service};
use crate::wording::Diagnosis;

type Count = Key<Option<u64>>;
const MAX_TIME_S: Key<Option<i64>> = Key::new("max_time_s");
const NODES: Key<usize> = Key::new("nodes");
const CPUS: Count = Key::new("cpus");
const CPUS_FREE: Count = Key::new("cpus_free");
const CPUS_USED: Count = Key::new("cpus_used");
const CPUS_USABLE: Count = Key::new("cpus_usable");
const MEMORY_MIB: Count = Key::new("memory_mib");
const MEMORY_USED_MIB: Count = Key::new("memory_used_mib");
const MIG_SLICES: Count = Key::new("mig_slices");
const MIG_SLICES_USED: Count = Key::new("mig_slices_used");
const MIG_SLICES_USABLE: Count = Key::new("mig_slices_usable");
/// By GRES, its total and its use.
const GPU_SHARES: [(&str, Key<u64>, Count); 2] =
    [("shard", Key::new("shards"), Key::new("shards_used")), ("mps", Key::new("mps"), Key::new("mps_used"))];
const FEATURES: Key<Vec<String>> = Key::new("features");
const STATE_FLAGS: Key<Vec<String>> = Key::new("state_flags");
const STATE_REASON: Key<Option<String>> = Key::new("state_reason");

/// The nodes as a very short job of the viewer's finds them.
struct ViewerRoom<'a> {
    cluster: &'a Cluster,
    present: &'a [NodeSpace<'a>],
    access: NodeAccess,
}

impl<'a> ViewerRoom<'a> {
    fn new(cluster: &'a Cluster, present: &'a [NodeSpace<'a>], partition: Option<&Partition>) -> Self {
        let viewer = Submitter { user: cluster.default_user.as_deref(), ..Submitter::default() };
        Self { cluster, present, access: NodeAccess::new(cluster, partition, viewer, None) }
    }

    fn of(&self, space: &NodeSpace, node: usize) -> Option<Room> {
        space.brief_room(node, &self.access, self.cluster.default_user.as_deref())
    }
}

/// What to count on a node: its CPUs, or the devices of some kinds.
#[derive(Clone, Copy)]
enum Tallied<'a> {
    Cpus,
    Devices(&'a dyn Fn(&Gres) -> bool),
}

/// One node's total, online, busy and free amounts. A free GPU is one that a job could get, which
/// also takes a core and some memory.
fn measure(viewer: &ViewerRoom, space: &NodeSpace, index: usize, what: Tallied) -> [u64; 4] {
    let (cluster, bound) = (viewer.cluster, space.bound);
    let node = &cluster.nodes[index];
    let amount = |room: &Room| match what {
        Tallied::Cpus => room[Room::CPUS],
        Tallied::Devices(is_wanted) => node.count(room, is_wanted),
    };
    let total = if node.state.service == Service::Future { 0 } else { amount(node.total(bound)) };
    let busy = total.saturating_sub(amount(node.unallocated(bound)));
    let online = if node.state.service <= Service::Settling { total } else { busy };
    let counts_memory = cluster.config.as_ref().is_none_or(|config| config.select_type.counts_memory);
    let free =
        viewer.of(space, index).filter(|room| room[Room::MEMORY] > 0 || !counts_memory).map_or(0, |room| {
            match what {
                Tallied::Cpus => amount(&room),
                Tallied::Devices(_) => amount(&room).min(room[Room::CPUS].div_ceil(node.threads)),
            }
        });
    [total, online, busy, free]
}

fn capacity(viewer: &ViewerRoom, nodes: &[usize], what: Tallied) -> Capacity {
    let sums = viewer.present.iter().map(|space| {
        let each = nodes.iter().map(|index| measure(viewer, space, *index, what));
        each.fold([0; 4], |sum, node| std::array::from_fn(|at| sum[at] + node[at])).map(Some)
    });
    let agreed =
        sums.reduce(|least, most| std::array::from_fn(|at| least[at].filter(|_| least[at] == most[at])));
    let [total, online, mut busy, free] = agreed.unwrap_or_default();
    if total.is_none() {
        busy = None;
    }
    Capacity { total, online, busy, free }
}

pub(super) fn pools(
    cluster: &Cluster,
    present: &[NodeSpace],
    queue: &[QueueRecord],
    with_diagnoses: bool,
) -> Vec<Pool> {
    let mut gpu_demand =
        present.last().filter(|_| with_diagnoses).map(|space| GpuDemand::new(cluster, space, queue));
    let pool = |partition: &Partition| {
        let viewer = ViewerRoom::new(cluster, present, Some(partition));
        let mut pool = Pool { name: partition.name.clone(), ..Pool::default() };
        if partition.is_unlisted {
            let wants_gpus = cluster
                .jobs
                .iter()
                .any(|job| !job.request.gpus.is_empty() && job.partitions.contains(&partition.name));
            pool.unit = if wants_gpus { Unit::Gpu } else { Unit::Cpu };
        } else {
            count(&viewer, partition, &mut pool);
        }
        if let Some(demand) = gpu_demand.as_mut().filter(|_| pool.unit == Unit::Gpu) {
            pool.idle = pool.capacity.busy.map(|_| demand.idle(partition));
            let wanted = (cluster.visibility == Visibility::All).then(|| demand.wanted(partition));
            for part in &mut pool.parts {
                part.wanted = wanted.as_ref().map(|wanted| wanted.get(&*part.name).copied().unwrap_or(0));
            }
        }
        let diagnosis = partition.closed.as_deref().map(|state| Diagnosis::Closed { state });
        pool.diagnosis = diagnosis
            .or(cluster.lost_partitions.then_some(Diagnosis::StateUnread))
            .or_else(|| fragmentation(&viewer, queue, partition, with_diagnoses.then_some(&pool)?))
            .map(Into::into);
        pool.details = pool.details.with(MAX_TIME_S, partition.max_time.map(|limit| limit.as_secs()));
        pool
    };
    let mut pools = Vec::from_iter(cluster.partitions.iter().map(pool));
    let mut on_nodes: HashMap<&[usize], OtherPools> = HashMap::new();
    for (Partition { nodes, .. }, pool) in cluster.partitions.iter().zip(&mut pools) {
        let names = || BTreeSet::from_iter(nodes.iter().flat_map(|node| &cluster.nodes[*node].partitions));
        let all = on_nodes.entry(nodes).or_insert_with(|| names().into_iter().cloned().collect());
        pool.overlaps = all.without(&pool.name);
    }
    pools
}

fn count(viewer: &ViewerRoom, partition: &Partition, pool: &mut Pool) {
    let cluster = viewer.cluster;
    let of = |what: Tallied| {
        let capacity = capacity(viewer, &partition.nodes, what);
        match partition.closed {
            Some(_) => Capacity { free: Some(0), ..capacity },
            None if cluster.lost_partitions => Capacity { free: None, ..capacity },
            None => capacity,
        }
    };
    let nodes = || partition.nodes.iter().map(|index| &cluster.nodes[*index]);
    let gpus = || nodes().flat_map(|node| &node.gres).filter(|kind| kind.is_gpu());
    let cpus = of(Tallied::Cpus);
    (pool.unit, pool.capacity) = match gpus().next() {
        Some(_) => (Unit::Gpu, of(Tallied::Devices(&Gres::is_whole_gpu))),
        None => (Unit::Cpu, cpus),
    };
    pool.slices = gpus().any(Gres::is_slice).then(|| of(Tallied::Devices(&Gres::is_slice)));
    for model in gpus().map(|kind| &kind.model).collect::<BTreeSet<_>>() {
        let is_model = |kind: &Gres| kind.is_gpu() && kind.model == *model;
        pool.parts.push(PoolPart {
            name: model_name(model.as_deref()).into(),
            capacity: of(Tallied::Devices(&is_model)),
            ..PoolPart::default()
        });
    }
    pool.details = Details::default()
        .with(NODES, partition.nodes.len())
        .with(CPUS, cpus.total)
        .with(CPUS_FREE, cpus.free);
}

/// There is free room and a queue for nodes, but no job in it fits that room.
fn fragmentation(
    viewer: &ViewerRoom,
    queue: &[QueueRecord],
    partition: &Partition,
    pool: &Pool,
) -> Option<Diagnosis<'static>> {
    let (cluster, roomiest) = (viewer.cluster, viewer.present.last()?);
    let free = pool.capacity.free.filter(|free| *free > 0 && cluster.visibility == Visibility::All)?;
    let rooms = partition.nodes.iter().filter_map(|node| Some((*node, viewer.of(roomiest, *node)?)));
    let rooms: Vec<_> = rooms.filter(|(_, room)| room[Room::CPUS] > 0).collect();
    let (mut requests, mut tried) = (HashSet::default(), HashSet::default());
    for record in queue.iter().filter(|record| record.is_in_line && record.partition == partition.index) {
        let job = &cluster.jobs[record.job];
        if !matches!(job.reason_code(), Some(Code::Resources | Code::Priority))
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
    (!tried.is_empty()).then_some(Diagnosis::Fragmented { free, unit: pool.unit })
}

pub(super) fn nodes(cluster: &Cluster, present: &[NodeSpace]) -> Vec<qlens_model::Node> {
    let viewer = ViewerRoom::new(cluster, present, None);
    let row = |(index, node): (usize, &Node)| {
        let of = |what| capacity(&viewer, &[index], what);
        let gpus = of(Tallied::Devices(&Gres::is_whole_gpu));
        qlens_model::Node {
            name: node.name.clone(),
            pools: node.partitions.clone(),
            state: node.state.headline().to_owned(),
            gpus: gpus.total,
            gpus_used: gpus.busy,
            gpus_usable: gpus.free,
            details: node_details(node, of(Tallied::Cpus), of(Tallied::Devices(&Gres::is_slice))),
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
        node.gres.iter().filter(|kind| kind.is_gpu()).filter_map(|kind| kind.model.as_deref()).collect();
    let mut details = Details::default()
        .with(qlens_model::Node::GPU_MODELS, models.iter().map(ToString::to_string).collect());

    let sliced =
        format!("{}/{} MIG", shown(slices.free, words::grouped), shown(slices.total, words::grouped));
    models.retain(|model| !qlens_model::Classes::is_slice(model));
    models.extend((slices.total != Some(0)).then_some(sliced.as_str()));
    for (name, total_field, used_field) in GPU_SHARES {
        let count = |room: &Room| node.count(room, |kind| kind.name == name);
        let in_use = Bound::agreed(|bound| count(node.total(bound)) - count(node.unallocated(bound)));
        details = details.with(total_field, count(node.total(Bound::Most))).with(used_field, in_use);
    }
    details
        .with(MIG_SLICES, slices.total)
        .with(MIG_SLICES_USED, slices.busy)
        .with(MIG_SLICES_USABLE, slices.free)
        .with(CPUS, total(Room::CPUS))
        .with(CPUS_USED, used(Room::CPUS))
        .with(CPUS_USABLE, cpus.free)
        .with(MEMORY_MIB, total(Room::MEMORY))
        .with(MEMORY_USED_MIB, used(Room::MEMORY))
        .with(FEATURES, node.features.clone())
        .with(STATE_FLAGS, node.state.words.clone())
        .with(STATE_REASON, node.reason.clone())
        .column("MODEL", models.join(","))
        .column("CPU LEFT", of_total(Room::CPUS, words::grouped))
        .column("MEM LEFT", of_total(Room::MEMORY, words::memory))
        .column("REASON", node.reason.clone().unwrap_or_default())
}
