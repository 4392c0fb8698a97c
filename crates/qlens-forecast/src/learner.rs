//! Trains networks a little at a time, on past looks at jobs and what is known of them so far.

use std::collections::VecDeque;

use fastrand::Rng;

use crate::encoding::StartAndEnd;
use crate::ensemble::Ensemble;
use crate::features::Features;
use crate::hazard::{ObservedWait, into_gradient};
use crate::network::{Network, flat_mut};
use crate::optimizer::Optimizer;

const KEPT_EXAMPLES: usize = 50_000;
const NOISE_VALUES: usize = 1 << 16;

/// How a learner studies.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Hyperparameters {
    pub(crate) widths: [usize; 2],
    pub(crate) leak: f32,
    pub(crate) batch: usize,
    /// Examples that each network studies for each that is added.
    pub(crate) reviews: f32,
    /// The most noise added to an input, in standard deviations.
    pub(crate) noise: f32,
    /// Whether weight decay leaves the bias of the outputs alone.
    pub(crate) spares_bias: bool,
    /// One is steady and one is quick to follow a change. A forecast is the mixture of the two.
    pub(crate) networks: [Regimen; 2],
}

/// How one network studies.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Regimen {
    /// An example's age is a uniform draw to this power, so higher favours the recent.
    pub(crate) recency: i32,
    /// How closely the weights that forecast follow those in training.
    pub(crate) follow: f32,
    pub(crate) weight_decay: f32,
}

/// A job as it looked at one instant.
struct Example {
    features: Features,
    at: i64,
    outcome: StartAndEnd,
}

impl Example {
    /// The only place where training reads an outcome: nothing from `now` on gets through.
    fn seen(&self, now: i64) -> ObservedWait {
        let started = self.outcome.started.is_some_and(|at| at < now);
        // A forecast says when a job starts if it is left to, of which a withdrawn one tells nothing.
        let is_withdrawn = !started && self.outcome.ended.is_some_and(|at| at < now);
        let watched_s = if is_withdrawn { 0.0 } else { (now - self.at) as f32 };
        let wait = self.outcome.started.filter(|_| started).map(|at| (at - self.at) as f32);
        ObservedWait { seconds: wait.unwrap_or(watched_s), started, watched_s }
    }
}

pub(crate) struct Learner {
    parameters: Hyperparameters,
    examples: VecDeque<Example>,
    /// Each example's chance of being studied when drawn.
    weights: VecDeque<f32>,
    optimizers: Vec<Optimizer>,
    /// Its networks are moving averages of those in training.
    pub(crate) ensemble: Ensemble,
    noise: Vec<f32>,
    reviews_owed: f32,
    /// It multiplies each network's weight decay.
    pub(crate) caution: f32,
    rng: Rng,
}

impl Learner {
    pub(crate) fn new(parameters: Hyperparameters) -> Self {
        let mut rng = Rng::with_seed(1);
        let networks = Vec::from_iter(
            parameters.networks.iter().map(|_| Network::random(parameters.widths, parameters.leak, &mut rng)),
        );
        Self {
            examples: VecDeque::new(),
            weights: VecDeque::new(),
            optimizers: networks.iter().cloned().map(Optimizer::new).collect(),
            ensemble: Ensemble::new(networks),
            noise: (0..NOISE_VALUES).map(|_| parameters.noise * (rng.f32() - rng.f32())).collect(),
            parameters,
            reviews_owed: 0.0,
            caution: 1.0,
            rng,
        }
    }

    /// `weight` is above 0, and at most 1.
    pub(crate) fn add(&mut self, features: Features, at: i64, outcome: StartAndEnd, weight: f32) {
        if self.examples.len() == KEPT_EXAMPLES {
            self.examples.pop_front();
            self.weights.pop_front();
        }
        // A young network has the most to learn.
        self.reviews_owed +=
            self.parameters.reviews * (1.0 + 3.0 / (1.0 + self.examples.len() as f32 / 2000.0));
        self.ensemble.scale.observe(&features);
        self.examples.push_back(Example { features, at, outcome });
        self.weights.push_back(weight);
    }

    /// Does the study that new examples have earned, and moves the ensemble towards the result.
    pub(crate) fn study(&mut self, now: i64) {
        while self.reviews_owed >= self.parameters.batch as f32 {
            self.reviews_owed -= self.parameters.batch as f32;
            for index in 0..self.optimizers.len() {
                let regimen = self.parameters.networks[index];
                self.find_gradient(index, regimen, now);
                self.optimizers[index].descend(
                    &mut self.ensemble.networks[index],
                    regimen.follow,
                    regimen.weight_decay * self.caution,
                    self.parameters.spares_bias,
                );
            }
        }
    }

    fn draw(&mut self, regimen: Regimen) -> usize {
        let count = self.examples.len();
        loop {
            let back = (self.rng.f32().powi(regimen.recency) * count as f32) as usize;
            let index = count.saturating_sub(back + 1);
            if self.rng.f32() < self.weights[index] {
                return index;
            }
        }
    }

    fn find_gradient(&mut self, network: usize, regimen: Regimen, now: i64) {
        let drawn: Vec<usize> = (0..self.parameters.batch).map(|_| self.draw(regimen)).collect();
        let jobs: Vec<&Features> = drawn.iter().map(|&index| &self.examples[index].features).collect();
        let mut scaled = self.ensemble.scale.apply(&jobs);
        // Noise keeps the network from learning single jobs by heart.
        let inputs = flat_mut(&mut scaled);
        let noise = &self.noise[self.rng.usize(..NOISE_VALUES - inputs.len())..];
        inputs.iter_mut().zip(noise).for_each(|(input, noise)| *input += noise);

        let Optimizer { network, gradient, .. } = &mut self.optimizers[network];
        let mut pass = network.forward(scaled);
        for (outputs, index) in pass.output_rows().zip(drawn) {
            let example = &self.examples[index];
            into_gradient(outputs, &example.features.candidates, example.seen(now));
        }
        network.backward(pass, gradient);
    }
}
