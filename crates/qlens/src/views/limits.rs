//! The limits that bind one user, led by those that are used up.

use qlens_model::{Access, LimitRow, LimitScope, words};
use qlens_report::{Limits, Sourced};

use super::Context;
use crate::output::{Page, TableBuilder, Tone};

pub(crate) fn limits(Limits { report, access }: &Limits, context: &Context) -> Page {
    let (per_job, shared): (Vec<_>, Vec<_>) = report.rows.iter().partition(|row| row.per_job);
    let mut page = Page::default().text(verdict(&shared, context));
    if !shared.is_empty() {
        let table = TableBuilder::of(&shared)
            .column("SOURCE", |row| context.source(&row.source))
            .optional(1)
            .column("OF", |row| holder(row))
            .cut_to(14)
            .column("ALLOWS", |row| &row.text)
            .number("USED", |row| used(row))
            .column("RUNS OUT", |row| row.exhausted_at.map(|end| context.time(end)).unwrap_or_default())
            .column("BY", |row| {
                words::tally(row.used_by.iter().map(|one| (&one.user, one.amount.ceil() as u64)))
            })
            .cut_to(12)
            .optional(3)
            .column("SETTING", |row| &row.limit)
            .spare(2)
            .tones(|row| if is_reached(row) { Tone::Trouble } else { Tone::Plain });
        page = page.table(table);
    }
    if !per_job.is_empty() {
        let alike = per_job.chunk_by(|a, b| (&a.source, holder(a)) == (&b.source, holder(b)));
        let texts =
            |rows: &[&Sourced<LimitRow>]| Vec::from_iter(rows.iter().map(|row| &*row.text)).join(", ");
        page = page
            .title("Each job may have")
            .items(alike.map(|rows| (context.pool(&rows[0].source, &holder(rows[0])), texts(rows))));
    }
    let item = |row: &Sourced<Access>| {
        let text = row
            .is_default
            .then_some("your default")
            .into_iter()
            .chain(Some(&*row.text).filter(|text| !text.is_empty()));
        (
            context.pool(&row.source, &format!("{} {}", noun(row.scope), row.name)),
            Vec::from_iter(text).join("; "),
        )
    };
    if access.is_empty() { page } else { page.title("You may use").items(access.iter().map(item)) }
}

fn is_reached(row: &LimitRow) -> bool {
    row.max > 0.0 && row.used >= Some(row.max)
}

fn verdict(shared: &[&Sourced<LimitRow>], context: &Context) -> String {
    let named = |row: &LimitRow| format!("{} ({})", holder(row), row.text);
    // A queue that has used its own quota may still borrow.
    let can_borrow = |row: &LimitRow| {
        let is_same = |other: &LimitRow| {
            (&other.name, &other.flavor, &other.resource) == (&row.name, &row.flavor, &row.resource)
        };
        row.flavor.is_some() && shared.iter().any(|other| is_same(other) && !is_reached(other))
    };
    let reached =
        Vec::from_iter(shared.iter().filter(|row| is_reached(row) && !can_borrow(row)).map(|row| named(row)));
    let first = match &reached[..] {
        [] if shared.is_empty() => "No limit applies to your jobs together.".into(),
        [] if shared.iter().any(|row| row.used.is_none()) => "No limit is known to be reached.".into(),
        [] => "No limit is reached.".into(),
        _ => format!("Used up: {}.", words::list(&reached, 3)),
    };
    let budgets =
        shared.iter().filter(|row| !is_reached(row)).filter_map(|row| Some((row.exhausted_at?, row)));
    match budgets.min_by_key(|(end, _)| *end) {
        Some((end, row)) => format!(
            "{first} At today's rate, the budget of {} runs out {}.",
            named(row),
            context.when(&row.source, end)
        ),
        None => first,
    }
}

fn noun(scope: LimitScope) -> &'static str {
    match scope {
        LimitScope::Qos => "QOS",
        LimitScope::Account => "account",
        LimitScope::User => "user",
        LimitScope::Partition => "partition",
        LimitScope::ClusterQueue => "queue",
        LimitScope::LocalQueue => "LocalQueue",
    }
}

fn holder(row: &LimitRow) -> String {
    let account = row.account.as_ref().map(|account| format!(" in {account}")).unwrap_or_default();
    format!("{} {}{account}", noun(row.scope), row.name)
}

/// Memory is counted in units that differ from those in which its limit is worded.
fn used(row: &LimitRow) -> String {
    match (row.used, row.resource.as_deref()) {
        (None, _) => "?".into(),
        (Some(used), Some("mem" | "memory" | "ephemeral-storage")) => {
            format!("{:.0}%", 100.0 * used / row.max.max(1.0))
        }
        (Some(used), _) => words::grouped(used.ceil() as u64),
    }
}
