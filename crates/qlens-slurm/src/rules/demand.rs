//! A shape with one partition's defaults filled in, and what it takes of a node.

use qlens_model::{Device, Error, Memory, Per, Shape, Totals};

use super::constraint::Constraint;
use super::locality::Locality;
use crate::cluster::{Cluster, Grain, Gres, Node, Partition, Room, SelectType};
use crate::hostlist;
use crate::tres::Tres;
use crate::wording::Resource;

/// A job is a number of units to spread over nodes: its GPUs if it gives a total, else its tasks.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Demand {
    pub nodes: (u64, u64),
    pub units: u64,
    pub units_per_node: (u64, u64),
    /// How many more nodes it takes where they are free, each as it takes the others.
    pub spare_nodes: u64,
    /// Set if the units are GPUs.
    tasks_for_gpus: Option<Tasks>,
    cpus_per_task: u64,
    cpus_per_gpu: Option<u64>,
    min_cpus: u64,
    threads_per_core: Option<u64>,
    /// Typed ones first, so that an untyped request does not take what they need.
    pub devices: Vec<Device>,
    /// `None` where the site's default is unknown.
    memory: Option<Memory>,
    max_memory_per_cpu: Option<u64>,
    select_type: SelectType,
    pub constraint: Constraint,
    pub locality: Option<Locality>,
    sockets: u64,
    pub required: Vec<usize>,
    /// Sorted.
    excluded: Vec<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Tasks {
    PerNode(u64),
    InAll(u64),
}

/// A resource that a node has too little of.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Lack {
    pub resource: Resource,
    pub needed: u64,
    pub found: u64,
}

pub(super) fn power_of_two_below(number: u64) -> u64 {
    number.checked_ilog2().map_or(0, |power| 1 << power)
}

impl Demand {
    pub(super) fn new(cluster: &Cluster, partition: &Partition, shape: &Shape) -> Result<Self, Error> {
        let mut required = named_nodes(cluster, shape.required_nodes.as_deref())?;
        let mut excluded =
            shape.excluded_nodes.as_deref().map(|list| cluster.nodes_in(list)).unwrap_or_default();
        // From 23.02, a list that is longer than the node count names the nodes to choose from.
        if shape.nodes.is_some_and(|(_, most)| most < required.len() as u64)
            && !cluster.is_older_than((23, 2))
        {
            let named = std::mem::take(&mut required);
            excluded.extend(partition.nodes.iter().filter(|node| named.binary_search(node).is_err()));
        }
        excluded.sort_unstable();
        let has_gpus = shape.devices.iter().any(Device::is_gpu);
        let policy = partition.memory;
        let mut select_type = partition.select_type;
        if shape.exclusive {
            select_type.grain = Grain::Node;
        }
        // With no default set, a job gets all of a node's memory.
        let site_default =
            policy.default.or(policy.max).or(cluster.config.as_ref().map(|_| Memory::PerNode(0)));
        let mut demand = Self {
            nodes: (1, 1),
            units: 1,
            units_per_node: (1, 1),
            spare_nodes: 0,
            tasks_for_gpus: None,
            cpus_per_task: shape.cpus_per_task.unwrap_or(1),
            cpus_per_gpu: shape
                .cpus_per_gpu
                .or(policy.default_cpus_per_gpu.filter(|_| shape.cpus_per_task.is_none())),
            min_cpus: shape.min_cpus_per_node.unwrap_or(1),
            threads_per_core: shape.threads_per_core,
            devices: shape.devices.clone(),
            memory: shape
                .memory
                .or(policy.default_per_gpu.filter(|_| has_gpus).map(Memory::PerGpu))
                .or(site_default),
            max_memory_per_cpu: if let Some(Memory::PerCpu(most)) = policy.max { Some(most) } else { None },
            select_type,
            constraint: shape.constraint.as_deref().map(Constraint::parse).transpose()?.unwrap_or_default(),
            locality: Locality::new(cluster, shape),
            sockets: shape.sockets_per_node.unwrap_or(1),
            required,
            excluded,
        };
        demand.devices.sort_by_key(|device| device.model.is_none());
        demand.spread(shape, partition);
        Ok(demand)
    }

