//! The command that submits a queued job again, for a change that `scontrol update` cannot make.

use qlens_model::words::shell_word;
use qlens_model::{Device, Memory, Per, Shape};

use crate::cluster::Job;

/// sbatch would add a script's GPUs to those of a flag, and refuse two ways of asking for memory.
const STRIP: &str = "/^#SBATCH/s/ (--(gres|gpus[a-z-]*|mem(-per-[cg]pu)?)[= ]|-G ?)[^ ]+//g";

pub(super) fn written(device: &Device) -> String {
    let model = device.model.as_ref().map(|model| format!(":{model}")).unwrap_or_default();
    format!("{}{model}:{}", device.name, device.count)
}

pub(super) fn on_each_node(shape: &Shape) -> String {
    shape.devices.iter().filter(|device| device.per == Per::Node).map(written).collect::<Vec<_>>().join(",")
}

/// The stored script, with flags for all of its request that Slurm lists. `None` for a job that a copy would not
/// stand in for.
pub(super) fn command(job: &Job) -> Option<String> {
    if job.array.is_some() || job.dependency.is_some() {
        return None;
    }
    let (shape, number) = (&job.request.shape, |number: Option<u64>| number.map(|number| number.to_string()));
    let total = shape.devices.iter().find(|device| device.is_gpu() && device.per == Per::Job);
    let nodes = shape.nodes.filter(|(_, most)| *most < u64::MAX);
    let memory = shape.memory.map(|memory| match memory {
        Memory::PerNode(size) => ("mem", size),
        Memory::PerCpu(size) => ("mem-per-cpu", size),
        Memory::PerGpu(size) => ("mem-per-gpu", size),
    });
    let options = [
        ("job-name", Some(job.name.clone())),
        ("partition", Some(job.partitions.join(","))),
        ("account", job.account.clone()),
        ("qos", job.qos.clone()),
        ("time", job.time_limit.map(|limit| limit.as_mins().to_string())),
        (
            "nodes",
            nodes.map(
                |(least, most)| if least == most { least.to_string() } else { format!("{least}-{most}") },
            ),
        ),
        ("ntasks", number(shape.tasks)),
        ("ntasks-per-node", number(shape.tasks_per_node)),
        ("cpus-per-task", number(shape.cpus_per_task)),
        ("cpus-per-gpu", number(shape.cpus_per_gpu)),
        (
            "mincpus",
            number(shape.min_cpus_per_node.filter(|cpus| Some(*cpus) > shape.cpus_per_task.or(Some(1)))),
        ),
        memory.map_or(("mem", None), |(name, size)| (name, number(Some(size)))),
        ("gres", Some(on_each_node(shape))),
        ("gpus", total.map(|gpus| written(gpus).replacen("gpu:", "", 1))),
        ("constraint", shape.constraint.clone()),
        ("nodelist", shape.required_nodes.clone()),
        ("exclude", shape.excluded_nodes.clone()),
        ("reservation", shape.reservation.clone()),
        ("licenses", shape.licenses.clone()),
    ];
    let flag = |(name, value): (&str, Option<String>)| {
        Some(format!("--{name}={}", shell_word(&value.filter(|value| !value.is_empty())?)))
    };
    let flags = Vec::from_iter(
        options.into_iter().filter_map(flag).chain(shape.exclusive.then(|| "--exclusive".into())),
    );
    Some(format!(
        "scontrol write batch_script {} - | sed -E '{STRIP}' | sbatch {}",
        shell_word(&job.id),
        flags.join(" ")
    ))
}
