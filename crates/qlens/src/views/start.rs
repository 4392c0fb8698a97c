//! When a waiting job starts: one sentence to plan by, and then what stands behind it.

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Code, Reason, WorkKind};
use qlens_report::{Sourced, WhyRow};

use super::Context;

pub(super) fn lead(row: &Sourced<WhyRow>, context: &Context) -> String {
    let (estimate, is_now) = (&row.job.estimate, |start: Timestamp| start <= context.now_at(&row.source));
    let starts = if row.job.tasks > 1 { "Its next task starts" } else { "Starts" };
    let is_whole = row.job.tasks == 1 && !row.about_work;
    let done = |start: Timestamp| {
        let likely =
            row.work.as_ref().filter(|work| work.kind == WorkKind::Job).and_then(|work| work.forecast);
        let limit = row.job.time_limit_s.map(SignedDuration::from_secs);
        let end = match limit.and_then(|limit| start.checked_add(limit).ok()) {
            Some(latest) => Some(format!("by {}", context.time(latest))),
            None => likely.map(|likely| format!("about {}", context.time(likely.p50))),
        };
        end.filter(|_| is_whole).map(|end| format!(", and is then done {end}")).unwrap_or_default()
    };
    let likely = estimate.telling_forecast(context.now_at(&row.source)).map(|forecast| forecast.p50);
    match (likely, estimate.planned_start, &estimate.start_condition) {
        (Some(start), ..) if is_now(start) => format!("{starts} any moment{}.", done(start)),
        (Some(start), ..) => format!("{starts} about {}{}.", context.when(&row.source, start), done(start)),
        (None, Some(start), _) => format!("{starts} {}{}.", context.when(&row.source, start), done(start)),
        (None, None, Some(Reason { code: Code::After, text })) => {
            format!("No time can be given. It starts {}.", text.trim_end_matches('.'))
        }
        (None, None, Some(Reason { text, .. })) => {
            format!("Its start is unknown: {}.", text.trim_end_matches('.'))
        }
        (None, None, None) => String::new(),
    }
}

/// The forecast's range, the plan, and last the scheduler's own estimate.
pub(super) fn details(row: &Sourced<WhyRow>, context: &Context) -> Vec<(&'static str, String)> {
    let (job, time) = (&row.job, |instant| context.time(instant));
    let forecast = job.estimate.telling_forecast(context.now_at(&row.source));
    let range = forecast.map(|forecast| {
        format!("Hardly before {}, and nine times in ten by {}.", time(forecast.p10), time(forecast.p90))
    });
    let premise = if job.time_limit_s.is_some() {
        "every job runs to its limit"
    } else {
        "jobs run as long as expected"
    };
    let ours = job.estimate.planned_start.map(|start| match forecast {
        Some(_) => format!("If {premise}: {}.", time(start)),
        None => format!("That start holds if {premise} and no other comes first."),
    });
    let theirs = job.scheduler_start.map(|start| format!("The scheduler's own estimate is {}.", time(start)));
    let plan = ours.into_iter().chain(theirs).reduce(|ours, theirs| format!("{ours} {theirs}"));
    [("Range", range), ("Plan", plan)].into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
}
