//! What a job asks for, whichever scheduler is asked.

use jiff::{SignedDuration, Timestamp};

/// What a job asks for. `None` leaves the choice to the pool's defaults.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The pools to try; empty for all.
    pub pools: Vec<String>,
    /// The least and the most nodes.
    pub nodes: Option<(u64, u64)>,
    pub tasks: Option<u64>,
    pub tasks_per_node: Option<u64>,
    pub tasks_per_gpu: Option<u64>,
    pub cpus_per_task: Option<u64>,
    pub cpus_per_gpu: Option<u64>,
    pub min_cpus_per_node: Option<u64>,
    pub threads_per_core: Option<u64>,
    /// Only nodes with at least so many.
    pub sockets_per_node: Option<u64>,
    /// GPUs and other generic resources.
    pub devices: Vec<Device>,
    pub memory: Option<Memory>,
    /// [`SignedDuration::MAX`] asks for no limit.
    pub time_limit: Option<SignedDuration>,
    /// An expression over node features, in sbatch's syntax.
    pub constraint: Option<String>,
    pub exclusive: bool,
    /// Host lists, not yet expanded.
    pub required_nodes: Option<String>,
    pub excluded_nodes: Option<String>,
    pub account: Option<String>,
    pub qos: Option<String>,
    pub reservation: Option<String>,
    pub licenses: Option<String>,
    /// Taken off its priority.
    pub nice: Option<i64>,
    pub begin: Option<Begin>,
    /// For an array, the most of its tasks that may run at once. The shape is that of one task.
    pub array_tasks_at_once: Option<u64>,
    /// The most leaf switches to spread over, and how long to wait for that.
    pub switches: Option<(u64, Option<SignedDuration>)>,
    /// The nodes of each part that must lie within one block.
    pub segment: Option<u64>,
    /// Whose limits apply; by default the viewer's.
    pub user: Option<String>,
    /// That user's, where a server knows them.
    pub groups: Option<Vec<String>>,
    /// The scheduler's own file that the shape came from, which can say more than flags can.
    pub document: Option<String>,
    /// The options as given, by long name, for writing the shape back.
    pub given: Vec<(&'static str, String)>,
    /// Options of a script that can change where or when it starts, and that the shape lacks.
    pub unmodelled: Vec<String>,
}

/// When a job may start at the earliest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Begin {
    In(SignedDuration),
    At(Timestamp),
}

/// A request for a generic resource: `gpu:a100:2`, `shard:3`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Device {
    pub name: String,
    pub model: Option<String>,
    pub count: u64,
    pub per: Per,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Per {
    Job,
    Node,
    Socket,
    Task,
}

/// In MiB. `PerNode(0)` asks for all of a node's memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Memory {
    PerNode(u64),
    PerCpu(u64),
    PerGpu(u64),
}

/// The least that a shape asks for in all, before any pool's defaults.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Totals {
    pub nodes: u64,
    pub most_nodes: u64,
    /// On each node.
    pub sockets: u64,
    /// `None` where the number of tasks follows the number of nodes.
    pub tasks: Option<u64>,
    pub tasks_per_node: Option<u64>,
    pub gpus: u64,
    /// `None` where the shape says nothing of CPUs or tasks.
    pub cpus: Option<u64>,
}

impl Totals {
    /// How many of one of the shape's devices the whole job takes.
    pub fn of(&self, device: &Device) -> u64 {
        device.count.saturating_mul(match device.per {
            Per::Job => 1,
            Per::Node => self.nodes,
            Per::Socket => self.nodes.saturating_mul(self.sockets),
            Per::Task => self.tasks.unwrap_or(self.nodes.saturating_mul(self.tasks_per_node.unwrap_or(1))),
        })
    }
}

/// A job's size, as far as a forecast goes by it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobSize {
    pub pool: String,
    pub gpus: Option<u64>,
    pub cpus: Option<u64>,
    pub time_limit: Option<SignedDuration>,
}

impl Device {
    pub fn is_gpu(&self) -> bool {
        self.name == "gpu"
    }
}

