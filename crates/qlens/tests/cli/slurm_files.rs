//! Saved replies, through `--from`.

use std::fs::File;

use serde_json::{Value, json};

use crate::fake_slurm::node;
use crate::support::{FIXTURES, Finish, Sandbox, assert_has, columns, fixture, row, sum};

const RELEASES: [&str; 3] = ["22.05", "24.11", "26.05"];

fn with_fixture(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("saved.json", fixture(&format!("slurm/{name}.json.gz")));
    sandbox
}

#[test]
fn every_release_gives_the_same_jobs() {
    for release in RELEASES {
        let sandbox = with_fixture(&format!("{release}/squeue"));
        let queue = sandbox.run("queue --from saved.json --json").says("may be filtered").rows();
        let big = json!({"user": "lab-cy", "gpus": 16, "time_limit_s": 86400, "state": "waiting"});
        assert_has(row(&queue, json!({"name": "big-h100"})), big);
        assert_has(row(&queue, json!({"name": "array"})), json!({"tasks": 50}));
        assert_has(row(&queue, json!({"name": "unlimited"})), json!({"time_limit_s": null}));
        assert_has(
            row(&queue, json!({"name": "user-held"})),
            json!({"position": null, "scheduler_start": null}),
        );
        assert_has(row(&queue, json!({"name": "latin1-\u{fffd}"})), json!({"gpus": 8}));
        let running = sandbox.rows("running --from saved.json");
        assert_has(row(&running, json!({"name": "train-llm"})), json!({"gpus": 16, "nodes": "h100-[01-02]"}));
    }
}

#[test]
fn sinfo_on_standard_input_gives_the_jobs_that_really_started() {
    for release in RELEASES {
        let zipped = File::open(format!("{FIXTURES}/slurm/{release}/sinfo-N-all.json.gz")).unwrap();
        let table = Sandbox::new().command("fit --from - --json").stdin(zipped).finish().rows();
        assert_eq!(row(&table, json!({"pool": "GPUQ", "class": "any", "size": 1}))["free"], 53, "{release}");
    }
}

#[test]
fn what_merged_rows_hide_is_unknown_and_the_rest_is_right() {
    let fields = ["name", "gpus", "gpus_used", "gpus_usable", "cpus_used", "memory_used_mib"];
    let whole = columns(&with_fixture("26.05/sinfo-N-all").rows("nodes --from saved.json"), &fields).concat();
    let merged =
        with_fixture("26.05/sinfo").run("nodes --from saved.json --json").says("sinfo -N --json").rows();
    let merged = columns(&merged, &fields).concat();
    assert_eq!(merged.len(), whole.len());
    assert!(merged.contains(&Value::Null));
    for (merged, whole) in merged.iter().zip(&whole) {
        assert!(merged.is_null() || merged == whole, "{merged} is really {whole}");
    }
}

#[test]
fn files_of_one_scheduler_make_one_source() {
    let sandbox = with_fixture("26.05/squeue");
    sandbox.write("nodes.json", fixture("slurm/26.05/sinfo-N-all.json.gz"));
    let pools = sandbox.rows("status GPUQ --from saved.json --from nodes.json");
    assert_has(row(&pools, json!({})), json!({"total": 132, "running": 20}));
}

#[test]
fn a_file_saved_by_powershell_reads_the_same() {
    let sandbox = Sandbox::new();
    let text =
        format!("\u{feff}{}{}", node("n1", "Gres=gpu:4"), node("n2", "Gres=gpu:2")).replace('\n', "\r\n");
    sandbox.write("nodes.txt", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(sum(&sandbox.rows("nodes --from nodes.txt"), "gpus_usable"), 6);
}

#[test]
fn a_cut_or_foreign_file_is_refused_by_name() {
    let json = fixture("slurm/26.05/squeue.json.gz");
    let zipped = std::fs::read(format!("{FIXTURES}/slurm/26.05/squeue.json.gz")).unwrap();
    let nodes = node("n1", "") + &node("n2", "")[..40];
    let coloured = node("n1", "") + "\x1b[32m" + &node("n2", "");
    let files: [(&str, &[u8]); 8] = [
        ("cut.json", &json[..json.len() / 2]),
        ("cut.json.gz", &zipped[..zipped.len() / 2]),
        ("cut.txt", nodes.as_bytes()),
        ("coloured.txt", coloured.as_bytes()),
        ("empty.json", b""),
        ("package.json", br#"{"name": "site", "jobs": []}"#),
        ("page.html", b"<html>Please log in</html>"),
        ("photo.png", b"\x89PNG\r\n\x1a\n\0\0"),
    ];
    let sandbox = Sandbox::new();
    for (name, content) in files {
        sandbox.write(name, content).run(&format!("status --from {name}")).exits(1).says(name);
    }
    sandbox.run("status --from absent.json").exits(1).says("absent.json");
}

#[test]
fn an_empty_list_is_an_answer_unless_an_error_stands_beside_it() {
    let sandbox = Sandbox::new();
    let reply = |errors| json!({"jobs": [], "last_update": 0, "errors": errors, "novelty": {}}).to_string();
    assert!(sandbox.write("jobs.json", reply(json!([]))).rows("queue --from jobs.json").is_empty());
    sandbox.write("jobs.json", reply(json!([{"error": "Unable to contact slurm controller"}])));
    sandbox.run("queue --from jobs.json").exits(1).says("Unable to contact");
}

#[test]
fn times_with_no_zone_follow_the_flag() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "jobs.txt",
        "JobId=7 JobName=a b UserId=ada(1) GroupId=ada(1) Priority=5 JobState=PENDING Reason=Priority \
         SubmitTime=2027-01-15T08:00:00 EligibleTime=2027-01-15T08:00:00 Partition=gpu OverSubscribe=OK\n",
    );
    let queue = sandbox.rows("queue --from jobs.txt --now 2027-01-15T08:00:00Z --timezone Europe/Oslo");
    assert_has(&queue[0], json!({"name": "a b", "waited_s": 3600}));
}
