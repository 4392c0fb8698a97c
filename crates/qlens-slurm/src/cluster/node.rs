use std::collections::{BTreeSet, HashMap};

use super::Cluster;
use super::bounds::InputLimit;
use super::gres::{self, Gres, GresUse};
use super::job::Phase;
use super::room::{Bound, Room};
use super::state::NodeState;
use crate::formats::Records;
use crate::formats::fields::NodeField as F;
use crate::formats::record::Record;
use crate::hostlist;
use crate::tres::Tres;
use crate::wording::Caveat;

#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub name: String,
    pub partitions: Vec<String>,
    pub state: NodeState,
    pub reason: Option<String>,
    /// Whose jobs have it to themselves, under `--exclusive=user`.
    pub owner: Option<String>,
    pub weight: u64,
    pub features: Vec<String>,
    pub sockets: u64,
    /// Its GRES name the sockets that they are near.
    pub binds_devices: bool,
    /// How many of its CPUs make a core.
    pub threads: u64,
    pub gres: Vec<Gres>,
    /// Less what is set aside for the system.
    total: [Room; 2],
    free: [Room; 2],
}

impl Node {
    pub(crate) fn total(&self, bound: Bound) -> &Room {
        &self.total[bound as usize]
    }

    /// What no job holds, whatever the node's state.
    pub(crate) fn unallocated(&self, bound: Bound) -> &Room {
        &self.free[bound as usize]
    }

    /// The same hardware with no job on it, in service unless `stays_out`.
    pub(super) fn vacated(&self, stays_out: bool) -> Self {
        let state = if stays_out { self.state.clone() } else { NodeState::parse("idle") };
        let reason = self.reason.clone().filter(|_| stays_out);
        Self { state, reason, owner: None, free: self.total.clone(), ..self.clone() }
    }

    pub(super) fn renamed(&self, name: String) -> Self {
        Self { name, ..self.clone() }
    }

    /// The fewest that can be in use.
    pub(crate) fn busy_cpus(&self) -> u64 {
        self.total(Bound::Most)[Room::CPUS] - self.unallocated(Bound::Most)[Room::CPUS]
    }

    pub(crate) fn has_gpu(&self) -> bool {
        self.gres.iter().any(Gres::is_gpu)
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.total[0] == self.total[1] && self.free[0] == self.free[1]
    }

    /// Each kind of device with its slot in a [`Room`].
    pub(crate) fn devices(&self) -> impl Iterator<Item = (usize, &Gres)> {
        (Room::DEVICES..).zip(&self.gres)
    }

    pub(crate) fn count(&self, room: &Room, is_wanted: impl Fn(&Gres) -> bool) -> u64 {
        self.devices()
            .filter(|(_, kind)| is_wanted(kind))
            .fold(0, |sum, (slot, _)| sum.saturating_add(room[slot]))
    }

    /// About how much memory its lists take.
    fn bytes(&self) -> u64 {
        let texts = self.features.iter().chain(&self.partitions).chain(&self.state.words);
        let texts = texts.chain(&self.reason).chain(&self.owner);
        let kinds = self.gres.iter().flat_map(|kind| kind.model.iter().chain([&kind.name]));
        texts.chain(kinds).map(|text| (size_of::<String>() + text.len()) as u64).sum()
    }

    /// `peers` is how many nodes the record stands for.
    fn new(record: &Record<F>, name: &str, peers: u64, by_jobs: Option<&Tres>) -> Self {
        let state = NodeState::parse(&format!("{},{}", record.raw(F::State), record.raw(F::StateFlags)));
        let [least, most] =
            [Bound::Least, Bound::Most].map(|bound| rooms(record, &state, peers, by_jobs, bound));
        let threads = record.positive(F::MostThreads).or(record.positive(F::Threads)).unwrap_or(1);
        // Where `CPUs` is configured as the number of cores, a CPU is a core.
        let cores =
            record.positive(F::Sockets).zip(record.positive(F::Cores)).map(|(sockets, each)| sockets * each);
        let counts_cores = cores.zip(record.count(F::Cpus)).is_some_and(|(cores, cpus)| cpus <= cores);
        Self {
            name: name.to_owned(),
            partitions: record.list(F::Partitions),
            reason: record.string(F::Reason),
            owner: record.name(F::Owner),
            weight: record.count(F::Weight).unwrap_or(1),
            features: record.list(F::Features),
            sockets: record.positive(F::Sockets).unwrap_or(1),
            binds_devices: record.raw(F::Gres).contains("(S:"),
            threads: if counts_cores { 1 } else { threads },
            state,
            gres: least.2,
            total: [least.0, most.0],
            free: [least.1, most.1],
        }
    }
}

