//! `fit`, the plan and `why` agree, on random clusters.

use std::collections::BTreeMap;

use fastrand::Rng;
use qlens_kueue::Kueue;
use qlens_model::{Arrival, Scenario, Shape, Source, Start, TimeLimits};
use serde_json::{Value, json};

use crate::build::{GPU, TestCluster, object, workload};
use crate::common::{index_of, shape};

const QUEUES: [&str; 4] = ["q0", "q1", "q2", "q3"];
const SELECTOR: &str = "/spec/podSets/0/template/spec/nodeSelector";

fn random_cluster(random: &mut Rng) -> TestCluster {
    let mut cluster = TestCluster::default().add(object("Cohort", "inner", json!({"parentName": "outer"})));
    let (is_fair, preempts, has_topology) = (random.bool(), random.bool(), random.u8(..3) == 0);
    if has_topology {
        cluster = cluster
            .topology()
            .node("n0", "r0", 6)
            .node("n1", "r0", 6)
            .node("n2", "r1", 6)
            .node("n3", "r1", 6);
    }
    for queue in QUEUES {
        let (quota, has_h100) = (random.u64(0..9), random.bool() && !has_topology);
        cluster = cluster.queue(queue, quota);
        if let Some(cohort) = [None, Some("inner"), Some("inner"), Some("outer")][random.usize(..4)] {
            cluster = cluster.cohort(cohort);
            cluster = if random.bool() { cluster.borrows(random.u64(0..5)) } else { cluster };
            cluster = if random.bool() { cluster.lends(random.u64(0..=quota)) } else { cluster };
        }
        cluster = if has_h100 { cluster.h100(random.u64(0..5)) } else { cluster };
        cluster = if random.u8(..3) == 0 { cluster.strict() } else { cluster };
        if is_fair {
            cluster = cluster
                .set("/status/fairSharing", json!({}))
                .set("/spec/fairSharing/weight", json!(random.u8(..3)));
        }
        if preempts {
            let mut one_of = |names: &[&str]| json!(names[random.usize(..names.len())]);
            let preemption = json!({
                "withinClusterQueue": one_of(&["Never", "LowerPriority", "LowerOrNewerEqualPriority"]),
                "reclaimWithinCohort": one_of(&["Never", "LowerPriority", "Any"]),
                "borrowWithinCohort": {"policy": one_of(&["Never", "LowerPriority"])},
            });
            let fungibility = json!({
                "whenCanPreempt": one_of(&["MayStopSearch", "TryNextFlavor"]),
                "whenCanBorrow": one_of(&["MayStopSearch", "TryNextFlavor"]),
            });
            cluster = cluster.set("/spec/preemption", preemption).set("/spec/flavorFungibility", fungibility);
        }
        for index in 0..random.u8(..3) {
            cluster = cluster.running(&format!("{queue}-running-{index}"), random.u64(1..=quota / 2 + 1));
            cluster = cluster.priority(random.i64(-2..2)).on(&format!("n{}", random.u8(..4)));
            // A limit of 0 has run out, and a few have none.
            cluster = if random.u8(..8) > 0 { cluster.limit(random.u64(0..10) * 60) } else { cluster };
        }
        for index in 0..random.u8(..4) {
            cluster = cluster.pending(&format!("{queue}-pending-{index}"), random.u64(1..5));
            cluster = cluster.limit(random.u64(1..10) * 60).priority(random.i64(-1..2));
            cluster = if has_h100 && random.u8(..4) == 0 {
                cluster.set(SELECTOR, json!({"model": "h100"}))
            } else {
                cluster
            };
        }
    }
    cluster
}

/// Flags or a manifest, and the workload that either becomes.
fn random_shape(random: &mut Rng) -> (Shape, Value) {
    let gpus = random.u64(1..5);
    let mut new = workload("new", "", gpus, None);
    if random.bool() {
        return (shape(&format!("gpus={gpus}")), new);
    }
    new["spec"]["priority"] = json!(random.i64(-1..3));
    let set = &mut new["spec"]["podSets"][0];
    match random.u8(..4) {
        0 => set["template"]["spec"]["nodeSelector"] = json!({"model": "a100"}),
        1 => {
            (set["count"], set["minCount"]) = (json!(gpus + 1), json!(1));
            set["template"]["spec"]["containers"][0]["resources"]["requests"][GPU] = json!(1);
        }
        _ => {}
    }
    (Kueue::default().shape_in(&new.to_string()).unwrap().unwrap(), new)
}

/// The plan's starts for copies of a workload that are created now, behind all of that second.
/// Each comes with the ids of those that it preempts.
fn submitted(cluster: &TestCluster, new: &Value, queue: &str, copies: u64) -> Vec<(Start, Vec<String>)> {
    let names = Vec::from_iter((0..copies).map(|copy| format!("~{copy:03}")));
    let submit = |cluster: TestCluster, name: &String| {
        let metadata = json!({"name": name, "uid": name, "creationTimestamp": "2026-12-25T12:00:00Z"});
        cluster.add(new.clone()).set("/metadata", metadata).set("/spec/queueName", json!(queue))
    };
    let rules = names.iter().fold(cluster.clone(), submit).rules();
    let plan = rules.plan(Scenario::of(&TimeLimits));
    let outcome = |id: usize| {
        let victims = plan
            .preempts
            .get(&id)
            .into_iter()
            .flatten()
            .map(|victim| rules.snapshot().jobs[*victim].id.clone());
        (plan.starts[id].clone().unwrap(), victims.collect())
    };
    names.iter().map(|name| outcome(index_of(rules.snapshot(), name))).collect()
}

