//! Why nodes do not take a job.

use derive_more::Display;
use jiff::SignedDuration;
use qlens_model::words::{count, duration, grouped, memory};
use qlens_model::{Code, Device};

use crate::hostlist;

#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub(crate) enum Resource {
    #[display("CPU")]
    Cpus,
    #[display("memory")]
    Memory,
    #[display("{}{}", _0.model.as_ref().map_or(String::new(), |model| format!("{model} ")), if _0.is_gpu() { "GPU" } else { &_0.name })]
    Device(Device),
}

impl Resource {
    fn amount(&self, number: u64) -> String {
        match self {
            Self::Memory => format!("{} of memory", memory(number)),
            _ => count(number, &self.to_string()),
        }
    }

    fn figure(&self, number: u64) -> String {
        if *self == Self::Memory { memory(number) } else { grouped(number) }
    }

    fn code(&self) -> Code {
        match self {
            Self::Cpus => Code::Cpus,
            Self::Memory => Code::Memory,
            Self::Device(device) if device.is_gpu() => Code::Gpus,
            Self::Device(_) => Code::Gres,
        }
    }
}

/// Why a job would not fit its partition even if that were empty.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub(crate) enum Misfit {
    #[display("Node {_0} is not in this partition.")]
    NodeOutside(String),
    #[display("Its counts of nodes, tasks and GPUs contradict each other.")]
    Contradiction,
    #[display("No nodes that are close enough in the network could hold it together.")]
    Topology,
    #[display("It has no node{} for this job.", with(constraint))]
    NoNode { constraint: Option<String> },
    #[display("It needs {}; only {able} here could hold a part.", count(*needed, "node"))]
    TooFewNodes { needed: u64, able: u64 },
    #[display("Its {} could not hold all of it together.", count(*able, "suitable node"))]
    TooSmallTogether { able: u64 },
    #[display("{}", too_small(resource, *needed, *most, &format!("{}node{}", if *of_some { "otherwise suitable " } else { "" }, with(constraint))))]
    TooSmall { resource: Resource, needed: u64, most: u64, constraint: Option<String>, of_some: bool },
}

fn with(constraint: &Option<String>) -> String {
    constraint.as_ref().map(|text| format!(" with {text}")).unwrap_or_default()
}

fn too_small(resource: &Resource, needed: u64, most: u64, node: &str) -> String {
    match most {
        0 => format!("No {node} has any {resource}."),
        _ => format!(
            "It needs {} on a node; no {node} has more than {}.",
            resource.amount(needed),
            resource.figure(most)
        ),
    }
}

impl Misfit {
    pub(super) fn code(&self) -> Code {
        match self {
            Self::Topology => Code::Topology,
            Self::Contradiction => Code::Shape,
            Self::NoNode { constraint: Some(_) } => Code::Features,
            Self::TooSmall { resource, .. } => resource.code(),
            _ => Code::Nodes,
        }
    }
}

/// The first thing that keeps a job off a suitable node now.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub(crate) enum NodeStatus {
    #[display("no {_0} free")]
    Lacks(Resource),
    #[display("{} of {} free", resource.figure(*free), resource.amount(*needed))]
    Short { resource: Resource, needed: u64, free: u64 },
    #[display("not wholly idle")]
    NotIdle,
    #[display("room for a part")]
    HasRoom,
    #[display("out of service")]
    OutOfService,
    #[display("kept to one user")]
    Owned,
    #[display("in use by another user, with whom it may not share")]
    Shared,
    #[display("reserved")]
    Reserved,
    #[display("reserved in {} ({name}), before it would end", duration(*wait))]
    ReservedSoon { name: String, wait: SignedDuration },
}

impl NodeStatus {
    /// The resource of which too little is free, and how much is.
    pub(crate) fn lack(&self) -> Option<(&Resource, u64)> {
        match self {
            Self::Lacks(resource) => Some((resource, 0)),
            Self::Short { resource, free, .. } => Some((resource, *free)),
            _ => None,
        }
    }
}

/// Nodes of one status. Where they are short, it is that of the one with most free.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct NodeGroup {
    pub names: Vec<String>,
    pub status: NodeStatus,
}

/// The groups come largest first.
pub(super) fn shortage_code(groups: &[NodeGroup]) -> Code {
    match groups.iter().map(|group| &group.status).find(|status| **status != NodeStatus::HasRoom) {
        Some(NodeStatus::Lacks(resource) | NodeStatus::Short { resource, .. }) => resource.code(),
        Some(NodeStatus::NotIdle) => Code::Cpus,
        Some(NodeStatus::OutOfService) => Code::OutOfService,
        None if !groups.is_empty() => Code::Nodes,
        _ => Code::Reserved,
    }
}

pub(super) fn shortage(nodes: (u64, u64), groups: &[NodeGroup]) -> String {
    let needs = match nodes {
        _ if groups.is_empty() => return "No node of its reservation suits it.".into(),
        (_, 1) => "No node has room".to_owned(),
        (least, most) if least == most => format!("Fewer than {least} nodes have room"),
        _ => "The nodes have too little room together".to_owned(),
    };
    let part = |NodeGroup { names, status }: &NodeGroup| {
        let folded = hostlist::fold(names.iter().map(String::as_str));
        let nodes = if folded.len() > 32 { count(names.len() as u64, "node") } else { folded };
        let varies = names.len() > 1 && matches!(status, NodeStatus::Short { .. });
        format!("{nodes}: {}{status}", if varies { "at most " } else { "" })
    };
    format!("{needs}. {}.", groups.iter().map(part).collect::<Vec<_>>().join("; "))
}
