//! The changes that a job's owner could make with `scontrol update`.

use std::collections::BTreeSet;

use qlens_model::{Classes, Device, Memory, Per, Shape, words};

use crate::cluster::{Cluster, Job};

/// A changed job.
pub(super) struct Change {
    pub shape: Shape,
    pub text: String,
    pub command: String,
}

pub(super) fn update(job: &Job, settings: &str) -> String {
    format!("scontrol update JobId={} {settings}", words::shell_word(&job.id))
}

/// Lists of changes, of which the best one is worth offering. Each list goes from mild to drastic.
pub(super) fn smaller_or_other(cluster: &Cluster, job: &Job) -> Vec<Vec<Change>> {
    let mut lists = vec![fewer_gpus(job), fewer_cpus(job), less_memory(job), without_named_nodes(job)];
    if can_change_model(job) {
        lists.extend(other_models(cluster, job).into_iter().map(|change| vec![change]));
    }
    lists
}

/// Changes that only a new job can have, which goes to the back of the line.
pub(super) fn resubmissions(cluster: &Cluster, job: &Job) -> Vec<Change> {
    let anew = |change: Change| {
        let gpus = change.shape.devices.first()?;
        let flag = match gpus.per {
            Per::Job => format!("--gpus={}:{}", gpus.model.as_ref()?, gpus.count),
            _ => format!("--gres={}", on_each_node(&change.shape)),
        };
        Some(Change {
            text: format!("{}, in a new job, and cancel this one", change.text),
            command: format!("sbatch {} SCRIPT", words::shell_word(&flag)),
            ..change
        })
    };
    other_models(cluster, job).into_iter().filter(|_| !can_change_model(job)).filter_map(anew).collect()
}

/// Slurm 22.05 adds the new model to the old one, and the job then never starts.
fn can_change_model(job: &Job) -> bool {
    job.request.gres_prefix == "gres/"
}

/// Three quarters, a half and a quarter.
fn fractions(amount: u64) -> Vec<u64> {
    let mut less: Vec<u64> = (1..4)
        .rev()
        .map(|quarters| (amount.saturating_mul(quarters) / 4).max(1))
        .filter(|less| *less < amount)
        .collect();
    less.dedup();
    less
}

/// The job's request for GPUs, if it has just one and `scontrol` can change it.
fn gpu_request(job: &Job) -> Option<&Device> {
    match job.request.shape.devices.iter().filter(|device| device.is_gpu()).collect::<Vec<_>>()[..] {
        [only] if matches!(only.per, Per::Node | Per::Job) => Some(only),
        _ => None,
    }
}

fn written(device: &Device) -> String {
    let model = device.model.as_ref().map(|model| format!(":{model}")).unwrap_or_default();
    format!("{}{model}:{}", device.name, device.count)
}

fn on_each_node(shape: &Shape) -> String {
    shape.devices.iter().filter(|device| device.per == Per::Node).map(written).collect::<Vec<_>>().join(",")
}

/// The GPUs become the shape's first device.
fn with_gpus(job: &Job, gpus: Device, text: String) -> Change {
    let mut shape = job.request.shape.clone();
    shape.devices.retain(|device| !device.is_gpu());
    shape.devices.insert(0, gpus.clone());
    let setting = match gpus.per {
        Per::Job => format!("TresPerJob={}{}", job.request.gres_prefix, written(&gpus)),
        _ => format!("Gres={}", on_each_node(&shape)),
    };
    Change { shape, text, command: update(job, &words::shell_word(&setting)) }
}

fn fewer_gpus(job: &Job) -> Vec<Change> {
    let Some(gpus) = gpu_request(job) else { return Vec::new() };
    let scope = if gpus.per == Per::Node && job.request.shape.nodes.is_some_and(|(least, _)| least > 1) {
        " on each node"
    } else {
        ""
    };
    let change = |count| {
        with_gpus(
            job,
            Device { count, ..gpus.clone() },
            format!("Ask for {}{scope}, not {}", words::count(count, "GPU"), gpus.count),
        )
    };
    fractions(gpus.count).into_iter().map(change).collect()
}

fn other_models(cluster: &Cluster, job: &Job) -> Vec<Change> {
    let Some((gpus, own)) = gpu_request(job).and_then(|gpus| Some((gpus, gpus.model.as_ref()?))) else {
        return Vec::new();
    };
    let nodes = cluster
        .nodes
        .iter()
        .filter(|node| node.partitions.iter().any(|partition| job.partitions.contains(partition)));
    let models: BTreeSet<&String> = nodes
        .flat_map(|node| &node.kinds)
        .filter(|kind| kind.is_gpu())
        .filter_map(|kind| kind.model.as_ref())
        .collect();
    let change = |model: &String| {
        with_gpus(
            job,
            Device { model: Some(model.clone()), ..gpus.clone() },
            format!("Use {model} GPUs, not {own}"),
        )
    };
    // A slice is no stand-in for a whole GPU.
    models
        .into_iter()
        .filter(|model| *model != own && (Classes::is_slice(own) || !Classes::is_slice(model)))
        .map(change)
        .collect()
}

fn fewer_cpus(job: &Job) -> Vec<Change> {
    let own = job.request.shape.cpus_per_task.unwrap_or(1);
    let scaled = |total: u64, cpus: u64| (total / own * cpus).max(cpus);
    let change = |cpus| {
        let per_node = scaled(job.request.shape.min_cpus_per_node.unwrap_or(1), cpus);
        let total = scaled(job.request.tres.get("cpu").unwrap_or(own), cpus);
        Change {
            shape: Shape {
                cpus_per_task: Some(cpus),
                min_cpus_per_node: Some(per_node),
                ..job.request.shape.clone()
            },
            text: format!("Ask for {} a task, not {own}", words::count(cpus, "CPU")),
            command: update(job, &format!("CPUsPerTask={cpus} MinCPUsNode={per_node} NumCPUs={total}")),
        }
    };
    fractions(own).into_iter().map(change).collect()
}

fn less_memory(job: &Job) -> Vec<Change> {
    let (own, memory, key, scope): (u64, fn(u64) -> Memory, _, _) = match job.request.shape.memory {
        Some(Memory::PerNode(size)) => (size, Memory::PerNode, "MinMemoryNode", ""),
        Some(Memory::PerCpu(size)) => (size, Memory::PerCpu, "MinMemoryCPU", " a CPU"),
        Some(Memory::PerGpu(_)) | None => return Vec::new(),
    };
    let change = |size| Change {
        shape: Shape { memory: Some(memory(size)), ..job.request.shape.clone() },
        text: format!("Ask for {} of memory{scope}, not {}", words::memory(size), words::memory(own)),
        command: update(job, &format!("{key}={size}")),
    };
    fractions(own).into_iter().map(change).collect()
}

fn without_named_nodes(job: &Job) -> Vec<Change> {
    let change = |nodes: &String| Change {
        shape: Shape { required_nodes: None, ..job.request.shape.clone() },
        text: format!("Take any node, not only {nodes}"),
        command: update(job, "ReqNodeList="),
    };
    job.request.shape.required_nodes.iter().map(change).collect()
}

pub(super) fn shorter(job: &Job, minutes: i64) -> Change {
    let limit = jiff::SignedDuration::from_mins(minutes);
    let own = job.time_limit.map_or("none".into(), words::duration);
    Change {
        shape: Shape { time_limit: Some(limit), ..job.request.shape.clone() },
        text: format!("Set a time limit of {}, not {own}", words::duration(limit)),
        command: update(job, &format!("TimeLimit={}:{:02}:00", minutes / 60, minutes % 60)),
    }
}
