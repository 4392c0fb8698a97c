//! What was used in a period, and by whom.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use qlens_model::zone::Rfc3339;
use qlens_model::{Error, PastRun, Share, ShareKind, Snapshot, Unit, Visibility};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::runs::each_run;
use crate::waits::{Waits, quantile};
use crate::wording::Caveat;
use crate::{Grouping, Period, Report, ReportScope};

/// The outcomes that count as a failure. A cancelled or preempted job has not failed.
const FAILURES: [&str; 8] = [
    "failed",
    "timeout",
    "out_of_memory",
    "node_fail",
    "boot_fail",
    "deadline",
    "launch_failed",
    "startup_failure",
];

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct UsageRow {
    pub group: String,
    #[serde(flatten)]
    pub used: Used,
    /// Whose hours `share` and `change` are of: GPUs if the source used any.
    pub unit: Unit,
    /// Its part of what all groups used, from 0 to 1.
    pub share: Option<f64>,
    /// The part that its shares or its quota entitle it to.
    pub entitled: Option<f64>,
    /// Of the waits of the jobs that started in the period.
    pub p50_s: Option<i64>,
    pub p90_s: Option<i64>,
    /// In the period of the same length before; `None` unless the known past covers that.
    pub previous: Option<Used>,
    /// Since then: 0.25 is a quarter more.
    pub change: Option<f64>,
    #[schemars(with = "Rfc3339")]
    pub since: Timestamp,
    #[schemars(with = "Rfc3339")]
    pub until: Timestamp,
}

/// Only the part of a job that lies within the period counts.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Used {
    /// Those that ran at some time in the period.
    pub jobs: u64,
    /// Those of them that failed or timed out in it.
    pub failed: u64,
    /// Each is `None` where the source does not count it.
    pub gpu_hours: Option<f64>,
    pub cpu_hours: Option<f64>,
    pub runner_hours: Option<f64>,
}

impl Used {
    pub fn hours(&self, unit: Unit) -> f64 {
        let hours = match unit {
            Unit::Gpu => self.gpu_hours,
            Unit::Cpu => self.cpu_hours,
            Unit::Runner => self.runner_hours,
        };
        hours.unwrap_or(0.0)
    }

    fn none(has_runners: bool) -> Self {
        let (cores, runner_hours) = ((!has_runners).then_some(0.0), has_runners.then_some(0.0));
        Self { gpu_hours: cores, cpu_hours: cores, runner_hours, ..Self::default() }
    }

    fn add(&mut self, run: &PastRun, period: Period, now: Timestamp) {
        let Some(started) = run.job.started else { return };
        let seconds = period.overlap_s(started, run.job.ended.unwrap_or(now));
        if seconds == 0 && !period.contains(started) {
            return;
        }
        let has_failed = run.job.ended.is_some_and(|ended| period.contains(ended))
            && run.outcome.is_some_and(|outcome| FAILURES.contains(&outcome));
        self.jobs += run.job.tasks;
        self.failed += if has_failed { run.job.tasks } else { 0 };
        let amounts = [
            (&mut self.gpu_hours, run.job.gpus),
            (&mut self.cpu_hours, run.job.cpus),
            (&mut self.runner_hours, Some(1)),
        ];
        for (hours, units) in amounts {
            *hours = hours.map(|hours| {
                hours + units.unwrap_or(0) as f64 * run.job.tasks as f64 * seconds as f64 / 3600.0
            });
        }
    }
}

/// Each share's part of the whole tree, by its weight among its siblings. A user's is the sum over their accounts.
fn by_weight(shares: &[Share], kind: ShareKind) -> HashMap<&str, f64> {
    let mut siblings: HashMap<Option<&str>, f64> = HashMap::new();
    shares.iter().for_each(|share| {
        *siblings.entry(share.parent.as_deref()).or_default() += share.weight.unwrap_or(0.0)
    });
    let (mut parts, mut ancestors): (HashMap<&str, f64>, Vec<Option<f64>>) = Default::default();
    for share in shares {
        ancestors.truncate(share.depth);
        let of_parent = |above: &Option<f64>| {
            Some((*above)? * share.weight? / siblings[&share.parent.as_deref()].max(1.0))
        };
        let part = ancestors.last().map_or(Some(1.0), of_parent);
        ancestors.push(part);
        if let Some(part) = part.filter(|_| share.kind == kind && share.depth > 0) {
            *parts.entry(&share.name).or_default() += part;
        }
    }
    parts
}

