//! Paced trials against scripted devices.

mod mock;

use std::{sync::Arc, sync::atomic::AtomicBool, sync::atomic::Ordering::Relaxed, time::Duration};

use mock::Mock;
use penstock_runtime::Time;
use penstock_traffic::{Counts, Family, Generator, Limit, Report, Trial};

const AT_ONCE: Duration = Duration::ZERO;
const SECOND: Duration = Duration::from_secs(1);
const DRAIN: Duration = Duration::from_millis(500);

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn second_on(generator: &mut Generator, mock: &Mock, pps: f64, size: &str) -> Report {
    let trial = Trial::new(pps, SECOND, DRAIN).unwrap();
    generator.paced(&mock.traffic(Family::Ipv4, size, 10), trial, &AtomicBool::new(false)).unwrap()
}

/// One second of 64-byte frames.
fn second(mock: &Mock, pps: f64) -> Report {
    second_on(&mut mock.generator(), mock, pps, "64")
}

/// The counts when `sent` frames of 64 bytes went out and `received` came back.
fn plain(sent: u64, received: u64) -> Counts {
    let (sent_bytes, received_bytes) = (64 * sent, 64 * received);
    Counts { sent, sent_bytes, received, received_bytes, lost: sent - received, ..Counts::default() }
}

#[test]
fn sizes_include_the_fcs_and_buffers_do_not() {
    let mock = Mock::cable(1, Duration::from_micros(30));
    let report = second(&mock, 10.0);
    assert_eq!((report.counts, report.counts.sent_bytes, report.limited_by), (plain(10, 10), 640, None));
    assert!(mock.world().taken.iter().all(|(_, _, frame)| frame.len() == 60));
    let latency = report.latency.unwrap();
    assert_eq!([latency.min, latency.mean, latency.p50, latency.p99, latency.max], [30_000; 5]);
}

#[test]
fn the_rate_is_shared_evenly_by_the_ports() {
    let mock = Mock::cable(4, AT_ONCE);
    assert_eq!(second(&mock, 1000.0).counts, plain(1000, 1000));
    for (index, (port, time, _)) in mock.world().taken.iter().enumerate() {
        assert_eq!((*port, *time), (index % 4, Mock::START + millis(index as u64)));
    }
}

#[test]
fn imix_comes_in_exact_shares() {
    let mock = Mock::cable(2, AT_ONCE);
    let counts = second_on(&mut mock.generator(), &mock, 1200.0, "imix").counts;
    let of_len = |len| mock.world().taken.iter().filter(|(_, _, frame)| frame.len() == len).count();
    assert_eq!([60, 566, 1514].map(of_len), [700, 400, 100]);
    assert_eq!((counts.sent_bytes, counts.received_bytes), (424_600, 424_600));
}

#[test]
fn the_smallest_ipv6_frames_and_jumbo_frames_come_back() {
    let mock = Mock::cable(2, AT_ONCE);
    let (traffic, trial) =
        (mock.traffic(Family::Ipv6, "78,9000", 7), Trial::new(100.0, SECOND, DRAIN).unwrap());
    let counts = mock.generator().paced(&traffic, trial, &AtomicBool::new(false)).unwrap().counts;
    assert_eq!((counts.received, counts.received_bytes), (100, 50 * (78 + 9000)));
}

#[test]
fn slow_frames_are_not_lost() {
    let report = second(&Mock::cable(2, millis(200)), 100.0);
    assert_eq!((report.counts, report.latency.unwrap().min), (plain(100, 100), 200_000_000));
}

#[test]
fn a_held_frame_never_counts_for_the_next_trial() {
    // The second trial's frame of the same number is dropped, so the held one could stand in for it.
    let script = |count, _, frame| match count {
        3 => vec![(2 * SECOND, 0, frame)],
        13 => vec![],
        _ => vec![(AT_ONCE, 0, frame)],
    };
    for same_generator in [true, false] {
        let mock = Mock::new(1, script);
        let mut generator = mock.generator();
        assert_eq!(second_on(&mut generator, &mock, 10.0, "64").counts, plain(10, 9));
        // A new generator repeats the trial number, which leaves only the time stamp to go by.
        let mut generator = if same_generator { generator } else { mock.generator() };
        assert_eq!(second_on(&mut generator, &mock, 10.0, "64").counts, Counts { late: 1, ..plain(10, 9) });
    }
}

