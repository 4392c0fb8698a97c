//! The history: past jobs, samples of pools and shares, given forecasts and each source's trained model, in one
//! SQLite file.
//!
//! This crate serves the `qlens` binary, whose commands and JSON are the stable interface.

mod ended;
mod error;
mod file;
mod past;
mod reading;
mod retention;
mod samples;
mod training;
mod writing;

use jiff::Timestamp;

pub use error::Error;
pub use file::History;
pub use past::StoredJobs;
pub use samples::{JobCounts, StoredSamples};
pub use training::Training;
pub use writing::{Changes, Recency};

/// Which source's history is meant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceKey {
    pub kind: String,
    pub name: String,
}

/// A stretch of a scheduler's past that has been read whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SyncedSpan {
    pub from: Timestamp,
    pub until: Timestamp,
}

fn instant(seconds: Option<i64>) -> Option<Timestamp> {
    Timestamp::from_second(seconds?).ok()
}
