//! The past's jobs, in the compact form that an engine plays.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Error, JobKind, PastJob, PastRun, SimulatedJob, words};

use crate::reading::AnsweredSource;
use crate::runs::each_run;

/// Bounds the memory of a simulation.
const MOST_JOBS: u64 = 2_000_000;
/// For a job of a pool in which none has ended.
const USUAL_RUN: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default)]
pub(super) struct PastWorkload {
    pub kinds: Vec<JobKind>,
    /// In the order of their arrival.
    pub jobs: Vec<SimulatedJob>,
    /// Those that left the queue without starting, whose run times no one knows.
    pub withdrawn: u64,
    /// Those that still wait or run.
    pub open: u64,
}

/// With its id, which orders the jobs that arrive in one second.
type NumberedJob = (SimulatedJob, u64);

/// A sum of run times, and how many there are.
#[derive(Default, Clone, Copy)]
struct MeanRun(SignedDuration, i32);

impl MeanRun {
    fn add(&mut self, run: SignedDuration) {
        *self = Self(self.0.saturating_add(run), self.1 + 1);
    }

    fn mean(&self) -> Option<SignedDuration> {
        self.0.checked_div(self.1)
    }
}

fn kind_of(PastRun { job, time_limit, qos, gpu_model, requested, .. }: PastRun) -> JobKind {
    let [user, account, qos, gpu_model, requested] =
        [job.user, job.account, qos, gpu_model, requested].map(|text| text.map(Into::into));
    JobKind {
        pool: job.pool.into(),
        user,
        account,
        gpus: job.gpus,
        cpus: job.cpus,
        time_limit,
        qos,
        gpu_model,
        requested,
    }
}

impl PastWorkload {
    /// All that waited or ran from `since` to now, since the later jobs compete with those that are asked about.
    pub(super) fn read(source: AnsweredSource, since: Option<Timestamp>) -> Result<Self, Error> {
        let (now, mut workload) = (source.snapshot.taken_at, Self::default());
        let (mut kinds, mut ended_jobs, mut open, mut count) =
            (HashMap::new(), Vec::new(), Vec::new(), 0_u64);
        let mut by_kind: Vec<MeanRun> = Vec::new();
        each_run(source, since, |run, listed| {
            let PastJob { eligible, started, ended, tasks, .. } = run.job;
            if started.is_none() && ended.is_some() {
                workload.withdrawn += tasks;
                return;
            }
            count = count.saturating_add(tasks);
            let arrives = eligible.min(started.unwrap_or(eligible));
            if count > MOST_JOBS || arrives > now {
                return;
            }
            let next = kinds.len();
            let kind = *kinds.entry(kind_of(run)).or_insert(next);
            by_kind.resize(kinds.len(), MeanRun::default());
            let run_time =
                started.map(|started| ended.unwrap_or(now).duration_since(started)).unwrap_or_default();
            let job = SimulatedJob {
                kind,
                listed,
                priority: run.priority,
                arrives,
                started,
                run_time: run_time.max(SignedDuration::ZERO),
            };
            ended.inspect(|_| by_kind[kind].add(job.run_time));
            let number = run.job.id.parse().unwrap_or(u64::MAX);
            (if ended.is_some() { &mut ended_jobs } else { &mut open })
                .extend((0..tasks).map(|_| (job, number)));
        })?;
        words::within_limit(count, MOST_JOBS, "jobs")
            .map_err(|cause| Error::Usage(format!("that period has {cause}; give a shorter one")))?;
        let mut kinds = Vec::from_iter(kinds);
        kinds.sort_unstable_by_key(|(_, index)| *index);
        workload.kinds = kinds.into_iter().map(|(kind, _)| kind).collect();
        workload.guess_run_times(&mut open, &ended_jobs, &by_kind);
        workload.open = open.len() as u64;
        let mut all = [ended_jobs, open].concat();
        all.sort_by_key(|(job, number)| (job.arrives, *number));
        workload.jobs = all.into_iter().map(|(job, _)| job).collect();
        Ok(workload)
    }

    /// Each runs as long as its like did, or else the jobs of its pool, but longer than it has so far.
    fn guess_run_times(&self, open: &mut [NumberedJob], ended: &[NumberedJob], by_kind: &[MeanRun]) {
        let mut by_pool: HashMap<&str, MeanRun> = HashMap::new();
        ended
            .iter()
            .for_each(|(job, _)| by_pool.entry(&self.kinds[job.kind].pool).or_default().add(job.run_time));
        for (job, _) in open {
            let JobKind { pool, time_limit, .. } = &self.kinds[job.kind];
            let usual = by_kind[job.kind]
                .mean()
                .or_else(|| by_pool.get(&**pool)?.mean())
                .or(*time_limit)
                .unwrap_or(USUAL_RUN);
            job.run_time =
                usual.min(time_limit.unwrap_or(usual)).max(job.run_time + SignedDuration::from_secs(2));
        }
    }

    /// As far as a grouping reads it.
    pub(super) fn lent(&self, job: &SimulatedJob) -> PastJob<'_> {
        let JobKind { pool, user, account, gpus, cpus, .. } = &self.kinds[job.kind];
        let (user, account) = (user.as_deref(), account.as_deref());
        PastJob {
            id: "",
            pool,
            user,
            account,
            gpus: *gpus,
            cpus: *cpus,
            tasks: 1,
            eligible: job.arrives,
            started: job.started,
            ended: None,
        }
    }
}
