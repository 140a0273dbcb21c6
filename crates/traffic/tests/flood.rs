//! Floods against scripted devices.

mod mock;

use std::{collections::HashSet, sync::atomic::AtomicBool, time::Duration};

use mock::Mock;
use penstock_traffic::{Family, Flood, FloodReport, Limit, Prebuilt};

const TEN_MILLIS: Duration = Duration::from_millis(10);

/// Ten milliseconds of flooding and as long to drain. Says whether each sample was one of the flood's.
fn flood(mock: &Mock, size: &str, flows: u32) -> (FloodReport, FloodReport, Vec<bool>) {
    let frames = Prebuilt::new(&mock.traffic(Family::Ipv4, size, flows)).unwrap();
    let (mut generator, mut flood, stop) = (mock.generator(), Flood::new(&frames), AtomicBool::new(false));
    let mut samples = Vec::new();
    let mut sample =
        |port: usize, frame: &[u8]| samples.push(frames.original(port, frame).as_deref() == Some(frame));
    let report = flood.run(&mut generator, TEN_MILLIS, &stop, &mut sample).unwrap();
    let drained = flood.drain(&mut generator, TEN_MILLIS, &stop, &mut sample).unwrap();
    (report, drained, samples)
}

#[test]
fn a_slow_device_is_the_limit_and_every_frame_is_counted() {
    let mock = Mock::cable(1, Duration::ZERO);
    mock.world().ring = Some((1024, Duration::from_nanos(500)));
    let (report, drained, samples) = flood(&mock, "imix", 5000);
    assert!((report.pps() / 2e6 - 1.0).abs() < 0.001, "{report:?}");
    assert_eq!((report.limited_by(), drained.sent), (Limit::Device, 0));
    assert_eq!(
        (report.sent, report.received + drained.received),
        (mock.world().taken.len() as u64, report.sent)
    );
    assert_eq!(samples, [true; 12 + 5]);
    let world = mock.world();
    let destinations: HashSet<_> = world.taken.iter().map(|(_, _, frame)| &frame[30..34]).collect();
    assert_eq!(destinations.len(), 5000);
}

#[test]
fn a_generator_that_never_waits_is_the_limit() {
    let mock = Mock::cable(2, Duration::ZERO);
    mock.world().cost = Duration::from_micros(1);
    assert_eq!(flood(&mock, "64", 1).0.limited_by(), Limit::Generator);
}

#[test]
fn time_off_the_cpu_is_not_waiting_for_the_device() {
    // With half of the time left it waits a good deal, as it does for a device on its own CPU.
    for (from, wanted) in [(200, Limit::Generator), (5000, Limit::Generator), (9500, Limit::Device)] {
        let (mock, from) = (Mock::cable(1, Duration::ZERO), Duration::from_micros(from));
        mock.world().ring = Some((16, Duration::from_micros(5)));
        mock.world().stall = Some((Mock::START + from, Mock::START + TEN_MILLIS));
        let report = flood(&mock, "64", 1).0;
        assert_eq!(report.limited_by(), wanted, "{report:?}");
        assert!(report.waiting <= from + Duration::from_micros(100), "{report:?}");
    }
}

#[test]
fn a_lost_link_is_the_limit() {
    let mock = Mock::cable(2, Duration::ZERO);
    mock.world().cost = Duration::from_micros(1);
    mock.world().up.end = Mock::START + TEN_MILLIS / 2;
    assert_eq!(flood(&mock, "64", 1).0.limited_by(), Limit::Link);
}

#[test]
fn a_frame_on_the_wrong_port_has_no_original() {
    let mock = Mock::new(2, |_, port, frame| vec![(Duration::ZERO, port, frame)]);
    mock.world().cost = Duration::from_micros(2);
    assert_eq!(flood(&mock, "64", 1).2, [false; 2]);
}

#[test]
fn a_million_jumbo_frames_are_prebuilt_and_sent_whole() {
    let mock = Mock::cable(1, Duration::ZERO);
    mock.world().cost = Duration::from_micros(20);
    let (report, _, samples) = flood(&mock, "9000", 1_000_000);
    assert!(report.sent >= 500 && samples == [true]);
    assert!(mock.world().taken.iter().all(|(_, _, frame)| frame[54..] == [0; 8996 - 54]));
}
