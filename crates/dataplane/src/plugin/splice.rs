use std::{fmt, ops::Range};

use penstock_packet::ethernet;
use penstock_runtime::{Buffers, MAX_FRAME, Packet};

/// A frame could not take its new length: no buffer is free, or no frame can be so long or so short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NoRoom;

impl fmt::Display for NoRoom {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("there is no room for a frame of that length")
    }
}

impl std::error::Error for NoRoom {}

/// [`Buffers::splice`], within the lengths that an Ethernet frame can have.
#[inline]
pub fn splice(
    buffers: &mut Buffers,
    packet: &mut Packet,
    removed: Range<usize>,
    inserted: &[u8],
) -> Result<(), NoRoom> {
    let len = packet.len() - packet.head()[removed.clone()].len() + inserted.len();
    if len > MAX_FRAME || (len < ethernet::HEADER_LEN && len < packet.len()) {
        return Err(NoRoom);
    }
    buffers.splice(packet, removed, inserted).map_err(|_| NoRoom)
}
