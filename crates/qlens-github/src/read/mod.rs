//! All the replies of a capture, merged by id and checked against GitHub's own counts.

mod document;
mod failure;
mod route;
mod side;
pub(crate) mod wire;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::Timestamp;
use qlens_model::Topic::{Capacity, Fit, Jobs, Order, Past, Plan, Priority};
use qlens_model::{Capture, Error, Origin, Topic};

pub(crate) use document::{ApiPage, Content, Delivered, Exchange, pages, recognizes, refusal_message};
pub(crate) use failure::{FailedRequest, NO_REPLY};
pub(crate) use route::{ListingKind, Route, owner};
pub(crate) use side::{RunHolds, RunnerGroup, SideListings, SidePage};

use crate::policy::CaptureSetup;

/// The topics that take a list of jobs, and those that take a list of runners.
pub(crate) const OF_JOBS: &[Topic] = &[Jobs, Order, Fit, Plan, Priority, Past];
pub(crate) const OF_RUNNERS: &[Topic] = &[Capacity, Fit, Plan];

/// The repositories or organisations whose listing failed or came short. `None` may be any of them.
pub(crate) type UnreadScopes = BTreeSet<Option<String>>;

/// The runs, jobs and runners of a capture, and the requests that failed.
#[derive(Debug, Default)]
pub(crate) struct Listings {
    pub now: Timestamp,
    pub setup: CaptureSetup,
    pub runs: BTreeMap<u64, wire::Run>,
    /// Each job with its repository, where that is known.
    pub jobs: BTreeMap<u64, (wire::Job, Option<String>)>,
    /// By name and id, each with the repositories and organisations that list it.
    pub runners: BTreeMap<(String, u64), (wire::Runner, BTreeSet<String>)>,
    /// The jobs of [`CaptureSetup::earlier_runs`], which are evidence and no part of the past that was asked for.
    pub earlier_jobs: Vec<(wire::Job, Option<String>)>,
    pub side: SideListings,
    pub failures: Vec<FailedRequest>,
    pub saved_files: bool,
    pub has_deliveries: bool,
    progress: BTreeMap<ListingKey, ListingProgress>,
    runs_with_jobs_read: HashSet<u64>,
}

/// What the pages of one listing have in common.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct ListingKey {
    kind: ListingKind,
    scope: Option<String>,
    run: Option<u64>,
    group: Option<u64>,
    /// The status asked for. Saved pages have no request, and are matched by their total instead.
    filter: Option<String>,
}

/// How many items GitHub counted in a listing, and those that came.
#[derive(Debug, Default)]
struct ListingProgress {
    promised: u64,
    ids: HashSet<u64>,
}

impl ListingProgress {
    fn missing(&self) -> u64 {
        self.promised.saturating_sub(self.ids.len() as u64)
    }
}

impl Listings {
    pub(crate) fn read(capture: &Capture) -> Result<Self, Error> {
        let mut listings = Self { saved_files: capture.origin != Origin::Requested, ..Self::default() };
        let mut answered_at = None;
        for reply in &capture.replies {
            for page in pages(reply)? {
                answered_at = answered_at.max(page.exchange.date());
                listings.add(page);
            }
        }
        let undated = capture.origin == Origin::Files { dated: false };
        listings.now = answered_at.filter(|_| undated).unwrap_or(capture.taken_at);
        listings.settle();
        Ok(listings)
    }

    /// What can be done only once every page is in.
    fn settle(&mut self) {
        for run in std::mem::take(&mut self.setup.earlier_runs) {
            let is_evidence = |_: &u64, (job, _): &mut (wire::Job, _)| job.run_id == run.id && !job.is_open();
            self.earlier_jobs.extend(self.jobs.extract_if(.., is_evidence).map(|(_, job)| job));
            self.add_run(run, &Route::default());
        }
        for run in self.runs.values_mut().filter(|run| run.is_for_pull_request()) {
            let found = self.side.fork_pull_request(run).cloned();
            run.pull_requests.get_or_insert_default().extend(found);
        }
        let cut_short = Vec::from_iter(self.unread(ListingKind::GroupRepositories));
        for route in &cut_short {
            self.side.group_at(route).into_iter().for_each(|group| group.repositories = None);
        }
    }

