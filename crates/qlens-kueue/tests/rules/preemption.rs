//! Preemption, where the recorded probes do not reach. The cases follow Kueue's pkg/scheduler/preemption.

use qlens_kueue::Kueue;
use qlens_model::{Code, Fit, Rules, Scenario, Source, Start, TimeLimits};
use serde_json::{Value, json};

use crate::build::{GPU, TestCluster, object, workload};
use crate::common::{index_of, job, shape};

const WITHIN: &str = "/spec/preemption/withinClusterQueue";
const RECLAIM: &str = "/spec/preemption/reclaimWithinCohort";

fn preempting(gpus: u64) -> TestCluster {
    TestCluster::default().queue("q", gpus).set_queue(WITHIN, json!("LowerPriority"))
}

fn urgent(gpus: u64) -> Value {
    let mut new = workload("new", "q", gpus, None);
    new["spec"]["priority"] = json!(10);
    new
}

pub(crate) fn fit(cluster: &TestCluster, new: &Value) -> Fit {
    let shape = Kueue::default().shape_in(&new.to_string()).unwrap().unwrap();
    cluster.rules().fit(&shape, &TimeLimits).unwrap().rows.into_iter().find(|row| row.pool == "q").unwrap()
}

/// Seconds from now, and the names of the victims.
pub(crate) fn planned(rules: &dyn Rules, name: &str) -> (Option<i64>, Vec<String>) {
    let (snapshot, plan) = (rules.snapshot(), rules.plan(Scenario::of(&TimeLimits)));
    let id = index_of(snapshot, name);
    let wait = match plan.starts[id] {
        Some(Start::At(at)) => Some(at.duration_since(snapshot.taken_at).as_secs()),
        _ => None,
    };
    (wait, plan.preempts.get(&id).into_iter().flatten().map(|id| snapshot.jobs[*id].name.clone()).collect())
}

fn evicted(cluster: TestCluster, message: &str) -> TestCluster {
    let holds =
        |kind: &str| json!({"type": kind, "status": "True", "reason": "Preempted", "message": message});
    cluster.set("/status/conditions", json!([holds("Admitted"), holds("Evicted"), holds("Preempted")]))
}

#[test]
fn fit_counts_the_copies_that_start_by_preempting_and_names_the_first_ones_victims() {
    let cluster = preempting(8).running("a", 2).running("b", 2).priority(1).running("kept", 4).priority(10);
    let row = fit(&cluster, &urgent(2));
    assert_eq!((row.exists, row.free, row.now), (Some(4), Some(0), Some(2)));
    assert_eq!((row.preempts, row.priority, row.position), (vec!["default/a".into()], Some(10), Some(1)));
    assert_eq!(row.short.unwrap().text, "It starts now by evicting a.");
    assert_eq!(fit(&cluster, &urgent(5)).now, Some(0));
}

#[test]
fn a_victim_returns_to_its_place_with_what_is_left_of_its_limit() {
    let cluster = preempting(4).running("a-victim", 4).limit(1000);
    let cluster = cluster.set("/status/conditions/0/lastTransitionTime", json!("2026-12-25T11:55:00Z"));
    let rules = cluster.pending("urgent", 4).priority(10).limit(60).pending("later", 4).rules();
    assert_eq!(planned(&*rules, "urgent"), (Some(0), vec!["a-victim".into()]));
    assert_eq!(planned(&*rules, "later"), (Some(760), vec![]));
    let obstacles = rules.explain(index_of(rules.snapshot(), "urgent"), &TimeLimits).obstacles;
    assert!(obstacles.iter().any(|one| one.code == Code::Preempts && one.text.contains("a-victim")));
}

#[test]
fn several_pod_sets_need_their_victims_together() {
    let cluster = preempting(6).running("a", 2).running("b", 2).priority(1).running("c", 2).priority(2);
    let mut new = urgent(1);
    let mut workers = workload("", "", 3, None)["spec"]["podSets"][0].take();
    workers["name"] = json!("workers");
    new["spec"]["podSets"].as_array_mut().unwrap().push(workers);
    assert_eq!(fit(&cluster, &new).preempts, ["default/a", "default/b"]);
    // The first pod set fits the free flavor, so only the second needs preemption.
    assert_eq!(fit(&cluster.h100(1), &new).preempts, ["default/a", "default/b"]);
    let cluster = preempting(6).h100(3).running("a", 2).running("b", 4).priority(1);
    assert_eq!(fit(&cluster, &new).preempts, ["default/b"]);
}

