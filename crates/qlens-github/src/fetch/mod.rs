//! Asking GitHub's REST API.

mod cache;
mod client;
mod crawl;
mod environment;
mod target;
mod token;
mod webhooks;

use std::io;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Capture, Error, Inbox, Needs, Token, Topic, WorkOf, secret_file};
use tempfile::TempDir;

pub(crate) use environment::Environment;
pub(crate) use webhooks::POLL_PERIOD;

use crate::Settings;
use crate::policy::{CaptureSetup, OrgCoverage, PoolPolicy};
use crate::read::{OF_JOBS, OF_RUNNERS, owner};
use cache::Cache;
use client::Client;
use crawl::{Crawl, FinishedRuns};
use target::Target;
use token::InstallationToken;
use webhooks::Webhooks;

const SECRET_VARIABLE: &str = "QLENS_WEBHOOK_SECRET";
/// Webhooks can stand in for a poll that reaches back no further than this.
const RECENT_PAST: SignedDuration = SignedDuration::from_mins(30);

pub(crate) struct Fetcher {
    environment: Environment,
    /// Held for a whole read, because GitHub asks for one request at a time.
    state: Mutex<FetcherState>,
    webhooks: OnceLock<Arc<Webhooks>>,
}

/// What lasts from one read to the next within a process.
#[derive(Default)]
struct FetcherState {
    app_token: Option<InstallationToken>,
    /// The cache of a process that has no folder for one.
    scratch: Option<TempDir>,
}

impl Fetcher {
    pub(crate) fn new(environment: Environment) -> Self {
        Self { environment, state: Mutex::default(), webhooks: OnceLock::new() }
    }

    pub(crate) fn inbox(&self, settings: &Settings) -> Result<Option<Arc<dyn Inbox>>, Error> {
        let secret = match (&settings.webhook_secret_file, self.environment.get(SECRET_VARIABLE)) {
            (Some(path), _) => secret_file("webhook_secret_file", path)?,
            (None, Some(secret)) => secret.to_owned(),
            (None, None) => return Ok(None),
        };
        if secret.trim().is_empty() || secret.trim().contains('\n') {
            return Err(Error::Usage("the webhook secret must be one line, and not empty".to_owned()));
        }
        let webhooks = Webhooks::new(secret.trim(), Target::find(settings, &self.environment)?);
        Ok(Some(Arc::<Webhooks>::clone(self.webhooks.get_or_init(|| Arc::new(webhooks)))))
    }

