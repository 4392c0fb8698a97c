//! `sync`, and what `waits` takes from the history.

use serde_json::json;

use crate::accounting::{HEADER, line, load, past};
use crate::fake_slurm::{CONFIG, Job, NOW, login_node};
use crate::support::{Sandbox, assert_has, columns, row};

#[test]
fn a_second_sync_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("sacct.txt", past(1, 80));
    assert_has(&sandbox.rows(&load("sacct.txt"))[0], json!({"source": "fake", "jobs": 80, "changed": 80}));
    assert_has(
        &sandbox.rows(&load("sacct.txt"))[0],
        json!({"jobs": 80, "changed": 0, "has_forecast": false}),
    );
    sandbox.run(&load("sacct.txt")).shows("holds 80 started jobs").shows("--since");
}

#[test]
fn recordings_never_touch_the_users_history() {
    let sandbox = Sandbox::new();
    sandbox.write("sacct.txt", past(1, 8));
    sandbox.run("sync --from sacct.txt").exits(2).says("--history FILE");
    sandbox.write(".local/share/qlens/history.db", "not a database");
    assert!(!sandbox.run("queue --from odd").exits(0).stderr.contains("history"));
}

#[test]
fn time_spent_held_is_not_queue_wait() {
    let sandbox = Sandbox::new();
    let at = NOW as i64 - 90_000;
    sandbox
        .write("sacct.txt", HEADER.to_owned() + &line(1, "ada", [at, at + 86_400, at + 86_460, at + 87_000]));
    assert_has(&sandbox.rows("waits --from sacct.txt --since all")[0], json!({"jobs": 1, "max_s": 60}));
}

#[test]
fn waits_join_the_history_to_those_still_waiting() {
    let sandbox = login_node(&[], &[Job::pending(900).with("EligibleTime", (NOW - 36_000).to_string())]);
    sandbox.write("sacct.txt", past(1, 16)).run(&load("sacct.txt")).exits(0);
    let rows = sandbox.rows("waits --history history.db --since all --by user");
    assert_has(row(&rows, json!({"group": "bo"})), json!({"jobs": 8, "p90_s": 0, "waiting": 0}));
    assert_has(
        row(&rows, json!({"group": "ada"})),
        json!({"jobs": 8, "p90_s": 1800, "waiting": 1, "oldest_waiting_s": 36_000, "p90_with_waiting_s": 36_000}),
    );
    sandbox.run("waits --history history.db --since all").shows("≥10h");
    let by = |grouping| {
        columns(
            &sandbox.rows(&format!("waits --history history.db --since all --by {grouping}")),
            &["group", "jobs"],
        )
    };
    assert_eq!(
        by("hour"),
        [[json!("04:00"), json!(8)], [json!("06:00"), json!(8)], [json!("22:00"), json!(0)]]
    );
    assert_eq!(by("size"), [[json!("1 CPU"), json!(0)], [json!("1 GPU"), json!(16)]]);
}

#[test]
fn old_jobs_are_forgotten() {
    let sandbox = Sandbox::new();
    sandbox.configure("[history]\nretention_days = 1\n").write("sacct.txt", past(1, 800));
    let kept = sandbox.rows(&load("sacct.txt"))[0]["jobs"].as_u64().unwrap();
    assert!((96..=104).contains(&kept), "a day has 96 jobs, but {kept} were kept");
}

/// The days that each call of sacct asked for, as `(start, end)`.
fn windows(sandbox: &Sandbox) -> Vec<(jiff::civil::DateTime, jiff::civil::DateTime)> {
    let after = |call: &str, flag: &str| {
        call.split(' ').skip_while(|word| *word != flag).nth(1).unwrap().parse().unwrap()
    };
    sandbox.calls("sacct").iter().map(|call| (after(call, "-S"), after(call, "-E"))).collect()
}

#[test]
fn sacct_is_asked_in_bounded_windows_and_a_failed_sync_resumes() {
    let sandbox = login_node(&[], &[]);
    sandbox.write("replies/config", format!("{CONFIG}AccountingStorageType = accounting_storage/slurmdbd\n"));
    sandbox.fake("date", "/bin/date +%s");
    sandbox
        .fake("sacct", r#"[ "$(grep -c . "$0.calls")" -le 9 ] || { echo "slurmdbd is down" >&2; exit 1; }"#);
    sandbox.run("sync --since 20d").exits(1).says("slurmdbd is down");
    let first = windows(&sandbox);
    assert!(first.iter().all(|(start, end)| end.duration_since(*start).as_hours() <= 24));

    sandbox.fake("sacct", "").run("sync --since 20d").exits(0);
    let resumed_after = windows(&sandbox)[0].0.duration_since(first[0].0).as_hours();
    assert_eq!(resumed_after, 7 * 24 - 1, "the first week was kept, less the hour that is read again");
    sandbox.run("sync --since 20d").exits(0);
    assert!(windows(&sandbox).len() <= 2);
}

#[test]
fn a_job_that_vanished_from_the_queue_does_not_wait_for_ever() {
    let before = login_node(&[], &[Job::pending(1), Job::running(2, "n1")]);
    let history = format!("sync --history {}", before.path("history.db").display());
    assert_has(&before.rows(&history)[0], json!({"jobs": 2}));
    assert_has(&login_node(&[], &[]).rows(&history)[0], json!({"jobs": 1, "changed": 2}));
}
