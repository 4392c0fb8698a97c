//! Values as sbatch reads them. No crate reads its units: a bare size is MiB, a bare time minutes.

use std::collections::HashSet;

use jiff::SignedDuration;
use qlens_model::{Device, Per};

/// Far above any real request, and low enough that no product of two overflows.
const MAX_COUNT: u64 = 1 << 30;
const MAX_TIME_LIMIT_S: i64 = 100 * 365 * 86_400;

/// `64G`, `64GB`, `62.50G`, `1.5T`, or a bare number of MiB. Units are binary, as in Slurm.
pub fn parse_mebibytes(text: &str) -> Option<u64> {
    let upper = text.trim().to_ascii_uppercase();
    let (number, unit) = upper.split_at(upper.find(|c: char| c.is_alphabetic()).unwrap_or(upper.len()));
    let scale = match unit.split_at_checked(1) {
        None if unit.is_empty() => 1.0,
        Some((prefix, "" | "B" | "I" | "IB")) => 1024_f64.powi("KMGTP".find(prefix)? as i32 - 1),
        _ => return None,
    };
    let mebibytes = (number.trim().parse::<f64>().ok()? * scale).ceil();
    (0.0..=(1_u64 << 44) as f64).contains(&mebibytes).then_some(mebibytes as u64)
}

/// Slurm's forms (`30`, `30:00`, `4:00:00`, `2-0`, `2-12:30`, `UNLIMITED`) and `4h` or `1d 12h`.
/// No limit is [`SignedDuration::MAX`].
pub fn parse_time_limit(text: &str) -> Option<SignedDuration> {
    let text = text.trim();
    if ["unlimited", "infinite", "-1"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Some(SignedDuration::MAX);
    }
    let seconds = if text.contains(char::is_alphabetic) {
        let span: jiff::Span = text.to_ascii_lowercase().parse().ok()?;
        span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.as_secs()
    } else {
        let (days, clock) = text.split_once('-').map_or((None, text), |(days, clock)| (Some(days), clock));
        let number = |part: &str| part.parse::<u32>().ok().map(i64::from);
        let parts: Vec<i64> = clock.split(':').map(number).collect::<Option<_>>()?;
        let units: &[i64] = if days.is_none() && parts.len() < 3 { &[60, 1] } else { &[3600, 60, 1] };
        if parts.len() > units.len() {
            return None;
        }
        days.map_or(Some(0), number)? * 86_400
            + parts.iter().zip(units).map(|(n, unit)| n * unit).sum::<i64>()
    };
    (0..=MAX_TIME_LIMIT_S).contains(&seconds).then(|| SignedDuration::from_secs(seconds))
}

pub(crate) fn parse_count(text: &str) -> Option<u64> {
    text.trim().parse().ok().filter(|count| (1..=MAX_COUNT).contains(count))
}

