//! What is known of the frames that bear one tag, to their sender and to whoever receives them.

use std::sync::{
    Arc, Mutex,
    atomic::{
        AtomicBool, AtomicU64, AtomicUsize,
        Ordering::{Acquire, Relaxed},
    },
};

use penstock_packet::{ethernet::FCS_LEN, field};
use penstock_runtime::{Counter, Packet, cpu::Isa};
use penstock_traffic::{Arrival, Latencies, Limit, Window};

use super::locked;
use crate::{Content, Stream, Timing, Tracking, stamp};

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
        // A flood's rate is far more than it will reach.
        let pps = stream.pace.pps / if stream.pace.timing == Timing::Flood { 20.0 } else { stride as f64 };
        let remembered = ((pps * REMEMBERED_SECONDS) as u64).max(LEAST_REMEMBERED);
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
        let built = self.sending.built.load(Acquire);
        let (latest_time, mut counted) = (self.sending.latest_time.load(Relaxed), 0);
        while let rest @ [first, ..] = &packets[counted..]
            && let Some(stamp) = stamp_of(first, at)
            && let Some(sequence) = stamp::restore(u32::from_be_bytes(field(stamp, 4)), built.wrapping_sub(1))
            && sequence < built
            && self.in_order(&rest[..1], at, sequence).0 == 1
        {
            let most = match tally.window.note(sequence) {
                Arrival::InOrder => (built - sequence).min(rest.len() as u64) as usize,
                Arrival::Reordered => 1,
                other => {
                    *(if other == Arrival::Duplicate { &mut tally.duplicate } else { &mut tally.late }) += 1;
                    counted += 1;
                    continue;
                }
            };
            let ((run, bytes), highest) =
                (self.in_order(&rest[..most], at, sequence), &mut tally.highest[reading.queue]);
            tally.window.note_next(run as u64 - 1);
            tally.reordered += u64::from(sequence < *highest);
            *highest = (sequence + run as u64 - 1).max(*highest);
            tally.received += run as u64;
            tally.received_bytes += (bytes + run * FCS_LEN) as u64;
            if let Some(latencies) = &mut tally.latencies {
                time(&rest[..run], at, [latest_time, reading.now], latencies);
            }
            counted += run;
        }
        counted
    }

    /// How many of the first of `packets` are whole and are its frames from `sequence` on, and their bytes.
    #[inline(always)]
    fn in_order(&self, packets: &[Packet], at: usize, sequence: u64) -> (usize, usize) {
        let (tails, mark) = (&self.tails[..], u64::from(u32::from_be_bytes(stamp::mark(self.tag))) << 32);
        let [mut place, stride] = match tails.len() as u64 {
            1 => [0; 2],
            round => {
                [self.first + sequence * self.stride, self.stride].map(|number| (number % round) as usize)
            }
        };
        let (mut run, mut bytes) = (0, 0);
        for packet in packets {
            let wanted = mark | u64::from((sequence + run as u64) as u32);
            let is_next =
                stamp_of(packet, at).is_some_and(|stamp| u64::from_be_bytes(field(stamp, 0)) == wanted);
            if !is_next || packet.len() < at + usize::from(tails[place]) {
                break;
            }
            place = (place + stride).checked_sub(tails.len()).unwrap_or(place + stride);
            (run, bytes) = (run + 1, bytes + packet.len());
        }
        (run, bytes)
    }
}

#[inline(always)]
fn stamp_of(packet: &Packet, at: usize) -> Option<&[u8; stamp::FULL_LEN]> {
    packet.head().get(at..)?.first_chunk()
}

/// Kept apart, so that it has the registers to itself.
#[inline(never)]
fn time(packets: &[Packet], at: usize, [latest_time, now]: [u64; 2], latencies: &mut Latencies) {
    let due = |stamp: &[u8; _]| stamp::restore(u32::from_be_bytes(field(stamp, 8)), latest_time).unwrap_or(0);
    let stamps = packets.iter().filter_map(|packet| stamp_of(packet, at));
    Isa::best().run(
        #[inline(always)]
        |_| latencies.record_all(stamps.map(|stamp| now.saturating_sub(due(stamp)))),
    );
}
