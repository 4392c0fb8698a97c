//! The controller's rules: its order, what fits, and when each job starts.

mod access;
mod availability;
mod budget;
mod candidate;
mod capacity;
mod constraint;
mod demand;
mod early_end;
mod engine;
mod explain;
mod fair_share;
mod fit;
mod idle;
mod jobs;
mod licenses;
mod limits;
mod locality;
mod misfit;
mod new_job;
mod packing;
mod preemption;
mod priority;
mod queue;
mod shortage;
mod simulation;
mod space;
mod standing;
mod submitter;
#[cfg(test)]
mod tests;
mod user_limits;
mod what_if;
mod work;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use jiff::SignedDuration;
use qlens_model::{
    Arrival, Availability, Classes, ClosedPeriods, Error, Explanation, Fits, InstantEnds, Needs, Plan, Rules,
    RunTimes, Scenario, Shape, ShareStanding, Simulated, Simulation, SiteChange, Snapshot, TimeLimits, Topic,
    UserLimits,
};

use crate::cluster::{Bound, Cluster, Job, Phase};
use crate::wording::{Caveat, Gap, Start};
use engine::{Engine, Pass, TimedJob, agreed};
use queue::QueueRecord;

pub(crate) struct SlurmRules {
    cluster: Cluster,
    /// What was read, which is also what a changed site must answer.
    needs: Needs,
    queue: Vec<QueueRecord>,
    /// Its jobs have the indexes of the cluster's.
    snapshot: Snapshot,
    /// They take a play of their own, which serves every question.
    handicaps: OnceLock<Vec<i64>>,
}

impl SlurmRules {
    pub(crate) fn new(mut cluster: Cluster, needs: &Needs) -> Self {
        work::mark_doomed(&mut cluster);
        let (groups, dependencies) =
            if needs.any(&[Topic::Work]) { work::links(&cluster) } else { Default::default() };
        let queue = queue::sorted(&cluster, &Vec::from_iter(cluster.jobs.iter().map(|job| (job, 0))));
        let early_ends = early_end::of_running(&cluster);
        for (index, _, left) in &early_ends {
            cluster.jobs[*index].early_end = cluster.now.checked_add(SignedDuration::from_secs(*left)).ok();
        }
        let caveats = cluster.caveats.iter().cloned().chain(queue::caveat(&cluster, &queue));
        let present = space::NodeSpace::present(&cluster);
        let snapshot = Snapshot {
            taken_at: cluster.now,
            me: cluster.viewer.clone(),
            notes: caveats.map(Into::into).collect(),
            pools: capacity::pools(&cluster, &present, &queue, needs.any(&[Topic::Capacity])),
            nodes: (cluster.has_nodes && needs.any(&[Topic::Capacity]) && !needs.is_for_totals())
                .then(|| capacity::nodes(&cluster, &present)),
            jobs: jobs::neutral(&cluster, &queue, &early_ends, needs),
            groups,
            dependencies,
            visibility: cluster.visibility,
            is_public: cluster.config.as_ref().is_some_and(|config| !config.hides_anything()),
            is_partial: cluster.lost_past,
            ..Snapshot::default()
        };
        drop(present);
        Self {
            snapshot: Snapshot { shares: cluster.shares.clone(), ..snapshot },
            cluster,
            needs: needs.clone(),
            queue,
            handicaps: OnceLock::new(),
        }
    }

    fn require_nodes(&self) -> Result<(), Error> {
        let missing =
            || Error::Unavailable("what fits takes a list of nodes, such as `sinfo -N --json`".into());
        self.cluster.has_nodes.then_some(()).ok_or_else(missing)
    }

