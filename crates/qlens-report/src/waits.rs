//! How long jobs have waited.

use std::collections::{BTreeMap, HashSet};
use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use qlens_forecast::Record;
use qlens_model::{Error, Job, JobState, Place, words};
use serde::{Deserialize, Serialize};

use crate::queue::{require_jobs, waited_s};
use crate::reading::Answered;
use crate::{Report, Survey, TrackRecord};

/// The upper ends of the histogram's bins; a last bin takes the rest.
const BIN_ENDS_S: [i64; 7] = [60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86_400];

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

    /// A key to sort by, and the group's name.
    fn of(self, job: &Job, eligible: Timestamp, zone: &TimeZone) -> (u64, Option<String>) {
        let named = |name: &Option<String>| (0, Some(name.clone().unwrap_or_else(|| "unknown".into())));
        match self {
            Self::Pool => (0, None),
            Self::User => named(&job.user),
            Self::Account => named(&job.account),
            Self::Hour => (0, Some(eligible.to_zoned_datetime(zone.clone()).strftime("%H:00").to_string())),
            Self::Day => (0, Some(eligible.to_zoned_datetime(zone.clone()).date().to_string())),
            Self::Size => match (job.gpus, job.cpus) {
                (Some(gpus @ 1..), _) => size_class(gpus, "GPU", 1 << 32),
                (_, Some(cpus @ 1..)) => size_class(cpus, "CPU", 0),
                _ => named(&None),
            },
        }
    }
}

/// `1 GPU`, `2 GPUs`, `3-4 GPUs`, `5-8 GPUs`...
fn size_class(size: u64, noun: &str, order: u64) -> (u64, Option<String>) {
    let most = size.min(1 << 31).next_power_of_two();
    let name = words::count(most, noun);
    (order + most, Some(if most > 2 { format!("{}-{name}", words::grouped(most / 2 + 1)) } else { name }))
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

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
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

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Bin {
    /// `None` for the last bin.
    pub under_s: Option<i64>,
    pub jobs: u64,
}

/// Waits, each with how many jobs had it.
#[derive(Default)]
struct Tally {
    started: Vec<(i64, u64)>,
    waiting: Vec<(i64, u64)>,
    abandoned: u64,
}

fn total(waits: &[(i64, u64)]) -> u64 {
    waits.iter().map(|(_, jobs)| jobs).sum()
}

/// By nearest rank, so that the figure is a wait that some job really had.
fn quantile(sorted: &[(i64, u64)], percent: u64) -> Option<i64> {
    let (rank, mut seen) = ((total(sorted) * percent).div_ceil(100), 0);
    sorted.iter().find_map(|(wait, jobs)| {
        seen += jobs;
        (seen >= rank).then_some(*wait)
    })
}

impl Tally {
    fn row(mut self, pool: &str, group: Option<String>, track_record: Option<TrackRecord>) -> WaitsRow {
        self.started.sort_unstable();
        let mut all = [&self.started[..], &self.waiting[..]].concat();
        all.sort_unstable();
        let mut histogram: Vec<Bin> =
            BIN_ENDS_S.map(Some).into_iter().chain([None]).map(|under_s| Bin { under_s, jobs: 0 }).collect();
        self.started
            .iter()
            .for_each(|(wait, jobs)| histogram[BIN_ENDS_S.partition_point(|end| end <= wait)].jobs += jobs);
        WaitsRow {
            pool: pool.to_owned(),
            group,
            jobs: total(&self.started),
            abandoned: self.abandoned,
            p50_s: quantile(&self.started, 50),
            p90_s: quantile(&self.started, 90),
            max_s: self.started.last().map(|(wait, _)| *wait),
            waiting: total(&self.waiting),
            oldest_waiting_s: self.waiting.iter().map(|(wait, _)| *wait).max(),
            p50_with_waiting_s: quantile(&all, 50),
            p90_with_waiting_s: quantile(&all, 90),
            histogram,
            track_record,
        }
    }
}

/// The jobs of the history that have left the queue, and that the scheduler no longer lists.
fn forgotten(source: Answered) -> Vec<Job> {
    let listed: HashSet<_> = source.snapshot.jobs.iter().map(|job| (&job.id, job.started)).collect();
    let is_forgotten = |record: &&Record| {
        record.started.or(record.ended).is_some() && !listed.contains(&(&record.id, record.started))
    };
    let job = |record: &Record| {
        let Record { pool, user, account, gpus, cpus, tasks, eligible, started, ended, .. } = record.clone();
        let places = vec![Place { pool, ..Place::default() }];
        Job {
            user,
            account,
            gpus,
            cpus,
            tasks,
            eligible: Some(eligible),
            started,
            ended,
            places,
            state: JobState::Ended,
            ..Job::default()
        }
    };
    source.hindsight.jobs.iter().filter(is_forgotten).map(job).collect()
}

impl Survey<'_> {
    /// `since` gives the window's start for a source's own instant. A job counts if it joined the
    /// line within the window, or is still in it.
    pub fn waits(
        &self,
        since: impl Fn(Timestamp) -> Option<Timestamp>,
        by: Grouping,
        zone: &TimeZone,
    ) -> Result<Report<WaitsRow>, Error> {
        self.gather(|source, _| {
            let snapshot = source.snapshot;
            require_jobs(snapshot)?;
            self.filter.owner.check(source)?;
            let since = since(snapshot.taken_at);
            let mut tallies: BTreeMap<(&str, (u64, Option<String>)), Tally> = BTreeMap::new();
            let forgotten = forgotten(source);
            for job in
                snapshot.jobs.iter().chain(&forgotten).filter(|job| self.filter.owner.owns(source, job))
            {
                let Some((eligible, wait)) = job.eligible.zip(waited_s(snapshot, job)) else { continue };
                let counts = match job.state {
                    JobState::Waiting => true,
                    JobState::Running | JobState::Ended => since.is_none_or(|since| eligible >= since),
                    JobState::Blocked | JobState::Stuck => false,
                };
                for place in job
                    .places
                    .iter()
                    .filter(|place| counts && !place.barred && self.filter.shows_pool(&place.pool))
                {
                    let tally = tallies.entry((&place.pool, by.of(job, eligible, zone))).or_default();
                    match (job.state, job.started) {
                        (JobState::Waiting, _) => tally.waiting.push((wait, job.tasks)),
                        (_, Some(_)) => tally.started.push((wait, job.tasks)),
                        (JobState::Ended, None) => tally.abandoned += job.tasks,
                        (_, None) => {}
                    }
                }
            }
            let record = source.hindsight.model.as_deref().map(TrackRecord::of);
            Ok(tallies
                .into_iter()
                .map(|((pool, (_, group)), tally)| tally.row(pool, group, record))
                .collect())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_is_the_wait_at_that_rank() {
        let tens: Vec<(i64, u64)> = (1..=10).map(|wait| (wait * 10, 1)).collect();
        assert_eq!([quantile(&tens, 50), quantile(&tens, 90)], [Some(50), Some(90)]);
        assert_eq!(
            [quantile(&[(5, 9), (600, 1)], 90), quantile(&[(5, 8), (600, 2)], 90)],
            [Some(5), Some(600)]
        );
        assert_eq!(quantile(&[], 50), None);
    }
}
