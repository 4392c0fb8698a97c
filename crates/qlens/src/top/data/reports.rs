//! The reports behind the tabs. Each server's are kept apart, so that one can go stale alone.

use qlens_model::{Availability, Error, Share};
use qlens_report::questions::{self, Question, Terms};
use qlens_report::{Answer, Owner, QueueRow, Reading, Report, Row, RunningRow, SourceState, StatusRow};
use qlens_server::{Client, Unanswered};

/// How the note on a stale source begins, here as in a server.
pub(in crate::top) const STALE: &str = "Stale";

pub(super) type Asked<R> = Result<Report<R>, Miss>;

#[derive(Clone)]
pub(super) struct Miss {
    pub error: Error,
    /// Empty if all answered, and just have nothing to tell.
    pub failed: Vec<SourceState>,
}

#[derive(Clone)]
pub(in crate::top) struct Reports {
    pub(super) pools: Asked<StatusRow>,
    pub(super) stock: Asked<Availability>,
    pub(super) everyone: Owned,
    pub(super) mine: Owned,
}

/// Those that the "mine" toggle narrows.
#[derive(Clone)]
pub(super) struct Owned {
    pub queue: Asked<QueueRow>,
    pub running: Asked<RunningRow>,
    pub shares: Asked<Share>,
}

/// Whom to ask: the readings at hand, or one server.
pub(super) enum Asker<'a> {
    Readings(&'a [Reading]),
    Server(&'a Client, &'a [String]),
    /// One that is known not to answer.
    Nobody(Miss),
}

impl Asker<'_> {
    fn ask<R: Row>(&self, question: &Question<Report<R>>, terms: &Terms) -> Asked<R> {
        match *self {
            Self::Readings(readings) => {
                qlens_server::ask(question, terms, readings, &[], &[]).map_err(|missed| {
                    let failed =
                        readings.iter().filter(|reading| !reading.is_background).filter_map(|reading| {
                            Some(failure(&reading.name, &reading.kind, reading.outcome.as_ref().err()?))
                        });
                    Miss { error: missed.error, failed: failed.collect() }
                })
            }
            Self::Server(server, picked) => {
                qlens_server::ask(question, terms, &[], std::slice::from_ref(server), picked)
                    .map_err(Miss::of_server)
            }
            Self::Nobody(ref miss) => Err(miss.clone()),
        }
    }
}

impl Miss {
    pub(super) fn of_server(Unanswered { error, may_pass }: Unanswered) -> Self {
        Self { failed: Vec::from_iter(may_pass.then(|| failure("server", "qlens", &error))), error }
    }
}

fn failure(name: &str, kind: &str, error: &Error) -> SourceState {
    SourceState {
        name: name.into(),
        kind: kind.into(),
        notes: vec![error.to_string()],
        ..SourceState::default()
    }
}

pub(super) fn stale_note(error: &Error) -> String {
    format!("{STALE}, because {error}")
}

impl Reports {
    pub(super) fn ask(mut asker: Asker, terms: &Terms) -> Self {
        let pools = asker.ask(&questions::STATUS, &owned_by(Owner::Anyone, terms));
        // A server that hangs would take its whole timeout for each question.
        if let (Asker::Server(..), Err(miss)) = (&asker, &pools)
            && !miss.failed.is_empty()
        {
            asker = Asker::Nobody(miss.clone());
        }
        let owned = |owner| {
            let terms = &owned_by(owner, terms);
            Owned {
                queue: asker.ask(&questions::QUEUE, terms),
                running: asker.ask(&questions::RUNNING, terms),
                shares: asker.ask(&questions::SHARES, terms),
            }
        };
        let me = if terms.filter.owner == Owner::Anyone { Owner::Me } else { terms.filter.owner.clone() };
        Self {
            pools,
            stock: asker.ask(&questions::SHAPES, &for_fit(terms)),
            everyone: owned(Owner::Anyone),
            mine: owned(me),
        }
    }

    /// Where a server has failed, its `earlier` answer stands, marked as stale.
    pub(super) fn or_earlier(self, earlier: Self) -> Self {
        self.zip::<OrEarlier>(earlier)
    }

    pub(super) fn join(self, other: Self) -> Self {
        self.zip::<Join>(other)
    }

    fn zip<M: Merge>(self, other: Self) -> Self {
        let owned = |one: Owned, other: Owned| Owned {
            queue: M::merge(one.queue, other.queue),
            running: M::merge(one.running, other.running),
            shares: M::merge(one.shares, other.shares),
        };
        Self {
            pools: M::merge(self.pools, other.pools),
            stock: M::merge(self.stock, other.stock),
            everyone: owned(self.everyone, other.everyone),
            mine: owned(self.mine, other.mine),
        }
    }
}

pub(super) fn owned_by(owner: Owner, terms: &Terms) -> Terms {
    let mut terms = terms.clone();
    terms.filter.owner = owner;
    terms
}

/// As on `qlens fit`, one name given to `--user` says whose limits apply.
pub(super) fn for_fit(terms: &Terms) -> Terms {
    match &terms.filter.owner {
        Owner::Named(names) if names.len() == 1 => {
            let mut terms = terms.clone();
            terms.shape.user = names.first().cloned();
            terms
        }
        _ => owned_by(Owner::Anyone, terms),
    }
}

/// A way to make one of two reports, whatever their rows.
trait Merge {
    fn merge<R: Row>(one: Asked<R>, other: Asked<R>) -> Asked<R>;
}

struct OrEarlier;

impl Merge for OrEarlier {
    fn merge<R: Row>(latest: Asked<R>, earlier: Asked<R>) -> Asked<R> {
        match (latest, earlier) {
            (Err(miss), Ok(mut report)) if !miss.failed.is_empty() => {
                for source in report.sources.iter_mut().filter(|source| source.ok) {
                    source.stale = true;
                    source.notes.retain(|note| !note.starts_with(STALE));
                    source.notes.push(stale_note(&miss.error));
                }
                Ok(report)
            }
            (latest, _) => latest,
        }
    }
}

struct Join;

impl Merge for Join {
    fn merge<R: Row>(one: Asked<R>, other: Asked<R>) -> Asked<R> {
        match (one, other) {
            (Ok(mut report), Ok(other)) => {
                report.join(other);
                Ok(report)
            }
            (Ok(mut report), Err(miss)) | (Err(miss), Ok(mut report)) => {
                report.sources.extend(miss.failed);
                Ok(report)
            }
            (Err(one), Err(other)) => Err(Miss {
                error: Error::Unavailable(format!("{}; {}", one.error, other.error)),
                failed: [one.failed, other.failed].concat(),
            }),
        }
    }
}
