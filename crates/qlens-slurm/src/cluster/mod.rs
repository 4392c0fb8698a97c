//! A Slurm cluster at one instant, as the records describe it.

mod bounds;
mod config;
mod gres;
mod job;
mod limits;
mod node;
mod partition;
mod priority;
mod request;
mod reservation;
mod shares;
mod state;
mod tres;
mod visibility;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use qlens_model::Topic::{Capacity, Fit, Jobs, Order, Past, Plan, Priority, Shares};
use qlens_model::{Capture, Error, Needs, Note, Origin, Share, Topic, Visibility, words};

pub(crate) use config::{Allocation, Config, Grain};
pub(crate) use gres::Kind;
pub(crate) use job::{Job, Phase};
pub(crate) use limits::{Association, Limits, Qos, Quota};
pub(crate) use node::{Bound, Node, Room};
pub(crate) use partition::Partition;
pub(crate) use reservation::Reservation;
pub(crate) use state::Service;
pub(crate) use tres::Tres;

use crate::formats::fields::LicenseField;
use crate::formats::{Records, Subject};

#[derive(Debug, Default)]
pub(crate) struct Cluster {
    pub now: Timestamp,
    pub viewer: Option<String>,
    pub viewer_groups: Option<Vec<String>>,
    pub config: Option<Config>,
    pub has_nodes: bool,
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
    /// Accounting was asked, and failed.
    pub lost_past: bool,
    /// Whether the replies tell which nodes backfill has promised.
    pub shows_backfill: bool,
    pub limits: Option<Limits>,
    /// How many there are of each licence, and how many are free.
    pub licenses: Option<BTreeMap<String, (u64, u64)>>,
    pub shares: Option<Vec<Share>>,
    pub notes: Vec<Note>,
}

