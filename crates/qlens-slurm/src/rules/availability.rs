//! The table of all shapes. Its jobs take one core and next to no memory or time, so that it shows
//! the GPUs or CPUs alone.

use std::collections::BTreeSet;

use qlens_model::{Availability, Class, ClassRule, Classes, Headroom, Shape, Unit, words};

use super::access::NodeAccess;
use super::packing::empty_rooms;
use super::space::NodeSpace;
use super::submitter::Submitter;
use crate::cluster::{Bound, Cluster, Grain, Gres, Node, Partition, Room, SelectType};

/// In a partition with GPUs, the class of the nodes that have none.
const NO_GPU: &str = "no-gpu";

pub(super) fn availability(cluster: &Cluster, classes: &Classes, user: Option<&str>) -> Vec<Availability> {
    let shape = Shape { user: user.map(str::to_owned), ..Shape::default() };
    let mut rows = Vec::new();
    let present = NodeSpace::present(cluster);
    for partition in &cluster.partitions {
        let submitter = Submitter::new(cluster, partition, &shape);
        let is_shut = partition.closed.is_some()
            || partition.needs_reservation
            || submitter.refusal(cluster, partition).is_some();
        let access = NodeAccess::new(cluster, Some(partition), submitter, None);
        let now = |space: &NodeSpace| {
            let open = partition.nodes.iter().filter(|_| !is_shut);
            open.filter_map(|node| Some((*node, space.brief_room(*node, &access, submitter.user)?))).collect()
        };
        let rooms = PartitionRooms {
            cluster,
            partition,
            empty: [Bound::Least, Bound::Most].map(|bound| empty_rooms(cluster, partition, bound)),
            now: [&present[0], &present[present.len() - 1]].map(now),
        };
        let nodes = || partition.nodes.iter().map(|index| &cluster.nodes[*index]);
        let has_gpus = nodes().any(Node::has_gpu);
        let unit = if has_gpus { Unit::Gpu } else { Unit::Cpu };
        let gpus = nodes().flat_map(|node| &node.gres).filter(|kind| kind.is_gpu());
        let models: BTreeSet<String> = gpus.filter_map(|kind| kind.model.clone()).collect();
        let features =
            nodes().filter(|node| node.has_gpu() == has_gpus).flat_map(|node| node.features.iter().cloned());
        for class in classes.among(&models, &features.collect()) {
            rows.extend(rooms.rows(&class, unit));
        }
        if has_gpus && !nodes().all(Node::has_gpu) {
            rows.extend(rooms.rows(&Class { name: NO_GPU.into(), rule: ClassRule::default() }, Unit::Cpu));
        }
    }
    rows
}

struct PartitionRooms<'a> {
    cluster: &'a Cluster,
    partition: &'a Partition,
    /// Each node's room, for the least and the most bound.
    empty: [Vec<(usize, Room)>; 2],
    now: [Vec<(usize, Room)>; 2],
}

/// What one node has of a class.
struct ClassRoom {
    /// GPUs of the class, or CPUs.
    units: u64,
    /// Of any class, since they share the CPUs and memory.
    gpus: u64,
    cpus: u64,
    memory: u64,
    /// The CPUs that the least job takes.
    step: u64,
    has_memory: bool,
}

