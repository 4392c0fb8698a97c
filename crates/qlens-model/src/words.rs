//! Numbers as they stand in sentences and tables.

use jiff::SignedDuration;

/// `1 job`, `1,200 jobs`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// `15,000`.
pub fn grouped(number: u64) -> String {
    let mut text = number.to_string();
    for at in (1..text.len().saturating_sub(2)).rev().step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// `more than the limit of 10,000 cohorts`, if `count` is.
pub fn within_limit(count: u64, most: u64, what: &str) -> Result<(), String> {
    if count > most { Err(format!("more than the limit of {} {what}", grouped(most))) } else { Ok(()) }
}

/// The two largest units: `45s`, `12m`, `3h 20m`, `2d 4h`.
pub fn duration(span: SignedDuration) -> String {
    let seconds = span.as_secs().max(0);
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86_400);
    match () {
        () if minutes == 0 => format!("{seconds}s"),
        () if hours == 0 => format!("{minutes}m"),
        () if days == 0 && minutes % 60 == 0 => format!("{hours}h"),
        () if days == 0 => format!("{hours}h {}m", minutes % 60),
        () if hours % 24 == 0 => format!("{days}d"),
        () => format!("{days}d {}h", hours % 24),
    }
}

/// As [`duration`], with the seconds of a span of a few minutes: `2m 30s`.
pub fn short_duration(seconds: f64) -> String {
    match seconds.round() as i64 {
        seconds @ 60..600 if seconds % 60 > 0 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds => duration(SignedDuration::from_secs(seconds)),
    }
}

/// Rounded down, so that the figure can be asked for: `500M`, `62G`.
pub fn memory(mebibytes: u64) -> String {
    if mebibytes >= 10 * 1024 || (mebibytes > 0 && mebibytes.is_multiple_of(1024)) {
        format!("{}G", mebibytes / 1024)
    } else {
        format!("{mebibytes}M")
    }
}

/// `a, b and c`, or `a, b and 4 more` past `most` items.
pub fn list<S: AsRef<str>>(items: &[S], most: usize) -> String {
    let mut shown: Vec<String> = items.iter().take(most).map(|item| item.as_ref().to_owned()).collect();
    if items.len() > most {
        shown.push(format!("{} more", grouped((items.len() - most) as u64)));
    }
    match shown.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => shown.concat(),
    }
}

/// Counts by name, largest first, with the small ones summed: `ada 42, bo 15, cy 2, others 3`.
pub fn tally<S: AsRef<str>>(counts: impl IntoIterator<Item = (S, u64)>) -> String {
    const NAMED: usize = 3;
    let mut counts: Vec<(S, u64)> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let others: u64 = counts.iter().skip(NAMED).map(|(_, count)| count).sum();
    let named =
        counts.iter().take(NAMED).map(|(name, count)| format!("{} {}", name.as_ref(), grouped(*count)));
    named.chain((others > 0).then(|| format!("others {}", grouped(others)))).collect::<Vec<_>>().join(", ")
}

/// One word of a command that is safe to paste into a shell.
pub fn shell_word(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_=:,./+@%".contains(c);
    // shlex also quotes `=` and `,`, which would make every flag hard to read.
    if !word.is_empty() && word.chars().all(plain) {
        return word.to_owned();
    }
    shlex::try_quote(&word.replace('\0', "")).map(Into::into).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well() {
        assert_eq!(count(1, "GPU"), "1 GPU");
        assert_eq!(count(1_002_003, "job"), "1,002,003 jobs");
        let spans = [-5, 59, 60, 3600, 12_000, 86_400, 190_000].map(SignedDuration::from_secs).map(duration);
        assert_eq!(spans, ["0s", "59s", "1m", "1h", "3h 20m", "1d", "2d 4h"]);
        assert_eq!([2000, 4096, 64_000].map(memory), ["2000M", "4G", "62G"]);
        assert_eq!(list(&["a", "b", "c"], 3), "a, b and c");
        assert_eq!(list(&["a", "b", "c", "d"], 2), "a, b and 2 more");
        assert_eq!(tally([("a", 1), ("b", 9), ("c", 2), ("d", 1), ("e", 3)]), "b 9, e 3, c 2, others 2");
    }

    #[test]
    fn a_shell_word_stays_one_word() {
        assert_eq!(shell_word("--gres=gpu:a100:2"), "--gres=gpu:a100:2");
        for word in ["a|b", "$(reboot)", "it's", "", "two words"] {
            assert_eq!(shlex::split(&shell_word(word)).unwrap(), [word]);
            assert_ne!(shell_word(word), word);
        }
    }
}
