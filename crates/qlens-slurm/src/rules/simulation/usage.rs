//! Usage as it accrues and decays, and the fair-share priority that follows from it.

use qlens_model::{JobKind, Simulation};

use crate::cluster::Cluster;
use crate::rules::fair_share::FairShareTree;
use crate::rules::space::Time;
use crate::tres::Tres;
use crate::wording::SimulationCaveat;

/// Further back than so many half-lives, today's usage tells nothing of what it was.
const MOST_HALF_LIVES: f64 = 4.0;

pub(super) struct UsageLedger {
    tree: FairShareTree,
    /// By kind of job, its association and what it is billed for each second.
    charges: Vec<Option<(usize, f64)>>,
    weight: f64,
    is_fair_tree: bool,
    /// Infinite where usage does not decay.
    half_life_s: f64,
    period_s: Time,
    /// When it was last worked out, in seconds since the epoch.
    as_of: Time,
    factors: Vec<f64>,
}

fn billing(site: &Cluster, kind: &JobKind) -> Option<f64> {
    let mut tres =
        Tres::parse(kind.requested.as_deref().and_then(|text| text.split(' ').next()).unwrap_or_default());
    let gpus = kind.gpus.unwrap_or(0);
    let model = kind.gpu_model.as_deref().filter(|_| tres.gpu_models().next().is_none());
    model.inspect(|model| tres.add(&format!("gres/gpu:{}", model.to_lowercase()), gpus));
    for (name, amount) in [("cpu", kind.cpus.unwrap_or(1)), ("gres/gpu", gpus)] {
        tres.add(name, if tres.get(name).is_none() { amount } else { 0 });
    }
    let by_largest = site.config.as_ref().is_some_and(|config| config.bills_largest_resource);
    let factor = site.qos(kind.qos.as_deref()).and_then(|qos| qos.usage_factor).unwrap_or(1.0);
    Some(tres.billing(&site.partition(&kind.pool)?.billing_weights, by_largest) as f64 * factor)
}

impl UsageLedger {
    /// Takes the weight of fair share out of the site, so that the other factors can be worked out without it.
    pub(super) fn new(
        site: &mut Cluster,
        simulation: &Simulation,
        caveats: &mut Vec<SimulationCaveat>,
    ) -> Self {
        let weights = site.config.as_mut().and_then(|config| config.weights.as_mut());
        let weight = weights.map_or(0.0, |weights| std::mem::take(&mut weights.fair_share));
        let shares = site.shares.as_deref();
        let tree = FairShareTree::new(shares.filter(|_| weight > 0.0).unwrap_or_default());
        let charge = |kind: &JobKind| {
            let association =
                tree.association(kind.user.as_deref()?, kind.account.as_deref()?, &kind.pool)?;
            Some((association, billing(site, kind)?))
        };
        let weights = site.weights();
        let mut ledger = Self {
            charges: simulation.kinds.iter().map(charge).collect(),
            tree,
            weight,
            is_fair_tree: weights.is_none_or(|weights| weights.is_fair_tree),
            half_life_s: weights
                .and_then(|weights| weights.half_life_s)
                .map_or(f64::INFINITY, |half| half as f64),
            period_s: weights.map_or(300, |weights| weights.calc_period_s),
            as_of: simulation.from.as_second(),
            factors: Vec::new(),
        };
        let is_rewound = ledger.rewind(simulation, site.now.as_second());
        ledger.factors = ledger.tree.factors(ledger.is_fair_tree);
        caveats.extend(match shares {
            _ if site.config.is_none() => Some(SimulationCaveat::NoConfig),
            _ if weight == 0.0 => None,
            None => Some(SimulationCaveat::NoShares),
            Some(_) => (!is_rewound).then_some(SimulationCaveat::UsageFromZero),
        });
        ledger
    }

    /// What is left of usage after so many seconds.
    fn left_after(&self, seconds: Time) -> f64 {
        (-(seconds as f64) / self.half_life_s).exp2()
    }

    /// Turns today's usage into that at the beginning, by taking back what the jobs really ran since.
    fn rewind(&mut self, simulation: &Simulation, now: Time) -> bool {
        if (now - self.as_of) as f64 > MOST_HALF_LIVES * self.half_life_s {
            self.tree.scale_usage(0.0);
            return false;
        }
        for job in simulation.jobs {
            let Some(((association, rate), started)) = self.charges[job.kind].zip(job.started) else {
                continue;
            };
            let (start, end) = (
                started.as_second().max(self.as_of),
                (started.as_second() + job.run_time.as_secs()).min(now),
            );
            let counted = match self.half_life_s.is_finite() {
                true => {
                    (self.left_after(now - end) - self.left_after(now - start)) * self.half_life_s
                        / std::f64::consts::LN_2
                }
                false => (end - start) as f64,
            };
            self.tree.charge(association, -rate * counted.max(0.0));
        }
        self.tree.scale_usage(1.0 / self.left_after(now - self.as_of));
        true
    }

    /// For what a job of this kind has run since usage was last worked out.
    pub(super) fn charge(&mut self, kind: usize, start: Time, end: Time) {
        if let Some((association, rate)) = self.charges[kind] {
            self.tree.charge(association, rate * (end - start.max(self.as_of)).max(0) as f64);
        }
    }

    /// `running` gives each job's kind and start. Tells whether `PriorityCalcPeriod` had passed.
    pub(super) fn advance(&mut self, now: Time, running: impl Iterator<Item = (usize, Time)>) -> bool {
        if now.div_euclid(self.period_s) == self.as_of.div_euclid(self.period_s) {
            return false;
        }
        running.for_each(|(kind, start)| self.charge(kind, start, now));
        self.tree.scale_usage(self.left_after(now - self.as_of));
        (self.as_of, self.factors) = (now, self.tree.factors(self.is_fair_tree));
        true
    }

    pub(super) fn priority_of(&self, kind: usize) -> i64 {
        self.charges[kind].map_or(0, |(association, _)| (self.weight * self.factors[association]) as i64)
    }
}
