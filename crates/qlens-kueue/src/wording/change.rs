//! Changes to a waiting workload, and the `kubectl` commands that make them.

use derive_more::Display;
use qlens_model::words::{count, list, shell_word};
use serde_json::{Value, json};

use crate::objects::{LocalQueue, QUEUE_LABEL, Workload};
use crate::quantity::{Amount, Quantity, phrase};

#[derive(Debug, Clone, Display)]
pub(crate) enum Change {
    #[display("Reactivate it.")]
    Reactivate,
    #[display("Move it to LocalQueue {local}, which feeds {queue}.")]
    Move { local: String, queue: String },
    #[display("Tolerate the taint {key}, to use flavor {flavor}.")]
    Tolerate { key: String, flavor: String },
    #[display("Drop its node selector, to allow flavor {}.", list(flavors, 3))]
    DropSelector { flavors: Vec<String> },
    #[display("Run {} at a time instead of {from}.", count(u64::from(*to), "pod"))]
    FewerPods { from: u32, to: u32 },
    #[display("Ask for {} per pod.", phrase(resource, *each))]
    Shrink { resource: String, each: Amount },
    /// A Job's resources are immutable, so it has to be created again, at the back of the line.
    #[display("Submit it again with {} per pod; job.yaml stands for its manifest.", phrase(resource, *each))]
    Resubmit { resource: String, each: Amount },
}

impl Change {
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
        match self {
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
                format!(
                    "kubectl set resources --local -f job.yaml --requests {value}{limit} -o yaml | kubectl replace --force -n {namespace} -f -"
                )
            }
        }
    }
}

/// Submits a manifest to a LocalQueue.
pub(crate) fn create_command(local: &LocalQueue) -> String {
    let (label, namespace) = (queue_label(&local.metadata.name), shell_word(local.metadata.namespace()));
    format!(
        "kubectl label --local -f job.yaml --overwrite -o yaml {label} | kubectl create -n {namespace} -f -"
    )
}

fn queue_label(local: &str) -> String {
    shell_word(&format!("{QUEUE_LABEL}={local}"))
}
