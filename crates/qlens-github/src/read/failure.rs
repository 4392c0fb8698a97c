//! A request that failed.

use jiff::Timestamp;

use super::document::Exchange;
use super::route::Route;

/// The status recorded for a request that got no reply.
pub(crate) const NO_REPLY: i32 = 0;

#[derive(Debug, Clone)]
pub(crate) struct FailedRequest {
    pub exchange: Exchange,
    pub route: Route,
    pub message: String,
}

impl FailedRequest {
    pub(crate) fn new(exchange: Exchange, message: String) -> Self {
        Self { route: exchange.path.as_deref().map(Route::of).unwrap_or_default(), exchange, message }
    }

    /// A missing permission is a 403 too, and is not one.
    pub(crate) fn is_rate_limit(&self) -> bool {
        let signs = self.exchange.headers.contains_key("retry-after")
            || self.quota_reset().is_some()
            || self.message.to_lowercase().contains("rate limit");
        self.exchange.status == Some(429) || (matches!(self.exchange.status, Some(403) | None) && signs)
    }

    /// When the hourly quota returns, if it is used up.
    pub(crate) fn quota_reset(&self) -> Option<Timestamp> {
        let reset = Timestamp::from_second(self.exchange.number("x-ratelimit-reset")?).ok();
        reset.filter(|_| self.exchange.number("x-ratelimit-remaining") == Some(0))
    }
}
