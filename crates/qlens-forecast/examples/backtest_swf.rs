//! Backtests a gzipped SWF trace, prints the scores and writes each job's forecast.
//!
//!     cargo run --release -p qlens-forecast --example backtest_swf TRACE.swf.gz PREDICTIONS.csv

use std::fs::File;
use std::io::read_to_string;

use anyhow::{Context, bail};
use flate2::read::MultiGzDecoder;
use qlens_forecast::{backtest, parse_swf};

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [trace, predictions] = arguments.as_slice() else {
        bail!("usage: backtest_swf TRACE.swf.gz PREDICTIONS.csv");
    };
    let text = File::open(trace).and_then(|file| read_to_string(MultiGzDecoder::new(file)));
    let trace = parse_swf(&text.with_context(|| format!("cannot read {trace}"))?)?;
    let result = backtest(&trace.records, &trace.pools, |_, _| ())?;

    let mut writer = csv::Writer::from_path(predictions)?;
    writer.write_record(["job_id", "p10_s", "p50_s", "p90_s"])?;
    for job in &result.predictions {
        writer.serialize((&job.id, job.p10_s, job.p50_s, job.p90_s))?;
    }
    writer.flush()?;
    println!("forecast {:?}\nrolling  {:?}", result.forecast, result.rolling);
    Ok(())
}
