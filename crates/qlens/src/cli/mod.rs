//! The command line.

mod changes;
mod continuous;
mod global;
mod help;
mod words;

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use qlens_report::{Grouping, Moment, Owner, RowFilter, parse_span};
use regex::{Regex, RegexBuilder};

use crate::shape_flags::ShapeFlags;
pub(crate) use changes::ChangeFlags;
pub(crate) use continuous::{
    CollectArgs, LogLevel, RecordKind, SHORTEST_TOP_INTERVAL, ServeArgs, SprioArgs, TopArgs,
};
pub(crate) use global::{ReadingFlags, SourceFlags, ViewFlags};

pub(crate) const LONGEST_TIMEOUT_S: u64 = 86_400;

/// Whether the binary was run by the name under which `kubectl qlens` finds it.
pub(crate) fn is_kubectl_plugin() -> bool {
    std::env::args_os().next().is_some_and(|name| PathBuf::from(name).ends_with("kubectl-qlens"))
}

/// Where you are in line on a shared GPU cluster, why, and what is really free. qlens only reads.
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
    #[command(flatten)]
    Report(ReportCommand),
    /// Where a job would start soonest; with no shape, what is free
    Fit(FitArgs),
    /// Block until jobs start, or are done. Exits with 4 if one is cancelled first, 5 on --timeout, and 6 if one fails
    Wait(WaitArgs),
    /// Bring the history up to date, and train the forecast on it
    Sync {
        /// How far back to read: a span, or a date
        #[arg(long, default_value = "30d", value_name = "WHEN")]
        since: Moment,
        /// Keep the jobs under this source's name, as when loading its saved output
        #[arg(long = "as", value_name = "NAME")]
        name: Option<String>,
    },
    /// Measure the forecast on a trace, or on the history
    Backtest {
        /// In the Standard Workload Format, plain or gzipped
        trace: Option<PathBuf>,
        /// Write each job's forecast to this CSV file
        #[arg(long, value_name = "FILE")]
        predictions: Option<PathBuf>,
    },
    /// Kueue's decisions, cycle by cycle, from its controller's log
    Tournament(TournamentFlags),
    /// A dashboard in the terminal: pools, queue, running jobs, what fits and shares
    Top(TopArgs),
    /// Poll each source once for everyone, and serve a web page, a JSON API and metrics
    Serve(ServeArgs),
    /// The questions as tools for coding agents, by the Model Context Protocol on stdin and stdout
    Mcp,
    /// Send records to stdout, a file, a webhook or OTLP, once or on an interval
    Collect(CollectArgs),
    /// Send Slurm's priorities as `gcm sprio` does
    Sprio(SprioArgs),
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
    /// Write the manual pages into a folder, such as ~/.local/share/man/man1
    Man { dir: PathBuf },
}

#[derive(Debug, Subcommand)]
pub(crate) enum ReportCommand {
    /// Each pool's capacity, demand and diagnosis
    Status {
        #[command(flatten)]
        pools: PoolPattern,
        /// Also show pools with no capacity and no jobs
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        changes: ChangeFlags,
    },
    /// Waiting jobs, in the order that the scheduler tries them
    Queue {
        #[command(flatten)]
        pools: PoolPattern,
        /// Only the jobs that will never start, with their owners
        #[arg(long)]
        never: bool,
        /// A line for each job, or for each pull request or CI run that is held
        #[arg(long, default_value = "job", conflicts_with_all = ["never", "ChangeFlags"])]
        by: QueueLines,
        #[command(flatten)]
        changes: ChangeFlags,
    },
    /// Running jobs, the first to end first
    Running(PoolPattern),
    /// Nodes or runners, with the GPUs that a new job could really use
    Nodes(PoolPattern),
    /// Why a job waits, when it will start and be done, and what to change; or how it ended
    Why {
        /// Its id, name or URL, a form such as 111_7, or a CI run, pull request or branch [default: your next]
        job: Option<String>,
        #[command(flatten)]
        changes: ChangeFlags,
    },
    /// The limits and budgets that bind you, and the accounts, QOS or queues that you may use
    Limits,
    /// The factors of each waiting job's priority; with JOB, beside the job ahead; with --me, your shares too
    Priority { job: Option<String> },
    /// The fair-share tree
    Shares,
    /// How long jobs have waited in each pool
    Waits {
        #[command(flatten)]
        pools: PoolPattern,
        #[command(flatten)]
        period: PeriodFlags,
        /// Split each pool's waits further
        #[arg(long, default_value = "pool", value_parser = grouping(&Grouping::NAMES))]
        by: Grouping,
        /// Only jobs of exactly so many GPUs
        #[arg(long, value_name = "GPUS")]
        size: Option<u64>,
    },
    /// GPU-hours, CPU-hours or runner-hours, with each one's share and the change from the period before
    Usage {
        #[command(flatten)]
        pools: PoolPattern,
        #[command(flatten)]
        period: PeriodFlags,
        /// Whose hours are summed
        #[arg(long, default_value = "account", value_parser = grouping(&["account", "user", "pool"]))]
        by: Grouping,
    },
    /// Play the past again, on the site as it is and with changes
    Simulate {
        #[command(flatten)]
        pools: PoolPattern,
        #[command(flatten)]
        period: PeriodFlags,
        /// Split each pool's waits, to show who gains and who loses
        #[arg(long, default_value = "pool", value_parser = grouping(&Grouping::NAMES))]
        by: Grouping,
        #[command(flatten)]
        changes: ChangeFlags,
    },
    /// Each pool's use and queue over time, from the history
    Trends {
        #[command(flatten)]
        pools: PoolPattern,
        /// A span such as 7d, a date, or `all`
        #[arg(long, default_value = "24h", value_name = "WHEN")]
        since: Moment,
        /// The end of the period [default: now]
        #[arg(long, value_name = "WHEN")]
        until: Option<Moment>,
        /// Show the usage of this share's children instead; with no name, that of the roots
        #[arg(long, value_name = "NAME", conflicts_with = "pattern")]
        shares: Option<Option<String>>,
    },
}

