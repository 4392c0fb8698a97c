//! Explanations and advice.

use qlens_model::{Code, Explanation, Needs, Rules, Scenario, Source, Start, TimeLimits};
use serde_json::json;

use crate::build::{TestCluster, cluster, queue, running, workload};
use crate::common::{fixture, index_of, parse, weighted};

fn explain(rules: &dyn Rules, name: &str) -> Explanation {
    rules.explain(index_of(rules.snapshot(), name), &TimeLimits)
}

pub(crate) fn advice(rules: &dyn Rules, name: &str) -> Vec<(String, Option<i64>)> {
    explain(rules, name).advice.into_iter().map(|advice| (advice.text, advice.gain_s)).collect()
}

/// The workload, its first obstacle, some of the words, and whether it can never start.
const CAUSES: [(&str, &str, &str, bool); 23] = [
    ("wrong-namespace", "namespace_not_allowed", "gold-only does not match outsider", true),
    ("borrowing-limit", "borrowing_limit", "capped uses 3 of its 2 and may borrow 1", false),
    ("check-inactive", "queue_inactive", "inactive AdmissionCheck(s): asleep", false),
    ("cluster-queue-stopped", "queue_stopped", "held is stopped", false),
    ("cpu-bound", "quota", "62 CPUs in a100, with 60 free", false),
    ("deactivated", "deactivated", "It is deactivated", false),
    ("flavor-missing", "queue_inactive", "ResourceFlavor h100 does not exist", false),
    ("gated", "gated", "example.com/budget", false),
    ("check-rejected", "deactivated", "no such machine type", false),
    ("drained-job", "queue_stopped", "drained is stopped", false),
    ("job-no-local-queue", "no_local_queue", "typo does not exist", true),
    ("waits-for-check", "admission_check", "provision is Pending (waiting for 1 node)", false),
    ("local-queue-stopped", "local_queue_stopped", "paused is stopped", false),
    ("needs-quota", "quota", "2 GPUs in a100, with 1 free", false),
    ("needs-quota-twin", "quota", "spot has the taint spot", false),
    ("no-cluster-queue", "no_cluster_queue", "gone", true),
    ("no-local-queue", "no_local_queue", "typo does not exist", true),
    ("request-above-limit", "invalid_request", "more cpu than its own limit", true),
    ("strict-behind-would-fit", "strict_order", "beginning with strict-head", false),
    ("strict-head", "quota", "4 GPUs in a100, with 2 free", false),
    ("too-large", "exceeds_quota", "6 GPUs and can never get more than 4", true),
    ("uncovered-resource", "uncovered_resource", "amd.com/gpu", true),
    ("wrong-node-selector", "no_matching_flavor", "not on the nodes that it selects", true),
];

#[test]
fn every_recorded_cause_is_explained() {
    let rules = fixture("why-pending").rules();
    let (snapshot, plan) = (rules.snapshot(), rules.plan(Scenario::of(&TimeLimits)));
    assert_eq!(snapshot.jobs.iter().filter(|job| job.state.is_queued()).count(), CAUSES.len());
    for (name, code, words, is_hopeless) in CAUSES {
        let (index, first) = (index_of(snapshot, name), explain(&*rules, name).obstacles.remove(0));
        assert!(first.code.as_ref() == code && first.text.contains(words), "{name}: {first:?}");
        assert_eq!(snapshot.jobs[index].reason, Some(first));
        assert_eq!(matches!(plan.starts[index], Some(Start::Never(_))), is_hopeless, "{name}");
    }
}

#[test]
fn every_obstacle_is_listed_with_who_holds_the_quota() {
    let own = TestCluster::default().queue("own", 4).cohort("all").strict();
    let own = own.pending("urgent", 1).priority(9).pending("w", 2);
    let rules = own.queue("other", 0).cohort("all").running("r", 4).limit(7200).rules();
    let obstacles = explain(&*rules, "w").obstacles;
    assert_eq!(
        Vec::from_iter(obstacles.iter().map(|one| one.code.as_ref())),
        ["strict_order", "quota_lent", "held_by", "priority"]
    );
    assert_eq!(obstacles[2].text, "That quota is held by r in other (4 GPUs, ends in 2h).");
}