/// The first, the last and the number of the values in each part of `1,4-8,10-20:2`.
fn ranges(text: &str) -> Option<Vec<(u64, u64, u64)>> {
    let range = |part: &str| {
        let (range, step) = part.split_once(':').unwrap_or((part, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let number = |text: &str| text.trim().parse::<u64>().ok().filter(|number| *number <= MAX_COUNT);
        let (first, step) = (number(first)?, parse_count(step)?);
        let steps = number(last)?.checked_sub(first)? / step;
        Some((first, first + steps * step, steps + 1))
    };
    text.split(',').map(range).collect()
}

/// The least and the most of `2`, a range `2-4`, or the sizes `2,4,8` or `1-15:4`.
pub(crate) fn parse_node_range(text: &str) -> Option<(u64, u64)> {
    let ranges = ranges(text)?;
    let least = ranges.iter().map(|range| range.0).min().filter(|least| *least > 0)?;
    Some((least, ranges.iter().map(|range| range.1).max()?))
}

/// How many tasks of `0-15`, `1,3,5-9:2` or `1-100%4` may run at once.
pub(crate) fn parse_array(text: &str) -> Option<u64> {
    let (indexes, most) = text.split_once('%').unwrap_or((text, "0"));
    let indexes = indexes.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(indexes);
    let tasks: u64 = ranges(indexes)?.iter().map(|range| range.2).sum();
    Some(match most.parse().ok()? {
        0 => tasks,
        most => tasks.min(most),
    })
}

/// A host file as a host list. It has hosts on lines or between commas, comments, and `*N` for a host's tasks.
pub(crate) fn hosts_in(file: &str) -> String {
    let lines = file.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or_default());
    let words = lines.flat_map(str::split_whitespace).flat_map(|word| {
        let mut depth = 0;
        word.split(move |letter| {
            depth += i32::from(letter == '[') - i32::from(letter == ']');
            letter == ',' && depth == 0
        })
    });
    let mut seen = HashSet::new();
    let hosts =
        words.filter_map(|word| word.split('*').next()).filter(|host| !host.is_empty() && seen.insert(*host));
    hosts.collect::<Vec<_>>().join(",")
}

/// One entry of a request: `gpu`, `gpu:2`, `gpu:a100:2`, `gres/gpu=2`, `gres:tmp:100G`.
pub fn parse_device(text: &str, per: Per) -> Option<Device> {
    let text = text.trim();
    let text = text.strip_prefix("gres/").or(text.strip_prefix("gres:")).unwrap_or(text);
    let mut parts: Vec<&str> = text.split([':', '=']).collect();
    let count = parts.last().filter(|_| parts.len() > 1).and_then(|last| parse_amount(last));
    if count.is_some() {
        parts.pop();
    }
    let is_name = |name: &&str| name.starts_with(|c: char| c.is_ascii_alphanumeric()) && !name.contains(' ');
    let (name, model) = match parts[..] {
        _ if !parts.iter().all(is_name) => return None,
        [name] => (name, None),
        [name, model] => (name, Some(model.to_owned())),
        _ => return None,
    };
    Some(Device { name: name.to_owned(), model, count: count.unwrap_or(1), per })
}

/// A count with an optional binary suffix: `4`, `100G`.
pub fn parse_amount(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let power = match text[digits.len()..].to_ascii_uppercase().trim_end_matches('B') {
        "" => 0,
        unit if unit.len() == 1 => "KMGTP".find(unit)? as u32 + 1,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(1024_u64.pow(power))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes() {
        for text in ["64G", "64g", "64GB", "64Gi", "64GiB", "65536", "65536M", " 64 G", "0.0625T"] {
            assert_eq!(parse_mebibytes(text), Some(65_536), "{text}");
        }
        assert_eq!(parse_mebibytes("62.50G"), Some(64_000));
        for text in ["", "G", "-1G", "64X", "64B", "1e9", "NaN", "9999999P", "1,5G"] {
            assert_eq!(parse_mebibytes(text), None, "{text}");
        }
    }

    #[test]
    fn time_limits() {
        let minutes = |text| parse_time_limit(text).map(|limit| limit.as_mins());
        for text in ["90", "90:00", "1:30:00", "0-1:30", "0-01:30:00", "1h30m", "90min", "1.5h", "1H 30M"] {
            assert_eq!(minutes(text), Some(90), "{text}");
        }
        assert_eq!([minutes("2-0"), minutes("2d")], [Some(2880); 2]);
        assert_eq!(parse_time_limit("UNLIMITED"), Some(SignedDuration::MAX));
        for text in ["", "1:2:3:4", "soon", "-5", "1.5", "99999999-0"] {
            assert_eq!(minutes(text), None, "{text}");
        }
    }

    #[test]
    fn the_prefix_of_a_request_varies_by_release() {
        for text in ["gpu:2", "gres:gpu:2", "gres/gpu:2", "gres/gpu=2"] {
            let device = parse_device(text, Per::Node).unwrap();
            assert_eq!((device.name.as_str(), device.model, device.count), ("gpu", None, 2), "{text}");
        }
        let slice = parse_device("gpu:1g.10gb", Per::Node).unwrap();
        assert_eq!((slice.model.as_deref(), slice.count), (Some("1g.10gb"), 1));
        assert_eq!(parse_device("gpu:a100:many", Per::Node), None);
        assert_eq!(parse_device("gpu:-1", Per::Node), None);
    }
}
