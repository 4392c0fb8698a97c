//! The requests of one read: listings followed to their end, whatever GitHub does to them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use qlens_model::{Body, Reply, words};
use url::form_urlencoded::byte_serialize;

use super::client::{Client, Response};
use crate::read::wire::Run;
use crate::read::{Content, pages};

/// A run's status does not summarise its jobs: a run in any of these can hold a queued one. They
/// stand in the order that runs pass through them, so a run that moves on is met again.
const OPEN_STATUSES: [&str; 5] = ["requested", "pending", "waiting", "queued", "in_progress"];
/// A large page can fail every time where a smaller one succeeds.
const PAGE_SIZES: [usize; 3] = [100, 30, 10];
/// A filtered listing of runs ends here, whatever its total.
const RESULT_CAP: usize = 1000;
/// Of one listing, and of the windows that continue a listing of runs.
const MOST_PAGES: usize = 1000;

/// Which finished runs to read as well.
#[derive(Clone, Copy)]
pub(super) enum FinishedRuns {
    None,
    Since(Timestamp),
    All,
}

/// The pages of one listing.
#[derive(Default)]
struct Pages {
    replies: Vec<Reply>,
    ids: BTreeSet<u64>,
    runs: Vec<Run>,
    /// How many items came in one pass, repeats included.
    served: usize,
    promised: u64,
    /// The total changed from one page to another.
    shifted: bool,
    /// The status of the page that failed.
    failure: Option<i32>,
}

impl Pages {
    fn is_short(&self) -> bool {
        self.failure.is_none() && (self.ids.len() as u64) < self.promised
    }

    fn is_capped(&self) -> bool {
        self.is_short() && !self.runs.is_empty() && self.served >= RESULT_CAP
    }

    /// Takes in a page, and says whether it held anything new.
    fn add(&mut self, answer: Response, path: String) -> bool {
        let file = format!(
            "{}.json",
            path.split('?').next().unwrap_or_default().trim_matches('/').replace('/', "-")
        );
        let mut reply = answer.into_reply(file.clone(), path.clone());
        let pages = pages(&reply).ok().filter(|pages| !pages.is_empty()).unwrap_or_else(|| {
            let message =
                "the reply is not from GitHub's API. Check the API URL, which on a server ends in /api/v3";
            reply = Response::none(message).into_reply(file, path);
            Vec::new()
        });
        self.failure = reply.status;
        self.replies.push(reply);
        let known = self.ids.len();
        for page in pages {
            let ids: Vec<u64> = match &page.content {
                Content::Runs(runs) => runs.iter().map(|run| run.id).collect(),
                Content::Jobs(jobs) => jobs.iter().map(|job| job.id).collect(),
                Content::Runners(runners) => runners.iter().map(|runner| runner.id).collect(),
                Content::Setup(_) | Content::Refusal(_) => Vec::new(),
            };
            self.shifted |= known > 0 && page.total_count != Some(self.promised);
            self.promised = self.promised.max(page.total_count.unwrap_or(0));
            self.served += ids.len();
            self.ids.extend(ids);
            if let Content::Runs(runs) = page.content {
                self.runs.extend(runs);
            }
        }
        self.ids.len() > known
    }
}

pub(super) struct Crawl<'a> {
    pub client: Client<'a>,
    pub replies: Vec<Reply>,
}

