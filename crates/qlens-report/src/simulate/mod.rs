//! The past played again, as the site is and with changes, beside what really happened.

mod plays;
mod workload;

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use qlens_model::{Error, Note, Pool, SimulatedJob, SimulatedStart, SiteChange, Unit, Visibility, words};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::questions::Terms;
use crate::reading::AnsweredSource;
use crate::waits::{Waits, quantile};
use crate::what_if::ChangedSite;
use crate::wording::{Caveat, SimulationVerdict};
use crate::{Grouping, Period, Report, ReportScope};
pub use plays::SimulationControl;
use workload::PastWorkload;

const MOST_VARIANTS: usize = 12;
/// A replay whose mean wait is further from the real one than this part of it is not trusted.
const WIDEST_GAP: f64 = 0.25;
/// A gap is taken as a part of at least this, since a few seconds are no more than a scheduler's own delay.
const LEAST_WAIT_S: f64 = 60.0;

/// One group of a pool's jobs, under one variant.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct SimulateRow {
    pub pool: String,
    pub group: Option<String>,
    /// The changes, in words that follow "with".
    pub variant: Option<String>,
    /// Those that waited in the period, and that the site as it is could run.
    pub jobs: u64,
    pub unit: Unit,
    pub real: SimulatedWaits,
    /// On the site as it is.
    pub replayed: SimulatedWaits,
    /// Of the jobs that the changed site could run.
    pub changed: Option<SimulatedWaits>,
    /// Those that it could not.
    pub refused: u64,
    /// For the whole pool, by how much of the real mean wait the replayed one is longer.
    pub gap: f64,
    /// The gap is small enough to conclude from.
    pub trusted: bool,
    /// What follows for the whole pool, in a sentence or two.
    pub verdict: String,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct SimulatedWaits {
    pub mean_s: Option<f64>,
    pub p50_s: Option<i64>,
    pub p90_s: Option<i64>,
    /// Those that have not started by now. They count at their wait so far.
    pub unstarted: u64,
    /// The part of the pool's units that these jobs kept busy over the period, from 0 to 1.
    pub utilization: Option<f64>,
}

/// What became of some jobs in one course of events.
#[derive(Clone, Default)]
struct Course {
    waits: Waits,
    unstarted: u64,
    refused: u64,
    unit_seconds: f64,
}

impl Course {
    fn add(&mut self, job: &SimulatedJob, start: SimulatedStart, units: u64, period: Period, now: Timestamp) {
        if let SimulatedStart::At(start) = start {
            let end = start.checked_add(job.run_time).unwrap_or(now);
            self.unit_seconds += units as f64 * period.overlap_s(start, end) as f64;
        }
        if job.started.is_some_and(|started| Some(started) < period.since) || job.arrives > period.until {
            return;
        }
        let until = match start {
            SimulatedStart::At(start) => start,
            SimulatedStart::Waiting => now,
            SimulatedStart::Unplayable => return self.refused += 1,
        };
        self.unstarted += u64::from(start == SimulatedStart::Waiting);
        *self.waits.entry(until.duration_since(job.arrives).as_secs().max(0)).or_default() += 1;
    }

    fn jobs(&self) -> u64 {
        self.waits.values().sum()
    }

    fn summary(&self, pool: Option<&Pool>, length_s: f64) -> SimulatedWaits {
        let total: f64 = self.waits.iter().map(|(wait, jobs)| *wait as f64 * *jobs as f64).sum();
        let size = pool.and_then(|pool| pool.capacity.total).filter(|size| *size > 0);
        SimulatedWaits {
            mean_s: (self.jobs() > 0).then(|| total / self.jobs() as f64),
            p50_s: quantile(&self.waits, 50),
            p90_s: quantile(&self.waits, 90),
            unstarted: self.unstarted,
            utilization: size.map(|size| self.unit_seconds / size as f64 / length_s),
        }
    }
}

