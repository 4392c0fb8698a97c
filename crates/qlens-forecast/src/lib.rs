//! Start-time forecasts, from a site's own history and its scheduler's engine. No I/O, and no clock.
//!
//! [`train`] lives through the history in order: it forecasts jobs as they arrive and while they wait, learns from
//! what has happened since, and keeps score. The [`Model`] is where that walk ends, and [`backtest`] is the same walk
//! with its forecasts kept. A [`Forecaster`] blends the model's answer for a live queue with plays of that queue.
//!
//! This crate serves the `qlens` binary, whose commands and JSON are the stable interface.

mod arrivals;
mod backtest;
mod blend;
mod calibration;
mod draws;
mod encoding;
mod ensemble;
mod error;
mod events;
mod features;
mod forecaster;
mod group_stats;
mod hazard;
mod latest_starts;
mod learner;
mod model;
mod network;
mod optimizer;
mod peers;
mod plays;
mod recent_waits;
mod replay;
mod run_times;
mod swf;
#[cfg(test)]
mod tests;
mod timetable;
mod track_record;
mod training;
mod walk;

pub use backtest::{Backtest, Prediction, Scores, backtest};
pub use blend::{ForecastParts, PastForecast};
pub use error::{LoadError, NoForecast, SwfError, TooLittleHistory};
pub use forecaster::{Forecast, Forecaster, JobForecast};
pub use model::Model;
pub use run_times::RunQuantiles;
pub use swf::{Trace, parse_swf};
pub use track_record::{Comparison, WaitingScores};
pub use training::{train, train_briefly};
