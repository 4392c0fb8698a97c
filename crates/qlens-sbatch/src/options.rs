//! The sbatch options that make a shape. The command line and scripts share this one table.

use jiff::SignedDuration;
use qlens_model::{Device, Error, Memory, Per, Shape};

use crate::values::{parse_count, parse_device, parse_mebibytes, parse_node_range, parse_time_limit};

pub struct ShapeOption {
    pub long: &'static str,
    pub short: Option<char>,
    /// The value's name in help; `None` for a switch.
    pub value: Option<&'static str>,
    pub help: &'static str,
    read: fn(&mut Shape, &str) -> Option<()>,
}

const fn option(
    long: &'static str,
    short: Option<char>,
    value: &'static str,
    help: &'static str,
    read: fn(&mut Shape, &str) -> Option<()>,
) -> ShapeOption {
    ShapeOption { long, short, value: Some(value), help, read }
}

#[rustfmt::skip]
pub const SHAPE_OPTIONS: &[ShapeOption] = &[
    option("gres", None, "LIST", "Devices on each node, such as gpu:2 or gpu:a100:4", set_gres),
    option("gpus", Some('G'), "[MODEL:]N", "GPUs in all, such as 8 or h100:8", |s, v| set_gpus(s, v, Per::Job)),
    option("gpus-per-node", None, "[MODEL:]N", "GPUs on each node, such as 4 or a100:4", |s, v| set_gpus(s, v, Per::Node)),
    option("gpus-per-task", None, "[MODEL:]N", "GPUs for each task, such as 1 or a100:1", |s, v| set_gpus(s, v, Per::Task)),
    option("gpus-per-socket", None, "[MODEL:]N", "GPUs on each socket, such as 2", |s, v| set_gpus(s, v, Per::Socket)),
    option("nodes", Some('N'), "N[-MAX]", "Nodes, such as 2 or 2-4", |s, v| set(&mut s.nodes, parse_node_range(v))),
    option("ntasks", Some('n'), "N", "Tasks in all, such as 16", |s, v| set(&mut s.tasks, parse_count(v))),
    option("ntasks-per-node", None, "N", "Tasks on each node, such as 8", |s, v| set(&mut s.tasks_per_node, parse_count(v))),
    option("ntasks-per-gpu", None, "N", "Tasks for each GPU, such as 1", |s, v| set(&mut s.tasks_per_gpu, parse_count(v))),
    option("cpus-per-task", Some('c'), "N", "CPUs for each task, such as 8", |s, v| set(&mut s.cpus_per_task, parse_count(v))),
    option("cpus-per-gpu", None, "N", "CPUs for each GPU, such as 6", |s, v| set(&mut s.cpus_per_gpu, parse_count(v))),
    option("mincpus", None, "N", "The least CPUs on each node, such as 4", |s, v| set(&mut s.min_cpus_per_node, parse_count(v))),
    option("threads-per-core", None, "N", "Threads to use of each core, such as 1", |s, v| set(&mut s.threads_per_core, parse_count(v))),
    option("mem", None, "SIZE", "Memory on each node, such as 64G; 0 for all of it", |s, v| set_memory(s, v, Memory::PerNode)),
    option("mem-per-cpu", None, "SIZE", "Memory for each CPU, such as 4G", |s, v| set_memory(s, v, Memory::PerCpu)),
    option("mem-per-gpu", None, "SIZE", "Memory for each GPU, such as 40G", |s, v| set_memory(s, v, Memory::PerGpu)),
    option("time", Some('t'), "TIME", "Time limit, such as 90 (minutes), 4:00:00, 2-0 or 4h", set_time),
    option("constraint", Some('C'), "EXPR", "Node features, such as 'a100&nvlink' or 'a100|h100'", |s, v| set_text(&mut s.constraint, v)),
    ShapeOption { long: "exclusive", short: None, value: None, help: "Whole nodes", read: set_exclusive },
    option("nodelist", Some('w'), "HOSTS", "Nodes that it must have, such as gpu-[01-02]", |s, v| set_text(&mut s.required_nodes, v)),
    option("exclude", Some('x'), "HOSTS", "Nodes that it must not have, such as gpu-07", |s, v| set_text(&mut s.excluded_nodes, v)),
    option("account", Some('A'), "NAME", "The account to charge", |s, v| set_text(&mut s.account, v)),
    option("qos", Some('q'), "NAME", "The QOS to run under", |s, v| set_text(&mut s.qos, v)),
    option("reservation", None, "NAME", "The reservation to run in", |s, v| set_text(&mut s.reservation, v)),
    option("licenses", Some('L'), "LIST", "Licences, such as matlab:1", |s, v| set_text(&mut s.licenses, v)),
];

