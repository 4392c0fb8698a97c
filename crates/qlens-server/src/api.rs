//! The routes.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, RawQuery};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use jiff::Timestamp;
use qlens_export::Metrics;
use qlens_model::{Body, Cells, Classes, Error, Topic};
use qlens_report::questions::{self, Question};
use qlens_report::{Answer, Reading, Selection, SimulationControl};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use crate::cache::{CacheState, ReadingCache};
use crate::callers::Caller;
use crate::client::AskError;
use crate::outbox::Outbox;
use crate::peer::Peer;
use crate::reply::JsonReply;
use crate::wire::{About, ApiQuery, DEFAULT_LIMIT, Paging, Refusal, Sent};
use crate::wording::Gap;
use crate::{Recall, ServerClient, ShapeReader, Unanswered, joining, openapi, page};

pub(crate) const METRICS: &str = "/metrics";
const LARGEST_BODY: usize = 256 << 10;
const ANSWER_TIME: Duration = Duration::from_secs(20);
/// The questions that have a row for each job or node, and so wait for room in the outbox.
const LONG_ANSWERS: [&str; 4] =
    [questions::QUEUE.name, questions::RUNNING.name, questions::PRIORITY.name, questions::NODES.name];
/// A simulation gives up in time to say so.
const SIMULATION_TIME: Duration = Duration::from_secs(18);
/// Servers that name each other would otherwise pass a question round for ever.
const MOST_HOPS: usize = 3;

pub(crate) struct Api {
    cache: Arc<ReadingCache>,
    peers: Vec<Arc<Peer>>,
    /// Their answers are not only for the operator.
    shares_peers: bool,
    classes: Classes,
    read_shape: ShapeReader,
    recall: Recall,
    /// For reading requests, which can hold a pattern or a manifest.
    parsers: Workers,
    /// The one for simulations and changed sites, which take long.
    simulator: Workers,
    outbox: Arc<Outbox>,
}

/// Bounds how much of one kind of work is done at once.
struct Workers(Semaphore);

impl Workers {
    fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self(Semaphore::new((cores / 2).clamp(2, 8)))
    }

    /// Waits for a worker until `deadline`, and then for `ready`. Work that has begun is finished.
    async fn run<T: Send + 'static>(
        &self,
        deadline: Instant,
        ready: impl Future<Output = ()>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JsonReply> {
        let _worker = timeout_at(deadline, self.0.acquire()).await.map_err(|_| too_busy())?;
        ready.await;
        tokio::task::spawn_blocking(work).await.map_err(|_| own_fault())
    }
}

/// Each question has workers of its own, so a cheap one never waits behind a slow one.
struct Route<A: 'static> {
    question: &'static Question<A>,
    for_pages: Workers,
    /// For more rows than a page has by default.
    for_listings: Workers,
}

/// What each peer that was asked has said.
type Served<A> = Vec<(Arc<Peer>, Result<A, AskError>)>;

fn too_busy() -> JsonReply {
    JsonReply::refusal(StatusCode::SERVICE_UNAVAILABLE, "the server is too busy; try again")
}

fn own_fault() -> JsonReply {
    JsonReply::refusal(
        StatusCode::INTERNAL_SERVER_ERROR,
        "qlens itself failed on this question; please report it",
    )
}

type Shared = axum::extract::State<Arc<Api>>;

impl Api {
    pub(crate) fn new(
        cache: Arc<ReadingCache>,
        others: Vec<ServerClient>,
        shares_peers: bool,
        classes: Classes,
        read_shape: ShapeReader,
        recall: Recall,
    ) -> Self {
        let peers = others.into_iter().map(Peer::new).collect();
        Self {
            cache,
            peers,
            shares_peers,
            classes,
            read_shape,
            recall,
            parsers: Workers::new(),
            simulator: Workers(Semaphore::new(1)),
            outbox: Arc::default(),
        }
    }

