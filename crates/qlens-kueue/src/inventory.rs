//! The objects in a capture, and how much of the cluster they cover.

use std::collections::{BTreeMap, BTreeSet};

use qlens_model::{Capture, Completions, Error, Needs, Origin, Reply, Topic, Visibility};

use crate::objects::{
    self, BatchJob, ClusterQueue, Cohort, Configuration, Flavor, GROUP, Labels, LimitRange, LocalQueue,
    NodeObject, Object, Pending, PodSummary, RuntimeClass, VISIBILITY_GROUP, Workload,
};
use crate::wording::{Caveat, MissingList};
use crate::{QUOTA_TOPICS, Settings, WORKLOAD_TOPICS};

/// Namespaced objects are keyed by `namespace/name`. An object given twice counts once.
#[derive(Debug, Clone, Default)]
pub(crate) struct Inventory {
    pub(crate) workloads: BTreeMap<String, Workload>,
    pub(crate) suspended_jobs: Vec<BatchJob>,
    /// By Job.
    pub(crate) completions: BTreeMap<String, Completions>,
    pub(crate) pending: BTreeMap<String, Pending>,
    pub(crate) cluster_queues: BTreeMap<String, ClusterQueue>,
    pub(crate) local_queues: BTreeMap<String, LocalQueue>,
    pub(crate) cohorts: BTreeMap<String, Cohort>,
    pub(crate) flavors: BTreeMap<String, Flavor>,
    pub(crate) priority_classes: BTreeMap<String, i64>,
    pub(crate) namespaces: BTreeMap<String, Labels>,
    pub(crate) limit_ranges: BTreeMap<String, Vec<LimitRange>>,
    pub(crate) runtime_classes: BTreeMap<String, RuntimeClass>,
    /// Kubernetes' own, which pods name.
    pub(crate) pod_priority_classes: BTreeMap<String, i64>,
    pub(crate) nodes: BTreeMap<String, NodeObject>,
    /// Those that have not finished.
    pub(crate) pods: BTreeMap<String, Box<PodSummary>>,
    /// The levels of each, from the top.
    pub(crate) topologies: BTreeMap<String, Vec<String>>,
    pub(crate) configuration: Option<Configuration>,
    /// Without that: those that Kueue has admitted workloads with, in queues that have no quota for them.
    pub(crate) ignored_resources: BTreeSet<String>,
    /// A node selector is matched by the label keys of all the flavors of a resource group, as in older releases.
    pub(crate) matches_by_group: bool,
    pub(crate) seen: ListsRead,
    pub(crate) notes: Vec<Caveat>,
    /// The API that the controller serves is registered, but unavailable.
    pub(crate) is_controller_silent: bool,
}

/// Which lists were read, so that an object's absence means something.
#[derive(Debug, Clone, Default)]
pub(crate) struct ListsRead {
    pub(crate) workloads: Visibility,
    pub(crate) cluster_queues: bool,
    pub(crate) local_queues: bool,
    /// The one namespace whose LocalQueues were listed, if not all were.
    pub(crate) only_namespace: Option<String>,
    /// The one that workloads were listed in, if not in all.
    workloads_namespace: String,
    pub(crate) cohorts: bool,
    pub(crate) flavors: bool,
    pub(crate) nodes: bool,
    /// In all namespaces.
    pub(crate) pods: bool,
    pub(crate) priority_classes: bool,
    pub(crate) pod_priority_classes: bool,
    /// Someone's saved files, from which anything may have been left out.
    pub(crate) in_files: bool,
}

/// What a request asked for.
struct RequestedList<'a> {
    plural: &'a str,
    namespace: Option<&'a str>,
}

impl<'a> RequestedList<'a> {
    fn of(reply: &'a Reply) -> Option<Self> {
        let parts: Vec<&str> = reply.path()?.split('?').next()?.split('/').collect();
        let namespace = parts.windows(3).find(|parts| parts[0] == "namespaces").map(|parts| parts[1]);
        Some(Self { plural: parts.last()?, namespace })
    }
}

