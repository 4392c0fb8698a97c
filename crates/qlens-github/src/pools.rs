//! Which pools there are, which runners serve each, and the one pool of each job.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::fleet::{Demand, Fleet, Tally};
use crate::labels::{
    LabelRules, SELF_HOSTED, is_default, is_hosted_image, is_numbered, pool_name, scale_set,
};
use crate::policy::Policy;

/// The pool of jobs that ask for a runner group alone, which the API does not name while they wait.
const UNLABELLED: &str = "unlabelled";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Supply {
    #[default]
    Fixed,
    /// Runners are made on demand, up to a limit that the API does not show.
    Autoscaled,
    /// GitHub's own machines.
    Hosted,
    /// A runner group that the API does not name.
    Group,
}

#[derive(Debug, Default)]
pub(crate) struct Pool {
    pub name: String,
    pub supply: Supply,
    pub members: Vec<usize>,
    pub tally: Tally,
    /// The labels that ask for it.
    pub runs_on: Vec<String>,
    /// Runners that the settings name and GitHub does not list.
    pub unregistered: Vec<String>,
    /// One of its jobs is running on a runner that is not listed.
    pub runs_on_unlisted: bool,
}

#[derive(Default)]
struct Draft {
    members: BTreeSet<usize>,
    demands: Vec<usize>,
    runs_on: Vec<String>,
}

pub(crate) fn assign(fleet: &mut Fleet, policy: &Policy, rules: &LabelRules) {
    let namer = Namer::new(fleet, policy);
    let mut drafts = namer.pools_of_runners(policy);
    let pool_of_demand: Vec<_> = fleet.demands.iter().map(|demand| namer.pool_of(demand, &drafts)).collect();
    for (index, (name, runs_on)) in pool_of_demand.into_iter().enumerate() {
        let is_declared = namer.declared.contains_key(&name);
        let draft = drafts.entry(name).or_insert_with(|| Draft { runs_on, ..Draft::default() });
        draft.demands.push(index);
        if !is_declared {
            let demand = &fleet.demands[index];
            draft.members.extend(&demand.runners);
            // Only its jobs show the pool of a runner that is listed without labels.
            let ran_on = demand.ran_on.iter().flat_map(|name| fleet.named(name));
            draft.members.extend(ran_on.filter(|&runner| fleet.runners[runner].listed.labels.is_empty()));
        }
    }
    let declared = policy.members();
    for (index, (name, draft)) in drafts.into_iter().enumerate() {
        let supply = supply(fleet, &name, &draft, rules);
        draft.demands.iter().for_each(|&demand| fleet.demands[demand].pool = index);
        draft.members.iter().for_each(|&runner| fleet.runners[runner].pools.push(index));
        let named = declared.get(&name).into_iter().flatten();
        let unregistered =
            named.filter(|name| fleet.named(name).is_empty()).map(ToString::to_string).collect();
        let members = Vec::from_iter(draft.members);
        let (tally, runs_on) = (Tally::of(&fleet.runners, &members), draft.runs_on);
        fleet.pools.push(Pool {
            name,
            supply,
            members,
            tally,
            runs_on,
            unregistered,
            runs_on_unlisted: false,
        });
    }
    for job in fleet.jobs.iter().filter(|job| job.is_really_running()) {
        fleet.pools[fleet.demands[job.demand].pool].runs_on_unlisted |= fleet.runner_of(job).is_none();
    }
}

fn supply(fleet: &Fleet, name: &str, draft: &Draft, rules: &LabelRules) -> Supply {
    let demands = || draft.demands.iter().map(|&demand| &fleet.demands[demand]);
    let members = || draft.members.iter().map(|&runner| &fleet.runners[runner].listed);
    let asks_self_hosted = demands().any(|demand| demand.labels.contains(SELF_HOSTED));
    let mut runner_names =
        members().map(|runner| &runner.name).chain(demands().flat_map(|demand| &demand.ran_on));
    if rules.is_autoscaled(name) {
        Supply::Autoscaled
    } else if name == UNLABELLED {
        Supply::Group
    } else if demands().any(Demand::ran_hosted)
        || (is_hosted_image(name) && draft.members.is_empty() && !asks_self_hosted)
    {
        Supply::Hosted
    } else if members().any(|runner| runner.ephemeral == Some(true))
        || runner_names.any(|name| scale_set(name).is_some())
    {
        Supply::Autoscaled
    } else {
        Supply::Fixed
    }
}

