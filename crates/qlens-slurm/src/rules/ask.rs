//! One shape, asked of one partition by one applicant, and what rules it out however long it waits.

use std::rc::Rc;

use jiff::SignedDuration;
use qlens_model::{Code, Error, Memory, Reason, Shape, words};

use super::applicant::{Admission, Applicant};
use super::caps::{self, Cap, Scope};
use super::demand::{self, Demand};
use super::packing::place_one;
use super::usable::{Claim, empty_rooms};
use super::{licenses, shortage};
use crate::cluster::{Bound, Cluster, Job, Partition, Quota, Reservation, Tres};

pub(super) struct Ask<'a> {
    pub cluster: &'a Cluster,
    pub partition: &'a Partition,
    pub shape: &'a Shape,
    pub applicant: Applicant<'a>,
    pub demand: Demand,
    pub time_limit: SignedDuration,
    pub reservation: Option<&'a Reservation>,
    pub caps: Rc<[Cap<'a>]>,
}

impl<'a> Ask<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        partition: &'a Partition,
        shape: &'a Shape,
        applicant: Applicant<'a>,
    ) -> Result<Self, Error> {
        Self::with_caps(
            cluster,
            partition,
            shape,
            applicant,
            caps::caps(cluster, partition, applicant).into(),
        )
    }

    /// For one who has worked out the applicant's caps before.
    pub(super) fn with_caps(
        cluster: &'a Cluster,
        partition: &'a Partition,
        shape: &'a Shape,
        applicant: Applicant<'a>,
        caps: Rc<[Cap<'a>]>,
    ) -> Result<Self, Error> {
        let reservation = shape.reservation.as_ref().map(|name| {
            let found = cluster.reservations.iter().find(|reservation| reservation.name == *name);
            found.ok_or_else(|| Error::Usage(format!("no reservation {name:?} is listed")))
        });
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

    fn size_when_empty(&self) -> Option<Tres> {
        let Self { cluster, partition, demand, .. } = self;
        let parts = place_one(cluster, demand, empty_rooms(cluster, partition, Bound::Most))?;
        Some(demand::charge(cluster, partition, &parts))
    }

    fn partition_objection(&self, size: &Tres) -> Option<Reason> {
        let partition = self.partition;
        let qos = self.cluster.qos(self.applicant.qos);
        let nodes = self.demand.nodes;
        if let Some(most) = partition.longest_under(qos).filter(|most| self.time_limit > *most) {
            return Some(Reason::new(
                Code::TooLong,
                format!("{} takes jobs of at most {}.", partition.name, words::duration(most)),
            ));
        }
        if let Some(most) = partition.widest_under(qos).filter(|most| nodes.0 > *most) {
            return Some(Reason::new(
                Code::NodeLimit,
                format!("{} takes jobs of at most {}.", partition.name, words::count(most, "node")),
            ));
        }
        if nodes.1 < partition.min_nodes {
            let least = words::count(partition.min_nodes, "node");
            return Some(Reason::new(
                Code::NodeLimit,
                format!("{} takes jobs of at least {least}.", partition.name),
            ));
        }
        if let (Some(Memory::PerNode(most)), Some(asked)) = (partition.memory.max, size.get("mem"))
            && asked / size.get("node").unwrap_or(1) > most
            && self.demand.memory() != Some(Memory::PerNode(0))
        {
            return Some(Reason::new(
                Code::Memory,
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
            .map(|cap| Reason::new(Code::JobSizeLimit, format!("{cap}.")))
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

    /// A limit that one such job breaks by itself.
    pub(super) fn objection(&self, size: &Tres) -> Option<Reason> {
        let by_cap = || {
            let cap = self.caps.iter().find(|cap| cap.forbids(size, self.time_limit))?;
            let asked = match self.time_limit {
                SignedDuration::MAX if cap.resource == Quota::TIME => "no limit".to_owned(),
                _ => cap.amount(cap.cost(size, self.time_limit)),
            };
            Some(Reason::new(Code::JobSizeLimit, format!("{cap}, and it asks for {asked}.")))
        };
        let by_licenses = || {
            let total = |name: &str| Some(self.cluster.licenses.as_ref()?.get(name)?.0);
            let (name, count) = licenses::asked(self.shape)
                .find(|(name, count)| total(name).is_some_and(|total| total < *count))?;
            Some(Reason::new(
                Code::Licenses,
                format!("It asks for {}, more than exist.", licenses::worded(name, count)),
            ))
        };
        self.partition_objection(size).or_else(by_cap).or_else(by_licenses)
    }

    /// The same for a waiting job. Slurm lists one with too few nodes, which overstates what it asks of each.
    pub(super) fn objection_to(&self, job: &Job) -> Option<Reason> {
        let as_listed = self.objection(&job.request.tres)?;
        let Some(nodes) = self.size_when_empty().and_then(|size| size.get("node")) else {
            return Some(as_listed);
        };
        let mut size = job.request.tres.clone();
        size.add("node", nodes.saturating_sub(size.get("node").unwrap_or(0)));
        self.objection(&size)
    }
}
