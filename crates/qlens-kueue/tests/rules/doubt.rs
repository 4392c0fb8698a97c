//! A gap in what was read costs the answers that depend on it, and no others.

use qlens_kueue::Kueue;
use qlens_model::{Rules, Source, TimeLimits};
use serde_json::json;

use crate::build::{TestCluster, object};
use crate::common::{has_note, job, parse, shape};
use crate::plan::starts;
use crate::why::advice;

const OVERHEAD: &str = "/spec/podSets/0/template/spec/overhead/memory";

/// How many jobs of one GPU start now, in each pool.
fn now(rules: &dyn Rules) -> Vec<Option<u64>> {
    rules.fit(&shape("gpus=1"), &TimeLimits).unwrap().rows.iter().map(|row| row.now).collect()
}

#[test]
fn an_unread_cohort_spares_what_does_not_depend_on_borrowing() {
    let member = TestCluster::default().queue("a", 2).cohort("all").borrows(4).running("r", 3);
    let member = member.pending("unsure", 3).pending("huge", 7).queue("b", 2).cohort("all");
    let isolated = member.queue("c", 2).cohort("all").borrows(0).lends(0).pending("isolated", 1);
    let rules = isolated.queue("d", 2).pending("alone", 1).refuses("cohorts").rules();
    let unknown = "Cohort all was not read, so what it may borrow is unknown.";
    assert_eq!(
        starts(&*rules, ["unsure", "huge", "isolated", "alone"]),
        [unknown, "never: exceeds_quota", "0", "0"]
    );
    assert_eq!(now(&*rules), [None, None, Some(1), Some(1)]);
    let shares = rules.snapshot().shares.iter().flatten().map(|share| (share.name.as_str(), share.share));
    assert_eq!(
        Vec::from_iter(shares),
        [("all", None), ("a", None), ("b", Some(0.0)), ("c", Some(0.0)), ("d", Some(0.0))]
    );
}

#[test]
fn hidden_namespaces_matter_only_where_a_status_counts_their_workloads() {
    let own = TestCluster::default().queue("a", 2).reports(1, 2).running("r", 2).limit(60).pending("own", 1);
    let held = own.queue("b", 4).reports(2, 2).pending("fits", 1).limit(60).pending("waits", 4);
    let shared = held.queue("c", 2).cohort("all").reports(1, 0).pending("neighbour", 1);
    let rules = shared.queue("d", 2).cohort("all").reports(5, 0).own_namespace().rules();
    let expected = [
        "60",
        "0",
        "It waits for quota, and the workloads that hold some in b are hidden.",
        "Other namespaces' workloads in d are hidden.",
    ];
    assert_eq!(starts(&*rules, ["own", "fits", "waits", "neighbour"]), expected);
    assert_eq!(now(&*rules), [Some(0), Some(1), None, None]);
    assert_eq!(job(rules.snapshot(), "waits").places[0].position.unwrap().0, 2);
}

#[test]
fn an_unreadable_workload_costs_the_starts_of_its_cohort() {
    let bad = TestCluster::default().queue("a", 2).pending("bad", 1).set(OVERHEAD, json!("4GB"));
    let cluster = bad.pending("behind", 1).queue("b", 2).pending("elsewhere", 1);
    let rules = cluster.rules();
    let unknown = "It depends on Workload default/bad, which could not be read.";
    assert_eq!(starts(&*rules, ["bad", "behind", "elsewhere"]), [unknown, unknown, "0"]);
    assert!(has_note(rules.snapshot(), "\"4GB\" is not a quantity"));
    assert_eq!(job(rules.snapshot(), "behind").places[0].position.unwrap().0, 2);

    let shared = parse(&Kueue::default().anonymize(&cluster.capture(), &mut Default::default()).unwrap());
    assert!(has_note(shared.snapshot(), "could not be read") && !has_note(shared.snapshot(), "4GB"));
}

#[test]
fn an_unreadable_queue_or_cohort_costs_the_quota_of_its_tree() {
    let groups = json!([{"flavors": [{"resources": [{"nominalQuota": "lots"}]}]}]);
    let cluster = TestCluster::default().queue("a", 2).pending("elsewhere", 1).queue("b", 2).cohort("all");
    let cluster = cluster.pending("borrower", 3).queue("c", 2).cohort("all").pending("own", 1);
    for (cluster, culprit) in [
        (cluster.clone().set_queue("/spec/resourceGroups", groups.clone()), "ClusterQueue c"),
        (cluster.add(object("Cohort", "all", json!({"resourceGroups": groups}))), "Cohort all"),
    ] {
        let (rules, unknown) =
            (cluster.rules(), format!("It depends on {culprit}, which could not be read."));
        assert_eq!(starts(&*rules, ["elsewhere", "borrower", "own"]), ["0", &unknown, &unknown]);
        assert_eq!(now(&*rules), [Some(1), None, None]);
    }
}

#[test]
fn an_unknown_run_time_spares_the_starts_that_need_no_end_of_it() {
    let cluster = TestCluster::default().queue("q", 4).running("endless", 2).running("r", 2).limit(60);
    let rules = cluster.pending("a", 2).limit(60).pending("b", 3).rules();
    assert_eq!(starts(&*rules, ["a", "b"]), ["60", "after endless ends"]);
}

#[test]
fn a_strict_head_of_unknown_start_is_not_taken_to_be_stuck() {
    let refusal = json!([{"type": "QuotaReserved", "status": "False", "message": "no rack has room"}]);
    let head =
        TestCluster::default().queue("q", 4).strict().pending("a", 1).set("/status/conditions", refusal);
    assert_eq!(starts(&*head.pending("b", 1).rules(), ["b"]), ["It waits behind a, whose start is unknown."]);
}

#[test]
fn a_mistyped_queue_has_its_remedy_without_the_cluster_queues() {
    let lost = TestCluster::default().queue("q", 4).pending("w", 1).set("/spec/queueName", json!("typo"));
    let rules = lost.own_namespace().refuses("clusterqueues").rules();
    assert_eq!(advice(&*rules, "w"), [("Move it to LocalQueue q, which feeds q.".into(), None)]);
}
