//! Planned starts and explanations.

use std::collections::BTreeSet;

use github_stand_in::Runner;
use jiff::{SignedDuration, Timestamp};
use qlens_model::{Capture, Code, Job, Needs, Reply, Rules, RunTimes, Shape, Source, Start, TimeLimits};
use serde_json::json;

use crate::lab::*;

/// Run times in minutes.
struct Minutes<F>(F);

impl<F: Fn(&Job) -> Option<i64>> RunTimes for Minutes<F> {
    fn reserved(&self, job: &Job) -> Option<SignedDuration> {
        self.0(job).map(SignedDuration::from_mins)
    }
}

fn index(rules: &dyn Rules, name: &str) -> usize {
    rules.snapshot().jobs.iter().position(|job| job.name == name).unwrap()
}

fn start(rules: &dyn Rules, run_times: &dyn RunTimes, name: &str) -> Start {
    rules.plan(run_times).starts.remove(index(rules, name)).unwrap()
}

fn after(text: &str) -> Start {
    Start::After(text.to_owned())
}

fn overlapping_pools() -> Lab {
    let lab = Lab::new();
    lab.occupied("a", &["h100", "multi"]);
    lab.occupied("b", &["h100"]);
    for (name, label, age) in [("first", "h100", 400), ("wide", "multi", 300), ("last", "h100", 200)] {
        lab.queue(name, &[label], age);
    }
    lab
}

#[test]
fn without_run_times_a_start_is_a_condition() {
    let rules = overlapping_pools().rules();
    let starts = ["first", "wide", "last"].map(|name| start(&*rules, &TimeLimits, name));
    let on_both = |jobs: &str| after(&format!("after {jobs} on these 2 runners: a and b"));
    assert_eq!(starts, [on_both("1 job ends"), after("after 1 to 2 jobs end on a"), on_both("3 jobs end")]);
    assert_eq!(rules.plan(qlens_model::Scenario::of(&TimeLimits)).starts[index(&*rules, "on a")], None);
    assert_eq!(rules.plan_shape(&Shape::default(), &TimeLimits)[0], ("h100".into(), on_both("4 jobs end")));
}

#[test]
fn with_run_times_a_start_is_a_time() {
    let lab = overlapping_pools();
    let (rules, at) = (lab.rules(), |minutes: i64| Start::At(lab.api.ago(-60 * minutes)));
    let known = Minutes(|job: &Job| Some(if job.name == "on b" { 40 } else { 30 }));
    assert_eq!(["first", "wide", "last"].map(|name| start(&*rules, &known, name)), [at(20), at(50), at(30)]);
    assert_eq!(
        rules.plan_shape(&Shape::default(), &known),
        [("h100".into(), at(60)), ("multi".into(), at(80))]
    );
    let sized = Shape { pools: vec!["multi".into()], cpus_per_task: Some(4), ..Shape::default() };
    assert!(matches!(rules.plan_shape(&sized, &known)[..], [(_, Start::Unknown(_))]));

    // One job that has outrun its estimate could free its runner first, which moves every start.
    let outrun = Minutes(|job: &Job| Some(if job.name == "on b" { 5 } else { 30 }));
    assert!(
        ["first", "wide", "last"].iter().all(|name| matches!(start(&*rules, &outrun, name), Start::After(_)))
    );
    assert!(matches!(start(&*rules, &Minutes(|_: &Job| Some(25 * 60)), "first"), Start::Unknown(_)));
}

#[test]
fn never_is_said_only_of_a_job_that_no_runner_will_take() {
    let mut lab = Lab::new();
    lab.settings.autoscaled = vec!["auto".into()];
    lab.runner(Runner::new("idle", &["h100"]));
    lab.runner(Runner::new("lazy", &["a100"]));
    lab.runner(Runner::new("dark", &["b200"]).offline());
    for label in ["h10O", "auto", "b200", "a100", "ubuntu-latest", "job-0123456789abcdef"] {
        lab.queue(label, &[label], 3600);
    }
    lab.queue("fresh", &["h100"], 5);
    lab.queue("young", &["on-demand"], 30);
    lab.add(lab.job("gated", &["h100"], 3600).held("waiting"));
    let rules = lab.rules();
    let start = |name| start(&*rules, &TimeLimits, name);
    assert!(matches!(start("h10O"), Start::Never(reason) if reason.code == Code::NoRunner));
    for name in ["auto", "ubuntu-latest", "job-0123456789abcdef", "young"] {
        assert!(matches!(start(name), Start::Unknown(_)), "{name}");
    }
    assert_eq!(start("fresh"), Start::At(lab.api.ago(0)));
    assert_eq!(start("a100"), after("when the idle runner lazy takes it"));
    assert_eq!(start("b200"), after("once an offline runner comes back: dark"));
    assert_eq!(start("gated"), after("after its approval or wait timer"));
    assert_says(
        &rules.explain(index(&*rules, "h10O"), &TimeLimits).obstacles[1].text,
        "nearest label that a listed runner has is h100",
    );
}

#[test]
fn a_scale_set_may_have_the_label_that_no_runner_shows() {
    let lab = Lab::new();
    lab.runner(Runner::new("idle", &["h100"]));
    lab.runner(Runner::new("arc-x7k2p-runner-9fj4d", &[]).unlabelled().busy());
    lab.queue("mine", &["large"], 3600);
    assert!(matches!(start(&*lab.rules(), &TimeLimits, "mine"), Start::Unknown(_)));
}

