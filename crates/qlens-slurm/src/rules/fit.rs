//! How many copies of a shape exist, are free, and would start now in each partition.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use qlens_model::{Error, Fit, Fits, Memory, Reason, Shape, words};

use super::applicant::{Admission, Applicant};
use super::caps::{self, Cap, Scope};
use super::demand::{self, Demand};
use super::line::Line;
use super::packing::{pack, place_one};
use super::usable::{Claim, empty_rooms};
use super::{shortage, start_now};
use crate::cluster::{Bound, Cluster, Partition, Quota, Reservation, Tres};
use crate::hostlist;

pub(super) fn fit(cluster: &Cluster, line: &Line, shape: &Shape) -> Result<Fits, Error> {
    hostlist::expand(shape.excluded_nodes.as_deref().unwrap_or_default()).map_err(Error::Usage)?;
    let mut fits = Fits::default();
    let mut note = |text: String| fits.notes.extend((!fits.notes.contains(&text)).then_some(text));
    for partition in cluster.partitions.iter().filter(|partition| shape.concerns(&partition.name)) {
        let ask = Ask::new(cluster, partition, shape, Applicant::new(cluster, partition, shape))?;
        let row = ask.fit(line);
        if row.exists != Some(0) && ask.demand.memory().is_none() {
            note(
                "The site's default memory is unknown, so next to none is assumed. Give --mem to be sure."
                    .into(),
            );
        }
        if row.exists != Some(0) && partition.oversubscribes {
            note(format!(
                "{} lets jobs share CPUs (OverSubscribe=FORCE), so more may start there.",
                partition.name
            ));
        }
        if row.free.is_some_and(|free| free > 1 && row.nodes.values().sum::<u64>() > free) {
            note("A job spans nodes, and Slurm may pick others, so the number of copies can differ.".into());
        }
        if row.free > Some(0) && ask.demand.has_loose_cpus() {
            note(
                "Slurm wants --mincpus free on each node, but may take them unevenly from the nodes, so more \
                 copies may start. -c or --ntasks-per-node gives each node the same."
                    .into(),
            );
        }
        if let Some(qos) = ask.applicant.qos.filter(|qos| row.exists != Some(0) && may_preempt(cluster, qos))
        {
            note(format!("QOS {qos} may preempt other jobs, so more may start than there is free room for."));
        }
        fits.rows.push(row);
    }
    Ok(fits)
}

fn may_preempt(cluster: &Cluster, qos: &str) -> bool {
    let victims = || cluster.limits.as_ref()?.qos.get(qos)?.preempts.as_ref();
    cluster.config.as_ref().is_none_or(|config| config.preempts_by_qos)
        && victims().is_some_and(|victims| !victims.is_empty())
}

/// One shape, asked of one partition by one applicant.
pub(super) struct Ask<'a> {
    pub cluster: &'a Cluster,
    pub partition: &'a Partition,
    pub shape: &'a Shape,
    pub applicant: Applicant<'a>,
    pub demand: Demand,
    pub time_limit: SignedDuration,
    pub reservation: Option<&'a Reservation>,
    pub caps: Vec<Cap<'a>>,
}

