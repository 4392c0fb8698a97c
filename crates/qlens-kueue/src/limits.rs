//! The quota behind a namespace's LocalQueues, and what they can borrow.

use std::collections::BTreeSet;

use qlens_model::{Access, Error, Job, LimitRow, LimitScope, UserAmount, UserLimits};

use crate::cluster::Cluster;
use crate::quantity::{Amount, in_units};
use crate::quota::{Cell, CellName};
use crate::wording::Allowance;

/// Where a label names the owners, the queues are still those of the viewer's namespace.
pub(crate) fn of(cluster: &Cluster, jobs: &[Job], user: &str) -> Result<UserLimits, Error> {
    let namespace = if cluster.settings.owner_label.is_some() {
        cluster.namespace.as_deref().unwrap_or(user)
    } else {
        user
    };
    let (locals, seen) = (Vec::from_iter(cluster.open_local_queues(namespace)), &cluster.inventory.seen);
    match () {
        () if !seen.cluster_queues => {
            return Err(Error::Unavailable("the ClusterQueues were not read".into()));
        }
        () if !seen.local_queues_in(namespace) => {
            return Err(Error::Unavailable(format!(
                "the LocalQueues of namespace {namespace} were not read"
            )));
        }
        () if locals.is_empty() => {
            return Err(Error::Unavailable(format!("namespace {namespace} has no open LocalQueue")));
        }
        () => {}
    }
    let queues =
        BTreeSet::from_iter(locals.iter().filter_map(|local| cluster.queue_named(&local.spec.cluster_queue)));
    let cells = queues
        .into_iter()
        .flat_map(|queue| cluster.cells(queue, |_| true).into_iter().map(move |cell| (queue, cell)));
    let access = locals.iter().map(|local| Access {
        scope: LimitScope::LocalQueue,
        name: local.metadata.name.clone(),
        // Kueue gives it to a job with no queue label.
        is_default: local.metadata.name == "default",
        text: Allowance::Feeds(&local.spec.cluster_queue).to_string(),
    });
    let rows = cells.flat_map(|(queue, cell)| rows(cluster, jobs, queue, cell)).collect();
    Ok(UserLimits { rows, access: access.collect(), notes: Vec::new() })
}

fn rows(cluster: &Cluster, jobs: &[Job], queue: usize, cell: Cell) -> Vec<LimitRow> {
    let Cluster { tree, usage, .. } = cluster;
    let (CellName { flavor, resource }, quota) = (&tree.cells[cell], tree.quota(queue, cell));
    let row = |limit: &str, used: Amount, max: Amount, text: Allowance| LimitRow {
        scope: LimitScope::ClusterQueue,
        name: cluster.name(queue),
        limit: limit.into(),
        resource: Some(resource.clone()),
        flavor: Some(flavor.clone()),
        used: Some(in_units(resource, used)),
        max: in_units(resource, max),
        text: text.to_string(),
        ..LimitRow::default()
    };
    let held = cluster.holders().filter(|(_, own, _)| *own == queue).filter_map(|(index, _, info)| {
        let amounts = info.size.held().filter(|(its, name, _)| its == flavor && name == resource);
        Some((jobs[index].user.as_deref()?, in_units(resource, amounts.map(|(.., amount)| amount).sum())))
    });
    let (used, amount) = (usage.used(queue, cell), quota.nominal);
    let own = row("nominalQuota", used.min(amount), amount, Allowance::Own { flavor, resource, amount });
    let amount = quota.reach - quota.nominal;
    let borrowing = (amount > 0 && cluster.knows_quota(queue)).then(|| {
        let now = (usage.free(tree, queue, cell) - (quota.nominal - used).max(0)).max(0);
        let limit = if quota.borrowing_limit == Some(amount) { "borrowingLimit" } else { "cohort" };
        row(
            limit,
            usage.borrowed(tree, queue, cell),
            amount,
            Allowance::Borrowed { flavor, resource, amount, now },
        )
    });
    let mut rows = Vec::from_iter(
        (quota.nominal > 0 || borrowing.is_none()).then_some(own).into_iter().chain(borrowing),
    );
    rows[0].used_by = UserAmount::sums(held);
    rows
}
