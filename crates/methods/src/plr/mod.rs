//! PLRsearch, the soak test: estimates the load whose long-run loss ratio equals a target.

mod curve;
mod model;
mod posterior;
mod quadrature;
mod soak;

use crate::{Error, Loads, Measurer, Trial};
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

/// The critical load, in packets a second, and the trials behind it.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// Every trial, in order.
    pub trials: Vec<Trial>,
    /// The target loss ratio.
    pub loss_ratio: f64,
    /// The lower end of the [`CONFIDENCE`] interval, at most the maximum load.
    /// None if the critical load may be below the minimum load.
    pub lower: Option<f64>,
    /// The upper end, at least the minimum load. None if the critical load may be above the maximum load.
    pub upper: Option<f64>,
    /// The estimate, at most the maximum load. None if even the minimum load loses too much.
    pub throughput: Option<f64>,
    /// Whether both ends exist, within 1% of each other.
    pub regular: bool,
    /// Whether the trials agree well enough for a repeat to land within 1%.
    pub stable: bool,
}

/// Runs equally long trials for `settings.duration` seconds, at and just above the estimate so far.
pub fn search(measurer: &mut dyn Measurer, loads: Loads, settings: Settings) -> Result<Outcome, Error> {
    let count = settings.duration.clamp(TRIALS.0, TRIALS.1).floor();
    let duration = settings.duration / count;
    loads.check()?;
    check(loads, settings, duration).map_err(|reason| Error::BadSettings(reason.into()))?;
    let (min, max) = (loads.min * duration, loads.max * duration);
    // The limits are returned as given, whatever the rounding.
    let rate = |packets: f64| match packets {
        _ if packets >= max => loads.max,
        _ if packets <= min => loads.min,
        _ => (packets / duration).clamp(loads.min, loads.max),
    };

    let mut soak = Soak::new(settings.loss_ratio, min, max);
    let mut trials = Vec::new();
    for _ in 0..count as usize {
        let offered = soak.next_load();
        let trial = Trial::run(measurer, rate(offered), duration)?;
        soak.record(offered, lost(&trial));
        trials.push(trial);
    }

    let loss_ratio = settings.loss_ratio;
    if soak.maximum_passes() {
        let (lower, throughput) = (Some(loads.max), Some(loads.max));
        return Ok(Outcome {
            trials,
            loss_ratio,
            lower,
            upper: None,
            throughput,
            regular: false,
            stable: true,
        });
    }
    let estimate = soak.estimate(posterior::FINE);
    let lower = (estimate.lower >= min).then(|| rate(estimate.lower));
    let upper = (estimate.upper <= max).then(|| rate(estimate.upper));
    let throughput = (estimate.median >= min).then(|| rate(estimate.median));
    let near = |low: f64, high: f64| rate(low) >= (1.0 - WIDTH) * rate(high);
    let regular = lower.is_some() && upper.is_some() && near(estimate.lower, estimate.upper);
    let stable = lower.is_some()
        && near(estimate.lower, estimate.median)
        && near(estimate.median, estimate.upper)
        && soak.agrees_with(estimate, WIDTH);
    Ok(Outcome { trials, loss_ratio, lower, upper, throughput, regular, stable })
}

/// Each test is one that a NaN fails.
fn check(loads: Loads, settings: Settings, trial_duration: f64) -> Result<(), &'static str> {
    let rules = [
        (
            settings.loss_ratio > 0.0 && settings.loss_ratio < 1.0,
            "the loss ratio must be above 0 and below 1",
        ),
        (settings.duration > 0.0 && settings.duration.is_finite(), "the duration must be finite and above 0"),
        (
            loads.min * trial_duration >= 1.0,
            "a trial would send nothing: raise the minimum load or the duration",
        ),
        (
            loads.max * trial_duration <= MOST_PACKETS,
            "a trial would send over 1e14 packets: lower the maximum load",
        ),
    ];
    rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |&(_, reason)| Err(reason))
}

/// Unsent packets are losses, but for the last 10 µs. A surplus is no loss, and offsets none.
fn lost(trial: &Trial) -> f64 {
    let due = (trial.load * (trial.duration - 10e-6)).floor();
    let unsent = (due - trial.counts.sent as f64).max(0.0);
    // The models know only the load asked for, which a generator may overshoot.
    (trial.counts.lost.max(0) as f64 + unsent).min((trial.load * trial.duration).floor())
}