    /// Divides the shape's totals into units, and bounds how many a node takes.
    fn spread(&mut self, shape: &Shape, partition: &Partition) {
        let [in_all, per_node, per_task] = [Per::Job, Per::Node, Per::Task].map(|per| shape.gpus_per(per));
        let Totals { nodes, most_nodes, tasks, tasks_per_node, .. } = shape.totals();
        let counted = self.constraint.counts.iter().map(|(_, count)| count).sum();
        let least = nodes.max(self.required.len() as u64).max(counted);
        let most = most_nodes.min(partition.max_nodes.unwrap_or(u64::MAX)).max(least);

        let totals = self.devices.iter().filter(|device| device.per == Per::Job).count();
        let mut most_per_node = u64::MAX;
        match in_all {
            Some(gpus) if totals == 1 && per_node.is_none() && per_task.is_none() => {
                self.units = gpus;
                self.tasks_for_gpus =
                    Some(tasks.map_or(Tasks::PerNode(tasks_per_node.unwrap_or(1)), Tasks::InAll));
                self.nodes = (least, most.min(tasks.unwrap_or(u64::MAX)));
            }
            _ => {
                if per_node.or(per_task).is_some() {
                    self.devices.retain(|device| !(device.is_gpu() && device.per == Per::Job));
                }
                self.units = tasks.unwrap_or(least.saturating_mul(tasks_per_node.unwrap_or(1))).max(least);
                self.nodes = (least, if tasks.is_some() { most } else { least });
                most_per_node = tasks_per_node.unwrap_or(u64::MAX);
                if tasks.is_none() && shape.nodes.is_some_and(|(_, most)| most < u64::MAX) {
                    self.spare_nodes = most - least;
                }
            }
        }
        self.nodes.1 = self.nodes.1.min(self.units).max(least);
        let most_per_node = most_per_node.min(self.units.saturating_sub(least - 1));
        let elsewhere = most_per_node.saturating_mul(self.nodes.1 - 1);
        self.units_per_node = (self.units.saturating_sub(elsewhere).max(1), most_per_node);
    }

    /// One that fits wherever and whenever this one does. What `shape` leaves to a default is the same
    /// for all jobs, and stays.
    pub(super) fn rounded_down(&self, shape: &Shape) -> Self {
        let memory = shape.memory.map(|memory| match memory {
            Memory::PerNode(size) => Memory::PerNode(power_of_two_below(size)),
            Memory::PerCpu(size) => Memory::PerCpu(power_of_two_below(size)),
            Memory::PerGpu(size) => Memory::PerGpu(power_of_two_below(size)),
        });
        Self {
            cpus_per_task: power_of_two_below(self.cpus_per_task),
            min_cpus: power_of_two_below(self.min_cpus),
            memory: memory.or(self.memory),
            locality: None,
            excluded: Vec::new(),
            ..self.clone()
        }
    }

    /// In the order in which a node is tested for them.
    pub(super) fn resources(&self) -> impl Iterator<Item = Resource> {
        self.devices.iter().cloned().map(Resource::Device).chain([Resource::Cpus, Resource::Memory])
    }

    /// The same on any nodes, wherever they are in the network.
    pub(super) fn anywhere(&self) -> Self {
        Self { locality: None, ..self.clone() }
    }

    pub(super) fn memory(&self) -> Option<Memory> {
        self.memory
    }

    /// Whether `--mincpus` asks for more than the tasks need, on each of several nodes.
    pub(super) fn has_loose_cpus(&self) -> bool {
        let needed = self.tasks(self.units_per_node.0).saturating_mul(self.cpus_per_task);
        self.nodes.0 > 1 && self.min_cpus > needed && !self.is_whole_node()
    }