impl Inventory {
    pub(crate) fn read(capture: &Capture, needs: &Needs, settings: &Settings) -> Result<Self, Error> {
        let mut inventory = Self::default();
        let mut failures: BTreeMap<&str, &Reply> = BTreeMap::new();
        let mut has_empty_list = false;
        for reply in &capture.replies {
            let target = RequestedList::of(reply);
            if !reply.succeeded() {
                failures.insert(target.map_or("", |target| target.plural), reply);
                continue;
            }
            let listing = objects::read(reply, settings.owner_label.as_deref())?;
            has_empty_list |= listing.objects.is_empty() && listing.foreign == 0;
            if listing.next_page.is_some() {
                inventory.notes.push(Caveat::OnePage(reply.file.clone()));
            }
            if listing.objects.is_empty() && listing.foreign > 0 {
                inventory.notes.push(Caveat::ForeignFile(reply.file.clone()));
            }
            let is_old =
                |path: &str| path.contains("/v1beta1/clusterqueues") && !path.contains(VISIBILITY_GROUP);
            inventory.matches_by_group |= listing.is_v1beta1 || reply.path().is_some_and(is_old);
            listing.objects.into_iter().for_each(|object| inventory.add(object));
            if let Some(target) = target {
                // A refusal is made good by asking more narrowly. One queue's fault is not, by another's answer.
                let stands =
                    |failed: &&Reply| target.plural == "pendingworkloads" && failed.status != Some(403);
                failures.retain(|plural, failed| *plural != target.plural || stands(failed));
                inventory.seen.add(&target);
            }
        }
        inventory.note_unreadable();
        match capture.origin {
            Origin::Requested => inventory.account_for(&failures, needs)?,
            Origin::Files { .. } => inventory.account_for_files(has_empty_list),
        }
        Ok(inventory)
    }

    pub(crate) fn add(&mut self, mut object: Object) {
        let (name, id) = (object.metadata_mut().name.clone(), object.metadata_mut().id());
        match object {
            Object::Workload(workload) => drop(self.workloads.insert(id, *workload)),
            Object::Job(job) => {
                self.completions.extend(job.completions().map(|counts| (id, counts)));
                self.suspended_jobs.extend(job.spec.suspend.then_some(*job));
            }
            Object::PendingWorkload(pending) => drop(self.pending.insert(id, *pending)),
            Object::ClusterQueue(queue) => drop(self.cluster_queues.insert(name, *queue)),
            Object::LocalQueue(queue) => drop(self.local_queues.insert(id, *queue)),
            Object::Cohort(cohort) => drop(self.cohorts.insert(name, *cohort)),
            Object::ResourceFlavor(flavor) => drop(self.flavors.insert(name, *flavor)),
            Object::WorkloadPriorityClass(class) => drop(self.priority_classes.insert(name, class.value)),
            Object::Namespace(namespace) => drop(self.namespaces.insert(name, namespace.metadata.labels)),
            Object::RuntimeClass(class) => drop(self.runtime_classes.insert(name, *class)),
            Object::PriorityClass(class) => drop(self.pod_priority_classes.insert(name, class.value)),
            Object::Node(node) => drop(self.nodes.insert(name, *node)),
            Object::Pod(pod) if pod.is_finished() => {}
            Object::Pod(pod) => drop(self.pods.insert(id, pod)),
            Object::ConfigMap(map) => self.configuration = Some(map.configuration),
            Object::Topology(topology) => {
                self.topologies
                    .insert(name, topology.spec.levels.into_iter().map(|level| level.node_label).collect());
            }
            Object::LimitRange(range) => {
                self.limit_ranges.entry(range.metadata.namespace().to_owned()).or_default().push(*range);
            }
        }
    }

    fn note_unreadable(&mut self) {
        let workloads = self.workloads.iter().map(|(id, one)| ("Workload", id, &one.metadata));
        let queues = self.cluster_queues.iter().map(|(name, one)| ("ClusterQueue", name, &one.metadata));
        let cohorts = self.cohorts.iter().map(|(name, one)| ("Cohort", name, &one.metadata));
        let (objects, causes): (Vec<_>, Vec<_>) = (queues.chain(cohorts).chain(workloads))
            .filter_map(|(kind, name, metadata)| {
                metadata.unreadable.clone().map(|cause| (format!("{kind} {name}"), cause))
            })
            .unzip();
        self.notes.extend(causes.into_iter().next().map(|cause| Caveat::Unreadable { objects, cause }));
    }

    fn has_topology(&self) -> bool {
        self.flavors.values().any(|flavor| flavor.spec.topology_name.is_some())
    }

    fn has_cohorts(&self) -> bool {
        self.cluster_queues.values().any(|queue| queue.spec.cohort_name.is_some())
    }

