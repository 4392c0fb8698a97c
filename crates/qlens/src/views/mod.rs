//! How each report reads as a page. A view words and arranges; it computes no answer.

mod advice;
mod availability;
mod fit;
mod free;
mod jobs;
mod limits;
mod never;
mod nodes;
mod overview;
mod priority;
mod runs;
mod simulate;
mod start;
mod status;
mod tournament;
mod trends;
mod usage;
mod waits;
mod what_if;
mod why;
mod work;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use qlens_forecast::Forecast;
use qlens_model::{Code, Reason, words};
use qlens_report::{QueueRow, Report, SourceState, Sourced, StartEstimate};

use crate::output::TableBuilder;
pub(crate) use availability::availability;
pub(crate) use fit::{fit, fit_progress};
pub(crate) use free::free;
pub(crate) use jobs::{queue, queue_table, running, running_table};
pub(crate) use limits::limits;
pub(crate) use never::never;
pub(crate) use nodes::nodes;
pub(crate) use overview::{first_screen, overview, work};
pub(crate) use priority::{priorities, priority_comparison, share_table, shares, standings};
pub(crate) use runs::held_runs;
pub(crate) use simulate::simulate;
pub(crate) use status::{GAUGE_MARKS, pool_grid, status};
pub(crate) use tournament::round;
pub(crate) use trends::{pool_trends, share_trends};
pub(crate) use usage::usage;
pub(crate) use waits::waits;
pub(crate) use what_if::what_if;
pub(crate) use why::why;
pub(crate) use work::{lead_row, progress};

/// What every view needs besides its rows.
pub(crate) struct Context<'a> {
    zone: TimeZone,
    now: Timestamp,
    sources: &'a [SourceState],
}

impl<'a> Context<'a> {
    pub(crate) fn new<Row>(report: &'a Report<Row>, zone: TimeZone) -> Self {
        Self { zone, now: report.taken_at, sources: &report.sources }
    }

    /// Names the sources and the instant.
    pub(crate) fn heading(&self) -> String {
        let named = |source: &SourceState| match (source.ok, source.name.contains(&source.kind)) {
            (false, _) => format!("{} (failed)", source.name),
            _ if source.stale => format!("{} (stale)", source.name),
            (true, true) => source.name.clone(),
            (true, false) => format!("{} ({})", source.name, source.kind),
        };
        let sources = self.sources.iter().map(named).collect::<Vec<_>>().join(", ");
        format!(
            "{sources} at {}",
            self.now.to_zoned_datetime(self.zone.clone()).strftime("%H:%M %Z on %a %-d %b %Y")
        )
    }

    fn has_several_sources(&self) -> bool {
        self.sources.len() > 1
    }

    /// A pool's name, with its source where there are several.
    pub(crate) fn pool(&self, source: &str, pool: &str) -> String {
        if self.has_several_sources() { format!("{source}: {pool}") } else { pool.to_owned() }
    }

    /// A source's name where there are several, and else nothing.
    fn source(&self, source: &str) -> String {
        if self.has_several_sources() { source.to_owned() } else { String::new() }
    }

    /// Recordings of several sources can be of different instants.
    fn now_at(&self, source: &str) -> Timestamp {
        self.sources.iter().find(|one| one.name == source).and_then(|one| one.taken_at).unwrap_or(self.now)
    }

    /// A planned start in a table's cell.
    fn start(&self, source: &str, estimate: &StartEstimate) -> String {
        match (estimate.planned_start, estimate.start_condition.as_ref().map(|condition| &condition.code)) {
            (Some(start), _) if start <= self.now_at(source) => "now".into(),
            (Some(start), _) => self.time(start),
            (None, Some(Code::Never)) => "never".into(),
            (None, Some(_)) => "?".into(),
            (None, None) => String::new(),
        }
    }

    /// The scheduler's estimate under its name, where qlens has no start: `Slurm says 14:20`.
    fn fallback_start(&self, source: &str, job: &QueueRow) -> Option<String> {
        let start = self.time(job.fallback_start()?);
        let source = job.second_queue.as_ref().map_or(source, |second| &second.source);
        let kind = self.sources.iter().find(|one| one.name == source).map_or("scheduler", |one| &one.kind);
        let (initial, rest) = kind.split_at_checked(1)?;
        Some(format!("{}{rest} says {start}", initial.to_uppercase()))
    }

