//! Moving frames, each behind a virtio-net header, between pool buffers and a descriptor.

use std::{
    io::{IoSlice, IoSliceMut},
    os::fd::BorrowedFd,
};

use penstock_packet::ethernet::TAG_LEN;
use penstock_runtime::{BUFFER_LEN, Batch, Context, LONGEST_CHAIN, MAX_FRAME, Offload, Packet, Pool};
use rustix::io::Errno;

use crate::TOO_LONG;

pub type Header = [u8; Offload::VIRTIO_LEN];
/// A VLAN tag that Linux took out of a frame.
pub type Tag = Option<[u8; TAG_LEN]>;

/// Where a tag belongs: behind the two addresses.
pub const TAG_AT: usize = 12;
/// A receive stops at this many bytes, so that large segments are sent while they are in the cache.
pub const MOST_BYTES: usize = 256 << 10;

/// Adds `packet` to `batch` with what `header` asks for, or drops it. The header knows nothing of a
/// `tag` that was put back.
#[inline(always)]
pub fn admit(mut packet: Packet, header: &Header, tag: Tag, context: &mut Context, batch: &mut Batch) {
    let mut header = *header;
    if tag.is_some() {
        let start = u16::from_le_bytes([header[6], header[7]]).saturating_add(TAG_LEN as u16);
        header[6..8].copy_from_slice(&start.to_le_bytes());
    }
    match Offload::from_virtio(&header, packet.len()) {
        Ok(None) => {}
        Ok(Some(offload)) => context.buffers.pool().set_offload(&mut packet, offload),
        Err(reason) => {
            context.drops.add(reason, 1);
            return context.buffers.free(packet);
        }
    }
    batch.push(packet);
}

/// Reads one frame of at most `longest` bytes straight into buffers, and gives its length. It stays
/// unread, with `NOBUFS`, if the pool has too few.
pub fn read(
    from: BorrowedFd,
    longest: usize,
    tag: Tag,
    context: &mut Context,
    batch: &mut Batch,
) -> Result<usize, Errno> {
    let (mut offsets, mut header) = ([0; LONGEST_CHAIN], Header::default());
    let gap = tag.map_or(0, |tag| tag.len());
    let wanted = (longest + gap).div_ceil(BUFFER_LEN).clamp(1, LONGEST_CHAIN);
    let taken = context.buffers.take_raw(&mut offsets[..wanted]);
    let (offsets, pool) = (&offsets[..taken], context.buffers.pool());
    // The last buffer is the warmest, so the frame begins there.
    // SAFETY: the buffers are ours, and each is borrowed once, until the read is over.
    let mut buffers = offsets.iter().rev().map(|&offset| unsafe {
        std::slice::from_raw_parts_mut(pool.base().add(offset as usize).as_ptr(), BUFFER_LEN)
    });
    let outcome = match buffers.next().filter(|_| taken == wanted) {
        None => Err(Errno::NOBUFS),
        Some(first) => {
            let (addresses, rest) = first.split_at_mut(TAG_AT);
            if let Some(tag) = tag {
                rest[..gap].copy_from_slice(&tag);
            }
            let mut pieces = [&mut header[..], addresses, &mut rest[gap..]].into_iter().chain(buffers);
            let mut pieces: [_; LONGEST_CHAIN + 2] =
                std::array::from_fn(|_| IoSliceMut::new(pieces.next().unwrap_or_default()));
            rustix::io::readv(from, &mut pieces[..wanted + 2])
        }
    };
    let outcome = outcome.map(|len| len.saturating_sub(header.len()) + gap);
    let mut unused = offsets;
    match outcome {
        Ok(len) if len <= MAX_FRAME.min(taken * BUFFER_LEN) => {
            let chain;
            (unused, chain) = offsets.split_at(taken - len.div_ceil(BUFFER_LEN).max(1));
            // SAFETY: just enough of our buffers are linked, in the order that they were filled.
            let packet = unsafe {
                chain.windows(2).for_each(|pair| pool.link(pair[1], pair[0]));
                Packet::from_raw(pool.base().add(offsets[taken - 1] as usize), len as u32)
            };
            admit(packet, &header, tag, context, batch);
        }
        Ok(_) => context.drops.add(TOO_LONG, 1),
        Err(_) => {}
    }
    // SAFETY: these are ours, and in no packet.
    unsafe { context.buffers.free_raw(unused) };
    outcome
}

/// Gives `write` the pieces of each of `packets`, its header first.
pub fn with_pieces<T>(pool: &Pool, packets: &[Packet], write: impl FnOnce(&[&[IoSlice]]) -> T) -> T {
    let header = |packet| pool.offload(packet).map_or(Header::default(), Offload::to_virtio);
    let headers: Vec<_> = packets.iter().map(header).collect();
    let mut pieces = Vec::with_capacity(2 * packets.len());
    for (header, packet) in headers.iter().zip(packets) {
        pieces.push(IoSlice::new(header));
        pieces.extend(pool.segments(packet).map(IoSlice::new));
    }
    let mut rest = &pieces[..];
    let frames = packets.iter().filter_map(|packet| rest.split_off(..1 + pool.chain(packet).len()));
    write(&frames.collect::<Vec<_>>())
}
