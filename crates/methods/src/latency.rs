//! Latency at shares of a known throughput.

use crate::statistics::Spread;
use crate::{Error, Measurer, Trial, limits};

/// The load that stands for 0%, in packets a second: 9,000 each way, to have something to time.
pub const PROBE_LOAD: f64 = 18_000.0;

/// Where to measure, and for how long.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The loads, as percentages of the throughput.
    pub percents: Vec<f64>,
    /// Seconds of each trial.
    pub duration: f64,
    /// The number of trials at each load.
    pub trials: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { percents: vec![90.0, 50.0, 10.0, 0.0], duration: 5.0, trials: 1 }
    }
}

impl Settings {
    /// Refuses trials that cannot be run.
    pub fn check(&self) -> Result<(), Error> {
        limits::seconds("trial duration", self.duration)?;
        limits::count("trials", self.trials)?;
        limits::require(!self.percents.is_empty(), || "latency needs at least one percentage".into())?;
        limits::count("trials at all percentages together", self.expected_trials())?;
        self.percents.iter().try_for_each(|percent| {
            limits::require((0.0..=100.0).contains(percent), || {
                format!("a percentage of the throughput must be from 0 to 100, not {percent}")
            })
        })
    }

    /// The number of trials.
    pub fn expected_trials(&self) -> u32 {
        self.trials.saturating_mul(self.percents.len().try_into().unwrap_or(u32::MAX))
    }

    /// The trial time.
    pub fn expected_seconds(&self) -> f64 {
        f64::from(self.expected_trials()) * self.duration
    }
}

/// The latency at each load.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// One for each percentage, in the order given and run.
    pub points: Vec<Point>,
}

/// The latency at one load.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    /// The percentage asked for.
    pub percent: f64,
    /// The load offered, in packets a second.
    pub load: f64,
    /// Its trials, in order.
    pub trials: Vec<Trial>,
    /// The mean of their mean latencies. None if nothing came back in any.
    pub latency_ns: Option<f64>,
}

/// Measures at each percentage of `throughput`, but at no less than [`PROBE_LOAD`] if that is within it.
pub fn search(measurer: &mut dyn Measurer, throughput: f64, settings: Settings) -> Result<Outcome, Error> {
    settings.check()?;
    limits::require(throughput > 0.0 && throughput.is_finite(), || {
        format!("the throughput must be finite and above zero, not {throughput} packets a second")
    })?;
    let point = |&percent: &f64| {
        let load = (throughput * percent / 100.0).max(PROBE_LOAD).min(throughput);
        let (mut trials, mut means) = (Vec::new(), Vec::new());
        for _ in 0..settings.trials {
            let trial = Trial::run(measurer, load, settings.duration)?;
            means.extend(mean(&trial)?);
            trials.push(trial);
        }
        Ok(Point { percent, load, trials, latency_ns: Spread::of(&means).map(|spread| spread.mean) })
    };
    Ok(Outcome { points: settings.percents.iter().map(point).collect::<Result<_, _>>()? })
}

fn mean(Trial { counts, .. }: &Trial) -> Result<Option<f64>, Error> {
    match counts.latency_ns {
        _ if counts.received() == 0 => Ok(None),
        Some(mean) => Ok(Some(mean as f64)),
        None => Err(Error::Measurer("packets came back, but the measurer gave no `latency_ns`".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Counts;

    #[test]
    fn loads_lie_between_the_probe_and_the_throughput() {
        let mut device = |load: f64, _| Ok(Counts { sent: 9, lost: 0, latency_ns: Some(load as u64) });
        for (throughput, loads) in
            [(1e6, [9e5, 5e5, 1e5, 18e3]), (1e5, [9e4, 5e4, 18e3, 18e3]), (5e3, [5e3; 4])]
        {
            let points = search(&mut device, throughput, Settings::default()).unwrap().points;
            let found: Vec<_> = points.iter().map(|point| (point.load, point.latency_ns)).collect();
            assert_eq!(found, loads.map(|load| (load, Some(load))));
        }
    }

    #[test]
    fn a_trial_from_which_nothing_came_back_has_no_say() {
        let mut answers = [(0, Some(100)), (9, Some(0)), (8, Some(300))].into_iter();
        let mut device = |_, _| {
            let (lost, latency_ns) = answers.next().unwrap_or((9, None));
            Ok(Counts { sent: 9, lost, latency_ns })
        };
        let points = search(&mut device, 1e6, Settings { trials: 3, ..Settings::default() }).unwrap().points;
        assert_eq!((points[0].latency_ns, points[0].trials.len()), (Some(200.0), 3));
        assert_eq!(points[1].latency_ns, None);
    }

    #[test]
    fn a_measurer_without_latency_and_bad_settings_are_told_apart() {
        let run = |throughput, percents: &[f64], trials| {
            let settings = Settings { percents: percents.into(), duration: 1.0, trials };
            search(&mut |_, _| Ok(Counts::new(9, 0)), throughput, settings).unwrap_err()
        };
        assert!(matches!(run(1e6, &[100.0], 1), Error::Measurer(reason) if reason.contains("latency_ns")));
        for error in [
            run(0.0, &[50.0], 1),
            run(f64::NAN, &[50.0], 1),
            run(1e6, &[], 1),
            run(1e6, &[101.0], 1),
            run(1e6, &[f64::NAN], 1),
            run(1e6, &[50.0], u32::MAX),
            run(1e6, &[50.0; 200], 200),
        ] {
            assert!(matches!(error, Error::BadSettings(_)), "{error}");
        }
    }
}
