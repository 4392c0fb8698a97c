//! The tables of waiting and running jobs.

use qlens_model::{Basis, JobState, words};
use qlens_report::{QueueRow, Report, RunningRow, Sourced};

use super::{Context, brief, count, span, text};
use crate::output::{Page, Table, Tone};

pub(crate) fn queue(report: &Report<QueueRow>, context: &Context) -> Page {
    if report.rows.is_empty() {
        return Page::default().text("No job waits.");
    }
    let table = Table::of(&report.rows)
        .section("POOL", |row| context.pool(&row.source, &row.pool))
        .number("#", |row| position(row))
        .column("JOB", |row| &row.label)
        .cut_to(12)
        .column("USER", |row| text(row.user.as_ref()))
        .cut_to(8)
        .optional(8)
        .column("NAME", |row| if row.label.contains(&row.name) { "" } else { &row.name })
        .cut_to(10)
        .optional(6)
        .column("SIZE", |row| size(row))
        .cut_to(10)
        .number("AHEAD", |row| ahead(row))
        .optional(7)
        .number("WAITED", |row| span(row.waited_s))
        .optional(5)
        .column("REASON", |row| brief(row.reason.as_ref()))
        .cut_to(12)
        .number("PRIORITY", |row| row.priority.map(|priority| priority.to_string()).unwrap_or_default())
        .optional(2)
        .number("LIMIT", |row| span(row.time_limit_s))
        .optional(1)
        .details(4, |row| &row.details)
        .tones(|row| tone(row));
    legend(Page::default().table(table), &report.rows)
}

pub(super) fn legend(page: Page, rows: &[Sourced<QueueRow>]) -> Page {
    let any = |applies: fn(&QueueRow) -> bool| rows.iter().any(|row| applies(row));
    let marks = [
        (any(|row| row.ahead.is_some_and(|ahead| ahead.gpus.is_some())), "AHEAD is the jobs/GPUs before it."),
        (any(|row| row.position_basis == Some(Basis::Age)), "~ is a rank by age: no order is promised."),
        (any(|row| row.state != JobState::Waiting), "- is not in line."),
        (any(|row| row.state == JobState::Waiting && row.position.is_none()), "? is unknown."),
    ];
    let used: Vec<&str> = marks.iter().filter(|(is_used, _)| *is_used).map(|(_, text)| *text).collect();
    if used.is_empty() { page } else { page.aside(used.join(" ")) }
}

pub(super) fn position(row: &QueueRow) -> String {
    match (row.state, row.position_basis) {
        (JobState::Waiting, Some(Basis::Age)) => format!("~{}", count(row.position)),
        (JobState::Waiting, _) => count(row.position),
        _ => "-".into(),
    }
}

pub(super) fn size(row: &QueueRow) -> String {
    if row.tasks > 1 { format!("{}× {}", row.tasks, row.request) } else { row.request.clone() }
}

pub(super) fn ahead(row: &QueueRow) -> String {
    match row.ahead.map(|ahead| (words::grouped(ahead.jobs), ahead.gpus)) {
        Some((jobs, Some(gpus))) => format!("{jobs}/{}", words::grouped(gpus)),
        Some((jobs, None)) => jobs,
        None => String::new(),
    }
}

fn tone(row: &QueueRow) -> Tone {
    match (row.mine, row.state) {
        (true, _) => Tone::Strong,
        (false, JobState::Waiting) => Tone::Plain,
        (false, _) => Tone::Faint,
    }
}

pub(crate) fn running(report: &Report<RunningRow>, context: &Context) -> Page {
    if report.rows.is_empty() {
        return Page::default().text("No job runs.");
    }
    let table = Table::of(&report.rows)
        .section("POOL", |row| context.pool(&row.source, &row.pool))
        .column("JOB", |row| &row.label)
        .cut_to(12)
        .column("USER", |row| text(row.user.as_ref()))
        .cut_to(8)
        .column("NAME", |row| if row.label.contains(&row.name) { "" } else { &row.name })
        .cut_to(12)
        .column("SIZE", |row| &row.request)
        .cut_to(10)
        .number("WAITED", |row| span(row.waited_s))
        .optional(3)
        .number("RUNNING", |row| span(row.running_s))
        .number("ENDS BY", |row| row.ends_by.map(|end| context.time(end)).unwrap_or_default())
        .details(6, |row| &row.details)
        .tones(|row| if row.mine { Tone::Strong } else { Tone::Plain });
    Page::default().table(table)
}
