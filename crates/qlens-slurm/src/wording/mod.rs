//! What the rules find, as values that carry their numbers. Each is worded here, and nowhere else.

mod caveat;
mod change;
mod dependency;
mod limit;
mod nodes;
mod obstacle;
mod running;
mod simulation;
mod start;
mod state_reason;

pub(crate) use caveat::{Caveat, Diagnosis, Factor, Missing};
pub(crate) use change::{Change, Cost};
pub(crate) use dependency::FailedDependency;
pub(crate) use limit::{QosTerms, allowance, setting};
pub(crate) use nodes::{Misfit, NodeGroup, NodeStatus, Resource};
pub(crate) use obstacle::{AwaitedJob, Denial, Event, Holders, Obstacle, Outlook};
pub(crate) use running::{EarlyEnd, RunState};
pub(crate) use simulation::SimulationCaveat;
pub(crate) use start::{Condition, Gap, Start};
pub(crate) use state_reason::{Precedence, ReasonFacts, StateReason, ending};
