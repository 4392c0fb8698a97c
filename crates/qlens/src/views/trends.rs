//! Pools and shares over time, as lines of small bars.

use jiff::Timestamp;
use qlens_model::{PoolPoint, words};
use qlens_report::{PoolTrend, Report, ShareTrend, Sourced};

use super::{Context, bar};
use crate::output::{Page, TableBuilder};

const BARS_IN_LINE: i64 = 24;
const NO_PAST: &str = "No earlier sample is kept. `qlens serve` takes one every five minutes, and `qlens sync` one at each run.";

/// From the first sample of any row to the present.
struct TimeAxis {
    from: Timestamp,
    until: Timestamp,
}

impl TimeAxis {
    fn of(instants: impl Iterator<Item = Timestamp> + Clone) -> Option<Self> {
        let (from, until) = instants.clone().min().zip(instants.max())?;
        (from < until).then_some(Self { from, until })
    }

    /// Each bar is the highest value of its part of the stretch, and a blank is a part with none.
    fn line(&self, points: &[(Timestamp, f64)], step_s: i64, top: f64) -> String {
        let span_s = self.until.duration_since(self.from).as_secs() + 1;
        let part = |at: Timestamp, later_s| {
            (at.duration_since(self.from).as_secs() + later_s) * BARS_IN_LINE / span_s
        };
        let highest = |index| {
            points
                .iter()
                .filter(|(at, _)| (part(*at, 0)..=part(*at, step_s - 1)).contains(&index))
                .map(|(_, value)| *value)
                .reduce(f64::max)
        };
        (0..BARS_IN_LINE).map(|index| highest(index).map_or(' ', |value| bar(value / top))).collect()
    }

    fn legend(&self, context: &Context) -> String {
        let span = words::duration(self.until.duration_since(self.from));
        format!("The {span} up to {}. A blank is a time with no sample.", context.time(self.until))
    }
}

fn most(points: &[(Timestamp, f64)]) -> Option<f64> {
    points.iter().map(|(_, value)| *value).reduce(f64::max)
}

pub(crate) fn pool_trends(report: &Report<PoolTrend>, context: &Context) -> Page {
    let instants = report.rows.iter().flat_map(|row| row.points.iter().map(|point| point.at));
    let Some(axis) = TimeAxis::of(instants) else { return Page::default().text(NO_PAST) };
    let series = |row: &PoolTrend, field: fn(&PoolPoint) -> Option<f64>| -> Vec<_> {
        row.points.iter().filter_map(|point| Some((point.at, field(point)?))).collect()
    };
    let (busy, waiting) = (|row| series(row, |point| point.busy), |row| series(row, |point| point.waiting));
    let whole = |value: Option<f64>| value.map_or("?".into(), |value| words::grouped(value.ceil() as u64));
    let capacity = |row| most(&[busy(row), series(row, |point| point.total)].concat()).unwrap_or(1.0);
    let table = TableBuilder::of(&report.rows)
        .section("SOURCE", |row| context.source(&row.source))
        .column("POOL", |row| row.pool.as_str())
        .cut_to(12)
        .column("BUSY", |row| axis.line(&busy(row), row.step_s, capacity(row)))
        .number("MOST", |row| whole(most(&busy(row))))
        .column("WAITING", |row| axis.line(&waiting(row), row.step_s, most(&waiting(row)).unwrap_or(1.0)))
        .number("MOST", |row| whole(most(&waiting(row))));
    Page::default().table(table).aside(axis.legend(context))
}

pub(crate) fn share_trends(report: &Report<ShareTrend>, context: &Context) -> Page {
    if report.rows.is_empty() {
        return Page::default().text("No share stands there. `qlens shares` shows the tree.");
    }
    let series =
        |row: &Sourced<ShareTrend>| row.points.iter().map(|point| (point.at, point.used)).collect::<Vec<_>>();
    let all: Vec<_> = report.rows.iter().flat_map(series).collect();
    let Some(axis) = TimeAxis::of(all.iter().map(|(at, _)| *at)) else {
        return Page::default().text(NO_PAST);
    };
    let table = TableBuilder::of(&report.rows)
        .section("SOURCE", |row| context.source(&row.source))
        .column("NAME", |row| row.name.as_str())
        .column("USED", |row| axis.line(&series(row), row.step_s, most(&series(row)).unwrap_or(1.0)))
        .number("MOST", |row| format!("{:.3}", most(&series(row)).unwrap_or(0.0)));
    Page::default().table(table).aside(axis.legend(context))
}