impl Cluster {
    pub(crate) fn new(mut records: Records, capture: &Capture, needs: &Needs) -> Result<Self, Error> {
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
            viewer_groups: capture.groups.clone(),
            config: records.config.as_ref().map(Config::new),
            is_saved: capture.origin != Origin::Requested,
            lost_past: records.failures.iter().any(|(subject, _)| *subject == Subject::Accounting),
            shares: records.share_rows.as_deref().map(shares::tree),
            ..Self::default()
        };
        let unreadable = |cause| Error::unreadable(&capture.name, cause);
        bounds::check(&records).map_err(unreadable)?;
        cluster.add_nodes(&records).map_err(unreadable)?;
        cluster.add_partitions(&records).map_err(unreadable)?;
        for record in records.reservations.iter().flatten() {
            let reservation = Reservation::new(record, &cluster, &capture.timezone);
            cluster.reservations.push(reservation.map_err(unreadable)?);
        }
        let has_past = records.accounted.is_some();
        cluster.add_jobs(&mut records, &capture.timezone).map_err(unreadable)?;
        let priorities = records.priorities.as_mut().map(std::mem::take).unwrap_or_default();
        cluster.add_priorities(priorities, needs.any(&[Priority]));
        // A partition that only ended jobs name has been removed, and has no room to tell of.
        let with_past = records.partitions.is_none() || !needs.any(&[Capacity, Fit]);
        cluster.add_undescribed_partitions(with_past).map_err(unreadable)?;
        cluster.judge_visibility(&records);
        cluster.limits = Limits::new(&records);
        cluster.licenses = records.licenses.as_ref().map(|licenses| {
            let counts = licenses.iter().filter_map(|license| {
                let counts = (license.count(LicenseField::Total)?, license.count(LicenseField::Free)?);
                Some((license.string(LicenseField::Name)?, counts))
            });
            counts.collect()
        });
        cluster.note_gaps(&records, has_past);
        Ok(cluster)
    }

    pub(crate) fn partition(&self, name: &str) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.name == name)
    }

    pub(crate) fn hides(&self, what: &str) -> bool {
        self.config.as_ref().is_some_and(|config| config.hides(what))
    }

    /// How many jobs backfill tries in one pass; `None` without backfill.
    pub(crate) fn backfill_depth(&self) -> Option<u64> {
        self.config.as_ref().map_or(Some(config::DEFAULT_BACKFILL_DEPTH), |config| config.backfill_depth)
    }

    /// The indexes of the listed nodes in a host list.
    pub(crate) fn nodes_in(&self, list: &str) -> Vec<usize> {
        if let Some(index) = self.node_index.get(list) {
            return vec![*index];
        }
        let names = crate::hostlist::expand(list).unwrap_or_default();
        names.iter().filter_map(|name| self.node_index.get(name).copied()).collect()
    }

    fn note(&mut self, topics: &'static [Topic], text: impl Into<String>) {
        self.notes.push(Note::on(topics, text));
    }

    fn note_unknown_states(
        &mut self,
        topics: &'static [Topic],
        what: &str,
        states: &BTreeSet<String>,
        effect: &str,
    ) {
        if !states.is_empty() {
            let states = words::list(&states.iter().collect::<Vec<_>>(), 5);
            self.note(topics, format!("qlens does not know the {what} state {states}; {effect}."));
        }
    }

    /// Says what each missing reply costs, with the cause if it failed.
    fn note_gaps(&mut self, records: &Records, has_past: bool) {
        let enforces = self.config.as_ref().is_some_and(|config| config.enforces_limits);
        let multi_partition = self.jobs.iter().any(|job| job.lacks_partition_priorities());
        let has_factors = self.config.as_ref().is_none_or(|config| config.has_factors);
        #[rustfmt::skip]
        let gaps: [(bool, Subject, &'static [Topic], &str); 9] = [
            (self.lost_past || !has_past, Subject::Accounting, &[Past], "Without accounting, only the jobs that the controller still remembers are known"),
            (!self.has_nodes, Subject::Nodes, &[Capacity, Plan], "With no list of nodes, capacity and planned starts are unknown"),
            (self.visibility == Visibility::Nothing, Subject::Jobs, &[Jobs], "With no list of jobs, demand is unknown"),
            (records.partitions.is_none(), Subject::Partitions, &[Fit, Plan], "With no list of partitions, their states, defaults and limits are left out"),
            (records.reservations.is_none() && self.has_nodes, Subject::Reservations, &[Fit, Plan], "With no list of reservations, coming ones are left out"),
            (self.limits.is_none() && enforces, Subject::Limits, &[Plan], "Account and QOS limits could not be read, and are left out"),
            (multi_partition, Subject::Priorities, &[Order], "Without sprio, a job in several partitions has one priority for all, so places near it may be off by one"),
            (records.priorities.is_none() && has_factors, Subject::Priorities, &[Priority], "Only the sprio command gives the factors of a priority"),
            (self.shares.is_none(), Subject::Shares, &[Shares], "Shares come from sshare, or from slurmrestd 23.11 or later"),
        ];
        for (_, subject, topics, effect) in gaps.into_iter().filter(|(is_gap, ..)| *is_gap) {
            match records.failures.iter().find(|(failed, _)| *failed == subject) {
                Some((_, failure)) => self.note(topics, format!("{effect}: {failure}")),
                None => self.note(topics, format!("{effect}.")),
            }
        }
        if !has_factors {
            self.note(
                &[Priority],
                "This cluster uses priority/basic: first come, first served, with no factors.",
            );
        }
        if self.hides("reservations") {
            self.note(
                &[Fit, Plan],
                "The cluster hides others' reservations (PrivateData), so coming ones are left out.",
            );
        }
        if self.hides("usage") {
            self.note(
                &[Shares],
                "The cluster hides others' usage (PrivateData), so the tree may show only your rows.",
            );
        }
        for warning in &records.warnings {
            self.note(&[], warning);
        }
    }
}

/// Whether the failure of this reply leaves no answer, rather than a narrower one.
fn is_essential(subject: Subject, needs: &Needs) -> bool {
    match subject {
        Subject::Jobs => needs.any(&[Jobs]),
        Subject::Nodes => needs.any(&[Fit]) || needs.topics == [Capacity],
        Subject::Accounting => !needs.any(&[Jobs]),
        Subject::Shares => needs.topics == [Shares],
        _ => false,
    }
}
