//! Evidence from jobs that ask for more, or less, than the one in question.
//!
//! If an easier job is stuck, this one will be too; if a harder one has just started, so can this.
//! That holds under rules that qlens cannot see, such as reservations and limits.

use serde::{Deserialize, Serialize};

use crate::encoding::{EncodedJob, GroupKey, USER};
use crate::hazard::log_time;

/// How many of the latest starts, and of the nearest jobs in line, are compared.
pub(crate) const PEERS: usize = 48;
pub(crate) const PEER_INPUTS: usize = 12;

/// A job that has started, with its wait.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Started {
    demand: JobRequest,
    at: i64,
    /// On the scale of [`log_time`].
    wait: f32,
}

impl Started {
    pub(crate) fn new(job: &EncodedJob, at: i64) -> Self {
        Self { demand: JobRequest::of(job), at, wait: log_time((at - job.eligible) as f32) }
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct JobRequest {
    size: f32,
    limit: f32,
    user: GroupKey,
}

impl JobRequest {
    fn of(job: &EncodedJob) -> Self {
        Self { size: job.size.max(0.5), limit: job.limit.unwrap_or(1e7), user: job.keys[USER] }
    }

    fn within(self, other: Self) -> bool {
        self.size <= other.size && self.limit <= other.limit
    }

    /// 1 for the same request from the same user, falling towards 0.
    fn likeness(self, other: Self) -> f32 {
        let ratio = |a: f32, b: f32| a.min(b) / a.max(b);
        let owner = if self.user == other.user { 1.0 } else { 0.3 };
        owner * ratio(self.size, other.size) * ratio(self.limit, other.limit)
    }
}

/// `ahead` and `started` both end with the latest.
pub(crate) fn compare(
    job: &EncodedJob,
    ahead: &[EncodedJob],
    started: &[Started],
    now: i64,
) -> [f32; PEER_INPUTS] {
    let mine = JobRequest::of(job);
    let since = |at: i64| (now - at).max(0) as f32;

    let (mut easier, mut easier_age, mut alike_waiting, mut alike_age) = (0.0f32, 0.0f32, 0.0f32, 0.0);
    for other in &ahead[ahead.len().saturating_sub(PEERS)..] {
        let (theirs, age) = (JobRequest::of(other), since(other.eligible));
        if theirs.within(mine) {
            easier += 1.0;
            easier_age = easier_age.max(age);
        }
        alike_waiting += mine.likeness(theirs);
        alike_age += mine.likeness(theirs) * age;
    }

    let (mut alike_started, mut alike_wait) = (1e-6f32, 0.0);
    for start in started {
        let weight = mine.likeness(start.demand) / (1.0 + since(start.at) / 1800.0);
        alike_started += weight;
        alike_wait += weight * start.wait;
    }
    let harder = started.iter().rfind(|start| mine.within(start.demand));
    let prompt_harder = started.iter().rfind(|start| mine.within(start.demand) && start.wait < 1.0);
    let slow_easier = started.iter().rfind(|start| start.demand.within(mine) && start.wait >= 1.0);
    let age = |start: Option<&Started>| start.map_or(9.0, |start| log_time(since(start.at)));
    let wait = |start: Option<&Started>| start.map_or(0.0, |start| start.wait);
    [
        easier.ln_1p(),
        log_time(easier_age),
        2.0 * f32::from(easier_age > 90.0),
        (4.0 * alike_waiting).ln_1p(),
        log_time(alike_age / (alike_waiting + 0.5)),
        (10.0 * alike_started).ln_1p(),
        alike_wait / alike_started,
        age(harder),
        wait(harder),
        age(prompt_harder),
        age(slow_easier),
        wait(slow_easier),
    ]
}
