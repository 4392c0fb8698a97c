//! One job's explanation, on one screen.

use qlens_model::{Basis, Code, JobState, Reason, RunsOf, WorkKind, words};
use qlens_report::{Report, Sourced, Step, WhyRow};

use super::{Context, advice, jobs, span, start, work};
use crate::output::Page;

const MOST_STEPS: usize = 3;

type Item = (&'static str, String);

pub(crate) fn why(report: &Report<WhyRow>, context: &Context) -> Page {
    let Some(row) = report.rows.first() else { return Page::default() };
    let (job, page) = (&row.job, Page::default().title(title(row)));
    let (whole, steps) = (of_work(row, context), steps(row, context));
    if !job.state.is_queued() {
        let page = if row.about_work { page } else { page.text(past(row, context)) };
        return page.items(whole.into_iter().chain(steps));
    }
    // The finish says more than the start of the last task.
    let has_finish = row.work.as_ref().is_some_and(|work| work.planned_finish.is_some());
    let is_told = |one: &Reason| row.cause.contains(one) || (has_finish && one.code == Code::LaterTasks);
    let obstacles = Vec::from_iter(row.obstacles.iter().filter(|one| !is_told(one)));
    let cause = Vec::from_iter(row.cause.iter().map(|one| one.text.as_str())).join(" ");
    let places = report.rows.iter().map(|row| ("Place", place(row)));
    let details = Vec::from_iter(start::details(row, context).into_iter().chain(places));
    let mut page = if job.estimate.is_never() && !cause.is_empty() {
        page.text(format!("This will never start as submitted. {cause}")).items(steps)
    } else if row.about_work {
        let is_of_run = row.work.as_ref().is_some_and(|work| work.kind == WorkKind::Run);
        let held = is_of_run.then(|| ("Held by", format!("Job {} ({}).", job.label, job.name)));
        let next = [("Why", cause), ("Next", start::lead(row, context))]
            .into_iter()
            .filter(|(_, text)| !text.is_empty());
        page.items(whole.into_iter().chain(steps).chain(held).chain(next).chain(details))
    } else {
        let sentences = [start::lead(row, context), cause].into_iter().filter(|text| !text.is_empty());
        sentences.fold(page, Page::text).items([details, whole, steps].concat())
    };
    if !obstacles.is_empty() {
        let title = if row.cause.is_empty() { "In its way" } else { "Also in its way" };
        page = page.title(title).items(obstacles.iter().map(|obstacle| ("•", &obstacle.text)));
    }
    let has_pace = row.work.as_ref().is_some_and(|work| work.task_s.is_some());
    let title =
        if job.estimate.forecast.is_some() { "What would help, by the plan" } else { "What would help" };
    for (index, one) in row.advice.iter().enumerate() {
        page = if index == 0 { page.title(title) } else { page };
        page = advice::add(page, &one.advice, has_pace, &row.source, context);
    }
    row.track_record.iter().map(|record| &record.text).fold(page, Page::aside)
}

fn title(row: &WhyRow) -> String {
    let job = &row.job;
    let owner = job.user.as_ref().map(|user| format!(" of {user}")).unwrap_or_default();
    if let Some(whole) = row.work.as_ref().filter(|_| row.about_work) {
        let name = match whole.kind {
            _ if whole.runs_of == Some(RunsOf::PullRequest) => {
                format!("Pull request {} ({})", whole.id, whole.name)
            }
            _ if whole.runs_of == Some(RunsOf::Branch) => format!("Branch {}", whole.id),
            WorkKind::Run => format!("Run {} ({})", whole.id, whole.name),
            _ if job.label == whole.name => format!("Job {}", whole.name),
            _ => format!("Array {} ({})", whole.id, whole.name),
        };
        return format!("{name}{owner}: {}", work::tally(&whole.tally, true));
    }
    let name = if job.label.contains(&job.name) { String::new() } else { format!(" ({})", job.name) };
    let limit = job.time_limit_s.map(|limit| format!(" for {}", span(Some(limit)))).unwrap_or_default();
    let size = if job.request.is_empty() { String::new() } else { format!(": {}{limit}", jobs::size(job)) };
    format!("Job {}{name}{owner}{size}", job.label)
}

/// A job by itself has only a finish, which the first sentence gives while it waits.
fn of_work(row: &WhyRow, context: &Context) -> Vec<Item> {
    let Some(whole) = &row.work else { return Vec::new() };
    let (finish, tally) = (work::finish(whole, context), work::tally(&whole.tally, true));
    let items = match whole.kind {
        _ if row.about_work => {
            vec![
                (if whole.finished.is_some() { "Ended" } else { "Done" }, finish),
                ("Note", work::remarks(&whole.tally)),
            ]
        }
        WorkKind::Job => {
            vec![("Done", finish.filter(|_| !row.job.state.is_queued() && whole.forecast.is_some()))]
        }
        WorkKind::Chain => vec![
            ("Chain", Some(format!("{tally}."))),
            ("All done", finish.filter(|_| whole.finished.is_none())),
        ],
        kind => {
            let label = if kind == WorkKind::Run { "Run" } else { "Array" };
            vec![(label, Some(format!("{}: {tally}.", whole.id))), ("All done", finish)]
        }
    };
    items.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
}

/// Those that have gone wrong first.
fn steps(row: &Sourced<WhyRow>, context: &Context) -> Vec<Item> {
    let list = |label: &'static str, steps: &[Step]| {
        let mut steps = Vec::from_iter(steps);
        steps.sort_by_key(|step| {
            !step.estimate.is_never() && step.ending != Some(qlens_model::Ending::Failed)
        });
        let more = (steps.len() > MOST_STEPS).then(|| format!("And {} more.", steps.len() - MOST_STEPS));
        let texts =
            steps.iter().take(MOST_STEPS).map(|step| work::step(step, &row.source, context)).chain(more);
        Vec::from_iter(std::iter::once(label).chain(std::iter::repeat("")).zip(texts))
    };
    // An obstacle already names the jobs that it waits for directly.
    let after = if row.after.len() > 1 { &row.after[..] } else { &[] };
    [list("After", after), list("Then", &row.then)].concat()
}

/// How it ended, and when.
fn ending(row: &WhyRow, context: &Context) -> Vec<String> {
    let ran = row
        .started
        .zip(row.ended)
        .map(|(start, end)| format!(", after it ran for {}", words::duration(end.duration_since(start))));
    let code = row.exit_code.filter(|code| *code > 0).map(|code| format!(", with exit code {code}"));
    let when = row.ended.map(|end| {
        format!("That was at {}{}{}.", context.time(end), ran.unwrap_or_default(), code.unwrap_or_default())
    });
    row.job.reason.iter().map(|reason| reason.text.clone()).chain(when).collect()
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
    if job.state == JobState::Ended {
        return [ending(row, context), sentences].concat().join(" ");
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
        (.., Some(reason)) if job.second_queue.as_ref().is_some_and(|second| second.is_runner) => {
            reason.text.clone()
        }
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
    let ahead = job.second_queue.as_ref().map_or(job.ahead, |second| second.ahead);
    let amounts = ahead.into_iter().flat_map(|ahead| [(ahead.gpus, "GPU"), (ahead.pods, "pod")]);
    let amounts =
        amounts.filter_map(|(amount, noun)| Some(words::count(amount.filter(|amount| *amount > 0)?, noun)));
    match Vec::from_iter(amounts).join(" in ") {
        wanted if wanted.is_empty() => standing,
        wanted => format!("{standing} Those ahead want {wanted}."),
    }
}
