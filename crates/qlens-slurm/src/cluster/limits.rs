//! The limits of associations and QOS. `scontrol show assoc_mgr` gives each with its use, as
//! `gres/gpu=4(4)`; `sacctmgr` and slurmrestd give limits alone, and what the first leaves out.

use std::collections::{BTreeMap, HashMap};

use qlens_sbatch::{parse_amount, parse_mebibytes};

use super::Cluster;
use crate::formats::Records;
use crate::formats::fields::{AssociationField, QosField};
use crate::formats::record::{Field, Record, without_id};
use crate::limit::{Measure, Scope};
use crate::preempt_mode::PreemptMode;

/// Those that an association and a QOS both have. `F` is the caller's own enum of fields.
macro_rules! read_common_limits {
    ($limits:ident, $row:ident) => {
        $limits.read(
            $row,
            Scope::Group,
            &[(F::GroupJobs, RUNNING), (F::GroupSubmitted, SUBMITTED), (F::GroupTres, TRES)],
        );
        $limits.read(
            $row,
            Scope::Group,
            &[
                (F::GroupWall, |_| Measure::WallMinutes),
                (F::GroupMinutes, Measure::Minutes),
                (F::GroupRunMinutes, Measure::RunMinutes),
            ],
        );
        $limits.read(
            $row,
            Scope::Job,
            &[(F::JobTime, WALL), (F::JobTres, TRES), (F::JobMinutes, Measure::Minutes)],
        );
        $limits.read($row, Scope::Node, &[(F::NodeTres, TRES)]);
    };
}

/// Each limit's amount, with its use if the reply gave that.
#[derive(Debug, Clone, Default)]
pub(crate) struct LimitSet(pub BTreeMap<(Scope, Measure), (u64, Option<u64>)>);

/// Makes a limit's measure from the name of a TRES, which only some have.
type MeasureOf = fn(String) -> Measure;
const RUNNING: MeasureOf = |_| Measure::RunningJobs;
const SUBMITTED: MeasureOf = |_| Measure::SubmittedJobs;
const WALL: MeasureOf = |_| Measure::WallTime;
const TRES: MeasureOf = Measure::Tres;

