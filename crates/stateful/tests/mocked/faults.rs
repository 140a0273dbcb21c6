//! Devices that lose, repeat, delay, change and reset.

use penstock_packet::{checksum, set_be16};
use penstock_traffic::Limit;

use super::*;

const LONG: Trial = Trial { tps: TPS, duration: None, drain: Duration::from_secs(10) };

/// One transaction, whose frame numbered `victim` is given to `fault`.
fn with_fault(kind: Kind, victim: u64, fault: fn(usize, Vec<u8>) -> Vec<Delivery>) -> Outcome {
    let mock = Mock::new(2, move |number, port, frame| match number as u64 == victim {
        true => fault(port, frame),
        false => vec![across(port, frame)],
    });
    mock.world().poll_gap = Duration::from_millis(1);
    try_run(&mock, Scenario::new(kind, 1), Trial { drain: Duration::from_millis(300), ..LONG }).unwrap()
}

/// Sets a word of a TCP segment, and mends its checksum.
fn change(frame: &mut [u8], at: usize, word: u16) {
    let sum = checksum::adjusted(be16(frame, PORTS_AT + 16), be16(frame, at), word);
    set_be16(frame, at, word);
    set_be16(frame, PORTS_AT + 16, sum);
}

#[test]
fn tcp_makes_up_for_any_lost_packet_and_counts_it() {
    for victim in 0..16 {
        let outcome = with_fault(Kind::TcpTput, victim, |_, _| vec![]);
        assert_eq!(
            (outcome.transactions.completed, outcome.limited_by),
            (1, Some(Limit::Device)),
            "{victim}"
        );
        // Without the server's FIN, both the client's and its acknowledgement go again.
        assert_eq!(outcome.lost(), if victim == 14 { 2 } else { 1 }, "{victim}: {outcome:?}");
    }
}

#[test]
fn a_connection_fails_only_by_its_handshake_and_no_second_syn_hides_that() {
    for victim in 0..7 {
        let outcome = with_fault(Kind::TcpCps, victim, |_, _| vec![]);
        assert_eq!(
            (outcome.lost(), outcome.transactions.completed),
            if victim < 2 { (1, 0) } else { (0, 1) }
        );
    }
}

#[test]
fn a_lost_request_takes_its_reply_with_it() {
    for victim in 0..10 {
        let outcome = with_fault(Kind::UdpTput, victim, |_, _| vec![]);
        assert_eq!((outcome.lost(), outcome.transactions.completed), (if victim < 5 { 2 } else { 1 }, 0));
    }
    assert_eq!([0, 1].map(|victim| with_fault(Kind::UdpCps, victim, |_, _| vec![]).loss_ratio()), [1.0; 2]);
}

#[test]
fn any_duplicate_is_surplus() {
    for kind in [Kind::UdpTput, Kind::TcpTput] {
        for victim in 0..kind.packets() {
            let outcome = with_fault(kind, victim, |port, frame| vec![across(port, frame); 2]);
            assert_eq!((outcome.packets.received, outcome.transactions.completed), (kind.packets(), 1));
            assert!(outcome.packets.surplus > 0 && outcome.lost() > 0, "{victim}: {outcome:?}");
        }
    }
}

#[test]
fn a_duplicate_does_not_hide_a_loss() {
    let mock = Mock::new(2, |number, port, frame| vec![across(port, frame); [0, 2, 1][number.min(2)]]);
    let outcome = run(&mock, Kind::UdpCps);
    assert_eq!((outcome.lost(), outcome.packets.surplus), (1, 1));
}

#[test]
fn delay_and_reordering_are_no_loss() {
    for kind in Kind::ALL {
        let mut random = fastrand::Rng::with_seed(1);
        let mock = Mock::new(2, move |_, port, frame| {
            vec![(Duration::from_micros(random.u64(..20_000)), port ^ 1, frame)]
        });
        assert_clean(&run(&mock, kind), 200);
    }
}

#[test]
fn every_connection_outlasts_a_device_that_does_all_of_that() {
    let mut random = fastrand::Rng::with_seed(2);
    let mock = Mock::new(2, move |_, port, frame| {
        let copies = [0, 2, 1][random.usize(..50).min(2)];
        (0..copies).map(|_| (Duration::from_micros(random.u64(..5000)), port ^ 1, frame.clone())).collect()
    });
    let outcome = try_run(&mock, Scenario::new(Kind::TcpTput, SESSIONS), LONG).unwrap();
    assert_eq!((outcome.transactions.completed, outcome.ignored), (200, Ignored::default()));
    assert!((0.03..0.12).contains(&outcome.loss_ratio()), "{outcome:?}");
}

