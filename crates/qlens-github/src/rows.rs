//! The fleet in the model's words.

use std::collections::{BTreeMap, BTreeSet};

use qlens_model::{Basis, Details, Handoff, Job, JobState, Node, Place, Pool, Unit};

use crate::SlurmLink;
use crate::diagnosis::{Case, waiting_reason};
use crate::fleet::{self, Fleet};
use crate::labels::is_hosted_runner;
use crate::pools::Supply;
use crate::read::wire::Run;

pub(crate) fn pools(fleet: &Fleet) -> Vec<Pool> {
    let mut cases: Vec<Case> =
        fleet.pools.iter().map(|pool| Case { fleet, pool, waiting: Vec::new(), running: 0 }).collect();
    for &job in &fleet.line {
        cases[fleet.demand_of(job).pool].waiting.push(job);
    }
    for job in fleet.jobs.iter().filter(|job| job.is_really_running()) {
        cases[fleet.demands[job.demand].pool].running += 1;
    }
    let row = |(index, case): (usize, &Case)| {
        let pool = case.pool;
        let shared: BTreeSet<&usize> =
            pool.members.iter().flat_map(|&runner| &fleet.runners[runner].pools).collect();
        let others = shared.into_iter().filter(|&&other| other != index);
        Pool {
            name: pool.name.clone(),
            unit: Unit::Runner,
            capacity: fleet.capacity(pool),
            overlaps: others.map(|&other| fleet.pools[other].name.clone()).collect(),
            diagnosis: Some(case.diagnose()),
            details: Details::default()
                .field("autoscaled", pool.supply == Supply::Autoscaled)
                .field("hosted", pool.supply == Supply::Hosted)
                .field("runs_on", pool.runs_on.clone()),
            ..Pool::default()
        }
    };
    cases.iter().enumerate().map(row).collect()
}

pub(crate) fn nodes(fleet: &Fleet) -> Vec<Node> {
    let row = |runner: &fleet::Runner| {
        let job = runner.job.map(|job| &fleet.jobs[job].listed);
        let link = job.and_then(|job| job.html_url.clone());
        let labels: Vec<&str> = runner.listed.labels.iter().map(|label| label.name.as_str()).collect();
        let state = match (runner.is_online(), runner.is_busy()) {
            (false, _) => "offline",
            (true, true) => "busy",
            (true, false) => "idle",
        };
        Node {
            name: runner.listed.name.clone(),
            pools: runner.pools.iter().map(|&pool| fleet.pools[pool].name.clone()).collect(),
            state: state.to_owned(),
            details: Details::default()
                .field("runner_id", runner.listed.id)
                .field("os", runner.listed.os.clone())
                .field("labels", labels)
                .field("ephemeral", runner.listed.ephemeral)
                .field("registered_in", Vec::from_iter(runner.scopes.clone()))
                .field("job_id", job.map(|job| job.id.to_string()))
                .field("job_name", job.map(|job| job.name.clone()))
                .field("url", link.clone())
                .column("JOB", job.map(|job| job.name.clone()).unwrap_or_default())
                .column("LINK", link.unwrap_or_default()),
            ..Node::default()
        }
    };
    fleet.runners.iter().map(row).collect()
}

pub(crate) fn jobs(fleet: &Fleet, runs: &BTreeMap<u64, Run>, link: Option<&SlurmLink>) -> Vec<Job> {
    let repos: BTreeSet<&String> = fleet.demands.iter().filter_map(|demand| demand.repo.as_ref()).collect();
    let row = |job: &fleet::Job| {
        let (listed, demand) = (&job.listed, &fleet.demands[job.demand]);
        let run = runs.get(&listed.run_id);
        let run_url = run.and_then(|run| run.html_url.clone());
        Job {
            id: listed.id.to_string(),
            label: listed.id.to_string(),
            aliases: [listed.html_url.clone(), listed.url.clone(), run_url, Some(listed.run_id.to_string())]
                .into_iter()
                .flatten()
                .collect(),
            name: listed.name.clone(),
            user: run.and_then(Run::user).map(str::to_owned),
            account: demand.repo.clone(),
            state: job.state,
            places: vec![Place {
                pool: fleet.pools[demand.pool].name.clone(),
                priority: job.priority.map(|priority| priority.round() as i64),
                ..Place::default()
            }],
            tasks: 1,
            request: "1 runner".to_owned(),
            submitted: listed.created_at.or(job.eligible),
            eligible: job.eligible,
            started: job.started,
            ended: listed.completed_at.filter(|_| job.state == JobState::Ended),
            reason: job.reason.clone(),
            handoff: link.and_then(|link| handoff(job, link)).map(Box::new),
            details: job_details(job, demand.repo.as_deref(), run, repos.len() > 1),
            ..Job::default()
        }
    };
    let mut jobs: Vec<Job> = fleet.jobs.iter().map(row).collect();
    let prioritised = fleet.line.iter().filter(|&&job| fleet.jobs[job].priority.is_some());
    let by_priority: BTreeSet<usize> = prioritised.map(|&job| fleet.demand_of(job).pool).collect();
    let mut lengths = vec![0; fleet.pools.len()];
    for &job in &fleet.line {
        let pool = fleet.demand_of(job).pool;
        lengths[pool] += 1;
        let basis = if by_priority.contains(&pool) { Basis::Derived } else { Basis::Age };
        jobs[job].places[0].position = Some((lengths[pool], basis));
        jobs[job].reason = Some(waiting_reason(fleet, job));
    }
    jobs
}

fn job_details(job: &fleet::Job, repo: Option<&str>, run: Option<&Run>, several_repos: bool) -> Details {
    let listed = &job.listed;
    let workflow = listed.workflow_name.as_deref().or_else(|| run?.name.as_deref());
    let step = listed.steps().iter().find(|step| step.status.as_deref() == Some("in_progress"));
    Details::default()
        .field("repo", repo)
        .field("workflow", workflow)
        .field("run_id", listed.run_id.to_string())
        .field("attempt", listed.run_attempt)
        .field("branch", listed.head_branch.clone())
        .field("event", run.and_then(|run| run.event.clone()))
        .field("labels", listed.labels.clone())
        .field("runner", listed.runner())
        .field("step", step.and_then(|step| step.name.clone()))
        .field("conclusion", listed.conclusion.clone())
        .field("url", listed.html_url.clone())
        .column("RUNNER", listed.runner().filter(|_| job.started.is_some()).unwrap_or_default())
        .column("WORKFLOW", workflow.unwrap_or_default())
        .column("REPO", repo.filter(|_| several_repos).unwrap_or_default())
        .column("LINK", listed.html_url.clone().unwrap_or_default())
}

fn handoff(job: &fleet::Job, link: &SlurmLink) -> Option<Handoff> {
    let runner = job.listed.runner().filter(|name| job.is_really_running() && !is_hosted_runner(name))?;
    Some(Handoff {
        source: link.source.clone(),
        job_names: link.job_names.iter().map(|name| name.replace(SlurmLink::PLACEHOLDER, runner)).collect(),
        user: link.user.clone(),
    })
}
