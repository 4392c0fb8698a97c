use qlens_model::Code;
use qlens_report::{FitRow, Report, Sourced};

use super::{Context, count, text};
use crate::output::{Page, TableBuilder, Tone};

/// A page shows the best pools, and explains the first of them. The other formats hold all.
const MOST_POOLS: usize = 10;
const MOST_SHORTFALLS: usize = 5;

pub(crate) fn fit(report: &Report<FitRow>, context: &Context) -> Page {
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
    // Pools that fall short in the same way share a line.
    let mut shortfalls: Vec<(Vec<&str>, String)> = Vec::new();
    for row in &report.rows {
        let Some(sentence) = shortfall(row) else { continue };
        match shortfalls.iter_mut().find(|(_, known)| *known == sentence) {
            Some((pools, _)) => pools.push(&row.fit.pool),
            None => shortfalls.push((vec![&row.fit.pool], sentence)),
        }
    }
    shortfalls.truncate(if possible.is_empty() { usize::MAX } else { MOST_SHORTFALLS });
    let label = |pools: &[&str]| {
        if pools.len() > 1 { format!("{} +{}", pools[0], pools.len() - 1) } else { pools.concat() }
    };
    let page = page.items(shortfalls.iter().map(|(pools, sentence)| (label(pools), sentence)));
    // Among pools that may not hold the shape at all, none is the best.
    let is_a_choice = |row: &FitRow| row.fit.exists.is_some() || possible.len() == 1;
    match possible.iter().find(|row| row.fit.submit.is_some() && !row.is_hopeless() && is_a_choice(row)) {
        Some(best) => {
            let verb = if best.fit.now > Some(0) { "start now" } else { "queue" };
            page.text(format!("To {verb} in {}:", best.fit.pool)).command(text(best.fit.submit.as_ref()))
        }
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
        .number("EXIST", |row| count(row.fit.exists));
    context
        .starts(table, |row| (&row.source, &row.estimate), |_| None)
        .details(5, |row| &row.fit.details)
        .tones(|row| if row.fit.now > Some(0) { Tone::Strong } else { Tone::Plain })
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