impl ShapeOption {
    /// As in sbatch, a later value replaces an earlier one.
    pub fn apply(&self, shape: &mut Shape, value: &str) -> Result<(), Error> {
        let value = value.trim();
        (self.read)(shape, value).ok_or_else(|| {
            Error::Usage(format!("cannot read --{} {value:?}. It takes: {}", self.long, self.help))
        })?;
        // What is written back must be valid for sbatch, which reads neither `4h` nor `1.5G`.
        let written = match (self.long, shape.time_limit, shape.memory) {
            ("time", Some(limit), _) if value.contains(char::is_alphabetic) => written_time(limit),
            (long, _, Some(Memory::PerNode(size) | Memory::PerCpu(size) | Memory::PerGpu(size)))
                if long.starts_with("mem") =>
            {
                written_size(size)
            }
            _ => value.to_owned(),
        };
        let is_memory = |long: &str| long.starts_with("mem");
        shape.given.retain(|(long, _)| *long != self.long && !(is_memory(long) && is_memory(self.long)));
        shape.given.push((self.long, written));
        Ok(())
    }
}

fn written_time(limit: SignedDuration) -> String {
    match limit {
        SignedDuration::MAX => "UNLIMITED".into(),
        _ => format!("{}:{:02}:00", limit.as_hours(), limit.as_mins() % 60),
    }
}

fn written_size(mebibytes: u64) -> String {
    match mebibytes {
        0 => "0".into(),
        _ if mebibytes.is_multiple_of(1024) => format!("{}G", mebibytes / 1024),
        _ => format!("{mebibytes}M"),
    }
}

fn set<T>(field: &mut Option<T>, value: Option<T>) -> Option<()> {
    *field = Some(value?);
    Some(())
}

fn set_text(field: &mut Option<String>, value: &str) -> Option<()> {
    set(field, (!value.is_empty()).then(|| value.to_owned()))
}

fn set_memory(shape: &mut Shape, value: &str, per: fn(u64) -> Memory) -> Option<()> {
    set(&mut shape.memory, parse_mebibytes(value).map(per))
}

/// Slurm rounds a limit up to whole minutes, and takes 0 for none.
fn set_time(shape: &mut Shape, value: &str) -> Option<()> {
    let limit = match parse_time_limit(value)? {
        SignedDuration::MAX | SignedDuration::ZERO => SignedDuration::MAX,
        limit => SignedDuration::from_mins((limit.as_secs() + 59) / 60),
    };
    set(&mut shape.time_limit, Some(limit))
}

fn set_exclusive(shape: &mut Shape, value: &str) -> Option<()> {
    // The other forms share a node with some jobs, so a whole free node is the safe reading.
    shape.exclusive = true;
    ["", "user", "mcs", "topo"].contains(&value).then_some(())
}

fn set_gres(shape: &mut Shape, list: &str) -> Option<()> {
    let entries = list.split(',').filter(|entry| !entry.eq_ignore_ascii_case("none"));
    let devices: Vec<Device> = entries.map(|entry| parse_device(entry, Per::Node)).collect::<Option<_>>()?;
    let has_gpus = devices.iter().any(Device::is_gpu);
    let keeps_gpus = !has_gpus && shape.given.iter().any(|(long, _)| *long == "gpus-per-node");
    shape.devices.retain(|old| old.per != Per::Node || (old.is_gpu() && keeps_gpus));
    if has_gpus {
        shape.given.retain(|(long, _)| *long != "gpus-per-node");
    }
    add_devices(shape, devices)
}

fn set_gpus(shape: &mut Shape, list: &str, per: Per) -> Option<()> {
    let devices =
        list.split(',').map(|entry| parse_device(&format!("gpu:{entry}"), per)).collect::<Option<_>>()?;
    shape.devices.retain(|old| !(old.is_gpu() && old.per == per));
    add_devices(shape, devices)
}

fn add_devices(shape: &mut Shape, devices: Vec<Device>) -> Option<()> {
    for device in devices.into_iter().filter(|device| device.count > 0) {
        if device.is_gpu() {
            parse_count(&device.count.to_string())?;
        }
        shape.devices.push(device);
    }
    Some(())
}
