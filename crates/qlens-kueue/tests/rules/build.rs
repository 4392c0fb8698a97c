//! Objects for clusters that no recording has.

use qlens_model::{Capture, Rules};
use serde_json::{Value, json};

use crate::common::{parse, saved};

pub(crate) const GPU: &str = "nvidia.com/gpu";

pub(crate) fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A ClusterQueue with GPUs of one flavor, and a LocalQueue of the same name in `default`.
pub(crate) fn queue(name: &str, cohort: Option<&str>, gpus: u64) -> [Value; 2] {
    let flavors = json!([{"name": "a100", "resources": [{"name": GPU, "nominalQuota": gpus}]}]);
    let groups = json!([{"coveredResources": [GPU], "flavors": flavors}]);
    let spec = json!({"cohortName": cohort, "namespaceSelector": {}, "resourceGroups": groups});
    [object("ClusterQueue", name, spec), object("LocalQueue", name, json!({"clusterQueue": name}))]
}

/// Workloads of equal priority stand in the order of their names.
pub(crate) fn workload(name: &str, queue: &str, gpus: u64, limit_s: Option<u64>) -> Value {
    let pod = json!({"containers": [{"resources": {"requests": {GPU: gpus}}}]});
    let sets = json!([{"name": "main", "count": 1, "template": {"spec": pod}}]);
    let spec = json!({"queueName": queue, "maximumExecutionTimeSeconds": limit_s, "podSets": sets});
    let mut workload = object("Workload", name, spec);
    workload["metadata"] = json!({"name": name, "uid": name, "creationTimestamp": "2026-12-25T11:00:00Z"});
    workload
}

/// Admitted at the instant of the capture.
pub(crate) fn running(name: &str, queue: &str, gpus: u64, limit_s: Option<u64>) -> Value {
    let mut workload = workload(name, queue, gpus, limit_s);
    let given = json!([{"name": "main", "count": 1, "flavors": {GPU: "a100"}, "resourceUsage": {GPU: gpus}}]);
    workload["status"] = json!({
        "admission": {"clusterQueue": queue, "podSetAssignments": given},
        "conditions": [{"type": "Admitted", "status": "True", "lastTransitionTime": "2026-12-25T12:00:00Z"}],
    });
    workload
}

pub(crate) fn list(items: &[Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

pub(crate) fn capture(objects: &[Value]) -> Capture {
    Capture { user: Some("default".into()), ..saved(&[&list(objects).to_string(), &list(&[]).to_string()]) }
}

pub(crate) fn cluster(objects: &[Value]) -> Box<dyn Rules> {
    parse(&capture(objects))
}
