//! The vocabulary of qlens, and the two traits that a scheduler implements.
//!
//! A [`Source`] fetches a [`Capture`] of raw replies and parses it into [`Rules`], which hold a
//! [`Snapshot`] and answer questions about it. Nothing here names a scheduler or reads the clock.
//!
//! This crate serves the `qlens` binary, whose commands and JSON are the stable interface.

mod body;
mod capture;
mod classes;
mod details;
mod error;
mod fit;
mod folder;
mod job;
mod name;
mod plan;
mod pool;
mod pseudonyms;
mod shape;
mod snapshot;
mod source;
pub mod stream;
mod token;
pub mod words;
pub mod zone;

pub use body::Body;
pub use capture::{Capture, Origin, Reply};
pub use classes::{Class, ClassRule, Classes};
pub use details::{Cells, Details};
pub use error::Error;
pub use fit::{Fit, Fits, Headroom, Stock};
pub use job::{Basis, Handoff, Job, JobState, Place};
pub use name::Name;
pub use plan::{Advice, Explanation, Plan, Request, RunTimes, Start, TimeLimits};
pub use pool::{Capacity, Node, Pool, PoolPart, Share, Unit};
pub use pseudonyms::Pseudonyms;
pub use shape::{Device, Memory, Per, SHAPE_OPTIONS, Shape, ShapeOption, parse_mebibytes, parse_time_limit};
pub use snapshot::{Note, Reason, Snapshot, Visibility};
pub use source::{Needs, Rules, Source, Topic};
pub use token::{Token, secret_file};
