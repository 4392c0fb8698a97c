//! The wiring: the one file that names each scheduler.

use std::collections::BTreeMap;

use qlens_github::GitHub;
use qlens_kueue::Kueue;
use qlens_model::{Error, Source};
use qlens_slurm::Slurm;
use serde::Deserialize;

use crate::cli::{SourceFlags, is_kubectl_plugin};

/// The kind of source whose users are a login node's accounts.
pub(crate) const KIND_WITH_LOGINS: &str = "slurm";
/// The kind of source whose users have Kubernetes tokens.
pub(crate) const KIND_WITH_TOKENS: &str = "kueue";

/// A scheduler with its settings.
#[derive(Debug, Clone, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(crate) enum SchedulerSettings {
    Slurm(qlens_slurm::Settings),
    Kueue(qlens_kueue::Settings),
    GitHub(Box<qlens_github::Settings>),
}

impl SchedulerSettings {
    /// Every kind, with nothing set.
    pub(crate) fn all() -> Vec<Self> {
        vec![Self::Slurm(Default::default()), Self::Kueue(Default::default()), Self::GitHub(Box::default())]
    }

    /// Those that flags ask for. Each keeps the other settings of a configured source that is the same.
    pub(crate) fn flagged(flags: &SourceFlags, configured: &BTreeMap<String, Self>) -> Vec<Self> {
        let configured = || configured.values().cloned();
        let slurm = |ssh: Option<String>, slurmrestd: Option<String>| {
            let same = configured().find(
                |one| matches!(one, Self::Slurm(own) if (&own.ssh, &own.slurmrestd) == (&ssh, &slurmrestd)),
            );
            same.unwrap_or(Self::Slurm(qlens_slurm::Settings { ssh, slurmrestd, ..Default::default() }))
        };
        let kueue = || {
            let all: Vec<qlens_kueue::Settings> = configured()
                .filter_map(|one| if let Self::Kueue(own) = one { Some(own) } else { None })
                .collect();
            let only = all.first().filter(|_| all.len() == 1 && flags.context.is_none());
            let own =
                all.iter().find(|own| own.context == flags.context).or(only).cloned().unwrap_or_default();
            let context = flags.context.clone().or(own.context.clone());
            let namespace = flags.namespace.clone().or(own.namespace.clone());
            Self::Kueue(qlens_kueue::Settings { context, namespace, ..own })
        };
        let repos =
            Vec::from_iter(flags.repo.iter().cloned().chain(flags.org.iter().map(|org| format!("{org}/*"))));
        let github = || {
            let same = configured().find_map(|one| match one {
                Self::GitHub(own) if repos.iter().all(|repo| own.repos.contains(repo)) => Some(own),
                _ => None,
            });
            let mut own = same.unwrap_or_default();
            own.pools_file = flags.pools.clone().or(own.pools_file);
            if !repos.is_empty() {
                own.repos.clone_from(&repos);
            }
            Self::GitHub(own)
        };
        let asked = [
            (flags.slurm && flags.ssh.is_none() && flags.slurmrestd.is_none()).then(|| slurm(None, None)),
            flags.ssh.clone().map(|host| slurm(Some(host), None)),
            flags.slurmrestd.clone().map(|url| slurm(None, Some(url))),
            (flags.kueue || flags.context.is_some() || flags.namespace.is_some()).then(kueue),
            (!repos.is_empty() || flags.pools.is_some()).then(github),
        ];
        asked.into_iter().flatten().collect()
    }

    /// The first that this machine is set up for. GitHub is called only when told to.
    pub(crate) fn discover() -> Result<Option<Self>, Error> {
        let (kueue, has_slurm) = (Kueue::default(), Slurm::is_installed() && !is_kubectl_plugin());
        let found = || Ok(kueue.discover()?.map(|_| Self::Kueue(Default::default())));
        if !has_slurm {
            return found();
        }
        // Slurm's clients can come with an image or another package. Their complaint is the last resort.
        let instead = (kueue.has_context() && Slurm::is_unconfigured()).then(found);
        Ok(instead.and_then(Result::ok).flatten().or(Some(Self::Slurm(Default::default()))))
    }

    pub(crate) fn source(self, timeout_s: Option<u64>) -> Box<dyn Source> {
        match self {
            Self::Slurm(own) => {
                Box::new(Slurm::new(qlens_slurm::Settings { timeout_s: timeout_s.or(own.timeout_s), ..own }))
            }
            Self::Kueue(own) => {
                Box::new(Kueue::new(qlens_kueue::Settings { timeout_s: timeout_s.or(own.timeout_s), ..own }))
            }
            Self::GitHub(own) => Box::new(GitHub::new(qlens_github::Settings {
                timeout_s: timeout_s.or(own.timeout_s),
                ..*own
            })),
        }
    }

    pub(crate) fn unattended(self, is_unattended: bool) -> Self {
        match self {
            Self::Slurm(own) => Self::Slurm(qlens_slurm::Settings { is_unattended, ..own }),
            Self::Kueue(own) => Self::Kueue(qlens_kueue::Settings { is_unattended, ..own }),
            Self::GitHub(_) => self,
        }
    }

    pub(crate) fn kind(&self) -> &'static str {
        self.clone().source(None).kind()
    }
}
