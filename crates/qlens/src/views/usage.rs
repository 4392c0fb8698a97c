//! What was used, as a report that can be sent as it stands.

use qlens_model::words;
use qlens_report::{Grouping, Report, Sourced, UsageRow};

use super::{Context, percent, span};
use crate::output::{Page, TableBuilder};

/// A share counts as over or under once it is this far from the entitlement.
const NOTABLE_GAP: f64 = 0.05;

type Row = Sourced<UsageRow>;

pub(crate) fn usage(report: &Report<UsageRow>, by: Grouping, context: &Context) -> Page {
    if report.rows.is_empty() {
        return Page::default().text("No job is known to have run in that time.");
    }
    let mut page = Page::default();
    for rows in report.rows.chunk_by(|a, b| a.source == b.source) {
        let [since, until] = [rows[0].since, rows[0].until]
            .map(|time| time.to_zoned_datetime(context.zone.clone()).strftime("%-d %b %Y %H:%M").to_string());
        page = page
            .title(format!("Usage of {}, {since} to {until}", rows[0].source))
            .text(totals(rows) + &against_entitlement(rows))
            .table(table(rows, by));
    }
    page.aside("Each task of an array counts, with its part within the period. CHANGE is from the period before; waits are of jobs that started in it.")
}

fn hours(hours: f64) -> String {
    match hours {
        0.0 => "0".into(),
        ..0.05 => "<0.1".into(),
        ..9.95 => format!("{hours:.1}"),
        _ => words::grouped(hours.round() as u64),
    }
}

fn totals(rows: &[Row]) -> String {
    let unit = rows[0].unit;
    let used: f64 = rows.iter().map(|row| row.used.hours(unit)).sum();
    let before: Option<f64> = rows.iter().map(|row| Some(row.previous?.hours(unit))).sum();
    let trend = match before.filter(|before| *before > 0.0).map(|before| used / before - 1.0) {
        Some(change) if change.abs() < 0.005 => ", as in the period before".into(),
        Some(change) => {
            format!(
                ", {} {} than in the period before",
                percent(Some(change.abs())),
                if change > 0.0 { "more" } else { "less" }
            )
        }
        None => String::new(),
    };
    let (jobs, failed) =
        rows.iter().fold((0, 0), |(jobs, failed), row| (jobs + row.used.jobs, failed + row.used.failed));
    let failed = if failed > 0 { words::grouped(failed) } else { "None".into() };
    format!(
        "{} used {} {}-hours{trend}. {failed} failed.",
        words::count(jobs, "job"),
        hours(used),
        unit.noun()
    )
}

fn against_entitlement(rows: &[Row]) -> String {
    let side = |title: &str, sign: f64| {
        let gaps = rows.iter().filter_map(|row| Some((row, sign * (row.share? - row.entitled?))));
        let mut gaps = Vec::from_iter(gaps.filter(|(_, gap)| *gap >= NOTABLE_GAP));
        gaps.sort_by(|a, b| b.1.total_cmp(&a.1));
        let named = |(row, _): &(&Row, f64)| {
            format!("{} ({} against {})", row.group, percent(row.share), percent(row.entitled))
        };
        let names = Vec::from_iter(gaps.iter().map(named));
        if names.is_empty() {
            String::new()
        } else {
            format!(" {title} their share: {}.", words::list(&names, 3))
        }
    };
    side("Over", 1.0) + &side("Under", -1.0)
}

fn change(row: &UsageRow) -> String {
    match (row.change, row.previous) {
        (Some(change), _) => format!("{:+.0}%", change * 100.0),
        (None, Some(_)) if row.used.hours(row.unit) > 0.0 => "new".into(),
        _ => String::new(),
    }
}

fn table(rows: &[Row], by: Grouping) -> TableBuilder<'_, Row> {
    let has_gpus = rows.iter().any(|row| row.used.gpu_hours > Some(0.0));
    TableBuilder::of(rows)
        .column(by.name().to_uppercase(), |row| &row.group)
        .cut_to(12)
        .number("GPU-H", |row| row.used.gpu_hours.filter(|_| has_gpus).map(hours).unwrap_or_default())
        .number("CPU-H", |row| row.used.cpu_hours.map(hours).unwrap_or_default())
        .number("RUNNER-H", |row| row.used.runner_hours.map(hours).unwrap_or_default())
        .number("SHARE", |row| percent(row.share))
        .number("ENTITLED", |row| percent(row.entitled))
        .number("CHANGE", |row| change(row))
        .optional(6)
        .number("JOBS", |row| words::grouped(row.used.jobs))
        .number("FAILED", |row| words::grouped(row.used.failed))
        .optional(5)
        .number("WAIT P50", |row| span(row.p50_s))
        .optional(3)
        .number("P90", |row| span(row.p90_s))
        .optional(2)
}