#[test]
fn partial_admission_is_tried_only_when_preemption_cannot_fit_the_whole() {
    let mut new = urgent(1);
    (new["spec"]["podSets"][0]["count"], new["spec"]["podSets"][0]["minCount"]) = (json!(6), json!(2));
    assert_eq!(fit(&preempting(6).running("a", 3), &new).preempts, ["default/a"]);
    // The largest count that can start wins, although a smaller one would need no victim.
    let row = fit(&preempting(6).running("a", 2).running("kept", 2).priority(10), &new);
    assert_eq!((row.now, row.preempts), (Some(1), vec!["default/a".into()]));
}

#[test]
fn under_admission_fair_sharing_the_heavier_local_queue_loses_first() {
    let mut heavy = object("LocalQueue", "heavy", json!({"clusterQueue": "q"}));
    heavy["status"] = json!({"fairSharing": {"admissionFairSharingStatus": {"consumedResources": {GPU: 9}}}});
    let cluster = preempting(4).add(heavy).running("lowest", 2).running("heavy", 2).priority(5);
    let cluster = cluster.set("/spec/queueName", json!("heavy"));
    assert_eq!(fit(&cluster, &urgent(2)).preempts, ["default/lowest"]);
    let cluster =
        cluster.set_queue("/spec/admissionScope/admissionMode", json!("UsageBasedAdmissionFairSharing"));
    assert_eq!(fit(&cluster, &urgent(2)).preempts, ["default/heavy"]);
}

#[test]
fn a_workload_that_is_already_evicted_goes_first_and_says_for_whom() {
    let message = "Preempted to accommodate a workload (UID: urgent, JobUID: UNKNOWN) due to prioritization";
    let cluster = evicted(preempting(4).running("lowest", 2).running("leaving", 2).priority(5), message);
    let rules = cluster.clone().pending("urgent", 2).priority(10).rules();
    assert_eq!(planned(&*rules, "urgent"), (Some(1), vec!["leaving".into()]));
    let reason = job(rules.snapshot(), "leaving").reason.clone().unwrap();
    assert!(reason.code == Code::Evicted && reason.text.contains("for urgent in q"), "{reason:?}");
    assert_eq!(fit(&cluster, &urgent(4)).preempts, ["default/leaving", "default/lowest"]);
}

#[test]
fn one_that_has_waited_evicts_an_equal_that_overtook_it() {
    let cluster = preempting(4).set_queue(WITHIN, json!("LowerOrNewerEqualPriority")).running("newer", 2);
    let cluster = cluster.set("/metadata/creationTimestamp", json!("2026-12-25T11:30:00Z"));
    let rules = cluster.running("kept", 2).priority(1).limit(60).pending("old", 4).rules();
    assert_eq!(planned(&*rules, "old"), (Some(60), vec!["newer".into()]));
}

#[test]
fn borrowed_quota_is_preemptible_only_if_a_queue_may_reclaim_it() {
    let lender =
        TestCluster::default().queue("guest", 1).cohort("c").running("borrower", 4).queue("q", 4).cohort("c");
    assert_eq!(job(lender.rules().snapshot(), "borrower").preemptible, None);
    let cluster = lender.set_queue(RECLAIM, json!("Any")).running("own", 1);
    let rules = cluster.rules();
    assert_eq!(
        job(rules.snapshot(), "borrower").preemptible.clone().unwrap().text,
        "guest has borrowed 3 GPUs in a100, which q may take back by evicting it."
    );
    assert_eq!(job(rules.snapshot(), "own").preemptible, None);
    assert_eq!(rules.fit(&shape("gpus=3"), &TimeLimits).unwrap().rows[1].preempts, ["default/borrower"]);
}

#[test]
fn hidden_workloads_leave_a_start_by_preemption_unknown() {
    let row = fit(&preempting(4).reports(0, 4).own_namespace(), &urgent(2));
    assert_eq!((row.free, row.now), (Some(0), None));
}

#[test]
fn advice_says_whom_the_change_would_evict() {
    let cluster =
        preempting(4).running("low", 4).queue("full", 4).running("kept", 4).pending("w", 2).priority(10);
    let rules = cluster.rules();
    let advice = rules.explain(index_of(rules.snapshot(), "w"), &TimeLimits).advice;
    assert!(advice[0].text.ends_with("It then evicts low."), "{advice:?}");
}
