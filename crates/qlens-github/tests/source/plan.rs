//! Planned starts and explanations.

use std::collections::BTreeSet;

use github_stand_in::{Fault, Run, Runner};
use jiff::{SignedDuration, Timestamp};
use qlens_model::{
    Arrival, Awaited, Capture, Code, Fit, Job, Needs, Reply, Rules, RunTimes, Scenario, Shape, Source, Start,
    TimeLimits,
};
use serde_json::json;

use crate::lab::*;

/// Real run times in minutes. Nothing is reserved.
struct Minutes<F>(F);

impl<F: Fn(&Job) -> Option<i64>> RunTimes for Minutes<F> {
    fn real(&self, job: &Job) -> Option<SignedDuration> {
        self.0(job).map(SignedDuration::from_mins)
    }
}

fn start(rules: &dyn Rules, run_times: &dyn RunTimes, name: &str) -> Start {
    rules.plan(Scenario::of(run_times)).starts.remove(index(rules, name)).unwrap()
}

fn after(text: &str) -> Start {
    Start::After(Awaited::Jobs(text.to_owned()))
}

fn action(text: &str) -> Start {
    Start::After(Awaited::Action(text.to_owned()))
}

fn in_pool(pool: &str) -> Shape {
    Shape { pools: vec![pool.into()], ..Shape::default() }
}

fn fit(rules: &dyn Rules, pool: &str) -> Fit {
    rules.fit(&in_pool(pool), &TimeLimits).unwrap().rows.remove(0)
}

fn new_starts(rules: &dyn Rules, shape: &Shape, run_times: &dyn RunTimes) -> Vec<(String, Start)> {
    rules.fit(shape, run_times).unwrap().rows.into_iter().map(|row| (row.pool, row.start.unwrap())).collect()
}

fn arrival(pool: &str, at: Timestamp, minutes: i64) -> Arrival {
    let real_run_time = Some(SignedDuration::from_mins(minutes));
    Arrival { at, shape: in_pool(pool), priority: None, real_run_time }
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
    assert_eq!(rules.plan(Scenario::of(&TimeLimits)).starts[index(&*rules, "on a")], None);
    assert_eq!(
        new_starts(&*rules, &Shape::default(), &TimeLimits)[0],
        ("h100".into(), on_both("4 jobs end"))
    );
}

#[test]
fn with_run_times_a_start_is_a_time() {
    let lab = overlapping_pools();
    let (rules, at) = (lab.rules(), |minutes: i64| Start::At(lab.api.ago(-60 * minutes)));
    let known = Minutes(|job: &Job| Some(if job.name == "on b" { 40 } else { 30 }));
    assert_eq!(["first", "wide", "last"].map(|name| start(&*rules, &known, name)), [at(20), at(50), at(30)]);
    assert_eq!(
        new_starts(&*rules, &Shape::default(), &known),
        [("h100".into(), at(60)), ("multi".into(), at(80))]
    );
    let sized = Shape { pools: vec!["multi".into()], cpus_per_task: Some(4), ..Shape::default() };
    assert!(matches!(new_starts(&*rules, &sized, &known)[..], [(_, Start::Unknown(_))]));

    // One job that has outrun its estimate could free its runner first, which moves every start.
    let outrun = Minutes(|job: &Job| Some(if job.name == "on b" { 5 } else { 30 }));
    assert!(
        ["first", "wide", "last"].iter().all(|name| matches!(start(&*rules, &outrun, name), Start::After(_)))
    );
    assert!(matches!(start(&*rules, &Minutes(|_: &Job| Some(25 * 60)), "first"), Start::Unknown(_)));
}

#[test]
fn arrivals_join_the_queue_when_they_come_and_at_their_rank() {
    let lab = Lab::new();
    lab.occupied("a", &["h100"]);
    lab.runner(Runner::new("b", &["a100"]));
    lab.queue("first", &["h100"], 200);
    lab.queue("second", &["h100"], 100);
    let (rules, minute) = (lab.rules(), |minutes: i64| lab.api.ago(-60 * minutes));
    let limited = |minutes| Shape { time_limit: Some(SignedDuration::from_mins(minutes)), ..in_pool("a100") };
    let arrivals = [
        arrival("h100", minute(1), 5),
        // It comes after `first` has started, and passes the rest.
        Arrival { priority: Some(9), ..arrival("h100", minute(25), 7) },
        arrival("a100", minute(6), 1),
        Arrival { shape: limited(10), ..arrival("a100", minute(5), 99) },
        Arrival { shape: limited(9999), ..arrival("a100", minute(0), 99) },
        arrival("absent", minute(0), 1),
    ];
    let plan = rules.plan(Scenario { run_times: &Minutes(|_: &Job| Some(30)), arrivals: &arrivals });
    let at = |minutes| Start::At(minute(minutes));
    assert_eq!(
        ["first", "second"].map(|name| plan.starts[index(&*rules, name)].clone().unwrap()),
        [20, 57].map(at)
    );
    assert_eq!(plan.arrivals[..4], [87, 50, 15, 5].map(at));
    assert!(matches!(plan.arrivals[4..], [Start::Never(_), Start::Unknown(_)]));
}

