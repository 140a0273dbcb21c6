//! Trials through a device that takes all it is sent, with the frames in flight limited.

#[allow(dead_code)]
mod mock;

use std::{sync::atomic::AtomicBool, time::Duration};

use mock::Mock;
use penstock_traffic::{Family, Flood, FloodReport, Generator, Limit, Prebuilt, Traffic, Trial};

const LIMIT: usize = 64;
const MILLI: Duration = Duration::from_millis(1);

/// A device of 500,000 frames a second with an endless queue, which loses those that `is_lost` picks.
fn rig(is_lost: fn(usize) -> bool, filtered: f64) -> (Mock, Generator, Traffic) {
    let mock = Mock::new(
        1,
        move |count, _, frame| {
            if is_lost(count) { Vec::new() } else { vec![(Duration::ZERO, 0, frame)] }
        },
    );
    mock.world().ring = Some((1 << 30, Duration::from_micros(2)));
    let (mut generator, traffic) = (mock.generator(), mock.traffic(Family::Ipv4, "64", 1));
    generator.limit_frames_in_flight(&traffic, LIMIT, filtered);
    (mock, generator, traffic)
}

fn flood(generator: &mut Generator, traffic: &Traffic, duration: Duration) -> FloodReport {
    let frames = Prebuilt::new(traffic).unwrap();
    Flood::new(&frames).run(generator, duration, &AtomicBool::new(false), &mut |_, _| {}).unwrap()
}

#[test]
fn a_flood_keeps_the_device_busy_and_no_more() {
    for (is_lost, filtered) in [((|_| false) as fn(_) -> _, 0.0), (|count| count % 8 == 0, 0.125)] {
        let (_, mut generator, traffic) = rig(is_lost, filtered);
        let report = flood(&mut generator, &traffic, 20 * MILLI);
        assert!(report.sent.abs_diff(10_000) <= LIMIT as u64, "{report:?}");
        assert_eq!(report.limited_by(), Limit::Device);
        assert!(!generator.write_off_missing(MILLI));
    }
}

#[test]
fn a_slow_generator_does_not_blame_the_device() {
    let (mock, mut generator, traffic) = rig(|_| false, 0.0);
    mock.world().cost = Duration::from_micros(5);
    assert_eq!(flood(&mut generator, &traffic, 20 * MILLI).limited_by(), Limit::Generator);
}

#[test]
fn credit_that_lost_frames_hold_is_reported_and_given_back() {
    let (_, mut generator, traffic) = rig(|count| count < 40, 0.0);
    flood(&mut generator, &traffic, MILLI);
    assert_eq!([(); 2].map(|()| generator.write_off_missing(MILLI)), [true, false]);

    let (_, mut generator, traffic) = rig(|count| count < LIMIT, 0.0);
    let received = [90, 20].map(|millis| flood(&mut generator, &traffic, millis * MILLI).received > 0);
    assert_eq!(received, [false, true]);
}

#[test]
fn a_load_beyond_the_device_is_refused_as_by_a_full_ring() {
    for (pps, limit, loss) in [(400e3, None, 0.0), (1e6, Some(Limit::Device), 0.5)] {
        let (_, mut generator, traffic) = rig(|_| false, 0.0);
        let trial = Trial::new(pps, 20 * MILLI, MILLI).unwrap().like_a_wire();
        let report = generator.paced(&traffic, trial, &AtomicBool::new(false)).unwrap();
        assert_eq!((report.limited_by, report.counts.lost), (limit, 0));
        assert!((report.counts.loss_ratio() - loss).abs() < 0.01, "{report:?}");
    }
}
