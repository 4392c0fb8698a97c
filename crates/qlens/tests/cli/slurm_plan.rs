//! Planned starts and advice, on queues small enough to work out by hand.

use serde_json::{Value, json};

use crate::fake_queue::{gpu_node, holding, in_minutes, planned_minutes, wanting};
use crate::fake_slurm::{CONFIG, Job, login_node, node, partition};
use crate::support::{Sandbox, assert_has, columns, row};

/// In minutes from now.
fn starts<const N: usize>(cluster: &Sandbox, ids: [u32; N]) -> [Option<i64>; N] {
    let queue = cluster.rows("queue");
    ids.map(|id| planned_minutes(row(&queue, json!({"id": id.to_string()}))))
}

fn why(cluster: &Sandbox, job: &str) -> Value {
    cluster.rows(&format!("why {job}")).remove(0)
}

fn advice(cluster: &Sandbox, job: &str) -> Vec<Vec<Value>> {
    columns(why(cluster, job)["advice"].as_array().unwrap(), &["command", "gain_s"])
}

fn array(job: Job, id: u32, tasks: &str) -> Job {
    job.with("ArrayJobID", id.to_string()).with("ArrayTaskID", tasks)
}

fn after(id: u32, dependency: &str) -> Job {
    Job::pending(id).with("Reason", "Dependency").with("Dependency", dependency)
}

#[test]
fn eight_jobs_of_one_gpu_start_together_and_the_ninth_after_them() {
    let told = |id: u32| wanting(id, 1).with("StartTime", in_minutes(60 + 120 * i64::from(id - 1)));
    let jobs: Vec<Job> = (1..=9).map(told).chain([holding(20, "n1", 8, 60)]).collect();
    let cluster = login_node(&[gpu_node("n1", 8)], &jobs);
    assert_eq!(starts(&cluster, [1, 2, 3, 4, 5, 6, 7, 8]), [Some(60); 8]);
    assert_eq!(starts(&cluster, [9]), [Some(180)]);
    cluster.run("why 8").shows("Starts 09:00").shows("own estimate is 23:00");
    assert_eq!(planned_minutes(&cluster.rows("fit --gres=gpu:7 -t 60")[0]), Some(180));
}

#[test]
fn a_later_job_is_backfilled_only_if_it_delays_no_one() {
    let jobs =
        [holding(9, "n1", 4, 60), wanting(1, 8), wanting(2, 1), wanting(3, 1).with("TimeLimit", "59:00")];
    let cluster = login_node(&[gpu_node("n1", 4)], &jobs);
    assert_eq!(starts(&cluster, [1, 2, 3]), [Some(60), Some(180), Some(0)]);
    cluster.run("why 2").shows("There is room, but it is kept for 1 job ahead (1 of ada)");
    assert_eq!(advice(&cluster, "2"), [[json!("scontrol update JobId=2 TimeLimit=1:00:00"), json!(10_800)]]);

    cluster.write("replies/config", format!("{CONFIG}SchedulerType = sched/builtin\n"));
    assert_eq!(starts(&cluster, [3]), [Some(180)], "without backfill no job passes another");
}

#[test]
fn a_job_of_several_nodes_waits_until_they_are_free_at_once() {
    let wide = |id, nodes: &str| wanting(id, 8).with("NumNodes", nodes).with("MaxNodes", nodes);
    let nodes = [gpu_node("n1", 0), gpu_node("n2", 8), gpu_node("n3", 1)];
    let jobs = [
        holding(8, "n2", 8, 100),
        holding(9, "n3", 1, 300),
        wide(1, "3"),
        wide(2, "2"),
        wide(3, "2"),
        wanting(4, 8).with("TimeLimit", "100:00"),
    ];
    let expected = [Some(300), Some(100), Some(420), Some(0)];
    assert_eq!(starts(&login_node(&nodes, &jobs), [1, 2, 3, 4]), expected);
}

#[test]
fn the_parts_of_a_heterogeneous_job_need_room_side_by_side() {
    let part = |id: u32| wanting(id, 8).with("HetJobID", "1").with("HetJobOffset", (id - 1).to_string());
    let jobs = [holding(9, "n2", 8, 300), part(1), part(2), wanting(3, 8)];
    let cluster = login_node(&[gpu_node("n1", 0), gpu_node("n2", 8)], &jobs);
    assert_eq!(starts(&cluster, [1, 2, 3]), [Some(300), Some(300), Some(0)]);
    cluster.run("why 1+1").shows("only together with 1+0");

    let one_node = login_node(&[gpu_node("n1", 0)], &[part(1), part(2)]);
    assert_has(
        &why(&one_node, "1+0"),
        json!({"planned_start": null, "start_condition": {"code": "unknown"}}),
    );
}

#[test]
fn a_dependency_is_followed_to_its_jobs_start_or_end() {
    let jobs = [
        holding(9, "n1", 8, 60),
        wanting(1, 8),
        after(2, "afterok:1(unfulfilled)"),
        after(3, "afterany:2(unfulfilled),afterok:9(unfulfilled)"),
        after(4, "afterany:2(unfulfilled)?afterok:9(unfulfilled)"),
        after(5, "after:1+10(unfulfilled)"),
        after(6, "afternotok:1(unfulfilled)"),
        after(7, "afterok:777(unfulfilled)"),
    ];
    let cluster = login_node(&[gpu_node("n1", 8)], &jobs);
    let expected = [Some(180), Some(300), Some(60), Some(70), None, None];
    assert_eq!(starts(&cluster, [2, 3, 4, 5, 6, 7]), expected);
    cluster.run("why 2").shows("It waits for job 1 to succeed (planned to start in 1h)");
    cluster.run("why 6").shows("only if job 1 fails");
    cluster.run("why 7").shows("job 777, which is not listed");
}

