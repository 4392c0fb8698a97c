//! What sbatch refuses before any node is looked at. Each rule was seen on 22.05, or else on 26.05.

use qlens_model::{Memory, Per, Shape};

use crate::options::{SWITCHES, shape_option};
use crate::setting::{OptionOrigin, Setting};
use crate::values::parse_time_limit;
use crate::wording::{Omission, Rejection};

const MAIL_TYPES: [&str; 9] =
    ["NONE", "BEGIN", "END", "FAIL", "REQUEUE", "ALL", "INVALID_DEPEND", "STAGE_OUT", "ARRAY_TASKS"];

/// Also for an option that a later one overrides, since sbatch reads each.
pub(crate) fn value(setting: &Setting) -> Result<(), Rejection> {
    let Setting { long, value, origin } = setting;
    if SWITCHES.contains(&long.as_str()) && !value.is_empty() {
        return Err(Rejection::NeedlessValue(long.clone()));
    }
    let is_mail_type = |name: &str| MAIL_TYPES.contains(&name) || name.starts_with("TIME_LIMIT");
    if long == "mail-type" && !value.to_uppercase().split(',').any(is_mail_type) {
        return Err(Rejection::Value {
            long: "mail-type",
            value: value.clone(),
            takes: "BEGIN, END, FAIL, ALL and the like",
        });
    }
    let Some(option) = shape_option(long).filter(|_| !setting.is_cleared()) else { return Ok(()) };
    option.apply(&mut Shape::default(), value)?;
    // qlens takes `4h` and `1.5G` in its own flags, which it writes back. sbatch reads the rest as they stand.
    let is_foreign = match option.long {
        "time" => value.contains(|c: char| c.is_ascii_digit()) && value.contains(char::is_alphabetic),
        _ => value.contains(['.', 'i', 'I', ' ']),
    };
    match option.written(value).filter(|_| is_foreign && *origin != OptionOrigin::Flag) {
        Some(written) => Err(Rejection::Spelling { long: option.long, value: value.clone(), written }),
        None => Ok(()),
    }
}

pub(crate) fn together(shape: &Shape, settings: &[Setting]) -> Result<(), Rejection> {
    let find = |long| settings.iter().find(|setting| setting.long == long && !setting.is_cleared());
    let per_task = find("tres-per-task").filter(|setting| setting.alone().gpus_per(Per::Task).is_some());
    let pairs = [
        (find("ntasks-per-gpu"), find("gpus-per-task").or(per_task)),
        (find("ntasks-per-gpu"), find("gpus-per-socket")),
        (find("ntasks-per-gpu"), find("ntasks-per-node")),
        (find("gpus-per-task"), per_task),
    ];
    if let Some((one, other)) = pairs.into_iter().find_map(|(one, other)| one.zip(other)) {
        return Err(Rejection::Exclusive(one.named(), other.named()));
    }
    let minutes =
        |long| Some(parse_time_limit(&find(long)?.value)?.as_mins().unsigned_abs()).filter(|n| *n > 0);
    at_least(("--time in minutes", minutes("time")), ("--time-min", minutes("time-min")))?;
    let nodes = shape.nodes.filter(|(least, most)| least == most).map(|(least, _)| least);
    multiple(("--nodes", nodes.filter(|nodes| Some(*nodes) > shape.segment)), ("--segment", shape.segment))?;
    gpus(shape)
}

fn gpus(shape: &Shape) -> Result<(), Rejection> {
    let [in_all, per_node, per_socket, per_task] =
        [Per::Job, Per::Node, Per::Socket, Per::Task].map(|per| shape.gpus_per(per));
    let gpus = || shape.devices.iter().filter(|device| device.is_gpu());
    let has_gpus = gpus().next().is_some();
    let is_sized = shape.tasks.is_some() || shape.nodes.is_some() || shape.required_nodes.is_some();
    let has_sockets = shape.sockets_per_node.is_some()
        || shape.unmodelled.contains(&Omission::Option("extra-node-info").to_string());
    let lacks = [
        (per_socket.is_some() && !has_sockets, "--gpus-per-socket", "--sockets-per-node"),
        (
            per_task.is_some() && !is_sized && in_all.or(per_node).is_none(),
            "GPUs for each task",
            "--ntasks or --gpus",
        ),
        (shape.tasks_per_gpu.is_some() && !has_gpus && !is_sized, "--ntasks-per-gpu", "GPUs or --ntasks"),
        (
            matches!(shape.memory, Some(Memory::PerGpu(_))) && !has_gpus && shape.tasks_per_gpu.is_none(),
            "--mem-per-gpu",
            "GPUs",
        ),
    ];
    if let Some((_, option, needed)) = lacks.into_iter().find(|(is_lacking, ..)| *is_lacking) {
        return Err(Rejection::Lacks(option, needed));
    }
    if gpus().any(|gpu| gpu.model.is_some()) && gpus().any(|gpu| gpu.model.is_none()) {
        return Err(Rejection::MixedModels);
    }
    let (all, on_node, of_task) =
        (("--gpus", in_all), ("the GPUs on each node", per_node), ("the GPUs for each task", per_task));
    at_least(all, on_node)?;
    at_least(all, ("--nodes", shape.nodes.map(|(least, _)| least)))?;
    at_least(on_node, of_task)?;
    at_least(on_node, ("--gpus-per-socket", per_socket))?;
    multiple(all, on_node)?;
    multiple(all, of_task)?;
    multiple(("--ntasks", shape.tasks.filter(|_| !has_gpus)), ("--ntasks-per-gpu", shape.tasks_per_gpu))?;
    let made = |each: Option<u64>| in_all?.checked_div(each?);
    match (made(per_node).zip(shape.nodes), made(per_task).zip(shape.tasks)) {
        (Some((made, (least, most))), _) if !(least..=most).contains(&made) => {
            Err(Rejection::Contradicts { made, what: "nodes", option: "--nodes" })
        }
        (_, Some((made, tasks))) if made != tasks => {
            Err(Rejection::Contradicts { made, what: "tasks", option: "--ntasks" })
        }
        _ => Ok(()),
    }
}

/// A count's name, and the count if it was given.
type NamedCount = (&'static str, Option<u64>);

fn at_least(whole: NamedCount, part: NamedCount) -> Result<(), Rejection> {
    let counts = whole.1.zip(part.1).filter(|(whole, part)| whole < part);
    counts.map_or(Ok(()), |counts| Err(Rejection::Less(whole.0, counts.0, part.0, counts.1)))
}

fn multiple(whole: NamedCount, part: NamedCount) -> Result<(), Rejection> {
    let counts = whole.1.zip(part.1).filter(|(whole, part)| !whole.is_multiple_of(*part));
    counts.map_or(Ok(()), |counts| Err(Rejection::NotMultiple(whole.0, counts.0, part.0, counts.1)))
}
