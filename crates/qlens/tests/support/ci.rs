//! A repository on the GitHub stand-in.

use std::process::Command;

use github_stand_in::{Event, Job, Run, Runner, StandIn, TOKEN};

use super::serving::Serving;

pub(crate) const REPO: &str = "acme/ml";
pub(crate) const SECRET: &str = "what only GitHub and the server know";

/// Points a run of qlens at the stand-in.
pub(crate) fn on<'a>(api: &StandIn, command: &'a mut Command) -> &'a mut Command {
    command.env("GITHUB_API_URL", api.url()).env("GH_TOKEN", TOKEN)
}

/// Adds a run with this one job, and gives the job's id.
pub(crate) fn add(api: &StandIn, job: Job) -> String {
    (api.add_run(Run::new(REPO).job(job)) * 1000).to_string()
}

/// Adds a runner and its job, which waited five minutes and began `age_s` ago.
pub(crate) fn occupy(api: &StandIn, runner: &str, label: &str, age_s: i64) -> String {
    api.add_runner(REPO, Runner::new(runner, &[label]).busy());
    add(api, Job::new("build", &[label], api.ago(age_s + 300)).running(runner, api.ago(age_s)))
}

/// A configuration with the sources `ci` and `hpc`, to which its runners submit.
pub(crate) fn linked_to_slurm() -> String {
    format!(
        "[sources.hpc]\nkind = 'slurm'\n[sources.ci]\nkind = 'github'\nrepos = ['{REPO}']\nslurm.source = 'hpc'\n"
    )
}

/// Posts an event as GitHub would, and gives the status.
pub(crate) fn deliver(server: &Serving, event: &Event, secret: &str) -> u16 {
    let headers =
        String::from_iter(event.headers(secret).map(|(name, value)| format!("\r\n{name}: {value}")));
    server.send(&format!("POST /api/v1/webhook HTTP/1.1\r\nHost: {}{headers}", server.address), &event.body).0
}
