//! The listings besides runs, jobs and runners: who may use a runner, and what holds a run.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, from_value};

use super::route::{ListingKind, Route};
use super::wire;

/// One page of such a listing. Several are bare arrays, so only the request tells them apart.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum SidePage {
    RunnerGroups { runner_groups: Vec<wire::RunnerGroup> },
    GroupRepositories { repositories: Vec<wire::Numbered> },
    HostedRunners { runners: Vec<wire::HostedRunner> },
    OrgRepositories(Vec<wire::OrgRepository>),
    PendingDeployments(Vec<wire::PendingDeployment>),
    ConcurrencyGroups { concurrency_groups: Vec<wire::ConcurrencyGroup> },
    PullRequests(Vec<wire::PullRequest>),
}

/// Turns a reply's body into its page.
pub(super) type SideReader = fn(Value) -> serde_json::Result<SidePage>;

impl SidePage {
    /// `None` for runs, jobs and runners, which are known by their content.
    pub(super) fn reader(kind: ListingKind) -> Option<SideReader> {
        fn field<T: serde::de::DeserializeOwned>(mut body: Value, key: &str) -> serde_json::Result<T> {
            from_value(body.get_mut(key).map(Value::take).unwrap_or_default())
        }
        Some(match kind {
            ListingKind::RunnerGroups => {
                |body| Ok(Self::RunnerGroups { runner_groups: field(body, "runner_groups")? })
            }
            ListingKind::GroupRepositories => {
                |body| Ok(Self::GroupRepositories { repositories: field(body, "repositories")? })
            }
            ListingKind::HostedRunners => |body| Ok(Self::HostedRunners { runners: field(body, "runners")? }),
            ListingKind::ConcurrencyGroups => {
                |body| Ok(Self::ConcurrencyGroups { concurrency_groups: field(body, "concurrency_groups")? })
            }
            ListingKind::OrgRepositories => |body| from_value(body).map(Self::OrgRepositories),
            ListingKind::PendingDeployments => |body| from_value(body).map(Self::PendingDeployments),
            ListingKind::PullRequests => |body| from_value(body).map(Self::PullRequests),
            ListingKind::Runs | ListingKind::Jobs | ListingKind::Runners | ListingKind::Other => return None,
        })
    }

    /// Of the listings that are read to their end.
    pub(crate) fn ids(&self) -> Vec<u64> {
        match self {
            Self::RunnerGroups { runner_groups } => runner_groups.iter().map(|group| group.id).collect(),
            Self::GroupRepositories { repositories } => {
                repositories.iter().filter_map(|one| one.id).collect()
            }
            Self::HostedRunners { runners } => runners.iter().map(|runner| runner.id).collect(),
            Self::OrgRepositories(repositories) => repositories.iter().map(|one| one.id).collect(),
            Self::PendingDeployments(_) | Self::ConcurrencyGroups { .. } | Self::PullRequests(_) => {
                Vec::new()
            }
        }
    }
}

/// A runner group, with what the listings under it gave.
#[derive(Debug, Clone)]
pub(crate) struct RunnerGroup {
    pub listed: wire::RunnerGroup,
    /// The organisations that may use it.
    pub orgs: BTreeSet<String>,
    /// The ids of its selected repositories, if all were read.
    pub repositories: Option<BTreeSet<u64>>,
    /// By name and id.
    pub runners: BTreeSet<(String, u64)>,
}

/// What holds one run back.
#[derive(Debug, Clone, Default)]
pub(crate) struct RunHolds {
    pub deployments: Vec<wire::PendingDeployment>,
    pub concurrency_groups: Vec<wire::ConcurrencyGroup>,
}

#[derive(Debug, Default)]
pub(crate) struct SideListings {
    /// By their holder and id.
    pub groups: BTreeMap<(Option<String>, u64), RunnerGroup>,
    pub hosted_labels: BTreeSet<String>,
    /// By run.
    pub holds: BTreeMap<u64, RunHolds>,
    /// By repository and `owner:branch`.
    fork_pull_requests: BTreeMap<(String, String), wire::PullRequest>,
}

impl SideListings {
    pub(super) fn add(&mut self, page: SidePage, route: &Route) {
        let (run, ids) = (route.run.unwrap_or_default(), page.ids());
        match page {
            SidePage::RunnerGroups { runner_groups } => {
                for listed in runner_groups {
                    let group = self.groups.entry((route.holder(), listed.id)).or_insert(RunnerGroup {
                        listed,
                        orgs: BTreeSet::new(),
                        repositories: None,
                        runners: BTreeSet::new(),
                    });
                    group.orgs.extend(route.scope.clone());
                }
            }
            SidePage::GroupRepositories { .. } => {
                if let Some(group) = self.group_at(route) {
                    group.repositories.get_or_insert_default().extend(ids);
                }
            }
            SidePage::HostedRunners { runners } => {
                self.hosted_labels.extend(runners.iter().map(|runner| runner.name.to_lowercase()));
            }
            SidePage::PendingDeployments(all) => self.holds.entry(run).or_default().deployments = all,
            SidePage::ConcurrencyGroups { concurrency_groups } => {
                self.holds.entry(run).or_default().concurrency_groups = concurrency_groups;
            }
            SidePage::PullRequests(pulls) => {
                let keyed =
                    |pull: wire::PullRequest| Some((route.scope.clone().zip(pull.head.label.clone())?, pull));
                self.fork_pull_requests.extend(pulls.into_iter().filter_map(keyed));
            }
            SidePage::OrgRepositories(_) => {}
        }
    }

    pub(super) fn group_at(&mut self, route: &Route) -> Option<&mut RunnerGroup> {
        self.groups.get_mut(&(route.holder(), route.group?))
    }

    pub(super) fn fork_pull_request(&self, run: &wire::Run) -> Option<&wire::PullRequest> {
        self.fork_pull_requests.get(&(run.repo()?.to_owned(), run.branch()?))
    }
}
