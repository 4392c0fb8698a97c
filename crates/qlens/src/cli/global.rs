//! The flags that every command takes.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::LONGEST_TIMEOUT_S;
use crate::output::Format;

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
    /// A made-up organisation, for trying qlens with no scheduler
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