#[test]
fn a_dependency_on_one_task_does_not_wait_for_the_whole_array() {
    let jobs = [
        array(wanting(1, 8), 1, "1-3"),
        after(2, "afterok:1_2(unfulfilled)"),
        array(after(3, "aftercorr:1_*(unfulfilled)"), 3, "1-3"),
        after(4, "afterok:1_*(unfulfilled)"),
    ];
    let cluster = login_node(&[gpu_node("n1", 0)], &jobs);
    assert_eq!(starts(&cluster, [2, 3, 4]), [Some(240), Some(120), Some(360)]);
}

#[test]
fn a_throttled_array_starts_task_by_task() {
    let rest = array(wanting(1, 1), 1, "2-4%1").with("Reason", "JobArrayTaskLimit");
    let cluster = login_node(&[gpu_node("n1", 1)], &[array(holding(2, "n1", 1, 30), 1, "1"), rest]);
    assert_eq!(starts(&cluster, [1]), [Some(30)]);
    cluster.run("why 1_4").shows("all taken by job 1_1").shows("All done By 14:30 at their limits.");
}

#[test]
fn a_reservation_admits_its_own_jobs_and_puts_off_others() {
    let own = wanting(3, 1).with("Reservation", "class").with("Reason", "Reservation");
    let jobs = [wanting(1, 1), wanting(2, 1).with("TimeLimit", "30:00"), own];
    let cluster = login_node(&[gpu_node("n1", 0)], &jobs);
    let (start, end) = (in_minutes(60), in_minutes(240));
    cluster.write(
        "replies/reservation",
        format!("ReservationName=class StartTime={start} EndTime={end} Nodes=n1 Users=ada Accounts=(null)\n"),
    );
    assert_eq!(starts(&cluster, [1, 2, 3]), [Some(240), Some(0), Some(60)]);
}

#[test]
fn never_is_not_said_of_a_job_that_only_waits() {
    let nodes = [gpu_node("n1", 8), node("n2", "Gres=gpu:8 State=DOWN")];
    let endless = holding(9, "n1", 8, 0).with("TimeLimit", "UNLIMITED");
    let long = |id| Job::pending(id).with("TimeLimit", "5:00:00").with("Reason", "PartitionTimeLimit");
    let jobs = [
        endless,
        wanting(1, 1),
        wanting(2, 1).with("ReqNodes", "n2"),
        long(3).with("Partition", "short,gpu"),
    ];
    let cluster = login_node(&nodes, &jobs);
    cluster.write("replies/partition", partition("gpu", "") + &partition("short", "MaxTime=03:00:00"));
    for (job, text) in
        [("1", "after job 9 ends, which has no time limit"), ("2", "once nodes return to service: n2")]
    {
        assert_has(
            &why(&cluster, job),
            json!({"planned_start": null, "start_condition": {"code": "after", "text": text}}),
        );
    }
    assert_eq!(planned_minutes(&why(&cluster, "3")), Some(0), "its other partition takes it");
}

#[test]
fn a_model_is_changed_in_place_only_where_slurm_can() {
    let nodes = [
        node("n1", "Gres=gpu:h100:4 GresUsed=gpu:h100:4 State=MIXED CPUAlloc=1"),
        node("n2", "Gres=gpu:a100:4"),
    ];
    for (prefix, opening) in
        [("gres/", "scontrol update JobId=1 "), ("gres:", "scontrol write batch_script 1 - | ")]
    {
        let jobs =
            [holding(9, "n1", 4, 60), wanting(1, 4).with("tres-per-node", format!("{prefix}gpu:h100:4"))];
        let all = advice(&login_node(&nodes, &jobs), "1");
        let (command, saved) = (all[0][0].as_str().unwrap(), &all[0][1]);
        assert!(command.starts_with(opening) && command.ends_with("res=gpu:a100:4"), "{command}");
        assert_eq!(saved, 3600);
    }
}

#[test]
fn a_held_job_shows_what_else_is_in_its_way() {
    let held = wanting(1, 8).with("Reason", "JobHeldUser").with("EligibleTime", in_minutes(90));
    let cluster =
        login_node(&[gpu_node("n1", 8)], &[holding(9, "n1", 8, 60), held.with("PriorityLong", "0")]);
    let row = why(&cluster, "1");
    assert_eq!(
        columns(row["obstacles"].as_array().unwrap(), &["code"]),
        [["held"], ["begin_time"], ["nodes"]]
    );
    assert_eq!(row["advice"][0]["command"], "scontrol release 1");
    assert_eq!(planned_minutes(&row["advice"][0]), Some(90));
}

#[test]
fn hidden_reservations_give_no_start_to_a_job_that_they_may_hold_back() {
    let job = wanting(1, 1).with("Reason", "ReqNodeNotAvail, May be reserved for other job");
    let cluster = login_node(&[gpu_node("n1", 0)], &[job]);
    cluster.write("replies/config", format!("{CONFIG}PrivateData = reservations\n"));
    assert_has(&why(&cluster, "1"), json!({"planned_start": null, "advice": []}));
}

#[test]
fn a_shape_that_lacks_the_reservation_that_a_partition_needs_never_starts() {
    let cluster = login_node(&[], &[]);
    cluster.write("replies/partition", crate::fake_slurm::partition("gpu", "ReqResv=YES"));
    let fit = &cluster.rows("fit -c1")[0];
    assert_eq!(
        (&fit["planned_start"], fit["start_condition"]["code"].as_str()),
        (&Value::Null, Some("never"))
    );
}
