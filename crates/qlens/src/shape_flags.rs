//! sbatch's flags on qlens's own command line.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use qlens_sbatch::{SHAPE_OPTIONS, Submission};

/// Each option given, by its long name, in the order typed.
#[derive(Debug, Default)]
pub(crate) struct ShapeFlags(Vec<(&'static str, String)>);

impl ShapeFlags {
    pub(crate) fn add_to(&self, submission: &mut Submission) {
        self.0.iter().for_each(|(long, value)| submission.add_flag(long, value));
    }
}

/// The rest of sbatch's options are taken too, so that a whole command can be pasted. qlens has its own
/// `--wait`, `--verbose`, `--partition` and `--clusters`.
fn others() -> impl Iterator<Item = (&'static str, Option<char>, bool)> {
    qlens_sbatch::other_options()
        .filter(|(long, ..)| !["wait", "verbose", "partition", "clusters"].contains(long))
}

fn flag(long: &'static str, short: Option<char>, needs_value: bool) -> Arg {
    let arg = Arg::new(long).long(long).short(short).action(ArgAction::Set).overrides_with(long);
    if needs_value { arg } else { arg.num_args(0..=1).require_equals(true).default_missing_value("") }
}

impl Args for ShapeFlags {
    fn augment_args(command: Command) -> Command {
        let own = SHAPE_OPTIONS.iter().map(|option| {
            flag(option.long, option.short, option.value.is_some())
                .aliases((option.long == "ntasks-per-node").then_some("tasks-per-node"))
                .help(option.help)
                .help_heading("The shape, as for sbatch")
                .value_name(option.value.unwrap_or(if option.long == "nice" { "N" } else { "SCOPE" }))
        });
        command
            .args(own)
            .args(others().map(|(long, short, needs_value)| flag(long, short, needs_value).hide(true)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for ShapeFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let names = SHAPE_OPTIONS.iter().map(|option| option.long).chain(others().map(|(long, ..)| long));
        let mut given: Vec<_> =
            names.filter_map(|long| Some((long, matches.get_one::<String>(long)?.clone()))).collect();
        given.sort_by_key(|(long, _)| matches.index_of(long));
        Ok(Self(given))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
