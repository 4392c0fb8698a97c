//! A repository's runs and their jobs.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Crawl, MOST_PAGES, PAGE_SIZES, Pages, encoded, settled};
use crate::read::wire::Run;
use crate::runs::{latest_commits, names_of_branch, run_in_url};

/// A run's status does not summarise its jobs: a run in any of these can hold a queued one. They
/// stand in the order that runs pass through them, so a run that moves on is met again.
const OPEN_STATUSES: [&str; 5] = ["requested", "pending", "waiting", "queued", "in_progress"];

/// Which finished runs to read as well.
#[derive(Clone, Copy)]
pub(crate) enum FinishedRuns {
    None,
    Since(Timestamp),
    All,
}

impl Crawl<'_> {
    /// Says whether every request was answered. What is `named` is read even if it has finished.
    pub(crate) fn jobs(&mut self, repo: &str, finished: FinishedRuns, named: &[String]) -> bool {
        let before = self.replies.len();
        let mut runs = self.runs(repo, finished);
        let mut wanted = BTreeSet::from_iter(named.iter().filter_map(|text| run_in_url(text, repo)));
        for id in &wanted {
            if !runs.contains_key(id) {
                self.follow_up(&format!("/repos/{repo}/actions/runs/{id}"), &mut runs);
            }
        }
        runs.values_mut().for_each(|run| run.set_repo(Some(repo)));
        wanted.extend(named.iter().filter_map(|text| text.parse::<u64>().ok()));
        for of_commit in latest_commits(runs.values()) {
            if names_of_branch(&of_commit).iter().any(|name| named.contains(name)) {
                wanted.extend(of_commit.iter().map(|run| run.id));
            }
        }
        let mut runs = Vec::from_iter(runs.into_values());
        // If a rate limit cuts the read short, the longest waits are those to have.
        runs.sort_by_key(|run| (!run.is_open(), run.created_at));
        let open = runs.iter().filter(|run| run.is_open() && run.is_for_pull_request());
        let commits: BTreeSet<&String> = open.filter_map(|run| run.head_sha.as_ref()).collect();
        for run in &runs {
            let is_in_window = match finished {
                FinishedRuns::None => false,
                FinishedRuns::Since(since) => run.updated_at.is_none_or(|at| at >= since),
                FinishedRuns::All => true,
            };
            // A pull request's finished checks count towards it, but are not worth the last of a quota.
            let is_beside_open = run.head_sha.as_ref().is_some_and(|sha| commits.contains(sha))
                && self.client.has_quota_to_spare();
            if run.is_open() || is_in_window || is_beside_open || wanted.contains(&run.id) {
                // Earlier attempts waited too.
                let all_attempts = !matches!(finished, FinishedRuns::None) && run.run_attempt > Some(1);
                let path = format!("/repos/{repo}/actions/runs/{}/jobs", run.id);
                let listing =
                    self.list(&path, if all_attempts { "filter=all&" } else { "" }, settled(run).as_deref());
                self.job_statuses.insert(run.id, listing.job_statuses);
                if listing.failure.is_some() && self.client.is_halted() {
                    break;
                }
            }
        }
        self.runs.extend(runs.into_iter().map(|run| (run.id, run)));
        self.replies[before..].iter().all(qlens_model::Reply::succeeded)
    }

    /// The newest unfiltered page is current, and listings by status find the runs that are older. Those come from a
    /// search index that can lag, which the runs that were open last time make up for.
    fn runs(&mut self, repo: &str, finished: FinishedRuns) -> BTreeMap<u64, Run> {
        let path = format!("/repos/{repo}/actions/runs");
        let mut newest = self.paged(&path, "", None, false);
        self.replies.append(&mut newest.replies);
        if newest.failure.is_some() {
            return BTreeMap::new();
        }
        let has_older = newest.is_short();
        self.listed_whole.extend((!has_older).then(|| repo.to_owned()));
        let mut found = newest.runs;
        if has_older {
            let oldest = found.iter().filter_map(|run| run.created_at).min();
            let until = self.older_until(repo, &found);
            for status in OPEN_STATUSES {
                found.extend(self.runs_with_status(&path, status, None, until));
            }
            match finished {
                FinishedRuns::Since(since) if oldest.is_none_or(|oldest| oldest >= since) => {
                    found.extend(self.runs_with_status(&path, "completed", Some(since), None));
                }
                FinishedRuns::All => found.extend(self.runs_with_status(&path, "completed", None, None)),
                FinishedRuns::Since(_) | FinishedRuns::None => {}
            }
        }
        found.sort_by_key(Run::version);
        let mut runs: BTreeMap<u64, Run> = found.into_iter().map(|run| (run.id, run)).collect();

        let key = format!("open runs of {repo}");
        let mut open: BTreeSet<u64> = self.client.cache.get(&key).unwrap_or_default();
        open.retain(|id| !runs.contains_key(id) && self.follow_up(&format!("{path}/{id}"), &mut runs));
        open.extend(runs.values().filter(|run| run.is_open()).map(|run| run.id));
        self.client.cache.put(&key, &open);
        runs
    }

    /// Where the listings by status end. It is within the newest page, and moves only when it must: the listings
    /// then stay the same while new runs come and go, and cost nothing.
    fn older_until(&self, repo: &str, newest: &[Run]) -> Option<Timestamp> {
        let mut created = Vec::from_iter(newest.iter().filter_map(|run| run.created_at));
        created.sort_unstable();
        let (key, oldest) = (format!("older runs of {repo}"), *created.first()?);
        self.client.cache.get(&key).filter(|until| *until >= oldest).or_else(|| {
            let middle = created[created.len() / 2];
            self.client.cache.put(&key, &middle);
            Some(middle)
        })
    }

    /// Asks for one run by its id, and says whether it must be asked for again for want of an answer.
    fn follow_up(&mut self, path: &str, runs: &mut BTreeMap<u64, Run>) -> bool {
        let answer = self.client.get(&self.client.target.url(path), None);
        if answer.status == 404 {
            return false;
        }
        let mut one = Pages::default();
        one.add(answer, path.to_owned());
        self.replies.extend(one.replies);
        runs.extend(one.runs.into_iter().map(|run| (run.id, run)));
        one.failure.is_some()
    }

    /// Runs come newest first, so each listing that meets the cap is continued from its oldest run.
    fn runs_with_status(
        &mut self,
        path: &str,
        status: &str,
        since: Option<Timestamp>,
        mut until: Option<Timestamp>,
    ) -> Vec<Run> {
        // On the hour, the URL stays the same from one read to the next, and so does its ETag.
        let since = since.map(|since| since.strftime("%Y-%m-%dT%H:00:00Z").to_string());
        let mut runs = Vec::new();
        loop {
            if runs.len() > MOST_PAGES * PAGE_SIZES[0] {
                self.give_up_on(path);
            }
            let created = match (&since, until) {
                (None, None) => None,
                (Some(since), None) => Some(format!(">={since}")),
                (None, Some(until)) => Some(format!("<={until}")),
                (Some(since), Some(until)) => Some(format!("{since}..{until}")),
            };
            let created = created.map(|range| format!("created={}&", encoded(&range)));
            let query = format!("status={status}&{}", created.unwrap_or_default());
            let listing = self.list(path, &query, None);
            let oldest =
                listing.runs.iter().filter_map(|run| run.created_at).min().filter(|_| listing.is_capped());
            runs.extend(listing.runs);
            // No progress means that one second holds more runs than the cap; the parser reports the gap.
            until = oldest.filter(|oldest| until.is_none_or(|until| *oldest < until));
            if until.is_none() {
                return runs;
            }
        }
    }
}
