//! The cohort tree with each node's exact weighted share.

use std::collections::BTreeSet;

use qlens_model::{Details, Key, Share, ShareKind};

use crate::cluster::Cluster;
use crate::objects::LocalQueue;
use crate::order::recent_usage;
use crate::quantity::{figure, in_units};
use crate::wording::Caveat;

const BORROWED: Key<Option<f64>> = Key::new("borrowed");
const LENDABLE: Key<Option<f64>> = Key::new("lendable");
const PUBLISHED: Key<Option<i64>> = Key::new("published");
const STALE: Key<bool> = Key::new("stale");

pub(super) fn all(cluster: &Cluster, notes: &mut Vec<Caveat>) -> Option<Vec<Share>> {
    cluster.inventory.seen.cluster_queues.then_some(())?;
    let unknown = (0..cluster.queues.len()).filter(|queue| !cluster.knows_quota(*queue));
    let unknown_trees: BTreeSet<usize> = unknown.map(|queue| cluster.tree.root(queue)).collect();
    let (mut shares, mut stale, mut lacks_weights) = (Vec::new(), Vec::new(), false);
    for node in cluster.tree.top_down() {
        let share = of_node(cluster, node, !unknown_trees.contains(&cluster.tree.root(node)));
        let (name, depth) = (share.name.clone(), share.depth + 1);
        if share.details.get(STALE) == Some(true) {
            stale.push(name.clone());
        }
        shares.push(share);
        if cluster.queues.get(node).is_some_and(|queue| queue.object.orders_by_usage()) {
            let feeders =
                cluster.inventory.local_queues.values().filter(|local| local.spec.cluster_queue == name);
            shares.extend(feeders.map(|local| of_local_queue(cluster, local, depth)));
            lacks_weights |= cluster.settings.resource_weights.is_none();
        }
    }
    notes.extend((!stale.is_empty()).then_some(Caveat::StaleShares(stale)));
    notes.extend((!cluster.has_fair_sharing()).then_some(Caveat::NoFairSharing));
    notes.extend(lacks_weights.then_some(Caveat::UsageNeedsWeights));
    Some(shares)
}

fn of_node(cluster: &Cluster, node: usize, knows_tree: bool) -> Share {
    let (tree, name) = (&cluster.tree, &cluster.tree.nodes[node].name);
    let (kind, status) = match cluster.queues.get(node) {
        Some(queue) => (ShareKind::ClusterQueue, Some(&queue.object.status)),
        None => (ShareKind::Cohort, cluster.inventory.cohorts.get(name).map(|cohort| &cohort.status)),
    };
    // A queue that borrows nothing has a share of 0, whatever its cohort can lend.
    let is_read = cluster.queues.get(node).is_some_and(|queue| queue.object.metadata.unreadable.is_none());
    let borrows = (0..tree.cells.len()).any(|cell| cluster.usage.borrowed(tree, node, cell) > 0);
    let mut share = cluster.usage.share(tree, node);
    share.resource = share.resource.filter(|_| knows_tree);
    let is_known = knows_tree || (is_read && !borrows);
    let value = Some(share.value()).filter(|_| is_known && !tree.nodes[node].under_cycle);
    let published =
        status.and_then(|status| status.fair_sharing.as_ref()).map(|status| status.weighted_share);
    // Kueue rounds up, and writes the largest integer for infinity, as this cast does.
    let is_stale = published.zip(value).is_some_and(|(published, value)| published != value.ceil() as i64);
    let amount = |amount| share.resource.map(|resource| in_units(resource, amount));
    let borrowing = share
        .resource
        .map(|name| format!("{} of {}", figure(name, share.borrowed), figure(name, share.lendable)));
    let shown = published.filter(|_| is_stale || !is_known).map(|published| match published {
        i64::MAX => "unbounded".into(),
        published => published.to_string(),
    });
    Share {
        name: name.clone(),
        kind,
        parent: tree.parent_name(node).map(str::to_owned),
        depth: tree.path(node).count() - 1,
        weight: Some(share.weight).filter(|_| knows_tree || status.is_some()),
        share: value.filter(|value| value.is_finite()),
        unbounded: value.is_some_and(f64::is_infinite),
        dominant_resource: share.resource.map(str::to_owned),
        details: Details::default()
            .with(BORROWED, amount(share.borrowed))
            .with(LENDABLE, amount(share.lendable))
            .with(PUBLISHED, published.filter(|published| *published != i64::MAX))
            .with(STALE, is_stale)
            .column("BORROWED", borrowing.unwrap_or_default())
            .column("PUBLISHED", shown.unwrap_or_default()),
    }
}

/// A LocalQueue's share is the weighted recent usage by which admission fair sharing sorts.
fn of_local_queue(cluster: &Cluster, local: &LocalQueue, depth: usize) -> Share {
    let usage = recent_usage(local, &cluster.settings);
    Share {
        name: local.metadata.id(),
        kind: ShareKind::LocalQueue,
        parent: Some(local.spec.cluster_queue.clone()),
        depth,
        weight: Some(local.spec.fair_sharing.weight()),
        share: Some(usage).filter(|usage| usage.is_finite() && cluster.settings.resource_weights.is_some()),
        unbounded: usage.is_infinite(),
        ..Share::default()
    }
}