#[test]
fn every_obstacle_is_named() {
    let mut lab = overlapping_pools();
    lab.settings.pools.insert("h100".into(), ["a", "b", "c", "d", "e"].map(String::from).into());
    lab.settings.ignore_labels = vec!["ticket-.*".into()];
    lab.runner(Runner::new("c", &["h100"]).offline());
    lab.runner(Runner::new("d", &["h100"]).busy());
    lab.runner(Runner::new("e", &[]));
    lab.queue("mine", &["h100", "ticket-7"], 100);
    let rules = lab.rules();
    let obstacles = rules.explain(index(&*rules, "mine"), &Minutes(|_: &Job| Some(30))).obstacles;
    let expected = [
        ("runners_busy", "3 of 3 online runners"),
        ("jobs_ahead", "behind 3 jobs waiting for the same runners, 1 of them in other pools"),
        ("runners_held", "on b for 10m (about 20m left)"),
        ("busy_elsewhere", "1 runner (d)"),
        ("offline", "1 runner (c)"),
        ("lacking_labels", "e lacks h100"),
        ("controller", "one-off labels"),
    ];
    assert_eq!(
        Vec::from_iter(obstacles.iter().map(|obstacle| obstacle.code)),
        expected.map(|(code, _)| code)
    );
    obstacles.iter().zip(expected).for_each(|(obstacle, (_, words))| assert_says(&obstacle.text, words));
    assert!(rules.explain(index(&*rules, "on a"), &TimeLimits).obstacles.is_empty());
}

/// A random runner: its labels, and the minute at which it is free, unless it is offline.
type Slot = (BTreeSet<&'static str>, Option<i64>);

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// Each job's name is its run time in minutes.
fn random_fleet(random: &mut fastrand::Rng) -> (Vec<Slot>, Box<dyn Rules>) {
    let (mut slots, mut runners, mut jobs) = (Vec::new(), Vec::new(), Vec::new());
    let mut labels = |most| BTreeSet::from_iter((0..most).map(|_| ["a", "b", "c", "d"][random.usize(..4)]));
    let (carried, asked) =
        ([3; 5].map(&mut labels), [1, 1, 2].repeat(5).into_iter().map(labels).collect::<Vec<_>>());
    for (id, labels) in carried.into_iter().enumerate() {
        let free_at = [None, Some(0), Some(random.i64(1..60)), Some(random.i64(1..60))][random.usize(..4)];
        runners.push(json!({"id": id, "name": format!("r{id}"), "busy": free_at > Some(0),
            "status": if free_at.is_some() { "online" } else { "offline" },
            "labels": Vec::from_iter(labels.iter().map(|name| json!({ "name": name })))}));
        if let Some(minutes @ 1..) = free_at {
            jobs.push(json!({"id": id, "run_id": 1, "name": minutes.to_string(), "status": "in_progress",
                "labels": labels, "runner_name": format!("r{id}"), "created_at": NOW, "started_at": NOW}));
        }
        slots.push((labels, free_at));
    }
    for (id, labels) in (100..).zip(asked) {
        jobs.push(json!({"id": id, "run_id": 1, "name": random.i64(1..60).to_string(), "status": "queued",
            "labels": labels, "created_at": NOW}));
    }
    let mut capture = Capture::new("github", "random", NOW);
    let body = json!([{ "jobs": jobs }, { "runners": runners }]).to_string();
    capture.replies.push(Reply::new("random.json", Vec::new(), body));
    (slots, offline().parse(&capture, &Needs::present()).unwrap())
}

/// Whether each job, as start, length and labels, can have a suitable runner to itself.
fn can_be_seated(jobs: &[(i64, i64, Vec<String>)], slots: &mut [Slot]) -> bool {
    let Some(((start, length, labels), rest)) = jobs.split_first() else { return true };
    (0..slots.len()).any(|runner| {
        let (carried, free_at) = &slots[runner];
        if !labels.iter().all(|label| carried.contains(label.as_str()))
            || free_at.is_none_or(|at| at > *start)
        {
            return false;
        }
        let before = slots[runner].1.replace(start + length);
        let seated = can_be_seated(rest, slots);
        slots[runner].1 = before;
        seated
    })
}

#[test]
fn a_plan_never_puts_two_jobs_on_a_runner_and_invents_no_time() {
    let mut timed = 0;
    for seed in 0..300 {
        let (mut slots, rules) = random_fleet(&mut fastrand::Rng::with_seed(seed));
        let minutes = |job: &Job| job.name.parse::<i64>().ok();
        let starts = rules.plan(qlens_model::Scenario::of(&Minutes(minutes))).starts;
        let planned = rules.snapshot().jobs.iter().zip(&starts).filter_map(|(job, start)| {
            let Some(Start::At(start)) = start else { return None };
            let labels = serde_json::from_value(job.details.get("labels")?.clone()).unwrap();
            Some((start.duration_since(NOW).as_mins(), minutes(job)?, labels))
        });
        let mut planned = Vec::from_iter(planned);
        planned.sort();
        assert!(can_be_seated(&planned, &mut slots), "seed {seed}");
        timed += planned.len();

        // A time given while some run times are hidden must hold whatever those turn out to be.
        let hidden = rules.plan(&Minutes(|job: &Job| minutes(job).filter(|minutes| minutes % 4 > 0))).starts;
        for (guess, truth) in
            hidden.iter().zip(&starts).filter(|(guess, _)| matches!(guess, Some(Start::At(_))))
        {
            assert_eq!(guess, truth, "seed {seed}");
        }
    }
    assert!(timed > 3000, "only {timed} jobs were given a time");
}
