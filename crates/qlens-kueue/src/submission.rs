//! A shape as a workload that is about to be submitted.

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Arrival, Classes, Device, Error, Memory, Per, Shape};

use crate::cluster::{Cluster, WorkloadInfo};
use crate::inventory::Inventory;
use crate::manifest::{ClassKind, JobManifest};
use crate::nodes::PodSetOnNodes;
use crate::objects::{LocalQueue, Mismatch, Quantities, Workload};
use crate::quantity::{Amount, CPU, LARGEST, MEBIBYTE, MEMORY, Quantity, is_gpu, is_slice};
use crate::request::QuotaRequest;
use crate::size::{self, SetSize, Size};
use crate::wording::{Caveat, Gap, Obstacle};
use crate::{manifest, reasons};

/// A shape as a workload that no queue has yet.
pub(crate) struct NewWorkload<'a> {
    cluster: &'a Cluster,
    shape: &'a Shape,
    /// The manifest's workload, or else one with no pod sets.
    workload: Workload,
    /// The priority class that it names, if that is known not to exist.
    missing_class: Option<String>,
    /// What the answer assumes or leaves out.
    pub(crate) caveats: Vec<Caveat>,
}

/// A new workload in one queue, and what holds it back there.
pub(crate) type Submitted = (WorkloadInfo, Vec<Obstacle>);

/// Makes it a workload that was created at this instant, as the last of its second.
pub(crate) fn create_at(workload: &mut Workload, instant: Timestamp) {
    // The tilde sorts after every real uid.
    (workload.metadata.creation_timestamp, workload.metadata.uid) = (Some(instant), Some("~".into()));
    (workload.status, workload.spec.active) = Default::default();
}

impl<'a> NewWorkload<'a> {
    /// Submitted now, by default in the viewer's namespace.
    pub(crate) fn of_viewer(cluster: &'a Cluster, shape: &'a Shape) -> Result<Self, Error> {
        let mut new = Self::new(cluster, shape, cluster.now)?;
        let namespace = &mut new.workload.metadata.namespace;
        *namespace = namespace.take().or(cluster.namespace.clone());
        new.caveats.extend(new.unknown_queue_label());
        Ok(new)
    }

    fn unknown_queue_label(&self) -> Option<Caveat> {
        let (seen, local) = (&self.cluster.inventory.seen, self.workload.spec.queue_name.clone());
        let namespace = self.workload.metadata.namespace.clone()?;
        (!local.is_empty()
            && seen.local_queues_in(&namespace)
            && self.cluster.local_queue(&self.workload).is_none())
        .then_some(Caveat::UnknownQueueLabel { local, namespace, is_sure: !seen.in_files })
    }

    pub(crate) fn arriving(cluster: &'a Cluster, arrival: &'a Arrival) -> Result<Submitted, Gap> {
        let mut new = Self::new(cluster, &arrival.shape, arrival.at.max(cluster.now))
            .map_err(|_| Gap::UnreadableManifest)?;
        new.workload.spec.priority = arrival.priority.unwrap_or(new.workload.spec.priority);
        new.submitted_to(arrival.shape.pools.first().ok_or(Gap::UnreadQueue)?)
    }

    fn new(cluster: &'a Cluster, shape: &'a Shape, created: Timestamp) -> Result<Self, Error> {
        let manifest = shape.document.as_deref().and_then(manifest::manifest_in).transpose()?;
        let mut caveats = Vec::new();
        let as_written = shape.document.as_deref().and_then(manifest::shape_in).transpose()?;
        // Flags that were given on top of a manifest have changed the shape, and they win.
        let is_changed = as_written.is_some_and(|written| written.given != shape.given);
        let JobManifest { mut workload, class_kind, .. } = manifest.unwrap_or_default();
        if is_changed {
            workload.spec.pod_sets.clear();
            caveats.push(Caveat::ManifestOverridden);
        }
        let named_user = shape.user.clone().filter(|_| cluster.settings.owner_label.is_none());
        match (workload.metadata.namespace.clone(), named_user) {
            (Some(own), Some(viewers)) if own != viewers => {
                caveats.push(Caveat::ManifestNamespace { own, viewers })
            }
            (own, viewers) => workload.metadata.namespace = own.or(viewers),
        }
        create_at(&mut workload, created);
        let mut missing_class = None;
        if let Some(class) = workload.priority_class().filter(|_| workload.spec.priority == 0) {
            let Inventory { priority_classes, pod_priority_classes, seen, .. } = &cluster.inventory;
            let (priority, is_listed) = match class_kind {
                Some(ClassKind::Workload) => (priority_classes.get(class), seen.priority_classes),
                Some(ClassKind::Pod) => (pod_priority_classes.get(class), seen.pod_priority_classes),
                None => (priority_classes.get(class).or(pod_priority_classes.get(class)), false),
            };
            match priority {
                Some(priority) => workload.spec.priority = *priority,
                None if is_listed => {
                    missing_class = Some(class.to_owned());
                }
                None => caveats.push(Caveat::UnreadPriorityClass(class.into())),
            }
        }
        let ignored = ignored_options(shape);
        caveats.extend((!ignored.is_empty()).then_some(Caveat::IgnoredOptions(ignored)));
        if workload.spec.pod_sets.is_empty() {
            let limit = shape.time_limit.filter(|limit| *limit != SignedDuration::MAX);
            workload.spec.maximum_execution_time_seconds =
                limit.and_then(|limit| limit.as_secs().try_into().ok());
            let flavors = cluster.inventory.flavors.iter();
            let tainted = flavors.filter(|(_, flavor)| flavor.taint_against(&Default::default()).is_some());
            let tainted = Vec::from_iter(tainted.map(|(name, _)| name.clone()));
            caveats.extend((!tainted.is_empty()).then_some(Caveat::TaintsTolerated(tainted)));
        }
        Ok(Self { cluster, shape, workload, missing_class, caveats })
    }

