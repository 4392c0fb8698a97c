//! What stands above an answer for a changed site: that it is one, and what differs.

use qlens_model::{Code, words};
use qlens_report::{AskedDifference, AskedStart, Hypothetical, PoolDifference, StartDifference};

use super::{Context, count};
use crate::output::Page;

/// Of the differences of each kind, so many are shown.
const MOST_SHOWN: usize = 8;

/// Empty for an answer about the real site.
pub(crate) fn what_if(context: &Context) -> Page {
    let mut page = Page::default();
    for (source, hypothetical) in
        context.sources.iter().filter_map(|source| Some((&source.name, source.hypothetical.as_deref()?)))
    {
        let Hypothetical { changes, pools, starts, asked } = hypothetical;
        let asked = asked.iter().filter_map(|one| Some((&one.pool, asked_difference(one, source, context)?)));
        let starts = starts.iter().map(|one| (&one.pool, start_difference(one, source, context)));
        let pools = pools.iter().map(|one| (&one.pool, pool_difference(one)));
        let items = asked.take(MOST_SHOWN).chain(starts.take(MOST_SHOWN)).chain(pools.take(MOST_SHOWN));
        page = page
            .title(format!("Hypothetical: {source} with {}", words::list(changes, usize::MAX)))
            .items(items);
        page = match hypothetical.starts.len() {
            0 => page.text("No queued job's planned start changes."),
            groups if groups > MOST_SHOWN => {
                page.aside(format!("Starts change in {} more; --json has them all.", groups - MOST_SHOWN))
            }
            _ => page,
        };
    }
    page
}

fn pool_difference(PoolDifference { unit, before, after, .. }: &PoolDifference) -> String {
    let figures = [
        ("in all", after.total, before.total),
        ("in service", after.online, before.online),
        ("free", after.free, before.free),
    ];
    let changed = figures.into_iter().filter(|(_, after, before)| after != before);
    let parts = Vec::from_iter(
        changed.map(|(what, after, before)| format!("{} {what}, not {}", count(after), count(before))),
    );
    format!("{}s: {}.", unit.noun(), parts.join("; "))
}

fn start_difference(difference: &StartDifference, source: &str, context: &Context) -> String {
    let StartDifference {
        model,
        has_tasks,
        jobs,
        sooner,
        later,
        stopped,
        freed,
        uncertain,
        before,
        after,
        ..
    } = difference;
    let unit = if *has_tasks { "task" } else { "job" };
    let noun = model.as_ref().map_or(unit.into(), |model| format!("{model} {unit}"));
    let time = |instant| if instant <= context.now_at(source) { "now".into() } else { context.time(instant) };
    let mut sentences = Vec::new();
    if let Some((last, former)) = after.last.zip(before.last).filter(|_| sooner + later > 0) {
        let [last, former] = [last, former].map(time);
        let last = if last == former {
            format!("still starts {last}")
        } else {
            format!("starts {last}, not {former}")
        };
        let [mean, former] = [after.mean_wait_s, before.mean_wait_s].map(words::short_duration);
        let mean =
            if mean == former { String::new() } else { format!("; the mean wait is {mean}, not {former}") };
        sentences.push(format!("{}: the last {last}{mean}.", words::count(*jobs, &noun)));
    }
    let counts = [
        (sooner, "would start sooner"),
        (later, "would start later"),
        (stopped, "can no longer start"),
        (freed, "could start at last"),
        (uncertain, "cannot be compared"),
    ];
    for (jobs, what) in counts.into_iter().filter(|(jobs, _)| **jobs > 0) {
        let jobs = if sentences.is_empty() { words::count(*jobs, &noun) } else { words::grouped(*jobs) };
        sentences.push(format!("{jobs} {what}."));
    }
    sentences.join(" ")
}

/// `None` where nothing differs.
fn asked_difference(
    AskedDifference { before, after, .. }: &AskedDifference,
    source: &str,
    context: &Context,
) -> Option<String> {
    let start = |AskedStart { estimate, .. }: &AskedStart| match (
        estimate.planned_start,
        &estimate.start_condition,
    ) {
        (None, Some(condition)) if condition.code == Code::After => condition.text.clone(),
        (None, _) if !estimate.is_never() => "at an unknown time".into(),
        _ => context.start(source, estimate),
    };
    let starts = (start(after) != start(before))
        .then(|| format!("This job starts {}, not {}.", start(after), start(before)));
    let copies = (after.now != before.now)
        .then(|| format!("Copies that start now: {}, not {}.", count(after.now), count(before.now)));
    Some(Vec::from_iter(starts.into_iter().chain(copies)).join(" ")).filter(|text| !text.is_empty())
}
