//! One GET at a time, as GitHub asks: conditional, within its rate limits, and to one host only.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use qlens_http::RequestLog;
use qlens_model::{Body, Error, Reply, Token};
use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue, IF_NONE_MATCH};
use reqwest::redirect::Policy;
use serde::{Deserialize, Serialize};
use url::Url;

use super::cache::Cache;
use super::target::Target;
use crate::read::{Exchange, FailedRequest, NO_REPLY, refusal_message};

const KEPT_HEADERS: [&str; 6] =
    ["date", "etag", "link", "retry-after", "x-ratelimit-remaining", "x-ratelimit-reset"];
const MOST_REDIRECTS: usize = 5;
/// Past this many server errors in a row, more requests would only add to an outage.
const MOST_SERVER_ERRORS: u32 = 9;
/// What an answer can do without is not asked for once the hourly quota is down to this.
const RESERVE: i64 = 200;
const BACKOFF_KEY: &str = "backoff";

pub(super) struct Http {
    client: reqwest::blocking::Client,
    timeout: Duration,
}

impl Http {
    /// A timeout on the client would begin anew with each part of a body; a request's is for the whole.
    pub(super) fn request(&self, method: Method, url: &str) -> RequestBuilder {
        self.client.request(method, url).timeout(self.timeout)
    }
}

pub(super) fn http(target: &Target, timeout: Duration) -> Result<Http, Error> {
    let origin = target.api.origin();
    let mut headers = HeaderMap::new();
    headers.insert(ACCEPT, HeaderValue::from_static("application/vnd.github+json"));
    headers.insert("x-github-api-version", HeaderValue::from_static("2022-11-28"));
    let builder = qlens_http::confine(reqwest::blocking::Client::builder(), &target.api)
        .default_headers(headers)
        .redirect(Policy::custom(move |attempt| {
            let allowed = attempt.url().origin() == origin && attempt.previous().len() <= MOST_REDIRECTS;
            if allowed { attempt.follow() } else { attempt.stop() }
        }));
    let client = builder.build().map_err(|cause| Error::Unavailable(describe(target, &cause)))?;
    Ok(Http { client, timeout })
}

/// A failure to get any reply, by its deepest cause.
pub(super) fn describe(target: &Target, error: &dyn std::error::Error) -> String {
    let cause = qlens_http::root_cause(error);
    format!("no reply from {} ({cause}). Check the network, the API URL and timeout_s", target.url(""))
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Response {
    pub status: i32,
    pub headers: BTreeMap<String, String>,
    pub body: String,
    /// The version of a finished run that this was read for. While that holds, it cannot change.
    settled: Option<String>,
}

impl Response {
    pub(super) fn none(message: &str) -> Self {
        Self::refusal(NO_REPLY, message)
    }

    pub(super) fn refusal(status: i32, message: &str) -> Self {
        Self { status, body: serde_json::json!({ "message": message }).to_string(), ..Self::default() }
    }

    pub(super) fn is_ok(&self) -> bool {
        self.status == 200
    }

    pub(super) fn next_page(&self) -> Option<&str> {
        let link = self.headers.get("link")?.split('<').find(|link| link.contains("rel=\"next\""))?;
        Some(link.split_once('>')?.0)
    }

    pub(super) fn into_reply(self, file: String, path: String) -> Reply {
        let status = (!self.is_ok()).then_some(self.status);
        Reply { status, headers: self.headers, ..Reply::to_get(file, path, self.body) }
    }

    fn exchange(&self) -> Exchange {
        Exchange { path: None, status: Some(self.status), headers: self.headers.clone() }
    }

    fn rate_limit(&self) -> Option<FailedRequest> {
        let reply = matches!(self.status, 403 | 429)
            .then(|| self.clone().into_reply(String::new(), String::new()))?;
        Some(FailedRequest::new(self.exchange(), refusal_message(&reply)))
            .filter(FailedRequest::is_rate_limit)
    }
}

/// A rate limit that was met. It binds later reads too, since carrying on risks a ban.
#[derive(Default, Serialize, Deserialize)]
struct Backoff {
    until: Timestamp,
    strikes: u32,
    refusal: Response,
}

pub(super) struct Client<'a> {
    pub target: &'a Target,
    pub cache: Cache,
    /// The server's clock at its last reply, by which its timestamps are to be judged.
    pub server_time: Option<Timestamp>,
    /// While this is set, a kept reply is taken as it is, since webhooks tell what has changed.
    pub trusts_cache: bool,
    /// Of the hourly quota.
    remaining: Option<i64>,
    http: Http,
    token: Option<Token>,
    /// How much longer this read may sleep for rate limits.
    patience: Duration,
    backoff: Backoff,
    server_errors: u32,
    /// The failure after which nothing more is sent. It answers every later request.
    halt: Option<Response>,
}

impl<'a> Client<'a> {
    pub(super) fn new(
        target: &'a Target,
        http: Http,
        token: Option<Token>,
        cache: Cache,
        patience: Duration,
    ) -> Self {
        let backoff = cache.get(BACKOFF_KEY).unwrap_or_default();
        Self {
            target,
            cache,
            http,
            token,
            patience,
            backoff,
            server_time: None,
            trusts_cache: false,
            remaining: None,
            server_errors: 0,
            halt: None,
        }
    }

