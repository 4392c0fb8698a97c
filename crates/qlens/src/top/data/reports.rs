//! The reports behind the tabs. Each server's are kept apart, so that one can go stale alone.

use crate::wording::Caveat;
use qlens_model::{Availability, Error, Note, NoteKind, Share};
use qlens_report::questions::{self, Question, Terms};
use qlens_report::{
    Answer, Owner, QueueRow, Reading, Report, Row, RunningRow, SourceState, StatusRow, WorkRow,
};
use qlens_server::{ServerClient, Unanswered};

pub(super) type Asked<R> = Result<Report<R>, NoReport>;

#[derive(Clone)]
pub(super) struct NoReport {
    pub error: Error,
    /// Empty if all answered, and just have nothing to tell.
    pub failed: Vec<SourceState>,
}

#[derive(Clone)]
pub(in crate::top) struct Reports {
    pub(super) work: Asked<WorkRow>,
    pub(super) progress: Asked<WorkRow>,
    pub(super) pools: Asked<StatusRow>,
    pub(super) availability: Asked<Availability>,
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
pub(super) enum Respondent<'a> {
    Readings(&'a [Reading]),
    Server(&'a ServerClient, &'a [String]),
    /// One that is known not to answer.
    Nobody(NoReport),
}

impl Respondent<'_> {
    fn ask<R: Row>(&self, question: &Question<Report<R>>, terms: &Terms) -> Asked<R> {
        match *self {
            Self::Readings(readings) => {
                qlens_server::ask(question, terms, readings, &[], &[]).map_err(|missed| NoReport {
                    error: missed.error,
                    failed: SourceState::failures(readings).collect(),
                })
            }
            Self::Server(server, picked) => {
                qlens_server::ask(question, terms, &[], std::slice::from_ref(server), picked)
                    .map_err(NoReport::of_server)
            }
            Self::Nobody(ref miss) => Err(miss.clone()),
        }
    }
}

impl NoReport {
    pub(super) fn of_server(Unanswered { error, may_pass, .. }: Unanswered) -> Self {
        Self {
            failed: Vec::from_iter(may_pass.then(|| SourceState::failed("server", "qlens", &error))),
            error,
        }
    }
}

/// Says why the rows are stale, in place of any earlier cause.
pub(super) fn mark_stale(notes: &mut Vec<Note>, cause: &Error) {
    notes.retain(|note| note.kind != NoteKind::Stale);
    notes.push(Caveat::Stale(cause).into());
}

impl Reports {
    pub(super) fn ask(mut respondent: Respondent, terms: &Terms) -> Self {
        let pools = respondent.ask(&questions::STATUS, &owned_by(Owner::Anyone, terms));
        // A server that hangs would take its whole timeout for each question.
        if let (Respondent::Server(..), Err(miss)) = (&respondent, &pools)
            && !miss.failed.is_empty()
        {
            respondent = Respondent::Nobody(miss.clone());
        }
        let owned = |owner| {
            let terms = &owned_by(owner, terms);
            Owned {
                queue: respondent.ask(&questions::QUEUE, terms),
                running: respondent.ask(&questions::RUNNING, terms),
                shares: respondent.ask(&questions::SHARES, terms),
            }
        };
        let me = if terms.filter.owner == Owner::Anyone { Owner::Me } else { terms.filter.owner.clone() };
        Self {
            work: respondent.ask(&questions::WORK, terms),
            progress: respondent.ask(&questions::PROGRESS, terms),
            pools,
            availability: respondent.ask(&questions::SHAPES, &for_fit(terms)),
            everyone: owned(Owner::Anyone),
            mine: owned(me),
        }
    }

    /// Where a server has failed, its `earlier` answer stands, marked as stale.
    pub(super) fn or_earlier(self, earlier: Self) -> Self {
        self.zip::<OrEarlier>(earlier)
    }

    pub(super) fn join(self, other: Self) -> Self {
        self.zip::<JoinRows>(other)
    }

    fn zip<M: Merge>(self, other: Self) -> Self {
        let owned = |one: Owned, other: Owned| Owned {
            queue: M::merge(one.queue, other.queue),
            running: M::merge(one.running, other.running),
            shares: M::merge(one.shares, other.shares),
        };
        Self {
            work: M::merge(self.work, other.work),
            progress: M::merge(self.progress, other.progress),
            pools: M::merge(self.pools, other.pools),
            availability: M::merge(self.availability, other.availability),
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
                    mark_stale(&mut source.notes, &miss.error);
                }
                Ok(report)
            }
            (latest, _) => latest,
        }
    }
}

struct JoinRows;

impl Merge for JoinRows {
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
            (Err(one), Err(other)) => Err(NoReport {
                error: Error::Unavailable(format!("{}; {}", one.error, other.error)),
                failed: [one.failed, other.failed].concat(),
            }),
        }
    }
}
