//! Planned starts.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use qlens_model::{Arrival, Awaited, Job, Rules, RunTimes, Scenario, Shape, Start, TimeLimits};
use serde_json::{Value, json};

use crate::build::{self, GPU, TestCluster, cluster, object, queue, workload};
use crate::common::{check_steps, fixture, index_of, parse, shape};

/// A time in seconds from now, or the words of any other start.
pub(crate) fn shown(rules: &dyn Rules, start: &Start) -> String {
    match start {
        Start::At(instant) => instant.duration_since(rules.snapshot().taken_at).as_secs().to_string(),
        Start::After(Awaited::Jobs(text) | Awaited::Action(text)) | Start::Unknown(text) => text.clone(),
        Start::Never(reason) => format!("never: {}", reason.code.as_ref()),
    }
}

pub(crate) fn starts<const N: usize>(rules: &dyn Rules, names: [&str; N]) -> [String; N] {
    let plan = rules.plan(Scenario::of(&TimeLimits));
    names.map(|name| shown(rules, plan.starts[index_of(rules.snapshot(), name)].as_ref().unwrap()))
}

/// Of a shape, in each pool.
fn shape_starts(rules: &dyn Rules, shape: &Shape) -> Vec<(String, Start)> {
    let rows = rules.fit(shape, &TimeLimits).unwrap().rows;
    rows.into_iter().map(|row| (row.pool, row.start.unwrap())).collect()
}

fn strict(mut queue: [Value; 2]) -> [Value; 2] {
    queue[0]["spec"]["queueingStrategy"] = json!("StrictFIFO");
    queue
}

#[test]
fn the_plan_predicts_what_kueue_did_next() {
    for name in ["fifo-order", "fair-tree"] {
        assert_eq!(check_steps(&*fixture(name).rules(), &fixture(name).json("then.json")), 14);
        assert_eq!(crate::common::check_simulated_steps(&fixture(name)), 14);
    }
}

#[test]
fn only_a_strict_queue_waits_for_its_head() {
    let cluster = TestCluster::default().queue("q", 4).running("r", 3).limit(100);
    let cluster = cluster.pending("a", 4).limit(50).pending("b", 1).limit(500);
    assert_eq!(starts(&*cluster.rules(), ["a", "b"]), ["500", "0"]);
    assert_eq!(starts(&*cluster.strict().rules(), ["a", "b"]), ["100", "150"]);
}

#[test]
fn unknown_run_times_give_conditions() {
    let full = TestCluster::default().queue("q", 6).running("r", 2).running("s", 2).running("t", 2);
    let rules = full.pending("a", 4).limit(60).pending("b", 6).limit(60).rules();
    let expected = [
        "after 2 of these 3 end, if the oldest end first: r, s and t",
        "after these 3 end, and then 1 workload now waiting: r, s and t",
    ];
    assert_eq!(starts(&*rules, ["a", "b"]), expected);
}

#[test]
fn waiting_behind_a_hopeless_head_is_not_hopeless() {
    let rules = TestCluster::default().queue("q", 4).strict().pending("a", 5).pending("b", 1).rules();
    assert_eq!(
        starts(&*rules, ["a", "b"]),
        ["never: exceeds_quota", "once a, which blocks the queue, is changed or removed"]
    );
}

#[test]
fn never_is_not_said_on_a_doubt() {
    let mut odd = workload("odd", "q", 1, None);
    odd["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"]["requests"]["rdma/hca"] =
        json!(1);
    let mut elastic = workload("elastic", "q", 1, None);
    elastic["spec"]["podSets"][0]["count"] = json!(9);
    elastic["spec"]["podSets"][0]["minCount"] = json!(2);
    let rules = cluster(
        &[&queue("q", None, 4)[..], &[odd, elastic, workload("unlisted", "filtered-out", 1, None)]].concat(),
    );
    let [odd, elastic, unlisted] = starts(&*rules, ["odd", "elastic", "unlisted"]);
    assert!(odd.contains("unless Kueue is configured") && unlisted.contains("hidden"), "{odd} {unlisted}");
    assert_eq!(elastic, "0");
}

#[test]
fn a_cause_that_quota_does_not_show_gets_no_time() {
    let mut job = workload("w", "q", 1, None);
    let message = "topology \"rack\" allows to fit only 1 out of 2 pod(s)";
    job["status"] = json!({"conditions": [{"type": "QuotaReserved", "status": "False", "reason": "Pending", "message": message}]});
    let rules = cluster(&[&queue("q", None, 4)[..], &[job]].concat());
    assert_eq!(starts(&*rules, ["w"]), [format!("At its last attempt Kueue said: {message}.")]);
}

