//! The client against servers with habits of their own.

use penstock_packet::{ipv4, set_be16};

use super::*;

const FIN: u8 = 0x01;
const SYN: u8 = 0x02;
const RST: u8 = 0x04;
const ACK: u8 = 0x10;
const SLOW: Duration = Duration::from_secs(1);

/// What a client's segment asks for.
#[derive(Clone, Copy)]
enum Asks {
    Open,
    Data(u16),
    Close,
}

/// A segment of the server's: its delay, flags, place among the bytes that it answers, and length.
type Answer = (Duration, u8, u16, u16);

fn reply(to: &[u8], asks: Asks, (_, flags, place, len): Answer) -> Vec<u8> {
    let seq = u32::from_be_bytes(field(to, PORTS_AT + 4));
    let ack = seq.wrapping_add(if let Asks::Data(len) = asks { len.into() } else { 1 });
    let [seq, ack] = [seq.wrapping_add(place.into()), ack].map(u32::to_be_bytes);
    let network = [&to[6..12], &to[..6], &to[12..26], &to[30..34], &to[26..30]].concat();
    let tcp = [&to[36..38], &to[34..36], &seq, &ack, &[0x50, flags, 0xff, 0xff, 0, 0, 0, 0]].concat();
    let mut frame = [network, tcp, vec![0; len.into()]].concat();
    set_be16(&mut frame, 16, 40 + len);
    ipv4::set_checksum(&mut frame[14..PORTS_AT]);
    frame
}

/// One connection of five requests, with a server that answers as `habit` says.
fn against(
    habit: fn(Asks) -> Vec<Answer>,
    drain: Duration,
    mut garble: impl FnMut(&mut Vec<u8>) + Send + 'static,
) -> Outcome {
    let mock = Mock::new(1, move |_, _, frame| {
        let asks = match (frame[FLAGS_AT], be16(&frame, 16) - 40) {
            (SYN, _) => Asks::Open,
            (flags, _) if flags & FIN != 0 => Asks::Close,
            (_, 0) => return vec![],
            (_, len) => Asks::Data(len),
        };
        let delivery = |answer: Answer| {
            let mut frame = reply(&frame, asks, answer);
            garble(&mut frame);
            (answer.0, 0, frame)
        };
        habit(asks).into_iter().map(delivery).collect()
    });
    let trial = Trial { drain, ..Trial::once(TPS) };
    Scenario::new(Kind::TcpTput, 1).run_client(&mut mock.generator(), trial, &false.into()).unwrap()
}

fn prompt(asks: Asks) -> Vec<Answer> {
    match asks {
        Asks::Open => vec![(DELAY, SYN | ACK, 0, 0)],
        Asks::Data(len) => vec![(DELAY, ACK, 0, len)],
        Asks::Close => vec![(DELAY, FIN | ACK, 0, 0)],
    }
}

#[test]
fn a_server_may_be_slow_and_may_join_or_split_its_segments() {
    let slow = |asks| match asks {
        Asks::Open => prompt(asks),
        Asks::Data(len) => vec![(DELAY, ACK, 0, 0), (SLOW, ACK, 0, len)],
        Asks::Close => vec![(DELAY, ACK, 0, 0), (SLOW, FIN | ACK, 0, 0)],
    };
    let split = |asks| match asks {
        Asks::Data(len) => vec![(DELAY, ACK, 0, 1), (SLOW, ACK, 1, len - 1)],
        _ => prompt(asks),
    };
    for habit in [prompt, slow, split] {
        let outcome = against(habit, 7 * SLOW, |_| {});
        assert_eq!((outcome.transactions.completed, outcome.intended(), outcome.lost()), (1, 14, 0));
        assert_eq!(outcome.ignored, Ignored::default());
    }
}

#[test]
fn a_server_that_closes_or_resets_instead_of_replying_has_reset() {
    let closes = |asks| if let Asks::Data(_) = asks { vec![(DELAY, FIN | ACK, 0, 0)] } else { prompt(asks) };
    let resets = |asks| if let Asks::Data(_) = asks { vec![(DELAY, RST, 0, 0)] } else { prompt(asks) };
    for habit in [closes, resets] {
        let outcome = against(habit, 7 * SLOW, |_| {});
        let wanted = Transactions { asked: 1, started: 1, established: 1, completed: 0, reset: 1 };
        assert_eq!((outcome.transactions, outcome.lost()), (wanted, 12));
    }
}

#[test]
fn no_answer_causes_a_panic_or_counts_twice() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let garble = move |frame: &mut Vec<u8>| {
            // The last bytes of the sequence numbers, the header's length, and the flags.
            let at = random.choice([PORTS_AT + 7, PORTS_AT + 11, FLAGS_AT - 1, FLAGS_AT]).unwrap();
            frame[at] ^= if random.u8(..3) == 0 { 1 << random.u8(..8) } else { 0 };
        };
        let Outcome { transactions, packets, .. } =
            against(|asks| prompt(asks).repeat(3), 100 * DELAY, garble);
        assert!(transactions.completed + transactions.reset <= 1, "{seed}: {transactions:?}");
        assert!(packets.received <= packets.expected, "{seed}: {packets:?}");
    }
}
