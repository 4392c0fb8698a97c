//! sbatch's flags on qlens's own command line.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use qlens_model::{Error, SHAPE_OPTIONS, Shape};

/// Each option given, by its index in [`SHAPE_OPTIONS`], in the order typed.
#[derive(Debug, Default)]
pub(crate) struct ShapeFlags(Vec<(usize, String)>);

impl ShapeFlags {
    pub(crate) fn apply_to(&self, shape: &mut Shape) -> Result<(), Error> {
        self.0.iter().try_for_each(|(option, value)| shape.set(&SHAPE_OPTIONS[*option], value))
    }
}

impl Args for ShapeFlags {
    fn augment_args(command: Command) -> Command {
        command.args(SHAPE_OPTIONS.iter().map(|option| {
            let arg = Arg::new(option.long).long(option.long).short(option.short).help(option.help);
            let arg = arg
                .help_heading("The shape, as for sbatch")
                .action(ArgAction::Set)
                .overrides_with(option.long);
            match option.value {
                Some(name) => arg.value_name(name),
                None => {
                    arg.num_args(0..=1).require_equals(true).default_missing_value("").value_name("SCOPE")
                }
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for ShapeFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = SHAPE_OPTIONS.iter().enumerate();
        let mut given: Vec<_> = given
            .filter_map(|(at, option)| Some((at, matches.get_one::<String>(option.long)?.clone())))
            .collect();
        given.sort_by_key(|(at, _)| matches.index_of(SHAPE_OPTIONS[*at].long));
        Ok(Self(given))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
