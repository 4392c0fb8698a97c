//! One job's explanation, on one screen.

use qlens_model::{Basis, Code, JobState, Reason, words};
use qlens_report::{AdviceRow, Report, Sourced, TrackRecord, WhyRow};

use super::{Context, jobs, span};
use crate::output::Page;

pub(crate) fn why(report: &Report<WhyRow>, context: &Context) -> Page {
    let Some(row) = report.rows.first() else { return Page::default() };
    let job = &row.job;
    let owner = job.user.as_ref().map(|user| format!(" of {user}")).unwrap_or_default();
    let name = if job.label.contains(&job.name) { String::new() } else { format!(" ({})", job.name) };
    let limit = job.time_limit_s.map(|limit| format!(" for {}", span(Some(limit)))).unwrap_or_default();
    let size = if job.request.is_empty() { String::new() } else { format!(": {}{limit}", jobs::size(job)) };
    let mut page = Page::default().title(format!("Job {}{name}{owner}{size}", job.label));
    if !job.state.is_queued() {
        return page.text(past(row, context));
    }
    let mut obstacles = &row.obstacles[..];
    if let Some((never, others)) = obstacles.split_first().filter(|_| job.estimate.is_never()) {
        (page, obstacles) =
            (page.text(format!("This will never start as submitted. {}", never.text)), others);
    } else {
        let plan_label = if job.estimate.forecast.is_some() { "Plan" } else { "Start" };
        let places = report.rows.iter().map(|row| ("Place", place(row)));
        page = page.items(
            places
                .chain(forecast(row, context).map(|text| ("Start", text)))
                .chain(start(row, context).map(|text| (plan_label, text))),
        );
    }
    if !obstacles.is_empty() {
        let title = if job.estimate.is_never() { "Also in its way" } else { "In its way" };
        page = page.title(title).items(obstacles.iter().map(|obstacle| ("•", &obstacle.text)));
    }
    for (index, advice) in row.advice.iter().enumerate() {
        page = if index == 0 { page.title("What would help") } else { page };
        page = page
            .text(format!("{} {}", advice.advice.text, gain(advice, &row.source, context)))
            .command(&advice.advice.command);
    }
    let is_planned = job.estimate.planned_start.is_some() || !row.advice.is_empty();
    if is_planned && !row.plan_leaves_out.is_empty() {
        page.aside(row.plan_leaves_out.join(" "))
    } else {
        page
    }
}

fn past(row: &Sourced<WhyRow>, context: &Context) -> String {
    let job = &row.job;
    let waited =
        job.waited_s.map(|seconds| format!(" after waiting {}", span(Some(seconds)))).unwrap_or_default();
    let has_stopped = jobs::has_stopped(job.reason.as_ref());
    let mut sentences = vec![match (row.started, job.state) {
        (Some(started), _) => format!("It started at {} in {}{waited}.", context.time(started), job.pool),
        (None, JobState::Ended) => format!("It left the queue{waited}, and never started."),
        (None, _) if has_stopped => format!("It is in {}.", job.pool),
        (None, _) => format!("It is running in {}.", job.pool),
    }];
    if let Some(second) = &job.second_queue {
        let (there, in_all) = (span(second.waited_s), span(second.total_wait_s));
        sentences.push(format!(
            "Its work then waited {there} in {} as job {}: {in_all} in all.",
            second.source, second.id
        ));
    }
    // A grace time or a budget can end it before its limit, as its reason then says.
    let is_cut_short =
        job.reason.as_ref().is_some_and(|reason| matches!(reason.code, Code::Preempted | Code::Budget));
    let ends_by = row.ends_by.filter(|_| !has_stopped).map(|end| context.when(&row.source, end));
    let (before, after) =
        if is_cut_short { (job.reason.as_ref(), None) } else { (None, job.reason.as_ref()) };
    sentences.extend(before.map(|reason| reason.text.clone()));
    sentences.extend(ends_by.map(|end| {
        if is_cut_short { format!("It ends by {end}.") } else { format!("It reaches its limit at {end}.") }
    }));
    sentences.extend(after.into_iter().chain(&row.preemptible).map(|reason| reason.text.clone()));
    sentences.join(" ")
}

