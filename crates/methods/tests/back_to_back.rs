//! Back-to-back frames against simulated buffers.

use penstock_methods::back_to_back::{Outcome, Settings, search};
use penstock_methods::{Counts, Error, Loads};

const LOADS: Loads = Loads { min: 1.0, max: 14_880_952.0 };

/// Searches a device that forwards a fresh `limit` frames of each burst.
fn over(settings: Settings, mut limit: impl FnMut() -> f64) -> Outcome {
    let mut device = |load: f64, duration: f64| {
        let sent = (load * duration) as u64;
        Ok(Counts::new(sent, sent.saturating_sub(limit() as u64) as i64))
    };
    search(&mut device, LOADS, settings, Some(LOADS.max / 2.0)).unwrap()
}

#[test]
fn a_fixed_limit_is_found_and_then_takes_two_bursts_a_repetition() {
    for limit in (0..=200).map(f64::from).chain([201.0, 999.0, 4096.0, 1e6, 2.9e7]) {
        let found = over(Settings::default(), || limit);
        assert!(found.frames <= limit && found.frames > 0.995 * limit - 1.0, "{limit}: {}", found.frames);
        assert!(limit > 200.0 || found.frames == limit, "{limit}: {}", found.frames);
        assert_eq!((found.stdev, found.unbounded), (Some(0.0), false));
        assert!(found.trials.len() <= 13 + 2 * 49, "{limit}: {}", found.trials.len());
    }
}

#[test]
fn the_buffer_time_leaves_out_what_was_forwarded_during_the_burst() {
    // A queue of 1,024 frames that drains at half the load overflows after 2,048.
    let found = over(Settings { width: 1e-9, ..Settings::default() }, || 2048.0);
    assert_eq!((found.frames, found.buffer_time), (2048.0, Some(1024.0 / LOADS.max)));
}

#[test]
fn a_device_that_keeps_up_is_unbounded() {
    let found = over(Settings::default(), || 1e9);
    assert_eq!((found.frames, found.unbounded, found.buffer_time), (2.0 * LOADS.max, true, None));
    assert_eq!(found.trials.len(), 50);
}

#[test]
fn only_frames_that_were_sent_count() {
    let mut stingy = |_, _| Ok(Counts::new(3, 0));
    let found = search(&mut stingy, LOADS, Settings::default(), None).unwrap();
    assert_eq!((found.frames, found.unbounded, found.buffer_time), (3.0, false, None));
}

#[test]
fn starting_near_the_last_answer_does_not_bias_a_noisy_one() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut mean = |repetitions, runs| {
        let mut limit = || 4000.0 + 500.0 * (0..4).map(|_| random.f64() - 0.5).sum::<f64>();
        let found = (0..runs).map(|_| over(Settings { repetitions, ..Settings::default() }, &mut limit));
        let add = |(frames, trials), found: Outcome| (frames + found.frames, trials + found.trials.len());
        let (frames, trials) = found.fold((0.0, 0), add);
        (frames / f64::from(runs), trials as f64 / f64::from(runs * repetitions))
    };
    let ((cold, cold_trials), (warm, warm_trials)) = (mean(1, 4000), mean(50, 400));
    assert!((warm / 4000.0 - 1.0).abs() < 0.005 && (warm / cold - 1.0).abs() < 0.01, "{warm} and {cold}");
    assert!(warm_trials < cold_trials / 2.0, "{warm_trials} and {cold_trials}");
}

#[test]
fn impossible_settings_are_refused_before_any_burst() {
    let usual = Settings::default();
    for (max, settings, throughput) in [
        (1e6, Settings { repetitions: 0, ..usual }, None),
        (1e6, Settings { repetitions: u32::MAX, ..usual }, None),
        (1e6, Settings { longest: f64::NAN, ..usual }, None),
        (1e6, Settings { longest: 1e-9, ..usual }, None),
        (1e6, Settings { width: 0.0, ..usual }, None),
        (f64::MAX, usual, None),
        (1e6, usual, Some(f64::NAN)),
    ] {
        let result =
            search(&mut |_, _| Err("a burst ran".into()), Loads { max, ..LOADS }, settings, throughput);
        assert!(matches!(result, Err(Error::BadSettings(_))), "{settings:?}: {result:?}");
    }
}
