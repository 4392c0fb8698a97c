//! Which pools there are, which runners serve each, and the one pool of each job.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::fleet::{Fleet, LabelSet, RunnerCounts, RunnerPool, Supply};
use crate::labels::{
    ANY_RUN, SELF_HOSTED, is_default, is_hosted_image, is_numbered, looks_like_larger_runner, looks_one_off,
    pool_name, scale_set,
};
use crate::policy::{LabelRules, PoolPolicy};
use crate::sightings;

/// The pool of jobs that ask for a runner group alone, which the API does not name while they wait.
const UNLABELLED: &str = "unlabelled";

/// A pool whose runners and jobs are still being gathered.
#[derive(Default)]
struct PoolDraft {
    members: BTreeSet<usize>,
    label_sets: Vec<usize>,
    runs_on: Vec<String>,
}

impl PoolDraft {
    /// The names of the runners that have taken its jobs.
    fn ran_on<'a>(&self, fleet: &'a Fleet) -> BTreeSet<&'a String> {
        self.label_sets.iter().flat_map(|&label_set| &fleet.label_sets[label_set].ran_on).collect()
    }
}

pub(crate) fn assign(fleet: &mut Fleet, policy: &PoolPolicy, rules: &LabelRules) {
    let namer = PoolNamer::new(fleet, policy);
    let mut drafts = namer.pools_of_runners(policy);
    let pool_of_set: Vec<_> =
        fleet.label_sets.iter().map(|label_set| namer.pool_of(label_set, &drafts)).collect();
    for (index, (name, runs_on)) in pool_of_set.into_iter().enumerate() {
        let is_declared = namer.declared.contains_key(&name);
        let draft = drafts.entry(name).or_insert_with(|| PoolDraft { runs_on, ..PoolDraft::default() });
        draft.label_sets.push(index);
        if !is_declared {
            let label_set = &fleet.label_sets[index];
            draft.members.extend(&label_set.runners);
            // Only its jobs show the pool of a runner that is listed without labels.
            let ran_on = label_set.ran_on.iter().flat_map(|name| fleet.named(name));
            draft.members.extend(ran_on.filter(|&runner| fleet.runners[runner].listed.labels.is_empty()));
        }
    }
    let declared = policy.members();
    for (index, (name, draft)) in drafts.into_iter().enumerate() {
        let supply = supply(fleet, &name, &draft, rules);
        let members = Vec::from_iter(draft.members.iter().copied());
        let at_least = sightings::at_least(fleet, &members, &draft.ran_on(fleet));
        draft.label_sets.iter().for_each(|&label_set| fleet.label_sets[label_set].pool = index);
        draft.members.iter().for_each(|&runner| fleet.runners[runner].pools.push(index));
        let named = declared.get(&name).into_iter().flatten();
        let unregistered =
            named.filter(|name| fleet.named(name).is_empty()).map(ToString::to_string).collect();
        let (counts, runs_on) = (RunnerCounts::of(&fleet.runners, &members), draft.runs_on);
        fleet.pools.push(RunnerPool {
            name,
            supply,
            members,
            counts,
            at_least,
            runs_on,
            unregistered,
            runs_on_unlisted: false,
        });
    }
    for job in fleet.jobs.iter().filter(|job| job.is_really_running()) {
        fleet.pools[fleet.label_sets[job.label_set].pool].runs_on_unlisted |= fleet.runner_of(job).is_none();
    }
}