    pub(crate) fn fetch(
        &self,
        settings: &Settings,
        policy: PoolPolicy,
        needs: &Needs,
    ) -> Result<Capture, Error> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let target = Target::find(settings, &self.environment)?;
        let mut crawl = Crawl::new(self.connect(settings, &target, &mut state)?);
        let mut setup = CaptureSetup {
            repos: target.repos.clone(),
            anonymous: crawl.client.is_anonymous(),
            is_enterprise_server: target.is_enterprise_server(),
            policy,
            ..CaptureSetup::default()
        };
        let has_user = needs.any(OF_JOBS) && !setup.anonymous && settings.app.is_none();
        let user = has_user.then(|| crawl.login()).flatten();
        if needs.any(OF_JOBS) || needs.any(OF_RUNNERS) {
            self.find_repos(&mut crawl, &mut setup, settings, needs);
        }
        if needs.any(OF_JOBS) {
            self.read_jobs(&mut crawl, &mut setup, needs);
        }
        if needs.any(OF_RUNNERS) {
            setup.repos.iter().for_each(|repo| crawl.repo_runners(repo));
            for org in &target.orgs {
                crawl.org_runners(org);
                target.enterprise.iter().for_each(|enterprise| crawl.enterprise_runners(enterprise, org));
            }
        }
        // What the answers can do without comes last, for when the quota runs out.
        if needs.any(OF_JOBS) {
            crawl.holds();
            crawl.fork_pull_requests();
        }
        if needs.any(OF_JOBS) && needs.any(OF_RUNNERS) {
            setup.earlier_runs = crawl.earlier_runs(needs.any(&[Topic::Plan]));
        }
        if crawl.client.token_was_rejected() {
            state.app_token = None;
        }
        let mut capture = Capture::new(crate::KIND, target.name().unwrap_or(crate::KIND), crawl.client.now());
        capture.user = user;
        capture.replies.push(setup.reply());
        capture.replies.extend(crawl.replies);
        Ok(capture)
    }

    /// Adds the active repositories of whole organisations.
    fn find_repos(&self, crawl: &mut Crawl, setup: &mut CaptureSetup, settings: &Settings, needs: &Needs) {
        let (target, now) = (crawl.client.target, crawl.client.now());
        let recently = now - SignedDuration::from_hours(24 * i64::from(settings.active_days()));
        let since = match finished_runs(needs) {
            FinishedRuns::None => recently,
            FinishedRuns::Since(since) => since.min(recently),
            FinishedRuns::All => Timestamp::UNIX_EPOCH,
        };
        for org in &target.whole_orgs {
            let mut found = (Vec::new(), 0);
            self.unless_delivered(crawl, org, needs, |crawl| {
                found = crawl.active_repos(org, since);
                found.1 > 0
            });
            let (active, all) = found;
            let delivered = self.webhooks.get().map(|webhooks| webhooks.repos()).unwrap_or_default();
            for repo in active.into_iter().chain(delivered) {
                if !setup.repos.contains(&repo) {
                    setup.repos.push(repo);
                }
            }
            setup.whole_orgs.push(OrgCoverage {
                name: org.clone(),
                repos: all as u64,
                active: setup.repos.iter().filter(|repo| owner(repo) == org).count() as u64,
                active_days: (now.duration_since(since).as_hours() / 24).unsigned_abs(),
            });
        }
    }

    fn read_jobs(&self, crawl: &mut Crawl, setup: &mut CaptureSetup, needs: &Needs) {
        let named = match &needs.work_of {
            WorkOf::Jobs(typed) if needs.any(&[Topic::Work]) => &typed[..],
            _ => &[],
        };
        for repo in &setup.repos {
            let read = |crawl: &mut Crawl| crawl.jobs(repo, finished_runs(needs), named);
            setup.relies_on_webhooks |= self.unless_delivered(crawl, repo, needs, read);
        }
        if let Some(webhooks) = self.webhooks.get() {
            crawl.add_delivered(webhooks.delivered(Instant::now()));
        }
        crawl.client.target.whole_orgs.iter().for_each(|org| crawl.remember_activity(org));
    }

    /// Where webhooks tell all that has changed, `read` gets the last poll's replies again, and this says so. `read`
    /// says whether it got everything.
    fn unless_delivered(
        &self,
        crawl: &mut Crawl,
        scope: &str,
        needs: &Needs,
        read: impl FnOnce(&mut Crawl) -> bool,
    ) -> bool {
        let (webhooks, began) = (self.webhooks.get(), Instant::now());
        let is_recent = match finished_runs(needs) {
            FinishedRuns::None => true,
            FinishedRuns::Since(since) => Timestamp::now().duration_since(since) < RECENT_PAST,
            FinishedRuns::All => false,
        };
        let is_covered = is_recent && webhooks.is_some_and(|webhooks| webhooks.cover(scope, began));
        crawl.client.trusts_cache = is_covered;
        if read(crawl) && !is_covered {
            webhooks.inspect(|webhooks| webhooks.note_poll(scope, began));
        }
        crawl.client.trusts_cache = false;
        is_covered
    }

    fn connect<'a>(
        &self,
        settings: &Settings,
        target: &'a Target,
        state: &mut FetcherState,
    ) -> Result<Client<'a>, Error> {
        let http = client::http(target, settings.timeout())?;
        let (token, identity) = match &settings.app {
            Some(_) if settings.token_file.is_some() => {
                return Err(Error::Usage("set token_file or app, not both".to_owned()));
            }
            Some(app) => {
                let app_token = match state.app_token.take().filter(InstallationToken::outlasts_a_read) {
                    Some(app_token) => app_token,
                    None => InstallationToken::request(app, target, &http)?,
                };
                (
                    Some(Token::new(&state.app_token.insert(app_token).token, "GitHub's reply")?),
                    format!("installation {}", app.installation),
                )
            }
            None => {
                let token = token::find(settings, target, &self.environment)?;
                (token.clone(), token.as_ref().map_or("", Token::expose).to_owned())
            }
        };
        let cache =
            self.open_cache(settings, &format!("{} {identity}", target.api), state).map_err(|cause| {
                Error::Usage(format!("no cache for GitHub's replies ({cause}); check cache_dir"))
            })?;
        Ok(Client::new(target, http, token, cache, settings.timeout()))
    }

    fn open_cache(&self, settings: &Settings, identity: &str, state: &mut FetcherState) -> io::Result<Cache> {
        if let Some(folder) = &settings.cache_dir {
            return Cache::open(folder, identity);
        }
        let usual =
            self.environment.folder("XDG_CACHE_HOME", ".cache").map(|cache| cache.join("qlens/github"));
        if let Some(Ok(cache)) = usual.map(|folder| Cache::open(&folder, identity)) {
            return Ok(cache);
        }
        let scratch = state.scratch.take().map_or_else(TempDir::new, Ok)?;
        Cache::open(state.scratch.insert(scratch).path(), identity)
    }
}

fn finished_runs(needs: &Needs) -> FinishedRuns {
    match needs.since {
        _ if !needs.any(&[Topic::Past]) => FinishedRuns::None,
        Some(since) => FinishedRuns::Since(since),
        None => FinishedRuns::All,
    }
}
