//! Everything that can be slow: reading sources, asking servers, and making tables of the reports.

mod latest;
mod listing;
mod panes;
mod question;
mod reports;
mod worker;

use std::path::PathBuf;

use qlens_report::questions::Terms;

use crate::sources::Sources;
pub(super) use panes::{Pane, Panes};

#[cfg(test)]
pub(super) use latest::{LatestReads, ReadResult};
pub(super) use listing::{ListedRow, RowId, RowList, SortKey};
pub(super) use question::{UserAnswer, UserQuestion};

pub(super) use worker::Worker;

/// What the flags and the configuration ask for.
pub(crate) struct TopSetup {
    pub sources: Sources,
    /// The names given to `--source`, which also pick among a server's sources.
    pub picked: Vec<String>,
    pub terms: Terms,
    pub history: Option<PathBuf>,
    /// For the built-in demo.
    pub invents_past: bool,
}

/// What is read on a schedule of its own, by its index in [`Sources`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Upstream {
    Source(usize),
    Server(usize),
}

pub(super) enum Update {
    /// These reads have ended, and this is how things now stand.
    Panes(Vec<Upstream>, Box<Panes>),
    Answer(UserQuestion, UserAnswer),
}
