//! When work is done: at the latest by its limits, and likely by its pace or by the history.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use qlens_forecast::Forecast;
use qlens_model::{Code, Completions, JobState, Plan, Reason, RunTimes, Scenario, Start, TimeLimits};

use super::pace::Pace;
use crate::estimate::Predictions;
use crate::history::LearnedRunTimes;
use crate::reading::AnsweredSource;
use crate::wording::NoFinish;

/// The normal distribution's ninth decile, in deviations.
const NINE_IN_TEN: f64 = 1.28;

fn later(instant: Timestamp, seconds: f64) -> Option<Timestamp> {
    instant.checked_add(SignedDuration::try_from_secs_f64(seconds.round()).ok()?).ok()
}

/// Of an open job.
fn end_in(
    plan: &Plan,
    source: AnsweredSource,
    run_times: &dyn RunTimes,
    index: usize,
) -> Result<Timestamp, NoFinish> {
    let (job, label) = (&source.snapshot.jobs[index], || source.snapshot.jobs[index].label.clone());
    let start = match plan.starts.get(index).and_then(Option::as_ref) {
        _ if job.state == JobState::Running => job.started,
        Some(Start::At(start)) => Some(*start),
        Some(Start::Never(_)) => return Err(NoFinish::Never(label())),
        _ => return Err(NoFinish::NoStart(label())),
    };
    let run = run_times.real(job);
    let end = plan.ends.get(&index).copied().unwrap_or_else(|| {
        let by_run = start.zip(run).and_then(|(start, run)| start.checked_add(run).ok());
        // The scheduler's own end allows for a suspension, a grace time and a budget.
        if run == job.time_limit {
            job.ends_by.or(by_run)
        } else {
            by_run.into_iter().chain(job.ends_by).min()
        }
    });
    let gap = || if run.is_none() { NoFinish::NoLimit(label()) } else { NoFinish::UnplannedRuns(label()) };
    Ok(end.ok_or_else(gap)?.max(source.snapshot.taken_at))
}

/// If every job runs to its limit. `open` is not empty.
pub(super) fn planned(plan: &Plan, source: AnsweredSource, open: &[usize]) -> Result<Timestamp, Reason> {
    let ends = open.iter().map(|index| end_in(plan, source, &TimeLimits, *index));
    let gaps = ends.clone().filter_map(|end| end.err().map(Reason::from));
    gaps.min_by_key(|gap| gap.code != Code::Never)
        .map_or_else(|| Ok(ends.flatten().max().unwrap_or_default()), Err)
}

/// The engine's finish with tasks at their pace. The range is only that of the tasks' run times: the doubt in their
/// mean, over the rounds still to come, and the last task's own.
pub(super) fn likely(
    source: AnsweredSource,
    open: &[usize],
    pace: Pace,
    at_once: u64,
    left: u64,
) -> Option<Forecast> {
    let (index, limits) = (source.work(), source.run_times());
    let plan = index.likely.get_or_init(|| source.rules.plan(Scenario::of(&index.paces.over(&limits))));
    let run_times = index.paces.over(&TimeLimits);
    let ends: Result<Vec<_>, _> = open.iter().map(|job| end_in(plan, source, &run_times, *job)).collect();
    let p50 = ends.ok()?.into_iter().max()?;
    let rounds = left.div_ceil(at_once.max(1)) as f64;
    let spread = NINE_IN_TEN * pace.deviation * (rounds.powi(2) / pace.samples as f64 + 1.0).sqrt();
    let p10 = later(p50, -spread)?.max(source.snapshot.taken_at);
    Some(Forecast { p10, p50, p90: later(p50, spread)?, samples: pace.samples })
}

/// That of the job that ends last, each from its likely start and the run times of jobs like it.
pub(super) fn learned(source: AnsweredSource, predictions: &Predictions, open: &[usize]) -> Option<Forecast> {
    let ends = open.iter().map(|index| learned_end(source, predictions, *index));
    ends.collect::<Option<Vec<_>>>()?.into_iter().reduce(Forecast::or_later)
}

/// The doubts in the start and in the run are taken to be independent, so they add as squares.
fn learned_end(source: AnsweredSource, predictions: &Predictions, index: usize) -> Option<Forecast> {
    let (job, now) = (&source.snapshot.jobs[index], source.snapshot.taken_at);
    let started = job.started.filter(|_| job.state == JobState::Running);
    let so_far = started.map_or(SignedDuration::ZERO, |start| now.duration_since(start));
    let model = source.history.model.as_deref().filter(|_| predictions.has_forecasts())?;
    let run = model.run_range(job, so_far)?;
    let starts = match started {
        Some(start) => [start; 3],
        None => {
            let places =
                (0..job.places.len()).filter_map(|place| predictions.estimate(index, place).forecast);
            places.min_by_key(|start| start.p50).map(|start| [start.p10, start.p50, start.p90])?
        }
    };
    let runs = [run.p10, run.p50, run.p90].map(|run| run.as_secs_f64());
    let span = match job.tasks {
        ..=1 => runs[1],
        _ => predictions.array_spans.get_or_init(|| array_spans(source)).get(&index)?.as_secs_f64(),
    };
    let doubt = |quantile: usize| {
        let of_run = (runs[quantile] - runs[1]) * span / runs[1].max(1.0);
        starts[quantile].duration_since(starts[1]).as_secs_f64().hypot(of_run)
    };
    let end = |doubt: f64| {
        Some(
            later(starts[1], span + doubt)?
                .min(job.ends_by.unwrap_or(Timestamp::MAX))
                .max(starts[0])
                .max(now),
        )
    };
    Some(Forecast { p10: end(-doubt(0))?, p50: end(0.0)?, p90: end(doubt(2))?, samples: run.samples })
}

fn array_spans(source: AnsweredSource) -> BTreeMap<usize, SignedDuration> {
    let run_times = LearnedRunTimes(source.run_times());
    let plan = source.rules.plan(Scenario::of(&run_times));
    let span = |(&index, &end): (&usize, &Option<Timestamp>)| match plan.starts.get(index)? {
        Some(Start::At(start)) => Some((index, end?.duration_since(*start))),
        _ => None,
    };
    plan.ends.iter().filter_map(span).collect()
}

/// Kubernetes gives only counts. Whole rounds of pods have ended since the start, and the next has not.
/// The seconds of a task come with the finish.
pub(super) fn of_completions(counts: &Completions, now: Timestamp) -> Option<(Forecast, f64)> {
    let (began, at_once) = (counts.began?, counts.at_once.max(1) as f64);
    let ended = counts.succeeded + counts.failed.len() as u64;
    let (rounds, all) = (ended as f64 / at_once, (counts.total as f64 / at_once).ceil());
    let so_far =
        Some(now.duration_since(began).as_secs_f64()).filter(|_| counts.succeeded > 0 && rounds >= 1.0)?;
    let task = |under_way: f64| so_far / (rounds + under_way);
    let finish = |under_way| Some(later(began, task(under_way) * all)?.max(now));
    Some((Forecast { p10: finish(0.9)?, p50: finish(0.5)?, p90: finish(0.1)?, samples: ended }, task(0.5)))
}
