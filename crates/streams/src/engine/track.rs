//! What is known of the frames that bear one tag, to their sender and to whoever receives them.

use std::sync::{
    Arc, Mutex,
    atomic::{
        AtomicBool, AtomicU64, AtomicUsize,
        Ordering::{Acquire, Relaxed},
    },
};

use penstock_packet::{ethernet::FCS_LEN, field};
use penstock_runtime::{Counter, Packet};
use penstock_traffic::{Arrival, Latencies, Limit, Window};

use super::locked;
use crate::{Content, Stream, Tracking, stamp};

/// A frame is late once it is overtaken by this many seconds of its stream, and by this many frames.
const REMEMBERED_SECONDS: f64 = 8.0;
const LEAST_REMEMBERED: u64 = 1 << 16;

/// One queue's part in one run of a stream.
pub(super) struct Track {
    pub tag: u16,
    /// A bit for each port that may receive it.
    pub to: u64,
    pub tracking: Tracking,
    /// The bytes from the stamp to the frame's end, for one round of sizes.
    tails: Vec<u16>,
    shortest_tail: u16,
    /// Its frames' numbers in the stream.
    pub first: u64,
    pub stride: u64,
    /// Where its stamp was last found. The device may have added or removed headers.
    pub found_at: AtomicUsize,
    pub sending: Sending,
    pub tally: Mutex<Tally>,
}

/// Written by the sender alone.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Sending {
    /// The frames built, and the time in the stamp of the last. Both are set before it can arrive.
    pub built: AtomicU64,
    pub latest_time: AtomicU64,
    pub sent: Counter,
    pub sent_bytes: Counter,
    pub is_over: AtomicBool,
    /// Once it is over: the frames unsent, and why it was behind.
    pub shortfall: Mutex<(u64, Option<Limit>)>,
}

#[repr(align(128))]
pub(super) struct Tally {
    pub received: u64,
    pub received_bytes: u64,
    pub duplicate: u64,
    pub reordered: u64,
    pub late: u64,
    /// When the first and the last frame were read.
    pub arrivals: Option<[u64; 2]>,
    pub latencies: Option<Latencies>,
    window: Window,
    /// The highest sequence number on each queue, since only frames of one queue are in any order.
    highest: Vec<u64>,
}

/// Where and when frames were read.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    /// Numbered over all ports.
    pub queue: usize,
    pub now: u64,
}

impl Track {
    pub fn new(stream: &Stream, tag: u16, [first, stride]: [usize; 2], all_queues: usize) -> Arc<Self> {
        let (tails, stamp_at): (Vec<_>, _) = match &stream.content {
            Content::Built(template) => (
                template.lengths.iter().map(|len| len - template.stamp_at as u16).collect(),
                template.stamp_at,
            ),
            Content::Recorded(_) => (Vec::new(), 0),
        };
        let tracking = stream.content.tracking();
        let remembered = ((stream.pace.pps * REMEMBERED_SECONDS) as u64).max(LEAST_REMEMBERED);
        let remembered = remembered.min(stream.pace.frames.unwrap_or(u64::MAX)).max(1);
        let tally = Tally {
            received: 0,
            received_bytes: 0,
            duplicate: 0,
            reordered: 0,
            late: 0,
            arrivals: None,
            latencies: (tracking == Tracking::Full).then(Latencies::default),
            window: Window::new(if tracking == Tracking::Full { remembered } else { 1 }),
            highest: vec![0; all_queues],
        };
        Arc::new(Self {
            tag,
            to: stream.to.iter().fold(0, |bits, port| bits | 1 << port),
            tracking,
            shortest_tail: tails.iter().copied().min().unwrap_or(0),
            tails,
            first: first as u64,
            stride: stride as u64,
            found_at: stamp_at.into(),
            sending: Sending::default(),
            tally: Mutex::new(tally),
        })
    }

    /// Counts those at the front of `packets` that are whole and bear its stamp at `at`, and says how many.
    #[inline]
    pub fn count(&self, packets: &[Packet], at: usize, reading: Reading) -> usize {
        let mut tally = locked(&self.tally);
        let counted = match self.tracking {
            Tracking::Full => self.count_stamped(&mut tally, packets, at, reading),
            _ => {
                let is_ours = |packet: &&Packet| {
                    stamp::tag_at(packet.head(), at) == Some(self.tag)
                        && packet.len() - at >= self.shortest_tail.into()
                };
                let ours = &packets[..packets.iter().take_while(is_ours).count()];
                tally.received += ours.len() as u64;
                tally.received_bytes +=
                    ours.iter().map(|packet| (packet.len() + FCS_LEN) as u64).sum::<u64>();
                ours.len()
            }
        };
        if counted > 0 {
            tally.arrivals.get_or_insert([reading.now; 2])[1] = reading.now;
        }
        counted
    }

    #[inline(always)]
    fn count_stamped(&self, tally: &mut Tally, packets: &[Packet], at: usize, reading: Reading) -> usize {
        let Some(latest) = self.sending.built.load(Acquire).checked_sub(1) else { return 0 };
        let (latest_time, mark) = (self.sending.latest_time.load(Relaxed), stamp::mark(self.tag));
        let (mut highest, mut counted) = (tally.highest[reading.queue], 0);
        for packet in packets {
            let Some(stamp) = packet.head().get(at..at + stamp::FULL_LEN).filter(|stamp| stamp[..4] == mark)
            else {
                break;
            };
            let [sequence, time] = [4, 8].map(|at| u32::from_be_bytes(field(stamp, at)));
            let is_whole = |&sequence: &u64| packet.len() - at >= self.tail(sequence).into();
            let Some(sequence) = stamp::restore(sequence, latest).filter(is_whole) else { break };
            counted += 1;
            match tally.window.note(sequence) {
                Arrival::Duplicate => tally.duplicate += 1,
                Arrival::Forgotten => tally.late += 1,
                Arrival::InOrder | Arrival::Reordered => {
                    tally.reordered += u64::from(sequence < highest);
                    highest = highest.max(sequence);
                    tally.received += 1;
                    tally.received_bytes += (packet.len() + FCS_LEN) as u64;
                    if let Some(latencies) = &mut tally.latencies {
                        let due = stamp::restore(time, latest_time).unwrap_or(0);
                        latencies.record(reading.now.saturating_sub(due));
                    }
                }
            }
        }
        tally.highest[reading.queue] = highest;
        counted
    }

    #[inline(always)]
    fn tail(&self, sequence: u64) -> u16 {
        match self.tails[..] {
            [only] => only,
            _ => self.tails[((self.first + sequence * self.stride) % self.tails.len() as u64) as usize],
        }
    }
}