#[test]
fn a_shapes_start_is_its_workloads_start_once_it_is_submitted() {
    let mut cases: BTreeMap<&str, u32> = BTreeMap::new();
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let (cluster, (shape, new)) = (random_cluster(&mut random), random_shape(&mut random));
        let rules = cluster.rules();
        let now = Start::At(rules.snapshot().taken_at);
        for row in rules.fit(&shape, &TimeLimits).unwrap().rows {
            let (start, case) = (row.start.unwrap(), format!("seed {seed}, {}", row.pool));
            let (planned, victims) = submitted(&cluster, &new, &row.pool, 1).remove(0);
            assert_eq!(start, planned, "{case}");
            assert_eq!(row.preempts, if start == now { victims } else { Vec::new() }, "{case}");
            assert_eq!(row.now > Some(0), start == now, "{case}");
            let copies = if cluster.preempts(&row.pool) { row.exists } else { row.free };
            if row.now > Some(0) && copies > Some(1) {
                let starts = submitted(&cluster, &new, &row.pool, copies.unwrap());
                assert_eq!(
                    row.now,
                    Some(starts.iter().filter(|(start, _)| *start == now).count() as u64),
                    "{case}"
                );
            }

            let shape = Shape { pools: vec![row.pool], ..shape.clone() };
            let arrivals =
                [Arrival { at: rules.snapshot().taken_at, shape, priority: None, real_run_time: None }];
            let arrived = rules.plan(Scenario { run_times: &TimeLimits, arrivals: &arrivals }).arrivals;
            assert_eq!(start, arrived[0], "{case}");

            let kind = match start {
                _ if !row.preempts.is_empty() => "now, by preempting",
                _ if start == now => "now",
                Start::At(_) if row.free > Some(0) => "later, beside free quota",
                Start::At(_) => "later",
                Start::After(_) => "after a condition",
                Start::Never(_) => "never",
                Start::Unknown(gap) => panic!("{case}: {gap}"),
            };
            *cases.entry(kind).or_default() += 1;
        }
    }
    assert!(cases.len() == 6 && cases.values().all(|count| *count >= 10), "{cases:?}");
}

#[test]
fn advice_promises_the_start_that_the_plan_gives_once_it_is_taken() {
    let mut moves = 0;
    for seed in 0..100 {
        let cluster = random_cluster(&mut Rng::with_seed(seed)).pending("w", 2).limit(60);
        let rules = cluster.rules();
        let id = index_of(rules.snapshot(), "w");
        for advice in rules.explain(id, &TimeLimits).advice {
            let queue = QUEUES[..3].iter().find(|queue| advice.command.contains(*queue));
            let Some(queue) = queue.filter(|_| advice.kind == qlens_model::AdviceKind::Pool) else {
                continue;
            };
            let moved = cluster.clone().set("/spec/queueName", json!(queue)).rules();
            let start = moved.plan(Scenario::of(&TimeLimits)).starts.swap_remove(id).unwrap();
            assert_eq!(
                advice.planned_start,
                if let Start::At(at) = start { Some(at) } else { None },
                "seed {seed}"
            );
            moves += 1;
        }
    }
    assert!(moves > 30, "{moves}");
}

/// Enough waits in enough queues that their rows share one replay.
#[test]
fn a_shape_in_many_pools_starts_as_it_does_in_each_alone() {
    for seed in [0, 3, 4] {
        let mut random = Rng::with_seed(seed);
        let mut cluster =
            TestCluster::default().add(object("Cohort", "inner", json!({"parentName": "outer"})));
        for queue in 0..26 {
            cluster = cluster.queue(&format!("q{queue:02}"), 8).cohort(["inner", "outer"][queue % 2]);
            cluster = if queue % 7 == 0 { cluster.strict() } else { cluster };
            cluster = if seed % 2 == 0 { cluster.set("/status/fairSharing", json!({})) } else { cluster };
            if seed >= 4 {
                cluster = cluster.set("/spec/preemption", json!({"withinClusterQueue": "LowerPriority"}));
            }
            cluster = cluster.running(&format!("running-{queue}"), 8).limit(random.u64(60..9000));
            for index in 0..8 {
                cluster = cluster.pending(&format!("pending-{index}-{queue}"), 1 << random.u8(..4));
                cluster = cluster.limit(random.u64(60..9000)).priority(random.i64(-1..9).min(1));
            }
        }
        let (rules, shape) = (cluster.rules(), shape("gpus=4"));
        for row in rules.fit(&shape, &TimeLimits).unwrap().rows.into_iter().step_by(6) {
            let alone = rules.fit(&Shape { pools: vec![row.pool.clone()], ..shape.clone() }, &TimeLimits);
            let alone = alone.unwrap().rows.remove(0);
            assert_eq!(
                (row.start, row.now, row.short),
                (alone.start, alone.now, alone.short),
                "seed {seed}, {}",
                row.pool
            );
        }
    }
}
