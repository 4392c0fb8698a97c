//! A shape as a workload that is about to be submitted.

use jiff::SignedDuration;
use qlens_model::{Classes, Code, Device, Error, Memory, Per, Reason, Shape, words};

use super::manifest;
use crate::ask::{Ask, Mismatch};
use crate::cluster::Cluster;
use crate::objects::{LocalQueue, Quantities, Workload};
use crate::quantity::{Amount, CPU, LARGEST, MEBIBYTE, MEMORY, Quantity, is_gpu, is_slice};
use crate::size::{self, SetSize, Size};

pub(crate) struct Request<'a> {
    cluster: &'a Cluster,
    shape: &'a Shape,
    /// The manifest's workload, or else one with no pod sets.
    workload: Workload,
    /// What the answer assumes or leaves out.
    pub(super) notes: Vec<String>,
}

impl<'a> Request<'a> {
    pub(crate) fn new(cluster: &'a Cluster, shape: &'a Shape) -> Result<Self, Error> {
        let manifest = shape.document.as_deref().and_then(manifest::workload_in).transpose()?;
        let mut notes = Vec::new();
        let as_written = shape.document.as_deref().and_then(manifest::shape_in).transpose()?;
        // Flags that were given on top of a manifest have changed the shape, and they win.
        let is_changed = as_written.is_some_and(|written| written.given != shape.given);
        let mut workload = manifest.unwrap_or_default();
        if is_changed {
            workload.spec.pod_sets.clear();
            notes.push("Flags changed the manifest's shape, so its node selectors are not applied.".into());
        }
        let named_user = shape.user.clone().filter(|_| cluster.settings.owner_label.is_none());
        let metadata = &mut workload.metadata;
        metadata.namespace = named_user.or(metadata.namespace.take()).or(cluster.namespace.clone());
        metadata.creation_timestamp = Some(cluster.now);
        // It sorts after every real uid, as the last of its second.
        metadata.uid = Some("~".into());
        if let Some(class) = workload.priority_class().filter(|_| workload.spec.priority == 0) {
            match cluster.inventory.priority_classes.get(class) {
                Some(priority) => workload.spec.priority = *priority,
                None => notes.push(format!("Priority class {class} was not read, so priority 0 is assumed.")),
            }
        }
        if workload.spec.pod_sets.is_empty() {
            let limit = shape.time_limit.filter(|limit| *limit != SignedDuration::MAX);
            workload.spec.maximum_execution_time_seconds =
                limit.and_then(|limit| limit.as_secs().try_into().ok());
            notes.extend(ignored_options(shape));
            let tainted = cluster
                .inventory
                .flavors
                .iter()
                .filter(|(_, flavor)| flavor.taint_against(&Default::default()).is_some());
            let tainted: Vec<&String> = tainted.map(|(name, _)| name).collect();
            if !tainted.is_empty() {
                notes.push(format!(
                    "The pods are taken to tolerate the taints of {}.",
                    words::list(&tainted, 4)
                ));
            }
        }
        Ok(Self { cluster, shape, workload, notes })
    }

    /// The workload as it would be submitted to a queue, or why the namespace cannot use that queue.
    pub(crate) fn submitted_to(&self, queue: usize) -> Result<Workload, Reason> {
        let (cluster, pool) = (self.cluster, &self.cluster.tree.nodes[queue].name);
        let mut workload = self.workload.clone();
        let Some(namespace) = self.workload.metadata.namespace.as_deref() else {
            workload.spec.queue_name.clear();
            return Ok(workload);
        };
        if cluster.admits_namespace(queue, namespace) == Some(false) {
            return Err(cluster.unmatched_namespace(queue, namespace));
        }
        let local = self.local_queue(pool);
        if local.is_none() && cluster.inventory.seen.local_queues_in(namespace) {
            return Err(Reason::new(
                Code::NoLocalQueue,
                format!("Namespace {namespace} has no open LocalQueue for {pool}."),
            ));
        }
        workload.spec.queue_name = local.map(|local| local.metadata.name.clone()).unwrap_or_default();
        Ok(workload)
    }

