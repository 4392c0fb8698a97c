//! What plain `qlens` shows: one screen, with the viewer's jobs first.

use jiff::Timestamp;
use qlens_model::{JobState, words};
use qlens_report::{Overview, QueueRow, Row, RunningRow, Sourced};

use super::{Context, brief, jobs, span, status};
use crate::output::{Page, TableBuilder, Tone};

const MOST_QUEUED: usize = 8;
const MOST_RUNNING: usize = 4;

pub(crate) fn overview(overview: &Overview, context: &Context) -> Page {
    let mut page = Page::default();
    if !overview.queued.rows.is_empty() {
        page = queued(page, &overview.queued.rows, context);
    }
    if !overview.running.is_empty() {
        page = running(page, &overview.running, context);
    }
    if overview.knows_jobs && overview.queued.rows.is_empty() && overview.running.is_empty() {
        page = page.text("You have no jobs here. `qlens fit` shows what you could get.");
    }
    if overview.pools.is_empty() {
        page
    } else {
        status::summary(page.title("Pools"), &overview.pools, false, context)
    }
}

fn title(what: &str, all: usize, shown: usize, command: &str) -> String {
    match all > shown {
        true => {
            format!("Your {what} jobs: {shown} of {} (all: qlens {command} --me)", words::grouped(all as u64))
        }
        false => format!("Your {what} jobs"),
    }
}

fn queued(page: Page, all: &[Sourced<QueueRow>], context: &Context) -> Page {
    let mut rows = all.to_vec();
    rows.sort_by_key(|row| {
        (row.state != JobState::Waiting, row.likely_start().unwrap_or(Timestamp::MAX), row.position)
    });
    rows.truncate(MOST_QUEUED);
    let place = |row: &Sourced<QueueRow>| match row.line_length {
        Some(length) => format!("{} of {}", jobs::position(row), words::grouped(length)),
        None => jobs::position(row),
    };
    let table = TableBuilder::of(&rows)
        .column("JOB", |row| &row.label)
        .cut_to(jobs::label_width(rows.iter().map(|row| &row.label)))
        .column("NAME", |row| if row.label.contains(&row.name) { "" } else { &row.name })
        .cut_to(10)
        .optional(5)
        .column("SOURCE", |row| context.source(&row.source))
        .optional(1)
        .column("POOL", |row| &row.pool)
        .cut_to(8)
        .column("SIZE", |row| jobs::size(row))
        .optional(3)
        .number("PLACE", place)
        .number("AHEAD", |row| jobs::ahead(row))
        .optional(4)
        .number("WAITED", |row| span(row.waited_s))
        .optional(2)
        .column("REASON", |row| jobs::reason(row))
        .cut_to(12);
    let table = context
        .job_starts(table)
        .tones(|row| if row.state == JobState::Waiting { Tone::Plain } else { Tone::Faint });
    jobs::legend(page.title(title("waiting", all.len(), rows.len(), "queue")).table(table), &rows)
}

fn running(page: Page, all: &[Sourced<RunningRow>], context: &Context) -> Page {
    let mut rows = all.to_vec();
    rows.sort_by_key(|row| (row.ends_by.is_none(), row.ends_by));
    rows.truncate(MOST_RUNNING);
    let table = TableBuilder::of(&rows)
        .column("JOB", |row| &row.label)
        .cut_to(jobs::label_width(rows.iter().map(|row| &row.label)))
        .column("NAME", |row| if row.label.contains(&row.name) { "" } else { &row.name })
        .cut_to(10)
        .column("SOURCE", |row| context.source(&row.source))
        .optional(1)
        .column("POOL", |row| &row.pool)
        .cut_to(8)
        .column("SIZE", |row| &row.request)
        .column("STATE", |row| brief(row.reason.as_ref()))
        .number("RUNNING", |row| jobs::running_for(row))
        .number("ENDS BY", |row| row.ends_by.map(|end| context.time(end)).unwrap_or_default());
    page.title(title("running", all.len(), rows.len(), "running")).table(table)
}