impl<'a> Ask<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        partition: &'a Partition,
        shape: &'a Shape,
        applicant: Applicant<'a>,
    ) -> Result<Self, Error> {
        let reservation = shape.reservation.as_ref().map(|name| {
            let found = cluster.reservations.iter().find(|reservation| reservation.name == *name);
            found.ok_or_else(|| Error::Usage(format!("no reservation {name:?} is listed")))
        });
        let caps = caps::caps(cluster, partition, applicant);
        let mut time_limit = demand::time_limit(shape, partition);
        // A job that names no limit is given the longest that its QOS or account allows.
        if let Some(cap) = caps.iter().find(|cap| cap.resource == Quota::TIME && shape.time_limit.is_none()) {
            time_limit = time_limit.min(SignedDuration::from_mins(cap.limit.min(1 << 32) as i64));
        }
        let mut demand = Demand::new(cluster, partition, shape)?;
        // Slurm narrows a range of nodes to stay within limits, so there only the least is sure.
        if caps.iter().any(|cap| ![Quota::TIME, Quota::JOBS, Quota::SUBMITTED].contains(&cap.resource)) {
            demand.spare_nodes = 0;
        }
        Ok(Self {
            cluster,
            partition,
            shape,
            applicant,
            demand,
            time_limit,
            reservation: reservation.transpose()?,
            caps,
        })
    }

    pub(super) fn claim(&self) -> Claim<'a> {
        Claim::new(self.cluster, self.partition, self.applicant, self.reservation, self.time_limit)
    }

    fn fit(&self, line: &Line) -> Fit {
        let Self { cluster, partition, demand, .. } = self;
        let mut row = Fit { pool: partition.name.clone(), ..Fit::default() };
        let nothing = |row: Fit, short| Fit {
            exists: row.exists,
            free: Some(0),
            now: Some(0),
            short: Some(short),
            ..row
        };
        if partition.is_unlisted {
            row.short = Some(Reason::new("unknown", "None of its nodes is listed."));
            return row;
        }
        let size = match self.size() {
            Ok(size) => size,
            Err(short) => return nothing(Fit { exists: Some(0), ..row }, short),
        };
        row.exists = self
            .agreed(|bound| pack(cluster, demand, bound, empty_rooms(cluster, partition, bound), |_| true));
        let admission = self.admission();
        if let Admission::Refused(short) = admission {
            return nothing(row, short);
        }
        let partition_flag = format!("--partition={}", words::shell_word(&partition.name));
        row.submit = Some([vec![partition_flag], self.shape.flags()].concat().join(" "));

        let claim = self.claim();
        let free = self.agreed(|bound| {
            let mut nodes = BTreeMap::new();
            let copies = pack(cluster, demand, bound, claim.rooms(&partition.nodes, bound), |parts| {
                parts.iter().for_each(|(index, _)| *nodes.entry(*index).or_insert(0) += 1);
                true
            });
            (copies, nodes)
        });
        let Some((free, nodes)) = free else {
            row.short = Some(Reason::new("unknown", "The reply does not give each node's room."));
            return row;
        };
        if free == 0 {
            return nothing(row, shortage::now(cluster, partition, demand, &claim));
        }
        row.free = Some(free);
        row.nodes =
            nodes.into_iter().map(|(index, count)| (cluster.nodes[index].name.clone(), count)).collect();
        let folded = hostlist::fold(row.nodes.keys().map(String::as_str));
        row.details = row.details.field("node_list", folded.clone()).column("NODES", folded);
        (row.now, row.short) = start_now::count(self, line, &size, free, admission);
        row
    }

    fn agreed<T: PartialEq>(&self, answer: impl Fn(Bound) -> T) -> Option<T> {
        let is_exact = self.partition.nodes.iter().all(|index| self.cluster.nodes[*index].is_exact());
        if is_exact { Some(answer(Bound::Most)) } else { Bound::agreed(answer) }
    }

    /// What one copy counts as against limits, or why the partition could never hold it.
    pub(super) fn size(&self) -> Result<Tres, Reason> {
        let Self { cluster, partition, demand, shape, .. } = self;
        let size =
            self.size_when_empty().ok_or_else(|| shortage::when_empty(cluster, partition, demand, shape))?;
        match self.partition_objection(&size) {
            Some(objection) => Err(objection),
            None => Ok(size),
        }
    }

    pub(super) fn size_when_empty(&self) -> Option<Tres> {
        let Self { cluster, partition, demand, .. } = self;
        let parts = place_one(cluster, demand, empty_rooms(cluster, partition, Bound::Most))?;
        Some(demand::charge(cluster, partition, &parts))
    }

    pub(super) fn partition_objection(&self, size: &Tres) -> Option<Reason> {
        let partition = self.partition;
        let qos = self
            .cluster
            .limits
            .as_ref()
            .zip(self.applicant.qos)
            .and_then(|(limits, qos)| limits.qos.get(qos));
        let nodes = self.demand.nodes;
        if let Some(most) = partition
            .max_time
            .filter(|most| self.time_limit > *most && !qos.is_some_and(|qos| qos.lifts_partition_time))
        {
            return Some(Reason::new(
                "too_long",
                format!("{} takes jobs of at most {}.", partition.name, words::duration(most)),
            ));
        }
        if let Some(most) = partition
            .max_nodes
            .filter(|most| nodes.0 > *most && !qos.is_some_and(|qos| qos.lifts_partition_nodes))
        {
            return Some(Reason::new(
                "node_limit",
                format!("{} takes jobs of at most {}.", partition.name, words::count(most, "node")),
            ));
        }
        if nodes.1 < partition.min_nodes {
            let least = words::count(partition.min_nodes, "node");
            return Some(Reason::new(
                "node_limit",
                format!("{} takes jobs of at least {least}.", partition.name),
            ));
        }
        if let (Some(Memory::PerNode(most)), Some(asked)) = (partition.memory.max, size.get("mem"))
            && asked / size.get("node").unwrap_or(1) > most
            && self.demand.memory() != Some(Memory::PerNode(0))
        {
            return Some(Reason::new(
                "memory",
                format!("{} gives a job at most {} on a node.", partition.name, words::memory(most)),
            ));
        }
        let is_partitions =
            |cap: &&Cap| cap.holder.qos.is_some() && cap.holder.qos == partition.qos.as_deref();
        let per_job = self
            .caps
            .iter()
            .filter(is_partitions)
            .filter(|cap| matches!(cap.scope, Scope::Job | Scope::Node | Scope::LeastJob));
        per_job
            .into_iter()
            .find(|cap| cap.forbids(size, self.time_limit))
            .map(|cap| Reason::new("job_size_limit", format!("{cap}.")))
    }

    pub(super) fn admission(&self) -> Admission {
        let refused = |code, text| Admission::Refused(Reason::new(code, text));
        match self.reservation {
            None if self.partition.needs_reservation => {
                refused("not_allowed", "It takes only jobs with a reservation.".into())
            }
            Some(own) if !self.applicant.may_use(self.cluster, own) => {
                refused("not_allowed", format!("Reservation {} is for others.", own.name))
            }
            Some(own) if own.start > self.cluster.now && !own.is_flexible => {
                let wait = words::duration(own.start.duration_since(self.cluster.now));
                refused("reservation", format!("Reservation {} begins in {wait}.", own.name))
            }
            _ => self.applicant.admission(self.cluster, self.partition),
        }
    }
}

/// The licences that one copy needs, by name.
pub(super) fn licenses<'a>(shape: &'a Shape) -> Vec<(&'a str, u64)> {
    let entries =
        shape.licenses.as_deref().unwrap_or_default().split([',', ';']).filter(|entry| !entry.is_empty());
    let license = |entry: &'a str| {
        entry.split_once([':', '*']).map_or((entry, 1), |(name, count)| (name, count.parse().unwrap_or(1)))
    };
    entries.map(license).collect()
}
