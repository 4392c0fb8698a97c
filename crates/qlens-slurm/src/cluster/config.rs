use jiff::SignedDuration;
use qlens_model::Memory;

use super::backfill::{Backfill, parameter};
use super::weights::PriorityWeights;
use crate::formats::fields::ConfigField;
use crate::formats::record::Record;
use crate::preempt_mode::PreemptMode;
use crate::tres::Tres;

/// The settings of slurm.conf that change an answer.
#[derive(Debug, Clone)]
pub(crate) struct SlurmConf {
    pub cluster: Option<String>,
    pub slurm_user: Option<String>,
    private_data: String,
    pub has_accounting: bool,
    pub requires_association: bool,
    pub enforces_limits: bool,
    /// A job starts only if its whole time limit fits the remaining budget.
    pub guards_budgets: bool,
    pub has_factors: bool,
    pub bills_largest_resource: bool,
    pub preempts: bool,
    pub preempts_by_qos: bool,
    pub preempt_mode: Option<PreemptMode>,
    pub preempt_exempt_s: i64,
    /// The youngest job is preempted first, and not the one of least priority.
    pub preempts_youngest_first: bool,
    /// How often the preemptees are put in a better order, and whether that keeps their priorities in order.
    pub preempt_reorder_count: u32,
    pub has_strict_preempt_order: bool,
    pub weights: Option<PriorityWeights>,
    /// One partition's objection rejects a job that names several.
    pub enforces_all_partitions: bool,
    /// An array's indexes are below this.
    pub max_array_size: Option<u64>,
    /// The controller lists a job for at least so long after it ends.
    pub min_job_age: Option<SignedDuration>,
    /// How long jobs may outlast their reservation; `None` if for ever.
    pub reservation_overrun: Option<SignedDuration>,
    pub has_topology: bool,
    /// Only a job that gives `--switches` is held to the tree.
    pub is_topology_optional: bool,
    pub max_switch_wait_s: i64,
    /// The year and month of its release.
    pub release: Option<(u32, u32)>,
    /// Each setting that can change an answer in a way that qlens cannot follow, with its value.
    pub unmodelled: Vec<(&'static str, String)>,
    /// `None` under `sched/builtin`.
    pub backfill: Option<Backfill>,
    pub select_type: SelectType,
    pub memory: MemoryPolicy,
    /// What it was read from, so that it can be read again with one key changed.
    pub(super) record: Record<ConfigField>,
}

/// What a job is given at the least, and whether memory is counted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SelectType {
    pub grain: Grain,
    pub counts_memory: bool,
    pub one_task_per_core: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Grain {
    Thread,
    Core,
    Socket,
    Node,
}

/// `CR_Core_Memory`, the default of cons_tres.
impl Default for SelectType {
    fn default() -> Self {
        Self { grain: Grain::Core, counts_memory: true, one_task_per_core: false }
    }
}

impl SelectType {
    /// `None` if the `SelectTypeParameters` name no consumable resource.
    pub(super) fn parse(parameters: &str) -> Option<Self> {
        let parameters = parameters.to_ascii_uppercase();
        let names: Vec<&str> =
            parameters.split(',').map(|name| name.trim().trim_start_matches("CR_")).collect();
        let grain = names.iter().find_map(|name| match name.trim_end_matches("_MEMORY") {
            "CPU" | "MEMORY" => Some(Grain::Thread),
            "CORE" => Some(Grain::Core),
            "SOCKET" => Some(Grain::Socket),
            _ => None,
        })?;
        let counts_memory = names.iter().any(|name| name.ends_with("MEMORY"));
        Some(Self { grain, counts_memory, one_task_per_core: names.contains(&"ONE_TASK_PER_CORE") })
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

    pub(super) fn or(self, other: Self) -> Self {
        Self {
            default: self.default.or(other.default),
            max: self.max.or(other.max),
            default_per_gpu: self.default_per_gpu.or(other.default_per_gpu),
            default_cpus_per_gpu: self.default_cpus_per_gpu.or(other.default_cpus_per_gpu),
        }
    }
}

impl SlurmConf {
    pub(crate) fn new(record: &Record<ConfigField>) -> Self {
        use ConfigField as F;
        let mentions = |field, word| record.raw(field).contains(word);
        let enforces = |what| record.lists(F::Enforce, what) || record.lists(F::Enforce, "all");
        let mut select_type = SelectType::parse(record.raw(F::Select)).unwrap_or_default();
        if mentions(F::SelectType, "linear") {
            select_type.grain = Grain::Node;
        }
        let memory = [F::DefaultCpuMemory, F::DefaultNodeMemory, F::MaxCpuMemory, F::MaxNodeMemory];
        let parameters = [F::PreemptParameters, F::SchedulerParameters]
            .map(|field| record.raw(field))
            .join(",")
            .replace("preempt_", "");
        let has_topology = mentions(F::Topology, "tree") || mentions(F::Topology, "block");
        let plugins = [
            ("JobSubmitPlugins", F::JobSubmit),
            ("CliFilterPlugins", F::CliFilter),
            ("PrioritySiteFactorPlugin", F::SiteFactor),
            ("MCSPlugin", F::Mcs),
        ];
        let others = [
            (!has_topology).then_some(("TopologyPlugin", F::Topology)),
            record.lists(F::PreemptMode, "GANG").then_some(("PreemptMode", F::PreemptMode)),
        ];
        let is_on = |value: &String| !["/none", "/default", "/flat"].iter().any(|off| value.ends_with(off));
        let unmodelled = plugins.into_iter().chain(others.into_iter().flatten());
        let mut version = record.raw(F::Version).split('.').map(|number| number.parse().ok());
        Self {
            record: record.clone(),
            preempt_mode: PreemptMode::parse(record.raw(F::PreemptMode)),
            preempt_exempt_s: record.time_limit(F::PreemptExemptTime).map_or(0, |time| time.as_secs()),
            preempts_youngest_first: parameters.contains("youngest_first"),
            preempt_reorder_count: parameter(&parameters, "reorder_count").unwrap_or(1).min(10),
            has_strict_preempt_order: parameters.contains("strict_order"),
            weights: PriorityWeights::new(record),
            enforces_all_partitions: record.lists(F::EnforcePartLimits, "ALL"),
            max_array_size: record.count(F::MaxArraySize),
            min_job_age: (record.raw(F::MinJobAge).trim_end_matches(" sec").parse::<u32>().ok())
                .map(|seconds| SignedDuration::from_secs(seconds.into())),
            reservation_overrun: record
                .get(F::ReservationOverRun)
                .map_or(Some(0), |text| text.trim_end_matches(" min").parse::<u16>().ok())
                .map(|minutes| SignedDuration::from_mins(minutes.into())),
            has_topology,
            is_topology_optional: record.lists(F::TopologyParameters, "TopoOptional"),
            max_switch_wait_s: parameter(&parameters, "max_switch_wait").unwrap_or(300).into(),
            release: version.next().flatten().zip(version.next().flatten()),
            unmodelled: unmodelled
                .filter_map(|(name, field)| Some((name, record.string(field).filter(is_on)?)))
                .collect(),
            cluster: record.string(F::Cluster),
            slurm_user: record.name(F::SlurmUser),
            private_data: record.raw(F::PrivateData).to_ascii_lowercase(),
            has_accounting: mentions(F::Storage, "slurmdbd"),
            requires_association: enforces("associations"),
            enforces_limits: enforces("limits") || enforces("safe"),
            guards_budgets: enforces("safe"),
            has_factors: !mentions(F::Priority, "basic"),
            bills_largest_resource: mentions(F::PriorityFlags, "MAX_TRES"),
            preempts: mentions(F::Preempt, "qos") || mentions(F::Preempt, "partition_prio"),
            preempts_by_qos: mentions(F::Preempt, "qos"),
            backfill: (!mentions(F::Scheduler, "builtin"))
                .then(|| Backfill::new(record.raw(F::SchedulerParameters))),
            select_type,
            memory: MemoryPolicy::new(memory.map(|field| record.positive(field)), record.raw(F::JobDefaults)),
        }
    }

    /// `cloud` is listed there too, but shows more.
    pub(crate) fn hides_anything(&self) -> bool {
        self.private_data.split(',').any(|item| !["", "none", "cloud"].contains(&item))
    }

    /// Whether `PrivateData` lists this.
    pub(crate) fn hides(&self, what: &str) -> bool {
        self.private_data.split(',').any(|item| item == what)
    }
}
