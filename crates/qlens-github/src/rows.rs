//! The fleet in the model's words.

use std::collections::BTreeSet;

use qlens_model::{Basis, Details, Job, JobFacts, JobState, Key, Node, Place, Pool, Reason, Unit};

use crate::diagnosis::PoolJobs;
use crate::explain::waiting_reason;
use crate::fleet::{Fleet, Runner, Supply, WorkflowJob};
use crate::handoff::handoff;
use crate::policy::PoolPolicy;
use crate::read::wire::Run;

const AUTOSCALED: Key<bool> = Key::new("autoscaled");
const HOSTED: Key<bool> = Key::new("hosted");
const RUNS_ON: Key<Vec<String>> = Key::new("runs_on");

const RUNNER_ID: Key<u64> = Key::new("runner_id");
const OS: Key<Option<String>> = Key::new("os");
const LABELS: Key<Vec<String>> = Key::new("labels");
const EPHEMERAL: Key<Option<bool>> = Key::new("ephemeral");
const REGISTERED_IN: Key<Vec<String>> = Key::new("registered_in");
const JOB_ID: Key<Option<String>> = Key::new("job_id");
const JOB_NAME: Key<Option<String>> = Key::new("job_name");
const URL: Key<Option<String>> = Key::new("url");

const REPO: Key<Option<String>> = Key::new("repo");
const WORKFLOW: Key<Option<String>> = Key::new("workflow");
const RUN_ID: Key<String> = Key::new("run_id");
const ATTEMPT: Key<Option<u64>> = Key::new("attempt");
const BRANCH: Key<Option<String>> = Key::new("branch");
const PULL_REQUEST: Key<Option<u64>> = Key::new("pull_request");
const EVENT: Key<Option<String>> = Key::new("event");
const RUNNER: Key<Option<String>> = Key::new("runner");
const STEP: Key<Option<String>> = Key::new("step");
const CONCLUSION: Key<Option<String>> = Key::new("conclusion");

pub(crate) fn pools(fleet: &Fleet) -> Vec<Pool> {
    let mut pools: Vec<PoolJobs> =
        fleet.pools.iter().map(|pool| PoolJobs { fleet, pool, waiting: Vec::new(), running: 0 }).collect();
    for &job in &fleet.line {
        pools[fleet.label_set_of(job).pool].waiting.push(job);
    }
    for job in fleet.jobs.iter().filter(|job| job.is_really_running()) {
        pools[fleet.label_sets[job.label_set].pool].running += 1;
    }
    let row = |(index, jobs): (usize, &PoolJobs)| {
        let pool = jobs.pool;
        let shared: BTreeSet<&usize> =
            pool.members.iter().flat_map(|&runner| &fleet.runners[runner].pools).collect();
        let others = shared.into_iter().filter(|&&other| other != index);
        let is_uncounted = pool.supply != Supply::Hosted && !fleet.is_countable(pool, None);
        let least = |seen: u64| Some(seen).filter(|seen| is_uncounted && *seen > 0);
        Pool {
            name: pool.name.clone(),
            unit: Unit::Runner,
            capacity: fleet.capacity(pool),
            overlaps: others.map(|&other| fleet.pools[other].name.clone()).collect(),
            diagnosis: Some(jobs.diagnose().into()),
            details: Details::default()
                .with(AUTOSCALED, pool.supply == Supply::Autoscaled)
                .with(HOSTED, pool.supply == Supply::Hosted)
                .with(RUNS_ON, pool.runs_on.clone())
                .with(Pool::TOTAL_AT_LEAST, least(pool.at_least.total))
                .with(Pool::ONLINE_AT_LEAST, least(pool.at_least.online))
                .with(Pool::BUSY_AT_LEAST, least(pool.at_least.busy)),
            ..Pool::default()
        }
    };
    pools.iter().enumerate().map(row).collect()
}

pub(crate) fn nodes(fleet: &Fleet) -> Vec<Node> {
    let row = |runner: &Runner| {
        let job = runner.job.map(|job| &fleet.jobs[job].listed);
        let link = job.and_then(|job| job.html_url.clone());
        let labels = runner.listed.labels.iter().map(|label| label.name.clone()).collect();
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
                .with(RUNNER_ID, runner.listed.id)
                .with(OS, runner.listed.os.clone())
                .with(LABELS, labels)
                .with(EPHEMERAL, runner.listed.ephemeral)
                .with(REGISTERED_IN, Vec::from_iter(runner.scopes.clone()))
                .with(JOB_ID, job.map(|job| job.id.to_string()))
                .with(JOB_NAME, job.map(|job| job.name.clone()))
                .with(URL, link.clone())
                .column("JOB", job.map(|job| job.name.clone()).unwrap_or_default())
                .column("LINK", link.unwrap_or_default()),
            ..Node::default()
        }
    };
    fleet.runners.iter().map(row).collect()
}

