//! Manifests as the Workloads that Kueue would make of them, and as shapes.

mod kinds;

use jiff::SignedDuration;
use qlens_model::{Error, Shape};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::kinds::{JobKind, number};
use crate::inventory::Inventory;
use crate::objects::{self, PRIORITY_LABEL, PodSet, PodSpec, QUEUE_LABEL, Workload};
use crate::quantity::{Amount, CPU, MEBIBYTE, MEMORY, is_gpu};
use crate::size::{self, Amounts};
use crate::wording::{ManifestFault, Omission};

const POD_GROUP_LABEL: &str = "kueue.x-k8s.io/pod-group-name";

/// The one job of a file.
#[derive(Default)]
pub(crate) struct JobManifest {
    pub(crate) workload: Workload,
    /// `None` for a Workload, whose class Kueue does not look up.
    pub(crate) class_kind: Option<ClassKind>,
    omissions: Vec<Omission>,
}

/// A label names a WorkloadPriorityClass, and a pod names one of Kubernetes' own.
#[derive(Clone, Copy)]
pub(crate) enum ClassKind {
    Workload,
    Pod,
}

/// `None` if the text is no manifest.
pub(crate) fn manifest_in(text: &str) -> Option<Result<JobManifest, Error>> {
    let is_json = text.trim_start_matches('\u{feff}').trim_start().starts_with('{');
    // A batch script can hold a manifest in a here-document.
    let is_script = text.lines().any(|line| line.starts_with("#!") || line.starts_with("#SBATCH"));
    let has_version = text.lines().any(|line| {
        let key = line.split(':').next().unwrap_or_default();
        key.trim_matches(['\u{feff}', ' ', '"', '\'']) == "apiVersion"
    });
    let is_manifest = if is_json { text.contains("\"apiVersion\"") } else { has_version && !is_script };
    is_manifest
        .then(|| read(text).map_err(|cause| Error::Usage(format!("cannot read the manifest: {cause}"))))
}

fn read(text: &str) -> Result<JobManifest, ManifestFault> {
    let documents = objects::values_in(text).map_err(ManifestFault::Syntax)?;
    let all = documents.iter().flat_map(|document| {
        document["items"].as_array().map_or(std::slice::from_ref(document), Vec::as_slice)
    });
    let all = Vec::from_iter(all.filter(|document| !document.is_null()));
    let best = all.iter().filter_map(|document| precedence(document)).max();
    let (jobs, mut others): (Vec<&Value>, Vec<&Value>) =
        all.iter().partition(|document| best.is_some() && precedence(document) == best);
    let titles = |documents: &[&Value]| Vec::from_iter(documents.iter().copied().map(title));
    let mut manifest = match jobs[..] {
        [] => return Err(ManifestFault::NoJob(titles(&others))),
        [first, ..]
            if pod_group(first).is_some() && jobs.iter().all(|pod| pod_group(pod) == pod_group(first)) =>
        {
            of_pod_group(&jobs)?
        }
        [job] => of_job(job)?,
        _ => return Err(ManifestFault::SeveralJobs(titles(&jobs))),
    };
    let mut pods = manifest.workload.spec.pod_sets.iter().map(|set| &set.template.spec);
    if pods.clone().all(|pod| pod.containers.is_empty()) {
        return Err(ManifestFault::NoContainers);
    }
    manifest.omissions.extend(pods.any(PodSpec::has_claims).then_some(Omission::Claims));
    // A long list is cut, so those that have pods go first.
    others.sort_by_key(|document| JobKind::of(document).is_none());
    manifest.omissions.extend(titles(&others).into_iter().map(Omission::Document));
    Ok(manifest)
}

/// Of several documents with pods, the one that names a queue is meant, or else a plain Job.
fn precedence(document: &Value) -> Option<u8> {
    let job = document.pointer(JobKind::of(document)?.job).unwrap_or(document);
    let is_queued = job["metadata"]["labels"].get(QUEUE_LABEL).is_some() || document["kind"] == "Workload";
    Some(if is_queued { 2 } else { u8::from(document["kind"] == "Job") })
}

fn title(document: &Value) -> String {
    let metadata = &document["metadata"];
    let name = metadata["name"].as_str().or(metadata["generateName"].as_str());
    let words = [document["kind"].as_str().or(Some("a document with no kind")), name];
    Vec::from_iter(words.into_iter().flatten()).join(" ")
}

fn pod_group(document: &Value) -> Option<&Value> {
    document["metadata"]["labels"].get(POD_GROUP_LABEL).filter(|_| document["kind"] == "Pod")
}

fn typed<T: DeserializeOwned>(value: &Value) -> Result<T, ManifestFault> {
    T::deserialize(value).map_err(|cause| ManifestFault::Syntax(cause.to_string()))
}

/// YAML reads a name such as 2024 as a number.
fn name(value: &Value) -> Option<String> {
    let name = value.as_str().map(str::to_owned).or_else(|| value.as_u64().map(|number| number.to_string()));
    name.filter(|name| !name.is_empty())
}

