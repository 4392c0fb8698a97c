//! Work as a whole, on a fake Slurm with accounting: arrays, chains, ended jobs and waiting for them.

use serde_json::json;

use crate::fake_queue::{gpu_node, holding, in_minutes, in_stages, wanting};
use crate::fake_slurm::{CONFIG, Job, login_node};
use crate::support::{Sandbox, assert_has, row};

const FAILED: i32 = 6;

/// A line of `sacct` for a run from so many minutes from now to so many. `id` is the raw one and the label.
fn ended(id: &str, name: &str, state: &str, [start, end]: [i64; 2]) -> String {
    let (code, submitted) = (if state == "FAILED" { "3:0" } else { "0:0" }, in_minutes(-60));
    let times = format!("{submitted}|{submitted}|{}|{}", in_minutes(start), in_minutes(end));
    format!("1|{code}|{id}|ada|lab|gpu|normal|{state}|{times}|02:00:00|cpu=1|cpu=1,gres/gpu=1|n1|{name}|\n")
}

fn accounted(gpus_used: u32, jobs: &[Job], past: &[String]) -> Sandbox {
    let cluster = login_node(
        &[gpu_node("n1", gpus_used).replace("CPUAlloc=1", &format!("CPUAlloc={gpus_used}"))],
        jobs,
    );
    cluster.write("replies/config", format!("{CONFIG}AccountingStorageType = accounting_storage/slurmdbd\n"));
    let script = r#"for word; do case $word in --delimiter=*) sed "s/|/${word#*=}/g" "$HOME/replies/past" ;; esac; done"#;
    cluster.fake("sacct", script).write("replies/past", past.concat());
    cluster
}

fn task(job: Job, tasks: &str) -> Job {
    job.with("Name", "sweep").with("ArrayJobID", "1").with("ArrayTaskID", tasks)
}

fn after(id: u32, name: &str, dependency: &str) -> Job {
    wanting(id, 1).with("Name", name).with("Reason", "Dependency").with("Dependency", dependency)
}

/// Array 1 runs two tasks of ten minutes at once. Four have ended, two are half done, and six are to go.
fn sweep(third: &str, others: &[Job]) -> Sandbox {
    let running = |id, number| task(holding(id, "n1", 1, 115), number).with("StartTime", in_minutes(-5));
    let jobs = [
        task(wanting(1, 1), "7-12%2").with("Reason", "JobArrayTaskLimit"),
        running(15, "5"),
        running(16, "6"),
    ];
    let past = [
        ended("11|1_1", "sweep", "COMPLETED", [-25, -15]),
        ended("12|1_2", "sweep", "COMPLETED", [-25, -15]),
        ended("13|1_3", "sweep", third, [-15, -5]),
        ended("14|1_4", "sweep", "COMPLETED", [-15, -5]),
    ];
    accounted(2, &[&jobs, others].concat(), &past)
}

#[test]
fn an_array_is_done_at_the_pace_of_its_ended_tasks_and_sooner_with_a_higher_throttle() {
    let cluster = sweep("FAILED", &[after(20, "collect", "afterok:1_*(unfulfilled)")]);
    let why = cluster.rows("why sweep").remove(0);
    let counts =
        json!({"kind": "array", "total": 12, "succeeded": 3, "failed": 1, "running": 2, "queued": 6});
    assert_has(&why["work"], counts);
    assert_has(
        &why["work"],
        json!({"planned_finish": "2027-01-15T15:55:00Z", "forecast": {"p50": "2027-01-15T08:35:00Z"}}),
    );
    assert_has(
        &why["advice"][0],
        json!({"kind": "throttle", "finish": "2027-01-15T08:15:00Z", "finish_gain_s": 1200}),
    );
    (cluster.run("1").shows("Array 1 (sweep) of ada: 3 done, 1 FAILED (3), 2 running, 6 to go"))
        .shows("Done About 08:35, at 10m a task. By 15:55 at their limits.")
        .shows("Then 20 (collect) will never start. It needs every task of 1 to succeed, and 1 did not.")
        .shows("scontrol update JobId=1 ArrayTaskThrottle=");
    cluster.configure("[advice]\noff = [\"throttle\"]");
    assert!(!cluster.run("why 1").stdout.contains("Throttle"));
    cluster.configure("[advice]\noff = [\"throtle\"]").run("why 1").exits(2).says("throttle");
}

