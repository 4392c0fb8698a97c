//! Asking GitHub's REST API.

mod cache;
mod client;
mod crawl;
mod environment;
mod target;
mod token;

use std::io;
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use qlens_model::{Capture, Error, Needs, Token, Topic};
use tempfile::TempDir;

pub(crate) use environment::Environment;

use crate::Settings;
use crate::policy::{CaptureSetup, PoolPolicy};
use crate::read::{OF_JOBS, OF_RUNNERS};
use cache::Cache;
use client::Client;
use crawl::{Crawl, FinishedRuns};
use target::Target;
use token::InstallationToken;

pub(crate) struct Fetcher {
    environment: Environment,
    /// Held for a whole read, because GitHub asks for one request at a time.
    state: Mutex<FetcherState>,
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
        Self { environment, state: Mutex::default() }
    }

    pub(crate) fn fetch(
        &self,
        settings: &Settings,
        policy: PoolPolicy,
        needs: &Needs,
    ) -> Result<Capture, Error> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let target = Target::find(settings, &self.environment)?;
        let mut crawl = Crawl { client: self.connect(settings, &target, &mut state)?, replies: Vec::new() };
        let anonymous = crawl.client.is_anonymous();
        let mut user = None;
        if needs.any(OF_JOBS) {
            let finished = match needs.since {
                _ if !needs.any(&[Topic::Past]) => FinishedRuns::None,
                Some(since) => FinishedRuns::Since(since),
                None => FinishedRuns::All,
            };
            user = if anonymous || settings.app.is_some() { None } else { crawl.login() };
            target.repos.iter().for_each(|repo| crawl.jobs(repo, finished));
        }
        if needs.any(OF_RUNNERS) {
            target.repos.iter().for_each(|repo| crawl.runners(&format!("repos/{repo}")));
            target.orgs.iter().for_each(|org| crawl.runners(&format!("orgs/{org}")));
        }
        if crawl.client.token_was_rejected() {
            state.app_token = None;
        }
        let name = if let [repo] = target.repos.as_slice() { repo } else { crate::KIND };
        let mut capture =
            Capture::new(crate::KIND, name, crawl.client.server_time.unwrap_or_else(Timestamp::now));
        capture.user = user;
        capture
            .replies
            .push(CaptureSetup { repos: target.repos.clone(), anonymous, synthetic: false, policy }.reply());
        capture.replies.extend(crawl.replies);
        Ok(capture)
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
