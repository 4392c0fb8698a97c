//! Everything that can be slow: reading sources, asking servers, and making tables of the reports.

mod board;
mod desk;
mod inquiry;
mod listing;
mod reports;
mod worker;

use std::path::PathBuf;

use qlens_report::questions::Terms;

use crate::sources::Sources;
pub(super) use board::{Board, Pane};
pub(super) use desk::UNREAD;
#[cfg(test)]
pub(super) use desk::{Delivery, Desk};
pub(super) use inquiry::{Inquiry, Reply};
pub(super) use listing::{Entry, Key, Listing, Subject};
pub(super) use reports::STALE;
pub(super) use worker::Worker;

/// What the flags and the configuration ask for.
pub(crate) struct Setup {
    pub sources: Sources,
    /// The names given to `--source`, which also pick among a server's sources.
    pub picked: Vec<String>,
    pub terms: Terms,
    pub history: Option<PathBuf>,
}

/// What is read on a schedule of its own, by its index in [`Sources`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Source(usize),
    Server(usize),
}

pub(super) enum News {
    /// These reads have ended, and this is how things now stand.
    Board(Vec<Origin>, Box<Board>),
    Answer(Inquiry, Reply),
}
