//! The records of `qlens sprio` against the real `sprio`, asked for one column at a time.

use serde_json::{Value, json};

use crate::receiver::Receiver;
use crate::slurm_lab::{GUEST, Lab, until};

const SPRIO: &str = "sprio --gcm-config /dev/null --once";
#[rustfmt::skip]
const COLUMNS: [(&str, &str); 12] = [
    ("JOBID", "%i"), ("PARTITION", "%r"), ("USER", "%u"), ("PRIORITY", "%Y"), ("SITE", "%S"), ("AGE", "%a"),
    ("ASSOC", "%A"), ("FAIRSHARE", "%F"), ("JOBSIZE", "%J"), ("PARTITION_PRIO", "%P"), ("QOS", "%Q"), ("NICE", "%N"),
];

fn real_rows(lab: &Lab) -> Vec<Value> {
    let column = |code| lab.slurm(GUEST, &format!("sprio -h --sort=r,-y -o {code}"));
    let mut rows = vec![json!({}); column("%i").lines().count()];
    for (name, code) in COLUMNS {
        for (row, cell) in rows.iter_mut().zip(column(code).lines().map(str::trim)) {
            let is_text = ["PARTITION", "USER", "QOS"].contains(&name);
            row[name] = if is_text { cell.into() } else { cell.parse::<f64>().unwrap().into() };
        }
    }
    let jobs = lab.slurm(GUEST, "squeue -a -h -O JobID:20,Account:40,QOS:40");
    for job in jobs.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()) {
        for row in rows.iter_mut().filter(|row| row["JOBID"].as_f64() == job[0].parse().ok()) {
            (row["ACCOUNT"], row["QOSNAME"]) = (job[1].into(), job[2].into());
        }
    }
    rows
}

/// Priorities move as jobs age, so `read` is repeated until they stood still around it.
fn assert_equals_sprio(lab: &Lab, read: impl Fn() -> Vec<Value>) {
    until("the priorities to stand still", || {
        let (before, ours, after) = (real_rows(lab), read(), real_rows(lab));
        assert!(before.len() >= 5 && before[0].as_object().unwrap().len() == 14);
        assert!(before != after || ours == before, "ours: {ours:?}\nreal: {before:?}");
        before == after
    });
}

#[test]
fn the_records_equal_the_real_sprio() {
    let lab = Lab::enter();
    for transport in ["--slurm", "--ssh login-odd"] {
        assert_equals_sprio(&lab, || {
            let records = lab.run(&format!("{transport} {SPRIO}")).exits(0).json();
            assert_eq!(records[0]["cluster"], "lab");
            records.as_array().unwrap().iter().map(|record| record["sprio"].clone()).collect()
        });
    }
}

#[test]
fn so_do_the_records_decoded_from_otlp() {
    let (lab, receiver) = (Lab::enter(), Receiver::accepting());
    let nested = |record: Value| {
        let fields = record.as_object().unwrap().iter();
        fields.filter_map(|(name, value)| Some((name.strip_prefix("sprio.")?, value.clone()))).collect()
    };
    assert_equals_sprio(&lab, || {
        lab.run(&format!("{SPRIO} --sink otel -o otel_endpoint={} --chunk-size 1k", receiver.url)).exits(0);
        receiver.posts().iter().flat_map(|post| post.log_records()).map(nested).collect()
    });
}
