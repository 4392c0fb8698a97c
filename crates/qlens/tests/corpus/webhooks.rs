//! A real week of GitHub's jobs, delivered as webhooks.

use std::collections::BTreeMap;

use github_stand_in::{Event, StandIn};
use serde_json::{Value, json};

use crate::corpus;
use crate::support::ci::{REPO, SECRET, deliver, on};
use crate::support::serving::Serving;
use crate::support::{Sandbox, columns, sum, unzipped};

const NOW: &str = "2026-04-30T00:00:00Z";

/// The log holds each job several times, as it moved on.
fn logged_jobs() -> Vec<Value> {
    let log = unzipped(corpus("github/iree-jobs-2026-04-22_29.csv.gz"));
    let job = |row: csv::Result<BTreeMap<String, String>>| {
        let row = row.unwrap();
        let mut job: Value =
            row.iter().map(|(key, text)| (key, (text != "\\N").then_some(&**text))).collect();
        for (field, column) in [("id", "job_id"), ("run_id", "run_id"), ("run_attempt", "run_attempt")] {
            job[field] = row[column].parse::<u64>().unwrap().into();
        }
        job["labels"] = row["labels"].split_terminator('|').collect();
        job
    };
    csv::Reader::from_reader(&log[..]).deserialize().map(job).collect()
}

#[test]
fn shuffled_and_repeated_deliveries_give_the_waits_of_a_direct_read() {
    let (jobs, sandbox, api) = (logged_jobs(), Sandbox::new(), StandIn::start_at(NOW.parse().unwrap()));
    let figures = |rows: &[Value]| columns(rows, &["pool", "jobs", "abandoned", "p50_s", "p90_s", "max_s"]);
    sandbox.write("jobs.json", json!({"total_count": 0, "jobs": jobs}).to_string());
    let direct = sandbox.rows(&format!("waits --since all --from jobs.json --now {NOW}"));
    assert_eq!(sum(&direct, "jobs"), 15_081);

    let mut serve = sandbox.command(&format!("--repo {REPO} serve --show-private --interval 10s"));
    on(&api, &mut serve).env("QLENS_WEBHOOK_SECRET", SECRET);
    let server = Serving::ready(serve);
    let event = |job: &Value| {
        let body = json!({"action": job["status"], "workflow_job": job, "repository": {"full_name": REPO}});
        Event { name: "workflow_job", body: body.to_string() }
    };
    let mut events = Vec::from_iter(jobs.iter().chain(jobs.iter().step_by(5)).map(event));
    fastrand::Rng::with_seed(1).shuffle(&mut events);
    let mut forged = jobs.iter().find(|job| job["conclusion"] == "success").unwrap().clone();
    forged["id"] = 1.into();
    assert_eq!(deliver(&server, &event(&forged), "another secret"), 401);
    events.iter().for_each(|event| assert_eq!(deliver(&server, event, SECRET), 200));

    let served = || server.json("waits?since=all")["rows"].as_array().unwrap().clone();
    server.until("a poll has all of them", || {
        sum(&served(), "jobs") >= 15_081 && sum(&served(), "abandoned") >= sum(&direct, "abandoned")
    });
    assert_eq!(figures(&served()), figures(&direct));
}
