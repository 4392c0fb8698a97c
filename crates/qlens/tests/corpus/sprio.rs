//! GCM's own sample rows, and the objects that its tests expect of them.

use std::fs;

use serde_json::Value;

use crate::corpus;
use crate::support::Sandbox;

#[test]
fn gcms_sample_gives_gcms_objects() {
    let sandbox = Sandbox::new();
    // The sample has a header, which `sprio -h` does not print.
    sandbox.fake("sprio", format!("tail -n +2 '{}'", corpus("slurm/public/gcm/sample-sprio.txt")));
    let records = sandbox.run("sprio --gcm-config /dev/null --once --cluster c").exits(0).json();
    let objects: Value = records.as_array().unwrap().iter().map(|record| record["sprio"].clone()).collect();
    let expected = fs::read(corpus("slurm/public/gcm/sample-sprio-expected.json")).unwrap();
    // As text, so that the order of fields counts too.
    assert_eq!(objects.to_string(), serde_json::from_slice::<Value>(&expected).unwrap().to_string());
}
