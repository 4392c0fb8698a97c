//! A whole organisation, read at the cost of its active repositories.

use github_stand_in::{Fault, Run, Runner};

use crate::lab::*;

const MONTH_S: i64 = 30 * 86_400;

fn organisation(repos: i64, active: i64) -> Lab {
    let mut lab = Lab::new();
    lab.settings.repos = vec!["Acme/*".into()];
    for number in 0..repos {
        lab.api.push(
            &format!("acme/r{number}"),
            lab.api.ago(number + if number < active { 600 } else { MONTH_S }),
        );
    }
    lab
}

#[test]
fn of_300_repositories_the_20_active_are_read_again_within_60_requests() {
    let lab = organisation(300, 20);
    lab.api.add_runner("acme", Runner::new("shared", &["h100"]).busy());
    let queue_in_each = |age_s| {
        for repo in (0..20).map(|number| format!("acme/r{number}")) {
            lab.api.push(&repo, lab.api.ago(age_s));
            lab.api.add_run(Run::new(&repo).job(lab.job("test", &["h100"], age_s)));
        }
    };
    for repo in (0..20).map(|number| format!("acme/r{number}")) {
        lab.api.add_fault(Fault::RunnersForbidden(repo.clone()));
        // More runs than one page holds.
        (1..=110).for_each(|hours| {
            _ = lab.api.add_run(Run::new(&repo).job(lab.ended("test", "h100", "shared", 5, hours * 3600)))
        });
    }
    queue_in_each(300);
    let snapshot = lab.snapshot();
    assert_eq!(snapshot.jobs.len(), 20);
    assert_says(
        &notes(&snapshot),
        "Of 300 repositories in acme, only those with a push or a run in the last 7 days are read: 20.",
    );
    let first = lab.cost();

    lab.snapshot();
    let unchanged = lab.cost();
    queue_in_each(10);
    lab.api.add_runner("acme", Runner::new("another", &["h100"]).busy());
    assert_eq!(lab.snapshot().jobs.len(), 40);
    let all_changed = lab.cost();
    println!(
        "requests that count: {first} at first, {unchanged} with no change, {all_changed} with a new run in each"
    );
    assert!(unchanged <= 5 && all_changed <= 60, "{unchanged} and {all_changed}");
}

#[test]
fn a_scheduled_run_in_a_quiet_repository_is_found_and_kept() {
    let lab = organisation(12, 1);
    lab.api.add_run(Run::new("acme/r11").event("schedule").job(lab.job("nightly", &["h100"], 60)));
    let found = [(); 5].map(|()| lab.snapshot().jobs.len());
    assert_eq!(found, [0, 0, 1, 1, 1]);
}

#[test]
fn little_quota_goes_to_the_queue_alone() {
    let lab = organisation(12, 1);
    lab.api.add_run(Run::new("acme/r0").job(lab.ended("test", "h100", "r", 5, 3600)));
    let open = lab.api.add_run(Run::new("acme/r0").job(lab.job("test", &["h100"], 60)));
    lab.api.set_quota(100);
    assert_eq!(lab.snapshot().jobs.len(), 1);
    let paths =
        lab.api.take_requests().into_iter().map(|request| request.path).filter(|path| path.contains("/runs"));
    let expected = ["".to_owned(), format!("/{open}/jobs")]
        .map(|end| format!("/repos/acme/r0/actions/runs{end}?per_page=100"));
    assert_eq!(Vec::from_iter(paths), expected);
}

#[test]
fn a_quiet_organisation_has_an_empty_queue_and_a_missing_one_has_none() {
    let mut lab = organisation(3, 0);
    assert_eq!(lab.snapshot().visibility, qlens_model::Visibility::All);
    lab.settings.repos = vec!["octo/*".into()];
    assert_says(&lab.error(), "no organisation is named octo");
    lab.settings.repos = vec!["a b/*".into()];
    assert_says(&lab.error(), "not the name of an organisation");
}
