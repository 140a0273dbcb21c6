//! What the generator's analyser, and the stateful client and server, make of a device that damages frames.
//!
//! The first byte picks the trial. Each four after it are a fault.

// The generator's own tests use the rest of it.
#[allow(dead_code)]
#[path = "../../traffic/tests/mock/mod.rs"]
mod mock;

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use mock::{Delivery, Mock};
use penstock_packet::{be16, ethernet::ether_type::IPV4, field};
use penstock_runtime::{Pool, PoolPart};
use penstock_stateful::{Kind, Scenario, Transactions};
use penstock_traffic::{Family, Generator};

use crate::{Seeds, frames};

const DELAY: Duration = Duration::from_micros(20);
const DRAIN: Duration = Duration::from_millis(20);
const TRIALS: u8 = 10;

thread_local! {
    static POOL: Arc<Pool> = Pool::new(&[PoolPart { node: None, buffers: 4096 }]).unwrap();
}

/// What arrives for the frame of this `number`. A fault names a frame, a kind, a place and a value.
fn damaged(faults: &[[u8; 4]], number: usize, port: usize, mut frame: Vec<u8>) -> Vec<Delivery> {
    // Mending would make data of its padding.
    if be16(&frame, 12) == IPV4 {
        frame.truncate(14 + usize::from(be16(&frame, 16)));
    }
    let mut deliveries = vec![(DELAY, port, frame)];
    for &[_, kind, at, value] in faults.iter().filter(|fault| usize::from(fault[0]) == number).take(16) {
        let Some((delay, _, frame)) = deliveries.last_mut() else { break };
        let at = usize::from(at) % frame.len();
        match kind % 8 {
            0 | 1 => frame[at] ^= value,
            2 | 3 => frame.resize(14 + at + 8 * usize::from(value), 0),
            4 => *delay += DELAY * u32::from(value),
            5 => *frame = frames::reply(frame),
            6 => deliveries.extend_from_within(deliveries.len() - 1..),
            _ => drop(deliveries.pop()),
        }
        if let (1 | 3, Some((.., frame))) = (kind % 8, deliveries.last_mut()) {
            frames::mend(frame, 0, &[]);
        }
    }
    deliveries
}

/// The answer of a server that echoes each datagram, and each segment but a bare acknowledgement.
fn echo(frame: &[u8]) -> Option<Vec<u8>> {
    let mut reply = frames::reply(frame);
    reply.truncate(14 + usize::from(be16(frame, 16)));
    if frame[23] == penstock_packet::protocol::TCP {
        let data = reply.len() - 34 - usize::from(frame[46] >> 4) * 4;
        let len = Some(data as u32 + u32::from(frame[47] & 3 != 0)).filter(|&len| len > 0)?;
        reply[42..46].copy_from_slice(&u32::from_be_bytes(field(frame, 38)).wrapping_add(len).to_be_bytes());
        reply[47] |= 0x10;
    }
    frames::mend(&mut reply, 0, &[]);
    Some(reply)
}

/// Says whether nothing was lost. No count may ever exceed what was sent.
pub fn check(data: &[u8]) -> bool {
    let Some((trial, faults)) = data.split_first() else { return false };
    let (trial, faults) = (usize::from(trial % TRIALS), faults.as_chunks().0.to_vec());
    let is_alone = (4..8).contains(&trial);
    let distinct = Arc::new(Mutex::new(HashSet::new()));
    let delivered = Arc::clone(&distinct);
    let mock = Mock::new(if is_alone { 1 } else { 2 }, move |number, port, frame| match is_alone {
        true if be16(&frame, 12) != IPV4 => Vec::new(),
        true => echo(&frame).map_or(Vec::new(), |reply| damaged(&faults, number, port, reply)),
        false => {
            let deliveries = damaged(&faults, number, port ^ 1, frame);
            delivered.lock().unwrap().extend(deliveries.iter().map(|(.., frame)| frame.clone()));
            deliveries
        }
    });
    mock.world().poll_gap = 5 * DELAY;
    let pool = POOL.with(Arc::clone);
    let mut generator = Generator::new(mock.ports(1), pool.buffers(0), Box::new(mock.clone()));
    let is_whole = match trial {
        ..8 => transact(&mut generator, Kind::ALL[trial % 4], is_alone),
        _ => {
            let traffic = mock.traffic([Family::Ipv4, Family::Ipv6][trial % 2], "78,200", 3);
            let trial = penstock_traffic::Trial::new(10_000.0, DRAIN / 4, DRAIN).unwrap();
            let counts = generator.paced(&traffic, trial, &false.into()).unwrap().counts;
            assert!(counts.received <= distinct.lock().unwrap().len() as u64, "a copy counted: {counts:?}");
            counts.lost == 0
        }
    };
    drop(generator);
    assert_eq!(pool.outstanding(), 0, "buffers leaked");
    is_whole
}

fn transact(generator: &mut Generator, kind: Kind, is_alone: bool) -> bool {
    let trial = penstock_stateful::Trial { drain: DRAIN, ..penstock_stateful::Trial::once(10_000.0) };
    let run = if is_alone { Scenario::run_client } else { Scenario::run };
    let outcome = match run(&Scenario::new(kind, 3), generator, trial, &false.into()) {
        Ok(outcome) => outcome,
        Err(error) if error.to_string().contains("MSS") => return false,
        Err(error) => panic!("{error}"),
    };
    let Transactions { asked, started, established, completed, reset } = outcome.transactions;
    assert!(
        [completed, established, started, asked].is_sorted() && completed + reset <= started,
        "{outcome:?}"
    );
    assert!(outcome.packets.received <= outcome.packets.expected, "{outcome:?}");
    completed == asked
}

/// Each trial, with faults that change nothing.
pub fn seeds() -> Seeds {
    (0..TRIALS)
        .map(|trial| vec![trial, 0, 1, 47, 0, 1, 1, 45, 0, 2, 4, 0, 0, 4, 1, 47, 0, 5, 0, 60, 0])
        .collect()
}

#[test]
fn damaged_answers_are_never_counted_twice() {
    crate::mutation::feed_parser(&seeds(), 5000, check);
}
