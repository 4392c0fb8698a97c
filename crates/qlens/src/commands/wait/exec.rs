//! The user's own command, run when something happens to a job.

use std::process::{Command, Stdio};

use qlens_report::{JobEvent, Sourced, WorkRow};
use serde_json::json;

use crate::output::say;

/// The facts are only ever values of variables, so no job's name can become a command. Its output goes to
/// stderr, and its failure does not end the wait.
pub(super) fn run(command: &str, event: JobEvent, row: &Sourced<WorkRow>) {
    let job = &row.job;
    let facts = [
        ("QLENS_EVENT", Some(event.as_ref().to_owned())),
        ("QLENS_JOB_ID", Some(job.id.clone())),
        ("QLENS_JOB_LABEL", Some(job.label.clone())),
        ("QLENS_JOB_NAME", Some(job.name.clone())),
        ("QLENS_JOB_USER", job.user.clone()),
        ("QLENS_JOB_SOURCE", Some(row.source.clone())),
        ("QLENS_JOB_POOL", Some(job.pool.clone())),
        ("QLENS_JOB_STARTED", row.started.map(|time| time.to_string())),
        ("QLENS_JOB_ENDED", row.ended.map(|time| time.to_string())),
        ("QLENS_JOB_ENDING", json!(row.ending).as_str().map(Into::into)),
        ("QLENS_JOB_EXIT_CODE", row.exit_code.map(|code| code.to_string())),
        ("QLENS_JOB_REASON", job.reason.as_ref().map(|reason| reason.text.clone())),
    ];
    let facts = facts.map(|(name, value)| (name, value.unwrap_or_default().replace('\0', "")));
    let mut shell = Command::new("/bin/sh");
    match shell.args(["-c", command]).envs(facts).stdin(Stdio::null()).stdout(std::io::stderr()).status() {
        Ok(status) if status.success() => {}
        Ok(status) => say("error", &format!("the command of --exec ended with {status}")),
        Err(cause) => say("error", &format!("the command of --exec could not be run: {cause}")),
    }
}
