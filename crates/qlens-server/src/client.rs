//! Asking a running server.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use qlens_http::RequestLog;
use qlens_model::{Error, ErrorCode, Token};
use qlens_report::Answer;
use reqwest::{StatusCode, Url};
use serde::Deserialize;

use crate::wire::{ApiQuery, LARGEST_LIMIT, Refusal, Sent};

const DEFAULT_TIMEOUT_S: u64 = 30;
const TOKEN_HINT: &str = "qlens takes a token from QLENS_TOKEN for --server, and else from token_file";
const CHECK_TIME: Duration = Duration::from_secs(2);
const LARGEST_REPLY: u64 = 500 << 20;

/// The body of a `[sources.NAME]` table whose kind is `qlens`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClientSettings {
    pub url: String,
    /// Holds the server's token. Only the server that `--server` names can take it from `QLENS_TOKEN`.
    pub token_file: Option<PathBuf>,
    /// Who you are in each kind of source: `{ slurm = "ada", kueue = "team-a" }`.
    #[serde(default)]
    pub me: BTreeMap<String, String>,
    pub timeout_s: Option<u64>,
}

pub struct ServerClient {
    /// Goes before the names of its sources, so that those of two servers differ.
    pub(crate) name: Option<String>,
    /// As people know it, and as requests begin.
    pub(crate) url: String,
    base: String,
    token: Option<Token>,
    pub(crate) timeout: Duration,
    me: BTreeMap<String, String>,
    http: reqwest::blocking::Client,
}

pub(crate) enum AskError {
    /// The server answered, and has nothing: no such job, or no source that could tell.
    NoAnswer {
        error: Error,
        read_age: Option<Duration>,
    },
    Failed(Error),
}

impl ServerClient {
    /// Stands before the path of a Unix socket, in place of a URL.
    pub const UNIX: &str = "unix:";

    pub fn new(name: Option<&str>, settings: ClientSettings) -> Result<Self, Error> {
        let socket = settings.url.strip_prefix(Self::UNIX);
        let written = match socket {
            Some(_) => "http://localhost".into(),
            None if settings.url.contains("://") => settings.url.clone(),
            None => format!("http://{}", settings.url),
        };
        let url = Url::parse(&written).ok().filter(|url| {
            let has_credentials =
                !url.username().is_empty() || url.password().is_some() || url.query().is_some();
            ["http", "https"].contains(&url.scheme()) && !has_credentials
        });
        let url = url.ok_or_else(|| {
            Error::Usage("a server's URL is like http://host:9466 or unix:/run/qlens/qlens.sock, with any token in QLENS_TOKEN".into())
        })?;
        let token = match (settings.token_file, name) {
            (Some(path), _) => Some(Token::from_file(&path)?),
            // The kernel says who asks.
            _ if socket.is_some() => None,
            (None, None) => Token::from_variable("QLENS_TOKEN")?,
            // The variable holds one server's token, which the others must not learn.
            (None, Some(_)) => None,
        };
        let timeout = Duration::from_secs(settings.timeout_s.unwrap_or(DEFAULT_TIMEOUT_S));
        let builder = qlens_http::confine(reqwest::blocking::Client::builder(), &url);
        let builder = if let Some(path) = socket { builder.unix_socket(path) } else { builder };
        let base = url.as_str().trim_end_matches('/').to_owned();
        Ok(Self {
            name: name.map(str::to_owned),
            url: if socket.is_some() { settings.url.clone() } else { base.clone() },
            base,
            token,
            timeout,
            me: settings.me,
            http: builder.build().map_err(|cause| Error::Unavailable(cause.to_string()))?,
        })
    }

    /// Which of its sources `picked` names; `None` if it names only others.
    pub fn own_sources(&self, picked: &[String]) -> Option<Vec<String>> {
        let Some(name) = &self.name else { return Some(picked.to_vec()) };
        let own: Vec<String> = picked
            .iter()
            .filter_map(|source| Some(source.strip_prefix(name)?.strip_prefix('/')?.to_owned()))
            .collect();
        if picked.is_empty() || picked.contains(name) {
            Some(Vec::new())
        } else {
            Some(own).filter(|own| !own.is_empty())
        }
    }

