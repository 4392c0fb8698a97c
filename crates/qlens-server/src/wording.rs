//! The sentences that the server adds to a reading, or to a refusal.

use derive_more::Display;
use jiff::SignedDuration;
use qlens_model::{Error, Note, NoteKind, words};

#[derive(Display)]
pub(crate) enum Caveat {
    #[display("Stale: this is {} old, because {cause}", words::duration(*age))]
    Stale { age: SignedDuration, cause: Error },
}

/// Why the server's view of a source may lack something.
#[derive(Display)]
pub(crate) enum Gap<'a> {
    #[display("the server's next read of it is overdue")]
    Overdue,
    #[display(
        "the simulation takes longer than a server allows; give a shorter period, or run it on the history itself"
    )]
    SimulationTooLong,
    #[display("The server's read is {} old, so a newer job would be missing", words::duration(*age))]
    NewerJobs { age: SignedDuration },
    #[display("the server cannot tell yet whether its {kind} source is {name:?}: {cause}")]
    NameUnknown { name: &'a str, kind: &'a str, cause: &'a Error },
}

impl From<Caveat> for Note {
    fn from(caveat: Caveat) -> Self {
        match caveat {
            Caveat::Stale { .. } => Self::new(NoteKind::Stale, &[], caveat),
        }
    }
}
