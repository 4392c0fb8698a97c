//! The wait histograms.
//!
//! A Prometheus histogram may only grow: `rate` reads any fall as a restart. So this counts each
//! start once, as polls show it, and leaves the choice of a window to the query.

use std::collections::{BTreeMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Snapshot, Visibility};
use qlens_report::Reading;

use super::catalogue::Metric;
use super::seconds_between;
use super::series::{Histogram, Series};

const HOUR: u32 = 3600;
const BOUNDS_S: [u32; 11] =
    [10, 60, 300, 900, HOUR, 2 * HOUR, 4 * HOUR, 12 * HOUR, 24 * HOUR, 72 * HOUR, 168 * HOUR];
/// How long after a start a scheduler may first list it.
const LATENESS: SignedDuration = SignedDuration::from_mins(15);

/// By source.
#[derive(Debug, Clone, Default)]
pub(super) struct Starts(BTreeMap<String, Counted>);

#[derive(Debug, Clone)]
struct Counted {
    /// Earlier starts are done with, or came before the first poll.
    since: Timestamp,
    /// The later ones that are counted. A requeued job starts again under the same id.
    seen: HashSet<(String, Timestamp)>,
    by_pool: BTreeMap<String, Histogram>,
}

impl Starts {
    pub(super) fn after(&self, readings: &[Reading]) -> Self {
        let mut starts = self.clone();
        for reading in readings.iter().filter(|reading| !reading.is_background) {
            if let Ok(rules) = &reading.outcome {
                starts.take_in(&reading.name, rules.snapshot());
            }
        }
        starts
    }

    fn take_in(&mut self, source: &str, snapshot: &Snapshot) {
        if snapshot.visibility != Visibility::All {
            return;
        }
        let first = || Counted { since: snapshot.taken_at, seen: HashSet::new(), by_pool: BTreeMap::new() };
        let Counted { since, seen, by_pool } = self.0.entry(source.to_owned()).or_insert_with(first);
        // A pool starts at zero, or `rate` would miss its first start.
        by_pool.retain(|name, _| snapshot.pools.iter().any(|pool| pool.name == *name));
        for pool in &snapshot.pools {
            by_pool.entry(pool.name.clone()).or_insert_with(|| Histogram::new(&BOUNDS_S));
        }
        for job in snapshot.jobs.iter().filter(|job| !job.state.is_queued()) {
            if let Some((eligible, started)) = job.eligible.zip(job.started)
                && started >= *since
                && eligible <= started
                && let Some(waits) = job.places.first().and_then(|place| by_pool.get_mut(&place.pool))
                && seen.insert((job.part_of.as_ref().unwrap_or(&job.id).clone(), started))
            {
                waits.observe(seconds_between(eligible, started));
            }
        }
        *since = snapshot.taken_at.checked_sub(LATENESS).map_or(*since, |settled| settled.max(*since));
        seen.retain(|(_, started)| started >= since);
    }

    pub(super) fn add_to(&self, series: &mut Series) {
        for (source, counted) in &self.0 {
            for (pool, waits) in &counted.by_pool {
                series.histogram(Metric::Waits, &[("source", source), ("pool", pool)], waits.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use qlens_model::{Job, JobState, Place, Pool};

    use super::*;

    /// Each job is its id, when it joined the line and when it started.
    fn poll(starts: &mut Starts, now: i64, jobs: &[(&str, i64, i64)]) -> String {
        let at = |second| Timestamp::from_second(second).unwrap();
        let job = |&(id, eligible, started): &(&str, i64, i64)| Job {
            id: id.into(),
            state: JobState::Running,
            places: vec![Place { pool: "gpu".into(), ..Place::default() }],
            eligible: Some(at(eligible)),
            started: Some(at(started)),
            ..Job::default()
        };
        let snapshot = Snapshot {
            taken_at: at(now),
            visibility: Visibility::All,
            pools: vec![Pool { name: "gpu".into(), ..Pool::default() }],
            jobs: jobs.iter().map(job).collect(),
            ..Snapshot::default()
        };
        starts.take_in("lab", &snapshot);
        let mut series = Series::default();
        starts.add_to(&mut series);
        let text = series.into_text();
        let value = |part: &str| text.lines().find(|line| line.contains(part))?.rsplit(' ').next();
        ["le=\"60", "_count", "_sum"].map(|part| value(part).unwrap()).join(" ")
    }

    #[test]
    fn each_start_counts_once_and_nothing_falls() {
        let starts = &mut Starts::default();
        let (old, quick, late) = (("1", 0, 500), ("2", 970, 1030), ("3", 940, 1040));
        assert_eq!(poll(starts, 1000, &[old]), "0 0 0.0", "it started before the first poll");
        assert_eq!(poll(starts, 1060, &[old, quick]), "1 1 60.0");
        assert_eq!(poll(starts, 1060, &[old, quick]), "1 1 60.0", "a stale reading");
        assert_eq!(poll(starts, 1120, &[late]), "1 2 160.0", "listed a poll late");
        assert_eq!(poll(starts, 9000, &[quick, late, ("4", 2000, 2005)]), "2 3 165.0", "after an outage");
        assert_eq!(poll(starts, 9060, &[late, ("2", 9010, 9020)]), "3 4 175.0", "requeued");
        assert_eq!(starts.0["lab"].seen.len(), 1, "old starts are forgotten");
    }
}
