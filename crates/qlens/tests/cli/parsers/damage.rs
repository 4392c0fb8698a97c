//! Damage that leaves the syntax whole, so that the rules behind a parser are reached.

use std::sync::LazyLock;

use fastrand::Rng;
use regex::bytes::Regex;

#[rustfmt::skip]
const ODD_VALUES: [&str; 16] = [
    "", "0", "-1", "65535", "1073741824", "4294967295", "9223372036854775807", "18446744073709551615", "1e308", "9999",
    "253402207200", "9223372036854775807Ei", "null", "\u{e9}", "[", "\n",
];

/// Replaces one number, word or sign, or cuts the input there.
pub(crate) fn damage(input: &mut Vec<u8>, rng: &mut Rng) {
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        ["[0-9]+", "[0-9]+", "[A-Za-z]+", "(?-u)[^A-Za-z0-9]"].map(|pattern| Regex::new(pattern).unwrap())
    });
    let pattern = &PATTERNS[rng.usize(..PATTERNS.len())];
    let mut pick = || Some(pattern.find_at(input, rng.usize(..=input.len()))?.range());
    let Some((target, other)) = pick().zip(pick()) else { return };
    let new = match rng.u8(..20) {
        0 => return input.truncate(target.start),
        1..6 => input[other].to_vec(),
        _ => ODD_VALUES[rng.usize(..ODD_VALUES.len())].into(),
    };
    input.splice(target, new);
}
