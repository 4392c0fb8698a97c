//! The command line.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use qlens_report::{Filter, Owner};
use regex::{Regex, RegexBuilder};

use crate::output::Format;
use crate::shape_flags::ShapeFlags;

/// Where you are in line on a shared GPU cluster, why, and what is really free.
///
/// With no command: your jobs, above a summary of the pools. qlens only reads.
#[derive(Debug, Parser)]
#[command(name = "qlens", version, args_override_self = true, max_term_width = 100)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub view: ViewFlags,
    #[command(flatten)]
    pub sources: SourceFlags,
    #[command(flatten)]
    pub reading: ReadingFlags,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Each pool's capacity, demand and diagnosis
    Status {
        #[command(flatten)]
        pools: PoolPattern,
        /// Also show pools with no capacity and no jobs
        #[arg(long)]
        all: bool,
    },
    /// Waiting jobs, in the order that the scheduler tries them
    Queue(PoolPattern),
    /// Running jobs, the first to end first
    Running(PoolPattern),
    /// Nodes, with the GPUs that a new job could really use
    Nodes(PoolPattern),
    /// What could start now, and where; with no shape, the table of all shapes
    Fit {
        /// A batch script, whose #SBATCH lines give the shape; flags override them
        script: Option<PathBuf>,
        #[command(flatten)]
        shape: ShapeFlags,
    },
    /// The factors of each waiting job's priority; with JOB, beside the job ahead
    Priority { job: Option<String> },
    /// The fair-share tree
    Shares,
    /// Save the scheduler's raw replies, to replay with --from
    Snapshot {
        /// A new or empty folder
        dir: PathBuf,
        /// Replace users, accounts and job names, and drop free text, for a bug report
        #[arg(long)]
        anonymize: bool,
    },
    /// Check the set-up, and say what each source can and cannot show
    Doctor,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, Args)]
pub(crate) struct PoolPattern {
    /// Only pools whose names match, in any case
    #[arg(value_name = "REGEX", value_parser = |text: &str| RegexBuilder::new(text).case_insensitive(true).build())]
    pub pattern: Option<Regex>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "What to show")]
pub(crate) struct ViewFlags {
    /// Only these pools, by exact name
    #[arg(
        short,
        long,
        visible_alias = "partition",
        global = true,
        value_name = "A,B",
        value_delimiter = ','
    )]
    pub pool: Vec<String>,
    /// Only these users' jobs, in their true positions; on `fit`, whose limits apply
    #[arg(short, long, global = true, value_name = "NAME", value_delimiter = ',')]
    pub user: Vec<String>,
    /// Only your jobs
    #[arg(long, global = true, conflicts_with = "user")]
    pub me: bool,
    /// How to write the answer [default: table]
    #[arg(long, global = true, env = "QLENS_FORMAT", ignore_case = true)]
    pub format: Option<Format>,
    /// Short for --format json
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Where to read")]
pub(crate) struct SourceFlags {
    /// Slurm, through its commands on this machine
    #[arg(long, global = true, env = "QLENS_SLURM", value_parser = BoolishValueParser::new())]
    pub slurm: bool,
    /// Slurm, through your ssh to a login node
    #[arg(long, global = true, env = "QLENS_SSH", value_name = "HOST")]
    pub ssh: Option<String>,
    /// Slurm, through slurmrestd, with the token in SLURM_JWT
    #[arg(long, global = true, env = "QLENS_SLURMRESTD", hide_env_values = true, value_name = "URL")]
    pub slurmrestd: Option<String>,
    /// A snapshot folder or a saved reply, plain or gzipped; - is stdin. Repeatable
    #[arg(long, global = true, env = "QLENS_FROM", value_name = "PATH")]
    pub from: Vec<PathBuf>,
    /// Recordings built into qlens, for trying it with no scheduler
    #[arg(long, global = true, env = "QLENS_DEMO", value_parser = BoolishValueParser::new())]
    pub demo: bool,
    /// Only these sources, by name or kind
    #[arg(long, global = true, env = "QLENS_SOURCE", value_name = "NAME", value_delimiter = ',')]
    pub source: Vec<String>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "How to read")]
pub(crate) struct ReadingFlags {
    /// The configuration [default: ~/.config/qlens/config.toml, else /etc/qlens/config.toml]
    #[arg(long, global = true, env = "QLENS_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// How long to wait for a source [default: 30]
    #[arg(long, global = true, env = "QLENS_SOURCE_TIMEOUT", value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=86_400))]
    pub source_timeout: Option<u64>,
    /// The instant of saved files [default: their own, else the present]
    #[arg(long, global = true, env = "QLENS_NOW", value_name = "RFC3339")]
    pub now: Option<Timestamp>,
    /// The zone of times in tables, and of saved times that have none [default: the local one]
    #[arg(long, global = true, env = "QLENS_TIMEZONE", value_name = "ZONE", value_parser = TimeZone::get)]
    pub timezone: Option<TimeZone>,
}

impl Cli {
    /// A source named by a flag replaces all that variables name, instead of joining them.
    pub(crate) fn read() -> Self {
        let source_flags = SourceFlags::augment_args(clap::Command::new(""));
        let ids: Vec<&clap::Id> = source_flags.get_arguments().map(clap::Arg::get_id).collect();
        let mut matches = Self::command().get_matches();
        if ids
            .iter()
            .any(|id| *id != "source" && matches.value_source(id.as_str()) == Some(ValueSource::CommandLine))
        {
            let without_variable =
                |command: clap::Command, id: &&clap::Id| command.mut_arg(id, |arg| arg.env(None));
            matches = ids.iter().fold(Self::command(), without_variable).get_matches();
        }
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }

    pub(crate) fn filter(&self, pattern: Option<&PoolPattern>) -> Filter {
        let trimmed = |names: &[String]| {
            names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
        };
        let owner = match (self.view.me, &self.view.user[..]) {
            (true, _) => Owner::Me,
            (false, []) => Owner::Anyone,
            (false, names) => Owner::Named(trimmed(names)),
        };
        // `sinfo` marks the default partition with a star, and people paste it.
        let pools: Vec<String> =
            self.view.pool.iter().map(|pool| pool.trim_end_matches('*').to_owned()).collect();
        Filter { pattern: pattern.and_then(|pools| pools.pattern.clone()), pools: trimmed(&pools), owner }
    }
}

impl ReadingFlags {
    pub(crate) fn zone(&self) -> TimeZone {
        self.timezone.clone().unwrap_or_else(TimeZone::system)
    }
}
