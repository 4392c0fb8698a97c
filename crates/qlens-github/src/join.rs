//! Builds the fleet from the listings.

use std::collections::{BTreeSet, HashMap};

use qlens_model::{Error, JobState};

use crate::fleet::{Fleet, LabelSet, Runner, RunnerCounts, WorkflowJob};
use crate::labels::scale_set;
use crate::policy::{LabelRules, PoolPolicy};
use crate::pools;
use crate::read::{Listings, wire};
use crate::status::{JobStatus, status_of};

/// Takes the jobs and runners out of `listings`.
pub(crate) fn join(listings: &mut Listings, policy: &PoolPolicy) -> Result<Fleet, Error> {
    let rules = LabelRules::new(policy)?;
    let mut fleet = Fleet {
        now: listings.now,
        saved_files: listings.saved_files,
        has_queue: listings.has_queue(),
        unread_queues: listings.unread_queues(),
        unread_runners: listings.unread_runners(),
        ..Fleet::default()
    };
    for (listed, scopes) in std::mem::take(&mut listings.runners).into_values() {
        let labels = runner_labels(&listed, &rules, policy);
        fleet.runners.push(Runner { listed, scopes, labels, job: None, pools: Vec::new() });
    }
    add_jobs(&mut fleet, listings, &rules);
    find_running_jobs(&mut fleet);
    match_labels(&mut fleet);
    pools::assign(&mut fleet, policy, &rules);
    form_line(&mut fleet);
    Ok(fleet)
}

fn add_jobs(fleet: &mut Fleet, listings: &mut Listings, rules: &LabelRules) {
    let mut known = HashMap::new();
    for (listed, repo) in std::mem::take(&mut listings.jobs).into_values() {
        let Some(JobStatus { state, eligible, started, reason }) =
            status_of(&listed, listings.runs.get(&listed.run_id), fleet.now)
        else {
            continue;
        };
        let label_set =
            *known.entry((repo, rules.kept(&listed.labels))).or_insert_with_key(|(repo, labels)| {
                fleet.label_sets.push(LabelSet {
                    repo: repo.clone(),
                    labels: labels.clone(),
                    ..LabelSet::default()
                });
                fleet.label_sets.len() - 1
            });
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
    for label_set in &mut fleet.label_sets {
        let lists =
            label_set.labels.iter().map(|label| carriers.get(label.as_str()).map_or(&[][..], Vec::as_slice));
        let candidates = lists.min_by_key(|runners| runners.len()).unwrap_or_default().iter().copied();
        label_set.runners = candidates
            .filter(|&index| {
                let runner = &fleet.runners[index];
                runner.serves(label_set.repo.as_deref()) && runner.labels.is_superset(&label_set.labels)
            })
            .collect();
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

/// A runner that is listed without labels answers to its scale set, and to the pools that name it.
fn runner_labels(runner: &wire::Runner, rules: &LabelRules, policy: &PoolPolicy) -> BTreeSet<String> {
    if !runner.labels.is_empty() {
        return rules.kept(runner.labels.iter().map(|label| &label.name));
    }
    let naming = policy.pools.iter().filter(|(_, names)| names.contains(&runner.name));
    naming.map(|(label, _)| label.to_lowercase()).chain(scale_set(&runner.name)).collect()
}
