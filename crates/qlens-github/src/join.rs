//! Builds the fleet from the listings.

use std::collections::{BTreeSet, HashMap};

use qlens_model::{Error, JobState};

use crate::fleet::{Fleet, GroupExclusion, LabelSet, Runner, RunnerCounts, WorkflowJob};
use crate::groups::exclusion;
use crate::labels::{for_any_run, in_kubernetes, is_hosted_image, scale_set};
use crate::policy::{LabelRules, PoolPolicy};
use crate::pools;
use crate::precedents::Precedents;
use crate::read::{Listings, wire};
use crate::status::{Circumstances, JobStatus, is_copy, status_of};

/// Takes the runs, jobs and runners out of `listings`.
pub(crate) fn join(listings: &mut Listings, policy: &PoolPolicy) -> Result<Fleet, Error> {
    let rules = LabelRules::new(policy)?;
    let mut fleet = Fleet {
        now: listings.now,
        saved_files: listings.saved_files,
        has_queue: listings.has_queue(),
        unread_queues: listings.unread_queues(),
        unread_runners: listings.unread_runners(),
        unread_groups: listings.unread_groups(),
        is_enterprise_server: listings.setup.is_enterprise_server
            || listings.jobs.values().any(is_from_server),
        runs: std::mem::take(&mut listings.runs),
        holds: std::mem::take(&mut listings.side.holds),
        groups: std::mem::take(&mut listings.side.groups).into_values().collect(),
        hosted_labels: std::mem::take(&mut listings.side.hosted_labels),
        ..Fleet::default()
    };
    let all_jobs = listings.jobs.values().chain(&listings.earlier_jobs);
    fleet.precedents = Precedents::new(&fleet.runs, all_jobs.map(|(job, _)| job));
    add_jobs(&mut fleet, listings, &rules);
    add_earlier_jobs(&mut fleet, listings, &rules);
    let asked = fleet.label_sets.iter().flat_map(|set| &set.labels);
    let spellings = asked.map(|label| (in_kubernetes(label), label.as_str())).collect();
    for (listed, scopes) in std::mem::take(&mut listings.runners).into_values() {
        let labels = runner_labels(&listed, &rules, policy, &spellings);
        fleet.runners.push(Runner { listed, scopes, labels, job: None, pools: Vec::new() });
    }
    find_running_jobs(&mut fleet);
    match_labels(&mut fleet);
    pools::assign(&mut fleet, policy, &rules);
    form_line(&mut fleet);
    Ok(fleet)
}

fn is_from_server((job, _): &(wire::Job, Option<String>)) -> bool {
    job.url.as_ref().is_some_and(|url| url.contains("/api/v3/"))
}

fn add_jobs(fleet: &mut Fleet, listings: &mut Listings, rules: &LabelRules) {
    let mut known = HashMap::new();
    for (listed, repo) in std::mem::take(&mut listings.jobs).into_values() {
        let (run, holds) = (fleet.runs.get(&listed.run_id), fleet.holds.get(&listed.run_id));
        let circumstances = Circumstances { now: fleet.now, queue_limit: fleet.queue_limit(), run, holds };
        let Some(JobStatus { state, eligible, started, reason }) = status_of(&listed, &circumstances) else {
            if run.is_none_or(|run| listed.run_attempt >= run.run_attempt) {
                fleet.settled_jobs.entry(listed.run_id).or_default().insert(listed.name);
            }
            continue;
        };
        let labels = rules.kept(&listed.labels);
        let attempt = listed.run_attempt.unwrap_or(1);
        let made_for_run =
            |label: &String| Some((label.clone(), for_any_run(label, listed.run_id, attempt)?));
        fleet.run_labels.extend(labels.iter().filter_map(made_for_run));
        let shuts_out =
            |(group, listing)| Some(GroupExclusion { group, exclusion: exclusion(listing, run?)? });
        let shut_out = Vec::from_iter(fleet.groups.iter().enumerate().filter_map(shuts_out));
        let label_set = *known.entry((repo, labels, shut_out)).or_insert_with_key(|key| {
            let (repo, labels, shut_out) = key.clone();
            fleet.label_sets.push(LabelSet { repo, labels, shut_out, ..LabelSet::default() });
            fleet.label_sets.len() - 1
        });
        fleet.sightings.add(&listed, state == JobState::Running && reason.is_none());
        fleet.label_sets[label_set].ran_on.extend(listed.runner().map(str::to_owned));
        let priority = rules.priority(&listed.labels);
        let controlled = listed.labels.iter().any(|label| rules.is_ignored(label));
        fleet.jobs.push(WorkflowJob {
            listed,
            state,
            eligible,
            started,
            reason,
            priority,
            controlled,
            label_set,
        });
    }
}

