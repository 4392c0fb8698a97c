//! What a request's path says about its reply.

use std::sync::LazyLock;

use regex::Regex;

use crate::labels::regex;

/// What a request lists.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ListingKind {
    Runs,
    Jobs,
    Runners,
    #[default]
    Other,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Route {
    pub kind: ListingKind,
    /// `owner/name` or an organisation.
    pub scope: Option<String>,
    /// The run whose jobs were asked for.
    pub run: Option<u64>,
    /// The filter of a listing of runs.
    pub status: Option<String>,
}

impl Route {
    /// Reads a path or a whole URL.
    pub(crate) fn of(path: &str) -> Self {
        static PATH: LazyLock<Regex> = LazyLock::new(|| {
            regex(r"/(?:repos/([^/]+/[^/]+)|orgs/([^/]+))/actions/([a-z-]+)(?:/([0-9]+))?([^?]*)")
        });
        let Some(parts) = PATH.captures(path) else { return Self::default() };
        let kind = match (&parts[3], &parts[5]) {
            (_, rest) if rest.ends_with("/jobs") => ListingKind::Jobs,
            ("jobs", _) => ListingKind::Jobs,
            ("runs" | "workflows", _) => ListingKind::Runs,
            ("runners" | "runner-groups", _) => ListingKind::Runners,
            _ => ListingKind::Other,
        };
        Self {
            kind,
            scope: parts.get(1).or(parts.get(2)).map(|scope| scope.as_str().to_lowercase()),
            run: parts.get(4).filter(|_| &parts[3] == "runs").and_then(|id| id.as_str().parse().ok()),
            status: path.split(['?', '&']).find_map(|pair| pair.strip_prefix("status=")).map(str::to_owned),
        }
    }
}

/// The owner in `owner/name`.
pub(crate) fn owner(repo: &str) -> &str {
    repo.split('/').next().unwrap_or(repo)
}
