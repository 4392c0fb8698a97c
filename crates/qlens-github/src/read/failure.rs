//! A request that failed, and what the user can do about it.

use jiff::Timestamp;

use super::document::Exchange;
use super::route::{Route, Subject};

/// The status recorded for a request that got no reply.
pub(crate) const NO_REPLY: i32 = 0;
const GIVE_A_TOKEN: &str =
    "run `gh auth login`, or set GH_TOKEN (GH_ENTERPRISE_TOKEN for an Enterprise Server)";

#[derive(Debug, Clone)]
pub(crate) struct Failure {
    pub exchange: Exchange,
    pub route: Route,
    pub message: String,
}

impl Failure {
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

    /// The cause and its remedy, without a full stop.
    pub(crate) fn explain(&self, anonymous: bool) -> String {
        let scope = self.route.scope.as_deref().unwrap_or("the repository");
        let message = self.message.trim_end_matches('.');
        if self.is_rate_limit() {
            return self.explain_rate_limit(anonymous);
        }
        match (self.exchange.status, self.route.subject) {
            (Some(NO_REPLY), _) => message.to_owned(),
            (Some(401), _) if anonymous => format!("GitHub needs a token for {scope}: {GIVE_A_TOKEN}"),
            (Some(401), _) => {
                format!(
                    "GitHub rejected the token, which is wrong or has expired: renew token_file if that is set, or else {GIVE_A_TOKEN}"
                )
            }
            (Some(status @ (403 | 404)), Subject::Runners) if scope.contains('/') => format!(
                "listing the runners of {scope} takes a repository admin, or the permission \
                 \"Administration: read\" (HTTP {status})"
            ),
            (Some(status @ (403 | 404)), Subject::Runners) => format!(
                "listing the runners of {scope} takes an organisation admin with the scope admin:org, or the \
                 permission \"Self-hosted runners: read\" (HTTP {status})"
            ),
            (Some(404), _) if anonymous => format!(
                "{scope} was not found, and no token was found either. If it is private, {GIVE_A_TOKEN}"
            ),
            (Some(404), _) => format!(
                "{scope} was not found. Check its name; if it is private, the token needs the scope `repo` or \
                 the permission \"Actions: read\""
            ),
            (Some(403), _) => format!(
                "GitHub refused to show {scope} ({message}). The token needs the permission \"Actions: read\", \
                 and authorisation for single sign-on where that is used"
            ),
            (Some(status @ 300..=399), _) => {
                format!("{scope} is redirected to another host (HTTP {status}), which qlens does not follow")
            }
            (Some(status @ 500..), _) => {
                format!("GitHub failed with HTTP {status} for {scope}. Try again later")
            }
            (Some(status), _) => format!("GitHub answered HTTP {status} for {scope}: {message}"),
            (None, _) => format!("GitHub answered with an error: {message}"),
        }
    }

    fn explain_rate_limit(&self, anonymous: bool) -> String {
        let when = match (self.exchange.number("retry-after"), self.quota_reset()) {
            (Some(seconds), _) => format!("in {seconds} s"),
            (None, Some(reset)) => format!("after {reset}"),
            (None, None) => "in a few minutes".to_owned(),
        };
        let remedy = if anonymous {
            format!(". Without a token it is 60 requests an hour: {GIVE_A_TOKEN}")
        } else {
            String::new()
        };
        format!("GitHub's rate limit is reached; try again {when}{remedy}")
    }
}
