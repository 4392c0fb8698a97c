//! `fit` says how many jobs would start; then Slurm is given more than that, and shows how many do.

use serde_json::json;

use crate::slurm_lab::{GUEST, Lab, TRANSPORTS, until};
use crate::support::assert_has;

/// The count that `fit` gives, once that many have really started and the rest wait.
#[track_caller]
fn starts_as_foretold(lab: &Lab, shape: &str) -> u64 {
    lab.await_backfill();
    let answers = TRANSPORTS.map(|transport| {
        let mut row = lab.rows(&format!("fit {shape} {transport}")).remove(0);
        // A start of "now" is a later instant at each read.
        row["planned_start"] = row["planned_start"].is_string().into();
        row["advice"] =
            row["advice"].as_array().unwrap().iter().map(|advice| advice["command"].clone()).collect();
        row
    });
    let foretold = answers[0]["now"].as_u64().unwrap_or_else(|| panic!("{shape}: {}", answers[0]));
    for _ in 0..foretold + 2 {
        lab.submit(GUEST, shape);
    }
    let mut started = u64::MAX;
    while std::mem::replace(&mut started, lab.submitted_in("RUNNING")) != started {
        lab.await_backfill();
    }
    println!("{shape}: fit said {foretold}, and {started} started");
    let [local, ssh, rest] = &answers;
    assert_eq!(local["now"], started, "{shape}: {local}");
    assert_eq!(ssh, local);
    assert_has(rest, json!({"exists": local["exists"], "free": local["free"], "nodes": local["nodes"]}));
    assert_eq!(rest["now"], started, "{shape}: {rest}");
    lab.cancel_submitted();
    started
}

macro_rules! shapes {
    ($($name:ident: $shape:literal,)+) => {$(
        #[test]
        fn $name() {
            assert!(starts_as_foretold(&Lab::enter(), $shape) > 0);
        }
    )+};
}

shapes! {
    one_gpu: "-p GPUQ --gres=gpu:1 -c1 --mem=1G -t 30",
    short_of_cpus_and_memory: "-p GPUQ --gres=gpu:1 -c7 --mem=100G -t 30",
    past_a_reservation_and_a_planned_job: "-p GPUQ --gres=gpu:1 -c4 --mem=16G -t 3-0",
    several_nodes: "-p GPUQ -N2 --gres=gpu:2 -c4 --mem=16G -t 30",
    a_range_of_nodes: "-p GPUQ -N2-3 --gres=gpu:2 -t 30",
    a_total_of_gpus: "-p GPUQ --gpus=a100:6 -t 30",
    a_total_that_one_node_can_hold: "-p GPUQ --gpus=2 -c10 -t 30",
    gpus_for_each_task: "-p GPUQ -n5 --gpus-per-task=1 -c4 -t 30",
    tasks_that_spread: "-p CPUQ -n20 --mem-per-cpu=1G -t 30",
    whole_nodes: "-p GPUQ --exclusive --gres=gpu:1 -t 30",
    either_of_two_features: "-p GPUQ --gres=gpu:1 -C 'gpu16g|gpu80g' -t 30",
    both_of_two_features: "-p GPUQ --gres=gpu:2 -C 'a100&gpu40g' -t 30",
    default_memory_on_whole_cores: "-p bigmem -c3",
    beside_reserved_cores: "-p CPUQ -c5 --mem=1G -t 30",
    shards: "-p GPUQ --gres=shard:2 -t 30",
}

#[test]
fn a_job_inside_reserved_cores_takes_none_of_the_others() {
    let lab = Lab::enter();
    lab.submit("lab-cy", "--reservation=cores -c4 -J probe-inside");
    let inside = || lab.slurm("root", "squeue -h -n probe-inside -o %T");
    until("the job to start", || inside() == "RUNNING");
    let left_inside = lab.rows("fit -p CPUQ --reservation=cores --mem=1G -u lab-cy");
    let outside = lab.rows("fit -p CPUQ -w cpu-02 -c5 --mem=1G");
    lab.slurm("root", "scancel -n probe-inside");
    until("the job to end", || inside().is_empty());
    assert_has(&left_inside[0], json!({"now": 2}));
    assert_has(&outside[0], json!({"now": 2}));
}

#[test]
fn a_user_near_a_qos_cap() {
    assert_eq!(starts_as_foretold(&Lab::enter(), "-p GPUQ -q high --gres=gpu:1 -t 30"), 3);
}

#[test]
fn a_user_at_a_qos_cap() {
    let lab = Lab::enter();
    let shape = "-p GPUQ -q high --gres=gpu:4 -t 30";
    lab.run(&format!("fit {shape}")).shows("QOS high allows lab-guest 4 GPUs");
    assert_eq!(starts_as_foretold(&lab, shape), 0);
}

#[test]
fn an_account_cap_shared_with_others() {
    assert_eq!(starts_as_foretold(&Lab::enter(), "-p GPUQ -A students --gres=gpu:1 -t 30"), 2);
}

#[test]
fn a_partitions_qos() {
    assert_eq!(starts_as_foretold(&Lab::enter(), "-p short --gres=gpu:1 -t 30"), 3);
}

#[test]
fn licences() {
    assert_eq!(starts_as_foretold(&Lab::enter(), "-p CPUQ -L matlab:1 -t 30"), 2);
}

#[test]
fn the_flags_to_paste_start_a_job() {
    let lab = Lab::enter();
    lab.write("job.sbatch", "#!/bin/sh\n#SBATCH -G2 -C 'a100|h100'\n");
    lab.submit(GUEST, lab.rows("fit job.sbatch --mem=1.5G -t 1h")[0]["submit"].as_str().unwrap());
    until("the job to start", || lab.submitted_in("RUNNING") == 1);
}