    pub(crate) fn router(self: Arc<Self>) -> Router {
        let description = JsonReply::json(StatusCode::OK, &openapi::document());
        let routes = [
            route(&questions::OVERVIEW),
            route(&questions::STATUS),
            route(&questions::QUEUE),
            route(&questions::RUNNING),
            route(&questions::NODES),
            route(&questions::SHAPES),
            route(&questions::FIT),
            route(&questions::WHY),
            route(&questions::WORK),
            route(&questions::RUNS),
            route(&questions::PROGRESS),
            route(&questions::LIMITS),
            route(&questions::PRIORITY),
            route(&questions::SHARES),
            route(&questions::WAITS),
            route(&questions::USAGE),
            route(&questions::SIMULATE),
            route(&questions::TRENDS),
            route(&questions::SHARE_TRENDS),
        ];
        routes
            .into_iter()
            .fold(page::router(), Router::merge)
            .route("/api/v1/about", get(about))
            .route("/api/v1/openapi.json", get(async move || description))
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route(METRICS, get(metrics))
            .fallback(async || {
                JsonReply::refusal(StatusCode::NOT_FOUND, "no such route; /api/v1/openapi.json lists them")
            })
            .method_not_allowed_fallback(async || {
                JsonReply::refusal(StatusCode::METHOD_NOT_ALLOWED, "use GET")
            })
            .layer(DefaultBodyLimit::max(LARGEST_BODY))
            .with_state(self)
    }

    async fn reply<A: Answer>(
        self: Arc<Self>,
        route: Arc<Route<A>>,
        caller: Caller,
        query: String,
        document: String,
    ) -> JsonReply {
        let state = self.cache.state();
        // A reply that says a peer has timed out holds only while that lasts.
        let timed_out: Vec<_> = self.peers.iter().map(|peer| peer.timed_out()).collect();
        let request = format!("{timed_out:?} {caller:?} {}?{query}", route.question.name);
        let place = if document.is_empty() { state.kept(&request) } else { Arc::default() };
        if let Some(reply) = place.get() {
            return reply.clone();
        }
        let deadline = Instant::now() + ANSWER_TIME;
        let work = async move {
            let mut query = self.parse(query, document, deadline).await?;
            query.asked_by(&caller);
            if !self.shares_peers && !matches!(caller, Caller::Operator) {
                query.hops = MOST_HOPS;
            }
            let is_slow = !query.terms.changes.is_empty() || route.question.name == questions::SIMULATE.name;
            if is_slow && !route.question.takes_changes() {
                return Err(JsonReply::refusal(
                    StatusCode::BAD_REQUEST,
                    "this question takes no change to the site",
                ));
            }
            query.terms.control = bounded(deadline - (ANSWER_TIME - SIMULATION_TIME));
            let (served, is_lasting) = self.ask_peers(route.question, &query, timed_out).await?;
            let is_listing = query.limit > DEFAULT_LIMIT;
            let workers = match (is_slow, is_listing) {
                (true, _) => &self.simulator,
                (false, true) => &route.for_listings,
                (false, false) => &route.for_pages,
            };
            let room = async {
                if is_listing && LONG_ANSWERS.contains(&route.question.name) {
                    self.outbox.wait_for_room().await;
                }
            };
            let (api, question, read) = (Arc::clone(&self), route.question, Arc::clone(&state));
            let answer = move || {
                api.answer(question, &read, &caller, &query, served).unwrap_or_else(|refusal| refusal)
            };
            let reply = workers.run(deadline, room, answer).await?;
            state.trim();
            // A peer's answer changes with its own polls, and a refusal can tell the read's age.
            if !is_lasting || reply.status != StatusCode::OK {
                state.forget(&request);
            }
            Ok::<_, JsonReply>(reply)
        };
        // As a task, it outlives an asker who leaves while others wait for the same answer.
        let shared = tokio::spawn(async move { place.get_or_try_init(|| work).await.cloned() });
        match timeout_at(deadline, shared).await {
            Ok(Ok(Ok(reply) | Err(reply))) => reply,
            Ok(Err(_)) => own_fault(),
            Err(_) => too_busy(),
        }
    }

    async fn parse(
        self: &Arc<Self>,
        query: String,
        document: String,
        deadline: Instant,
    ) -> Result<ApiQuery, JsonReply> {
        let api = Arc::clone(self);
        let parse = move || {
            let body = if document.is_empty() { Default::default() } else { (api.read_shape)(&document)? };
            let mut query = ApiQuery::parse(&query, body)?;
            query.terms.classes = api.classes.clone();
            Ok(query)
        };
        let parsed = self.parsers.run(deadline, async {}, parse).await?;
        parsed.map_err(|error: Error| JsonReply::refusal(StatusCode::BAD_REQUEST, error))
    }

