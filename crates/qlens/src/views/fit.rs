use qlens_model::Fit;
use qlens_report::{Report, Sourced};

use super::{Context, count, text};
use crate::output::{Page, Table, Tone};

/// Pools that could never hold the shape are listed only up to this many.
const MOST_HOPELESS: usize = 4;

pub(crate) fn fit(report: &Report<Fit>, context: &Context) -> Page {
    let (hopeless, possible): (Vec<&Sourced<Fit>>, Vec<&Sourced<Fit>>) =
        report.rows.iter().partition(|fit| fit.exists == Some(0));
    let mut page = Page::default();
    if possible.is_empty() {
        page = page.text("No pool could hold this shape, even if it were empty.");
    } else {
        let table = Table::of(&possible)
            .column("SOURCE", |fit| context.source(&fit.source))
            .column("POOL", |fit| &fit.pool)
            .number("NOW", |fit| count(fit.now))
            .number("FREE", |fit| count(fit.free))
            .number("EXIST", |fit| count(fit.exists))
            .details(5, |fit| &fit.details)
            .tones(|fit| if fit.now > Some(0) { Tone::Strong } else { Tone::Plain });
        page = page
            .table(table)
            .aside("Copies that would start NOW, have FREE room, and EXIST on an empty pool.");
    }
    let shown = if possible.is_empty() { usize::MAX } else { MOST_HOPELESS };
    let explained = possible.iter().chain(hopeless.iter().take(shown));
    let more = hopeless
        .len()
        .checked_sub(shown)
        .filter(|more| *more > 0)
        .map(|more| ("…".to_owned(), format!("and {more} more that could never hold it.")));
    page = page.items(
        explained.filter_map(|fit| Some((fit.pool.clone(), fit.short.as_ref()?.text.clone()))).chain(more),
    );
    match possible.iter().find(|fit| fit.submit.is_some()) {
        Some(best) => {
            let verb = if best.now > Some(0) { "start now" } else { "queue" };
            page.text(format!("To {verb} in {}:", best.pool)).command(text(best.submit.as_ref()))
        }
        None => page,
    }
}
