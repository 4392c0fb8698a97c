//! The accounting limits that bind one submitter in one partition, and what is used of them.

use foldhash::HashSet;
use jiff::SignedDuration;
use qlens_model::Visibility;

use super::submitter::Submitter;
use crate::cluster::{Cluster, Job, LimitSet, Partition, Phase, Qos};
use crate::limit::{Holder, Limit, Measure, Scope};

/// The QOS's `LimitFactor` scales what the associations allow of each TRES, and leaves its own limits.
pub(super) fn binding(cluster: &Cluster, partition: &Partition, submitter: Submitter) -> Vec<Limit> {
    let mut limits = as_set(cluster, partition, submitter);
    if let Some(factor) = both_qos(cluster, partition, submitter).find_map(|(_, qos)| qos.limit_factor) {
        let is_scaled =
            |limit: &&mut Limit| limit.holder.qos.is_none() && matches!(limit.measure, Measure::Tres(_));
        limits
            .iter_mut()
            .filter(is_scaled)
            .for_each(|limit| limit.amount = (limit.amount as f64 * factor) as u64);
    }
    limits
}

/// The partition's and the job's, the one that overrides first.
fn both_qos<'a>(
    cluster: &'a Cluster,
    partition: &Partition,
    submitter: Submitter,
) -> impl Iterator<Item = (&'a String, &'a Qos)> + use<'a> {
    let named = |name: Option<&str>| cluster.accounting.as_ref()?.qos.get_key_value(name?);
    let mut both = [named(partition.qos.as_deref()), named(submitter.qos)];
    if both[1].is_some_and(|(_, qos)| qos.overrides_partition_qos) {
        both.reverse();
    }
    both.into_iter().flatten()
}

/// The partition's QOS, the job's QOS, the user's association and its accounts are asked in turn, and the
/// first to set a kind of limit overrides the rest. Only accounts' group limits add up ("Resource Limits").
pub(super) fn as_set(cluster: &Cluster, partition: &Partition, submitter: Submitter) -> Vec<Limit> {
    let Some(accounting) = cluster.accounting.as_ref().filter(|_| cluster.enforces_limits()) else {
        return Vec::new();
    };
    let Submitter { user, account, .. } = submitter;
    let mut limits = Vec::new();
    for (name, qos) in both_qos(cluster, partition, submitter) {
        let name = Some(name.as_str());
        limits.extend(listed(&qos.limits, |scope| match scope {
            Scope::User => ([name, None, user], user.and_then(|user| qos.held_by_user.get(user))),
            Scope::Account => {
                ([name, account, None], account.and_then(|account| qos.held_by_account.get(account)))
            }
            _ => ([name, None, None], Some(&qos.limits)),
        }));
    }
    let kind = |limit: &Limit| (limit.scope, limit.measure.clone());
    let by_qos: HashSet<_> = limits.iter().map(kind).collect();
    let lineage = account.into_iter().flat_map(|account| accounting.lineage(account));
    for association in submitter.association(cluster, partition).into_iter().chain(lineage) {
        let own = &association.limits;
        limits.extend(listed(own, |scope| match scope {
            Scope::User => ([None, account, user], association.user.as_ref().map(|_| own)),
            _ => ([None, Some(&association.account), association.user.as_deref()], Some(own)),
        }));
    }
    let mut seen = HashSet::default();
    limits.retain(|limit| {
        let adds_up = limit.scope == Scope::Group && limit.holder.qos.is_none();
        if adds_up { !by_qos.contains(&kind(limit)) } else { seen.insert(kind(limit)) }
    });
    limits
}

/// For each scope, `whose` gives the holder's QOS, account and user, and the set that has its use.
fn listed<'a>(
    set: &'a LimitSet,
    whose: impl Fn(Scope) -> ([Option<&'a str>; 3], Option<&'a LimitSet>),
) -> impl Iterator<Item = Limit> {
    set.0.iter().map(move |(kind @ (scope, measure), (amount, _))| {
        let (names, held) = whose(*scope);
        let [qos, account, user] = names.map(|name| name.map(str::to_owned));
        let counted = held.and_then(|held| held.0.get(kind)?.1);
        Limit {
            holder: Holder { qos, account, user },
            scope: *scope,
            measure: measure.clone(),
            amount: *amount,
            counted,
        }
    })
}

/// Whether the job counts against the limit when it runs in this partition.
pub(super) fn counts(cluster: &Cluster, limit: &Limit, job: &Job, partition: Option<&Partition>) -> bool {
    let Holder { qos, account, user } = &limit.holder;
    let is_under = || {
        let known = cluster.accounting.as_ref().zip(job.account.as_ref().zip(account.as_ref()));
        qos.is_none()
            && known.is_some_and(|(accounting, (own, ancestor))| accounting.is_within(own, ancestor))
    };
    (user.is_none() || job.user == *user)
        && (qos.is_none() || job.qos == *qos || partition.is_some_and(|partition| partition.qos == *qos))
        && (account.is_none() || job.account == *account || is_under())
}

/// How much each of its minutes is charged.
pub(super) fn usage_factor(cluster: &Cluster, job: &Job) -> f64 {
    cluster.qos(job.qos.as_deref()).and_then(|qos| qos.usage_factor).unwrap_or(1.0)
}

/// What a listed job counts for now.
pub(super) fn held_by(cluster: &Cluster, limit: &Limit, job: &Job) -> u64 {
    let left = job.end.map_or(SignedDuration::ZERO, |end| end.duration_since(cluster.now));
    let held = match job.phase {
        Phase::Pending if limit.measure == Measure::SubmittedJobs => job.tasks(),
        Phase::Running => limit.cost(&job.request.tres, left),
        _ => return 0,
    };
    if counts(cluster, limit, job, cluster.partition_of(job)) { held } else { 0 }
}

/// The controller's figure, else the sum over the jobs if they are all listed.
pub(super) fn used(cluster: &Cluster, limit: &Limit) -> Option<u64> {
    let is_own = limit.holder.user.is_some() && limit.holder.user == cluster.viewer;
    let sees_all = cluster.visibility == Visibility::All || (is_own && cluster.visibility == Visibility::Own);
    let by_jobs = || cluster.jobs.iter().map(|job| held_by(cluster, limit, job)).fold(0, u64::saturating_add);
    limit.counted.or_else(|| (sees_all && !limit.is_budget()).then(by_jobs))
}
