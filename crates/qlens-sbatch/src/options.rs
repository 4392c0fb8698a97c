//! sbatch's options, of 22.05 and 26.05 together. The command line and scripts share these tables.

use jiff::SignedDuration;
use qlens_model::{Device, Error, Memory, Per, Shape};

use crate::values::{
    parse_array, parse_count, parse_device, parse_mebibytes, parse_node_range, parse_time_limit,
};
use crate::wording::Rejection;

pub struct ShapeOption {
    pub long: &'static str,
    pub short: Option<char>,
    /// The value's name in help; `None` if it needs none.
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
    option("tres-per-task", None, "LIST", "Resources for each task, such as cpu=4,gres/gpu=1", set_tres_per_task),
    option("nodes", Some('N'), "N[-MAX]", "Nodes, such as 2, 2-4 or 2,4,8", |s, v| set(&mut s.nodes, parse_node_range(v))),
    option("ntasks", Some('n'), "N", "Tasks in all, such as 16", |s, v| set(&mut s.tasks, parse_count(v))),
    option("ntasks-per-node", None, "N", "Tasks on each node, such as 8", |s, v| set(&mut s.tasks_per_node, parse_count(v))),
    option("ntasks-per-gpu", None, "N", "Tasks for each GPU, such as 1", |s, v| set(&mut s.tasks_per_gpu, parse_count(v))),
    option("cpus-per-task", Some('c'), "N", "CPUs for each task, such as 8", |s, v| set(&mut s.cpus_per_task, parse_count(v))),
    option("cpus-per-gpu", None, "N", "CPUs for each GPU, such as 6", |s, v| set(&mut s.cpus_per_gpu, parse_count(v))),
    option("mincpus", None, "N", "The least CPUs on each node, such as 4", |s, v| set(&mut s.min_cpus_per_node, parse_count(v))),
    option("threads-per-core", None, "N", "Threads to use of each core, such as 1", |s, v| set(&mut s.threads_per_core, parse_count(v))),
    option("hint", None, "TYPE", "nomultithread, multithread, compute_bound or memory_bound", set_hint),
    option("sockets-per-node", None, "N", "The least sockets on each node, such as 2", |s, v| set(&mut s.sockets_per_node, parse_count(v))),
    option("mem", None, "SIZE", "Memory on each node, such as 64G; 0 for all of it", |s, v| set_memory(s, v, Memory::PerNode)),
    option("mem-per-cpu", None, "SIZE", "Memory for each CPU, such as 4G", |s, v| set_memory(s, v, Memory::PerCpu)),
    option("mem-per-gpu", None, "SIZE", "Memory for each GPU, such as 40G", |s, v| set_memory(s, v, Memory::PerGpu)),
    option("time", Some('t'), "TIME", "Time limit, such as 90 (minutes), 4:00:00, 2-0 or 4h", |s, v| set(&mut s.time_limit, time_limit(v))),
    option("constraint", Some('C'), "EXPR", "Node features, such as 'a100&nvlink' or 'a100|h100'", |s, v| set_text(&mut s.constraint, v)),
    ShapeOption { long: "exclusive", short: None, value: None, help: "Whole nodes", read: set_exclusive },
    option("nodelist", Some('w'), "HOSTS", "Nodes that it must have, such as gpu-[01-02], or the path of a file of them", |s, v| set_text(&mut s.required_nodes, v)),
    option("exclude", Some('x'), "HOSTS", "Nodes that it must not have, such as gpu-07, or the path of a file of them", |s, v| set_text(&mut s.excluded_nodes, v)),
    option("account", Some('A'), "NAME", "The account to charge", |s, v| set_text(&mut s.account, v)),
    option("qos", Some('q'), "NAME", "The QOS to run under", |s, v| set_text(&mut s.qos, v)),
    option("reservation", None, "NAME", "The reservation to run in", |s, v| set_text(&mut s.reservation, v)),
    option("licenses", Some('L'), "LIST", "Licences, such as matlab:1", |s, v| set_text(&mut s.licenses, v)),
    ShapeOption { long: "nice", short: None, value: None, help: "Lower its priority, by 100 or as in --nice=500", read: set_nice },
    // Its value needs a clock, so a `Submission` reads it.
    option("begin", Some('b'), "TIME", "The earliest start, such as now+2hours, 16:00 or 2027-01-20T08:00", |_, _| Some(())),
    option("array", Some('a'), "INDEXES", "An array's tasks, such as 0-15 or 1-100%4", |s, v| set(&mut s.array_tasks_at_once, parse_array(v))),
    option("switches", None, "N[@TIME]", "The most leaf switches, and how long to wait for that, such as 1@30:00", set_switches),
    option("segment", None, "N", "The nodes of each part that must lie in one block, such as 4", |s, v| set(&mut s.segment, parse_count(v))),
];

