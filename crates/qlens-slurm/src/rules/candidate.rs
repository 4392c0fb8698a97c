//! One job in one of its partitions, and what rules it out there however long it waits.

use std::borrow::Cow;
use std::rc::Rc;

use jiff::SignedDuration;
use qlens_model::{Error, Memory, Visibility};

use super::access::{NodeAccess, NodeUser};
use super::demand::{self, Demand};
use super::packing::{empty_rooms, place_one};
use super::submitter::Submitter;
use super::{licenses, limits, misfit};
use crate::cluster::{Bound, Cluster, Job, Partition, Reservation};
use crate::limit::{Limit, Measure};
use crate::tres::Tres;
use crate::wording::{Denial, Gap, Obstacle};

#[derive(Clone)]
pub(super) struct Candidate<'a> {
    pub cluster: &'a Cluster,
    pub job: &'a Job,
    pub partition: &'a Partition,
    pub demand: Demand,
    pub time_limit: SignedDuration,
    pub reservation: Option<&'a Reservation>,
    pub access: NodeAccess,
    pub user: NodeUser<'a>,
    /// All that it counts against.
    pub limits: Rc<[Limit]>,
}

impl<'a> Candidate<'a> {
    pub(super) fn new(cluster: &'a Cluster, job: &'a Job, partition: &'a Partition) -> Result<Self, Error> {
        Self::with_limits(
            cluster,
            job,
            partition,
            limits::binding(cluster, partition, Submitter::of(job)).into(),
        )
    }

    /// For one who has worked out the submitter's limits before.
    pub(super) fn with_limits(
        cluster: &'a Cluster,
        job: &'a Job,
        partition: &'a Partition,
        limits: Rc<[Limit]>,
    ) -> Result<Self, Error> {
        let shape = &job.request.shape;
        let reservation = shape.reservation.as_ref().map(|name| {
            cluster
                .reservation_named(name)
                .ok_or_else(|| Error::Usage(format!("no reservation {name:?} is listed")))
        });
        let reservation = reservation.transpose()?;
        // A job that names no limit gets the partition's default or maximum, within what its QOS or account allows.
        let time_limit = shape.time_limit.unwrap_or_else(|| {
            let wall = limits.iter().find(|limit| limit.measure == Measure::WallTime);
            let wall = wall.map(|limit| SignedDuration::from_mins(limit.amount.min(1 << 32) as i64));
            partition
                .default_time
                .or(partition.max_time)
                .into_iter()
                .chain(wall)
                .min()
                .unwrap_or(SignedDuration::MAX)
        });
        let mut demand = Demand::new(cluster, partition, shape)?;
        // Slurm narrows a range of nodes to stay within limits, so there only the least is sure.
        if limits.iter().any(|limit| limit.tres().is_some()) {
            demand.spare_nodes = 0;
        }
        Ok(Self {
            cluster,
            job,
            partition,
            demand,
            time_limit,
            reservation: reservation.map(|index| &cluster.reservations[index]),
            access: NodeAccess::new(cluster, Some(partition), Submitter::of(job), reservation),
            user: NodeUser::of(job, Some(partition)),
            limits,
        })
    }

    /// For a job that gave `--switches`, the same once it has waited long enough for them, and when that is.
    pub(super) fn without_switches(&self) -> Option<(Self, SignedDuration)> {
        let (locality, (_, wait)) = self.demand.locality.zip(self.job.request.shape.switches)?;
        let most = SignedDuration::from_secs(
            self.cluster.config.as_ref().map_or(300, |config| config.max_switch_wait_s),
        );
        let waited = self
            .job
            .eligible
            .map_or(SignedDuration::ZERO, |eligible| self.cluster.now.duration_since(eligible));
        let mut relaxed = self.clone();
        relaxed.demand.locality = Some(locality.without_switches());
        Some((relaxed, wait.filter(|wait| wait.is_positive()).unwrap_or(most).min(most) - waited))
    }

