//! Forecasts as a user meets them, on a cluster whose pattern is known.

use std::fmt::Write;
use std::fs;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::accounting::{load, past};
use crate::fake_queue::{holding, in_minutes, wanting};
use crate::fake_slurm::{CONFIG, Job, NOW, login_node, node, partition};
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
    sandbox.run("").shows("starts about 08:");
    sandbox
        .run("why 9005")
        .shows("Starts about 08:")
        .shows("Hardly before 08:")
        .shows("If every job runs to its limit: 09:59")
        .shows("The history is too short for a track record");
    let finish = &sandbox.rows("why 9005")[0]["work"]["forecast"];
    assert!((p50 + 1700..=p50 + 1900).contains(&seconds_ahead(&finish["p50"])), "{finish}");
    sandbox.run("why 9001").shows("About 08:29, and nine times in ten by");
    sandbox.run("wait 9005 --timeout 0s").exits(5).says("probably 08:");
    assert!(seconds_ahead(&sandbox.rows("fit --gres=gpu:1 -t 2h")[0]["forecast"]["p50"]) > 0);
    assert!(fs::read(sandbox.path("history.db")).unwrap() == trained, "a query trains nothing");

    sandbox.run("sync").exits(0);
    let p50 = seconds_ahead(&sandbox.rows("queue")[0]["forecast"]["p50"]);
    let history = rusqlite::Connection::open(sandbox.path("history.db")).unwrap();
    let number = |sql| history.query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap();
    assert_eq!(number("SELECT p50 FROM forecasts WHERE job = '9005'") - NOW as i64, p50);
    assert_eq!(number("SELECT busy FROM pool_samples WHERE total = 4"), 4);
    assert_eq!(number("SELECT count(*) FROM forecast_parts"), 1);
    let measured = sandbox.rows("backtest");
    let loss = |method| row(&measured, json!({"method": method}))["loss"].as_f64().unwrap();
    assert!(
        loss("forecast") < loss("rolling") / 2.0 && loss("in_use").max(loss("recent_waits")) < 0.1,
        "{measured:?}"
    );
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

/// A history in which no job waits for more than half an hour.
fn trained_history() -> Vec<u8> {
    let sandbox = Sandbox::new();
    sandbox.write("sacct.txt", past(1, 1600)).run(&load("sacct.txt")).exits(0);
    fs::read(sandbox.path("history.db")).unwrap()
}

/// Seeded queues before or within a maintenance. One in three holds an array that is too long to be played.
#[test]
fn no_forecast_contradicts_a_bound_of_the_rules() {
    let (history, mut rng) = (trained_history(), fastrand::Rng::with_seed(19));
    let (mut forecasts, mut put_off) = (0, 0);
    for case in 0..12 {
        let closes = rng.i64(-30..200);
        let reopens = closes.max(0) + rng.i64(60..600);
        // Each job's limit and begin time in minutes, and whether anything but waiting stands in its way.
        let mut wishes = Vec::new();
        let mut jobs = vec![holding(9000, "n1", 4, 1)];
        for id in 0..8 {
            let (limit, begins, kind) =
                (rng.i64(5..240), rng.i64(1..500) * i64::from(rng.u8(..3) == 0), rng.u8(..8));
            let job = wanting(9001 + id, rng.u32(1..=4)).with("TimeLimit", format!("{limit}:00"));
            jobs.push(match kind {
                0 => job.with("Reason", "JobHeldUser").with("PriorityLong", "0"),
                1 => job.with("Partition", "stopped"),
                _ if begins > 0 => job.with("Reason", "BeginTime").with("EligibleTime", in_minutes(begins)),
                2 if id > 0 => {
                    job.with("Reason", "Dependency").with("Dependency", "afterok:9000(unfulfilled)")
                }
                _ => job,
            });
            wishes.push((limit, begins, kind < 2));
        }
        if case % 3 == 0 {
            jobs.push(
                wanting(9100, 1)
                    .with("ArrayJobID", "9100")
                    .with("ArrayTaskID", "1-4100")
                    .with("PriorityLong", "1"),
            );
        }
        let cluster = login_node(
            &[node("n1", "Gres=gpu:4 GresUsed=gpu:4 CPUAlloc=1 State=MIXED Partitions=gpu,stopped")],
            &jobs,
        );
        let (start, end) = (in_minutes(closes), in_minutes(reopens));
        cluster
            .write("history.db", &history)
            .write("replies/partition", partition("gpu", "") + &partition("stopped", "State=DOWN"))
            .write(
                "replies/reservation",
                format!(
                    "ReservationName=m StartTime={start} EndTime={end} Nodes=n1 Users=root Accounts=(null)\n"
                ),
            );
        let queue = cluster.rows("queue --history history.db");
        let mut asked = Vec::from_iter(
            (9001..)
                .zip(&wishes)
                .map(|(id, wish)| (row(&queue, json!({"id": id.to_string()})).clone(), *wish)),
        );
        let (limit, begins) = (closes.max(0) + 10, rng.i64(1..100));
        let shape =
            format!("fit -p gpu --gres=gpu:1 -t {limit} --begin now+{begins}minutes --history history.db");
        asked.push((cluster.rows(&shape).remove(0), (limit, begins, false)));

        for (job, (limit, begins, needs_action)) in asked.iter().filter(|(job, _)| !job["forecast"].is_null())
        {
            let starts = ["p10", "p50", "p90"].map(|quantile| seconds_ahead(&job["forecast"][quantile]));
            let is_allowed = |start: &i64| {
                *start >= begins * 60 && (start + limit * 60 <= closes * 60 || *start >= reopens * 60)
            };
            assert!(
                !needs_action && starts.is_sorted() && starts.iter().all(is_allowed),
                "case {case}: {job}"
            );
            forecasts += 1;
            put_off += u32::from(starts[0] == reopens * 60);
        }
    }
    assert!(forecasts > 50 && put_off > 10, "{forecasts} forecasts, {put_off} at the reservation's end");
}

