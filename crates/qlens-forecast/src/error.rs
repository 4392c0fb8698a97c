//! Why there is no model, no forecast or no trace.

use thiserror::Error;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Error)]
#[error("the history holds {started} started jobs, and a forecast needs {needed}")]
pub struct TooLittleHistory {
    pub started: u64,
    pub needed: u64,
}

/// Why a model has nothing to say about one job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Error)]
pub enum NoForecast {
    #[error("the job is not in line in this pool")]
    NotInLine,
    #[error("the queue could not be read whole")]
    QueueUnseen,
    #[error("a forecast needs {needed} started jobs of this pool, and the history holds {started}")]
    NewPool { started: u64, needed: u64 },
    #[error("the forecast was last trained {days} days ago")]
    Stale { days: i64 },
    #[error("the job will probably wait longer than the history reaches back")]
    BeyondHistory,
}

/// Why stored bytes are not a model. Training again mends either.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Error)]
pub enum LoadError {
    #[error("the stored forecast has format {found}, and this release reads format {expected}")]
    Format { found: u32, expected: u32 },
    #[error("the stored forecast is damaged")]
    Damaged,
}

#[derive(Debug, Clone, PartialEq, Eq, Error)]
pub enum SwfError {
    #[error("line {line}: {problem}")]
    Line { line: usize, problem: String },
    #[error("the trace holds no jobs")]
    Empty,
}