    /// Also tells whether none had to be asked.
    async fn ask_peers<A: Answer>(
        &self,
        question: &Question<A>,
        query: &ApiQuery,
        timed_out: Vec<Option<Error>>,
    ) -> Result<(Served<A>, bool), JsonReply> {
        let mut asked = Vec::new();
        for (peer, timed_out) in self.peers.iter().zip(timed_out).filter(|_| query.hops < MOST_HOPS) {
            let Some(query) = peer.client.own_query(query) else { continue };
            let ask = || tokio::spawn(Arc::clone(peer).ask::<A>(question.name, query));
            asked.push((Arc::clone(peer), timed_out.map_or_else(|| Ok(ask()), Err)));
        }
        let (mut served, is_lasting) = (Vec::new(), asked.iter().all(|(_, task)| task.is_err()));
        for (peer, task) in asked {
            let outcome = match task {
                Ok(task) => task.await.map_err(|_| own_fault())?,
                Err(error) => Err(AskError::Failed(error)),
            };
            served.push((peer, outcome));
        }
        Ok((served, is_lasting))
    }

    fn answer<A: Answer>(
        &self,
        question: &Question<A>,
        state: &CacheState,
        caller: &Caller,
        query: &ApiQuery,
        served: Served<A>,
    ) -> Result<JsonReply, JsonReply> {
        let mut readings = self.picked(state, caller, &query.sources)?;
        if question.topics.contains(&Topic::Past) {
            let needs = question.needs(&query.terms, Timestamp::now());
            // A confined reading has the part of the history that it may show.
            for reading in readings.iter_mut().filter(|reading| !reading.is_confined()) {
                (self.recall)(std::slice::from_mut(reading), &needs);
            }
        }
        let (peers, outcomes): (Vec<_>, Vec<_>) = served.into_iter().unzip();
        let served = peers.iter().map(|peer| &peer.client).zip(outcomes);
        let mut answer = joining::join(question, &query.terms, &readings, served).map_err(|unanswered| {
            let asked = readings.iter().zip(&state.polling).filter(|(reading, _)| !reading.is_background);
            let own_age = asked.filter_map(|(_, polling)| polling.read_age()).max();
            refusal(unanswered, own_age.filter(|_| query.terms.job.is_some()))
        })?;

        if !query.search.is_empty() {
            answer.report_mut().search(&query.search);
        }
        if query.is_by_start {
            answer.report_mut().sort_by_start();
        }
        let rows = &mut answer.report_mut().rows;
        let (total, end) = (rows.len(), query.offset.saturating_add(query.limit));
        rows.truncate(end);
        rows.drain(..query.offset.min(total));
        let page = Paging { offset: query.offset, total, next_offset: (end < total).then_some(end) };
        let cells = answer
            .details()
            .into_iter()
            .filter(|_| query.with_cells)
            .map(|details| details.swap_cells(Cells::default()))
            .collect();
        let sent = Sent { page, cells, answer };
        if query.fields.is_empty() {
            return Ok(JsonReply::json(StatusCode::OK, &sent));
        }
        let (mut sent, selection) =
            (serde_json::json!(sent), Selection { fields: query.fields.clone(), limit: None });
        selection.apply(&mut sent).map_err(|error| JsonReply::refusal(StatusCode::BAD_REQUEST, error))?;
        Ok(JsonReply::json(StatusCode::OK, &sent))
    }

