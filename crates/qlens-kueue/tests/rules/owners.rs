//! Jobs that are not one admitted or waiting Workload: elastic ones, MultiKueue's, and those with none.

use qlens_kueue::Kueue;
use qlens_model::{Capture, Code, JobState, Pseudonyms, Reply, Rules, Scenario, Source, TimeLimits};
use serde_json::{Value, json};

use crate::build::{GPU, TestCluster, list};
use crate::common::{has_note, index_of, job, parse};
use crate::plan::shown;

fn start(rules: &dyn Rules, id: &str) -> String {
    let plan = rules.plan(Scenario::of(&TimeLimits));
    shown(rules, plan.starts[index_of(rules.snapshot(), id)].as_ref().unwrap())
}

fn anonymized(capture: &Capture) -> Box<dyn Rules> {
    parse(&Kueue::default().anonymize(capture, &mut Pseudonyms::default()).unwrap())
}

/// Job `serve` runs with 6 pods of one GPU, and wants `pods`.
fn growing(cluster: TestCluster, pods: u64) -> TestCluster {
    let slice = |cluster: TestCluster, pods| {
        let owner = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "serve"}]);
        (cluster.set("/metadata/ownerReferences", owner).set("/spec/podSets/0/count", json!(pods)))
            .set("/spec/podSets/0/template/spec/containers/0/resources/requests", json!({GPU: 1}))
    };
    let old =
        slice(cluster.running("old", 6), 6).set("/status/admission/podSetAssignments/0/count", json!(6));
    let replaces = json!({"kueue.x-k8s.io/workload-slice-replacement-for": "default/old"});
    slice(old.pending("new", 1), pods).set("/metadata/annotations", replaces)
}

#[test]
fn an_elastic_job_needs_only_its_increase_and_on_its_own_flavor() {
    let cluster = growing(TestCluster::default().queue("q", 10).h100(8).running("r", 3).limit(600), 9);
    let rules = cluster.rules();
    assert_eq!(
        (start(&*rules, "default/new"), job(rules.snapshot(), "default/new").gpus),
        ("600".into(), Some(3))
    );
    assert!(anonymized(&cluster.capture()).snapshot().jobs.iter().all(|job| job.gpus != Some(9)));
    let obstacles = rules.explain(index_of(rules.snapshot(), "default/new"), &TimeLimits).obstacles;
    let text = |code| &obstacles.iter().find(|one| one.code == code).unwrap().text;
    assert_eq!(text(Code::HeldBy), "That quota is held by r (3 GPUs, ends in 10m).");
    assert!(text(Code::ScaleUp).starts_with("It runs with 6 pods as old, and waits to grow to 9."));
}

#[test]
fn an_old_slice_ends_with_its_replacement_and_not_before() {
    let endless = growing(TestCluster::default().queue("q", 10).running("r", 3), 9);
    assert_eq!(start(&*endless.rules(), "default/new"), "after r ends");
    let timed = growing(TestCluster::default().queue("q", 10).running("r", 3).limit(600), 9).limit(100);
    assert_eq!(start(&*timed.pending("whole", 10).rules(), "whole"), "700");
}

#[test]
fn an_elastic_job_that_runs_is_not_told_to_move() {
    let rules =
        growing(TestCluster::default().queue("idle", 16).queue("q", 10).running("r", 3).limit(600), 9)
            .rules();
    assert_eq!(crate::why::advice(&*rules, "default/new"), []);
}

#[test]
fn an_elastic_job_cannot_outgrow_its_queue() {
    let rules = growing(TestCluster::default().queue("q", 8), 9).rules();
    assert_eq!(job(rules.snapshot(), "default/new").reason.as_ref().unwrap().code, Code::ExceedsQuota);
}

#[test]
fn an_elastic_jobs_name_means_the_slice_that_waits() {
    let rules = growing(TestCluster::default().queue("q", 10), 9).rules();
    for name in ["serve", "default/serve", "job/serve"] {
        let jobs = rules.snapshot().jobs.iter();
        let named = jobs.filter(|job| job.label == name || job.aliases.iter().any(|alias| alias == name));
        assert_eq!(Vec::from_iter(named.map(|job| &job.id)), ["default/new"]);
    }
}

