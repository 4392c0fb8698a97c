//! A job that is changed as `why` advises, by its owner, really starts.

use jiff::Timestamp;
use serde_json::Value;

use crate::slurm_lab::{GUEST, Lab, PROBE, until};

/// One running job takes 4 of this node's 24 CPUs, and 8,000 of its 256,000 MB.
const ON_A_USED_NODE: &str = "-p GPUQ -w a100-01 --gres=gpu:a100:1";

/// Gives the command of the advice that has `part` in it, which must promise a start at once.
fn advice_for(lab: &Lab, job: &str, part: &str) -> String {
    lab.await_backfill();
    assert_eq!(lab.submitted_in("RUNNING"), 0, "it starts without advice");
    let answer = lab.run(&format!("why {job} --json")).exits(0).json();
    let mut all = answer["rows"][0]["advice"].as_array().unwrap().iter();
    let advice = all.find(|advice| advice["command"].as_str().unwrap().contains(part));
    let advice = advice.unwrap_or_else(|| panic!("no advice with {part} in {answer}"));
    assert_eq!(advice["planned_start"], answer["taken_at"]);
    advice["command"].as_str().unwrap().to_owned()
}

fn await_start(lab: &Lab) {
    until("the changed job to start", || lab.submitted_in("RUNNING") > 0);
}

fn follow(flags: &str, part: &str) {
    let lab = Lab::enter();
    lab.slurm(GUEST, &advice_for(&lab, &lab.submit(GUEST, flags), part));
    await_start(&lab);
}

#[test]
fn a_shorter_time_limit() {
    follow("-p GPUQ -w a100-05 --gres=gpu:4 -t 10:00:00", "TimeLimit=4:00:00");
}

#[test]
fn fewer_gpus_on_each_node() {
    follow("-p GPUQ -N5 --gres=gpu:a100:4", "Gres=gpu:a100:");
}

#[test]
fn fewer_gpus_in_all() {
    follow("-p GPUQ --gpus=h100:4", "gpu:h100:3");
}

#[test]
fn fewer_gpus_for_an_array() {
    follow("-p GPUQ -a 1-3 --gres=gpu:h100:4", "Gres=gpu:h100:3");
}

#[test]
fn another_model() {
    let lab = Lab::enter();
    for gpus in ["--gres=gpu:h100:4", "--gpus-per-node h100:4", "-G h100:4"] {
        let script =
            format!("#!/bin/sh\n#SBATCH {gpus} --mem-per-cpu=1G\n#SBATCH -D / -o /dev/null\nexec sleep 1d\n");
        let path = lab.folder.join("model.sbatch");
        std::fs::write(&path, script).unwrap();
        let job = lab.slurm(GUEST, &format!("sbatch --parsable -J {PROBE} -p GPUQ -t 90 {}", path.display()));
        let command = advice_for(&lab, &job, "a100:4");
        assert!(lab.command_as(GUEST, "sh", "-c").arg(&command).status().unwrap().success(), "{command}");
        await_start(&lab);
        let started =
            lab.slurm("root", &format!("squeue -h -n {PROBE} -t RUNNING -O TimeLimit:8,tres-alloc:99"));
        assert!(
            started.starts_with("1:30:00") && started.contains("gres/gpu=4,gres/gpu:a100=4"),
            "{started}"
        );
        lab.cancel_submitted();
    }
}

#[test]
fn fewer_cpus() {
    follow(&format!("{ON_A_USED_NODE} -c24"), "CPUsPerTask=18");
}

#[test]
fn less_memory() {
    follow(&format!("{ON_A_USED_NODE} --mem=250000"), "MinMemoryNode=");
    follow(&format!("{ON_A_USED_NODE} -c4 --mem-per-cpu=63000"), "MinMemoryCPU=");
}

#[test]
fn no_named_nodes() {
    follow(&format!("{ON_A_USED_NODE} -c24"), "ReqNodeList=");
}

#[test]
fn another_partition() {
    follow("-p short -t 5:00:00 --gres=gpu:1", "Partition=GPUQ");
}

#[test]
fn a_release() {
    follow("-H", "release");
}

#[test]
fn no_begin_time() {
    follow("-b now+5hours", "StartTime=now");
}

#[test]
fn no_failed_dependency() {
    let lab = Lab::enter();
    let first = lab.submit(GUEST, "-H");
    lab.slurm(GUEST, &format!("scancel {first}"));
    lab.slurm(GUEST, &advice_for(&lab, &lab.submit(GUEST, &format!("-d afterok:{first}")), "Dependency="));
    await_start(&lab);
}

/// The guest already holds one of the four GPUs that this QOS allows.
#[test]
fn another_qos() {
    follow("-p GPUQ -w a100-05 --gres=gpu:4 -t 60 -q high", "QOS=normal");
}

#[test]
fn another_account() {
    follow("-p GPUQ -w a100-05 --gres=gpu:3 -t 60 -A students", "Account=vision");
}

/// The advice that has `part` in it, once it has been followed.
fn followed(lab: &Lab, job: &str, part: &str) -> Value {
    lab.await_backfill();
    let rows = lab.rows(&format!("why {job}"));
    let advice = rows[0]["advice"]
        .as_array()
        .unwrap()
        .iter()
        .find(|one| one["command"].as_str().unwrap().contains(part));
    let advice = advice.unwrap_or_else(|| panic!("no advice with {part} in {}", rows[0]));
    lab.slurm(GUEST, advice["command"].as_str().unwrap());
    lab.await_backfill();
    advice.clone()
}

fn assert_near(promised: &Value, planned: &Value) {
    let [a, b] =
        [promised, planned].map(|time| time.as_str().unwrap().parse::<Timestamp>().unwrap().as_second());
    assert!(a.abs_diff(b) < 120, "{promised} was promised, and {planned} is planned");
}

#[test]
fn no_nice() {
    let lab = Lab::enter();
    let [job, rival] = ["--nice=500", ""]
        .map(|nice| lab.submit(GUEST, &format!("-p GPUQ -w h100-01 --gres=gpu:h100:8 -t 1-0 {nice}")));
    let advice = followed(&lab, &job, "Nice=0");
    let [own, rival] = [job, rival].map(|job| lab.rows(&format!("why {job}")).remove(0));
    assert!(own["position"].as_u64() < rival["position"].as_u64());
    assert_near(&advice["planned_start"], &own["planned_start"]);
}

#[test]
fn a_higher_throttle() {
    let lab = Lab::enter();
    let job = lab.submit(GUEST, "-a 1-6%1 -t 30");
    await_start(&lab);
    let advice = followed(&lab, &job, "ArrayTaskThrottle=3");
    until("two more tasks to start", || lab.submitted_in("RUNNING") == 3);
    assert_near(&advice["finish"], &lab.rows(&format!("why {job}"))[0]["work"]["planned_finish"]);
}
