//! AdamW: turns a network's gradients into steps.

use crate::network::Network;

const LEARNING_RATE: f32 = 0.003;
/// The bias of the outputs is how far each guess is trusted on the whole, which is the first thing to learn.
const OUTPUT_BIAS_RATE: f32 = 3.0;

pub(crate) struct Optimizer {
    pub(crate) network: Network,
    pub(crate) gradient: Network,
    /// Moving averages of the gradient and of its square.
    momentum: Network,
    energy: Network,
    steps: i32,
}

impl Optimizer {
    pub(crate) fn new(network: Network) -> Self {
        Self {
            gradient: network.zeroed(),
            momentum: network.zeroed(),
            energy: network.zeroed(),
            network,
            steps: 0,
        }
    }

    /// Steps down the gradient, then moves `averaged` this `share` of the way to the new weights.
    /// `decay` pulls the weights towards zero. If it spares the outputs' bias, a strong one leaves one mix of guesses.
    pub(crate) fn descend(&mut self, averaged: &mut Network, share: f32, decay: f32, spares_bias: bool) {
        self.steps += 1;
        let rate = LEARNING_RATE * (1.0 - 0.995f32.powi(self.steps)).sqrt();
        let output_bias = self.network.parts().count() - 1;
        let share = (5.0 / self.steps as f32).clamp(share, 1.0);
        let weights = self.network.parts_mut().zip(averaged.parts_mut());
        let moments = self.momentum.parts_mut().zip(self.energy.parts_mut());
        for (part, (((weights, averaged), (momentum, energy)), gradient)) in
            weights.zip(moments).zip(self.gradient.parts()).enumerate()
        {
            let (rate, kept) = if spares_bias && part == output_bias {
                (rate * OUTPUT_BIAS_RATE, 1.0)
            } else {
                (rate, 1.0 - LEARNING_RATE * decay)
            };
            let state = weights.iter_mut().zip(averaged).zip(momentum.iter_mut().zip(energy));
            for (((weight, averaged), (momentum, energy)), slope) in state.zip(gradient) {
                // The tiny terms keep idle weights from decaying into subnormal numbers, which are slow.
                *momentum += 0.1 * (slope + 1e-15 - *momentum);
                *energy += 0.005 * (slope * slope + 1e-6 - *energy);
                *weight = *weight * kept - rate * *momentum / energy.sqrt();
                *averaged += share * (*weight - *averaged);
            }
        }
    }
}
