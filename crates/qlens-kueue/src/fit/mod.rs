//! How many copies of a shape each ClusterQueue has quota for.

mod manifest;
mod request;
mod stock;

use std::collections::{BTreeMap, HashMap};

use qlens_model::words::{self, shell_word};
use qlens_model::{Code, Details, Error, Fit, Fits, Pool, Reason, Shape};

pub(crate) use manifest::shape_in;
pub(crate) use request::Request;
pub(crate) use stock::stock;

use crate::ask::{Ask, Charges, charge, charged};
use crate::cluster::{Cluster, NO_POOL};
use crate::objects::{LocalQueue, QUEUE_LABEL};
use crate::quantity::{Amount, unsigned};
use crate::quota::Cell;
use crate::scheduler::Scheduler;

pub(crate) fn fit(cluster: &Cluster, pools: &[Pool], shape: &Shape) -> Result<Fits, Error> {
    let request = Request::new(cluster, shape)?;
    let (lineup, usage) = (cluster.lineup(), cluster.settled_usage());
    let mut settled: HashMap<usize, Scheduler> = HashMap::new();
    let (mut rows, mut preempting) = (Vec::new(), Vec::new());
    for pool in pools.iter().filter(|pool| pool.name != NO_POOL && shape.concerns(&pool.name)) {
        let local = request.local_queue(&pool.name);
        let mut row = Fit {
            pool: pool.name.clone(),
            submit: local.map(submit),
            details: Details::default().field("local_queue", local.map(|local| local.metadata.name.as_str())),
            ..Fit::default()
        };
        match cluster.queue_named(&pool.name) {
            None => row.short = pool.diagnosis.clone(),
            Some(queue) => {
                let root = cluster.tree.root(queue);
                let scheduler = settled.entry(root).or_insert_with(|| {
                    let mut scheduler = Scheduler::new(cluster, root, &lineup, usage.clone());
                    scheduler.settle();
                    scheduler
                });
                row.short = count(cluster, &request, queue, scheduler, &mut row).err();
                if cluster.queues[queue].object.preempts() && row.now == Some(0) && row.exists > Some(0) {
                    preempting.push(&pool.name);
                }
            }
        }
        rows.push(row);
    }
    let mut notes = vec![
        "Kueue grants quota, which is not a promise of a node: admitted pods can still wait for one."
            .to_owned(),
    ];
    if !preempting.is_empty() {
        notes.push(format!(
            "In {} it might start by preempting others, which is not counted.",
            words::list(&preempting, 4)
        ));
    }
    notes.extend(request.notes);
    Ok(Fits { rows, notes: notes.into_iter().map(|text| qlens_model::Note::on(&[], text)).collect() })
}

/// Fills in the counts as far as they are known. The error is what is short.
fn count(
    cluster: &Cluster,
    request: &Request,
    queue: usize,
    settled: &Scheduler,
    row: &mut Fit,
) -> Result<(), Reason> {
    let tree = &cluster.tree;
    let ask = request.ask(queue)?;
    if ask.parts.is_empty() && ask.uncovered.is_empty() {
        return Err(Reason::new(Code::Unlimited, "It requests nothing that this queue limits."));
    }
    row.exists = Some(copies(&ask, |cell| tree.quota(queue, cell).reach).0);
    (row.free, row.now) = (Some(0), Some(0));
    if let Some(fault) = &cluster.queues[queue].fault {
        return Err(fault.clone());
    }
    let free;
    (free, row.nodes) = copies(&ask, |cell| cluster.usage.free(tree, queue, cell));
    row.free = Some(free);
    if free == 0 {
        let partly = || {
            Reason::new(
                Code::PartialAdmission,
                "Only some of its pods fit now; Kueue would start it with fewer.",
            )
        };
        let short = cluster.room_obstacles(&ask, None).into_iter().next().map_or_else(partly, |it| it.reason);
        if short.code == Code::BeyondFiles {
            (row.exists, row.free, row.now) = (None, None, None);
        }
        // Quota is beside the point in a queue that the namespace cannot use.
        return Err(request.submitted_to(queue).err().filter(|_| row.exists != Some(0)).unwrap_or(short));
    }
    let workload = request.submitted_to(queue)?;
    if !cluster.sees_all_workloads() {
        row.now = None;
        return Err(Reason::new(Code::Unknown, "The workloads that would be ahead of it are hidden."));
    }
    if let Some(head) =
        settled.strict_head(queue).filter(|head| head.rank < cluster.rank(&workload, Some(queue)))
    {
        let head = cluster.entries[head.id].workload.known_name();
        return Err(Reason::new(
            Code::StrictOrder,
            format!("{} admits strictly in order, and {head} does not fit yet.", row.pool),
        ));
    }
    let usage = settled.usage_against(queue);
    row.now = Some(copies(&ask, |cell| usage.free(tree, queue, cell)).0.min(free));
    if row.now < row.free {
        return Err(Reason::new(
            Code::QueueAhead,
            "Workloads that already wait take or claim some of the free quota.",
        ));
    }
    Ok(())
}

/// How many copies fit into `room`, in all and on each flavor, filling flavors in the queue's order.
fn copies(ask: &Ask, room: impl Fn(Cell) -> Amount) -> (u64, BTreeMap<String, u64>) {
    let (mut total, mut by_flavor, mut taken) = (0, BTreeMap::new(), Charges::new());
    while ask.uncovered.is_empty() {
        let left = |cell| room(cell) - charged(&taken, cell);
        let (mut one, mut flavors) = (Charges::new(), Vec::new());
        for part in &ask.parts {
            let has_room = |choice: &_| {
                ask.needs(part, choice, 0).all(|(cell, need)| need + charged(&one, cell) <= left(cell))
            };
            let Some(choice) = part.suitable().find(|choice| has_room(*choice)) else {
                return (total, by_flavor);
            };
            charge(&mut one, ask.needs(part, choice, 0));
            flavors.push(&choice.flavor);
        }
        let Some(times) = one.iter().map(|(cell, need)| left(*cell) / need).min() else { break };
        charge(&mut taken, one.iter().map(|(cell, need)| (*cell, need * times)));
        total = unsigned(Amount::from(total) + times);
        flavors.sort();
        flavors.dedup();
        for flavor in flavors {
            let count: &mut u64 = by_flavor.entry(flavor.clone()).or_default();
            *count = count.saturating_add(unsigned(times));
        }
    }
    (total, by_flavor)
}

fn submit(local: &LocalQueue) -> String {
    let label = shell_word(&format!("{QUEUE_LABEL}={}", local.metadata.name));
    let namespace = shell_word(local.metadata.namespace());
    format!(
        "kubectl label --local -f job.yaml --overwrite -o yaml {label} | kubectl create -n {namespace} -f -"
    )
}
