//! Who asks for a job, and whether a partition lets them in.

use qlens_model::{Code, Reason, Shape, words};

use crate::cluster::{Association, Cluster, Job, Partition, Reservation};

/// The QOS of an association that names no default.
const USUAL_QOS: &str = "normal";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Applicant<'a> {
    pub user: Option<&'a str>,
    pub account: Option<&'a str>,
    pub qos: Option<&'a str>,
    /// They share no node with another user.
    pub shuts_out_others: bool,
}

/// The answer to "may they?".
pub(super) enum Admission {
    Granted,
    Refused(Reason),
    /// What would have to be known.
    Unknown(String),
}

impl<'a> Applicant<'a> {
    /// Fills in the account and QOS as sbatch would.
    pub(super) fn new(cluster: &'a Cluster, partition: &Partition, shape: &'a Shape) -> Self {
        let user = shape.user.as_deref().or(cluster.viewer.as_deref());
        let limits = cluster.limits.as_ref();
        let own = || limits.zip(user).into_iter().flat_map(|(limits, user)| limits.associations_of(user));
        let default = own().find(|association| association.is_default).or_else(|| own().next());
        let account = shape.account.as_deref().or(default.map(|association| association.account.as_str()));
        let mut applicant = Self { user, account, qos: shape.qos.as_deref(), shuts_out_others: false };
        let association = applicant.association(cluster, partition);
        let only =
            association.and_then(
                |association| if let [only] = &association.qos[..] { Some(only.as_str()) } else { None },
            );
        let default = association.and_then(|association| association.default_qos.as_deref()).or(only);
        applicant.qos = applicant.qos.or(default).or(limits.map(|_| USUAL_QOS));
        applicant
    }

    pub(super) fn of(job: &'a Job) -> Self {
        Self {
            user: job.user.as_deref(),
            account: job.account.as_deref(),
            qos: job.qos.as_deref(),
            shuts_out_others: job.request.shuts_out_others,
        }
    }

    pub(super) fn keeps_apart_in(&self, partition: &Partition) -> bool {
        self.shuts_out_others || partition.keeps_users_apart
    }

    pub(super) fn association(&self, cluster: &'a Cluster, partition: &Partition) -> Option<&'a Association> {
        cluster.limits.as_ref()?.association(self.account?, self.user?, &partition.name)
    }

    /// The account and those above it.
    pub(super) fn accounts(&self, cluster: &'a Cluster) -> Vec<&'a str> {
        let lineage = cluster
            .limits
            .as_ref()
            .zip(self.account)
            .into_iter()
            .flat_map(|(limits, account)| limits.lineage(account));
        self.account
            .into_iter()
            .chain(lineage.skip(1).map(|association| association.account.as_str()))
            .collect()
    }

    /// Only the viewer's groups are known.
    fn groups(&self, cluster: &'a Cluster) -> Option<&'a [String]> {
        cluster.viewer_groups.as_deref().filter(|_| self.user == cluster.viewer.as_deref())
    }

    pub(super) fn may_use(&self, cluster: &Cluster, reservation: &Reservation) -> bool {
        reservation.admits(self.user, self.groups(cluster).unwrap_or_default(), &self.accounts(cluster))
    }

    pub(super) fn admission(&self, cluster: &'a Cluster, partition: &Partition) -> Admission {
        let who = self.user.unwrap_or("you");
        let refused = |text: String| Admission::Refused(Reason::new(Code::NotAllowed, text));
        let only = |allowed: &[String]| match allowed {
            [] => String::new(),
            _ => format!("; it takes {}", words::list(allowed, 3)),
        };
        if let Some(state) = &partition.closed {
            return Admission::Refused(Reason::new(
                Code::PartitionDown,
                format!("The partition is {}.", state.to_lowercase()),
            ));
        }
        if partition.root_only && self.user != Some("root") {
            return refused("Only root may submit here.".into());
        }
        if self.groups(cluster).is_some_and(|groups| !partition.groups.admits(groups))
            && self.user != Some("root")
        {
            return refused(format!("No group of {who} may use it{}.", only(&partition.groups.allowed)));
        }
        if let Some(account) = self.account.filter(|_| !partition.accounts.admits(&self.accounts(cluster))) {
            let hint =
                self.other_account(cluster, partition).map(|other| format!(", so add --account={other}"));
            let hint = hint.unwrap_or_else(|| only(&partition.accounts.allowed));
            return refused(format!("Account {account} may not use it{hint}."));
        }
        if let Some(qos) = self.qos.filter(|qos| !partition.qos_access.admits(&[qos])) {
            return refused(format!("QOS {qos} may not use it{}.", only(&partition.qos_access.allowed)));
        }
        if let Some(text) = self.accounting_objection(cluster, partition) {
            return refused(text);
        }
        match () {
            () if !partition.groups.is_open() && self.groups(cluster).is_none() => {
                Admission::Unknown(format!("it is only for some groups, and those of {who} are unknown"))
            }
            () if (!partition.accounts.is_open() && self.account.is_none())
                || (!partition.qos_access.is_open() && self.qos.is_none()) =>
            {
                Admission::Unknown("it is only for some accounts or QOS; name yours with -A or -q".into())
            }
            () => Admission::Granted,
        }
    }

    fn other_account(&self, cluster: &'a Cluster, partition: &Partition) -> Option<&'a str> {
        let accounts = cluster
            .limits
            .as_ref()?
            .associations_of(self.user?)
            .map(|association| association.account.as_str());
        accounts.into_iter().find(|account| {
            partition.accounts.admits(&Self { account: Some(account), ..*self }.accounts(cluster))
        })
    }

    fn accounting_objection(&self, cluster: &'a Cluster, partition: &Partition) -> Option<String> {
        let (limits, user) = cluster.limits.as_ref().filter(|limits| limits.is_whole).zip(self.user)?;
        let is_hidden =
            self.user != cluster.viewer.as_deref() && (cluster.hides("users") || cluster.hides("usage"));
        if is_hidden || !cluster.config.as_ref().is_some_and(|config| config.requires_association) {
            return None;
        }
        match (self.association(cluster, partition), self.account, self.qos) {
            (None, Some(account), _) => Some(format!("{user} is not in account {account} here.")),
            (None, None, _) => Some(format!("{user} has no account on this cluster.")),
            (Some(association), _, Some(qos))
                if !association.qos.is_empty() && !association.qos.iter().any(|own| own == qos) =>
            {
                Some(format!("{user} may not use QOS {qos}, only {}.", words::list(&association.qos, 5)))
            }
            (_, _, Some(qos)) if !limits.qos.is_empty() && !limits.qos.contains_key(qos) => {
                Some(format!("There is no QOS {qos}."))
            }
            _ => None,
        }
    }
}
