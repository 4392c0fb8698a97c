//! Prometheus metrics. The work is done once a poll; a scrape only adds the sources' health.

mod catalogue;
mod pools;
mod series;
mod shapes;
mod starts;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;
use qlens_model::{Classes, Error, Needs, Topic};
use qlens_report::{Reading, Report, ReportScope, RowFilter, Sourced};

use catalogue::Metric;
use series::Series;
use starts::Starts;

/// How the polling of one source is going.
#[derive(Debug, Clone, Default)]
pub struct Health {
    /// As in its [`Reading`].
    pub source: String,
    pub kind: String,
    /// Whether the last poll succeeded.
    pub is_up: bool,
    /// Of the last poll; `None` before the first has ended.
    pub poll_duration: Option<Duration>,
    pub last_success: Option<Timestamp>,
    pub rate_limit_remaining: Option<u64>,
}

/// The series of one set of readings. The default has none, and stands before the first poll.
#[derive(Debug, Clone, Default)]
pub struct Metrics {
    text: String,
    starts: Starts,
}

impl Metrics {
    /// The `Content-Type` of what [`Metrics::render`] gives.
    pub const CONTENT_TYPE: &str = prometheus_client::encoding::prometheus_text::CONTENT_TYPE;

    /// `readings` were made with [`Needs::present`]. The wait histograms go on from `previous`, and
    /// a reading that it has seen already adds nothing to them.
    pub fn new(readings: &[Reading], classes: &Classes, previous: &Self) -> Self {
        let (needs, filter) = (Needs::present(), RowFilter::default());
        let scope = ReportScope { readings, needs: &needs, filter: &filter };
        // No series holds a queued job's planned start, which is the costly part of that report.
        let unplanned = ReportScope { needs: &Needs::of(&[Topic::Jobs]), ..scope };
        let mut series = Series::default();
        let status = rows(scope.status(true));
        pools::capacity(&mut series, &status);
        pools::nodes(&mut series, &rows(scope.nodes()));
        pools::demand(&mut series, readings, &status);
        pools::reasons(&mut series, readings, &rows(unplanned.queue(false)));
        pools::shares(&mut series, &rows(scope.shares()));
        shapes::fits(&mut series, &scope, classes);
        let starts = previous.starts.after(readings);
        starts.add_to(&mut series);
        Self { text: series.into_text(), starts }
    }

    /// The body of one scrape.
    pub fn render(&self, sources: &[Health], now: Timestamp) -> String {
        let mut series = Series::default();
        series.set(Metric::Build, &[("version", env!("CARGO_PKG_VERSION"))], Some(1.0));
        for health in sources {
            let labels = &[("source", &*health.source), ("kind", &*health.kind)];
            series.count(Metric::SourceUp, labels, Some(health.is_up.into()));
            series.set(Metric::PollDuration, labels, health.poll_duration.map(|took| took.as_secs_f64()));
            series.set(Metric::LastSuccess, labels, health.last_success.map(|at| at.as_second() as f64));
            series.set(Metric::SourceAge, labels, health.last_success.map(|at| seconds_between(at, now)));
            series.count(Metric::RateLimit, labels, health.rate_limit_remaining);
        }
        series.into_text() + &self.text
    }
}

/// A report that no source could give has no rows, and so no series.
fn rows<Row>(report: Result<Report<Row>, Error>) -> Vec<Sourced<Row>> {
    report.map(|report| report.rows).unwrap_or_default()
}

fn seconds_between(earlier: Timestamp, later: Timestamp) -> f64 {
    later.duration_since(earlier).as_secs_f64().max(0.0)
}
