//! `usage`, and the periods of `waits`, on the accounting of a real Slurm that was kept busy.

use std::collections::BTreeMap;

use serde_json::json;

use crate::support::{FIXTURES, Sandbox, assert_has, fixture, row, sum};

/// 2026-12-29T01:20:00Z, and ten minutes later.
const WINDOW: (i64, i64) = (1_798_507_200, 1_798_507_800);
const IN_WINDOW: &str = "--since 2026-12-29T01:20:00Z --until 2026-12-29T01:30:00Z";

fn busy(command: &str) -> String {
    format!("{command} --from {FIXTURES}/slurm/busy")
}

struct Accounted {
    account: String,
    gpus: i64,
    eligible: i64,
    start: i64,
    end: i64,
}

fn accounted() -> Vec<Accounted> {
    let text = String::from_utf8(fixture("slurm/busy/sacct.txt.gz")).unwrap();
    let job = |line: &str| {
        let fields = Vec::from_iter(line.split('|'));
        let gpus = fields[15].split(',').find_map(|tres| tres.strip_prefix("gres/gpu=")).unwrap();
        let [gpus, eligible, start, end] =
            [gpus, fields[9], fields[10], fields[11]].map(|text| text.parse().unwrap());
        Accounted { account: fields[3].into(), gpus, eligible, start, end }
    };
    text.lines().skip(1).map(job).collect()
}

fn gpu_hours((since, until): (i64, i64)) -> BTreeMap<String, f64> {
    let mut hours = BTreeMap::new();
    for Accounted { account, gpus, start, end, .. } in accounted() {
        *hours.entry(account).or_default() +=
            (gpus * (end.min(until) - start.max(since)).max(0)) as f64 / 3600.0;
    }
    hours
}

#[test]
fn only_the_part_of_a_job_within_the_period_counts() {
    let rows = Sandbox::new().rows(&busy(&format!("usage {IN_WINDOW}")));
    let (used, before) = (gpu_hours(WINDOW), gpu_hours((2 * WINDOW.0 - WINDOW.1, WINDOW.0)));
    assert_eq!(rows.len(), 3);
    for (account, hours) in &used {
        let row = row(&rows, json!({"group": account}));
        let all: f64 = used.values().sum();
        for (field, expected) in
            [("gpu_hours", *hours), ("share", hours / all), ("change", hours / before[account] - 1.0)]
        {
            assert!((row[field].as_f64().unwrap() - expected).abs() < 1e-9, "{field} of {row}");
        }
    }
    assert_has(
        row(&rows, json!({"group": "vision"})),
        json!({"entitled": 50.0 / 101.0, "runner_hours": null}),
    );
}

#[test]
fn a_period_that_the_past_does_not_cover_is_not_compared_with() {
    let run = Sandbox::new().run(&busy("usage --json"));
    run.says("may not cover the period");
    assert_eq!(sum(&run.rows(), "jobs"), accounted().len() as u64);
    assert!(run.rows().iter().all(|row| row["change"].is_null() && row["previous"].is_null()));
}

#[test]
fn jobs_that_the_history_also_has_count_once() {
    let sandbox = Sandbox::new();
    let alone = sandbox.rows(&busy("usage --by user"));
    sandbox.run(&busy("sync --history h.db")).exits(0);
    assert_eq!(sandbox.rows(&busy("usage --by user --history h.db")), alone);
}

#[test]
fn failures_are_counted_and_cancellations_are_not() {
    let sandbox = Sandbox::new();
    let line = |(id, state): (usize, &str)| {
        format!("{id}|ada|p|{state}|1798500000|1798500000|1798503600|cpu=2|n1\n")
    };
    let states =
        ["COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "CANCELLED by 7"].into_iter().enumerate();
    sandbox.write(
        "sacct.txt",
        format!(
            "JobID|User|Partition|State|Submit|Start|End|AllocTRES|NodeList\n{}",
            String::from_iter(states.map(line))
        ),
    );
    let rows = sandbox.rows("usage --from sacct.txt --now 2026-12-30T00:00:00Z --by user");
    assert_has(&rows[0], json!({"group": "ada", "jobs": 5, "failed": 3, "cpu_hours": 10.0, "unit": "cpu"}));
}

#[test]
fn markdown_is_a_whole_report() {
    let run = Sandbox::new().run(&busy(&format!("usage {IN_WINDOW} --format markdown")));
    run.shows("### Usage of lab, 29 Dec 2026 01:20 to 29 Dec 2026 01:30").shows("than in the period before");
    run.shows("| ACCOUNT | GPU-H | CPU-H | SHARE | ENTITLED | CHANGE |");
}

#[test]
fn waits_end_at_until_and_can_be_of_one_size() {
    let sandbox = Sandbox::new();
    let within = |job: &&Accounted| (WINDOW.0..=WINDOW.1).contains(&job.eligible) && job.gpus == 4;
    let rows = sandbox.rows(&busy(&format!("waits {IN_WINDOW} --size 4")));
    assert_eq!(sum(&rows, "jobs"), accounted().iter().filter(within).count() as u64);
    sandbox.run(&busy("waits --since 1h --until 2h")).exits(2).says("--until is not after --since");
}

#[test]
fn trends_end_at_until() {
    let answer = Sandbox::new()
        .run("trends -p GPUQ --from odd --source slurm --since 3d --until 2d --json")
        .exits(0)
        .json();
    let instant = |value: &serde_json::Value| value.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let last = instant(&answer["rows"][0]["points"].as_array().unwrap().last().unwrap()["at"]);
    assert!((48..50).contains(&instant(&answer["taken_at"]).duration_since(last).as_hours()));
}