    fn account_for(&mut self, failures: &BTreeMap<&str, &Reply>, needs: &Needs) -> Result<(), Error> {
        let cause =
            |plural: &str| failures.get(plural).map_or("no reply was saved".into(), |reply| failure(reply));
        if let Some(reply) = failures.get(GROUP) {
            return Err(Error::Unavailable(match reply.status {
                Some(404) => format!("this cluster does not serve Kueue: it has no API group {GROUP}"),
                _ => format!("cannot reach Kueue: {}", failure(reply)),
            }));
        }
        // A refusal lasts, so a narrower answer is the best there is. A fault passes.
        let is_fault = |plural| failures.get(plural).is_some_and(|reply| reply.status != Some(403));
        if self.seen.workloads == Visibility::Nothing && needs.any(WORKLOAD_TOPICS) {
            let has_other_use = self.seen.cluster_queues && needs.any(QUOTA_TOPICS) && !is_fault("workloads");
            if failures.contains_key("workloads") && !has_other_use {
                return Err(Error::Unavailable(format!("cannot list Workloads: {}", cause("workloads"))));
            }
            self.notes.push(Caveat::NoWorkloads(cause("workloads")));
        }
        let needs_quota =
            !needs.any(WORKLOAD_TOPICS) || (is_fault("clusterqueues") && needs.any(&[Topic::Fit]));
        if !self.seen.cluster_queues && needs.any(QUOTA_TOPICS) && needs_quota {
            return Err(Error::Unavailable(format!("cannot list ClusterQueues: {}", cause("clusterqueues"))));
        }
        if self.seen.workloads == Visibility::Own {
            self.notes.push(Caveat::OwnNamespaceOnly(self.seen.workloads_namespace.clone()));
        }
        // Before Kueue had Cohort objects, a cohort was only a name.
        self.seen.cohorts |= failures.get("cohorts").is_some_and(|reply| reply.status == Some(404));
        let has_queues = self.seen.cluster_queues;
        let lacks_cohorts = !self.seen.cohorts && self.has_cohorts();
        let has_workloads = self.seen.workloads != Visibility::Nothing;
        let failed = |list: MissingList| (has_queues && failures.contains_key(list.plural().as_str()), list);
        let wants_nodes =
            self.has_topology() || (needs.topics == [Topic::Capacity] && failures.contains_key("nodes"));
        let lists = [
            (!has_queues, MissingList::ClusterQueues),
            (lacks_cohorts, MissingList::Cohorts),
            (has_workloads && !self.seen.local_queues, MissingList::LocalQueues),
            failed(MissingList::ResourceFlavors),
            failed(MissingList::LimitRanges),
            failed(MissingList::RuntimeClasses),
            failed(MissingList::Namespaces),
            (wants_nodes && !self.seen.nodes, MissingList::Nodes),
            (self.seen.nodes && !self.seen.pods, MissingList::Pods),
            (self.seen.nodes && failures.contains_key("topologies"), MissingList::Topologies),
        ];
        for (_, list) in lists.into_iter().filter(|(is_missing, _)| *is_missing) {
            self.notes.push(Caveat::Unlisted(list, cause(&list.plural())));
        }
        self.is_controller_silent = failures.values().any(|reply| {
            reply.status == Some(503) && reply.path().is_some_and(|path| path.contains(VISIBILITY_GROUP))
        });
        self.notes.extend(self.is_controller_silent.then_some(Caveat::ControllerSilent));
        let refusal = failures.get(VISIBILITY_GROUP).or(failures.get("pendingworkloads"));
        if let Some(reply) = refusal.filter(|reply| reply.status != Some(404)) {
            self.notes.push(Caveat::NoVisibilityApi(failure(reply)));
        }
        Ok(())
    }

