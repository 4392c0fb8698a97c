//! Runs, pull requests and branches as pieces of work.

use std::process::Stdio;

use github_stand_in::{Job, Run, Runner, StandIn};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::ci::{REPO, on};
use crate::support::serving::Serving;
use crate::support::{self, Finish, Sandbox, assert_has};

fn ask(api: &StandIn, arguments: &str) -> support::Run {
    on(api, &mut Sandbox::new().command(&format!("--repo {REPO} {arguments}"))).finish()
}

fn ran(api: &StandIn, name: &str, from_s: i64, to_s: i64) -> Job {
    Job::new(name, &["gpu"], api.ago(from_s)).running("r1", api.ago(from_s)).ended("success", api.ago(to_s))
}

/// Three earlier runs built for 20 minutes and then tested for 30. Pull request 12 has built for 5, and its other
/// workflow's job waits. Gives the id of the run that builds.
fn pull_request(api: &StandIn) -> u64 {
    api.add_runner(REPO, Runner::new("r1", &["gpu"]).busy());
    api.add_runner(REPO, Runner::new("r2", &["docs"]).offline());
    for began in [90_000, 80_000, 70_000] {
        let (build, test) =
            (ran(api, "build", began, began - 1200), ran(api, "test", began - 1200, began - 3000));
        api.add_run(Run::new(REPO).workflow("CI").job(build).job(test));
    }
    let of_commit = |workflow| Run::new(REPO).workflow(workflow).pull_request(12, "faster").commit(7);
    api.add_run(of_commit("Docs").job(Job::new("pages", &["docs"], api.ago(400))));
    api.add_run(of_commit("CI").job(Job::new("build", &["gpu"], api.ago(300)).running("r1", api.ago(300))))
}

fn work(api: &StandIn, name: &str) -> Value {
    ask(api, &format!("why '{name}' --json")).rows()[0]["work"].clone()
}

#[test]
fn a_run_s_finish_counts_the_jobs_still_to_come() {
    let api = StandIn::start();
    let run = pull_request(&api);
    let whole = work(&api, &run.to_string());
    assert_has(&whole, json!({"kind": "run", "name": "CI", "running": 1, "to_come": 1, "is_open_run": true}));
    let finish: Timestamp = whole["forecast"]["p50"].as_str().unwrap().parse().unwrap();
    assert!((45..75).contains(&finish.duration_since(api.ago(0)).as_mins()), "{whole}");
    assert_eq!(work(&api, whole["url"].as_str().unwrap())["id"], whole["id"]);
    ask(&api, &format!("why {run}")).shows("1 running, about 1 still to come").shows("Done About");
}

#[test]
fn a_pull_request_is_all_the_runs_of_its_latest_commit_by_any_of_its_names() {
    let api = StandIn::start();
    api.add_run(Run::new(REPO).pull_request(12, "faster").commit(6).job(Job::new(
        "old",
        &["gpu"],
        api.ago(900),
    )));
    pull_request(&api);
    let whole = work(&api, "#12");
    assert_has(&whole, json!({"id": "acme/ml#12", "runs_of": "pull_request", "running": 1, "queued": 1}));
    // Nothing tells when an offline runner returns.
    assert!(whole["forecast"].is_null(), "{whole}");
    for name in ["12", "faster", "acme/ml#12", &format!("{}/checks", whole["url"].as_str().unwrap())] {
        assert_eq!(work(&api, name), whole, "{name}");
    }
    ask(&api, "why 12").shows("Pull request acme/ml#12 (faster)").shows("(pages).").shows("offline");
}

#[test]
fn a_chat_message_has_a_line_for_each_held_pull_request_and_a_server_gives_the_same() {
    let api = StandIn::start();
    pull_request(&api);
    api.add_run(Run::new(REPO).workflow("Nightly").job(Job::new("*all*", &["gpu"], api.ago(100))));
    let message = ask(&api, "queue --by run --format markdown");
    message
        .shows("Held: 1 pull request and 1 other run.")
        .shows("pages has waited 6m for docs")
        .shows(r"\*all\*");
    assert_eq!(message.stdout.lines().filter(|line| line.starts_with("- ")).count(), 2, "{message:?}");

    let sandbox = Sandbox::new();
    let mut serve = sandbox.command(&format!("--repo {REPO} serve --show-private"));
    on(&api, &mut serve);
    assert_eq!(Serving::ready(serve).json("runs")["rows"][0]["work"]["id"], "acme/ml#12");
}

#[test]
fn waiting_for_a_run_outlasts_the_gap_between_its_jobs_and_tells_how_it_ended() {
    for (conclusion, status) in [("success", 0), ("failure", 6)] {
        let (api, sandbox) = (StandIn::start(), Sandbox::new());
        let built = || Run::new(REPO).pull_request(12, "faster").job(ran(&api, "build", 600, 300));
        let run = api.add_run(built().status("in_progress"));
        ask(&api, &format!("wait {run} --until done --timeout 0s")).exits(5);

        let mut wait =
            sandbox.command(&format!("--repo {REPO} wait 12 --until done --interval 1s --timeout 60s"));
        let mut waiting = on(&api, &mut wait).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut said = std::io::BufReader::new(waiting.stderr.take().unwrap());
        std::io::BufRead::read_line(&mut said, &mut String::new()).unwrap();
        api.replace_run(run, built().job(ran(&api, "test", 300, 0).ended(conclusion, api.ago(0))));
        assert_eq!(waiting.wait().unwrap().code(), Some(status));
        ask(&api, &format!("why {run}")).exits(0).shows(if status == 0 { "2 done" } else { "1 FAILED" });
    }
}

#[test]
fn the_step_for_workflows_writes_the_run_and_the_pools_to_the_summary() {
    let (api, sandbox) = (StandIn::start(), Sandbox::new());
    let run = pull_request(&api);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../contrib/job-summary/summary.sh");
    let folder = std::path::Path::new(support::BINARY).parent().unwrap();
    let mut step = sandbox.program("/bin/bash", script);
    on(&api, &mut step)
        .env("PATH", format!("{}:/usr/bin:/bin", folder.display()))
        .env("GITHUB_REPOSITORY", REPO);
    step.env("GITHUB_RUN_ID", run.to_string()).env("GITHUB_STEP_SUMMARY", "summary.md").finish().exits(0);
    let summary = std::fs::read_to_string(sandbox.path("summary.md")).unwrap();
    assert!(summary.contains(&format!("Run {run}")) && summary.contains("| gpu "), "{summary}");
}
