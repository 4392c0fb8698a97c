//! What operators take out of qlens: Prometheus metrics, and records sent to a sink.
//!
//! [`Metrics`] presents the reports as series. A [`Collector`] sends rounds of records, made by
//! [`records`] or [`gcm`], to a [`Sink`].

mod collector;
pub mod gcm;
mod metrics;
mod records;
mod sinks;

pub use collector::{Collector, Level, RecordCounts, RoundRecords};
pub use metrics::{Health, Metrics};
pub use records::{JsonRecord, records};
pub use sinks::{Dialect, Sink, SinkKind};
