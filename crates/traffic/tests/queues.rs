//! Ports with several queues.

mod mock;

use std::{collections::HashSet, sync::atomic::AtomicBool, time::Duration};

use mock::Mock;
use penstock_traffic::{Family, Flood, Prebuilt, Traffic, Trial};

const TEN_MILLIS: Duration = Duration::from_millis(10);

/// Three queues of which each is slower than the last, and all answer on the first.
fn device_and_traffic(flows: u32) -> (Mock, Traffic) {
    let mock = Mock::new(3, |_, queue, frame| vec![(Duration::from_millis(queue as u64), 0, frame)]);
    mock.world().cost = Duration::from_micros(2);
    (mock, Mock::cable(1, Duration::ZERO).traffic(Family::Ipv4, "64", flows))
}

/// How many flows each queue took. They add up to all flows only if none took two queues.
fn flows_by_queue(mock: &Mock) -> [usize; 3] {
    let world = mock.world();
    let flows: HashSet<_> = world.taken.iter().map(|(queue, _, frame)| (*queue, &frame[30..34])).collect();
    [0, 1, 2].map(|queue| flows.iter().filter(|flow| flow.0 == queue).count())
}

#[test]
fn each_flow_keeps_to_one_queue_and_queues_may_overtake_each_other() {
    for (flows, wanted) in [(100, [33, 33, 34]), (2, [1, 1, 0])] {
        let ((mock, traffic), stop) = (device_and_traffic(flows), AtomicBool::new(false));
        let trial = Trial::new(60_000.0, TEN_MILLIS, TEN_MILLIS).unwrap();
        let counts = mock.generator_with(3).paced(&traffic, trial, &stop).unwrap().counts;
        assert_eq!((counts.received, counts.reordered, flows_by_queue(&mock)), (600, 0, wanted));

        let (mock, frames) = (device_and_traffic(flows).0, Prebuilt::new(&traffic).unwrap());
        let mut generator = mock.generator_with(3);
        Flood::new(&frames).run(&mut generator, TEN_MILLIS, &stop, &mut |_, _| {}).unwrap();
        assert_eq!((flows_by_queue(&mock), generator.in_flight()), (wanted, 3 * 2 * 1024));
    }
}

#[test]
fn frames_in_flight_are_bounded_by_the_rings_each_way() {
    let mock = Mock::cable(2, Duration::ZERO);
    (mock.world().ring, mock.world().way_out) = (Some((16, TEN_MILLIS)), 64);
    assert_eq!(mock.generator().in_flight(), 2 * (16 + 64));
}
