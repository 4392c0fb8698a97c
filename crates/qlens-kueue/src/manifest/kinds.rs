//! Where each kind of job keeps its pod sets, after `PodSets` in Kueue's `pkg/controller/jobs`.

use serde_json::{Value, json};

use crate::objects::GROUP;
use crate::wording::{ManifestFault, Omission};

type PodCounter = fn(&Value) -> Result<u32, ManifestFault>;

/// A kind of object that Kueue makes Workloads for. Paths are JSON pointers.
pub(super) struct JobKind {
    group: &'static str,
    kind: &'static str,
    /// The part that Kueue sees as the job, with its labels.
    pub(super) job: &'static str,
    /// From the job, what `pods` begin at.
    pub(super) spec: &'static str,
    pub(super) pods: &'static [PodsAt],
    /// Kueue makes a Workload for each of `spec.replicas`.
    pub(super) is_replicated: bool,
    /// Fills in what the kind's own controller would, and returns what cannot be.
    pub(super) complete: fn(&mut Value) -> Result<Vec<Omission>, ManifestFault>,
}

/// One pod set or, if `path` ends in `/*`, one for each item of a list or a map.
pub(super) struct PodsAt {
    path: &'static str,
    /// From `path`.
    pub(super) template: &'static str,
    pub(super) count: PodCounter,
}

const fn at(path: &'static str, template: &'static str, count: PodCounter) -> PodsAt {
    PodsAt { path, template, count }
}

const fn kind(
    group: &'static str,
    kind: &'static str,
    spec: &'static str,
    pods: &'static [PodsAt],
) -> JobKind {
    JobKind { group, kind, job: "", spec, pods, is_replicated: false, complete: |_| Ok(Vec::new()) }
}

const JOB: &[PodsAt] = &[at("", "/template", job_pods)];
const JOB_SET: &[PodsAt] = &[at("/replicatedJobs/*", "/template/spec/template", replicated_job_pods)];
const KUBEFLOW: &[PodsAt] = &[at("/*", "/template", replicas)];
const RAY: &[PodsAt] = &[
    at("/headGroupSpec", "/template", one),
    at("/workerGroupSpecs/*", "/template", ray_workers),
    at("/submitter", "", one),
];
const LEADER_WORKER: &[PodsAt] =
    &[at("/leaderTemplate", "", one), at("", "/workerTemplate", workers_of_leader)];

static KINDS: [JobKind; 19] = [
    kind(GROUP, "Workload", "/spec", &[]),
    kind("batch", "Job", "/spec", JOB),
    JobKind { job: "/spec/jobTemplate", ..kind("batch", "CronJob", "/spec", JOB) },
    kind("jobset.x-k8s.io", "JobSet", "/spec", JOB_SET),
    JobKind { complete: ray_job, ..kind("ray.io", "RayJob", "/spec/rayClusterSpec", RAY) },
    kind("ray.io", "RayCluster", "/spec", RAY),
    kind("ray.io", "RayService", "/spec/rayClusterConfig", RAY),
    kind("kubeflow.org", "JAXJob", "/spec/jaxReplicaSpecs", KUBEFLOW),
    kind("kubeflow.org", "MPIJob", "/spec/mpiReplicaSpecs", KUBEFLOW),
    kind("kubeflow.org", "MXJob", "/spec/mxReplicaSpecs", KUBEFLOW),
    kind("kubeflow.org", "PaddleJob", "/spec/paddleReplicaSpecs", KUBEFLOW),
    kind("kubeflow.org", "PyTorchJob", "/spec/pytorchReplicaSpecs", KUBEFLOW),
    kind("kubeflow.org", "TFJob", "/spec/tfReplicaSpecs", KUBEFLOW),
    kind("kubeflow.org", "XGBoostJob", "/spec/xgbReplicaSpecs", KUBEFLOW),
    JobKind {
        complete: train_job,
        ..kind("trainer.kubeflow.org", "TrainJob", "/spec/trainer", &[at("", "/template", train_nodes)])
    },
    JobKind {
        is_replicated: true,
        ..kind("leaderworkerset.x-k8s.io", "LeaderWorkerSet", "/spec/leaderWorkerTemplate", LEADER_WORKER)
    },
    JobKind { is_replicated: true, ..kind("apps", "Deployment", "/spec", &[at("", "/template", one)]) },
    kind("apps", "StatefulSet", "/spec", &[at("", "/template", replicas)]),
    kind("", "Pod", "", &[at("", "", one)]),
];

