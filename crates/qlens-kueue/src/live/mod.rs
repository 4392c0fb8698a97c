//! Asks a live cluster for what a command needs, and no more.

mod client;
mod kubeconfig;
mod plugin;
mod review;

use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use qlens_model::{Capture, Error, Needs, Reply, Topic, WorkOf};
use serde_json::Value;

use self::client::ApiConnection;
pub(crate) use self::kubeconfig::has_context;
use crate::inventory::failure;
use crate::objects::{GROUP, Object, PRIORITY_LABEL, VISIBILITY_GROUP};
use crate::{KIND, QUOTA_TOPICS, Settings, WORKLOAD_TOPICS};

pub(crate) use review::clearance;

const DEFAULT_TIMEOUT_S: u64 = 60;
const DISCOVERY_TIMEOUT_S: u64 = 5;
/// The most that the visibility API gives. Unasked, it stops at 1,000 and does not say so.
const MOST_PENDING: usize = 100_000;
const UNFINISHED_PODS: &str = "pods?fieldSelector=status.phase!%3DSucceeded,status.phase!%3DFailed";
const PARALLEL_REQUESTS: usize = 6;

fn block_on<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|cause| Error::Unavailable(cause.to_string()))?;
    let outcome = runtime.block_on(work);
    // A name lookup that hangs must not outlast the timeout.
    runtime.shutdown_background();
    outcome
}

pub(crate) fn discover(settings: &Settings) -> Result<Option<String>, Error> {
    block_on(async {
        let timeout = Duration::from_secs(settings.timeout_s.unwrap_or(u64::MAX).min(DISCOVERY_TIMEOUT_S));
        let Some(client) = ApiConnection::connect(settings, timeout).await? else { return Ok(None) };
        match served_version(&client, GROUP).await {
            Ok(_) => Ok(Some(client.context)),
            Err(reply) if reply.status == Some(404) => Ok(None),
            Err(reply) => Err(Error::Unavailable(format!("context {}: {}", client.context, failure(&reply)))),
        }
    })
}

pub(crate) fn fetch(settings: &Settings, needs: &Needs) -> Result<Capture, Error> {
    block_on(async {
        let timeout = Duration::from_secs(settings.timeout_s.unwrap_or(DEFAULT_TIMEOUT_S));
        let client = ApiConnection::connect(settings, timeout).await?.ok_or_else(|| {
            Error::Unavailable("there is no current kubeconfig context and no in-cluster account".into())
        })?;
        let mut fetch = Fetch { client: &client, settings, replies: Vec::new() };
        match served_version(&client, GROUP).await {
            Ok(version) => fetch.objects(version, needs).await?,
            Err(reply) if reply.status == Some(0) => return Err(Error::Unavailable(reply.stderr)),
            Err(reply) => fetch.replies.push(*reply),
        }
        let mut capture = Capture::new(KIND, &client.context, Timestamp::now());
        capture.user = match settings.owner_label {
            Some(_) => settings.owner.clone().or_else(|| std::env::var("USER").ok()),
            None => Some(client.namespace.clone()),
        };
        capture.namespace = settings.owner_label.as_ref().map(|_| client.namespace.clone());
        capture.replies = fetch.replies;
        Ok(capture)
    })
}

/// The newest version of an API group that both sides know, or the failed reply.
async fn served_version(client: &ApiConnection, group: &str) -> Result<&'static str, Box<Reply>> {
    let mut reply = client.get(&format!("{group}.json"), &format!("/apis/{group}")).await;
    if reply.succeeded() {
        let body: Value = reply.json().unwrap_or_default();
        let served =
            |name: &&str| body["versions"].as_array().into_iter().flatten().any(|v| v["version"] == *name);
        if let Some(version) = ["v1beta2", "v1beta1"].into_iter().find(served) {
            return Ok(version);
        }
        reply.body = Vec::new().into();
        (reply.status, reply.stderr) =
            (Some(0), format!("the server offers neither v1beta2 nor v1beta1 of {group}"));
    }
    Err(Box::new(reply))
}

