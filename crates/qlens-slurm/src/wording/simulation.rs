//! What a simulation assumes or leaves out.

use derive_more::Display;
use jiff::SignedDuration;
use qlens_model::words::duration;
use qlens_model::{Note, NoteKind};

use crate::limit::Limit;

#[derive(Debug, Display)]
pub(crate) enum SimulationCaveat {
    #[display(
        "The past is played on today's site, in which nodes that are down or drained stay so. It leaves out \
        reservations, licences, budgets, grace times and nice, and each job waits only in the partition that ran it."
    )]
    TodaysSite,
    #[display(
        "{_0}, as far as can be told: its limit was not read, jobs waited for one, and no user held more."
    )]
    InferredLimit(Limit),
    #[display("slurm.conf could not be read, so jobs go in the order of their arrival.")]
    NoConfig,
    #[display("The fair-share tree could not be read, so fair share is left out.")]
    NoShares,
    #[display("Usage at the beginning is too long ago to be told, so fair share begins level.")]
    UsageFromZero,
    #[display("To bound the work, the scheduler looks about {} later than it would, which can lengthen short waits.", duration(*_0))]
    Spaced(SignedDuration),
}

impl From<SimulationCaveat> for Note {
    fn from(caveat: SimulationCaveat) -> Self {
        let kind = match caveat {
            SimulationCaveat::TodaysSite => NoteKind::LeftOut,
            SimulationCaveat::NoConfig | SimulationCaveat::NoShares => NoteKind::Unread,
            SimulationCaveat::InferredLimit(_)
            | SimulationCaveat::UsageFromZero
            | SimulationCaveat::Spaced(_) => NoteKind::Assumed,
        };
        Self::new(kind, &[], caveat)
    }
}