#[test]
fn an_earlier_trial_never_counts() {
    for kind in Kind::ALL {
        let earlier = Mock::cable(2, DELAY);
        run(&earlier, kind);
        let old = std::mem::take(&mut earlier.world().taken);
        let replay = |keeps: bool| {
            let mut old = old.clone().into_iter();
            let each = kind.packets() as usize;
            Mock::new(2, move |_, port, frame| {
                let stale = old.by_ref().take(each).map(|(port, _, frame)| across(port, frame));
                stale.chain(keeps.then(|| across(port, frame))).collect()
            })
        };
        let instead = run(&replay(false), kind);
        assert_eq!((instead.transactions.established, instead.packets.received), (0, 0), "{instead:?}");
        // One old connection in 30,000 falls within the server's window, and is answered.
        let (openings, slack) = if kind.is_tcp() { (200, 3 * kind.packets()) } else { (0, 0) };
        assert!((instead.ignored.stray + openings).abs_diff(200 * kind.packets()) <= slack, "{instead:?}");
        let beside = run(&replay(true), kind);
        assert_eq!((beside.lost(), beside.transactions.completed), (0, 200), "{beside:?}");
    }
}

#[test]
fn a_reset_ends_a_connection_only_if_it_is_exact() {
    fn reset(port: usize, frame: Vec<u8>, off_by: u16) -> Vec<Delivery> {
        let mut reset = frame.clone();
        change(&mut reset, FLAGS_AT - 1, be16(&frame, FLAGS_AT - 1) & 0xff00 | 0x14);
        for at in [PORTS_AT + 6, PORTS_AT + 10] {
            change(&mut reset, at, be16(&frame, at) ^ off_by);
        }
        vec![across(port, reset), across(port, frame)]
    }
    // The SYN's answer, and the second reply.
    for (victim, established) in [(1, 0), (5, 1)] {
        let exact = with_fault(Kind::TcpTput, victim, |port, frame| reset(port, frame, 0));
        assert_eq!(
            exact.transactions,
            Transactions { asked: 1, started: 1, established, completed: 0, reset: 1 }
        );
        let blind = with_fault(Kind::TcpTput, victim, |port, frame| reset(port, frame, 1));
        assert_eq!((blind.lost(), blind.transactions.reset, blind.ignored.stray), (0, 0, 1));
    }
}

#[test]
fn a_silent_server_is_asked_less_and_less_often_and_then_reset() {
    let mock = Mock::new(2, |number, port, frame| Vec::from_iter((number < 2).then(|| across(port, frame))));
    let outcome = try_run(&mock, Scenario::new(Kind::TcpTput, 1), LONG).unwrap();
    assert_eq!((outcome.transactions.completed, outcome.packets.surplus), (0, 4));
    let world = mock.world();
    let sent = world.taken[2..]
        .iter()
        .map(|(_, at, frame)| (at.since(Mock::START).as_millis() / 100, frame[FLAGS_AT]));
    assert_eq!(Vec::from_iter(sent), [(0, 0x18), (2, 0x18), (6, 0x18), (14, 0x18), (30, 0x18), (62, 0x14)]);
}

#[test]
fn a_failed_session_has_its_next_turn() {
    for kind in Kind::ALL {
        let mock =
            Mock::new(2, |number, port, frame| Vec::from_iter((number > 0).then(|| across(port, frame))));
        let trial = Trial { tps: 10_000.0, duration: Some(Duration::from_millis(60)), ..LONG };
        let outcome = try_run(&mock, Scenario::new(kind, SESSIONS), trial).unwrap();
        assert_eq!((outcome.transactions.started, outcome.transactions.completed), (600, 599));
    }
}

#[test]
fn a_wrong_checksum_is_a_loss() {
    for kind in Kind::ALL {
        let outcome = with_fault(kind, 1, |port, mut frame| {
            frame[PORTS_AT] ^= 1;
            vec![across(port, frame)]
        });
        assert!(outcome.ignored.damaged == 1 && outcome.lost() > 0, "{outcome:?}");
    }
}

#[test]
fn a_clamped_mss_is_an_error() {
    let mock = Mock::new(2, |number, port, mut frame| {
        if number == 1 {
            change(&mut frame, PORTS_AT + 22, 1400);
        }
        vec![across(port, frame)]
    });
    let error = try_run(&mock, Scenario { size: 1518, ..Scenario::new(Kind::TcpTput, 1) }, LONG).unwrap_err();
    assert_eq!(error, "a request of 1460 bytes is over the server's MSS of 1400; use smaller frames");
}

#[test]
fn no_frame_causes_a_panic() {
    for kind in Kind::ALL {
        let mut random = fastrand::Rng::with_seed(3);
        let mock = Mock::new(2, move |number, port, frame| {
            let mut garbled = frame.clone();
            let at = random.usize(6..frame.len().min(58) / 2) * 2;
            change(&mut garbled, at, be16(&frame, at) ^ 1 << random.u8(..16));
            if random.bool() {
                penstock_packet::ipv4::set_checksum(&mut garbled[14..PORTS_AT]);
            }
            garbled.truncate(random.usize(1..4 * frame.len()));
            [across(port, garbled), across(port, frame)]
                .into_iter()
                .skip(usize::from(number > 20_000))
                .collect()
        });
        let outcome = run(&mock, kind);
        assert!(outcome.packets.received <= outcome.packets.expected, "{outcome:?}");
        assert!(outcome.ignored.damaged > 0 && outcome.ignored.foreign > 0, "{outcome:?}");
    }
}
