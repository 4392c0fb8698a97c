//! What only names things: a held run's environments and concurrency groups, and a fork's pull request.

use std::collections::BTreeSet;

use super::{Crawl, Pages, encoded};

/// The newest, since a read of a month's past meets hundreds.
const MOST_FORK_BRANCHES: usize = 100;

impl Crawl<'_> {
    pub(crate) fn holds(&mut self) {
        let mut paths = Vec::new();
        for run in self.runs.values().filter(|run| run.is_open()) {
            let path = format!("/repos/{}/actions/runs/{}", run.repo().unwrap_or_default(), run.id);
            paths.extend(self.has_status(run, "waiting").then(|| format!("{path}/pending_deployments")));
            paths.extend(
                self.has_status(run, "pending").then(|| format!("{path}/concurrency_groups?per_page=100")),
            );
        }
        paths.into_iter().for_each(|path| self.optional(path, None));
    }

    /// A run does not name a pull request from a fork, so that is found by its branch, once for each commit.
    pub(crate) fn fork_pull_requests(&mut self) {
        let mut asked = BTreeSet::new();
        let is_wanted = |id: &u64| self.job_statuses.contains_key(id);
        let unnamed = self.runs.values().rev().filter(|run| {
            (run.is_open() || run.awaits_maintainer() || is_wanted(&run.id))
                && run.is_for_pull_request()
                && run.fork_owner().is_some()
        });
        let requests = unnamed.filter_map(|run| {
            let path =
                format!("/repos/{}/pulls?head={}&state=all&per_page=1", run.repo()?, encoded(&run.branch()?));
            asked.insert(path.clone()).then(|| (path, run.head_sha.clone()))
        });
        for (path, commit) in Vec::from_iter(requests.take(MOST_FORK_BRANCHES)) {
            self.optional(path, commit.as_deref());
        }
    }

    /// The answers stand without it, so a failure is not recorded.
    fn optional(&mut self, path: String, settled: Option<&str>) {
        if self.client.has_quota_to_spare() {
            let mut one = Pages::default();
            one.add(self.client.get(&self.client.target.url(&path), settled), path);
            self.replies.extend(one.replies.into_iter().filter(qlens_model::Reply::succeeded));
        }
    }
}