#[test]
fn backoff_and_preemption_are_waited_out() {
    let mut away = workload("away", "q", 1, None);
    away["status"] = json!({"requeueState": {"requeueAt": "2026-12-25T12:05:00Z"}});
    assert_eq!(starts(&*cluster(&[&queue("q", None, 4)[..], &[away]].concat()), ["away"]), ["300"]);
    let rules = fixture("evictions").rules();
    // The sticky head gets the quota first, and loses it at once to the higher priority behind it.
    assert_eq!(
        starts(&*rules, ["higher-but-second", "sticky-preemptor"]),
        ["1", "after higher-but-second ends"]
    );
    assert!(
        rules.plan(Scenario::of(&TimeLimits)).leaves_out.iter().any(|note| note.text.contains("preemption"))
    );
}

#[test]
fn a_new_shape_joins_the_back_of_each_line() {
    let busy = TestCluster::default().queue("busy", 4).running("r", 4).limit(100).pending("w", 4).limit(50);
    let rules = busy.queue("idle", 2).queue("tiny", 1).rules();
    let planned = shape_starts(&*rules, &shape("gpus=2"));
    let planned =
        Vec::from_iter(planned.iter().map(|(pool, start)| format!("{pool} {}", shown(&*rules, start))));
    assert_eq!(planned, ["busy 150", "idle 0", "tiny never: exceeds_quota"]);
}

#[test]
fn only_the_end_of_other_workloads_is_something_that_a_forecast_can_tell() {
    let full = TestCluster::default().queue("q", 4).running("r", 4).pending("w", 1);
    let awaited = |cluster: &TestCluster| {
        let rules = cluster.rules();
        match rules.plan(Scenario::of(&TimeLimits)).starts.swap_remove(index_of(rules.snapshot(), "w")) {
            Some(Start::After(awaited)) => awaited,
            start => panic!("{start:?}"),
        }
    };
    assert_eq!(awaited(&full), Awaited::Jobs("after r ends".into()));
    for (cluster, text) in [
        (full.clone().set("/spec/active", json!(false)), "after it is reactivated"),
        (
            full.clone().set_queue("/spec/stopPolicy", json!("Hold")),
            "after ClusterQueue q admits workloads again",
        ),
        (
            full.set_queue("/spec/admissionChecks", json!(["c"])),
            "after r ends; then it must pass admission check c",
        ),
    ] {
        assert_eq!(awaited(&cluster), Awaited::Action(text.into()));
    }
}

#[test]
fn workloads_run_for_their_real_time_and_never_past_their_limit() {
    struct AllRunFor(i64);
    impl RunTimes for AllRunFor {
        fn real(&self, _: &Job) -> Option<SignedDuration> {
            Some(SignedDuration::from_secs(self.0))
        }
    }
    let cluster = TestCluster::default().queue("q", 4).running("r", 4).limit(100);
    let rules = cluster.pending("a", 4).limit(50).pending("b", 4).pending("c", 4).rules();
    let starts = |seconds| {
        let plan = rules.plan(Scenario::of(&AllRunFor(seconds)));
        Vec::from_iter(plan.starts.iter().flatten().map(|start| shown(&*rules, start)))
    };
    assert_eq!(starts(10), ["10", "20", "30"]);
    assert_eq!(starts(1000), ["100", "150", "1150"]);
}

#[test]
fn arrivals_compete_from_the_moment_that_they_arrive() {
    let cluster = TestCluster::default().queue("q", 4).running("r", 4).limit(100);
    let rules = cluster.pending("a", 4).limit(100).pending("b", 4).limit(100).rules();
    let arrival = |at, pool: &str, flags, priority, real: Option<i64>| Arrival {
        at: rules.snapshot().taken_at + SignedDuration::from_secs(at),
        shape: Shape { pools: vec![pool.into()], ..shape(flags) },
        priority,
        real_run_time: real.map(SignedDuration::from_secs),
    };
    let arrivals = [
        arrival(150, "q", "gpus=4 time=10", Some(9), Some(30)),
        arrival(10, "q", "gpus=4 time=1", None, Some(9000)),
        arrival(20, "q", "gpus=4", None, Some(5)),
        arrival(900, "q", "gpus=1", None, None),
        arrival(0, "q", "gpus=5", None, None),
        arrival(0, "gone", "gpus=1", None, None),
    ];
    let plan = rules.plan(Scenario { run_times: &TimeLimits, arrivals: &arrivals });
    let show = |start| shown(&*rules, start);
    assert_eq!(Vec::from_iter(plan.starts.iter().flatten().map(show)), ["100", "230"]);
    let unknown = "The quota of its ClusterQueue is not known.";
    assert_eq!(
        Vec::from_iter(plan.arrivals.iter().map(show)),
        ["200", "330", "390", "900", "never: exceeds_quota", unknown]
    );
}

