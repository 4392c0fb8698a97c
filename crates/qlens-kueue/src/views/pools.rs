//! ClusterQueues as pools.

use std::collections::{BTreeMap, BTreeSet};

use qlens_model::{Capacity, Code, Details, Job, Pool, PoolPart, Reason, Unit, words};
use serde_json::{Map, Value, json};

use crate::cluster::{Cluster, NO_POOL};
use crate::quantity::{Amount, in_units, is_slice, unsigned};
use crate::quota::Cell;

pub(super) fn all(cluster: &Cluster, jobs: &[Job]) -> Vec<Pool> {
    let mut pools: Vec<Pool> = (0..cluster.queues.len()).map(|queue| pool(cluster, queue, jobs)).collect();
    let mut unread: BTreeMap<&str, bool> = BTreeMap::new();
    for local in cluster.inventory.local_queues.values() {
        unread.entry(&local.spec.cluster_queue).or_default();
    }
    for (entry, job) in cluster.entries.iter().zip(jobs) {
        *unread.entry(&entry.pool).or_default() |= job.gpus > Some(0);
    }
    let seen = &cluster.inventory.seen;
    for (name, has_gpus) in unread.into_iter().filter(|(name, _)| cluster.queue_named(name).is_none()) {
        let diagnosis = match name {
            NO_POOL => Reason::new(Code::Missing, "These workloads name a LocalQueue that does not exist."),
            _ if seen.cluster_queues && !seen.in_files && !name.contains('/') => {
                Reason::new(Code::Missing, format!("ClusterQueue {name} does not exist."))
            }
            _ => Reason::new(Code::Unknown, "Its ClusterQueue was not read, so its quota is unknown."),
        };
        let unit = if has_gpus { Unit::Gpu } else { Unit::Cpu };
        pools.push(Pool { name: name.into(), unit, diagnosis: Some(diagnosis), ..Pool::default() });
    }
    pools
}

/// Sums over some cells of one queue, in whole GPUs or CPUs.
struct Tally<'a> {
    cluster: &'a Cluster,
    queue: usize,
    cells: &'a [Cell],
}

impl Tally<'_> {
    fn sum(&self, amount: impl Fn(Cell) -> Amount) -> f64 {
        let resource = self.cells.first().map_or("", |cell| &self.cluster.tree.cells[*cell].resource);
        in_units(resource, self.cells.iter().map(|cell| amount(*cell)).sum())
    }

    /// `None` where the cohort was not read.
    fn room(&self, part: impl Fn(Cell, Amount) -> Amount) -> Option<f64> {
        let Cluster { usage, tree, queues, .. } = self.cluster;
        let free =
            |cell| if queues[self.queue].fault.is_some() { 0 } else { usage.free(tree, self.queue, cell) };
        self.cluster.knows_room(self.queue).then(|| self.sum(|cell| part(cell, free(cell))))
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
        let total = self.nominal() as u64;
        Capacity {
            total: Some(total),
            online: Some(if self.cluster.queues[self.queue].fault.is_some() { 0 } else { total }),
            busy: Some(self.used().ceil() as u64),
            free: self.room(|_, free| free).map(|free| free as u64),
        }
    }

    fn details(&self) -> Details {
        let (borrowed, borrowable) =
            (self.borrowed().ceil() as u64, self.borrowable().map(|amount| amount as u64));
        let details = Details::default().field("borrowed", borrowed).field("borrowable", borrowable);
        match self.cluster.tree.nodes[self.queue].parent {
            Some(_) => details.column("BORROWED", borrowed.to_string()),
            None => details,
        }
    }
}

