//! The controller's rules: its order, its reasons, what fits, and when each job starts.

mod applicant;
mod ask;
mod capacity;
mod caps;
mod constraint;
mod demand;
mod explain;
mod fit;
mod jobs;
mod licenses;
mod line;
mod packing;
mod plan;
mod reasons;
mod shortage;
mod start_now;
mod stock;
mod usable;

use qlens_model::{
    Availability, Classes, Error, Explanation, Fits, Needs, Plan, Rules, RunTimes, Shape, Snapshot, Start,
    Topic,
};

use crate::cluster::Cluster;
use line::Line;
use plan::Planner;

pub(crate) struct SlurmRules {
    cluster: Cluster,
    line: Line,
    /// Its jobs have the indexes of the cluster's.
    snapshot: Snapshot,
}

impl SlurmRules {
    pub(crate) fn new(mut cluster: Cluster, needs: &Needs) -> Self {
        let line = Line::new(&cluster);
        let mut notes = std::mem::take(&mut cluster.notes);
        notes.extend(line.doubt.clone());
        let snapshot = Snapshot {
            taken_at: cluster.now,
            me: cluster.viewer.clone(),
            pools: capacity::pools(&cluster, &line, needs.any(&[Topic::Capacity])),
            nodes: (cluster.has_nodes && needs.any(&[Topic::Capacity]) && !needs.is_for_totals())
                .then(|| capacity::nodes(&cluster)),
            jobs: jobs::neutral(&cluster, &line, needs.any(&[Topic::Priority])),
            visibility: cluster.visibility,
            is_public: cluster.config.as_ref().is_some_and(|config| !config.hides_anything()),
            is_partial: cluster.lost_past,
            misses_open_jobs: false,
            held_without_jobs: Default::default(),
            shares: cluster.shares.take(),
            notes,
        };
        Self { cluster, line, snapshot }
    }

    fn require_nodes(&self) -> Result<(), Error> {
        let missing =
            || Error::Unavailable("what fits takes a list of nodes, such as `sinfo -N --json`".into());
        self.cluster.has_nodes.then_some(()).ok_or_else(missing)
    }
}

impl Rules for SlurmRules {
    fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    fn fit(&self, shape: &Shape, run_times: &dyn RunTimes) -> Result<Fits, Error> {
        self.require_nodes()?;
        let mut fits = fit::fit(&self.cluster, &self.line, shape)?;
        let starts = Planner::new(self, run_times).new_job(shape);
        for row in &mut fits.rows {
            let planned = starts.iter().find(|(pool, _)| *pool == row.pool).map(|(_, start)| start.clone());
            row.start = if row.now > Some(0) { Some(Start::At(self.cluster.now)) } else { planned };
        }
        Ok(fits)
    }

    fn availability(&self, classes: &Classes, user: Option<&str>) -> Result<Vec<Availability>, Error> {
        self.require_nodes()?;
        Ok(stock::stock(&self.cluster, classes, user))
    }

    fn plan(&self, scenario: qlens_model::Scenario) -> Plan {
        Planner::new(self, scenario.run_times).finish()
    }

    fn explain(&self, job: usize, run_times: &dyn RunTimes) -> Explanation {
        explain::explain(self, job, &mut Planner::new(self, run_times))
    }

    fn plan_and_explain(&self, job: usize, run_times: &dyn RunTimes) -> (Plan, Explanation) {
        let mut planner = Planner::new(self, run_times);
        let explanation = explain::explain(self, job, &mut planner);
        (planner.finish(), explanation)
    }
}

fn after(text: String) -> Start {
    use qlens_model::Awaited::{Action, Jobs};
    Start::After(if text.starts_with("after") { Jobs(text) } else { Action(text) })
}
