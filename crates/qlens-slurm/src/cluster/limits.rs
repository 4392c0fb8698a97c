//! The limits of associations and QOS. `scontrol show assoc_mgr` gives each with its use, as
//! `gres/gpu=4(4)`; `sacctmgr` and slurmrestd give limits alone, and what the first leaves out.

use std::collections::{BTreeMap, HashMap};

use qlens_sbatch::parse_mebibytes;

use super::Cluster;
use crate::formats::Records;
use crate::formats::fields::{AssociationField, QosField};
use crate::formats::record::{Field, Record, without_id};

/// Limits by resource, each with its use if the reply gave that. Besides the names of trackable
/// resources there are [`Quota::JOBS`] and the other constants here.
#[derive(Debug, Clone, Default)]
pub(crate) struct Quota(pub BTreeMap<String, (u64, Option<u64>)>);

impl Quota {
    pub(crate) const JOBS: &str = "jobs";
    pub(crate) const SUBMITTED: &str = "submitted";
    /// A job's time limit, in minutes.
    pub(crate) const TIME: &str = "time";
    /// Before a resource: a budget of it, in minutes.
    pub(crate) const BUDGET: &str = "budget:";
    /// Before a resource: the minutes of it that running jobs still have ahead.
    pub(crate) const AHEAD: &str = "ahead:";

