//! The kinds of job that people submit, and the mistakes in their files.

use qlens_kueue::Kueue;
use qlens_model::{Code, Fits, Reply, Shape, Source, TimeLimits};
use serde_json::{Value, json};

use crate::build::{GPU, TestCluster, list, object};
use crate::common::parse;

const QUEUE: &str = "kueue.x-k8s.io/queue-name";

fn template(gpus: u64) -> Value {
    json!({"spec": {"containers": [{"resources": {"limits": {GPU: gpus}}}]}})
}

fn manifest(version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": "x", "labels": {QUEUE: "q"}}, "spec": spec})
}

fn job() -> Value {
    manifest("batch/v1", "Job", json!({"parallelism": 3, "completions": 2, "template": template(1)}))
}

fn group_pod(gpus: u64, total: &str) -> Value {
    let mut pod = manifest("v1", "Pod", template(gpus)["spec"].clone());
    pod["metadata"]["labels"]["kueue.x-k8s.io/pod-group-name"] = json!("g");
    pod["metadata"]["annotations"] = json!({"kueue.x-k8s.io/pod-group-total-count": total});
    pod
}

fn read(documents: &[Value]) -> Result<Shape, String> {
    let text = Vec::from_iter(documents.iter().map(Value::to_string)).join("\n");
    Kueue::default().shape_in(&text).unwrap().map_err(|error| error.to_string())
}

fn fit(shape: &Shape) -> Fits {
    TestCluster::default().queue("q", 840).rules().fit(shape, &TimeLimits).unwrap()
}

/// The GPUs that Kueue would charge, from how many copies fit.
fn gpus(documents: &[Value]) -> u64 {
    840 / fit(&read(documents).unwrap()).rows[0].exists.unwrap()
}

fn ray_cluster() -> Value {
    json!({"headGroupSpec": {"template": template(1)}, "workerGroupSpecs": [
        {"replicas": 1, "minReplicas": 2, "numOfHosts": 3, "template": template(1)},
        {"replicas": 0, "template": template(900)}]})
}

#[test]
fn each_kind_is_sized_by_its_pod_sets() {
    let replicas = |count: u64, gpus| json!({"replicas": count, "template": template(gpus)});
    let roles = json!({"Worker": replicas(3, 2), "Master": {"template": template(1)}});
    let jobs = json!([{"replicas": 3, "template": job()}, {"template": job()}]);
    let trainer = json!({"numNodes": 5, "resourcesPerNode": {"limits": {GPU: 2}}});
    let mut group =
        json!({"replicas": 9, "leaderWorkerTemplate": {"size": 3, "workerTemplate": template(2)}});
    let unled = group.clone();
    group["leaderWorkerTemplate"]["leaderTemplate"] = template(1);
    for (version, kind, spec, expected) in [
        ("batch/v1", "Job", job()["spec"].clone(), 2),
        ("batch/v1", "CronJob", json!({"jobTemplate": job()}), 2),
        ("jobset.x-k8s.io/v1alpha2", "JobSet", json!({"replicatedJobs": jobs}), 8),
        ("ray.io/v1", "RayCluster", ray_cluster(), 7),
        ("ray.io/v1", "RayService", json!({"rayClusterConfig": ray_cluster()}), 7),
        (
            "ray.io/v1",
            "RayJob",
            json!({"rayClusterSpec": ray_cluster(), "submitterPodTemplate": template(1)}),
            8,
        ),
        ("ray.io/v1", "RayJob", json!({"rayClusterSpec": ray_cluster(), "submissionMode": "HTTPMode"}), 7),
        ("kubeflow.org/v1", "JAXJob", json!({"jaxReplicaSpecs": roles}), 7),
        ("kubeflow.org/v2beta1", "MPIJob", json!({"mpiReplicaSpecs": roles}), 7),
        ("kubeflow.org/v1", "MXJob", json!({"mxReplicaSpecs": roles}), 7),
        ("kubeflow.org/v1", "PaddleJob", json!({"paddleReplicaSpecs": roles}), 7),
        ("kubeflow.org/v1", "PyTorchJob", json!({"pytorchReplicaSpecs": roles}), 7),
        ("kubeflow.org/v1", "TFJob", json!({"tfReplicaSpecs": roles}), 7),
        ("kubeflow.org/v1", "XGBoostJob", json!({"xgbReplicaSpecs": roles}), 7),
        ("trainer.kubeflow.org/v1alpha1", "TrainJob", json!({"trainer": trainer}), 10),
        ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", group, 5),
        ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", unled, 6),
        ("apps/v1", "Deployment", replicas(3, 2), 2),
        ("apps/v1", "StatefulSet", replicas(3, 2), 6),
        ("v1", "Pod", template(4)["spec"].clone(), 4),
    ] {
        assert_eq!(gpus(&[manifest(version, kind, spec)]), expected, "{kind}");
    }
}