/// The real course, the replayed one, and one for each variant.
#[derive(Clone)]
struct Courses {
    group: Option<String>,
    all: Vec<Course>,
}

/// Every choice of one alternative for each change.
fn variants(changes: &[Vec<SiteChange>]) -> Result<Vec<Vec<SiteChange>>, Error> {
    if changes.iter().fold(1, |count: usize, one| count.saturating_mul(one.len())) > MOST_VARIANTS {
        return Err(Error::Usage(format!("a simulation compares at most {MOST_VARIANTS} variants")));
    }
    let extended = |all: Vec<Vec<SiteChange>>, alternatives: &Vec<SiteChange>| {
        let with = |variant: &Vec<SiteChange>| {
            Vec::from_iter(alternatives.iter().map(|one| [&variant[..], std::slice::from_ref(one)].concat()))
        };
        all.iter().flat_map(with).collect()
    };
    Ok(changes.iter().fold(if changes.is_empty() { Vec::new() } else { vec![Vec::new()] }, extended))
}

impl ReportScope<'_> {
    pub(crate) fn simulate(&self, terms: &Terms) -> Result<Report<SimulateRow>, Error> {
        let variants = variants(&terms.changes)?;
        let variants =
            variants.iter().map(|changes| self.changed_sites(changes)).collect::<Result<Vec<_>, _>>()?;
        let sites_of =
            |index: usize| Vec::from_iter(variants.iter().filter_map(|sites| sites[index].as_ref()));
        let concerned = self.readings.iter().enumerate().map(|(index, reading)| {
            if variants.is_empty() || !sites_of(index).is_empty() {
                reading.clone()
            } else {
                reading.in_background()
            }
        });
        let scope = ReportScope { readings: &Vec::from_iter(concerned), ..*self };
        scope.gather(|source, notes| {
            let index = self.readings.iter().position(|reading| reading.name == source.name);
            self.simulate_source(source, &index.map(sites_of).unwrap_or_default(), terms, notes)
        })
    }

    fn simulate_source(
        &self,
        source: AnsweredSource,
        variants: &[&ChangedSite],
        terms: &Terms,
        notes: &mut Vec<Note>,
    ) -> Result<Vec<SimulateRow>, Error> {
        if source.snapshot.visibility != Visibility::All || source.is_confined {
            return Err(Error::Unavailable(
                "a simulation takes everyone's jobs, and they cannot be seen".into(),
            ));
        }
        let mut period = terms.period(source.snapshot.taken_at)?;
        let workload = PastWorkload::read(source, period.since)?;
        let Some(first) = workload.jobs.first().map(|job| job.arrives) else { return Ok(Vec::new()) };
        if workload.open == workload.jobs.len() as u64 {
            return Err(Error::Unavailable(
                "no job is known to have ended in that time, so there is no past to play".into(),
            ));
        }
        let from = *period.since.insert(period.since.map_or(first, |since| since.max(first)));
        let sites =
            Vec::from_iter([source.rules].into_iter().chain(variants.iter().map(|site| &*site.rules)));
        let plays =
            plays::play_all(&sites, (from, period.until), &workload.kinds, &workload.jobs, &terms.control)?;
        let starts = Vec::from_iter(plays.iter().map(|play| &play.starts[..]));
        let (pools, unplayable) = self.tally(source, &workload, &starts, period, terms.by, &terms.zone());

        let caveats = [
            Some(Caveat::Simulated { has_changes: !variants.is_empty() }),
            (unplayable > 0).then_some(Caveat::Unplayable(unplayable)),
            (workload.withdrawn > 0).then_some(Caveat::Withdrawn(workload.withdrawn)),
            (workload.open > 0).then_some(Caveat::OpenJobs(workload.open)),
        ];
        notes.extend(caveats.into_iter().flatten().map(Note::from).chain(plays[0].notes.iter().cloned()));
        let length_s = period.until.duration_since(from).as_secs_f64().max(1.0);
        let mut rows = Vec::new();
        for (name, (whole, groups)) in pools.into_iter().filter(|(_, (whole, _))| whole.all[0].jobs() > 0) {
            let pool_in = |site: usize| sites[site].snapshot().pools.iter().find(|pool| pool.name == name);
            // The real course and the replayed one are both on the first site.
            let summary = |courses: &Courses, course: usize| {
                courses.all[course].summary(pool_in(course.saturating_sub(1)), length_s)
            };
            let [real, replayed] = [0, 1].map(|course| summary(&whole, course).mean_s.unwrap_or(0.0));
            let gap = (replayed - real) / real.max(LEAST_WAIT_S);
            let trusted = gap.abs() <= WIDEST_GAP;
            for variant in (0..variants.len()).map(Some).chain(variants.is_empty().then_some(None)) {
                let changed = |courses: &Courses| variant.map(|variant| summary(courses, variant + 2));
                let refused =
                    |courses: &Courses| variant.map_or(0, |variant| courses.all[variant + 2].refused);
                let verdict = SimulationVerdict {
                    real: summary(&whole, 0),
                    replayed: summary(&whole, 1),
                    changed: changed(&whole),
                    refused: refused(&whole),
                    trusted,
                };
                rows.extend(groups.values().filter(|courses| courses.all[0].jobs() > 0).map(|courses| {
                    SimulateRow {
                        pool: name.into(),
                        group: courses.group.clone(),
                        variant: variant.map(|variant| words::list(&variants[variant].changes, usize::MAX)),
                        jobs: courses.all[0].jobs(),
                        unit: pool_in(0).map(|pool| pool.unit).unwrap_or_default(),
                        real: summary(courses, 0),
                        replayed: summary(courses, 1),
                        changed: changed(courses),
                        refused: refused(courses),
                        gap,
                        trusted,
                        verdict: verdict.to_string(),
                    }
                }));
            }
        }
        Ok(rows)
    }

    /// By pool, the courses of all its jobs and of each group that is shown. Also counts the jobs that were not played.
    fn tally<'w>(
        &self,
        source: AnsweredSource,
        workload: &'w PastWorkload,
        starts: &[&[SimulatedStart]],
        period: Period,
        by: Grouping,
        zone: &TimeZone,
    ) -> (BTreeMap<&'w str, PoolCourses<'w>>, u64) {
        let units = BTreeMap::from_iter(source.snapshot.pools.iter().map(|pool| (&*pool.name, pool.unit)));
        let none = |group| Courses { group, all: vec![Course::default(); starts.len() + 1] };
        let (mut pools, mut unplayable) = (BTreeMap::<&str, PoolCourses>::new(), 0);
        for (index, job) in workload.jobs.iter().enumerate() {
            let past = workload.lent(job);
            if !self.filter.shows_pool(past.pool) {
                continue;
            }
            if starts[0][index] == SimulatedStart::Unplayable {
                unplayable += 1;
                continue;
            }
            let size = match units.get(past.pool) {
                Some(Unit::Gpu) => past.gpus,
                Some(Unit::Cpu) => past.cpus,
                _ => Some(1),
            };
            let (whole, groups) = pools.entry(past.pool).or_insert_with(|| (none(None), BTreeMap::new()));
            let own = source.is_user(&self.filter.owner, past.user);
            let group =
                own.then(|| groups.entry(by.key(&past, zone)).or_insert_with(|| none(by.label(&past, zone))));
            for courses in [whole].into_iter().chain(group) {
                let real = job.started.map_or(SimulatedStart::Waiting, SimulatedStart::At);
                for (course, start) in courses
                    .all
                    .iter_mut()
                    .zip([real].into_iter().chain(starts.iter().map(|play| play[index])))
                {
                    course.add(job, start, size.unwrap_or(0), period, source.snapshot.taken_at);
                }
            }
        }
        (pools, unplayable)
    }
}

/// Those of all a pool's jobs, and those of each group by its [`Grouping::key`].
type PoolCourses<'a> = (Courses, BTreeMap<(i64, &'a str), Courses>);
