//! A job's `Dependency`: `afterok:6(unfulfilled)?afterany:7_*(unfulfilled)`, `after:5+10`, `singleton`.

use foldhash::HashMap;

use crate::cluster::{Cluster, Job, Phase};
use crate::wording::Event;

pub(in crate::rules) struct Term<'a> {
    pub event: Event,
    /// As written, such as `6` or `7_*`.
    pub target: &'a str,
    /// The open jobs that it names. With none, it names a job that is not listed.
    pub jobs: Vec<usize>,
    /// The one task of an array that it waits for.
    pub task: Option<u32>,
    /// As under `aftercorr`, where `task` is only that of the first pending task.
    pub is_task_by_task: bool,
    pub has_failed: bool,
}

#[derive(Default)]
pub(in crate::rules) struct Dependency<'a> {
    pub terms: Vec<Term<'a>>,
    /// Joined by `?`, so that one term is enough.
    pub takes_any: bool,
}

/// The open jobs, under each name that a dependency can use.
pub(in crate::rules) struct Targets<'a> {
    cluster: &'a Cluster,
    by_id: HashMap<String, Vec<usize>>,
    /// Those that run and those that are pending, each by rising id.
    by_name: HashMap<(&'a Option<String>, &'a str), [Vec<usize>; 2]>,
}

impl<'a> Targets<'a> {
    pub(in crate::rules) fn new(cluster: &'a Cluster) -> Self {
        let mut targets = Self { cluster, by_id: HashMap::default(), by_name: HashMap::default() };
        if cluster.jobs.iter().any(|job| job.dependency.is_some()) {
            for (index, job) in cluster.jobs.iter().enumerate().filter(|(_, job)| job.phase != Phase::Ended) {
                targets.by_id.entry(job.id.clone()).or_default().push(index);
                if let Some(array) = &job.array {
                    targets.by_id.entry(format!("{}_*", array.id)).or_default().push(index);
                }
                targets.by_name.entry((&job.user, &job.name)).or_default()
                    [usize::from(job.phase == Phase::Pending)]
                .push(index);
            }
        }
        targets
    }

    pub(in crate::rules) fn of(&self, job: &'a Job) -> Dependency<'a> {
        let text = job.dependency.as_deref().unwrap_or_default();
        let terms =
            text.split([',', '?']).filter(|term| !term.is_empty()).flat_map(|term| self.terms(job, term));
        Dependency { terms: terms.collect(), takes_any: text.contains('?') }
    }

    fn terms(&self, job: &'a Job, written: &'a str) -> Vec<Term<'a>> {
        let (term, state) = written.split_once('(').unwrap_or((written, ""));
        let (kind, targets) = term.split_once(':').unwrap_or((term, ""));
        let has_failed = state.starts_with("failed");
        if kind == "singleton" {
            let jobs = self.namesakes_before(job);
            return (!jobs.is_empty())
                .then_some(Term {
                    event: Event::End,
                    target: kind,
                    jobs,
                    task: None,
                    is_task_by_task: false,
                    has_failed,
                })
                .into_iter()
                .collect();
        }
        let one = |target: &'a str| {
            let (target, minutes) = target.split_once('+').unwrap_or((target, "0"));
            let event = match kind {
                "after" => Event::Start(i64::from(minutes.parse::<u32>().unwrap_or(0)) * 60),
                "afterok" | "aftercorr" => Event::Success,
                "afternotok" => Event::Failure,
                _ => Event::End,
            };
            let (array, task) = target.split_once('_').unwrap_or((target, ""));
            let own_first = || job.array.as_ref()?.tasks.first().copied().filter(|_| kind == "aftercorr");
            let task = task.parse().ok().or_else(own_first);
            let holders = task.map(|task| self.holding(array, task)).filter(|jobs| !jobs.is_empty());
            let jobs = holders.or_else(|| self.by_id.get(target).cloned()).unwrap_or_default();
            Term { event, target, jobs, task, is_task_by_task: kind == "aftercorr", has_failed }
        };
        targets.split(':').map(one).collect()
    }

    fn holding(&self, array: &str, task: u32) -> Vec<usize> {
        let holds_task = |index: &&usize| {
            self.cluster.jobs[**index].array.as_ref().is_some_and(|array| array.tasks.contains(&task))
        };
        self.by_id.get(&format!("{array}_*")).into_iter().flatten().filter(holds_task).copied().collect()
    }

    /// The user's jobs of the same name that run, or were submitted earlier. Those before one that itself waits
    /// as a `singleton` end before that one does, and are left out.
    fn namesakes_before(&self, job: &'a Job) -> Vec<usize> {
        let (all, number) = (&self.cluster.jobs, |job: &Job| job.id.parse::<u64>().ok());
        let Some([running, pending]) = self.by_name.get(&(&job.user, job.name.as_str())) else {
            return Vec::new();
        };
        let earlier = &pending[..pending.partition_point(|other| number(&all[*other]) < number(job))];
        match earlier.iter().rposition(|other| {
            all[*other]
                .dependency
                .as_deref()
                .is_some_and(|text| text.starts_with("singleton") && !text.contains('?'))
        }) {
            Some(last) => earlier[last..].to_vec(),
            None => [running, earlier].concat(),
        }
    }
}