    /// Its demand after any such wait.
    pub(super) fn lasting_demand(&self) -> Cow<'_, Demand> {
        self.without_switches().map_or(Cow::Borrowed(&self.demand), |(relaxed, _)| Cow::Owned(relaxed.demand))
    }

    /// A limit on a GPU model holds back only a job that names the model, though others count against it.
    pub(super) fn is_held_to(&self, limit: &Limit) -> bool {
        let model = limit.tres().and_then(|tres| tres.strip_prefix("gres/")?.split_once(':'));
        let mut named = self.demand.devices.iter().filter_map(|device| device.model.as_ref());
        model.is_none_or(|(_, model)| named.any(|named| named.eq_ignore_ascii_case(model)))
    }

    /// What one copy counts as against limits, or why the partition could never hold it.
    pub(super) fn size(&self) -> Result<Tres, Obstacle> {
        let size = self.size_when_empty().ok_or_else(|| self.misfit())?;
        self.partition_objection(&size).map_or(Ok(size), Err)
    }

    pub(super) fn misfit(&self) -> Obstacle {
        Obstacle::Misfit(misfit::misfit(
            self.cluster,
            self.partition,
            &self.lasting_demand(),
            &self.job.request.shape,
        ))
    }

    pub(super) fn size_when_empty(&self) -> Option<Tres> {
        let Self { cluster, partition, .. } = self;
        let parts = place_one(cluster, &self.lasting_demand(), empty_rooms(cluster, partition, Bound::Most))?;
        Some(demand::charge(cluster, partition, &parts))
    }

    /// The partition's own limits (job_mgr.c, `job_limits_check`), and those of its QOS for one job.
    fn partition_objection(&self, size: &Tres) -> Option<Obstacle> {
        let (qos, (fewest, widest)) = (self.cluster.qos(self.job.qos.as_deref()), self.demand.nodes);
        let Partition { name, min_nodes, memory, qos: own_qos, .. } = self.partition;
        if let Some(most) = self.partition.longest_under(qos).filter(|most| self.time_limit > *most) {
            return Some(Obstacle::MaxTime { partition: name.clone(), most });
        }
        if let Some(most) = self.partition.widest_under(qos).filter(|most| fewest > *most) {
            return Some(Obstacle::MaxNodes { partition: name.clone(), most });
        }
        if widest < *min_nodes {
            return Some(Obstacle::MinNodes { partition: name.clone(), least: *min_nodes });
        }
        if let (Some(Memory::PerNode(most)), Some(asked)) = (memory.max, size.get("mem"))
            && asked / size.get("node").unwrap_or(1).max(1) > most
            && self.demand.memory() != Some(Memory::PerNode(0))
        {
            return Some(Obstacle::MaxMemory { partition: name.clone(), most });
        }
        self.over_limit(size, |limit| own_qos.is_some() && limit.holder.qos == *own_qos && !limit.is_shared())
    }

    /// Under `safe`, that includes a job which would spend more than a whole budget.
    pub(super) fn breaks(&self, limit: &Limit, size: &Tres) -> bool {
        let charged =
            || limit.cost(size, self.time_limit) as f64 * limits::usage_factor(self.cluster, self.job);
        limit.forbids(size, self.time_limit)
            || (limit.is_budget() && self.cluster.guards_budgets() && charged() > limit.amount as f64)
    }

    pub(super) fn over_limit(&self, size: &Tres, is_wanted: impl Fn(&Limit) -> bool) -> Option<Obstacle> {
        let is_broken =
            |limit: &&Limit| is_wanted(limit) && self.breaks(limit, size) && self.is_held_to(limit);
        let limit = self.limits.iter().find(is_broken)?;
        Some(Obstacle::OverLimit { limit: limit.clone(), asked: limit.cost(size, self.time_limit) })
    }

    /// A limit that a job of this size breaks by itself.
    pub(super) fn objection_at(&self, size: &Tres) -> Option<Obstacle> {
        let by_licenses = || {
            let total = |name: &str| Some(self.cluster.licenses.as_ref()?.get(name)?.total);
            let (name, needed) = licenses::asked(self.job)
                .find(|(name, count)| total(name).is_some_and(|total| total < *count))?;
            Some(Obstacle::TooManyLicenses { name: name.into(), needed })
        };
        self.partition_objection(size).or_else(|| self.over_limit(size, |_| true)).or_else(by_licenses)
    }

    /// Slurm lists a waiting job with too few nodes, which overstates what it asks of each. So an objection to
    /// its listed size is checked against the size that it would really have.
    pub(super) fn objection(&self) -> Option<Obstacle> {
        // With `EnforcePartLimits=NO` or `ANY`, a job can wait in a partition that shuts it out.
        if let Some(denial) = Submitter::of(self.job).partition_denial(self.cluster, self.partition) {
            return Some(Obstacle::Refused(denial));
        }
        let as_listed = self.objection_at(&self.job.request.tres)?;
        self.size_when_empty().map_or(Some(as_listed), |size| self.objection_at(&size))
    }

    fn fits_reservation(&self) -> bool {
        let rooms = empty_rooms(self.cluster, self.partition, Bound::Most).into_iter();
        place_one(
            self.cluster,
            &self.lasting_demand(),
            rooms.filter(|(node, _)| self.access.reaches(self.cluster, *node)),
        )
        .is_some()
    }

    /// Why sbatch would not take the job.
    pub(super) fn refusal(&self) -> Option<Obstacle> {
        let Self { cluster, partition, .. } = self;
        let submitter = Submitter::of(self.job);
        let refusal = match (self.reservation, &partition.closed) {
            (None, _) if partition.needs_reservation => Denial::NeedsReservation,
            (Some(own), _) if !submitter.may_use(cluster, own) => Denial::Reservation(own.name.clone()),
            (Some(own), _) if !self.fits_reservation() => Denial::OutsideReservation(own.name.clone()),
            (_, Some(state)) => return Some(Obstacle::PartitionClosed { state: state.clone() }),
            _ => submitter.refusal(cluster, partition)?,
        };
        Some(Obstacle::Refused(refusal))
    }

    /// Why sbatch would take no job that names this partition, whatever others it names (job_mgr.c, `_valid_job_part`).
    pub(super) fn rejection(&self) -> Option<Obstacle> {
        let enforces_all = self.cluster.config.as_ref().is_some_and(|config| config.enforces_all_partitions);
        match Submitter::of(self.job).partition_denial(self.cluster, self.partition) {
            Some(denial) if enforces_all || matches!(denial, Denial::Group { .. }) => {
                Some(Obstacle::Refused(denial))
            }
            _ => self.size().err().filter(|cause| {
                enforces_all
                    && matches!(
                        cause,
                        Obstacle::MaxTime { .. } | Obstacle::MaxNodes { .. } | Obstacle::MinNodes { .. }
                    )
            }),
        }
    }

    pub(super) fn reservation_to_come(&self) -> Option<Obstacle> {
        let own = self.reservation.filter(|own| own.start > self.cluster.now && !own.is_flexible)?;
        Some(Obstacle::ReservationToCome {
            name: own.name.clone(),
            wait: own.start.duration_since(self.cluster.now),
        })
    }

    /// What would have to be known to be sure that no limit or licence holds the job back.
    pub(super) fn limits_gap(&self) -> Option<Gap> {
        let (cluster, submitter) = (self.cluster, Submitter::of(self.job));
        let is_whole = cluster.accounting.as_ref().is_some_and(|all| all.is_whole && !all.qos.is_empty());
        let hides_accounts =
            || (cluster.hides("usage") || cluster.hides("users")) && submitter.accounts(cluster).len() < 2;
        let is_unseen = |limit: &&Limit| {
            limit.is_shared()
                && limit.counted.is_none()
                && (limit.is_budget() || cluster.visibility != Visibility::All)
        };
        match (submitter.user, &self.job.request.shape.licenses) {
            (_, Some(_)) if cluster.licenses.is_none() => Some(Gap::Licenses),
            (_, Some(asked)) if asked.contains('|') => Some(Gap::LicenseChoice),
            _ if !cluster.enforces_limits() => None,
            _ if !is_whole => Some(Gap::Limits),
            (None, _) => Some(Gap::User),
            (Some(user), _) if hides_accounts() => Some(Gap::HiddenAccounts(user.into())),
            _ => self.limits.iter().find(is_unseen).cloned().map(Gap::LimitUse),
        }
    }
}