/// `acme/ml` has a runner of its own and `acme` a shared one, both idle. `acme/web` is read too.
fn two_repositories() -> Lab {
    let mut lab = Lab::new();
    lab.settings.repos.push("acme/web".into());
    lab.runner(Runner::new("own", &["h100", "gpu"]));
    lab.api.add_runner("acme", Runner::new("shared", &["a100", "gpu"]));
    lab
}

#[test]
fn an_unread_queue_costs_only_the_answers_for_runners_that_it_can_take() {
    let lab = two_repositories();
    lab.occupied("full", &["b200"]);
    lab.queue("waiting", &["b200"], 300);
    lab.runner(Runner::new("hung", &["cpu"]).busy());
    let unread = lab.api.add_run(Run::new("acme/web").job(lab.job("unread", &["a100"], 5)));
    lab.api.add_fault(Fault::Html { path: format!("{unread}/jobs"), status: 502 });
    let (rules, now) = (lab.rules(), Start::At(lab.api.ago(0)));
    assert_eq!(start(&*rules, &TimeLimits, "waiting"), after("after 1 job ends on full"));
    let unknown = Start::Unknown("the queue was not read whole (acme/web)".into());
    let answers =
        ["h100", "a100", "gpu"].map(|pool| fit(&*rules, pool)).map(|fit| (fit.now, fit.start.unwrap()));
    assert_eq!(answers, [(Some(1), now.clone()), (None, unknown), (Some(1), now)]);
    assert_says(&fit(&*rules, "gpu").short.unwrap().text, "not read whole (acme/web)");
    let diagnoses = ["cpu", "a100", "h100"].map(|pool| diagnosis(rules.snapshot(), pool));
    assert_eq!(diagnoses, ["busy_elsewhere", "unknown", "unknown"]);
}

#[test]
fn an_unread_list_of_runners_costs_only_the_jobs_that_they_could_take() {
    let lab = two_repositories();
    lab.queue("ours", &["h10O"], 3600);
    lab.api.add_run(Run::new("acme/web").job(lab.job("theirs", &["h10O"], 3600)));
    lab.api.add_fault(Fault::RunnersForbidden("acme/web".into()));
    let unknown = |scopes: &str| Start::Unknown(format!("its runners cannot all be listed ({scopes})"));
    assert!(matches!(start(&*lab.rules(), &TimeLimits, "ours"), Start::Never(_)));
    assert_eq!(start(&*lab.rules(), &TimeLimits, "theirs"), unknown("acme/web"));

    lab.api.add_fault(Fault::RunnersForbidden("acme".into()));
    assert_eq!(start(&*lab.rules(), &TimeLimits, "ours"), unknown("acme"));
}

#[test]
fn an_autoscaled_pool_counts_only_the_runners_that_it_has_idle() {
    let lab = Lab::new();
    lab.runner(Runner::new("warm", &["ready"]).ephemeral());
    lab.runner(Runner::new("taken", &["cold"]).ephemeral().busy());
    let [ready, cold] = ["ready", "cold"].map(|pool| fit(&*lab.rules(), pool));
    assert_eq!((ready.now, ready.start), (Some(1), Some(Start::At(lab.api.ago(0)))));
    assert!(matches!((cold.now, cold.start), (None, Some(Start::Unknown(_)))));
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
    assert_eq!(start("a100"), action("when the idle runner lazy takes it"));
    assert_eq!(start("b200"), action("once an offline runner comes back: dark"));
    assert_eq!(start("gated"), action("after its approval or wait timer"));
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
        Vec::from_iter(obstacles.iter().map(|obstacle| obstacle.code.as_ref())),
        expected.map(|(code, _)| code)
    );
    obstacles.iter().zip(expected).for_each(|(obstacle, (_, words))| assert_says(&obstacle.text, words));
    assert!(rules.explain(index(&*rules, "on a"), &TimeLimits).obstacles.is_empty());
}