    pub(super) fn is_anonymous(&self) -> bool {
        self.token.is_none()
    }

    pub(super) fn is_halted(&self) -> bool {
        self.halt.is_some()
    }

    pub(super) fn has_quota_to_spare(&self) -> bool {
        !self.is_halted() && self.remaining.is_none_or(|remaining| remaining > RESERVE)
    }

    /// By the server's clock, once it has answered.
    pub(super) fn now(&self) -> Timestamp {
        self.server_time.unwrap_or_else(Timestamp::now)
    }

    /// Ends the read: this answers every later request.
    pub(super) fn give_up(&mut self, message: &str) {
        self.halt.get_or_insert(Response::none(message));
    }

    pub(super) fn token_was_rejected(&self) -> bool {
        self.halt.as_ref().is_some_and(|answer| answer.status == 401)
    }

    /// A 304 comes back as the 200 that it confirms. With `settled`, a reply kept for the same
    /// value is not asked for again.
    pub(super) fn get(&mut self, url: &str, settled: Option<&str>) -> Response {
        if !Url::parse(url).is_ok_and(|url| url.origin() == self.target.api.origin()) {
            return Response::none("the next page is on another host, to which qlens sends nothing");
        }
        let kept = match self.cache.get::<Response>(url) {
            Some(kept) if self.trusts_cache || (settled.is_some() && kept.settled.as_deref() == settled) => {
                return kept;
            }
            kept => kept,
        };
        let answer = self.send_within_limits(url, kept.as_ref().and_then(|kept| kept.headers.get("etag")));
        let (mut answer, changed) = match kept {
            Some(mut kept) if answer.status == 304 => {
                kept.headers.extend(answer.headers);
                (kept, settled.is_some())
            }
            _ => (answer, true),
        };
        if changed && answer.is_ok() {
            answer.settled = settled.map(str::to_owned);
            self.cache.put(url, &answer);
        }
        answer
    }

    fn send_within_limits(&mut self, url: &str, etag: Option<&String>) -> Response {
        loop {
            self.sit_out_backoff();
            if let Some(halt) = &self.halt {
                return halt.clone();
            }
            let answer =
                self.send(url, etag).unwrap_or_else(|cause| Response::none(&describe(self.target, &*cause)));
            self.server_time = answer.exchange().date().or(self.server_time);
            self.remaining = answer.exchange().number("x-ratelimit-remaining").or(self.remaining);
            if let Some(limit) = answer.rate_limit() {
                self.back_off(&limit, answer);
                continue;
            }
            self.server_errors = if answer.status >= 500 { self.server_errors + 1 } else { 0 };
            if answer.status == NO_REPLY || answer.status == 401 || self.server_errors >= MOST_SERVER_ERRORS {
                self.halt = Some(answer.clone());
            } else if self.backoff.strikes > 0 {
                self.backoff = Backoff::default();
                self.cache.put(BACKOFF_KEY, &self.backoff);
            }
            return answer;
        }
    }

    fn sit_out_backoff(&mut self) {
        let Ok(wait) = Duration::try_from(self.backoff.until.duration_since(Timestamp::now())) else {
            return;
        };
        if let Some(left) = self.patience.checked_sub(wait) {
            self.patience = left;
            std::thread::sleep(wait);
        } else {
            let mut refusal = self.backoff.refusal.clone();
            if refusal.exchange().number("x-ratelimit-remaining") != Some(0) {
                refusal.headers.insert("retry-after".to_owned(), (wait.as_secs() + 1).to_string());
            }
            self.halt.get_or_insert(refusal);
        }
    }

    fn back_off(&mut self, limit: &FailedRequest, refusal: Response) {
        let server_time = self.now();
        let until_reset = limit.quota_reset().map(|reset| reset.duration_since(server_time).as_secs() + 1);
        let doubling = 60 << self.backoff.strikes.min(6);
        let seconds = limit.exchange.number("retry-after").or(until_reset).unwrap_or(doubling);
        // The quota is hourly, so a longer wait can only come from a wrong clock.
        let until = Timestamp::now() + SignedDuration::from_secs(seconds.clamp(1, 3660));
        self.backoff = Backoff { until, strikes: self.backoff.strikes.saturating_add(1), refusal };
        self.cache.put(BACKOFF_KEY, &self.backoff);
    }

    fn send(&self, url: &str, etag: Option<&String>) -> Result<Response, Box<dyn std::error::Error>> {
        let mut request = self.http.request(Method::GET, url);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose());
        }
        if let Some(etag) = etag {
            request = request.header(IF_NONE_MATCH, etag);
        }
        let mut log = RequestLog::http("GET", url);
        let response = request.send()?;
        let header =
            |name: &str| Some((name.to_owned(), response.headers().get(name)?.to_str().ok()?.to_owned()));
        let headers = KEPT_HEADERS.into_iter().filter_map(header).collect();
        let status = response.status().as_u16().into();
        log.status(status);
        let mut answer = Response { status, headers, body: Body::read(response)?.text()?, settled: None };
        log.size(answer.body.len());
        if let Some(token) = &self.token {
            let is_ok = answer.is_ok();
            answer.body = token.hidden_in(answer.body, is_ok);
            answer
                .headers
                .values_mut()
                .for_each(|value| *value = token.hidden_in(std::mem::take(value), true));
        }
        Ok(answer)
    }
}
