use jiff::SignedDuration;
use qlens_model::Topic::{Capacity, Fit, Plan};
use qlens_model::{Memory, words};

use super::bounds::Limit;
use super::config::Grain;
use super::{Allocation, Cluster, Phase, Qos, Tres};
use crate::formats::Records;
use crate::formats::fields::PartitionField as F;
use crate::formats::record::Record;
use crate::hostlist;

/// In JSON before 23.11, this bit marks a size as per CPU and not per node.
const PER_CPU_FLAG: u64 = 1 << 63;
/// The bit of a partition's `shares` that stands for `OverSubscribe=FORCE`.
const FORCE_FLAG: u64 = 0x8000;

#[derive(Debug, Clone, Default)]
pub(crate) struct Partition {
    pub name: String,
    /// `None` while it is up; else `DOWN`, `DRAIN` or `INACTIVE`.
    pub closed: Option<String>,
    /// Indexes, in Slurm's order of preference.
    pub nodes: Vec<usize>,
    /// It has nodes, but none of them is listed.
    pub is_unlisted: bool,
    pub tier: u64,
    pub groups: Access,
    pub accounts: Access,
    pub qos_access: Access,
    pub qos: Option<String>,
    pub root_only: bool,
    pub needs_reservation: bool,
    pub oversubscribes: bool,
    /// No two users' jobs share one of its nodes.
    pub keeps_users_apart: bool,
    pub allocation: Allocation,
    pub default_time: Option<SignedDuration>,
    pub max_time: Option<SignedDuration>,
    pub min_nodes: u64,
    pub max_nodes: Option<u64>,
    pub max_cpus_per_node: Option<u64>,
    pub billing_weights: String,
    pub memory: MemoryPolicy,
}

/// A pair of `Allow` and `Deny` lists. Slurm ignores the second if the first is set.
#[derive(Debug, Clone, Default)]
pub(crate) struct Access {
    pub allowed: Vec<String>,
    denied: Vec<String>,
}

impl Access {
    fn new(mut allowed: Vec<String>, denied: Vec<String>) -> Self {
        allowed.retain(|name| name != "ALL");
        Self { allowed, denied }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.allowed.is_empty() && self.denied.is_empty()
    }

    /// Whether someone who goes by all of these names gets in.
    pub(crate) fn admits<S: AsRef<str>>(&self, names: &[S]) -> bool {
        let any_in = |list: &[String]| {
            names.iter().any(|name| list.iter().any(|item| item.eq_ignore_ascii_case(name.as_ref())))
        };
        if self.allowed.is_empty() { !any_in(&self.denied) } else { any_in(&self.allowed) }
    }
}

/// Defaults and maxima of memory in MiB, with the defaults that go by GPU.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct MemoryPolicy {
    pub default: Option<Memory>,
    pub max: Option<Memory>,
    pub default_per_gpu: Option<u64>,
    pub default_cpus_per_gpu: Option<u64>,
}

impl MemoryPolicy {
    pub(super) fn new(
        [default_cpu, default_node, max_cpu, max_node]: [Option<u64>; 4],
        job_defaults: &str,
    ) -> Self {
        let either =
            |cpu: Option<u64>, node: Option<u64>| cpu.map(Memory::PerCpu).or(node.map(Memory::PerNode));
        let by_gpu = Tres::parse(job_defaults);
        Self {
            default: either(default_cpu, default_node),
            max: either(max_cpu, max_node),
            default_per_gpu: by_gpu.get("DefMemPerGPU"),
            default_cpus_per_gpu: by_gpu.get("DefCpuPerGPU"),
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            default: self.default.or(other.default),
            max: self.max.or(other.max),
            default_per_gpu: self.default_per_gpu.or(other.default_per_gpu),
            default_cpus_per_gpu: self.default_cpus_per_gpu.or(other.default_cpus_per_gpu),
        }
    }
}

fn flagged_memory(record: &Record<F>, field: F) -> Option<Memory> {
    // Some releases print the flagged number as signed.
    let bits = record.get(field)?.parse::<i128>().ok()? as u64;
    let size = u64::from(u32::try_from(bits & !PER_CPU_FLAG).ok().filter(|size| *size > 0)?);
    Some(if bits & PER_CPU_FLAG == 0 { Memory::PerNode(size) } else { Memory::PerCpu(size) })
}

impl Cluster {
    pub(super) fn add_partitions(&mut self, records: &Records) -> Result<(), String> {
        let mut unlisted = std::collections::BTreeSet::new();
        for record in records.partitions.iter().flatten() {
            let name = record.get(F::Name).ok_or("a partition has no name")?;
            if self.partition(name).is_some() {
                continue;
            }
            let mut partition = self.described(name, record);
            let members =
                hostlist::expand(record.get(F::Nodes).filter(|list| *list != "ALL").unwrap_or_default())?;
            partition.is_unlisted = !members.is_empty();
            for member in members {
                match self.node_index.get(&member).map(|index| &mut self.nodes[*index]) {
                    Some(node) if node.partitions.contains(&partition.name) => {}
                    Some(node) => node.partitions.push(partition.name.clone()),
                    None => drop(unlisted.insert(member)),
                }
            }
            Limit::NODES.check(unlisted.len() as u64)?;
            self.partitions.push(partition);
        }
        if self.has_nodes && !unlisted.is_empty() {
            let text = format!(
                "Partitions name {} that the reply omits (Slurm hides powered-down cloud nodes before 23.02), \
                 so counts leave out {}.",
                words::count(unlisted.len() as u64, "node"),
                hostlist::fold(unlisted.iter().take(200).map(String::as_str)),
            );
            self.note(&[Capacity, Fit, Plan], text);
        }
        Ok(())
    }