#[test]
fn only_a_dependency_that_can_no_longer_be_met_is_never() {
    let followers = [
        after(20, "all", "afterok:1_*(unfulfilled)"),
        after(21, "next", "afterok:20(unfulfilled)"),
        after(22, "anyway", "afterany:1_*(unfulfilled)"),
        after(23, "either", "afterok:1_*(unfulfilled)?afterok:22(unfulfilled)"),
        after(24, "one", "afterok:1_7(unfulfilled)"),
        task(after(25, "each", "aftercorr:1_*(unfulfilled)"), "3-12").with("ArrayJobID", "25"),
    ];
    let never = |third| {
        let rows = sweep(third, &followers).rows("queue").into_iter();
        Vec::from_iter(
            rows.filter(|row| row["start_condition"]["code"] == "never").map(|row| row["id"].clone()),
        )
    };
    assert_eq!(never("TIMEOUT"), ["20", "21"]);
    assert_eq!(never("COMPLETED"), [""; 0]);
}

#[test]
fn accounting_is_asked_only_about_the_work_in_question_and_its_failure_is_no_count() {
    let cluster = sweep("FAILED", &[wanting(30, 1).with("UserName", "bo")]);
    let selections = |command| {
        cluster.run(command).exits(0);
        Vec::from_iter(
            cluster
                .calls("sacct")
                .iter()
                .map(|call| call.split_once("~ ").unwrap().1.split_once(" -o").unwrap().0.to_owned()),
        )
    };
    assert_eq!(selections("why 1_5"), ["-a -j 1"]);
    assert_eq!(selections(""), ["-u ada -S 2027-01-14T08:00:00"]);
    assert_eq!([selections("why 30"), selections("queue")].concat(), [""; 0]);

    cluster.fake("sacct", "echo 'sacct: error: Connection refused' >&2; exit 1");
    assert_has(
        &cluster.rows("why 1")[0]["work"],
        json!({"total": null, "failed": null, "running": 2, "forecast": null}),
    );
    cluster.run("why 1").shows("Those that have ended may be missing").says("Connection refused");
}

#[test]
fn an_ended_job_says_how_it_ended_and_what_that_strands() {
    let report = after(8, "report", "afterok:7(failed)").with("Reason", "DependencyNeverSatisfied");
    let cluster = accounted(0, &[report], &[ended("7|7", "eval", "FAILED", [-50, -20])]);
    (cluster
        .run("why 7")
        .shows("It ended as FAILED. That was at 07:40, after it ran for 30m, with exit code 3."))
    .shows("after waiting 10m")
    .shows("8 (report) will never start. It needs 7 (eval), which FAILED.");
    assert_has(
        &cluster.rows("why report")[0]["work"],
        json!({"kind": "chain", "total": 2, "failed": 1, "finish_condition": {"code": "never"}}),
    );

    cluster.run("sync --since 1d");
    cluster.write("replies/past", "");
    cluster.run("why eval").shows("with exit code 3").says("from the history");
    cluster.run("why 99").exits(1).says("it may have ended");
}

#[test]
fn the_first_screen_has_a_line_for_each_piece_and_fits_a_terminal() {
    let many = (30..90).map(|id| wanting(id, 8).with("Name", format!("a-rather-long-name-of-a-run-{id}")));
    let cluster =
        sweep("FAILED", &Vec::from_iter(many.chain([after(20, "collect", "afterok:1_*(unfulfilled)")])));
    let run = cluster.run("");
    run.shows("Needs you 20 collect It will never start.").shows("1 sweep 1 task FAILED: 3.");
    run.shows("Running 1 sweep 3 done, 2 running, 6 to go done about")
        .shows("and 56 more, the last to start")
        .shows("Free now 6");
    let lines = Vec::from_iter(run.stdout.lines().chain(run.stderr.lines()));
    assert!(lines.len() <= 24 && lines.iter().all(|line| line.chars().count() <= 80), "{}", run.stdout);
    assert_eq!(cluster.rows("why")[0]["id"], "30");
    cluster.run("stauts").exits(2).says("status");
}

