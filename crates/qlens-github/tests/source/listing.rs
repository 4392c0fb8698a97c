//! Finding every job, at the least cost.

use github_stand_in::{Fault, Run, Runner};
use qlens_model::{JobState, Needs, Topic, Visibility};

use crate::lab::*;

fn queue_many(lab: &Lab, runs: i64) {
    for number in 1..=runs {
        // Some runs share a second, as at the edge of a window they can.
        lab.queue(&format!("job {number}"), &["h100"], 100 + (number + 1) / 3);
    }
}

#[test]
fn the_oldest_of_1200_runs_is_found_and_a_second_read_is_free() {
    let lab = Lab::new();
    queue_many(&lab, 1199);
    lab.queue("oldest", &["h100"], 5000);
    let first = lab.snapshot();
    assert_eq!((first.jobs.len(), position(&first, "oldest")), (1200, Some(1)));
    assert!(!notes(&first).contains("partial"), "{}", notes(&first));
    let asked = lab.api.take_requests().len();
    // The user, the newest page, four empty statuses, four lists of runners and groups, the workflow's finished runs, and queued runs:
    // ten pages, the empty one at the cap, and two more.
    assert_eq!(asked, 1200 + 1 + 1 + 4 + 4 + 1 + 13);

    assert_eq!(lab.snapshot().jobs.len(), 1200);
    let statuses: Vec<u16> = lab.api.take_requests().iter().map(|request| request.status).collect();
    assert_eq!(statuses, vec![304; asked]);
}

#[test]
fn a_change_is_seen_through_the_cache() {
    let lab = Lab::new();
    let id = lab.queue("train", &["h100"], 60);
    assert_eq!(job(&lab.snapshot(), "train").state, JobState::Waiting);
    let later = lab.api.ago(-30);
    lab.api.set_now(later);
    assert_eq!(lab.snapshot().taken_at, later);
    lab.api.replace_run(id, Run::new(REPO).job(lab.job("train", &["h100"], 60).running("r", lab.api.ago(1))));
    assert_eq!(job(&lab.snapshot(), "train").state, JobState::Running);
}

#[test]
fn runs_in_every_open_status_are_read() {
    let lab = Lab::new();
    for status in ["requested", "pending", "waiting", "queued", "in_progress"] {
        lab.api.add_run(Run::new(REPO).status(status).job(lab.job(status, &["h100"], 9000)));
    }
    for _ in 0..100 {
        lab.add(lab.job("newer", &["h100"], 50).ended("cancelled", lab.api.ago(40)));
    }
    let snapshot = lab.snapshot();
    assert_eq!(Vec::from_iter(snapshot.jobs.iter().map(|job| job.state)), [JobState::Waiting; 5]);
}

#[test]
fn a_stale_index_hides_neither_a_new_run_nor_a_known_one() {
    let lab = Lab::new();
    lab.api.add_run(Run::new(REPO).unindexed().job(lab.job("hidden", &["h100"], 5000)));
    assert_eq!(position(&lab.snapshot(), "hidden"), Some(1));
    queue_many(&lab, 100);
    assert_eq!(position(&lab.snapshot(), "hidden"), Some(1));
}

#[test]
fn a_run_that_shifting_pages_hide_is_found() {
    let lab = Lab::new();
    queue_many(&lab, 230);
    lab.api.add_fault(Fault::PagesShift(1));
    let snapshot = lab.snapshot();
    assert_eq!(snapshot.jobs.iter().filter(|job| job.state == JobState::Waiting).count(), 229);
    assert!(!notes(&snapshot).contains("partial"));
}

#[test]
fn a_short_listing_is_called_partial_and_never_healthy() {
    let lab = Lab::new();
    lab.occupied("r", &["h100"]);
    (0..100).for_each(|_| _ = lab.add(lab.ended("done", "h100", "r", 1, 60)));
    lab.api.add_fault(Fault::Overcount(2));
    let snapshot = lab.snapshot();
    assert_says(&notes(&snapshot), "partial: it lacks 2 runs");
    assert_eq!(diagnosis(&snapshot, "h100"), "unknown");
}

