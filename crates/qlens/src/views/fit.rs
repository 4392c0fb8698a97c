use qlens_model::{Code, words};
use qlens_report::{FitRow, Report, Sourced};
use qlens_sbatch::SbatchCall;

use super::{Context, advice, count};
use crate::output::{Page, TableBuilder, Tone};

/// A page shows the best pools, and explains the first of them. The other formats hold all.
const MOST_POOLS: usize = 10;
const MOST_SHORTFALLS: usize = 5;
const MOST_LEFT_OUT: usize = 8;
const MOST_ADVICE: usize = 3;
const MOST_VICTIMS: usize = 6;

pub(crate) fn fit(report: &Report<FitRow>, call: &SbatchCall, context: &Context) -> Page {
    let possible: Vec<_> = report.rows.iter().filter(|row| row.fit.exists != Some(0)).collect();
    let shown = &possible[..possible.len().min(MOST_POOLS)];
    let more = match possible.len() - shown.len() {
        0 => String::new(),
        more => format!(" {more} more pools rank lower; name one with -p."),
    };
    let legend = format!("Copies that would start NOW, have FREE room, and EXIST on an empty pool.{more}");
    let page = match shown {
        [] => Page::default().text("No pool could hold this shape, even if it were empty."),
        _ => Page::default().table(table(shown, context)).aside(legend),
    };
    let mut left_out: Vec<&String> = Vec::new();
    for option in report.rows.iter().flat_map(|row| &row.fit.left_out) {
        left_out.extend((!left_out.contains(&option)).then_some(option));
    }
    let page = match &left_out[..] {
        [] => page,
        _ => page.text(format!("These counts leave out {}.", words::list(&left_out, MOST_LEFT_OUT))),
    };
    // Clusters often name their partitions alike.
    let pool = |row: &Sourced<FitRow>| {
        let is_shared =
            report.rows.iter().any(|other| other.fit.pool == row.fit.pool && other.source != row.source);
        if is_shared { context.pool(&row.source, &row.fit.pool) } else { row.fit.pool.clone() }
    };
    // Pools that fall short in the same way share a line.
    let mut shortfalls: Vec<(Vec<String>, String)> = Vec::new();
    for row in &report.rows {
        let sentences = [
            preemption(row, context),
            shortfall(row),
            row.fit.cut_short.as_ref().map(|end| end.text.clone()),
        ];
        let Some(sentence) = sentences.into_iter().flatten().reduce(|all, next| format!("{all} {next}"))
        else {
            continue;
        };
        match shortfalls.iter_mut().find(|(_, known)| *known == sentence) {
            Some((pools, _)) => pools.push(pool(row)),
            None => shortfalls.push((vec![pool(row)], sentence)),
        }
    }
    shortfalls.truncate(if possible.is_empty() { usize::MAX } else { MOST_SHORTFALLS });
    let label = |pools: &[String]| {
        if pools.len() > 1 { format!("{} +{}", pools[0], pools.len() - 1) } else { pools.concat() }
    };
    let page = page.items(shortfalls.iter().map(|(pools, sentence)| (label(pools), sentence)));
    // Among pools that may not hold the shape at all, none is the best.
    let is_a_choice = |row: &FitRow| row.fit.exists.is_some() || possible.len() == 1;
    let page = match possible
        .iter()
        .find(|row| row.fit.submit.is_some() && !row.is_hopeless() && is_a_choice(row))
    {
        Some(best) => {
            let verb = if best.fit.now > Some(0) { "start now" } else { "queue" };
            let script =
                if best.fit.command.is_some() && !call.has_script { ", add your script to" } else { "" };
            let command = best.fit.command.clone().or(best.fit.submit.clone()).unwrap_or_default();
            page.text(format!("To {verb} in {}{script}:", pool(best))).command(command)
        }
        None => page,
    };
    let advised = report.rows.iter().find(|row| !row.fit.advice.is_empty());
    match advised.filter(|_| report.rows.iter().all(|row| row.fit.now.unwrap_or(0) == 0)) {
        Some(row) => row
            .fit
            .advice
            .iter()
            .take(MOST_ADVICE)
            .fold(page.title(format!("What starts sooner in {}", pool(row))), |page, one| {
                advice::add(page, one, false, &row.source, context)
            }),
        None => page,
    }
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