/// The total, the free part and the kinds of device.
fn rooms(
    record: &Record<F>,
    state: &NodeState,
    peers: u64,
    by_jobs: Option<&Tres>,
    bound: Bound,
) -> (Room, Room, Vec<Gres>) {
    let size = |least, most| bound.pick(record.count(least), None).or(record.count(most)).unwrap_or(0);
    let configured = Tres::parse(record.raw(F::Tres));
    let system_cpus = record.get(F::SystemCpus).and_then(hostlist::count_in).unwrap_or(0);
    let cpus =
        record.positive(F::EffectiveCpus).or(configured.get("cpu").map(|cpus| cpus.min(u32::MAX.into())));
    let cpus = cpus.unwrap_or(size(F::LeastCpus, F::Cpus).saturating_sub(system_cpus));
    let memory = size(F::LeastMemory, F::Memory).saturating_sub(record.count(F::SystemMemory).unwrap_or(0));

    // A row of several nodes gives the sum of their busy CPUs, and the memory of just one.
    let used_cpus = record.count(F::UsedCpus);
    let is_idle = used_cpus == Some(0);
    let (used_cpus, used_memory) = match used_cpus {
        Some(used) if peers == 1 => (used, record.count(F::UsedMemory).unwrap_or(bound.pick(memory, 0))),
        Some(0) => (0, 0),
        _ if state.has("allocated") => (cpus, bound.pick(memory, 0)),
        used => bound.pick((used.unwrap_or(cpus), memory), (1, 0)),
    };

    let mut allocated = Tres::parse(record.raw(F::UsedTres));
    // The listed jobs tell the node's whole use only if they account for all its busy CPUs.
    if let Some(by_jobs) = by_jobs.filter(|by_jobs| by_jobs.get("cpu") == Some(used_cpus)) {
        for name in ["gres/shard", "gres/mps"] {
            if let (None, Some(amount)) = (allocated.get(name), by_jobs.get(name)) {
                allocated.add(name, amount);
            }
        }
    }
    let used = match record.get(F::UsedGres) {
        Some(text) => GresUse::Listed(text, &allocated),
        None if is_idle || configured.gpus().is_some() => GresUse::Tracked(&allocated),
        None => GresUse::Unknown,
    };
    let counts = gres::counts(record.get(F::Gres).unwrap_or_default(), &used, bound);
    let free = [cpus.saturating_sub(used_cpus), memory.saturating_sub(used_memory)];
    (
        Room([cpus, memory].into_iter().chain(counts.iter().map(|count| count.total)).collect()),
        Room(free.into_iter().chain(counts.iter().map(|count| count.free)).collect()),
        counts.into_iter().map(|count| count.kind).collect(),
    )
}

impl Cluster {
    /// A node is listed once for each of its partitions by `sinfo`, and is counted once here.
    pub(super) fn add_nodes(&mut self, records: &Records) -> Result<(), String> {
        self.has_nodes = records.nodes.is_some();
        let (mut bytes, by_jobs) = (0, self.gpu_shares_of_jobs());
        for record in records.nodes.iter().flatten() {
            let names = hostlist::expand(record.raw(F::Name))?;
            // `sinfo` gives a partition with no nodes a row too.
            if names.is_empty() && !record.has(F::LeastCpus) {
                return Err("a node has no name".into());
            }
            for name in &names {
                let mut node = Node::new(record, name, names.len() as u64, by_jobs.get(name));
                bytes += node.bytes();
                InputLimit::NODE_BYTES.check(bytes)?;
                InputLimit::NODES.check(self.nodes.len() as u64)?;
                InputLimit::CPUS.check(node.total.iter().fold(0, |most, room| most.max(room[Room::CPUS])))?;
                let Some(known) = self.node_index.get(name).map(|index| &mut self.nodes[*index]) else {
                    self.node_index.insert(name.clone(), self.nodes.len());
                    self.nodes.push(node);
                    continue;
                };
                if node.is_exact() && !known.is_exact() {
                    std::mem::swap(known, &mut node);
                }
                node.partitions.retain(|partition| !known.partitions.contains(partition));
                known.partitions.extend(node.partitions);
            }
        }
        self.nodes.sort_by_key(|node| node.weight);
        self.node_index =
            self.nodes.iter().enumerate().map(|(index, node)| (node.name.clone(), index)).collect();

        let unknown: BTreeSet<String> =
            self.nodes.iter().flat_map(|node| node.state.unknown.clone()).collect();
        self.caveats.extend((!unknown.is_empty()).then(|| Caveat::NodeStates(Vec::from_iter(unknown))));
        let inexact = self.inexact_among(0..self.nodes.len());
        self.is_exact = inexact.is_empty();
        self.caveats.extend((!self.is_exact).then_some(Caveat::InexactNodes(inexact)));
        Ok(())
    }

    /// The names of those whose room is in doubt.
    pub(crate) fn inexact_among(&self, nodes: impl IntoIterator<Item = usize>) -> Vec<String> {
        let nodes = nodes.into_iter().map(|index| &self.nodes[index]);
        nodes.filter(|node| !node.is_exact()).map(|node| node.name.clone()).collect()
    }

    /// By node, the CPUs, shards and MPS that its jobs hold. Slurm 22.05 says only which GPUs it has lent.
    fn gpu_shares_of_jobs(&self) -> HashMap<String, Tres> {
        let running = || self.jobs.iter().filter(|job| job.phase == Phase::Running);
        let mut by_node: HashMap<String, Tres> = HashMap::new();
        if running().any(|job| job.request.gpu_share().is_some()) {
            for job in running() {
                let names = hostlist::expand(&job.nodes).unwrap_or_default();
                for name in &names {
                    let (held, nodes) = (by_node.entry(name.clone()).or_default(), names.len() as u64);
                    held.add("cpu", job.request.tres.get("cpu").unwrap_or(0) / nodes);
                    if let Some(share) = job.request.gpu_share() {
                        held.add(
                            &format!("gres/{}", share.name),
                            job.request.shape.totals().of(share) / nodes,
                        );
                    }
                }
            }
        }
        by_node
    }
}
