//! GPU jobs and nodes for the fake Slurm, and a cluster that changes from one read to the next.

use std::fs;

use jiff::Timestamp;
use serde_json::Value;

use crate::fake_slurm::{Job, NOW, node};
use crate::support::Sandbox;

/// The epoch second so many minutes after the fake cluster's present.
pub(crate) fn in_minutes(minutes: i64) -> String {
    NOW.saturating_add_signed(minutes * 60).to_string()
}

/// How many minutes off a row's planned start is.
pub(crate) fn planned_minutes(row: &Value) -> Option<i64> {
    let start: Timestamp = row["planned_start"].as_str()?.parse().unwrap();
    Some((start.as_second() - NOW.cast_signed()) / 60)
}

/// A node with 8 GPUs, of which one job uses `used`.
pub(crate) fn gpu_node(name: &str, used: u32) -> String {
    let state = if used > 0 { "MIXED CPUAlloc=1 AllocMem=1024" } else { "IDLE" };
    node(name, &format!("Gres=gpu:8 GresUsed=gpu:{used} State={state}"))
}

fn with_gpus(job: Job, gpus: u32) -> Job {
    job.with("tres-per-node", format!("gres/gpu:{gpus}"))
        .with("tres-alloc", format!("cpu=1,mem=1G,node=1,gres/gpu={gpus}"))
}

/// A pending job of two hours.
pub(crate) fn wanting(id: u32, gpus: u32) -> Job {
    with_gpus(Job::pending(id), gpus)
}

pub(crate) fn holding(id: u32, node: &str, gpus: u32, minutes_left: i64) -> Job {
    with_gpus(Job::running(id, node), gpus).with("EndTime", in_minutes(minutes_left))
}

/// Makes the cluster look like each of `stages` in turn, a read for each, and stay as the last.
pub(crate) fn in_stages(cluster: &Sandbox, stages: &[Sandbox]) {
    for (number, stage) in (1..).zip(stages) {
        for file in ["bin/squeue.sh", "replies/node"] {
            cluster.write(&format!("stages/{number}/{file}"), fs::read(stage.path(file)).unwrap());
        }
    }
    // Each read begins by asking for the time.
    let advance = r#"next=$HOME/stages/$(wc -l <"$0.calls"); [ ! -d "$next" ] || cp -r "$next/." "$HOME""#;
    cluster.fake("date", format!("{advance}\necho {NOW}"));
}

pub(crate) fn break_squeue(cluster: &Sandbox) {
    cluster.fake("squeue", "echo 'slurm_load_jobs error: Socket timed out' >&2; exit 1");
}
