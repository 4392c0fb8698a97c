//! The sentences of the notes that the server adds to a reading.

use derive_more::Display;
use jiff::SignedDuration;
use qlens_model::{Error, Note, NoteKind, words};

#[derive(Display)]
pub(crate) enum Caveat {
    #[display("Stale: this is {} old, because {cause}", words::duration(*age))]
    Stale { age: SignedDuration, cause: Error },
}

impl From<Caveat> for Note {
    fn from(caveat: Caveat) -> Self {
        match caveat {
            Caveat::Stale { .. } => Self::new(NoteKind::Stale, &[], caveat),
        }
    }
}
