//! What the rules decide, as values, each with its sentence and its code or kind.

mod caveat;
mod diagnosis;
mod failure;
mod obstacle;
mod phrases;
mod start;

pub(crate) use caveat::{Caveat, HeldRun};
pub(crate) use diagnosis::{BusyOutside, Diagnosis, JobLoad};
pub(crate) use failure::cause_and_remedy;
pub(crate) use obstacle::{Obstacle, RunningJob, Shortage, StatusReason, StuckSign};
pub(crate) use phrases::{IdleCause, LabelHint, NoRunner, Scopes};
pub(crate) use start::{Condition, Gap, Start};
