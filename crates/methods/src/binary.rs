//! RFC 2544 throughput: the highest load that passes, found by bisection.

use crate::{Error, Loads, Measurer, Outcome, Throughput, Trial, limits};

/// How far a repeat may land from a stable result.
const TOLERANCE: f64 = 0.01;
/// A stable result rests on at least this many trials near or above it.
const LEAST_WITNESSES: usize = 3;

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
        limits::ratio("loss ratio", self.loss_ratio)?;
        limits::width(self.width)?;
        limits::seconds("trial duration", self.duration)?;
        limits::count("trials", self.trials)
    }

    /// The trials for a device that forwards half the maximum load. Half of the loads fail at once.
    pub fn expected_trials(&self) -> u32 {
        let loads = (2.0 / self.width).log2().ceil();
        (1.0 + loads * f64::from(self.trials).midpoint(1.0)) as u32
    }

    /// The trial time for such a device.
    pub fn expected_seconds(&self) -> f64 {
        f64::from(self.expected_trials()) * self.duration
    }
}

/// Tries the maximum load, then bisects. The minimum is tried only if nothing above it passes.
///
/// The bounds are the highest load that passed and the lowest that failed. The throughput is the
/// least that a trial at the lower one forwarded.
pub fn search(measurer: &mut dyn Measurer, loads: Loads, settings: Settings) -> Result<Outcome, Error> {
    loads.check()?;
    settings.check()?;
    let result = Throughput { loss_ratio: settings.loss_ratio, ..Throughput::default() };
    let mut found = Outcome { trials: Vec::new(), result };
    found.judge(measurer, loads.max, settings)?;
    while let Some(upper) = found.result.upper {
        let floor = found.result.lower.unwrap_or(loads.min);
        let middle = floor.midpoint(upper);
        let is_narrow = upper - floor <= settings.width * upper;
        if !is_narrow && floor < middle && middle < upper {
            found.judge(measurer, middle, settings)?;
        } else if found.result.lower.is_none() && floor < upper {
            found.judge(measurer, floor, settings)?;
        } else {
            found.result.regular = is_narrow && found.result.lower.is_some();
            break;
        }
    }
    found.result.stable = found.result.lower.is_some_and(|lower| found.trials_agree_on(lower));
    Ok(found)
}

impl Outcome {
    /// Makes `load` one bound or the other.
    fn judge(&mut self, measurer: &mut dyn Measurer, load: f64, settings: Settings) -> Result<(), Error> {
        let mut forwarded = load;
        for _ in 0..settings.trials {
            let trial = Trial::run(measurer, load, settings.duration)?;
            self.trials.push(trial);
            if trial.loss_ratio() > self.result.loss_ratio {
                self.result.upper = Some(load);
                return Ok(());
            }
            forwarded = forwarded.min(trial.forwarding_rate());
        }
        (self.result.lower, self.result.throughput) = (Some(load), Some(forwarded));
        Ok(())
    }

    /// Bisection never returns to a load, so its verdicts cannot contradict each other. But what a
    /// lossy trial forwarded tells where the limit lay at that moment, and those can be compared.
    fn trials_agree_on(&self, lower: f64) -> bool {
        let lossy = self.trials.iter().filter(|trial| trial.loss_ratio() > self.result.loss_ratio);
        let limits = lossy.map(|trial| trial.forwarding_rate() / (1.0 - self.result.loss_ratio));
        let (least, most) = limits
            .chain(self.result.upper)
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
            Ok(Counts::new(sent, sent.saturating_sub((capacity() * duration) as u64) as i64))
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
                let (lower, upper) = (found.result.lower.unwrap(), found.result.upper.unwrap());
                assert!((lower..upper).contains(&(capacity / (1.0 - loss_ratio))), "{found:?}");
                assert!(
                    upper - lower <= 0.005 * upper && found.result.regular && found.result.stable,
                    "{found:?}"
                );
                assert!((found.result.throughput.unwrap() - lower.min(capacity)).abs() < 1.0, "{found:?}");
            }
        }
    }

    #[test]
    fn a_limit_out_of_range_leaves_a_bound_missing() {
        for loads in [LOADS, Loads { min: 1e6, max: 1e6 }, Loads { min: 5e-324, max: f64::MAX }] {
            let dead = over(loads, Settings::default(), || 0.0);
            assert_eq!(
                (dead.result.lower, dead.result.upper, dead.result.throughput),
                (None, Some(loads.min), None)
            );
            assert!(!dead.result.regular && !dead.result.stable);
        }
        for (trials, stable) in [(1, false), (3, true)] {
            let fast = over(LOADS, Settings { trials, ..Settings::default() }, || 3e7);
            assert_eq!(
                (fast.result.lower, fast.result.upper, fast.trials.len()),
                (Some(LOADS.max), None, trials as usize)
            );
            assert_eq!((fast.result.regular, fast.result.stable), (false, stable));
        }
    }

    #[test]
    fn one_bad_trial_fails_a_load() {
        let mut capacities = [3e7, 1e7].into_iter();
        let found =
            over(LOADS, Settings { trials: 3, ..Settings::default() }, || capacities.next().unwrap_or(3e7));
        assert_eq!(
            (found.result.upper, found.result.regular, found.result.stable),
            (Some(LOADS.max), true, false)
        );
        assert!(found.trials[2].load < LOADS.max);
    }

    #[test]
    fn a_device_with_two_speeds_is_seldom_called_stable() {
        let is_stable = |&seed: &u64| {
            let mut random = fastrand::Rng::with_seed(seed);
            let fast = 9e6 + 2e6 * random.f64();
            over(LOADS, Settings::default(), || if random.f64() < 0.4 { 0.9 * fast } else { fast })
                .result
                .stable
        };
        let stable = (0..1000).filter(is_stable).count();
        assert!(stable < 70, "{stable} of 1000");
    }
}