#[test]
fn a_job_behind_a_long_one_is_not_told_that_it_starts_as_others_have() {
    let rehearsal = |id| holding(id, "n1", 4, 480).with("Name", "long").with("TimeLimit", "20:00:00");
    let running = rehearsal(9001).with("StartTime", in_minutes(-720));
    let cluster = login_node(
        &[node("n1", "Gres=gpu:4 GresUsed=gpu:4 CPUAlloc=1 State=MIXED")],
        &[running, wanting(9002, 1).with("SubmitTime", in_minutes(-1)).with("EligibleTime", in_minutes(-1))],
    );
    let job = cluster.write("history.db", trained_history()).rows("queue --history history.db").remove(0);
    assert!(seconds_ahead(&job["forecast"]["p50"]) > 2 * 3600, "{job}");
}

#[test]
fn a_short_history_boasts_of_no_record_and_quotes_recent_waits() {
    let sandbox = busy_cluster();
    let synced = sandbox.write("sacct.txt", past(1, 240)).run(&load("sacct.txt"));
    synced.shows("too short for a track record");
    let why = sandbox.run("why 9005 --history history.db");
    why.shows("go by recent waits").shows("too short for a track record");
    assert_has(
        &sandbox.rows("why 9005 --history history.db")[0]["track_record"],
        json!({"basis": "recent_waits", "loss_ratio": null}),
    );
}

#[test]
fn a_question_reads_what_has_ended_since_the_last_sync_within_a_day() {
    let sandbox = busy_cluster();
    let config = format!("{CONFIG}AccountingStorageType = accounting_storage/slurmdbd\n");
    sandbox.write("replies/config", config).write("sacct.txt", past(1, 1600)).fake("sacct", "true");
    let windows_after = |synced: &str| {
        let before = sandbox.calls("sacct").len();
        sandbox
            .run(&format!("sync --from sacct.txt --as fake --now {synced} --history {synced}.db"))
            .exits(0);
        sandbox.run(&format!("queue --history {synced}.db")).exits(0);
        sandbox.calls("sacct").split_off(before).join("\n")
    };
    assert_eq!(windows_after("2027-01-15T07:58:00Z"), "");
    assert!(windows_after("2027-01-15T03:00:00Z").contains("-S 2027-01-15T03:00:00 -E 2027-01-15T08:00:00"));
    let late = windows_after("2027-01-10T03:00:00Z");
    assert!(
        late.contains("-S 2027-01-14T08:00:00 -E 2027-01-15T08:00:00") && late.lines().count() == 1,
        "{late}"
    );
}
