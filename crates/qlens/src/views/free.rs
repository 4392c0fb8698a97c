//! What is free now, by GPU model: the short form of the table of all shapes.

use qlens_model::{Availability, Unit, words};
use qlens_report::{Report, Sourced};

use super::{Context, count};
use crate::output::{Page, TableBuilder, Tone};

/// One class's rows, from the smallest size up.
type Sizes<'a> = &'a [Sourced<Availability>];

pub(crate) fn free(report: &Report<Availability>, context: &Context) -> Page {
    let pools = report.rows.chunk_by(|a, b| (&a.source, &a.pool, a.unit) == (&b.source, &b.pool, b.unit));
    let mut lines = Vec::from_iter(pools.flat_map(classes).filter(|sizes| sizes[0].exists != Some(0)));
    if lines.is_empty() {
        return Page::default().text("No pool to show.");
    }
    lines.sort_by_key(|sizes| {
        let source = report.sources.iter().position(|source| source.name == sizes[0].source);
        (source, sizes[0].unit != Unit::Gpu)
    });
    let table = TableBuilder::of(&lines)
        .section("SOURCE", |sizes| context.source(&sizes[0].source))
        .column("POOL", |sizes| &sizes[0].pool)
        .cut_to(14)
        .number("FREE", |sizes| format!("{} of {}", count(sizes[0].free), count(sizes[0].exists)))
        .column("MODEL", |sizes| {
            if sizes[0].is_model { sizes[0].class.clone() } else { format!("{}s", sizes[0].unit.noun()) }
        })
        .cut_to(12)
        .column("LARGEST JOB THAT HAS ROOM", |sizes| largest(sizes))
        .tones(|sizes| if sizes[0].free == Some(0) { Tone::Faint } else { Tone::Plain });
    Page::default().table(table).aside(
        "Jobs in line may get that room first, so ask for yours: qlens fit --gres=gpu:2 -t 4h. For every size and class: qlens fit --all",
    )
}

/// A pool's models, and the whole pool if some of its GPUs have none.
fn classes(pool: Sizes<'_>) -> Vec<Sizes<'_>> {
    let mut classes = pool.chunk_by(|a, b| a.class == b.class);
    let (any, models) = (classes.next(), Vec::from_iter(classes.filter(|sizes| sizes[0].is_model)));
    let of_models = models.iter().map(|sizes| sizes[0].exists).sum::<Option<u64>>();
    any.filter(|any| models.is_empty() || any[0].exists > of_models).into_iter().chain(models).collect()
}

fn largest(sizes: Sizes) -> String {
    let fits = sizes.iter().rfind(|row| row.free > Some(0) && row.unit != Unit::Runner);
    let Some(row) = fits else { return String::new() };
    let more = if sizes.last().is_some_and(|last| last.size == row.size) { " or more" } else { "" };
    format!("{}{more}", words::count(row.size, row.unit.noun()))
}
