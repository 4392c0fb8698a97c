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
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use crate::reply::JsonReply;
use crate::{page, webhook};

/// They tell nothing of the queue, and neither a load balancer nor GitHub has the token.
const OPEN_ROUTES: [&str; 3] = ["/healthz", "/readyz", webhook::ROUTE];
/// For a request's body to arrive and its answer to be made.
const REQUEST_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Guard {
    pub token: Option<String>,
    /// Names that the server goes by, besides `localhost` and addresses.
    pub hosts: Vec<String>,
}

impl Guard {
    pub(crate) fn protect(self, router: Router) -> Router {
        router.layer(from_fn_with_state(Arc::new(self), check))
    }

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

    fn accepts(&self, header: Option<&HeaderValue>) -> bool {
        let shown = header.and_then(|header| header.as_bytes().strip_prefix(b"Bearer ")).unwrap_or_default();
        self.token.as_ref().is_none_or(|token| token.as_bytes().ct_eq(shown).into())
    }
}

async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let (headers, path) = (request.headers(), request.uri().path());
    let is_open = OPEN_ROUTES.contains(&path) || page::has(path);
    let mut response = if !guard.knows_host(headers.get(HOST)) {
        JsonReply::refusal(
            StatusCode::MISDIRECTED_REQUEST,
            "this server does not go by that name; see --allow-host",
        )
        .into_response()
    } else if !is_open && !guard.accepts(headers.get(AUTHORIZATION)) {
        let refusal = JsonReply::refusal(
            StatusCode::UNAUTHORIZED,
            "this server needs its token, which qlens takes from QLENS_TOKEN for --server, and else from token_file",
        );
        ([(WWW_AUTHENTICATE, "Bearer")], refusal).into_response()
    } else {
        let too_slow =
            |_| JsonReply::refusal(StatusCode::REQUEST_TIMEOUT, "the request took too long").into_response();
        tokio::time::timeout(REQUEST_TIME, next.run(request)).await.unwrap_or_else(too_slow)
    };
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
