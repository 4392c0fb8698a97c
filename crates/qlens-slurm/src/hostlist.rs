//! Host lists such as `b04-[09-10],login1`.
//!
//! The crates for these expand without a bound and cannot fold names back into a list.

use qlens_model::words;

/// More nodes than any cluster has.
pub(crate) const MAX_HOSTS: u64 = 250_000;
const MAX_NAME_BYTES: usize = 255;

/// Splits at the commas that stand outside brackets and parentheses.
pub(crate) fn split_outside_brackets(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    text.split(move |c| {
        match c {
            '[' | '(' => depth += 1,
            ']' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        c == ',' && depth == 0
    })
    .map(str::trim)
    .filter(|item| !item.is_empty())
}

/// The bounds of each range in `1-3,7`, with the width that leading zeros ask for.
fn ranges(text: &str) -> Option<Vec<(u64, u64, usize)>> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let bounds: (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
        (bounds.0 <= bounds.1).then_some((bounds.0.into(), bounds.1.into(), first.len()))
    };
    text.split(',').map(range).collect()
}

/// How many numbers `0-3,8` holds.
pub(crate) fn count_in(text: &str) -> Option<u64> {
    Some(ranges(text)?.iter().map(|(first, last, _)| last - first + 1).sum())
}

/// How many names a list holds, without making them; `None` if it is malformed.
pub(crate) fn size(list: &str) -> Option<u64> {
    split_outside_brackets(list).try_fold(0_u64, |hosts, mut rest| {
        let (mut names, mut bytes) = (1_u64, 0);
        while let Some((prefix, tail)) = rest.split_once('[') {
            let (numbers, after) = tail.split_once(']')?;
            names = names.saturating_mul(count_in(numbers)?);
            bytes += prefix.len() + numbers.split([',', '-']).map(str::len).max()?;
            rest = after;
        }
        (!rest.contains(']') && bytes + rest.len() <= MAX_NAME_BYTES).then(|| hosts.saturating_add(names))
    })
}

/// The size of a list that can be expanded.
pub(crate) fn count(list: &str) -> Result<u64, String> {
    let shown = || list.chars().take(60).collect::<String>();
    match size(list) {
        None if split_outside_brackets(list)
            .any(|name| name.len() > MAX_NAME_BYTES && !name.contains('[')) =>
        {
            Err(format!(
                "the host list {:?} has a name longer than the limit of {MAX_NAME_BYTES} bytes",
                shown()
            ))
        }
        None => Err(format!("cannot read the host list {:?}", shown())),
        Some(hosts @ ..=MAX_HOSTS) => Ok(hosts),
        Some(_) => Err(format!(
            "the host list {:?} names more than the limit of {} hosts",
            shown(),
            words::grouped(MAX_HOSTS)
        )),
    }
}

pub(crate) fn expand(list: &str) -> Result<Vec<String>, String> {
    let mut hosts = Vec::with_capacity(count(list)? as usize);
    for mut rest in split_outside_brackets(list) {
        let mut names = vec![String::new()];
        while let Some((prefix, tail)) = rest.split_once('[')
            && let Some((numbers, after)) = tail.split_once(']')
        {
            let ranges = ranges(numbers).unwrap_or_default();
            let mut longer = Vec::new();
            for name in &names {
                for &(first, last, width) in &ranges {
                    longer.extend((first..=last).map(|number| format!("{name}{prefix}{number:0width$}")));
                }
            }
            (names, rest) = (longer, after);
        }
        hosts.extend(names.into_iter().map(|name| name + rest));
    }
    Ok(hosts)
}

/// The shortest usual form of these names, in the order given.
pub(crate) fn fold<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut groups: Vec<(&str, Vec<(&str, &str)>)> = Vec::new();
    for name in names {
        let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let digits = &name[prefix.len()..];
        let follows = |last: &str| {
            last.parse::<u32>().is_ok_and(|n| format!("{:01$}", u64::from(n) + 1, last.len()) == digits)
        };
        match groups.last_mut() {
            Some((known, runs)) if *known == prefix && !digits.is_empty() && !runs[0].0.is_empty() => {
                match runs.last_mut() {
                    Some(run) if follows(run.1) => run.1 = digits,
                    _ => runs.push((digits, digits)),
                }
            }
            _ => groups.push((prefix, vec![(digits, digits)])),
        }
    }
    let written = groups.iter().map(|(prefix, runs)| match runs[..] {
        [(first, last)] if first == last => format!("{prefix}{first}"),
        _ => {
            let run = |(first, last): &(&str, &str)| {
                if first == last { (*first).to_owned() } else { format!("{first}-{last}") }
            };
            format!("{prefix}[{}]", runs.iter().map(run).collect::<Vec<_>>().join(","))
        }
    });
    written.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn zero_padding_is_kept() {
        assert_eq!(expand("b04-[09-10]").unwrap(), ["b04-09", "b04-10"]);
        assert_eq!(expand("r[1-2]n[9-10],x").unwrap(), ["r1n9", "r1n10", "r2n9", "r2n10", "x"]);
        assert_eq!(fold(["b04-09", "b04-10", "b04-12", "x"]), "b04-[09-10,12],x");
    }

    #[test]
    fn huge_or_broken_lists_are_refused() {
        assert!(expand("n[1-999999999]").unwrap_err().contains("more than"));
        assert!(expand("n[1-9999]x[1-9999]").unwrap_err().contains("more than"));
        for list in ["n[1-", "n]", "n[3-1]", "n[a]", "n[]"] {
            assert!(expand(list).unwrap_err().contains("cannot read"), "{list}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn folding_loses_no_name(names in prop::collection::vec("[ab][0189]{0,2}", 0..12)) {
            prop_assert_eq!(expand(&fold(names.iter().map(String::as_str))).unwrap(), names);
        }
    }
}
