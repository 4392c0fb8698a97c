//! The commands that answers print, addressed to the cluster that was read.

use std::collections::BTreeMap;

use qlens_model::words::shell_word;
use qlens_model::{
    Availability, Classes, ClosedPeriods, Error, Explanation, Fits, Plan, Rules, RunTimes, Scenario, Shape,
    ShareStanding, Simulated, Simulation, SiteChange, Snapshot, UserLimits,
};

/// A cluster's rules, whose commands reach it from where qlens read it.
pub(crate) struct Addressed {
    pub rules: Box<dyn Rules>,
    /// `None` for the cluster that Slurm's commands reach by default.
    pub cluster: Option<String>,
}

/// `sbatch` and `scontrol` both take the flag first. A resubmission pipes the one into the other.
fn addressed(command: &str, cluster: Option<&str>) -> String {
    let (Some(cluster), Some((program, rest))) = (cluster, command.split_once(' ')) else {
        return command.to_owned();
    };
    let flag = format!("--clusters={}", shell_word(cluster));
    match rest.split_once(" | sbatch ").filter(|_| program == "scontrol") {
        Some((script, flags)) => format!("{program} {flag} {script} | sbatch {flag} {flags}"),
        None => format!("{program} {flag} {rest}"),
    }
}

impl Addressed {
    fn addressed(&self, command: &str) -> String {
        addressed(command, self.cluster.as_deref())
    }

    fn with_addresses(&self, mut explanation: Explanation) -> Explanation {
        explanation.advice.iter_mut().for_each(|advice| advice.command = self.addressed(&advice.command));
        explanation
    }
}

impl Rules for Addressed {
    fn snapshot(&self) -> &Snapshot {
        self.rules.snapshot()
    }

    fn fit(&self, shape: &Shape, run_times: &dyn RunTimes) -> Result<Fits, Error> {
        let mut fits = self.rules.fit(shape, run_times)?;
        for row in &mut fits.rows {
            row.advice.iter_mut().for_each(|advice| advice.command = self.addressed(&advice.command));
            row.cluster.clone_from(&self.cluster);
            row.command = row.submit.as_ref().map(|flags| self.addressed(&format!("sbatch {flags}")));
        }
        Ok(fits)
    }

    fn availability(&self, classes: &Classes, user: Option<&str>) -> Result<Vec<Availability>, Error> {
        self.rules.availability(classes, user)
    }

    fn plan(&self, scenario: Scenario) -> Plan {
        self.rules.plan(scenario)
    }

    fn explain(&self, job: usize, run_times: &dyn RunTimes) -> Explanation {
        self.with_addresses(self.rules.explain(job, run_times))
    }

    fn closed_periods(&self) -> BTreeMap<usize, ClosedPeriods> {
        self.rules.closed_periods()
    }

    fn changed(&self, change: &SiteChange) -> Result<Option<Box<dyn Rules>>, Error> {
        let addressed = |rules| Box::new(Self { rules, cluster: self.cluster.clone() }) as _;
        Ok(self.rules.changed(change)?.map(addressed))
    }

    fn simulate(&self, simulation: &Simulation) -> Result<Simulated, Error> {
        self.rules.simulate(simulation)
    }

    fn limits(&self, user: &str) -> Result<UserLimits, Error> {
        self.rules.limits(user)
    }

    fn standings(&self, user: &str) -> Vec<ShareStanding> {
        self.rules.standings(user)
    }

    fn plan_and_explain(&self, job: usize, run_times: &dyn RunTimes) -> (Plan, Explanation) {
        let (plan, explanation) = self.rules.plan_and_explain(job, run_times);
        (plan, self.with_addresses(explanation))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ends_of_a_resubmission_name_the_cluster() {
        assert_eq!(
            addressed("scontrol write batch_script 7 - | sed -E 's/a|b//' | sbatch -G1", Some("west")),
            "scontrol --clusters=west write batch_script 7 - | sed -E 's/a|b//' | sbatch --clusters=west -G1"
        );
    }
}
