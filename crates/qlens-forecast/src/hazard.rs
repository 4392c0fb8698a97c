//! The distribution of a wait, as the chance of starting in each span of time if still waiting.
//!
//! This form holds a spike at zero and a long tail at once, and learns from jobs that have not
//! started: they are known to have got through the early spans.

use std::array::from_fn;
use std::f32::consts::TAU;
use std::sync::LazyLock;

use ndarray::aview1;

/// A wait of no more than this is as good as none.
pub(crate) const PROMPT_S: f32 = 60.0;
const SPANS: usize = 32;
pub(crate) const HINTS: usize = 39;
/// Turns a week of the rhythms that starts may follow: weekly, daily and twice daily.
const RHYTHMS: [f32; 3] = [1.0, 7.0, 14.0];
const SHAPES: usize = 2 * HINTS + 2 * RHYTHMS.len();
/// Log-odds for each span, then how much of each shape to add to them.
pub(crate) const OUTPUTS: usize = SPANS + SHAPES;

/// The weight of the ranked probability score in the loss, beside the likelihood.
const RANKED_WEIGHT: f32 = 6.0;

type BySpan = [f32; SPANS];

/// The scale on which waits are compared: a minute matters as much early as an hour does late.
pub(crate) fn log_time(seconds: f32) -> f32 {
    (seconds / 60.0).ln_1p()
}

/// The edges of the spans on the scale of [`log_time`], out to about 8 weeks.
static EDGES: LazyLock<[f32; SPANS + 1]> = LazyLock::new(|| {
    from_fn(|edge| {
        log_time([0.0, 3.0, 12.0, 30.0].get(edge).copied().unwrap_or(60.0 * 1.5f32.powi(edge as i32 - 4)))
    })
});

/// The mean sine and cosine of each rhythm over each span.
static WAVES: LazyLock<[[BySpan; 2]; RHYTHMS.len()]> = LazyLock::new(|| {
    RHYTHMS.map(|turns| {
        let angles = EDGES.map(|edge| 60.0 * edge.exp_m1() / (7.0 * 86_400.0) * TAU * turns);
        [f32::sin, f32::cos].map(|wave| {
            from_fn(|span| {
                let half = (angles[span + 1] - angles[span]) / 2.0;
                wave(angles[span] + half) * half.sin() / half
            })
        })
    })
});

/// What is known of the wait that followed a forecast.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ObservedWait {
    pub(crate) seconds: f32,
    /// Otherwise it is only known to be longer.
    pub(crate) started: bool,
    /// For how long the job has been watched.
    pub(crate) watched_s: f32,
}

/// Times that the network can point at, which is far easier to learn than to spell a time out.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CandidateWaits {
    /// Guesses at the wait, in spans.
    hints: [f32; HINTS],
    /// The sine and cosine of each rhythm now.
    phases: [(f32, f32); RHYTHMS.len()],
}

impl CandidateWaits {
    /// `hints` are on the scale of [`log_time`]; `week` is the time of the week as an angle.
    pub(crate) fn new(hints: [f32; HINTS], week: f32) -> Self {
        Self { hints: hints.map(in_spans), phases: RHYTHMS.map(|turns| (turns * week).sin_cos()) }
    }

    /// A bump at each hint, a step up to it, and the waves of the clock.
    fn shapes(&self) -> [BySpan; SHAPES] {
        let mut shapes = [[0.0; SPANS]; SHAPES];
        let middles: BySpan = from_fn(|span| span as f32 + 0.5);
        let (pairs, _) = shapes.as_chunks_mut::<2>();
        for ([bump, step], hint) in pairs.iter_mut().zip(self.hints) {
            for span in 0..SPANS {
                let past = middles[span] - hint;
                bump[span] = (1.0 - past.abs() / 1.25).max(0.0);
                step[span] = (past / 3.0).clamp(-0.5, 0.5);
            }
        }
        for ((pair, (sin, cos)), [sines, cosines]) in pairs[HINTS..].iter_mut().zip(self.phases).zip(&*WAVES)
        {
            pair[0] = from_fn(|span| sin * cosines[span] + cos * sines[span]);
            pair[1] = from_fn(|span| cos * cosines[span] - sin * sines[span]);
        }
        shapes
    }
}

/// For each span, the chance of starting in it once it has been reached.
fn hazards(outputs: &[f32], shapes: &[BySpan; SHAPES]) -> BySpan {
    let mut odds: BySpan = from_fn(|span| outputs[span] - 1.5);
    for (shape, weight) in shapes.iter().zip(&outputs[SPANS..]) {
        odds.iter_mut().zip(shape).for_each(|(odds, value)| *odds += weight * value);
    }
    odds.map(|odds| 1.0 / (1.0 + (-odds.clamp(-20.0, 20.0)).exp()))
}

/// Replaces the network's outputs by the slope of the loss with respect to them.
pub(crate) fn into_gradient(outputs: &mut [f32], candidates: &CandidateWaits, seen: ObservedWait) {
    let shapes = candidates.shapes();
    let hazards = hazards(outputs, &shapes);
    let reached = in_spans(log_time(seen.seconds));
    let mut slopes: BySpan = from_fn(|span| hazards[span] * (reached - span as f32).clamp(0.0, 1.0));
    if seen.started && (reached as usize) < SPANS {
        slopes[reached as usize] = hazards[reached as usize] - 1.0;
    }
    // The likelihood alone is blind to distance. The ranked probability score is not, and it is
    // the pinball loss summed over all quantiles.
    let mut waiting = 1.0;
    let survival = hazards.map(|hazard| {
        waiting *= 1.0 - hazard;
        waiting
    });
    let mut pull = 0.0;
    let known = in_spans(log_time(seen.watched_s)) as usize;
    for span in (0..known).rev() {
        let truth = f32::from(span < reached as usize);
        pull += (survival[span] - truth) * survival[span] * (EDGES[span + 1] - EDGES[span]);
        slopes[span] -= RANKED_WEIGHT * pull * hazards[span];
    }
    outputs[..SPANS].copy_from_slice(&slopes);
    for (output, shape) in outputs[SPANS..].iter_mut().zip(&shapes) {
        *output = aview1(shape).dot(&aview1(&slopes));
    }
}

/// The seconds by which the job has started with each of these chances, by several networks' outputs.
pub(crate) fn quantiles(opinions: &[&[f32]], candidates: &CandidateWaits, levels: [f32; 3]) -> [f32; 3] {
    let shapes = candidates.shapes();
    let mut shares = [0.0; SPANS];
    for outputs in opinions {
        let mut waiting = 1.0 / opinions.len() as f32;
        for (share, hazard) in shares.iter_mut().zip(hazards(outputs, &shapes)) {
            *share += waiting * hazard;
            waiting *= 1.0 - hazard;
        }
    }
    levels.map(|level| {
        let mut started = 0.0;
        let within = shares.into_iter().enumerate().find_map(|(span, share)| {
            let short_by = level - started;
            started += share;
            (share >= short_by).then(|| EDGES[span] + (EDGES[span + 1] - EDGES[span]) * short_by / share)
        });
        60.0 * within.unwrap_or(EDGES[SPANS]).exp_m1()
    })
}

/// A [`log_time`] as a number of spans, with the fraction.
fn in_spans(time: f32) -> f32 {
    let edges = &*EDGES;
    let span = edges[1..SPANS].partition_point(|&edge| edge <= time);
    span as f32 + ((time - edges[span]) / (edges[span + 1] - edges[span])).min(1.0)
}
