//! Copies of the frames at a port.

use std::sync::Arc;

use penstock_packet::pcap::Record;
use penstock_runtime::{Context, Packet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::watch::Parcel;

/// What a capture keeps.
#[derive(Clone, Copy, Debug)]
pub struct Capture {
    /// Both, if none.
    pub direction: Option<Direction>,
    /// The most bytes of each frame.
    pub snap: usize,
}

/// Which way a frame crosses a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    /// The port received it.
    In,
    /// The port was given it to send.
    Out,
}

/// Frames that crossed a port together.
#[allow(missing_docs)]
pub struct Frames {
    pub port: Arc<str>,
    pub direction: Direction,
    time: u64,
    /// Of each, as it was kept and as it was.
    lengths: Vec<(usize, usize)>,
    bytes: Vec<u8>,
}

impl Frames {
    /// In their order.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        self.lengths.iter().scan(&self.bytes[..], |rest, &(kept, original_len)| {
            Some(Record { time: self.time, frame: rest.split_off(..kept)?, original_len })
        })
    }
}

impl Capture {
    pub(super) fn copy(
        self,
        packets: &[&Packet],
        port: Arc<str>,
        direction: Direction,
        context: &Context,
    ) -> Parcel<Frames> {
        let lengths: Vec<_> =
            packets.iter().map(|packet| (packet.len().min(self.snap), packet.len())).collect();
        let mut bytes = Vec::with_capacity(lengths.iter().map(|(kept, _)| kept).sum());
        for (packet, (kept, _)) in packets.iter().zip(&lengths) {
            let end = bytes.len() + kept;
            for segment in context.buffers.pool().segments(packet) {
                bytes.extend_from_slice(&segment[..segment.len().min(end - bytes.len())]);
            }
        }
        let size = size_of::<Parcel<Frames>>() + size_of_val(&lengths[..]) + bytes.len();
        let item = Frames { port, direction, time: context.now.0, lengths, bytes };
        Parcel { item, packets: packets.len() as u64, bytes: size }
    }
}
