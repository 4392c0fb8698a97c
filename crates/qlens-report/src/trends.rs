//! Pools and shares over time.

use std::collections::BTreeMap;

use jiff::Timestamp;
use qlens_model::{Error, Note, PoolPoint, PoolSample, Samples, SharePoint, ShareSample, Unit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::reading::AnsweredSource;
use crate::wording::Caveat;
use crate::{Period, Report, ReportScope, StatusRow};

/// A longer stretch is cut into about so many steps.
const MOST_POINTS: i64 = 96;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct PoolTrend {
    pub pool: String,
    pub unit: Unit,
    /// Points that are further apart than this have a gap between them, in which nothing was seen.
    pub step_s: i64,
    pub points: Vec<PoolPoint>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ShareTrend {
    pub name: String,
    pub parent: Option<String>,
    pub step_s: i64,
    pub points: Vec<SharePoint>,
}

fn present_point(row: &StatusRow, at: Timestamp) -> PoolPoint {
    let [total, busy, waiting] =
        [row.capacity.total, row.capacity.busy, row.waiting].map(|count| count.map(|count| count as f64));
    PoolPoint { at, total, busy, waiting }
}

/// A whole number of sampling periods.
fn step_s(first: Option<Timestamp>, now: Timestamp, period_s: i64) -> i64 {
    let span_s = first.map_or(0, |first| now.duration_since(first).as_secs());
    ((span_s - 1).max(0) / (MOST_POINTS * period_s) + 1) * period_s
}

/// The points of each step, with the instant at which it begins.
fn steps<P>(points: &[P], at: fn(&P) -> Timestamp, step_s: i64) -> impl Iterator<Item = (Timestamp, &[P])> {
    let start = move |point: &P| at(point).as_second().div_euclid(step_s) * step_s;
    points
        .chunk_by(move |a, b| start(a) == start(b))
        .map(move |step| (Timestamp::from_second(start(&step[0])).unwrap_or_default(), step))
}

/// What `read` finds in the source's history, or else nothing and a note.
fn kept<Sample>(
    source: AnsweredSource,
    notes: &mut Vec<Note>,
    read: impl FnOnce(&dyn Samples) -> Result<Vec<Sample>, Error>,
) -> Vec<Sample> {
    match source.history.samples.as_deref().map(read) {
        Some(Ok(samples)) => return samples,
        Some(Err(cause)) => notes.push(Caveat::NoTrend(&cause).into()),
        None => notes.push(Caveat::NoSamples.into()),
    }
    Vec::new()
}

impl ReportScope<'_> {
    /// `period` gives it for a source's own instant. If it reaches the present, that is the last sample.
    pub(crate) fn pool_trends(
        &self,
        period: impl Fn(Timestamp) -> Result<Period, Error>,
    ) -> Result<Report<PoolTrend>, Error> {
        self.gather(|source, notes| {
            let (now, Period { since, until }) =
                (source.snapshot.taken_at, period(source.snapshot.taken_at)?);
            let kept = kept(source, notes, |samples| samples.of_pools(since));
            let step_s = step_s(kept.first().map(|sample| sample.point.at), until, PoolSample::PERIOD_S);
            let mut by_pool: BTreeMap<String, Vec<PoolPoint>> = BTreeMap::new();
            for PoolSample { pool, point } in kept.into_iter().filter(|sample| sample.point.at < until) {
                by_pool.entry(pool).or_default().push(point);
            }
            let trend = |row: StatusRow| {
                let mut all = by_pool.remove(&row.pool).unwrap_or_default();
                all.extend((until == now).then(|| present_point(&row, now)));
                let point = |(at, step): (Timestamp, &[PoolPoint])| {
                    let of =
                        |field: fn(&PoolPoint) -> Option<f64>| step.iter().filter_map(field).reduce(f64::max);
                    PoolPoint { at, total: of(|p| p.total), busy: of(|p| p.busy), waiting: of(|p| p.waiting) }
                };
                let points = steps(&all, |point| point.at, step_s).map(point).collect();
                PoolTrend { pool: row.pool, unit: row.unit, step_s, points }
            };
            let pools = StatusRow::sampled(source.snapshot).into_iter();
            Ok(pools
                .filter(|row| self.filter.shows_pool(&row.pool) && !row.is_all_zero())
                .map(trend)
                .collect())
        })
    }

    /// Only siblings compete, so a report is of one parent's children.
    pub(crate) fn share_trends(
        &self,
        parent: Option<&str>,
        period: impl Fn(Timestamp) -> Result<Period, Error>,
    ) -> Result<Report<ShareTrend>, Error> {
        self.gather(|source, notes| {
            let (snapshot, now) = (source.snapshot, source.snapshot.taken_at);
            let Period { since, until } = period(now)?;
            snapshot
                .shares
                .as_ref()
                .filter(|_| !source.is_confined)
                .ok_or_else(|| Error::Unavailable("no shares were read".into()))?;
            let kept = kept(source, notes, |samples| samples.of_shares(parent, since));
            let step_s =
                step_s(kept.first().map(|sample| sample.point.at), until, ShareSample::period_s(snapshot));
            let mut by_name: BTreeMap<String, Vec<SharePoint>> = BTreeMap::new();
            for ShareSample { name, point, .. } in kept.into_iter().filter(|sample| sample.point.at < until) {
                by_name.entry(name).or_default().push(point);
            }
            let trend = |ShareSample { parent, name, point }| {
                let mut all = by_name.remove(&name).unwrap_or_default();
                all.extend((until == now).then_some(point));
                let point = |(at, step): (Timestamp, &[SharePoint])| {
                    Some(SharePoint { at, used: step.iter().map(|point| point.used).reduce(f64::max)? })
                };
                let points = steps(&all, |point| point.at, step_s).filter_map(point).collect();
                ShareTrend { name, parent, step_s, points }
            };
            let children = ShareSample::all(snapshot).into_iter();
            Ok(children.filter(|sample| sample.parent.as_deref() == parent).map(trend).collect())
        })
    }
}