fn place(row: &WhyRow) -> String {
    let job = &row.job;
    let waited = job.waited_s.map(|seconds| format!(", after {}", span(Some(seconds)))).unwrap_or_default();
    let length = job.line_length.map(|length| format!(" of {}", words::grouped(length))).unwrap_or_default();
    let standing = match (job.position, job.position_basis, &job.reason) {
        (.., Some(reason)) if job.second_queue.is_some() => {
            format!("{} Both waits come to {}.", reason.text, span(job.waited_s))
        }
        (Some(position), Some(Basis::Age), _) => {
            format!("Number {position}{length} by age in {}{waited}. No order is promised.", job.pool)
        }
        (Some(position), ..) => {
            format!("Number {}{length} in {}{waited}.", words::grouped(position), job.pool)
        }
        _ if job.state == JobState::Waiting => {
            format!("Waiting in {}{waited}; its position is unknown.", job.pool)
        }
        _ => format!("Not in line in {}.", job.pool),
    };
    let Some(ahead) =
        job.second_queue.as_ref().map_or(job.ahead, |second| second.ahead).filter(|ahead| ahead.jobs > 0)
    else {
        return standing;
    };
    let gpus = ahead
        .gpus
        .filter(|gpus| *gpus > 0)
        .map(|gpus| format!(" for {}", words::count(gpus, "GPU")))
        .unwrap_or_default();
    let pods = ahead.pods.map(|pods| format!(" with {}", words::count(pods, "pod"))).unwrap_or_default();
    let users = words::tally(row.ahead_by_user.iter().map(|one| (&one.user, one.jobs)));
    let whose = if users.is_empty() { users } else { format!(" ({users})") };
    format!("{standing} Ahead: {}{pods}{gpus}{whose}.", words::count(ahead.jobs, "job"))
}

fn start(row: &Sourced<WhyRow>, context: &Context) -> Option<String> {
    let job = &row.job;
    let ours = match (job.estimate.planned_start, &job.estimate.start_condition) {
        (Some(start), _) if job.tasks > 1 => {
            Some(format!("Its first task is planned for {}.", context.when(&row.source, start)))
        }
        (Some(start), _) => Some(format!("Planned for {}.", context.when(&row.source, start))),
        (None, Some(Reason { code: Code::After, text })) => {
            Some(format!("No time can be given. It starts {}.", text.trim_end_matches('.')))
        }
        (None, Some(Reason { text, .. })) => Some(format!("Unknown: {}.", text.trim_end_matches('.'))),
        (None, None) => None,
    };
    let theirs =
        job.scheduler_start.map(|start| format!("The scheduler's own estimate is {}.", context.time(start)));
    ours.into_iter().chain(theirs).reduce(|ours, theirs| format!("{ours} {theirs}"))
}

fn forecast(row: &Sourced<WhyRow>, context: &Context) -> Option<String> {
    let forecast = row.job.estimate.forecast?;
    let record = row.track_record.as_ref().map(track_record).unwrap_or_default();
    Some(format!(
        "Probably about {}; nine times in ten by {}. {record}",
        context.time(forecast.p50),
        context.time(forecast.p90)
    ))
}

pub(crate) fn track_record(record: &TrackRecord) -> String {
    let held = record
        .within_p90
        .map(|share| format!(", and \"nine times in ten\" held {:.0}% of the time", share * 100.0));
    let (forecasts, error) = (words::count(record.samples, "forecast"), span(Some(record.median_error_s)));
    format!("Over {forecasts} here, the median error was {error}{}.", held.unwrap_or_default())
}

fn gain(row: &AdviceRow, source: &str, context: &Context) -> String {
    let time = |start| if start <= context.now_at(source) { "now".into() } else { context.time(start) };
    let planned = match (row.advice.planned_start.map(time), row.advice.gain_s) {
        (Some(start), Some(gain)) => format!("Start: {start}, {} sooner", span(Some(gain))),
        (Some(start), None) => format!("Start: {start}"),
        (None, _) => "It then waits in line, with no planned start".into(),
    };
    format!(
        "{planned}{}.",
        row.forecast.map(|forecast| format!("; probably {}", time(forecast.p50))).unwrap_or_default()
    )
}

/// One line, while waiting for the job.
pub(crate) fn job_progress(report: &Report<WhyRow>, context: &Context) -> String {
    let Some(row) = report.rows.first() else { return String::new() };
    let job = &row.job;
    let place = job.position.map(|position| format!(", number {position}")).unwrap_or_default();
    let start = match (job.estimate.forecast, job.estimate.planned_start) {
        (Some(range), _) => format!(
            "; probably {}, nine times in ten by {}",
            context.time(range.p50),
            context.time(range.p90)
        ),
        (None, Some(start)) => format!("; planned for {}", context.time(start)),
        (None, None) => {
            context.fallback_start(&row.source, job).map(|start| format!("; {start}")).unwrap_or_default()
        }
    };
    format!("Job {} in {}{place} ({}){start}", job.label, job.pool, jobs::reason(job))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use jiff::tz::TimeZone;
    use qlens_model::Advice;

    use super::*;

    #[test]
    fn advice_with_no_planned_start_says_so() {
        let context = Context { zone: TimeZone::UTC, now: Timestamp::UNIX_EPOCH, sources: &[] };
        let advice = Advice {
            text: String::new(),
            command: String::new(),
            gain_s: None,
            planned_start: None,
            size: None,
        };
        let row = AdviceRow { advice, forecast: None };
        assert_eq!(gain(&row, "lab", &context), "It then waits in line, with no planned start.");
    }
}