    pub(crate) fn submitted_to(&self, pool: &str) -> Result<Submitted, Gap> {
        let queue = self.cluster.queue_named(pool).ok_or(Gap::UnreadQueue)?;
        let (size, request) = self.request(queue)?;
        let mut workload = self.workload.clone();
        workload.spec.queue_name =
            self.local_queue(pool).map(|local| local.metadata.name.clone()).unwrap_or_default();
        let (pool, request) = (pool.to_owned(), Some(request.into()));
        let info =
            WorkloadInfo { workload, pool, queue: Some(queue), size, request, ..WorkloadInfo::default() };
        let refusals =
            self.missing_class.clone().map(Obstacle::NoPriorityClass).into_iter().chain(self.refusal(queue));
        let obstacles = reasons::obstacles_after(refusals.collect(), self.cluster, &info);
        Ok((info, obstacles))
    }

    /// Why its namespace cannot use a queue.
    pub(crate) fn refusal(&self, queue: usize) -> Option<Obstacle> {
        let (namespace, name) = (self.workload.metadata.namespace.clone()?, self.cluster.name(queue));
        let has_none =
            self.local_queue(&name).is_none() && self.cluster.inventory.seen.local_queues_in(&namespace);
        reasons::namespace_refusal(self.cluster, &self.workload, queue)
            .or(has_none.then_some(Obstacle::NoOpenLocalQueue { namespace, queue: name }))
    }

