//! The table of all shapes against `idun.jq`, the report that one site's users run in its place.

use std::process::Command;

use serde_json::{Value, json};

use crate::corpus;
use crate::support::{Finish, Sandbox, row, unzipped};

/// Both reports on the recorded nodes, less those that the script miscounts. It takes a node's first
/// GPU type for all, and knows nothing of states, shards, threads or what else a job needs.
fn reports() -> (Value, Vec<Value>) {
    let mut sinfo: Value =
        serde_json::from_slice(&unzipped(corpus("slurm/recordings/26.05/sinfo-N-all.json.gz"))).unwrap();
    let plain = [
        "cpu-01", "cpu-04", "cpu-08", "p100-01", "p100-02", "v100-01", "v100-04", "v100-05", "a100-01",
        "a100-06", "a100-07", "a100-08", "h100-01", "h100-03",
    ];
    sinfo["sinfo"]
        .as_array_mut()
        .unwrap()
        .retain(|row| plain.iter().any(|name| row["nodes"]["nodes"][0] == *name));
    let sandbox = Sandbox::new();
    sandbox.write("sinfo.json", sinfo.to_string());
    let theirs =
        Command::new("jq").args(["-f", &corpus("slurm/idun.jq")]).arg(sandbox.path("sinfo.json")).finish();
    (theirs.exits(0).json(), sandbox.rows("fit --from sinfo.json"))
}

#[test]
fn the_table_has_every_count_and_limit_of_the_script() {
    let (theirs, ours) = reports();
    let mut compared = 0;
    for (section, report) in theirs.as_object().unwrap() {
        let (pool, class) = match section.split('_').collect::<Vec<_>>()[..] {
            ["min", pool, least] => (pool, format!("{least}+")),
            [pool, class] => (pool, class.to_owned()),
            _ => (section.as_str(), "any".to_owned()),
        };
        let sized = |size: u64| row(&ours, json!({"pool": pool, "class": class, "size": size}));
        for (heading, field) in [("exists", "exists"), ("idle", "free")] {
            for (name, count) in
                report[heading].as_object().unwrap().iter().filter(|(name, _)| name.starts_with('x'))
            {
                let size = name[1..].split('_').next().unwrap().parse().unwrap();
                assert_eq!(sized(size)[field], count.as_u64().unwrap_or(0), "{section} {heading} {name}");
                compared += 1;
            }
        }
        // Its limits for the present rest on the kernel's free memory, so only ours are checked to exist.
        let limits = report.get("no_starve_max").unwrap_or(&report["exists"]["no_starve_max"]);
        for (name, limit) in limits.as_object().unwrap() {
            let name = name.replace("memory", "memory_mib");
            assert_eq!(sized(1)["no_starve"][&name], limit.as_f64().unwrap() as u64, "{section} {name}");
            assert!(sized(1)["no_starve_now"][&name].is_u64(), "{section} {name}");
        }
    }
    assert_eq!(compared, 2 * (8 + 18 * 7));
}
