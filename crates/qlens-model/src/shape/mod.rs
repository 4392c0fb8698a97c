//! A job's shape, written in sbatch's flags whichever scheduler is asked.

mod options;
mod script;
mod values;

use jiff::SignedDuration;

use crate::Request;
pub use options::{SHAPE_OPTIONS, ShapeOption};
pub use values::{parse_mebibytes, parse_time_limit};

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
    /// Whose limits apply; by default the viewer's.
    pub user: Option<String>,
    /// The scheduler's own file that the shape came from, which can say more than flags can.
    pub document: Option<String>,
    /// The options as given, by long name, for writing the shape back.
    pub given: Vec<(&'static str, String)>,
    /// Options of a script that can change where or when it starts, and that the shape lacks.
    pub unmodelled: Vec<String>,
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

    /// The least that it asks for in all.
    pub fn request(&self, pool: &str) -> Request {
        let nodes = self.nodes.map_or(1, |(least, _)| least);
        let tasks = self.tasks.unwrap_or(nodes.saturating_mul(self.tasks_per_node.unwrap_or(1)));
        let gpus_per = |per: Per| {
            self.devices
                .iter()
                .filter(|device| device.is_gpu() && device.per == per)
                .map(|device| device.count)
                .fold(0, u64::saturating_add)
        };
        let spread = gpus_per(Per::Node).saturating_add(gpus_per(Per::Socket)).saturating_mul(nodes);
        let gpus = gpus_per(Per::Job).max(spread).max(gpus_per(Per::Task).saturating_mul(tasks));
        let cpus = tasks
            .saturating_mul(self.cpus_per_task.unwrap_or(1))
            .max(gpus.saturating_mul(self.cpus_per_gpu.unwrap_or(0)));
        let time_limit = self.time_limit.filter(|limit| *limit != SignedDuration::MAX);
        Request { pool: pool.to_owned(), gpus: Some(gpus), cpus: Some(cpus), time_limit }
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
