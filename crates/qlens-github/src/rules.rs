//! The answers for one reading of GitHub.

use qlens_model::{
    Availability, Capture, Classes, Error, Explanation, Fits, Plan, Rules, RunTimes, Scenario, Shape,
    Snapshot, Visibility,
};

use crate::fleet::Fleet;
use crate::plan::Planner;
use crate::policy::Policy;
use crate::read::{Records, Subject};
use crate::{explain, fit, notes, rows};

/// The runners and jobs of one instant.
#[derive(Debug)]
pub(crate) struct Runners {
    fleet: Fleet,
    /// Its jobs and pools have the same indices as the fleet's.
    snapshot: Snapshot,
}

impl Runners {
    pub(crate) fn new(mut records: Records, policy: &Policy, capture: &Capture) -> Result<Self, Error> {
        let mut notes = notes::on_reading(&records, capture.origin);
        let held_without_jobs = notes::held_runs_by_name(&records);
        let refused = records.runners.is_empty() && records.runner_failures().next().is_some();
        let fleet = Fleet::new(&mut records, policy)?;
        notes.extend(notes::on_fleet(&fleet, capture.origin));
        let snapshot = Snapshot {
            taken_at: fleet.now,
            me: capture.user.clone(),
            pools: rows::pools(&fleet),
            nodes: (records.has(Subject::Runners) && !refused).then(|| rows::nodes(&fleet)),
            jobs: rows::jobs(&fleet, &records.runs, policy.slurm.as_ref()),
            visibility: if fleet.has_queue { Visibility::All } else { Visibility::Nothing },
            is_public: records.setup.anonymous,
            is_partial: records.queue_failures().next().is_some()
                || records.missing(Subject::Runs)
                    + records.missing(Subject::Jobs)
                    + records.open_runs_unread()
                    > 0,
            misses_open_jobs: fleet.has_queue && !fleet.queue_is_whole,
            held_without_jobs,
            shares: None,
            notes,
        };
        Ok(Self { fleet, snapshot })
    }
}

impl Rules for Runners {
    fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    fn fit(&self, shape: &Shape, run_times: &dyn RunTimes) -> Result<Fits, Error> {
        let planner = Planner::play(&self.fleet, &self.snapshot, run_times);
        let mut fits = fit::fit(&self.fleet, shape);
        for (row, pool) in fits.rows.iter_mut().zip(fit::chosen(&self.fleet, shape)) {
            row.start = Some(planner.start_of_new(pool, shape));
        }
        Ok(fits)
    }

    fn availability(&self, _classes: &Classes, _user: Option<&str>) -> Result<Vec<Availability>, Error> {
        Ok(fit::stock(&self.fleet))
    }

    fn plan(&self, scenario: Scenario) -> Plan {
        Planner::play(&self.fleet, &self.snapshot, scenario.run_times).into_plan()
    }

    fn explain(&self, job: usize, run_times: &dyn RunTimes) -> Explanation {
        explain::explain(&self.fleet, &self.snapshot, job, run_times)
    }
}
