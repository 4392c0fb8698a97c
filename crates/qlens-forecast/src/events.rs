//! The starts and ends of past jobs, in order, and what each group ran at the time.

use rustc_hash::FxHashMap;

use crate::encoding::{EncodedJob, GROUPS, GroupKey, StartAndEnd};

/// Within one second, in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum JobEvent {
    /// Of a job that started in an earlier second, which makes room for the next.
    End,
    Start,
    Withdrawal,
    InstantEnd,
}

/// Each with its instant and the index of its job, oldest first.
pub(crate) fn in_order(runs: impl Iterator<Item = StartAndEnd>) -> Vec<(i64, JobEvent, usize)> {
    let mut events = Vec::new();
    for (index, StartAndEnd { started, ended }) in runs.enumerate() {
        let end = match started {
            None => JobEvent::Withdrawal,
            Some(_) if started == ended => JobEvent::InstantEnd,
            Some(_) => JobEvent::End,
        };
        events.extend(started.map(|at| (at, JobEvent::Start, index)));
        events.extend(ended.map(|at| (at, end, index)));
    }
    events.sort_unstable();
    events
}

/// What a group is running.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct GroupUsage {
    pub(crate) jobs: f32,
    pub(crate) units: f32,
}

#[derive(Default)]
pub(crate) struct Usage(FxHashMap<GroupKey, GroupUsage>);

impl Usage {
    /// `jobs` is 1 for a start and -1 for an end. Returns what each of the job's groups then runs.
    pub(crate) fn count(&mut self, job: &EncodedJob, jobs: f32) -> [GroupUsage; GROUPS] {
        job.keys.map(|key| {
            let usage = self.0.entry(key).or_default();
            usage.jobs += jobs;
            usage.units += jobs * job.size;
            *usage
        })
    }
}
