use qlens_model::{Capacity, Code, Details, IdleCause, IdleGpus, Key, Pool, PoolPart, words};
use qlens_report::{Report, Sourced, StatusRow};

use super::{Context, brief, count, span};
use crate::output::{Grid, Page, TableBuilder, Tone};

/// Busy, free and unusable.
pub(crate) const GAUGE_MARKS: [char; 3] = ['■', '□', '·'];

/// A pool, or one of its parts.
struct PoolOrPart<'a> {
    pool: &'a Sourced<StatusRow>,
    part: Option<&'a PoolPart>,
}

impl<'a> PoolOrPart<'a> {
    fn capacity(&self) -> Capacity {
        self.part.map_or(self.pool.capacity, |part| part.capacity)
    }

    /// A count of its capacity, or else the least that it can be.
    fn amount(&self, known: Option<u64>, least: Key<Option<u64>>) -> String {
        match (known, self.details().get(least).flatten()) {
            (None, Some(least)) => format!("≥{}", words::grouped(least)),
            (known, _) => count(known),
        }
    }

    fn details(&self) -> &'a Details {
        self.part.map_or(&self.pool.row.details, |part| &part.details)
    }

    /// A cell that only the pool's own line has.
    fn own(&self, cell: impl Fn(&StatusRow) -> String) -> String {
        if self.part.is_none() { cell(self.pool) } else { String::new() }
    }
}

pub(crate) fn status(report: &Report<StatusRow>, context: &Context) -> Page {
    if report.rows.is_empty() {
        return Page::default()
            .text("No pool to show. Those with no capacity and no jobs appear with --all.");
    }
    let is_notable = |row: &&Sourced<StatusRow>| {
        row.diagnosis
            .as_ref()
            .is_some_and(|diagnosis| !matches!(diagnosis.code, Code::Healthy | Code::Unknown))
    };
    let sentence = |row: &Sourced<StatusRow>| {
        (row.pool.clone(), row.diagnosis.as_ref().map(|diagnosis| diagnosis.text.clone()).unwrap_or_default())
    };
    let page = summary(Page::default(), &report.rows, true, context)
        .items(report.rows.iter().filter(is_notable).map(sentence));
    let page = page.then(idle_gpus(&report.rows, context));
    let overlapping: Vec<&str> =
        report.rows.iter().filter(|row| !row.overlaps.is_empty()).map(|row| row.pool.as_str()).collect();
    match overlapping[..] {
        [] => page,
        _ => page.aside(format!("Shared capacity, so do not add up: {}.", words::list(&overlapping, 10))),
    }
}

/// For the pools in which some GPUs are idle for another cause than that no job wants any.
fn idle_gpus(rows: &[Sourced<StatusRow>], context: &Context) -> Page {
    let is_telling = |idle: &IdleGpus| !matches!(idle.cause, IdleCause::NoDemand | IdleCause::Unknown);
    let pools = rows.iter().filter_map(|row| Some((row, row.idle.as_ref()?)));
    pools.filter(|(_, idle)| idle.iter().any(is_telling)).fold(Page::default(), |page, (row, idle)| {
        let causes =
            idle.iter().map(|idle| (format!("{} {}", words::grouped(idle.gpus), idle.model), &idle.text));
        page.title(format!("Idle GPUs in {}", context.pool(&row.source, &row.pool))).items(causes)
    })
}

/// One line a pool, with a picture of its use.
pub(crate) fn pool_grid(rows: &[Sourced<StatusRow>], context: &Context) -> Grid {
    let lines: Vec<PoolOrPart> = rows.iter().map(|pool| PoolOrPart { pool, part: None }).collect();
    table(&lines, gauge, context).into_grid()
}

