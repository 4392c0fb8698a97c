//! What a server would have sampled while the made-up jobs ran.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use qlens_model::{
    Error, JobRecord, Pool, PoolPoint, PoolSample, Samples, SharePoint, ShareSample, Snapshot,
};

use super::units;

const REACH_S: i64 = 7 * 86_400;

pub(super) struct Replayed {
    pools: Vec<PoolSample>,
    shares: Vec<ShareSample>,
}

impl Replayed {
    pub(super) fn of(snapshot: &Snapshot, jobs: &[JobRecord]) -> Self {
        let first = jobs.iter().map(|job| job.eligible).min().unwrap_or(snapshot.taken_at);
        let newest_first: Vec<Timestamp> = (1..=REACH_S / PoolSample::PERIOD_S)
            .map(|period| snapshot.taken_at - SignedDuration::from_secs(period * PoolSample::PERIOD_S))
            .take_while(|at| *at >= first)
            .collect();
        let mut pools: Vec<PoolSample> =
            snapshot.pools.iter().flat_map(|pool| of_pool(pool, jobs, &newest_first)).collect();
        let mut rng = Rng::with_seed(1);
        let mut shares: Vec<ShareSample> = ShareSample::all(snapshot)
            .iter()
            .flat_map(|share| wander(share, &newest_first, rng.fork()))
            .collect();
        pools.sort_by_key(|sample| sample.point.at);
        shares.sort_by_key(|sample| sample.point.at);
        Self { pools, shares }
    }
}

fn of_pool(pool: &Pool, jobs: &[JobRecord], newest_first: &[Timestamp]) -> Vec<PoolSample> {
    let blank = |at: &Timestamp| PoolPoint {
        at: *at,
        total: pool.capacity.total.map(|total| total as f64),
        busy: pool.capacity.busy.and(Some(0.0)),
        waiting: Some(0.0),
    };
    let mut points: Vec<PoolPoint> = newest_first.iter().map(blank).collect();
    let index =
        |time: Option<Timestamp>| time.map_or(0, |time| newest_first.partition_point(|at| *at >= time));
    for job in jobs.iter().filter(|job| job.pool == pool.name) {
        let [ended, started, joined] = [job.ended, job.started.or(job.ended), Some(job.eligible)].map(index);
        for (at, point) in points.iter_mut().enumerate().take(joined).skip(ended) {
            let (count, more) = if at < started {
                (&mut point.busy, units(job, pool))
            } else {
                (&mut point.waiting, job.tasks)
            };
            *count = count.map(|count| count + more as f64);
        }
    }
    // The made-up jobs do not wait for each other, and a pool that borrows has more than its total.
    let most = pool.capacity.total.max(pool.capacity.busy).unwrap_or(0) as f64;
    let sample = |point: PoolPoint| PoolSample {
        pool: pool.name.clone(),
        point: PoolPoint { busy: point.busy.map(|busy| busy.min(most)), ..point },
    };
    points.into_iter().map(sample).collect()
}

/// Drifts back in time from the recorded value, and stays below it where that is a whole.
fn wander<'a>(
    now: &'a ShareSample,
    newest_first: &'a [Timestamp],
    mut rng: Rng,
) -> impl Iterator<Item = ShareSample> + 'a {
    let (mut speed, mut drift) = (0.0, 0.0);
    let most = if now.point.used <= 1.0 { 1.0 } else { f64::MAX };
    newest_first.iter().map(move |at| {
        speed = 0.97 * speed + (rng.f64() - 0.5) / 500.0;
        drift = 0.997 * drift + speed;
        let used = (now.point.used * f64::exp(drift)).min(most);
        ShareSample { point: SharePoint { at: *at, used }, ..now.clone() }
    })
}

impl Samples for Replayed {
    fn of_pools(&self, since: Option<Timestamp>) -> Result<Vec<PoolSample>, Error> {
        Ok(self.pools.iter().filter(|sample| Some(sample.point.at) >= since).cloned().collect())
    }

    fn of_shares(&self, parent: Option<&str>, since: Option<Timestamp>) -> Result<Vec<ShareSample>, Error> {
        let is_asked =
            |sample: &&ShareSample| sample.parent.as_deref() == parent && Some(sample.point.at) >= since;
        Ok(self.shares.iter().filter(is_asked).cloned().collect())
    }
}
