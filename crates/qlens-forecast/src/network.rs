//! A small neural network, and its gradient.
//!
//! Boosted trees did worse on the same inputs, and must be grown afresh to take in new jobs.
//! The matrix products are `ndarray`'s. The rest is written here because the frameworks that offer
//! it are many times the size of qlens.

use fastrand::Rng;
use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use crate::features::{Features, INPUTS};
use crate::hazard::OUTPUTS;

/// Keeps an input that has hardly varied from being blown up.
const VARIANCE_FLOOR: f32 = 0.5;

/// Arrays in the shape of a network's weights.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Network {
    layers: [Layer; 3],
    /// The slope of a unit below zero. With none, a unit that strong weight decay has silenced never recovers.
    leak: f32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Layer {
    weights: Array2<f32>,
    bias: Array2<f32>,
}

/// A batch of jobs on its way through the network, one row each.
pub(crate) struct ForwardPass {
    /// What went into each layer.
    inputs: [Array2<f32>; 3],
    outputs: Array2<f32>,
}

/// The running mean and variance of each input, to bring all to one scale.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Scale {
    count: f32,
    means: Vec<f32>,
    variances: Vec<f32>,
}

impl Scale {
    pub(crate) fn new() -> Self {
        Self { count: 0.0, means: vec![0.0; INPUTS], variances: vec![0.0; INPUTS] }
    }

    pub(crate) fn observe(&mut self, job: &Features) {
        self.count += 1.0;
        for ((mean, variance), input) in self.means.iter_mut().zip(&mut self.variances).zip(job.inputs) {
            let distance = input - *mean;
            *mean += distance / self.count;
            *variance += (distance * (input - *mean) - *variance) / self.count;
        }
    }

    pub(crate) fn apply(&self, jobs: &[&Features]) -> Array2<f32> {
        let gains: Vec<f32> =
            self.variances.iter().map(|variance| (variance + VARIANCE_FLOOR).sqrt().recip()).collect();
        let mut scaled = Array2::zeros((jobs.len(), INPUTS));
        for (row, job) in flat_mut(&mut scaled).chunks_mut(INPUTS).zip(jobs) {
            for (((scaled, input), mean), gain) in
                row.iter_mut().zip(&job.inputs).zip(&self.means).zip(&gains)
            {
                *scaled = ((input - mean) * gain).clamp(-5.0, 5.0);
            }
        }
        scaled
    }
}

impl Layer {
    fn random(inputs: usize, outputs: usize, gain: f32, rng: &mut Rng) -> Self {
        let reach = gain * (3.0 / inputs as f32).sqrt();
        Self {
            weights: Array2::from_shape_simple_fn((inputs, outputs), || reach * (2.0 * rng.f32() - 1.0)),
            bias: Array2::zeros((1, outputs)),
        }
    }

    fn apply(&self, inputs: &Array2<f32>) -> Array2<f32> {
        inputs.dot(&self.weights) + &self.bias
    }

    fn set_gradient(&mut self, inputs: ArrayView2<f32>, slopes: &Array2<f32>) {
        general_mat_mul(1.0, &inputs.t(), slopes, 0.0, &mut self.weights);
        self.bias.assign(&slopes.sum_axis(Axis(0)));
    }
}

impl Network {
    pub(crate) fn random([first, second]: [usize; 2], leak: f32, rng: &mut Rng) -> Self {
        let layers = [
            Layer::random(INPUTS, first, 0.7, rng),
            Layer::random(first, second, 1.0, rng),
            Layer::random(second, OUTPUTS, 0.1, rng),
        ];
        Self { layers, leak }
    }

    pub(crate) fn zeroed(&self) -> Self {
        let mut zeroed = self.clone();
        zeroed.parts_mut().for_each(|part| part.fill(0.0));
        zeroed
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &[f32]> {
        let arrays = self.layers.iter().flat_map(|layer| [&layer.weights, &layer.bias]);
        arrays.map(|array| array.as_slice_memory_order().expect("arrays are whole"))
    }

    pub(crate) fn parts_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        let arrays = self.layers.iter_mut().flat_map(|layer| [&mut layer.weights, &mut layer.bias]);
        arrays.map(flat_mut)
    }

    pub(crate) fn forward(&self, scaled: Array2<f32>) -> ForwardPass {
        let first = self.layers[0].apply(&scaled).mapv_into(|sum| sum.max(self.leak * sum));
        let second = self.layers[1].apply(&first).mapv_into(|sum| sum.max(self.leak * sum));
        let outputs = self.layers[2].apply(&second);
        ForwardPass { inputs: [scaled, first, second], outputs }
    }

    /// Fills `gradient`, once the outputs of `pass` have been replaced by the loss's slopes.
    pub(crate) fn backward(&self, pass: ForwardPass, gradient: &mut Self) {
        let mut slopes = pass.outputs;
        for (depth, inputs) in pass.inputs.iter().enumerate().rev() {
            gradient.layers[depth].set_gradient(inputs.view(), &slopes);
            if depth > 0 {
                slopes = slopes.dot(&self.layers[depth].weights.t());
                slopes.zip_mut_with(inputs, |slope, &input| {
                    *slope *= if input > 0.0 { 1.0 } else { self.leak }
                });
            }
        }
    }
}

impl ForwardPass {
    pub(crate) fn output_row(&self, row: usize) -> &[f32] {
        self.outputs.row(row).to_slice().expect("arrays are stored by row")
    }

    pub(crate) fn output_rows(&mut self) -> impl Iterator<Item = &mut [f32]> {
        flat_mut(&mut self.outputs).chunks_mut(OUTPUTS)
    }
}

pub(crate) fn flat_mut(array: &mut Array2<f32>) -> &mut [f32] {
    array.as_slice_mut().expect("arrays are whole and stored by row")
}
