//! What plain `qlens` shows: a line for each piece of the viewer's work, and what is free, on one screen.

use std::cmp::Reverse;

use console::{Alignment, measure_text_width, pad_str};
use qlens_model::{Ending, JobState, Unit, WorkKind, words};
use qlens_report::{Overview, Sourced, StatusRow, WorkRow};

use super::{Context, jobs, work as phrases};
use crate::output::{Page, inert};

/// The lines of each heading. With the heading of the page, what is free and a few notes, they fill 24.
const MOST_LINES: [usize; 4] = [3, 4, 4, 1];
const WIDEST_TITLE: usize = 20;
const WIDEST_SIZE: usize = 28;
const MOST_FREE: usize = 6;

type Line = (&'static str, String);

pub(crate) fn overview(overview: &Overview, context: &Context) -> Page {
    first_screen(overview.knows_jobs.then_some(&overview.work), &overview.pools, context)
}

/// `work` is `None` where no source can tell whose jobs are whose.
pub(crate) fn first_screen(
    work: Option<&[Sourced<WorkRow>]>,
    pools: &[Sourced<StatusRow>],
    context: &Context,
) -> Page {
    let free = pools.chunk_by(|a, b| a.source == b.source).filter_map(|pools| {
        let source = context.has_several_sources().then(|| format!("{}: ", pools[0].source));
        Some(source.unwrap_or_default() + &free_now(pools)?)
    });
    let free = headed("Free now", free.collect());
    match work {
        Some([]) => {
            Page::default().text("You have no jobs here. `qlens fit` shows what you could get.").items(free)
        }
        Some(rows) => {
            let page = Page::default().items(lines(rows, MOST_LINES, context).into_iter().chain(free));
            page.aside("More: qlens why JOB, qlens queue --me, qlens status, qlens limits")
        }
        None => Page::default().items(free),
    }
}

/// All of it, however long.
pub(crate) fn work(rows: &[Sourced<WorkRow>], context: &Context) -> Page {
    match rows {
        [] => Page::default().text("You have no open job here."),
        _ => Page::default().items(lines(rows, [usize::MAX; 4], context)),
    }
}

fn headed(heading: &'static str, lines: Vec<String>) -> impl Iterator<Item = Line> {
    std::iter::once(heading).chain(std::iter::repeat("")).zip(lines)
}

fn lines(rows: &[Sourced<WorkRow>], most: [usize; 4], context: &Context) -> Vec<Line> {
    let among = |test: fn(&WorkRow) -> bool| Vec::from_iter(rows.iter().filter(|row| test(row)));
    let mut troubled = among(|row| row.trouble.is_some());
    // What is still open can be saved.
    troubled.sort_by_key(|row| (row.job.state == JobState::Ended, !row.job.estimate.is_never()));
    let sections = [
        ("Needs you", troubled),
        ("Running", among(|row| row.job.state == JobState::Running)),
        (
            "Waiting",
            among(|row| {
                row.job.state.is_queued()
                    && !row.job.estimate.is_never()
                    && row.trouble.as_ref().is_none_or(|trouble| trouble.code == qlens_model::Code::Failed)
            }),
        ),
        ("Ended", among(|row| row.job.state == JobState::Ended && row.trouble.is_none())),
    ];
    let shown = || sections.iter().zip(most).map(|((_, rows), most)| &rows[..rows.len().min(most)]);
    let widest = |rows: &mut dyn Iterator<Item = &&Sourced<WorkRow>>, cell: fn(&WorkRow) -> String| {
        rows.map(|row| measure_text_width(&inert::for_terminal(&cell(row)))).max().unwrap_or(0)
    };
    let title_width = widest(&mut shown().flatten(), title).min(WIDEST_TITLE);
    let padded =
        |text: String, width| pad_str(&inert::for_terminal(&text), width, Alignment::Left, None).into_owned();
    let mut lines = Vec::new();
    for (section, ((heading, all), shown)) in sections.iter().zip(shown()).enumerate() {
        let size_width = widest(&mut shown.iter(), size).min(WIDEST_SIZE);
        let line = |row: &&Sourced<WorkRow>| {
            let rest = match row.trouble.as_ref().filter(|_| section == 0) {
                Some(trouble) => trouble.text.clone(),
                None => format!("{}  {}", padded(size(row), size_width), outlook(row, context)),
            };
            format!("{}  {}", padded(title(row), title_width), rest.trim_end())
        };
        lines.extend(headed(
            heading,
            shown.iter().map(line).chain(more(&all[shown.len()..], section > 0, context)).collect(),
        ));
    }
    lines
}

/// A cut id is of no use, but a name can go.
fn title(row: &WorkRow) -> String {
    let run = row.work.as_ref().filter(|work| work.kind == WorkKind::Run);
    let (id, name) = (row.title(), inert::for_terminal(run.map_or(&row.job.name, |run| &run.name)));
    let room = WIDEST_TITLE.saturating_sub(measure_text_width(id) + 1);
    if id.contains(&*name) || room < 4 {
        id.into()
    } else {
        format!("{id} {}", console::truncate_str(&name, room, "…"))
    }
}

fn size(row: &WorkRow) -> String {
    let Some(work) = &row.work else { return row.job.request.clone() };
    match (work.kind, (work.tally.running + work.tally.queued).saturating_sub(1)) {
        // Failures have their own line.
        (WorkKind::Array | WorkKind::Run, _) if !row.job.state.is_queued() => phrases::tally(
            &qlens_report::Tally {
                failed: Some(work.tally.cancelled).filter(|count| *count > 0),
                to_come: 0,
                ..work.tally.clone()
            },
            false,
        ),
        (WorkKind::Chain, 1..) => format!("{}, in a chain", row.job.request),
        _ => jobs::size(&row.job),
    }
}

fn outlook(row: &Sourced<WorkRow>, context: &Context) -> String {
    let job = &row.job;
    match (job.state, row.ending) {
        (JobState::Running, _) => {
            row.work.as_ref().map(|work| phrases::brief_finish(work, context)).unwrap_or_default()
        }
        (JobState::Ended, ending) => {
            let verb =
                match ending.filter(|_| row.work.as_ref().is_none_or(|work| work.kind != WorkKind::Array)) {
                    Some(Ending::Succeeded) => "done",
                    Some(Ending::Cancelled) => "cancelled",
                    _ => "ended",
                };
            row.ended.map_or(verb.into(), |end| format!("{verb} at {}", context.time(end)))
        }
        _ => {
            let start = match (
                job.estimate.telling_forecast(context.now_at(&row.source)),
                job.estimate.planned_start,
            ) {
                (None, Some(start)) if start <= context.now_at(&row.source) => Some("starts now".into()),
                (Some(range), _) => Some(format!("starts about {}", context.time(range.p50))),
                (None, Some(start)) => Some(format!("starts {}", context.time(start))),
                (None, None) => context.fallback_start(&row.source, job),
            };
            let place = job.position.map(|_| format!("#{} in {}", jobs::position(job), job.pool));
            let standing = place.filter(|_| start.is_some()).unwrap_or_else(|| jobs::reason(job));
            format!("{}, {standing}", start.unwrap_or("start unknown".into()))
        }
    }
}

fn more(rest: &[&Sourced<WorkRow>], names_last: bool, context: &Context) -> Option<String> {
    let starts = rest
        .iter()
        .map(|row| row.job.estimate.likely_start().filter(|_| names_last && row.job.state.is_queued()));
    let (known, count) = (Vec::from_iter(starts.flatten()), Some(rest.len()).filter(|count| *count > 0)?);
    let last = known.iter().max().map(|last| match count - known.len() {
        0 => format!(", the last to start {}", context.time(*last)),
        unknown => format!(": {} start by {}, {unknown} unknown", known.len(), context.time(*last)),
    });
    Some(format!("and {} more{}", words::grouped(count as u64), last.unwrap_or_default()))
}

/// Of pools that share machines only the roomiest counts, so that nothing is counted twice.
fn free_now(pools: &[Sourced<StatusRow>]) -> Option<String> {
    let mut parts: Vec<(Unit, String, u64, &StatusRow)> = Vec::new();
    for pool in pools {
        let whole = match pool.unit {
            Unit::Runner => pool.pool.clone(),
            unit => format!("{}s", unit.noun()),
        };
        let by_model = pool
            .parts
            .iter()
            .filter(|part| pool.unit == Unit::Gpu && !qlens_model::Classes::is_slice(&part.name));
        let by_model = Vec::from_iter(by_model.map(|part| (part.name.clone(), part.capacity.free)));
        let all = if by_model.is_empty() { vec![(whole, pool.capacity.free)] } else { by_model };
        parts.extend(all.into_iter().filter_map(|(name, free)| Some((pool.unit, name, free?, &pool.row))));
    }
    parts.sort_by(|a, b| (&a.1, Reverse(a.2)).cmp(&(&b.1, Reverse(b.2))));
    let total = |alike: &[(Unit, String, u64, &StatusRow)]| {
        let (mut taken, mut sum) = (std::collections::HashSet::new(), 0);
        for (.., free, pool) in alike.iter().filter(|(.., free, _)| *free > 0) {
            if !taken.contains(&pool.pool) {
                sum += free;
                taken.extend(pool.overlaps.iter());
            }
        }
        (alike[0].0 == Unit::Cpu, Reverse(sum), format!("{} {}", words::grouped(sum), alike[0].1))
    };
    let mut totals =
        Vec::from_iter(parts.chunk_by(|a, b| a.1 == b.1).map(total).filter(|(_, sum, _)| sum.0 > 0));
    totals.sort();
    let texts = Vec::from_iter(totals.into_iter().map(|(.., text)| text));
    (!parts.is_empty())
        .then(|| if texts.is_empty() { "nothing".into() } else { words::list(&texts, MOST_FREE) })
}
