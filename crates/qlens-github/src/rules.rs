//! The answers for one reading of GitHub.

use qlens_model::{
    Availability, Capture, Classes, Error, Explanation, Fits, Needs, Note, Plan, Rules, RunTimes, Scenario,
    Shape, Simulated, Simulation, SiteChange, Snapshot, Topic, Visibility,
};

use crate::engine::Engine;
use crate::fleet::Fleet;
use crate::join::join;
use crate::policy::PoolPolicy;
use crate::precedents::OrUsual;
use crate::read::{ListingKind, Listings};
use crate::wording::Caveat;
use crate::{explain, fit, notes, rows, runs, simulation};

/// The runners and jobs of one instant.
#[derive(Debug)]
pub(crate) struct Runners {
    fleet: Fleet,
    policy: PoolPolicy,
    /// Its jobs and pools have the same indices as the fleet's.
    snapshot: Snapshot,
}

impl Runners {
    pub(crate) fn new(
        mut listings: Listings,
        policy: &PoolPolicy,
        capture: &Capture,
        needs: &Needs,
    ) -> Result<Self, Error> {
        let mut notes = Vec::from_iter(notes::on_reading(&listings).into_iter().map(Note::from));
        let held_without_jobs = notes::held_runs_by_name(&listings);
        let refused = listings.runners.is_empty() && listings.runner_failures().next().is_some();
        let is_partial = listings.queue_failures().next().is_some()
            || listings.missing(ListingKind::Runs)
                + listings.missing(ListingKind::Jobs)
                + listings.open_runs_unread()
                > 0;
        let fleet = join(&mut listings, policy)?;
        notes.extend(notes::on_fleet(&fleet, capture.origin).map(Note::from));
        let groups = runs::groups(&fleet, needs.any(&[Topic::Work]));
        let snapshot = Snapshot {
            taken_at: fleet.now,
            me: capture.user.clone(),
            pools: rows::pools(&fleet),
            nodes: (listings.has(ListingKind::Runners) && !refused).then(|| rows::nodes(&fleet)),
            jobs: rows::jobs(&fleet, policy),
            visibility: if fleet.has_queue { Visibility::All } else { Visibility::Nothing },
            // Webhooks tell of private repositories whatever the token.
            is_public: listings.setup.anonymous && !listings.has_deliveries,
            is_partial,
            misses_open_jobs: fleet.has_queue && !fleet.unread_queues.is_empty(),
            branches: runs::branches(&fleet, &groups),
            groups: groups.into_values().collect(),
            dependencies: Vec::new(),
            held_without_jobs,
            shares: None,
            notes,
        };
        Ok(Self { fleet, policy: policy.clone(), snapshot })
    }

    fn or_usual<'a>(&'a self, given: &'a dyn RunTimes) -> OrUsual<'a> {
        OrUsual { fleet: &self.fleet, given }
    }
}

impl Rules for Runners {
    fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    fn fit(&self, shape: &Shape, run_times: &dyn RunTimes) -> Result<Fits, Error> {
        let engine = Engine::play(&self.fleet, &self.snapshot.jobs, Scenario::of(&self.or_usual(run_times)));
        Ok(fit::fit(&self.fleet, &engine, shape))
    }

    fn availability(&self, _classes: &Classes, _user: Option<&str>) -> Result<Vec<Availability>, Error> {
        Ok(fit::availability(&self.fleet))
    }

    fn plan(&self, scenario: Scenario) -> Plan {
        let run_times = &self.or_usual(scenario.run_times);
        let mut plan =
            Engine::play(&self.fleet, &self.snapshot.jobs, Scenario { run_times, ..scenario }).into_plan();
        plan.leaves_out.extend((!self.fleet.precedents.is_empty()).then(|| Caveat::UsualRunTimes.into()));
        plan
    }

    fn changed(&self, change: &SiteChange) -> Result<Option<Box<dyn Rules>>, Error> {
        let SiteChange::AddRunners { pool, count } = change else { return Ok(None) };
        let fleet = simulation::with_runners(&self.fleet, pool, *count)?;
        let snapshot = Snapshot {
            pools: rows::pools(&fleet),
            nodes: self.snapshot.nodes.as_ref().map(|_| rows::nodes(&fleet)),
            jobs: rows::jobs(&fleet, &self.policy),
            groups: runs::groups(&fleet, false).into_values().collect(),
            ..self.snapshot.clone()
        };
        Ok(Some(Box::new(Self { fleet, policy: self.policy.clone(), snapshot })))
    }

    fn simulate(&self, simulation: &Simulation) -> Result<Simulated, Error> {
        Ok(simulation::simulate(&self.fleet, simulation))
    }

    fn explain(&self, job: usize, run_times: &dyn RunTimes) -> Explanation {
        explain::explain(&self.fleet, &self.snapshot.jobs, job, &self.or_usual(run_times))
    }
}
