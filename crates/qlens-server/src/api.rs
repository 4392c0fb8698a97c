//! The routes.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, RawQuery};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use jiff::Timestamp;
use qlens_export::Metrics;
use qlens_model::{Body, Cells, Classes, Error, Needs, Topic, words};
use qlens_report::questions::{self, Question};
use qlens_report::{Answer, Reading};

use tokio::sync::Semaphore;

use crate::cache::{CacheState, ReadingCache};
use crate::reply::JsonReply;
use crate::wire::{About, ApiQuery, Paging, Sent};
use crate::{Recall, ServerClient, ShapeReader, Unanswered, joining, openapi, page};

const LARGEST_BODY: usize = 256 << 10;
const ANSWER_TIME: Duration = Duration::from_secs(20);
/// Answers that are worked out at once. Those that are already kept wait for none.
const WORKERS: usize = 8;
/// Servers that name each other would otherwise pass a question round for ever.
const MOST_HOPS: usize = 3;

pub(crate) struct Api {
    cache: Arc<ReadingCache>,
    others: Vec<ServerClient>,
    classes: Classes,
    read_shape: ShapeReader,
    recall: Recall,
    workers: Arc<Semaphore>,
}

type Shared = axum::extract::State<Arc<Api>>;

impl Api {
    pub(crate) fn new(
        cache: Arc<ReadingCache>,
        others: Vec<ServerClient>,
        classes: Classes,
        read_shape: ShapeReader,
        recall: Recall,
    ) -> Self {
        Self { cache, others, classes, read_shape, recall, workers: Arc::new(Semaphore::new(WORKERS)) }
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
            route(&questions::PRIORITY),
            route(&questions::SHARES),
            route(&questions::WAITS),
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
            .route("/metrics", get(metrics))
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
        question: &'static Question<A>,
        query: String,
        document: String,
    ) -> JsonReply {
        let state = self.cache.state();
        // Another server's answer changes with its polls, not with ours.
        let is_kept = self.others.is_empty() && document.is_empty();
        let place = if is_kept { state.kept(&format!("{}?{query}", question.name)) } else { Arc::default() };
        if let Some(reply) = place.get() {
            return reply.clone();
        }
        let work = async {
            let permit = Arc::clone(&self.workers).acquire_owned().await.ok()?;
            let answer = move || {
                let _held_until_done = permit;
                place
                    .get_or_init(|| {
                        self.answer(question, &state, &query, &document).unwrap_or_else(|refusal| refusal)
                    })
                    .clone()
            };
            tokio::task::spawn_blocking(answer).await.ok()
        };
        match tokio::time::timeout(ANSWER_TIME, work).await {
            Ok(Some(reply)) => reply,
            Ok(None) => JsonReply::refusal(
                StatusCode::INTERNAL_SERVER_ERROR,
                "qlens itself failed on this question; please report it",
            ),
            Err(_) => {
                JsonReply::refusal(StatusCode::SERVICE_UNAVAILABLE, "the server is too busy; try again")
            }
        }
    }

    fn answer<A: Answer>(
        &self,
        question: &Question<A>,
        state: &CacheState,
        query: &str,
        document: &str,
    ) -> Result<JsonReply, JsonReply> {
        let bad_request = |error: Error| JsonReply::refusal(StatusCode::BAD_REQUEST, error);
        let body = if document.is_empty() { Ok(Default::default()) } else { (self.read_shape)(document) };
        let mut query = body.and_then(|body| ApiQuery::parse(query, body)).map_err(bad_request)?;
        query.terms.classes = self.classes.clone();
        // A cluster tells its own name, so until each has answered, none can be ruled out.
        let is_unread = state.health.iter().any(|health| health.poll_duration.is_none());
        let status = if is_unread { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::BAD_REQUEST };
        let mut readings =
            self.picked(state, &query.sources).map_err(|error| JsonReply::refusal(status, error))?;
        if question.topics.contains(&Topic::Past) {
            (self.recall)(
                &mut readings,
                &Needs::of(question.topics)
                    .since(query.terms.since.instant(Timestamp::now(), &query.terms.zone())),
            );
        }
        let others = if query.hops < MOST_HOPS { &self.others[..] } else { &[] };
        let mut answer = joining::join(question, &query, &readings, others).map_err(
            |Unanswered { error, may_pass }| match error {
                Error::Usage(_) => bad_request(error),
                _ => JsonReply::refusal(
                    if may_pass { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::NOT_FOUND },
                    error,
                ),
            },
        )?;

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
        Ok(JsonReply::json(StatusCode::OK, &Sent { page, cells, answer }))
    }

    /// The others stay in the background, since they may be a second queue.
    fn picked(&self, state: &CacheState, names: &[String]) -> Result<Vec<Reading>, Error> {
        // A link names one source, even if that is also the name of a kind.
        let is_name = |name: &String| state.readings.iter().any(|reading| reading.name == *name);
        let goes_by = |reading: &Reading, name: &String| {
            reading.name == *name || (reading.kind == *name && !is_name(name))
        };
        let is_elsewhere = |name: &String| {
            self.others.iter().any(|other| other.own_sources(std::slice::from_ref(name)).is_some())
        };
        if let Some(unknown) = names
            .iter()
            .find(|name| !is_elsewhere(name) && !state.readings.iter().any(|reading| goes_by(reading, name)))
        {
            let known: Vec<&String> = state.readings.iter().map(|reading| &reading.name).collect();
            return Err(Error::Usage(format!(
                "no source is named {unknown:?}; there is {}",
                words::list(&known, 12)
            )));
        }
        let mut readings = state.readings.clone();
        for reading in readings.iter_mut().filter(|_| !names.is_empty()) {
            reading.is_background = !names.iter().any(|name| goes_by(reading, name));
        }
        Ok(readings)
    }
}

/// POST is GET with a manifest or a script for a body. It changes nothing.
fn route<A: Answer>(question: &'static Question<A>) -> Router<Arc<Api>> {
    let handler = async move |api: Shared, RawQuery(query): RawQuery, body: Result<Bytes, BytesRejection>| {
        let too_large = |refused: BytesRejection| {
            let limit = LARGEST_BODY >> 10;
            JsonReply::refusal(
                refused.status(),
                format!("the body is cut short, or past the limit of {limit} KiB"),
            )
        };
        let document = Body::from(&body.map_err(too_large)?[..]).text_within(1 << 20);
        let document = document.map_err(|cause| JsonReply::refusal(StatusCode::BAD_REQUEST, cause))?;
        Ok::<_, JsonReply>(api.0.reply(question, query.unwrap_or_default(), document).await)
    };
    let methods =
        if question.name == questions::FIT.name { get(handler).post(handler) } else { get(handler) };
    Router::new().route(&format!("/api/v1/{}", question.name), methods)
}

async fn about(api: Shared) -> JsonReply {
    let state = api.cache.state();
    let sources = api.cache.schedules(&state);
    JsonReply::json(StatusCode::OK, &About { version: env!("CARGO_PKG_VERSION"), sources })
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
