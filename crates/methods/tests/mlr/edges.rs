//! Limits, unusual goals and devices that mislead.

use penstock_methods::mlr::{Goal, search};
use penstock_methods::{Counts, Error, Loads, Measurer};

use crate::devices::{Device, Kind, LOADS};

const CSIT: [Goal; 2] = [Goal::NDR, Goal::PDR];

/// A device that forwards `rate(load, duration)` packets a second at most.
fn forwarding(rate: impl Fn(f64, f64) -> f64) -> impl Measurer {
    move |load: f64, duration: f64| {
        let sent = (load * duration) as u64;
        Ok(Counts::new(sent, sent.saturating_sub((rate(load, duration) * duration) as u64) as i64))
    }
}

#[test]
fn a_limit_outside_the_loads_leaves_one_bound() {
    for (capacity, lower, upper) in [(5e3, None, Some(LOADS.min)), (3e7, Some(LOADS.max), None)] {
        let outcome = search(&mut forwarding(|_, _| capacity), LOADS, &CSIT, None).unwrap();
        assert!(outcome.trials.len() <= 12);
        for result in outcome.results {
            assert_eq!((result.lower, result.upper, result.throughput), (lower, upper, lower));
            assert_eq!((result.regular, result.stable), (false, lower.is_some()));
        }
    }
}

#[test]
fn misleading_forwarding_rates_cost_few_trials() {
    let collapsing: fn(f64, f64) -> f64 = |load, _| if load > 5e6 { 1e5 } else { load };
    let leaking: fn(f64, f64) -> f64 = |load, _| if load > 5e6 { 0.98 * load } else { load };
    for rate in [collapsing, leaking] {
        let outcome = search(&mut forwarding(rate), LOADS, &CSIT, None).unwrap();
        assert!(outcome.trials.len() < 60, "{} trials", outcome.trials.len());
        for result in outcome.results {
            assert!(result.regular && result.stable && result.lower <= Some(5e6) && result.upper > Some(5e6));
        }
    }
}

#[test]
fn short_trials_find_the_bounds_and_full_ones_decide() {
    let goal = Goal { exceed_ratio: 0.0, final_trial_duration: 60.0, duration_sum: 60.0, ..Goal::NDR };
    for (sustained, most_full_trials) in [(1e7, 1), (2e6, 25)] {
        let rate = |load: f64, duration| if duration > 1.0 && load > sustained { load - 9.0 } else { 1e7 };
        let outcome = search(&mut forwarding(rate), LOADS, &[goal], None).unwrap();
        let result = outcome.results[0];
        assert!(result.regular && result.lower <= Some(sustained) && result.upper > Some(sustained));
        assert!(outcome.trials.iter().filter(|trial| trial.duration == 60.0).count() <= most_full_trials);
    }
}

#[test]
fn the_time_limit_keeps_what_was_found() {
    let mut device = Device::new(Kind::Hard, 1);
    let outcome = search(&mut device, LOADS, &CSIT, Some(25.5)).unwrap();
    assert!(outcome.timed_out);
    assert_eq!(device.seconds, 25.0);
    let [ndr, pdr] = outcome.results[..] else { panic!("{outcome:?}") };
    assert!(ndr.regular && !pdr.regular && !pdr.stable);
}

#[test]
fn any_goals_on_random_answers_end_within_the_loads() {
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pick = |values: &[f64]| values[random.usize(..values.len())];
        let min = pick(&[0.5, 9001.0, 1e6]);
        let loads = Loads { min, max: min * pick(&[1.0, 1.001, 3.0, 1e4]) };
        let goals: Vec<_> = (0..=seed % 4)
            .map(|_| Goal {
                loss_ratio: pick(&[0.0, 0.005, 0.5]),
                exceed_ratio: pick(&[0.0, 0.1, 0.5, 0.9]),
                initial_trial_duration: pick(&[0.01, 0.1]),
                final_trial_duration: pick(&[0.1, 1.0, 3.0]),
                duration_sum: pick(&[0.05, 1.0, 2.0]),
                width: pick(&[1e-9, 0.005, 0.02, 0.9]),
            })
            .collect();
        let clean = pick(&[0.1, 0.5, 0.9]);
        let mut count = 0;
        let mut measurer = |load: f64, duration: f64| {
            count += 1;
            assert!(count < 5000, "seed {seed} does not end");
            assert!((loads.min..=loads.max).contains(&load), "seed {seed}");
            let sent = (load * duration) as i64;
            let lost = if random.f64() < clean { 0 } else { random.i64(-sent..=sent) };
            Ok(Counts::new(sent as u64, lost))
        };
        let outcome = search(&mut measurer, loads, &goals, None).unwrap();
        for result in outcome.results {
            let at_limit = result.lower == Some(loads.max) || result.upper == Some(loads.min);
            assert!(result.regular || at_limit, "seed {seed}: {result:?}");
        }
    }
}

#[test]
fn bad_settings_are_refused_before_any_trial() {
    let mut broken = |_, _| Err::<Counts, _>("no link".to_string());
    let mut refused = |loads, goals: &[Goal], limit| {
        matches!(search(&mut broken, loads, goals, limit), Err(Error::BadSettings(_)))
    };
    for (min, max) in [(0.0, 1.0), (2.0, 1.0), (f64::NAN, 1.0), (1.0, f64::INFINITY)] {
        assert!(refused(Loads { min, max }, &CSIT, None), "{min} to {max}");
    }
    for goal in [
        Goal { loss_ratio: f64::NAN, ..Goal::NDR },
        Goal { exceed_ratio: 1.0, ..Goal::NDR },
        Goal { width: 0.0, ..Goal::NDR },
        Goal { initial_trial_duration: 2.0, ..Goal::NDR },
        Goal { final_trial_duration: -1.0, ..Goal::NDR },
        Goal { duration_sum: 1e30, ..Goal::NDR },
    ] {
        assert!(refused(LOADS, &[goal], None), "{goal:?}");
    }
    assert!(refused(LOADS, &[], None) && refused(LOADS, &CSIT, Some(f64::NAN)));
    assert_eq!(search(&mut broken, LOADS, &CSIT, None), Err(Error::Measurer("no link".into())));
}
