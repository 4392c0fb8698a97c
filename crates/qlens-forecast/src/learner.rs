//! Trains the networks a little at a time, on past forecasts and what is known of them so far.

use std::collections::VecDeque;

use fastrand::Rng;

use crate::encoding::PastRun;
use crate::features::Features;
use crate::hazard::{ObservedWait, into_gradient};
use crate::network::{Network, Scale, flat_mut};
use crate::optimizer::Optimizer;

const KEPT_EXAMPLES: usize = 80_000;
/// The most noise added to an input, in standard deviations.
const NOISE_REACH: f32 = 0.85;
const NOISE_VALUES: usize = 1 << 16;

/// How much computing goes into a model.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Effort {
    pub(crate) widths: [usize; 2],
    pub(crate) batch: usize,
    /// Examples that each network studies for each job that arrives.
    pub(crate) reviews: f32,
}

impl Effort {
    pub(crate) const FULL: Self = Self { widths: [64, 48], batch: 48, reviews: 16.0 };
}

/// How one network studies.
#[derive(Debug, Clone, Copy)]
struct Hyperparameters {
    /// An example's age is a uniform draw to this power, so higher favours the recent.
    recency: i32,
    /// How closely the weights that forecast follow those in training.
    follow: f32,
}

/// One network is steady and one is quick to follow a change. A forecast is the mixture of the two.
const HYPERPARAMETERS: [Hyperparameters; 2] =
    [Hyperparameters { recency: 2, follow: 0.01 }, Hyperparameters { recency: 4, follow: 0.3 }];

/// A job as it looked at one instant.
struct Example {
    features: Features,
    at: i64,
    outcome: PastRun,
}

impl Example {
    /// The only place where training reads an outcome: nothing from `now` on gets through.
    fn seen(&self, now: i64) -> ObservedWait {
        let started = self.outcome.started.is_some_and(|at| at < now);
        let left_queue = self.outcome.started.or(self.outcome.ended).unwrap_or(now).min(now);
        let watched_until = if started { now } else { left_queue };
        ObservedWait {
            seconds: (left_queue - self.at) as f32,
            started,
            watched_s: (watched_until - self.at) as f32,
        }
    }
}

pub(crate) struct Learner {
    effort: Effort,
    examples: VecDeque<Example>,
    /// Each example's chance of being studied when drawn.
    weights: VecDeque<f32>,
    optimizers: Vec<Optimizer>,
    noise: Vec<f32>,
    reviews_owed: f32,
    rng: Rng,
}

impl Learner {
    pub(crate) fn new(effort: Effort) -> Self {
        let mut rng = Rng::with_seed(1);
        Self {
            effort,
            examples: VecDeque::new(),
            weights: VecDeque::new(),
            optimizers: HYPERPARAMETERS
                .map(|_| Optimizer::new(Network::random(effort.widths, &mut rng)))
                .into(),
            noise: (0..NOISE_VALUES).map(|_| NOISE_REACH * (rng.f32() - rng.f32())).collect(),
            reviews_owed: 0.0,
            rng,
        }
    }

    pub(crate) fn networks(&self) -> Vec<Network> {
        self.optimizers.iter().map(|optimizer| optimizer.network.clone()).collect()
    }

    pub(crate) fn add(&mut self, features: Features, at: i64, outcome: PastRun) {
        if self.examples.len() == KEPT_EXAMPLES {
            self.examples.pop_front();
            self.weights.pop_front();
        }
        // A burst of like jobs holds fewer lessons than it has jobs.
        let mut weight = (1.0 + features.burst / 4.0).powf(-0.35).max(0.05);
        if features.has_waited {
            weight *= 0.5;
        } else {
            // A young network has the most to learn.
            self.reviews_owed +=
                self.effort.reviews * (1.0 + 3.0 / (1.0 + self.examples.len() as f32 / 2000.0));
        }
        self.examples.push_back(Example { features, at, outcome });
        self.weights.push_back(weight);
    }

    /// Does the study that arrivals have earned, and moves the `averaged` networks towards the result.
    pub(crate) fn study(&mut self, now: i64, scale: &Scale, averaged: &mut [Network]) {
        while self.reviews_owed >= self.effort.batch as f32 {
            self.reviews_owed -= self.effort.batch as f32;
            for (index, parameters) in HYPERPARAMETERS.into_iter().enumerate() {
                self.find_gradient(index, parameters, now, scale);
                self.optimizers[index].descend(&mut averaged[index], parameters.follow);
            }
        }
    }

    fn draw(&mut self, parameters: Hyperparameters) -> usize {
        let count = self.examples.len();
        loop {
            let back = (self.rng.f32().powi(parameters.recency) * count as f32) as usize;
            let index = count.saturating_sub(back + 1);
            if self.rng.f32() < self.weights[index] {
                return index;
            }
        }
    }

    fn find_gradient(&mut self, network: usize, parameters: Hyperparameters, now: i64, scale: &Scale) {
        let drawn: Vec<usize> = (0..self.effort.batch).map(|_| self.draw(parameters)).collect();
        let jobs: Vec<&Features> = drawn.iter().map(|&index| &self.examples[index].features).collect();
        let mut scaled = scale.apply(&jobs);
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
