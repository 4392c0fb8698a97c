//! A Slurm cluster at one instant, as the records describe it.

mod backfill;
mod bounds;
mod config;
mod gres;
mod job;
mod job_lists;
mod limits;
mod node;
mod node_changes;
mod partition;
mod priority;
mod request;
mod reservation;
mod room;
mod settings;
mod shares;
mod state;
mod topology;
mod visibility;
mod weights;

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use qlens_model::Topic::{Capacity, Fit, Jobs, Past, Priority, Shares};
use qlens_model::{Capture, Error, Needs, Origin, Reply, Share, Visibility};

pub(crate) use backfill::Backfill;
pub(crate) use config::{Grain, SelectType, SlurmConf};
pub(crate) use gres::Gres;
pub(crate) use job::{Array, Job, Phase, phase_of, task_numbers};
pub(crate) use limits::{Accounting, Association, LimitSet, Qos};
pub(crate) use node::Node;
pub(crate) use partition::Partition;
pub(crate) use request::Request;
pub(crate) use reservation::Reservation;
pub(crate) use room::{Bound, Room};
pub(crate) use settings::SettingEffect;
pub(crate) use shares::{PARTITION as SHARE_PARTITION, USAGE as SHARE_USAGE};
pub(crate) use state::Service;
pub(crate) use topology::{Topology, TopologyLevel};
pub(crate) use weights::PriorityWeights;

