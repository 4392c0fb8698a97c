//! Runner groups, and an enterprise's runners.

use github_stand_in::{ENTERPRISE, Fault, Group, Run, Runner};
use qlens_model::{Needs, Source, TimeLimits};

use crate::lab::*;

/// An idle runner in a group that is named after its label, and a job of that name which has waited an hour for it.
fn add(lab: &Lab, scope: &str, label: &str, group: impl Fn(Group) -> Group) {
    lab.api.add_group("acme", group(Group::new(label)));
    lab.api.add_runner(scope, Runner::new(&format!("{label}-a"), &[label]).in_group(label));
    lab.queue(label, &[label], 3600);
}

#[test]
fn each_way_in_which_a_group_shuts_a_job_out_is_named() {
    let lab = Lab::new();
    add(&lab, "acme", "theirs", |group| group.only_for(&["acme/web"]));
    add(&lab, "acme", "private", Group::without_public);
    add(&lab, "acme", "deploy", |group| {
        group.only_for_workflows(&["acme/ml/.github/workflows/deploy.yml@main"])
    });
    add(&lab, "acme", "ours", |group| group.only_for(&["acme/web", REPO]));
    lab.api.add_run(Run::new(REPO).workflow("Deploy").job(lab.job("selected", &["deploy"], 3600)));
    let masked = lab.source().anonymize(&lab.capture(), &mut Default::default()).unwrap();
    assert!(!contents(&masked).contains("acme") && !contents(&masked).contains("deploy.yml"));
    for rules in [lab.rules(), offline().parse(&masked, &Needs::present()).unwrap()] {
        let codes = rules.snapshot().jobs.iter().map(|job| job.reason.as_ref().unwrap().code.as_ref());
        assert_eq!(
            Vec::from_iter(codes),
            ["runner_group", "runner_group", "runner_group", "idle_runner", "idle_runner"]
        );
    }

    let rules = lab.rules();
    for (name, why) in
        [("theirs", "selected repositories"), ("private", "no public"), ("deploy", "selected workflows")]
    {
        assert_says(
            reason_text(rules.snapshot(), name),
            &format!("group {name} has runners with its labels, but shuts acme/ml out"),
        );
        assert_says(reason_text(rules.snapshot(), name), why);
        assert!(is_never(&*rules, name));
    }
    assert_eq!(diagnosis(rules.snapshot(), "theirs"), "no_runner");
    let advice = rules.explain(index(&*rules, "theirs"), &TimeLimits).advice;
    assert_says(&advice[0].command, "-X PUT orgs/acme/actions/runner-groups/1/repositories/");
}

#[test]
fn a_job_waits_for_the_runners_that_are_open_to_it() {
    let lab = Lab::new();
    add(&lab, "acme", "h100", |group| group.only_for(&[]));
    lab.occupied("own", &["h100"]);
    let rules = lab.rules();
    assert_eq!(
        (reason(rules.snapshot(), "h100"), diagnosis(rules.snapshot(), "h100")),
        ("runners_busy", "saturated")
    );
    let obstacles = rules.explain(index(&*rules, "h100"), &TimeLimits).obstacles;
    assert_eq!(obstacles[1].code.as_ref(), "runner_group");
}

#[test]
fn nothing_is_said_of_a_group_that_was_not_read_or_that_runs_such_a_job() {
    let lab = Lab::new();
    add(&lab, "acme", "unread", |group| group.only_for(&["acme/web"]));
    add(&lab, "acme", "misread", Group::without_public);
    lab.add(lab.job("running", &["misread"], 900).running("misread-a", lab.api.ago(60)));
    lab.api.add_fault(Fault::Forbidden("/repositories".into()));
    let snapshot = lab.snapshot();
    assert_eq!([reason(&snapshot, "unread"), reason(&snapshot, "misread")], ["idle_runner", "runners_busy"]);
    assert!(!snapshot.is_partial);
}

#[test]
fn an_enterprise_s_runners_are_found_through_the_organisation_or_the_enterprise() {
    let mut lab = Lab::new();
    lab.runner(Runner::new("own", &["cpu"]));
    add(&lab, ENTERPRISE, "shared", Group::inherited);
    let total = |lab: &Lab| pool(&lab.snapshot(), "shared").capacity.total;
    assert_eq!(total(&lab), Some(1));

    lab.api.add_fault(Fault::Forbidden("/orgs/acme/actions/runner-groups".into()));
    assert!(!is_never(&*lab.rules(), "shared"));
    lab.settings.enterprise = Some(ENTERPRISE.into());
    assert_eq!((total(&lab), reason(&lab.snapshot(), "shared")), (Some(1), "idle_runner"));

    lab.api.add_fault(Fault::RunnersForbidden(ENTERPRISE.into()));
    assert_eq!(total(&lab), None);
    assert_says(&notes(&lab.snapshot()), "the enterprise globex takes its owner's token");
}
