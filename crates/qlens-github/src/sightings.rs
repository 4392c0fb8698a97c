//! The runners that jobs name. They are all that is known of a fleet without an admin's token.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::fleet::{Fleet, RunnerCounts};
use crate::labels::is_hosted_runner;
use crate::read::wire::Job;

/// A runner that has had no job for this long may be gone.
const RECENT: SignedDuration = SignedDuration::from_hours(7 * 24);
/// So many runners that each took one job and left are no coincidence.
const LEAST_ONE_JOB_RUNNERS: usize = 3;

/// By the runners' names.
#[derive(Debug, Clone, Default)]
pub(crate) struct Sightings(BTreeMap<String, Sighting>);

#[derive(Debug, Clone, Default)]
struct Sighting {
    jobs: u64,
    last_end: Option<Timestamp>,
    is_busy: bool,
}

impl Sightings {
    pub(crate) fn add(&mut self, job: &Job, is_running: bool) {
        if let Some(name) = job.runner().filter(|name| !is_hosted_runner(name)) {
            let sighting = self.0.entry(name.to_owned()).or_default();
            sighting.jobs += 1;
            sighting.last_end = sighting.last_end.max(job.completed_at);
            sighting.is_busy |= is_running;
        }
    }

    /// Whether these runners were each made for one job.
    pub(crate) fn are_ephemeral(&self, names: &BTreeSet<&String>) -> bool {
        let ended =
            Vec::from_iter(names.iter().filter_map(|name| self.0.get(*name)).filter(|one| !one.is_busy));
        ended.len() >= LEAST_ONE_JOB_RUNNERS
            && names.iter().all(|name| self.0.get(*name).is_some_and(|one| one.jobs == 1))
    }
}

/// The runners that a pool surely has: its listed `members`, and those of `ran_on` that have a job or have had several.
pub(crate) fn at_least(fleet: &Fleet, members: &[usize], ran_on: &BTreeSet<&String>) -> RunnerCounts {
    let mut counts = RunnerCounts::of(&fleet.runners, members);
    let unlisted = ran_on.iter().filter(|name| fleet.named(name).is_empty());
    for sighting in unlisted.filter_map(|name| fleet.sightings.0.get(*name)) {
        let is_recent = sighting.last_end.is_some_and(|end| fleet.now.duration_since(end) < RECENT);
        counts.total += u64::from(sighting.is_busy || (sighting.jobs > 1 && is_recent));
        counts.online += u64::from(sighting.is_busy);
        counts.busy += u64::from(sighting.is_busy);
    }
    counts
}
