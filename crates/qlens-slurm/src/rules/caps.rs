//! The accounting limits that bind one applicant in one partition.

use std::fmt;

use foldhash::HashSet;
use jiff::SignedDuration;
use qlens_model::{Visibility, words};

use super::applicant::Applicant;
use crate::cluster::{Cluster, Job, Partition, Phase, Qos, Quota, Tres};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Scope {
    /// For all jobs of the QOS or account together.
    Group,
    User,
    Account,
    Job,
    Node,
    /// A least size for each job.
    LeastJob,
}

/// Whose jobs count against a limit. Each name that is set narrows it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Holder<'a> {
    pub qos: Option<&'a str>,
    pub account: Option<&'a str>,
    pub user: Option<&'a str>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Cap<'a> {
    pub holder: Holder<'a>,
    pub scope: Scope,
    pub resource: &'a str,
    pub limit: u64,
    /// As the controller counts it, if a reply said.
    counted: Option<u64>,
}

/// The partition's QOS, the job's QOS, the user's association and its accounts are asked in turn,
/// and the first to set a kind of limit overrides the rest. Only accounts' group limits add up.
pub(super) fn caps<'a>(
    cluster: &'a Cluster,
    partition: &'a Partition,
    applicant: Applicant<'a>,
) -> Vec<Cap<'a>> {
    let enforced = cluster.config.as_ref().is_none_or(|config| config.enforces_limits);
    let Some(limits) = cluster.limits.as_ref().filter(|_| enforced) else { return Vec::new() };
    let named = |name: Option<&str>| limits.qos.get_key_value(name?);
    let mut both = [named(partition.qos.as_deref()), named(applicant.qos)];
    if both[1].is_some_and(|(_, qos)| qos.overrides_partition_qos) {
        both.reverse();
    }
    let mut caps = Vec::new();
    for (name, qos) in both.into_iter().flatten() {
        caps.extend(qos_caps(name, qos, applicant));
    }
    let by_qos: HashSet<(Scope, &str)> = caps.iter().map(|cap| (cap.scope, cap.resource)).collect();
    let lineage = applicant.account.into_iter().flat_map(|account| limits.lineage(account));
    for association in applicant.association(cluster, partition).into_iter().chain(lineage) {
        let holder =
            Holder { qos: None, account: Some(&association.account), user: association.user.as_deref() };
        let own = Holder { qos: None, account: applicant.account, user: applicant.user };
        caps.extend(listed(holder, Scope::Group, &association.group, Some(&association.group)));
        caps.extend(listed(
            own,
            Scope::User,
            &association.per_user,
            holder.user.map(|_| &association.per_user),
        ));
        caps.extend(listed(holder, Scope::Job, &association.per_job, None));
        caps.extend(listed(holder, Scope::Node, &association.per_node, None));
    }
    let mut seen = HashSet::default();
    caps.retain(|cap| {
        let kind = (cap.scope, cap.resource);
        let adds_up = cap.scope == Scope::Group && cap.holder.qos.is_none();
        if adds_up { !by_qos.contains(&kind) } else { seen.insert(kind) }
    });
    caps
}

fn qos_caps<'a>(name: &'a str, qos: &'a Qos, applicant: Applicant<'a>) -> impl Iterator<Item = Cap<'a>> {
    let all = Holder { qos: Some(name), ..Holder::default() };
    let by_user = applicant.user.and_then(|user| qos.held_by_user.get(user));
    let by_account = applicant.account.and_then(|account| qos.held_by_account.get(account));
    [
        (all, Scope::Group, &qos.group, Some(&qos.group)),
        (Holder { user: applicant.user, ..all }, Scope::User, &qos.per_user, by_user),
        (Holder { account: applicant.account, ..all }, Scope::Account, &qos.per_account, by_account),
        (all, Scope::Job, &qos.per_job, None),
        (all, Scope::Node, &qos.per_node, None),
        (all, Scope::LeastJob, &qos.least_per_job, None),
    ]
    .into_iter()
    .flat_map(|(holder, scope, quota, held)| listed(holder, scope, quota, held))
}

fn listed<'a>(
    holder: Holder<'a>,
    scope: Scope,
    quota: &'a Quota,
    held: Option<&'a Quota>,
) -> impl Iterator<Item = Cap<'a>> {
    quota.0.iter().map(move |(resource, (limit, _))| {
        let counted = held.and_then(|held| held.0.get(resource)?.1);
        Cap { holder, scope, resource, limit: *limit, counted }
    })
}

