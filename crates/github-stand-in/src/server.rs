//! What every request goes through: tokens, faults, ETags and the rate limit.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimePrinter;
use serde_json::{Value, json};
use wiremock::{Request, ResponseTemplate};

use crate::{APP_TOKEN, Group, Run, Runner, TOKEN};

const HOURLY_LIMIT: u64 = 5000;
/// Real ids do not fit in 32 bits.
const FIRST_RUN_ID: u64 = 5_000_000_001;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fault {
    /// This repository is 404 without a token.
    Private(String),
    /// This repository is 404 for everyone.
    Missing(String),
    /// Listing the runners of this repository or organisation is 403.
    RunnersForbidden(String),
    /// Paths that contain this text get 403, as for a missing permission.
    Forbidden(String),
    /// A listing of jobs is 502 with a `per_page` above this.
    JobPagesFailAbove(usize),
    /// The next request meets the secondary rate limit.
    SecondaryLimit { retry_after_s: Option<u64> },
    /// The next so many times that a second page of runs is asked for, the first run of that
    /// listing is cancelled just before, which shifts every page.
    PagesShift(u32),
    /// The `total_count` of each listing of queued runs is too high by this much.
    Overcount(usize),
    /// Links to further pages point at this URL.
    LinksTo(String),
    /// Paths that begin with `from` get a 301 to the same path with `to`, a URL, in its place.
    Redirect { from: String, to: String },
    /// Paths that contain this text get this status and a page of HTML that quotes the request.
    Html { path: String, status: u16 },
    /// Every reply is this late.
    Delay(Duration),
}

/// A request that was answered.
#[derive(Debug, Clone)]
pub struct Served {
    /// With its query.
    pub path: String,
    pub status: u16,
    pub token: Option<String>,
    pub body: String,
}

pub(crate) struct ApiResponse {
    pub status: u16,
    pub body: String,
    pub headers: Vec<(&'static str, String)>,
}

impl ApiResponse {
    pub(crate) fn json(status: u16, body: &Value) -> Self {
        Self { status, body: body.to_string(), headers: Vec::new() }
    }

    pub(crate) fn refusal(status: u16, message: &str) -> Self {
        let docs = "https://docs.github.com/rest";
        Self::json(
            status,
            &json!({"message": message, "documentation_url": docs, "status": status.to_string()}),
        )
    }

    pub(crate) fn header(mut self, name: &'static str, value: Option<impl ToString>) -> Self {
        self.headers.extend(value.map(|value| (name, value.to_string())));
        self
    }
}

#[derive(Default)]
pub(crate) struct ApiState {
    pub url: String,
    pub now: Timestamp,
    pub runs: BTreeMap<u64, Run>,
    pub runners: Vec<(String, Runner)>,
    /// Each with its organisation.
    pub groups: Vec<(String, Group)>,
    pub hosted_runners: Vec<(String, String)>,
    /// When each listed repository was last pushed to.
    pub pushes: BTreeMap<String, Timestamp>,
    pub faults: Vec<Fault>,
    pub quota: u64,
    pub served: Vec<Served>,
    /// The repositories and organisations that links have named by their index here.
    pub linked: Vec<String>,
}

impl ApiState {
    pub(crate) fn new(url: String, now: Timestamp) -> Self {
        Self { url, now, quota: HOURLY_LIMIT, ..Self::default() }
    }

    pub(crate) fn add_run(&mut self, run: Run) -> u64 {
        let id = FIRST_RUN_ID + self.runs.len() as u64;
        self.runs.insert(id, run);
        id
    }

    pub(crate) fn respond(&mut self, request: &Request) -> ResponseTemplate {
        let header = |name| request.headers.get(name).and_then(|value| value.to_str().ok());
        let token = header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        let path = format!("{}?{}", request.url.path(), request.url.query().unwrap_or_default());
        let mut outcome = match self.intercept(request, &path, token) {
            Some(outcome) => outcome,
            None => self.route(&request.url, token),
        };
        if outcome.status == 200 {
            let mut hasher = DefaultHasher::new();
            (token, &outcome.body).hash(&mut hasher);
            let etag = format!("W/\"{:x}\"", hasher.finish());
            if header("if-none-match") == Some(&etag) {
                outcome = ApiResponse { status: 304, body: String::new(), headers: Vec::new() };
            }
            outcome = outcome.header("etag", Some(etag)).header("cache-control", Some("private, max-age=60"));
        }
        if outcome.status != 304 || token.is_none() {
            self.quota = self.quota.saturating_sub(1);
        }
        let ApiResponse { status, body, headers } = outcome
            .header("date", DateTimePrinter::new().timestamp_to_rfc9110_string(&self.now).ok())
            .header("x-ratelimit-limit", Some(HOURLY_LIMIT))
            .header("x-ratelimit-remaining", Some(self.quota))
            .header("x-ratelimit-reset", Some(self.now.as_second() + 1800));
        self.served.push(Served { path, status, token: token.map(str::to_owned), body: body.clone() });
        let delay = self.faults.iter().find_map(|fault| match fault {
            Fault::Delay(delay) => Some(*delay),
            _ => None,
        });
        let response =
            ResponseTemplate::new(status).append_headers(headers).set_body_raw(body, "application/json");
        delay.into_iter().fold(response, ResponseTemplate::set_delay)
    }

    /// The answer to a request that never reaches its endpoint.
    fn intercept(&mut self, request: &Request, path: &str, token: Option<&str>) -> Option<ApiResponse> {
        if !request.headers.contains_key("user-agent") {
            return Some(ApiResponse::refusal(403, "Request forbidden by administrative rules"));
        }
        if request.method == "POST" && request.url.path().ends_with("/access_tokens") {
            let expires_at = self.now + Duration::from_secs(3600);
            return Some(match token {
                Some(claim) if claim.split('.').count() == 3 => {
                    ApiResponse::json(201, &json!({"token": APP_TOKEN, "expires_at": expires_at}))
                }
                _ => ApiResponse::refusal(401, "A JSON web token could not be decoded"),
            });
        }
        if token.is_some_and(|token| token != TOKEN && token != APP_TOKEN) {
            return Some(ApiResponse::refusal(401, "Bad credentials"));
        }
        if self.quota == 0 {
            return Some(ApiResponse::refusal(403, "API rate limit exceeded for user ID 1."));
        }
        let (index, outcome) = self.faults.iter().enumerate().find_map(|(index, fault)| {
            let outcome = match fault {
                Fault::SecondaryLimit { retry_after_s } => {
                    ApiResponse::refusal(403, "You have exceeded a secondary rate limit.")
                        .header("retry-after", *retry_after_s)
                }
                Fault::Redirect { from, to } => ApiResponse::refusal(301, "Moved Permanently")
                    .header("location", Some(format!("{to}{}", path.strip_prefix(from)?))),
                Fault::Forbidden(part) if path.contains(part) => {
                    ApiResponse::refusal(403, "Resource not accessible by personal access token")
                }
                Fault::Html { path: part, status } if path.contains(part) => {
                    let body = format!(
                        "<html>{path} for {}</html>",
                        token.filter(|_| *status != 200).unwrap_or("you")
                    );
                    ApiResponse { status: *status, body, headers: Vec::new() }
                }
                _ => return None,
            };
            Some((index, outcome))
        })?;
        if matches!(self.faults[index], Fault::SecondaryLimit { .. }) {
            self.faults.remove(index);
        }
        Some(outcome)
    }
}
