use axum::body::Bytes;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use qlens_model::ErrorCode;
use serde::Serialize;

use crate::wire::Refusal;

/// A response that is already written out, so that it can be kept and shared.
#[derive(Clone)]
pub(crate) struct JsonReply {
    pub status: StatusCode,
    pub body: Bytes,
}

impl JsonReply {
    pub(crate) fn json(status: StatusCode, value: &impl Serialize) -> Self {
        match serde_json::to_vec(value) {
            Ok(body) => Self { status, body: body.into() },
            Err(cause) => Self::refusal(StatusCode::INTERNAL_SERVER_ERROR, cause),
        }
    }

    pub(crate) fn refusal(status: StatusCode, error: impl ToString) -> Self {
        let code = match status {
            StatusCode::UNAUTHORIZED => ErrorCode::Unauthorized,
            _ if status.is_client_error() => ErrorCode::Usage,
            _ => ErrorCode::Unavailable,
        };
        Self::json(status, &Refusal { error: error.to_string(), code, read_age_s: None })
    }
}

impl IntoResponse for JsonReply {
    fn into_response(self) -> Response {
        (self.status, [(CONTENT_TYPE, "application/json")], self.body).into_response()
    }
}