impl Shape {
    /// Whether it names this pool, or none at all.
    pub fn concerns(&self, pool: &str) -> bool {
        self.pools.is_empty() || self.pools.iter().any(|name| name == pool)
    }

    /// Whether anything is asked for, besides where and by whom.
    pub fn is_empty(&self) -> bool {
        self.given.is_empty() && self.document.is_none()
    }

    /// Those of its options that only Slurm's priorities and topology give a meaning.
    pub fn scheduling_options(&self) -> impl Iterator<Item = &'static str> {
        let options = [
            ("--nice", self.nice.is_some()),
            ("--begin", self.begin.is_some()),
            ("--array", self.array_tasks_at_once.is_some()),
            ("--switches", self.switches.is_some()),
            ("--segment", self.segment.is_some()),
            ("--sockets-per-node", self.sockets_per_node.is_some()),
        ];
        options.into_iter().filter(|(_, is_given)| *is_given).map(|(name, _)| name)
    }

    /// Of all models together; `None` if it asks for none in this way.
    pub fn gpus_per(&self, per: Per) -> Option<u64> {
        let gpus = self.devices.iter().filter(|device| device.is_gpu() && device.per == per);
        gpus.map(|device| device.count).reduce(u64::saturating_add)
    }

    /// Derives the counts from one another, as sbatch does (sbatch/opt.c, `_opt_verify`).
    pub fn totals(&self) -> Totals {
        let [in_all, per_node, per_task] = [Per::Job, Per::Node, Per::Task].map(|per| self.gpus_per(per));
        let times = |a: Option<u64>, b: Option<u64>| Some(a?.saturating_mul(b?));
        let over = |all: Option<u64>, each: Option<u64>| Some(all?.div_ceil(each?.max(1)));
        let tasks_per_node = self.tasks_per_node.or(times(self.tasks_per_gpu, per_node));
        let tasks = self.tasks.or(over(in_all, per_task)).or(times(self.tasks_per_gpu, in_all));
        let implied = over(in_all, per_node).or(over(tasks, tasks_per_node));
        let (least, most) = self.nodes.unwrap_or((1, u64::MAX));
        let most = implied.filter(|_| most == u64::MAX).map_or(most, |implied| implied.max(least));
        // No job has more nodes than tasks.
        let nodes = least.max(implied.unwrap_or(1).min(most)).min(tasks.unwrap_or(u64::MAX)).max(1);
        let mut totals = Totals {
            nodes,
            most_nodes: most,
            sockets: self.sockets_per_node.unwrap_or(1),
            tasks,
            tasks_per_node,
            gpus: 0,
            cpus: None,
        };

        let gpus = self.devices.iter().filter(|device| device.is_gpu());
        totals.gpus = in_all.unwrap_or(gpus.map(|device| totals.of(device)).fold(0, u64::saturating_add));
        let tasks = tasks.or(times(tasks_per_node, Some(nodes)));
        let cpus = [
            times(self.cpus_per_task, tasks.or(Some(nodes))).or(tasks),
            times(self.cpus_per_gpu, Some(totals.gpus)),
            times(self.min_cpus_per_node, Some(nodes)),
        ];
        Totals { cpus: cpus.into_iter().flatten().max(), ..totals }
    }

    pub fn size_in(&self, pool: &str) -> JobSize {
        let Totals { nodes, gpus, cpus, .. } = self.totals();
        let time_limit = self.time_limit.filter(|limit| *limit != SignedDuration::MAX);
        JobSize { pool: pool.to_owned(), gpus: Some(gpus), cpus: Some(cpus.unwrap_or(nodes)), time_limit }
    }

    /// The shape as flags for a shell, without its pools.
    pub fn flags(&self) -> Vec<String> {
        let flag = |(name, value): &(&str, String)| match value.as_str() {
            "" => format!("--{name}"),
            value => format!("--{name}={}", crate::words::shell_word(value)),
        };
        self.given.iter().map(flag).collect()
    }
}
