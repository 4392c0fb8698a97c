//! The sbatch command for a shape that is changed before it is submitted.

use qlens_model::words::shell_word;
use qlens_model::{Per, Shape};

use super::changes::Changed;
use super::resubmission::{on_each_node, written};
use crate::wording::Change;

/// `None` for a change that no flag makes. Each takes the place of the option that was given, since sbatch
/// would add up two ways of asking for GPUs.
pub(super) fn with_command(changed: Changed) -> Option<Changed> {
    let (job, mut shape): (_, Shape) = (&changed.job, changed.job.request.shape.clone());
    let given = |names: &[&'static str]| {
        names.iter().copied().find(|name| shape.given.iter().any(|(own, _)| own == name))
    };
    let option = match &changed.change {
        Change::TimeLimit { new, .. } => {
            Some(("time", format!("{}:{:02}:00", new.as_hours(), new.as_mins() % 60)))
        }
        Change::Gpus { .. } | Change::Model { .. } => {
            let gpus = shape.devices.iter().find(|device| device.is_gpu())?;
            match given(if gpus.per == Per::Job { &["gpus"] } else { &["gpus-per-node", "gres"] })? {
                "gres" => Some(("gres", on_each_node(&shape))),
                name => Some((name, written(gpus).replacen("gpu:", "", 1))),
            }
        }
        Change::Cpus { new, .. } if given(&["mincpus"]).is_none() => {
            Some((given(&["cpus-per-task"])?, new.to_string()))
        }
        Change::Memory { new, .. } => Some((given(&["mem", "mem-per-cpu"])?, new.to_string())),
        Change::Qos { new, .. } => Some(("qos", new.clone())),
        Change::Account { new, .. } => Some(("account", new.clone())),
        Change::NoNice(_) => Some(("nice", "0".into())),
        // With no partition named, each has a row of its own.
        Change::Partition(_) if !shape.pools.is_empty() => None,
        _ => return None,
    };
    if let Some((name, value)) = option {
        shape.given.retain(|(own, _)| *own != name);
        shape.given.push((name, value));
    }
    let command =
        format!("sbatch --partition={} {}", shell_word(&job.partitions[0]), shape.flags().join(" "));
    Some(Changed { command, ..changed })
}