    fn job_starts<'t>(
        &self,
        table: TableBuilder<'t, Sourced<QueueRow>>,
    ) -> TableBuilder<'t, Sourced<QueueRow>> {
        self.starts(table, |row| (&row.source, &row.estimate), |row| self.fallback_start(&row.source, row))
    }

    /// The columns for when jobs start. The plan is the first to give way, if every row that has one has a forecast.
    fn starts<'t, Row>(
        &self,
        table: TableBuilder<'t, Row>,
        estimate: impl Fn(&Row) -> (&str, &StartEstimate),
        fallback: impl Fn(&Row) -> Option<String>,
    ) -> TableBuilder<'t, Row> {
        let planned = |row| fallback(row).unwrap_or_else(|| self.start(estimate(row).0, estimate(row).1));
        if table.rows().iter().all(|row| estimate(row).1.forecast.is_none()) {
            return table.number("START", planned);
        }
        let forecast = |row, pick: fn(Forecast) -> Timestamp| {
            let (source, estimate) = estimate(row);
            estimate
                .forecast
                .map(pick)
                .map(|time| if time <= self.now_at(source) { "now".into() } else { self.time(time) })
        };
        let is_only_planned = |row| {
            estimate(row).1.forecast.is_none()
                && (estimate(row).1.planned_start.is_some() || fallback(row).is_some())
        };
        let needs_plan = table.rows().iter().any(is_only_planned);
        let without_forecast = |row| if is_only_planned(row) { String::new() } else { planned(row) };
        let table = table
            .number("PROBABLY", |row| {
                forecast(row, |forecast| forecast.p50).unwrap_or_else(|| without_forecast(row))
            })
            .number("9 IN 10 BY", |row| forecast(row, |forecast| forecast.p90).unwrap_or_default())
            .optional(6)
            .number("PLANNED", planned);
        if needs_plan { table } else { table.optional(2) }
    }

    /// An instant in a sentence: `at 14:20, in 2h 20m`.
    fn when(&self, source: &str, instant: Timestamp) -> String {
        let ahead = instant.duration_since(self.now_at(source));
        if ahead.is_positive() {
            format!("{}, in {}", self.time(instant), words::duration(ahead))
        } else {
            "now".into()
        }
    }

    /// As short as stays clear: `14:20`, `Sat 14:20`, `3 Jan 14h`.
    fn time(&self, instant: Timestamp) -> String {
        let (then, now) =
            (instant.to_zoned_datetime(self.zone.clone()), self.now.to_zoned_datetime(self.zone.clone()));
        let format = match (then.date() - now.date()).get_days() {
            0 => "%H:%M",
            1..=6 => "%a %H:%M",
            -180..=180 => "%-d %b %Hh",
            _ => "%-d %b %Y",
        };
        then.strftime(format).to_string()
    }
}

/// Unknown is never shown as zero, or as nothing.
pub(crate) fn count(number: Option<u64>) -> String {
    number.map_or("?".into(), words::grouped)
}

pub(crate) fn span(seconds: Option<i64>) -> String {
    seconds.map(|seconds| words::duration(SignedDuration::from_secs(seconds))).unwrap_or_default()
}

fn percent(part: Option<f64>) -> String {
    part.map(|part| format!("{:.0}%", part * 100.0)).unwrap_or_default()
}

/// A code that qlens does not know is shown as the scheduler wrote it.
fn brief(reason: Option<&Reason>) -> String {
    match reason {
        Some(Reason { code: Code::Other, text }) => text.clone(),
        Some(reason) => reason.code.as_ref().replace('_', " "),
        None => String::new(),
    }
}

fn text(value: Option<&String>) -> &str {
    value.map_or("", String::as_str)
}

/// A bar of this height, from 0 to 1. Anything above 0 shows.
fn bar(height: f64) -> char {
    const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    BARS[((height * 8.0).ceil() as usize).min(8)]
}
