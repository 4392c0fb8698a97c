use std::collections::HashMap;
use std::sync::Arc;

use qlens_model::{Error, Rules, Snapshot};

use crate::hindsight::LimitsOrLearned;
use crate::outlook::Memo;
use crate::{Filter, Hindsight, Origin};

/// What came of reading one source. It is cheap to clone.
#[derive(Clone)]
pub struct Reading {
    pub name: String,
    pub kind: String,
    pub outcome: Result<Arc<dyn Rules>, Error>,
    pub origin: Origin,
    pub hindsight: Hindsight,
    /// It is read only for the jobs that another source hands to it, and gives no rows.
    pub is_background: bool,
    /// A later attempt to read the source failed.
    pub is_stale: bool,
    /// Where people's names are hidden, what each is called instead.
    pub pseudonyms: Arc<HashMap<String, String>>,
    /// About the reading itself, such as that it is the demo.
    pub notes: Vec<String>,
    memo: Memo,
}

/// A source that answered.
#[derive(Clone, Copy)]
pub(crate) struct Answered<'a> {
    pub name: &'a str,
    pub rules: &'a dyn Rules,
    pub snapshot: &'a Snapshot,
    pub hindsight: &'a Hindsight,
    /// The user of the asker's own jobs.
    pub me: Option<&'a str>,
    pub memo: &'a Memo,
}

impl Reading {
    pub fn new(name: &str, kind: &str, outcome: Result<Box<dyn Rules>, Error>) -> Self {
        Self {
            name: name.to_owned(),
            kind: kind.to_owned(),
            outcome: outcome.map(Arc::from),
            origin: Origin::Live,
            hindsight: Hindsight::default(),
            is_background: false,
            is_stale: false,
            pseudonyms: Arc::default(),
            notes: Vec::new(),
            memo: Memo::default(),
        }
    }

    pub(crate) fn answered<'a>(&'a self, filter: &'a Filter) -> Result<Answered<'a>, Error> {
        let rules = self.outcome.as_deref().map_err(Error::clone)?;
        let snapshot = rules.snapshot();
        let me = match &filter.viewer {
            Some(names) => {
                names.get(&self.kind).or(names.get("")).map(|name| self.pseudonyms.get(name).unwrap_or(name))
            }
            None => snapshot.me.as_ref(),
        };
        Ok(Answered {
            name: &self.name,
            rules,
            snapshot,
            hindsight: &self.hindsight,
            me: me.map(String::as_str),
            memo: &self.memo,
        })
    }
}

impl<'a> Answered<'a> {
    pub(crate) fn run_times(self) -> LimitsOrLearned<'a> {
        LimitsOrLearned { snapshot: self.snapshot, model: self.hindsight.model.as_deref() }
    }
}
