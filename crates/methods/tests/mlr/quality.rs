//! Time, accuracy and the stability flag, on seeds that the choice of loads was not tuned on.

use std::ops::Range;

use penstock_methods::mlr::{Goal, expected_seconds, search};
use penstock_methods::statistics::Spread;

use crate::devices::{Device, Kind, LOADS};

const SEEDS: Range<u64> = 100_001..102_001;
const RUNS: usize = 2000;
const GOALS: [Goal; 2] = [Goal::NDR, Goal::PDR];

#[derive(Debug, Default)]
struct Score {
    /// The mean trial time, and its standard error.
    seconds: (f64, f64),
    /// For each goal, the root mean square error of the lower bound in percent, and its standard error.
    errors: [(f64, f64); 2],
    /// Searches with both goals within 1%.
    hits: usize,
    /// Searches with both goals stable.
    stable: usize,
    /// Results that missed by over 1% and were called stable.
    silent_misses: usize,
}

fn score(kind: Kind, seeds: Range<u64>) -> Score {
    let (mut score, mut seconds, mut squares) = (Score::default(), Vec::new(), [Vec::new(), Vec::new()]);
    for seed in seeds {
        let mut device = Device::new(kind, seed);
        let results = search(&mut device, LOADS, &GOALS, None).unwrap().results;
        let mut hit = true;
        for (result, squares) in results.iter().zip(&mut squares) {
            assert!(result.regular, "{kind:?}, seed {seed}: {result:?}");
            let error = 100.0 * (result.lower.unwrap() / device.true_limit(result.loss_ratio) - 1.0);
            squares.push(error * error);
            score.silent_misses += usize::from(error.abs() > 1.0 && result.stable);
            hit &= error.abs() <= 1.0;
        }
        seconds.push(device.seconds);
        score.hits += usize::from(hit);
        score.stable += usize::from(results.iter().all(|result| result.stable));
    }
    score.seconds = mean(&seconds);
    score.errors =
        squares.map(|squares| mean(&squares)).map(|(mean, error)| (mean.sqrt(), error / 2.0 / mean.sqrt()));
    println!("{kind:?}: {score:.3?}");
    score
}

fn mean(values: &[f64]) -> (f64, f64) {
    let spread = Spread::of(values).unwrap();
    (spread.mean, spread.stdev.unwrap() / (values.len() as f64).sqrt())
}

#[test]
fn is_as_accurate_as_the_library_in_less_time_and_knows_when_it_is_not() {
    let (mut ours, mut theirs) = (0.0, 0.0);
    // What MLRsearch 1.2.1 scores on the same devices and seeds: seconds, errors and hits.
    for (kind, seconds, errors, hits) in [
        (Kind::Hard, 35.01, [0.289, 0.289], 2000),
        (Kind::Spikes, 36.16, [0.289, 0.289], 2000),
        (Kind::Knee, 71.59, [0.340, 0.290], 2000),
        (Kind::Drift, 53.72, [0.887, 0.568], 1341),
        (Kind::Bimodal, 73.93, [3.751, 3.953], 1083),
        (Kind::Jitter, 68.45, [0.390, 0.387], 1980),
    ] {
        let score = score(kind, SEEDS);
        let is_as_good = |((ours, noise), theirs): (&(f64, f64), f64)| *ours <= theirs + noise;
        assert!(score.errors.iter().zip(errors).all(is_as_good), "{kind:?}: {score:?}");
        assert!(score.seconds.0 < seconds && score.hits + 5 >= hits, "{kind:?}: {score:?}");
        assert!((0.6..1.25).contains(&(score.seconds.0 / expected_seconds(&GOALS))), "{kind:?}: {score:?}");
        match kind {
            Kind::Hard | Kind::Knee => assert_eq!(score.stable, RUNS, "{kind:?}"),
            Kind::Bimodal => assert!(score.hits < RUNS && score.silent_misses == 0, "{score:?}"),
            _ => {}
        }
        if !matches!(kind, Kind::Hard | Kind::Spikes) {
            ours += score.seconds.0;
            theirs += seconds;
        }
    }
    assert!(ours <= 0.85 * theirs, "{ours} s against {theirs} s");
}

#[test]
#[ignore = "takes a minute"]
fn the_stability_flag_holds_over_many_more_seeds() {
    let seeds = || 200_001..210_001;
    assert_eq!(score(Kind::Hard, seeds()).stable, seeds().count());
    assert_eq!(score(Kind::Bimodal, seeds()).silent_misses, 0);
    for kind in [Kind::Knee, Kind::Jitter] {
        assert!(score(kind, seeds()).silent_misses < seeds().count() / 200, "{kind:?}");
    }
}