fn grouping(names: &[&'static str]) -> impl TypedValueParser<Value = Grouping> {
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Grouping>())
}

#[derive(Debug, Args)]
pub(crate) struct PeriodFlags {
    /// A span such as 24h, a date, or `all`
    #[arg(long, default_value = "7d", value_name = "WHEN")]
    pub since: Moment,
    /// The end of the period [default: now]
    #[arg(long, value_name = "WHEN")]
    pub until: Option<Moment>,
}

#[derive(Debug, Args)]
pub(crate) struct PoolPattern {
    /// Only the pools or GPU models whose names match, in any case
    #[arg(value_name = "REGEX", value_parser = |text: &str| RegexBuilder::new(text).case_insensitive(true).build())]
    pub pattern: Option<Regex>,
}

#[derive(Debug, Args)]
pub(crate) struct FitArgs {
    /// A batch script, or a Job or Workload manifest, that gives the shape; flags override it. With --pty, the shell
    pub script: Option<PathBuf>,
    /// Give the command for an interactive job, with srun
    #[arg(long)]
    pub pty: bool,
    /// With no shape: the table of every size and class
    #[arg(long)]
    pub all: bool,
    /// The same table, of only these classes, such as a100 or a100+
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub class: Vec<String>,
    #[command(flatten)]
    pub shape: ShapeFlags,
    /// Block until the shape would start somewhere
    #[arg(long, help_heading = "Waiting")]
    pub wait: bool,
    #[command(flatten)]
    pub patience: Patience,
    #[command(flatten)]
    pub changes: ChangeFlags,
}

#[derive(Debug, Args)]
pub(crate) struct WaitArgs {
    /// Each one as for `why`; with --me or --user, all open jobs
    #[arg(value_name = "JOB")]
    pub jobs: Vec<String>,
    /// An array has started when any task has, and is done when all are
    #[arg(long, default_value = "start", help_heading = "Waiting")]
    pub until: Until,
    /// Run this in a shell at each start, end or failure, with the facts in QLENS_EVENT and QLENS_JOB_*
    #[arg(long, value_name = "COMMAND", help_heading = "Waiting")]
    pub exec: Option<String>,
    #[command(flatten)]
    pub patience: Patience,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum QueueLines {
    Job,
    Run,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Until {
    #[value(alias = "started")]
    Start,
    Done,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Waiting")]
pub(crate) struct Patience {
    /// Give up after this long, such as 90s or 2h
    #[arg(long, value_name = "SPAN", value_parser = parse_span)]
    pub timeout: Option<Duration>,
    /// Time between two looks
    #[arg(long, value_name = "SPAN", default_value = "30s", value_parser = parse_span)]
    pub interval: Duration,
}

#[derive(Debug, Args)]
pub(crate) struct TournamentFlags {
    /// The log, plain or gzipped; - is stdin, as from `kubectl logs`
    #[arg(default_value = "-")]
    pub log: PathBuf,
    /// Only cycles with this workload, or this Job's
    #[arg(long, value_name = "NAME")]
    pub workload: Option<String>,
    /// Only cycles with this ClusterQueue
    #[arg(long, value_name = "NAME")]
    pub queue: Option<String>,
    /// Only this cohort
    #[arg(long, value_name = "NAME")]
    pub cohort: Option<String>,
    /// From this time on: an instant, a date, or a span such as 10m
    #[arg(long, value_name = "WHEN")]
    pub since: Option<Moment>,
    /// Up to this time
    #[arg(long, value_name = "WHEN")]
    pub until: Option<Moment>,
}

impl Cli {
    pub(crate) fn filter(&self, pattern: Option<&PoolPattern>) -> RowFilter {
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
        RowFilter {
            pattern: pattern.and_then(|pools| pools.pattern.clone()),
            pools: trimmed(&pools),
            owner,
            ..RowFilter::default()
        }
    }
}
