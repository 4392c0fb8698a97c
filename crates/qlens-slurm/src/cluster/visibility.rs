//! Whether the job list is whole. Under `PrivateData=jobs` Slurm lists only the caller's own,
//! exits with 0 and gives no warning, so a position counted from that list would be false.

use qlens_model::Visibility;

use super::{Cluster, Phase};
use crate::formats::Records;
use crate::formats::fields::{StatisticField, UserField};
use crate::wording::Caveat;

impl Cluster {
    pub(super) fn judge_visibility(&mut self, records: &Records) {
        if self.visibility == Visibility::Nothing {
            return;
        }
        let total = |field| records.statistics.as_ref().and_then(|statistics| statistics.count(field));
        let (pending, running) = (total(StatisticField::Pending), total(StatisticField::Running));
        let is_sure = match &self.config {
            Some(config) if config.hides("jobs") && !self.is_privileged(records) => true,
            None if !self.is_saved && !self.sees_others() && self.misses_jobs(pending.zip(running)) => false,
            _ => {
                return self
                    .caveats
                    .extend((self.is_saved && !self.is_accounting).then_some(Caveat::SavedQueue));
            }
        };
        self.visibility = Visibility::Own;
        self.caveats.push(Caveat::HiddenJobs { is_sure, pending });
    }

    fn is_privileged(&self, records: &Records) -> bool {
        let Some(viewer) = self.viewer.as_deref() else { return false };
        let is_operator = records.users.iter().flatten().any(|user| {
            let level = user.raw(UserField::AdminLevel);
            user.name(UserField::Name).as_deref() == Some(viewer)
                && ["Operator", "Administrator"].contains(&level)
        });
        is_operator
            || viewer == "root"
            || self.config.as_ref().and_then(|config| config.slurm_user.as_deref()) == Some(viewer)
    }

    fn sees_others(&self) -> bool {
        let first = self.viewer.as_ref().or(self.jobs.first().and_then(|job| job.user.as_ref()));
        self.jobs.iter().any(|job| job.user.as_ref() != first)
    }

    /// With no configuration to read, the controller's totals and the nodes' load give hiding away.
    fn misses_jobs(&self, totals: Option<(u64, u64)>) -> bool {
        let open = || self.jobs.iter().filter(|job| job.phase != Phase::Ended);
        let known_nodes: usize = open().map(|job| self.nodes_in(&job.nodes).len()).sum();
        totals.is_none_or(|(pending, running)| pending + running > open().map(super::Job::tasks).sum())
            || self.nodes.iter().filter(|node| node.busy_cpus() > 0).count() > known_nodes
    }
}
