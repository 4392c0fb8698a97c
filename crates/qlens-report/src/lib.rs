//! The answers of qlens. Each is computed once, here, as a typed report; tables, JSON and every
//! other view only present it. Nothing here does I/O or knows one scheduler from another.

mod answer;

mod estimate;
mod filter;
mod fit;
mod history;
mod limits;
mod listings;
mod lookup;
mod moment;
mod overview;
mod position;
mod priority;
pub mod questions;
mod queue;
mod reading;
mod report;
mod scope;
mod second_queue;
mod status;
mod timeline;
mod trends;
mod waits;
mod watch;
mod why;
mod wording;
mod work;

pub use answer::{Answer, Row};
pub use estimate::StartEstimate;
pub use filter::{Owner, RowFilter, nearest};
pub use fit::FitRow;
pub use history::{ForecastBasis, SourceHistory, TrackRecord};
pub use limits::Limits;
pub use listings::RunningRow;
pub use moment::{Moment, parse_span};
pub use overview::Overview;
pub use position::Ahead;
pub use priority::{Priorities, PriorityRow, Rival};
pub use queue::QueueRow;
pub use reading::{Provenance, Reading};
pub use report::{Report, SourceState, Sourced};
pub use scope::ReportScope;
pub use second_queue::SecondQueue;
pub use status::StatusRow;

pub use trends::{PoolTrend, ShareTrend};
pub use waits::{Grouping, WaitsRow};
pub use watch::{JobEvent, Watch};
pub use why::{AdviceRow, WhyRow};
pub use work::{Step, Tally, Work, WorkRow};
