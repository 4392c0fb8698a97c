//! Planned starts.

use std::collections::BTreeMap;

use qlens_kueue::Kueue;
use qlens_model::{Needs, Rules, Source, Start, TimeLimits};
use serde_json::{Value, json};

use crate::build::{self, GPU, cluster, object, queue, running, workload};
use crate::common::{check_steps, fixture, index_of, parse, shape};

/// A time in seconds from now, or the words of any other start.
pub(crate) fn shown(rules: &dyn Rules, start: &Start) -> String {
    match start {
        Start::At(instant) => instant.duration_since(rules.snapshot().taken_at).as_secs().to_string(),
        Start::After(text) | Start::Unknown(text) => text.clone(),
        Start::Never(reason) => format!("never: {}", reason.code),
    }
}

fn starts<const N: usize>(rules: &dyn Rules, names: [&str; N]) -> [String; N] {
    let plan = rules.plan(qlens_model::Scenario::of(&TimeLimits));
    names.map(|name| shown(rules, plan.starts[index_of(rules.snapshot(), name)].as_ref().unwrap()))
}

fn strict(mut queue: [Value; 2]) -> [Value; 2] {
    queue[0]["spec"]["queueingStrategy"] = json!("StrictFIFO");
    queue
}

#[test]
fn the_plan_predicts_what_kueue_did_next() {
    for name in ["fifo-order", "fair-tree"] {
        assert_eq!(check_steps(&*fixture(name).rules(), &fixture(name).json("then.json")), 14);
    }
}

#[test]
fn only_a_strict_queue_waits_for_its_head() {
    let jobs =
        [running("r", "q", 3, Some(100)), workload("a", "q", 4, Some(50)), workload("b", "q", 1, Some(500))];
    assert_eq!(starts(&*cluster(&[&queue("q", None, 4)[..], &jobs].concat()), ["a", "b"]), ["500", "0"]);
    assert_eq!(
        starts(&*cluster(&[&strict(queue("q", None, 4))[..], &jobs].concat()), ["a", "b"]),
        ["100", "150"]
    );
}

#[test]
fn unknown_run_times_give_conditions() {
    let holders = ["r", "s", "t"].map(|name| running(name, "q", 2, None));
    let waiting = [("a", 4), ("b", 6)].map(|(name, gpus)| workload(name, "q", gpus, Some(60)));
    let rules = cluster(&[&queue("q", None, 6)[..], &holders, &waiting].concat());
    let expected = [
        "after 2 of these 3 end, if the oldest end first: r, s and t",
        "after these 3 end, and then 1 workload now waiting: r, s and t",
    ];
    assert_eq!(starts(&*rules, ["a", "b"]), expected);
}

#[test]
fn waiting_behind_a_hopeless_head_is_not_hopeless() {
    let jobs = [workload("a", "q", 5, None), workload("b", "q", 1, None)];
    let rules = cluster(&[&strict(queue("q", None, 4))[..], &jobs].concat());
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
    assert_eq!(starts(&*rules, ["sticky-preemptor"]), ["after the workloads that it preempted have stopped"]);
    assert!(rules.plan(qlens_model::Scenario::of(&TimeLimits)).leaves_out.concat().contains("preemption"));
}

#[test]
fn a_new_shape_joins_the_back_of_each_line() {
    let jobs = [running("r", "busy", 4, Some(100)), workload("w", "busy", 4, Some(50))];
    let objects =
        [&queue("busy", None, 4)[..], &queue("idle", None, 2), &queue("tiny", None, 1), &jobs].concat();
    let rules = Kueue::default().parse(&build::capture(&objects), &Needs::present()).unwrap();
    let planned = rules.plan_shape(&shape("gpus=2"), &TimeLimits);
    let planned =
        Vec::from_iter(planned.iter().map(|(pool, start)| format!("{pool} {}", shown(&*rules, start))));
    assert_eq!(planned, ["busy 150", "idle 0", "tiny never: exceeds_quota"]);
}

#[test]
fn every_queued_workload_of_the_demo_has_a_start_or_a_condition() {
    let rules = parse(&Kueue::default().demo());
    for (job, start) in
        rules.snapshot().jobs.iter().zip(rules.plan(qlens_model::Scenario::of(&TimeLimits)).starts)
    {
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
        for (job, start) in
            rules.snapshot().jobs.iter().zip(rules.plan(qlens_model::Scenario::of(&TimeLimits)).starts)
        {
            let (node, gpus): (usize, i64) =
                (job.places[0].pool[1..].parse().unwrap(), job.gpus.unwrap() as i64);
            match start.unwrap() {
                Start::At(start) => runs.push((start..start + job.time_limit.unwrap(), node, gpus)),
                Start::After(text) => assert!(text.contains("blocks the queue"), "seed {seed}: {text}"),
                Start::Never(reason) => assert_eq!(reason.code, "exceeds_quota"),
                Start::Unknown(text) => assert!(text.contains("its whole cohort"), "seed {seed}: {text}"),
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
    let plan = rules.plan(qlens_model::Scenario::of(&TimeLimits));
    assert!(plan.starts.iter().all(|start| matches!(start, Some(Start::At(_)))));
    assert!(plan.starts.contains(&Some(Start::At(rules.snapshot().taken_at))));
}

#[test]
fn a_shapes_start_in_a_pool_does_not_depend_on_which_others_are_asked() {
    let rules = parse(&crowd(300));
    let mut shape = qlens_sbatch::read_script("#SBATCH --gres=gpu:8 --mem=200G").unwrap();
    let all = rules.plan_shape(&shape, &TimeLimits);
    assert!(all.len() == 10 && all.iter().all(|(_, start)| matches!(start, Start::At(_))));
    shape.pools = vec!["q3".into()];
    assert_eq!(rules.plan_shape(&shape, &TimeLimits), all[3..4]);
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
    let plan = parse(&build::capture(&objects)).plan(qlens_model::Scenario::of(&TimeLimits));
    assert!(plan.starts.iter().all(|start| matches!(start, Some(Start::At(_)))));
}
