//! The ways in which a device may lose packets, and how likely each makes the trials.
//!
//! Likelihoods keep their constant terms, since the models are weighed against each other.

use libm::lgamma;

use super::curve::{Curve, Shape};

/// A trial, in packets.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub offered: f64,
    pub lost: f64,
    ln_factorial: f64,
}

impl Sample {
    pub fn new(offered: f64, lost: f64) -> Self {
        Self { offered, lost, ln_factorial: lgamma(lost + 1.0) }
    }
}

/// Every model has two parameters: a capacity and a spread.
#[derive(Clone, Copy, Debug)]
pub enum Model {
    /// Packets are lost one by one: the count is Poisson.
    Single(Shape),
    /// Packets are lost in clumps: the count is negative binomial, its variance this many means.
    Clumps(f64),
    /// Trials differ as much as their mean: the count is geometric.
    Erratic(Shape),
    /// Each trial draws its capacity from the shape's bell, and loses what exceeds it.
    Wandering(Shape),
    /// A share of the trials wander, on the stretch bell. The others have a higher capacity.
    SlowMode,
    /// Above the capacity, some trials stall. A stall loses on average the excess load times the
    /// spread, which here is a fraction.
    Stalls,
}

/// The share of trials in the slow mode, as far as the likelihood goes.
const SLOW_SHARE: f64 = 0.3;
/// How often a trial in the fast mode loses too, given a load above the slow mode's capacity.
const FAST_LOSSY: f64 = 0.2;

/// All are equally likely before the first trial.
pub const MODELS: [Model; 10] = [
    Model::Single(Shape::Stretch),
    Model::Single(Shape::Erf),
    Model::Clumps(6.0),
    Model::Clumps(32.0),
    Model::Erratic(Shape::Stretch),
    Model::Erratic(Shape::Erf),
    Model::Wandering(Shape::Stretch),
    Model::Wandering(Shape::Erf),
    Model::SlowMode,
    Model::Stalls,
];

impl Model {
    fn shape(self) -> Shape {
        match self {
            Self::Single(shape) | Self::Erratic(shape) | Self::Wandering(shape) => shape,
            Self::Clumps(_) | Self::SlowMode | Self::Stalls => Shape::Stretch,
        }
    }

    pub fn ln_likelihood(self, samples: &[Sample], capacity: f64, spread: f64) -> f64 {
        let curve = Curve::new(self.shape(), capacity, spread);
        match self {
            Self::Single(_) => {
                sum(samples, &curve, |s, ln_mean, mean| s.lost * ln_mean - mean - s.ln_factorial)
            }
            Self::Clumps(size) => {
                let (ln_size, ln_rest) = (size.ln(), (size - 1.0).ln());
                sum(samples, &curve, |s, ln_mean, mean| {
                    let n = mean / (size - 1.0);
                    if s.lost == 0.0 {
                        return -n * ln_size;
                    }
                    // Γ(n) is written Γ(n + 1) / n, which survives a mean that underflows.
                    let ways = lgamma(s.lost + n) - lgamma(n + 1.0) + ln_mean - ln_rest - s.ln_factorial;
                    ways - n * ln_size + s.lost * (ln_rest - ln_size)
                })
            }
            Self::Erratic(_) => {
                sum(samples, &curve, |s, ln_mean, mean| s.lost * ln_mean - (s.lost + 1.0) * mean.ln_1p())
            }
            Self::Wandering(shape) => samples.iter().map(wandering(shape, capacity, spread)).sum(),
            Self::SlowMode => {
                let slow = wandering(Shape::Stretch, capacity, spread);
                let each = |s: &Sample| {
                    let excess = (s.offered - capacity).floor();
                    let fast = match s.lost {
                        0.0 if excess < 1.0 => 1.0,
                        0.0 => 1.0 - FAST_LOSSY,
                        lost if lost <= excess => FAST_LOSSY / excess,
                        _ => return SLOW_SHARE.ln() + slow(s),
                    };
                    (SLOW_SHARE * slow(s).exp() + (1.0 - SLOW_SHARE) * fast).ln()
                };
                samples.iter().map(each).sum()
            }
            Self::Stalls => {
                let mut ln = 0.0;
                for s in samples.iter().filter(|s| s.lost > 0.0) {
                    if s.offered <= capacity {
                        return f64::NEG_INFINITY;
                    }
                    let mean = spread * (s.offered - capacity);
                    ln -= (s.lost - 1.0) * mean.recip().ln_1p() + mean.ln_1p();
                }
                // The chance of a stall has a uniform prior, and integrates to a beta function.
                let (stalled, clean) = stalls(samples, capacity);
                ln + lgamma(stalled + 1.0) + lgamma(clean + 1.0) - lgamma(stalled + clean + 2.0)
            }
        }
    }

    /// The load whose mean loss ratio is `target`. Where it depends on the share of lossy trials,
    /// `draw`, between 0 and 1, picks a quantile of that share.
    pub fn critical(self, samples: &[Sample], (capacity, spread): (f64, f64), target: f64, draw: f64) -> f64 {
        let curve = Curve::new(self.shape(), capacity, spread);
        if !matches!(self, Self::SlowMode | Self::Stalls) {
            return curve.critical(target);
        }
        // The logarithm of the odds is nearly logistic.
        let (stalled, clean) = stalls(samples, capacity);
        let scale = ((1.0 / (stalled + 1.0) + 1.0 / (clean + 1.0)) / 3.0).sqrt();
        let chance = 1.0 / (1.0 + (clean + 1.0) / (stalled + 1.0) * (1.0 / draw - 1.0).powf(scale));
        if let Self::SlowMode = self {
            return curve.critical(target / chance.max(target.sqrt()));
        }
        let missing = target * capacity - chance;
        if missing <= 0.0 { capacity } else { capacity + missing / (chance * spread - target).max(0.0) }
    }
}

/// Adds up `ln_chance(sample, ln mean, mean)`. Sorted samples share the costly mean of their load.
fn sum(samples: &[Sample], curve: &Curve, ln_chance: impl Fn(&Sample, f64, f64) -> f64) -> f64 {
    let mut total = 0.0;
    for group in samples.chunk_by(|a, b| a.offered == b.offered) {
        let ln_mean = curve.ln_loss(group[0].offered);
        let mean = ln_mean.exp();
        total += group.iter().map(|s| ln_chance(s, ln_mean, mean)).sum::<f64>();
    }
    total
}

/// The logarithm of a trial's chance, if its capacity is drawn from the shape's bell.
fn wandering(shape: Shape, capacity: f64, spread: f64) -> impl Fn(&Sample) -> f64 {
    let ln_spread = spread.ln();
    move |s| match s.lost {
        0.0 => shape.ln_tail((s.offered - 0.5 - capacity) / spread),
        lost => shape.ln_bell((s.offered - lost - capacity) / spread) - ln_spread,
    }
}

/// How many trials above the capacity lost something, and how many did not.
fn stalls(samples: &[Sample], capacity: f64) -> (f64, f64) {
    let above = samples.iter().filter(|s| s.offered > capacity);
    let stalled = above.clone().filter(|s| s.lost > 0.0).count();
    (stalled as f64, (above.count() - stalled) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chances_of_all_counts_add_up_to_one() {
        for model in MODELS {
            let spread = if matches!(model, Model::Stalls) { 0.5 } else { 10.0 };
            let chance = |k| model.ln_likelihood(&[Sample::new(1005.0, f64::from(k))], 1e3, spread).exp();
            let total: f64 = (0..2000).map(chance).sum();
            assert!((total - 1.0).abs() < 1e-3, "{model:?}: {total}");
        }
    }
}
