//! A cluster at one instant: its queues, its quota, and where each workload stands.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use qlens_model::{Basis, Code, Reason, Visibility, words};

use crate::Settings;
use crate::ask::{Ask, Charges, Mismatch, charge};
use crate::inventory::Inventory;
use crate::objects::{ClusterQueue, LocalQueue, Workload};
use crate::quota::{Tree, Usage};
use crate::size::Size;

/// The pool of workloads whose LocalQueue does not exist. No Kubernetes name has brackets.
pub(crate) const NO_POOL: &str = "(none)";

pub(crate) struct Cluster {
    pub(crate) now: Timestamp,
    pub(crate) settings: Settings,
    /// The viewer's, if it is known.
    pub(crate) namespace: Option<String>,
    /// Less the workloads and ClusterQueues, which have moved to `entries` and `queues`.
    pub(crate) inventory: Inventory,
    pub(crate) tree: Tree,
    /// As the ClusterQueues report it.
    pub(crate) usage: Usage,
    /// Each has the index of its node in the tree.
    pub(crate) queues: Vec<Queue>,
    /// Each has the index of its job in the snapshot.
    pub(crate) entries: Vec<Entry>,
    /// The entries in line for each pool, first to last.
    pub(crate) lines: BTreeMap<String, Vec<usize>>,
}

pub(crate) struct Queue {
    pub(crate) object: ClusterQueue,
    /// Why it admits nothing.
    pub(crate) fault: Option<Reason>,
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) workload: Workload,
    pub(crate) standing: Standing,
    pub(crate) pool: String,
    pub(crate) queue: Option<usize>,
    pub(crate) size: Size,
    /// For one that wants quota from a known queue. Look-alikes share it.
    pub(crate) ask: Option<Arc<Ask>>,
    pub(crate) position: Option<(u64, Basis)>,
    pub(crate) local_position: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    InLine,
    /// It will rejoin the line by itself.
    BackingOff(Timestamp),
    OutOfLine,
    /// It holds quota, but an admission check has not passed.
    Reserved,
    Admitted,
    Finished,
}

impl Standing {
    pub(crate) fn holds_quota(self) -> bool {
        matches!(self, Self::Reserved | Self::Admitted)
    }

    pub(crate) fn wants_quota(self) -> bool {
        matches!(self, Self::InLine | Self::BackingOff(_) | Self::OutOfLine)
    }
}

impl Cluster {
    pub(crate) fn new(
        mut inventory: Inventory,
        settings: Settings,
        namespace: Option<String>,
        now: Timestamp,
    ) -> Self {
        let tree = Tree::new(&inventory);
        let objects = std::mem::take(&mut inventory.cluster_queues).into_values().enumerate();
        let queues = objects
            .map(|(node, object)| Queue { fault: fault(&object, node, &tree, &inventory), object })
            .collect();
        let mut workloads = std::mem::take(&mut inventory.workloads);
        for (id, pending) in &inventory.pending {
            workloads.entry(id.clone()).or_insert_with(|| pending.into());
        }
        let (usage, entries, lines) = (Usage::none(&tree), Vec::new(), BTreeMap::new());
        let mut cluster = Self { now, settings, namespace, inventory, tree, usage, queues, entries, lines };
        cluster.entries = cluster.entries_of(workloads.into_values().collect());
        cluster.usage = cluster.reported_usage();
        cluster.form_lines();
        cluster
    }

    fn entries_of(&self, workloads: Vec<Workload>) -> Vec<Entry> {
        let sizes = self.sizes_of(&workloads);
        let admitted_to: HashMap<String, String> = (workloads.iter())
            .filter(|workload| !self.inventory.seen.local_queues_in(workload.metadata.namespace()))
            .filter_map(|workload| {
                Some((workload.local_queue_id(), workload.status.admission.as_ref()?.cluster_queue.clone()))
            })
            .collect();
        let entry = |(workload, size): (Workload, Size)| {
            let pool = match (&workload.status.admission, self.local_queue(&workload)) {
                (Some(admission), _) => admission.cluster_queue.clone(),
                (None, Some(local)) => local.spec.cluster_queue.clone(),
                (None, None) if self.lacks_local_queue(&workload) => NO_POOL.into(),
                (None, None) => {
                    let id = workload.local_queue_id();
                    admitted_to.get(&id).cloned().unwrap_or(id)
                }
            };
            let (standing, queue) = (self.standing(&workload, &pool), self.queue_named(&pool));
            Entry { workload, standing, pool, queue, size, ask: None, position: None, local_position: None }
        };
        let mut entries: Vec<Entry> = workloads.into_iter().zip(sizes).map(entry).collect();
        let mut known = HashMap::new();
        let asks: Vec<Option<Arc<Ask>>> = (entries.iter())
            .map(|entry| {
                let queue =
                    entry.queue.filter(|_| entry.standing.wants_quota() && !entry.size.sets.is_empty())?;
                let ask = known.entry((queue, &entry.workload.spec.pod_sets, &entry.size));
                Some(Arc::clone(
                    ask.or_insert_with(|| Arc::new(self.ask(&entry.workload, &entry.size, queue))),
                ))
            })
            .collect();
        entries.iter_mut().zip(asks).for_each(|(entry, ask)| entry.ask = ask);
        entries
    }

