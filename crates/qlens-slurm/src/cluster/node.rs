use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};

use qlens_model::Topic::{Capacity, Fit, Plan};
use qlens_model::words;
use smallvec::SmallVec;

use super::bounds::Limit;
use super::gres::{self, Kind, Use};
use super::state::State;
use super::{Cluster, Tres};
use crate::formats::Records;
use crate::formats::fields::NodeField as F;
use crate::formats::record::Record;
use crate::hostlist;

/// Some replies leave a node's room open to doubt. An answer is worked out for the least and the
/// most room that they allow, and is known only where the two agree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Bound {
    Least,
    Most,
}

impl Bound {
    pub(crate) fn pick<T>(self, least: T, most: T) -> T {
        if self == Self::Least { least } else { most }
    }

    pub(crate) fn agreed<T: PartialEq>(answer: impl Fn(Self) -> T) -> Option<T> {
        Some(answer(Self::Least)).filter(|least| *least == answer(Self::Most))
    }
}

/// Amounts on one node: CPUs, MiB of memory, then one for each of [`Node::kinds`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Room(pub SmallVec<[u64; 4]>);

impl Room {
    pub(crate) const CPUS: usize = 0;
    pub(crate) const MEMORY: usize = 1;
    pub(crate) const DEVICES: usize = 2;

    /// With no further slots, so that it bears on the CPUs alone.
    pub(crate) fn of_cpus(cpus: u64) -> Self {
        Self(SmallVec::from_elem(cpus, 1))
    }

    pub(crate) fn emptied(&self) -> Self {
        Self(SmallVec::from_elem(0, self.0.len()))
    }

    pub(crate) fn holds(&self, wanted: &Self) -> bool {
        self.0.iter().zip(&wanted.0).all(|(held, wanted)| held >= wanted)
    }

    pub(crate) fn remove(&mut self, taken: &Self) {
        self.0.iter_mut().zip(&taken.0).for_each(|(left, taken)| *left = left.saturating_sub(*taken));
    }
}

impl Index<usize> for Room {
    type Output = u64;

    fn index(&self, slot: usize) -> &u64 {
        &self.0[slot]
    }
}

impl IndexMut<usize> for Room {
    fn index_mut(&mut self, slot: usize) -> &mut u64 {
        &mut self.0[slot]
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub name: String,
    pub partitions: Vec<String>,
    pub state: State,
    pub reason: Option<String>,
    /// Whose jobs have it to themselves, under `--exclusive=user`.
    pub owner: Option<String>,
    pub weight: u64,
    pub features: Vec<String>,
    pub sockets: u64,
    /// For each core.
    pub threads: u64,
    pub kinds: Vec<Kind>,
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

    /// The fewest that can be in use.
    pub(crate) fn busy_cpus(&self) -> u64 {
        self.total(Bound::Most)[Room::CPUS] - self.unallocated(Bound::Most)[Room::CPUS]
    }

    pub(crate) fn has_gpu(&self) -> bool {
        self.kinds.iter().any(Kind::is_gpu)
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.total[0] == self.total[1] && self.free[0] == self.free[1]
    }

    /// Each kind of device with its slot in a [`Room`].
    pub(crate) fn devices(&self) -> impl Iterator<Item = (usize, &Kind)> {
        (Room::DEVICES..).zip(&self.kinds)
    }

    pub(crate) fn count(&self, room: &Room, is_wanted: impl Fn(&Kind) -> bool) -> u64 {
        self.devices()
            .filter(|(_, kind)| is_wanted(kind))
            .fold(0, |sum, (slot, _)| sum.saturating_add(room[slot]))
    }

    /// About how much memory its lists take.
    fn bytes(&self) -> u64 {
        let texts = self.features.iter().chain(&self.partitions).chain(&self.state.words);
        let texts = texts.chain(&self.reason).chain(&self.owner);
        let kinds = self.kinds.iter().flat_map(|kind| kind.model.iter().chain([&kind.name]));
        texts.chain(kinds).map(|text| (size_of::<String>() + text.len()) as u64).sum()
    }

    /// `peers` is how many nodes the record stands for.
    fn new(record: &Record<F>, name: &str, peers: u64) -> Self {
        let state = State::parse(&format!("{},{}", record.raw(F::State), record.raw(F::StateFlags)));
        let [least, most] = [Bound::Least, Bound::Most].map(|bound| rooms(record, &state, peers, bound));
        let threads = record.positive(F::Threads).unwrap_or(1);
        Self {
            name: name.to_owned(),
            partitions: record.list(F::Partitions),
            reason: record.string(F::Reason),
            owner: record.name(F::Owner),
            weight: record.count(F::Weight).unwrap_or(1),
            features: record.list(F::Features),
            sockets: record.positive(F::Sockets).unwrap_or(1),
            threads: record.positive(F::MostThreads).unwrap_or(threads),
            state,
            kinds: least.2,
            total: [least.0, most.0],
            free: [least.1, most.1],
        }
    }
}

/// The total, the free part and the kinds of device.
fn rooms(record: &Record<F>, state: &State, peers: u64, bound: Bound) -> (Room, Room, Vec<Kind>) {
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

    let allocated = Tres::parse(record.raw(F::UsedTres));
    let used = match record.get(F::UsedGres) {
        Some(text) => Use::Listed(text, &allocated),
        None if is_idle || configured.gpus().is_some() => Use::Tracked(&allocated),
        None => Use::Unknown,
    };
    let stock = gres::stock(record.get(F::Gres).unwrap_or_default(), &used, bound);
    let free = [cpus.saturating_sub(used_cpus), memory.saturating_sub(used_memory)];
    (
        Room([cpus, memory].into_iter().chain(stock.iter().map(|stocked| stocked.total)).collect()),
        Room(free.into_iter().chain(stock.iter().map(|stocked| stocked.free)).collect()),
        stock.into_iter().map(|stocked| stocked.kind).collect(),
    )
}

impl Cluster {
    /// A node is listed once for each of its partitions by `sinfo`, and is counted once here.
    pub(super) fn add_nodes(&mut self, records: &Records) -> Result<(), String> {
        self.has_nodes = records.nodes.is_some();
        let mut bytes = 0;
        for record in records.nodes.iter().flatten() {
            let names = hostlist::expand(record.raw(F::Name))?;
            // `sinfo` gives a partition with no nodes a row too.
            if names.is_empty() && !record.has(F::LeastCpus) {
                return Err("a node has no name".into());
            }
            for name in &names {
                let mut node = Node::new(record, name, names.len() as u64);
                bytes += node.bytes();
                Limit::NODE_BYTES.check(bytes)?;
                Limit::NODES.check(self.nodes.len() as u64)?;
                Limit::CPUS.check(node.total.iter().fold(0, |most, room| most.max(room[Room::CPUS])))?;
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
        self.note_unknown_states(
            &[Capacity, Fit, Plan],
            "node",
            &unknown,
            "such nodes count as out of service",
        );
        let inexact = self.nodes.iter().filter(|node| !node.is_exact()).count() as u64;
        if inexact > 0 {
            let text = format!(
                "The reply merges or omits the use of {}, so what depends on it is unknown. \
                 `sinfo -N --json` and `scontrol -d show node` give each node whole.",
                words::count(inexact, "node")
            );
            self.note(&[Capacity, Fit, Plan], text);
        }
        Ok(())
    }
}
