//! A made-up past for the demo, whose recordings are of one instant. It gives the demo its trends, waits and forecasts.

mod jobs;
mod samples;

use std::sync::Arc;

use qlens_model::{JobRecord, Needs, Pool, PoolSize, Topic, Unit};
use qlens_report::{Reading, SourceHistory};

use crate::sources::Input;

/// A recording with more ended jobs than this has a past of its own.
const FEW_ENDED: usize = 100;

pub(crate) fn invent(reading: &mut Reading, input: &Input, needs: &Needs) {
    // Whatever the question needs, the past is the same.
    let mut whole = Needs::present();
    whole.topics.push(Topic::Past);
    let Some(Ok(rules)) = input.recorded.as_ref().map(|capture| input.source.parse(capture, &whole)) else {
        return;
    };
    let snapshot = rules.snapshot();
    let recorded = Vec::from_iter(snapshot.jobs.iter().filter_map(JobRecord::from_job));
    let has_own_past = recorded.iter().filter(|job| job.ended.is_some()).count() > FEW_ENDED;
    let invented = if has_own_past { Vec::new() } else { jobs::simulate(&*rules) };
    let all = Vec::from_iter(invented.iter().map(|(job, _)| job.clone()).chain(recorded));
    let sizes = Vec::from_iter(snapshot.pools.iter().map(PoolSize::from));
    let train = || qlens_forecast::train_briefly(&all, &sizes, snapshot.taken_at).ok();
    reading.history = SourceHistory {
        why_no_model: None,
        model: needs.any(&[Topic::Plan, Topic::Past]).then(train).flatten().map(Arc::new),
        samples: Some(Arc::new(samples::Replayed::of(snapshot, &all))),
        jobs: Some(Arc::new(jobs::InventedJobs(invented))),
    };
}

/// How much of its pool a job takes.
fn units(record: &JobRecord, pool: &Pool) -> u64 {
    match pool.unit {
        Unit::Gpu => record.gpus.unwrap_or(0),
        Unit::Cpu => record.cpus.unwrap_or(1),
        Unit::Runner => 1,
    }
}
