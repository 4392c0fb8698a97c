//! Backtests on real logs, found through `QLENS_CORPUS`. Run it with `--release`.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use flate2::read::MultiGzDecoder;
use jiff::Timestamp;
use qlens_forecast::backtest;
use qlens_model::JobRecord;
use serde::Deserialize;

#[derive(Deserialize)]
struct CiJob {
    job_id: String,
    workflow_name: String,
    name: String,
    labels: String,
    runner_name: String,
    conclusion: String,
    created_at: Timestamp,
    started_at: Timestamp,
    /// `\N` until then.
    completed_at: String,
}

impl CiJob {
    /// Skipped jobs never queued, and a job that started before its creation is a re-run's copy.
    /// The log lost sight of some jobs, so only completed ones are taken.
    fn into_record(self) -> Option<JobRecord> {
        let ran = !self.runner_name.is_empty();
        let ended = self.completed_at.parse().ok()?;
        (self.conclusion != "skipped" && self.started_at >= self.created_at).then(|| JobRecord {
            id: self.job_id,
            pool: self.labels,
            name: format!("{} / {}", self.workflow_name, self.name),
            tasks: 1,
            eligible: self.created_at,
            started: ran.then_some(self.started_at),
            ended: Some(ended),
            ..JobRecord::default()
        })
    }
}

#[test]
fn a_week_of_ci_jobs_beats_rolling_quantiles() -> Result<()> {
    let corpus = PathBuf::from(std::env::var_os("QLENS_CORPUS").context("QLENS_CORPUS is not set")?);
    let file = File::open(corpus.join("github/iree-jobs-2026-04-22_29.csv.gz"))?;
    let jobs: Vec<CiJob> =
        csv::Reader::from_reader(MultiGzDecoder::new(file)).deserialize().collect::<Result<_, _>>()?;
    let records: Vec<JobRecord> = jobs.into_iter().filter_map(CiJob::into_record).collect();

    let result = backtest(&records, &[], |_, _| ())?;
    println!("forecast {:?}\nrolling  {:?}\nin use   {:?}", result.forecast, result.rolling, result.in_use);
    assert!(result.forecast.jobs > 10_000);
    assert!(result.forecast.loss.unwrap() < 0.8 * result.rolling.loss.unwrap());
    assert!(result.forecast.mean_error_s <= result.rolling.mean_error_s);
    assert!((0.86..0.94).contains(&result.forecast.within_p90.unwrap()));
    Ok(())
}
