//! What it takes to send an answer, and to join those of several servers.

use jiff::Timestamp;
use qlens_model::{Availability, Details, LimitRow, Node, Share};
use qlens_sbatch::SbatchCall;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{
    FitRow, Limits, Overview, PoolTrend, Priorities, PriorityRow, QueueRow, Report, RunningRow, ShareTrend,
    SimulateRow, SourceState, Sourced, StatusRow, UsageRow, WaitsRow, WhyRow, WorkRow,
};

pub trait Answer: JsonSchema + Serialize + DeserializeOwned + Send + 'static {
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

pub trait Row: JsonSchema + Serialize + DeserializeOwned + Default + Send + 'static {
    fn details(&mut self) -> Vec<&mut Details> {
        Vec::new()
    }

    /// Puts joined rows in order, where that is not source by source.
    fn reorder(_report: &mut Report<Self>) {}

    /// Adds to a joined answer what only the asker knows.
    fn complete(_report: &mut Report<Self>, _call: &SbatchCall) {}

    /// The name of another source, if the row points to one.
    fn other_source(&mut self) -> Option<&mut String> {
        None
    }

    /// What a search looks in; `None` for a kind of row that is not searched.
    fn texts(&self) -> Option<Vec<&str>> {
        None
    }

    /// The start that views show first, by which they also sort.
    fn likely_start(&self) -> Option<Timestamp> {
        None
    }
}

impl<R: Row> Report<R> {
    /// Keeps the rows that hold every word, in any case.
    pub fn search(&mut self, words: &str) {
        self.rows.retain(|row| row.texts().is_none_or(|texts| crate::holds_all(&texts.join("\n"), words)));
    }

    /// Those with no start come last, in the order that they had.
    pub fn sort_by_start(&mut self) {
        self.rows.sort_by_cached_key(|row| row.likely_start().unwrap_or(Timestamp::MAX));
    }
}

fn names<R: Row>(rows: &mut [Sourced<R>]) -> impl Iterator<Item = &mut String> {
    rows.iter_mut().flat_map(|Sourced { source, row }| std::iter::once(source).chain(row.other_source()))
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
        self.work.extend(other.work);
        crate::work::rank(&mut self.work);
        self.knows_jobs |= other.knows_jobs;
    }

    fn source_names(&mut self) -> Vec<&mut String> {
        self.queued
            .source_names()
            .into_iter()
            .chain(names(&mut self.running))
            .chain(names(&mut self.pools))
            .chain(names(&mut self.work))
            .collect()
    }

    fn details(&mut self) -> Vec<&mut Details> {
        details(&mut self.queued.rows)
            .chain(details(&mut self.running))
            .chain(details(&mut self.pools))
            .collect()
    }
}

/// For an answer that has one list beside its report.
macro_rules! report_with_list {
    ($answer:ty, $row:ty, $list:ident) => {
        impl Answer for $answer {
            type Row = $row;

            fn report(&self) -> &Report<$row> {
                &self.report
            }

            fn report_mut(&mut self) -> &mut Report<$row> {
                &mut self.report
            }

            fn join(&mut self, other: Self) {
                self.report.join(other.report);
                self.$list.extend(other.$list);
            }

            fn source_names(&mut self) -> Vec<&mut String> {
                let listed = self.$list.iter_mut().map(|row| &mut row.source);
                self.report.source_names().into_iter().chain(listed).collect()
            }

            fn details(&mut self) -> Vec<&mut Details> {
                self.report.details()
            }
        }
    };
}
report_with_list!(Limits, LimitRow, access);
report_with_list!(Priorities, PriorityRow, standings);

fn job_texts<'a>(
    names: [&'a String; 5],
    owners: [&'a Option<String>; 2],
    details: &'a Details,
) -> impl Iterator<Item = &'a str> {
    let cells = details.columns().iter().map(|(_, cell)| cell);
    names
        .into_iter()
        .chain(owners.into_iter().flatten())
        .chain(cells)
        .map(String::as_str)
        .chain(details.texts())
}

impl Row for QueueRow {
    fn other_source(&mut self) -> Option<&mut String> {
        Some(&mut self.second_queue.as_mut()?.source)
    }

    fn details(&mut self) -> Vec<&mut Details> {
        vec![&mut self.details]
    }

    fn texts(&self) -> Option<Vec<&str>> {
        let Self { id, label, name, pool, request, user, account, details, reason, .. } = self;
        let texts = job_texts([id, label, name, pool, request], [user, account], details);
        Some(texts.chain(reason.as_ref().map(|reason| reason.code.as_ref())).collect())
    }

    fn likely_start(&self) -> Option<Timestamp> {
        self.estimate.likely_start().or(self.fallback_start())
    }
}

impl Row for RunningRow {
    fn other_source(&mut self) -> Option<&mut String> {
        Some(&mut self.second_queue.as_mut()?.source)
    }

    fn details(&mut self) -> Vec<&mut Details> {
        vec![&mut self.details]
    }

    fn texts(&self) -> Option<Vec<&str>> {
        let Self { id, label, name, pool, request, user, account, details, .. } = self;
        Some(job_texts([id, label, name, pool, request], [user, account], details).collect())
    }
}

impl Row for Node {
    fn details(&mut self) -> Vec<&mut Details> {
        vec![&mut self.details]
    }
}

impl Row for Share {
    fn details(&mut self) -> Vec<&mut Details> {
        vec![&mut self.details]
    }
}

impl Row for WhyRow {
    fn other_source(&mut self) -> Option<&mut String> {
        self.job.other_source()
    }

    fn details(&mut self) -> Vec<&mut Details> {
        vec![&mut self.job.details]
    }
}

impl Row for WorkRow {
    fn other_source(&mut self) -> Option<&mut String> {
        self.job.other_source()
    }

    fn texts(&self) -> Option<Vec<&str>> {
        let names = self.work.iter().flat_map(|work| [work.id.as_str(), &work.name]);
        Some(self.job.texts()?.into_iter().chain(names).collect())
    }

    fn reorder(report: &mut Report<Self>) {
        crate::work::rank(&mut report.rows);
    }
}

impl Row for LimitRow {}
impl Row for PoolTrend {}
impl Row for ShareTrend {}
impl Row for Availability {}
impl Row for PriorityRow {}
impl Row for WaitsRow {}
impl Row for UsageRow {}
impl Row for SimulateRow {}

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

    fn complete(report: &mut Report<Self>, call: &SbatchCall) {
        crate::fit::complete(report, call);
    }
}