    /// The listings of a kind that failed or came short.
    fn unread(&self, kind: ListingKind) -> impl Iterator<Item = Route> {
        let short =
            self.progress.iter().filter(move |(key, listing)| key.kind == kind && listing.missing() > 0);
        let short =
            short.map(|(key, _)| Route { scope: key.scope.clone(), group: key.group, ..Route::default() });
        let failed = self.failures.iter().filter(move |failure| failure.route.kind == kind);
        short.chain(failed.map(|failure| failure.route.clone()))
    }

    fn add(&mut self, ApiPage { exchange, total_count, content }: ApiPage) {
        let mut route = exchange.path.as_deref().map(Route::of).unwrap_or_default();
        let (kind, ids): (_, Vec<u64>) = match content {
            Content::Setup(setup) => return self.setup = *setup,
            Content::Delivered(Delivered { runs, jobs }) => {
                self.has_deliveries = true;
                // Its jobs are delivered one by one, as they are made.
                self.runs_with_jobs_read.extend(runs.iter().map(|run| run.id));
                runs.into_iter().for_each(|run| _ = self.add_run(run, &route));
                return jobs.into_iter().for_each(|job| _ = self.add_job(job, &route));
            }
            // A plan or a server without runner groups or larger runners has none to miss.
            Content::Refusal(_)
                if exchange.status == Some(404)
                    && route.enterprise.is_none()
                    && matches!(route.kind, ListingKind::RunnerGroups | ListingKind::HostedRunners) =>
            {
                return;
            }
            Content::Side(page) => {
                let ids = page.ids();
                self.side.add(page, &route);
                (route.kind, ids)
            }
            // A run that was deleted during the read has no jobs to miss.
            Content::Refusal(_) if exchange.status == Some(404) && route.kind == ListingKind::Jobs => {
                return self.runs_with_jobs_read.extend(route.run);
            }
            Content::Refusal(message) => return self.failures.push(FailedRequest::new(exchange, message)),
            Content::Runs(runs) => {
                (ListingKind::Runs, runs.into_iter().map(|run| self.add_run(run, &route)).collect())
            }
            Content::Jobs(jobs) => {
                route.run = route.run.or(jobs.first().map(|job| job.run_id));
                self.runs_with_jobs_read.extend(route.run);
                (ListingKind::Jobs, jobs.into_iter().map(|job| self.add_job(job, &route)).collect())
            }
            Content::Runners(runners) => (
                ListingKind::Runners,
                runners.into_iter().map(|runner| self.add_runner(runner, &route)).collect(),
            ),
        };
        // Of the unfiltered runs qlens asks for the newest page only, so their total promises nothing.
        let sampled = !self.saved_files && kind == ListingKind::Runs && route.status.is_none();
        let filter = if self.saved_files { total_count.map(|total| total.to_string()) } else { route.status };
        let key = ListingKey { kind, scope: route.scope, run: route.run, group: route.group, filter };
        let listing = self.progress.entry(key).or_default();
        listing.promised = listing.promised.max(total_count.filter(|_| !sampled).unwrap_or(0));
        listing.ids.extend(ids);
    }

