use jiff::SignedDuration;
use qlens_model::Memory;

use super::Cluster;
use super::bounds::InputLimit;
use super::config::{Grain, MemoryPolicy, SelectType};
use super::job::Phase;
use super::limits::Qos;
use crate::formats::Records;
use crate::formats::fields::PartitionField as F;
use crate::formats::record::Record;
use crate::hostlist;
use crate::preempt_mode::PreemptMode;
use crate::tres::Tres;
use crate::wording::Caveat;

/// In JSON before 23.11, this bit marks a size as per CPU and not per node.
const PER_CPU_FLAG: u64 = 1 << 63;
/// The bit of a partition's `shares` that stands for `OverSubscribe=FORCE`.
const FORCE_FLAG: u64 = 0x8000;

#[derive(Debug, Clone, Default)]
pub(crate) struct Partition {
    /// Its place among the cluster's.
    pub index: usize,
    pub name: String,
    /// `None` while it is up; else `DOWN`, `DRAIN` or `INACTIVE`.
    pub closed: Option<String>,
    /// Indexes, in Slurm's order of preference.
    pub nodes: Vec<usize>,
    /// It has nodes, but none of them is listed.
    pub is_unlisted: bool,
    pub tier: u64,
    pub job_factor: u64,
    /// All that its nodes have.
    pub tres: Tres,
    pub preempt_mode: Option<PreemptMode>,
    pub grace_s: i64,
    pub groups: AccessList,
    pub accounts: AccessList,
    pub qos_access: AccessList,
    pub qos: Option<String>,
    pub root_only: bool,
    pub needs_reservation: bool,
    pub oversubscribes: bool,
    /// No two users' jobs share one of its nodes.
    pub keeps_users_apart: bool,
    pub select_type: SelectType,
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
pub(crate) struct AccessList {
    pub allowed: Vec<String>,
    denied: Vec<String>,
}

impl AccessList {
    fn new(mut allowed: Vec<String>, denied: Vec<String>) -> Self {
        allowed.retain(|name| !name.eq_ignore_ascii_case("ALL"));
        Self { allowed, denied }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.allowed.is_empty() && self.denied.is_empty()
    }

    /// Whether someone who goes by all of these names gets in.
    pub(crate) fn admits<S: AsRef<str>>(&self, names: &[S]) -> bool {
        let any_in = |list: &[String]| names.iter().any(|name| list.iter().any(|item| item == name.as_ref()));
        if self.allowed.is_empty() { !any_in(&self.denied) } else { any_in(&self.allowed) }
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
            InputLimit::NODES.check(unlisted.len() as u64)?;
            self.partitions.push(partition);
        }
        if self.has_nodes && !unlisted.is_empty() {
            self.caveats.push(Caveat::UnlistedNodes(Vec::from_iter(unlisted)));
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
        InputLimit::PARTITIONS.check(names.len() as u64)?;
        let missing = names.into_iter().filter(|name| self.partition(name).is_none());
        let missing: Vec<Partition> =
            missing.map(|name| Partition { is_unlisted: true, ..self.bare(name) }).collect();
        self.partitions.extend(missing);
        self.find_members();
        Ok(())
    }

    pub(super) fn find_members(&mut self) {
        for (index, partition) in self.partitions.iter_mut().enumerate() {
            partition.index = index;
            let members =
                self.nodes.iter().enumerate().filter(|(_, node)| node.partitions.contains(&partition.name));
            partition.nodes = members.map(|(index, _)| index).collect();
            partition.is_unlisted &= partition.nodes.is_empty();
            partition.is_unlisted |= !self.has_nodes;
        }
    }

    fn bare(&self, name: &str) -> Partition {
        Partition {
            name: name.to_owned(),
            tier: 1,
            select_type: self.config.as_ref().map(|config| config.select_type).unwrap_or_default(),
            memory: self.config.as_ref().map(|config| config.memory).unwrap_or_default(),
            ..Partition::default()
        }
    }

    fn described(&self, name: &str, record: &Record<F>) -> Partition {
        let lower = |field| Vec::from_iter(record.list(field).iter().map(|name| name.to_lowercase()));
        // 22.05 compares the list as it is written with the account, which is in lower case.
        let accounts = |field| if self.is_older_than((23, 2)) { record.list(field) } else { lower(field) };
        let bare = self.bare(name);
        let mut select_type = SelectType::parse(record.raw(F::Select)).unwrap_or(bare.select_type);
        let shares = record.count(F::Shares);
        // From 26.05 `shares` is 0 for any partition, and `Exclusive` says what 0 meant.
        let has_no_shares = shares == Some(0) && !record.has(F::Exclusive);
        if has_no_shares || record.lists(F::OverSubscribe, "EXCLUSIVE") || record.lists(F::Exclusive, "NODE")
        {
            select_type.grain = Grain::Node;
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
            job_factor: record.count(F::JobFactor).unwrap_or(1),
            tres: Tres::parse(record.raw(F::Tres)),
            preempt_mode: PreemptMode::parse(record.raw(F::PreemptMode)),
            grace_s: record.count(F::GraceTime).unwrap_or(0) as i64,
            groups: AccessList::new(record.list(F::AllowGroups), Vec::new()),
            accounts: AccessList::new(accounts(F::AllowAccounts), accounts(F::DenyAccounts)),
            qos_access: AccessList::new(lower(F::AllowQos), lower(F::DenyQos)),
            qos: record.get(F::Qos).map(str::to_lowercase),
            root_only: record.is_yes(F::RootOnly) || record.lists(F::Flags, "root_only"),
            needs_reservation: record.is_yes(F::NeedsReservation)
                || record.lists(F::Flags, "reservation_required"),
            oversubscribes: forced_rows.or(shares.and_then(|shares| shares.checked_sub(FORCE_FLAG)))
                > Some(1),
            keeps_users_apart: record.is_yes(F::ExclusiveUser)
                || record.lists(F::Exclusive, "USER")
                || record.lists(F::Flags, "exclusive_user"),
            select_type,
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