/// Options that change where or when a job starts, and that a shape does not hold.
#[rustfmt::skip]
const UNMODELLED: [&str; 29] = [
    "bb", "bbf", "cluster-constraint", "consolidate-segments", "contiguous", "core-spec", "cores-per-socket", "deadline",
    "dependency", "extra-node-info", "gres-flags", "hold", "mcs-label", "ntasks-per-core", "ntasks-per-socket",
    "overcommit", "oversubscribe", "prefer", "priority", "reboot", "resources", "resv-ports", "spread-job",
    "spread-segments", "thread-spec", "time-min", "tmp", "uid", "use-min-nodes",
];
/// Options with no bearing on what fits, and the three that a `Submission` reads itself: `clusters`, `nodefile`
/// and `partition`.
#[rustfmt::skip]
const OTHERS: [&str; 50] = [
    "acctg-freq", "batch", "chdir", "clusters", "comment", "container", "container-id", "container-type", "cpu-freq",
    "delay-boot", "distribution", "error", "export", "export-file", "extra", "get-user-env", "gid", "gpu-bind",
    "gpu-freq", "ignore-pbs", "input", "job-name", "kill-on-invalid-dep", "mail-type", "mail-user", "mem-bind",
    "mem-update", "network", "no-kill", "no-requeue", "nodefile", "oom-kill-step", "open-mode", "output", "parsable",
    "partition", "power", "profile", "propagate", "quiet", "requeue", "signal", "stepmgr", "test-only", "tres-bind",
    "verbose", "wait", "wait-all-nodes", "wckey", "wrap",
];
#[rustfmt::skip]
const OTHER_SHORTS: [(char, &str); 19] = [
    ('B', "extra-node-info"), ('D', "chdir"), ('d', "dependency"), ('e', "error"), ('F', "nodefile"), ('H', "hold"),
    ('i', "input"), ('J', "job-name"), ('k', "no-kill"), ('M', "clusters"), ('m', "distribution"), ('O', "overcommit"),
    ('o', "output"), ('p', "partition"), ('Q', "quiet"), ('S', "core-spec"), ('s', "oversubscribe"), ('v', "verbose"),
    ('W', "wait"),
];
/// Those that take no value.
#[rustfmt::skip]
pub(crate) const SWITCHES: [&str; 17] = [
    "consolidate-segments", "contiguous", "hold", "ignore-pbs", "no-requeue", "overcommit", "oversubscribe", "parsable",
    "quiet", "reboot", "spread-job", "spread-segments", "stepmgr", "test-only", "use-min-nodes", "verbose", "wait",
];
/// Those that take one only after `=`.
const VALUE_OPTIONAL: [&str; 8] =
    ["exclusive", "get-user-env", "nice", "no-kill", "oom-kill-step", "propagate", "requeue", "resv-ports"];
/// Older spellings that sbatch still takes.
const ALIASES: [(&str, &str); 3] =
    [("tasks-per-node", "ntasks-per-node"), ("cluster", "clusters"), ("ntasks-per-tres", "ntasks-per-gpu")];

pub(crate) fn shape_option(long: &str) -> Option<&'static ShapeOption> {
    SHAPE_OPTIONS.iter().find(|option| option.long == long)
}

pub(crate) fn is_unmodelled(long: &str) -> bool {
    UNMODELLED.contains(&long)
}

pub(crate) fn needs_value(long: &str) -> bool {
    !SWITCHES.contains(&long) && !VALUE_OPTIONAL.contains(&long)
}

/// sbatch's options besides [`SHAPE_OPTIONS`]: each one's name, its letter, and whether it needs a value.
pub fn other_options() -> impl Iterator<Item = (&'static str, Option<char>, bool)> {
    let short = |long| OTHER_SHORTS.iter().find(|(_, own)| *own == long).map(|(short, _)| *short);
    UNMODELLED.into_iter().chain(OTHERS).map(move |long| (long, short(long), needs_value(long)))
}

pub(crate) fn long_for(letter: char) -> Option<&'static str> {
    let shorts = SHAPE_OPTIONS.iter().filter_map(|option| Some((option.short?, option.long)));
    shorts.chain(OTHER_SHORTS).find(|(short, _)| *short == letter).map(|(_, long)| long)
}