struct Fetch<'a> {
    client: &'a ApiConnection,
    settings: &'a Settings,
    replies: Vec<Reply>,
}

impl Fetch<'_> {
    async fn objects(&mut self, version: &str, needs: &Needs) -> Result<(), Error> {
        let api = format!("/apis/{GROUP}/{version}");
        // The reason for each wait is computed from the quota, so the present needs that too.
        let judges = needs.any(&[Topic::Jobs, Topic::Fit, Topic::Plan]);
        let wants_quota = judges || needs.any(QUOTA_TOPICS);
        let (mut queues, mut local_queues, mut workloads) = (Vec::new(), Vec::new(), Vec::new());
        if wants_quota || needs.any(&[Topic::Order, Topic::Priority]) {
            queues = self.list(&api, "clusterqueues").await?;
        }
        let any_queue = |test: fn(&crate::objects::ClusterQueue) -> bool| {
            queues.iter().any(|object| matches!(object, Object::ClusterQueue(queue) if test(queue)))
        };
        if wants_quota && any_queue(|queue| queue.spec.cohort_name.is_some()) {
            self.list(&api, "cohorts").await?;
            if self.last_status() == Some(404) && version == "v1beta1" {
                self.replies.pop();
                self.list(&format!("/apis/{GROUP}/v1alpha1"), "cohorts").await?;
            }
        }
        if needs.any(WORKLOAD_TOPICS)
            || (needs.any(&[Topic::Shares]) && any_queue(|queue| queue.orders_by_usage()))
        {
            local_queues = self.list_all_or_own(&api, "localqueues").await?;
        }
        if needs.any(WORKLOAD_TOPICS) {
            workloads = self.list_all_or_own(&api, "workloads").await?;
        }
        if needs.any(&[Topic::Order]) && self.last_status().is_none() {
            self.positions(&queues, &local_queues).await?;
        }
        if let Some((namespace, name)) = self.settings.config_map().filter(|_| !queues.is_empty()) {
            // A role that names the one ConfigMap allows a list that selects it by name.
            let one = format!("configmaps?fieldSelector=metadata.name%3D{name}");
            self.list(&format!("/api/v1/namespaces/{namespace}"), &one).await?;
        }
        if needs.any(&[Topic::Capacity]) && !queues.is_empty() {
            // The controller itself serves this path, and the objects look the same without it.
            let reply =
                self.client.get("controller.json", &format!("/apis/{VISIBILITY_GROUP}/{version}")).await;
            self.replies.extend((reply.status == Some(503)).then_some(reply));
        }
        let mut jobs = Vec::new();
        if needs.any(&[Topic::Work]) && matches!(needs.work_of, WorkOf::Everyone | WorkOf::NoOne) {
            jobs = self.list_all_or_own("/apis/batch/v1", "jobs").await?;
        } else if needs.any(&[Topic::Jobs]) {
            jobs = self.list(&format!("/apis/batch/v1/namespaces/{}", self.client.namespace), "jobs").await?;
        }
        if judges {
            self.list_all_or_own("/api/v1", "limitranges").await?;
        }
        if judges && !queues.is_empty() {
            if any_queue(|queue| {
                queue.spec.namespace_selector.as_ref().is_some_and(|selector| !selector.is_empty())
            }) {
                self.list("/api/v1", "namespaces").await?;
            }
            if needs.any(&[Topic::Fit]) || jobs.iter().any(has_priority_label) {
                self.list(&api, "workloadpriorityclasses").await?;
            }
            if needs.any(&[Topic::Fit]) {
                self.list("/apis/scheduling.k8s.io/v1", "priorityclasses").await?;
            }
            if workloads.iter().any(has_runtime_class) {
                self.list("/apis/node.k8s.io/v1", "runtimeclasses").await?;
            }
        }
        if judges || needs.any(&[Topic::Capacity]) {
            let flavors =
                if queues.is_empty() { Vec::new() } else { self.list(&api, "resourceflavors").await? };
            if self.settings.read_nodes != Some(false) {
                self.nodes(&api, &flavors, judges).await?;
            }
        }
        Ok(())
    }

    /// These come last, so that nothing else is lost if a large cluster's pods use up the time.
    async fn nodes(&mut self, api: &str, flavors: &[Object], wants_pending_pods: bool) -> Result<(), Error> {
        if flavors
            .iter()
            .any(|one| matches!(one, Object::ResourceFlavor(it) if it.spec.topology_name.is_some()))
        {
            self.list(api, "topologies").await?;
            if self.last_status() == Some(404) && api.ends_with("v1beta1") {
                self.replies.pop();
                self.list(&format!("/apis/{GROUP}/v1alpha1"), "topologies").await?;
            }
        }
        self.list("/api/v1", "nodes").await?;
        if wants_pending_pods || self.last_status().is_none() {
            self.list_all_or_own("/api/v1", UNFINISHED_PODS).await?;
        }
        Ok(())
    }

    fn last_status(&self) -> Option<i32> {
        self.replies.last()?.status
    }

    async fn list(&mut self, api: &str, plural: &str) -> Result<Vec<Object>, Error> {
        let name = plural.split('?').next().unwrap_or(plural);
        let (reply, listing) = self.client.list(&format!("{name}.json"), &format!("{api}/{plural}")).await?;
        self.replies.push(reply);
        Ok(listing.objects)
    }

    async fn list_all_or_own(&mut self, api: &str, plural: &str) -> Result<Vec<Object>, Error> {
        let all = self.list(api, plural).await?;
        if self.last_status() != Some(403) {
            return Ok(all);
        }
        self.replies.pop();
        self.list(&format!("{api}/namespaces/{}", self.client.namespace), plural).await
    }

    /// Kueue's own order: by ClusterQueue where that is allowed, else by the viewer's LocalQueues.
    async fn positions(&mut self, queues: &[Object], local_queues: &[Object]) -> Result<(), Error> {
        let version = match served_version(self.client, VISIBILITY_GROUP).await {
            Ok(version) => version,
            Err(reply) => {
                self.replies.push(*reply);
                return Ok(());
            }
        };
        let own = &self.client.namespace;
        let path = |object: &Object| match object {
            Object::ClusterQueue(queue) if queue.status.pending_workloads != Some(0) => {
                Some(format!("clusterqueues/{}", queue.metadata.name))
            }
            Object::LocalQueue(queue) if queue.metadata.namespace() == own && !queue.is_stopped() => {
                Some(format!("namespaces/{own}/localqueues/{}", queue.metadata.name))
            }
            _ => None,
        };
        let mut replies = self.pending(version, queues.iter().filter_map(path)).await?;
        if queues.is_empty() || replies.iter().any(|reply| reply.status == Some(403)) {
            let local = self.pending(version, local_queues.iter().filter_map(path)).await?;
            replies.extend(local);
        }
        for (index, mut reply) in replies.into_iter().enumerate() {
            reply.file = format!("pendingworkloads-{index}.json");
            self.replies.push(reply);
        }
        Ok(())
    }

    async fn pending(
        &self,
        version: &str,
        queues: impl Iterator<Item = String>,
    ) -> Result<Vec<Reply>, Error> {
        let ask = |queue: String| async move {
            let path =
                format!("/apis/{VISIBILITY_GROUP}/{version}/{queue}/pendingworkloads?limit={MOST_PENDING}");
            self.client.list("pendingworkloads.json", &path).await.map(|(reply, _)| reply)
        };
        let replies: Vec<_> = stream::iter(queues).map(ask).buffered(PARALLEL_REQUESTS).collect().await;
        replies.into_iter().collect()
    }
}

fn has_priority_label(object: &Object) -> bool {
    matches!(object, Object::Job(job) if job.metadata.labels.contains_key(PRIORITY_LABEL))
}

fn has_runtime_class(object: &Object) -> bool {
    let Object::Workload(workload) = object else { return false };
    workload.spec.pod_sets.iter().any(|set| set.template.spec.runtime_class_name.is_some())
}
