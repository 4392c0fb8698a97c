//! The requests of one read: listings followed to their end, whatever GitHub does to them.
//!
//! Each file under it asks for one kind of thing.

mod earlier;
mod holds;
mod organisation;
mod runners;
mod runs;

use std::collections::{BTreeMap, BTreeSet};

use qlens_model::{Body, Reply, words};

pub(super) use runs::FinishedRuns;

use super::client::{Client, Response};
use crate::read::wire::Run;
use crate::read::{Content, Delivered, SidePage, pages};

/// A large page can fail every time where a smaller one succeeds.
const PAGE_SIZES: [usize; 3] = [100, 30, 10];
/// A filtered listing of runs ends here, whatever its total.
const RESULT_CAP: usize = 1000;
/// Of one listing, and of the windows that continue a listing of runs.
const MOST_PAGES: usize = 1000;

fn encoded(parameter: &str) -> String {
    url::form_urlencoded::byte_serialize(parameter.as_bytes()).collect()
}

/// Names the state of a finished run, in which its jobs cannot change.
fn settled(run: &Run) -> Option<String> {
    (!run.is_open()).then(|| format!("{:?}", run.version()))
}

/// The pages of one listing.
#[derive(Default)]
struct Pages {
    replies: Vec<Reply>,
    ids: BTreeSet<u64>,
    runs: Vec<Run>,
    job_statuses: BTreeSet<String>,
    side: Vec<SidePage>,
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
                Content::Side(page) => page.ids(),
                Content::Delivered(_) | Content::Setup(_) | Content::Refusal(_) => Vec::new(),
            };
            self.shifted |= known > 0 && page.total_count.is_some_and(|total| total != self.promised);
            self.promised = self.promised.max(page.total_count.unwrap_or(0));
            self.served += ids.len();
            self.ids.extend(ids);
            match page.content {
                Content::Runs(runs) => self.runs.extend(runs),
                Content::Jobs(jobs) => self.job_statuses.extend(jobs.into_iter().map(|job| job.status)),
                Content::Side(page) => self.side.push(page),
                _ => {}
            }
        }
        self.ids.len() > known
    }
}

pub(super) struct Crawl<'a> {
    pub client: Client<'a>,
    pub replies: Vec<Reply>,
    /// Every run that was met.
    runs: BTreeMap<u64, Run>,
    /// The statuses of the jobs of each run whose jobs were read.
    job_statuses: BTreeMap<u64, BTreeSet<String>>,
    /// The repositories with no run that was not met.
    listed_whole: BTreeSet<String>,
}

impl<'a> Crawl<'a> {
    pub(super) fn new(client: Client<'a>) -> Self {
        Self {
            client,
            replies: Vec::new(),
            runs: BTreeMap::new(),
            job_statuses: BTreeMap::new(),
            listed_whole: BTreeSet::new(),
        }
    }

    pub(super) fn login(&mut self) -> Option<String> {
        let answer = self.client.get(&self.client.target.url("/user"), None);
        let user: serde_json::Value = answer.into_reply(String::new(), String::new()).json().ok()?;
        user["login"].as_str().map(str::to_owned)
    }

    pub(super) fn add_delivered(&mut self, delivered: Delivered) {
        self.replies.push(delivered.reply());
        for run in delivered.runs {
            if self.runs.get(&run.id).is_none_or(|known| known.progress() < run.progress()) {
                self.runs.insert(run.id, run);
            }
        }
        for job in delivered.jobs {
            self.job_statuses.entry(job.run_id).or_default().insert(job.status);
        }
    }

    /// Whether the run, or one of its jobs, has this status.
    fn has_status(&self, run: &Run, status: &str) -> bool {
        run.status.as_deref() == Some(status)
            || self.job_statuses.get(&run.id).is_some_and(|all| all.contains(status))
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
