//! What `--verbose` shows of each request.

use std::time::Instant;

use reqwest::Url;

/// The `tracing` target of these lines, and of nothing else.
pub const LOG_TARGET: &str = "qlens::request";

/// One request's line. It is written on drop, so that a request that fails or times out has one too.
pub struct RequestLog {
    request: String,
    /// Whose numbers the status is in.
    protocol: &'static str,
    began: Instant,
    status: Option<i32>,
    bytes: Option<usize>,
}

impl RequestLog {
    pub fn http(method: &str, url: &str) -> Self {
        let shown = Url::parse(url).map_or_else(
            |_| "an invalid URL".to_owned(),
            |url| {
                let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
                // The origin has no user and no password.
                format!("{}{}{query}", url.origin().ascii_serialization(), url.path())
            },
        );
        Self::begin(format!("{method} {shown}"), "HTTP")
    }

    pub fn command(line: String) -> Self {
        Self::begin(line, "exit")
    }

    fn begin(request: String, protocol: &'static str) -> Self {
        Self { request, protocol, began: Instant::now(), status: None, bytes: None }
    }

    pub fn status(&mut self, status: impl Into<i32>) {
        self.status = Some(status.into());
    }

    pub fn size(&mut self, bytes: usize) {
        self.bytes = Some(bytes);
    }
}

impl Drop for RequestLog {
    fn drop(&mut self) {
        let Self { request, protocol, began, status, bytes } = self;
        let outcome = match (status, bytes) {
            (Some(status), Some(bytes)) => format!("{protocol} {status}, {bytes} bytes"),
            (Some(status), None) => format!("{protocol} {status}, not read"),
            (None, _) => "no answer".to_owned(),
        };
        tracing::info!(target: LOG_TARGET, "{request}: {outcome}, {} ms", began.elapsed().as_millis());
    }
}
