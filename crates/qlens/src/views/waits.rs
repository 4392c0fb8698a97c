use qlens_model::words;
use qlens_report::{Grouping, Report, WaitsRow};

use super::{Context, bar, span, text};
use crate::output::{Page, TableBuilder};

pub(crate) fn waits(report: &Report<WaitsRow>, by: Grouping, context: &Context) -> Page {
    if report.rows.is_empty() {
        return Page::default().text("No job waited in that time.");
    }
    let unless_zero = |number: u64| if number > 0 { words::grouped(number) } else { String::new() };
    let table = match by {
        Grouping::Pool => TableBuilder::of(&report.rows)
            .section("SOURCE", |row| context.source(&row.source))
            .column("POOL", |row| row.pool.as_str()),
        _ => TableBuilder::of(&report.rows)
            .section("POOL", |row| context.pool(&row.source, &row.pool))
            .column(by.name().to_uppercase(), |row| text(row.group.as_ref())),
    };
    let table = table
        .cut_to(12)
        .number("STARTED", |row| words::grouped(row.jobs))
        .number("GAVE UP", |row| unless_zero(row.abandoned))
        .optional(2)
        .number("WAITING", |row| unless_zero(row.waiting))
        .number("P50", |row| at_least(row.p50_s, row.p50_with_waiting_s))
        .number("P90", |row| at_least(row.p90_s, row.p90_with_waiting_s))
        .number("LONGEST", |row| at_least(row.max_s, row.oldest_waiting_s))
        .column("SPREAD", |row| spread(row))
        .optional(3);
    let mut legend =
        "SPREAD: under 1m, 5m, 15m, 1h, 4h, 12h, 1d, and longer. Each task of an array counts.".to_owned();
    if report.rows.iter().any(|row| row.waiting > 0) {
        legend += " ≥ counts jobs that still wait.";
    }
    Page::default().table(table).aside(legend)
}

/// A jammed queue must not look fast because its slow jobs have not started yet.
fn at_least(started: Option<i64>, with_waiting: Option<i64>) -> String {
    if with_waiting > started { format!("≥{}", span(with_waiting)) } else { span(started) }
}

fn spread(row: &WaitsRow) -> String {
    let most = row.histogram.iter().map(|bin| bin.jobs).max().filter(|most| *most > 0);
    most.map(|most| row.histogram.iter().map(|bin| bar(bin.jobs as f64 / most as f64)).collect())
        .unwrap_or_default()
}
