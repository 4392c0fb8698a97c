//! Why a request failed, and what the user can do about it.

use crate::read::{FailedRequest, ListingKind, NO_REPLY};

const GIVE_A_TOKEN: &str =
    "run `gh auth login`, or set GH_TOKEN (GH_ENTERPRISE_TOKEN for an Enterprise Server)";

/// The cause and its remedy, without a full stop.
pub(crate) fn cause_and_remedy(failure: &FailedRequest, anonymous: bool) -> String {
    let holder = failure.route.holder();
    let scope = holder.as_deref().unwrap_or("the repository");
    let message = failure.message.trim_end_matches('.');
    if failure.is_rate_limit() {
        return rate_limit(failure, anonymous);
    }
    match (failure.exchange.status, failure.route.kind) {
        (Some(NO_REPLY), _) => message.to_owned(),
        (Some(401), _) if anonymous => format!("GitHub needs a token for {scope}: {GIVE_A_TOKEN}"),
        (Some(401), _) => {
            format!(
                "GitHub rejected the token, which is wrong or has expired: renew token_file if that is set, or else {GIVE_A_TOKEN}"
            )
        }
        (Some(status @ (403 | 404)), _) if failure.route.enterprise.is_some() => format!(
            "listing the runners of {scope} takes its owner's token with the scope manage_runners:enterprise (HTTP {status})"
        ),
        (Some(404), ListingKind::OrgRepositories) => {
            format!("no organisation is named {scope}. For a person's repositories, name each with --repo")
        }
        (Some(status @ (403 | 404)), ListingKind::Runners) if scope.contains('/') => format!(
            "listing the runners of {scope} takes a repository admin, or the permission \
             \"Administration: read\" (HTTP {status})"
        ),
        (Some(status @ (403 | 404)), ListingKind::Runners) => format!(
            "listing the runners of {scope} takes an organisation admin with the scope admin:org, or the \
             permission \"Self-hosted runners: read\" (HTTP {status})"
        ),
        (Some(404), _) if anonymous => {
            format!("{scope} was not found, and no token was found either. If it is private, {GIVE_A_TOKEN}")
        }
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

fn rate_limit(failure: &FailedRequest, anonymous: bool) -> String {
    let when = match (failure.exchange.number("retry-after"), failure.quota_reset()) {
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
