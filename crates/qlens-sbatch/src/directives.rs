//! The text of `#SBATCH` lines.

use lexopt::Arg;

use crate::options::{SWITCHES, completed, long_for, needs_value};
use crate::setting::{OptionOrigin, Setting};
use crate::wording::Rejection;

/// The options of pyxis, a plugin that many GPU sites have.
const PLUGIN_PREFIXES: [&str; 2] = ["container-", "no-container-"];

/// Splits a line as sbatch does. Unlike in a shell, `#` begins a comment within a word too, and an empty word ends
/// the line.
pub(crate) fn words(line: &str) -> Result<Vec<String>, Rejection> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut letters = line.chars();
    while let Some(letter) = letters.next() {
        match (letter, quote) {
            ('\\', _) => word.get_or_insert_default().extend(letters.next()),
            ('"' | '\'', None) => (quote, word) = (Some(letter), Some(word.unwrap_or_default())),
            (_, Some(open)) if letter == open => quote = None,
            ('#', None) => break,
            (_, None) if letter.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(letter),
        }
    }
    let words = words.into_iter().chain(word).take_while(|word| !word.is_empty());
    if quote.is_some() { Err(Rejection::OpenQuote) } else { Ok(words.collect()) }
}

/// As `getopt` does, it takes the `=` of `-p=gpu` for a part of the value.
pub(crate) fn parser(line: &str) -> Result<lexopt::Parser, Rejection> {
    let mut parser = lexopt::Parser::from_args(words(line)?);
    parser.set_short_equals(false);
    Ok(parser)
}

/// The options of one directive, without its `#SBATCH`.
pub(crate) fn settings(
    line: &str,
    origin: OptionOrigin,
    plugin_options: &[String],
) -> Result<Vec<Setting>, Rejection> {
    let (mut parser, mut settings) = (parser(line)?, Vec::new());
    let is_of_plugin = |name: &str| {
        plugin_options.iter().any(|option| option.trim_start_matches('-') == name)
            || (PLUGIN_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && completed(name).is_err())
    };
    while let Some(argument) = parser.next().map_err(|cause| Rejection::NotAnOption(cause.to_string()))? {
        let (long, is_short) = match argument {
            Arg::Short(letter) => (long_for(letter).ok_or(Rejection::UnknownLetter(letter))?, true),
            Arg::Long(name) if is_of_plugin(name) => {
                let name = name.to_owned();
                let value = parser.optional_value().or_else(|| parser.values().ok()?.next());
                settings.push(Setting::new(&name, value.unwrap_or_default().to_string_lossy(), origin));
                continue;
            }
            Arg::Long(name) => (completed(name)?, false),
            Arg::Value(word) if word == "hetjob" || word == "packjob" => {
                return Err(Rejection::Heterogeneous);
            }
            Arg::Value(word) => return Err(Rejection::NotAnOption(word.to_string_lossy().into())),
        };
        let value = match needs_value(long) {
            true => Some(parser.value().map_err(|_| Rejection::NoValue(format!("--{long}")))?),
            // In `-HN2`, the rest of the word is more options.
            false if is_short && SWITCHES.contains(&long) => None,
            false => parser.optional_value(),
        };
        settings.push(Setting::new(long, value.unwrap_or_default().to_string_lossy(), origin));
    }
    Ok(settings)
}
