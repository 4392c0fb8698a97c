//! The wiring: the one file that names each scheduler.

use qlens_model::Source;
use qlens_slurm::Slurm;
use serde::Deserialize;

use crate::cli::SourceFlags;

/// A `[sources.NAME]` table.
#[derive(Debug, Clone, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(crate) enum Scheduler {
    Slurm(qlens_slurm::Settings),
}

impl Scheduler {
    /// Every kind, with nothing set.
    pub(crate) fn all() -> Vec<Self> {
        vec![Self::Slurm(qlens_slurm::Settings::default())]
    }

    /// Those that flags ask for.
    pub(crate) fn flagged(flags: &SourceFlags) -> Vec<Self> {
        let slurm = qlens_slurm::Settings::default;
        let asked = [
            (flags.slurm && flags.ssh.is_none() && flags.slurmrestd.is_none()).then(slurm).map(Self::Slurm),
            flags.ssh.clone().map(|host| Self::Slurm(qlens_slurm::Settings { ssh: Some(host), ..slurm() })),
            flags
                .slurmrestd
                .clone()
                .map(|url| Self::Slurm(qlens_slurm::Settings { slurmrestd: Some(url), ..slurm() })),
        ];
        asked.into_iter().flatten().collect()
    }

    /// The first that this machine is set up for.
    pub(crate) fn discover() -> Option<Self> {
        Slurm::is_installed().then(|| Self::Slurm(qlens_slurm::Settings::default()))
    }

    pub(crate) fn source(self, timeout_s: Option<u64>) -> Box<dyn Source> {
        match self {
            Self::Slurm(own) => {
                Box::new(Slurm::new(qlens_slurm::Settings { timeout_s: timeout_s.or(own.timeout_s), ..own }))
            }
        }
    }

    pub(crate) fn kind(&self) -> &'static str {
        self.clone().source(None).kind()
    }
}
