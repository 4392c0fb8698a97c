//! `qlens sprio`: the flags, configuration and log of `gcm sprio`, which it replaces.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::FromArgMatches;
use jiff::Timestamp;
use qlens_export::{Collector, Dialect, Level, RoundRecords, Sink, SinkKind, gcm};
use qlens_model::{Body, Error};
use qlens_slurm::{Settings, Slurm};

use super::collect;
use crate::Outcome;
use crate::cli::{Cli, LogLevel, SprioArgs};
use crate::config::ConfigFile;
use crate::output::{inert, say};
use crate::schedulers::SchedulerSettings;

const GCM_CONFIG: &str = "/etc/fb-gcm/config.toml";
const DEFAULT_INTERVAL: Duration = Duration::from_secs(120);
const DEFAULT_RETRIES: u32 = 2;
const DEFAULT_CHUNK_BYTES: usize = 1_000_000;

pub(super) fn run(cli: &Cli, args: &SprioArgs) -> Result<Outcome> {
    let (config, defaults) = configuration(cli.reading.config.as_deref(), args.gcm_config.as_deref())?;
    let args = args.clone().or(defaults);
    let slurm = slurm(cli, &config)?;
    let sink = match args.sink.filter(|_| !args.dry_run) {
        Some(kind) if kind != SinkKind::Stdout => Sink::open(kind, &args.sink_opts, Dialect::Gcm)?,
        // The options may be those of a configured sink that a flag has overridden.
        _ => Sink::open(SinkKind::Stdout, &[], Dialect::Gcm)?,
    };
    let log = Log::open(&args)?;
    let collector = Collector {
        sink,
        interval: (!args.once).then_some(args.interval.unwrap_or(DEFAULT_INTERVAL)),
        retries: args.retries.unwrap_or(DEFAULT_RETRIES),
        chunk_bytes: args.chunk_size.unwrap_or(DEFAULT_CHUNK_BYTES),
        log: &|level, text| log.write(level, text),
    };
    let mut cluster = args.cluster.clone();
    let tally = collector.run::<anyhow::Error>(|now| {
        let name = cluster.take().map_or_else(|| slurm.cluster_name(), Ok)?;
        let envelope = gcm::Envelope::new(cluster.insert(name), args.heterogeneous_cluster_v1, now);
        let rows = slurm.sprio(&gcm::codes())?;
        Ok(Box::new(rows.into_iter().map(move |cells| envelope.record(cells))) as RoundRecords)
    })?;
    Ok(collect::outcome(tally, args.once))
}

/// The one cluster that flags or the configuration name, else the local one.
fn slurm(cli: &Cli, config: &ConfigFile) -> Result<Slurm, Error> {
    let (flags, view) = (&cli.sources, &cli.view);
    if flags.demo || !flags.from.is_empty() || view.me || !view.user.is_empty() || !view.pool.is_empty() {
        let hint = "sprio sends all of a live cluster's queue; `qlens collect priority` takes recordings and filters";
        return Err(Error::Usage(hint.into()));
    }
    let mut named = SchedulerSettings::flagged(flags, &config.sources);
    let is_chosen = !named.is_empty() || !flags.source.is_empty();
    if named.is_empty() {
        let is_picked = |name: &str, kind: &str| {
            flags.source.is_empty() || flags.source.iter().any(|one| one == name || one == kind)
        };
        named.extend(
            config
                .sources
                .iter()
                .filter(|(name, one)| is_picked(name, one.kind()))
                .map(|(_, one)| one.clone()),
        );
    }
    let mut clusters = named
        .into_iter()
        .filter_map(|one| if let SchedulerSettings::Slurm(own) = one { Some(own) } else { None });
    let own = match (clusters.next(), clusters.next()) {
        (Some(only), None) => only,
        (None, _) if !is_chosen || flags.source == ["slurm"] => Settings::default(),
        _ => {
            return Err(Error::Usage(
                "sprio reads one Slurm cluster; pick it with --source NAME, --slurm or --ssh HOST".into(),
            ));
        }
    };
    let clusters = if flags.clusters.is_empty() { own.clusters } else { flags.clusters.clone() };
    let own = Settings { timeout_s: cli.reading.source_timeout.or(own.timeout_s), clusters, ..own };
    match &own.each_cluster()?[..] {
        [] => Ok(Slurm::new(own)),
        [(_, only)] => Ok(Slurm::new(only.clone())),
        _ => Err(Error::Usage("sprio reads one Slurm cluster; pick it with -M NAME".into())),
    }
}

