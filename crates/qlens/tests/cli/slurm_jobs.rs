//! The ways that Slurm describes jobs, and the order in which it tries them.

use serde_json::{Value, json};

use crate::fake_slurm::{CONFIG, Job, login_node, node, partition};
use crate::support::{assert_has, columns, row};

fn read_job(command: &str, job: Job) -> Value {
    row(&login_node(&[], &[job]).rows(command), json!({})).clone()
}

#[test]
fn a_running_job_holds_what_it_was_allocated() {
    assert_eq!(read_job("running", Job::running(1, "n1").with("tres-alloc", "cpu=1,gres/gpu=1"))["gpus"], 1);
}

#[test]
fn the_untyped_tres_is_the_total_and_not_an_extra() {
    let job = Job::running(1, "n1").with("tres-alloc", "gres/gpu:a100=1,gres/gpu=1");
    assert_eq!(read_job("running", job)["gpus"], 1);
}

#[test]
fn a_request_reads_the_same_under_each_releases_prefix() {
    for request in ["gpu:2", "gres:gpu:2", "gres/gpu:2"] {
        assert_eq!(read_job("queue", Job::pending(1).with("tres-per-node", request))["gpus"], 2, "{request}");
    }
}

#[test]
fn gpus_for_each_task_are_multiplied() {
    let job = Job::pending(1).with("tres-per-task", "cpu=4,gres/gpu=2").with("NumTasks", "3");
    assert_eq!(read_job("queue", job)["gpus"], 6);
}

#[test]
fn a_total_of_gpus_spreads_over_nodes() {
    let nodes = ["n1", "n2", "n3"].map(|name| node(name, "Gres=gpu:4"));
    let cluster = login_node(&nodes, &[Job::pending(1).with("tres-per-job", "gres/gpu:12")]);
    assert_eq!(cluster.rows("queue")[0]["gpus"], 12);
    assert_eq!(cluster.rows("fit --gpus=12")[0]["nodes"], json!({"n1": 1, "n2": 1, "n3": 1}));
    assert_ne!(cluster.rows("status")[0]["diagnosis"]["code"], "fragmented", "the job fits on three nodes");
}

#[test]
fn a_range_of_nodes_takes_as_many_as_it_can() {
    let nodes = ["n1", "n2", "n3", "n4"].map(|name| node(name, "Gres=gpu:4"));
    let fit = |count| login_node(&nodes, &[]).run(&format!("fit -N{count} --gres=gpu:4 --json"));
    assert_eq!(fit("2").says("Slurm may pick others").rows()[0]["free"], 2);
    assert_eq!(fit("2-3").rows()[0]["free"], 1);
    assert_eq!(fit("2-9").rows()[0]["free"], 1);
}

#[test]
fn an_array_is_one_place_and_many_jobs() {
    let array = Job::pending(12345).with("ArrayJobID", "12345").with("ArrayTaskID", "1-10");
    let cluster = login_node(&[], &[array.with("tres-per-node", "gpu:2"), Job::pending(12346)]);
    let queue = cluster.rows("queue");
    assert_has(&queue[0], json!({"label": "12345_[1-10]", "tasks": 10, "position": 1}));
    assert_has(&queue[1], json!({"position": 2, "ahead": {"jobs": 10, "gpus": 20}}));
    assert_eq!(cluster.rows("status")[0]["waiting"], 11);
}

#[test]
fn a_job_in_two_partitions_has_a_place_in_each() {
    let jobs = [Job::pending(1).with("Partition", "bar"), Job::pending(2).with("Partition", "foo,bar")];
    let cluster = login_node(&[], &jobs);
    cluster.write("replies/partition", partition("foo", "") + &partition("bar", ""));
    let queue = cluster.rows("queue");
    assert_eq!(row(&queue, json!({"id": "2", "pool": "foo"}))["position"], 1);
    assert_eq!(row(&queue, json!({"id": "2", "pool": "bar"}))["position"], 2);
}

#[test]
fn order_goes_by_reservation_then_priority_then_age_then_id() {
    let jobs = [
        Job::pending(10),
        Job::pending(9),
        Job::pending(11).with("SubmitTime", "1700000000"),
        Job::pending(12).with("PriorityLong", "4000000000"),
        Job::pending(13).with("PriorityLong", "1").with("Reservation", "class"),
    ];
    assert_eq!(
        columns(&login_node(&[], &jobs).rows("queue"), &["id"]),
        [["13"], ["12"], ["11"], ["9"], ["10"]]
    );
}

#[test]
fn a_reason_with_commas_is_one_reason_with_a_bare_code() {
    let sentence =
        "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions";
    for (told, code) in
        [("ReqNodeNotAvail, UnavailableNodes:cs[100,101]", "nodes_unavailable"), (sentence, "resources")]
    {
        let job = read_job("queue", Job::pending(1).with("Reason", told));
        assert_has(&job, json!({"scheduler_reason": told, "reason": {"code": code}, "position": 1}));
    }
}

#[test]
fn a_job_with_no_time_limit_has_no_end() {
    let limited = |limit| Job::running(1, "n1").with("TimeLimit", limit).with("EndTime", "1831535400");
    assert_eq!(read_job("running", limited("UNLIMITED"))["ends_by"], Value::Null);
    assert_eq!(read_job("running", limited("365-00:00:00"))["ends_by"], "2028-01-15T07:50:00Z");
}

#[test]
fn an_unknown_state_or_reason_costs_a_note_and_not_the_answer() {
    let jobs = [Job::pending(1).with("State", "HIBERNATING"), Job::pending(2).with("Reason", "MoonPhase")];
    let queue = login_node(&[], &jobs).run("queue --json").says("HIBERNATING").rows();
    assert_eq!(row(&queue, json!({"id": "1"}))["position"], Value::Null);
    assert_has(row(&queue, json!({"id": "2"})), json!({"position": 1, "reason": {"text": "MoonPhase"}}));
}

#[test]
fn private_jobs_leave_positions_and_starts_unknown() {
    let cluster = login_node(&[], &[Job::pending(1)]);
    cluster.write("replies/config", format!("{CONFIG}PrivateData = jobs,usage\n"));
    let queue = cluster.run("queue --json").says("PrivateData=jobs").rows();
    assert_has(&queue[0], json!({"position": null, "ahead": null}));
    assert_has(&cluster.rows("status")[0], json!({"waiting": null, "free": 4}));
    assert_has(&cluster.rows("fit --gres=gpu:1")[0], json!({"free": 4, "now": null}));
}

#[test]
fn running_reads_what_it_takes_to_tell_who_may_preempt_a_job() {
    let cluster = login_node(&[], &[crate::fake_queue::holding(9, "n1", 4, 60)]);
    cluster.write("replies/config", format!("{}PreemptType = preempt/partition_prio\n", CONFIG));
    let partitions = [("gpu", "PreemptMode=CANCEL"), ("owner", "PriorityTier=9")];
    cluster.write("replies/partition", partitions.map(|(name, settings)| partition(name, settings)).concat());
    cluster.write("replies/node", node("n1", "Gres=gpu:4 Partitions=gpu,owner"));
    assert_eq!(
        cluster.rows("running")[0]["preemptible"]["text"],
        "Jobs in owner may preempt it, and it is then cancelled."
    );
}