pub(crate) fn jobs(fleet: &Fleet, policy: &PoolPolicy) -> Vec<Job> {
    let repos: BTreeSet<&String> =
        fleet.label_sets.iter().filter_map(|label_set| label_set.repo.as_ref()).collect();
    let row = |job: &WorkflowJob| {
        let (listed, label_set) = (&job.listed, &fleet.label_sets[job.label_set]);
        let run = fleet.runs.get(&listed.run_id);
        Job {
            id: listed.id.to_string(),
            label: listed.id.to_string(),
            aliases: [listed.html_url.clone(), listed.url.clone()].into_iter().flatten().collect(),
            name: listed.name.clone(),
            user: run.and_then(Run::user).map(str::to_owned),
            account: label_set.repo.clone(),
            state: job.state,
            places: vec![Place {
                pool: fleet.pools[label_set.pool].name.clone(),
                priority: job.priority.map(|priority| priority.round() as i64),
                ..Place::default()
            }],
            tasks: 1,
            request: "1 runner".to_owned(),
            submitted: listed.created_at.or(job.eligible),
            eligible: job.eligible,
            started: job.started,
            ended: listed.completed_at.filter(|_| job.state == JobState::Ended),
            reason: job.reason.as_ref().map(Reason::from),
            handoff: handoff(fleet, job, policy).map(Box::new),
            facts: Some(facts(job).into()),
            details: job_details(job, label_set.repo.as_deref(), run, repos.len() > 1),
            ..Job::default()
        }
    };
    let mut jobs: Vec<Job> = fleet.jobs.iter().map(row).collect();
    let prioritised = fleet.line.iter().filter(|&&job| fleet.jobs[job].priority.is_some());
    let by_priority: BTreeSet<usize> = prioritised.map(|&job| fleet.label_set_of(job).pool).collect();
    let mut lengths = vec![0; fleet.pools.len()];
    for &job in &fleet.line {
        let pool = fleet.label_set_of(job).pool;
        lengths[pool] += 1;
        let basis = if by_priority.contains(&pool) { Basis::Derived } else { Basis::Age };
        jobs[job].places[0].position = Some((lengths[pool], basis));
        jobs[job].reason = Some(waiting_reason(fleet, job).into());
    }
    jobs
}

fn facts(job: &WorkflowJob) -> JobFacts {
    let outcome = job.listed.conclusion.as_deref().map(|conclusion| match conclusion {
        "success" => "completed",
        "failure" => "failed",
        "timed_out" => "timeout",
        other => other,
    });
    JobFacts {
        nodes: job.listed.runner().filter(|_| job.started.is_some()).map(str::to_owned),
        outcome: outcome.map(str::to_owned),
        array_or_run: Some(job.listed.run_id.to_string()),
        ..JobFacts::default()
    }
}

fn job_details(job: &WorkflowJob, repo: Option<&str>, run: Option<&Run>, several_repos: bool) -> Details {
    let listed = &job.listed;
    let workflow = listed.workflow_name.as_deref().or_else(|| run?.name.as_deref());
    let step = listed.steps().iter().find(|step| step.status.as_deref() == Some("in_progress"));
    let pull_request = run.and_then(Run::pull_request);
    let branch = run.and_then(Run::branch).or(listed.head_branch.clone());
    Details::default()
        .with(REPO, repo.map(str::to_owned))
        .with(WORKFLOW, workflow.map(str::to_owned))
        .with(RUN_ID, listed.run_id.to_string())
        .with(ATTEMPT, listed.run_attempt)
        .with(BRANCH, listed.head_branch.clone())
        .with(PULL_REQUEST, pull_request)
        .with(EVENT, run.and_then(|run| run.event.clone()))
        .with(LABELS, listed.labels.clone())
        .with(RUNNER, listed.runner().map(str::to_owned))
        .with(STEP, step.and_then(|step| step.name.clone()))
        .with(CONCLUSION, listed.conclusion.clone())
        .with(URL, listed.html_url.clone())
        .column("FOR", pull_request.map(|number| format!("#{number}")).or(branch).unwrap_or_default())
        .column("RUNNER", listed.runner().filter(|_| job.started.is_some()).unwrap_or_default())
        .column("WORKFLOW", workflow.unwrap_or_default())
        .column("REPO", repo.filter(|_| several_repos).unwrap_or_default())
        .column("LINK", listed.html_url.clone().unwrap_or_default())
}