/// Both programs have a `--config`. The file is GCM's if it has a `[gcm]` table.
fn configuration(named: Option<&Path>, of_gcm: Option<&Path>) -> Result<(ConfigFile, SprioArgs), Error> {
    let is_gcms = |path: &&Path| !path.exists() || table(path).is_ok_and(|table| table.contains_key("gcm"));
    let named_gcm = named.filter(|_| of_gcm.is_none()).filter(is_gcms);
    let config = ConfigFile::load(named.filter(|_| named_gcm.is_none()))?;
    let of_gcm = of_gcm.or(named_gcm);
    let path = of_gcm.unwrap_or(Path::new(GCM_CONFIG));
    if path.exists() {
        return Ok((config, SprioArgs::configured(path)?));
    }
    if of_gcm.is_some() {
        say("warning", &format!("{} does not exist, and is ignored as GCM ignores it", path.display()));
    }
    Ok((config, SprioArgs::default()))
}

/// An error quotes no line, which could hold a token.
fn table(path: &Path) -> Result<toml::Table, Error> {
    let bad = |cause: &str| Error::Usage(format!("{}: {cause}", path.display()));
    let text = Body::File(path.to_owned()).text().map_err(|cause| bad(&cause.to_string()))?;
    toml::from_str(&text).map_err(|cause| bad(cause.message()))
}

impl SprioArgs {
    /// Each key of `[gcm.sprio]` is a flag's name, so the table is read as a command line.
    fn configured(path: &Path) -> Result<Self, Error> {
        let table = table(path)?;
        let keys = table.get("gcm").and_then(|gcm| gcm.get("sprio")?.as_table());
        let command = <Self as clap::Args>::augment_args(clap::Command::new("sprio").no_binary_name(true));
        let mut words = Vec::new();
        for (key, value) in keys.into_iter().flatten() {
            let id = key.replace('-', "_");
            let Some(flag) =
                command.get_arguments().find(|arg| arg.get_id() == &id).and_then(clap::Arg::get_long)
            else {
                say("warning", &format!("{}: [gcm.sprio] has no setting {key:?}", path.display()));
                continue;
            };
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                match value {
                    toml::Value::Boolean(is_on) => words.extend(is_on.then(|| format!("--{flag}"))),
                    toml::Value::String(text) => words.push(format!("--{flag}={text}")),
                    number => words.push(format!("--{flag}={number}")),
                }
            }
        }
        command.try_get_matches_from(words).and_then(|matches| Self::from_arg_matches(&matches)).map_err(
            |cause| {
                let message = cause.to_string();
                let first_line = message.lines().next().unwrap_or_default().trim_start_matches("error: ");
                Error::Usage(format!("{}: {first_line}", path.display()))
            },
        )
    }

    fn or(self, defaults: Self) -> Self {
        Self {
            sink: self.sink.or(defaults.sink),
            sink_opts: if self.sink_opts.is_empty() { defaults.sink_opts } else { self.sink_opts },
            cluster: self.cluster.or(defaults.cluster),
            heterogeneous_cluster_v1: self.heterogeneous_cluster_v1 || defaults.heterogeneous_cluster_v1,
            interval: self.interval.or(defaults.interval),
            once: self.once || defaults.once,
            retries: self.retries.or(defaults.retries),
            chunk_size: self.chunk_size.or(defaults.chunk_size),
            dry_run: self.dry_run || defaults.dry_run,
            log_level: self.log_level.or(defaults.log_level),
            log_folder: self.log_folder.or(defaults.log_folder),
            stdout: self.stdout || defaults.stdout,
            gcm_config: self.gcm_config,
        }
    }
}

struct Log {
    /// `None` logs nothing.
    least: Option<Level>,
    target: LogTarget,
}

enum LogTarget {
    Stderr,
    Stdout,
    File(PathBuf),
}

fn appending(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

impl Log {
    fn open(args: &SprioArgs) -> Result<Self, Error> {
        let least = match args.log_level {
            None | Some(LogLevel::Debug | LogLevel::Info) => Some(Level::Info),
            Some(LogLevel::Warning) => Some(Level::Warning),
            Some(LogLevel::Error) => Some(Level::Error),
            Some(LogLevel::Critical) => None,
        };
        let target = match &args.log_folder {
            _ if args.stdout => LogTarget::Stdout,
            None => LogTarget::Stderr,
            Some(folder) => {
                let folder = folder.join("sprio_logs");
                let path = folder.join("sprio.log");
                let opened = fs::create_dir_all(folder).and_then(|()| appending(&path));
                opened.map_err(|cause| Error::Usage(format!("{}: {cause}", path.display())))?;
                LogTarget::File(path)
            }
        };
        Ok(Self { least, target })
    }

    fn write(&self, level: Level, text: &str) {
        if self.least.is_none_or(|least| level < least) {
            return;
        }
        let level = format!("{level:?}").to_uppercase();
        let line = format!("{:.0} {level} {}\n", Timestamp::now(), inert::for_terminal(text));
        // A log that cannot be written must not stop the records.
        let _ = match &self.target {
            LogTarget::Stderr => io::stderr().write_all(line.as_bytes()),
            LogTarget::Stdout => io::stdout().write_all(line.as_bytes()),
            LogTarget::File(path) => appending(path).and_then(|mut file| file.write_all(line.as_bytes())),
        };
    }
}
