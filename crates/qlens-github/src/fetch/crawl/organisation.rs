//! Which of an organisation's repositories are worth reading. GitHub lists runs only by repository.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Crawl;
use crate::read::SidePage;
use crate::read::wire::Run;

/// A schedule or a fork starts runs without a push, so each read looks into this many quiet repositories.
const LOOKS_IN_A_READ: usize = 5;

/// What earlier reads found in a repository.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Activity {
    last_run: Option<Timestamp>,
    looked_at: Option<Timestamp>,
}

impl Crawl<'_> {
    /// Those with a push or a run since that instant, newest push first, and how many repositories there are.
    pub(crate) fn active_repos(&mut self, org: &str, since: Timestamp) -> (Vec<String>, usize) {
        let listing = self.paged(&format!("/orgs/{org}/repos"), "sort=pushed&direction=desc&", None, true);
        // The answers need nothing of these pages but that they came.
        self.replies.extend(listing.replies.into_iter().filter(|reply| !reply.succeeded()));
        let entries = |page| if let SidePage::OrgRepositories(all) = page { all } else { Vec::new() };
        let all = Vec::from_iter(listing.side.into_iter().flat_map(entries));
        let mut known: BTreeMap<String, Activity> = self.client.cache.get(&key(org)).unwrap_or_default();
        let (mut active, mut quiet) = (Vec::new(), Vec::new());
        for listed in all.iter().filter(|listed| !listed.archived) {
            let repo = listed.full_name.to_lowercase();
            let last = listed.pushed_at.max(known.get(&repo).and_then(|activity| activity.last_run));
            if self.client.target.covers(&repo) && !active.contains(&repo) {
                if last >= Some(since) { &mut active } else { &mut quiet }.push(repo);
            }
        }
        quiet.sort_by_key(|repo| known.get(repo).and_then(|activity| activity.looked_at));
        for repo in quiet.into_iter().take(LOOKS_IN_A_READ) {
            if self.client.trusts_cache || !self.client.has_quota_to_spare() {
                break;
            }
            let newest = self.paged(&format!("/repos/{repo}/actions/runs"), "", None, false);
            let last_run = last_activity(newest.runs.iter(), self.client.now());
            known.insert(repo.clone(), Activity { last_run, looked_at: Some(Timestamp::now()) });
            active.extend((last_run >= Some(since)).then_some(repo));
        }
        self.client.cache.put(&key(org), &known);
        (active, listing.ids.len())
    }

    /// Keeps a repository active for as long as it has runs, pushed to or not.
    pub(crate) fn remember_activity(&self, org: &str) {
        let mut known: BTreeMap<String, Activity> = self.client.cache.get(&key(org)).unwrap_or_default();
        for run in self.runs.values() {
            if let Some(repo) = run.repo().filter(|repo| crate::read::owner(repo) == org) {
                let last_run = &mut known.entry(repo.to_owned()).or_default().last_run;
                *last_run = last_activity(std::iter::once(run), self.client.now()).max(*last_run);
            }
        }
        self.client.cache.put(&key(org), &known);
    }
}

fn key(org: &str) -> String {
    format!("activity in {org}")
}

fn last_activity<'a>(runs: impl Iterator<Item = &'a Run>, now: Timestamp) -> Option<Timestamp> {
    runs.filter_map(|run| if run.is_open() { Some(now) } else { run.updated_at }).max()
}