#[test]
fn a_workload_that_a_worker_took_has_started() {
    let reserved =
        json!({"type": "QuotaReserved", "status": "True", "lastTransitionTime": "2026-12-25T11:05:00Z"});
    let failed = json!({"type": "Finished", "status": "True", "reason": "Failed"});
    let sent = "The workload got reservation on \"worker-1\"";
    for (conditions, state, message, expected) in [
        (json!([reserved]), "Pending", sent, (JobState::Running, true)),
        (json!([reserved, failed]), "Pending", sent, (JobState::Ended, true)),
        (json!([reserved]), "Pending", "", (JobState::Blocked, false)),
        (json!([reserved]), "Retry", sent, (JobState::Blocked, false)),
        (json!([reserved, failed]), "Pending", "", (JobState::Ended, false)),
    ] {
        let checks = json!([{"name": "dispatch", "state": state, "message": message}]);
        let cluster = TestCluster::default().queue("q", 4).running("w", 1);
        let capture =
            cluster.set("/status/conditions", conditions).set("/status/admissionChecks", checks).capture();
        for rules in [parse(&capture), anonymized(&capture)] {
            let job = &rules.snapshot().jobs[0];
            assert_eq!((job.state, job.started.is_some()), expected);
        }
    }
}

fn suspended(name: &str, labels: Value, created: &str) -> Value {
    let pod = json!({"containers": [{"resources": {"limits": {GPU: 2}}}]});
    json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"suspend": true, "template": {"spec": pod}},
        "metadata": {"name": name, "labels": labels, "creationTimestamp": format!("2026-12-25T{created}Z")}})
}

#[test]
fn a_suspended_job_with_no_workload_is_listed_with_its_cause() {
    let queued = json!({"kueue.x-k8s.io/queue-name": "q"});
    let classed = json!({"kueue.x-k8s.io/queue-name": "q", "kueue.x-k8s.io/priority-class": "gone"});
    let [mut child, mut running] = ["child", "running"].map(|name| suspended(name, json!({}), "11:00:00"));
    child["metadata"]["ownerReferences"] = json!([{"kind": "JobSet", "name": "set"}]);
    running["spec"]["suspend"] = json!(false);
    let jobs = [
        suspended("classed", classed, "11:59:59"),
        suspended("ignored", queued.clone(), "11:00:00"),
        suspended("just-made", queued.clone(), "11:59:59"),
        suspended("owner", queued, "11:00:00"),
        suspended("unlabelled", json!({}), "11:00:00"),
        child,
        running,
    ];
    let owned = TestCluster::default().queue("q", 4).pending("w", 1);
    let mut capture =
        owned.set("/metadata/ownerReferences", json!([{"kind": "Job", "name": "owner"}])).capture();
    capture.replies.extend([
        Reply::to_get("jobs.json", "/apis/batch/v1/namespaces/default/jobs", list(&jobs).to_string()),
        Reply::to_get(
            "classes.json",
            "/apis/kueue.x-k8s.io/v1beta2/workloadpriorityclasses",
            list(&[]).to_string(),
        ),
    ]);
    let blocked = |rules: &dyn Rules| {
        let jobs = rules.snapshot().jobs.iter().filter(|job| job.state == JobState::Blocked);
        Vec::from_iter(jobs.map(|job| (job.name.clone(), job.reason.clone().unwrap().code)))
    };
    let rules = parse(&capture);
    let expected =
        [("classed", Code::NoPriorityClass), ("ignored", Code::NoWorkload), ("unlabelled", Code::NoWorkload)];
    assert_eq!(blocked(&*rules), expected.map(|(name, code)| (name.to_owned(), code)));
    let hidden = blocked(&*anonymized(&capture));
    assert!(hidden.len() == 3 && hidden.iter().all(|(name, _)| name != "classed"));
    assert_eq!((job(rules.snapshot(), "ignored").gpus, start(&*rules, "owner")), (Some(2), "0".into()));
}

#[test]
fn claims_are_named_until_kueue_has_counted_them() {
    let claiming = TestCluster::default().queue("q", 4).pending("w", 1);
    let claiming = claiming.set("/spec/podSets/0/template/spec/resourceClaims", json!([{"name": "gpu"}]));
    assert!(has_note(anonymized(&claiming.capture()).snapshot(), "leave out DRA claims"));
    let counted = claiming.set("/status/resourceRequests", json!([{"name": "main", "resources": {GPU: 2}}]));
    assert!(!has_note(counted.rules().snapshot(), "DRA"));
}
