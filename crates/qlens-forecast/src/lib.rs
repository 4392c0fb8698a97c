//! Start-time forecasts, learned from a site's own history. No I/O, and no clock.
//!
//! [`train`] lives through the history in order: it forecasts each job as it arrives, learns from
//! what has happened since, and keeps score. The [`Model`] is where that walk ends, and answers for
//! a live snapshot. [`backtest`] is the same walk, with its forecasts kept.
//!
//! This crate serves the `qlens` binary, whose commands and JSON are the stable interface.

mod backtest;
mod calibration;
mod encoding;
mod error;
mod features;
mod group_stats;
mod hazard;
mod learner;
mod model;
mod network;
mod optimizer;
mod peers;
mod replay;
mod run_times;
mod swf;
#[cfg(test)]
mod tests;
mod timetable;
mod training;

pub use backtest::{Backtest, Prediction, Scores, backtest};
pub use calibration::CoverageCounts;
pub use error::{LoadError, NoForecast, SwfError, TooLittleHistory};
pub use model::{Forecast, Model};
pub use run_times::RunQuantiles;
pub use swf::{Trace, parse_swf};
pub use training::train;
