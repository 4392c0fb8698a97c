//! A question put to a changed site, with how its answer differs from the real one.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use qlens_model::zone::Rfc3339;
use qlens_model::{Capacity, Error, Needs, Plan, Rules, SiteChange, Start, Unit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::reading::AnsweredSource;
use crate::wording::Caveat;
use crate::{Reading, Report, ReportScope, StartEstimate};

/// Each takes a copy of the site.
const MOST_CHANGES: usize = 20;
/// A start that moves by less is the same start.
const TOLERANCE: SignedDuration = SignedDuration::from_secs(30);

/// The changes that an answer supposes, and what they do.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Hypothetical {
    /// Each in words that follow "with".
    pub changes: Vec<String>,
    /// Those whose capacity differs.
    pub pools: Vec<PoolDifference>,
    /// Where planned starts differ.
    pub starts: Vec<StartDifference>,
    /// The job or the shape that was asked about, in each pool.
    pub asked: Vec<AskedDifference>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PoolDifference {
    pub pool: String,
    pub unit: Unit,
    pub before: Capacity,
    pub after: Capacity,
}

/// The queued jobs of one pool that ask for one model. Each task of an array counts, at the start of its first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct StartDifference {
    pub pool: String,
    pub model: Option<String>,
    /// Those that have a planned start either way. The last start and the mean wait are of these.
    pub jobs: u64,
    /// Some of what is counted are the tasks of arrays.
    #[serde(default)]
    pub has_tasks: bool,
    pub sooner: u64,
    pub later: u64,
    /// Those that could start, and with the changes cannot.
    pub stopped: u64,
    /// Those that could not start, and with the changes can.
    pub freed: u64,
    /// Those whose planned start is known on just one side.
    pub uncertain: u64,
    pub before: PlannedStarts,
    pub after: PlannedStarts,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct PlannedStarts {
    #[schemars(with = "Option<Rfc3339>")]
    pub last: Option<Timestamp>,
    /// From now.
    pub mean_wait_s: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AskedDifference {
    pub pool: String,
    pub before: AskedStart,
    pub after: AskedStart,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AskedStart {
    #[serde(flatten)]
    pub estimate: StartEstimate,
    /// For a shape, how many copies would start now.
    pub now: Option<u64>,
}

type StartInPool<Row> = fn(&Row) -> (String, AskedStart);

/// One source with the changes that concern it.
pub(crate) struct ChangedSite {
    pub rules: Arc<dyn Rules>,
    pub changes: Vec<String>,
}

impl PlannedStarts {
    /// `jobs` is how many there are with these `tasks`.
    fn add(&mut self, start: Timestamp, now: Timestamp, tasks: u64, jobs: u64) {
        let wait = start.duration_since(now).as_secs_f64().max(0.0);
        self.mean_wait_s += (wait - self.mean_wait_s) * tasks as f64 / jobs.max(1) as f64;
        self.last = self.last.max(Some(start));
    }
}

impl StartDifference {
    fn add(&mut self, before: &Start, after: &Start, now: Timestamp, tasks: u64) {
        self.has_tasks |= tasks > 1;
        let count = match (before, after) {
            (Start::At(before), Start::At(after)) => {
                self.jobs += tasks;
                self.before.add(*before, now, tasks, self.jobs);
                self.after.add(*after, now, tasks, self.jobs);
                match after.duration_since(*before) {
                    shift if shift.abs() < TOLERANCE => return,
                    shift if shift.is_negative() => &mut self.sooner,
                    _ => &mut self.later,
                }
            }
            (Start::At(_), Start::Unknown(_)) | (Start::Unknown(_), Start::At(_)) => &mut self.uncertain,
            (Start::Unknown(_), _) | (_, Start::Unknown(_)) => return,
            _ if after.needs_action() && !before.needs_action() => &mut self.stopped,
            _ if before.needs_action() && !after.needs_action() => &mut self.freed,
            // It waited for jobs to end, and now need not, or the reverse.
            (Start::After(_), Start::At(_)) => &mut self.sooner,
            (Start::At(_), Start::After(_)) => &mut self.later,
            _ => return,
        };
        *count += tasks;
    }
}

fn pool_differences(before: AnsweredSource, after: AnsweredSource) -> Vec<PoolDifference> {
    let former = BTreeMap::from_iter(before.snapshot.pools.iter().map(|pool| (&pool.name, pool.capacity)));
    let none = Capacity { total: Some(0), online: Some(0), busy: Some(0), free: Some(0) };
    let pools = after.snapshot.pools.iter().map(|pool| PoolDifference {
        pool: pool.name.clone(),
        unit: pool.unit,
        before: former.get(&pool.name).copied().unwrap_or(none),
        after: pool.capacity,
    });
    pools.filter(|pool| pool.before != pool.after).collect()
}

impl ReportScope<'_> {
    /// For each of the readings; `None` where no change concerns it. Some source must take each change.
    pub(crate) fn changed_sites(&self, changes: &[SiteChange]) -> Result<Vec<Option<ChangedSite>>, Error> {
        self.require_one()?;
        if changes.len() > MOST_CHANGES {
            return Err(Error::Usage(format!("give at most {MOST_CHANGES} changes")));
        }
        let mut sites = Vec::from_iter(self.readings.iter().map(|_| None::<ChangedSite>));
        for change in changes {
            let (mut is_taken, mut refusals) = (false, Vec::new());
            for (reading, site) in
                self.readings.iter().zip(&mut sites).filter(|(reading, _)| !reading.is_background)
            {
                let Some(rules) = site.as_ref().map(|site| &site.rules).or(reading.outcome.as_ref().ok())
                else {
                    continue;
                };
                match rules.changed(change) {
                    Ok(Some(rules)) => {
                        let mut changes = site.take().map(|site| site.changes).unwrap_or_default();
                        changes.push(change.to_string());
                        (*site, is_taken) = (Some(ChangedSite { rules: rules.into(), changes }), true);
                    }
                    Ok(None) => {}
                    Err(refusal) => refusals.push((reading, refusal)),
                }
            }
            match (is_taken, refusals.is_empty()) {
                (true, _) => {}
                (false, true) => {
                    return Err(Error::Usage(format!(
                        "--{} applies to none of these sources",
                        change.flag()
                    )));
                }
                (false, false) => return Err(self.failure(refusals.into_iter())),
            }
        }
        Ok(sites)
    }

    /// The answer for the sources that the changes concern. Of a question about one job or shape, `asked` gives
    /// each row's pool and start.
    pub(crate) fn what_if<Row>(
        &self,
        changes: &[Vec<SiteChange>],
        answer: impl Fn(&ReportScope) -> Result<Report<Row>, Error>,
        asked: Option<StartInPool<Row>>,
    ) -> Result<Report<Row>, Error> {
        if changes.is_empty() {
            return answer(self);
        }
        if changes.iter().any(|alternatives| alternatives.len() > 1) {
            return Err(Error::Usage("only `simulate` compares a list of counts; give one".into()));
        }
        let sites = self.changed_sites(&changes.concat())?;
        let changed = |(reading, site): (&Reading, &Option<ChangedSite>)| match site {
            Some(site) => {
                reading.supposing(Arc::clone(&site.rules), Caveat::Hypothetical(&site.changes).into())
            }
            None => reading.in_background(),
        };
        let readings = Vec::from_iter(self.readings.iter().zip(&sites).map(changed));
        let scope = ReportScope { readings: &readings, ..*self };
        let mut report = answer(&scope)?;
        let real = asked.and_then(|_| answer(self).ok());
        for (reading, site) in
            self.readings.iter().zip(sites).filter_map(|(reading, site)| Some((reading, site?)))
        {
            let (before, after) = (self.source_named(&reading.name)?, scope.source_named(&reading.name)?);
            let starts_in = |report: &Report<Row>| {
                let rows = report.rows.iter().filter(|row| row.source == reading.name);
                Vec::from_iter(rows.filter_map(|row| Some(asked?(row))))
            };
            let mut former = BTreeMap::from_iter(real.iter().flat_map(starts_in));
            let compared =
                |(pool, after)| Some(AskedDifference { before: former.remove(&pool)?, after, pool });
            let hypothetical = Hypothetical {
                changes: site.changes,
                pools: pool_differences(before, after)
                    .into_iter()
                    .filter(|row| self.filter.shows_pool(&row.pool))
                    .collect(),
                starts: self.start_differences(before, after),
                asked: starts_in(&report).into_iter().filter_map(compared).collect(),
            };
            if let Some(state) = report.sources.iter_mut().find(|state| state.name == reading.name) {
                state.hypothetical = Some(hypothetical.into());
            }
        }
        Ok(report)
    }

    fn start_differences(&self, before: AnsweredSource, after: AnsweredSource) -> Vec<StartDifference> {
        let planning = ReportScope { needs: &Needs::present(), ..*self };
        let [former, changed]: [&Plan; 2] = [before, after].map(|source| &planning.predictions(source).plan);
        let mut groups: BTreeMap<(&str, Option<&str>), StartDifference> = BTreeMap::new();
        for (job, starts) in after.snapshot.jobs.iter().zip(former.starts.iter().zip(&changed.starts)) {
            let mut places = job.places.iter().filter(|place| self.filter.shows_pool(&place.pool));
            if let ((Some(before), Some(start)), Some(place)) = (starts, places.next())
                && after.is_of(&self.filter.owner, job)
            {
                let model = job.facts.as_ref().and_then(|facts| facts.gpu_model.as_deref());
                groups.entry((&place.pool, model)).or_default().add(
                    before,
                    start,
                    after.snapshot.taken_at,
                    job.tasks,
                );
            }
        }
        let named = groups.into_iter().map(|((pool, model), group)| StartDifference {
            pool: pool.into(),
            model: model.map(Into::into),
            ..group
        });
        let moved = |group: &StartDifference| {
            group.sooner + group.later + group.stopped + group.freed + group.uncertain
        };
        let mut differences = Vec::from_iter(named.filter(|group| moved(group) > 0));
        differences.sort_by_key(|group| std::cmp::Reverse(moved(group)));
        differences
    }
}
