//! `usage` against Slurm's own accounting, and a what-if against what Slurm then does.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::slurm_lab::{GUEST, Lab, until};
use crate::support::row;

#[test]
fn usage_equals_what_sacct_counts_within_the_period() {
    let lab = Lab::enter();
    lab.submit(GUEST, "-p GPUQ --gres=gpu:v100:2 -c2");
    until("the job to start", || lab.submitted_in("RUNNING") > 0);
    lab.await_backfill();
    lab.cancel_submitted();
    lab.await_backfill();
    let until = Timestamp::from_second(Timestamp::now().as_second() - 1).unwrap();
    let since = until - SignedDuration::from_secs(30);

    // `-T` cuts each job's times to the window.
    let [start, end] = [since, until].map(|time| time.strftime("%FT%T"));
    let listed = lab.slurm(
        "root",
        &format!("sacct -a -X -D -T -n -P -S {start} -E {end} -o Account,ElapsedRaw,AllocTRES"),
    );
    let mut expected: BTreeMap<&str, [f64; 2]> = BTreeMap::new();
    for line in listed.lines() {
        let [account, seconds, held] = Vec::from_iter(line.split('|'))[..] else { panic!("{line}") };
        for (sum, name) in expected.entry(account).or_default().iter_mut().zip(["gres/gpu=", "cpu="]) {
            let amount = held
                .split(',')
                .find_map(|tres| tres.strip_prefix(name))
                .map_or(0.0, |text| text.parse().unwrap());
            *sum += amount * seconds.parse::<f64>().unwrap() / 3600.0;
        }
    }
    // A MIG slice is no whole GPU, though accounting counts it as one.
    let slices =
        lab.slurm("root", &format!("sacct -a -X -T -n -P -S {start} -E {end} --name slice -o ElapsedRaw"));
    expected.get_mut("vision").unwrap()[0] -= slices.parse::<f64>().unwrap() / 3600.0;

    let rows = lab.rows(&format!("usage --since {since} --until {until}"));
    assert!(rows.len() >= 3, "{rows:?}");
    for (account, hours) in expected.into_iter().filter(|(_, [_, cpus])| *cpus > 0.0) {
        let row = row(&rows, json!({"group": account}));
        for (field, hours) in ["gpu_hours", "cpu_hours"].into_iter().zip(hours) {
            assert!(
                (row[field].as_f64().unwrap() - hours).abs() <= hours / 100.0,
                "{field} is not {hours}: {row}"
            );
        }
    }
}

/// Puts the node back in service, also after a failure.
struct Drained<'a>(&'a Lab, &'a str);

impl Drop for Drained<'_> {
    fn drop(&mut self) {
        self.0.slurm("root", &format!("scontrol update node={} state=resume", self.1));
    }
}

#[test]
fn a_what_if_drain_gives_the_plan_that_follows_the_real_one() {
    let lab = Lab::enter();
    let plan = |change: &str| {
        let start = |row: &Value| {
            (row["id"].to_string(), (row["planned_start"].clone(), row["start_condition"]["code"].clone()))
        };
        BTreeMap::from_iter(lab.rows(&format!("queue -p GPUQ {change}")).iter().map(start))
    };
    lab.await_backfill();
    let (before, supposed) = (plan(""), plan("--remove-nodes h100-02"));
    assert_ne!(supposed, before);

    let drained = Drained(&lab, "h100-02");
    lab.slurm("root", "scontrol update node=h100-02 state=drain reason=test");
    lab.await_backfill();
    assert_eq!(plan(""), supposed);
    drop(drained);
    lab.await_backfill();
}