    fn account_for_files(&mut self, has_empty_list: bool) {
        // An empty list does not say what it is a list of.
        let has_workloads = !self.workloads.is_empty() || !self.pending.is_empty();
        let none_exist = has_empty_list
            && self.cluster_queues.values().all(|queue| {
                let mut reserved =
                    queue.status.flavors_reservation.iter().flat_map(|flavor| &flavor.resources);
                queue.status.pending_workloads.unwrap_or(0) == 0
                    && reserved.all(|used| used.total.to_f64() == 0.0)
            });
        self.seen = ListsRead {
            workloads: if has_workloads || none_exist { Visibility::All } else { Visibility::Nothing },
            cluster_queues: !self.cluster_queues.is_empty(),
            local_queues: !self.local_queues.is_empty(),
            cohorts: !self.cohorts.is_empty() || has_empty_list,
            flavors: !self.flavors.is_empty(),
            nodes: !self.nodes.is_empty(),
            pods: !self.pods.is_empty() || has_empty_list,
            in_files: true,
            ..ListsRead::default()
        };
        let seen = &self.seen;
        let caveats = [
            has_workloads.then_some(Caveat::FilesMayBeFiltered),
            (seen.workloads == Visibility::Nothing).then_some(Caveat::FilesLackWorkloads),
            (!seen.cluster_queues).then_some(Caveat::FilesLackQueues),
            (has_workloads && !seen.local_queues).then_some(Caveat::FilesLackLocalQueues),
            (!seen.cohorts && self.has_cohorts()).then_some(Caveat::FilesLackCohorts),
            (seen.cluster_queues && !seen.flavors).then_some(Caveat::FilesLackFlavors),
            (self.has_topology() && !seen.nodes).then_some(Caveat::FilesLackNodes),
            (seen.nodes && self.pods.is_empty()).then_some(Caveat::FilesLackPods { is_assumed: seen.pods }),
        ];
        self.notes.extend(caveats.into_iter().flatten());
        self.compare_with_counts();
    }

    /// The ClusterQueues' own counts show when the files hold only some namespaces' workloads.
    fn compare_with_counts(&mut self) {
        let counted: u64 =
            self.cluster_queues.values().filter_map(|queue| queue.status.pending_workloads).sum();
        let is_pending =
            |one: &&Workload| one.status.admission.is_none() && one.that_is("Finished").is_none();
        let listed = self.workloads.values().filter(is_pending).count() as u64;
        if listed < counted && !self.workloads.is_empty() {
            self.notes.push(Caveat::FilesLackPending { counted, listed });
        }
    }
}

impl ListsRead {
    fn add(&mut self, target: &RequestedList) {
        match target.plural {
            "workloads" if let Some(namespace) = target.namespace => {
                (self.workloads, self.workloads_namespace) = (Visibility::Own, namespace.to_owned())
            }
            "workloads" => self.workloads = Visibility::All,
            "localqueues" => {
                self.local_queues = true;
                self.only_namespace = target.namespace.map(str::to_owned);
            }
            "clusterqueues" => self.cluster_queues = true,
            "nodes" => self.nodes = true,
            "pods" => self.pods = target.namespace.is_none(),
            "cohorts" => self.cohorts = true,
            "resourceflavors" => self.flavors = true,
            "workloadpriorityclasses" => self.priority_classes = true,
            "priorityclasses" => self.pod_priority_classes = true,
            _ => {}
        }
    }

    pub(crate) fn local_queues_in(&self, namespace: &str) -> bool {
        self.local_queues && self.only_namespace.as_deref().is_none_or(|only| only == namespace)
    }
}

/// In the words of `kubectl auth can-i`. `None` for a request that needs no right.
fn missing_right(reply: &Reply) -> Option<String> {
    let RequestedList { plural, namespace } =
        RequestedList::of(reply).filter(|list| !list.plural.contains('.'))?;
    let scope = namespace.map_or(String::new(), |namespace| format!(" in namespace {namespace}"));
    let group = reply.path()?.strip_prefix("/apis/").and_then(|rest| rest.split('/').next());
    Some(match (plural, group) {
        ("pendingworkloads", _) if namespace.is_some() => format!("get localqueues/{plural}{scope}"),
        ("pendingworkloads", _) => format!("get clusterqueues/{plural}"),
        (_, Some(group)) => format!("list {plural}.{group}{scope}"),
        (_, None) => format!("list {plural}{scope}"),
    })
}

/// Why a request failed.
pub(crate) fn failure(reply: &Reply) -> String {
    let meaning = match reply.status.unwrap_or(0) {
        0 => return reply.stderr.clone(),
        401 => "401, the credentials were refused; log in again".into(),
        // The server's own message says the same at length.
        403 if let Some(right) = missing_right(reply) => {
            return format!("403, you lack the right to {right}");
        }
        403 => "403, forbidden".into(),
        410 => "410, the list expired while it was being read".into(),
        429 => "429, the API server is limiting requests; try again later".into(),
        status => format!("HTTP status {status}"),
    };
    if reply.stderr.is_empty() { meaning } else { format!("{meaning}: {}", reply.stderr) }
}