#[test]
fn a_preemptor_keeps_its_place_while_its_victims_stop() {
    let condition = |kind, status, message| json!([{"type": kind, "status": status, "message": message}]);
    let victim = TestCluster::default().queue("q", 4).running("victim", 3);
    let victim = victim.set(
        "/status/conditions",
        json!([condition("Admitted", "True", "")[0], condition("Evicted", "True", "")[0]]),
    );
    let preempting = condition("QuotaReserved", "False", "Pending the preemption of 1 workload(s)");
    let cluster =
        victim.pending("urgent", 4).limit(60).set("/status/conditions", preempting).pending("small", 1);
    assert_eq!(
        starts(&*cluster.rules(), ["urgent", "small"]),
        ["after the workloads that it preempted have stopped", "61"]
    );
}

#[test]
fn every_queued_workload_of_the_demo_has_a_start_or_a_condition() {
    let rules = parse(&crate::nine_queues());
    for (job, start) in rules.snapshot().jobs.iter().zip(rules.plan(Scenario::of(&TimeLimits)).starts) {
        assert_eq!(
            matches!(start, Some(Start::At(_) | Start::After(_) | Start::Never(_))),
            job.state.is_queued(),
            "{}: {start:?}",
            job.id
        );
    }
}

/// A node of a random tree, for an account of quota that shares no code with the planner.
struct Node {
    parent: Option<usize>,
    quota: i64,
    borrows: Option<i64>,
    lends: Option<i64>,
}

/// A subtree's quota less its use. It panics where that is overdrawn.
fn balance(nodes: &[Node], node: usize, used: &BTreeMap<usize, i64>) -> i64 {
    let children = (0..nodes.len()).filter(|child| nodes[*child].parent == Some(node));
    let lent: i64 =
        children.map(|child| balance(nodes, child, used).min(nodes[child].lends.unwrap_or(i64::MAX))).sum();
    let left = nodes[node].quota + lent - used.get(&node).unwrap_or(&0);
    let overdraft = if nodes[node].parent.is_some() { nodes[node].borrows } else { Some(0) };
    assert!(overdraft.is_none_or(|most| left >= -most), "n{node} is overdrawn by {}", -left);
    left
}

fn random_tree(random: &mut fastrand::Rng, cohorts: usize, queues: usize) -> (Vec<Node>, Vec<Value>) {
    let (mut nodes, mut objects, is_fair) = (Vec::new(), Vec::new(), random.bool());
    for index in 0..cohorts + queues {
        let (parent, quota) = ((index > 0).then(|| random.usize(..index.min(cohorts))), random.i64(0..8));
        let mut limit = |most| (parent.is_some() && random.bool()).then(|| random.i64(0..=most));
        let node = Node { parent, quota, borrows: limit(6), lends: limit(quota) };
        let (name, parent) = (format!("n{index}"), parent.map(|parent| format!("n{parent}")));
        let mut pair = queue(&name, parent.as_deref(), 0);
        pair[0]["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0] = json!({"name": GPU, "nominalQuota": quota, "borrowingLimit": node.borrows, "lendingLimit": node.lends});
        pair[0]["spec"]["fairSharing"] = json!({"weight": random.u8(0..3)});
        pair[0]["status"] = json!({"fairSharing": is_fair.then(|| json!({}))});
        if index < cohorts {
            objects.push(object(
                "Cohort",
                &name,
                json!({"parentName": parent, "resourceGroups": pair[0]["spec"]["resourceGroups"]}),
            ));
        } else {
            objects.extend(if random.u8(..4) == 0 { strict(pair) } else { pair });
        }
        nodes.push(node);
    }
    (nodes, objects)
}

#[test]
fn a_plan_never_overfills_a_quota_and_strands_nothing() {
    let mut started = 0;
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (nodes, mut objects) = random_tree(&mut random, 3, 5);
        for index in 0..40 {
            let queue = format!("n{}", random.usize(3..8));
            objects.push(workload(&format!("w{index}"), &queue, random.u64(1..7), Some(random.u64(1..20))));
        }
        let rules = cluster(&objects);
        let mut runs = Vec::new();
        for (job, start) in rules.snapshot().jobs.iter().zip(rules.plan(Scenario::of(&TimeLimits)).starts) {
            let (node, gpus): (usize, i64) =
                (job.places[0].pool[1..].parse().unwrap(), job.gpus.unwrap() as i64);
            match start.unwrap() {
                Start::At(start) => runs.push((start..start + job.time_limit.unwrap(), node, gpus)),
                Start::After(awaited) => assert!(
                    matches!(awaited, Awaited::Action(text) if text.contains("blocks the queue")),
                    "seed {seed}"
                ),
                Start::Never(reason) => assert_eq!(reason.code.as_ref(), "exceeds_quota"),
                Start::Unknown(text) => {
                    assert!(
                        text.contains("its whole cohort") || text.contains("waits behind"),
                        "seed {seed}: {text}"
                    );
                }
            }
        }
        for (span, ..) in &runs {
            let mut used = BTreeMap::new();
            let at_once = runs.iter().filter(|(other, ..)| other.contains(&span.start));
            at_once.for_each(|(_, node, gpus)| *used.entry(*node).or_default() += gpus);
            balance(&nodes, 0, &used);
        }
        started += runs.len();
    }
    assert!(started > 3000, "{started}");
}

