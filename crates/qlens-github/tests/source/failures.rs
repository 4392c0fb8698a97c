//! Each failure gives the right answer, or a message with the remedy.

use std::time::Duration;

use github_stand_in::{Fault, Run, Runner, StandIn, TOKEN};
use qlens_model::{Needs, Topic};

use crate::lab::*;

#[test]
fn an_expired_token_is_named_and_tried_once() {
    let mut lab = Lab::new();
    lab.set("GH_ENTERPRISE_TOKEN", "expired-secret");
    assert_says(&lab.error(), "has expired: renew token_file if that is set, or else run `gh auth login`");
    assert_eq!(lab.api.take_requests().len(), 1);
    assert!(!contents(&lab.capture()).contains("expired-secret"));
}

#[test]
fn without_a_token_a_public_queue_is_read_and_a_private_one_explained() {
    let mut lab = Lab::new();
    lab.set("GH_ENTERPRISE_TOKEN", "");
    lab.queue("train", &["h100"], 60);
    let snapshot = lab.snapshot();
    assert_eq!((position(&snapshot, "train"), &snapshot.me), (Some(1), &None));
    lab.api.add_fault(Fault::Private(REPO.into()));
    assert_says(&lab.error(), "no token was found either. If it is private, run `gh auth login`");
}

#[test]
fn an_unseen_repository_fails_alone() {
    let mut lab = Lab::new();
    lab.api.add_fault(Fault::Missing(REPO.into()));
    assert_says(&lab.error(), "acme/ml was not found. Check its name; if it is private");
    lab.settings.repos.push("acme/web".into());
    lab.api.add_run(Run::new("acme/web").job(lab.job("build", &["cpu"], 60)));
    let snapshot = lab.snapshot();
    assert_eq!(snapshot.jobs.len(), 1);
    assert_says(&notes(&snapshot), "partial: acme/ml was not found");
}

#[test]
fn those_who_may_not_list_runners_still_get_the_queue() {
    let lab = Lab::new();
    lab.occupied("r", &["h100"]);
    lab.queue("train", &["h100"], 600);
    lab.api.add_fault(Fault::RunnersForbidden("acme".into()));
    lab.queue("shared", &["a100"], 600);
    let snapshot = lab.snapshot();
    assert_eq!([diagnosis(&snapshot, "h100"), diagnosis(&snapshot, "a100")], ["saturated", "unknown"]);

    lab.api.add_fault(Fault::RunnersForbidden(REPO.into()));
    let snapshot = lab.snapshot();
    assert_eq!((position(&snapshot, "train"), reason(&snapshot, "train")), (Some(1), "queued"));
    assert_eq!((pool(&snapshot, "h100").capacity.total, diagnosis(&snapshot, "h100")), (None, "saturated"));
    assert!(snapshot.nodes.is_none());
    assert_says(&notes(&snapshot), "takes a repository admin");
    assert_says(&lab.ask(&Needs::of(&[Topic::Capacity])).err().unwrap().to_string(), "Administration: read");
}

#[test]
fn a_person_has_no_organisation_runners_to_miss() {
    let mut lab = Lab::new();
    lab.settings.repos = vec!["octo/toy".into()];
    lab.api.add_runner("octo/toy", Runner::new("r", &["h100"]));
    lab.api.add_run(Run::new("octo/toy").job(lab.job("typo", &["h10O"], 600)));
    assert_eq!(reason(&lab.snapshot(), "typo"), "no_runner");
}

#[test]
fn a_spent_quota_keeps_the_longest_waits_and_binds_the_next_read() {
    let lab = Lab::new();
    (1..=5).for_each(|hours| _ = lab.queue(&format!("{hours}h"), &["h100"], hours * 3600));
    lab.api.set_quota(4);
    let snapshot = lab.snapshot();
    assert_eq!((snapshot.jobs.len(), position(&snapshot, "5h")), (2, Some(1)));
    assert_says(&notes(&snapshot), "rate limit is reached; try again after 20");
    assert_says(&notes(&snapshot), "the jobs of 3 open runs");
    assert_eq!(lab.api.take_requests().len(), 5);

    assert_says(&lab.error(), "rate limit is reached");
    assert!(lab.api.take_requests().is_empty());
}

#[test]
fn a_short_secondary_limit_is_sat_out_and_a_long_one_reported() {
    let lab = Lab::new();
    lab.queue("train", &["h100"], 60);
    lab.api.add_fault(Fault::SecondaryLimit { retry_after_s: Some(1) });
    assert_eq!(lab.snapshot().me.as_deref(), Some("octo"));
    lab.api.take_requests();
    lab.api.add_fault(Fault::SecondaryLimit { retry_after_s: None });
    assert_says(&lab.error(), "rate limit is reached; try again in ");
    assert_eq!(lab.api.take_requests().len(), 1);
}