#[test]
fn the_pods_of_a_group_are_one_workload() {
    assert_eq!(gpus(&[group_pod(1, "3"), group_pod(2, "3"), group_pod(2, "3")]), 5);
    assert_eq!(gpus(&[group_pod(2, "4")]), 8);
    assert!(read(&[group_pod(1, "3"), group_pod(2, "3")]).unwrap_err().contains("total count of 3"));
}

#[test]
fn a_ray_jobs_stock_submitter_is_a_pod_that_requests_cpu() {
    let shape = read(&[manifest("ray.io/v1", "RayJob", json!({"rayClusterSpec": ray_cluster()}))]).unwrap();
    assert!(shape.flags().contains(&"--nodes=8".to_owned()));
    assert_eq!(fit(&shape).rows.remove(0).short.unwrap().code, Code::UncoveredResource);
}

#[test]
fn whatever_is_not_counted_is_named() {
    let left_out = |documents: &[Value]| read(documents).unwrap().unmodelled;
    let mut helper = manifest("apps/v1", "Deployment", json!({"replicas": 3, "template": template(1)}));
    assert!(left_out(std::slice::from_ref(&helper))[0].contains("all but one of its 3 replicas"));
    assert!(read(&[job(), helper.clone()]).unwrap_err().contains("2 jobs, Job x and Deployment x"));
    helper["metadata"]["labels"] = json!({});
    let others = [manifest("batch.volcano.sh/v1alpha1", "Job", json!({})), helper, json!({"a": 1}), job()];
    assert_eq!(left_out(&others), ["Deployment x", "Job x", "a document with no kind"]);
    let mut claiming = job();
    claiming["spec"]["template"]["spec"]["resourceClaims"] = json!([{"name": "gpu"}]);
    assert_eq!(left_out(&[claiming]), ["its DRA claims"]);
}

#[test]
fn a_job_whose_size_is_not_in_the_file_is_refused() {
    for (version, kind, spec, cause) in [
        (
            "trainer.kubeflow.org/v1alpha1",
            "TrainJob",
            json!({"runtimeRef": {"name": "torch"}}),
            "runtime torch",
        ),
        ("ray.io/v1", "RayJob", json!({"clusterSelector": {}}), "RayJob x has no pod template"),
        ("jobset.x-k8s.io/v1alpha2", "JobSet", json!({"replicatedJobs": [{}]}), "no pod template"),
        ("batch/v1", "CronJob", json!({"jobTemplate": 3}), "no pod template"),
        (
            "apps/v1",
            "StatefulSet",
            json!({"replicas": "$N", "template": template(1)}),
            "replicas is not a whole",
        ),
        ("workload.codeflare.dev/v1beta2", "AppWrapper", json!({}), "only AppWrapper x"),
    ] {
        let error = read(&[manifest(version, kind, spec)]).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_queue_label_that_names_nothing_is_said() {
    let says_so = |job| fit(&read(&[job]).unwrap()).notes.iter().any(|note| note.text.contains("LocalQueue"));
    let mut typo = job();
    typo["metadata"]["labels"][QUEUE] = json!("typo");
    assert!(says_so(typo) && !says_so(job()));
}

#[test]
fn a_priority_class_that_does_not_exist_rules_the_job_out() {
    let mut capture = TestCluster::default().queue("q", 4).capture();
    let classes = list(&[object("WorkloadPriorityClass", "high", json!({}))]).to_string();
    let path = "/apis/kueue.x-k8s.io/v1beta2/workloadpriorityclasses";
    let fit_with = |capture: &_, class: &str| {
        let mut job = job();
        job["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] = json!(class);
        parse(capture).fit(&read(&[job]).unwrap(), &TimeLimits).unwrap()
    };
    assert!(fit_with(&capture, "hihg").notes.iter().any(|note| note.text.contains("hihg was not read")));
    capture.replies.push(Reply::to_get("classes.json", path, classes));
    assert_eq!(fit_with(&capture, "high").rows[0].now, Some(2));
    let row = fit_with(&capture, "hihg").rows.remove(0);
    assert_eq!((row.now, row.short.unwrap().code), (Some(0), Code::NoPriorityClass));

    // A pod's class is one of Kubernetes' own, whatever Kueue's are called.
    let path = "/apis/scheduling.k8s.io/v1/priorityclasses";
    capture.replies.push(Reply::to_get("pod-classes.json", path, list(&[]).to_string()));
    let mut job = job();
    job["spec"]["template"]["spec"]["priorityClassName"] = json!("high");
    let row = parse(&capture).fit(&read(&[job]).unwrap(), &TimeLimits).unwrap().rows.remove(0);
    assert_eq!(row.short.unwrap().code, Code::NoPriorityClass);
}

#[test]
fn a_manifests_namespace_beats_the_viewers() {
    let now = |job| fit(&Shape { user: Some("other".into()), ..read(&[job]).unwrap() }).rows[0].now;
    let mut placed = job();
    placed["metadata"]["namespace"] = json!("default");
    assert_eq!((now(placed), now(job())), (Some(420), Some(0)));
}