fn supply(fleet: &Fleet, name: &str, draft: &PoolDraft, rules: &LabelRules) -> Supply {
    let label_sets = || draft.label_sets.iter().map(|&label_set| &fleet.label_sets[label_set]);
    let members = || draft.members.iter().map(|&runner| &fleet.runners[runner].listed);
    let asks_self_hosted = label_sets().any(|label_set| label_set.labels.contains(SELF_HOSTED));
    let ran_on = draft.ran_on(fleet);
    let mut runner_names = members().map(|runner| &runner.name).chain(ran_on.iter().copied());
    let is_named_as_hosted =
        !fleet.is_enterprise_server && (is_hosted_image(name) || looks_like_larger_runner(name));
    if rules.is_autoscaled(name) {
        Supply::Autoscaled
    } else if name == UNLABELLED {
        Supply::Group
    } else if label_sets().any(LabelSet::ran_hosted)
        || ((is_named_as_hosted || fleet.hosted_labels.contains(name))
            && draft.members.is_empty()
            && !asks_self_hosted)
    {
        Supply::Hosted
    } else if name.contains(ANY_RUN)
        || members().any(|runner| runner.ephemeral == Some(true))
        || runner_names.any(|name| scale_set(name).is_some())
        // At zero, only the jobs that it has run show such a pool.
        || (draft.members.is_empty() && fleet.unread_runners_for(None).is_none() && fleet.sightings.are_ephemeral(&ran_on))
    {
        Supply::Autoscaled
    } else {
        Supply::Fixed
    }
}

/// Tells the labels that name a pool from those that do not.
struct PoolNamer<'a> {
    fleet: &'a Fleet,
    declared: BTreeMap<String, BTreeSet<&'a str>>,
    /// The names of the runners that carry each label, or have run a job that asked for it.
    carriers: HashMap<&'a str, BTreeSet<&'a str>>,
    /// Every runner's name, by the label that would spell it.
    runner_names: HashMap<String, &'a str>,
}

impl<'a> PoolNamer<'a> {
    fn new(fleet: &'a Fleet, policy: &'a PoolPolicy) -> Self {
        let declared = policy.members();
        let mut carriers: HashMap<&str, BTreeSet<&str>> = HashMap::new();
        for runner in &fleet.runners {
            for label in &runner.labels {
                carriers.entry(label).or_default().insert(&runner.listed.name);
            }
        }
        for label_set in &fleet.label_sets {
            for label in &label_set.labels {
                carriers.entry(label).or_default().extend(label_set.ran_on.iter().map(String::as_str));
            }
        }
        let names = carriers.values().chain(declared.values()).flatten();
        let runner_names = names.map(|name| (name.to_lowercase(), *name)).collect();
        Self { fleet, declared, carriers, runner_names }
    }

    fn picks_one_runner(&self, label: &str) -> bool {
        (self.runner_names.contains_key(label) || is_numbered(label))
            && !self.fleet.run_labels.contains_key(label)
            && self.carriers.get(label).is_none_or(|runners| {
                runners.len() <= 1 && runners.iter().all(|name| scale_set(name).is_none())
            })
    }

