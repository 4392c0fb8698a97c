//! What a queue's pending workloads want of each flavor, and why its unused quota is unused.

use std::collections::BTreeMap;

use qlens_model::{Code, IdleCause, IdleTally, Job, Pool, PoolPart, Unit, Visibility};

use crate::cluster::Cluster;
use crate::quantity::{Amount, CPU, is_gpu};

/// A pending workload that asks for GPUs.
struct GpuRequest<'a> {
    job: &'a Job,
    gpus: u64,
    /// Those that could give them.
    flavors: Vec<&'a str>,
}

fn requests<'a>(cluster: &'a Cluster, queue: usize, jobs: &'a [Job]) -> Vec<GpuRequest<'a>> {
    let groups = &cluster.queues[queue].object.spec.resource_groups;
    let request = |index: &usize| {
        let parts = cluster.workloads[*index].request.as_ref()?.parts.iter();
        let parts = parts.filter(|part| groups[part.group].covered_resources.iter().any(|name| is_gpu(name)));
        let options = parts.flat_map(|part| &part.options).filter(|option| option.mismatch.is_none());
        let mut flavors = Vec::from_iter(options.map(|option| option.flavor.as_str()));
        flavors.dedup();
        Some(GpuRequest { job: &jobs[*index], gpus: jobs[*index].gpus.filter(|gpus| *gpus > 0)?, flavors })
    };
    cluster.pending_in(&cluster.tree.nodes[queue].name).iter().filter_map(request).collect()
}

/// Fills in the pool's idle GPUs, which are each flavor's nominal quota less its use, and what is wanted of its parts.
pub(crate) fn add_to(pool: &mut Pool, cluster: &Cluster, queue: usize, jobs: &[Job]) {
    if pool.unit != Unit::Gpu {
        return;
    }
    let requests =
        (cluster.inventory.seen.workloads == Visibility::All).then(|| requests(cluster, queue, jobs));
    let mut wanted: BTreeMap<&str, u64> = BTreeMap::new();
    for request in requests.iter().flatten().filter(|request| request.flavors.len() == 1) {
        let sum = wanted.entry(request.flavors[0]).or_default();
        *sum = sum.saturating_add(request.gpus);
    }
    let mut tally = IdleTally::default();
    for part in &mut pool.parts {
        part.wanted = requests.as_ref().map(|_| wanted.get(&*part.name).copied().unwrap_or(0));
        let [total, online, busy] =
            [part.capacity.total, part.capacity.online, part.capacity.busy].map(|count| count.unwrap_or(0));
        let (idle, in_service) = (total.saturating_sub(busy), online.saturating_sub(busy));
        let outage = match cluster.queues[queue].fault {
            Some(_) => "the ClusterQueue is stopped or inactive",
            None => "its nodes are missing, cordoned or not ready",
        };
        tally.add(IdleCause::OutOfService, &part.name, outage, idle - in_service);
        let cells = cluster
            .unit_cells(queue)
            .into_iter()
            .filter(|cell| cluster.tree.cells[*cell].flavor == part.name);
        let reachable: Amount = cells.map(|cell| cluster.usage.free(&cluster.tree, queue, cell)).sum();
        let unlent = in_service.min(reachable.try_into().unwrap_or(0));
        tally.add(IdleCause::Lent, &part.name, "", in_service - unlent);
        let (cause, culprit) = match &requests {
            Some(requests) => cause(cluster, queue, jobs, part, requests),
            None => (IdleCause::Unknown, None),
        };
        tally.add(cause, &part.name, culprit.map_or("", |job| &job.label), unlent);
    }
    pool.idle = cluster.knows_quota(queue).then(|| tally.into_rows());
}

fn cause<'a>(
    cluster: &Cluster,
    queue: usize,
    jobs: &'a [Job],
    part: &PoolPart,
    requests: &[GpuRequest<'a>],
) -> (IdleCause, Option<&'a Job>) {
    let mut wanters = requests.iter().filter(|request| request.flavors.contains(&&*part.name)).peekable();
    if wanters.peek().is_none() {
        return (if requests.is_empty() { IdleCause::NoDemand } else { IdleCause::UnwantedModel }, None);
    }
    let mut fitting = wanters.filter(|request| Some(request.gpus) <= part.capacity.free);
    let by_reason = |request: &GpuRequest<'a>| match request.job.reason.as_ref()?.code {
        Code::Admissible | Code::Preempting => Some((IdleCause::Planned, Some(request.job))),
        Code::StrictOrder => Some((
            IdleCause::Planned,
            cluster.pending_in(&cluster.tree.nodes[queue].name).first().map(|head| &jobs[*head]),
        )),
        // The GPUs would do, so another resource is short.
        Code::Quota | Code::QuotaLent | Code::BorrowingLimit => {
            let holders = cluster.holders().filter(|(_, own, _)| *own == queue);
            let largest = holders.max_by_key(|(.., info)| info.size.total(|name| name == CPU));
            Some((IdleCause::Stranded, largest.map(|(index, ..)| &jobs[index])))
        }
        _ => None,
    };
    fitting.find_map(by_reason).unwrap_or((IdleCause::Fragmented, None))
}