    /// Adds those that only a node or a job names, and gives each partition its nodes.
    pub(super) fn add_undescribed_partitions(&mut self, with_past: bool) -> Result<(), String> {
        let on_nodes = self.nodes.iter().flat_map(|node| &node.partitions);
        let jobs = self.jobs.iter().filter(|job| with_past || job.phase != Phase::Ended);
        let mut names: Vec<&String> = on_nodes.chain(jobs.flat_map(|job| &job.partitions)).collect();
        names.sort_unstable();
        names.dedup();
        Limit::PARTITIONS.check(names.len() as u64)?;
        let missing = names.into_iter().filter(|name| self.partition(name).is_none());
        let missing: Vec<Partition> =
            missing.map(|name| Partition { is_unlisted: true, ..self.bare(name) }).collect();
        self.partitions.extend(missing);
        for partition in &mut self.partitions {
            let members =
                self.nodes.iter().enumerate().filter(|(_, node)| node.partitions.contains(&partition.name));
            partition.nodes = members.map(|(index, _)| index).collect();
            partition.is_unlisted &= partition.nodes.is_empty();
            partition.is_unlisted |= !self.has_nodes;
        }
        Ok(())
    }

    fn bare(&self, name: &str) -> Partition {
        Partition {
            name: name.to_owned(),
            tier: 1,
            allocation: self.config.as_ref().map(|config| config.allocation).unwrap_or_default(),
            memory: self.config.as_ref().map(|config| config.memory).unwrap_or_default(),
            ..Partition::default()
        }
    }

    fn described(&self, name: &str, record: &Record<F>) -> Partition {
        let bare = self.bare(name);
        let mut allocation = Allocation::parse(record.raw(F::Select)).unwrap_or(bare.allocation);
        let shares = record.count(F::Shares);
        // From 26.05 `shares` is 0 for any partition, and `Exclusive` says what 0 meant.
        let has_no_shares = shares == Some(0) && !record.has(F::Exclusive);
        if has_no_shares || record.lists(F::OverSubscribe, "EXCLUSIVE") || record.lists(F::Exclusive, "NODE")
        {
            allocation.grain = Grain::Node;
        }
        let forced_rows =
            record.raw(F::OverSubscribe).strip_prefix("FORCE:").and_then(|rows| rows.parse().ok());
        let sizes = [F::DefaultCpuMemory, F::DefaultNodeMemory, F::MaxCpuMemory, F::MaxNodeMemory];
        let flagged = MemoryPolicy {
            default: flagged_memory(record, F::DefaultFlaggedMemory),
            max: flagged_memory(record, F::MaxFlaggedMemory),
            ..MemoryPolicy::default()
        };
        let memory = MemoryPolicy::new(sizes.map(|field| record.positive(field)), record.raw(F::JobDefaults));
        Partition {
            closed: record.string(F::State).filter(|state| !state.eq_ignore_ascii_case("UP")),
            tier: record.count(F::Tier).unwrap_or(1),
            groups: Access::new(record.list(F::AllowGroups), Vec::new()),
            accounts: Access::new(record.list(F::AllowAccounts), record.list(F::DenyAccounts)),
            qos_access: Access::new(record.list(F::AllowQos), record.list(F::DenyQos)),
            qos: record.string(F::Qos),
            root_only: record.is_yes(F::RootOnly) || record.lists(F::Flags, "root_only"),
            needs_reservation: record.is_yes(F::NeedsReservation)
                || record.lists(F::Flags, "reservation_required"),
            oversubscribes: forced_rows.or(shares.and_then(|shares| shares.checked_sub(FORCE_FLAG)))
                > Some(1),
            keeps_users_apart: record.is_yes(F::ExclusiveUser)
                || record.lists(F::Exclusive, "USER")
                || record.lists(F::Flags, "exclusive_user"),
            allocation,
            default_time: record.time_limit(F::DefaultTime),
            max_time: record.time_limit(F::MaxTime),
            min_nodes: record.count(F::MinNodes).unwrap_or(0),
            max_nodes: record.count(F::MaxNodes),
            max_cpus_per_node: record.positive(F::MaxCpusPerNode),
            billing_weights: record.string(F::BillingWeights).unwrap_or_default(),
            memory: memory.or(flagged).or(bare.memory),
            ..bare
        }
    }
}

impl Partition {
    /// `MaxTime`, unless the job's QOS lifts it.
    pub(crate) fn longest_under(&self, qos: Option<&Qos>) -> Option<SignedDuration> {
        self.max_time.filter(|_| !qos.is_some_and(|qos| qos.lifts_partition_time))
    }

    /// `MaxNodes`, unless the job's QOS lifts it.
    pub(crate) fn widest_under(&self, qos: Option<&Qos>) -> Option<u64> {
        self.max_nodes.filter(|_| !qos.is_some_and(|qos| qos.lifts_partition_nodes))
    }

    /// A partition that is draining takes no new job, but still starts those that it has.
    pub(crate) fn starts_jobs(&self) -> bool {
        self.closed.as_ref().is_none_or(|state| state.eq_ignore_ascii_case("DRAIN"))
    }
}
