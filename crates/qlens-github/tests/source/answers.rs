//! Diagnoses, places in line, and what fits.

use github_stand_in::{Run, Runner};
use jiff::SignedDuration;
use qlens_model::{Basis, Classes, HandedOn, Handoff, JobState, Shape, TimeLimits};

use crate::lab::*;

#[test]
fn each_state_of_a_pool_has_its_diagnosis() {
    let mut lab = Lab::new();
    lab.settings.autoscaled = vec!["auto-.*".into()];
    lab.settings.pools.insert("auto-idle".into(), Vec::new());
    lab.settings.pools.insert("gone".into(), vec!["removed".into()]);
    lab.occupied("fine-a", &["fine"]);
    lab.runner(Runner::new("fine-b", &["fine"]));
    lab.occupied("full-a", &["full", "lent"]);
    lab.runner(Runner::new("dark-a", &["dark"]).offline());
    lab.runner(Runner::new("hung-a", &["hung"]).busy());
    lab.runner(Runner::new("lazy-a", &["lazy"]));
    lab.runner(Runner::new("late-a", &["late"]));
    lab.add(lab.job("skewed", &["late"], 60).running("late-a", lab.api.ago(1)));
    lab.add(lab.job("above", &["enterprise"], 60).running("unlisted", lab.api.ago(1)));
    lab.queue("fresh", &["fine"], 5);
    for label in ["full", "lent", "dark", "gone", "lazy", "typo", "auto-busy", "ubuntu-latest"] {
        lab.queue(label, &[label], 600);
    }
    let snapshot = lab.snapshot();
    for (name, code, words) in [
        ("fine", "healthy", "1 of 2 online runners idle"),
        ("full", "saturated", "1 job waiting and 1 of 1 online runner busy."),
        ("lent", "busy_elsewhere", "1 with other pools' jobs"),
        ("hung", "busy_elsewhere", "1 with another repository's job, or stuck"),
        ("dark", "down", "0 of 1 runner online"),
        ("gone", "down", "0 of its 1 named runner registered"),
        ("lazy", "idle_with_queue", "1 runner idle beside 1 job waiting for up to 10m"),
        ("typo", "no_runner", "the labels typo"),
        ("late", "skew", "1 job running, but GitHub calls 0 runners busy"),
        ("enterprise", "unknown", "cannot all be listed"),
        ("auto-busy", "scaling", "1 job waiting for up to 10m"),
        ("auto-idle", "scaled_to_zero", "on demand"),
        ("ubuntu-latest", "hosted", "0 jobs running and 1 waiting"),
    ] {
        let found = pool(&snapshot, name).diagnosis.as_ref().unwrap();
        assert_eq!(found.code.as_ref(), code, "{name}: {}", found.text);
        assert_says(&found.text, words);
    }
    assert_eq!(pool(&snapshot, "late").capacity.free, Some(0));
    assert_eq!(pool(&snapshot, "ubuntu-latest").capacity.total, None);
}

#[test]
fn an_idle_runner_without_the_labels_is_no_fault() {
    let mut lab = Lab::new();
    lab.settings.pools.insert("h100".into(), vec!["a".into(), "b".into()]);
    lab.occupied("a", &["h100", "big-disk"]);
    lab.runner(Runner::new("b", &["h100"]));
    lab.queue("picky", &["h100", "big-disk"], 600);
    assert_eq!(diagnosis(&lab.snapshot(), "h100"), "saturated");
}

#[test]
fn only_waiting_jobs_have_a_place() {
    let lab = Lab::new();
    lab.occupied("r", &["h100"]);
    lab.queue("newer", &["h100"], 100);
    lab.api.add_run(Run::new(REPO).actor("ada").workflow("Sweep").job(lab.job("older", &["h100"], 86_000)));
    lab.queue("zombie", &["h100"], 5 * 86_400);
    lab.add(lab.job("gated", &["h100"], 5 * 86_400).held("waiting"));
    lab.add(lab.job("grouped", &["h100"], 900).held("pending"));
    let snapshot = lab.snapshot();
    let older = job(&snapshot, "older");
    assert_eq!((older.places[0].position, position(&snapshot, "newer")), (Some((1, Basis::Age)), Some(2)));
    assert_eq!((older.user.as_deref(), older.started), (Some("ada"), None));
    assert_eq!(field(&older.details, "workflow"), "Sweep");
    assert!(older.aliases[0].ends_with(&format!("/job/{}", older.id)));
    for (name, state, code) in [
        ("zombie", JobState::Stuck, "stuck"),
        ("gated", JobState::Blocked, "approval"),
        ("grouped", JobState::Blocked, "concurrency"),
    ] {
        assert_eq!(
            (job(&snapshot, name).state, reason(&snapshot, name), position(&snapshot, name)),
            (state, code, None)
        );
    }
    assert_says(&notes(&snapshot), "rank by age");
    let node = &snapshot.nodes.as_ref().unwrap()[0];
    assert_eq!((node.state.as_str(), field(&node.details, "job_name").as_str()), ("busy", Some("on r")));
}

#[test]
fn a_running_job_names_the_slurm_job_that_it_may_submit() {
    let mut lab = Lab::new();
    lab.settings.slurm =
        toml::from_str("source = 'lab'\njob_names = ['{runner}', 'ci-{runner}']\nuser = 'ci'").ok();
    lab.occupied("r_00", &["h100"]);
    lab.queue("waiting", &["h100"], 60);
    lab.add(lab.job("lint", &["ubuntu-latest"], 60).running("GitHub Actions 7", lab.api.ago(50)));
    let snapshot = lab.snapshot();
    let job_names = vec!["r_00".into(), "ci-r_00".into()];
    let expected = Handoff {
        source: "lab".into(),
        job: HandedOn::Work(job_names),
        user: Some("ci".into()),
        account: None,
    };
    let handoffs = ["on r_00", "waiting", "lint"].map(|name| job(&snapshot, name).handoff.clone());
    assert_eq!(handoffs, [Some(Box::new(expected)), None, None]);
}

#[test]
fn what_fits_is_free_runners_less_the_line_and_never_a_guess() {
    let lab = Lab::new();
    lab.occupied("a", &["h100"]);
    lab.runner(Runner::new("b", &["h100", "multi"]));
    lab.runner(Runner::new("c", &["h100"]));
    lab.runner(Runner::new("d", &["h100"]).offline());
    lab.queue("fresh", &["multi"], 5);
    lab.queue("common", &["h100", "nowhere"], 5);
    let rules = lab.rules();
    let counts = |shape: Shape| {
        let fit =
            rules.fit(&Shape { pools: vec!["h100".into()], ..shape }, &TimeLimits).unwrap().rows.remove(0);
        (fit.exists, fit.free, fit.now)
    };
    assert_eq!(counts(Shape::default()), (Some(4), Some(2), Some(1)));
    assert_eq!(counts(Shape { cpus_per_task: Some(8), ..Shape::default() }), (None, None, None));
    let week = Some(SignedDuration::from_hours(7 * 24));
    assert_eq!(counts(Shape { time_limit: week, ..Shape::default() }), (Some(0), Some(0), Some(0)));
    let available = rules.availability(&Classes::default(), None).unwrap().remove(0);
    assert_eq!(
        (available.exists, available.free, available.select.as_deref()),
        (Some(4), Some(2), Some(r#"runs-on: ["h100"]"#))
    );
}
