//! ClusterQueues as pools.

use std::collections::{BTreeMap, BTreeSet};

use qlens_model::{Capacity, Code, Details, Job, Key, OtherPools, Pool, PoolPart, Reason, Unit};
use serde_json::{Map, Value, json};

use super::nodes::{self, FlavorFigures, LargestDomain, NodeFigures};
use crate::cluster::{Cluster, NO_POOL};
use crate::idle;
use crate::quantity::{Amount, CPU, in_units, is_gpu, is_slice, unsigned};
use crate::quota::{Cell, CellName};
use crate::wording::Diagnosis;

const BORROWED: Key<u64> = Key::new("borrowed");
const BORROWABLE: Key<Option<u64>> = Key::new("borrowable");
const RESOURCES: Key<Map<String, Value>> = Key::new("resources");
const NODES: Key<Value> = Key::new("nodes");
const COHORT: Key<Option<&str>> = Key::new("cohort");
const STRATEGY: Key<&str> = Key::new("strategy");

pub(super) fn all(cluster: &Cluster, jobs: &[Job]) -> Vec<Pool> {
    let on_nodes = nodes::by_flavor(cluster);
    let mut pools: Vec<Pool> =
        (0..cluster.queues.len()).map(|queue| pool(cluster, &on_nodes, queue, jobs)).collect();
    pools.iter_mut().enumerate().for_each(|(queue, pool)| idle::add_to(pool, cluster, queue, jobs));
    mark_overlaps(cluster, &mut pools);
    let mut unread: BTreeMap<&str, bool> = BTreeMap::new();
    for local in cluster.inventory.local_queues.values() {
        unread.entry(&local.spec.cluster_queue).or_default();
    }
    for (info, job) in cluster.workloads.iter().zip(jobs) {
        *unread.entry(&info.pool).or_default() |= job.gpus > Some(0);
    }
    let seen = &cluster.inventory.seen;
    for (name, has_gpus) in unread.into_iter().filter(|(name, _)| cluster.queue_named(name).is_none()) {
        let diagnosis = match name {
            NO_POOL => Diagnosis::NoLocalQueue,
            _ if seen.cluster_queues && !seen.in_files && !name.contains('/') => {
                Diagnosis::NoClusterQueue(name.into())
            }
            _ => Diagnosis::Unread,
        };
        let unit = if has_gpus { Unit::Gpu } else { Unit::Cpu };
        pools.push(Pool { name: name.into(), unit, diagnosis: Some(diagnosis.into()), ..Pool::default() });
    }
    pools
}

/// Queues overlap where one can borrow what the other shows as free: in one cohort tree, on the nodes of one flavor.
fn mark_overlaps(cluster: &Cluster, pools: &mut [Pool]) {
    let mut alike: BTreeMap<(usize, Vec<Cell>), Vec<usize>> = BTreeMap::new();
    for queue in 0..pools.len() {
        alike.entry((cluster.tree.root(queue), cluster.unit_cells(queue))).or_default().push(queue);
    }
    for ((root, cells), queues) in &alike {
        let tree = alike.range((*root, Vec::new())..(root + 1, Vec::new()));
        let sharing = tree.filter(|((_, theirs), _)| theirs.iter().any(|cell| cells.contains(cell)));
        let sharing = BTreeSet::from_iter(sharing.flat_map(|(_, queues)| queues));
        let all: OtherPools = sharing.into_iter().map(|queue| cluster.name(*queue)).collect();
        queues.iter().for_each(|queue| pools[*queue].overlaps = all.without(&pools[*queue].name));
    }
}

/// Sums over some cells of one queue, in whole GPUs or CPUs.
struct QuotaSum<'a> {
    cluster: &'a Cluster,
    on_nodes: &'a FlavorFigures<'a>,
    queue: usize,
    cells: &'a [Cell],
}

