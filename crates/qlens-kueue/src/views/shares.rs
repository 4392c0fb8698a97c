//! The cohort tree with each node's exact weighted share.

use qlens_model::{Details, Note, Share, ShareKind, Topic, words};

use crate::cluster::Cluster;
use crate::objects::LocalQueue;
use crate::quantity::{figure, in_units};

pub(super) fn all(cluster: &Cluster, notes: &mut Vec<Note>) -> Option<Vec<Share>> {
    if !cluster.inventory.seen.cluster_queues
        || !(0..cluster.queues.len()).all(|queue| cluster.knows_room(queue))
    {
        return None;
    }
    let (mut shares, mut stale, mut lacks_weights) = (Vec::new(), Vec::new(), false);
    for node in cluster.tree.top_down() {
        let share = of_node(cluster, node);
        let (name, depth) = (share.name.clone(), share.depth + 1);
        if share.details.get(qlens_model::Key::<bool>::new("stale")) == Some(true) {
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
    let mut note = |text: String| notes.push(Note::on(&[Topic::Shares], text));
    if !stale.is_empty() {
        note(format!("The share that Kueue publishes is out of date for {}.", words::list(&stale, 5)));
    }
    if !cluster.has_fair_sharing() {
        note(
            "Fair sharing is off in this cluster, so the shares of queues and cohorts decide nothing.".into(),
        );
    }
    if lacks_weights {
        note("A LocalQueue's usage needs Kueue's resourceWeights: copy them to this source's resource_weights.".into());
    }
    Some(shares)
}

fn of_node(cluster: &Cluster, node: usize) -> Share {
    let (tree, name) = (&cluster.tree, &cluster.tree.nodes[node].name);
    let (kind, status) = match cluster.queues.get(node) {
        Some(queue) => (ShareKind::ClusterQueue, Some(&queue.object.status)),
        None => (ShareKind::Cohort, cluster.inventory.cohorts.get(name).map(|cohort| &cohort.status)),
    };
    let share = cluster.usage.share(tree, node);
    let value = Some(share.value()).filter(|_| !tree.nodes[node].under_cycle);
    let published =
        status.and_then(|status| status.fair_sharing.as_ref()).map(|status| status.weighted_share);
    // Kueue rounds up, and writes the largest integer for infinity, as this cast does.
    let is_stale = published.zip(value).is_some_and(|(published, value)| published != value.ceil() as i64);
    let amount = |amount| share.resource.map(|resource| in_units(resource, amount));
    let borrowing = share
        .resource
        .map(|name| format!("{} of {}", figure(name, share.borrowed), figure(name, share.lendable)));
    let shown = published.filter(|_| is_stale).map(|published| match published {
        i64::MAX => "unbounded".into(),
        published => published.to_string(),
    });
    Share {
        name: name.clone(),
        kind,
        parent: tree.parent_name(node).map(str::to_owned),
        depth: tree.path(node).count() - 1,
        weight: Some(share.weight),
        share: value.filter(|value| value.is_finite()),
        unbounded: value.is_some_and(f64::is_infinite),
        dominant_resource: share.resource.map(str::to_owned),
        details: Details::default()
            .field("borrowed", amount(share.borrowed))
            .field("lendable", amount(share.lendable))
            .field("published", published.filter(|published| *published != i64::MAX))
            .field("stale", is_stale)
            .column("BORROWED", borrowing.unwrap_or_default())
            .column("PUBLISHED", shown.unwrap_or_default()),
    }
}

/// A LocalQueue's share is the weighted recent usage by which admission fair sharing sorts.
fn of_local_queue(cluster: &Cluster, local: &LocalQueue, depth: usize) -> Share {
    let usage = cluster.recent_usage(local);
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
