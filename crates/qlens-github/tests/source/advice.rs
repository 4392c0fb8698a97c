//! What holds a job by name, and the commands that would help it.

use github_stand_in::{Fault, Job, Run};
use jiff::SignedDuration;
use qlens_model::{Advice, RunTimes, TimeLimits};

use crate::lab::*;

struct HourEach;

impl RunTimes for HourEach {
    fn real(&self, _: &qlens_model::Job) -> Option<SignedDuration> {
        Some(SignedDuration::from_hours(1))
    }
}

fn advice(lab: &Lab, name: &str, run_times: &dyn RunTimes) -> Vec<Advice> {
    let rules = lab.rules();
    rules.explain(index(&*rules, name), run_times).advice
}

#[test]
fn only_the_superseded_runs_of_its_own_branch_are_to_be_cancelled() {
    let lab = Lab::new();
    lab.occupied("r", &["h100"]);
    let add = |branch, commit, job: Job| {
        lab.api.add_run(Run::new(REPO).pull_request(7, branch).commit(commit).job(job))
    };
    let old = add("fix", 2, lab.job("old", &["h100"], 800));
    add("fix", 2, lab.job("elsewhere", &["a100"], 800));
    add("ada:fix", 3, lab.job("a fork's", &["h100"], 700));
    add("fix", 4, lab.job("same commit", &["h100"], 600));
    lab.api.add_run(Run::new(REPO).branch("fix").event("workflow_dispatch").job(lab.job(
        "by hand",
        &["h100"],
        550,
    )));
    add("fix", 4, lab.job("mine", &["h100"], 500));

    let timed = advice(&lab, "mine", &HourEach);
    assert_eq!((timed.len(), timed[0].gain_s), (1, Some(3600)));
    assert_eq!(timed[0].command, format!("gh run cancel {old} --repo github.example/acme/ml"));
    assert_eq!(advice(&lab, "mine", &TimeLimits)[0].command, timed[0].command);
    assert!(advice(&lab, "old", &HourEach).is_empty() && advice(&lab, "a fork's", &HourEach).is_empty());
}

#[test]
fn a_blocked_job_names_its_environment_or_its_concurrency_group() {
    let lab = Lab::new();
    let held = |name, status| Run::new(REPO).job(lab.job(name, &["h100"], 600).held(status));
    let reviewed = lab.api.add_run(held("reviewed", "waiting").deploying_to("production", Some("ada")));
    lab.api.add_run(held("timed", "waiting").deploying_to("staging", None));
    lab.api.add_run(held("grouped", "pending").behind_in("ci-main"));
    let snapshot = lab.snapshot();
    assert_eq!(
        reason_text(&snapshot, "reviewed"),
        "The environment production holds it for approval by ada."
    );
    assert_eq!(
        reason_text(&snapshot, "timed"),
        "The environment staging holds it for a wait timer with 20m left."
    );
    assert_says(reason_text(&snapshot, "grouped"), "The concurrency group ci-main holds it");
    assert_eq!(
        advice(&lab, "reviewed", &TimeLimits)[0].command,
        format!(
            "gh api --hostname github.example -X POST repos/acme/ml/actions/runs/{reviewed}/pending_deployments \
             -F 'environment_ids[]=161' -f state=approved -f comment=Approved"
        )
    );
    assert!(advice(&lab, "timed", &TimeLimits).is_empty());

    // An Enterprise Server lacks this route.
    lab.api.add_fault(Fault::Html { path: "concurrency_groups".into(), status: 404 });
    let snapshot = lab.snapshot();
    assert_says(reason_text(&snapshot, "grouped"), "A concurrency group or max-parallel");
    assert!(!snapshot.is_partial);
}

#[test]
fn a_mistyped_label_leads_to_its_file_on_its_branch() {
    let lab = Lab::new();
    lab.occupied("r", &["h100"]);
    lab.api.add_run(Run::new(REPO).pull_request(7, "ada:$(fix)").job(lab.job("typo", &["h-100"], 600)));
    let advice = advice(&lab, "typo", &TimeLimits).remove(0);
    assert_says(&advice.text, "Change h-100 to h100");
    assert_eq!(
        advice.command,
        "gh browse .github/workflows/ci.yml --repo github.example/ada/ml '--branch=$(fix)'"
    );
}

#[test]
fn a_job_has_its_pull_request_even_from_a_fork() {
    let lab = Lab::new();
    lab.api.add_run(Run::new(REPO).pull_request(7, "fix").job(lab.job("own", &["h100"], 600)));
    lab.api.add_run(Run::new(REPO).pull_request(8, "ada:fix").job(lab.job("fork", &["h100"], 600)));
    let numbers = || ["own", "fork"].map(|name| field(&job(&lab.snapshot(), name).details, "pull_request"));
    assert_eq!(numbers(), [7, 8]);
    lab.api.take_requests();
    assert_eq!(numbers(), [7, 8]);
    assert!(lab.api.take_requests().iter().all(|request| !request.path.contains("/pulls")));
}
