//! The objects in a capture, and how much of the cluster they cover.

use std::collections::BTreeMap;

use qlens_model::{Capture, Error, Needs, Origin, Reply, Topic, Visibility};

use crate::objects::{
    self, ClusterQueue, Cohort, Flavor, GROUP, Labels, LimitRange, LocalQueue, Object, Pending, RuntimeClass,
    VISIBILITY_GROUP, Workload,
};
use crate::wording::{Caveat, MissingList};
use crate::{QUOTA_TOPICS, Settings, WORKLOAD_TOPICS};

/// Namespaced objects are keyed by `namespace/name`. An object given twice counts once.
#[derive(Debug, Default)]
pub(crate) struct Inventory {
    pub(crate) workloads: BTreeMap<String, Workload>,
    pub(crate) pending: BTreeMap<String, Pending>,
    pub(crate) cluster_queues: BTreeMap<String, ClusterQueue>,
    pub(crate) local_queues: BTreeMap<String, LocalQueue>,
    pub(crate) cohorts: BTreeMap<String, Cohort>,
    pub(crate) flavors: BTreeMap<String, Flavor>,
    pub(crate) priority_classes: BTreeMap<String, i64>,
    pub(crate) namespaces: BTreeMap<String, Labels>,
    pub(crate) limit_ranges: BTreeMap<String, Vec<LimitRange>>,
    pub(crate) runtime_classes: BTreeMap<String, RuntimeClass>,
    pub(crate) seen: ListsRead,
    pub(crate) notes: Vec<Caveat>,
    /// The API that the controller serves is registered, but unavailable.
    pub(crate) is_controller_silent: bool,
}

/// Which lists were read, so that an object's absence means something.
#[derive(Debug, Default)]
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

    fn add(&mut self, mut object: Object) {
        let (name, id) = (object.metadata_mut().name.clone(), object.metadata_mut().id());
        match object {
            Object::Workload(workload) => drop(self.workloads.insert(id, *workload)),
            Object::PendingWorkload(pending) => drop(self.pending.insert(id, *pending)),
            Object::ClusterQueue(queue) => drop(self.cluster_queues.insert(name, *queue)),
            Object::LocalQueue(queue) => drop(self.local_queues.insert(id, *queue)),
            Object::Cohort(cohort) => drop(self.cohorts.insert(name, *cohort)),
            Object::ResourceFlavor(flavor) => drop(self.flavors.insert(name, *flavor)),
            Object::WorkloadPriorityClass(class) => drop(self.priority_classes.insert(name, class.value)),
            Object::Namespace(namespace) => drop(self.namespaces.insert(name, namespace.metadata.labels)),
            Object::RuntimeClass(class) => drop(self.runtime_classes.insert(name, *class)),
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
        let lists = [
            (!has_queues, MissingList::ClusterQueues),
            (lacks_cohorts, MissingList::Cohorts),
            (has_workloads && !self.seen.local_queues, MissingList::LocalQueues),
            failed(MissingList::ResourceFlavors),
            failed(MissingList::LimitRanges),
            failed(MissingList::RuntimeClasses),
            failed(MissingList::Namespaces),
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
            "cohorts" => self.cohorts = true,
            "resourceflavors" => self.flavors = true,
            _ => {}
        }
    }

    pub(crate) fn local_queues_in(&self, namespace: &str) -> bool {
        self.local_queues && self.only_namespace.as_deref().is_none_or(|only| only == namespace)
    }
}

/// Why a request failed.
pub(crate) fn failure(reply: &Reply) -> String {
    let meaning = match reply.status.unwrap_or(0) {
        0 => return reply.stderr.clone(),
        401 => "401, the credentials were refused; log in again".into(),
        403 => "403, forbidden".into(),
        410 => "410, the list expired while it was being read".into(),
        429 => "429, the API server is limiting requests; try again later".into(),
        status => format!("HTTP status {status}"),
    };
    if reply.stderr.is_empty() { meaning } else { format!("{meaning}: {}", reply.stderr) }
}
