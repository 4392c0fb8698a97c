//! A made-up past for the demo, whose recordings are of one instant. It gives the demo trends and
//! forecasts, and every answer that uses it says what it is.

mod jobs;
mod samples;

use std::sync::Arc;

use qlens_model::{JobRecord, JobState, Needs, Pool, PoolSize, Topic, Unit};
use qlens_report::{Reading, SourceHistory};

use crate::wording::Caveat;

pub(crate) fn invent(reading: &mut Reading, needs: &Needs) {
    let Ok(rules) = &reading.outcome else { return };
    let snapshot = rules.snapshot();
    let has_own_past = snapshot.jobs.iter().any(|job| job.state == JobState::Ended);
    let invented = if has_own_past { Vec::new() } else { jobs::simulate(rules.as_ref()) };
    let all: Vec<JobRecord> =
        invented.iter().cloned().chain(snapshot.jobs.iter().filter_map(JobRecord::from_job)).collect();
    let sizes: Vec<PoolSize> = snapshot.pools.iter().map(PoolSize::from).collect();
    let training = needs.any(&[Topic::Plan]).then(|| qlens_forecast::train(&all, &sizes, snapshot.taken_at));
    reading.history = SourceHistory {
        why_no_model: None,
        model: training.and_then(Result::ok).map(Arc::new),
        samples: Some(Arc::new(samples::Replayed::of(snapshot, &all))),
        jobs: Some(Arc::new(invented)),
    };
    reading.notes.push(Caveat::DemoPast.into());
}

/// How much of its pool a job takes.
fn units(record: &JobRecord, pool: &Pool) -> u64 {
    match pool.unit {
        Unit::Gpu => record.gpus.unwrap_or(0),
        Unit::Cpu => record.cpus.unwrap_or(1),
        Unit::Runner => 1,
    }
}
