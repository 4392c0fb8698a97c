//! Spans and points in time, as people type them.

use std::str::FromStr;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, civil};

#[derive(Debug, Clone, Copy, Default)]
pub enum Moment {
    /// No bound.
    #[default]
    All,
    Ago(Duration),
    At(Timestamp),
    /// In the viewer's zone.
    Local(civil::DateTime),
}

/// `90s`, `2h 30m`, `7d`, `2 weeks`, or a bare number of seconds.
pub fn parse_span(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    // `3M` could be months.
    let lower =
        if text.ends_with('M') && !text.starts_with('P') { text.to_owned() } else { text.to_lowercase() };
    let written = || lower.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok();
    let span =
        text.parse::<u32>().ok().map(|seconds| SignedDuration::from_secs(seconds.into())).or_else(written);
    span.and_then(|span| span.try_into().ok()).ok_or_else(|| "give a span such as 90s, 30m, 2h or 7d".into())
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let all = text.eq_ignore_ascii_case("all").then_some(Self::All);
        // A bare number could be days, seconds or a year.
        let span = text.strip_prefix("now-").or(text.strip_suffix(" ago")).unwrap_or(text);
        let ago = || parse_span(span).ok().filter(|_| span.contains(char::is_alphabetic)).map(Self::Ago);
        let moment = all
            .or_else(ago)
            .or_else(|| text.parse().ok().map(Self::At))
            .or_else(|| text.parse().ok().map(Self::Local));
        moment.ok_or_else(|| {
            "give a span with its unit (24h, 7d), a date (2026-12-01), an RFC 3339 instant, or `all`".into()
        })
    }
}

impl Moment {
    pub fn instant(self, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        match self {
            Self::All => None,
            Self::Ago(span) => now.checked_sub(span).ok(),
            Self::At(instant) => Some(instant),
            Self::Local(time) => zone.to_timestamp(time).ok(),
        }
    }
}

impl std::fmt::Display for Moment {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::All => write!(formatter, "all"),
            Self::Ago(span) => write!(formatter, "{}s", span.as_secs()),
            Self::At(instant) => write!(formatter, "{instant}"),
            Self::Local(time) => write!(formatter, "{time}"),
        }
    }
}
