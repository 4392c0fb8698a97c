//! The answers of qlens. Each is computed once, here, as a typed report; tables, JSON and every
//! other view only present it. Nothing here does I/O or knows one scheduler from another.

mod diagnosis;
mod filter;
mod fit;
mod listings;
mod lookup;
mod overview;
mod priority;
mod queue;
mod status;
mod survey;

pub use filter::{Filter, Owner, nearest};
pub use listings::RunningRow;
pub use overview::Overview;
pub use priority::{PriorityRow, Rival};
pub use queue::{Ahead, QueueRow};
pub use status::StatusRow;
pub use survey::{Reading, Report, SourceState, Sourced, Survey};