impl LimitSet {
    /// Each field is one value, or a list of them by TRES.
    fn read<F: Field>(&mut self, record: &Record<F>, scope: Scope, fields: &[(F, MeasureOf)]) {
        for (field, measure) in fields {
            for entry in record.raw(*field).split(',') {
                let (tres, value) = entry.split_once('=').unwrap_or(("", entry));
                let (limit, used) = value.trim_end_matches(')').split_once('(').unwrap_or((value, ""));
                if let Some(limit) = if tres == "mem" { parse_mebibytes(limit) } else { parse_amount(limit) }
                {
                    let known = self.0.entry((scope, measure(tres.to_lowercase()))).or_insert((limit, None));
                    known.1 = known.1.or(used.split('.').next().and_then(|whole| whole.parse().ok()));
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
    pub priority: Option<u64>,
    /// The QOS that it may use; empty if unknown.
    pub qos: Vec<String>,
    pub default_qos: Option<String>,
    pub limits: LimitSet,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Qos {
    pub overrides_partition_qos: bool,
    pub lifts_partition_time: bool,
    pub lifts_partition_nodes: bool,
    /// `None` if the reply does not say.
    pub preempts: Option<Vec<String>>,
    /// `None` leaves these two to the cluster.
    pub preempt_mode: Option<PreemptMode>,
    pub preempt_exempt_s: Option<i64>,
    pub grace_s: i64,
    pub priority: Option<u64>,
    /// Scales an association's limits on TRES.
    pub limit_factor: Option<f64>,
    /// Scales the minutes that its jobs are charged.
    pub usage_factor: Option<f64>,
    pub has_no_decay: bool,
    pub limits: LimitSet,
    /// A reply told its limits on each user, if only that there are none.
    pub has_user_limits: bool,
    /// Those that a change to the site has set or lifted.
    pub set_limits: Vec<(Scope, Measure)>,
    pub held_by_user: HashMap<String, LimitSet>,
    pub held_by_account: HashMap<String, LimitSet>,
}

impl Cluster {
    pub(crate) fn qos(&self, name: Option<&str>) -> Option<&Qos> {
        self.accounting.as_ref()?.qos.get(name?)
    }

    /// The QOS that this one may preempt, if a reply said.
    pub(crate) fn victims_of(&self, qos: &str) -> Option<&[String]> {
        self.qos(Some(qos))?.preempts.as_deref()
    }

    fn preempts_by_qos(&self) -> bool {
        self.config.as_ref().is_none_or(|config| config.preempts_by_qos)
    }

    pub(crate) fn has_preempting_qos(&self) -> bool {
        self.accounting.iter().flat_map(|accounting| accounting.qos.keys()).any(|qos| self.may_preempt(qos))
    }

    pub(crate) fn may_preempt(&self, qos: &str) -> bool {
        self.preempts_by_qos() && self.victims_of(qos).is_some_and(|victims| !victims.is_empty())
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Accounting {
    /// By account, user and partition.
    associations: BTreeMap<(String, Option<String>, Option<String>), Association>,
    /// Whether the associations' limits were read, and not only their names.
    pub is_whole: bool,
    pub qos: BTreeMap<String, Qos>,
}

impl Accounting {
    pub(super) fn new(records: &Records) -> Option<Self> {
        use AssociationField as F;
        records.associations.as_ref().map(drop).or(records.qos.as_ref().map(drop))?;
        let mut accounting = Self::default();
        // Before 23.11, a QOS knows its users only by number.
        let mut user_by_id = HashMap::new();
        let is_ours = |row: &&Record<F>| {
            records.cluster.as_deref().zip(row.get(F::Cluster)).is_none_or(|(a, b)| a == b)
        };
        for row in records.associations.iter().flatten().filter(is_ours) {
            if let Some((name, id)) = row.raw(F::User).split_once('(') {
                user_by_id.insert(id.trim_end_matches(')'), name);
            }
            accounting.is_whole |= row.has(F::GroupTres);
            accounting.add_association(row);
        }
        for row in records.qos.iter().flatten() {
            accounting.add_qos(row, &user_by_id);
        }
        Some(accounting)
    }

    fn add_association(&mut self, row: &Record<AssociationField>) {
        use AssociationField as F;
        let key = (row.raw(F::Account).to_owned(), row.name(F::User), row.string(F::Partition));
        let known = self.associations.entry(key.clone()).or_default();
        (known.account, known.user, known.partition) = key;
        known.parent = known.parent.take().or(row.name(F::Parent));
        known.priority = known.priority.or(row.count(F::Priority));
        known.is_default |= row.is_yes(F::IsDefault);
        known.qos.extend(row.list(F::Qos));
        known.default_qos = known.default_qos.take().or(row.string(F::DefaultQos));
        let limits = &mut known.limits;
        read_common_limits!(limits, row);
        limits.read(row, Scope::User, &[(F::UserJobs, RUNNING), (F::UserSubmitted, SUBMITTED)]);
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
        qos.has_no_decay |= flags.contains("nodecay");
        let seconds = |field| row.time_limit(field).map(|time| time.as_secs());
        qos.preempt_mode = qos.preempt_mode.or(PreemptMode::parse(row.raw(F::PreemptMode)));
        qos.preempt_exempt_s = qos.preempt_exempt_s.or(seconds(F::PreemptExemptTime));
        qos.grace_s = qos.grace_s.max(seconds(F::GraceTime).unwrap_or(0));
        qos.priority = qos.priority.or(row.count(F::Priority));
        qos.limit_factor = qos.limit_factor.or(row.float(F::LimitFactor).filter(|factor| *factor > 0.0));
        qos.usage_factor = qos.usage_factor.or(row.float(F::UsageFactor).filter(|factor| *factor >= 0.0));
        if row.has(F::Preempts) {
            qos.preempts = Some(row.list(F::Preempts));
        }
        qos.has_user_limits |= row.has(F::UserTres);
        let limits = &mut qos.limits;
        read_common_limits!(limits, row);
        limits.read(row, Scope::LeastJob, &[(F::LeastJobTres, TRES)]);

        let per_user = [(F::UserJobs, RUNNING), (F::UserSubmitted, SUBMITTED), (F::UserTres, TRES)];
        let per_account =
            [(F::AccountJobs, RUNNING), (F::AccountSubmitted, SUBMITTED), (F::AccountTres, TRES)];
        limits.read(row, Scope::User, &per_user);
        limits.read(row, Scope::Account, &per_account);
        if let Some(user) = row.name(F::User) {
            let user = user_by_id.get(user.as_str()).map_or(user.clone(), |name| (*name).to_owned());
            qos.held_by_user.entry(user).or_default().read(row, Scope::User, &per_user);
        }
        if let Some(account) = row.name(F::Account) {
            qos.held_by_account.entry(account).or_default().read(row, Scope::Account, &per_account);
        }
    }

    pub(crate) fn associations(&self) -> impl Iterator<Item = &Association> {
        self.associations.values()
    }

    /// Those of the account and all below it, each with whether it is the account's own.
    pub(super) fn associations_within(
        &mut self,
        account: &str,
    ) -> impl Iterator<Item = (bool, &mut Association)> {
        let within = Vec::from_iter(self.associations().map(|one| self.is_within(&one.account, account)));
        let associations = self.associations.values_mut().zip(within).filter(|(_, is_within)| *is_within);
        associations.map(move |(one, _)| (one.account == account && one.user.is_none(), one))
    }

    /// The limits of every association and QOS.
    pub(crate) fn limit_sets(&mut self) -> impl Iterator<Item = &mut LimitSet> {
        let of_qos = self.qos.values_mut().map(|qos| &mut qos.limits);
        self.associations.values_mut().map(|association| &mut association.limits).chain(of_qos)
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

    /// Whether the account is `ancestor`, or lies under it.
    pub(crate) fn is_within(&self, account: &str, ancestor: &str) -> bool {
        account == ancestor || self.lineage(account).any(|above| above.account == ancestor)
    }

    /// The account's own association and those above it, as far as they are visible.
    pub(crate) fn lineage<'a>(&'a self, account: &str) -> impl Iterator<Item = &'a Association> + use<'a> {
        let find = |account: &str| self.associations.get(&(account.to_owned(), None, None));
        // The bound ends a cycle, which only a damaged file could hold.
        std::iter::successors(find(account), move |below| find(below.parent.as_deref()?)).take(64)
    }
}
