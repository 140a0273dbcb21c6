//! RFC 2544 throughput: the highest load that passes, found by bisection.

use crate::{Error, Loads, Measurer, Trial, mrr};

/// How far a repeat may land from a stable result.
const TOLERANCE: f64 = 0.01;
/// A stable result rests on at least this many trials near or above it.
const LEAST_WITNESSES: usize = 3;
const LEAST_WIDTH: f64 = 1e-9;

/// What passes, and when to stop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// A trial that loses a greater share than this fails its load.
    pub loss_ratio: f64,
    /// Seconds of each trial.
    pub duration: f64,
    /// A load passes once this many trials in a row do.
    pub trials: u32,
    /// The search ends once (upper − lower) / upper is at most this.
    pub width: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { loss_ratio: 0.0, duration: 60.0, trials: 1, width: 0.005 }
    }
}

impl Settings {
    /// Refuses settings that no search could meet.
    pub fn check(&self) -> Result<(), Error> {
        let Self { loss_ratio, duration, trials, width } = *self;
        let reason = if !(0.0..1.0).contains(&loss_ratio) {
            format!("the loss ratio must be at least 0 and below 1, not {loss_ratio}")
        } else if !(LEAST_WIDTH..1.0).contains(&width) {
            format!("the width must be at least {LEAST_WIDTH} and below 1, not {width}")
        } else {
            return mrr::Settings { duration, trials }.check();
        };
        Err(Error::BadSettings(reason))
    }
}

/// The throughput, in packets a second, and the trials behind it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    /// Every trial, in order.
    pub trials: Vec<Trial>,
    /// The loss ratio allowed.
    pub loss_ratio: f64,
    /// The highest load that passed; none if the minimum load failed.
    pub lower: Option<f64>,
    /// The lowest load that failed; none if the maximum load passed.
    pub upper: Option<f64>,
    /// The least that a trial at `lower` forwarded.
    pub throughput: Option<f64>,
    /// Whether both bounds exist within the width.
    pub regular: bool,
    /// Whether the trials agree well enough for a repeat to land within 1%.
    pub stable: bool,
}

/// Tries the maximum load, then bisects. The minimum is tried only if nothing above it passes.
pub fn search(measurer: &mut dyn Measurer, loads: Loads, settings: Settings) -> Result<Outcome, Error> {
    loads.check()?;
    settings.check()?;
    let mut found = Outcome { loss_ratio: settings.loss_ratio, ..Outcome::default() };
    found.judge(measurer, loads.max, settings)?;
    while let Some(upper) = found.upper {
        let floor = found.lower.unwrap_or(loads.min);
        let middle = floor.midpoint(upper);
        let is_narrow = upper - floor <= settings.width * upper;
        if !is_narrow && floor < middle && middle < upper {
            found.judge(measurer, middle, settings)?;
        } else if found.lower.is_none() && floor < upper {
            found.judge(measurer, floor, settings)?;
        } else {
            found.regular = is_narrow && found.lower.is_some();
            break;
        }
    }
    found.stable = found.lower.is_some_and(|lower| found.trials_agree_on(lower));
    Ok(found)
}

impl Outcome {
    /// Makes `load` one bound or the other.
    fn judge(&mut self, measurer: &mut dyn Measurer, load: f64, settings: Settings) -> Result<(), Error> {
        let mut forwarded = load;
        for _ in 0..settings.trials {
            let trial = Trial::run(measurer, load, settings.duration)?;
            self.trials.push(trial);
            if trial.loss_ratio() > self.loss_ratio {
                self.upper = Some(load);
                return Ok(());
            }
            forwarded = forwarded.min(trial.forwarding_rate());
        }
        (self.lower, self.throughput) = (Some(load), Some(forwarded));
        Ok(())
    }

    /// Bisection never returns to a load, so its verdicts cannot contradict each other. But what a
    /// lossy trial forwarded tells where the limit lay at that moment, and those can be compared.
    fn trials_agree_on(&self, lower: f64) -> bool {
        let lossy = self.trials.iter().filter(|trial| trial.loss_ratio() > self.loss_ratio);
        let limits = lossy.map(|trial| trial.forwarding_rate() / (1.0 - self.loss_ratio));
        let (least, most) = limits
            .chain(self.upper)
            .fold((lower, lower), |(least, most), pps| (least.min(pps), most.max(pps)));
        let witnesses = self.trials.iter().filter(|trial| trial.load >= lower * (1.0 - TOLERANCE));
        most - least <= TOLERANCE * most && witnesses.count() >= LEAST_WITNESSES
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Counts;

    const LOADS: Loads = Loads { min: 9001.0, max: 18.75e6 };

    /// Searches a device that forwards up to a fresh `capacity` in each trial.
    fn over(loads: Loads, settings: Settings, mut capacity: impl FnMut() -> f64) -> Outcome {
        let mut device = |load: f64, duration: f64| {
            let sent = (load * duration) as u64;
            Ok(Counts { sent, lost: sent.saturating_sub((capacity() * duration) as u64) as i64 })
        };
        let found = search(&mut device, loads, settings).unwrap();
        assert!(found.trials.iter().all(|trial| (loads.min..=loads.max).contains(&trial.load)));
        found
    }

    #[test]
    fn a_hard_limit_is_bracketed_and_stable() {
        for capacity in (1..=187).map(|step| f64::from(step) * 1e5) {
            for loss_ratio in [0.0, 0.002] {
                let found = over(LOADS, Settings { loss_ratio, ..Settings::default() }, || capacity);
                let (lower, upper) = (found.lower.unwrap(), found.upper.unwrap());
                assert!((lower..upper).contains(&(capacity / (1.0 - loss_ratio))), "{found:?}");
                assert!(upper - lower <= 0.005 * upper && found.regular && found.stable, "{found:?}");
                assert!((found.throughput.unwrap() - lower.min(capacity)).abs() < 1.0, "{found:?}");
            }
        }
    }

    #[test]
    fn a_limit_out_of_range_leaves_a_bound_missing() {
        for loads in [LOADS, Loads { min: 1e6, max: 1e6 }, Loads { min: 5e-324, max: f64::MAX }] {
            let dead = over(loads, Settings::default(), || 0.0);
            assert_eq!((dead.lower, dead.upper, dead.throughput), (None, Some(loads.min), None));
            assert!(!dead.regular && !dead.stable);
        }
        for (trials, stable) in [(1, false), (3, true)] {
            let fast = over(LOADS, Settings { trials, ..Settings::default() }, || 3e7);
            assert_eq!((fast.lower, fast.upper, fast.trials.len()), (Some(LOADS.max), None, trials as usize));
            assert_eq!((fast.regular, fast.stable), (false, stable));
        }
    }

    #[test]
    fn one_bad_trial_fails_a_load() {
        let mut capacities = [3e7, 1e7].into_iter();
        let found =
            over(LOADS, Settings { trials: 3, ..Settings::default() }, || capacities.next().unwrap_or(3e7));
        assert_eq!((found.upper, found.regular, found.stable), (Some(LOADS.max), true, false));
        assert!(found.trials[2].load < LOADS.max);
    }

    #[test]
    fn a_device_with_two_speeds_is_seldom_called_stable() {
        let is_stable = |&seed: &u64| {
            let mut random = fastrand::Rng::with_seed(seed);
            let fast = 9e6 + 2e6 * random.f64();
            over(LOADS, Settings::default(), || if random.f64() < 0.4 { 0.9 * fast } else { fast }).stable
        };
        let stable = (0..1000).filter(is_stable).count();
        assert!(stable < 70, "{stable} of 1000");
    }
}