#[test]
fn a_duplicate_does_not_hide_a_loss() {
    let mock = Mock::new(1, |count, _, frame: Vec<u8>| match count {
        1 => vec![(AT_ONCE, 0, frame.clone()), (millis(500), 0, frame)],
        2 => vec![],
        _ => vec![(AT_ONCE, 0, frame)],
    });
    let counts = second(&mock, 5.0).counts;
    assert_eq!((counts, counts.loss_ratio()), (Counts { duplicate: 1, ..plain(5, 4) }, 0.2));
}

#[test]
fn an_overtaken_frame_is_received_and_reordered() {
    let mock = Mock::new(1, |count, _, frame| vec![(millis(if count == 2 { 350 } else { 0 }), 0, frame)]);
    assert_eq!(second(&mock, 10.0).counts, Counts { reordered: 1, ..plain(10, 10) });
}

#[test]
fn foreign_frames_do_not_make_loss_negative() {
    let arp = [&[0xff; 6][..], &[2, 0, 0, 0, 0, 9, 0x08, 0x06], &[0; 46]].concat();
    let mock = Mock::new(2, move |count, port, frame| {
        let extra = [10, 20, 30].contains(&count).then(|| (AT_ONCE, port, arp.clone()));
        extra.into_iter().chain([(AT_ONCE, port ^ 1, frame)]).collect()
    });
    let counts = second(&mock, 100.0).counts;
    assert_eq!((counts, counts.loss_ratio()), (Counts { foreign: 3, ..plain(100, 100) }, 0.0));
}

#[test]
fn a_frame_cut_short_or_on_the_wrong_port_is_not_received() {
    let mock = Mock::new(2, |count, port, frame: Vec<u8>| match count {
        0 => vec![(AT_ONCE, port, frame)],
        1 => vec![(AT_ONCE, port ^ 1, frame[..59].to_vec())],
        _ => vec![(AT_ONCE, port ^ 1, frame)],
    });
    assert_eq!(second(&mock, 10.0).counts, Counts { foreign: 2, ..plain(10, 8) });
}

#[test]
fn a_full_ring_leaves_frames_unsent_and_the_trial_ends_on_time() {
    let mock = Mock::cable(1, AT_ONCE);
    mock.world().ring = Some((16, Duration::from_micros(200)));
    let Report { counts, limited_by, .. } = second(&mock, 10_000.0);
    assert_eq!((counts.sent, counts.unsent, counts.lost), (5016, 4984, 0));
    assert_eq!((limited_by, counts.loss_ratio()), (Some(Limit::Device), 0.4984));
    let world = mock.world();
    assert_eq!((world.taken[5015].1, world.now), (Mock::START + SECOND, Mock::START + SECOND + DRAIN));
}

#[test]
fn a_slow_generator_blames_itself() {
    let mock = Mock::cable(2, AT_ONCE);
    mock.world().cost = Duration::from_micros(20);
    let Report { counts, limited_by, .. } = second(&mock, 100_000.0);
    assert!((49_000..=50_000).contains(&counts.unsent), "{counts:?}");
    assert_eq!((counts.sent + counts.unsent, limited_by), (100_000, Some(Limit::Generator)));
}

#[test]
fn a_stall_shows_in_the_latency() {
    let mock = Mock::cable(1, AT_ONCE);
    mock.world().stall = Some((Mock::START + millis(500), Mock::START + millis(700)));
    let report = second(&mock, 1000.0);
    assert_eq!((report.counts, report.limited_by), (plain(1000, 1000), None));
    assert_eq!((report.latency.unwrap().p50, report.latency.unwrap().max), (0, 200_000_000));
}