fn pool(cluster: &Cluster, queue: usize, jobs: &[Job]) -> Pool {
    let (tree, object) = (&cluster.tree, &cluster.queues[queue].object);
    let (cells, slices) = (cluster.unit_cells(queue), cluster.cells(queue, is_slice));
    let whole = Tally { cluster, queue, cells: &cells };
    let parts = cells.chunk_by(|a, b| tree.cells[*a].flavor == tree.cells[*b].flavor).map(|cells| {
        let (tally, name) = (Tally { cluster, queue, cells }, tree.cells[cells[0]].flavor.clone());
        let details = tally.details().field("resources", resources(cluster, queue, &name));
        PoolPart { name, capacity: tally.capacity(), details }
    });
    let root = tree.root(queue);
    let neighbours = (0..cluster.queues.len()).filter(|other| *other != queue && tree.root(*other) == root);
    Pool {
        name: object.metadata.name.clone(),
        unit: cluster.unit(queue),
        capacity: whole.capacity(),
        slices: (!slices.is_empty()).then(|| Tally { cluster, queue, cells: &slices }.capacity()),
        parts: parts.collect(),
        overlaps: neighbours.map(|other| tree.nodes[other].name.clone()).collect(),
        diagnosis: diagnosis(&whole, jobs),
        details: (whole.details())
            .field("cohort", object.spec.cohort_name.as_deref())
            .field("strategy", if object.is_strict() { "StrictFIFO" } else { "BestEffortFIFO" }),
    }
}

/// Every resource of one flavor, in cores, bytes or units.
fn resources(cluster: &Cluster, queue: usize, flavor: &str) -> Map<String, Value> {
    let cells =
        cluster.cells(queue, |_| true).into_iter().filter(|cell| cluster.tree.cells[*cell].flavor == flavor);
    let figures = |cell: Cell| {
        let (tally, resource) =
            (Tally { cluster, queue, cells: &[cell] }, &cluster.tree.cells[cell].resource);
        let quota = cluster.tree.quota(queue, cell);
        let limit = |limit: Option<Amount>| limit.map(|limit| in_units(resource, limit));
        let figures = json!({
            "quota": tally.nominal(), "used": tally.used(), "borrowed": tally.borrowed(),
            "free": tally.room(|_, free| free), "borrowable": tally.borrowable(),
            "borrowing_limit": limit(quota.borrowing_limit), "lending_limit": limit(quota.lending_limit),
        });
        (resource.clone(), figures)
    };
    cells.map(figures).collect()
}

/// What the counts alone would get wrong.
fn diagnosis(tally: &Tally, jobs: &[Job]) -> Option<Reason> {
    let Tally { cluster, queue, .. } = *tally;
    if let Some(fault) = &cluster.queues[queue].fault {
        return Some(Reason::new(Code::Down, &fault.text));
    }
    let line = cluster.line(&cluster.tree.nodes[queue].name);
    let (free, noun) = (tally.capacity().free?, cluster.unit(queue).noun());
    let borrows_all = tally.nominal() == 0.0;
    let Some(head) = line.first().map(|head| &jobs[*head]) else {
        let text = format!("It has no quota of its own, and can borrow {}.", words::count(free, noun));
        return borrows_all.then(|| Reason::new(Code::Healthy, text));
    };
    let codes: BTreeSet<&str> =
        line.iter().filter_map(|job| Some(jobs[*job].reason.as_ref()?.code.as_ref())).collect();
    let lent = unsigned(tally.room(|cell, free| (tally.unused(cell) - free).max(0))? as Amount);
    let room = words::count(free, noun);
    let (code, text) = match free {
        0 if lent > 0 => (
            "busy_elsewhere",
            format!("Other queues have borrowed {} of its quota.", words::count(lent, noun)),
        ),
        0 if borrows_all => {
            ("saturated", "It has no quota of its own, and nothing is left to borrow.".into())
        }
        0 => return None,
        _ if codes.contains("admissible") => return None,
        _ if codes.contains("strict_order") => (
            "head_blocks",
            format!("It has room for {room}, but admits in order and {} does not fit.", head.label),
        ),
        _ => ("fragmented", format!("It has room for {room}, but no waiting workload can use that.")),
    };
    Some(Reason::new(code, text))
}
