//! Kueue's own configuration, and what stands for it where it cannot be read.

use qlens_kueue::{Kueue, Settings};
use qlens_model::{Code, Needs, Pseudonyms, Scenario, Source, Start, TimeLimits};
use serde_json::{Value, json};

use crate::build::{GPU, TestCluster, capture, object, queue, workload};
use crate::common::{index_of, job, parse};
use crate::preemption::planned;

const REQUESTS: &str = "/spec/podSets/0/template/spec/containers/0/resources/requests";

fn config_map(body: &str) -> Value {
    let text = format!("apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n{body}");
    let data = json!({"controller_manager_config.yaml": text, "other": "s3cret"});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kueue-manager-config"}, "data": data})
}

fn refusal(message: &str) -> Value {
    json!([{"type": "QuotaReserved", "status": "False", "reason": "Pending", "message": message}])
}

fn is_never(cluster: &TestCluster, name: &str) -> bool {
    let rules = cluster.rules();
    matches!(
        rules.plan(Scenario::of(&TimeLimits)).starts[index_of(rules.snapshot(), name)],
        Some(Start::Never(_))
    )
}

#[test]
fn the_config_map_replaces_the_settings_and_survives_being_stored() {
    let cluster =
        TestCluster::default().queue("q", 4).pending("w", 1).set(REQUESTS, json!({"a.io/b": 2, "cpu": 1}));
    let body = "resources:\n  quotaCheckStrategy: IgnoreUndeclared\n  transformations:\n  \
        - {input: a.io/b, strategy: Replace, outputs: {nvidia.com/gpu: 2}}\n";
    let source =
        Kueue::new(Settings { exclude_resource_prefixes: vec!["a.io".into()], ..Settings::default() });
    let configured = cluster.clone().add(config_map(body)).capture();
    let stored = source.anonymize(&configured, &mut Pseudonyms::default()).unwrap();
    assert!(
        stored.replies.iter().all(|reply| !reply.json::<Value>().unwrap().to_string().contains("s3cret"))
    );
    for (capture, gpus, code) in [
        (configured, 4, Code::Admissible),
        (stored, 4, Code::Admissible),
        (cluster.capture(), 0, Code::UncoveredResource),
    ] {
        let rules = source.parse(&capture, &Needs::present()).unwrap();
        let job = &rules.snapshot().jobs[0];
        assert_eq!((job.gpus, job.reason.clone().unwrap().code), (Some(gpus), code));
    }
    assert!(!is_never(&cluster, "w") && is_never(&cluster.clone().add(config_map("")), "w"));
    assert!(!is_never(&cluster.add(config_map("resources: 3")), "w"));
}

#[test]
fn an_admitted_workload_shows_that_a_resource_is_ignored() {
    let requests = json!({GPU: 4, "cpu": 8});
    let cluster =
        TestCluster::default().queue("q", 4).running("first", 4).limit(60).set(REQUESTS, requests.clone());
    assert_eq!(planned(&*cluster.pending("second", 4).set(REQUESTS, requests).rules(), "second").0, Some(60));
}

#[test]
fn never_is_not_said_against_kueues_message() {
    let waits = refusal(
        "couldn't assign flavors to pod set main: insufficient unused quota for nvidia.com/gpu in flavor a100, 4 more needed",
    );
    let too_large = TestCluster::default().queue("q", 4).pending("w", 8);
    let uncovered = TestCluster::default().queue("q", 4).pending("w", 1);
    let uncovered =
        uncovered.set("/status/resourceRequests", json!([{"name": "main", "resources": {GPU: 1, "cpu": 1}}]));
    for cluster in [too_large, uncovered] {
        assert!(is_never(&cluster, "w") && !is_never(&cluster.set("/status/conditions", waits.clone()), "w"));
    }
}

#[test]
fn older_releases_match_a_selector_by_the_keys_of_the_whole_group() {
    let code = |version: &str, message: Option<&str>| {
        let [mut cluster_queue, local] = queue("q", None, 4);
        cluster_queue["apiVersion"] = json!(format!("kueue.x-k8s.io/{version}"));
        let flavors = cluster_queue["spec"]["resourceGroups"][0]["flavors"].as_array_mut().unwrap();
        flavors.push(json!({"name": "spot", "resources": [{"name": GPU, "nominalQuota": 4}]}));
        let mut pending = workload("w", "q", 1, None);
        pending["spec"]["podSets"][0]["template"]["spec"]["nodeSelector"] = json!({"spot": "false"});
        pending["status"]["conditions"] = message.map_or(json!([]), refusal);
        let spot = object("ResourceFlavor", "spot", json!({"nodeLabels": {"spot": "true"}}));
        let rules = parse(&capture(&[
            cluster_queue,
            local,
            pending,
            spot,
            object("ResourceFlavor", "a100", json!({})),
        ]));
        job(rules.snapshot(), "w").reason.clone().unwrap().code
    };
    assert_eq!(code("v1beta2", None), Code::Admissible);
    assert_eq!(code("v1beta1", None), Code::NoMatchingFlavor);
    assert_eq!(code("v1beta2", Some("flavor a100 doesn't match node affinity")), Code::NoMatchingFlavor);
}
