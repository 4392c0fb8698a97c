use std::collections::BTreeMap;

use qlens_model::{Error, Pool, words};
use regex::Regex;

/// Which pools and jobs to show. It never changes a position or a count.
#[derive(Debug, Clone, Default)]
pub struct RowFilter {
    pub pattern: Option<Regex>,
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

impl RowFilter {
    pub(crate) fn shows_pool(&self, name: &str) -> bool {
        (self.pools.is_empty() || self.pools.iter().any(|pool| pool == name))
            && self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(name))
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
