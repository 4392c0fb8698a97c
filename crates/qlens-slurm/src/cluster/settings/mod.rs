//! `--set KEY=VALUE`. Only a key whose effect the rules follow is taken.

mod accounting;
mod partition;
mod slurm_conf;

use jiff::SignedDuration;
use qlens_model::{Error, words};

use super::Cluster;
use crate::preempt_mode::PreemptMode;

/// What a setting bears on, besides what the engine reads for itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SettingEffect {
    Priorities,
    /// It has no part in a simulation.
    OnlyPresent,
    Other,
}

/// A value as it was typed. Each reading of it fails with what to give instead.
#[derive(Clone, Copy)]
struct SettingValue<'a>(&'a str);

impl<'a> SettingValue<'a> {
    fn is_unlimited(self) -> bool {
        ["-1", "unlimited", "infinite"].iter().any(|word| self.0.eq_ignore_ascii_case(word))
    }

    fn count(self) -> Result<u64, String> {
        let count = self.0.parse::<u32>().ok().filter(|count| *count < u32::MAX - 2);
        count.map(u64::from).ok_or_else(|| "give a whole number".into())
    }

    fn limit(self) -> Result<Option<u64>, String> {
        (!self.is_unlimited()).then(|| self.count()).transpose()
    }

    /// `None` for no limit.
    fn time(self) -> Result<Option<SignedDuration>, String> {
        let time = || {
            qlens_sbatch::parse_time_limit(self.0)
                .ok_or_else(|| "give a time such as 90 or 2-12:00:00".into())
        };
        (!self.is_unlimited()).then(time).transpose()
    }

    fn items(self) -> impl Iterator<Item = &'a str> {
        self.0.split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    fn one_of(self, words: &[&'static str]) -> Result<&'static str, String> {
        let known = words.iter().find(|word| word.eq_ignore_ascii_case(self.0));
        known
            .copied()
            .ok_or_else(|| format!("qlens does not model {:?}; give one of {}", self.0, words.join(", ")))
    }

    fn preempt_mode(self) -> Result<Option<PreemptMode>, String> {
        self.one_of(&["OFF", "CANCEL", "REQUEUE", "SUSPEND,GANG"]).map(PreemptMode::parse)
    }
}

/// The entry of a table for a key, which Slurm reads in any case.
fn entry_for<'t, T>(key: &str, table: &'t [(&'static str, T)]) -> Result<&'t (&'static str, T), String> {
    table.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)).ok_or_else(|| {
        let known = Vec::from_iter(table.iter().map(|(name, _)| *name));
        format!("qlens does not model {key:?}; here it knows {}", words::list(&known, usize::MAX))
    })
}

impl Cluster {
    /// In lower case, if any node has it.
    fn tres_named(&self, name: &str) -> Result<String, String> {
        let name = name.trim().to_lowercase();
        let is_on_nodes = name.strip_prefix("gres/").is_some_and(|device| {
            let (device, model) =
                device.split_once(':').map_or((device, None), |(name, model)| (name, Some(model)));
            let mut kinds = self.nodes.iter().flat_map(|node| &node.gres);
            kinds.any(|kind| kind.name == device && (model.is_none() || kind.is(device, model)))
        });
        match is_on_nodes || ["cpu", "mem", "node", "billing"].contains(&name.as_str()) {
            true => Ok(name),
            false => Err(format!(
                "no node has a TRES {name:?}; give cpu, mem, node, billing or one such as gres/gpu"
            )),
        }
    }

    pub(crate) fn set(&mut self, key: &str, value: &str) -> Result<SettingEffect, Error> {
        let value = SettingValue(value);
        let effect = match Vec::from_iter(key.split('/'))[..] {
            [key] => slurm_conf::set(self, key, value),
            ["partition", name, key] => partition::set(self, name, key, value),
            ["qos", name, key] => accounting::set_for_qos(self, &name.to_lowercase(), key, value),
            ["account", name, key] => accounting::set_for_account(self, &name.to_lowercase(), key, value),
            _ => {
                Err("a key is one of slurm.conf, or partition/NAME/KEY, qos/NAME/KEY or account/NAME/KEY"
                    .into())
            }
        };
        effect.map_err(|cause| Error::Usage(format!("--set {key}: {cause}")))
    }
}
