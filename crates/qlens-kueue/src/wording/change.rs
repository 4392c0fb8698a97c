//! Changes to a waiting workload, and the `kubectl` commands that make them.

use derive_more::Display;
use qlens_model::AdviceKind;
use qlens_model::words::{count, list, shell_word};
use serde_json::{Value, json};

use crate::objects::{LocalQueue, QUEUE_LABEL, Workload};
use crate::quantity::{Amount, Quantity, phrase};

const STAND_IN: &str = "job.yaml stands for its manifest";

#[derive(Debug, Clone, Display)]
pub(crate) enum Change {
    #[display(
        "Reactivate it. That takes the right to patch Workloads, which Kueue's batch-admin role has and batch-user lacks."
    )]
    Reactivate,
    #[display("Move it to LocalQueue {local}, which feeds {queue}.")]
    Move { local: String, queue: String },
    #[display("Tolerate the taint {key}, to use flavor {flavor}.")]
    Tolerate { key: String, flavor: String },
    #[display("Drop its node selector, to allow flavor {}.", list(flavors, 3))]
    DropSelector { flavors: Vec<String> },
    /// Kueue would not see a patch: it holds a Job to its Workload by containers, tolerations and
    /// counts, and not by selectors (`ComparePodTemplate` in `pkg/util/equality`).
    #[display("Submit it again without its node selector, to allow flavor {}; {STAND_IN}.", list(flavors, 3))]
    ResubmitAnywhere { flavors: Vec<String> },
    #[display("Run {} at a time instead of {from}.", count(u64::from(*to), "pod"))]
    FewerPods { from: u32, to: u32 },
    #[display("Ask for {} per pod.", phrase(resource, *each))]
    Shrink { resource: String, each: Amount },
    /// A Job's resources are immutable, so it has to be created again, at the back of the line.
    #[display("Submit it again with {} per pod; {STAND_IN}.", phrase(resource, *each))]
    Resubmit { resource: String, each: Amount },
}

/// For a shape in flags.
pub(crate) fn fewer_gpus(new: u64, old: u64) -> String {
    format!("Ask for {}, not {old}.", count(new, "GPU"))
}

impl Change {
    pub(crate) fn kind(&self) -> AdviceKind {
        match self {
            Self::Reactivate => AdviceKind::Release,
            Self::Move { .. } => AdviceKind::Pool,
            Self::Tolerate { .. } | Self::DropSelector { .. } | Self::ResubmitAnywhere { .. } => {
                AdviceKind::Hardware
            }
            Self::FewerPods { .. } | Self::Shrink { .. } | Self::Resubmit { .. } => AdviceKind::Size,
        }
    }

    /// `unchecked` are the flavors that it opens, and that may have no node which the pods select.
    pub(crate) fn text(&self, unchecked: &[String], victims: &[String]) -> String {
        match unchecked {
            [] if !victims.is_empty() => format!("{self} It then evicts {}.", list(victims, 3)),
            [] => self.to_string(),
            _ => format!(
                "{self} First check that flavor {} has nodes that it selects: Kueue does not.",
                list(unchecked, 3)
            ),
        }
    }

    /// `changed` is the workload with the change made. A user edits its owner, if it has one.
    pub(crate) fn command(&self, changed: &Workload) -> String {
        let kind = changed.edited_kind().unwrap_or_default();
        let namespace = shell_word(changed.metadata.namespace());
        let edit = |verb: &str, rest: String| {
            format!(
                "kubectl {verb} {} {} -n {namespace} {rest}",
                shell_word(&kind),
                shell_word(changed.known_name())
            )
        };
        let set = |path: &str, value: Value| {
            let patch = json!([{"op": "add", "path": path, "value": value}]);
            edit("patch", format!("--type json -p {}", shell_word(&patch.to_string())))
        };
        let (pod_path, count_path) = match kind.as_str() {
            "job" => ("/spec/template/spec", "/spec/parallelism"),
            _ => ("/spec/podSets/0/template/spec", "/spec/podSets/0/count"),
        };
        let pod = || &changed.spec.pod_sets[0].template.spec;
        // `kubectl replace` needs a name, which a manifest with `generateName` lacks. The Job is deleted only
        // once its successor is written, and that gets the queue label, which the file may not have.
        let replace = |rewrite: String| {
            let create = create_from("job-new.yaml", &changed.spec.queue_name, changed.metadata.namespace());
            format!(
                "kubectl {rewrite} --local -f job.yaml -o yaml > job-new.yaml && {} && {create}",
                edit("delete", "".into()).trim_end()
            )
        };
        match self {
            Self::ResubmitAnywhere { .. } => replace(
                r#"patch --type merge -p '{"spec":{"template":{"spec":{"nodeSelector":null}}}}'"#.into(),
            ),
            Self::Reactivate => format!(
                r#"kubectl patch workload {} -n {namespace} --type merge -p '{{"spec":{{"active":true}}}}'"#,
                shell_word(&changed.metadata.name)
            ),
            Self::Move { local, .. } if kind == "workload" => set("/spec/queueName", json!(local)),
            Self::Move { local, .. } => edit("label", format!("--overwrite {}", queue_label(local))),
            Self::Tolerate { key, .. } => {
                match (json!({"key": key, "operator": "Exists"}), pod().tolerations.len()) {
                    (only, 1) => set(&format!("{pod_path}/tolerations"), json!([only])),
                    (another, _) => set(&format!("{pod_path}/tolerations/-"), another),
                }
            }
            Self::DropSelector { .. } => set(&format!("{pod_path}/nodeSelector"), json!({})),
            Self::FewerPods { to, .. } => set(count_path, json!(to)),
            Self::Shrink { .. } => {
                set(&format!("{pod_path}/containers/0/resources"), json!(pod().containers[0].resources))
            }
            Self::Resubmit { resource, each } => {
                let quantity = json!(Quantity::from_amount(resource, *each));
                let value = shell_word(&format!("{resource}={}", quantity.as_str().unwrap_or_default()));
                let has_limit = pod().containers[0].resources.limits.contains_key(resource);
                let limit = super::optional(" --limits ", &has_limit.then_some(&value), "");
                replace(format!("set resources --requests {value}{limit}"))
            }
        }
    }
}

/// Submits a manifest to a LocalQueue.
pub(crate) fn create_command(local: &LocalQueue) -> String {
    create_from("job.yaml", &local.metadata.name, local.metadata.namespace())
}

fn create_from(file: &str, local: &str, namespace: &str) -> String {
    let (label, namespace) = (queue_label(local), shell_word(namespace));
    format!(
        "kubectl label --local -f {file} --overwrite -o yaml {label} | kubectl create -n {namespace} -f -"
    )
}

fn queue_label(local: &str) -> String {
    shell_word(&format!("{QUEUE_LABEL}={local}"))
}
