//! What a simulation assumes or leaves out.

use derive_more::Display;
use qlens_model::{Note, NoteKind};

#[derive(Debug, Display)]
pub(crate) enum SimulationCaveat {
    #[display(
        "The past is played on today's queues and nodes. Admission checks pass at once, pods start at once, and \
        the usage of each LocalQueue stays as it is today."
    )]
    TodaysQueues,
    #[display(
        "A workload that has been deleted is played as one set of like pods, on the flavor that it had."
    )]
    Remade,
}

impl From<SimulationCaveat> for Note {
    fn from(caveat: SimulationCaveat) -> Self {
        Self::new(NoteKind::Assumed, &[], caveat)
    }
}
