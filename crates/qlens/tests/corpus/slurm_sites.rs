//! What Slurm printed at public sites.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::corpus;
use crate::support::{Run, Sandbox, assert_has, columns, row, sum, unzipped};

fn public(file: &str) -> String {
    corpus(&format!("slurm/public/{file}"))
}

fn read(command: &str, file: &str) -> Run {
    Sandbox::new().run(&format!("{command} --json --from '{}'", public(file)))
}

#[test]
fn groups_of_nodes_repeated_for_each_partition_are_counted_once() {
    let nodes = read("nodes", "slurminal/sinfo.json.gz").rows();
    assert_eq!((nodes.len(), sum(&nodes, "gpus"), sum(&nodes, "gpus_used")), (322, 322, 312));
}

#[test]
fn gpus_are_found_however_they_were_asked_for() {
    let held =
        [("gres", 4), ("multi-nodes", 8), ("per-node", 2), ("per-socket", 2), ("per-task", 4), ("type", 1)];
    let job = |form| format!("slurm-web/25.11-v0.0.44/slurm-job-gpus-{form}.json");
    for (form, gpus) in held {
        assert_eq!(sum(&read("running", &job(form)).rows(), "gpus"), gpus, "{form}");
    }
    assert_eq!(sum(&read("queue", &job("pending")).rows(), "gpus"), 4);
}

#[test]
fn nodes_out_of_service_offer_nothing() {
    for state in ["down", "drain", "draining"] {
        let nodes = read("nodes", &format!("slurm-web/25.11-v0.0.44/slurm-node-{state}.json")).rows();
        assert!(sum(&nodes, "cpus") > 0 && sum(&nodes, "cpus_usable") == 0, "{state}");
    }
}

#[test]
fn a_large_array_is_one_row() {
    assert_has(
        row(&read("queue", "lcrownover-exporter/jobs.json").rows(), json!({})),
        json!({"tasks": 9588}),
    );
}

#[test]
fn the_text_of_scontrol_is_read() {
    let jobs = read("queue", "sonar/scontrol_show_job.txt").rows();
    assert_eq!(columns(&jobs, &["gpus"]), [[4], [4], [1]]);
    assert_eq!(jobs[2]["name"], "OOD Code Server");

    let nodes = read("nodes", "sckyzo-exporter/26.05.2/scontrol_nodes.txt").rows();
    assert_eq!(nodes.len(), 20);
    assert_has(
        row(&nodes, json!({"name": "nb9"})),
        json!({"gpus_usable": 4, "gpu_models": ["model_a", "model_b"]}),
    );

    for file in ["ood-core/scontrol_show_partition.txt", "gcm/sample-scontrol-output.txt"] {
        let listed = String::from_utf8(unzipped(public(file))).unwrap().matches("PartitionName=").count();
        assert_eq!(read("status --all", file).rows().len(), listed, "{file}");
    }
}

#[test]
fn accounting_is_read_from_each_release_and_with_stray_bytes() {
    for file in
        ["sarc/sacct_21_8_8.json", "sarc/sacct_23_2_6.json", "gcm/sample-sacct-output-invalid-utf8.txt"]
    {
        assert_eq!(read("status --all", file).rows().len(), 1, "{file}");
    }
}

#[test]
fn shares_are_read_whole() {
    let reply: Value = serde_json::from_slice(&unzipped(public("slurminal/sshare.json"))).unwrap();
    let listed = reply["shares"]["shares"].as_array().unwrap();
    assert_eq!(
        columns(&read("shares", "slurminal/sshare.json").rows(), &["name"]),
        columns(listed, &["name"])
    );
}

/// This site's `sinfo -O` has no header to be known by, so its columns are put into scontrol's form.
#[test]
fn a_sites_many_generic_resources_leave_its_gpus_right() {
    let text = String::from_utf8(unzipped(public("ood-core/sinfo_gres.txt.gz"))).unwrap();
    let first_count = |gres: &str| gres.split([':', '(', ',']).nth(2).unwrap().parse::<u64>().unwrap();
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let nodes: BTreeMap<_, _> = lines
        .filter(|words| words[1].starts_with("gpu:"))
        .map(|words| (words[0], [words[1], words[2]]))
        .collect();
    let line = |(name, [all, used]): (_, &[&str; 2])| {
        format!("NodeName={name} Gres={all} GresUsed={used} AllocTRES=\n")
    };
    let sandbox = Sandbox::new();
    let read =
        sandbox.write("nodes.txt", nodes.iter().map(line).collect::<String>()).rows("nodes --from nodes.txt");
    let total = |column: usize| nodes.values().map(|gres| first_count(gres[column])).sum::<u64>();
    assert_eq!((sum(&read, "gpus"), sum(&read, "gpus_used")), (total(0), total(1)));
}

#[test]
fn columns_with_no_header_and_replies_of_errors_are_refused_by_name() {
    for file in ["sckyzo-exporter/26.05.2/squeue_jobs.txt", "slurm-web/25.11-v0.0.44/slurm-job-unfound.json"]
    {
        read("queue", file).exits(1).says(file.rsplit('/').next().unwrap());
    }
}

#[test]
fn a_running_mps_job_on_22_05_costs_no_planned_start() {
    let files = ["config", "node-d", "partition", "job-d", "reservation", "assoc_mgr", "licenses"];
    let from = files
        .map(|file| format!("--from '{}'", corpus(&format!("slurm/recordings/22.05/scontrol-{file}.txt"))));
    let now: i64 =
        std::fs::read_to_string(corpus("slurm/recordings/22.05/now.txt")).unwrap().trim().parse().unwrap();
    let now = jiff::Timestamp::from_second(now).unwrap();
    let queue = Sandbox::new().rows(&format!("queue {} --now {now}", from.join(" ")));
    assert!(queue.iter().filter(|row| row["planned_start"].is_string()).count() >= 100);
}
