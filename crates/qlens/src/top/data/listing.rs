//! A report's tables, made ready for searching, sorting and selecting without the report.

use qlens_model::Share;
use qlens_report::{QueueRow, Row as _, RunningRow, Sourced, StatusRow};

use crate::output::{Grid, Widths};
use crate::views::{self, Context};

pub(in crate::top) struct RowList {
    pub tables: Vec<Listed>,
    /// The names of the orders that [`ListedRow::keys`] give.
    pub orders: Vec<&'static str>,
}

pub(in crate::top) struct Listed {
    pub grid: Grid,
    pub widths: Widths,
    /// One for each row of the grid.
    pub entries: Vec<ListedRow>,
}

/// What a row is about, by which the selection finds it again after a refresh.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(in crate::top) struct RowId {
    pub source: String,
    pub pool: String,
    pub id: String,
}

#[derive(Default)]
pub(in crate::top) struct ListedRow {
    pub subject: RowId,
    /// Heads a run of rows, within which they are sorted.
    pub section: String,
    pub is_mine: bool,
    /// Shown for the selected row: its whole name, and what the table has no room to say.
    pub caption: Option<(String, String)>,
    /// Every cell in lower case, for searching.
    pub text: String,
    pub keys: Vec<Option<SortKey>>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::top) enum SortKey {
    Number(i128),
    Text(String),
}

type Order<Row> = (&'static str, fn(&Row) -> Option<SortKey>);

fn least(number: Option<impl Into<i128>>) -> Option<SortKey> {
    Some(SortKey::Number(number?.into()))
}

fn most(number: Option<impl Into<i128>>) -> Option<SortKey> {
    Some(SortKey::Number(-number?.into()))
}

impl RowList {
    pub(super) fn of_pools(rows: &[Sourced<StatusRow>], context: &Context) -> Self {
        let orders: &[Order<StatusRow>] = &[
            ("most free", |row| most(row.capacity.free)),
            ("most waiting", |row| most(row.waiting)),
            ("oldest wait", |row| most(row.oldest_wait_s)),
            ("name", |row| Some(SortKey::Text(row.pool.to_lowercase()))),
        ];
        let entry = |row: &Sourced<StatusRow>| ListedRow {
            subject: RowId { source: row.source.clone(), pool: row.pool.clone(), id: String::new() },
            section: row.source.clone(),
            caption: Some((row.pool.clone(), pool_caption(row))),
            ..ListedRow::default()
        };
        Self::new([rows], |rows| views::pool_grid(rows, context), entry, orders)
    }

    pub(super) fn of_queue(rows: &[Sourced<QueueRow>], context: &Context) -> Self {
        let orders: &[Order<QueueRow>] = &[
            ("soonest start", |row| least(row.likely_start().map(|start| start.as_second()))),
            ("longest wait", |row| most(row.waited_s)),
            ("most GPUs", |row| most(row.gpus)),
            ("user", |row| row.user.clone().map(SortKey::Text)),
        ];
        let entry = |row: &Sourced<QueueRow>| ListedRow {
            subject: RowId { source: row.source.clone(), pool: row.pool.clone(), id: row.id.clone() },
            section: context.pool(&row.source, &row.pool),
            is_mine: row.mine,
            caption: Some((
                job_title(&row.label, &row.name),
                row.reason.as_ref().map(|reason| reason.text.clone()).unwrap_or_default(),
            )),
            ..ListedRow::default()
        };
        Self::new(by_source(rows), |rows| views::queue_table(rows, context).into_grid(), entry, orders)
    }

    pub(super) fn of_running(rows: &[Sourced<RunningRow>], context: &Context) -> Self {
        let orders: &[Order<RunningRow>] = &[
            ("longest running", |row| most(row.running_s)),
            ("most GPUs", |row| most(row.gpus)),
            ("user", |row| row.user.clone().map(SortKey::Text)),
        ];
        let entry = |row: &Sourced<RunningRow>| ListedRow {
            subject: RowId { source: row.source.clone(), pool: row.pool.clone(), id: row.id.clone() },
            section: context.pool(&row.source, &row.pool),
            is_mine: row.mine,
            caption: Some((job_title(&row.label, &row.name), running_caption(row))),
            ..ListedRow::default()
        };
        Self::new(by_source(rows), |rows| views::running_table(rows, context).into_grid(), entry, orders)
    }

    /// A tree has only its own order.
    pub(super) fn of_shares(rows: &[Sourced<Share>]) -> Self {
        let entry = |row: &Sourced<Share>| ListedRow {
            subject: RowId {
                source: row.source.clone(),
                pool: row.parent.clone().unwrap_or_default(),
                id: row.name.clone(),
            },
            section: row.source.clone(),

            ..ListedRow::default()
        };
        Self::new(by_source(rows), |rows| views::share_table(rows).into_grid(), entry, &[])
    }

    fn new<'a, Row: 'a>(
        groups: impl IntoIterator<Item = &'a [Sourced<Row>]>,
        grid: impl Fn(&[Sourced<Row>]) -> Grid,
        entry: impl Fn(&Sourced<Row>) -> ListedRow,
        orders: &[Order<Row>],
    ) -> Self {
        let listed = |rows: &[Sourced<Row>]| {
            let grid = grid(rows);
            let entries = rows.iter().enumerate().map(|(at, row)| ListedRow {
                text: grid.cells(at).collect::<Vec<_>>().join(" ").to_lowercase(),
                keys: orders.iter().map(|(_, key)| key(row)).collect(),
                ..entry(row)
            });
            Listed { entries: entries.collect(), widths: Widths::of(&grid), grid }
        };
        Self {
            tables: groups.into_iter().map(listed).collect(),
            orders: orders.iter().map(|(name, _)| *name).collect(),
        }
    }

    pub(in crate::top) fn len(&self) -> usize {
        self.tables.iter().map(|table| table.entries.len()).sum()
    }
}

/// Each source gets a table of its own, so that none pays for another's columns.
fn by_source<Row>(rows: &[Sourced<Row>]) -> impl Iterator<Item = &[Sourced<Row>]> {
    rows.chunk_by(|a, b| a.source == b.source)
}

fn job_title(label: &str, name: &str) -> String {
    if label.contains(name) { label.to_owned() } else { format!("{label} {name}") }
}

fn pool_caption(row: &StatusRow) -> String {
    let diagnosis = row.diagnosis.as_ref().map_or("", |diagnosis| &diagnosis.text);
    let parts = row.parts.iter().map(|part| format!("{} {}", part.name, views::count(part.capacity.free)));
    match parts.collect::<Vec<_>>() {
        parts if parts.len() > 1 => format!("{diagnosis} Free: {}.", parts.join(", ")),
        _ => diagnosis.to_owned(),
    }
}

fn running_caption(row: &RunningRow) -> String {
    let facts = [
        Some(row.request.clone()).filter(|request| !request.is_empty()),
        row.user.clone(),
        row.account.as_ref().map(|account| format!("account {account}")),
        row.waited_s.map(|seconds| format!("waited {}", views::span(Some(seconds)))),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}
