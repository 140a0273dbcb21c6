//! PLRsearch against simulated devices.

mod coverage;
mod devices;

use devices::{Device, Kind};
use penstock_methods::plr::{Settings, search};
use penstock_methods::{Counts, Error, Loads, Throughput};

const LOADS: Loads = Loads { min: 9001.0, max: 18_750_000.0 };
const SHORT: Settings = Settings { loss_ratio: 1e-6, duration: 30.0 };

/// Searches a device whose loss follows from the packets sent in a trial of one second.
fn run(settings: Settings, lost: impl Fn(f64) -> f64) -> Throughput {
    let mut device = |load: f64, duration: f64| {
        let sent = (load * duration).floor();
        Ok(Counts::new(sent as u64, lost(sent) as i64))
    };
    search(&mut device, LOADS, settings).unwrap().result
}

#[test]
fn a_search_keeps_its_limits_and_repeats_exactly() {
    let soak = || search(&mut Device::new(Kind::Knee, 1), LOADS, Settings::default()).unwrap();
    let outcome = soak();
    assert_eq!(outcome, soak());
    assert_eq!(outcome.trials.iter().map(|trial| trial.duration).sum::<f64>(), 1800.0);
    assert!(outcome.trials.iter().all(|trial| (LOADS.min..=LOADS.max).contains(&trial.load)));
    let outcome = outcome.result;
    assert!(outcome.lower < outcome.throughput && outcome.throughput < outcome.upper);
    assert!(outcome.regular && outcome.stable);
}

#[test]
fn a_hard_limit_is_found_for_any_target() {
    for loss_ratio in [1e-12, 1e-7, 0.005, 0.5] {
        for capacity in [20_000.0, 5e6] {
            let outcome = run(Settings { loss_ratio, ..SHORT }, |sent| (sent - capacity).max(0.0));
            let (lower, upper) = (outcome.lower.unwrap(), outcome.upper.unwrap());
            assert!((lower..=upper).contains(&(capacity / (1.0 - loss_ratio))), "{outcome:?}");
            assert!(outcome.regular && outcome.stable, "{outcome:?}");
        }
    }
}

#[test]
fn a_collapse_in_overload_does_not_move_the_estimate() {
    let outcome = run(SHORT, |sent| if sent > 6e6 { sent - 2e6 } else { (sent - 5e6).max(0.0) });
    assert!((outcome.throughput.unwrap() / 5e6 - 1.0).abs() < 0.01, "{outcome:?}");
}

#[test]
fn no_loss_or_a_surplus_passes_the_maximum() {
    for lost in [0.0, -1000.0, f64::MIN] {
        let Throughput { lower, upper, throughput, regular, stable, .. } = run(SHORT, |_| lost);
        assert_eq!((lower, upper, throughput), (Some(LOADS.max), None, Some(LOADS.max)));
        assert!(!regular && stable);
    }
}

#[test]
fn too_few_packets_do_not_prove_the_maximum() {
    let outcome = run(Settings { loss_ratio: 1e-12, ..SHORT }, |_| 0.0);
    assert_eq!((outcome.throughput, outcome.upper), (Some(LOADS.max), None));
    assert!(outcome.lower < Some(LOADS.max));
}

#[test]
fn loss_at_every_load_gives_no_throughput() {
    let devices: [fn(f64) -> f64; 3] = [|sent| sent, |sent| sent - 5000.0, |sent| sent / 100.0];
    for lost in devices {
        let outcome = run(SHORT, lost);
        assert_eq!((outcome.lower, outcome.throughput, outcome.upper), (None, None, Some(LOADS.min)));
        assert!(!outcome.regular && !outcome.stable);
    }
}

#[test]
fn unsent_packets_are_losses() {
    let mut generator = |load: f64, time: f64| Ok(Counts::new((load.min(4e6) * time) as u64, -5));
    let throughput = search(&mut generator, LOADS, SHORT).unwrap().result.throughput.unwrap();
    assert!((throughput / 4e6 - 1.0).abs() < 1e-4, "{throughput}");
}

#[test]
fn impossible_settings_are_refused_before_any_trial() {
    let mut never = |_, _| Err("a trial ran".to_string());
    for bad in [0.0, -1.0, f64::NAN, f64::INFINITY, f64::MAX] {
        for (loads, settings) in [
            (LOADS, Settings { loss_ratio: bad, ..SHORT }),
            (LOADS, Settings { duration: bad, ..SHORT }),
            (LOADS, Settings { duration: 1e-9, ..SHORT }),
            (Loads { min: bad, ..LOADS }, SHORT),
            (Loads { max: bad, ..LOADS }, SHORT),
        ] {
            let result = search(&mut never, loads, settings);
            assert!(matches!(result, Err(Error::BadSettings(_))), "{loads:?} {settings:?}: {result:?}");
        }
    }
    assert_eq!(search(&mut never, LOADS, SHORT), Err(Error::Measurer("a trial ran".into())));
}

#[test]
fn wild_counts_give_ordered_results_within_the_limits() {
    let mut random = fastrand::Rng::with_seed(1);
    for (min, max) in [(1.0, 1.0), (1.0, 3.0), (1e6, 1e6), (1.0, 1e14), (9001.0, 1e7)] {
        for loss_ratio in [f64::MIN_POSITIVE, 1e-7, 1.0 - f64::EPSILON] {
            let mut device = |load: f64, _| {
                assert!((min..=max).contains(&load), "{load}");
                let sent = [0, load as u64, 2 * load as u64 + 1000][random.usize(..3)];
                Ok(Counts::new(sent, ((sent >> 1) >> random.u32(..64)) as i64))
            };
            let outcome = search(&mut device, Loads { min, max }, Settings { loss_ratio, duration: 12.0 })
                .unwrap()
                .result;
            let loads = [Some(min), outcome.lower, outcome.throughput, outcome.upper, Some(max)];
            assert!(loads.iter().flatten().is_sorted(), "{loads:?}");
        }
    }
}
