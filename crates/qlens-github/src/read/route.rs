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
    RunnerGroups,
    /// Those that a runner group is open to.
    GroupRepositories,
    HostedRunners,
    OrgRepositories,
    PendingDeployments,
    ConcurrencyGroups,
    PullRequests,
    #[default]
    Other,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Route {
    pub kind: ListingKind,
    /// `owner/name` or an organisation.
    pub scope: Option<String>,
    pub enterprise: Option<String>,
    /// The run that was asked about.
    pub run: Option<u64>,
    /// The runner group that was asked about.
    pub group: Option<u64>,
    /// The filter of a listing of runs.
    pub status: Option<String>,
}

impl Route {
    /// Reads a path or a whole URL.
    pub(crate) fn of(path: &str) -> Self {
        static PATH: LazyLock<Regex> = LazyLock::new(|| {
            regex(concat!(
                r"/(?:repos/([^/]+/[^/]+)|orgs/([^/]+)|enterprises/([^/]+))",
                r"/(?:actions/)?([a-z-]+)(?:/([0-9]+))?([^?]*)"
            ))
        });
        let Some(parts) = PATH.captures(path) else { return Self::default() };
        let kind = match (&parts[4], &parts[6]) {
            (_, rest) if rest.ends_with("/jobs") => ListingKind::Jobs,
            ("jobs", _) => ListingKind::Jobs,
            ("runs", "/pending_deployments") => ListingKind::PendingDeployments,
            ("runs", "/concurrency_groups") => ListingKind::ConcurrencyGroups,
            ("runs" | "workflows", _) => ListingKind::Runs,
            ("runners", _) | ("runner-groups", "/runners") => ListingKind::Runners,
            ("runner-groups", "/repositories") => ListingKind::GroupRepositories,
            ("runner-groups", _) => ListingKind::RunnerGroups,
            ("hosted-runners", _) => ListingKind::HostedRunners,
            ("repos", _) => ListingKind::OrgRepositories,
            ("pulls", _) => ListingKind::PullRequests,
            _ => ListingKind::Other,
        };
        let parameter = |name: &str| path.split(['?', '&']).find_map(|pair| pair.strip_prefix(name));
        let id_of = |noun| parts.get(5).filter(|_| &parts[4] == noun)?.as_str().parse().ok();
        let scope = parts.get(1).or(parts.get(2)).map(|scope| scope.as_str());
        Self {
            kind,
            scope: scope.or(parameter("visible_to_organization=")).map(str::to_lowercase),
            enterprise: parts.get(3).map(|name| name.as_str().to_lowercase()),
            run: id_of("runs"),
            group: id_of("runner-groups"),
            status: parameter("status=").map(str::to_owned),
        }
    }

    /// Whose runners or groups these are.
    pub(crate) fn holder(&self) -> Option<String> {
        self.enterprise.as_ref().map(|name| format!("the enterprise {name}")).or(self.scope.clone())
    }
}

/// The owner in `owner/name`.
pub(crate) fn owner(repo: &str) -> &str {
    repo.split('/').next().unwrap_or(repo)
}