    /// Each field is one value for the resource `name`, or a list whose resources get it as a prefix.
    fn read<F: Field>(&mut self, record: &Record<F>, fields: &[(F, &str)]) {
        for (field, name) in fields {
            for entry in record.raw(*field).split(',') {
                let (resource, value) = entry.split_once('=').unwrap_or(("", entry));
                let (limit, used) = value.trim_end_matches(')').split_once('(').unwrap_or((value, ""));
                let limit = if resource == "mem" {
                    parse_mebibytes(limit)
                } else {
                    qlens_sbatch::parse_amount(limit)
                };
                if let Some(limit) = limit {
                    let known = self.0.entry(format!("{name}{resource}")).or_insert((limit, None));
                    known.1 = known.1.or(used.parse().ok());
                }
            }
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Association {
    pub account: String,
    /// `None` for the account's own association.
    pub user: Option<String>,
    pub partition: Option<String>,
    pub parent: Option<String>,
    pub is_default: bool,
    /// The QOS that it may use; empty if unknown.
    pub qos: Vec<String>,
    pub default_qos: Option<String>,
    /// For all jobs under it together.
    pub group: Quota,
    pub per_user: Quota,
    pub per_job: Quota,
    pub per_node: Quota,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Qos {
    pub overrides_partition_qos: bool,
    pub lifts_partition_time: bool,
    pub lifts_partition_nodes: bool,
    /// `None` if the reply does not say.
    pub preempts: Option<Vec<String>>,
    pub group: Quota,
    pub per_user: Quota,
    pub per_account: Quota,
    pub per_job: Quota,
    pub per_node: Quota,
    pub least_per_job: Quota,
    pub held_by_user: HashMap<String, Quota>,
    pub held_by_account: HashMap<String, Quota>,
}

impl Cluster {
    pub(crate) fn qos(&self, name: Option<&str>) -> Option<&Qos> {
        self.limits.as_ref()?.qos.get(name?)
    }

    /// The QOS that this one may preempt, if a reply said.
    pub(crate) fn victims_of(&self, qos: &str) -> Option<&[String]> {
        self.qos(Some(qos))?.preempts.as_deref()
    }

    pub(crate) fn preempts_by_qos(&self) -> bool {
        self.config.as_ref().is_none_or(|config| config.preempts_by_qos)
    }

    pub(crate) fn may_preempt(&self, qos: &str) -> bool {
        self.preempts_by_qos() && self.victims_of(qos).is_some_and(|victims| !victims.is_empty())
    }
}

#[derive(Debug, Default)]
pub(crate) struct Limits {
    /// By account, user and partition.
    associations: BTreeMap<(String, Option<String>, Option<String>), Association>,
    /// Whether the associations' limits were read, and not only their names.
    pub is_whole: bool,
    pub qos: BTreeMap<String, Qos>,
}

impl Limits {
    pub(super) fn new(records: &Records) -> Option<Self> {
        use AssociationField as F;
        records.associations.as_ref().map(drop).or(records.qos.as_ref().map(drop))?;
        let mut limits = Self::default();
        // Before 23.11, a QOS knows its users only by number.
        let mut user_by_id = HashMap::new();
        let is_ours = |row: &&Record<F>| {
            records.cluster.as_deref().zip(row.get(F::Cluster)).is_none_or(|(a, b)| a == b)
        };
        for row in records.associations.iter().flatten().filter(is_ours) {
            if let Some((name, id)) = row.raw(F::User).split_once('(') {
                user_by_id.insert(id.trim_end_matches(')'), name);
            }
            limits.is_whole |= row.has(F::GroupTres);
            limits.add_association(row);
        }
        for row in records.qos.iter().flatten() {
            limits.add_qos(row, &user_by_id);
        }
        Some(limits)
    }

    fn add_association(&mut self, row: &Record<AssociationField>) {
        use AssociationField as F;
        let key = (row.raw(F::Account).to_owned(), row.name(F::User), row.string(F::Partition));
        let known = self.associations.entry(key.clone()).or_default();
        (known.account, known.user, known.partition) = key;
        known.parent = known.parent.take().or(row.name(F::Parent));
        known.is_default |= row.is_yes(F::IsDefault);
        known.qos.extend(row.list(F::Qos));
        known.default_qos = known.default_qos.take().or(row.string(F::DefaultQos));
        known.group.read(
            row,
            &[(F::GroupJobs, Quota::JOBS), (F::GroupSubmitted, Quota::SUBMITTED), (F::GroupTres, "")],
        );
        known.group.read(row, &[(F::GroupMinutes, Quota::BUDGET), (F::GroupRunMinutes, Quota::AHEAD)]);
        known.per_user.read(row, &[(F::UserJobs, Quota::JOBS), (F::UserSubmitted, Quota::SUBMITTED)]);
        known
            .per_job
            .read(row, &[(F::JobTime, Quota::TIME), (F::JobTres, ""), (F::JobMinutes, Quota::BUDGET)]);
        known.per_node.read(row, &[(F::NodeTres, "")]);
    }

    fn add_qos(&mut self, row: &Record<QosField>, user_by_id: &HashMap<&str, &str>) {
        use QosField as F;
        let qos = self.qos.entry(without_id(row.raw(F::Name)).to_owned()).or_default();
        let flags = row.raw(F::Flags).to_ascii_lowercase().replace('_', "");
        qos.overrides_partition_qos |=
            flags.contains("overpartqos") || flags.contains("overridepartitionqos");
        qos.lifts_partition_time |= flags.contains("partitiontimelimit");
        qos.lifts_partition_nodes |=
            flags.contains("partitionmaxnode") || flags.contains("partitionmaximumnode");
        if row.has(F::Preempts) {
            qos.preempts = Some(row.list(F::Preempts));
        }
        qos.group.read(
            row,
            &[(F::GroupJobs, Quota::JOBS), (F::GroupSubmitted, Quota::SUBMITTED), (F::GroupTres, "")],
        );
        qos.group.read(row, &[(F::GroupMinutes, Quota::BUDGET), (F::GroupRunMinutes, Quota::AHEAD)]);
        qos.per_job.read(row, &[(F::JobTime, Quota::TIME), (F::JobTres, ""), (F::JobMinutes, Quota::BUDGET)]);
        qos.per_node.read(row, &[(F::NodeTres, "")]);
        qos.least_per_job.read(row, &[(F::LeastJobTres, "")]);

        let per_user = [(F::UserJobs, Quota::JOBS), (F::UserSubmitted, Quota::SUBMITTED), (F::UserTres, "")];
        let per_account =
            [(F::AccountJobs, Quota::JOBS), (F::AccountSubmitted, Quota::SUBMITTED), (F::AccountTres, "")];
        qos.per_user.read(row, &per_user);
        qos.per_account.read(row, &per_account);
        if let Some(user) = row.name(F::User) {
            let user = user_by_id.get(user.as_str()).map_or(user.clone(), |name| (*name).to_owned());
            qos.held_by_user.entry(user).or_default().read(row, &per_user);
        }
        if let Some(account) = row.name(F::Account) {
            qos.held_by_account.entry(account).or_default().read(row, &per_account);
        }
    }

    pub(crate) fn associations_of<'a>(&'a self, user: &'a str) -> impl Iterator<Item = &'a Association> {
        self.associations.values().filter(move |association| association.user.as_deref() == Some(user))
    }

    /// One for this partition alone wins over the general one.
    pub(crate) fn association(&self, account: &str, user: &str, partition: &str) -> Option<&Association> {
        let find = |partition: Option<&str>| {
            self.associations.get(&(account.into(), Some(user.into()), partition.map(Into::into)))
        };
        find(Some(partition)).or_else(|| find(None))
    }

    /// The account's own association and those above it, as far as they are visible.
    pub(crate) fn lineage<'a>(&'a self, account: &str) -> impl Iterator<Item = &'a Association> + use<'a> {
        let find = |account: &str| self.associations.get(&(account.to_owned(), None, None));
        // The bound ends a cycle, which only a damaged file could hold.
        std::iter::successors(find(account), move |below| find(below.parent.as_deref()?)).take(64)
    }
}
