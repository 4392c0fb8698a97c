use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use qlens_model::{AdviceKind, Audience, Error, Job, Note, Rules, Snapshot, Visibility};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::estimate::Predictions;
use crate::history::LimitsOrLearned;
use crate::own_past::OwnPast;
use crate::work::WorkIndex;
use crate::{Owner, RowFilter, SourceHistory};

/// Where a source's data comes from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Provenance {
    #[default]
    Live,
    Recording,
    Demo,
}

/// What came of reading one source. It is cheap to clone.
#[derive(Clone)]
pub struct Reading {
    pub name: String,
    pub kind: String,
    pub outcome: Result<Arc<dyn Rules>, Error>,
    pub origin: Provenance,
    pub history: SourceHistory,
    /// It is read only for the jobs that another source hands to it, and gives no rows.
    pub is_background: bool,
    /// A later attempt to read the source failed.
    pub is_stale: bool,
    /// Where people's names are hidden, what each is called instead.
    pub pseudonyms: Arc<HashMap<String, String>>,
    /// Its rows are only those of this person's jobs, or of no one's. See [`Reading::confined`].
    confined_to: Option<Audience>,
    /// About the reading itself, such as that it is the demo.
    pub notes: Vec<Note>,
    /// The kinds of advice that the site does not want given.
    pub advice_off: Vec<AdviceKind>,
    /// Made on first use, so that a server works them out once for all who ask.
    predictions: Arc<OnceLock<Predictions>>,
    work: Arc<OnceLock<WorkIndex>>,
}

/// A source that answered.
#[derive(Clone, Copy)]
pub(crate) struct AnsweredSource<'a> {
    pub name: &'a str,
    pub rules: &'a dyn Rules,
    pub snapshot: &'a Snapshot,
    pub history: &'a SourceHistory,
    /// The user of the asker's own jobs.
    pub me: Option<&'a str>,
    /// The asker may see no others.
    pub is_confined: bool,
    pub predictions: &'a OnceLock<Predictions>,
    pub work: &'a OnceLock<WorkIndex>,
    pub advice_off: &'a [AdviceKind],
}

impl Reading {
    pub fn new(name: &str, kind: &str, outcome: Result<Box<dyn Rules>, Error>) -> Self {
        Self {
            name: name.to_owned(),
            kind: kind.to_owned(),
            outcome: outcome.map(Arc::from),
            origin: Provenance::Live,
            history: SourceHistory::default(),
            is_background: false,
            is_stale: false,
            pseudonyms: Arc::default(),
            confined_to: None,
            notes: Vec::new(),
            advice_off: Vec::new(),
            predictions: Arc::default(),
            work: Arc::default(),
        }
    }

    /// The same source, for a changed site. What was learned of the real one's waits does not hold for it.
    pub(crate) fn supposing(&self, rules: Arc<dyn Rules>, note: Note) -> Self {
        Self {
            outcome: Ok(rules),
            history: SourceHistory::default(),
            notes: [note].into_iter().chain(self.notes.iter().cloned()).collect(),
            predictions: Arc::default(),
            work: Arc::default(),
            ..self.clone()
        }
    }

    /// The same source for someone who may learn nothing of others but counts. `hidden` are the rules of its
    /// capture once that is anonymized for this audience, so no sentence or field can hold another's name.
    #[must_use]
    pub fn confined(&self, audience: Audience, hidden: Result<Box<dyn Rules>, Error>) -> Self {
        let user = audience.person().map(|person| person.name.clone());
        let jobs = self.history.jobs.clone().map(|all| Arc::new(OwnPast { all, user }) as _);
        Self {
            outcome: hidden.map(Arc::from),
            history: SourceHistory { jobs, ..self.history.clone() },
            confined_to: Some(audience),
            predictions: Arc::default(),
            work: Arc::default(),
            ..self.clone()
        }
    }

    pub fn is_confined(&self) -> bool {
        self.confined_to.is_some()
    }

