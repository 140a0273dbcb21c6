//! How often the interval holds the true critical load.

use std::ops::Range;

use penstock_methods::plr::{Settings, search};

use crate::LOADS;
use crate::devices::{Device, Kind};

/// Counts of searches, and medians relative to the true load.
#[derive(Debug, Default)]
struct Tally {
    held: usize,
    stable: usize,
    /// Called stable, and more than 1% off.
    misled: usize,
    width: f64,
    error: f64,
}

fn tally(kind: Kind, seeds: Range<u64>, settings: Settings) -> Tally {
    let (mut tally, mut widths, mut errors) = (Tally::default(), Vec::new(), Vec::new());
    for seed in seeds {
        let mut device = Device::new(kind, seed);
        let outcome = search(&mut device, LOADS, settings).unwrap();
        let truth = device.critical(settings.loss_ratio, outcome.trials[0].duration);
        let (lower, upper) = (outcome.result.lower.unwrap_or(0.0), outcome.result.upper.unwrap_or(LOADS.max));
        let error = (outcome.result.throughput.unwrap_or(0.0) / truth - 1.0).abs();
        tally.held += usize::from((lower..=upper).contains(&truth));
        tally.stable += usize::from(outcome.result.stable);
        tally.misled += usize::from(outcome.result.stable && error > 0.01);
        widths.push((upper - lower) / truth);
        errors.push(error);
    }
    let median = |mut values: Vec<f64>| {
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    Tally { width: median(widths), error: median(errors), ..tally }
}

/// A third of the default trials, with as many losses allowed in each, so that the tests are quick.
const QUICK: Settings = Settings { loss_ratio: 1.5e-6, duration: 40.0 };

/// An honest 95% interval holds in fewer than 34 of 40 searches about one time in 300.
fn assert_honest(kinds: [Kind; 2], most_width: f64) {
    let tallies = kinds.map(|kind| tally(kind, 0..20, QUICK));
    assert!(tallies.iter().map(|tally| tally.held).sum::<usize>() >= 34, "{tallies:?}");
    // Coverage would be cheap with a wide interval.
    assert!(tallies.iter().all(|tally| tally.width < most_width && tally.misled == 0), "{tallies:?}");
}

#[test]
fn the_interval_holds_on_the_curves_of_the_draft() {
    assert_honest([Kind::Knee, Kind::Erf], 0.002);
}

#[test]
fn the_interval_holds_on_noisy_devices() {
    assert_honest([Kind::Erratic, Kind::Jitter], 0.25);
}

#[test]
fn the_interval_holds_on_hard_limits() {
    assert_honest([Kind::Hard, Kind::Bimodal], 1e-4);
}

#[test]
fn the_interval_holds_on_devices_that_fit_no_model() {
    assert_honest([Kind::Cubic, Kind::Clumps], 0.1);
}

#[test]
fn rare_stalls_widen_the_interval_and_are_not_called_stable() {
    let tally = tally(Kind::Spikes(300.0), 0..10, Settings::default());
    assert!(tally.held >= 8 && tally.stable == 0, "{tally:?}");
}

#[test]
fn the_interval_follows_a_drifting_device() {
    let tally = tally(Kind::Drift, 0..16, Settings::default());
    assert!(tally.held >= 12 && tally.width < 0.02 && tally.misled == 0, "{tally:?}");
}

/// Prints the table of docs/plrsearch.md, from seeds that no other test uses.
#[test]
#[ignore = "takes minutes"]
fn survey() {
    use Kind::*;
    let (often, seldom) = (Spikes(20.0), Spikes(300.0));
    for kind in [Knee, Erf, Erratic, Jitter, Hard, Bimodal, Clumps, Cubic, often, seldom, Drift] {
        let Tally { held, stable, misled, width, error } = tally(kind, 1000..1050, Settings::default());
        println!(
            "| {kind:?} | {held} | {:.4}% | {:.4}% | {stable} | {misled} |",
            100.0 * width,
            100.0 * error
        );
    }
}
