//! The jobs that will never start, with whom to tell.

use std::collections::{BTreeMap, HashSet};

use qlens_model::words;
use qlens_report::{QueueRow, Report, Sourced};

use super::{Context, text};
use crate::output::Page;

pub(crate) fn never(report: &Report<QueueRow>, context: &Context) -> Page {
    if report.rows.is_empty() {
        return Page::default().text("No job is known to be unable to start.");
    }
    // A job in several pools has a row in each.
    let (mut owners, mut seen) = (BTreeMap::new(), HashSet::new());
    report
        .rows
        .iter()
        .filter(|row| seen.insert((&row.source, &row.id)))
        .for_each(|row| *owners.entry(row.user.as_deref().unwrap_or("unknown")).or_default() += row.tasks);
    let jobs = words::count(owners.values().sum(), "job");
    let item = |row: &Sourced<QueueRow>| {
        let cause = text(row.estimate.start_condition.as_ref().map(|cause| &cause.text));
        let owner = row.user.as_ref().map(|user| format!(" ({user})")).unwrap_or_default();
        (format!("{}{owner}", row.label), format!("In {}: {cause}", context.pool(&row.source, &row.pool)))
    };
    let summary = format!("{jobs} will never start as submitted: {}.", words::tally(owners));
    Page::default().text(summary).items(report.rows.iter().map(item))
}
