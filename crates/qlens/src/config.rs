//! The configuration file.

use std::collections::BTreeMap;
use std::env;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use jiff::SignedDuration;
use qlens_model::{AdviceKind, Body, Classes, Error};
use qlens_server::ClientSettings;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer};
use strum::VariantNames;

use crate::cli::LONGEST_TIMEOUT_S;
use crate::output::Format;
use crate::schedulers::SchedulerSettings;

const MAX_BYTES: u64 = 1 << 20;
const SITE_FOLDER: &str = "/etc";
const SERVER_KIND: &str = "qlens";

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ConfigFile {
    #[serde(skip)]
    pub path: Option<PathBuf>,
    pub format: Option<Format>,
    #[serde(rename = "sources")]
    entries: BTreeMap<String, SourceTable>,
    #[serde(skip)]
    pub sources: BTreeMap<String, SchedulerSettings>,
    #[serde(skip)]
    pub servers: BTreeMap<String, ClientSettings>,
    pub serve: ServeConfig,
    pub history: HistoryConfig,
    pub fit: FitConfig,
    pub advice: AdviceConfig,
}

/// A `[sources.NAME]` table.
#[derive(Debug, Deserialize)]
#[serde(try_from = "toml::Table")]
enum SourceTable {
    Scheduler(SchedulerSettings),
    Server(ClientSettings),
}

impl TryFrom<toml::Table> for SourceTable {
    type Error = String;

    fn try_from(table: toml::Table) -> Result<Self, String> {
        let kinds: Vec<&str> =
            SchedulerSettings::all().iter().map(SchedulerSettings::kind).chain([SERVER_KIND]).collect();
        let listed = format!("one of `{}`", kinds.join("`, `"));
        match table.get("kind").and_then(toml::Value::as_str) {
            None => return Err(format!("a source needs a kind, {listed}")),
            Some(kind) if !kinds.contains(&kind) => {
                return Err(format!("unknown kind `{kind}`, expected {listed}"));
            }
            Some(_) => {}
        }
        let timeout_s = table.get("timeout_s").and_then(toml::Value::as_integer);
        if timeout_s.is_some_and(|seconds| !(1..=LONGEST_TIMEOUT_S.cast_signed()).contains(&seconds)) {
            return Err(format!("timeout_s must be from 1 to {LONGEST_TIMEOUT_S}"));
        }
        Self::of(table.clone()).map_err(|message| {
            // serde has lost the key of a bad value by now. It is the one without which the error changes.
            let is_at_fault = |key: &&String| {
                let mut rest = table.clone();
                rest.remove(*key);
                *key != "kind" && Self::of(rest).err().as_ref() != Some(&message)
            };
            match message.starts_with("invalid").then(|| table.keys().take(100).find(is_at_fault)).flatten() {
                Some(key) => format!("`{key}`: {message}"),
                None => message,
            }
        })
    }
}

