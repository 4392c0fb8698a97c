//! Runs, pull requests and branches as pieces of work.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use qlens_model::{JobGroup, JobState, RunsOf, WorkKind};

use crate::finish::OpenRun;
use crate::fleet::Fleet;
use crate::read::wire::Run;
use crate::waits::WaitModel;

/// The id in the URL of one of this repository's runs, or of a job or an attempt of it.
pub(crate) fn run_in_url(text: &str, repo: &str) -> Option<u64> {
    let text = text.to_lowercase();
    let (_, rest) = text.split_once(&format!("/{repo}/actions/runs/"))?;
    rest.split(['/', '?', '#']).next()?.parse().ok()
}

/// For each branch, the newest run of each workflow and event at its newest run's commit, newest first.
pub(crate) fn latest_commits<'a>(runs: impl Iterator<Item = &'a Run>) -> Vec<Vec<&'a Run>> {
    let mut by_branch: BTreeMap<_, Vec<&Run>> = BTreeMap::new();
    for (run, branch) in runs.filter_map(|run| Some((run, run.branch()?))) {
        by_branch.entry((run.repo(), branch)).or_default().push(run);
    }
    let of_latest = |mut runs: Vec<&'a Run>| {
        runs.sort_by_key(|run| Reverse((run.created_at, run.id)));
        let (commit, mut seen) = (&runs[0].head_sha, BTreeSet::new());
        runs.retain(|run| run.head_sha == *commit && seen.insert((run.workflow_id, &run.name, &run.event)));
        runs
    };
    by_branch.into_values().map(of_latest).collect()
}

fn pull_request(runs: &[&Run]) -> Option<u64> {
    runs.iter().find_map(|run| run.pull_request())
}

fn pull_request_url(runs: &[&Run]) -> Option<String> {
    let (repository, _) = runs[0].html_url.as_ref()?.split_once("/actions/runs/")?;
    Some(format!("{repository}/pull/{}", pull_request(runs)?))
}

/// All that the runs of one commit go by. The first is their id.
pub(crate) fn names_of_branch(runs: &[&Run]) -> Vec<String> {
    let (repo, branch) = (runs[0].repo().unwrap_or_default(), runs[0].branch().unwrap_or_default());
    let numbers = pull_request(runs).into_iter();
    let numbers =
        numbers.flat_map(|number| [format!("{repo}#{number}"), format!("#{number}"), number.to_string()]);
    let urls = pull_request_url(runs).into_iter();
    let urls = urls.flat_map(|url| ["", "/checks", "/files", "/commits"].map(|tab| format!("{url}{tab}")));
    numbers.chain([format!("{repo}@{branch}"), branch]).chain(urls).collect()
}

/// One for each run that has a job. Only `with_finishes` are the open ones projected.
pub(crate) fn groups(fleet: &Fleet, with_finishes: bool) -> BTreeMap<u64, JobGroup> {
    let mut by_run: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
    fleet
        .jobs
        .iter()
        .enumerate()
        .for_each(|(index, job)| by_run.entry(job.listed.run_id).or_default().push(index));
    let (waits, none) = (with_finishes.then(|| WaitModel::new(fleet)), BTreeSet::new());
    let group = |(id, all): (u64, Vec<usize>)| {
        let (run, settled) = (fleet.runs.get(&id), fleet.settled_jobs.get(&id).unwrap_or(&none));
        let attempt = all.iter().map(|job| fleet.jobs[*job].listed.run_attempt).max().flatten();
        let (latest, earlier): (Vec<usize>, Vec<usize>) =
            all.into_iter().partition(|job| fleet.jobs[*job].listed.run_attempt == attempt);
        let open = run.filter(|run| run.is_open());
        let projection = open.zip(waits.as_ref()).and_then(|(run, waits)| {
            let precedents = fleet.precedents.of(run)?;
            Some(OpenRun { fleet, precedents, repo: run.repo(), jobs: &latest, settled }.projection(waits))
        });
        let name = fleet.jobs[latest[0]].listed.workflow_name.clone().or_else(|| run?.name.clone());
        // A partial re-run keeps the jobs that had succeeded.
        let is_kept = |job: &usize| {
            let listed = &fleet.jobs[*job].listed;
            settled.contains(&listed.name) && listed.conclusion.as_deref() == Some("success")
        };
        let url = run.and_then(|run| run.html_url.clone());
        let attempts = url.iter().zip(attempt).map(|(url, attempt)| format!("{url}/attempts/{attempt}"));
        let group = JobGroup {
            kind: WorkKind::Run,
            id: id.to_string(),
            name: name.unwrap_or_default(),
            aliases: url.iter().cloned().chain(attempts).collect(),
            jobs: most_held_first(fleet, latest.into_iter().chain(earlier.into_iter().filter(is_kept))),
            is_open: open.is_some(),
            projection,
            url,
            ..JobGroup::default()
        };
        (id, group)
    };
    by_run.into_iter().map(group).collect()
}

/// The first queued job stands for the whole: one that is blocked, else the one that has waited longest.
fn most_held_first(fleet: &Fleet, jobs: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut jobs = Vec::from_iter(jobs);
    jobs.sort_by_key(|job| (fleet.jobs[*job].state != JobState::Blocked, fleet.jobs[*job].eligible));
    jobs
}

/// One for each branch whose latest commit has a job.
pub(crate) fn branches(fleet: &Fleet, groups: &BTreeMap<u64, JobGroup>) -> Vec<JobGroup> {
    let branch = |runs: Vec<&Run>| {
        let jobs = runs.iter().filter_map(|run| groups.get(&run.id)).flat_map(|group| &group.jobs);
        let jobs = Some(most_held_first(fleet, jobs.copied())).filter(|jobs| !jobs.is_empty())?;
        let mut aliases = names_of_branch(&runs);
        let is_unread = |run: &&Run| {
            !groups.contains_key(&run.id) && !run.is_open() && run.conclusion.as_deref() != Some("skipped")
        };
        Some(JobGroup {
            kind: WorkKind::Run,
            id: aliases.remove(0),
            name: runs[0].branch()?,
            aliases,
            jobs,
            lacks_ended: runs.iter().any(is_unread),
            is_open: runs.iter().any(|run| run.is_open()),
            runs_of: Some(if pull_request(&runs).is_some() { RunsOf::PullRequest } else { RunsOf::Branch }),
            url: pull_request_url(&runs),
            ..JobGroup::default()
        })
    };
    latest_commits(fleet.runs.values()).into_iter().filter_map(branch).collect()
}
