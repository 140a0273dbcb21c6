//! PLRsearch, the soak test: estimates the load whose long-run loss ratio equals a target.

use crate::{Error, Loads, Measurer, Trial};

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
    /// The interval's lower end. None if the critical load may be below the minimum load.
    pub lower: Option<f64>,
    /// The interval's upper end. None if the critical load may be above the maximum load.
    pub upper: Option<f64>,
    /// The estimate, at most the maximum load. None if even the minimum load loses too much.
    pub throughput: Option<f64>,
    /// Whether both ends exist, within 1% of each other.
    pub regular: bool,
    /// Whether the trials agree well enough for a repeat to land within 1%.
    pub stable: bool,
}

/// Runs trials for `settings.duration` seconds, each at the best estimate so far.
pub fn search(_measurer: &mut dyn Measurer, _loads: Loads, _settings: Settings) -> Result<Outcome, Error> {
    Err(Error::BadSettings("PLRsearch has no estimator yet".into()))
}
