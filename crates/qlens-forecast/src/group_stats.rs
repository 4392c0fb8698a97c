//! What has lately happened to each group of jobs: the part of history that features need.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::encoding::{CLASS, EncodedJob, GROUPS, GroupKey, KIND, MACHINE, POOL, REQUEST, StartAndEnd, USER};
use crate::events::{self, GroupUsage, JobEvent, Usage};
use crate::hazard::{PROMPT_S, log_time};
use crate::peers::{PEERS, Started};
use crate::recent_waits::RecentWaits;
use crate::run_times::RunLog;

const FORGET_AFTER_S: i64 = 90 * 86_400;
const PEAK_FADES_S: f32 = 10.0 * 86_400.0;
/// A machine keeps this many of its latest starts, for the baseline, and any other group this many.
const MACHINE_STARTS: usize = 1000;
const GROUP_STARTS: usize = 24;
/// Starts are counted over about these spans.
pub(crate) const RATE_SPANS_S: [f32; 2] = [900.0, 21_600.0];

/// Waits and run times are moving averages on the scale of [`log_time`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recent {
    pub(crate) starts: u32,
    pub(crate) last_start: i64,
    /// When the last job to start had arrived.
    pub(crate) last_arrival: i64,
    pub(crate) last_wait: f32,
    pub(crate) short_wait: f32,
    pub(crate) long_wait: f32,
    pub(crate) prompt_share: f32,
    /// Units in use once a job that had to wait has started: where a limit or the machine binds.
    pub(crate) ceiling: f32,
    /// The same in jobs.
    pub(crate) job_ceiling: f32,
    /// In seconds.
    pub(crate) longest_wait: f32,
    peak: f32,
    start_counts: [f32; 2],
    pub(crate) ends: u32,
    pub(crate) last_end: i64,
    pub(crate) run: f32,
    pub(crate) run_spread: f32,
    /// In seconds.
    pub(crate) steady_run: f32,
}

impl Recent {
    /// The most units that the group has lately held at once.
    pub(crate) fn peak(&self, now: i64) -> f32 {
        self.peak * self.fade(now, PEAK_FADES_S)
    }

    /// Starts within each of [`RATE_SPANS_S`].
    pub(crate) fn start_counts(&self, now: i64) -> [f32; 2] {
        [0, 1].map(|span| self.start_counts[span] * self.fade(now, RATE_SPANS_S[span]))
    }

    fn fade(&self, now: i64, span: f32) -> f32 {
        (-((now - self.last_start).max(0) as f32) / span).exp()
    }
}

/// The recent waits and run times of each group of similar jobs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct GroupStats {
    groups: FxHashMap<GroupKey, Recent>,
    /// By machine, the latest last.
    starts: FxHashMap<GroupKey, Vec<Started>>,
    /// By group, each of its latest starts and the wait that it ended, the latest last.
    waits: FxHashMap<GroupKey, VecDeque<(i64, f32)>>,
    pub(crate) runs: RunLog,
    pub(crate) all_starts: u64,
}

impl GroupStats {
    pub(crate) fn of(&self, key: GroupKey) -> Recent {
        self.groups.get(&key).copied().unwrap_or_default()
    }

    pub(crate) fn latest_starts(&self, machine: GroupKey) -> &[Started] {
        self.starts.get(&machine).map_or(&[], Vec::as_slice)
    }

    /// Each of the group's latest starts with its wait, the latest first.
    pub(crate) fn latest_waits(&self, key: GroupKey) -> impl Iterator<Item = (i64, f32)> {
        self.waits.get(&key).into_iter().flat_map(|waits| waits.iter().rev().take(GROUP_STARTS).copied())
    }

    pub(crate) fn recent_waits(&self, machine: GroupKey) -> RecentWaits {
        RecentWaits::new(self.waits.get(&machine).into_iter().flatten().map(|(_, wait)| *wait))
    }

    /// Takes in the starts and ends from `since` on. Jobs that started before then tell what else was running.
    pub(crate) fn take_in(&mut self, jobs: &[(EncodedJob, StartAndEnd)], since: i64) {
        let mut usage = Usage::default();
        for (at, event, index) in events::in_order(jobs.iter().map(|(_, run)| *run)) {
            let (job, StartAndEnd { started: Some(started), .. }) = &jobs[index] else { continue };
            let in_use = usage.count(job, if event == JobEvent::Start { 1.0 } else { -1.0 });
            match event {
                _ if at < since => {}
                JobEvent::Start => self.started(job, at, in_use),
                _ => self.ended(job, *started, at),
            }
        }
    }

