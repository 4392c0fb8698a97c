//! All the replies of a capture, merged by id and checked against GitHub's own counts.

mod document;
mod failure;
mod route;
pub(crate) mod wire;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::Timestamp;
use qlens_model::{Capture, Error, Origin};

pub(crate) use document::{Content, Exchange, Page, pages, recognizes, refusal_message};
pub(crate) use failure::{Failure, NO_REPLY};
pub(crate) use route::{Route, Subject, owner};

use crate::policy::Setup;

#[derive(Debug, Default)]
pub(crate) struct Records {
    pub now: Timestamp,
    pub setup: Setup,
    pub runs: BTreeMap<u64, wire::Run>,
    /// Each job with its repository, where that is known.
    pub jobs: BTreeMap<u64, (wire::Job, Option<String>)>,
    /// By name and id, each with the repositories and organisations that list it.
    pub runners: BTreeMap<(String, u64), (wire::Runner, BTreeSet<String>)>,
    pub failures: Vec<Failure>,
    pub saved_files: bool,
    listings: BTreeMap<ListingKey, Listing>,
    runs_with_jobs_read: HashSet<u64>,
}

/// What the pages of one listing have in common.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct ListingKey {
    subject: Subject,
    scope: Option<String>,
    run: Option<u64>,
    /// The status asked for. Saved pages have no request, and are matched by their total instead.
    filter: Option<String>,
}

#[derive(Debug, Default)]
struct Listing {
    promised: u64,
    ids: HashSet<u64>,
}

impl Records {
    pub(crate) fn read(capture: &Capture) -> Result<Self, Error> {
        let mut records = Self { saved_files: capture.origin != Origin::Requested, ..Self::default() };
        let mut answered_at = None;
        for reply in &capture.replies {
            for page in pages(reply)? {
                answered_at = answered_at.max(page.exchange.date());
                records.add(page);
            }
        }
        let undated = capture.origin == Origin::Files { dated: false };
        records.now = answered_at.filter(|_| undated).unwrap_or(capture.taken_at);
        Ok(records)
    }

    fn add(&mut self, Page { exchange, total_count, content }: Page) {
        let mut route = exchange.path.as_deref().map(Route::of).unwrap_or_default();
        let (subject, ids): (_, Vec<u64>) = match content {
            Content::Setup(setup) => return self.setup = setup,
            // A run that was deleted during the read has no jobs to miss.
            Content::Refusal(_) if exchange.status == Some(404) && route.subject == Subject::Jobs => {
                return self.runs_with_jobs_read.extend(route.run);
            }
            Content::Refusal(message) => return self.failures.push(Failure::new(exchange, message)),
            Content::Runs(runs) => (Subject::Runs, runs.into_iter().map(|run| self.add_run(run)).collect()),
            Content::Jobs(jobs) => {
                route.run = route.run.or(jobs.first().map(|job| job.run_id));
                self.runs_with_jobs_read.extend(route.run);
                (Subject::Jobs, jobs.into_iter().map(|job| self.add_job(job, &route)).collect())
            }
            Content::Runners(runners) => (
                Subject::Runners,
                runners.into_iter().map(|runner| self.add_runner(runner, &route)).collect(),
            ),
        };
        // Of the unfiltered runs qlens asks for the newest page only, so their total promises nothing.
        let sampled = !self.saved_files && subject == Subject::Runs && route.status.is_none();
        let filter = if self.saved_files { total_count.map(|total| total.to_string()) } else { route.status };
        let key = ListingKey { subject, scope: route.scope, run: route.run, filter };
        let listing = self.listings.entry(key).or_default();
        listing.promised = listing.promised.max(total_count.filter(|_| !sampled).unwrap_or(0));
        listing.ids.extend(ids);
    }

    fn add_run(&mut self, run: wire::Run) -> u64 {
        let id = run.id;
        if self.runs.get(&id).is_none_or(|known| known.version() <= run.version()) {
            self.runs.insert(id, run);
        }
        id
    }

    fn add_job(&mut self, job: wire::Job, route: &Route) -> u64 {
        let id = job.id;
        self.runs_with_jobs_read.insert(job.run_id);
        if self.jobs.get(&id).is_none_or(|(known, _)| known.progress() <= job.progress()) {
            let repo = route.scope.clone().or_else(|| Route::of(job.url.as_deref()?).scope);
            self.jobs.insert(id, (job, repo));
        }
        id
    }

    fn add_runner(&mut self, runner: wire::Runner, route: &Route) -> u64 {
        let (id, key) = (runner.id, (runner.name.clone(), runner.id));
        let mut scopes = self.runners.remove(&key).map(|(_, scopes)| scopes).unwrap_or_default();
        scopes.extend(route.scope.clone());
        self.runners.insert(key, (runner, scopes));
        id
    }

    pub(crate) fn has(&self, subject: Subject) -> bool {
        self.listings.keys().any(|key| key.subject == subject)
    }

    /// How many items GitHub counted that no page held.
    pub(crate) fn missing(&self, subject: Subject) -> u64 {
        let listings = self.listings.iter().filter(|(key, _)| key.subject == subject);
        listings
            .map(|(_, listing)| listing.promised.saturating_sub(listing.ids.len() as u64))
            .fold(0, u64::saturating_add)
    }

    pub(crate) fn open_runs_unread(&self) -> u64 {
        self.runs.values().filter(|run| run.is_open() && !self.runs_with_jobs_read.contains(&run.id)).count()
            as u64
    }

    /// Whether there is a list of jobs, even an empty one. Open runs alone are not one.
    pub(crate) fn has_queue(&self) -> bool {
        self.has(Subject::Jobs) || (self.has(Subject::Runs) && self.open_runs_unread() == 0)
    }

    pub(crate) fn queue_failures(&self) -> impl Iterator<Item = &Failure> {
        self.failures.iter().filter(|failure| failure.route.subject != Subject::Runners)
    }

    /// Whether every job that waits or runs was read, whatever became of the past.
    pub(crate) fn queue_is_whole(&self) -> bool {
        let is_past = |status: &Option<String>, run: Option<u64>| {
            status.as_deref() == Some("completed")
                || run.and_then(|run| self.runs.get(&run)).is_some_and(|run| !run.is_open())
        };
        let is_short = |(key, listing): (&ListingKey, &Listing)| {
            key.subject != Subject::Runners
                && !is_past(&key.filter, key.run)
                && listing.promised > listing.ids.len() as u64
        };
        self.has_queue()
            && self.open_runs_unread() == 0
            && self.queue_failures().all(|Failure { route, .. }| is_past(&route.status, route.run))
            && !self.listings.iter().any(is_short)
    }

    /// A person has no organisation runners, so a refusal to list theirs hides nothing.
    pub(crate) fn runner_failures(&self) -> impl Iterator<Item = &Failure> {
        let owners = self.runs.values().filter_map(|run| run.repository.as_ref()?.owner.as_ref());
        let people: HashSet<String> = owners
            .filter(|owner| owner.kind.as_deref() == Some("User"))
            .map(|owner| owner.login.to_lowercase())
            .collect();
        self.failures.iter().filter(move |Failure { route, .. }| {
            route.subject == Subject::Runners
                && !route.scope.as_ref().is_some_and(|scope| people.contains(scope))
        })
    }

    /// Whether a runner that is not listed can be taken not to exist. An empty list proves
    /// nothing, since runners can be registered at levels that were not read.
    pub(crate) fn runners_are_whole(&self) -> bool {
        !self.runners.is_empty()
            && self.missing(Subject::Runners) == 0
            && self.runner_failures().next().is_none()
    }
}
