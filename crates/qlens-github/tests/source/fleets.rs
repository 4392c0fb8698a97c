//! Fleets whose runners are in no list, or not under the labels that ask for them.

use github_stand_in::{Fault, Run, Runner};
use qlens_model::{Capacity, JobState, Needs, Topic};

use crate::lab::*;

const HOUR_S: i64 = 3600;

fn with_one_runner() -> Lab {
    let lab = Lab::new();
    lab.runner(Runner::new("bench", &["bench"]));
    lab
}

#[test]
fn larger_runners_are_known_by_their_usual_names_and_by_the_organisation_s_list() {
    let lab = with_one_runner();
    lab.api.add_hosted_runner("acme", "GPU-T4");
    lab.runner(Runner::new("own", &["ubuntu-22.04-32core"]).offline());
    let labels =
        ["ubuntu-latest-16-cores", "windows-2022-8core", "gpu-t4", "ubuntu-22.04-32core", "ubuntu-lastest"];
    labels.iter().for_each(|label| _ = lab.queue(label, &[label], HOUR_S));
    let rules = lab.rules();
    let found = labels.map(|label| diagnosis(rules.snapshot(), label));
    assert_eq!(found, ["hosted", "hosted", "hosted", "down", "no_runner"]);
    assert!(is_never(&*rules, "ubuntu-lastest"));

    lab.api.add_fault(Fault::Forbidden("hosted-runners".into()));
    let rules = lab.rules();
    assert!(!is_never(&*rules, "gpu-t4"));
    assert_says(reason_text(rules.snapshot(), "gpu-t4"), "a larger runner's, which could not be listed");
}

#[test]
fn a_hosted_label_is_github_s_on_its_cloud_and_one_s_own_on_a_server() {
    let mut lab = Lab::new();
    lab.runner(Runner::new("own", &["ubuntu-latest", "bench"]).offline());
    lab.queue("plain", &["ubuntu-latest"], 600);
    lab.queue("own", &["self-hosted", "ubuntu-latest"], 600);
    let snapshot = lab.snapshot();
    assert_eq!(
        ["ubuntu-latest", "self-hosted+ubuntu-latest"].map(|pool| diagnosis(&snapshot, pool)),
        ["hosted", "down"]
    );
    lab.settings.api_url = Some(format!("{}/api/v3", lab.api.url()));
    assert_eq!(reason(&lab.snapshot(), "plain"), "runners_offline");
}

#[test]
fn a_server_keeps_a_job_queued_for_two_days() {
    let mut lab = with_one_runner();
    lab.queue("day", &["bench"], 30 * HOUR_S);
    lab.queue("days", &["bench"], 50 * HOUR_S);
    assert_eq!(job(&lab.snapshot(), "day").state, JobState::Stuck);
    lab.settings.api_url = Some(format!("{}/api/v3", lab.api.url()));
    let snapshot = lab.snapshot();
    assert_eq!(job(&snapshot, "day").state, JobState::Waiting);
    assert_says(reason_text(&snapshot, "days"), "after 48 hours");
}

#[test]
fn a_scale_set_s_runners_spell_its_underscores_as_hyphens() {
    let lab = Lab::new();
    lab.runner(Runner::new("linux-x86-64-k7p2q-runner-b4n8d", &[]).unlabelled().busy());
    lab.queue("test", &["Linux_x86_64"], 300);
    let snapshot = lab.snapshot();
    assert_eq!(
        (pool_names(&snapshot), diagnosis(&snapshot, "linux_x86_64")),
        (vec!["linux_x86_64"], "scaling")
    );
    assert_eq!(snapshot.pools[0].capacity.busy, Some(1));
}

#[test]
fn labels_made_for_one_run_are_one_pool() {
    let lab = Lab::new();
    let label = |run: u64| format!("codebuild-ml-{run}-1");
    let [first, second] = ["first", "second"].map(|name| lab.queue(name, &[], HOUR_S));
    lab.runner(Runner::new("i-0a1", &[&label(first)]).ephemeral().busy());
    lab.runner(Runner::new("left", &[&label(first - 7)]).ephemeral().offline());
    let running = lab.job("first", &[&label(first)], HOUR_S).running("i-0a1", lab.api.ago(60));
    lab.api.replace_run(first, Run::new(REPO).job(running));
    lab.api.replace_run(second, Run::new(REPO).job(lab.job("second", &[&label(second)], HOUR_S)));
    let rules = lab.rules();
    let snapshot = rules.snapshot();
    assert_eq!((pool_names(snapshot), reason(snapshot, "second")), (vec!["codebuild-ml-{run}"], "scaling"));
    assert_eq!(field(&snapshot.pools[0].details, "runs_on")[0], "codebuild-ml-${{ github.run_id }}");
    assert!(!is_never(&*rules, "second"));
}

#[test]
fn a_pool_at_zero_is_known_by_its_earlier_jobs() {
    let lab = with_one_runner();
    lab.add(lab.ended("test", "arc", "arc-x7k2p-runner-9fj4d", 10, 9000));
    lab.add(lab.ended("test", "once", "i-0", 10, 9000));
    (1..=3).for_each(|number| _ = lab.add(lab.ended("test", "ec2", &format!("i-{number}"), 10, 9000)));
    let labels = ["arc", "ec2", "once", "typo"];
    labels.iter().for_each(|label| _ = lab.queue(label, &[label], HOUR_S));
    let status = lab.ask(&Needs::of(&[Topic::Capacity, Topic::Jobs])).unwrap();
    assert_eq!(
        labels.map(|pool| diagnosis(status.snapshot(), pool)),
        ["scaling", "scaling", "unknown", "no_runner"]
    );
    let rules = lab.rules();
    assert_eq!(labels.map(|name| is_never(&*rules, name)), [false, false, false, true]);
    assert_eq!(rules.snapshot().jobs.len(), 4, "earlier runs are no part of the past");
}

#[test]
fn without_an_admin_s_token_the_runners_in_jobs_are_the_least() {
    let lab = Lab::new();
    [REPO, "acme"].iter().for_each(|scope| lab.api.add_fault(Fault::RunnersForbidden(scope.to_string())));
    for (label, runner, age_s) in [
        ("two", "b", 900),
        ("two", "b", 9000),
        ("two", "passing", 900),
        ("two", "retired", 900_000),
        ("two", "retired", 990_000),
    ] {
        lab.add(lab.ended("test", label, runner, 10, age_s));
    }
    for (label, runner) in [("one", "shark"), ("two", "a")] {
        lab.add(lab.job("running", &[label], 900).running(runner, lab.api.ago(600)));
        lab.queue("waiting", &[label], 600);
    }
    let snapshot = lab.snapshot();
    let least = |name, count| field(&pool(&snapshot, name).details, count).as_u64();
    let found = ["one", "two"].map(|name| {
        (least(name, "total_at_least"), least(name, "busy_at_least"), diagnosis(&snapshot, name))
    });
    assert_eq!(found, [(Some(1), Some(1), "saturated"), (Some(2), Some(1), "unknown")]);
    assert_eq!(pool(&snapshot, "one").capacity, Capacity::default());
}
