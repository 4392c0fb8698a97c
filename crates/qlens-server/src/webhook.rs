//! The route for schedulers' own events. Each source checks the signature, so it takes no token.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use qlens_model::{Delivery, Inbox, Receipt};
use serde_json::json;

use crate::reply::JsonReply;

pub(crate) const ROUTE: &str = "/api/v1/webhook";
/// An event takes some tens of kilobytes.
const LARGEST_EVENT: usize = 1 << 20;

pub(crate) fn router(inboxes: Vec<Arc<dyn Inbox>>) -> Router {
    let receive = async move |headers: HeaderMap, body: Bytes| {
        let texts =
            headers.iter().filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into())));
        let delivery = Delivery { headers: &BTreeMap::from_iter(texts), body: &body };
        match inboxes.iter().map(|inbox| inbox.receive(&delivery)).max() {
            None => {
                JsonReply::refusal(StatusCode::NOT_FOUND, "no source of this server has a webhook secret")
            }
            Some(Receipt::Unverified) => {
                JsonReply::refusal(StatusCode::UNAUTHORIZED, "the signature is missing or wrong")
            }
            Some(Receipt::Malformed(cause)) => JsonReply::refusal(StatusCode::BAD_REQUEST, cause),
            Some(receipt) => JsonReply::json(StatusCode::OK, &json!({"taken": receipt == Receipt::Accepted})),
        }
    };
    Router::new().route(ROUTE, post(receive).layer(DefaultBodyLimit::max(LARGEST_EVENT)))
}
