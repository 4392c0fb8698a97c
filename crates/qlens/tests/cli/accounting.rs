//! A made-up past for the fake cluster: four GPUs, first come, first served.

use std::fmt::Write;

use crate::fake_slurm::NOW;

pub(crate) const HEADER: &str =
    "JobIDRaw|User|Account|Partition|State|Submit|Eligible|Start|End|Timelimit|ReqTRES|NodeList|JobName\n";

pub(crate) fn line(id: u64, user: &str, [submit, eligible, start, end]: [i64; 4]) -> String {
    format!(
        "{id}|{user}|lab|gpu|COMPLETED|{submit}|{eligible}|{start}|{end}|02:00:00|cpu=1,gres/gpu=1,node=1|n1|train\n"
    )
}

/// As `sacct -P` prints it. Every two hours eight jobs of half an hour arrive, so four wait that long.
pub(crate) fn past(first_id: u64, jobs: u64) -> String {
    let mut text = HEADER.to_owned();
    for index in 0..jobs {
        let submit = NOW as i64 - (jobs.div_ceil(8) - index / 8) as i64 * 7200 + (index % 8) as i64;
        let start = if index % 8 < 4 { submit } else { submit + 1800 };
        let user = if index % 8 < 4 { "bo" } else { "ada" };
        write!(text, "{}", line(first_id + index, user, [submit, submit, start, start + 1800])).unwrap();
    }
    text
}

/// Loads a saved past under the fake cluster's name.
pub(crate) fn load(file: &str) -> String {
    format!("sync --from {file} --as fake --now 2027-01-15T08:00:00Z --history history.db")
}
