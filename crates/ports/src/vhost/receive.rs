//! Frames from the driver's transmit queue.

use std::mem::MaybeUninit;

use penstock_runtime::{BATCH, BUFFER_LEN, Batch, Context, DropReason, MAX_FRAME, Offload, Packet, cpu};

use super::{
    Fault,
    chain::Pieces,
    lag::Lag,
    ring::{AHEAD, Plain, Ring, STRETCH},
};
use crate::{TOO_LONG, region::copy};

type Header = [u8; Offload::VIRTIO_LEN];

#[derive(Default)]
pub struct Receiver {
    pieces: Pieces,
    scratch: Vec<u8>,
    lag: Lag,
}

impl Receiver {
    #[inline(always)]
    pub fn receive(
        &mut self,
        ring: &mut Ring,
        context: &mut Context,
        batch: &mut Batch,
        limit: usize,
    ) -> Result<(), Fault> {
        let (mut left, header_len) = (ring.waiting()?.min(limit).min(BATCH), ring.features.header_len());
        let mut lag = self.lag.after_poll(ring, left);
        ring.advance(0, lag);
        let mut found = [MaybeUninit::uninit(); STRETCH];
        while left > 0 {
            let fits = |_, len: usize| len.wrapping_sub(header_len) <= BUFFER_LEN;
            let count = match ring.plain(&mut found[..left.min(STRETCH)], 0, fits) {
                [] => {
                    // A few buffers of many descriptors each could be the whole ring.
                    lag = 0;
                    self.receive_any(ring, context, batch).map(|()| 1)?
                }
                plain if ring.features.gives_offloads() => receive_plain::<true>(ring, plain, context, batch),
                plain => receive_plain::<false>(ring, plain, context, batch),
            };
            ring.advance(count, lag);
            // With the pool empty, the rest wait in the ring.
            left = if count == 0 { 0 } else { left - count };
        }
        Ok(())
    }

    /// Receives one frame of any shape.
    #[inline(never)]
    fn receive_any(&mut self, ring: &Ring, context: &mut Context, batch: &mut Batch) -> Result<(), Fault> {
        let (head, header_len) = (ring.layout.head(ring.next_available), ring.features.header_len());
        self.pieces.clear();
        self.pieces.add(ring, head, 0)?;
        let len = self.pieces.len.checked_sub(header_len).ok_or("a buffer is shorter than its header")?;
        ring.layout.set_used(ring.next_used, head, 0);
        if len > MAX_FRAME {
            context.drops.add(TOO_LONG, 1);
            return Ok(());
        }
        self.scratch.resize(self.scratch.len().max(self.pieces.len), 0);
        let whole = &mut self.scratch[..self.pieces.len];
        // SAFETY: the pieces are those of `ring`.
        unsafe { self.pieces.read(whole) };
        match context.buffers.packet_from(&[&whole[header_len..]]) {
            Some(packet) if ring.features.gives_offloads() => {
                deliver(packet, &penstock_packet::field(whole, 0), context, batch);
            }
            Some(packet) => batch.push(packet),
            None => context.drops.add(DropReason::NO_BUFFER, 1),
        }
        Ok(())
    }
}

/// Receives as many of `plain` as the pool has buffers for. Headers that mean nothing are not read,
/// as DPDK puts each in a cache line of its own.
#[inline(always)]
fn receive_plain<const HAS_HEADERS: bool>(
    ring: &Ring,
    plain: &[Plain],
    context: &mut Context,
    batch: &mut Batch,
) -> usize {
    let (layout, first, header_len) = (ring.layout, ring.next_used, ring.features.header_len());
    let mut offsets = [0; STRETCH];
    let count = context.buffers.take_raw(&mut offsets[..plain.len()]);
    let (base, plain, offsets) = (context.buffers.pool().base(), &plain[..count], &offsets[..count]);
    cpu::overlapped::<AHEAD, _>(
        count,
        #[inline(always)]
        |index| {
            let Plain { start, len, .. } = plain[index];
            if HAS_HEADERS {
                cpu::prefetch(start);
            }
            cpu::prefetch(start.wrapping_add(header_len));
            if len as usize > header_len + 64 {
                cpu::prefetch(start.wrapping_add(header_len + 64));
            }
        },
        #[inline(always)]
        |index, ()| {
            let Plain { start, len, head } = plain[index];
            let len = len as usize - header_len;
            // SAFETY: the source was checked to hold a header and `len` bytes, and the buffer is ours
            // and long enough.
            let (packet, header) = unsafe {
                let to = base.add(offsets[index] as usize);
                copy(start.add(header_len), to.as_ptr(), len);
                let is_marked = HAS_HEADERS && start.cast::<u16>().read_unaligned() != 0;
                (Packet::from_raw(to, len as u32), is_marked.then(|| start.cast::<Header>().read_volatile()))
            };
            match header {
                Some(header) => deliver(packet, &header, context, batch),
                None => batch.push(packet),
            }
            layout.set_used(first.wrapping_add(index as u16), head, 0);
        },
    );
    count
}

/// Appends `packet` with the work that its `header` asks for, unless that is impossible.
#[inline(never)]
fn deliver(mut packet: Packet, header: &Header, context: &mut Context, batch: &mut Batch) {
    match Offload::from_virtio(header, packet.len()) {
        Ok(offload) => {
            offload.into_iter().for_each(|offload| context.buffers.pool().set_offload(&mut packet, offload));
            batch.push(packet);
        }
        Err(reason) => {
            context.drops.add(reason, 1);
            context.buffers.free(packet);
        }
    }
}