#[test]
fn an_outage_is_not_hammered_and_its_page_leaks_no_token() {
    let lab = Lab::new();
    (0..50).for_each(|_| _ = lab.queue("train", &["h100"], 60));
    lab.api.add_fault(Fault::Html { path: "/jobs".into(), status: 502 });
    assert_says(&lab.error(), "HTTP 502 for acme/ml. Try again later");
    assert_eq!(lab.api.take_requests().iter().filter(|request| request.status == 502).count(), 9);
    assert!(!contents(&lab.capture()).contains(TOKEN));
}

#[test]
fn a_run_deleted_during_the_read_leaves_no_gap() {
    let lab = Lab::new();
    lab.occupied("r", &["h100"]);
    let deleted = lab.queue("deleted", &["h100"], 600);
    lab.api.add_fault(Fault::Html { path: format!("{deleted}/jobs"), status: 404 });
    assert_eq!(diagnosis(&lab.snapshot(), "h100"), "healthy");
}

#[test]
fn a_web_page_or_silence_points_at_the_url() {
    let mut lab = Lab::new();
    lab.api.add_fault(Fault::Html { path: "/".into(), status: 200 });
    assert_says(&lab.error(), "ends in /api/v3");
    lab.settings.timeout_s = Some(1);
    lab.api.add_fault(Fault::Delay(Duration::from_secs(600)));
    assert_says(&lab.error(), "Check the network, the API URL and timeout_s");
}

#[test]
fn a_renamed_repository_is_followed() {
    let lab = Lab::new();
    lab.api.add_run(Run::new("acme/new").job(lab.job("train", &["h100"], 60)));
    lab.api
        .add_fault(Fault::Redirect { from: "/repos/acme/ml".into(), to: lab.api.url() + "/repos/acme/new" });
    assert_eq!(lab.snapshot().jobs.len(), 1);
}

#[test]
fn nothing_is_sent_to_another_host() {
    let (lab, other) = (Lab::new(), StandIn::start());
    (0..101).for_each(|number| lab.runner(Runner::new(&number.to_string(), &["h100"])));
    lab.api.add_fault(Fault::LinksTo(other.url()));
    assert_says(&notes(&lab.snapshot()), "next page is on another host");
    lab.api.add_fault(Fault::Redirect { from: "/repos".into(), to: other.url() + "/repos" });
    assert_says(&lab.error(), "redirected to another host");
    assert!(other.take_requests().is_empty());
}

#[test]
fn a_damaged_cache_costs_only_requests() {
    let lab = Lab::new();
    lab.queue("train", &["h100"], 60);
    lab.snapshot();
    for entry in std::fs::read_dir(lab.home.path().join(".cache/qlens/github")).unwrap() {
        let path = entry.unwrap().path();
        assert!(!std::fs::read_to_string(&path).unwrap().contains(TOKEN));
        std::fs::write(path, "{").unwrap();
    }
    assert_eq!(lab.snapshot().jobs.len(), 1);
}

#[test]
fn wrong_settings_are_reported_before_any_request() {
    let mut lab = Lab::new();
    let good = lab.settings.clone();
    for text in ["h100: [a", "h100: a", "- a\n- b", "", "labels: [a]", "h100: [a]\nh100: [b]", "h100: {a: b}"]
    {
        lab.settings.pools_file = Some(lab.write("runners.yaml", text));
        assert_says(&lab.error(), "runners.yaml: ");
        assert_says(&lab.error(), "a list of runner names");
    }
    for (toml, part) in [
        ("pools_file = 'absent.yaml'", "pools file absent.yaml"),
        ("ignore_labels = ['(']", "ignore_labels: \"(\""),
        ("priority_label = 'p[0-9]'", "needs a group"),
        ("slurm = {source = 'lab', job_names = ['{name}']}", "{runner}"),
        ("token_file = 'absent'", "token_file must be the path of a file"),
        ("orgs = ['a/b']", "not the name of an organisation"),
    ] {
        let (repos, api_url) = (good.repos.clone(), good.api_url.clone());
        lab.settings = qlens_github::Settings { repos, api_url, ..toml::from_str(toml).unwrap() };
        assert_says(&lab.error(), part);
    }
    assert!(lab.api.take_requests().is_empty());
    assert!(toml::from_str::<qlens_github::Settings>("repo = 'a/b'").is_err());
}
