//! A real site's `sacct` output.

use serde_json::json;

use crate::corpus;
use crate::support::{Sandbox, assert_has, sum, unzipped};

/// The sample was saved without its header.
const HEADER: &str = "JobID|JobIDRaw|Cluster|Partition|QOS|Account|Group|GID|User|UID|Submit|Eligible|Start|End|Elapsed|ExitCode|\
    State|NNodes|NCPUS|ReqCPUS|ReqMem|ReqTRES|AllocTRES|Timelimit|NodeList|JobName\n";

#[test]
fn every_wait_of_a_real_log_is_counted() {
    let log = String::from_utf8(unzipped(corpus("traces/sacct-sample.txt.gz"))).unwrap();
    let jobs: Vec<Vec<&str>> = log.lines().map(|line| line.split('|').collect()).collect();
    let time = |text: &str| text.parse::<jiff::civil::DateTime>().ok();
    let ran = jobs.iter().filter(|job| job[24] != "None assigned");
    let waits: Vec<i64> = ran
        .filter_map(|job| Some(time(job[12])?.duration_since(time(job[11])?).as_secs()))
        .filter(|wait| *wait >= 0)
        .collect();

    let sandbox = Sandbox::new();
    sandbox.write("sacct.txt", HEADER.to_owned() + &log);
    let rows = sandbox.rows("waits --from sacct.txt --since all");
    assert_eq!(sum(&rows, "jobs"), waits.len() as u64);
    assert_eq!(rows.iter().filter_map(|row| row["max_s"].as_i64()).max(), waits.iter().copied().max());
    assert_has(
        &sandbox.rows("sync --from sacct.txt --now 2017-01-02T00:00:00Z --history h.db")[0],
        json!({"has_forecast": true}),
    );
}
