//! The tables of waiting and running jobs.

use qlens_model::{Basis, Code, JobState, Reason, words};
use qlens_report::{Ahead, QueueRow, Report, RunningRow, SecondQueue, Sourced};

use super::{Context, brief, count, span, text};
use crate::output::{Page, TableBuilder, Tone};

pub(crate) fn queue(report: &Report<QueueRow>, context: &Context) -> Page {
    if report.rows.is_empty() {
        return Page::default().text("No job waits.");
    }
    legend(Page::default().table(queue_table(&report.rows, context)), &report.rows)
}

pub(crate) fn queue_table<'a>(
    rows: &'a [Sourced<QueueRow>],
    context: &Context,
) -> TableBuilder<'a, Sourced<QueueRow>> {
    let table = TableBuilder::of(rows)
        .section("POOL", |row| context.pool(&row.source, &row.pool))
        .number("#", |row| position(row))
        .column("JOB", |row| &row.label)
        .cut_to(label_width(rows.iter().map(|row| &row.label)))
        .column("USER", |row| text(row.user.as_ref()))
        .cut_to(7)
        .optional(8)
        .column("NAME", |row| if row.label.contains(&row.name) { "" } else { &row.name })
        .cut_to(8)
        .optional(7)
        .column("SIZE", |row| size(row))
        .cut_to(10)
        .number("GPUS AHEAD", |row| ahead(row, |ahead| ahead.gpus))
        .spare(5)
        .number("PODS AHEAD", |row| ahead(row, |ahead| ahead.pods))
        .spare(5)
        .number("WAITED", |row| span(row.waited_s))
        .optional(6)
        .column("REASON", |row| reason(row))
        .cut_to(12);
    context
        .job_starts(table)
        .column("PREEMPTS", |row| row.preempts.join(","))
        .cut_to(8)
        .optional(6)
        .number("PRIORITY", |row| row.priority.map(|priority| priority.to_string()).unwrap_or_default())
        .spare(2)
        .number("LIMIT", |row| span(row.time_limit_s))
        .spare(1)
        .details(4, |row| &row.details)
        .tones(|row| tone(row))
}

pub(super) fn legend(page: Page, rows: &[Sourced<QueueRow>]) -> Page {
    let any = |applies: fn(&QueueRow) -> bool| rows.iter().any(|row| applies(row));
    let marks = [
        (
            any(|row| row.estimate.planned_start.is_some() && row.time_limit_s.is_some()),
            "The plan runs every job to its limit.",
        ),
        (any(|row| row.position_basis == Some(Basis::Age)), "~ is a rank by age: no order is promised."),
        (any(|row| row.state != JobState::Waiting), "- is not in line."),
        (
            any(|row| {
                (row.estimate.start_condition.is_some() && row.fallback_start().is_none())
                    || position(row) == "?"
            }),
            "For a ?, ask qlens why JOB.",
        ),
    ];
    let used: Vec<&str> = marks.iter().filter(|(is_used, _)| *is_used).map(|(_, text)| *text).collect();
    if used.is_empty() { page } else { page.aside(used.join(" ")) }
}

/// A cut id is of no use, but an array's list of tasks can go.
pub(super) fn label_width<'a>(labels: impl Iterator<Item = &'a String>) -> usize {
    labels.map(|label| label.find('[').map_or(label.len(), |at| at + 3)).max().unwrap_or(0).min(24)
}

pub(super) fn position(row: &QueueRow) -> String {
    match (row.state, row.position_basis) {
        _ if row.second_queue.is_some() => "→".into(),
        (JobState::Waiting, Some(Basis::Age)) => format!("~{}", count(row.position)),
        (JobState::Waiting, _) => count(row.position),
        _ => "-".into(),
    }
}

pub(super) fn reason(row: &QueueRow) -> String {
    row.second_queue.as_deref().map_or_else(|| brief(row.reason.as_ref()), second_queue)
}

/// `#3 in lab`, or what has become of the job there.
fn second_queue(second: &SecondQueue) -> String {
    match (second.state, second.position) {
        (_, Some(position)) => format!("#{position} in {}", second.source),
        (JobState::Running, _) => format!("runs in {}", second.source),
        (JobState::Ended, _) => format!("ended in {}", second.source),
        _ => format!("waits in {}", second.source),
    }
}

pub(super) fn size(row: &QueueRow) -> String {
    if row.tasks > 1 { format!("{}× {}", row.tasks, row.request) } else { row.request.clone() }
}

fn ahead(row: &QueueRow, amount: fn(Ahead) -> Option<u64>) -> String {
    row.ahead.and_then(amount).filter(|amount| *amount > 0).map(words::grouped).unwrap_or_default()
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
    Page::default().table(running_table(&report.rows, context))
}

/// Whether a job still holds its nodes, but does not run.
pub(super) fn has_stopped(reason: Option<&Reason>) -> bool {
    reason.is_some_and(|reason| matches!(reason.code, Code::Suspended | Code::Completing))
}

pub(super) fn running_for(row: &RunningRow) -> String {
    if has_stopped(row.reason.as_ref()) { "-".into() } else { span(row.running_s) }
}

pub(crate) fn running_table<'a>(
    rows: &'a [Sourced<RunningRow>],
    context: &Context,
) -> TableBuilder<'a, Sourced<RunningRow>> {
    TableBuilder::of(rows)
        .section("POOL", |row| context.pool(&row.source, &row.pool))
        .column("JOB", |row| &row.label)
        .cut_to(label_width(rows.iter().map(|row| &row.label)))
        .column("USER", |row| text(row.user.as_ref()))
        .cut_to(8)
        .column("NAME", |row| if row.label.contains(&row.name) { "" } else { &row.name })
        .cut_to(12)
        .column("SIZE", |row| &row.request)
        .cut_to(10)
        .column("STATE", |row| brief(row.reason.as_ref()))
        .cut_to(10)
        .column("SECOND QUEUE", |row| row.second_queue.as_deref().map(second_queue).unwrap_or_default())
        .number("WAITED", |row| {
            span(row.second_queue.as_ref().map_or(row.waited_s, |second| second.total_wait_s))
        })
        .optional(if rows.iter().any(|row| row.second_queue.is_some()) { 7 } else { 3 })
        .number("RUNNING", |row| running_for(row))
        .number("ENDS BY", |row| row.ends_by.map(|end| context.time(end)).unwrap_or_default())
        .column("PREEMPTIBLE", |row| if row.preemptible.is_some() { "yes" } else { "" })
        .optional(5)
        .details(6, |row| &row.details)
        .tones(|row| if row.mine { Tone::Strong } else { Tone::Plain })
}
