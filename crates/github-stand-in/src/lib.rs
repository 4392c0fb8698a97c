//! A loopback stand-in for the part of GitHub's REST API that qlens reads.
//!
//! It pages by offset with `Link` headers, caps filtered listings of runs at 1,000, answers
//! `If-None-Match` with ETags that differ by token, keeps a rate limit, and can be told to fail.
//!
//! ```
//! use github_stand_in::{Job, Run, Runner, StandIn};
//!
//! let api = StandIn::start();
//! api.add_runner("acme/ml", Runner::new("gpu-1", &["h100"]).busy());
//! api.add_run(
//!     Run::new("acme/ml")
//!         .job(Job::new("train", &["h100"], api.ago(600)).running("gpu-1", api.ago(500)))
//!         .job(Job::new("eval", &["h100"], api.ago(600))),
//! );
//! assert!(api.url().starts_with("http://127.0.0.1:"));
//! ```

mod bodies;
mod objects;
mod routes;
mod server;
mod webhooks;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::{SignedDuration, Timestamp};
use wiremock::{Mock, MockServer, Request, matchers};

pub use objects::{Group, Job, Run, Runner};
pub use server::{Fault, Served};
pub use webhooks::Event;

use server::ApiState;

/// The token that the stand-in accepts. Any other gets 401.
pub const TOKEN: &str = "stand-in-token";
/// The token that it gives to an App, and accepts as well.
pub const APP_TOKEN: &str = "stand-in-installation-token";
/// The enterprise that every organisation is in.
pub const ENTERPRISE: &str = "globex";
/// The user of [`TOKEN`], and the actor of a run that names none.
const LOGIN: &str = "octo";

/// A running server. Every repository exists and is public until a [`Fault`] says otherwise.
pub struct StandIn {
    server: MockServer,
    state: Arc<Mutex<ApiState>>,
}

impl StandIn {
    /// Starts with its clock stopped at the present second.
    pub fn start() -> Self {
        Self::start_at(Timestamp::from_second(Timestamp::now().as_second()).expect("the present is a time"))
    }

    /// Starts with its clock, which the `Date` header shows, stopped at `now`.
    pub fn start_at(now: Timestamp) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
        let server = runtime.block_on(MockServer::builder().disable_request_recording().start());
        let state = Arc::new(Mutex::new(ApiState::new(server.uri(), now)));
        let shared = Arc::clone(&state);
        let respond = move |request: &Request| lock(&shared).respond(request);
        runtime.block_on(Mock::given(matchers::any()).respond_with(respond).mount(&server));
        Self { server, state }
    }

    /// The API's URL. It also answers under `/api/v3`, as an Enterprise Server does.
    pub fn url(&self) -> String {
        self.server.uri()
    }

    /// This many seconds before the stand-in's present.
    pub fn ago(&self, seconds: i64) -> Timestamp {
        lock(&self.state).now - SignedDuration::from_secs(seconds)
    }

    /// Moves the stopped clock.
    pub fn set_now(&self, now: Timestamp) {
        lock(&self.state).now = now;
    }

    /// Gives the run's id. Its jobs have the ids `1000 * id`, `1000 * id + 1` and so on.
    pub fn add_run(&self, run: Run) -> u64 {
        lock(&self.state).add_run(run)
    }

    pub fn replace_run(&self, id: u64, run: Run) {
        lock(&self.state).runs.insert(id, run);
    }

    /// Registers a runner with `owner/name`, an organisation or [`ENTERPRISE`].
    pub fn add_runner(&self, scope: &str, runner: Runner) {
        lock(&self.state).runners.push((scope.to_owned(), runner));
    }

    pub fn add_group(&self, org: &str, group: Group) {
        lock(&self.state).groups.push((org.to_owned(), group));
    }

    /// Adds a kind of larger runner that GitHub hosts.
    pub fn add_hosted_runner(&self, org: &str, name: &str) {
        lock(&self.state).hosted_runners.push((org.to_owned(), name.to_owned()));
    }

    /// Only a repository that was pushed to is in its organisation's list.
    pub fn push(&self, repo: &str, at: Timestamp) {
        lock(&self.state).pushes.insert(repo.to_owned(), at);
    }

    /// The events that tell of a run and of each of its jobs, as they are now.
    pub fn events(&self, run: u64) -> Vec<Event> {
        lock(&self.state).events(run)
    }

    pub fn add_fault(&self, fault: Fault) {
        lock(&self.state).faults.push(fault);
    }

    /// Sets how many more requests the hourly limit allows. A 304 costs none.
    pub fn set_quota(&self, remaining: u64) {
        lock(&self.state).quota = remaining;
    }

    /// The requests since this was last called.
    pub fn take_requests(&self) -> Vec<Served> {
        std::mem::take(&mut lock(&self.state).served)
    }
}

fn lock(state: &Mutex<ApiState>) -> MutexGuard<'_, ApiState> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