/// Busy, free, and the rest. Whatever there is at all gets at least one mark.
fn gauge(capacity: Capacity) -> String {
    const MARKS: u128 = 10;
    let (Some(total), Some(busy), Some(free)) = (capacity.total, capacity.busy, capacity.free) else {
        return String::new();
    };
    // A queue that borrows can use more than its own total.
    let amounts = [busy, free, total.saturating_sub(busy.saturating_add(free))].map(u128::from);
    let whole = amounts.iter().sum::<u128>();
    if whole == 0 {
        return String::new();
    }
    let mut marks = amounts.map(|amount| (amount * MARKS / whole).max(amount.min(1)));
    let all = marks.iter().sum::<u128>();
    if let Some(largest) = marks.iter_mut().max() {
        *largest = *largest + MARKS - all;
    }
    GAUGE_MARKS.iter().zip(marks).map(|(mark, times)| mark.to_string().repeat(times as usize)).collect()
}

pub(super) fn summary(page: Page, rows: &[Sourced<StatusRow>], with_parts: bool, context: &Context) -> Page {
    let mut lines = Vec::new();
    for pool in rows {
        lines.push(PoolOrPart { pool, part: None });
        let parts = pool
            .row
            .parts
            .iter()
            .filter(|part| with_parts && (pool.parts.len() > 1 || !part.details.columns().is_empty()));
        lines.extend(parts.map(|part| PoolOrPart { pool, part: Some(part) }));
    }
    let page = page.table(table(&lines, |_| String::new(), context));
    if rows.iter().any(|row| row.slices.is_some()) {
        page.aside("FREE is what a new job could use: whole GPUs + MIG slices.")
    } else {
        page
    }
}

fn table<'a>(
    lines: &'a [PoolOrPart<'a>],
    gauge: fn(Capacity) -> String,
    context: &Context,
) -> TableBuilder<'a, PoolOrPart<'a>> {
    let slices =
        |row: &StatusRow| row.slices.map(|slices| format!("+{}", count(slices.free))).unwrap_or_default();
    let unless_zero =
        |number: Option<u64>| number.filter(|number| *number > 0).map(words::grouped).unwrap_or_default();
    TableBuilder::of(lines)
        .section("SOURCE", |line| context.source(&line.pool.source))
        .column("POOL", |line| line.part.map_or(line.pool.pool.clone(), |part| format!("  {}", part.name)))
        .cut_to(14)
        .column("USE", |line| gauge(line.capacity()))
        .optional(9)
        .column("UNIT", |line| line.own(|row| row.unit.noun().to_owned()))
        .number("TOTAL", |line| line.amount(line.capacity().total, Pool::TOTAL_AT_LEAST))
        .number("ONLINE", |line| line.amount(line.capacity().online, Pool::ONLINE_AT_LEAST))
        .optional(4)
        .number("BUSY", |line| line.amount(line.capacity().busy, Pool::BUSY_AT_LEAST))
        .optional(8)
        .number("FREE", |line| count(line.capacity().free) + &line.own(slices))
        .number("WANTED", |line| unless_zero(line.part.map_or(line.pool.wanted, |part| part.wanted)))
        .optional(8)
        .number("RUN", |line| line.own(|row| count(row.running)))
        .optional(7)
        .number("WAIT", |line| line.own(|row| count(row.jobs_in_line())))
        .number("AS TASKS", |line| {
            line.own(|row| unless_zero(row.waiting.filter(|_| row.waiting != row.jobs_in_line())))
        })
        .optional(6)
        .number("BLOCKED", |line| line.own(|row| count(row.blocked)))
        .optional(5)
        .number("IN 2ND QUEUE", |line| line.own(|row| unless_zero(row.in_second_queue)))
        .optional(6)
        .number("STUCK", |line| line.own(|row| unless_zero(row.stuck)))
        .optional(3)
        .number("OLDEST", |line| line.own(|row| span(row.oldest_wait_s)))
        .optional(6)
        .column("DIAGNOSIS", |line| line.own(|row| brief(row.diagnosis.as_ref())))
        .details(2, PoolOrPart::details)
        .tones(|line| match line.pool.diagnosis.as_ref().map(|diagnosis| &diagnosis.code) {
            _ if line.part.is_some() => Tone::Faint,
            Some(Code::Down | Code::Degraded | Code::NoRunner) => Tone::Trouble,
            _ => Tone::Plain,
        })
}