/// Tells the labels that name a pool from those that do not.
struct Namer<'a> {
    fleet: &'a Fleet,
    declared: BTreeMap<String, BTreeSet<&'a str>>,
    /// The names of the runners that carry each label, or have run a job that asked for it.
    carriers: HashMap<&'a str, BTreeSet<&'a str>>,
    /// Every runner's name, by the label that would spell it.
    runner_names: HashMap<String, &'a str>,
}

impl<'a> Namer<'a> {
    fn new(fleet: &'a Fleet, policy: &'a Policy) -> Self {
        let declared = policy.members();
        let mut carriers: HashMap<&str, BTreeSet<&str>> = HashMap::new();
        for runner in &fleet.runners {
            for label in &runner.labels {
                carriers.entry(label).or_default().insert(&runner.listed.name);
            }
        }
        for demand in &fleet.demands {
            for label in &demand.labels {
                carriers.entry(label).or_default().extend(demand.ran_on.iter().map(String::as_str));
            }
        }
        let names = carriers.values().chain(declared.values()).flatten();
        let runner_names = names.map(|name| (name.to_lowercase(), *name)).collect();
        Self { fleet, declared, carriers, runner_names }
    }

    fn picks_one_runner(&self, label: &str) -> bool {
        (self.runner_names.contains_key(label) || is_numbered(label))
            && self.carriers.get(label).is_none_or(|runners| runners.len() <= 1)
    }

    fn pool_labels<'l>(&self, labels: &'l BTreeSet<String>) -> Vec<&'l String> {
        labels.iter().filter(|label| !is_default(label) && !self.picks_one_runner(label)).collect()
    }

    /// The declared pools, and one for each label of the runners that they leave out.
    fn pools_of_runners(&self, policy: &Policy) -> BTreeMap<String, Draft> {
        let mut drafts: BTreeMap<String, Draft> = BTreeMap::new();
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
            let mut labels: Vec<&str> =
                self.pool_labels(&runner.labels).into_iter().map(String::as_str).collect();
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
        drafts
    }

    /// A job's pool, and the labels that ask for that pool.
    fn pool_of(&self, demand: &Demand, drafts: &BTreeMap<String, Draft>) -> (String, Vec<String>) {
        if demand.labels.is_empty() {
            return (UNLABELLED.to_owned(), Vec::new());
        }
        let asked = demand.labels.iter().filter_map(|label| self.declared.get_key_value(&pool_name(label)));
        if let Some((name, _)) = asked.min_by_key(|(_, runners)| runners.len()) {
            return (name.clone(), Vec::new());
        }
        let labels = self.pool_labels(&demand.labels);
        if labels.is_empty() {
            let home = demand.labels.iter().find_map(|label| self.home_of(label, drafts));
            return (home.unwrap_or(SELF_HOSTED).to_owned(), vec![SELF_HOSTED.to_owned()]);
        }
        let names: BTreeSet<String> = labels.iter().map(|label| pool_name(label)).collect();
        (Vec::from_iter(names).join("+"), labels.into_iter().cloned().collect())
    }

    /// The smallest pool of the one runner that a label picks.
    fn home_of<'d>(&self, label: &str, drafts: &'d BTreeMap<String, Draft>) -> Option<&'d str> {
        let carrier = || self.carriers.get(label)?.first().filter(|_| self.picks_one_runner(label));
        let runner = self.runner_names.get(label).or_else(carrier)?;
        let size_if_home = |(name, draft): (&'d String, &Draft)| match self.declared.get(name) {
            Some(names) => names.contains(runner).then_some((names.len(), name)),
            None => {
                let listed = self.fleet.named(runner).any(|index| draft.members.contains(&index));
                listed.then_some((draft.members.len(), name))
            }
        };
        drafts.iter().filter_map(size_if_home).min().map(|(_, name)| name.as_str())
    }
}
