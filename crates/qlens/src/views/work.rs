//! The words for how far work is, and when it is done.

use qlens_model::{Code, Ending, JobState, WorkKind, words};
use qlens_report::{Sourced, Step, Tally, Work, WorkRow};

use super::{Context, jobs, span};

const MOST_FAILED_TASKS: usize = 5;

/// `96 done, 5 FAILED (3, 28, 53, 78, 103), 8 running, 91 to go`.
pub(super) fn tally(tally: &Tally, names_failures: bool) -> String {
    let failed = match &tally.failed_tasks[..] {
        tasks if tasks.is_empty() || !names_failures => "FAILED".into(),
        tasks => {
            let more = if tally.failures() > MOST_FAILED_TASKS as u64 { ", …" } else { "" };
            format!("FAILED ({}{more})", tasks[..tasks.len().min(MOST_FAILED_TASKS)].join(", "))
        }
    };
    let counts = [
        (tally.succeeded.unwrap_or(0), "done"),
        (tally.failures(), &failed),
        (tally.cancelled, "cancelled"),
        (tally.running, "running"),
        (tally.queued, "to go"),
    ];
    let parts = counts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{} {what}", words::grouped(count)));
    let at_least = if tally.total.is_none() && (tally.succeeded.is_some() || tally.failed.is_some()) {
        "at least "
    } else {
        ""
    };
    let to_come =
        (tally.to_come > 0).then(|| format!("about {} still to come", words::grouped(tally.to_come)));
    format!("{at_least}{}", Vec::from_iter(parts.chain(to_come)).join(", "))
}

/// What the counts do not say.
pub(super) fn remarks(tally: &Tally) -> Option<String> {
    match (tally.total, tally.retries) {
        (None, _) => Some("Those that have ended may be missing from these counts.".into()),
        (_, 0) => None,
        (_, retries) => Some(format!("{} failed along the way.", words::count(retries, "pod"))),
    }
}

/// In sentences, the likely one first.
pub(super) fn finish(work: &Work, context: &Context) -> Option<String> {
    let limits = if work.kind == WorkKind::Job { "its limit" } else { "their limits" };
    let likely = work.forecast.map(|range| {
        let pace = work.task_s.map(|seconds| format!(", at {} a task", span(Some(seconds))));
        let doubt = || format!(", and nine times in ten by {}", context.time(range.p90));
        format!("About {}{}.", context.time(range.p50), pace.unwrap_or_else(doubt))
    });
    let latest = match (work.planned_finish, &work.finish_condition) {
        (Some(end), _) => Some(format!("By {} at {limits}.", context.time(end))),
        (None, Some(gap)) if gap.code == Code::Never => Some(format!("Never. {}", gap.text)),
        (None, Some(gap)) => likely.is_none().then(|| format!("Unknown. {}", gap.text)),
        (None, None) => work.finished.map(|end| format!("At {}.", context.time(end))),
    };
    likely.into_iter().chain(latest).reduce(|likely, latest| format!("{likely} {latest}"))
}

/// In a few words; none if it is unknown.
pub(super) fn brief_finish(work: &Work, context: &Context) -> String {
    match (work.forecast, work.planned_finish) {
        (Some(range), _) => format!("done about {}", context.time(range.p50)),
        (None, Some(end)) => format!("done by {}", context.time(end)),
        (None, None) => String::new(),
    }
}

pub(super) fn step(step: &Step, source: &str, context: &Context) -> String {
    let standing = match (step.state, step.ending, &step.estimate.start_condition) {
        (JobState::Running, ..) => "runs.".into(),
        (_, Some(Ending::Succeeded), _) => "is done.".into(),
        (_, Some(Ending::Failed), _) => "FAILED.".into(),
        (_, Some(Ending::Cancelled), _) => "was cancelled.".into(),
        (JobState::Ended, ..) => "has ended.".into(),
        (.., Some(cause)) if cause.code == Code::Never => format!("will never start. {}", cause.text),
        (.., Some(_)) => "has no planned start.".into(),
        (.., None) => format!("starts by {}.", context.start(source, &step.estimate)),
    };
    format!("{} ({}) {standing}", step.id, step.name)
}

/// Of the rows of one followed job or array, that which has its work.
pub(crate) fn lead_row(rows: &[Sourced<WorkRow>]) -> Option<&Sourced<WorkRow>> {
    rows.iter().find(|row| row.work.is_some()).or(rows.first())
}

/// One line, while waiting for a job or an array, and for so many `others`.
pub(crate) fn progress(rows: &[Sourced<WorkRow>], others: usize, context: &Context) -> String {
    let Some(row) = lead_row(rows) else { return String::new() };
    let (job, has_started) = (&row.job, rows.iter().any(|row| row.has_started()));
    let finish =
        row.work.as_ref().map(|work| brief_finish(work, context)).filter(|finish| !finish.is_empty());
    let (standing, outlook) = match &row.work {
        Some(work) if has_started && work.kind != WorkKind::Job => {
            (format!("{}: {}", row.title(), tally(&work.tally, false)), finish)
        }
        _ if has_started => (format!("{} runs in {}", job.label, job.pool), finish),
        _ => {
            let place = job.position.map(|position| format!(", number {position}")).unwrap_or_default();
            let start = match (
                job.estimate.telling_forecast(context.now_at(&row.source)),
                job.estimate.planned_start,
            ) {
                (Some(range), _) => Some(format!(
                    "probably {}, nine times in ten by {}",
                    context.time(range.p50),
                    context.time(range.p90)
                )),
                (None, Some(start)) => Some(format!("planned for {}", context.time(start))),
                (None, None) => context.fallback_start(&row.source, job),
            };
            (format!("{} in {}{place} ({})", job.label, job.pool, jobs::reason(job)), start)
        }
    };
    let others = (others > 0).then(|| format!("and {others} more"));
    Vec::from_iter([format!("Job {standing}")].into_iter().chain(outlook).chain(others)).join("; ")
}
