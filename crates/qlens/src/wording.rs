//! The sentences of the notes that the commands add to a source's own.

use derive_more::Display;
use qlens_model::{Error, Note, NoteKind};

#[derive(Display)]
pub(crate) enum Caveat<'a> {
    #[display("This is the demo: a made-up organisation, and not your cluster.")]
    Demo,
    #[display(
        "For likely start times, run `qlens sync` once: it learns them from the last 30 days, in about a minute."
    )]
    NotSynced,
    #[display(
        "The jobs that have ended lately could not all be read, so forecasts go by those of the last sync."
    )]
    NotCaughtUp,
    #[display("The scheduler was read directly, since the site's qlens server cannot answer: {_0}.")]
    SiteServerDown(&'a str),
    #[display("No forecast yet: the server's history is too short.")]
    ServerHistoryShort,
    #[display("There is no forecast, because the server cannot use its history.")]
    ServerHistoryFailed,
    #[display("This answer has no forecast or earlier jobs, because {_0}.")]
    HistoryFailed(&'a str),
    #[display("Stale, because {_0}")]
    Stale(&'a Error),
    #[display("No cycle matches the filters.")]
    NoCycleMatches,
}

impl From<Caveat<'_>> for Note {
    fn from(caveat: Caveat) -> Self {
        use Caveat::*;
        let kind = match caveat {
            Demo => NoteKind::Demo,
            NotSynced | ServerHistoryShort | ServerHistoryFailed | HistoryFailed(_) => NoteKind::NoHistory,
            NotCaughtUp => NoteKind::Partial,
            Stale(_) => NoteKind::Stale,
            NoCycleMatches | SiteServerDown(_) => NoteKind::Other,
        };
        Self::new(kind, &[], caveat)
    }
}