#[test]
fn at_a_borrowing_limit_only_the_queues_own_workloads_are_in_the_way() {
    let obstacles = explain(&*parse(&crate::nine_queues()), "team-capped/w-627c").obstacles;
    assert_eq!([obstacles[0].code.as_ref(), obstacles[1].code.as_ref()], ["borrowing_limit", "held_by"]);
    assert!(!obstacles[1].text.contains(" in one") && !obstacles[1].text.contains("more"), "{obstacles:?}");
}

#[test]
fn the_share_or_usage_that_holds_it_back_is_named() {
    let says = |rules: &dyn Rules, name, code: Code| {
        explain(rules, name).obstacles.into_iter().find(|one| one.code == code).unwrap().text
    };
    assert!(
        says(&*parse(&crate::nine_queues()), "team-half/w-5d1a", Code::FairShare)
            .starts_with("half has a share of 361.1")
    );
    let recording = fixture("admission-fair-sharing");
    let rules = weighted().parse(&recording.capture(), &Needs::present()).unwrap();
    let waiting = recording.positions().into_iter().filter(|(id, _)| id.starts_with("cpu-hungry/"));
    let (last, _) = waiting.max_by_key(|(_, place)| *place).unwrap();
    assert!(says(&*rules, &last, Code::LocalQueueUsage).contains("recent usage of 15.3"));
}

#[test]
fn advice_is_given_only_for_a_gain() {
    let own = TestCluster::default().queue("q", 4).running("r", 3).limit(600).pending("w", 2).limit(60);
    let rules = own.queue("idle", 2).queue("tiny", 1).queue("slow", 2).running("s", 2).limit(900).rules();
    let expected = ["Move it to LocalQueue idle, which feeds idle.", "Ask for 1 GPU per pod."];
    assert_eq!(advice(&*rules, "w"), expected.map(|text| (text.to_owned(), Some(600))));
    let full = [running("r", "q", 4, Some(600)), workload("w", "q", 2, Some(60))];
    assert_eq!(advice(&*cluster(&[&queue("q", None, 4)[..], &full].concat()), "w"), []);
}

#[test]
fn the_recorded_causes_have_their_remedies() {
    let rules = fixture("why-pending").rules();
    for (name, words) in [
        ("needs-quota", "Tolerate the taint spot"),
        ("cpu-bound", "Ask for 60 CPUs"),
        ("too-large", "Ask for 4 GPUs"),
        ("wrong-node-selector", "Drop its node selector"),
        ("deactivated", "Reactivate it"),
        ("job-no-local-queue", "Move it to LocalQueue main"),
    ] {
        assert!(
            advice(&*rules, name).iter().any(|(text, _)| text.contains(words)),
            "{name}: {:?}",
            advice(&*rules, name)
        );
    }
    let command = explain(&*rules, "job-no-local-queue").advice.remove(0).command;
    assert_eq!(
        command,
        "kubectl label job job-no-local-queue -n team-a --overwrite kueue.x-k8s.io/queue-name=main"
    );
    assert_eq!(advice(&*rules, "gated"), []);
}

#[test]
fn a_block_is_lifted_even_where_no_start_can_be_planned() {
    let full = TestCluster::default()
        .queue("q", 4)
        .running("r", 4)
        .pending("w", 1)
        .set("/spec/active", json!(false));
    let checked = full.clone().set_queue("/spec/admissionChecks", json!(["nodes"]));
    let pods = json!([{"kind": "Pod", "name": "a"}, {"kind": "Pod", "name": "b"}]);
    let pod_group = full.clone().set("/metadata/ownerReferences", pods);
    for rules in [
        full.rules(),
        checked.rules(),
        pod_group.rules(),
        full.own_namespace().refuses("clusterqueues").rules(),
    ] {
        let [(text, None)] = &advice(&*rules, "w")[..] else { panic!("{:?}", advice(&*rules, "w")) };
        assert!(text.starts_with("Reactivate it.") && text.contains("batch-admin"), "{text}");
    }
}

#[test]
fn no_change_is_said_to_start_a_workload_that_its_owner_holds() {
    let hold = json!([{"type": "QuotaReserved", "status": "False", "reason": "OnHold"}]);
    let held = TestCluster::default().queue("q", 4).pending("w", 1).set("/status/conditions", hold);
    assert_eq!(advice(&*held.queue("idle", 4).rules(), "w"), []);
}

