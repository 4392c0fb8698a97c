//! The vocabulary of qlens, and the two traits that a scheduler implements.
//!
//! A [`Source`] fetches a [`Capture`] of raw replies and parses it into [`Rules`], which hold a
//! [`Snapshot`] and answer questions about it. Nothing here names a scheduler or reads the clock.
//!
//! This crate serves the `qlens` binary, whose commands and JSON are the stable interface.

mod advice;
mod body;
mod capture;
mod classes;
mod code;
mod details;
mod error;
mod fit;
mod folder;
mod idle;
mod inbox;
mod job;
mod limits;
mod note;
mod past;
mod person;
mod plan;
mod pool;
mod pseudonyms;
mod samples;
mod shape;
mod simulation;
mod site_change;
mod snapshot;
mod source;
pub mod stream;
mod token;
mod topic;
pub mod words;
mod work;
pub mod zone;

pub use advice::{Advice, AdviceKind, Explanation, Trial};
pub use body::Body;
pub use capture::{Capture, Origin, Reply};
pub use classes::{Class, ClassRule, Classes};
pub use code::{Code, Reason};
pub use details::{Cells, Details, Key};
pub use error::{Error, ErrorCode};
pub use fit::{Availability, Fit, Fits, Headroom};
pub use idle::{IdleCause, IdleGpus, IdleTally};
pub use inbox::{Delivery, Inbox, Receipt};
pub use job::{Basis, HandedOn, Handoff, Job, JobFacts, JobState, Place};
pub use limits::{Access, LimitRow, LimitScope, ShareStanding, UserAmount, UserLimits};
pub use note::{Note, NoteKind};
pub use past::{JobRecord, PastJob, PastJobs, PastRun, PoolSize};
pub use person::{Clearance, Person};
pub use plan::{Arrival, Awaited, ClosedPeriods, InstantEnds, Plan, RunTimes, Scenario, Start, TimeLimits};
pub use pool::{Capacity, Node, OtherPools, Pool, PoolPart, Share, ShareKind, Unit};
pub use pseudonyms::{Audience, Pseudonyms};
pub use samples::{PoolPoint, PoolSample, Samples, SharePoint, ShareSample};
pub use shape::{Begin, Device, JobSize, Memory, Per, Shape, Totals};
pub use simulation::{JobKind, Simulated, SimulatedJob, SimulatedStart, Simulation};
pub use site_change::SiteChange;
pub use snapshot::{Snapshot, Visibility};
pub use source::{Rules, Source};
pub use token::{Token, secret_file};
pub use topic::{Needs, Topic, WorkOf};
pub use work::{Completions, Ending, JobGroup, Projection, RunsOf, WorkKind};
