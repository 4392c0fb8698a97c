//! What a new job could get.

use qlens_kueue::Kueue;
use qlens_model::{Capture, Classes, Rules, Shape, Source, TimeLimits};
use serde_json::json;

use crate::build::{TestCluster, workload};
use crate::common::{fixture, parse, shape};
use crate::plan::shown;

const JOB: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
---
apiVersion: batch/v1
kind: Job
metadata:
  generateName: train-
  namespace: team-a
  labels: {kueue.x-k8s.io/max-exec-time-seconds: \"3600\"}
spec:
  parallelism: 2
  template:
    spec:
      containers:
      - resources:
          requests: {cpu: 0.5, memory: 2Gi}
          limits: {nvidia.com/gpu: 1}
";

/// `exists`, `free`, `now` and the code of what is short.
fn counts(rules: &dyn Rules, shape: &Shape, pool: &str) -> (u64, u64, u64, &'static str) {
    let rows = rules.fit(&Shape { pools: vec![pool.into()], ..shape.clone() }, &TimeLimits).unwrap().rows;
    let [row] = &rows[..] else { panic!("{rows:?}") };
    let code = row.short.as_ref().map_or("", |short| String::leak(short.code.as_ref().into()));
    (row.exists.unwrap(), row.free.unwrap(), row.now.unwrap(), code)
}

/// `now` and the start, in the first pool.
fn now_and_start(rules: &dyn Rules, shape: &Shape) -> (Option<u64>, String) {
    let row = rules.fit(shape, &TimeLimits).unwrap().rows.remove(0);
    (row.now, shown(rules, &row.start.unwrap()))
}

#[test]
fn copies_are_counted_through_flavors_limits_and_rights() {
    let rules = parse(&Capture { user: Some("team-a".into()), ..fixture("why-pending").capture() });
    for (flags, pool, expected) in [
        ("gpus=1", "main", (8, 3, 3, "")),
        ("gpus=a100:1", "main", (4, 1, 1, "")),
        ("gpus=t4:1", "main", (4, 2, 2, "")),
        ("gpus=a10:1", "main", (0, 0, 0, "no_matching_flavor")),
        ("gpus=1 constraint=t4|h100", "main", (4, 2, 2, "")),
        ("nodes=2 gres=gpu:2", "main", (2, 0, 0, "quota")),
        ("gpus=1 cpus-per-task=62", "main", (2, 1, 1, "")),
        ("gpus=5", "main", (0, 0, 0, "exceeds_quota")),
        ("gpus=1", "capped", (3, 0, 0, "borrowing_limit")),
        ("gpus=1", "strict", (4, 2, 0, "strict_order")),
        ("gpus=1", "held", (4, 0, 0, "queue_stopped")),
        ("gpus=1", "lender", (10, 7, 0, "no_local_queue")),
    ] {
        assert_eq!(counts(&*rules, &shape(flags), pool), expected, "{flags} in {pool}");
    }
    let outsider = Shape { user: Some("outsider".into()), ..shape("gpus=1") };
    assert_eq!(counts(&*rules, &outsider, "gold-only"), (4, 4, 0, "namespace_not_allowed"));
    assert!(
        rules.fit(&shape("gpus=1"), &TimeLimits).unwrap().notes[0].text.contains("not a promise of a node")
    );
}

#[test]
fn a_lender_keeps_what_it_does_not_lend() {
    let lender = TestCluster::default().queue("lender", 8).cohort("all").lends(3);
    let rules = lender.queue("q", 2).cohort("all").running("r", 4).rules();
    assert_eq!(counts(&*rules, &shape("gpus=1"), "q"), (5, 1, 1, ""));
    assert_eq!(counts(&*rules, &shape("gpus=1"), "lender"), (10, 6, 6, ""));
}

#[test]
fn those_who_wait_come_first() {
    let rules = TestCluster::default().queue("q", 4).pending("w", 3).rules();
    assert_eq!(counts(&*rules, &shape("gpus=1"), "q"), (4, 4, 1, "queue_ahead"));
}

#[test]
fn a_new_workload_goes_before_those_that_it_outranks() {
    let rules = TestCluster::default().queue("q", 4).pending("w", 4).priority(-1).rules();
    assert_eq!(counts(&*rules, &shape("gpus=1"), "q"), (4, 4, 4, ""));
    let cohort = TestCluster::default().queue("own", 2).cohort("all").queue("rival", 0).cohort("all");
    assert_eq!(counts(&*cohort.pending("borrower", 2).rules(), &shape("gpus=2"), "own"), (1, 1, 1, ""));
}

#[test]
fn quota_that_is_still_held_is_not_free_now() {
    let overdue = TestCluster::default().queue("q", 4).running("r", 3).limit(0).rules();
    assert_eq!(now_and_start(&*overdue, &shape("gpus=2")), (Some(0), "1".into()));
    assert_eq!(now_and_start(&*overdue, &shape("gpus=1")), (Some(1), "0".into()));
}

#[test]
fn nothing_starts_now_behind_an_admission_check() {
    let rules = TestCluster::default().queue("q", 4).set("/spec/admissionChecks", json!(["nodes"])).rules();
    assert_eq!(counts(&*rules, &shape("gpus=1"), "q"), (4, 4, 0, "admission_check"));
    assert_eq!(now_and_start(&*rules, &shape("gpus=1")).1, "after it passes admission check nodes");
}

#[test]
fn a_workload_that_accepts_fewer_pods_starts_now() {
    let mut elastic = workload("w", "q", 1, None);
    elastic["spec"]["podSets"][0]["count"] = json!(9);
    elastic["spec"]["podSets"][0]["minCount"] = json!(2);
    let elastic = Kueue::default().shape_in(&elastic.to_string()).unwrap().unwrap();
    let rules = TestCluster::default().queue("q", 4).rules();
    assert_eq!(counts(&*rules, &elastic, "q"), (1, 0, 1, "partial_admission"));
}

#[test]
fn a_huge_number_of_copies_is_counted_exactly() {
    let rules = TestCluster::default().queue("q", 1 << 50).pending("w", 3).rules();
    assert_eq!(counts(&*rules, &shape("gpus=1"), "q").2, (1 << 50) - 3);
}

#[test]
fn a_shape_has_the_totals_that_sbatch_gives_it() {
    let rules = TestCluster::default().queue("q", 12).rules();
    assert_eq!(counts(&*rules, &shape("gpus=4 gpus-per-node=2"), "q").0, 3);
}

#[test]
fn a_manifest_is_a_shape_for_any_scheduler_and_more_for_kueue() {
    let read = |text: &str| Kueue::default().shape_in(text).unwrap().unwrap();
    assert_eq!(
        read(JOB).flags(),
        ["--nodes=2", "--gres=gpu:1", "--cpus-per-task=1", "--mem=2G", "--time=60"]
    );
    let rules = fixture("why-pending").rules();
    assert_eq!(counts(&*rules, &read(JOB), "main"), (2, 0, 0, "quota"));
    let tolerant = format!("{JOB}      tolerations: [{{key: spot, operator: Exists}}]\n");
    assert_eq!(counts(&*rules, &read(&tolerant), "main"), (4, 1, 1, ""));
    assert_eq!(read(&workload("w", "q", 3, None).to_string()).flags(), ["--nodes=1", "--gres=gpu:3"]);
}

#[test]
fn a_script_is_no_manifest_and_a_bad_manifest_says_why() {
    let source = Kueue::default();
    assert!(source.shape_in(&format!("#!/bin/sh\n#SBATCH -G1\ncat <<E\n{JOB}E\n")).is_none());
    let error = |text: &str| source.shape_in(text).unwrap().unwrap_err().to_string();
    assert!(error(&format!("{JOB}---{JOB}")).contains("one at a time"));
    assert!(error(&JOB.replace("2Gi", "2GB")).contains("not a quantity"));
    assert!(error("apiVersion: v1\nkind: Service\n").contains("no batch Job"));
}

#[test]
fn the_table_of_shapes_agrees_with_fit() {
    let rules = parse(&crate::nine_queues());
    let stock = rules.availability(&Classes::default(), None).unwrap();
    let rows: Vec<_> = stock.iter().filter(|row| row.pool == "half").collect();
    assert!(rows.iter().any(|row| row.class == "a100+"));
    for row in rows {
        let select = row
            .select
            .as_ref()
            .map(|flag| format!(" {}", flag.replace(['\'', '"'], "").trim_start_matches('-')));
        let (exists, free, ..) =
            counts(&*rules, &shape(&format!("gpus={}{}", row.size, select.unwrap_or_default())), "half");
        assert_eq!((row.exists, row.free), (Some(exists), Some(free)), "{row:?}");
    }
}