impl QuotaSum<'_> {
    fn sum(&self, amount: impl Fn(Cell) -> Amount) -> f64 {
        let resource = self.cells.first().map_or("", |cell| &self.cluster.tree.cells[*cell].resource);
        in_units(resource, self.cells.iter().map(|cell| amount(*cell)).sum())
    }

    /// `None` where the quota that the queue can reach is unknown.
    fn room(&self, part: impl Fn(Cell, Amount) -> Amount) -> Option<f64> {
        let Cluster { usage, tree, queues, .. } = self.cluster;
        let free =
            |cell| if queues[self.queue].fault.is_some() { 0 } else { usage.free(tree, self.queue, cell) };
        self.cluster.knows_quota(self.queue).then(|| self.sum(|cell| part(cell, free(cell))))
    }

    /// What the nodes of a cell's flavor have, if they are known and the cell counts GPUs or CPUs.
    fn figures(&self, cell: Cell) -> Option<&NodeFigures> {
        let CellName { flavor, resource } = &self.cluster.tree.cells[cell];
        self.on_nodes
            .get(&(flavor.as_str(), is_gpu(resource)))
            .filter(|_| is_gpu(resource) || resource == CPU)
    }

    /// An amount of quota, or what the nodes have if that is less and Kueue admits only what it can place.
    fn within_nodes(&self, cell: Cell, amount: Amount, figure: fn(&NodeFigures) -> u64) -> Amount {
        let CellName { flavor, resource } = &self.cluster.tree.cells[cell];
        let is_placed = self.cluster.places_pods(self.queue, flavor);
        let most = self.figures(cell).filter(|_| is_placed).map(|figures| Amount::from(figure(figures)));
        most.map_or(amount, |most| amount.min(most * if resource == CPU { 1000 } else { 1 }))
    }

    /// The nodes' own room, and the most of it in one domain of each level.
    fn with_nodes(&self, details: Details) -> Details {
        let all: Option<Vec<&NodeFigures>> = self.cells.iter().map(|cell| self.figures(*cell)).collect();
        let Some(all) = all.filter(|all| !all.is_empty()) else { return details };
        let details = details.column("ON NODES", all.iter().map(|one| one.usable).sum::<u64>().to_string());
        let [only] = all[..] else { return details };
        let largest = only.largest.iter().rev().map(|LargestDomain { level, usable }| {
            format!(
                "{usable}/{}",
                level.rsplit(['/', '-', '.']).next().unwrap_or(level).replace("hostname", "node")
            )
        });
        details.column("LARGEST", Vec::from_iter(largest).join(" "))
    }

    fn nominal(&self) -> f64 {
        self.sum(|cell| self.cluster.tree.quota(self.queue, cell).nominal)
    }

    fn used(&self) -> f64 {
        self.sum(|cell| self.cluster.usage.used(self.queue, cell))
    }

    fn borrowed(&self) -> f64 {
        self.sum(|cell| self.cluster.usage.borrowed(&self.cluster.tree, self.queue, cell))
    }

    fn unused(&self, cell: Cell) -> Amount {
        (self.cluster.tree.quota(self.queue, cell).nominal - self.cluster.usage.used(self.queue, cell)).max(0)
    }

    fn borrowable(&self) -> Option<f64> {
        self.room(|cell, free| (free - self.unused(cell)).max(0))
    }

    fn capacity(&self) -> Capacity {
        if self.cells.is_empty() {
            return Capacity::default();
        }
        let (total, tree) = (self.nominal() as u64, &self.cluster.tree);
        let online = self.sum(|cell| {
            self.within_nodes(cell, tree.quota(self.queue, cell).nominal, |nodes| nodes.in_service)
        });
        Capacity {
            total: Some(total),
            online: Some(if self.cluster.queues[self.queue].fault.is_some() { 0 } else { online as u64 }),
            busy: Some(self.used().ceil() as u64),
            free: self
                .room(|cell, free| self.within_nodes(cell, free, |nodes| nodes.usable))
                .map(|free| free as u64),
        }
    }

    fn details(&self) -> Details {
        let (borrowed, borrowable) =
            (self.borrowed().ceil() as u64, self.borrowable().map(|amount| amount as u64));
        let details =
            self.with_nodes(Details::default().with(BORROWED, borrowed).with(BORROWABLE, borrowable));
        match self.cluster.tree.nodes[self.queue].parent {
            Some(_) => details.column("BORROWED", borrowed.to_string()),
            None => details,
        }
    }
}

