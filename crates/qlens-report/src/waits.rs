//! How long jobs have waited.

use std::collections::{BTreeMap, HashSet};
use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use qlens_model::{Error, JobState, PastJob, Snapshot, words};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::position::waited_s;
use crate::reading::AnsweredSource;
use crate::wording::Caveat;
use crate::{Period, Report, ReportScope, TrackRecord};

/// The upper ends of the histogram's bins; a last bin takes the rest.
const BIN_ENDS_S: [i64; 7] = [60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86_400];
/// Added to a size in GPUs, which sorts after every size in CPUs.
const IN_GPUS: i64 = 1 << 32;

/// What splits a pool's waits further.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Grouping {
    #[default]
    Pool,
    Size,
    User,
    Account,
    Hour,
    Day,
}

impl Grouping {
    pub const NAMES: [&str; 6] = ["pool", "size", "user", "account", "hour", "day"];
    const ALL: [Self; 6] = [Self::Pool, Self::Size, Self::User, Self::Account, Self::Hour, Self::Day];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// A number and a name, by which groups sort. It is worked out for every job, so it allocates nothing.
    pub(crate) fn key<'a>(self, job: &PastJob<'a>, zone: &TimeZone) -> (i64, &'a str) {
        let class = |size: u64| size.min(1 << 31).next_power_of_two().cast_signed();
        match self {
            Self::Pool => (0, ""),
            Self::User => (0, job.user.unwrap_or("unknown")),
            Self::Account => (0, job.account.unwrap_or("unknown")),
            Self::Hour => (zone.to_datetime(job.eligible).hour().into(), ""),
            Self::Day => {
                let date = zone.to_datetime(job.eligible).date();
                (i64::from(date.year()) * 1000 + i64::from(date.day_of_year()), "")
            }
            Self::Size => match (job.gpus, job.cpus) {
                (Some(gpus @ 1..), _) => (IN_GPUS + class(gpus), ""),
                (_, Some(cpus @ 1..)) => (class(cpus), ""),
                _ => (0, "unknown"),
            },
        }
    }

    /// The name of the job's group.
    pub(crate) fn label(self, job: &PastJob, zone: &TimeZone) -> Option<String> {
        Some(match (self, self.key(job, zone)) {
            (Self::Pool, _) => return None,
            (Self::Hour, (hour, _)) => format!("{hour:02}:00"),
            (Self::Day, _) => zone.to_datetime(job.eligible).date().to_string(),
            (Self::Size, (most @ IN_GPUS.., _)) => size_class(most - IN_GPUS, "GPU"),
            (Self::Size, (most @ 1.., _)) => size_class(most, "CPU"),
            (Self::Size | Self::User | Self::Account, (_, name)) => name.to_owned(),
        })
    }
}

/// `1 GPU`, `2 GPUs`, `3-4 GPUs`, `5-8 GPUs`...
fn size_class(most: i64, noun: &str) -> String {
    let most = most.unsigned_abs();
    let name = words::count(most, noun);
    if most > 2 { format!("{}-{name}", words::grouped(most / 2 + 1)) } else { name }
}

impl FromStr for Grouping {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL
            .into_iter()
            .find(|grouping| grouping.name() == name)
            .ok_or_else(|| format!("waits are grouped by {}", Self::NAMES.join(", ")))
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct WaitsRow {
    pub pool: String,
    pub group: Option<String>,
    /// Those that started. The quantiles, the longest wait and the histogram are of these.
    pub jobs: u64,
    /// Those that left the queue without starting.
    pub abandoned: u64,
    pub p50_s: Option<i64>,
    pub p90_s: Option<i64>,
    pub max_s: Option<i64>,
    /// Those that still wait.
    pub waiting: u64,
    pub oldest_waiting_s: Option<i64>,
    /// With those that still wait counted at their wait so far, so a lower bound.
    pub p50_with_waiting_s: Option<i64>,
    pub p90_with_waiting_s: Option<i64>,
    pub histogram: Vec<Bin>,
    /// How the forecasts have fared, in all of the source's pools together.
    pub track_record: Option<TrackRecord>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Bin {
    /// `None` for the last bin.
    pub under_s: Option<i64>,
    pub jobs: u64,
}

/// For each wait in seconds, how many jobs had it.
pub(crate) type Waits = BTreeMap<i64, u64>;

#[derive(Default)]
struct WaitCounts {
    group: Option<String>,
    started: Waits,
    waiting: Waits,
    abandoned: u64,
}

/// By nearest rank, so that the figure is a wait that some job really had.
pub(crate) fn quantile(waits: &Waits, percent: u64) -> Option<i64> {
    let (rank, mut seen) = ((waits.values().sum::<u64>() * percent).div_ceil(100), 0);
    waits.iter().find_map(|(wait, jobs)| {
        seen += jobs;
        (seen >= rank).then_some(*wait)
    })
}

impl WaitCounts {
    fn row(self, pool: String, track_record: Option<TrackRecord>) -> WaitsRow {
        let mut all = self.started.clone();
        self.waiting.iter().for_each(|(wait, jobs)| *all.entry(*wait).or_default() += jobs);
        let mut histogram: Vec<Bin> =
            BIN_ENDS_S.map(Some).into_iter().chain([None]).map(|under_s| Bin { under_s, jobs: 0 }).collect();
        self.started
            .iter()
            .for_each(|(wait, jobs)| histogram[BIN_ENDS_S.partition_point(|end| end <= wait)].jobs += jobs);
        WaitsRow {
            pool,
            group: self.group,
            jobs: self.started.values().sum(),
            abandoned: self.abandoned,
            p50_s: quantile(&self.started, 50),
            p90_s: quantile(&self.started, 90),
            max_s: self.started.keys().next_back().copied(),
            waiting: self.waiting.values().sum(),
            oldest_waiting_s: self.waiting.keys().next_back().copied(),
            p50_with_waiting_s: quantile(&all, 50),
            p90_with_waiting_s: quantile(&all, 90),
            histogram,
            track_record,
        }
    }
}

/// A pool, and a [`Grouping::key`].
type WaitsGroup = (String, i64, String);

struct GroupedWaits<'a> {
    by: Grouping,
    zone: &'a TimeZone,
    period: Period,
    /// Only jobs of exactly so many GPUs count.
    size: Option<u64>,
    all: BTreeMap<WaitsGroup, WaitCounts>,
    /// Its buffers serve every look-up.
    sought: WaitsGroup,
}

impl GroupedWaits<'_> {
    fn add(&mut self, job: &PastJob, state: JobState, wait: i64) {
        if job.eligible > self.period.until || self.size.is_some_and(|size| job.gpus != Some(size)) {
            return;
        }
        let (number, name) = self.by.key(job, self.zone);
        job.pool.clone_into(&mut self.sought.0);
        self.sought.1 = number;
        name.clone_into(&mut self.sought.2);
        let tally = match self.all.get_mut(&self.sought) {
            Some(known) => known,
            None => {
                let new = WaitCounts { group: self.by.label(job, self.zone), ..WaitCounts::default() };
                self.all.entry(self.sought.clone()).or_insert(new)
            }
        };
        match (state, job.started) {
            (JobState::Waiting, _) => *tally.waiting.entry(wait).or_default() += job.tasks,
            (_, Some(_)) => *tally.started.entry(wait).or_default() += job.tasks,
            (JobState::Ended, None) => tally.abandoned += job.tasks,
            (_, None) => {}
        }
    }

