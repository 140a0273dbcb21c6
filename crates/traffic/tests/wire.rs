//! Trials as the lab runs them: like a wire, brief, and one after another.

mod mock;

use std::{collections::HashSet, sync::atomic::AtomicBool, time::Duration};

use mock::Mock;
use penstock_traffic::{Family, Generator, Limit, Report, Trial};

fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

fn trial(pps: f64, duration: Duration) -> Trial {
    Trial::new(pps, duration, micros(50_000)).unwrap().like_a_wire().untimed().ending_early()
}

fn run(mock: &Mock, trial: Trial) -> Report {
    mock.generator().paced(&mock.traffic(Family::Ipv4, "64", 10), trial, &AtomicBool::new(false)).unwrap()
}

/// A device that forwards 100,000 frames a second from a ring of 64.
fn device() -> Mock {
    let mock = Mock::cable(1, Duration::ZERO);
    (mock.world().ring, mock.world().poll_gap) = (Some((64, micros(10))), micros(2));
    mock
}

#[test]
fn frames_that_find_the_ring_full_are_given_up_and_delay_no_others() {
    let timed = Trial::new(125_000.0, micros(100_000), micros(50_000)).unwrap().like_a_wire();
    let Report { counts, limited_by, latency, .. } = run(&device(), timed);
    assert_eq!((counts.sent + counts.refused, counts.unsent), (12_500, counts.refused));
    assert!((10_060..=10_064).contains(&counts.sent) && counts.lost == 0, "{counts:?}");
    assert_eq!(limited_by, Some(Limit::Device));
    assert!(latency.unwrap().max <= 650_000, "{latency:?}");
}

#[test]
fn the_longest_lossless_burst_is_what_the_ring_holds() {
    let refused = |frames: u32| run(&device(), trial(1e7, Duration::from_nanos(100) * frames)).counts.refused;
    // Seven frames waited for the first batch to fill, which is no fault of the device.
    assert_eq!([refused(64), refused(74)], [0, 10 - 7]);
}

#[test]
fn catching_up_after_a_stall_loses_nothing() {
    let mock = device();
    mock.world().stall = Some((Mock::START + micros(10_000), Mock::START + micros(15_000)));
    let Report { counts, limited_by, .. } = run(&mock, trial(90_000.0, micros(100_000)));
    assert_eq!((counts.received, counts.unsent, limited_by), (9000, 0, None));
}

#[test]
fn what_a_stall_leaves_unsent_is_the_generators() {
    let mock = device();
    mock.world().stall = Some((Mock::START + micros(90_000), Mock::START + micros(98_000)));
    let Report { counts, limited_by, .. } = run(&mock, trial(90_000.0, micros(100_000)));
    assert!(counts.unsent > 500 && counts.refused == 0, "{counts:?}");
    assert_eq!(limited_by, Some(Limit::Generator));
}

#[test]
fn a_stall_does_not_excuse_an_overloaded_device() {
    let mock = device();
    mock.world().stall = Some((Mock::START + micros(10_000), Mock::START + micros(12_000)));
    let Report { counts, limited_by, .. } = run(&mock, trial(125_000.0, micros(100_000)));
    // Without the stall it would refuse 2,436.
    assert!((2300..=2440).contains(&counts.refused), "{counts:?}");
    assert_eq!(limited_by, Some(Limit::Device));
}

#[test]
fn a_brief_burst_goes_whole() {
    for (pps, nanos, frames) in [(3e7, 1000, 30), (4.1e7, 999, 41), (1e8, 10, 1), (1e8, 12_000, 1200)] {
        let mock = Mock::cable(2, Duration::ZERO);
        mock.world().cost = Duration::from_nanos(16);
        let Report { counts, limited_by, .. } = run(&mock, trial(pps, Duration::from_nanos(nanos)));
        assert_eq!((counts.sent, counts.received, counts.unsent, limited_by), (frames, frames, 0, None));
    }
}

#[test]
fn the_drain_ends_early_only_if_every_frame_is_back() {
    for (dropped, ends_at) in [(usize::MAX, 1200), (3, 51_000)] {
        let script =
            move |count, _, frame| Vec::from_iter((count != dropped).then_some((micros(300), 0, frame)));
        let mock = Mock::new(1, script);
        let report = run(&mock, trial(10_000.0, micros(1000)));
        assert_eq!(mock.world().now, Mock::START + micros(ends_at));
        assert_eq!((report.latency, report.directions), (None, vec![]));
    }
}