    pub(super) fn is_whole_node(&self) -> bool {
        self.select_type.grain == Grain::Node
    }

    /// Whether the job may use the node at all, whatever is on it.
    pub(super) fn accepts(&self, index: usize, node: &Node) -> bool {
        self.excluded.binary_search(&index).is_err()
            && node.sockets >= self.sockets
            && self.constraint.allows_any(&node.features)
    }

    fn tasks(&self, units: u64) -> u64 {
        match self.tasks_for_gpus {
            None => units,
            Some(Tasks::PerNode(tasks)) => tasks,
            Some(Tasks::InAll(tasks)) => tasks.saturating_mul(units).div_ceil(self.units),
        }
    }

    fn device_count(&self, device: &Device, units: u64) -> u64 {
        match device.per {
            Per::Job if self.tasks_for_gpus.is_some() => units,
            Per::Job => device.count.div_ceil(self.nodes.0),
            Per::Node => device.count,
            Per::Socket => device.count.saturating_mul(self.sockets),
            Per::Task => device.count.saturating_mul(self.tasks(units)),
        }
    }

    fn cpus_and_memory(&self, node: &Node, total: &Room, units: u64) -> (u64, u64) {
        let gpus = self.devices.iter().filter(|device| device.is_gpu());
        let gpus = gpus.fold(0_u64, |sum, device| sum.saturating_add(self.device_count(device, units)));
        let threads = self.threads_per_core.map_or(node.threads, |asked| asked.min(node.threads));
        let whole_cores = |cpus: u64| cpus.div_ceil(threads).saturating_mul(threads);
        let per_task = if self.select_type.one_task_per_core {
            whole_cores(self.cpus_per_task)
        } else {
            self.cpus_per_task
        };
        let by_gpu = self.cpus_per_gpu.map_or(0, |each| each.saturating_mul(gpus));
        let asked = self.tasks(units).saturating_mul(per_task).max(by_gpu).max(self.min_cpus);
        // Memory by the CPU is for every CPU that the job is given, asked for or not.
        let given = |asked: u64| match self.select_type.grain {
            Grain::Thread => asked,
            Grain::Core => whole_cores(asked),
            Grain::Socket => {
                let socket = (total[Room::CPUS] / node.sockets).max(1);
                asked.div_ceil(socket).saturating_mul(socket)
            }
            Grain::Node => asked.max(total[Room::CPUS] / node.threads * threads),
        };
        let memory = match self.memory {
            None => 1,
            Some(Memory::PerNode(0)) => total[Room::MEMORY],
            Some(Memory::PerNode(size)) => size,
            Some(Memory::PerCpu(size)) => size.saturating_mul(given(asked)),
            Some(Memory::PerGpu(size)) => size.saturating_mul(gpus),
        };
        // Past `MaxMemPerCPU`, Slurm adds CPUs to pay for the memory.
        let paying = self.max_memory_per_cpu.filter(|_| self.memory != Some(Memory::PerNode(0)));
        let cpus = given(asked.max(paying.map_or(0, |most| memory.div_ceil(most))));
        (
            if threads < node.threads { cpus.div_ceil(threads).saturating_mul(node.threads) } else { cpus },
            memory,
        )
    }

    /// What `units` take of a node. `lacking` hears of each shortfall, by its place among the resources,
    /// with what is needed and found, and says whether to go on.
    fn measure(
        &self,
        node: &Node,
        total: &Room,
        room: &Room,
        units: u64,
        mut lacking: impl FnMut(usize, u64, u64) -> bool,
    ) -> Option<Room> {
        let mut taken = room.emptied();
        let mut check = |resource, needed, found| found >= needed || lacking(resource, needed, found);
        for (index, device) in self.devices.iter().enumerate() {
            let wanted = self.device_count(device, units);
            let found = take_device(node, room, device, wanted, &mut taken);
            // Devices that belong to no socket need only be enough for one.
            let needed = if device.per == Per::Socket && !node.binds_devices { device.count } else { wanted };
            check(index, needed, found).then_some(())?;
        }
        let (cpus, memory) = self.cpus_and_memory(node, total, units);
        check(self.devices.len(), cpus, room[Room::CPUS]).then_some(())?;
        let counts_memory = self.select_type.counts_memory;
        check(self.devices.len() + 1, memory, if counts_memory { room } else { total }[Room::MEMORY])
            .then_some(())?;
        if self.is_whole_node() {
            taken.clone_from(room);
        }
        taken[Room::CPUS] = cpus;
        taken[Room::MEMORY] = if counts_memory { memory } else { 0 };
        Some(taken)
    }

