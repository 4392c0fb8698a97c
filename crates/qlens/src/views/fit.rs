//! Where a shape would start, the best pool first.

use std::collections::HashSet;

use qlens_model::{Code, words};
use qlens_report::{FitRow, Report, Sourced};
use qlens_sbatch::SbatchCall;

use super::{Context, advice, count};
use crate::output::{Page, TableBuilder, Tone};

/// A page shows the best pools, and explains the first of them. The other formats hold all.
const MOST_POOLS: usize = 8;
const MOST_SHORTFALLS: usize = 5;
const MOST_LEFT_OUT: usize = 8;
const MOST_ADVICE: usize = 3;
const MOST_VICTIMS: usize = 6;

type Row = Sourced<FitRow>;

pub(crate) fn fit(report: &Report<FitRow>, call: &SbatchCall, context: &Context) -> Page {
    // Clusters often name their partitions alike.
    let pool = |row: &Row| {
        let is_shared =
            report.rows.iter().any(|other| other.fit.pool == row.fit.pool && other.source != row.source);
        if is_shared { context.pool(&row.source, &row.fit.pool) } else { row.fit.pool.clone() }
    };
    let possible = possible(&report.rows);
    let shown = &possible[..possible.len().min(MOST_POOLS)];
    // Among pools that may not hold the shape at all, none is the best.
    let best =
        shown.first().filter(|row| !row.is_hopeless() && (row.fit.exists.is_some() || shown.len() == 1));
    let mut page = match best {
        Some(best) => lead(best, &pool(best), call, context),
        None if shown.is_empty() => {
            Page::default().text("No pool could hold this shape, even if it were empty.")
        }
        None => Page::default(),
    };
    let mut seen = HashSet::new();
    let of_shown = if shown.is_empty() { &Vec::from_iter(&report.rows) } else { shown };
    let left_out = Vec::from_iter(
        of_shown.iter().flat_map(|row| &row.fit.left_out).filter(|option| seen.insert(*option)),
    );
    if !left_out.is_empty() {
        page = page.text(format!("These counts leave out {}.", words::list(&left_out, MOST_LEFT_OUT)));
    }
    if !shown.is_empty() {
        page = page
            .title("Copies that would start NOW, have FREE room, and EXIST on an empty pool")
            .table(table(shown, context));
    }
    let most = if shown.is_empty() { usize::MAX } else { MOST_SHORTFALLS };
    page = page.items(shortfalls(of_shown, pool, context).into_iter().take(most));
    let advised = report.rows.iter().find(|row| !row.fit.advice.is_empty());
    if let Some(row) = advised.filter(|_| report.rows.iter().all(|row| row.fit.now.unwrap_or(0) == 0)) {
        let advice = row.fit.advice.iter().take(MOST_ADVICE);
        page = page.title(format!("What starts sooner in {}", pool(row)));
        page = advice.fold(page, |page, one| advice::add(page, one, false, &row.source, context));
    }
    match report.rows.len() - of_shown.len() {
        0 => page,
        others => page.aside(format!(
            "Left out: {} where it ranks lower, or may not run. Name one with -p.",
            words::count(others as u64, "pool")
        )),
    }
}

/// The pools that are known to take the shape. Failing that, those that may.
fn possible(rows: &[Row]) -> Vec<&Row> {
    let known = Vec::from_iter(
        rows.iter().filter(|row| !row.is_hopeless() && row.fit.exists.or(row.fit.free).is_some()),
    );
    if known.is_empty() { rows.iter().filter(|row| row.fit.exists != Some(0)).collect() } else { known }
}

/// Where and when it starts soonest, and the command for that.
fn lead(best: &Row, pool: &str, call: &SbatchCall, context: &Context) -> Page {
    let (fit, when) = (&best.fit, |start| context.when(&best.source, start));
    let models = Some(fit.gpu_models.join(" or ")).filter(|models| !models.is_empty());
    let place = format!("in {pool}{}", models.map(|models| format!(", on {models}")).unwrap_or_default());
    let start = match (best.estimate.forecast, best.estimate.planned_start) {
        _ if fit.now > Some(0) => format!("Starts now {place}."),
        (Some(likely), _) => format!("Starts soonest {place}: about {}.", when(likely.p50)),
        (None, Some(start)) => {
            format!("Starts soonest {place}: {}, if every job runs to its limit.", when(start))
        }
        (None, None) => format!("It can queue {place}, with no known start."),
    };
    let script = if fit.command.is_some() && !call.has_script { " Add your script to:" } else { "" };
    let page = Page::default().text(format!("{start}{script}"));
    fit.command.clone().or(fit.submit.clone()).into_iter().fold(page, Page::command)
}

