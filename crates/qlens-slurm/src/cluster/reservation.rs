use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::Cluster;
use super::room::{Bound, Room};
use crate::formats::fields::ReservationField as F;
use crate::formats::record::Record;
use crate::hostlist;

#[derive(Debug, Clone)]
pub(crate) struct Reservation {
    pub name: String,
    pub start: Timestamp,
    pub end: Timestamp,
    /// Each node's index, with the number of cores if it is not reserved whole.
    pub nodes: BTreeMap<usize, Option<u64>>,
    /// It draws in its users' jobs without their asking.
    pub is_magnetic: bool,
    /// Its jobs may also run outside it.
    pub is_flexible: bool,
    /// When Slurm ends the jobs that still run in it.
    pub stops_jobs_at: Option<Timestamp>,
    /// Its `Licenses`, as a job would ask for them.
    pub licenses: String,
    /// When it holds its nodes, in seconds from now and in order.
    pub periods: Vec<(i64, i64)>,
    /// For one that floats or repeats, the longest run that is ever clear of it.
    pub longest_gap: Option<i64>,
    users: Vec<String>,
    groups: Vec<String>,
    accounts: Vec<String>,
}

impl Reservation {
    pub(super) fn new(record: &Record<F>, cluster: &Cluster, zone: &TimeZone) -> Result<Self, String> {
        let name = record.raw(F::Name).to_owned();
        let instant = |field| {
            record.instant(field, zone).ok_or(format!("cannot read the times of reservation {name:?}"))
        };
        let mut nodes = BTreeMap::new();
        let listed = hostlist::expand(record.get(F::Nodes).unwrap_or_default())?;
        for node in &listed {
            nodes.extend(cluster.node_index.get(node).map(|index| (*index, None)));
        }
        // `a=0-3,8,b=0-1`: a list of cores runs on until the next node's name.
        let mut node = None;
        for item in record.raw(F::Cores).split(',') {
            let (name, cores) =
                item.split_once('=').map_or((None, item), |(name, cores)| (Some(name), cores));
            node = name.map_or(node, |name| cluster.node_index.get(name));
            if let Some((index, count)) = node.zip(hostlist::count_in(cores)) {
                *nodes.entry(*index).or_default().get_or_insert(0) += count;
            }
        }
        // 22.05 can say only how many cores there are in all, which settles it for one node.
        if let Some(mut only) = nodes.first_entry().filter(|_| listed.len() == 1) {
            let node = &cluster.nodes[*only.key()];
            let is_part =
                |cores: &u64| cores.saturating_mul(node.threads) < node.total(Bound::Least)[Room::CPUS];
            only.insert(only.get().or(record.positive(F::CoreCount).filter(is_part)));
        }
        let (start, end) = (instant(F::Start)?, instant(F::End)?);
        let (periods, longest_gap) = periods(record, [start, end], cluster.now, zone);
        let overrun =
            cluster.config.as_ref().map_or(Some(SignedDuration::ZERO), |config| config.reservation_overrun);
        let overrun = overrun.filter(|_| longest_gap.is_none() && !record.lists(F::Flags, "FLEX"));
        Ok(Self {
            stops_jobs_at: overrun.and_then(|overrun| end.checked_add(overrun).ok()),
            start,
            end,
            periods,
            longest_gap,
            licenses: record.string(F::Licenses).unwrap_or_default(),
            name,
            nodes,
            is_magnetic: record.lists(F::Flags, "MAGNETIC"),
            is_flexible: record.lists(F::Flags, "FLEX"),
            users: record.list(F::Users),
            groups: record.list(F::Groups),
            accounts: record.list(F::Accounts),
        })
    }

    /// For a run that begins so many seconds from now and that the reservation is in the way of, the first
    /// start that it may not be in the way of. That is [`i64::MAX`] if the run fits no gap.
    pub(crate) fn blocks(&self, start: i64, run: i64) -> Option<i64> {
        if self.longest_gap.is_some_and(|gap| run > gap) {
            return Some(i64::MAX);
        }
        let (from, until) = self.periods.get(self.periods.partition_point(|(_, until)| *until <= start))?;
        (*from < start.saturating_add(run)).then_some(*until)
    }

    /// Whether it explains why Slurm shows its nodes as reserved.
    pub(crate) fn marks_nodes(&self) -> bool {
        self.periods.first().is_none_or(|(from, _)| *from <= 0)
            && (self.longest_gap.is_some() || !self.periods.is_empty())
    }

    /// A job must pass every list that is set. A name after `-` is shut out, and all others let in.
    pub(crate) fn admits(&self, user: Option<&str>, groups: &[String], accounts: &[&str]) -> bool {
        let passes = |list: &[String], names: &[&str]| {
            let denies = list.iter().all(|item| item.starts_with('-'));
            list.iter()
                .any(|item| names.iter().any(|name| name.eq_ignore_ascii_case(item.trim_start_matches('-'))))
                != denies
        };
        let groups: Vec<&str> = groups.iter().map(String::as_str).collect();
        passes(&self.users, user.as_slice())
            && passes(&self.groups, &groups)
            && passes(&self.accounts, accounts)
    }
}

/// The times that it holds its nodes, in seconds from now, and the longest run that ever fits between them.
fn periods(
    record: &Record<F>,
    [start, end]: [Timestamp; 2],
    now: Timestamp,
    zone: &TimeZone,
) -> (Vec<(i64, i64)>, Option<i64>) {
    const HOUR: i64 = 3600;
    const REPEATS: i64 = 2000;
    let (from, length) = (start.duration_since(now).as_secs(), end.duration_since(start).as_secs());
    let flagged = |flag| record.lists(F::Flags, flag);
    // It stays as far ahead as it is now, so it never begins.
    if flagged("TIME_FLOAT") {
        return (Vec::new(), Some(from.max(0)));
    }
    let (step, repeats) = match () {
        () if flagged("HOURLY") => (HOUR, REPEATS),
        () if flagged("DAILY") || flagged("WEEKDAY") || flagged("WEEKEND") => (24 * HOUR, REPEATS),
        () if flagged("WEEKLY") => (7 * 24 * HOUR, REPEATS),
        () => (0, 1),
    };
    let first_day = i64::from(zone.to_datetime(start).weekday().to_monday_zero_offset());
    let is_held =
        |nth: &i64| *nth == 0 || !flagged(if (first_day + nth) % 7 < 5 { "WEEKEND" } else { "WEEKDAY" });
    let all = (0..repeats).filter(is_held).map(|nth| (from + nth * step, from + nth * step + length));
    let periods: Vec<(i64, i64)> = all.filter(|(_, until)| *until > 0).collect();
    let longest_gap = periods.windows(2).map(|pair| pair[1].0 - pair[0].1).max();
    (periods, longest_gap.map(|gap| gap.max(from).max(0)))
}
