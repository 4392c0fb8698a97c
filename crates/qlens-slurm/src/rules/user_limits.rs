//! Every limit that binds one user, under any account, QOS and partition that they may use.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use jiff::SignedDuration;
use qlens_model::{Access, Error, LimitRow, LimitScope, Shape, UserAmount, UserLimits, words};

use super::submitter::Submitter;
use super::{budget, limits, preemption};
use crate::cluster::{Association, Cluster, Job, Partition};
use crate::limit::{Holder, Limit, Scope};
use crate::wording::{Caveat, QosTerms, allowance, setting};

pub(super) fn of(cluster: &Cluster, user: &str) -> Result<UserLimits, Error> {
    let own =
        Vec::from_iter(cluster.accounting.iter().flat_map(|accounting| accounting.associations_of(user)));
    if cluster.accounting.is_none() && cluster.enforces_limits() {
        return Err(Error::Unavailable("the limits of accounts and QOS were not read".into()));
    }
    if own.is_empty() && cluster.config.as_ref().is_some_and(|config| config.requires_association) {
        return Err(Error::Unavailable(format!("no account of user {user:?} is listed")));
    }
    let shape = Shape { user: Some(user.into()), ..Shape::default() };
    let (mut found, mut seen) = (UserLimits::default(), HashSet::default());
    let (mut partition_rows, mut qos_terms) = (Vec::new(), BTreeMap::new());
    for partition in &cluster.partitions {
        let default = Submitter::new(cluster, partition, &shape);
        let choices = own.iter().flat_map(|association| submitters(cluster, association, default));
        let choices = choices.chain(own.is_empty().then_some(default));
        let allowed =
            Vec::from_iter(choices.filter(|submitter| submitter.refusal(cluster, partition).is_none()));
        for submitter in &allowed {
            let binding = limits::as_set(cluster, partition, *submitter).into_iter();
            found
                .rows
                .extend(binding.filter(|limit| seen.insert(limit.clone())).map(|limit| row(cluster, &limit)));
            if let Some(qos) = submitter.qos {
                qos_terms.entry(qos).or_insert_with(|| qos_access(cluster, partition, qos, default));
            }
        }
        partition_rows.extend(of_partition(partition).filter(|_| !allowed.is_empty()));
    }
    found
        .rows
        .sort_by_cached_key(|row| (row.per_job, row.scope as u8, row.name.clone(), row.account.clone()));
    found.rows.extend(partition_rows);
    found.access = account_access(&own).chain(qos_terms.into_values()).collect();
    found.notes.extend((!cluster.enforces_limits()).then(|| Caveat::LimitsNotEnforced.into()));
    Ok(found)
}

/// Where an association's QOS were not read, it is taken to have only the default.
fn submitters<'a>(
    cluster: &'a Cluster,
    association: &'a Association,
    default: Submitter<'a>,
) -> impl Iterator<Item = Submitter<'a>> {
    let granted =
        association.qos.iter().map(|qos| Some(qos.as_str())).filter(|qos| cluster.qos(*qos).is_some());
    let all = granted.chain(association.qos.is_empty().then_some(default.qos));
    all.map(move |qos| Submitter { account: Some(&association.account), qos, ..default })
}

fn row(cluster: &Cluster, limit: &Limit) -> LimitRow {
    let (scope, name, account) = match limit.holder.clone() {
        Holder { qos: Some(qos), account, .. } => (LimitScope::Qos, qos, account),
        Holder { user: Some(user), account, .. } => (LimitScope::User, user, account),
        Holder { account, .. } => (LimitScope::Account, account.unwrap_or_default(), None),
    };
    // What the running jobs have still to run says nothing of who has spent a budget.
    let jobs =
        cluster.jobs.iter().filter(|_| limit.is_shared() && !limit.is_budget() && limit.scope != Scope::User);
    let held =
        jobs.filter_map(|job| Some((job.user.as_deref()?, limits::held_by(cluster, limit, job) as f64)));
    let left = budget::runs_out_at_present_rate(cluster, limit);
    LimitRow {
        scope,
        name,
        account,
        limit: setting(limit).into(),
        resource: limit.tres().map(Into::into),
        flavor: None,
        used: limit.is_shared().then(|| limits::used(cluster, limit)).flatten().map(|used| used as f64),
        max: limit.amount as f64,
        per_job: !limit.is_shared(),
        exhausted_at: left.and_then(|left| cluster.now.checked_add(SignedDuration::from_secs(left)).ok()),
        used_by: UserAmount::sums(held),
        text: allowance(limit),
    }
}

fn of_partition(partition: &Partition) -> impl Iterator<Item = LimitRow> {
    let time = partition.max_time.filter(|time| *time != SignedDuration::MAX);
    let limits = [
        time.map(|time| ("MaxTime", None, time.as_mins().unsigned_abs(), words::duration(time))),
        partition.max_nodes.map(|nodes| ("MaxNodes", Some("node"), nodes, words::count(nodes, "node"))),
    ];
    limits.into_iter().flatten().map(|(limit, resource, max, text)| LimitRow {
        scope: LimitScope::Partition,
        name: partition.name.clone(),
        limit: limit.into(),
        resource: resource.map(Into::into),
        max: max as f64,
        per_job: true,
        text,
        ..LimitRow::default()
    })
}

fn account_access(own: &[&Association]) -> impl Iterator<Item = Access> {
    own.chunk_by(|a, b| a.account == b.account).map(|alike| {
        let qos = Vec::from_iter(BTreeSet::from_iter(alike.iter().flat_map(|association| &association.qos)));
        Access {
            scope: LimitScope::Account,
            name: alike[0].account.clone(),
            is_default: alike.iter().any(|association| association.is_default),
            text: if qos.is_empty() { String::new() } else { format!("QOS {}", words::list(&qos, 12)) },
        }
    })
}

fn qos_access(cluster: &Cluster, partition: &Partition, name: &str, default: Submitter) -> Access {
    let job = Job { qos: Some(name.into()), partitions: vec![partition.name.clone()], ..Job::default() };
    let qos = cluster.qos(Some(name));
    let by_qos = cluster.config.as_ref().is_some_and(|config| config.preempts_by_qos);
    let terms = QosTerms {
        priority: qos.and_then(|qos| qos.priority),
        preempts: cluster.victims_of(name).filter(|_| by_qos).unwrap_or_default(),
        is_preemptible: by_qos && preemption::exposure(cluster, &job).is_some(),
        usage_factor: limits::usage_factor(cluster, &job),
        limit_factor: qos.and_then(|qos| qos.limit_factor),
    };
    Access {
        scope: LimitScope::Qos,
        name: name.into(),
        is_default: default.qos == Some(name),
        text: terms.to_string(),
    }
}
