//! Running Slurm's commands, here and over ssh, when they are missing, fail or hang.

use std::fs;

use serde_json::json;

use crate::fake_slurm::{CONFIG, Job, NOW, login_node};
use crate::support::{Finish, Run, Sandbox, assert_has, columns};

const TRANSPORTS: [&str; 2] = ["--slurm", "--ssh login"];

/// With an `ssh` that runs its command here, after a greeting as login scripts print.
fn cluster() -> Sandbox {
    let cluster = login_node(&[], &[Job::pending(1)]);
    cluster.fake("ssh", r#"printf 'Welcome!'; PATH=$HOME/bin:$PATH exec sh -c "$4""#);
    cluster
}

#[track_caller]
fn assert_no_answer(run: &Run, cause: &str) {
    let answer = run.exits(1).says(cause).json();
    assert!(answer["error"].as_str().unwrap().contains(cause) && answer["rows"].is_null());
}

#[test]
fn with_no_flag_the_commands_on_path_are_found_and_named() {
    cluster().run("queue").exits(0).shows("fake (slurm)");
}

#[test]
fn each_command_reads_the_queue_once_and_nodes_not_at_all() {
    let cluster = cluster();
    for (command, reads) in
        [("", 1), ("status", 1), ("queue", 1), ("fit -c1", 1), ("doctor", 1), ("nodes", 0)]
    {
        cluster.run(command).exits(0);
        assert_eq!(cluster.calls("squeue").len(), reads, "{command}");
    }
}

#[test]
fn an_empty_queue_is_an_answer() {
    assert_has(&login_node(&[], &[]).rows("status")[0], json!({"waiting": 0, "free": 4}));
}

#[test]
fn a_missing_squeue_is_named() {
    let cluster = cluster();
    fs::remove_file(cluster.path("bin/squeue")).unwrap();
    assert_no_answer(&cluster.run("queue --slurm --json"), "squeue is not on PATH");
}

#[test]
fn a_failing_squeue_is_an_error_and_never_an_empty_queue() {
    let cluster = cluster();
    cluster.fake("squeue", "echo 'slurm_load_jobs error: Socket timed out' >&2; exit 1");
    for transport in TRANSPORTS {
        for command in ["", "queue", "running", "status"] {
            assert_no_answer(&cluster.run(&format!("{command} --json {transport}")), "Socket timed out");
        }
        assert_has(
            &cluster.rows(&format!("fit --gres=gpu:1 {transport}"))[0],
            json!({"free": 4, "now": null}),
        );
    }
}

#[test]
fn a_hanging_squeue_is_given_up_on() {
    let cluster = cluster();
    cluster.fake("squeue", "exec sleep 20");
    for transport in TRANSPORTS {
        assert_no_answer(&cluster.run(&format!("queue --json --source-timeout 2 {transport}")), "within 2 s");
    }
}

#[test]
fn output_that_stops_short_is_refused() {
    let cluster = cluster();
    cluster.fake("squeue", "printf 17");
    assert_no_answer(&cluster.run("queue --json"), "cut short");
}

#[test]
fn a_complaint_with_no_output_is_not_an_empty_queue() {
    let cluster = cluster();
    cluster.fake("squeue", "echo 'squeue: error: Unable to contact slurm controller' >&2");
    assert_no_answer(&cluster.run("queue --json"), "Unable to contact");
}

#[test]
fn a_field_that_squeue_refuses_costs_a_note() {
    let cluster = cluster();
    let script = fs::read_to_string(cluster.path("bin/squeue.sh")).unwrap();
    cluster.fake("squeue", script + "echo 'squeue: error: Invalid job format specification: Licenses' >&2");
    assert_eq!(cluster.run("queue --json").says("no field Licenses").rows()[0]["position"], 1);
}

#[test]
fn unreadable_limits_cost_a_note_and_leave_starts_unknown() {
    let cluster = cluster();
    let accounting =
        "AccountingStorageType = accounting_storage/slurmdbd\nAccountingStorageEnforce = limits\n";
    cluster.write("replies/config", format!("{}{accounting}", crate::fake_slurm::CONFIG));
    cluster.fake("sacctmgr", "echo 'This site has disabled sacctmgr.'");
    assert_has(&cluster.rows("fit --gres=gpu:1")[0], json!({"free": 4, "now": null}));
}

#[test]
fn the_users_variables_do_not_reach_a_command() {
    for transport in TRANSPORTS {
        let cluster = cluster();
        cluster.fake("squeue", r#"env >"$HOME/seen""#);
        let odd = [("SLURM_TIME_FORMAT", "relative"), ("SQUEUE_USERS", "bo"), ("SLURM_CONF", "/site.conf")];
        cluster.command(&format!("queue {transport}")).envs(odd).finish().exits(0);
        let seen = fs::read_to_string(cluster.path("seen")).unwrap();
        assert!(seen.contains("SLURM_TIME_FORMAT=%s\n") && seen.contains("SLURM_CONF=/site.conf"), "{seen}");
        assert!(!seen.contains("SQUEUE_"), "{seen}");
    }
}

#[test]
fn ssh_is_run_once_and_its_greeting_is_skipped() {
    let cluster = cluster();
    assert_has(&cluster.rows("queue --ssh login")[0], json!({"id": "1", "waited_s": 3600}));
    assert_eq!(cluster.calls("ssh").len(), 1);
}

#[test]
fn ssh_that_fails_or_hangs_is_an_error() {
    let cluster = cluster();
    cluster.fake("ssh", "echo 'ada@login: Permission denied (publickey).' >&2; exit 255");
    assert_no_answer(&cluster.run("queue --json --ssh login"), "Permission denied");
    cluster.fake("ssh", "exec sleep 20");
    assert_no_answer(&cluster.run("queue --json --ssh login --source-timeout 1"), "no shell within 1 s");
}

#[test]
fn a_host_is_never_taken_for_an_option() {
    let cluster = cluster();
    cluster.run("queue --ssh=-V");
    assert!(cluster.calls("ssh")[0].contains("-- -V"));
}

#[test]
fn sprio_is_run_only_for_factors_or_for_a_job_in_several_partitions() {
    for transport in TRANSPORTS {
        for (partitions, command, runs) in
            [("gpu", "queue", 0), ("gpu,cpu", "queue", 1), ("gpu", "priority", 1)]
        {
            let job = Job::pending(1).with("Partition", partitions).with("Name", "a,b");
            let cluster = cluster();
            cluster.write("bin/squeue.sh", fs::read(login_node(&[], &[job]).path("bin/squeue.sh")).unwrap());
            cluster.write("replies/config", CONFIG.replace("basic", "multifactor")).fake("sprio", "");
            cluster.run(&format!("{command} {transport}")).exits(0);
            assert_eq!(cluster.calls("sprio").len(), runs, "{partitions}: {command} {transport}");
        }
    }
}

#[test]
fn doctor_does_not_call_missing_what_it_did_not_ask_for() {
    assert!(!cluster().run("doctor").exits(0).stdout.contains("Without accounting"));
}

#[test]
fn totals_are_the_same_from_fewer_columns() {
    let jobs = [Job::pending(1), Job::pending(2).with("Reason", "JobHeldUser"), Job::running(3, "n1")];
    let cluster = login_node(&[], &jobs);
    let totals = cluster.rows("status");
    cluster.run("snapshot whole").exits(0);
    assert_eq!(cluster.rows("status --from whole"), totals);
    assert_has(&totals[0], json!({"waiting": 1, "blocked": 1, "running": 1}));
    let calls = cluster.calls("squeue");
    assert!(!calls[0].contains("EndTime") && calls[1].contains("EndTime"));
}

#[test]
fn a_removed_partition_is_no_pool_but_keeps_its_waits() {
    let ended = Job::running(1, "n1").with("State", "COMPLETED").with("Partition", "old");
    let cluster = login_node(&[], &[ended.with("EndTime", (NOW - 60).to_string())]);
    for command in ["status --all", "fit -c1"] {
        assert_eq!(columns(&cluster.rows(command), &["pool"]), [["gpu"]], "{command}");
    }
    assert_has(&cluster.rows("waits -p old --since all")[0], json!({"pool": "old"}));
}
