//! What the rules decide, as values, each with its sentence and its code or kind.

mod advice;
mod caveat;
mod diagnosis;
mod failure;
mod hold;
mod obstacle;
mod phrases;
mod start;

pub(crate) use advice::Remedy;
pub(crate) use caveat::{Caveat, HeldRun};
pub(crate) use diagnosis::{BusyOutside, Diagnosis, JobLoad};
pub(crate) use failure::cause_and_remedy;
pub(crate) use hold::{ConcurrencyGroups, EnvironmentHold, Environments};
pub(crate) use obstacle::{Obstacle, RunningJob, Shortage, StatusReason, StuckSign};
pub(crate) use phrases::{Exclusion, IdleCause, LabelHint, NoRunner, Scopes, ShutOut};
pub(crate) use start::{Condition, Gap, Start};