use crate::accounting_query::AccountingQuery;
use crate::formats::fields::{LicenseField, QosField};
use crate::formats::{Records, Subject};
use crate::wording::{Caveat, Missing};

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct License {
    pub total: u64,
    /// Whether reserved or not.
    pub unused: u64,
    pub reserved: u64,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Cluster {
    pub now: Timestamp,
    pub viewer: Option<String>,
    /// Whose limits and reservations count where no one is named.
    pub default_user: Option<String>,
    pub viewer_groups: Option<Vec<String>>,
    pub config: Option<SlurmConf>,
    pub has_nodes: bool,
    /// The room of every node is known.
    pub is_exact: bool,
    /// In the order in which Slurm prefers them: lowest weight first.
    pub nodes: Vec<Node>,
    pub node_index: HashMap<String, usize>,
    pub partitions: Vec<Partition>,
    pub reservations: Vec<Reservation>,
    pub jobs: Vec<Job>,
    pub visibility: Visibility,
    /// The queue is someone's saved file, which may hold only some jobs.
    pub is_saved: bool,
    /// The jobs are accounting's, which knows no present order.
    pub is_accounting: bool,
    /// Accounting was asked, and failed wholly or in part.
    pub lost_past: bool,
    /// No ended job that one of these covers is missing.
    pub accounted_for: Vec<AccountingQuery>,
    /// The partitions were asked for, and that failed, so any may be down.
    pub lost_partitions: bool,
    pub accounting: Option<Accounting>,
    pub licenses: Option<BTreeMap<String, License>>,
    pub topology: Option<Topology>,
    /// By user, account, and partition if it is for just one.
    pub fair_shares: HashMap<(String, String, Option<String>), f64>,
    pub shares: Option<Vec<Share>>,
    pub caveats: Vec<Caveat>,
    /// Those that a change to the site has set, and that a simulation would not follow.
    pub unsimulated_keys: Vec<String>,
}

impl Cluster {
    pub(crate) fn new(mut records: Records, capture: &Capture, needs: &Needs) -> Result<Self, Error> {
        let complaint = accounting_complaint(capture);
        if let Some(said) = complaint.filter(|_| records.accounted.as_ref().is_some_and(Vec::is_empty)) {
            let failure = Error::Unavailable(format!("`sacct` lists no job, and says: {said}"));
            records.failures.push((Subject::Accounting, failure));
        }
        if let Some((_, failure)) = records.failures.iter().find(|(subject, _)| is_essential(*subject, needs))
        {
            return Err(failure.clone());
        }
        let own_instant = records.last_update.filter(|_| capture.origin == Origin::Files { dated: false });
        let mut cluster = Self {
            now: own_instant
                .and_then(|seconds| Timestamp::from_second(seconds).ok())
                .unwrap_or(capture.taken_at),
            viewer: capture.user.clone(),
            default_user: capture.user.clone().filter(|_| !needs.is_for_anyone),
            viewer_groups: capture.groups.clone(),
            config: records.config.as_ref().map(SlurmConf::new),
            is_saved: capture.origin != Origin::Requested,
            lost_past: records.failures.iter().any(|(subject, _)| *subject == Subject::Accounting),
            lost_partitions: records.partitions.is_none()
                && records.failures.iter().any(|(subject, _)| *subject == Subject::Partitions),
            fair_shares: shares::factors(records.share_rows.as_deref().unwrap_or_default()),
            shares: records.share_rows.as_deref().map(shares::tree),
            ..Self::default()
        };
        let unreadable = |cause| Error::unreadable(&capture.name, cause);
        bounds::check(&records).map_err(unreadable)?;
        let has_past = records.accounted.is_some();
        cluster.check_columns(&mut records, needs, &capture.timezone).map_err(unreadable)?;
        cluster.add_jobs(&mut records, &capture.timezone).map_err(unreadable)?;
        cluster.add_nodes(&records).map_err(unreadable)?;
        cluster.add_partitions(&records).map_err(unreadable)?;
        for record in records.reservations.iter().flatten() {
            let reservation = Reservation::new(record, &cluster, &capture.timezone);
            cluster.reservations.push(reservation.map_err(unreadable)?);
        }
        let priorities = records.priorities.as_mut().map(std::mem::take).unwrap_or_default();
        cluster.add_priorities(priorities, needs.any(&[Priority]));
        // A partition that only ended jobs name has been removed, and has no room to tell of.
        let with_past = records.partitions.is_none() || !needs.any(&[Capacity, Fit]);
        cluster.add_undescribed_partitions(with_past).map_err(unreadable)?;
        cluster.judge_visibility(&records);
        cluster.accounting = Accounting::new(&records);
        cluster.licenses = records.licenses.as_ref().map(|licenses| {
            let counts = licenses.iter().filter_map(|license| {
                let (total, free) = (license.count(LicenseField::Total)?, license.count(LicenseField::Free)?);
                let [used, reserved] = [LicenseField::Used, LicenseField::Reserved]
                    .map(|field| license.count(field).unwrap_or(0));
                let unused = (free + reserved).min(total.saturating_sub(used)).max(free);
                Some((license.string(LicenseField::Name)?, License { total, unused, reserved }))
            });
            counts.collect()
        });
        cluster.topology = records.topology.as_deref().and_then(|topology| Topology::new(topology, &cluster));
        cluster.note_gaps(&records, has_past);
        if let Some(said) = complaint.filter(|_| !cluster.lost_past) {
            cluster.lost_past = true;
            cluster.caveats.push(Caveat::AccountingError(said.chars().take(300).collect()));
        }
        cluster.note_queries(capture, has_past);
        Ok(cluster)
    }

    pub(crate) fn partition(&self, name: &str) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.name == name)
    }

    pub(crate) fn reservation_named(&self, name: &str) -> Option<usize> {
        self.reservations.iter().position(|reservation| reservation.name == name)
    }

    /// Whether any job has, or will have, nodes to its user alone.
    pub(crate) fn keeps_any_users_apart(&self) -> bool {
        self.nodes.iter().any(|node| node.owner.is_some())
            || self.partitions.iter().any(|partition| partition.keeps_users_apart)
            || self.jobs.iter().any(|job| job.request.shuts_out_others)
    }

    /// A release that is not known counts as the newest.
    pub(crate) fn is_older_than(&self, release: (u32, u32)) -> bool {
        self.config.as_ref().and_then(|config| config.release).is_some_and(|own| own < release)
    }

    /// Whether all the jobs in line are listed, so that a job's place can be counted.
    pub(crate) fn knows_places(&self) -> bool {
        self.visibility == Visibility::All && !self.is_accounting
    }

    pub(crate) fn hides(&self, what: &str) -> bool {
        self.config.as_ref().is_some_and(|config| config.hides(what))
    }

    pub(crate) fn backfill(&self) -> Option<Backfill> {
        self.config.as_ref().map_or(Some(Backfill::new("")), |config| config.backfill)
    }

    pub(crate) fn weights(&self) -> Option<&PriorityWeights> {
        self.config.as_ref()?.weights.as_ref()
    }

    /// The partition that a job runs in, or the first that it names.
    pub(crate) fn partition_of(&self, job: &Job) -> Option<&Partition> {
        self.partition(job.partitions.first()?)
    }

    pub(crate) fn guards_budgets(&self) -> bool {
        self.config.as_ref().is_some_and(|config| config.guards_budgets)
    }

    pub(crate) fn enforces_limits(&self) -> bool {
        self.config.as_ref().is_none_or(|config| config.enforces_limits)
    }

    /// Those for which an answer must be worked out.
    pub(crate) fn bounds(&self) -> &'static [Bound] {
        if self.is_exact { &[Bound::Most] } else { &[Bound::Least, Bound::Most] }
    }

    /// The indexes of the listed nodes in a host list.
    pub(crate) fn nodes_in(&self, list: &str) -> Vec<usize> {
        if let Some(index) = self.node_index.get(list) {
            return vec![*index];
        }
        let names = crate::hostlist::expand(list).unwrap_or_default();
        names.iter().filter_map(|name| self.node_index.get(name).copied()).collect()
    }

    /// Says what each missing reply costs, with the cause if it failed.
    fn note_gaps(&mut self, records: &Records, has_past: bool) {
        let enforces = self.config.as_ref().is_some_and(|config| config.enforces_limits);
        let multi_partition = self.jobs.iter().any(|job| job.lacks_partition_priorities());
        let has_factors = self.config.as_ref().is_none_or(|config| config.has_factors);
        let config = self.config.as_ref();
        let knows_grace = records.qos.iter().flatten().any(|qos| qos.has(QosField::GraceTime));
        let unmodelled = config.iter().flat_map(|config| &config.unmodelled);
        let unmodelled: Vec<_> =
            unmodelled.map(|(setting, value)| Caveat::Unmodelled { setting, value: value.clone() }).collect();
        let gaps = [
            (self.lost_past || !has_past, Subject::Accounting, Missing::Accounting),
            (self.lost_past, Subject::Accounting, Missing::EndedWork),
            (!self.has_nodes, Subject::Nodes, Missing::Nodes),
            (self.visibility == Visibility::Nothing, Subject::Jobs, Missing::Jobs),
            (records.partitions.is_none(), Subject::Partitions, Missing::Partitions),
            (records.reservations.is_none() && self.has_nodes, Subject::Reservations, Missing::Reservations),
            (self.accounting.is_none() && enforces, Subject::Limits, Missing::Limits),
            (
                config.is_some_and(|config| config.has_topology) && self.topology.is_none(),
                Subject::Topology,
                Missing::Topology,
            ),
            (
                config.is_some_and(|config| config.preempts_by_qos) && !knows_grace,
                Subject::Limits,
                Missing::PreemptionTerms,
            ),
            (multi_partition, Subject::Priorities, Missing::PartitionPriorities),
            (records.priorities.is_none() && has_factors, Subject::Priorities, Missing::Factors),
            (self.shares.is_none(), Subject::Shares, Missing::Shares),
        ];
        for (_, subject, what) in gaps.into_iter().filter(|(is_gap, ..)| *is_gap) {
            let failure = records.failures.iter().find(|(failed, _)| *failed == subject);
            self.caveats.push(Caveat::Missing { what, failure: failure.map(|(_, error)| error.to_string()) });
        }
        self.caveats.extend(unmodelled);
        self.caveats.extend((!has_factors).then_some(Caveat::BasicPriority));
        self.caveats.extend(self.hides("reservations").then_some(Caveat::HiddenReservations));
        self.caveats.extend(self.hides("usage").then_some(Caveat::HiddenUsage));
        self.caveats.extend(records.unknown_fields.iter().cloned().map(Caveat::UnknownField));
    }
}

/// An error that `sacct` printed although its status was 0. One that `scontrol` printed too is about slurm.conf.
fn accounting_complaint(capture: &Capture) -> Option<&str> {
    let of = |command: &'static str| {
        let ran = move |reply: &&Reply| {
            reply.succeeded() && reply.request.first().is_some_and(|word| word == command)
        };
        let lines = capture.replies.iter().filter(ran).flat_map(|reply| reply.stderr.lines());
        lines.filter_map(|line| Some(line.split_once("error:")?.1.trim()))
    };
    of("sacct").rfind(|said| of("scontrol").all(|usual| usual != *said))
}

/// Whether the failure of this reply leaves no answer, rather than a narrower one.
fn is_essential(subject: Subject, needs: &Needs) -> bool {
    match subject {
        Subject::Jobs => needs.any(&[Jobs]),
        Subject::Nodes => needs.any(&[Fit]) || needs.topics == [Capacity],
        Subject::Partitions => needs.any(&[Fit]),
        Subject::Accounting => needs.any(&[Past]) && !needs.any(&[Jobs]),
        Subject::Shares => needs.topics == [Shares],
        _ => false,
    }
}