fn pool(cluster: &Cluster, on_nodes: &FlavorFigures, queue: usize, jobs: &[Job]) -> Pool {
    let (tree, object) = (&cluster.tree, &cluster.queues[queue].object);
    let (cells, slices) = (cluster.unit_cells(queue), cluster.cells(queue, is_slice));
    let whole = QuotaSum { cluster, on_nodes, queue, cells: &cells };
    let parts = cells.chunk_by(|a, b| tree.cells[*a].flavor == tree.cells[*b].flavor).map(|cells| {
        let (sums, name) = (QuotaSum { cells, ..whole }, tree.cells[cells[0]].flavor.clone());
        let details = sums
            .details()
            .with(RESOURCES, resources(&whole, &name))
            .with(NODES, json!(sums.figures(cells[0])));
        PoolPart { name, capacity: sums.capacity(), wanted: None, details }
    });
    Pool {
        name: object.metadata.name.clone(),
        unit: cluster.unit(queue),
        capacity: whole.capacity(),
        slices: (!slices.is_empty()).then(|| QuotaSum { cells: &slices, ..whole }.capacity()),
        parts: parts.collect(),
        idle: None,
        overlaps: OtherPools::default(),
        diagnosis: diagnosis(&whole, jobs).map(Reason::from),
        details: (whole.details())
            .with(COHORT, object.spec.cohort_name.as_deref())
            .with(STRATEGY, if object.is_strict() { "StrictFIFO" } else { "BestEffortFIFO" }),
    }
}

/// Every resource of one flavor, in cores, bytes or units.
fn resources(whole: &QuotaSum, flavor: &str) -> Map<String, Value> {
    let QuotaSum { cluster, queue, .. } = *whole;
    let cells =
        cluster.cells(queue, |_| true).into_iter().filter(|cell| cluster.tree.cells[*cell].flavor == flavor);
    let figures = |cell: Cell| {
        let (sums, resource) = (QuotaSum { cells: &[cell], ..*whole }, &cluster.tree.cells[cell].resource);
        let quota = cluster.tree.quota(queue, cell);
        let limit = |limit: Option<Amount>| limit.map(|limit| in_units(resource, limit));
        let figures = json!({
            "quota": sums.nominal(), "used": sums.used(), "borrowed": sums.borrowed(),
            "free": sums.room(|_, free| free), "borrowable": sums.borrowable(),
            "borrowing_limit": limit(quota.borrowing_limit), "lending_limit": limit(quota.lending_limit),
        });
        (resource.clone(), figures)
    };
    cells.map(figures).collect()
}

fn diagnosis(sums: &QuotaSum, jobs: &[Job]) -> Option<Diagnosis> {
    let QuotaSum { cluster, queue, .. } = *sums;
    if let Some(fault) = &cluster.queues[queue].fault {
        return Some(Diagnosis::Down(fault.clone()));
    }
    if cluster.queues[queue].object.metadata.unreadable.is_some() {
        return Some(Diagnosis::Unread);
    }
    let line = cluster.pending_in(&cluster.tree.nodes[queue].name);
    if line.is_empty() && cluster.inventory.is_controller_silent {
        return Some(Diagnosis::ControllerSilent);
    }
    let (free, unit, borrows_all) = (sums.capacity().free?, cluster.unit(queue), sums.nominal() == 0.0);
    let Some(head) = line.first().map(|head| &jobs[*head]) else {
        return borrows_all.then_some(Diagnosis::OnlyBorrows(free, unit));
    };
    let any_waits_for =
        |code| line.iter().filter_map(|job| jobs[*job].reason.as_ref()).any(|reason| reason.code == code);
    let lent = unsigned(sums.room(|cell, free| (sums.unused(cell) - free).max(0))? as Amount);
    match free {
        0 if lent > 0 => Some(Diagnosis::Lent(lent, unit)),
        0 => borrows_all.then_some(Diagnosis::NothingToBorrow),
        _ if any_waits_for(Code::Admissible) => None,
        _ if any_waits_for(Code::StrictOrder) => {
            Some(Diagnosis::HeadBlocks { free, unit, head: head.label.clone() })
        }
        _ => Some(Diagnosis::Fragmented(free, unit)),
    }
}
