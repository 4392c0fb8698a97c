//! Objects for clusters that no recording has.

use qlens_model::{Capture, Reply, Rules};
use serde_json::{Value, json};

use crate::common::{parse, saved};

pub(crate) const GPU: &str = "nvidia.com/gpu";
pub(crate) const HOST: &str = "kubernetes.io/hostname";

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

/// A cluster as an API server lists it. A workload goes to the queue that was added last, and each
/// other method changes the last queue or the last workload.
#[derive(Clone, Default)]
pub(crate) struct TestCluster {
    objects: Vec<Value>,
    refused: Vec<&'static str>,
    is_one_namespace: bool,
}

impl TestCluster {
    pub(crate) fn add(mut self, object: Value) -> Self {
        self.objects.push(object);
        self
    }

    pub(crate) fn queue(self, name: &str, gpus: u64) -> Self {
        let [cluster_queue, local_queue] = queue(name, None, gpus);
        self.add(local_queue).add(cluster_queue)
    }

    pub(crate) fn pending(mut self, name: &str, gpus: u64) -> Self {
        let pending = workload(name, &self.queue_name(), gpus, None);
        self.add(pending)
    }

    pub(crate) fn running(mut self, name: &str, gpus: u64) -> Self {
        let running = running(name, &self.queue_name(), gpus, None);
        self.add(running)
    }

    /// Sets a field of the last object, by a JSON pointer.
    pub(crate) fn set(mut self, pointer: &str, value: Value) -> Self {
        *field(self.objects.last_mut().unwrap(), pointer) = value;
        self
    }

    pub(crate) fn set_queue(mut self, pointer: &str, value: Value) -> Self {
        *field(self.last_queue(), pointer) = value;
        self
    }

    pub(crate) fn cohort(self, name: &str) -> Self {
        self.set_queue("/spec/cohortName", json!(name))
    }

    pub(crate) fn strict(self) -> Self {
        self.set_queue("/spec/queueingStrategy", json!("StrictFIFO"))
    }

    pub(crate) fn borrows(self, most: u64) -> Self {
        self.set_queue("/spec/resourceGroups/0/flavors/0/resources/0/borrowingLimit", json!(most))
    }

    pub(crate) fn lends(self, most: u64) -> Self {
        self.set_queue("/spec/resourceGroups/0/flavors/0/resources/0/lendingLimit", json!(most))
    }

    /// A second flavor, `h100`.
    pub(crate) fn h100(mut self, gpus: u64) -> Self {
        let flavors = field(self.last_queue(), "/spec/resourceGroups/0/flavors").as_array_mut().unwrap();
        flavors.push(json!({"name": "h100", "resources": [{"name": GPU, "nominalQuota": gpus}]}));
        self
    }

    /// Gives flavor `a100` a topology of racks and hosts.
    pub(crate) fn topology(self) -> Self {
        let flavor = object(
            "ResourceFlavor",
            "a100",
            json!({"nodeLabels": {"model": "a100"}, "topologyName": "site"}),
        );
        self.add(flavor).add(object(
            "Topology",
            "site",
            json!({"levels": [{"nodeLabel": "rack"}, {"nodeLabel": HOST}]}),
        ))
    }

    /// Of flavor `a100`.
    pub(crate) fn node(self, name: &str, rack: &str, gpus: u64) -> Self {
        let metadata = json!({"name": name, "labels": {"model": "a100", "rack": rack, HOST: name}});
        let status = json!({"allocatable": {GPU: gpus}, "conditions": [{"type": "Ready", "status": "True"}]});
        self.add(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}))
    }

    /// Where Kueue has placed the pod of a running workload.
    pub(crate) fn on(self, node: &str) -> Self {
        let values = json!([{"individual": {"prefix": &node[..1], "roots": [&node[1..]]}}]);
        let slice = json!({"domainCount": 1, "podCounts": {"individual": [1]}, "valuesPerLevel": values});
        self.set(
            "/status/admission/podSetAssignments/0/topologyAssignment",
            json!({"levels": [HOST], "slices": [slice]}),
        )
    }

    /// What the queue's status says, whichever workloads are listed.
    pub(crate) fn reports(self, pending: u64, gpus_in_use: u64) -> Self {
        let reserved = json!([{"name": "a100", "resources": [{"name": GPU, "total": gpus_in_use}]}]);
        self.set_queue("/status", json!({"pendingWorkloads": pending, "flavorsReservation": reserved}))
    }

    pub(crate) fn limit(self, seconds: u64) -> Self {
        self.set("/spec/maximumExecutionTimeSeconds", json!(seconds))
    }

    pub(crate) fn priority(self, priority: i64) -> Self {
        self.set("/spec/priority", json!(priority))
    }

    /// The API server answers 403 for this list.
    pub(crate) fn refuses(mut self, plural: &'static str) -> Self {
        self.refused.push(plural);
        self
    }

    /// The viewer may list workloads only in `default`, so other namespaces may have more.
    pub(crate) fn own_namespace(self) -> Self {
        Self { is_one_namespace: true, ..self }
    }

    pub(crate) fn capture(&self) -> Capture {
        let flavor = |name| object("ResourceFlavor", name, json!({"nodeLabels": {"model": name}}));
        let all = [&["a100", "h100"].map(flavor), &self.objects[..]].concat();
        let reply = |kind: &str| {
            let plural = kind.to_lowercase().replace("logy", "logie") + "s";
            let scope = if self.is_one_namespace && kind == "Workload" { "namespaces/default/" } else { "" };
            let items = Vec::from_iter(all.iter().filter(|object| object["kind"] == kind).cloned());
            let path = format!("/apis/kueue.x-k8s.io/v1beta2/{scope}{plural}");
            let status = self.refused.contains(&plural.as_str()).then_some(403);
            Reply { status, ..Reply::to_get(plural + ".json", path, list(&items).to_string()) }
        };
        let has = |kind: &str| all.iter().any(|object| object["kind"] == kind);
        let others = ["ConfigMap", "Topology", "Node", "Pod"].into_iter();
        let others = others.filter(|kind| has(kind) || (*kind == "Pod" && has("Node")));
        let kinds =
            ["ClusterQueue", "Cohort", "LocalQueue", "ResourceFlavor", "Workload"].into_iter().chain(others);
        let replies = kinds.map(reply).collect();
        Capture {
            user: Some("default".into()),
            replies,
            ..Capture::new("kueue", "test", saved(&[]).taken_at)
        }
    }

    pub(crate) fn preempts(&self, queue: &str) -> bool {
        let named = self.objects.iter().filter(|object| object["metadata"]["name"] == queue);
        let mut policies = named.flat_map(|it| {
            ["withinClusterQueue", "reclaimWithinCohort"].map(|key| &it["spec"]["preemption"][key])
        });
        policies.any(|policy| policy.as_str().is_some_and(|policy| policy != "Never"))
    }

    pub(crate) fn rules(&self) -> Box<dyn Rules> {
        parse(&self.capture())
    }

    fn last_queue(&mut self) -> &mut Value {
        self.objects.iter_mut().rfind(|object| object["kind"] == "ClusterQueue").unwrap()
    }

    fn queue_name(&mut self) -> String {
        self.last_queue()["metadata"]["name"].as_str().unwrap().to_owned()
    }
}

/// Objects on the way are created.
fn field<'a>(object: &'a mut Value, pointer: &str) -> &'a mut Value {
    pointer.split('/').skip(1).fold(object, |value, key| match key.parse::<usize>() {
        Ok(index) => &mut value[index],
        Err(_) => &mut value[key],
    })
}
