//! The answers of qlens. Each is computed once, here, as a typed report; tables, JSON and every
//! other view only present it. Nothing here does I/O or knows one scheduler from another.

mod answer;
mod diagnosis;
mod filter;
mod fit;
mod hindsight;
mod listings;
mod lookup;
mod moment;
mod outlook;
mod overview;
mod priority;
pub mod questions;
mod queue;
mod reading;
mod second_queue;
mod status;
mod survey;
mod timeline;
mod trends;
mod waits;
mod watch;
mod why;

pub use answer::{Answer, Row};
pub use filter::{Filter, Owner, nearest};
pub use fit::FitRow;
pub use hindsight::Hindsight;
pub use listings::RunningRow;
pub use moment::{Moment, parse_span};
pub use outlook::Outlook;
pub use overview::Overview;
pub use priority::{PriorityRow, Rival};
pub use queue::{Ahead, QueueRow};
pub use reading::Reading;
pub use second_queue::SecondQueue;
pub use status::StatusRow;
pub use survey::{Origin, Report, SourceState, Sourced, Survey};
pub use trends::{PoolTrend, ShareTrend};
pub use waits::{Grouping, WaitsRow};
pub use watch::{Progress, Watch};
pub use why::{AdviceRow, TrackRecord, WhyRow};