    fn engine(&self, bound: Bound, run_times: &dyn RunTimes) -> Engine<'_> {
        let jobs = self.cluster.jobs.iter().zip(&self.snapshot.jobs).map(|(job, neutral)| {
            let cut = job.early_end.zip(job.start).map(|(end, start)| end.duration_since(start));
            let real = run_times.real(neutral).into_iter().chain(cut).min();
            TimedJob {
                is_foreseen: run_times.are_foreseen(),
                ..TimedJob::new(job, run_times.reserved(neutral), real)
            }
        });
        Engine::new(&self.cluster, bound, jobs.collect(), &self.queue)
    }

    /// One for each of the cluster's bounds.
    fn engines(&self, run_times: &dyn RunTimes) -> Vec<Engine<'_>> {
        let handicaps = self.handicaps.get_or_init(|| self.engine(Bound::Most, &TimeLimits).handicaps());
        self.cluster.bounds().iter().map(|bound| self.engine(*bound, run_times).aged(handicaps)).collect()
    }

    /// It goes to the first partition that its shape names.
    fn arriving(&self, arrival: &Arrival) -> Option<Job> {
        let Arrival { at, shape, priority, .. } = arrival;
        new_job::submitted(
            &self.cluster,
            self.cluster.partition(shape.pools.first()?)?,
            shape,
            *at,
            *priority,
        )
        .ok()
    }

    fn start_of(&self, plays: &[Pass], index: usize, job: &Job) -> qlens_model::Start {
        agreed(&self.cluster, job, plays.iter().map(|play| play.outcomes[index].start(&self.cluster)))
            .worded()
    }

    fn plan_from(&self, plays: &[Pass]) -> Plan {
        let cluster = &self.cluster;
        let start = |(index, job): (usize, &Job)| {
            (job.phase == Phase::Pending).then(|| self.start_of(plays, index, job))
        };
        let starts: Vec<_> = cluster.jobs.iter().enumerate().map(start).collect();
        let victims = |index: usize| {
            starts[index].as_ref().filter(|start| matches!(start, qlens_model::Start::At(_)))?;
            let victims = plays[0].outcomes[index].victims.iter().map(|victim| victim.job);
            let victims = Vec::from_iter(victims.filter(|victim| *victim < starts.len()));
            (!victims.is_empty()).then_some((index, victims))
        };
        let end = |(index, job): (usize, &Job)| {
            let ends = plays.iter().map(|play| play.outcomes[index].end(cluster, job));
            (job.phase != Phase::Ended && plays[0].outcomes[index].runs(job) > 1)
                .then(|| (index, ends.reduce(|least, most| least.filter(|_| least == most)).flatten()))
        };
        Plan {
            ends: cluster.jobs.iter().enumerate().filter_map(end).collect(),
            preempts: (0..starts.len()).filter_map(victims).collect(),
            starts,
            arrivals: Vec::new(),
            leaves_out: vec![
                Caveat::PlanLeavesOut {
                    preemption: cluster.config.is_none(),
                    hidden_reservations: cluster.hides("reservations"),
                }
                .into(),
            ],
        }
    }
}

impl Rules for SlurmRules {
    fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    fn fit(&self, shape: &Shape, run_times: &dyn RunTimes) -> Result<Fits, Error> {
        self.require_nodes()?;
        fit::fit(&self.cluster, &self.queue, &self.engines(run_times), shape)
    }

    fn availability(&self, classes: &Classes, user: Option<&str>) -> Result<Vec<Availability>, Error> {
        self.require_nodes()?;
        Ok(availability::availability(&self.cluster, classes, user))
    }

    fn closed_periods(&self) -> BTreeMap<usize, ClosedPeriods> {
        self.engine(Bound::Most, &InstantEnds).closed_periods()
    }

    fn plan(&self, Scenario { run_times, arrivals }: Scenario) -> Plan {
        let arriving: Vec<Option<Job>> = arrivals.iter().map(|arrival| self.arriving(arrival)).collect();
        let added = arrivals.iter().zip(&arriving).filter_map(|(arrival, job)| {
            let timed = TimedJob::new(job.as_ref()?, job.as_ref()?.time_limit, arrival.real_run_time);
            Some(TimedJob { arrives: space::offset(&self.cluster, arrival.at), ..timed })
        });
        let engines: Vec<Engine> =
            self.engines(run_times).into_iter().map(|engine| engine.with(added.clone())).collect();
        let plays: Vec<Pass> = engines.iter().map(Engine::play).collect();
        let mut indexes = self.cluster.jobs.len()..;
        let start = |job: &Option<Job>| match job.as_ref().and_then(|job| Some((indexes.next()?, job))) {
            Some((index, job)) => self.start_of(&plays, index, job),
            None => Start::Unknown(Gap::Request).worded(),
        };
        Plan { arrivals: arriving.iter().map(start).collect(), ..self.plan_from(&plays) }
    }

    fn explain(&self, job: usize, run_times: &dyn RunTimes) -> Explanation {
        self.plan_and_explain(job, run_times).1
    }

    fn changed(&self, change: &SiteChange) -> Result<Option<Box<dyn Rules>>, Error> {
        let cluster = what_if::changed(&self.cluster, change)?;
        Ok(cluster.map(|cluster| Box::new(Self::new(cluster, &self.needs)) as _))
    }

    fn simulate(&self, simulation: &Simulation) -> Result<Simulated, Error> {
        simulation::simulate(&self.cluster, simulation)
    }

    fn limits(&self, user: &str) -> Result<UserLimits, Error> {
        user_limits::of(&self.cluster, user)
    }

    fn standings(&self, user: &str) -> Vec<ShareStanding> {
        standing::of(&self.cluster, self.snapshot.shares.as_deref().unwrap_or_default(), user)
    }

    fn plan_and_explain(&self, job: usize, run_times: &dyn RunTimes) -> (Plan, Explanation) {
        let is_pending = self.cluster.jobs.get(job).is_some_and(|job| job.phase == Phase::Pending);
        match self.queue.iter().position(|record| is_pending && record.job == job) {
            Some(position) => {
                explain::explain(&self.cluster, &self.queue, &self.engines(run_times), position, |plays| {
                    self.plan_from(plays)
                })
            }
            None => (self.plan(Scenario::of(run_times)), Explanation::default()),
        }
    }
}
