//! The table of all shapes. Its jobs take one core and next to no memory or time, so that it shows
//! the GPUs or CPUs alone.

use std::collections::BTreeSet;

use qlens_model::{Availability, Class, ClassRule, Classes, Headroom, Shape, Unit, words};

use super::applicant::{Admission, Applicant};
use super::usable::{Claim, empty_rooms};
use crate::cluster::{Allocation, Bound, Cluster, Grain, Kind, Node, Partition, Room};

/// In a partition with GPUs, the class of the nodes that have none.
const NO_GPU: &str = "no-gpu";

pub(super) fn stock(cluster: &Cluster, classes: &Classes, user: Option<&str>) -> Vec<Availability> {
    let shape = Shape { user: user.map(str::to_owned), ..Shape::default() };
    let mut rows = Vec::new();
    for partition in &cluster.partitions {
        let applicant = Applicant::new(cluster, partition, &shape);
        let is_shut = matches!(applicant.admission(cluster, partition), Admission::Refused(_))
            || partition.needs_reservation;
        let claim = Claim::new(cluster, partition, applicant, None, jiff::SignedDuration::ZERO);
        let open_nodes = if is_shut { &[] } else { &partition.nodes[..] };
        let bounds = [Bound::Least, Bound::Most];
        let table = Table {
            cluster,
            partition,
            empty: bounds.map(|bound| empty_rooms(cluster, partition, bound)),
            now: bounds.map(|bound| claim.rooms(open_nodes, bound)),
        };
        let nodes = || partition.nodes.iter().map(|index| &cluster.nodes[*index]);
        let has_gpus = nodes().any(Node::has_gpu);
        let unit = if has_gpus { Unit::Gpu } else { Unit::Cpu };
        let gpus = nodes().flat_map(|node| &node.kinds).filter(|kind| kind.is_gpu());
        let models: BTreeSet<String> = gpus.filter_map(|kind| kind.model.clone()).collect();
        let features =
            nodes().filter(|node| node.has_gpu() == has_gpus).flat_map(|node| node.features.iter().cloned());
        for class in classes.among(&models, &features.collect()) {
            rows.extend(table.rows(&class, unit));
        }
        if has_gpus && !nodes().all(Node::has_gpu) {
            rows.extend(table.rows(&Class { name: NO_GPU.into(), rule: ClassRule::default() }, Unit::Cpu));
        }
    }
    rows
}

struct Table<'a> {
    cluster: &'a Cluster,
    partition: &'a Partition,
    /// Each node's room, for the least and the most bound.
    empty: [Vec<(usize, Room)>; 2],
    now: [Vec<(usize, Room)>; 2],
}

/// What one node has of a class.
struct Holding {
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

impl Table<'_> {
    fn rows(&self, class: &Class, unit: Unit) -> Vec<Availability> {
        let holdings = |rooms: &[Vec<(usize, Room)>; 2]| {
            [Bound::Least, Bound::Most].map(|bound| {
                let rooms = rooms[bound as usize].iter();
                rooms
                    .filter_map(|(index, room)| {
                        self.holding(&self.cluster.nodes[*index], room, bound, &class.rule, unit)
                    })
                    .collect::<Vec<_>>()
            })
        };
        let (empty, now) = (holdings(&self.empty), holdings(&self.now));
        let count = |holdings: &[Vec<Holding>; 2], size| {
            let copies = |bound: Bound| {
                holdings[bound as usize].iter().map(|holding| holding.copies(unit, size)).sum()
            };
            Bound::agreed(copies).filter(|_| !self.partition.is_unlisted)
        };
        let headroom = |holdings: &[Vec<Holding>; 2]| {
            Bound::agreed(|bound| headroom(&holdings[bound as usize], unit)).unwrap_or_default()
        };
        let (no_starve, no_starve_now, select) = (headroom(&empty), headroom(&now), self.select(&class.rule));
        let row = |size: &u64| Availability {
            pool: self.partition.name.clone(),
            class: class.name.clone(),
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

    fn holding(
        &self,
        node: &Node,
        room: &Room,
        bound: Bound,
        rule: &ClassRule,
        unit: Unit,
    ) -> Option<Holding> {
        let has_all = rule.is_any() || node.features.iter().any(|feature| rule.features.contains(feature));
        let is_member = |kind: &Kind| {
            // A node whose GPUs have no type is known by its features alone.
            let models = kind.model.as_ref().map_or(&node.features[..], std::slice::from_ref);
            kind.is_gpu() && (has_all || models.iter().any(|model| rule.models.contains(model)))
        };
        let units = match unit {
            Unit::Gpu => node.count(room, is_member),
            _ if has_all && !node.has_gpu() => room[Room::CPUS],
            _ => 0,
        };
        let Allocation { grain, counts_memory, .. } = self.partition.allocation;
        let all_cpus = node.total(bound)[Room::CPUS];
        let step = match grain {
            Grain::Thread => 1,
            Grain::Core => node.threads,
            Grain::Socket => all_cpus / node.sockets,
            Grain::Node => all_cpus,
        };
        let (cpus, memory) = (room[Room::CPUS], room[Room::MEMORY]);
        let has_memory = memory > 0 || !counts_memory;
        (units > 0).then(|| Holding {
            units,
            gpus: node.count(room, Kind::is_gpu),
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

impl Holding {
    fn copies(&self, unit: Unit, size: u64) -> u64 {
        match unit {
            _ if !self.has_memory => 0,
            Unit::Gpu => (self.units / size).min(self.cpus / self.step),
            _ => self.cpus / size.next_multiple_of(self.step),
        }
    }
}

/// The tightest node decides, of those that can take a job at all.
fn headroom(holdings: &[Holding], unit: Unit) -> Headroom {
    let least = |share: fn(&Holding) -> u64| {
        holdings.iter().filter(|holding| holding.copies(unit, 1) > 0).map(share).min()
    };
    match unit {
        Unit::Gpu => Headroom {
            cpus_per_gpu: least(|holding| (holding.cpus / holding.gpus / holding.step).max(1) * holding.step),
            memory_mib_per_gpu: least(|holding| holding.memory / holding.gpus),
            memory_mib_per_cpu: None,
        },
        _ => Headroom {
            memory_mib_per_cpu: least(|holding| holding.memory / holding.cpus),
            ..Headroom::default()
        },
    }
}