/// sbatch takes any prefix that only one option has, such as `--part`.
pub(crate) fn completed(typed: &str) -> Result<&'static str, Rejection> {
    let names = SHAPE_OPTIONS.iter().map(|option| option.long).chain(UNMODELLED).chain(OTHERS);
    let spellings = names.map(|long| (long, long)).chain(ALIASES);
    if let Some((_, long)) = spellings.clone().find(|(spelling, _)| *spelling == typed) {
        return Ok(long);
    }
    let mut meant: Vec<&str> =
        spellings.clone().filter(|(spelling, _)| spelling.starts_with(typed)).map(|(_, long)| long).collect();
    meant.sort_unstable();
    meant.dedup();
    let likeness = |long: &str| strsim::jaro_winkler(&typed.to_lowercase(), long);
    match meant[..] {
        [only] => Ok(only),
        [] => {
            let near = spellings.map(|(_, long)| long).filter(|long| likeness(long) > 0.85);
            Err(match near.max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
                Some(near) => Rejection::Mistyped { typed: typed.into(), near },
                None => Rejection::UnknownOption(typed.into()),
            })
        }
        _ => Err(Rejection::Ambiguous(typed.into(), meant.iter().map(|long| format!("--{long}")).collect())),
    }
}

/// Applies one of [`SHAPE_OPTIONS`], by its long name.
pub fn set_option(shape: &mut Shape, long: &str, value: &str) -> Result<(), Error> {
    let option = shape_option(long).ok_or_else(|| Rejection::UnknownOption(long.into()));
    option
        .and_then(|option| option.apply(shape, value))
        .map_err(|rejection| Error::Usage(rejection.to_string()))
}

impl ShapeOption {
    pub(crate) fn apply(&self, shape: &mut Shape, value: &str) -> Result<(), Rejection> {
        let value = value.trim();
        (self.read)(shape, value).ok_or_else(|| self.unreadable(value))?;
        shape.given.retain(|(long, _)| *long != self.long);
        shape.given.push((self.long, self.written(value).unwrap_or_else(|| value.to_owned())));
        Ok(())
    }

    pub(crate) fn unreadable(&self, value: &str) -> Rejection {
        Rejection::Value { long: self.long, value: value.into(), takes: self.help }
    }

    /// A time or a size as sbatch needs it, which reads neither `4h` nor `1.5G`.
    pub(crate) fn written(&self, value: &str) -> Option<String> {
        match self.long {
            "time" if value.contains(char::is_alphabetic) => time_limit(value).map(written_time),
            long if long.starts_with("mem") => parse_mebibytes(value).map(written_size),
            _ => None,
        }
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
fn time_limit(value: &str) -> Option<SignedDuration> {
    Some(match parse_time_limit(value)? {
        SignedDuration::MAX | SignedDuration::ZERO => SignedDuration::MAX,
        limit => SignedDuration::from_mins((limit.as_secs() + 59) / 60),
    })
}

fn set_hint(shape: &mut Shape, value: &str) -> Option<()> {
    match value {
        "multithread" => Some(()),
        "nomultithread" | "compute_bound" | "memory_bound" => set(&mut shape.threads_per_core, Some(1)),
        _ => None,
    }
}

fn set_nice(shape: &mut Shape, value: &str) -> Option<()> {
    set(&mut shape.nice, if value.is_empty() { Some(100) } else { value.parse::<i32>().ok().map(i64::from) })
}

fn set_switches(shape: &mut Shape, value: &str) -> Option<()> {
    let (count, wait) = match value.split_once('@') {
        Some((count, wait)) => (count, Some(parse_time_limit(wait)?)),
        None => (value, None),
    };
    set(&mut shape.switches, Some((parse_count(count)?, wait)))
}

fn set_tres_per_task(shape: &mut Shape, list: &str) -> Option<()> {
    for entry in list.split(',') {
        match entry.split_once(['=', ':', '/'])? {
            ("cpu", count) => set(&mut shape.cpus_per_task, parse_count(count))?,
            ("gres", _) => add_devices(shape, vec![parse_device(entry, Per::Task)?])?,
            ("license", _) => {}
            _ => return None,
        }
    }
    Some(())
}

fn set_exclusive(shape: &mut Shape, value: &str) -> Option<()> {
    // The other forms share a node with some jobs, so a whole free node is the safe reading.
    shape.exclusive = true;
    ["", "user", "mcs", "topo"].contains(&value).then_some(())
}

fn set_gres(shape: &mut Shape, list: &str) -> Option<()> {
    let entries = list.split(',').filter(|entry| !entry.eq_ignore_ascii_case("none"));
    add_devices(shape, entries.map(|entry| parse_device(entry, Per::Node)).collect::<Option<_>>()?)
}

fn set_gpus(shape: &mut Shape, list: &str, per: Per) -> Option<()> {
    let devices = list.split(',').map(|entry| parse_device(&format!("gpu:{entry}"), per));
    add_devices(shape, devices.collect::<Option<_>>()?)
}

/// Of two entries for one device, the later counts.
fn add_devices(shape: &mut Shape, devices: Vec<Device>) -> Option<()> {
    for device in devices {
        shape
            .devices
            .retain(|old| (&old.name, &old.model, old.per) != (&device.name, &device.model, device.per));
        if device.count == 0 {
            continue;
        }
        if device.is_gpu() {
            parse_count(&device.count.to_string())?;
        }
        shape.devices.push(device);
    }
    Some(())
}
