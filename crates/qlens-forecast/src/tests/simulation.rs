//! A site with two first-come pools: 16 GPUs, and 2 CI runners whose number is not given.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use qlens_model::{
    Availability, Classes, Error, Explanation, Fits, Job, JobRecord, JobState, Place, Plan, PoolSize, Rules,
    RunTimes, Scenario, Shape, Snapshot, Start, Unit, Visibility,
};

pub(super) fn pools() -> Vec<PoolSize> {
    vec![PoolSize { name: "gpu".into(), unit: Unit::Gpu, total: Some(16), overlaps: Vec::new() }]
}

/// Some jobs arrive in the same second, and some are withdrawn.
pub(super) fn history(seed: u64, jobs: usize) -> Vec<JobRecord> {
    let mut rng = Rng::with_seed(seed);
    let mut now = Timestamp::from_second(1_700_000_000).unwrap();
    let (mut gpus_free_at, mut runners_free_at) = (vec![now; 16], vec![now; 2]);
    let mut arrive = |id: usize| {
        now += SignedDuration::from_secs(if rng.u8(..4) == 0 { 0 } else { rng.i64(1..900) });
        let (pool, free_at, name, gpus, usual_run) = match rng.u8(..5) {
            0 => ("ci", &mut runners_free_at, "lint", None, 300),
            1 => ("ci", &mut runners_free_at, "build", None, 1500),
            2 => ("gpu", &mut gpus_free_at, "train", Some(8), 1800),
            _ => ("gpu", &mut gpus_free_at, "eval", Some(2), 1200),
        };
        free_at.sort_unstable();
        let units = gpus.unwrap_or(1) as usize;
        let start = free_at[units - 1].max(now);
        let (started, ended) = if start > now && rng.u8(..10) == 0 {
            (None, now + start.duration_since(now) / 2)
        } else {
            let end = start + SignedDuration::from_secs(usual_run * rng.i64(80..120) / 100);
            free_at.iter_mut().for_each(|at| *at = start.max(*at));
            free_at[..units].fill(end);
            (Some(start), end)
        };
        JobRecord {
            id: id.to_string(),
            pool: pool.into(),
            user: gpus.map(|_| format!("user{}", rng.u8(..9))),
            name: name.into(),
            gpus,
            tasks: 1,
            time_limit: gpus.map(|_| SignedDuration::from_hours(1)),
            eligible: now,
            started,
            ended: Some(ended),
            ..JobRecord::default()
        }
    };
    (0..jobs).map(&mut arrive).collect()
}

/// The history as it could have been recorded at `now`.
pub(super) fn known_at(records: &[JobRecord], now: Timestamp) -> Vec<JobRecord> {
    let known = |record: &JobRecord| JobRecord {
        started: record.started.filter(|&at| at < now),
        ended: record.ended.filter(|&at| at < now),
        ..record.clone()
    };
    records.iter().filter(|record| record.eligible <= now).map(known).collect()
}

/// The site's scheduler, at one instant. It plans only for the GPUs.
#[derive(Clone)]
pub(super) struct FirstCome(pub Snapshot);

impl FirstCome {
    /// With the jobs that are open at `now`, or have ended since `since`.
    pub(super) fn at(records: &[JobRecord], since: Timestamp, now: Timestamp) -> Self {
        let known = known_at(records, now);
        let jobs = known.iter().filter(|record| record.ended.is_none_or(|at| at >= since)).map(job).collect();
        Self(Snapshot { taken_at: now, jobs, visibility: Visibility::All, ..Snapshot::default() })
    }
}

impl Rules for FirstCome {
    fn snapshot(&self) -> &Snapshot {
        &self.0
    }

    fn plan(&self, scenario: Scenario) -> Plan {
        let now = self.0.taken_at;
        let mut free_at = [now; 16];
        let start = |job: &Job| {
            let gpus = job.gpus.filter(|_| job.state != JobState::Ended)? as usize;
            free_at.sort_unstable();
            let start = job.started.unwrap_or(free_at[gpus - 1]);
            free_at.iter_mut().for_each(|at| *at = start.max(*at));
            free_at[..gpus].fill(now.max(start + scenario.run_times.real(job)?));
            job.started.is_none().then_some(Start::At(start))
        };
        Plan { starts: self.0.jobs.iter().map(start).collect(), ..Plan::default() }
    }

    fn fit(&self, _shape: &Shape, _run_times: &dyn RunTimes) -> Result<Fits, Error> {
        Ok(Fits::default())
    }

    fn availability(&self, _classes: &Classes, _user: Option<&str>) -> Result<Vec<Availability>, Error> {
        Ok(Vec::new())
    }

    fn explain(&self, _job: usize, _run_times: &dyn RunTimes) -> Explanation {
        Explanation::default()
    }
}

pub(super) fn job(record: &JobRecord) -> Job {
    Job {
        id: record.id.clone(),
        name: record.name.clone(),
        user: record.user.clone(),
        state: match (record.started, record.ended) {
            (_, Some(_)) => JobState::Ended,
            (Some(_), None) => JobState::Running,
            (None, None) => JobState::Waiting,
        },
        places: vec![Place { pool: record.pool.clone(), ..Place::default() }],
        tasks: record.tasks,
        gpus: record.gpus,
        time_limit: record.time_limit,
        eligible: Some(record.eligible),
        started: record.started,
        ended: record.ended,
        ..Job::default()
    }
}
