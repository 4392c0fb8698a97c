//! The times of `--begin`, as sbatch(1) lists them.

use jiff::civil::{Date, Time};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use qlens_model::Begin;

const NAMED_HOURS: [(&str, i8); 5] =
    [("midnight", 0), ("elevenses", 11), ("noon", 12), ("fika", 15), ("teatime", 16)];
const UNITS_S: [(&str, i64); 6] =
    [("", 1), ("second", 1), ("minute", 60), ("hour", 3600), ("day", 86_400), ("week", 604_800)];

pub(crate) fn parse_begin(text: &str, now: &ZonedDateTime) -> Option<Begin> {
    let text = text.trim().to_ascii_lowercase();
    if let Some(offset) = text.strip_prefix("now") {
        return Some(Begin::In(if offset.is_empty() { SignedDuration::ZERO } else { span(offset.trim())? }));
    }
    if let Some(seconds) = text.strip_prefix("uts") {
        return Timestamp::from_second(seconds.parse().ok()?).ok().map(Begin::At);
    }
    let at = |date: Date, time| {
        Some(date.to_datetime(time).to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp())
    };
    let is_to_come = |instant: &Timestamp| *instant > now.timestamp();
    if let Some(time) = time_of_day(&text) {
        return at(now.date(), time)
            .filter(is_to_come)
            .or(at(now.date().tomorrow().ok()?, time))
            .map(Begin::At);
    }
    // The date is the longest beginning that is one, since a dash can also stand before the time.
    let mut splits = (1..=text.len().min(10)).rev().filter_map(|end| text.split_at_checked(end));
    splits.find_map(|(day, rest)| {
        let time =
            if rest.is_empty() { Time::MIN } else { time_of_day(rest.strip_prefix(['t', '-', ' '])?)? };
        let in_year = |year| at(date(day, year, now.date())?, time);
        in_year(now.year()).filter(is_to_come).or(in_year(now.year() + 1)).map(Begin::At)
    })
}

/// `+90`, `+2hours`.
fn span(text: &str) -> Option<SignedDuration> {
    let (count, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (_, seconds) = UNITS_S
        .iter()
        .find(|(name, _)| unit == *name || (unit.len() > 1 && unit.strip_suffix('s') == Some(name)))?;
    let count: i32 = count.trim().parse().ok().filter(|_| count.starts_with(['+', '-']))?;
    Some(SignedDuration::from_secs((i64::from(count) * seconds).clamp(0, i32::MAX.into())))
}

fn time_of_day(text: &str) -> Option<Time> {
    if let Some((_, hour)) = NAMED_HOURS.iter().find(|(name, _)| *name == text) {
        return Time::new(*hour, 0, 0, 0).ok();
    }
    let text = text.replace(' ', "");
    ["%H:%M", "%H:%M:%S", "%I:%M%p", "%I:%M:%S%p"].iter().find_map(|form| Time::strptime(form, &text).ok())
}

/// `year` is for a date that names none.
fn date(text: &str, year: i16, today: Date) -> Option<Date> {
    let text = text.replace(['/', '.'], "");
    match (text.as_str(), text.len()) {
        ("today", _) => Some(today),
        ("tomorrow", _) => today.tomorrow().ok(),
        (_, 4) => Date::strptime("%Y-%m%d", format!("{year}-{text}")).ok(),
        (_, 6) => Date::strptime("%m%d%y", &text).ok(),
        _ => Date::strptime("%Y-%m-%d", &text).ok().filter(|_| text.len() == 10),
    }
}
