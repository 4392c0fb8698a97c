//! Slurm as a source for qlens.
//!
//! `fetch` gets raw replies; `formats` turns each syntax into records of text; `cluster` gives
//! those their meaning; `rules` answers as the controller would, in the values of `wording`.

mod accounting_query;
mod anonymize;
mod cluster;
mod commands;
mod demo;
mod fetch;
mod formats;
mod hostlist;
mod limit;
mod preempt_mode;
mod rules;
mod tres;
mod wording;

use std::collections::BTreeMap;
use std::path::PathBuf;

use qlens_model::{Capture, Error, Needs, Pseudonyms, Rules, Source};
use serde::Deserialize;

const KIND: &str = "slurm";

/// How to reach one cluster. With nothing set, through the commands on `PATH`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Run the commands on this host, through the user's `ssh`.
    pub ssh: Option<String>,
    /// Ask slurmrestd at this URL instead of running commands.
    pub slurmrestd: Option<String>,
    /// Holds the token for slurmrestd, in place of `SLURM_JWT`.
    pub token_file: Option<PathBuf>,
    /// Such as `v0.0.42`; by default the newest that slurmrestd serves.
    pub api_version: Option<String>,
    /// Set for each command, such as `SLURM_CONF`.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Read these clusters, each as a source of its own, as Slurm's `-M` would; `all` for every one.
    #[serde(default)]
    pub clusters: Vec<String>,
    /// For a whole read.
    pub timeout_s: Option<u64>,
    /// `ssh` may not ask for a password, because something else has the terminal.
    #[serde(skip)]
    pub is_unattended: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Slurm {
    settings: Settings,
}

impl Slurm {
    pub fn new(settings: Settings) -> Self {
        Self { settings }
    }

    /// Whether Slurm's commands are on `PATH`.
    pub fn is_installed() -> bool {
        ["squeue", "scontrol"].iter().any(|command| which::which(command).is_ok())
    }

    /// Whether those commands say that they find no usable configuration.
    pub fn is_unconfigured() -> bool {
        fetch::is_unconfigured()
    }
}

impl Source for Slurm {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn fetch(&self, needs: &Needs) -> Result<Capture, Error> {
        fetch::fetch(&self.settings, needs)
    }

    fn recognizes(&self, head: &str) -> bool {
        formats::recognizes(head)
    }

    fn parse(&self, capture: &Capture, needs: &Needs) -> Result<Box<dyn Rules>, Error> {
        let cluster = cluster::Cluster::new(formats::Records::read(capture)?, capture, needs)?;
        let rules = rules::SlurmRules::new(cluster, needs);
        Ok(Box::new(commands::Addressed {
            rules: Box::new(rules),
            cluster: self.settings.cluster().map(str::to_owned),
        }))
    }

    fn anonymize(&self, capture: &Capture, names: &mut Pseudonyms) -> Result<Capture, Error> {
        anonymize::anonymize(capture, names)
    }

    fn reads_past_in_windows(&self) -> bool {
        true
    }

    fn lacks_name(&self, capture: &Capture) -> bool {
        fetch::lacks_name(capture)
    }

    fn demo(&self) -> Capture {
        demo::capture()
    }
}