fn entitlements(snapshot: &Snapshot, by: Grouping, unit: Unit) -> HashMap<&str, f64> {
    let shares = snapshot.shares.as_deref().unwrap_or_default();
    match by {
        Grouping::Account => by_weight(shares, ShareKind::Account),
        Grouping::User => by_weight(shares, ShareKind::User),
        // Only quota is an entitlement: a partition's nodes may be another's too.
        _ if shares.iter().any(|share| share.kind == ShareKind::ClusterQueue) => {
            let pools = snapshot.pools.iter().filter(|pool| pool.unit == unit);
            let quotas = pools.filter_map(|pool| Some((&*pool.name, pool.capacity.total? as f64)));
            let all: f64 = quotas.clone().map(|(_, quota)| quota).sum();
            quotas.map(|(name, quota)| (name, quota / all.max(1.0))).collect()
        }
        _ => HashMap::new(),
    }
}

struct GroupUsage {
    used: Used,
    previous: Used,
    waits: Waits,
}

impl ReportScope<'_> {
    /// The groups that used most come first. `period` gives it for a source's own instant.
    pub(crate) fn usage(
        &self,
        period: impl Fn(Timestamp) -> Result<Period, Error>,
        by: Grouping,
    ) -> Result<Report<UsageRow>, Error> {
        if !matches!(by, Grouping::Pool | Grouping::Account | Grouping::User) {
            return Err(Error::Usage("usage is grouped by pool, account or user".into()));
        }
        self.gather(|source, notes| {
            let (snapshot, now) = (source.snapshot, source.snapshot.taken_at);
            source.check_jobs(&self.filter.owner)?;
            let (period, has_runners) =
                (period(now)?, snapshot.pools.iter().any(|pool| pool.unit == Unit::Runner));
            let (previous, none) = (period.previous(), Used::none(has_runners));
            let (mut groups, mut all, mut first) = (BTreeMap::<String, GroupUsage>::new(), none, now);
            each_run(source, previous.unwrap_or(period).since, |run, _| {
                // A job that still runs is listed however little of the past is.
                first = first.min(run.job.ended.and(run.job.started).unwrap_or(now));
                if !self.filter.shows_pool(run.job.pool) {
                    return;
                }
                all.add(&run, period, now);
                if !source.is_user(&self.filter.owner, run.job.user) {
                    return;
                }
                let name = by.label(&run.job, &TimeZone::UTC).unwrap_or_else(|| run.job.pool.into());
                let group = groups.entry(name).or_insert(GroupUsage {
                    used: none,
                    previous: none,
                    waits: Waits::new(),
                });
                group.used.add(&run, period, now);
                previous.inspect(|previous| group.previous.add(&run, *previous, now));
                if let Some(started) = run.job.started.filter(|started| period.contains(*started)) {
                    *group
                        .waits
                        .entry(started.duration_since(run.job.eligible).as_secs().max(0))
                        .or_default() += run.job.tasks;
                }
            })?;
            // The past is taken to cover a period if it has a job from that period's first tenth.
            let covers = |period: Period| {
                period.since.is_none_or(|since| {
                    first.duration_since(since) <= period.until.duration_since(since) / 10
                })
            };
            let knows_previous = previous.is_some_and(covers);
            if !covers(period) {
                notes.push(Caveat::ShortPast(now.duration_since(first)).into());
            }
            let unit = [Unit::Runner, Unit::Gpu].into_iter().find(|unit| all.hours(*unit) > 0.0);
            let unit = unit.unwrap_or(if has_runners { Unit::Runner } else { Unit::Cpu });
            let (entitled, ratio) = (entitlements(snapshot, by, unit), |part: f64, whole: f64| {
                (whole > 0.0).then(|| part / whole)
            });
            let starts = snapshot.jobs.iter().filter_map(|job| job.started);
            let since = period.since.unwrap_or_else(|| starts.fold(first, Timestamp::min));
            let row = |(group, GroupUsage { used, previous, waits }): (String, GroupUsage)| UsageRow {
                share: ratio(used.hours(unit), all.hours(unit))
                    .filter(|_| snapshot.visibility == Visibility::All),
                entitled: entitled.get(&*group).copied(),
                p50_s: quantile(&waits, 50),
                p90_s: quantile(&waits, 90),
                previous: knows_previous.then_some(previous),
                change: ratio(used.hours(unit), previous.hours(unit))
                    .filter(|_| knows_previous)
                    .map(|ratio| ratio - 1.0),
                since,
                until: period.until,
                group,
                used,
                unit,
            };
            let is_shown =
                |row: &UsageRow| row.used.jobs > 0 || row.previous.is_some_and(|before| before.jobs > 0);
            let mut rows = Vec::from_iter(groups.into_iter().map(row).filter(is_shown));
            rows.sort_by(|a, b| {
                let by = |unit| b.used.hours(unit).total_cmp(&a.used.hours(unit));
                by(unit).then(by(Unit::Cpu))
            });
            Ok(rows)
        })
    }
}
