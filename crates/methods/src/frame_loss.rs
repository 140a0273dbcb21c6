//! RFC 2544 frame loss: the loss at each load, from the maximum down.

use crate::{Error, Loads, Measurer, Trial, limits};

/// RFC 2544 allows no coarser step than a tenth.
const STEPS: (f64, f64) = (0.001, 0.1);

/// How long to try each load, and how far apart they lie.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// Seconds of each trial.
    pub duration: f64,
    /// The distance between loads, as a share of the maximum.
    pub step: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { duration: 60.0, step: 0.1 }
    }
}

impl Settings {
    /// Refuses trials that cannot be run, and steps that RFC 2544 forbids.
    pub fn check(&self) -> Result<(), Error> {
        limits::seconds("trial duration", self.duration)?;
        limits::require((STEPS.0..=STEPS.1).contains(&self.step), || {
            format!("the step must be from {} to {} of the maximum load, not {}", STEPS.0, STEPS.1, self.step)
        })
    }

    /// The trials for a device that forwards half the maximum load.
    pub fn expected_trials(&self) -> u32 {
        ((0.5 / self.step).ceil() + 2.0) as u32
    }

    /// The trial time for such a device.
    pub fn expected_seconds(&self) -> f64 {
        f64::from(self.expected_trials()) * self.duration
    }
}

/// The curve of loss against load.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// Every trial in order, after its load's share of the maximum.
    pub points: Vec<(f64, Trial)>,
    /// Whether the last two trials lost nothing. If not, the loads ran out first.
    pub complete: bool,
}

/// Steps down from `loads.max` until two trials in a row are clean, but not below `loads.min`.
pub fn search(measurer: &mut dyn Measurer, loads: Loads, settings: Settings) -> Result<Outcome, Error> {
    loads.check()?;
    settings.check()?;
    // Rounded, so that seven steps of 0.1 leave 0.3 and not a hair less.
    let shares = (0..).map(|steps| ((1.0 - f64::from(steps) * settings.step) * 1e9).round() / 1e9);
    let (mut points, mut clean) = (Vec::new(), 0);
    for share in shares.take_while(|share| share * loads.max >= loads.min) {
        let trial = Trial::run(measurer, share * loads.max, settings.duration)?;
        points.push((share, trial));
        clean = if trial.loss_ratio() == 0.0 { clean + 1 } else { 0 };
        if clean == 2 {
            break;
        }
    }
    Ok(Outcome { points, complete: clean == 2 })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Counts;

    /// The shares tried on a device that loses a packet at the loads that `loses` picks.
    fn shares(min: f64, step: f64, loses: fn(f64) -> bool) -> (Vec<f64>, bool) {
        let mut device = |load: f64, _| Ok(Counts::new(load as u64, loses(load).into()));
        let found = search(&mut device, Loads { min, max: 1e6 }, Settings { duration: 1.0, step }).unwrap();
        assert!(found.points.iter().all(|(share, trial)| trial.load == share * 1e6));
        (found.points.iter().map(|&(share, _)| share).collect(), found.complete)
    }

    #[test]
    fn only_two_clean_trials_in_a_row_end_the_descent() {
        assert_eq!(shares(1.0, 0.05, |_| false), (vec![1.0, 0.95], true));
        assert_eq!(shares(1.0, 0.1, |load| load == 1e6 || load == 8e5).0, [1.0, 0.9, 0.8, 0.7, 0.6]);
        assert_eq!(shares(1.0, 0.1, |load| load > 5e5).0.len() as u32, Settings::default().expected_trials());
    }

    #[test]
    fn the_descent_stops_at_the_minimum_and_above_zero() {
        for (min, last) in [(5e-324, 0.1), (3e5, 0.3), (1e6, 1.0)] {
            let (shares, complete) = shares(min, 0.1, |_| true);
            assert_eq!((shares.last(), complete), (Some(&last), false));
        }
    }

    #[test]
    fn steps_too_coarse_or_too_many_are_refused() {
        for step in [0.11, 1e-9, 0.0, -0.1, f64::NAN] {
            assert!(Settings { step, ..Settings::default() }.check().is_err(), "{step}");
        }
    }
}
