//! The flags of the commands that keep running.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use qlens_export::SinkKind;

/// The least time between two of `top`'s reads, even those that are asked for by hand.
pub(crate) const SHORTEST_TOP_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub(crate) struct TopArgs {
    /// Time between two reads, at least 10s [default: 60s for a scheduler, 15s for a server]
    #[arg(long, value_name = "SPAN", value_parser = top_interval)]
    pub interval: Option<Duration>,
}

fn top_interval(text: &str) -> Result<Duration, String> {
    let least = SHORTEST_TOP_INTERVAL.as_secs();
    Some(qlens_report::parse_span(text)?)
        .filter(|span| *span >= SHORTEST_TOP_INTERVAL)
        .ok_or_else(|| format!("the shortest interval is {least}s, since everyone shares the scheduler"))
}

#[derive(Debug, clap::Args)]
pub(crate) struct ServeArgs {
    /// Any address but loopback needs a way to know callers, or --public
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9466", value_parser = address)]
    pub listen: SocketAddr,
    /// Also listen on this Unix socket, where the kernel names each caller. qlens looks for /run/qlens/qlens.sock
    #[arg(long, value_name = "PATH")]
    pub socket: Option<PathBuf>,
    /// Speak HTTPS, with this certificate or chain in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// What a proxy leaves before each route, such as /node/login1/9466
    #[arg(long, value_name = "PATH", default_value = "/", value_parser = base_path)]
    pub base_path: String,
    /// The header in which a proxy gives the caller's login name
    #[arg(long, value_name = "NAME", requires = "proxy_peer")]
    pub proxy_header: Option<reqwest::header::HeaderName>,
    /// Trust that header only from these addresses, or from these accounts on the socket
    #[arg(long, value_name = "PEER", value_delimiter = ',', requires = "proxy_header")]
    pub proxy_peer: Vec<String>,
    /// Take callers' own Kubernetes tokens, which the Kueue source's API server checks
    #[arg(long)]
    pub kubernetes_tokens: bool,
    /// On a private source, show each known caller their own jobs, and only counts of the others
    #[arg(long, conflicts_with_all = ["show_private", "hide_names"])]
    pub show_own: bool,
    /// Answer only known callers, and show all to the bearer of the token in this file [default: the one in QLENS_TOKEN, if any]
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Answer anyone who can reach the address, with no token
    #[arg(long, conflicts_with = "token_file")]
    pub public: bool,
    /// With no token, also serve what only this account may see: Kueue, GitHub, Slurm under PrivateData
    #[arg(long)]
    pub show_private: bool,
    /// Replace the names of users, accounts and jobs
    #[arg(long)]
    pub hide_names: bool,
    /// A name that clients reach this server by, besides localhost and addresses
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub allow_host: Vec<String>,
    /// Time between two polls of a source, unless the configuration gives it its own
    #[arg(long, value_name = "SPAN", default_value = "60s", value_parser = interval)]
    pub interval: Duration,
}

/// With no slash at its end.
fn base_path(text: &str) -> Result<String, String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-._~".contains(c);
    let path = format!("/{}", text.trim_matches('/'));
    path.chars()
        .all(is_plain)
        .then(|| path.trim_end_matches('/').into())
        .ok_or_else(|| "give a path such as /qlens".into())
}

/// `9466` and `:9466` are on loopback.
fn address(text: &str) -> Result<SocketAddr, String> {
    let whole = text
        .trim_start_matches(':')
        .parse::<u16>()
        .map_or(text.to_owned(), |port| format!("127.0.0.1:{port}"));
    whole
        .to_socket_addrs()
        .ok()
        .and_then(|mut found| found.next())
        .ok_or_else(|| "give an address and a port, such as 127.0.0.1:9466".into())
}