    fn add_listed(&mut self, snapshot: &Snapshot, owns: impl Fn(Option<&str>) -> bool) {
        for job in snapshot.jobs.iter().filter(|job| owns(job.user.as_deref())) {
            let Some((eligible, wait)) = job.eligible.zip(waited_s(snapshot, job)) else { continue };
            let counts = match job.state {
                JobState::Waiting => true,
                JobState::Running | JobState::Ended => Some(eligible) >= self.period.since,
                JobState::Blocked | JobState::Stuck => false,
            };
            let qlens_model::Job { ref id, gpus, cpus, tasks, started, ended, .. } = *job;
            let (user, account) = (job.user.as_deref(), job.account.as_deref());
            for place in job.places.iter().filter(|place| counts && !place.barred) {
                let pool = &place.pool;
                let here = PastJob { id, pool, user, account, gpus, cpus, tasks, eligible, started, ended };
                self.add(&here, job.state, wait);
            }
        }
    }

    /// The jobs of the history that have left the queue, and that the scheduler no longer lists.
    fn add_forgotten(
        &mut self,
        source: AnsweredSource,
        owns: impl Fn(Option<&str>) -> bool,
    ) -> Result<(), Error> {
        let Some(past) = &source.history.jobs else { return Ok(()) };
        let listed: HashSet<_> = source.snapshot.jobs.iter().map(|job| (&*job.id, job.started)).collect();
        past.each(self.period.since, &mut |job| {
            if let Some(left) = job.started.or(job.ended).filter(|left| job.eligible <= *left)
                && owns(job.user)
                && !listed.contains(&(job.id, job.started))
            {
                self.add(&job, JobState::Ended, left.duration_since(job.eligible).as_secs());
            }
        })
    }
}

impl ReportScope<'_> {
    /// `period` gives it for a source's own instant. A job counts if it joined the line within it, or did so before
    /// and is still there.
    pub fn waits(
        &self,
        period: impl Fn(Timestamp) -> Result<Period, Error>,
        by: Grouping,
        size: Option<u64>,
        zone: &TimeZone,
    ) -> Result<Report<WaitsRow>, Error> {
        self.gather(|source, notes| {
            let snapshot = source.snapshot;
            source.check_jobs(&self.filter.owner)?;
            let mut period = period(snapshot.taken_at)?;
            if period.until == snapshot.taken_at {
                // The cluster's clock may be ahead of the one that timed the reading.
                period.until = Timestamp::MAX;
            }
            let owns = |user: Option<&str>| source.is_user(&self.filter.owner, user);
            let mut tallies =
                GroupedWaits { by, zone, period, size, all: BTreeMap::new(), sought: WaitsGroup::default() };
            if let Err(cause) = tallies.add_forgotten(source, owns) {
                // A part of the past would pass for all of it.
                tallies.all.clear();
                notes.push(Caveat::NoEarlierJobs(cause).into());
            }
            tallies.add_listed(snapshot, owns);
            let record = source.history.model.as_deref().map(TrackRecord::of);
            let shown = tallies.all.into_iter().filter(|((pool, ..), _)| self.filter.shows_pool(pool));
            Ok(shown.map(|((pool, ..), tally)| tally.row(pool, record.clone())).collect())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_is_the_wait_at_that_rank() {
        let tens: Waits = (1..=10).map(|wait| (wait * 10, 1)).collect();
        assert_eq!([quantile(&tens, 50), quantile(&tens, 90)], [Some(50), Some(90)]);
        assert_eq!(
            [quantile(&[(5, 9), (600, 1)].into(), 90), quantile(&[(5, 8), (600, 2)].into(), 90)],
            [Some(5), Some(600)]
        );
        assert_eq!(quantile(&Waits::new(), 50), None);
    }
}