/// Jobs 1 and 2 wait, run, and then end as given.
fn wait_for_two(arguments: &str, outcomes: [&str; 2]) -> (Sandbox, crate::support::Run) {
    let named = |job: Job| job.with("Name", "$(touch owned); x");
    let end = |(id, state)| named(holding(id, "n1", 1, 0)).with("State", state);
    let stages = [
        [1, 2].map(|id| named(wanting(id, 1))),
        [1, 2].map(|id| named(holding(id, "n1", 1, 60))),
        [end((1, outcomes[0])), named(holding(2, "n1", 1, 60))],
        [(1, outcomes[0]), (2, outcomes[1])].map(end),
    ];
    let cluster = login_node(&[], &[]);
    in_stages(&cluster, &stages.map(|jobs| login_node(&[gpu_node("n1", 0)], &jobs)));
    let log = r#"--exec 'echo "$QLENS_EVENT $QLENS_JOB_ID $QLENS_JOB_NAME" >>events'"#;
    let run = cluster.run(&format!("wait {arguments} --until done --interval 1s --timeout 60s --json {log}"));
    (cluster, run)
}

#[test]
fn waiting_until_done_succeeds_only_if_all_do_and_tells_each_event() {
    let (cluster, run) = wait_for_two("--me", ["COMPLETED"; 2]);
    row(&run.rows(), json!({"id": "2", "ending": "succeeded"}));
    let events = ["start 1", "start 2", "end 1", "end 2"].map(|event| format!("{event} $(touch owned); x\n"));
    assert_eq!(std::fs::read_to_string(cluster.path("events")).unwrap(), events.concat());
    assert!(!cluster.path("owned").exists());

    let (cluster, run) = wait_for_two("2 1", ["OUT_OF_MEMORY", "COMPLETED"]);
    assert_has(&run.exits(FAILED).json()["rows"][0], json!({"id": "1", "ending": "failed"}));
    assert_eq!(cluster.calls("squeue").len(), 3);
    Sandbox::new().run("--from odd wait").exits(2).says("--me");
}

#[test]
fn a_job_that_vanishes_has_not_succeeded() {
    let cluster = login_node(&[], &[]);
    in_stages(&cluster, &[login_node(&[], &[holding(1, "n1", 1, 60)]), login_node(&[], &[])]);
    cluster
        .run("wait 1 --until done --interval 1s --timeout 60s")
        .exits(1)
        .says("nothing tells how it ended");
}

#[test]
fn a_kubernetes_job_of_many_completions_is_one_piece_of_work() {
    let workload = json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload",
        "metadata": {"name": "job-scan-1", "namespace": "lab", "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "scan"}]},
        "spec": {"queueName": "q", "podSets": [{"name": "main", "count": 4}]},
        "status": {"admission": {"clusterQueue": "q"}, "conditions": [
            {"type": "QuotaReserved", "status": "True"}, {"type": "Admitted", "status": "True", "lastTransitionTime": "2027-01-15T07:15:00Z"}]}});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "scan", "namespace": "lab"},
        "spec": {"completions": 40, "parallelism": 4},
        "status": {"startTime": "2027-01-15T07:15:00Z", "active": 4, "succeeded": 13, "failed": 5, "failedIndexes": "2,6-7"}});
    let sandbox = Sandbox::new();
    sandbox.write("all.json", json!({"kind": "List", "items": [workload, job]}).to_string());
    (sandbox.run("why scan --from all.json --now 2027-01-15T08:00:00Z"))
        .shows("Job scan of lab: 13 done, 3 FAILED (2, 6, 7), 4 running, 20 to go")
        .shows("About 08:55, at 10m a task.")
        .shows("2 pods failed along the way.");
}
