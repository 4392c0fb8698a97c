//! Runners, their groups, and GitHub's larger runners.

use jiff::{SignedDuration, Timestamp};

use super::{Crawl, Response};
use crate::read::SidePage;
use crate::read::wire::RunnerGroup;

/// A refusal costs a request each time, and an organisation has many repositories to be refused by.
const REFUSAL_LASTS: SignedDuration = SignedDuration::from_mins(15);

impl Crawl<'_> {
    pub(crate) fn repo_runners(&mut self, repo: &str) {
        let path = format!("/repos/{repo}/actions/runners");
        if self.client.target.repos.iter().any(|named| named == repo) {
            return drop(self.list(&path, "", None));
        }
        let key = format!("refusal of {path}");
        match self.client.cache.get::<(Timestamp, Response)>(&key) {
            Some((at, refusal)) if self.client.now().duration_since(at).abs() < REFUSAL_LASTS => {
                self.replies.push(refusal.into_reply("refused-runners.json".to_owned(), path));
            }
            _ => {
                let failure = self.list(&path, "", None).failure.filter(|_| !self.client.is_halted());
                if let Some(status @ (403 | 404)) = failure {
                    self.client.cache.put(&key, &(self.client.now(), Response::refusal(status, "refused")));
                }
            }
        }
    }

    pub(crate) fn org_runners(&mut self, org: &str) {
        let actions = format!("/orgs/{org}/actions");
        // The rest takes the same rights.
        if self.list(&format!("{actions}/runners"), "", None).failure.is_some() {
            return;
        }
        for group in self.groups(&actions, "") {
            let path = format!("{actions}/runner-groups/{}", group.id);
            if group.inherited || !group.is_open_to_all() {
                self.list(&format!("{path}/runners"), "", None);
            }
            if group.visibility == "selected" {
                self.list(&format!("{path}/repositories"), "", None);
            }
        }
        if !self.client.target.is_enterprise_server() {
            self.list(&format!("{actions}/hosted-runners"), "", None);
        }
    }

    /// Only those of the groups that the organisation may use.
    pub(crate) fn enterprise_runners(&mut self, enterprise: &str, org: &str) {
        let actions = format!("/enterprises/{enterprise}/actions");
        for group in self.groups(&actions, &format!("visible_to_organization={org}&")) {
            self.list(&format!("{actions}/runner-groups/{}/runners", group.id), "", None);
        }
    }

    fn groups(&mut self, actions: &str, query: &str) -> Vec<RunnerGroup> {
        let pages = self.list(&format!("{actions}/runner-groups"), query, None).side.into_iter();
        let groups = |page| {
            if let SidePage::RunnerGroups { runner_groups } = page { runner_groups } else { Vec::new() }
        };
        pages.flat_map(groups).collect()
    }
}