    /// The query as it is passed on; `None` if it is not about this server's sources.
    pub(crate) fn own_query(&self, query: &ApiQuery) -> Option<ApiQuery> {
        Some(ApiQuery { sources: self.own_sources(&query.sources)?, hops: query.hops + 1, ..query.clone() })
    }

    /// Why it could not answer, as far as a moment tells.
    pub fn check(&self) -> Result<(), String> {
        let response = self.http.get(format!("{}/readyz", self.base)).timeout(CHECK_TIME).send();
        let status = response.map_err(|cause| qlens_http::root_cause(&cause))?.status();
        status.is_success().then_some(()).ok_or_else(|| "it has no source to answer from".into())
    }

    /// Whether even the cheapest request times out.
    pub(crate) fn hangs(&self) -> bool {
        let request = self.http.get(format!("{}/healthz", self.base)).timeout(self.timeout);
        request.send().is_err_and(|cause| cause.is_timeout())
    }

    pub(crate) fn ask<A: Answer>(&self, question: &str, mut query: ApiQuery) -> Result<A, AskError> {
        let failed = |cause: &dyn std::error::Error| {
            let cause = qlens_http::root_cause(cause);
            AskError::Failed(Error::Unavailable(format!(
                "the server at {} gave no answer: {cause}",
                self.url
            )))
        };
        query.terms.filter.viewer.get_or_insert_with(|| self.me.clone());
        (query.limit, query.with_cells) = (LARGEST_LIMIT, true);
        let url = format!("{}/api/v1/{question}?{}", self.base, query.encode());
        let method = if query.terms.shape.document.is_some() { "POST" } else { "GET" };
        let log = RequestLog::http(method, &url);
        let mut request = match query.terms.shape.document {
            Some(document) => self.http.post(url).body(document),
            None => self.http.get(url),
        };
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose());
        }
        // A timeout on the client would begin anew with each part of the reply.
        let response = request.timeout(self.timeout).send().map_err(|cause| failed(&cause))?;
        let status = response.status();
        let body = self.text_of(response, log).map_err(|cause| failed(&cause))?;
        if !status.is_success() {
            return Err(match (status, serde_json::from_str::<Refusal>(&body)) {
                (StatusCode::BAD_REQUEST, Ok(said)) => {
                    AskError::NoAnswer { error: Error::Usage(said.error), read_age: None }
                }
                (StatusCode::NOT_FOUND, Ok(said)) => AskError::NoAnswer {
                    error: if said.code == ErrorCode::NoSuchJob {
                        Error::NoSuchJob
                    } else {
                        Error::Unavailable
                    }(said.error),
                    read_age: said.read_age_s.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
                },
                (StatusCode::SERVICE_UNAVAILABLE, Ok(said)) => {
                    AskError::Failed(Error::Unavailable(said.error))
                }
                (_, said) => {
                    let said = said.map_or_else(|_| "is it a qlens server?".into(), |said| said.error);
                    let text = format!("the server at {} answered {status}: {said}", self.url);
                    AskError::Failed(match status {
                        StatusCode::UNAUTHORIZED => Error::Unauthorized(format!("{text}. {TOKEN_HINT}")),
                        _ => Error::Unavailable(text),
                    })
                }
            });
        }
        let Sent::<A> { mut answer, cells, .. } =
            serde_json::from_str(&body).map_err(|cause| failed(&cause))?;
        answer.details().into_iter().zip(cells).for_each(|(details, cells)| drop(details.swap_cells(cells)));
        if let Some(prefix) = &self.name {
            answer.source_names().into_iter().for_each(|name| *name = format!("{prefix}/{name}"));
        }
        Ok(answer)
    }

    /// Read whole before it is parsed, which takes many times its size.
    fn text_of(&self, response: reqwest::blocking::Response, mut log: RequestLog) -> io::Result<String> {
        log.status(response.status().as_u16());
        let is_success = response.status().is_success();
        let mut bytes = Vec::with_capacity(64 << 10);
        if response.take(LARGEST_REPLY + 1).read_to_end(&mut bytes)? as u64 > LARGEST_REPLY {
            return Err(io::Error::other(format!(
                "its reply is larger than the limit of {} MiB",
                LARGEST_REPLY >> 20
            )));
        }
        log.size(bytes.len());
        let text = String::from_utf8(bytes).unwrap_or_default();
        Ok(match &self.token {
            Some(token) => token.hidden_in(text, is_success),
            None => text,
        })
    }
}
