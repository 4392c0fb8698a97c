use crate::formats::fields::ConfigField;
use crate::formats::record::Record;

use super::partition::MemoryPolicy;

/// Backfill tries no more jobs than this in one pass, unless `bf_max_job_test` says otherwise.
pub(super) const DEFAULT_BACKFILL_DEPTH: u64 = 500;

/// The settings of slurm.conf that change an answer.
#[derive(Debug, Clone)]
pub(crate) struct Config {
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
    /// How many jobs backfill tries; `None` under sched/builtin, which has no backfill.
    pub backfill_depth: Option<u64>,
    pub allocation: Allocation,
    pub memory: MemoryPolicy,
}

/// What a job is given at the least, and whether memory is counted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Allocation {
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
impl Default for Allocation {
    fn default() -> Self {
        Self { grain: Grain::Core, counts_memory: true, one_task_per_core: false }
    }
}

impl Allocation {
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

impl Config {
    pub(crate) fn new(record: &Record<ConfigField>) -> Self {
        use ConfigField as F;
        let mentions = |field, word| record.raw(field).contains(word);
        let enforces = |what| record.lists(F::Enforce, what) || record.lists(F::Enforce, "all");
        let depth = record
            .raw(F::SchedulerParameters)
            .split(',')
            .find_map(|item| item.strip_prefix("bf_max_job_test="));
        let mut allocation = Allocation::parse(record.raw(F::Select)).unwrap_or_default();
        if mentions(F::SelectType, "linear") {
            allocation.grain = Grain::Node;
        }
        let memory = [F::DefaultCpuMemory, F::DefaultNodeMemory, F::MaxCpuMemory, F::MaxNodeMemory];
        Self {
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
            backfill_depth: (!mentions(F::Scheduler, "builtin"))
                .then(|| depth.and_then(|depth| depth.parse().ok()).unwrap_or(DEFAULT_BACKFILL_DEPTH)),
            allocation,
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
