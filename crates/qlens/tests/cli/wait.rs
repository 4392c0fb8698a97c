//! `wait` and `fit --wait`, on a cluster that changes between reads.

use serde_json::json;

use crate::fake_queue::{break_squeue, gpu_node, holding, in_stages, wanting};
use crate::fake_slurm::{Job, login_node};
use crate::support::{Run, Sandbox, assert_has};

const CANCELLED: i32 = 4;
const TIMED_OUT: i32 = 5;

/// The only node is full, and these jobs are listed besides the one that fills it.
fn full(jobs: &[Job]) -> Sandbox {
    login_node(&[gpu_node("n1", 8)], &[jobs, &[holding(9, "n1", 8, 60)]].concat())
}

fn failing() -> Sandbox {
    let stage = full(&[]);
    break_squeue(&stage);
    stage
}

fn watch(arguments: &str, stages: &[Sandbox]) -> Run {
    let cluster = full(&[]);
    in_stages(&cluster, stages);
    cluster.run(&format!("{arguments} --interval 1s --timeout 60s --json"))
}

#[test]
fn a_start_is_awaited_through_a_failed_read() {
    let run = watch("wait 1", &[full(&[wanting(1, 8)]), failing(), full(&[holding(1, "n1", 8, 120)])]);
    run.says("number 1 (priority); planned for 09:00").says("Will try again").says("Socket timed out");
    assert_has(&run.rows()[0], json!({"id": "1", "state": "running", "waited_s": 3000}));
}

#[test]
fn a_job_is_not_mistaken_for_the_next_of_its_name() {
    let named = |job: Job| job.with("Name", "nightly");
    let stages = [full(&[named(wanting(1, 8))]), full(&[named(holding(2, "n1", 8, 120))])];
    watch("wait nightly", &stages).exits(CANCELLED).says("left the queue");
}

#[test]
fn a_task_is_followed_to_the_id_that_it_starts_under() {
    let tasks = |job: Job, tasks| job.with("ArrayJobID", "1").with("ArrayTaskID", tasks);
    let started = |id, task| tasks(holding(id, "n1", 1, 120), task);
    let stages = [
        full(&[tasks(wanting(1, 1), "1-3")]),
        full(&[tasks(wanting(1, 1), "2-3"), started(4, "1")]),
        full(&[tasks(wanting(1, 1), "3"), started(4, "1"), started(5, "2")]),
    ];
    assert_eq!(watch("wait 1_2", &stages).rows()[0]["id"], "5");
}

#[test]
fn a_timeout_cuts_the_pause_short() {
    let cluster = full(&[wanting(1, 8)]);
    for command in ["wait 1", "fit --gres=gpu:1 --wait"] {
        let run = cluster.run(&format!("{command} --timeout 1s --interval 1h"));
        assert_eq!(run.exits(TIMED_OUT).says("gave up").stdout, "");
        assert!(cluster.calls("squeue").len() <= 2);
    }
}

#[test]
fn what_cannot_happen_is_not_awaited() {
    let doomed = wanting(1, 8).with("Reason", "DependencyNeverSatisfied");
    watch("wait 1", &[full(&[doomed])]).exits(1).shows("\"never\"");
    watch("wait 2", &[full(&[])]).exits(1).says("no job \"2\" is listed");
    watch("fit --gres=gpu:9 --wait", &[full(&[])]).exits(1);
    Sandbox::new().run("--from odd wait 100").exits(TIMED_OUT).says("a recording never changes");
    Sandbox::new().run("--from odd --source github fit --gres=gpu:1 --wait").exits(1).shows("does not show");
}

#[test]
fn a_shape_is_awaited_until_it_would_start() {
    let run =
        watch("fit --gres=gpu:2 --wait", &[full(&[]), failing(), login_node(&[gpu_node("n1", 0)], &[])]);
    assert_has(&run.rows()[0], json!({"pool": "gpu", "now": 4}));
}