    /// `in_use` is for each of the job's groups, itself included.
    pub(crate) fn started(&mut self, job: &EncodedJob, at: i64, in_use: [GroupUsage; GROUPS]) {
        let starts = self.starts.entry(job.keys[MACHINE]).or_default();
        starts.push(Started::new(job, at));
        starts.drain(..starts.len().saturating_sub(PEERS));

        let wait = (at - job.eligible) as f32;
        self.all_starts += 1;
        for (group, key) in job.keys.into_iter().enumerate() {
            let waits = self.waits.entry(key).or_default();
            if waits.len() == if group == MACHINE { MACHINE_STARTS } else { GROUP_STARTS } {
                waits.pop_front();
            }
            waits.push_back((at, wait));
            let recent = self.groups.entry(key).or_default();
            recent.peak = recent.peak(at);
            recent.start_counts = recent.start_counts(at).map(|count| count + 1.0);
            recent.starts = recent.starts.saturating_add(1);
            recent.last_start = at;
            recent.last_arrival = job.eligible;
            recent.last_wait = log_time(wait);
            blend(&mut recent.short_wait, recent.last_wait, 0.25, recent.starts);
            blend(&mut recent.long_wait, recent.last_wait, 0.03, recent.starts);
            blend(&mut recent.prompt_share, f32::from(wait <= PROMPT_S), 0.1, recent.starts);
            recent.longest_wait = recent.longest_wait.max(wait);
            let GroupUsage { jobs, units } = in_use[group];
            recent.peak = recent.peak.max(units);
            if wait > PROMPT_S {
                let rate = if recent.job_ceiling == 0.0 { 1.0 } else { 0.3 };
                recent.ceiling += rate * (units - recent.ceiling);
                recent.job_ceiling += rate * (jobs - recent.job_ceiling);
            }
        }
    }

    pub(crate) fn ended(&mut self, job: &EncodedJob, started: i64, at: i64) {
        self.runs.add(job, (at - started) as f32);
        let run = log_time((at - started) as f32);
        for key in job.keys {
            let recent = self.groups.entry(key).or_default();
            recent.ends = recent.ends.saturating_add(1);
            recent.last_end = at;
            let surprise = if recent.ends == 1 { 1.0 } else { (run - recent.run).abs() };
            blend(&mut recent.run_spread, surprise, 0.25, recent.ends);
            blend(&mut recent.run, run, 0.35, recent.ends);
            blend(&mut recent.steady_run, (at - started) as f32, 0.1, recent.ends);
        }
    }

    /// The next run of the closest group that has finished a job, leaning on its last few.
    pub(crate) fn likely_run_s(&self, job: &EncodedJob) -> Option<f32> {
        let recent = self.closest(job, &[REQUEST, USER, KIND, CLASS, POOL], 1)?;
        Some(f32::midpoint(60.0 * recent.run.exp_m1(), recent.steady_run).min(job.limit.unwrap_or(f32::MAX)))
    }

    /// The mean run of the closest group that has finished several jobs, for plans that add runs up.
    pub(crate) fn mean_run_s(&self, job: &EncodedJob) -> Option<f32> {
        let recent = self.closest(job, &[REQUEST, KIND, USER, CLASS, POOL], 3)?;
        Some(recent.steady_run.min(job.limit.unwrap_or(f32::MAX)))
    }

    fn closest(&self, job: &EncodedJob, groups: &[usize], least_ends: u32) -> Option<&Recent> {
        groups
            .iter()
            .filter_map(|&group| self.groups.get(&job.keys[group]))
            .find(|recent| recent.ends >= least_ends)
    }

    pub(crate) fn forget_idle_groups(&mut self, now: i64) {
        self.groups.retain(|_, recent| now - recent.last_start.max(recent.last_end) < FORGET_AFTER_S);
        self.waits.retain(|key, _| self.groups.contains_key(key));
        self.runs.retain(|key| self.groups.contains_key(&key));
    }
}

/// A moving average that is a plain mean over its first few values.
fn blend(average: &mut f32, value: f32, rate: f32, count: u32) {
    *average += rate.max(1.0 / count as f32) * (value - *average);
}
