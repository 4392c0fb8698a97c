//! Obstacles that come from quota and flavors.

use crate::cluster::{Cluster, WorkloadInfo};
use crate::quantity::{Amount, is_gpu};
use crate::quota::{Cell, CellName};
use crate::request::{Charges, FlavorOption, GroupRequest, QuotaRequest, charge, charged};
use crate::wording::{Misfit, Obstacle, ShortageCause};

/// What the request lacks now, or will always lack.
pub(super) fn obstacles(cluster: &Cluster, request: &QuotaRequest, info: &WorkloadInfo) -> Vec<Obstacle> {
    let mut all = Vec::new();
    if cluster.queues[request.queue].object.metadata.unreadable.is_some() {
        return all;
    }
    if !request.uncovered.is_empty() {
        // Kueue ignores a resource everywhere or nowhere, so one that another queue limits counts.
        let is_limited = |name: &String| is_gpu(name) && cluster.tree.resources.contains_key(name);
        let is_known = cluster.inventory.configuration.is_some();
        // Kueue names such a resource as soon as it meets it.
        let is_disputed = info.workload.refusal().is_some_and(|refusal| {
            refusal.message.contains("unused quota")
                && !refusal.message.contains("unavailable in ClusterQueue")
        });
        all.push(Obstacle::Uncovered {
            queue: info.pool.clone(),
            resources: request.uncovered.clone(),
            is_sure: !is_disputed
                && (is_known || info.size.is_reported || request.uncovered.iter().any(is_limited)),
        });
    }
    let kueue_agrees = info.workload.refusal().is_some_and(|refusal| {
        refusal.message.contains("insufficient quota") && !refusal.message.contains("unused quota")
    });
    all.extend(out_of_reach(cluster, request, kueue_agrees));
    if all.is_empty() && cluster.knows_quota(request.queue) {
        let mut taken = Charges::new();
        all.extend(request.parts.iter().filter_map(|part| shortage(cluster, request, part, &mut taken)));
        all.dedup();
    }
    all
}

/// Whether the amount is out of reach even if queues or Cohorts that were not read would lend more.
fn is_surely_beyond(cluster: &Cluster, queue: usize, cell: Cell, amount: Amount) -> bool {
    let quota = cluster.tree.quota(queue, cell);
    cluster.tree.nodes[queue].parent.is_none()
        || (cluster.knows_quota(queue) && !cluster.inventory.seen.in_files)
        || quota.borrowing_limit.is_some_and(|limit| amount > quota.nominal + limit)
}

/// A part that no flavor can ever serve, even with the whole cohort idle.
fn out_of_reach(cluster: &Cluster, request: &QuotaRequest, kueue_agrees: bool) -> Option<Obstacle> {
    let queue = request.queue;
    // Pod sets that have one flavor to go to must fit there together.
    let mut forced = Charges::new();
    for part in &request.parts {
        let excesses = |option| {
            let needs = request.least(part, option).map(|(cell, need)| (cell, need + charged(&forced, cell)));
            needs.filter(|(cell, need)| *need > cluster.tree.quota(queue, *cell).reach)
        };
        let viable = Vec::from_iter(part.suitable().filter(|option| excesses(*option).next().is_none()));
        if viable.is_empty() {
            let is_sure =
                |option| excesses(option).any(|(cell, need)| is_surely_beyond(cluster, queue, cell, need));
            let knows_quota = cluster.knows_quota(queue);
            if !(part.suitable().all(is_sure) || (kueue_agrees && knows_quota)) {
                return knows_quota.then(|| Obstacle::BeyondFiles(cluster.name(queue)));
            }
            let misfit = |option| unsuited(option).or_else(|| too_large(cluster, queue, excesses(option)));
            let misfits = part.options.iter().filter_map(misfit).collect();
            return Some(Obstacle::NoFlavor { queue: cluster.name(queue), misfits });
        }
        if let [only] = viable[..] {
            charge(&mut forced, request.least(part, only));
        }
    }
    None
}

fn unsuited(option: &FlavorOption) -> Option<Misfit> {
    Some(Misfit::Unsuited(option.flavor.clone(), option.mismatch.clone()?))
}

/// The first need that is above what the queue can ever get.
fn too_large(
    cluster: &Cluster,
    queue: usize,
    mut needs: impl Iterator<Item = (Cell, Amount)>,
) -> Option<Misfit> {
    let most = |cell| match cluster.tree.quota(queue, cell) {
        quota if cluster.knows_quota(queue) => quota.reach,
        quota => quota.borrowing_limit.map_or(Amount::MAX, |limit| quota.nominal + limit),
    };
    let (cell, need) = needs.find(|(cell, need)| *need > most(*cell))?;
    let CellName { flavor, resource } = cluster.tree.cells[cell].clone();
    Some(Misfit::TooLarge { flavor, resource, need, most: most(cell) })
}

/// What each flavor lacks for a part, unless one has room; that one is then added to `taken`.
fn shortage(
    cluster: &Cluster,
    request: &QuotaRequest,
    part: &GroupRequest,
    taken: &mut Charges,
) -> Option<Obstacle> {
    let queue = request.queue;
    let free = |cell| (cluster.usage.free(&cluster.tree, queue, cell) - charged(taken, cell)).max(0);
    let lacks = |option| request.least(part, option).filter(|(cell, need)| *need > free(*cell));
    if let Some(option) = part.suitable().find(|option| lacks(option).next().is_none()) {
        charge(taken, request.least(part, option));
        return None;
    }
    let short = |(cell, need): (Cell, Amount)| {
        let CellName { flavor, resource } = cluster.tree.cells[cell].clone();
        let cause = shortage_cause(cluster, queue, cell, need + charged(taken, cell)).into();
        Misfit::Short { flavor, resource, need, free: free(cell), cause }
    };
    let mut misfits = Vec::new();
    for option in &part.options {
        match unsuited(option).or_else(|| too_large(cluster, queue, lacks(option))) {
            Some(lasting) => misfits.push(lasting),
            None => misfits.extend(lacks(option).map(short)),
        }
    }
    Some(Obstacle::Shortage(misfits))
}

fn shortage_cause(cluster: &Cluster, queue: usize, cell: Cell, amount: Amount) -> ShortageCause {
    let Cluster { tree, usage, .. } = cluster;
    let uses = |node| (cluster.name(node), usage.used(node, cell), tree.quota(node, cell).subtree);
    let cohort = Some(tree.root(queue)).filter(|root| *root != queue);
    match usage.limit_against(tree, queue, cell, amount) {
        Some((node, limit)) => ShortageCause::BorrowingLimit(uses(node), limit),
        None if cohort.is_some() && usage.used(queue, cell) + amount <= tree.quota(queue, cell).nominal => {
            ShortageCause::Lent(uses(queue))
        }
        None => ShortageCause::UsedUp { queue: uses(queue), cohort: cohort.map(uses) },
    }
}
