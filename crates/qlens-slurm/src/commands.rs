//! The commands that answers print, addressed to the cluster that was read.

use qlens_model::words::shell_word;
use qlens_model::{
    Availability, Classes, Error, Explanation, Fits, Plan, Rules, RunTimes, Scenario, Shape, ShareStanding,
    Snapshot, UserLimits,
};

/// A cluster's rules, whose commands reach it from where qlens read it.
pub(crate) struct Addressed<R> {
    pub rules: R,
    /// `None` for the cluster that Slurm's commands reach by default.
    pub cluster: Option<String>,
}

impl<R> Addressed<R> {
    /// `sbatch` and `scontrol` both take the flag first. A resubmission pipes the one into the other.
    fn addressed(&self, command: &str) -> String {
        let (Some(cluster), Some((program, rest))) = (&self.cluster, command.split_once(' ')) else {
            return command.to_owned();
        };
        let flag = format!("--clusters={}", shell_word(cluster));
        match rest.split_once(" | sbatch ").filter(|_| program == "scontrol") {
            Some((script, flags)) => format!("{program} {flag} {script} | sbatch {flag} {flags}"),
            None => format!("{program} {flag} {rest}"),
        }
    }

    fn with_addresses(&self, mut explanation: Explanation) -> Explanation {
        explanation.advice.iter_mut().for_each(|advice| advice.command = self.addressed(&advice.command));
        explanation
    }
}

impl<R: Rules> Rules for Addressed<R> {
    fn snapshot(&self) -> &Snapshot {
        self.rules.snapshot()
    }

    fn fit(&self, shape: &Shape, run_times: &dyn RunTimes) -> Result<Fits, Error> {
        let mut fits = self.rules.fit(shape, run_times)?;
        for row in &mut fits.rows {
            row.advice.iter_mut().for_each(|advice| advice.command = self.addressed(&advice.command));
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

    fn ends(&self, run_times: &dyn RunTimes) -> std::collections::BTreeMap<usize, Option<jiff::Timestamp>> {
        self.rules.ends(run_times)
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
        let rules = Addressed { rules: (), cluster: Some("west".into()) };
        assert_eq!(
            rules.addressed("scontrol write batch_script 7 - | sed -E 's/a|b//' | sbatch -G1"),
            "scontrol --clusters=west write batch_script 7 - | sed -E 's/a|b//' | sbatch --clusters=west -G1"
        );
    }
}