fn of_job(document: &Value) -> Result<JobManifest, ManifestFault> {
    if document["kind"] == "Workload" {
        return Ok(JobManifest { workload: typed(document)?, ..JobManifest::default() });
    }
    let no_template = || ManifestFault::NoTemplate(title(document));
    let kind = JobKind::of(document).ok_or_else(no_template)?;
    let mut job = document.pointer(kind.job).ok_or_else(no_template)?.clone();
    let mut omissions = (kind.complete)(&mut job)?;
    let (metadata, spec) = (&job["metadata"], job.pointer(kind.spec).ok_or_else(no_template)?);

    let mut workload = Workload::default();
    let (sets, mut pod_class) = (&mut workload.spec.pod_sets, None);
    for pods in kind.pods {
        for item in pods.items(spec) {
            let template = item.pointer(pods.template).ok_or_else(no_template)?;
            let pod = template.get("spec").ok_or(ManifestFault::NoContainers)?;
            let annotations = template["metadata"].get("annotations").cloned().unwrap_or(json!({}));
            pod_class = pod_class.or(name(&pod["priorityClassName"]));
            sets.push(PodSet {
                name: Some(sets.len().to_string()),
                count: Some((pods.count)(item)?),
                min_count: number(&metadata["annotations"], "kueue.x-k8s.io/job-min-parallelism")?
                    .filter(|_| kind.is_batch_job()),
                template: typed(&json!({"metadata": {"annotations": annotations}, "spec": pod}))?,
                ..PodSet::default()
            });
        }
    }
    if sets.is_empty() {
        return Err(no_template());
    }
    if sets.iter().any(|set| set.count != Some(0)) {
        sets.retain(|set| set.count != Some(0));
    }

    let (labels, policy) = (&metadata["labels"], &job["spec"]["runPolicy"]);
    let label_class = name(&labels[PRIORITY_LABEL]);
    let class_kind = Some(if label_class.is_some() { ClassKind::Workload } else { ClassKind::Pod });
    workload.metadata.namespace = name(&document["metadata"]["namespace"]);
    workload.spec.queue_name = name(&labels[QUEUE_LABEL]).unwrap_or_default();
    workload.spec.priority_class_name =
        label_class.or(name(&policy["schedulingPolicy"]["priorityClass"])).or(pod_class);
    let limits = [
        number(labels, "kueue.x-k8s.io/max-exec-time-seconds")?,
        number(&job["spec"], "activeDeadlineSeconds")?,
        number(policy, "activeDeadlineSeconds")?,
    ];
    workload.spec.maximum_execution_time_seconds = limits.into_iter().flatten().min();
    let replicas = if kind.is_replicated { kinds::replicas(&job["spec"])? } else { 1 };
    omissions.extend((replicas > 1).then_some(Omission::OtherReplicas(replicas)));
    omissions.extend((spec["enableInTreeAutoscaling"] == true).then_some(Omission::RaySidecar("autoscaler")));
    Ok(JobManifest { workload, class_kind, omissions })
}

/// Pods that are alike form one pod set. One kind of Pod stands for the whole group.
fn of_pod_group(pods: &[&Value]) -> Result<JobManifest, ManifestFault> {
    let mut manifest = of_job(pods[0])?;
    let sets = &mut manifest.workload.spec.pod_sets;
    for pod in &pods[1..] {
        for new in of_job(pod)?.workload.spec.pod_sets {
            match sets.iter_mut().find(|set| set.template == new.template) {
                Some(set) => set.count = set.count.map(|count| count + 1),
                None => sets.push(PodSet { name: Some(sets.len().to_string()), ..new }),
            }
        }
    }
    let (annotations, given) = (&pods[0]["metadata"]["annotations"], pods.len() as u64);
    match (number(annotations, "kueue.x-k8s.io/pod-group-total-count")?, &mut sets[..]) {
        (Some(total), [only]) => only.count = Some(total),
        (Some(total), _) if u64::from(total) != given => {
            return Err(ManifestFault::PartOfGroup { given, total });
        }
        _ => {}
    }
    Ok(manifest)
}

pub(crate) fn shape_in(text: &str) -> Option<Result<Shape, Error>> {
    Some(manifest_in(text)?.and_then(|manifest| neutral(manifest, text)))
}

/// Each pod becomes a node with one task, as large as the largest pod.
fn neutral(JobManifest { workload, mut omissions, .. }: JobManifest, text: &str) -> Result<Shape, Error> {
    let sets = &workload.spec.pod_sets;
    let pods: Vec<Amounts> = sets
        .iter()
        .map(|set| size::amounts(&size::pod_requests(&set.template.spec, "", &Inventory::default())))
        .collect();
    let most = |counts: &dyn Fn(&str) -> bool| {
        let sum = |pod: &Amounts| {
            pod.iter().filter(|(name, _)| counts(name)).map(|(_, amount)| amount).sum::<Amount>()
        };
        pods.iter().map(sum).max().unwrap_or(0).unsigned_abs()
    };
    let minutes = |limit: SignedDuration| limit.as_secs().unsigned_abs().div_ceil(60).into();
    let options = [
        ("nodes", "", sets.iter().map(|set| u128::from(set.count.unwrap_or(1))).sum(), ""),
        ("gres", "gpu:", most(&is_gpu), ""),
        ("cpus-per-task", "", most(&|name| name == CPU).div_ceil(1000), ""),
        ("mem", "", most(&|name| name == MEMORY).div_ceil(MEBIBYTE.unsigned_abs()), "M"),
        ("time", "", workload.time_limit().map_or(0, minutes), ""),
    ];
    let mut shape = Shape { document: Some(text.to_owned()), ..Shape::default() };
    for (long, prefix, number, suffix) in options.into_iter().filter(|option| option.2 > 0) {
        qlens_sbatch::set_option(&mut shape, long, &format!("{prefix}{number}{suffix}"))?;
    }
    omissions.extend(pods.iter().any(|pod| *pod != pods[0]).then_some(Omission::PodSizes));
    let selects = |pod: &PodSpec| !pod.node_selector.is_empty() || pod.affinity != Default::default();
    omissions.extend(sets.iter().any(|set| selects(&set.template.spec)).then_some(Omission::Selectors));
    shape.unmodelled.extend(omissions.iter().map(Omission::to_string));
    Ok(shape)
}
