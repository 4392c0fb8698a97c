//! Spans and points in time, as people type them.

use std::str::FromStr;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, civil};
use qlens_model::Error;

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

/// A stretch of the past.
#[derive(Debug, Clone, Copy)]
pub struct Period {
    /// `None` for as far back as anything is known.
    pub since: Option<Timestamp>,
    pub until: Timestamp,
}

impl Period {
    /// It ends no later than `now`.
    pub fn new(since: Moment, until: Moment, now: Timestamp, zone: &TimeZone) -> Result<Self, Error> {
        let (since, end) = (since.instant(now, zone), until.instant(now, zone));
        if end.is_some() && since >= end {
            return Err(Error::Usage("--until is not after --since; give an earlier --since".into()));
        }
        Ok(Self { since, until: end.map_or(now, |end| end.min(now)) })
    }

    pub(crate) fn contains(self, instant: Timestamp) -> bool {
        Some(instant) >= self.since && instant <= self.until
    }

    /// The one of the same length that ends as this begins.
    pub(crate) fn previous(self) -> Option<Self> {
        let until = self.since?;
        Some(Self { since: Some(until.checked_sub(self.until.duration_since(until)).ok()?), until })
    }

    /// How many seconds from `start` to `end` lie within it.
    pub(crate) fn overlap_s(self, start: Timestamp, end: Timestamp) -> i64 {
        end.min(self.until).duration_since(start.max(self.since.unwrap_or(start))).as_secs().max(0)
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