/// A random runner: its labels, and the minute at which it is free, unless it is offline.
type RandomRunner = (BTreeSet<&'static str>, Option<i64>);

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// Each job's name is its run time in minutes. `newest` is the label of one more job, at the end of the queue.
fn random_fleet(seed: u64, newest: Option<&str>) -> (Vec<RandomRunner>, Box<dyn Rules>) {
    let mut random = fastrand::Rng::with_seed(seed);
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
    for (id, labels) in (100..).zip(asked.into_iter().take(if seed.is_multiple_of(3) { 2 } else { 15 })) {
        jobs.push(json!({"id": id, "run_id": 1, "name": random.i64(1..60).to_string(), "status": "queued",
            "labels": labels, "created_at": NOW}));
    }
    jobs.extend(newest.map(|label| {
        json!({"id": 999, "run_id": 1, "name": "newest", "status": "queued", "labels": [label], "created_at": NOW})
    }));
    let mut capture = Capture::new("github", "random", NOW);
    let body = json!([{ "jobs": jobs }, { "runners": runners }]).to_string();
    capture.replies.push(Reply::new("random.json", Vec::new(), body));
    (slots, offline().parse(&capture, &Needs::present()).unwrap())
}

/// Whether each job, as start, length and labels, can have a suitable runner to itself.
fn can_be_seated(jobs: &[(i64, i64, Vec<String>)], slots: &mut [RandomRunner]) -> bool {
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
    for seed in 0..450 {
        let (mut slots, rules) = random_fleet(seed, None);
        let minutes = |job: &Job| job.name.parse::<i64>().ok();
        let starts = rules.plan(Scenario::of(&Minutes(minutes))).starts;
        let planned = rules.snapshot().jobs.iter().zip(&starts).filter_map(|(job, start)| {
            let Some(Start::At(start)) = start else { return None };
            let labels = serde_json::from_value(field(&job.details, "labels")).unwrap();
            Some((start.duration_since(NOW).as_mins(), minutes(job)?, labels))
        });
        let mut planned = Vec::from_iter(planned);
        planned.sort();
        assert!(can_be_seated(&planned, &mut slots), "seed {seed}");
        timed += planned.len();

        // A time given while some run times are hidden must hold whatever those turn out to be.
        let hidden = rules
            .plan(Scenario::of(&Minutes(|job: &Job| minutes(job).filter(|minutes| minutes % 4 > 0))))
            .starts;
        for (guess, truth) in
            hidden.iter().zip(&starts).filter(|(guess, _)| matches!(guess, Some(Start::At(_))))
        {
            assert_eq!(guess, truth, "seed {seed}");
        }
    }
    assert!(timed > 3000, "only {timed} jobs were given a time");
}

#[test]
fn fit_gives_the_start_that_the_job_gets_as_an_arrival_and_once_it_is_queued() {
    let mut kinds = [0; 3];
    for seed in 0..300 {
        let (_, rules) = random_fleet(seed, None);
        let run_times = &Minutes(|job: &Job| job.name.parse::<i64>().ok().filter(|minutes| minutes % 9 > 0));
        for row in rules.fit(&Shape::default(), run_times).unwrap().rows {
            let (first, now) = (row.start.unwrap(), row.now.unwrap_or(0) as usize);
            assert_eq!(now > 0, first == Start::At(NOW), "seed {seed}");

            let copies = vec![arrival(&row.pool, NOW, 1); 6];
            let starts = rules.plan(Scenario { run_times, arrivals: &copies }).arrivals;
            assert_eq!(starts[0], first, "seed {seed}");
            assert_eq!(starts.iter().filter(|start| **start == Start::At(NOW)).count(), now, "seed {seed}");

            // A pool of several labels is not asked for by its name.
            if row.submit == Some(format!("runs-on: [\"{}\"]", row.pool)) {
                let (_, queued) = random_fleet(seed, Some(&row.pool));
                assert_eq!(start(&*queued, run_times, "newest"), first, "seed {seed}");
                kinds[usize::from(now == 0) + usize::from(matches!(first, Start::After(_)))] += 1;
            }
        }
    }
    assert!(kinds.iter().all(|count| *count > 50), "now, later and after: {kinds:?}");
}
