//! The answers of qlens. Each is computed once, here, as a typed report; tables, JSON and every
//! other view only present it. Nothing here does I/O or knows one scheduler from another.

mod diagnosis;
mod filter;
mod fit;
mod hindsight;
mod listings;
mod lookup;
mod outlook;
mod overview;
mod priority;
mod queue;
mod second_queue;
mod status;
mod survey;
mod waits;
mod watch;
mod why;

pub use filter::{Filter, Owner, nearest};
pub use fit::FitRow;
pub use hindsight::Hindsight;
pub use listings::RunningRow;
pub use outlook::Outlook;
pub use overview::Overview;
pub use priority::{PriorityRow, Rival};
pub use queue::{Ahead, QueueRow};
pub use second_queue::SecondQueue;
pub use status::StatusRow;
pub use survey::{Reading, Report, SourceState, Sourced, Survey};
pub use waits::{Grouping, WaitsRow};
pub use watch::{Progress, Watch};
pub use why::{AdviceRow, TrackRecord, WhyRow};