impl Crawl<'_> {
    pub(super) fn login(&mut self) -> Option<String> {
        let answer = self.client.get(&self.client.target.url("/user"), None);
        let user: serde_json::Value = answer.into_reply(String::new(), String::new()).json().ok()?;
        user["login"].as_str().map(str::to_owned)
    }

    /// `scope` is `repos/OWNER/NAME` or `orgs/NAME`.
    pub(super) fn runners(&mut self, scope: &str) {
        self.list(&format!("/{scope}/actions/runners"), "", None);
    }

    pub(super) fn jobs(&mut self, repo: &str, finished: FinishedRuns) {
        let mut runs = Vec::from_iter(self.runs(repo, finished).into_values());
        // If a rate limit cuts the read short, the longest waits are those to have.
        runs.sort_by_key(|run| (!run.is_open(), run.created_at));
        for run in runs {
            let wanted = match finished {
                FinishedRuns::None => run.is_open(),
                FinishedRuns::Since(since) => run.is_open() || run.updated_at.is_none_or(|at| at >= since),
                FinishedRuns::All => true,
            };
            if wanted {
                // Earlier attempts waited too.
                let all_attempts = !matches!(finished, FinishedRuns::None) && run.run_attempt > Some(1);
                let settled = (!run.is_open()).then(|| format!("{:?}", run.version()));
                let path = format!("/repos/{repo}/actions/runs/{}/jobs", run.id);
                let listing =
                    self.list(&path, if all_attempts { "filter=all&" } else { "" }, settled.as_deref());
                if listing.failure.is_some() && self.client.is_halted() {
                    break;
                }
            }
        }
    }

    /// Filtered listings come from a search index that can lag. The newest unfiltered page and the
    /// runs that were open last time make up for it.
    fn runs(&mut self, repo: &str, finished: FinishedRuns) -> BTreeMap<u64, Run> {
        let path = format!("/repos/{repo}/actions/runs");
        let newest = self.paged(&path, "exclude_pull_requests=true&", None, false);
        self.replies.extend(newest.replies);
        if newest.failure.is_some() {
            return BTreeMap::new();
        }
        let mut found = newest.runs;
        for status in OPEN_STATUSES {
            found.extend(self.runs_with_status(&path, status, None));
        }
        match finished {
            FinishedRuns::None => {}
            FinishedRuns::Since(since) => {
                found.extend(self.runs_with_status(&path, "completed", Some(since)))
            }
            FinishedRuns::All => found.extend(self.runs_with_status(&path, "completed", None)),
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
    fn runs_with_status(&mut self, path: &str, status: &str, since: Option<Timestamp>) -> Vec<Run> {
        // On the hour, the URL stays the same from one read to the next, and so does its ETag.
        let since = since.map(|since| since.strftime("%Y-%m-%dT%H:00:00Z").to_string());
        let (mut runs, mut until) = (Vec::new(), None::<Timestamp>);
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
            let created = created
                .map(|range| format!("created={}&", String::from_iter(byte_serialize(range.as_bytes()))));
            let query = format!("status={status}&exclude_pull_requests=true&{}", created.unwrap_or_default());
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

    fn give_up_on(&mut self, path: &str) {
        self.client.give_up(&format!(
            "{path} goes on past the limit of {} pages or {} MiB",
            words::grouped(MOST_PAGES as u64),
            Body::MAX_BYTES >> 20
        ));
    }

    /// Reads a listing and keeps its replies. Pages are offsets, so an item that leaves during the
    /// read hides another; a second pass finds it.
    fn list(&mut self, path: &str, query: &str, settled: Option<&str>) -> Pages {
        let mut listing = self.paged(path, query, settled, true);
        self.replies.append(&mut listing.replies);
        if listing.is_short() && (listing.shifted || !listing.is_capped()) {
            let again = self.paged(path, query, None, true);
            self.replies.extend(again.replies);
            listing.runs.extend(again.runs);
        }
        listing
    }

    /// One pass over a listing, with the largest pages that the server can manage.
    fn paged(&mut self, path: &str, query: &str, settled: Option<&str>, to_the_end: bool) -> Pages {
        let urls = PAGE_SIZES.map(|size| self.client.target.url(&format!("{path}?{query}per_page={size}")));
        // A run whose jobs needed small pages last time still does.
        let first = urls.iter().position(|url| path.ends_with("/jobs") && self.client.cache.has(url));
        let mut listing = Pages::default();
        for (url, size) in urls.into_iter().zip(PAGE_SIZES).skip(first.unwrap_or(0)) {
            listing = Pages::default();
            let (mut next, mut bytes) = (Some(url), 0);
            for page in 1.. {
                let Some(url) = next.take() else { break };
                if page > MOST_PAGES || bytes > Body::MAX_BYTES {
                    self.give_up_on(path);
                }
                let answer = self.client.get(&url, settled);
                bytes += answer.body.len() as u64;
                next = answer.next_page().map(str::to_owned);
                // Later pages are recorded under the first one's path: their links name no repository.
                let is_new = listing.add(answer, format!("{path}?{query}per_page={size}&page={page}"));
                next = next.filter(|_| is_new && to_the_end);
            }
            if listing.failure < Some(500) {
                break;
            }
        }
        listing
    }
}