/// Pools that fall short in the same way share a line.
fn shortfalls(rows: &[&Row], pool: impl Fn(&Row) -> String, context: &Context) -> Vec<(String, String)> {
    let mut shortfalls: Vec<(Vec<String>, String)> = Vec::new();
    for row in rows {
        let cut_short = row.fit.cut_short.as_ref().map(|end| end.text.clone());
        let sentences = [preemption(row, context), shortfall(row), cut_short].into_iter().flatten();
        let Some(sentence) = sentences.reduce(|all, next| format!("{all} {next}")) else { continue };
        match shortfalls.iter_mut().find(|(_, known)| *known == sentence) {
            Some((pools, _)) => pools.push(pool(row)),
            None => shortfalls.push((vec![pool(row)], sentence)),
        }
    }
    let label = |pools: &[String]| {
        if pools.len() > 1 { format!("{} +{}", pools[0], pools.len() - 1) } else { pools.concat() }
    };
    shortfalls.into_iter().map(|(pools, sentence)| (label(&pools), sentence)).collect()
}

fn table<'a>(rows: &'a [&Sourced<FitRow>], context: &Context) -> TableBuilder<'a, &'a Sourced<FitRow>> {
    let table = TableBuilder::of(rows)
        .column("SOURCE", |row| context.source(&row.source))
        .column("POOL", |row| &row.fit.pool)
        .cut_to(14)
        .number("NOW", |row| count(row.fit.now))
        .number("FREE", |row| count(row.fit.free))
        .number("EXIST", |row| count(row.fit.exists))
        .number("PLACE", |row| {
            row.fit.position.filter(|_| !row.is_hopeless()).map(words::grouped).unwrap_or_default()
        })
        .optional(7)
        .number("PRIORITY", |row| row.fit.priority.map(|priority| priority.to_string()).unwrap_or_default())
        .optional(3);
    context
        .starts(table, |row| (&row.source, &row.estimate), |_| None)
        .details(5, |row| &row.fit.details)
        .tones(|row| if row.fit.now > Some(0) { Tone::Strong } else { Tone::Plain })
}

/// With a grace time, the start is minutes away.
fn preemption(row: &Sourced<FitRow>, context: &Context) -> Option<String> {
    // Then the source has said so itself.
    if row.fit.short.as_ref().is_some_and(|short| short.code == Code::Preempts) {
        return None;
    }
    let victims =
        Some(&row.fit.preempts).filter(|ids| !ids.is_empty()).map(|ids| words::list(ids, MOST_VICTIMS))?;
    Some(match row.estimate.planned_start.filter(|_| row.fit.now.unwrap_or(0) == 0) {
        Some(start) => format!("It starts at {}, by preempting {victims}.", context.when(&row.source, start)),
        None if row.fit.now > Some(0) => format!("It starts now by preempting {victims}."),
        None => format!("It would preempt {victims}."),
    })
}

fn shortfall(row: &FitRow) -> Option<String> {
    let short = row.fit.short.as_ref().map(|short| short.text.clone());
    match &row.estimate.start_condition {
        Some(condition) if condition.code == Code::Never => Some(condition.text.clone()),
        Some(condition) if condition.code == Code::After => Some(format!(
            "{} It would start {}.",
            short.unwrap_or_default(),
            condition.text.trim_end_matches('.')
        )),
        _ => short,
    }
}

/// One line, while waiting for the shape to fit.
pub(crate) fn fit_progress(report: &Report<FitRow>, context: &Context) -> String {
    let best = report.rows.iter().find_map(|row| Some((row, row.estimate.likely_start()?)));
    match best.map(|(row, start)| (context.pool(&row.source, &row.fit.pool), context.time(start))) {
        Some((pool, time)) => {
            format!("It does not fit yet. The earliest likely start is {time}, in {pool}.")
        }
        None => "It does not fit yet.".into(),
    }
}