    fn add_run(&mut self, mut run: wire::Run, route: &Route) -> u64 {
        let id = run.id;
        if self.runs.get(&id).is_none_or(|known| known.progress() <= run.progress()) {
            run.set_repo(route.scope.as_deref());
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
        if let Some(group) = self.side.group_at(route) {
            group.runners.insert(key.clone());
            scopes.extend(group.orgs.iter().cloned());
        }
        self.runners.insert(key, (runner, scopes));
        id
    }

    pub(crate) fn has(&self, kind: ListingKind) -> bool {
        self.progress.keys().any(|key| key.kind == kind)
    }

    /// How many items GitHub counted that no page held.
    pub(crate) fn missing(&self, kind: ListingKind) -> u64 {
        let listings = self.progress.iter().filter(|(key, _)| key.kind == kind);
        listings.map(|(_, listing)| listing.missing()).fold(0, u64::saturating_add)
    }

    pub(crate) fn open_runs_unread(&self) -> u64 {
        self.runs.keys().filter(|run| self.is_open_and_unread(run)).count() as u64
    }

    fn is_open_and_unread(&self, run: &u64) -> bool {
        self.runs.get(run).is_some_and(wire::Run::is_open) && !self.runs_with_jobs_read.contains(run)
    }

    /// Whether there is a list of jobs, even an empty one. Open runs alone are not one.
    pub(crate) fn has_queue(&self) -> bool {
        let is_quiet = self.setup.repos.is_empty() && self.setup.whole_orgs.iter().any(|org| org.repos > 0);
        self.has(ListingKind::Jobs)
            || (self.has(ListingKind::Runs) && self.open_runs_unread() == 0)
            || is_quiet
    }

    pub(crate) fn queue_failures(&self) -> impl Iterator<Item = &FailedRequest> {
        use ListingKind::{Jobs, OrgRepositories, Other, Runs};
        self.failures
            .iter()
            .filter(|failure| matches!(failure.route.kind, Runs | Jobs | OrgRepositories | Other))
    }

    /// A person has no organisation runners, so a refusal to list theirs hides nothing.
    pub(crate) fn runner_failures(&self) -> impl Iterator<Item = &FailedRequest> {
        let owners = self.runs.values().filter_map(|run| run.repository.as_ref()?.owner.as_ref());
        let people: HashSet<String> = owners
            .filter(|owner| owner.kind.as_deref() == Some("User"))
            .map(|owner| owner.login.to_lowercase())
            .collect();
        self.failures.iter().filter(move |FailedRequest { route, .. }| {
            (route.kind == ListingKind::Runners || route.enterprise.is_some())
                && !route.scope.as_ref().is_some_and(|scope| people.contains(scope))
        })
    }

    /// The repositories that may have a waiting or running job that was not read, whatever became of the past.
    pub(crate) fn unread_queues(&self) -> UnreadScopes {
        let is_past = |status: &Option<String>, run: Option<u64>| {
            status.as_deref() == Some("completed")
                || run.and_then(|run| self.runs.get(&run)).is_some_and(|run| !run.is_open())
        };
        let lacks_jobs = |(key, listing): &(&ListingKey, &ListingProgress)| match key.kind {
            ListingKind::Runs if listing.ids.iter().any(|run| self.is_open_and_unread(run)) => true,
            ListingKind::Runs | ListingKind::Jobs => listing.missing() > 0 && !is_past(&key.filter, key.run),
            _ => false,
        };
        let short = self.progress.iter().filter(lacks_jobs).map(|(key, _)| key.scope.clone());
        let failed = self.queue_failures().map(|failure| &failure.route);
        let failed =
            failed.filter(|route| !is_past(&route.status, route.run)).map(|route| route.scope.clone());
        short.chain(failed).chain((!self.has_queue()).then_some(None)).collect()
    }

    /// The organisations whose runner groups or larger runners were refused, and so may hold a runner.
    pub(crate) fn unread_groups(&self) -> UnreadScopes {
        let unread = self.unread(ListingKind::RunnerGroups).chain(self.unread(ListingKind::HostedRunners));
        unread.map(|route| route.scope).collect()
    }

    /// Where a runner may be registered that is not listed. An empty list proves nothing, since
    /// runners can be registered at levels that were not read.
    pub(crate) fn unread_runners(&self) -> UnreadScopes {
        let short = self
            .progress
            .iter()
            .filter(|(key, listing)| key.kind == ListingKind::Runners && listing.missing() > 0);
        let failed = self.runner_failures().map(|failure| failure.route.scope.clone());
        short
            .map(|(key, _)| key.scope.clone())
            .chain(failed)
            .chain(self.runners.is_empty().then_some(None))
            .collect()
    }
}