#[test]
fn a_job_that_must_be_submitted_again_loses_its_place() {
    let mut job = workload("a", "q", 4, Some(60));
    job["metadata"]["ownerReferences"] = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "train"}]);
    let objects = [&queue("q", None, 4)[..], &[running("r", "q", 2, Some(600)), job]].concat();
    assert!(explain(&*cluster(&objects), "train").advice[0].command.contains("--requests nvidia.com/gpu=2"));
    assert_eq!(advice(&*cluster(&[&objects[..], &[workload("b", "q", 2, Some(600))]].concat()), "train"), []);
}

#[test]
fn no_cut_is_advised_where_kueue_sizes_a_workload_differently() {
    let mut job = workload("w", "q", 2, Some(60));
    job["status"] = json!({"resourceRequests": [{"name": "main", "resources": {"nvidia.com/gpu": 4}}]});
    assert_eq!(
        advice(&*cluster(&[&queue("q", None, 4)[..], &[running("r", "q", 3, Some(600)), job]].concat()), "w"),
        []
    );
}

fn owned_by(cluster: TestCluster, version: &str, kind: &str) -> TestCluster {
    cluster.set("/metadata/ownerReferences", json!([{"apiVersion": version, "kind": kind, "name": "w"}]))
}

const SELECTOR: &str = "/spec/podSets/0/template/spec/nodeSelector";

#[test]
fn a_job_is_replaced_to_drop_its_selector_and_so_loses_its_place() {
    let full = TestCluster::default().queue("q", 4).h100(2).running("r", 4).limit(600);
    let job = owned_by(full.pending("w", 2).set(SELECTOR, json!({"model": "a100"})), "batch/v1", "Job");
    let command = explain(&*job.rules(), "w").advice.remove(0).command;
    let steps = Vec::from_iter(command.split(" && "));
    assert!(steps[0].contains(r#""nodeSelector":null"#) && steps[0].ends_with("> job-new.yaml"), "{command}");
    assert_eq!(steps[1], "kubectl delete job w -n default");
    assert!(steps[2].ends_with("queue-name=q | kubectl create -n default -f -"), "{command}");
    assert_eq!(advice(&*job.pending("x", 2).limit(900).rules(), "w"), []);
}

/// A workload that waits ten minutes for flavor a100, beside an idle queue of flavor h100.
fn beside_another_flavor() -> TestCluster {
    let idle = TestCluster::default().queue("idle", 4);
    let idle = idle.set_queue("/spec/resourceGroups/0/flavors/0/name", json!("h100"));
    idle.queue("q", 4).running("r", 4).limit(600).pending("w", 1)
}

#[test]
fn no_start_is_promised_on_a_flavor_whose_nodes_the_pods_may_not_select() {
    assert_eq!(advice(&*beside_another_flavor().rules(), "w").len(), 1);
    let selective = beside_another_flavor().set(SELECTOR, json!({"zone": "a"}));
    assert_eq!(advice(&*selective.rules(), "w"), []);
    let blocked = explain(&*selective.set("/spec/queueName", json!("typo")).rules(), "w").advice;
    assert!(blocked[0].text.contains("First check that flavor h100 has nodes"), "{blocked:?}");
    assert_eq!(blocked[0].planned_start, None);
}

#[test]
fn a_move_is_advised_only_to_nodes_that_the_pods_select() {
    let advised = |queue: &str, zone: &str| {
        let cluster =
            beside_another_flavor().set(SELECTOR, json!({"zone": "a"})).set("/spec/queueName", json!(queue));
        let metadata = json!({"name": "n", "labels": {"model": "h100", "zone": zone}});
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata});
        let mut capture = cluster.capture();
        capture.replies.retain(|reply| reply.file != "nodes.json");
        capture.replies.push(qlens_model::Reply::to_get("nodes.json", "/api/v1/nodes", node.to_string()));
        Vec::from_iter(advice(&*parse(&capture), "w").into_iter().filter(|(text, _)| text.contains("idle")))
    };
    assert_eq!(advised("q", "a"), [("Move it to LocalQueue idle, which feeds idle.".into(), Some(600))]);
    assert_eq!([advised("q", "b"), advised("typo", "b")], [[], []]);
}

#[test]
fn no_queue_is_advised_to_a_kind_that_may_not_change_it() {
    let count = |version, kind| advice(&*owned_by(beside_another_flavor(), version, kind).rules(), "w").len();
    assert_eq!(count("ray.io/v1", "RayJob"), 1);
    assert_eq!(
        (count("apps/v1", "StatefulSet"), count("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet")),
        (0, 0)
    );
}
