//! How the views tell of preemption, of a job that has stopped, and of what qlens cannot model.

use serde_json::json;

use crate::fake_queue::{holding, in_stages, wanting};
use crate::fake_slurm::{CONFIG, Job, login_node, node, partition};
use crate::support::serving::Serving;
use crate::support::{Sandbox, assert_has, row};

/// One node, whose 8 GPUs jobs 12 and 13 hold in `gpu`. `owner` may preempt them; `brief` is for short jobs.
fn site(others: &[Job], settings: &str) -> Sandbox {
    let full = "Gres=gpu:8 GresUsed=gpu:8 CPUAlloc=2 State=MIXED Partitions=gpu,owner,brief";
    let jobs = [others, &[holding(12, "n1", 4, 60), holding(13, "n1", 4, 60)]].concat();
    let sandbox = login_node(&[node("n1", full)], &jobs);
    let partitions = [
        partition("gpu", &format!("PreemptMode=REQUEUE {settings}")),
        partition("owner", "PriorityTier=10 PreemptMode=OFF"),
        partition("brief", "MaxTime=00:10:00"),
    ];
    let config = "PreemptType = preempt/partition_prio\nPreemptMode = REQUEUE\nJobSubmitPlugins = lua\n";
    sandbox
        .write("replies/config", format!("{CONFIG}{config}"))
        .write("replies/partition", partitions.concat());
    sandbox
}

#[test]
fn fit_says_whom_it_would_preempt_and_its_place() {
    let shape = "fit -p owner --gres=gpu:8 -t 60";
    let at_once = site(&[], "");
    assert_has(
        &at_once.rows(shape)[0],
        json!({"free": 0, "now": 1, "position": 1, "preempts": ["12", "13"]}),
    );
    at_once
        .run(shape)
        .shows("PLACE")
        .shows("It starts now by preempting 12 and 13.")
        .shows("Starts now in owner");
    site(&[], "GraceTime=300")
        .run(shape)
        .shows("by preempting 12 and 13.")
        .shows("It starts at 08:0")
        .shows("Starts soonest in");
}

#[test]
fn a_waiting_job_lists_its_victims_and_they_are_preemptible() {
    let site = site(&[wanting(1, 8).with("Partition", "owner")], "");
    for command in ["queue", "why 1"] {
        assert_has(&site.rows(command)[0], json!({"preempts": ["12", "13"]}));
    }
    site.run("queue").shows("PREEMPTS").shows("12,13");
    site.run("running").shows("PREEMPTIBLE");
    let victim = site.rows("why 12").remove(0);
    assert_has(
        row(&site.rows("running"), json!({"id": "12"})),
        json!({"preemptible": victim["preemptible"]}),
    );
    site.run("why 12").shows(victim["preemptible"]["text"].as_str().unwrap());
}

#[test]
fn a_suspended_job_is_not_called_running() {
    let site = site(&[Job::running(5, "n1").with("State", "SUSPENDED")], "");
    assert_has(row(&site.rows("running"), json!({"id": "5"})), json!({"reason": {"code": "suspended"}}));
    site.run("running").shows("suspended");
    let why = site.run("why 5");
    assert!(!why.shows("suspended").stdout.contains("reaches its limit"), "{}", why.stdout);
}

#[test]
fn one_partitions_refusal_does_not_end_a_wait() {
    let waiting = wanting(1, 8).with("Partition", "brief,gpu").with("Reason", "PartitionTimeLimit");
    let cluster = site(std::slice::from_ref(&waiting), "");
    assert!(!cluster.run("why 1").shows("Starts 09:00").stdout.contains("never"));
    cluster.calls("date");
    in_stages(&cluster, &[site(&[waiting], ""), site(&[holding(1, "n1", 8, 120)], "")]);
    cluster.run("wait 1 --interval 1s --timeout 60s").exits(0).says("waiting");
}

#[test]
fn doctor_lists_what_cannot_be_modelled() {
    let site = site(&[], "");
    let server = Serving::ready(site.command("serve --slurm"));
    for source in ["--slurm".to_owned(), format!("--server {}", server.address)] {
        let rows = site.rows(&format!("doctor {source}"));
        let is_it = |row: &&serde_json::Value| row["text"].as_str().unwrap().contains("JobSubmitPlugins");
        assert_has(rows.iter().find(is_it).unwrap(), json!({"kind": "left_out"}));
        site.run(&format!("doctor {source}")).shows("left out");
    }
}