/// Ten queues in one cohort, with requests that are nearly all different.
fn crowd_objects(count: usize) -> Vec<serde_json::Value> {
    let (mut random, mut objects) = (fastrand::Rng::with_seed(1), Vec::new());
    for index in 0..10 {
        let mut pair = queue(&format!("q{index}"), Some("all"), 16);
        let group = &mut pair[0]["spec"]["resourceGroups"][0];
        group["coveredResources"] = json!([GPU, "memory"]);
        group["flavors"][0]["resources"] =
            json!([{"name": GPU, "nominalQuota": 16}, {"name": "memory", "nominalQuota": "256Gi"}]);
        pair[0]["status"] = json!({"fairSharing": {}});
        objects.extend(pair);
    }
    for index in 0..count {
        let mut job = workload(
            &format!("w{index}"),
            &format!("q{}", index % 10),
            random.u64(1..9),
            Some(random.u64(60..9000)),
        );
        job["spec"]["priority"] = json!(random.u8(..3));
        let requests =
            &mut job["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"]["requests"];
        requests["memory"] = json!(format!("{}Mi", random.u32(1..130_000)));
        objects.push(job);
    }
    objects
}

fn crowd(count: usize) -> qlens_model::Capture {
    build::capture(&crowd_objects(count))
}

/// The planner gives up once its work passes a fixed multiple of the length of the queue.
#[test]
fn a_long_queue_is_planned_to_its_end() {
    let rules = parse(&crowd(5000));
    let plan = rules.plan(Scenario::of(&TimeLimits));
    assert!(plan.starts.iter().all(|start| matches!(start, Some(Start::At(_)))));
    assert!(plan.starts.contains(&Some(Start::At(rules.snapshot().taken_at))));
}

#[test]
fn a_shapes_start_in_a_pool_does_not_depend_on_which_others_are_asked() {
    let rules = parse(&crowd(300));
    let mut shape = qlens_sbatch::read_script("#SBATCH --gres=gpu:8 --mem=200G").unwrap();
    let all = shape_starts(&*rules, &shape);
    assert!(all.len() == 10 && all.iter().all(|(_, start)| matches!(start, Start::At(_))));
    shape.pools = vec!["q3".into()];
    assert_eq!(shape_starts(&*rules, &shape), all[3..4]);
}

#[test]
fn strict_heads_that_claim_quota_do_not_cut_the_plan_short() {
    let mut objects = crowd_objects(4000);
    for (index, queue) in objects.iter_mut().filter(|one| one["kind"] == "ClusterQueue").enumerate() {
        let flavors = queue["spec"]["resourceGroups"][0]["flavors"].as_array_mut().unwrap();
        flavors.push(flavors[0].clone());
        flavors[1]["name"] = json!("h100");
        queue["spec"]["queueingStrategy"] =
            json!(if index % 4 == 0 { "StrictFIFO" } else { "BestEffortFIFO" });
    }
    let plan = parse(&build::capture(&objects)).plan(Scenario::of(&TimeLimits));
    assert!(plan.starts.iter().all(|start| matches!(start, Some(Start::At(_)))));
}
