//! Forecasts as a user meets them, on a cluster whose pattern is known.

use std::fmt::Write;
use std::fs;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::accounting::{load, past};
use crate::fake_slurm::{Job, NOW, login_node, node};
use crate::support::{Sandbox, assert_has, row};

const ONE_GPU: &str = "cpu=1,gres/gpu=1,node=1";

/// The moment at which a burst has filled the node, and the next job has begun to wait.
fn busy_cluster() -> Sandbox {
    let asking = |job: Job, user: &str, ago: u32| {
        let at = (NOW as i64 - i64::from(ago)).to_string();
        job.with("UserName", user)
            .with("Account", "lab")
            .with("tres-alloc", ONE_GPU)
            .with("tres-per-node", "gres/gpu:1")
            .with("SubmitTime", &at)
            .with("EligibleTime", &at)
    };
    let running = (9001..9005)
        .map(|id| asking(Job::running(id, "n1"), "bo", 5).with("StartTime", (NOW - 5).to_string()));
    let jobs: Vec<Job> = running.chain([asking(Job::pending(9005), "ada", 1)]).collect();
    login_node(&[node("n1", "Gres=gpu:4 GresUsed=gpu:4 CPUAlloc=4 State=MIXED")], &jobs)
}

fn seconds_ahead(instant: &Value) -> i64 {
    instant.as_str().unwrap().parse::<Timestamp>().unwrap().as_second() - NOW as i64
}

#[test]
fn without_a_history_a_line_says_how_to_get_a_forecast() {
    let sandbox = busy_cluster();
    let queue = sandbox.run("queue --json");
    assert_has(&queue.says("qlens sync").rows()[0], json!({"forecast": null}));
    assert!(!sandbox.path(".local").exists(), "a query writes nothing");
}

#[test]
fn the_forecast_learns_that_jobs_end_long_before_their_limits() {
    let sandbox = busy_cluster();
    sandbox.configure("[history]\npath = \"~/history.db\"\n").write("sacct.txt", past(1, 1600));
    assert_has(&sandbox.rows(&load("sacct.txt"))[0], json!({"has_forecast": true}));
    let trained = fs::read(sandbox.path("history.db")).unwrap();

    let job = &sandbox.rows("queue")[0];
    let [p10, p50, p90] = ["p10", "p50", "p90"].map(|quantile| seconds_ahead(&job["forecast"][quantile]));
    assert_eq!(seconds_ahead(&job["planned_start"]), 7195);
    assert!(0 <= p10 && p10 <= p50 && p50 <= p90 && (1200..2700).contains(&p50), "{job}");
    sandbox.run("").shows("PROBABLY");
    sandbox
        .run("why 9005")
        .shows("Probably about 08:")
        .shows("nine times in ten by")
        .shows("the median error was");
    sandbox.run("wait 9005 --timeout 0s").exits(5).says("probably 08:");
    assert!(seconds_ahead(&sandbox.rows("fit --gres=gpu:1 -t 2h")[0]["forecast"]["p50"]) > 0);
    assert!(fs::read(sandbox.path("history.db")).unwrap() == trained, "a query trains nothing");

    sandbox.run("sync").exits(0);
    let history = rusqlite::Connection::open(sandbox.path("history.db")).unwrap();
    let number = |sql| history.query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap();
    assert_eq!(number("SELECT p50 FROM forecasts WHERE job = '9005'") - NOW as i64, p50);
    assert_eq!(number("SELECT busy FROM pool_samples WHERE total = 4"), 4);
    let measured = sandbox.rows("backtest");
    let loss = |method| row(&measured, json!({"method": method}))["loss"].as_f64().unwrap();
    assert!(loss("forecast") < loss("rolling") / 2.0, "{measured:?}");
}

#[test]
fn a_trace_is_backtested_and_a_bad_one_is_refused_by_line() {
    let mut trace = "; MaxProcs: 4\n".to_owned();
    for job in 0..800 {
        let wait = if job % 8 < 4 { 0 } else { 1800 };
        writeln!(
            trace,
            "{} {} {wait} 1800 1 -1 -1 1 7200 -1 1 1 1 -1 1 -1 -1 -1",
            job + 1,
            job / 8 * 7200 + job % 8
        )
        .unwrap();
    }
    let sandbox = Sandbox::new();
    sandbox.write("good.swf", &trace).write("bad.swf", trace + "801 soon\n");
    assert_has(
        &sandbox.rows("backtest good.swf --predictions out.csv")[0],
        json!({"method": "forecast", "jobs": 640}),
    );
    let predictions = fs::read_to_string(sandbox.path("out.csv")).unwrap();
    assert!(predictions.starts_with("job_id,p10_s,p50_s,p90_s\n161,") && predictions.lines().count() == 641);
    sandbox.run("backtest bad.swf").exits(1).says("bad.swf").says("line 802");
}
