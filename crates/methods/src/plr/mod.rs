//! PLRsearch, the soak test: estimates the load whose long-run loss ratio equals a target.

mod curve;
mod model;
mod posterior;
mod quadrature;
mod soak;

use crate::{Error, Loads, Measurer, Outcome, Throughput, Trial, limits};
use soak::Soak;

/// The chance that the interval holds the critical load, if the device is like one of the models.
pub const CONFIDENCE: f64 = 0.95;
/// The relative width of a regular interval, and the movement allowed to a stable estimate.
const WIDTH: f64 = 0.01;
/// A search has a trial for each second, within these limits.
const TRIALS: (f64, f64) = (12.0, 120.0);
/// Above this many packets a trial, an `f64` no longer resolves one of them in the integration.
const MOST_PACKETS: f64 = 1e14;

/// What to look for, and for how long.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// The target loss ratio, above 0 and below 1.
    pub loss_ratio: f64,
    /// Seconds of all trials together.
    pub duration: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { loss_ratio: 1e-7, duration: 1800.0 }
    }
}

impl Settings {
    /// Refuses settings that no search could meet.
    pub fn check(&self) -> Result<(), Error> {
        limits::require(self.loss_ratio > 0.0 && self.loss_ratio < 1.0, || {
            format!("the loss ratio must be above 0 and below 1, not {}", self.loss_ratio)
        })?;
        limits::seconds("duration", self.duration)
    }

    /// The number of trials.
    pub fn expected_trials(&self) -> u32 {
        self.duration.clamp(TRIALS.0, TRIALS.1) as u32
    }

    /// The trial time.
    pub fn expected_seconds(&self) -> f64 {
        self.duration
    }
}

/// Runs equally long trials for `settings.duration` seconds, at and just above the estimate so far.
///
/// The result is the critical load, between the ends of its [`CONFIDENCE`] interval. All are within the loads.
pub fn search(measurer: &mut dyn Measurer, loads: Loads, settings: Settings) -> Result<Outcome, Error> {
    loads.check()?;
    settings.check()?;
    let duration = settings.duration / f64::from(settings.expected_trials());
    let (min, max) = (loads.min * duration, loads.max * duration);
    limits::require(min >= 1.0, || {
        "a trial would send nothing: raise the minimum load or the duration".into()
    })?;
    limits::require(max <= MOST_PACKETS, || {
        "a trial would send over 1e14 packets: lower the maximum load".into()
    })?;
    // The limits are returned as given, whatever the rounding.
    let rate = |packets: f64| match packets {
        _ if packets >= max => loads.max,
        _ if packets <= min => loads.min,
        _ => (packets / duration).clamp(loads.min, loads.max),
    };

    let mut soak = Soak::new(settings.loss_ratio, min, max);
    let mut trials = Vec::new();
    for _ in 0..settings.expected_trials() {
        let offered = soak.next_load();
        let trial = Trial::run(measurer, rate(offered), duration)?;
        soak.record(offered, lost(&trial));
        trials.push(trial);
    }

    let loss_ratio = settings.loss_ratio;
    if soak.maximum_passes() {
        let (lower, throughput) = (Some(loads.max), Some(loads.max));
        let result = Throughput { loss_ratio, lower, upper: None, throughput, regular: false, stable: true };
        return Ok(Outcome { trials, result });
    }
    let estimate = soak.conclusion();
    let lower = (estimate.lower >= min).then(|| rate(estimate.lower));
    let upper = (estimate.upper <= max).then(|| rate(estimate.upper));
    let throughput = (estimate.median >= min).then(|| rate(estimate.median));
    let near = |low: f64, high: f64| rate(low) >= (1.0 - WIDTH) * rate(high);
    let regular = lower.is_some() && upper.is_some() && near(estimate.lower, estimate.upper);
    let stable = lower.is_some()
        && near(estimate.lower, estimate.median)
        && near(estimate.median, estimate.upper)
        && soak.agrees_with(estimate, WIDTH);
    Ok(Outcome { trials, result: Throughput { loss_ratio, lower, upper, throughput, regular, stable } })
}

/// Unsent packets are losses, but for the last 10 µs. A surplus is no loss, and offsets none.
fn lost(trial: &Trial) -> f64 {
    let due = (trial.load * (trial.duration - 10e-6)).floor();
    let unsent = (due - trial.counts.sent as f64).max(0.0);
    // The models know only the load asked for, which a generator may overshoot.
    (trial.counts.lost.max(0) as f64 + unsent).min((trial.load * trial.duration).floor())
}