#[test]
fn successive_trials_go_on_through_the_flows() {
    let mock = Mock::cable(1, Duration::ZERO);
    let (mut generator, traffic) = (mock.generator(), mock.traffic(Family::Ipv4, "64", 100));
    for _ in 0..10 {
        generator.paced(&traffic, trial(10_000.0, micros(1000)), &AtomicBool::new(false)).unwrap();
    }
    let world = mock.world();
    assert_eq!(world.taken.iter().map(|(_, _, frame)| &frame[30..34]).collect::<HashSet<_>>().len(), 100);
}

#[test]
fn settling_clears_what_an_earlier_trial_left() {
    let mock = Mock::cable(1, micros(500));
    let (mut generator, traffic) = (mock.generator(), mock.traffic(Family::Ipv4, "64", 1));
    let hasty = Trial::new(10_000.0, micros(1000), Duration::ZERO).unwrap();
    let mut late = |settling: Option<(Duration, bool)>| {
        generator.paced(&traffic, hasty, &AtomicBool::new(false)).unwrap();
        settling
            .inspect(|&(patience, is_quiet)| assert_eq!(generator.settle(micros(200), patience), is_quiet));
        generator.paced(&traffic, trial(10_000.0, micros(1000)), &AtomicBool::new(false)).unwrap().counts.late
    };
    assert_eq!([None, Some((micros(150), false)), Some((micros(5000), true))].map(&mut late), [4, 2, 0]);
}

#[test]
fn each_direction_has_its_own_latency() {
    let mock = Mock::new(2, |_, port, frame| vec![(micros(30 + 20 * port as u64), port ^ 1, frame)]);
    let report = run(&mock, Trial::new(1000.0, micros(100_000), micros(1000)).unwrap());
    let ways = report.directions.iter().map(|way| {
        (way.from_port, way.to_port, way.latencies.frames(), way.latencies.summary().unwrap().mean)
    });
    assert_eq!(Vec::from_iter(ways), [(0, 1, 50, 30_000), (1, 0, 50, 50_000)]);
    assert_eq!(report.latency.unwrap().mean, 40_000);
}

#[test]
fn a_looped_generator_gets_back_all_that_it_sends() {
    for ports in [1, 4] {
        let traffic = Mock::cable(ports, Duration::ZERO).traffic(Family::Ipv6, "78,9000", 5);
        let trial = Trial::new(10_000.0, micros(10_000), Duration::ZERO).unwrap();
        let report =
            Generator::looped(&traffic).unwrap().paced(&traffic, trial, &AtomicBool::new(false)).unwrap();
        assert_eq!((report.counts.received, report.counts.received_bytes), (100, report.counts.sent_bytes));
        assert!(report.latency.unwrap().max > 0 && report.directions.len() == ports);
    }
}

#[test]
fn lag_is_the_generators_time_behind_and_not_the_devices() {
    let lag = |mock: &Mock, pps| run(mock, Trial::new(pps, micros(100_000), micros(50_000)).unwrap()).lag;
    assert_eq!([lag(&device(), 50_000.0), lag(&device(), 200_000.0)], [0.0, 0.0]);
    let stalling = device();
    stalling.world().stall = Some((Mock::START + micros(10_000), Mock::START + micros(30_000)));
    assert!((0.2..0.21).contains(&lag(&stalling, 50_000.0)));
}

#[test]
fn skimming_counts_every_frame_and_times_a_sample() {
    let trial = Trial::new(4e6, micros(10_000), micros(1000)).unwrap().ending_early();
    let [read, skimmed] = [trial, trial.skimming()].map(|trial| run(&Mock::cable(1, micros(30)), trial));
    assert_eq!((read.counts.received, read.counts), (40_000, skimmed.counts));
    let [all, some] = [read, skimmed].map(|mut report| report.directions.remove(0).latencies);
    assert_eq!((all.frames(), some.frames()), (40_000, 40_000u64.div_ceil(257)));
    assert!(all.summary().unwrap().p50.abs_diff(some.summary().unwrap().p50) < 300);
    let overloaded = |trial| run(&device(), trial).counts;
    assert_eq!(
        overloaded(self::trial(125_000.0, micros(100_000)).skimming()),
        overloaded(self::trial(125_000.0, micros(100_000)))
    );
}

#[test]
fn frames_that_wait_past_the_end_are_sent_and_timed_if_asked() {
    let trial = Trial::new(125_000.0, micros(100_000), micros(50_000)).unwrap();
    let [cut, whole] = [trial, trial.sending_all()].map(|trial| run(&device(), trial));
    assert!(cut.counts.unsent > 2000 && whole.counts.received == 12_500, "{cut:?} {whole:?}");
    assert!((24_900_000..25_100_000).contains(&whole.latency.unwrap().max), "{whole:?}");
}
