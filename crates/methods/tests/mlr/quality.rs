//! Time, accuracy and the stability flag, on seeds that the choice of loads was not tuned on.

use penstock_methods::mlr::{Goal, search};

use crate::devices::{Device, Kind, LOADS};

const RUNS: u32 = 300;

#[derive(Debug, Default)]
struct Score {
    mean_seconds: f64,
    /// Root mean square error of the lower bounds, in percent, NDR and PDR together.
    error: f64,
    /// Searches with both goals within 1%.
    hits: u32,
    /// Searches with both goals stable.
    stable: u32,
    /// Results that missed by over 1% and were called stable.
    silent_misses: u32,
}

fn score(kind: Kind) -> Score {
    let mut score = Score::default();
    for seed in 1..=RUNS {
        let mut device = Device::new(kind, seed.into());
        let results = search(&mut device, LOADS, &[Goal::NDR, Goal::PDR], None).unwrap().results;
        let mut hit = true;
        for result in &results {
            assert!(result.regular, "{kind:?}, seed {seed}: {result:?}");
            let error = 100.0 * (result.lower.unwrap() / device.true_limit(result.loss_ratio) - 1.0);
            score.error += error * error / f64::from(2 * RUNS);
            score.silent_misses += u32::from(error.abs() > 1.0 && result.stable);
            hit &= error.abs() <= 1.0;
        }
        score.mean_seconds += device.seconds / f64::from(RUNS);
        score.hits += u32::from(hit);
        score.stable += u32::from(results.iter().all(|result| result.stable));
    }
    score.error = score.error.sqrt();
    println!("{kind:?}: {score:.2?}");
    score
}

#[test]
fn is_as_accurate_as_the_library_in_less_time() {
    let (mut ours, mut theirs) = (0.0, 0.0);
    // What MLRsearch 1.2.1 scores on the same devices and seeds: seconds, error and hits.
    for (kind, seconds, error, hits) in [
        (Kind::Hard, 35.0, 0.305, 300),
        (Kind::Spikes, 36.02, 0.305, 300),
        (Kind::Knee, 71.13, 0.291, 300),
        (Kind::Drift, 53.55, 0.731, 211),
        (Kind::Bimodal, 76.18, 3.452, 175),
        (Kind::Jitter, 68.6, 0.402, 297),
    ] {
        let score = score(kind);
        // The margins are the sampling noise of this many runs.
        assert!(score.error <= error * 1.1 && score.hits + 3 >= hits, "{kind:?}: {score:?}");
        assert!(score.mean_seconds < seconds, "{kind:?}: {score:?}");
        if !matches!(kind, Kind::Hard | Kind::Spikes) {
            ours += score.mean_seconds;
            theirs += seconds;
        }
    }
    assert!(ours <= 0.85 * theirs, "{ours} s against {theirs} s");
}

#[test]
fn a_miss_on_a_bimodal_device_is_never_called_stable() {
    let score = score(Kind::Bimodal);
    assert!(score.hits < RUNS, "no miss to judge");
    assert_eq!(score.silent_misses, 0);
}

#[test]
fn steady_devices_are_always_stable() {
    for kind in [Kind::Hard, Kind::Knee] {
        assert_eq!(score(kind).stable, RUNS, "{kind:?}");
    }
}
