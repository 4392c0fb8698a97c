//! What the history keeps of each job, and what becomes of a file that the last release wrote.

use serde_json::json;

use crate::simulated_slurm::{DAY, HOUR, Life, SimulatedSlurm, T0, select};
use crate::support::{Sandbox, assert_has, fixture};

const FACTS: [&str; 8] =
    ["priority", "qos", "gpu_model", "nodes", "outcome", "exit_code", "array_or_run", "preempted"];

fn facts(sandbox: &Sandbox, condition: &str) -> Vec<String> {
    select(sandbox, &format!("SELECT {} FROM jobs WHERE {condition} ORDER BY id", FACTS.join(", ")))
}

#[test]
fn slurm_tells_every_fact() {
    let waiting = Life { id: 6, submit: T0 - HOUR, start: None, end: T0 + DAY };
    let cluster = SimulatedSlurm::new((3..=5).map(|id| Life::short(id, T0 - DAY)).chain([waiting]));
    cluster.sync().exits(0);
    assert_eq!(
        facts(&cluster.sandbox, "true"),
        [
            "103|normal|a100|n1|failed|2||0",
            "104|normal|a100|n1|completed|0|1000|0",
            "105|normal|a100|n1|preempted|143||1",
            "106|normal|a100|||||"
        ]
    );
}

#[test]
fn accountings_json_tells_them_in_every_release() {
    let codes = [json!(3), json!({"set": true, "infinite": false, "number": 3})];
    for code in codes {
        let time = json!({"submission": T0, "eligible": T0, "start": T0 + 1, "end": T0 + 9});
        let job = json!({"job_id": 1, "partition": "gpu", "state": {"current": "FAILED"}, "time": time, "nodes": "n1",
            "qos": "high", "priority": 7, "exit_code": {"return_code": code}, "derived_exit_code": {}});
        let sandbox = Sandbox::new();
        sandbox.write("sacct.json", json!({"jobs": [job]}).to_string());
        sandbox.run("sync --from sacct.json --history history.db").exits(0);
        assert_eq!(facts(&sandbox, "true"), ["7|high||n1|failed|3||0"]);
    }
}

#[test]
fn a_past_is_still_read_where_sacct_refuses_a_column_that_only_the_history_needs() {
    let cluster = SimulatedSlurm::new([Life::short(3, T0 - HOUR)]);
    for call in (1..20).step_by(2) {
        cluster.fault(
            "sacct",
            call,
            r#"echo 'sacct: error: Invalid field requested: "Priority"' >&2; exit 1"#,
        );
    }
    cluster.sync().exits(0);
    assert_eq!(facts(&cluster.sandbox, "true"), ["|normal|a100|n1|failed|||0"]);
}

#[test]
fn kueue_and_github_tell_those_that_they_know() {
    let known = |kind: &str| {
        let sandbox = Sandbox::new();
        sandbox.run(&format!("sync --from odd --source {kind} --history history.db")).exits(0);
        let is_known = |fact: &&str| !facts(&sandbox, &format!("{fact} IS NOT NULL")).is_empty();
        FACTS.into_iter().filter(is_known).collect::<Vec<_>>()
    };
    assert_eq!(known("kueue")[..3], ["priority", "qos", "gpu_model"]);
    assert_eq!(known("github"), ["nodes", "outcome", "array_or_run"]);

    let sandbox = Sandbox::new();
    let evictions =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../qlens-kueue/tests/fixtures/evictions/objects.json");
    sandbox.write("objects.json", std::fs::read(evictions).unwrap());
    sandbox.run("sync --from objects.json --history history.db").exits(0);
    assert_eq!(facts(&sandbox, "preempted AND name = 'preempted-keeps-place'"), ["100|normal||||||1"]);
}

#[test]
fn a_history_of_version_3_opens_whole_and_sync_fills_it_in() {
    let cluster = SimulatedSlurm::new([Life::short(3, T0 - 2 * DAY)]);
    let sandbox = &cluster.sandbox;
    sandbox.write("history.db", fixture("history/version-3.db.gz"));
    let stored = || {
        let jobs = "SELECT source, submitted, id, pool, name, user, account, tasks, gpus, cpus, request, time_limit_s,
                    eligible, started, ended FROM jobs WHERE source < 5";
        let others = ["pools", "pool_samples", "share_samples", "forecasts"]
            .map(|table| cluster.select(&format!("SELECT * FROM {table} WHERE source < 5")));
        (
            cluster.select(jobs),
            others,
            cluster.select("SELECT kind, name, seen_at, model FROM sources WHERE id < 5"),
        )
    };
    let before = stored();
    assert_eq!((before.0.len(), cluster.select("PRAGMA user_version").concat()), (1481, "3".into()));
    // The simulated cluster, as that release would have left it after a sync.
    let at = T0 - 2 * DAY;
    let synced = format!(
        "INSERT INTO sources VALUES (5, 'slurm', 'fake', 0, {T0}, {T0}, NULL);
         INSERT INTO jobs VALUES (5, {at}, '3', 'gpu', 'train', 'ada', 'lab', 1, 1, 1, 'as it was', 60, {at}, {at} + 60, {at} + 600)"
    );
    rusqlite::Connection::open(sandbox.path("history.db")).unwrap().execute_batch(&synced).unwrap();

    assert_has(
        &cluster.sandbox.rows("sync --since 6d --history history.db")[0],
        json!({"jobs": 1, "changed": 1}),
    );
    assert!(stored() == before, "the migration changed what was stored");
    assert_eq!(facts(sandbox, "request = 'as it was'"), ["103|normal|a100|n1|failed|2||0"]);
}
