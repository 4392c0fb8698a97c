//! Real, replayed and changed waits, side by side.

use qlens_model::{Unit, words};
use qlens_report::{Grouping, Report, SimulateRow, SimulatedWaits, Sourced};

use super::{Context, percent, text};
use crate::output::{Page, TableBuilder, Tone};

/// Of the groups that gain or lose most, so many are named.
const MOST_NAMED: usize = 3;

type Row = Sourced<SimulateRow>;

pub(crate) fn simulate(report: &Report<SimulateRow>, by: Grouping, context: &Context) -> Page {
    if report.rows.is_empty() {
        return Page::default().text("No job that could be played waited in that time.");
    }
    let mut page = Page::default();
    for pool in report.rows.chunk_by(|a, b| (&a.source, &a.pool) == (&b.source, &b.pool)) {
        let variants = Vec::from_iter(pool.chunk_by(|a, b| a.variant == b.variant));
        let jobs = words::count(variants[0].iter().map(|row| row.jobs).sum(), "job");
        page = page.title(format!("{}, {jobs}", context.pool(&pool[0].source, &pool[0].pool)));
        // The warning is the same for every variant.
        for rows in variants.iter().take(if pool[0].trusted { usize::MAX } else { 1 }) {
            page = page.text(match &rows[0].variant {
                Some(variant) if rows[0].trusted => {
                    let (initial, rest) = rows[0].verdict.split_at_checked(1).unwrap_or_default();
                    format!("With {variant}, {}{rest}{}", initial.to_lowercase(), winners(rows))
                }
                _ => rows[0].verdict.clone(),
            });
        }
        page = if by == Grouping::Pool {
            courses(page, pool)
        } else {
            groups(page, pool, by, variants.len() > 1)
        };
    }
    let has_unstarted =
        |row: &Row| [row.real, row.replayed].iter().chain(&row.changed).any(|waits| waits.unstarted > 0);
    let mut legend = "Replayed is the same jobs on the site as it is. Compare a change with that, not with the real waits.".to_owned();
    if report.rows.iter().any(has_unstarted) {
        legend += " ≥ counts jobs that have not started, at their wait so far.";
    }
    page.aside(legend)
}

fn mean(waits: &SimulatedWaits) -> String {
    let bound = if waits.unstarted > 0 { "≥" } else { "" };
    waits.mean_s.map(|mean| format!("{bound}{}", words::short_duration(mean))).unwrap_or_default()
}

fn wait(seconds: Option<i64>) -> String {
    seconds.map(|seconds| words::short_duration(seconds as f64)).unwrap_or_default()
}

/// By how many seconds the changes shorten the mean wait.
fn gain_s(row: &SimulateRow) -> Option<f64> {
    Some(row.replayed.mean_s? - row.changed?.mean_s?).filter(|gain| gain.abs() >= 1.0)
}

fn shift(row: &SimulateRow) -> String {
    let signed =
        |gain: f64| format!("{}{}", if gain > 0.0 { "-" } else { "+" }, words::short_duration(gain.abs()));
    gain_s(row).map(signed).unwrap_or_default()
}

/// Who gains and who loses, by the waiting of all their jobs.
fn winners(rows: &[Row]) -> String {
    let side = |title: &str, sign: f64| {
        let weighed = rows.iter().filter_map(|row| Some((row, sign * gain_s(row)? * row.jobs as f64)));
        let mut weighed =
            Vec::from_iter(weighed.filter(|(row, weight)| *weight > 0.0 && row.group.is_some()));
        weighed.sort_by(|a, b| b.1.total_cmp(&a.1));
        let names = Vec::from_iter(
            weighed.iter().map(|(row, _)| format!("{} ({})", text(row.group.as_ref()), shift(row))),
        );
        if names.is_empty() {
            String::new()
        } else {
            format!(" {title}: {}.", words::list(&names, MOST_NAMED))
        }
    };
    side("Waiting less", 1.0) + &side("Waiting longer", -1.0)
}

fn use_heading(unit: Unit) -> String {
    format!("{} USE", unit.noun().to_uppercase())
}

/// A line for each course of events.
fn courses(page: Page, rows: &[Row]) -> Page {
    let changed = rows
        .iter()
        .filter_map(|row| Some((format!("with {}", row.variant.as_ref()?), row.changed?, row.refused)));
    let unchanged =
        [("real", rows[0].real), ("replayed", rows[0].replayed)].map(|(name, waits)| (name.into(), waits, 0));
    let lines: Vec<(String, SimulatedWaits, u64)> = unchanged.into_iter().chain(changed).collect();
    let table = TableBuilder::of(&lines)
        .column("WAITS", |(name, ..)| name)
        .cut_to(24)
        .number("MEAN", |(_, waits, _)| mean(waits))
        .number("P50", |(_, waits, _)| wait(waits.p50_s))
        .number("P90", |(_, waits, _)| wait(waits.p90_s))
        .number(use_heading(rows[0].unit), |(_, waits, _)| percent(waits.utilization))
        .number(
            "CANNOT RUN",
            |(.., refused)| if *refused > 0 { words::grouped(*refused) } else { String::new() },
        );
    page.table(table)
}

/// A line for each group, with its mean wait in each course.
fn groups(page: Page, rows: &[Row], by: Grouping, has_variants: bool) -> Page {
    let either = |row: &Row, cell: fn(&SimulatedWaits) -> String| match &row.changed {
        Some(changed) => format!("{} → {}", cell(&row.replayed), cell(changed)),
        None => cell(&row.replayed),
    };
    let table = TableBuilder::of(rows)
        .section("WITH", |row| row.variant.clone().filter(|_| has_variants).unwrap_or_default())
        .column(by.name().to_uppercase(), |row| text(row.group.as_ref()))
        .cut_to(12)
        .number("JOBS", |row| words::grouped(row.jobs))
        .optional(5)
        .number("REAL MEAN", |row| mean(&row.real))
        .number("REPLAYED", |row| mean(&row.replayed))
        .number("CHANGED", |row| row.changed.as_ref().map(mean).unwrap_or_default())
        .number("BY", |row| shift(row))
        .number("P90", |row| either(row, |waits| wait(waits.p90_s)))
        .optional(3)
        .number(use_heading(rows[0].unit), |row| either(row, |waits| percent(waits.utilization)))
        .optional(4)
        .number("CANNOT RUN", |row| if row.refused > 0 { words::grouped(row.refused) } else { String::new() })
        .tones(|row| if row.trusted { Tone::Plain } else { Tone::Faint });
    page.table(table)
}