impl SourceTable {
    fn of(mut table: toml::Table) -> Result<Self, String> {
        let entry = if table.get("kind").and_then(toml::Value::as_str) == Some(SERVER_KIND) {
            table.remove("kind");
            table.try_into().map(Self::Server)
        } else {
            table.try_into().map(Self::Scheduler)
        };
        entry.map_err(|error: toml::de::Error| error.message().to_owned())
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ServeConfig {
    /// The time between two polls, by source.
    pub intervals_s: BTreeMap<String, NonZeroU16>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FitConfig {
    classes: BTreeMap<String, Vec<String>>,
    ladders: Vec<Vec<String>>,
    /// The options that the site's plugins add to sbatch.
    pub plugin_options: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AdviceConfig {
    #[serde(deserialize_with = "advice_kinds")]
    pub off: Vec<AdviceKind>,
}

/// A server's answer may have a kind of a later release, but here that is a typing mistake.
fn advice_kinds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<AdviceKind>, D::Error> {
    let kind = |name: String| match AdviceKind::VARIANTS.contains(&name.as_str()) {
        true => AdviceKind::deserialize(name.into_deserializer()),
        false => Err(serde::de::Error::unknown_variant(&name, AdviceKind::VARIANTS)),
    };
    Vec::<String>::deserialize(deserializer)?.into_iter().map(kind).collect()
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HistoryConfig {
    pub path: Option<PathBuf>,
    retention_days: NonZeroU16,
}

impl Default for HistoryConfig {
    fn default() -> Self {
        Self { path: None, retention_days: const { NonZeroU16::new(180).expect("it is not zero") } }
    }
}

impl HistoryConfig {
    pub(crate) fn retention(&self) -> SignedDuration {
        SignedDuration::from_hours(24 * i64::from(self.retention_days.get()))
    }
}

/// The folder that an XDG variable names, or else the usual one under the home directory.
pub(crate) fn user_folder(variable: &str, usual: &str) -> Option<PathBuf> {
    env::var_os(variable)
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(usual)))
}

impl ConfigFile {
    /// A file that was named must exist; the usual ones need not.
    pub(crate) fn load(named: Option<&Path>) -> Result<Self, Error> {
        let own = user_folder("XDG_CONFIG_HOME", ".config");
        let mut usual = own
            .into_iter()
            .chain([PathBuf::from(SITE_FOLDER)])
            .map(|folder| folder.join("qlens/config.toml"));
        let Some(path) = named.map(Path::to_owned).or_else(|| usual.find(|path| path.exists())) else {
            return Ok(Self::default());
        };
        let bad = |cause: String| Error::Usage(format!("{}: {cause}", path.display()));
        let text = Body::File(path.clone()).text_within(MAX_BYTES).map_err(|cause| bad(cause.to_string()))?;
        let config = Self::parse(&text, path.parent().unwrap_or(&path))
            .map_err(|cause| bad(explained(&cause, &text)))?;
        Ok(Self { path: Some(path), ..config })
    }

    fn parse(text: &str, folder: &Path) -> Result<Self, toml::de::Error> {
        // Read as written first, since only then does an error know its line.
        toml::from_str::<Self>(text)?;
        let mut table = toml::Value::Table(toml::from_str(text)?);
        resolve_paths("", &mut table, folder);
        let mut config: Self = table.try_into()?;
        for (name, entry) in std::mem::take(&mut config.entries) {
            match entry {
                SourceTable::Scheduler(scheduler) => drop(config.sources.insert(name, scheduler)),
                SourceTable::Server(server) => drop(config.servers.insert(name, server)),
            }
        }
        Ok(config)
    }

    /// Whether it names sources, and is not the site's file, which the site's server reads too.
    pub(crate) fn has_own_sources(&self) -> bool {
        let is_the_sites = self.path.as_ref().is_some_and(|path| path.starts_with(SITE_FOLDER));
        !self.servers.is_empty() || (!self.sources.is_empty() && !is_the_sites)
    }

    pub(crate) fn classes(&self) -> Classes {
        Classes { named: self.fit.classes.clone(), ladders: self.fit.ladders.clone() }
    }
}

/// A relative path is from the configuration's own folder, wherever qlens is run.
fn resolve_paths(key: &str, value: &mut toml::Value, folder: &Path) {
    const PATHS: [&str; 7] =
        ["path", "kubeconfig", "token_file", "webhook_secret_file", "key_file", "pools_file", "cache_dir"];
    match value {
        toml::Value::Table(table) => {
            table.iter_mut().for_each(|(key, value)| resolve_paths(key, value, folder))
        }
        toml::Value::String(text) => {
            if let Some((rest, home)) = text.strip_prefix("~/").zip(env::home_dir()) {
                *text = home.join(rest).display().to_string();
            } else if PATHS.contains(&key) {
                *text = folder.join(&text).display().to_string();
            }
        }
        _ => {}
    }
}

/// serde quotes a text that stands where a number, a list or a table belongs.
fn without_value(message: &str) -> String {
    match message.split_once(": string \"").zip(message.rsplit_once("\", expected ")) {
        Some(((before, _), (_, expected))) => format!("{before}: a text in quotes, expected {expected}"),
        None => message.to_owned(),
    }
}

/// Gives the line's number but not the line, which could hold a token pasted in by mistake.
fn explained(error: &toml::de::Error, text: &str) -> String {
    let message = without_value(error.message());
    let start = error.span().map_or(0, |span| span.start);
    let mut quoted = message.split('`').skip(1).step_by(2);
    let subject = quoted.next().filter(|_| message.starts_with("unknown") || message.starts_with('`'));
    let unknown = subject.filter(|_| message.starts_with("unknown"));
    // An error inside a source's table points at its heading.
    let is_its_line = |line: &&str| subject.is_none_or(|word| line.contains(word));
    let further =
        text.get(start..).and_then(|rest| rest.lines().position(|line| is_its_line(&line))).unwrap_or(0);
    let line = text.get(..start).unwrap_or_default().matches('\n').count() + 1 + further;
    match unknown.and_then(|word| Some((word, qlens_report::nearest(word, quoted)?))) {
        Some((word, near)) => format!("line {line}: `{word}` is unknown here; did you mean `{near}`?"),
        None => format!("line {line}: {message}"),
    }
}
