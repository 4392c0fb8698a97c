//! A time zone as text, for a snapshot or a server.

use jiff::Timestamp;
use jiff::fmt::temporal::{DateTimeParser, DateTimePrinter};
use jiff::tz::TimeZone;
use schemars::JsonSchema;

/// An instant, in RFC 3339.
// It stands for `Timestamp` in schemas, since schemars knows only an older jiff.
#[derive(JsonSchema)]
#[schemars(rename = "Instant", extend("format" = "date-time"))]
pub struct Rfc3339(pub String);

/// Its name or its POSIX rule. A copied `/etc/localtime` has neither, and goes by its offset at `instant`.
pub fn written(zone: &TimeZone, instant: Timestamp) -> Option<String> {
    let text = |zone: &TimeZone| DateTimePrinter::new().time_zone_to_string(zone).ok();
    let own = text(zone).filter(|_| !zone.is_unknown());
    own.or_else(|| text(&TimeZone::fixed(zone.to_offset(instant))))
}

pub fn parse(text: &str) -> Result<TimeZone, jiff::Error> {
    TimeZone::get(text).or_else(|unknown| DateTimeParser::new().parse_time_zone(text).map_err(|_| unknown))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_with_no_name_keeps_its_offset() {
        let now = Timestamp::UNIX_EPOCH;
        for zone in ["Asia/Tokyo", "JST-9", "+09:00"].map(|text| parse(text).unwrap()) {
            assert_eq!(parse(&written(&zone, now).unwrap()).unwrap().to_offset(now), jiff::tz::offset(9));
        }
        assert!(parse("Asia/Tokio").unwrap_err().to_string().contains("Asia/Tokio"));
    }
}
