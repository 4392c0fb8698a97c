//! From the words and variables that the program was started with to a [`Cli`].

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue};
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches};
use qlens_model::ErrorCode;

use super::{Cli, help, is_kubectl_plugin};

impl Cli {
    /// A source named by a flag replaces all that variables name, instead of joining them.
    pub(crate) fn read() -> Self {
        const NAMING: [&str; 10] =
            ["server", "slurm", "ssh", "slurmrestd", "kueue", "context", "repo", "org", "from", "demo"];
        // An empty variable, as compose files and CI leave them, is one that is not set.
        let command = Self::command().mut_args(|arg| match arg.get_env().and_then(std::env::var_os) {
            Some(value) if value.is_empty() => arg.env(None),
            _ => arg,
        });
        let command = if is_kubectl_plugin() { command.bin_name("kubectl qlens") } else { command };
        let words = subcommand_first(&command);
        let command = help::arranged(command, words.get(1));
        let mut matches = command.clone().try_get_matches_from(&words).unwrap_or_else(|error| refuse(&error));
        if NAMING.iter().any(|id| matches.value_source(id) == Some(ValueSource::CommandLine)) {
            let is_typed = |id| matches.value_source(id) == Some(ValueSource::CommandLine);
            // These only qualify a source, so they stay if that source is the one named.
            let qualifiers = [
                ("namespace", is_typed("kueue") || is_typed("context") || is_typed("server")),
                ("pools", is_typed("repo") || is_typed("org") || is_typed("from")),
            ];
            let unwanted = qualifiers
                .into_iter()
                .filter(|(_, stays)| !stays)
                .map(|(id, _)| id)
                .chain(NAMING)
                .chain(["source"]);
            matches = unwanted
                .fold(command, |command, id| command.mut_arg(id, |arg| arg.env(None)))
                .try_get_matches_from(&words)
                .unwrap_or_else(|error| refuse(&error));
        }
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

/// The flags were not understood, so only the words tell whether JSON is wanted.
fn refuse(error: &clap::Error) -> ! {
    let words = Vec::from_iter(std::env::args_os());
    let wants_json = words.iter().any(|word| word == "--json" || word == "--format=json")
        || words.windows(2).any(|pair| pair == ["--format", "json"]);
    if wants_json && error.use_stderr() {
        let text = error.to_string();
        let cause = text.split("\n\n").next().unwrap_or_default();
        crate::output::print_error(cause.trim_start_matches("error: "), ErrorCode::Usage);
    }
    error.exit()
}

/// clap lets a flag after the subcommand replace the same flag before it, and misses their conflicts.
fn subcommand_first(command: &clap::Command) -> Vec<OsString> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let is_subcommand = |at: &usize| {
        command.find_subcommand(&words[*at]).is_some()
            && command
                .clone()
                .try_get_matches_from(&words[..*at])
                .is_ok_and(|flags| flags.subcommand().is_none())
    };
    if let Some(at) = (2..words.len()).find(is_subcommand) {
        words[1..=at].rotate_right(1);
    }
    // Any other word is more likely a mistyped command than a job's name.
    if let Err(error) = command.clone().try_get_matches_from(&words)
        && let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand)
        && (word.starts_with(|c: char| c.is_ascii_digit() || c == '#') || word.contains("://"))
    {
        words.insert(1, "why".into());
    }
    words
}