impl PartitionRooms<'_> {
    fn rows(&self, class: &Class, unit: Unit) -> Vec<Availability> {
        let nodes = |rooms: &[Vec<(usize, Room)>; 2]| {
            [Bound::Least, Bound::Most].map(|bound| {
                let rooms = rooms[bound as usize].iter();
                rooms
                    .filter_map(|(index, room)| {
                        self.class_room(&self.cluster.nodes[*index], room, bound, &class.rule, unit)
                    })
                    .collect::<Vec<_>>()
            })
        };
        let (empty, now) = (nodes(&self.empty), nodes(&self.now));
        let count = |nodes: &[Vec<ClassRoom>; 2], size| {
            let copies =
                |bound: Bound| nodes[bound as usize].iter().map(|node| node.copies(unit, size)).sum();
            Bound::agreed(copies).filter(|_| !self.partition.is_unlisted)
        };
        let headroom = |nodes: &[Vec<ClassRoom>; 2]| {
            Bound::agreed(|bound| headroom(&nodes[bound as usize], unit)).unwrap_or_default()
        };
        let (no_starve, no_starve_now, select) = (headroom(&empty), headroom(&now), self.select(&class.rule));
        let row = |size: &u64| Availability {
            pool: self.partition.name.clone(),
            class: class.name.clone(),
            is_model: class.is_model(),
            unit,
            size: *size,
            exists: count(&empty, *size),
            free: count(&now, *size),
            no_starve,
            no_starve_now,
            select: select.clone(),
        };
        Availability::sizes(unit).iter().map(row).collect()
    }

    fn class_room(
        &self,
        node: &Node,
        room: &Room,
        bound: Bound,
        rule: &ClassRule,
        unit: Unit,
    ) -> Option<ClassRoom> {
        let has_all = rule.is_any() || node.features.iter().any(|feature| rule.features.contains(feature));
        let is_member = |kind: &Gres| {
            // A node whose GPUs have no type is known by its features alone.
            let models = kind.model.as_ref().map_or(&node.features[..], std::slice::from_ref);
            kind.is_gpu() && (has_all || models.iter().any(|model| rule.models.contains(model)))
        };
        let units = match unit {
            Unit::Gpu => node.count(room, is_member),
            _ if has_all && !node.has_gpu() => room[Room::CPUS],
            _ => 0,
        };
        let SelectType { grain, counts_memory, .. } = self.partition.select_type;
        let all_cpus = node.total(bound)[Room::CPUS];
        let step = match grain {
            Grain::Thread => 1,
            Grain::Core => node.threads,
            Grain::Socket => all_cpus / node.sockets,
            Grain::Node => all_cpus,
        };
        let (cpus, memory) = (room[Room::CPUS], room[Room::MEMORY]);
        let has_memory = memory > 0 || !counts_memory;
        (units > 0).then(|| ClassRoom {
            units,
            gpus: node.count(room, Gres::is_gpu),
            cpus,
            memory,
            step: step.max(1),
            has_memory,
        })
    }

    /// Several models can be asked for only by the features of the same names.
    fn select(&self, rule: &ClassRule) -> Option<String> {
        let names: Vec<&str> = rule.models.iter().chain(&rule.features).map(String::as_str).collect();
        let is_feature = |name: &&str| {
            self.partition
                .nodes
                .iter()
                .any(|index| self.cluster.nodes[*index].features.iter().any(|feature| feature == name))
        };
        match names[..] {
            [] => None,
            [model] if rule.features.is_empty() => Some(format!("--gres=gpu:{}:N", words::shell_word(model))),
            _ => names
                .iter()
                .all(is_feature)
                .then(|| format!("--constraint={}", words::shell_word(&names.join("|")))),
        }
    }
}

impl ClassRoom {
    fn copies(&self, unit: Unit, size: u64) -> u64 {
        match unit {
            _ if !self.has_memory => 0,
            Unit::Gpu => (self.units / size).min(self.cpus / self.step),
            _ => self.cpus / size.next_multiple_of(self.step),
        }
    }
}

/// The tightest node decides, of those that can take a job at all.
fn headroom(nodes: &[ClassRoom], unit: Unit) -> Headroom {
    let least =
        |share: fn(&ClassRoom) -> u64| nodes.iter().filter(|node| node.copies(unit, 1) > 0).map(share).min();
    match unit {
        Unit::Gpu => Headroom {
            cpus_per_gpu: least(|node| (node.cpus / node.gpus / node.step).max(1) * node.step),
            memory_mib_per_gpu: least(|node| node.memory / node.gpus),
            memory_mib_per_cpu: None,
        },
        _ => Headroom { memory_mib_per_cpu: least(|node| node.memory / node.cpus), ..Headroom::default() },
    }
}
