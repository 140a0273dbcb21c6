//! What the trials say of the critical load, averaged over all models. Loads are packets a trial.

use super::CONFIDENCE;
use super::model::{MODELS, Model, Sample};
use super::quadrature::{Node, integrate, ln_total};

/// Points with less of the posterior than e to this power are not worth solving for their load.
const LN_NEGLIGIBLE: f64 = -11.0;
/// The interval is widened by this share of the load, as no generator holds a load more exactly.
const RESOLUTION: f64 = 1e-6;
/// The most that a cell of the grid may hold, to choose the next load.
pub const COARSE: f64 = 0.22;
/// The same for a result.
pub const FINE: f64 = 0.08;

/// The median of the critical load, and its equal-tailed interval.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub lower: f64,
    pub median: f64,
    pub upper: f64,
}

/// Estimates the load that loses `target`. The priors take their scale from `max`.
pub fn estimate(samples: &[Sample], target: f64, max: f64, share: f64) -> Estimate {
    let mut samples = samples.to_vec();
    samples.sort_by(|a, b| a.offered.total_cmp(&b.offered));
    let mut points = Vec::new();
    for model in MODELS {
        for slice in grid(model, &samples, target, max, share) {
            // A slice's own mass has the width of its cell in it, and its points' masses do not.
            let (spread, ln_width) = (slice.at.exp(), slice.ln_mass - ln_total(&slice.value));
            let place =
                |Node { at, ln_mass, .. }| Node { at, ln_mass: ln_mass + ln_width, value: (model, spread) };
            points.extend(slice.value.into_iter().map(place).filter(|point| point.ln_mass.is_finite()));
        }
    }
    let ln_all = ln_total(&points);
    let mut loads: Vec<(f64, f64)> = points
        .iter()
        .filter(|point| point.ln_mass - ln_all > LN_NEGLIGIBLE)
        .zip(1..)
        .map(|(&Node { at, ln_mass, value: (model, spread) }, i)| {
            // Multiples of an irrational number cover a third dimension evenly, without a third grid.
            let draw = (f64::from(i) * std::f64::consts::SQRT_2).fract();
            (model.critical(&samples, (at.exp(), spread), target, draw), (ln_mass - ln_all).exp())
        })
        .collect();
    loads.sort_by(|a, b| a.0.total_cmp(&b.0));
    let tail = (1.0 - CONFIDENCE) / 2.0;
    let [lower, median, upper] = [tail, 0.5, 1.0 - tail].map(|share| quantile(&loads, share));
    // Counts are whole packets, so no trial tells apart loads that differ by less than one. Nor is
    // any spread below one packet, and even that has a tail which a hard limit lacks.
    let least_tail = (-(target * upper.max(1.0)).ln()).max(0.0);
    Estimate {
        lower: lower * (1.0 - RESOLUTION) - 1.0,
        median,
        upper: upper * (1.0 + RESOLUTION) + 1.0 + least_tail,
    }
}

/// One model's posterior: over the logarithm of the spread, and within that, of the capacity.
fn grid(model: Model, samples: &[Sample], target: f64, max: f64, share: f64) -> Vec<Node<Vec<Node<()>>>> {
    let stalls = matches!(model, Model::Stalls);
    let spreads = if stalls { (target.ln(), 0.0) } else { (0.0, max.max(2.0).ln()) };
    let capacities = (-1.0, max.max(2.0).ln() + 7.0);
    // The capacity is seldom many spreads from where losses begin.
    let forwarded = samples.iter().filter(|s| s.lost > 0.0).map(|s| (s.offered - s.lost, s.lost));
    let (anchor, lost) = forwarded.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((max, 1.0));
    let hints = (1..4).map(|i| spreads.0 + (spreads.1 - spreads.0) * f64::from(i) / 4.0);
    integrate(spreads, hints, share, |ln_spread| {
        let spread = ln_spread.exp();
        let scale = if stalls { lost / spread } else { spread };
        let hints = [-32.0, -4.0, 0.0, 4.0, 12.0, 40.0].map(|z| (anchor + z * scale).ln());
        let slice = integrate(capacities, hints, share, |ln_capacity| {
            let capacity = ln_capacity.exp();
            // The draft's priors: a Lomax capacity, and a spread uniform in its logarithm.
            let odds = 2.0 * capacity / max;
            let prior = odds / (1.0 + odds).powi(2) / (spreads.1 - spreads.0);
            (prior.ln() + model.ln_likelihood(samples, capacity, spread), ())
        });
        (ln_total(&slice), slice)
    })
}

/// The load with `share` of the weight below it. With no weight at all, nothing is known to pass.
fn quantile(loads: &[(f64, f64)], share: f64) -> f64 {
    let mut left = share * loads.iter().map(|(_, weight)| weight).sum::<f64>();
    let reached = loads.iter().find(|(_, weight)| {
        left -= weight;
        left <= 0.0
    });
    reached.map_or(0.0, |&(load, _)| load)
}