    pub(crate) fn local_queue(&self, pool: &str) -> Option<&'a LocalQueue> {
        let open = self.cluster.open_local_queues(self.workload.metadata.namespace.as_deref()?);
        let feeders = open.filter(|local| local.spec.cluster_queue == pool);
        feeders.min_by_key(|local| local.metadata.name != self.workload.spec.queue_name)
    }

    fn request(&self, queue: usize) -> Result<(Size, QuotaRequest), Gap> {
        let (cluster, object) = (self.cluster, &self.cluster.queues[queue].object);
        if !self.workload.spec.pod_sets.is_empty() {
            let size = cluster.computed_size(&self.workload);
            let request = cluster.request(&self.workload, &size, queue);
            return Ok((size, request));
        }
        let constraint = self.shape.constraint.as_deref();
        if constraint.is_some_and(|text| text.contains(['[', '(', '*'])) {
            return Err(Gap::ComplexConstraint);
        }
        let (pods, totals) = self.totals(queue);
        let totals = size::amounts(&size::transformed(totals, &cluster.settings));
        let groups = &object.spec.resource_groups;
        let asked = |name: &&String| totals.contains_key(*name);
        let has_device = |group: usize| {
            groups[group].covered_resources.iter().filter(asked).any(|name| name.contains('/'))
        };
        let has_devices = (0..groups.len()).any(has_device);
        let size = Size { sets: vec![SetSize::new(pods, None, totals.clone())], is_reported: false };
        let request = QuotaRequest::new(&cluster.tree, queue, object, &size, |_, group, flavor| {
            let is = |name: &str| flavor_is(cluster, flavor, name);
            let has_gpus = groups[group].covered_resources.iter().filter(asked).any(|name| is_gpu(name));
            let mut models =
                self.shape.devices.iter().filter(|device| device.is_gpu()).filter_map(whole_model);
            // A constraint describes the nodes of the devices, where there are any.
            let constraint = constraint.filter(|_| has_device(group) || !has_devices);
            let suits = (!has_gpus || models.all(is))
                && constraint.is_none_or(|text| text.split('|').any(|all| all.split(['&', ',']).all(is)));
            (!suits).then_some(Mismatch::Labels)
        });
        let request = cluster.completed(request, &size, |set| self.on_nodes(queue, set));
        Ok((size, request))
    }

    /// One of its pod sets. A shape in flags has one, whose pods are all alike.
    pub(crate) fn on_nodes(&self, queue: usize, set: usize) -> PodSetOnNodes<'_> {
        if !self.workload.spec.pod_sets.is_empty() {
            return self.cluster.on_nodes(&self.workload, set);
        }
        let (pods, mut requests) = self.totals(queue);
        for (resource, total) in &mut requests {
            let each = total.amount(resource).unsigned_abs().div_ceil(pods.max(1).into());
            *total = Quantity::from_amount(resource, each as Amount);
        }
        PodSetOnNodes { requests, pod: None, topology: Default::default() }
    }

    /// The pods and the total requests of a shape in flags. Quota does not care how they are spread.
    fn totals(&self, queue: usize) -> (u32, Quantities) {
        let (shape, all) = (self.shape, self.shape.totals());
        let (pods, gpus) = (all.nodes, all.gpus);
        // A pod need not request CPUs, but a shape with nothing else in it means one for each.
        let cpus = all.cpus.unwrap_or(if shape.devices.is_empty() { pods } else { 0 });
        let mebibytes = shape.memory.map_or(0, |memory| match memory {
            Memory::PerNode(each) => each.saturating_mul(pods),
            Memory::PerCpu(each) => each.saturating_mul(cpus.max(pods)),
            Memory::PerGpu(each) => each.saturating_mul(gpus),
        });
        // Beside a number of GPUs for the whole job, the others only say how they are spread.
        let only_spreads =
            |device: &Device| device.is_gpu() && device.per != Per::Job && shape.gpus_per(Per::Job).is_some();
        let devices = shape.devices.iter().filter(|device| !only_spreads(device));
        let devices = devices.map(|device| (self.resource_of(device, queue), Amount::from(all.of(device))));
        let plain = [
            (CPU.to_owned(), Amount::from(cpus) * 1000),
            (MEMORY.to_owned(), Amount::from(mebibytes) * MEBIBYTE),
        ];
        let mut totals = Quantities::new();
        for (resource, amount) in devices.chain(plain).filter(|(_, amount)| *amount > 0) {
            let more = Quantity::from_amount(&resource, amount.min(LARGEST));
            totals.entry(resource).and_modify(|total| *total = total.plus(more)).or_insert(more);
        }
        (pods.try_into().unwrap_or(u32::MAX), totals)
    }

    /// The queue's name for a device, such as `nvidia.com/gpu` for `gpu`.
    fn resource_of(&self, device: &Device, queue: usize) -> String {
        let (cluster, object) = (self.cluster, &self.cluster.queues[queue].object);
        if let Some(slice) =
            device.model.as_deref().filter(|model| device.is_gpu() && Classes::is_slice(model))
        {
            let names_it = |name: &&str| {
                is_slice(name)
                    && name.split_once("/mig-").is_some_and(|(_, profile)| slice.ends_with(profile))
            };
            return object
                .covered()
                .find(names_it)
                .map_or_else(|| format!("nvidia.com/mig-{slice}"), str::to_owned);
        }
        if !device.is_gpu() {
            let names_it = |name: &&str| name.rsplit('/').next() == Some(&device.name);
            return object.covered().find(names_it).unwrap_or(&device.name).to_owned();
        }
        let cells = cluster.cells(queue, is_gpu).into_iter().map(|cell| &cluster.tree.cells[cell]);
        let best = cells.min_by_key(|cell| {
            device.model.as_ref().is_some_and(|model| !flavor_is(cluster, &cell.flavor, model))
        });
        best.map_or_else(|| "nvidia.com/gpu".to_owned(), |cell| cell.resource.clone())
    }
}

fn whole_model(device: &Device) -> Option<&str> {
    device.model.as_deref().filter(|model| !Classes::is_slice(model))
}

/// Whether a flavor's name or one of its node labels has `name` as whole words: `a100` is in
/// `NVIDIA-A100-SXM4`, but `a10` is not.
fn flavor_is(cluster: &Cluster, flavor: &str, name: &str) -> bool {
    let words =
        |text: &str| format!("-{}-", text.trim().to_lowercase().replace(|c: char| !c.is_alphanumeric(), "-"));
    let labels =
        cluster.inventory.flavors.get(flavor).into_iter().flat_map(|flavor| flavor.spec.node_labels.values());
    labels.map(String::as_str).chain([flavor]).any(|text| words(text).contains(&words(name)))
}

pub(crate) fn ignored_options(shape: &Shape) -> Vec<&'static str> {
    let options = [
        ("--exclusive", shape.exclusive),
        ("--mem=0", shape.memory == Some(Memory::PerNode(0))),
        ("--nodelist", shape.required_nodes.is_some()),
        ("--exclude", shape.excluded_nodes.is_some()),
        ("--account", shape.account.is_some()),
        ("--qos", shape.qos.is_some()),
        ("--reservation", shape.reservation.is_some()),
        ("--licenses", shape.licenses.is_some()),
        ("--hint", shape.given.iter().any(|(long, _)| *long == "hint")),
        ("--threads-per-core", shape.given.iter().any(|(long, _)| *long == "threads-per-core")),
    ];
    options
        .into_iter()
        .filter(|option| option.1)
        .map(|option| option.0)
        .chain(shape.scheduling_options())
        .collect()
}
