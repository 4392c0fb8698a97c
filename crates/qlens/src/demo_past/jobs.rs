//! Two weeks of jobs like the recorded ones, started by the scheduler's own rules.

use std::f64::consts::TAU;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use qlens_model::{
    Error, Job, JobFacts, JobKind, JobRecord, PastJob, PastJobs, PastRun, Pool, Rules, SimulatedJob,
    SimulatedStart, Simulation,
};

use super::units;

const REACH: SignedDuration = SignedDuration::from_hours(14 * 24);
const LONGEST_RUN: SignedDuration = SignedDuration::from_hours(10);
/// The part of what a pool was recorded to run that the arrivals ask for, on average.
const LOAD: f64 = 0.75;
const ONE_FAILS_IN: u32 = 14;

pub(super) struct InventedJobs(pub Vec<(JobRecord, JobFacts)>);

impl PastJobs for InventedJobs {
    fn each(&self, since: Option<Timestamp>, visit: &mut dyn FnMut(PastJob)) -> Result<(), Error> {
        self.0.iter().filter(|(job, _)| Some(job.eligible) >= since).for_each(|(job, _)| visit(job.lent()));
        Ok(())
    }

    fn each_run(&self, since: Option<Timestamp>, visit: &mut dyn FnMut(PastRun)) -> Result<(), Error> {
        for (job, facts) in self.0.iter().filter(|(job, _)| job.ended >= since) {
            let [qos, gpu_model, requested, outcome] =
                [&facts.qos, &facts.gpu_model, &facts.requested, &facts.outcome].map(Option::as_deref);
            visit(PastRun {
                job: job.lent(),
                time_limit: job.time_limit,
                priority: None,
                qos,
                gpu_model,
                requested,
                outcome,
            });
        }
        Ok(())
    }
}

/// The same every time. It ends where the recorded jobs begin.
pub(super) fn simulate(rules: &dyn Rules) -> Vec<(JobRecord, JobFacts)> {
    let (snapshot, mut rng) = (rules.snapshot(), Rng::with_seed(1));
    let pattern = |job: &Job| Some((JobRecord::from_job(job)?, job.facts.as_deref()?.clone()));
    let mut patterns = Vec::from_iter(snapshot.jobs.iter().filter_map(pattern));
    let until = patterns.iter().filter_map(|(job, _)| job.started).min().unwrap_or(snapshot.taken_at);
    patterns.dedup_by(|(a, _), (b, _)| a.name == b.name);
    let mut jobs =
        Vec::from_iter(snapshot.pools.iter().flat_map(|pool| arrivals(pool, &patterns, until, rng.fork())));
    jobs.sort_by_key(|job| job.arrives);
    let kinds = Vec::from_iter(patterns.iter().map(kind));
    let simulation =
        Simulation { from: until - REACH, until, kinds: &kinds, jobs: &jobs, progress: &|_| true };
    let starts = rules.simulate(&simulation).map(|played| played.starts).unwrap_or_default();
    let past = |(number, (job, start)): (usize, (&SimulatedJob, SimulatedStart))| {
        let (SimulatedStart::At(started), (like, facts)) = (start, &patterns[job.kind]) else { return None };
        let (id, ended) = (format!("past-{number}"), (started + job.run_time).min(until));
        let outcome = if rng.u32(..ONE_FAILS_IN) == 0 { "failed" } else { "completed" };
        let record = JobRecord {
            id,
            tasks: 1,
            eligible: job.arrives,
            started: Some(started),
            ended: Some(ended),
            ..like.clone()
        };
        (started < until).then(|| (record, JobFacts { outcome: Some(outcome.into()), ..facts.clone() }))
    };
    jobs.iter().zip(starts).enumerate().filter_map(past).collect()
}

fn kind((job, facts): &(JobRecord, JobFacts)) -> JobKind {
    let (
        JobRecord { pool, user, account, gpus, cpus, time_limit, .. },
        JobFacts { qos, gpu_model, requested, .. },
    ) = (job.clone(), facts.clone());
    JobKind { pool, user, account, gpus, cpus, time_limit, qos, gpu_model, requested }
}

/// They come more often by day.
fn arrivals(
    pool: &Pool,
    patterns: &[(JobRecord, JobFacts)],
    until: Timestamp,
    mut rng: Rng,
) -> Vec<SimulatedJob> {
    let is_here = |kind: &usize| patterns[*kind].0.pool == pool.name && units(&patterns[*kind].0, pool) > 0;
    let kinds = Vec::from_iter((0..patterns.len()).filter(is_here));
    let Some(busy) = pool.capacity.busy.filter(|busy| *busy > 0) else { return Vec::new() };
    let (mut arrives, mut jobs) = (until - REACH, Vec::new());
    while let Some(&kind) = rng.choice(&kinds).filter(|_| arrives < until) {
        let like = &patterns[kind].0;
        let run = like.time_limit.unwrap_or(LONGEST_RUN).min(LONGEST_RUN).mul_f64(0.15 + 0.7 * rng.f64());
        let run_time = SignedDuration::from_secs(run.as_secs());
        jobs.push(SimulatedJob { kind, listed: None, priority: None, arrives, started: None, run_time });
        let time_of_day = (TAU * arrives.as_second() as f64 / 86_400.0).cos();
        let pause = 2.0 * rng.f64() / (1.0 - 0.6 * time_of_day) / LOAD;
        arrives += SignedDuration::from_secs(
            run.mul_f64(pause * units(like, pool) as f64 / busy as f64).as_secs() + 1,
        );
    }
    jobs
}
