//! `snapshot`, and reading it back.

use std::fs;

use serde_json::Value;

use crate::ODD_SLURM;
use crate::fake_slurm::{Job, login_node};
use crate::support::Sandbox;

const COMMANDS: [&str; 9] = [
    "status",
    "queue",
    "queue --me",
    "running",
    "nodes",
    "fit",
    "fit --gres=gpu:1 -q high -t 1000",
    "priority",
    "shares",
];

fn saved(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("snapshot saved {ODD_SLURM} {flags}")).exits(0);
    sandbox
}

/// The value with all text blanked, which leaves what pseudonyms must not change.
fn figures(value: Value) -> Value {
    match value {
        Value::String(_) => Value::Null,
        Value::Array(items) => items.into_iter().map(figures).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, figures(value))).collect(),
        other => other,
    }
}

#[test]
fn a_snapshot_gives_the_answers_of_its_source() {
    let sandbox = saved("");
    for command in COMMANDS {
        let original = sandbox.rows(&format!("{command} {ODD_SLURM}"));
        assert_eq!(sandbox.rows(&format!("{command} --from saved")), original, "{command}");
    }
}

#[test]
fn an_anonymous_snapshot_gives_the_same_figures() {
    let sandbox = saved("--anonymize");
    for command in COMMANDS {
        let answer = |source| figures(sandbox.rows(&format!("{command} {source}")).into());
        assert_eq!(answer("--from saved"), answer(ODD_SLURM), "{command}");
    }
}

#[test]
fn no_user_account_job_name_or_free_text_survives_anonymizing() {
    let (plain, anonymous) = (saved("").text_of("saved"), saved("--anonymize").text_of("saved"));
    let names =
        ["lab-", "vision", "nlp", "science", "students", "train-llm", "sweep", "blåbær", "ticket", "tonight"];
    for name in names {
        assert!(plain.contains(name) && !anonymous.contains(name), "{name}");
    }
}

#[test]
fn replaying_runs_no_command() {
    let cluster = login_node(&[], &[Job::pending(1)]);
    cluster.run("snapshot saved").exits(0);
    assert_eq!(cluster.calls("squeue").len(), 1);
    assert_eq!(cluster.rows("queue --from saved")[0]["waited_s"], 3600);
    assert!(cluster.calls("squeue").is_empty());
}

#[test]
fn a_failure_replays_as_a_failure() {
    let cluster = login_node(&[], &[]);
    cluster.fake("squeue", "echo 'Socket timed out' >&2; exit 1").run("snapshot saved").exits(1);
    cluster.run("queue --from saved").exits(1).says("Socket timed out");
}

#[test]
fn a_missing_reply_narrows_the_answer() {
    let sandbox = saved("");
    fs::remove_file(sandbox.path("saved/reservations.txt")).unwrap();
    sandbox.run("fit -G1 --from saved").exits(0).says("no list of reservations");
}

#[test]
fn a_folder_in_use_is_left_alone() {
    let sandbox = Sandbox::new();
    sandbox
        .write("saved/notes.txt", "mine")
        .run(&format!("snapshot saved {ODD_SLURM}"))
        .exits(2)
        .says("in use");
    assert_eq!(sandbox.text_of("saved"), "mine");
}
