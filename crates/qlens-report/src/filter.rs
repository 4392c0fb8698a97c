use std::collections::BTreeMap;

use qlens_model::{Error, Job, Note, Pool, Unit, words};
use regex::Regex;

use crate::Reading;
use crate::wording::Caveat;

/// Which pools and jobs to show. It never changes a position or a count.
#[derive(Debug, Clone, Default)]
pub struct RowFilter {
    /// For the name of a pool or of a GPU model.
    pub pattern: Option<Regex>,
    /// The pools that have a model which matches. See [`RowFilter::among`].
    pub pools_by_model: Vec<String>,
    /// Exact names; empty for all.
    pub pools: Vec<String>,
    pub owner: Owner,
    /// Who asks, by kind of source, where that is not who read it. The empty kind stands for all.
    pub viewer: Option<BTreeMap<String, String>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Owner {
    #[default]
    Anyone,
    Me,
    Named(Vec<String>),
}

fn models(pool: &Pool) -> impl Iterator<Item = &str> {
    pool.parts
        .iter()
        .filter(|part| pool.unit == Unit::Gpu && part.capacity.total != Some(0))
        .map(|part| &*part.name)
}

impl RowFilter {
    /// The same, knowing which of these sources' pools have a model that matches.
    #[must_use]
    pub fn among(&self, readings: &[Reading]) -> Self {
        let pools =
            readings.iter().flat_map(|reading| &reading.outcome).flat_map(|rules| &rules.snapshot().pools);
        let by_model =
            pools.filter(|pool| self.pattern.is_some() && models(pool).any(|model| self.matches(model)));
        Self { pools_by_model: by_model.map(|pool| pool.name.clone()).collect(), ..self.clone() }
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(name))
    }

    /// In a pool that is shown for one of its models, only the jobs that may get that model.
    pub(crate) fn shows_job(&self, pool: &str, job: &Job) -> bool {
        let named = || job.facts.as_ref().and_then(|facts| facts.gpu_model.as_deref());
        let may_get_it = || {
            job.gpus != Some(0) && named().is_none_or(|models| models.split(',').any(|one| self.matches(one)))
        };
        self.shows_pool(pool) && (self.matches(pool) || may_get_it())
    }

    /// A mistyped pattern must not read as an empty queue.
    pub(crate) fn no_match<'a>(&self, pools: impl Iterator<Item = &'a Pool>) -> Option<Note> {
        let pattern = self.pattern.as_ref()?.as_str();
        let mut known = Vec::from_iter(pools.flat_map(|pool| models(pool).chain([&*pool.name])));
        known.sort_unstable();
        known.dedup();
        (!known.is_empty() && !known.iter().any(|name| self.matches(name)))
            .then(|| Caveat::NoMatch { pattern, known }.into())
    }

    pub(crate) fn shows_pool(&self, name: &str) -> bool {
        (self.pools.is_empty() || self.pools.iter().any(|pool| pool == name))
            && (self.matches(name) || self.pools_by_model.iter().any(|pool| pool == name))
    }

    pub(crate) fn narrows_pools(&self) -> bool {
        self.pattern.is_some() || !self.pools.is_empty()
    }

    /// A mistyped pool must not read as an empty one.
    pub(crate) fn check_pools<'a>(&self, pools: impl Iterator<Item = &'a Pool>) -> Result<(), Error> {
        let known: Vec<&str> = pools.map(|pool| pool.name.as_str()).collect();
        let Some(unknown) =
            self.pools.iter().find(|name| !known.is_empty() && !known.contains(&name.as_str()))
        else {
            return Ok(());
        };
        let hint = match nearest(unknown, known.iter().copied()) {
            Some(near) => format!("did you mean {near}?"),
            None => format!("there is {}", words::list(&known, 12)),
        };
        Err(Error::Usage(format!("no pool is named {unknown:?}; {hint}")))
    }
}

/// The candidate that a mistyped word most likely meant.
pub fn nearest<'a>(typed: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |candidate: &str| strsim::jaro_winkler(&typed.to_lowercase(), &candidate.to_lowercase());
    candidates
        .filter(|candidate| likeness(candidate) > 0.75)
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)).then(b.cmp(a)))
}

/// Whether `--source NAME` means this source: by its own name, or by its kind if none of `all` has that name.
pub fn goes_by<'a>(
    typed: &str,
    (name, kind): (Option<&str>, &str),
    mut all: impl Iterator<Item = &'a str>,
) -> bool {
    name == Some(typed) || (kind == typed && all.all(|other| other != typed))
}

pub fn no_such_source(typed: &str, known: &[&str]) -> Error {
    Error::Usage(format!("no source is named {typed:?}; there is {}", words::list(known, 12)))
}

/// Whether the text holds each of the words, in any case.
pub fn holds_all(text: &str, words: &str) -> bool {
    let text = text.to_lowercase();
    words.split_whitespace().all(|word| text.contains(&word.to_lowercase()))
}
