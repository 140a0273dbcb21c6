//! Trials through scripted devices, in simulated time.

mod faults;
mod limits;
mod lone_client;
// The generator's own tests use the rest of it.
#[allow(dead_code)]
#[path = "../../../traffic/tests/mock/mod.rs"]
mod mock;

use std::{collections::HashSet, sync::atomic::AtomicBool, time::Duration};

use mock::{Delivery, Mock};
use penstock_packet::{be16, field};
use penstock_stateful::{Ignored, Kind, NextHop, Outcome, Packets, Scenario, Transactions, Trial};

const DELAY: Duration = Duration::from_micros(20);
const SESSIONS: u32 = 200;
const TPS: f64 = 100_000.0;
/// Where the TCP or UDP header begins, and where TCP has its flags.
const PORTS_AT: usize = 34;
const FLAGS_AT: usize = 47;

fn across(port: usize, frame: Vec<u8>) -> Delivery {
    (DELAY, port ^ 1, frame)
}

fn try_run(mock: &Mock, scenario: Scenario, trial: Trial) -> Result<Outcome, String> {
    scenario.run(&mut mock.generator(), trial, &AtomicBool::new(false)).map_err(|error| error.to_string())
}

fn run(mock: &Mock, kind: Kind) -> Outcome {
    try_run(mock, Scenario::new(kind, SESSIONS), Trial::once(TPS)).unwrap()
}

#[track_caller]
fn assert_clean(outcome: &Outcome, asked: u64) {
    let all = Transactions { asked, started: asked, established: asked, completed: asked, reset: 0 };
    let expected = asked * outcome.kind.packets();
    assert_eq!(outcome.transactions, all, "{outcome:?}");
    assert_eq!(outcome.packets, Packets { expected, sent: expected, received: expected, surplus: 0 });
    assert_eq!((outcome.lost(), outcome.limited_by), (0, None));
}

/// The source address and port of each frame that the clients sent.
fn sources(mock: &Mock) -> Vec<([u8; 4], u16)> {
    let source = |(port, _, frame): &(usize, _, Vec<u8>)| {
        (*port == 0).then(|| (field(frame, 26), be16(frame, PORTS_AT)))
    };
    mock.world().taken.iter().filter_map(source).collect()
}

#[test]
fn each_session_has_one_transaction_of_the_nominal_packets() {
    for (kind, packets) in Kind::ALL.into_iter().zip([2, 7, 10, 16]) {
        let mock = Mock::cable(2, DELAY);
        let outcome = run(&mock, kind);
        assert_clean(&outcome, 200);
        assert_eq!((mock.world().taken.len(), outcome.seconds), (200 * packets, 0.002));
        assert_eq!(outcome.ignored, Ignored::default());
        let wanted = (0..200u16).map(|n| ([10, 0, 0, 1 + (n / 63) as u8], 1024 + n % 63));
        assert_eq!(HashSet::<_>::from_iter(sources(&mock)), wanted.collect());
    }
}

#[test]
fn data_frames_have_the_size_asked() {
    for kind in [Kind::UdpTput, Kind::TcpTput] {
        for size in [64, 100, 1518, 9000] {
            let mock = Mock::cable(2, DELAY);
            let scenario = Scenario { size, ..Scenario::new(kind, 10) };
            assert_clean(&try_run(&mock, scenario, Trial::once(TPS)).unwrap(), 10);
            let is_data = |frame: &[u8]| usize::from(be16(frame, 16)) + 18 == size && frame.len() + 4 == size;
            assert_eq!(mock.world().taken.iter().filter(|(_, _, frame)| is_data(frame)).count(), 100);
        }
    }
}

#[test]
fn transactions_start_evenly() {
    let mock = Mock::cable(2, DELAY);
    run(&mock, Kind::UdpCps);
    let world = mock.world();
    let starts = world.taken.iter().filter(|(port, ..)| *port == 0).map(|(_, at, _)| at.0 - Mock::START.0);
    assert!(starts.eq((0..200).map(|number| number * 10_000)));
}

#[test]
fn a_duration_goes_round_the_sessions() {
    for kind in Kind::ALL {
        let (mock, duration) = (Mock::cable(2, DELAY), Some(Duration::from_millis(7)));
        let outcome = try_run(&mock, Scenario::new(kind, SESSIONS), Trial { duration, ..Trial::once(TPS) });
        assert_clean(&outcome.unwrap(), 700);
        assert_eq!(HashSet::<_>::from_iter(sources(&mock)).len(), 200);
    }
}

#[test]
fn a_session_keeps_to_one_of_several_queues() {
    let mock = Mock::new(6, |_, port, frame| vec![(DELAY, (port + 3) % 6, frame)]);
    let scenario = Scenario::new(Kind::TcpTput, SESSIONS);
    assert_clean(&scenario.run(&mut mock.generator_with(3), Trial::once(TPS), &false.into()).unwrap(), 200);
    let world = mock.world();
    let ways: HashSet<_> =
        world.taken.iter().map(|(queue, _, frame)| (*queue, field::<12>(frame, 26))).collect();
    assert_eq!((ways.len(), ways.iter().map(|way| way.0).collect::<HashSet<_>>().len()), (400, 6));
}

#[test]
fn the_next_hop_is_found_by_arp() {
    let plain = Scenario::new(Kind::TcpCps, SESSIONS);
    let via = |ip: &str| {
        let scenario = Scenario { next_hop: NextHop::Ip(ip.parse().unwrap()), ..plain };
        try_run(&Mock::cable(2, DELAY), scenario, Trial::once(TPS))
    };
    assert_clean(&via("10.64.0.4").unwrap(), 200);
    assert_eq!(via("10.64.0.5").unwrap_err(), "the next hop 10.64.0.5 does not answer ARP on port 0");
}

#[test]
fn what_cannot_run_is_refused() {
    let (plain, once) = (Scenario::new(Kind::TcpTput, SESSIONS), Trial::once(TPS));
    let from = |ip: &str| Scenario {
        client: penstock_stateful::Side { ip: ip.parse().unwrap(), ..plain.client },
        ..plain
    };
    for (scenario, trial, why) in [
        (Scenario { sessions: 0, ..plain }, once, "1 to 16515072 sessions"),
        (Scenario { sessions: u32::MAX, ..plain }, once, "1 to 16515072 sessions"),
        (Scenario { size: 63, ..plain }, once, "64 to 9216 bytes"),
        (Scenario { servers: 0, ..plain }, once, "must be a server"),
        (Scenario { next_hop: NextHop::Ip([10, 0, 0, 4].into()), ..plain }, once, "among the addresses"),
        (from("255.255.255.254"), once, "not all unicast"),
        (from("10.63.255.254"), once, "overlap"),
        (plain, Trial::once(f64::NAN), "the rate"),
        (plain, Trial { duration: Some(Duration::MAX), ..once }, "365 days"),
    ] {
        let error = try_run(&Mock::cable(2, DELAY), scenario, trial).unwrap_err();
        assert!(error.contains(why), "{error}");
    }
    assert!(try_run(&Mock::cable(1, DELAY), plain, once).unwrap_err().contains("each need a port"));
}