#[test]
fn a_large_run_is_read_in_smaller_pages() {
    let lab = Lab::new();
    lab.api
        .add_run((0..256).fold(Run::new(REPO), |run, leg| run.job(lab.job(&leg.to_string(), &["h100"], 60))));
    lab.api.add_fault(Fault::JobPagesFailAbove(50));
    let snapshot = lab.snapshot();
    assert_eq!(snapshot.jobs.len(), 256);
    assert!(!notes(&snapshot).contains("partial"));
    lab.api.take_requests();
    lab.snapshot();
    assert!(lab.api.take_requests().iter().all(|request| request.status == 304));
}

#[test]
fn runners_serve_only_their_repository_or_organisation() {
    let mut lab = Lab::new();
    lab.settings.api_url = Some(format!("{}/api/v3/", lab.api.url()));
    lab.settings.repos.push("Acme/Web".into());
    (0..120)
        .for_each(|number| lab.api.add_runner("acme", Runner::new(&format!("o{number}"), &["cpu"]).busy()));
    lab.runner(Runner::new("own", &["h100"]));
    lab.api.add_run(Run::new("acme/web").job(lab.job("web gpu", &["h100"], 600)).job(lab.job(
        "web cpu",
        &["cpu"],
        600,
    )));
    lab.queue("ml gpu", &["h100"], 500);
    let snapshot = lab.snapshot();
    assert_eq!(pool(&snapshot, "cpu").capacity.total, Some(120));
    let reasons = ["web gpu", "web cpu", "ml gpu"].map(|name| reason(&snapshot, name));
    assert_eq!(reasons, ["no_runner", "runners_busy", "idle_runner"]);
}

#[test]
fn only_what_is_needed_is_asked_for() {
    let lab = Lab::new();
    lab.occupied("r", &["h100"]);
    let rules = lab.ask(&Needs::of(&[Topic::Capacity])).unwrap();
    assert_eq!(rules.snapshot().visibility, Visibility::Nothing);
    assert!(lab.api.take_requests().iter().all(|request| request.path.contains("runner")));
    lab.ask(&Needs::of(&[Topic::Jobs])).unwrap();
    assert!(lab.api.take_requests().iter().all(|request| !request.path.contains("/runners")));
}

#[test]
fn past_waits_count_only_real_ones_and_finished_runs_are_read_once() {
    let lab = Lab::new();
    let (at, new) = (|seconds| lab.api.ago(seconds), |name, age| lab.job(name, &["h100"], age));
    lab.api.add_run(
        Run::new(REPO)
            .job(new("first try", 9000).running("r", at(8900)).ended("failure", at(8000)))
            .job(new("gave up", 9000).ended("cancelled", at(8500)))
            .job(new("skipped", 9000).ended("skipped", at(9001)))
            .job(new("copy", 5000).attempt(2).running("r", at(8900)).ended("success", at(8000)))
            .job(new("second try", 5000).attempt(2).running("r", at(4980)).ended("success", at(4000))),
    );
    lab.add(new("too old", 900_000).running("r", at(899_000)).ended("success", at(898_000)));
    let needs = Needs { since: Some(at(86_400)), ..Needs::of(&[Topic::Past]) };
    let waits = |needs: &Needs| -> Vec<(String, Option<i64>)> {
        let rules = lab.ask(needs).unwrap();
        let wait =
            |job: &qlens_model::Job| job.started.map(|at| at.duration_since(job.eligible.unwrap()).as_secs());
        rules.snapshot().jobs.iter().map(|job| (job.name.clone(), wait(job))).collect()
    };
    let expected =
        [("first try".into(), Some(100)), ("gave up".into(), None), ("second try".into(), Some(20))];
    assert_eq!(waits(&needs), expected);
    lab.api.take_requests();
    assert_eq!(waits(&needs), expected);
    assert!(lab.api.take_requests().iter().all(|request| !request.path.contains("/jobs")));
    assert_eq!(waits(&Needs::of(&[Topic::Past])).len(), 4);
}
