use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;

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
        Ok(Self {
            start: instant(F::Start)?,
            end: instant(F::End)?,
            name,
            nodes,
            is_magnetic: record.lists(F::Flags, "MAGNETIC"),
            is_flexible: record.lists(F::Flags, "FLEX"),
            users: record.list(F::Users),
            groups: record.list(F::Groups),
            accounts: record.list(F::Accounts),
        })
    }

    /// A job must pass every list that is set. A name after `-` is shut out, and all others let in.
    pub(crate) fn admits(&self, user: Option<&str>, groups: &[String], accounts: &[&str]) -> bool {
        let passes = |list: &[String], names: &[&str]| {
            let denies = list.iter().all(|item| item.starts_with('-'));
            list.iter().any(|item| names.contains(&item.trim_start_matches('-'))) != denies
        };
        let groups: Vec<&str> = groups.iter().map(String::as_str).collect();
        passes(&self.users, user.as_slice())
            && passes(&self.groups, &groups)
            && passes(&self.accounts, accounts)
    }
}