/// They make no pool, and only show where jobs like today's have run.
fn add_earlier_jobs(fleet: &mut Fleet, listings: &Listings, rules: &LabelRules) {
    let mut ran_on: HashMap<_, Vec<&str>> = HashMap::new();
    for (job, repo) in listings.earlier_jobs.iter().filter(|(job, _)| !is_copy(job)) {
        fleet.sightings.add(job, false);
        ran_on.entry((repo.clone(), rules.kept(&job.labels))).or_default().extend(job.runner());
    }
    for set in &mut fleet.label_sets {
        let names = ran_on.get(&(set.repo.clone(), set.labels.clone())).into_iter().flatten();
        set.ran_on.extend(names.map(ToString::to_string));
    }
}

fn find_running_jobs(fleet: &mut Fleet) {
    for index in 0..fleet.jobs.len() {
        let job = &fleet.jobs[index];
        if job.is_really_running()
                && let Some(runner) = fleet.runner_of(job)
                // A job that ended during the read can share a runner with the one that followed it.
                && fleet.runners[runner].job.is_none_or(|other| fleet.jobs[other].started <= job.started)
        {
            fleet.runners[runner].job = Some(index);
        }
    }
}

fn match_labels(fleet: &mut Fleet) {
    let mut carriers: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, runner) in fleet.runners.iter().enumerate() {
        runner.labels.iter().for_each(|label| carriers.entry(label).or_default().push(index));
    }
    for (number, label_set) in fleet.label_sets.iter_mut().enumerate() {
        let lists =
            label_set.labels.iter().map(|label| carriers.get(label.as_str()).map_or(&[][..], Vec::as_slice));
        let candidates = lists.min_by_key(|runners| runners.len()).unwrap_or_default().iter().copied();
        label_set.runners = candidates
            .filter(|&index| {
                let runner = &fleet.runners[index];
                runner.serves(label_set.repo.as_deref()) && runner.labels.is_superset(&label_set.labels)
            })
            .collect();
        // GitHub's own machines take such a job, whatever else carries the label.
        if !fleet.is_enterprise_server
            && label_set.labels.len() == 1
            && label_set.labels.iter().all(|label| is_hosted_image(label))
        {
            label_set.runners.clear();
        }
        label_set.shut_out.retain(|GroupExclusion { group, .. }| {
            let is_in_group = |runner: &Runner| {
                fleet.groups[*group].runners.contains(&(runner.listed.name.clone(), runner.listed.id))
            };
            let in_group = BTreeSet::from_iter(
                label_set.runners.iter().copied().filter(|&index| is_in_group(&fleet.runners[index])),
            );
            // A job of these that runs there shows that the rule was misread.
            let has_such_job = |&index: &usize| {
                fleet.runners[index].job.is_some_and(|job| fleet.jobs[job].label_set == number)
            };
            let applies = !in_group.is_empty() && !in_group.iter().any(has_such_job);
            label_set.runners.retain(|index| !applies || !in_group.contains(index));
            applies
        });
        label_set.counts = RunnerCounts::of(&fleet.runners, &label_set.runners);
    }
}

fn form_line(fleet: &mut Fleet) {
    fleet.line = (0..fleet.jobs.len()).filter(|&job| fleet.jobs[job].state == JobState::Waiting).collect();
    fleet.line.sort_by(|&a, &b| {
        let [a, b] = [a, b].map(|job| fleet.jobs[job].rank(fleet.now));
        b.0.total_cmp(&a.0).then(a.1.cmp(&b.1))
    });
}

/// A runner that is listed without labels answers to its scale set, and to the pools that name it. `spellings`
/// are the labels that jobs ask for, by the form that they take in a runner's name.
fn runner_labels(
    runner: &wire::Runner,
    rules: &LabelRules,
    policy: &PoolPolicy,
    spellings: &HashMap<String, &str>,
) -> BTreeSet<String> {
    if !runner.labels.is_empty() {
        return rules.kept(runner.labels.iter().map(|label| &label.name));
    }
    let naming = policy.pools.iter().filter(|(_, names)| names.contains(&runner.name));
    let set = scale_set(&runner.name).map(|set| spellings.get(&set).map_or(set.clone(), ToString::to_string));
    naming.map(|(label, _)| label.to_lowercase()).chain(set).collect()
}
