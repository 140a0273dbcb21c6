//! Maximum Receive Rate: what is forwarded at the maximum load, whatever the loss.

use crate::{Error, Loads, Measurer, Trial};

/// How close the bounds must be to each other, and a repeat to the mean.
const TOLERANCE: f64 = 0.01;
/// Fewer trials than this agree by luck too often.
const LEAST_WITNESSES: u32 = 5;
const MOST_TRIALS: u32 = 10_000;

/// How many trials, and how long.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// Seconds of each trial.
    pub duration: f64,
    /// The number of trials.
    pub trials: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { duration: 1.0, trials: 10 }
    }
}

impl Settings {
    /// Refuses trials that cannot be run.
    pub fn check(&self) -> Result<(), Error> {
        let Self { duration, trials } = *self;
        let reason = if !(duration > 0.0 && duration.is_finite()) {
            format!("the trial duration must be finite and above zero, not {duration} s")
        } else if !(1..=MOST_TRIALS).contains(&trials) {
            format!("the number of trials must be from 1 to {MOST_TRIALS}, not {trials}")
        } else {
            return Ok(());
        };
        Err(Error::BadSettings(reason))
    }
}

/// The forwarding rate, in packets a second, and the trials behind it.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// Every trial, in order.
    pub trials: Vec<Trial>,
    /// The trials' mean loss ratio.
    pub loss_ratio: f64,
    /// The mean forwarding rate.
    pub throughput: f64,
    /// Its sample standard deviation, which one trial does not have.
    pub stdev: Option<f64>,
    /// The lower end of the mean's 95% confidence interval.
    pub lower: Option<f64>,
    /// The upper end. None if nothing was lost, since the device may then forward more.
    pub upper: Option<f64>,
    /// Whether both ends exist, within 1% of each other.
    pub regular: bool,
    /// Whether the trials agree well enough for a repeat to land within 1%.
    pub stable: bool,
}

/// Runs every trial at `loads.max`.
pub fn search(measurer: &mut dyn Measurer, loads: Loads, settings: Settings) -> Result<Outcome, Error> {
    loads.check()?;
    settings.check()?;
    let run = |_| Trial::run(measurer, loads.max, settings.duration);
    let trials = (0..settings.trials).map(run).collect::<Result<Vec<_>, _>>()?;

    // Shares of the load cannot overflow when squared.
    let count = f64::from(settings.trials);
    let loss_ratio = trials.iter().map(Trial::loss_ratio).sum::<f64>() / count;
    let squares: f64 = trials.iter().map(|trial| (trial.loss_ratio() - loss_ratio).powi(2)).sum();
    let throughput = loads.max * (1.0 - loss_ratio);
    let stdev = (settings.trials > 1).then(|| loads.max * (squares / (count - 1.0)).sqrt());

    let margin = stdev.map(|stdev| student_95(settings.trials - 1) * stdev / count.sqrt());
    let lower = margin.map(|margin| (throughput - margin).max(0.0));
    let upper = margin.filter(|_| loss_ratio > 0.0).map(|margin| (throughput + margin).min(loads.max));
    // Both tests are strict, so that a device which forwards nothing meets neither.
    let regular = lower.zip(upper).is_some_and(|(lower, upper)| upper - lower < TOLERANCE * upper);
    // A repeat's mean is as uncertain as this one, which doubles the variance between them.
    let stable = settings.trials >= LEAST_WITNESSES
        && margin.is_some_and(|margin| margin * 2f64.sqrt() < TOLERANCE * throughput);
    Ok(Outcome { trials, loss_ratio, throughput, stdev, lower, upper, regular, stable })
}

/// The two-sided 95% point of Student's t. The series in 1 / `freedom` is too coarse below 3.
fn student_95(freedom: u32) -> f64 {
    match freedom {
        1 => 12.706,
        2 => 4.303,
        _ => {
            [1.590, 2.556, 2.822, 2.372, 1.960].iter().fold(0.0, |sum, term| sum / f64::from(freedom) + term)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Counts;

    /// One trial for each of `losses`, out of a million packets.
    fn losing(losses: &[i64]) -> Outcome {
        let mut left = losses.iter();
        let mut device = |_, _| Ok(Counts { sent: 1_000_000, lost: *left.next().unwrap() });
        let settings = Settings { duration: 1.0, trials: losses.len() as u32 };
        search(&mut device, Loads { min: 1.0, max: 1e6 }, settings).unwrap()
    }

    #[test]
    fn the_bounds_are_the_confidence_interval_of_the_mean() {
        let found = losing(&[400_000, 500_000, 600_000]);
        let figures = [Some(found.throughput), found.stdev, found.lower, found.upper];
        assert_eq!(figures.map(|pps| (pps.unwrap() / 1e3).round()), [500.0, 100.0, 252.0, 748.0]);
        assert!(!found.regular && !found.stable);
        for (freedom, published) in [(3, 3.182), (9, 2.262), (59, 2.001)] {
            assert!((student_95(freedom) - published).abs() < 0.005, "{freedom}");
        }
    }

    #[test]
    fn verdicts_need_enough_trials_that_agree() {
        let verdicts = |losses: &[i64]| Some(losing(losses)).map(|found| (found.regular, found.stable));
        assert_eq!(verdicts(&[500_000, 501_000, 499_000, 500_000, 500_000]), Some((true, true)));
        assert_eq!(verdicts(&[500_000, 500_000, 550_000, 500_000, 500_000]), Some((false, false)));
        assert_eq!(verdicts(&[500_000; 2]), Some((true, false)));
        assert_eq!(verdicts(&[500_000]), Some((false, false)));
        assert_eq!(verdicts(&[1_000_000; 5]), Some((false, false)));
    }

    #[test]
    fn without_loss_there_is_no_upper_bound() {
        let found = losing(&[0; 10]);
        assert_eq!((found.throughput, found.lower, found.upper), (1e6, Some(1e6), None));
        assert!(!found.regular && found.stable);
    }

    #[test]
    fn a_surplus_never_raises_the_rate() {
        assert_eq!(losing(&[-250_000]).throughput, 750_000.0);
        assert_eq!(losing(&[i64::MIN]).throughput, 0.0);
    }
}