    pub(crate) fn in_background(&self) -> Self {
        Self { is_background: true, ..self.clone() }
    }

    pub(crate) fn answered<'a>(&'a self, filter: &'a RowFilter) -> Result<AnsweredSource<'a>, Error> {
        let rules = self.outcome.as_deref().map_err(Error::clone)?;
        let snapshot = rules.snapshot();
        let me = match &filter.viewer {
            _ if let Some(audience) = &self.confined_to => audience.person().map(|person| &person.name),
            Some(names) => {
                names.get(&self.kind).or(names.get("")).map(|name| self.pseudonyms.get(name).unwrap_or(name))
            }
            None => snapshot.me.as_ref(),
        };
        Ok(AnsweredSource {
            name: &self.name,
            rules,
            snapshot,
            history: &self.history,
            me: me.map(String::as_str),
            is_confined: self.is_confined(),
            predictions: &self.predictions,
            work: &self.work,
            advice_off: &self.advice_off,
        })
    }
}

impl<'a> AnsweredSource<'a> {
    /// Whose jobs are meant. For someone who may see only their own, that is never anyone's.
    pub(crate) fn narrowed(self, owner: &Owner) -> &Owner {
        if self.is_confined { &Owner::Me } else { owner }
    }

    /// Their own jobs must not pass for those of the people that they named.
    pub(crate) fn check_confinement(self, owner: &Owner) -> Result<(), Error> {
        match owner {
            Owner::Named(names) if self.is_confined && names.iter().any(|name| Some(&**name) != self.me) => {
                Err(Error::Unavailable("this server shows each person only their own jobs and limits".into()))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn is_of(self, owner: &Owner, job: &Job) -> bool {
        self.is_user(owner, job.user.as_deref())
    }

    pub(crate) fn is_user(self, owner: &Owner, user: Option<&str>) -> bool {
        match self.narrowed(owner) {
            Owner::Anyone => true,
            Owner::Me => user.is_some() && user == self.me,
            Owner::Named(names) => user.is_some_and(|user| names.iter().any(|name| name == user)),
        }
    }

    /// None for anyone.
    pub(crate) fn users(self, owner: &'a Owner) -> Vec<&'a str> {
        match self.narrowed(owner) {
            Owner::Anyone => Vec::new(),
            Owner::Me => self.me.into_iter().collect(),
            Owner::Named(names) => names.iter().map(String::as_str).collect(),
        }
    }

    /// An empty list would wrongly say that the viewer has no jobs.
    pub(crate) fn check_owner(self, owner: &Owner) -> Result<(), Error> {
        let Snapshot { visibility, me: reader, jobs, .. } = self.snapshot;
        let is_hidden = |me| {
            *visibility == Visibility::Own
                && me != reader.as_deref()
                && !jobs.iter().any(|job| self.is_of(owner, job))
        };
        let cause = match (self.narrowed(owner), self.me) {
            (_, None) if self.is_confined => {
                "this server shows each person only their own jobs, and does not know who you are"
            }
            (Owner::Me, None) => "this source does not say who you are; use --user NAME",
            (Owner::Me, me) if is_hidden(me) => {
                "the scheduler hides your jobs from the server's account; read it directly to see them"
            }
            _ => return Ok(()),
        };
        Err(Error::Unavailable(cause.into()))
    }

    /// A list that was never read must not look like an empty one.
    pub(crate) fn check_jobs(self, owner: &Owner) -> Result<(), Error> {
        match self.snapshot.visibility {
            Visibility::Nothing => Err(Error::Unavailable("no list of jobs was read".into())),
            Visibility::Own | Visibility::All => self.check_owner(owner),
        }
    }

    pub(crate) fn work(self) -> &'a WorkIndex {
        self.work.get_or_init(|| WorkIndex::new(self.snapshot))
    }

    pub(crate) fn run_times(self) -> LimitsOrLearned<'a> {
        LimitsOrLearned { snapshot: self.snapshot, model: self.history.model.as_deref() }
    }
}