    /// Kueue sizes only the first of several look-alikes, so the others take its figures.
    fn sizes_of(&self, workloads: &[Workload]) -> Vec<Size> {
        fn likeness(workload: &Workload) -> impl std::hash::Hash + Eq {
            (workload.metadata.namespace(), &workload.spec.pod_sets, &workload.status.reclaimable_pods)
        }
        let tried: HashMap<_, Size> = (workloads.iter())
            .filter(|workload| workload.status.admission.is_none())
            .filter_map(|workload| Some((likeness(workload), Size::reported(workload)?)))
            .collect();
        let size = |workload| {
            Size::reported(workload)
                .or_else(|| tried.get(&likeness(workload)).cloned())
                .unwrap_or_else(|| Size::computed(workload, &self.inventory, &self.settings))
        };
        workloads.iter().map(size).collect()
    }

    pub(crate) fn standing(&self, workload: &Workload, pool: &str) -> Standing {
        let requeue_at = workload.status.requeue_state.requeue_at.filter(|at| *at > self.now);
        match () {
            // A finished workload keeps its other conditions.
            () if workload.that_is("Finished").is_some() => Standing::Finished,
            () if workload.that_is("Admitted").is_some() => Standing::Admitted,
            () if workload.that_is("QuotaReserved").is_some() => Standing::Reserved,
            () if !self.bars(workload, pool).is_empty() => Standing::OutOfLine,
            () => requeue_at.map_or(Standing::InLine, Standing::BackingOff),
        }
    }

    pub(crate) fn ask(&self, workload: &Workload, size: &Size, queue: usize) -> Ask {
        Ask::new(self, queue, size, |set, _, flavor| {
            Mismatch::between(&workload.spec.pod_sets[set].template.spec, self.inventory.flavors.get(flavor))
        })
    }

    fn reported_usage(&self) -> Usage {
        let mut usage = Usage::none(&self.tree);
        for (node, queue) in self.queues.iter().enumerate() {
            for flavor in &queue.object.status.flavors_reservation {
                for used in &flavor.resources {
                    if let Some(cell) = self.tree.cell(&flavor.name, &used.name) {
                        usage.add(&self.tree, node, cell, used.total.amount(&used.name));
                    }
                }
            }
        }
        for (_, node, entry) in self.holders() {
            if self.queues[node].object.status.flavors_reservation.is_empty() {
                self.held(entry)
                    .into_iter()
                    .for_each(|(cell, amount)| usage.add(&self.tree, node, cell, amount));
            }
        }
        usage
    }

    /// The index, the queue and the entry of each workload that holds quota.
    pub(crate) fn holders(&self) -> impl Iterator<Item = (usize, usize, &Entry)> {
        let holding = self.entries.iter().enumerate().filter(|(_, entry)| entry.standing.holds_quota());
        holding.filter_map(|(index, entry)| Some((index, entry.queue?, entry)))
    }

    pub(crate) fn held(&self, entry: &Entry) -> Charges {
        let mut charges = Charges::new();
        let cell = |(flavor, resource, amount)| Some((self.tree.cell(flavor, resource)?, amount));
        charge(&mut charges, entry.size.held().filter_map(cell));
        charges
    }

    pub(crate) fn queue_named(&self, name: &str) -> Option<usize> {
        self.queues.binary_search_by(|queue| queue.object.metadata.name.as_str().cmp(name)).ok()
    }

    pub(crate) fn local_queue(&self, workload: &Workload) -> Option<&LocalQueue> {
        self.inventory.local_queues.get(&workload.local_queue_id())
    }

    /// The LocalQueues of a namespace that take workloads.
    pub(crate) fn open_local_queues(&self, namespace: &str) -> impl Iterator<Item = &LocalQueue> {
        // '0' is the character after '/'.
        let own = self.inventory.local_queues.range(format!("{namespace}/")..format!("{namespace}0"));
        own.map(|(_, local)| local).filter(|local| !local.is_stopped())
    }

    pub(crate) fn line(&self, pool: &str) -> &[usize] {
        self.lines.get(pool).map_or(&[], Vec::as_slice)
    }

    /// Whether what a queue may borrow can be worked out. Saved files are taken at their word.
    pub(crate) fn knows_room(&self, queue: usize) -> bool {
        let seen = &self.inventory.seen;
        seen.cohorts || seen.in_files || self.tree.nodes[queue].parent.is_none()
    }

    pub(crate) fn sees_all_workloads(&self) -> bool {
        self.inventory.seen.workloads == Visibility::All
    }

    pub(crate) fn has_fair_sharing(&self) -> bool {
        self.queues.iter().any(|queue| queue.object.status.fair_sharing.is_some())
    }
}

fn fault(queue: &ClusterQueue, node: usize, tree: &Tree, inventory: &Inventory) -> Option<Reason> {
    let name = &queue.metadata.name;
    if queue.is_stopped() {
        return Some(Reason::new(
            Code::QueueStopped,
            format!("ClusterQueue {name} is stopped and admits nothing."),
        ));
    }
    let active = queue.status.conditions.iter().find(|condition| condition.r#type == "Active");
    let flavors = queue.flavors().map(|flavor| flavor.name.as_str());
    let missing: Vec<&str> = flavors.filter(|flavor| !inventory.flavors.contains_key(*flavor)).collect();
    let cause = match active {
        _ if tree.nodes[node].under_cycle => {
            format!("the parents of cohorts {} form a cycle", words::list(&Vec::from_iter(&tree.cycle), 5))
        }
        Some(active) if active.holds() => return None,
        _ if inventory.seen.flavors && !missing.is_empty() => {
            format!("ResourceFlavor {} does not exist", words::list(&missing, 5))
        }
        Some(active) if active.message.is_empty() => active.reason.clone(),
        Some(active) => {
            active.message.replace("Can't admit new workloads:", "it").trim_end_matches('.').into()
        }
        None => return None,
    };
    Some(Reason::new(Code::QueueInactive, format!("ClusterQueue {name} admits nothing: {cause}.")))
}