    pub(super) fn local_queue(&self, pool: &str) -> Option<&'a LocalQueue> {
        let open = self.cluster.open_local_queues(self.workload.metadata.namespace.as_deref()?);
        let feeders = open.filter(|local| local.spec.cluster_queue == pool);
        feeders.min_by_key(|local| local.metadata.name != self.workload.spec.queue_name)
    }

    /// What it asks of a queue, or why that cannot be said.
    pub(crate) fn ask(&self, queue: usize) -> Result<Ask, Reason> {
        let cluster = self.cluster;
        if !cluster.knows_room(queue) {
            return Err(Reason::new(
                Code::Unknown,
                "Its cohort was not read, so what it may borrow is unknown.",
            ));
        }
        if !self.workload.spec.pod_sets.is_empty() {
            let size = Size::computed(&self.workload, &cluster.inventory, &cluster.settings);
            return Ok(cluster.ask(&self.workload, &size, queue));
        }
        let constraint = self.shape.constraint.as_deref();
        if constraint.is_some_and(|text| text.contains(['[', '(', '*'])) {
            return Err(Reason::new(
                Code::Unknown,
                "Flavors can be matched only by names joined with & and |.",
            ));
        }
        let (pods, totals) = self.totals(queue);
        let totals = size::amounts(&size::transformed(totals, &cluster.settings));
        let groups = &cluster.queues[queue].object.spec.resource_groups;
        let asked = |name: &&String| totals.contains_key(*name);
        let has_device = |group: usize| {
            groups[group].covered_resources.iter().filter(asked).any(|name| name.contains('/'))
        };
        let has_devices = (0..groups.len()).any(has_device);
        let size = Size { sets: vec![SetSize::new(pods, None, totals.clone())], is_reported: false };
        let ask = Ask::new(cluster, queue, &size, |_, group, flavor| {
            let is = |name: &str| cluster.flavor_is(flavor, name);
            let has_gpus = groups[group].covered_resources.iter().filter(asked).any(|name| is_gpu(name));
            let mut models =
                self.shape.devices.iter().filter(|device| device.is_gpu()).filter_map(whole_model);
            // A constraint describes the nodes of the devices, where there are any.
            let constraint = constraint.filter(|_| has_device(group) || !has_devices);
            let suits = (!has_gpus || models.all(is))
                && constraint.is_none_or(|text| text.split('|').any(|all| all.split(['&', ',']).all(is)));
            (!suits).then_some(Mismatch::Labels)
        });
        Ok(ask)
    }

    /// The pods and the total requests of a shape in flags. Quota does not care how they are spread.
    fn totals(&self, queue: usize) -> (u32, Quantities) {
        let shape = self.shape;
        let by_tasks = shape.tasks.zip(shape.tasks_per_node).map(|(tasks, each)| tasks.div_ceil(each.max(1)));
        let pods = shape.nodes.map(|(least, _)| least).or(by_tasks).unwrap_or(1).max(1);
        let stated_tasks = shape.tasks.or(shape.tasks_per_node.map(|each| each.saturating_mul(pods)));
        let count = |device: &Device| match device.per {
            Per::Job => device.count,
            Per::Node | Per::Socket => device.count.saturating_mul(pods),
            Per::Task => device.count.saturating_mul(stated_tasks.unwrap_or(pods)),
        };
        let gpus =
            shape.devices.iter().filter(|device| device.is_gpu()).map(count).fold(0, u64::saturating_add);
        let tasks = stated_tasks.or(shape.tasks_per_gpu.map(|each| each.saturating_mul(gpus)));
        let stated_cpus = [
            shape.cpus_per_task.map(|each| each.saturating_mul(tasks.unwrap_or(pods))).or(tasks),
            shape.cpus_per_gpu.map(|each| each.saturating_mul(gpus)),
            shape.min_cpus_per_node.map(|each| each.saturating_mul(pods)),
        ];
        // A pod need not request CPUs, but a shape with nothing else in it means one for each.
        let cpus = stated_cpus.into_iter().flatten().max().unwrap_or(if shape.devices.is_empty() {
            pods
        } else {
            0
        });
        let mebibytes = shape.memory.map_or(0, |memory| match memory {
            Memory::PerNode(each) => each.saturating_mul(pods),
            Memory::PerCpu(each) => each.saturating_mul(cpus.max(pods)),
            Memory::PerGpu(each) => each.saturating_mul(gpus),
        });
        let devices =
            shape.devices.iter().map(|device| (self.resource_of(device, queue), Amount::from(count(device))));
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
            device.model.as_ref().is_some_and(|model| !cluster.flavor_is(&cell.flavor, model))
        });
        best.map_or_else(|| "nvidia.com/gpu".to_owned(), |cell| cell.resource.clone())
    }
}

fn whole_model(device: &Device) -> Option<&str> {
    device.model.as_deref().filter(|model| !Classes::is_slice(model))
}

impl Cluster {
    /// Whether a flavor's name or one of its node labels has `name` as whole words: `a100` is in
    /// `NVIDIA-A100-SXM4`, but `a10` is not.
    fn flavor_is(&self, flavor: &str, name: &str) -> bool {
        let words = |text: &str| {
            format!("-{}-", text.trim().to_lowercase().replace(|c: char| !c.is_alphanumeric(), "-"))
        };
        let labels = self
            .inventory
            .flavors
            .get(flavor)
            .into_iter()
            .flat_map(|flavor| flavor.spec.node_labels.values());
        labels.map(String::as_str).chain([flavor]).any(|text| words(text).contains(&words(name)))
    }
}

fn ignored_options(shape: &Shape) -> Option<String> {
    let options = [
        ("--exclusive", shape.exclusive),
        ("--mem=0", shape.memory == Some(Memory::PerNode(0))),
        ("--nodelist", shape.required_nodes.is_some()),
        ("--exclude", shape.excluded_nodes.is_some()),
        ("--account", shape.account.is_some()),
        ("--qos", shape.qos.is_some()),
        ("--reservation", shape.reservation.is_some()),
        ("--licenses", shape.licenses.is_some()),
    ];
    let given: Vec<&str> = options.into_iter().filter(|option| option.1).map(|option| option.0).collect();
    (!given.is_empty())
        .then(|| format!("Kueue has no counterpart of {}, so that is left out.", words::list(&given, 8)))
}
