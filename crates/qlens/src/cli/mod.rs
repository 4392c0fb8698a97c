//! The command line.

mod changes;
mod continuous;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue};
use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use qlens_model::ErrorCode;
use qlens_report::{Grouping, Moment, Owner, RowFilter, parse_span};
use regex::{Regex, RegexBuilder};

use crate::output::Format;
use crate::shape_flags::ShapeFlags;
pub(crate) use changes::ChangeFlags;
pub(crate) use continuous::{
    CollectArgs, LogLevel, RecordKind, SHORTEST_TOP_INTERVAL, ServeArgs, SprioArgs, TopArgs,
};

pub(crate) const LONGEST_TIMEOUT_S: u64 = 86_400;

/// Whether the binary was run by the name under which `kubectl qlens` finds it.
pub(crate) fn is_kubectl_plugin() -> bool {
    std::env::args_os().next().is_some_and(|name| PathBuf::from(name).ends_with("kubectl-qlens"))
}

/// Where you are in line on a shared GPU cluster, why, and what is really free.
///
/// With no command: your work, and what is free. `qlens 48` is `qlens why 48`. qlens only reads.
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
    /// What could start now, and where; with no shape, the table of all shapes
    Fit {
        /// A batch script, or a Job or Workload manifest, that gives the shape; flags override it
        script: Option<PathBuf>,
        #[command(flatten)]
        shape: ShapeFlags,
        /// Block until the shape would start somewhere
        #[arg(long, help_heading = "Waiting")]
        wait: bool,
        #[command(flatten)]
        patience: Patience,
        #[command(flatten)]
        changes: ChangeFlags,
    },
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
    /// Only pools whose names match, in any case
    #[arg(value_name = "REGEX", value_parser = |text: &str| RegexBuilder::new(text).case_insensitive(true).build())]
    pub pattern: Option<Regex>,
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
    /// Only these fields of each row, as JSON names them; a.b is a field of a
    #[arg(long, global = true, value_name = "A,B", value_delimiter = ',')]
    pub fields: Vec<String>,
    /// Only the first N rows
    #[arg(long, global = true, value_name = "N")]
    pub limit: Option<usize>,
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
    /// Kueue, through your kubeconfig or the in-cluster account
    #[arg(long, global = true, env = "QLENS_KUEUE", value_parser = BoolishValueParser::new())]
    pub kueue: bool,
    /// Kueue, in this kubeconfig context
    #[arg(long, global = true, env = "QLENS_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,
    /// Kueue, with this namespace as yours
    #[arg(long, global = true, env = "QLENS_NAMESPACE", value_name = "NS")]
    pub namespace: Option<String>,
    /// GitHub Actions, for these repositories; . is the checkout's
    #[arg(long, global = true, env = "QLENS_REPO", value_name = "OWNER/NAME", value_delimiter = ',')]
    pub repo: Vec<String>,
    /// GitHub Actions, for the repositories of these organisations that have been active of late
    #[arg(long, global = true, env = "QLENS_ORG", value_name = "NAME", value_delimiter = ',')]
    pub org: Vec<String>,
    /// A runners.yaml that lists each pool's runners
    #[arg(long, global = true, env = "QLENS_POOLS", value_name = "FILE")]
    pub pools: Option<PathBuf>,
    /// A running `qlens serve`, with any token in QLENS_TOKEN
    #[arg(long, global = true, env = "QLENS_SERVER", hide_env_values = true, value_name = "URL")]
    pub server: Option<String>,
    /// A snapshot folder or a saved reply, plain or gzipped; - is stdin. Repeatable
    #[arg(long, global = true, env = "QLENS_FROM", value_name = "PATH")]
    pub from: Vec<PathBuf>,
    /// Recordings built into qlens, for trying it with no scheduler
    #[arg(long, global = true, env = "QLENS_DEMO", value_parser = BoolishValueParser::new())]
    pub demo: bool,
    /// Only these sources, by name or kind
    #[arg(long, global = true, env = "QLENS_SOURCE", value_name = "NAME", value_delimiter = ',')]
    pub source: Vec<String>,
    /// These Slurm clusters, each as a source of its own; `all` for every one
    #[arg(short = 'M', long, global = true, value_name = "A,B", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pub clusters: Vec<String>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "How to read")]
pub(crate) struct ReadingFlags {
    /// The configuration [default: ~/.config/qlens/config.toml, else /etc/qlens/config.toml]
    #[arg(long, global = true, env = "QLENS_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The history [default: ~/.local/share/qlens/history.db]
    #[arg(long, global = true, env = "QLENS_HISTORY", value_name = "FILE")]
    pub history: Option<PathBuf>,
    /// How long to wait for a source [default: 30; for Kueue 60]
    #[arg(long, global = true, env = "QLENS_SOURCE_TIMEOUT", value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=LONGEST_TIMEOUT_S))]
    pub source_timeout: Option<u64>,
    /// The instant of saved files [default: their own, else the present]
    #[arg(long, global = true, env = "QLENS_NOW", value_name = "RFC3339")]
    pub now: Option<Timestamp>,
    /// The zone of times in tables, and of saved times that have none [default: the local one]
    #[arg(long, global = true, env = "QLENS_TIMEZONE", value_name = "ZONE", value_parser = qlens_model::zone::parse)]
    pub timezone: Option<TimeZone>,
    /// Log each request to a scheduler or a server on stderr, with its status, size and time
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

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
            viewer: None,
        }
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

impl SourceFlags {
    pub(crate) fn names_any(&self) -> bool {
        let texts = [&self.ssh, &self.slurmrestd, &self.context, &self.namespace, &self.server];
        let lists = [&self.repo, &self.org, &self.clusters];
        [self.slurm, self.kueue, self.demo, self.pools.is_some(), !self.from.is_empty()].contains(&true)
            || texts.iter().any(|text| text.is_some())
            || lists.iter().any(|list| !list.is_empty())
    }
}

impl ViewFlags {
    pub(crate) fn format(&self) -> Option<Format> {
        if self.json { Some(Format::Json) } else { self.format }
    }
}

impl ReadingFlags {
    pub(crate) fn zone(&self) -> TimeZone {
        self.timezone.clone().unwrap_or_else(TimeZone::system)
    }
}