    pub(super) fn take(&self, node: &Node, total: &Room, room: &Room, units: u64) -> Option<Room> {
        self.measure(node, total, room, units, |_, _, _| false)
    }

    /// All that keeps the least that the job can put on a node from fitting there.
    pub(super) fn lacks(&self, node: &Node, total: &Room, room: &Room) -> Vec<Lack> {
        let mut lacks = Vec::new();
        self.measure(node, total, room, self.units_per_node.0, |place, needed, found| {
            lacks.extend(self.resources().nth(place).map(|resource| Lack { resource, needed, found }));
            true
        });
        lacks
    }

    /// The most units that fit; 0 if the node is of no use to the job.
    pub(super) fn capacity(&self, node: &Node, total: &Room, room: &Room) -> u64 {
        let fits = |units| self.take(node, total, room, units).is_some();
        let (mut low, mut high) = self.units_per_node;
        if low > high || !fits(low) {
            return 0;
        }
        while low < high {
            let middle = low + (high - low).div_ceil(2);
            (low, high) = if fits(middle) { (middle, high) } else { (low, middle - 1) };
        }
        low
    }
}

/// Adds up to `needed` of the device to `taken`, and returns how many the node could give.
fn take_device(node: &Node, room: &Room, device: &Device, needed: u64, taken: &mut Room) -> u64 {
    let is_match =
        |kind: &Gres| kind.name == device.name && (device.model.is_none() || kind.model == device.model);
    let mut found = 0;
    for (slot, kind) in node.devices().filter(|(_, kind)| is_match(kind)) {
        let left = room[slot] - taken[slot];
        if kind.is_share() && left < needed {
            found = found.max(left);
            continue;
        }
        let gives = if kind.is_share() { needed } else { left.min(needed - found) };
        taken[slot] += if kind.is_consumed { gives } else { 0 };
        found += gives;
        if found >= needed {
            break;
        }
    }
    found
}

fn named_nodes(cluster: &Cluster, list: Option<&str>) -> Result<Vec<usize>, Error> {
    let names = hostlist::expand(list.unwrap_or_default()).map_err(Error::Usage)?;
    let mut indexes = Vec::new();
    for name in &names {
        indexes.push(
            *cluster
                .node_index
                .get(name)
                .ok_or_else(|| Error::Usage(format!("there is no node {name:?}")))?,
        );
    }
    indexes.sort_unstable();
    indexes.dedup();
    Ok(indexes)
}

/// What an allocation counts as against limits.
pub(super) fn charge(cluster: &Cluster, partition: &Partition, parts: &[(usize, Room)]) -> Tres {
    let mut tres = Tres::default();
    for (index, taken) in parts {
        tres.add("node", 1);
        tres.add("cpu", taken[Room::CPUS]);
        tres.add("mem", taken[Room::MEMORY]);
        for (slot, kind) in cluster.nodes[*index].devices().filter(|(slot, _)| taken[*slot] > 0) {
            tres.add_gres(&kind.name, kind.model.as_deref(), taken[slot]);
        }
    }
    let by_largest = cluster.config.as_ref().is_some_and(|config| config.bills_largest_resource);
    tres.add("billing", tres.billing(&partition.billing_weights, by_largest));
    tres
}