#[derive(Debug, clap::Args)]
pub(crate) struct CollectArgs {
    /// What the records describe
    pub kind: RecordKind,
    /// Where they go: stdout, file, webhook, otel or do_nothing
    #[arg(long, value_name = "NAME", default_value = "stdout")]
    pub sink: SinkKind,
    /// An option of the sink, such as file_path=FILE, url=URL or otel_endpoint=URL. Repeatable
    #[arg(short = 'o', long = "sink-opt", value_name = "KEY=VALUE")]
    pub sink_options: Vec<String>,
    /// Send one round and leave, with status 1 if any record was dropped
    #[arg(long)]
    pub once: bool,
    /// From the start of one round to the start of the next
    #[arg(long, value_name = "SPAN", default_value = "120s", value_parser = interval)]
    pub interval: Duration,
    /// Further tries of a write that fails
    #[arg(long, value_name = "N", default_value_t = 2)]
    pub retries: u32,
    /// The most JSON in one write, such as 500k; 0 for a whole round
    #[arg(long, value_name = "BYTES", default_value = "1M", value_parser = bytes)]
    pub chunk_size: usize,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub(crate) enum RecordKind {
    /// Each waiting job's priority, with every factor
    Priority,
    /// Each waiting job's place, reason and start
    Queue,
    /// Each pool's capacity, demand and diagnosis
    Pools,
    /// The fair-share tree
    Shares,
    /// Each node or runner
    Nodes,
}

fn interval(text: &str) -> Result<Duration, String> {
    Some(qlens_report::parse_span(text)?)
        .filter(|span| span.as_secs() > 0)
        .ok_or_else(|| "the shortest interval is 1 second".into())
}

fn bytes(text: &str) -> Result<usize, String> {
    let text = text.trim();
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let scale = match unit {
        "" => Some(1),
        "k" | "K" => Some(1000),
        "M" => Some(1_000_000),
        _ => None,
    };
    let bytes = scale.and_then(|scale| digits.parse::<usize>().ok()?.checked_mul(scale));
    bytes.ok_or_else(|| "give a number of bytes, such as 4096, 500k or 1M".into())
}

#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct SprioArgs {
    /// Where records go: stdout, file, webhook, otel or do_nothing [default: stdout]
    #[arg(long, value_name = "NAME")]
    pub sink: Option<SinkKind>,
    /// An option of the sink, with a YAML value. Repeatable
    #[arg(short = 'o', long = "sink-opt", alias = "sink-opts", value_name = "KEY=VALUE")]
    pub sink_opts: Vec<String>,
    /// The cluster's name in each record [default: Slurm's ClusterName]
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<String>,
    /// Make derived_cluster CLUSTER.PARTITION
    #[arg(long)]
    pub heterogeneous_cluster_v1: bool,
    /// From the start of one round to the start of the next [default: 120]
    #[arg(long, value_name = "SECONDS", value_parser = interval)]
    pub interval: Option<Duration>,
    /// Send one round and leave, with status 1 if any record was dropped
    #[arg(long)]
    pub once: bool,
    /// Further tries of a write that fails [default: 2]
    #[arg(long, value_name = "N")]
    pub retries: Option<u32>,
    /// The most JSON in one write, such as 500k; 0 for a whole round [default: 1M]
    #[arg(long, value_name = "BYTES", value_parser = bytes)]
    pub chunk_size: Option<usize>,
    /// Print the records, whatever the sink
    #[arg(short = 'n', long)]
    pub dry_run: bool,
    /// The least that is logged [default: info]
    #[arg(long, value_name = "LEVEL", ignore_case = true)]
    pub log_level: Option<LogLevel>,
    /// Log to sprio_logs/sprio.log in this folder, instead of stderr
    #[arg(long, value_name = "DIR")]
    pub log_folder: Option<PathBuf>,
    /// Log to stdout
    #[arg(long)]
    pub stdout: bool,
    /// GCM's configuration, whose [gcm.sprio] gives defaults for these flags. --config takes it too
    /// [default: /etc/fb-gcm/config.toml]
    #[arg(long, value_name = "FILE")]
    pub gcm_config: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum LogLevel {
    Debug,
    Info,
    Warning,
    Error,
    Critical,
}