    fn pool_labels<'l>(&self, labels: &'l BTreeSet<String>) -> Vec<&'l String> {
        labels.iter().filter(|label| !is_default(label) && !self.picks_one_runner(label)).collect()
    }

    fn is_hosted_image(&self, label: &str) -> bool {
        !self.fleet.is_enterprise_server && is_hosted_image(label)
    }

    /// The declared pools, and one for each label of the runners that they leave out.
    fn pools_of_runners(&self, policy: &PoolPolicy) -> BTreeMap<String, PoolDraft> {
        let mut drafts: BTreeMap<String, PoolDraft> = BTreeMap::new();
        for (label, names) in &policy.pools {
            let draft = drafts.entry(pool_name(label)).or_default();
            draft.members.extend(names.iter().flat_map(|name| self.fleet.named(name)));
            draft.runs_on = vec![label.clone()];
        }
        let placed: BTreeSet<usize> = drafts.values().flat_map(|draft| &draft.members).copied().collect();
        let runners = &self.fleet.runners;
        let labelled = runners.iter().filter(|runner| !runner.listed.labels.is_empty());
        let common = labelled.map(|runner| runner.labels.clone()).reduce(|a, b| &a & &b).unwrap_or_default();
        for (index, runner) in runners.iter().enumerate().filter(|(index, _)| !placed.contains(index)) {
            let is_for_one_run = |label: &String| {
                self.fleet.run_labels.contains_key(label)
                    || (runner.listed.ephemeral == Some(true) && looks_one_off(label))
            };
            // Such a runner is in the pool of the jobs that it was made for, and in no other.
            if runner.labels.iter().any(is_for_one_run) {
                continue;
            }
            let mut labels: Vec<&str> =
                self.pool_labels(&runner.labels).into_iter().map(String::as_str).collect();
            labels.retain(|label| !self.is_hosted_image(label));
            // A label that all runners carry tells none of them apart.
            if labels.iter().any(|label| !common.contains(*label)) {
                labels.retain(|label| !common.contains(*label));
            }
            if labels.is_empty() && !runner.labels.is_empty() {
                labels.push(SELF_HOSTED);
            }
            for label in labels.into_iter().filter(|label| !self.declared.contains_key(&pool_name(label))) {
                let draft = drafts.entry(pool_name(label)).or_default();
                draft.members.insert(index);
                draft.runs_on = vec![label.to_owned()];
            }
        }
        // A job that asks for such a pool can go to any runner with its label.
        for (_, draft) in drafts.iter_mut().filter(|(name, _)| !self.declared.contains_key(*name)) {
            let label = &draft.runs_on[0];
            draft.members.extend((0..runners.len()).filter(|&index| runners[index].labels.contains(label)));
        }
        drafts
    }

    /// A job's pool, and the labels that ask for that pool.
    fn pool_of(&self, label_set: &LabelSet, drafts: &BTreeMap<String, PoolDraft>) -> (String, Vec<String>) {
        if label_set.labels.is_empty() {
            return (UNLABELLED.to_owned(), Vec::new());
        }
        let asked =
            label_set.labels.iter().filter_map(|label| self.declared.get_key_value(&pool_name(label)));
        if let Some((name, _)) = asked.min_by_key(|(_, runners)| runners.len()) {
            return (name.clone(), Vec::new());
        }
        let labels = self.pool_labels(&label_set.labels);
        if labels.is_empty() {
            let home = label_set.labels.iter().find_map(|label| self.home_of(label, drafts));
            return (home.unwrap_or(SELF_HOSTED).to_owned(), vec![SELF_HOSTED.to_owned()]);
        }
        let mut labels = Vec::from_iter(
            labels.into_iter().map(|label| self.fleet.run_labels.get(label).unwrap_or(label).as_str()),
        );
        // With further labels, a job does not go to GitHub's machines, and so not in their pool.
        if label_set.labels.len() > 1 && matches!(labels[..], [label] if self.is_hosted_image(label)) {
            labels.insert(0, SELF_HOSTED);
        }
        let names: BTreeSet<String> = labels.iter().map(|label| pool_name(label)).collect();
        let runs_on = labels.iter().map(|label| label.replace(ANY_RUN, "${{ github.run_id }}"));
        (Vec::from_iter(names).join("+"), runs_on.collect())
    }

    /// The smallest pool of the one runner that a label picks.
    fn home_of<'d>(&self, label: &str, drafts: &'d BTreeMap<String, PoolDraft>) -> Option<&'d str> {
        let carrier = || self.carriers.get(label)?.first().filter(|_| self.picks_one_runner(label));
        let runner = self.runner_names.get(label).or_else(carrier)?;
        let size_if_home = |(name, draft): (&'d String, &PoolDraft)| match self.declared.get(name) {
            Some(names) => names.contains(runner).then_some((names.len(), name)),
            None => {
                let listed = self.fleet.named(runner).any(|index| draft.members.contains(&index));
                listed.then_some((draft.members.len(), name))
            }
        };
        drafts.iter().filter_map(size_if_home).min().map(|(_, name)| name.as_str())
    }
}
