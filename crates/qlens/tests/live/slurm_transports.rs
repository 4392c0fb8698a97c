//! Local commands, ssh and slurmrestd give one answer, whatever the environment.

use std::fs;

use serde_json::{Value, json};

use crate::slurm_lab::{GUEST, Lab, TRANSPORTS};
use crate::support::{Finish, assert_has, columns, row};

/// Each command with those of its fields that do not move with the clock.
const STEADY: [(&str, &[&str]); 5] = [
    ("queue", &["pool", "id", "name", "user", "mine", "tasks", "gpus", "priority", "position", "ahead"]),
    ("running", &["pool", "id", "name", "user", "gpus", "waited_s", "ends_by"]),
    ("nodes", &["name", "pools", "state", "gpus", "gpus_used", "gpus_usable", "cpus_usable"]),
    ("status", &["pool", "unit", "total", "online", "busy", "free", "running", "waiting", "blocked"]),
    ("fit", &["pool", "class", "unit", "size", "exists", "free", "no_starve", "no_starve_now"]),
];

#[track_caller]
fn assert_reads_as_local(lab: &Lab, rows: impl Fn(&str) -> Vec<Value>) {
    for (command, fields) in STEADY {
        let local = columns(&lab.rows(command), fields);
        assert!(!local.is_empty(), "{command}");
        assert_eq!(columns(&rows(command), fields), local, "{command}");
    }
}

#[test]
fn local_commands_show_the_scenario_to_an_ordinary_user() {
    let lab = Lab::enter();
    let queue = lab.rows("queue");
    assert_has(
        row(&queue, json!({"name": "mine"})),
        json!({"mine": true, "ahead": {"jobs": 11, "gpus": 96}}),
    );
    assert_has(row(&queue, json!({"name": "held"})), json!({"position": null}));
    for name in ["hidden", "a|b|c", "line one\nline two", "esc\x1b[31mred", "latin1-\u{fffd}", "blåbær-模型"]
    {
        assert_has(row(&queue, json!({"name": name})), json!({"state": "waiting"}));
    }
    let shares = lab.rows("shares");
    assert_has(row(&shares, json!({"name": "vision"})), json!({"parent": "science", "weight": 40.0}));
    lab.run("doctor").exits(0).shows(GUEST);
}

#[test]
fn ssh_and_slurmrestd_agree_with_local_commands() {
    let lab = Lab::enter();
    for transport in &TRANSPORTS[1..] {
        assert_reads_as_local(&lab, |command| lab.rows(&format!("{command} {transport}")));
    }
}

#[test]
fn a_whole_read_takes_one_ssh_connection() {
    let lab = Lab::enter();
    let logins =
        || fs::read_to_string(lab.folder.join("log/sshd")).unwrap().matches("Accepted publickey").count();
    for command in ["", "queue", "fit --gres=gpu:1", "priority", "shares", "doctor", "snapshot saved"] {
        let before = logins();
        lab.run(&format!("{command} --ssh login")).exits(0);
        assert_eq!(logins() - before, 1, "{command}");
    }
}

#[test]
fn local_variables_and_time_zone_change_nothing() {
    let lab = Lab::enter();
    let odd = [
        ("TZ", "HST10"),
        ("SLURM_TIME_FORMAT", "relative"),
        ("SLURM_BITSTR_LEN", "4"),
        ("SQUEUE_STATES", "RUNNING"),
        ("SQUEUE_USERS", "lab-bo"),
        ("SQUEUE_PARTITION", "CPUQ"),
        ("SQUEUE_ARRAY", "1"),
        ("SQUEUE_FORMAT", "%i"),
        ("SPRIO_FORMAT", "%i"),
    ];
    let rows = |command: &str| lab.qlens_as(GUEST, &format!("{command} --json")).envs(odd).finish().rows();
    assert_reads_as_local(&lab, rows);
}

#[test]
fn remote_variables_and_time_zone_change_nothing() {
    let lab = Lab::enter();
    assert_eq!(lab.slurm(GUEST, "ssh login-odd 'date +%z; squeue -h'"), "+0545", "the far side must be odd");
    assert_reads_as_local(&lab, |command| lab.rows(&format!("{command} --ssh login-odd")));
}

#[test]
fn a_snapshot_of_each_transport_replays_and_holds_no_token() {
    let lab = Lab::enter();
    for (number, transport) in TRANSPORTS.iter().enumerate() {
        for flag in ["", "--anonymize"] {
            lab.run(&format!("snapshot saved{number}{flag} {transport} {flag}")).exits(0);
        }
        assert_reads_as_local(&lab, |command| lab.rows(&format!("{command} --from saved{number}")));
        // Every JSON web token begins so.
        assert!(!lab.text_of(&format!("saved{number}")).contains("eyJhbGci"));
        let anonymous = lab.text_of(&format!("saved{number}--anonymize"));
        for name in ["lab-", "vision", "students", "finetune", "ticket"] {
            assert!(!anonymous.contains(name), "{name} survives {transport}");
        }
    }
}

#[test]
fn a_bad_token_is_an_error_and_not_an_empty_queue() {
    let lab = Lab::enter();
    let run = lab.qlens_as(GUEST, &format!("queue {}", TRANSPORTS[2])).env("SLURM_JWT", "stale").finish();
    run.exits(1).says("scontrol token");
}