impl Cap<'_> {
    /// Whether other jobs count against it, so that waiting can help.
    pub(super) fn is_shared(&self) -> bool {
        matches!(self.scope, Scope::Group | Scope::User | Scope::Account)
    }

    pub(super) fn is_budget(&self) -> bool {
        self.is_shared() && self.resource.starts_with(Quota::BUDGET)
    }

    /// How much of the resource a job of this size and time limit counts for.
    pub(super) fn cost(&self, tres: &Tres, time_limit: SignedDuration) -> u64 {
        let minutes = time_limit.as_mins().unsigned_abs();
        let amount = |name| tres.get(name).unwrap_or(0);
        match (
            self.resource,
            self.resource.strip_prefix(Quota::BUDGET).or(self.resource.strip_prefix(Quota::AHEAD)),
        ) {
            (Quota::JOBS | Quota::SUBMITTED, _) => 1,
            (Quota::TIME, _) => minutes,
            (_, Some(name)) => amount(name).saturating_mul(minutes),
            (name, None) if self.scope == Scope::Node => amount(name).div_ceil(amount("node").max(1)),
            (name, None) => amount(name),
        }
    }

    /// Whether one such job breaks the limit all by itself.
    pub(super) fn forbids(&self, tres: &Tres, time_limit: SignedDuration) -> bool {
        match self.scope {
            Scope::LeastJob => self.cost(tres, time_limit) < self.limit,
            _ => !self.is_budget() && self.cost(tres, time_limit) > self.limit,
        }
    }

    pub(super) fn counts(&self, cluster: &Cluster, job: &Job) -> bool {
        let Holder { qos, account, user } = self.holder;
        let partition_qos = || cluster.partition(job.partitions.first()?)?.qos.as_deref();
        let in_account = |account| match qos {
            Some(_) => job.account.as_deref() == Some(account),
            None => Applicant { account: job.account.as_deref(), ..Applicant::default() }
                .accounts(cluster)
                .contains(&account),
        };
        (user.is_none() || job.user.as_deref() == user)
            && (qos.is_none() || job.qos.as_deref() == qos || partition_qos() == qos)
            && account.is_none_or(in_account)
    }

    /// What a running job holds of a limit that does not go by time.
    pub(super) fn held_by(&self, cluster: &Cluster, job: &Job) -> u64 {
        if self.counts(cluster, job) { self.cost(&job.request.tres, SignedDuration::ZERO) } else { 0 }
    }

    /// What is held now: the controller's figure, else the sum over the jobs if they are all listed.
    pub(super) fn used(&self, cluster: &Cluster) -> Option<u64> {
        let is_own = self.holder.user.is_some() && self.holder.user == cluster.viewer.as_deref();
        let sees_all =
            cluster.visibility == Visibility::All || (is_own && cluster.visibility == Visibility::Own);
        if self.counted.is_some() || !sees_all || self.is_budget() {
            return self.counted;
        }
        let held = |job: &Job| match job.phase {
            Phase::Pending if self.resource == Quota::SUBMITTED => job.tasks(),
            Phase::Running => self.cost(
                &job.request.tres,
                job.end.map_or(SignedDuration::ZERO, |end| end.duration_since(cluster.now)),
            ),
            _ => 0,
        };
        Some(
            cluster
                .jobs
                .iter()
                .filter(|job| self.counts(cluster, job))
                .map(held)
                .fold(0, u64::saturating_add),
        )
    }

    /// An amount of the resource in words: `4 GPUs`, `1d`.
    pub(super) fn amount(&self, number: u64) -> String {
        let timed = self.resource.strip_prefix(Quota::BUDGET).or(self.resource.strip_prefix(Quota::AHEAD));
        let noun = match timed.unwrap_or(self.resource) {
            Quota::TIME => return words::duration(SignedDuration::from_mins(number.min(1 << 32) as i64)),
            "mem" if timed.is_none() => return format!("{} of memory", words::memory(number)),
            Quota::JOBS => "running job".to_owned(),
            Quota::SUBMITTED => "submitted job".to_owned(),
            "cpu" => "CPU".to_owned(),
            "node" => "node".to_owned(),
            "gres/gpu" => "GPU".to_owned(),
            other => other
                .strip_prefix("gres/gpu:")
                .map_or_else(|| format!("{other} unit"), |model| format!("{model} GPU")),
        };
        words::count(number, &if timed.is_some() { format!("{noun} minute") } else { noun })
    }
}

/// `QOS high allows each user 4 GPUs`.
impl fmt::Display for Cap<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.holder {
            Holder { qos: Some(qos), .. } => write!(formatter, "QOS {qos}")?,
            Holder { account, .. } => write!(formatter, "Account {}", account.unwrap_or_default())?,
        }
        let amount = self.amount(self.limit);
        match (self.scope, self.holder.user) {
            (Scope::Group | Scope::User, Some(user)) => write!(formatter, " allows {user} {amount}"),
            (Scope::User, None) => write!(formatter, " allows each user {amount}"),
            (Scope::Group, None) => write!(formatter, " allows {amount} in all"),
            (Scope::Account, _) => write!(formatter, " allows each account {amount}"),
            (Scope::Job, _) => write!(formatter, " allows one job {amount}"),
            (Scope::Node, _) => write!(formatter, " allows one job {amount} on a node"),
            (Scope::LeastJob, _) => write!(formatter, " takes only jobs of at least {amount}"),
        }
    }
}