impl JobKind {
    pub(super) fn of(document: &Value) -> Option<&'static Self> {
        let group = document["apiVersion"].as_str()?.split_once('/').map_or("", |(group, _)| group);
        KINDS.iter().find(|known| document["kind"] == known.kind && group == known.group)
    }

    pub(super) fn is_batch_job(&self) -> bool {
        self.group == "batch"
    }
}

impl PodsAt {
    pub(super) fn items<'a>(&self, spec: &'a Value) -> Vec<&'a Value> {
        let Some(path) = self.path.strip_suffix("/*") else { return Vec::from_iter(spec.pointer(self.path)) };
        match spec.pointer(path) {
            Some(Value::Array(items)) => items.iter().collect(),
            Some(Value::Object(roles)) => {
                // By name, a master or launcher comes before its workers, as it does in Kueue.
                let mut roles = Vec::from_iter(roles);
                roles.sort_by_key(|(role, _)| *role);
                roles.into_iter().map(|(_, item)| item).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// A field, a label or an annotation that holds a count.
pub(super) fn number(parent: &Value, name: &'static str) -> Result<Option<u32>, ManifestFault> {
    let Some(value) = parent.get(name) else { return Ok(None) };
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    text.parse().map(Some).map_err(|_| ManifestFault::NotANumber(name))
}

fn one(_: &Value) -> Result<u32, ManifestFault> {
    Ok(1)
}

pub(super) fn replicas(spec: &Value) -> Result<u32, ManifestFault> {
    Ok(number(spec, "replicas")?.unwrap_or(1))
}

fn job_pods(spec: &Value) -> Result<u32, ManifestFault> {
    Ok(number(spec, "parallelism")?.unwrap_or(1).min(number(spec, "completions")?.unwrap_or(u32::MAX)))
}

fn replicated_job_pods(job: &Value) -> Result<u32, ManifestFault> {
    Ok(replicas(job)?.saturating_mul(job_pods(&job["template"]["spec"])?))
}

fn ray_workers(group: &Value) -> Result<u32, ManifestFault> {
    let wanted = number(group, "replicas")?.max(number(group, "minReplicas")?).unwrap_or(0);
    let allowed = wanted.min(number(group, "maxReplicas")?.unwrap_or(u32::MAX));
    Ok(allowed.saturating_mul(number(group, "numOfHosts")?.unwrap_or(1).max(1)))
}

/// A leader with no template of its own is one more worker.
fn workers_of_leader(group: &Value) -> Result<u32, ManifestFault> {
    Ok(number(group, "size")?.unwrap_or(1).saturating_sub(group.get("leaderTemplate").is_some().into()))
}

fn train_nodes(trainer: &Value) -> Result<u32, ManifestFault> {
    Ok(number(trainer, "numNodes")?.unwrap_or(1))
}

fn template_with(resources: &Value) -> Value {
    json!({"spec": {"containers": [{"resources": resources}]}})
}

/// By default one more pod submits the work to the Ray cluster.
fn ray_job(job: &mut Value) -> Result<Vec<Omission>, ManifestFault> {
    let mode = job["spec"]["submissionMode"].as_str().unwrap_or("K8sJobMode").to_owned();
    let stock = || template_with(&json!({"requests": {"cpu": "500m", "memory": "200Mi"}}));
    let submitter = job["spec"].get("submitterPodTemplate").cloned().unwrap_or_else(stock);
    if let Some(Value::Object(cluster)) = job.pointer_mut("/spec/rayClusterSpec")
        && mode == "K8sJobMode"
    {
        cluster.insert("submitter".into(), submitter);
    }
    Ok(Vec::from_iter((mode == "SidecarMode").then_some(Omission::RaySidecar("submitter"))))
}

/// Its pod template is in a runtime, which is an object of the cluster.
fn train_job(job: &mut Value) -> Result<Vec<Omission>, ManifestFault> {
    let runtime = job["spec"]["runtimeRef"]["name"].as_str().unwrap_or_default().to_owned();
    let Some(resources) = job.pointer("/spec/trainer/resourcesPerNode") else {
        return Err(ManifestFault::SizeInRuntime(runtime));
    };
    job["spec"]["trainer"]["template"] = template_with(resources);
    Ok(vec![Omission::Runtime(runtime)])
}