#[test]
fn a_stall_at_the_end_is_not_blamed_on_the_ring_that_it_then_overfills() {
    let mock = Mock::cable(1, AT_ONCE);
    mock.world().ring = Some((16, Duration::from_micros(1)));
    mock.world().stall = Some((Mock::START + millis(900), Mock::START + SECOND));
    let report = second(&mock, 1000.0);
    assert_eq!((report.counts.unsent, report.limited_by), (84, Some(Limit::Generator)));
}

#[test]
fn loss_is_the_generators_if_it_let_as_many_frames_pile_up() {
    for (is_stalled, dropped, wanted) in
        [(true, 100, Some(Limit::Generator)), (true, 5000, None), (false, 100, None)]
    {
        let mock = Mock::new(1, move |count, _, frame| {
            Vec::from_iter((count >= dropped).then_some((millis(100), 0, frame)))
        });
        mock.world().stall = is_stalled.then_some((Mock::START + millis(500), Mock::START + millis(600)));
        let report = second(&mock, 20_000.0);
        assert_eq!(
            (report.counts.lost, report.counts.unsent, report.limited_by),
            (dropped as u64, 0, wanted)
        );
    }
}

#[test]
fn loss_from_a_small_ring_that_filled_unread_is_the_generators() {
    let mock = Mock::cable(1, millis(1));
    (mock.world().ring, mock.world().way_out) = (Some((16, Duration::from_micros(1))), 16);
    mock.world().stall = Some((Mock::START + millis(500), Mock::START + millis(512)));
    // The burst that follows the stall comes back between two polls.
    mock.world().poll_gap = millis(1);
    let Report { counts, limited_by, .. } = second(&mock, 2000.0);
    assert!(counts.lost > 0 && counts.unsent == 0, "{counts:?}");
    assert_eq!(limited_by, Some(Limit::Generator));
}

#[test]
fn time_off_the_cpu_is_not_waiting_for_the_device() {
    let mock = Mock::cable(1, AT_ONCE);
    mock.world().ring = Some((16, Duration::from_micros(200)));
    mock.world().stall = Some((Mock::START + millis(300), Mock::START + millis(700)));
    assert_eq!(second(&mock, 6000.0).limited_by, Some(Limit::Generator));
}

#[test]
fn a_lost_link_is_named() {
    let mock = Mock::cable(2, AT_ONCE);
    mock.world().up.end = Mock::START + millis(900);
    let report = second(&mock, 100.0);
    assert_eq!(
        (report.counts, report.limited_by),
        (Counts { unsent: 10, ..plain(90, 90) }, Some(Limit::Link))
    );
}

#[test]
fn the_wait_for_links_is_bounded() {
    let (mock, stop) = (Mock::cable(2, AT_ONCE), AtomicBool::new(false));
    mock.world().poll_gap = SECOND;
    mock.world().up = Mock::START + 5 * SECOND..Time(u64::MAX);
    let mut generator = mock.generator();
    assert_eq!(generator.wait_for_links(3 * SECOND, &stop), Err(0));
    assert_eq!(generator.wait_for_links(3 * SECOND, &stop), Ok(()));
}

#[test]
fn frames_not_yet_due_when_it_is_stopped_are_not_unsent() {
    let stop = Arc::new(AtomicBool::new(false));
    let raised = Arc::clone(&stop);
    let mock = Mock::new(1, move |count, _, frame| {
        raised.store(count == 4, Relaxed);
        vec![(millis(1), 0, frame)]
    });
    let trial = Trial::new(10.0, 3600 * SECOND, 3600 * SECOND).unwrap();
    let report = mock.generator().paced(&mock.traffic(Family::Ipv4, "64", 1), trial, &stop).unwrap();
    assert_eq!((report.counts, report.duration.as_millis()), (plain(5, 5), 400));
}

#[test]
fn impossible_trials_are_refused() {
    for (pps, duration) in
        [(0.0, SECOND), (f64::NAN, SECOND), (1e11, SECOND), (1.0, AT_ONCE), (1.0, Duration::MAX)]
    {
        assert!(Trial::new(pps, duration, DRAIN).is_err(), "{pps} {duration:?}");
    }
}
