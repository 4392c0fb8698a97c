//! `wait`, while a real job starts or is cancelled.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::slurm_lab::{GUEST, Lab};

/// Runs a command on a held job once qlens has seen it wait, and gives qlens's status and answer.
fn wait_through(command: &str) -> (Option<i32>, String) {
    let lab = Lab::enter();
    let job = lab.submit(GUEST, "-H");
    let mut wait = lab.qlens_as(GUEST, &format!("wait {job} --interval 1s --timeout 90s"));
    let mut wait = wait.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(wait.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(progress.any(|line| line.starts_with("waiting:") && line.contains("held")));
    lab.slurm(GUEST, &format!("{command} {job}"));
    let output = wait.wait_with_output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn a_start_ends_it_with_success() {
    let (status, answer) = wait_through("scontrol release");
    assert!(status == Some(0) && answer.contains("It started at"), "{status:?}: {answer}");
}

#[test]
fn a_cancellation_ends_it_with_its_own_status() {
    assert_eq!(wait_through("scancel").0, Some(4));
}