    /// The others stay in the background, since they may be a second queue.
    fn picked(
        &self,
        state: &CacheState,
        caller: &Caller,
        names: &[String],
    ) -> Result<Vec<Reading>, JsonReply> {
        let known = Vec::from_iter(state.readings.iter().map(|reading| reading.name.as_str()));
        let goes_by = |reading: &Reading, name: &String| {
            qlens_report::goes_by(name, (Some(&reading.name), &reading.kind), known.iter().copied())
        };
        let is_elsewhere = |name: &String| {
            self.peers.iter().any(|peer| peer.client.own_sources(std::slice::from_ref(name)).is_some())
        };
        if let Some(unknown) = names
            .iter()
            .find(|name| !is_elsewhere(name) && !state.readings.iter().any(|reading| goes_by(reading, name)))
        {
            // A cluster tells its own name, so until it has answered, it cannot be ruled out.
            for (reading, polling) in state.readings.iter().zip(&state.polling) {
                if let (Err(cause), false) = (&reading.outcome, polling.is_named) {
                    let gap = Gap::NameUnknown { name: unknown, kind: &reading.kind, cause };
                    return Err(JsonReply::refusal(StatusCode::SERVICE_UNAVAILABLE, gap));
                }
            }
            return Err(JsonReply::refusal(
                StatusCode::BAD_REQUEST,
                qlens_report::no_such_source(unknown, &known),
            ));
        }
        let mut readings = state.readings_for(caller);
        for reading in readings.iter_mut().filter(|_| !names.is_empty()) {
            reading.is_background = !names.iter().any(|name| goes_by(reading, name));
        }
        Ok(readings)
    }
}

/// One core, until the deadline.
fn bounded(deadline: Instant) -> SimulationControl {
    let observer = move |_| match Instant::now() < deadline {
        true => Ok(()),
        false => Err(Error::Usage(Gap::SimulationTooLong.to_string())),
    };
    SimulationControl { threads: Some(1), observer: Some(Arc::new(observer)) }
}

/// `own_age` is that of this server's reads, where a job was looked for in them.
fn refusal(Unanswered { error, may_pass, read_age }: Unanswered, own_age: Option<Duration>) -> JsonReply {
    match error {
        Error::Usage(_) => JsonReply::refusal(StatusCode::BAD_REQUEST, error),
        _ if may_pass => JsonReply::refusal(StatusCode::SERVICE_UNAVAILABLE, error),
        _ => {
            let code = error.code();
            let error = match own_age.and_then(|age| age.try_into().ok()) {
                Some(age) => {
                    format!("{}. {}", error.to_string().trim_end_matches('.'), Gap::NewerJobs { age })
                }
                None => error.to_string(),
            };
            let read_age_s = own_age.max(read_age).map(|age| age.as_secs_f64());
            JsonReply::json(StatusCode::NOT_FOUND, &Refusal { error, code, read_age_s })
        }
    }
}

/// POST is GET with a manifest or a script for a body. It changes nothing.
fn route<A: Answer>(question: &'static Question<A>) -> Router<Arc<Api>> {
    let route = Arc::new(Route { question, for_pages: Workers::new(), for_listings: Workers::new() });
    let handler = async move |api: Shared,
                              Extension(caller),
                              RawQuery(query): RawQuery,
                              body: Result<Bytes, BytesRejection>| {
        let too_large = |refused: BytesRejection| {
            let limit = LARGEST_BODY >> 10;
            JsonReply::refusal(
                refused.status(),
                format!("the body is cut short, or past the limit of {limit} KiB"),
            )
        };
        let document = Body::from(&body.map_err(too_large)?[..]).text_within(1 << 20);
        let document = document.map_err(|cause| JsonReply::refusal(StatusCode::BAD_REQUEST, cause))?;
        let reply = Arc::clone(&api).reply(route, caller, query.unwrap_or_default(), document).await;
        Ok::<_, JsonReply>(api.outbox.send(reply))
    };
    let methods =
        if question.name == questions::FIT.name { get(handler.clone()).post(handler) } else { get(handler) };
    Router::new().route(&format!("/api/v1/{}", question.name), methods)
}

async fn about(api: Shared, Extension(caller): Extension<Caller>) -> JsonReply {
    let state = api.cache.state();
    let you = if let Caller::Known { kind, person } = &caller { Some((*kind, &*person.name)) } else { None };
    let (sources, you) = (state.schedules(&caller), you.into_iter().collect());
    JsonReply::json(StatusCode::OK, &About { version: env!("CARGO_PKG_VERSION"), sources, you })
}

async fn readiness(api: Shared) -> (StatusCode, &'static str) {
    if api.cache.state().is_ready() {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "no source has been read yet\n")
    }
}

async fn metrics(api: Shared) -> Response {
    match tokio::task::spawn_blocking(move || api.cache.metrics()).await {
        Ok(text) => ([(CONTENT_TYPE, Metrics::CONTENT_TYPE)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
