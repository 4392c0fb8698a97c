//! Job and Workload manifests as shapes.

use jiff::SignedDuration;
use qlens_model::{Error, Shape};
use serde_json::{Value, from_value};

use crate::inventory::Inventory;
use crate::objects::{self, GROUP, PodSet, PodTemplate, QUEUE_LABEL, Workload};
use crate::quantity::{Amount, CPU, MEBIBYTE, MEMORY, is_gpu};
use crate::size::{self, Amounts};

/// The workload that a manifest is or would become; `None` if the text is no manifest.
pub(crate) fn workload_in(text: &str) -> Option<Result<Workload, Error>> {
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

fn read(text: &str) -> Result<Workload, String> {
    let documents = objects::values_in(text)?;
    let all = documents.iter().flat_map(|document| {
        document["items"].as_array().map_or(std::slice::from_ref(document), Vec::as_slice)
    });
    let is_of = |value: &Value, kind: &str, group: &str| {
        value["kind"] == kind
            && value["apiVersion"].as_str().is_some_and(|version| version.starts_with(group))
    };
    let found: Vec<&Value> =
        all.filter(|value| is_of(value, "Job", "batch/") || is_of(value, "Workload", GROUP)).collect();
    let mut workload = match found[..] {
        [] => return Err("it holds no batch Job and no Workload".into()),
        [job] if job["kind"] == "Job" => of_job(job)?,
        [workload] => from_value(workload.clone()).map_err(|cause| cause.to_string())?,
        _ => return Err(format!("it holds {} Jobs or Workloads; give one at a time", found.len())),
    };
    if workload.spec.pod_sets.iter().all(|set| set.template.spec.containers.is_empty()) {
        return Err("its pod template has no containers".into());
    }
    workload.status = Default::default();
    Ok(workload)
}

fn of_job(job: &Value) -> Result<Workload, String> {
    let (metadata, spec) = (&job["metadata"], &job["spec"]);
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let number = |value: &Value, name: &str| match value {
        Value::Null => Ok(None),
        value => (value.as_str().map_or_else(|| value.to_string(), str::to_owned).parse::<u32>())
            .map(Some)
            .map_err(|_| format!("{name} is not a whole number")),
    };
    let pods = number(&spec["parallelism"], "parallelism")?.unwrap_or(1);
    let mut template = PodTemplate::default();
    if let Some(pod) = spec["template"].get("spec") {
        template.spec = from_value(pod.clone()).map_err(|cause| cause.to_string())?;
    }
    template.metadata.annotations =
        from_value(spec["template"]["metadata"]["annotations"].clone()).unwrap_or_default();
    let mut workload = Workload::default();
    workload.metadata.namespace = text(&metadata["namespace"]);
    workload.spec.queue_name = text(&metadata["labels"][QUEUE_LABEL]).unwrap_or_default();
    workload.spec.priority_class_name = text(&metadata["labels"]["kueue.x-k8s.io/priority-class"])
        .or_else(|| text(&spec["template"]["spec"]["priorityClassName"]));
    let limits = [
        number(&metadata["labels"]["kueue.x-k8s.io/max-exec-time-seconds"], "max-exec-time-seconds")?,
        number(&spec["activeDeadlineSeconds"], "activeDeadlineSeconds")?,
    ];
    workload.spec.maximum_execution_time_seconds = limits.into_iter().flatten().min();
    workload.spec.pod_sets = vec![PodSet {
        name: None,
        count: Some(pods.min(number(&spec["completions"], "completions")?.unwrap_or(pods))),
        min_count: number(
            &metadata["annotations"]["kueue.x-k8s.io/job-min-parallelism"],
            "job-min-parallelism",
        )?,
        template,
        ..PodSet::default()
    }];
    Ok(workload)
}

pub(crate) fn shape_in(text: &str) -> Option<Result<Shape, Error>> {
    Some(workload_in(text)?.and_then(|workload| neutral(&workload, text)))
}

/// Each pod becomes a node with one task, as large as the largest pod.
fn neutral(workload: &Workload, text: &str) -> Result<Shape, Error> {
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
    if pods.iter().any(|pod| *pod != pods[0]) {
        shape.unmodelled.push("pod sets of different sizes".into());
    }
    if sets
        .iter()
        .map(|set| &set.template.spec)
        .any(|pod| !pod.node_selector.is_empty() || pod.affinity != Default::default())
    {
        shape.unmodelled.push("node selectors".into());
    }
    Ok(shape)
}
