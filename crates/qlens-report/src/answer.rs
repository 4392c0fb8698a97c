//! What it takes to send an answer, and to join those of several servers.

use qlens_model::{Details, Node, Share, Stock};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{
    FitRow, Overview, PriorityRow, QueueRow, Report, RunningRow, SourceState, Sourced, StatusRow, WaitsRow,
    WhyRow,
};

pub trait Answer: Serialize + DeserializeOwned + Send + 'static {
    type Row: Row;

    /// The part that has the rows.
    fn report(&self) -> &Report<Self::Row>;

    fn report_mut(&mut self) -> &mut Report<Self::Row>;

    fn join(&mut self, other: Self);

    /// Each place that names a source.
    fn source_names(&mut self) -> Vec<&mut String>;

    /// Those of every row, always in the same order.
    fn details(&mut self) -> Vec<&mut Details>;
}

pub trait Row: Serialize + DeserializeOwned + Default + Send + 'static {
    fn details(&mut self) -> Vec<&mut Details> {
        Vec::new()
    }

    /// Puts joined rows in order, where that is not source by source.
    fn reorder(_report: &mut Report<Self>) {}
}

fn names<R>(rows: &mut [Sourced<R>]) -> impl Iterator<Item = &mut String> {
    rows.iter_mut().map(|row| &mut row.source)
}

fn details<R: Row>(rows: &mut [Sourced<R>]) -> impl Iterator<Item = &mut Details> {
    rows.iter_mut().flat_map(|row| row.row.details())
}

impl<R: Row> Answer for Report<R> {
    type Row = R;

    fn report(&self) -> &Self {
        self
    }

    fn report_mut(&mut self) -> &mut Self {
        self
    }

    fn join(&mut self, other: Self) {
        self.taken_at = self.taken_at.max(other.taken_at);
        self.sources.extend(other.sources);
        self.rows.extend(other.rows);
        R::reorder(self);
    }

    fn source_names(&mut self) -> Vec<&mut String> {
        self.sources.iter_mut().map(|SourceState { name, .. }| name).chain(names(&mut self.rows)).collect()
    }

    fn details(&mut self) -> Vec<&mut Details> {
        details(&mut self.rows).collect()
    }
}

impl Answer for Overview {
    type Row = QueueRow;

    fn report(&self) -> &Report<QueueRow> {
        &self.queued
    }

    fn report_mut(&mut self) -> &mut Report<QueueRow> {
        &mut self.queued
    }

    fn join(&mut self, other: Self) {
        self.queued.join(other.queued);
        self.running.extend(other.running);
        self.pools.extend(other.pools);
        self.knows_jobs |= other.knows_jobs;
    }

    fn source_names(&mut self) -> Vec<&mut String> {
        self.queued
            .source_names()
            .into_iter()
            .chain(names(&mut self.running))
            .chain(names(&mut self.pools))
            .collect()
    }

    fn details(&mut self) -> Vec<&mut Details> {
        details(&mut self.queued.rows)
            .chain(details(&mut self.running))
            .chain(details(&mut self.pools))
            .collect()
    }
}

macro_rules! rows_with_details {
    ($($row:ty => $($field:ident).+),+) => {$(
        impl Row for $row {
            fn details(&mut self) -> Vec<&mut Details> {
                vec![&mut self.$($field).+]
            }
        }
    )+};
}

rows_with_details!(QueueRow => details, RunningRow => details, Node => details, Share => details, WhyRow => job.details);

impl Row for Stock {}
impl Row for PriorityRow {}
impl Row for WaitsRow {}

impl Row for StatusRow {
    fn details(&mut self) -> Vec<&mut Details> {
        self.parts.iter_mut().map(|part| &mut part.details).chain([&mut self.details]).collect()
    }
}

impl Row for FitRow {
    fn details(&mut self) -> Vec<&mut Details> {
        vec![&mut self.fit.details]
    }

    fn reorder(report: &mut Report<Self>) {
        crate::fit::rank(report);
    }
}
