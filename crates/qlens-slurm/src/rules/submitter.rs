//! Who submits a job, and whether a partition lets them in.

use qlens_model::Shape;

use crate::cluster::{Association, Cluster, Job, Partition, Reservation};
use crate::wording::{Denial, Gap};

/// The QOS of an association that names no default.
const USUAL_QOS: &str = "normal";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Submitter<'a> {
    pub user: Option<&'a str>,
    pub account: Option<&'a str>,
    pub qos: Option<&'a str>,
    pub groups: Option<&'a [String]>,
}

impl<'a> Submitter<'a> {
    /// Fills in the account and QOS as the controller does at submission.
    pub(super) fn new(cluster: &'a Cluster, partition: &Partition, shape: &'a Shape) -> Self {
        let user = shape.user.as_deref().or(cluster.default_user.as_deref());
        let accounting = cluster.accounting.as_ref();
        let own = || accounting.zip(user).into_iter().flat_map(|(all, user)| all.associations_of(user));
        let default = own().find(|association| association.is_default).or_else(|| own().next());
        let account = shape.account.as_deref().or(default.map(|association| association.account.as_str()));
        let association = Self { user, account, ..Self::default() }.association(cluster, partition);
        let default = association.and_then(|association| match &association.qos[..] {
            [only] => association.default_qos.as_deref().or(Some(only)),
            _ => association.default_qos.as_deref(),
        });
        let qos = shape.qos.as_deref().or(default).or(accounting.map(|_| USUAL_QOS));
        Self { user, account, qos, groups: shape.groups.as_deref() }
    }

    pub(super) fn of(job: &'a Job) -> Self {
        let [user, account, qos] = [&job.user, &job.account, &job.qos].map(Option::as_deref);
        Self { user, account, qos, groups: job.request.shape.groups.as_deref() }
    }

    pub(super) fn association(&self, cluster: &'a Cluster, partition: &Partition) -> Option<&'a Association> {
        cluster.accounting.as_ref()?.association(self.account?, self.user?, &partition.name)
    }

    /// The account and those above it.
    pub(super) fn accounts(&self, cluster: &'a Cluster) -> Vec<&'a str> {
        let known = cluster.accounting.as_ref().zip(self.account);
        let above = known.into_iter().flat_map(|(accounting, account)| accounting.lineage(account)).skip(1);
        self.account.into_iter().chain(above.map(|association| association.account.as_str())).collect()
    }

    /// Only the viewer's groups are known, and those that come with a shape.
    fn groups(&self, cluster: &'a Cluster) -> Option<&'a [String]> {
        self.groups.or(cluster.viewer_groups.as_deref().filter(|_| self.user == cluster.viewer.as_deref()))
    }

    pub(super) fn may_use(&self, cluster: &Cluster, reservation: &Reservation) -> bool {
        reservation.admits(self.user, self.groups(cluster).unwrap_or_default(), &self.accounts(cluster))
    }

    /// By the partition's `Allow` and `Deny` lists (job_mgr.c, `_part_access_check`).
    pub(super) fn partition_denial(&self, cluster: &'a Cluster, partition: &Partition) -> Option<Denial> {
        if !partition.root_only
            && [&partition.groups, &partition.accounts, &partition.qos_access]
                .iter()
                .all(|list| list.is_open())
        {
            return None;
        }
        let is_root = self.user == Some("root");
        if partition.root_only && !is_root {
            return Some(Denial::RootOnly);
        }
        if self.groups(cluster).is_some_and(|groups| !partition.groups.admits(groups)) && !is_root {
            return Some(Denial::Group {
                user: self.user.map(Into::into),
                allowed: partition.groups.allowed.clone(),
            });
        }
        if let Some(account) = self.account.filter(|_| !partition.accounts.admits(&self.accounts(cluster))) {
            return Some(match self.other_account(cluster, partition) {
                Some(other) => Denial::OtherAccount { account: account.into(), other: other.into() },
                None => {
                    Denial::Account { account: account.into(), allowed: partition.accounts.allowed.clone() }
                }
            });
        }
        if let Some(qos) = self.qos.filter(|qos| !partition.qos_access.admits(&[qos])) {
            return Some(Denial::Qos { qos: qos.into(), allowed: partition.qos_access.allowed.clone() });
        }
        None
    }

    /// The same, and then by accounting.
    pub(super) fn refusal(&self, cluster: &'a Cluster, partition: &Partition) -> Option<Denial> {
        self.partition_denial(cluster, partition).or_else(|| self.accounting_refusal(cluster, partition))
    }

    /// What would have to be known to be sure that there is no refusal.
    pub(super) fn access_gap(&self, cluster: &'a Cluster, partition: &Partition) -> Option<Gap> {
        if !partition.groups.is_open() && self.groups(cluster).is_none() {
            return Some(Gap::Groups { user: self.user.map(Into::into) });
        }
        let is_unnamed = (!partition.accounts.is_open() && self.account.is_none())
            || (!partition.qos_access.is_open() && self.qos.is_none());
        is_unnamed.then_some(Gap::AccountOrQos)
    }

    fn other_account(&self, cluster: &'a Cluster, partition: &Partition) -> Option<&'a str> {
        let associations = cluster.accounting.as_ref()?.associations_of(self.user?);
        associations.map(|association| association.account.as_str()).find(|account| {
            partition.accounts.admits(&Self { account: Some(account), ..*self }.accounts(cluster))
        })
    }

    /// Under `AccountingStorageEnforce=associations`.
    fn accounting_refusal(&self, cluster: &'a Cluster, partition: &Partition) -> Option<Denial> {
        let accounting = cluster.accounting.as_ref().filter(|accounting| accounting.is_whole)?;
        let is_hidden =
            self.user != cluster.viewer.as_deref() && (cluster.hides("users") || cluster.hides("usage"));
        if is_hidden || !cluster.config.as_ref()?.requires_association {
            return None;
        }
        let user = self.user?.to_owned();
        match (self.association(cluster, partition), self.account, self.qos) {
            (None, Some(account), _) => Some(Denial::NoAssociation { user, account: account.into() }),
            (None, None, _) => Some(Denial::NoAccount { user }),
            (Some(Association { qos: granted, .. }), _, Some(qos))
                if !granted.is_empty() && !granted.iter().any(|own| own == qos) =>
            {
                Some(Denial::QosNotGranted { user, qos: qos.into(), granted: granted.clone() })
            }
            (.., Some(qos)) if !accounting.qos.is_empty() && !accounting.qos.contains_key(qos) => {
                Some(Denial::NoSuchQos(qos.into()))
            }
            _ => None,
        }
    }
}
