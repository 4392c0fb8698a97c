//! Who is answered.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, REFERRER_POLICY, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use qlens_model::Error;
use subtle::ConstantTimeEq;

use crate::api::METRICS;
use crate::callers::{Caller, Identifier, Logins, Remote, Tokens};
use crate::reply::JsonReply;
use crate::{page, webhook};

/// They tell nothing of the queue, and neither a load balancer nor GitHub has the token.
const OPEN_ROUTES: [&str; 3] = ["/healthz", "/readyz", webhook::ROUTE];
/// For a request's body to arrive and its answer to be made.
const REQUEST_TIME: Duration = Duration::from_secs(30);

pub struct Guard {
    pub token: Option<String>,
    /// Even a caller that it does not know is answered.
    pub is_open: bool,
    /// Names that the server goes by, besides `localhost` and addresses.
    pub hosts: Vec<String>,
    pub logins: Logins,
    pub tokens: Option<Tokens>,
}

struct Gate {
    token: Option<String>,
    is_open: bool,
    hosts: Vec<String>,
    identifier: Identifier,
}

impl Guard {
    /// Each request that passes has its [`Caller`].
    pub(crate) fn protect(self, router: Router) -> Router {
        let Self { token, is_open, hosts, logins, tokens } = self;
        let gate = Gate { token, is_open, hosts, identifier: Identifier::new(logins, tokens) };
        router.layer(from_fn_with_state(Arc::new(gate), check))
    }
}

impl Gate {
    /// A web page can point a name of its own at this address, but cannot send another name for it.
    fn knows_host(&self, header: Option<&HeaderValue>) -> bool {
        let Some(authority) = header.and_then(|header| Authority::try_from(header.as_bytes()).ok()) else {
            return false;
        };
        let host = authority.host().trim_matches(['[', ']']);
        host.parse::<IpAddr>().is_ok()
            || self
                .hosts
                .iter()
                .map(String::as_str)
                .chain(["localhost"])
                .any(|known| known.eq_ignore_ascii_case(host))
    }

    async fn caller(&self, request: &Parts) -> Result<Caller, Error> {
        let (headers, path) = (&request.headers, request.uri.path());
        if OPEN_ROUTES.contains(&path) || page::has(path) {
            return Ok(Caller::Unknown);
        }
        let shown =
            headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok()?.strip_prefix("Bearer "));
        let is_own = |token: &String| token.as_bytes().ct_eq(shown.unwrap_or_default().as_bytes()).into();
        if self.token.as_ref().is_some_and(is_own) {
            return Ok(Caller::Operator);
        }
        // With a token, the metrics are of everyone's jobs.
        if path == METRICS && self.token.is_some() {
            return Err(self.unknown());
        }
        if let Some(token) = shown
            && let Some(holder) =
                self.identifier.holder(token, request.uri.query().unwrap_or_default()).await?
        {
            return Ok(holder);
        }
        let login = match request.extensions.get::<Remote>() {
            Some(remote) => self.identifier.login(*remote, headers).await,
            None => None,
        };
        login.or(self.is_open.then_some(Caller::Unknown)).ok_or_else(|| self.unknown())
    }

    fn unknown(&self) -> Error {
        let wanted =
            if self.identifier.tokens.is_some() { "its token, or yours for Kubernetes" } else { "its token" };
        Error::Unauthorized(match self.token.is_some() || self.identifier.tokens.is_some() {
            true => format!("this server needs {wanted}"),
            false => "this server answers only through its site's login".into(),
        })
    }

    async fn answer(&self, request: Request, next: Next) -> Response {
        let (mut head, body) = request.into_parts();
        let is_local = matches!(head.extensions.get(), Some(Remote::Account(_)));
        if !is_local && !self.knows_host(head.headers.get(HOST)) {
            let refusal = "this server does not go by that name; see --allow-host";
            return JsonReply::refusal(StatusCode::MISDIRECTED_REQUEST, refusal).into_response();
        }
        match self.caller(&head).await {
            Ok(caller) => {
                head.extensions.insert(caller);
                next.run(Request::from_parts(head, body)).await
            }
            Err(error @ Error::Unauthorized(_)) => {
                ([(WWW_AUTHENTICATE, "Bearer")], JsonReply::refusal(StatusCode::UNAUTHORIZED, error))
                    .into_response()
            }
            Err(error) => JsonReply::refusal(StatusCode::SERVICE_UNAVAILABLE, error).into_response(),
        }
    }
}

async fn check(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let too_slow =
        |_| JsonReply::refusal(StatusCode::REQUEST_TIMEOUT, "the request took too long").into_response();
    let mut response =
        tokio::time::timeout(REQUEST_TIME, gate.answer(request, next)).await.unwrap_or_else(too_slow);
    for (name, value) in [
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
        (CONTENT_SECURITY_POLICY, page::POLICY),
        (REFERRER_POLICY, "no-referrer"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
