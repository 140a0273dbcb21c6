//! A client's rings when the server can see the pool: only descriptors move.
//!
//! Each end keeps its own list of the buffers that it lent, so nothing that the server writes
//! decides which buffer is used or freed.

use penstock_runtime::{BATCH, BUFFER_LEN, Batch, Buffers, Context, MAX_FRAME, Packet};

use super::{
    TOO_LONG,
    copying::deliver,
    ring::{Descriptor, Fault, Ring, frame_slots},
};
use crate::Sent;

/// The rings are in region 0.
pub const POOL_REGION: u16 = 1;

#[inline(always)]
fn pool_buffer(offset: u32, len: usize, flags: u16) -> Descriptor {
    Descriptor { flags, region: POOL_REGION, len: len as u32, offset }
}

/// Frees what was lent in the slots from index `first` up to `end`.
///
/// # Safety
/// The server is done with those buffers, and they are not freed or used again.
#[inline(always)]
unsafe fn take_back(ring: &Ring, lent: &[u32], first: u16, end: u16, buffers: &mut Buffers) {
    for run in ring.runs(first, end.wrapping_sub(first).into()) {
        // SAFETY: as the caller promises.
        unsafe { buffers.free_raw(&lent[run]) };
    }
}

pub struct Receiver {
    pub ring: Ring,
    /// By slot. Those from the cursor up to `offered` are lent.
    lent: Box<[u32]>,
    offered: u16,
}

impl Receiver {
    pub fn new(ring: Ring) -> Self {
        Self { lent: vec![0; ring.slots()].into(), ring, offered: 0 }
    }

    #[inline(always)]
    pub fn receive(&mut self, context: &mut Context, batch: &mut Batch, limit: usize) -> Result<(), Fault> {
        let available = self.ring.available()?;
        if available > self.offered.wrapping_sub(self.ring.cursor).into() {
            return Err("the peer filled slots that were not offered");
        }
        let wanted = available.min(limit).min(BATCH);
        if wanted > 0 && self.receive_plain(context, batch, wanted) == 0 {
            self.receive_chain(context, batch, available)?;
        }
        self.refill(&mut context.buffers);
        Ok(())
    }

    /// Receives frames of one slot, up to the first that is not.
    #[inline(always)]
    fn receive_plain(&mut self, context: &Context, batch: &mut Batch, wanted: usize) -> usize {
        // For writing, since the same slots are refilled next.
        self.ring.prefetch(wanted, true);
        batch.reserve(wanted);
        let (ring, base, room) = (&self.ring, context.buffers.pool().base(), batch.spare_capacity_mut());
        let mut count = 0;
        'plain: for run in ring.runs(ring.cursor, wanted) {
            for ((slot, &offset), packet) in run.clone().zip(&self.lent[run]).zip(&mut room[count..]) {
                let descriptor = ring.read(slot);
                if descriptor.has_next() || descriptor.len as usize > BUFFER_LEN {
                    break 'plain;
                }
                // SAFETY: the server has given the buffer back, and the cursor moves past it.
                packet.write(unsafe { Packet::from_raw(base.add(offset as usize), descriptor.len) });
                count += 1;
            }
        }
        // SAFETY: that many were just written.
        unsafe { batch.set_len(batch.len() + count) };
        self.ring.advance(count);
        count
    }

    /// Receives one frame of any shape, if all of it has come.
    #[cold]
    fn receive_chain(
        &mut self,
        context: &mut Context,
        batch: &mut Batch,
        available: usize,
    ) -> Result<(), Fault> {
        let Some(slots) = frame_slots(&self.ring, available)? else { return Ok(()) };
        let piece =
            |ahead| (self.lent[self.ring.slot(ahead)], self.ring.read(self.ring.slot(ahead)).len as usize);
        let pieces: Vec<(u32, usize)> = (0..slots).map(piece).collect();
        if pieces.iter().any(|&(_, len)| len > BUFFER_LEN) {
            return Err("a descriptor is longer than its buffer");
        }
        let len: usize = pieces.iter().map(|(_, len)| len).sum();
        let (first, pool) = (self.ring.cursor, context.buffers.pool());
        self.ring.advance(slots);
        let is_packed =
            pieces[..slots - 1].iter().all(|&(_, len)| len == BUFFER_LEN) && pieces[slots - 1].1 > 0;
        // SAFETY: the server has given these buffers back, the cursor is past them, and each
        // length is within its buffer. They either become the packet's or are freed.
        unsafe {
            let address = |offset: u32| pool.base().add(offset as usize);
            if is_packed && len <= MAX_FRAME {
                pieces.windows(2).for_each(|pair| pool.link(pair[0].0, pair[1].0));
                batch.push(Packet::from_raw(address(pieces[0].0), len as u32));
            } else {
                let bytes =
                    |&(offset, len): &(u32, usize)| std::slice::from_raw_parts(address(offset).as_ptr(), len);
                let frame = (len <= MAX_FRAME).then(|| pieces.iter().map(bytes).collect::<Vec<_>>().concat());
                take_back(&self.ring, &self.lent, first, self.ring.cursor, &mut context.buffers);
                deliver(context, batch, frame.as_ref());
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn refill(&mut self, buffers: &mut Buffers) {
        let empty = self.ring.slots() - usize::from(self.offered.wrapping_sub(self.ring.cursor));
        if empty == 0 {
            return;
        }
        for run in self.ring.runs(self.offered, empty) {
            let taken = buffers.take_raw(&mut self.lent[run.clone()]);
            for (slot, &offset) in run.clone().zip(&self.lent[run.clone()][..taken]) {
                self.ring.write(slot, pool_buffer(offset, BUFFER_LEN, 0));
            }
            self.offered = self.offered.wrapping_add(taken as u16);
            if taken < run.len() {
                break;
            }
        }
        self.ring.publish(self.offered);
    }

    pub fn close(self, buffers: &mut Buffers) {
        // SAFETY: the link is over, and so is this list.
        unsafe { take_back(&self.ring, &self.lent, self.ring.cursor, self.offered, buffers) };
    }
}

pub struct Sender {
    pub ring: Ring,
    /// By slot. Those from `reclaimed` up to the cursor are lent.
    lent: Box<[u32]>,
    reclaimed: u16,
}

impl Sender {
    pub fn new(ring: Ring) -> Self {
        Self { lent: vec![0; ring.slots()].into(), ring, reclaimed: 0 }
    }

    #[inline(always)]
    pub fn send(&mut self, context: &mut Context, batch: &mut Batch, sent: &mut Sent) -> Result<(), Fault> {
        let room = self.reclaim(&mut context.buffers)?;
        let (mut taken, mut used, mut bytes) = (0, 0, 0);
        let (ring, pool) = (&self.ring, context.buffers.pool());
        'plain: for run in ring.runs(ring.cursor, room.min(batch.len())) {
            for ((slot, lent), packet) in run.clone().zip(&mut self.lent[run]).zip(&batch[taken..]) {
                if packet.is_chained() {
                    break 'plain;
                }
                *lent = pool.offset_of(packet);
                ring.write(slot, pool_buffer(*lent, packet.len(), 0));
                (taken, used, bytes) = (taken + 1, used + 1, bytes + packet.len());
            }
        }
        // The ring has the buffers now, so their handles are dropped and not freed.
        batch.drain(..taken);
        *sent = Sent { packets: taken, bytes };
        self.ring.advance(used);
        if used < room && !batch.is_empty() {
            self.send_chains(context, batch, room - used, sent);
        }
        self.ring.publish(self.ring.cursor);
        Ok(())
    }

    /// Sends packets of any shape into `room` slots.
    #[cold]
    fn send_chains(&mut self, context: &mut Context, batch: &mut Batch, mut room: usize, sent: &mut Sent) {
        let mut taken = 0;
        for packet in batch.iter() {
            let chain = context.buffers.pool().chain(packet);
            let slots = chain.len();
            if slots > room {
                break;
            }
            for (n, (offset, len)) in chain.enumerate() {
                let flags = if n + 1 < slots { Descriptor::NEXT } else { 0 };
                self.lent[self.ring.slot(n)] = offset;
                self.ring.write(self.ring.slot(n), pool_buffer(offset, len, flags));
            }
            self.ring.advance(slots);
            (room, taken) = (room - slots, taken + 1);
            *sent = Sent { packets: sent.packets + 1, bytes: sent.bytes + packet.len() };
        }
        batch.drain(..taken);
        if batch.first().is_some_and(|packet| packet.len() > self.ring.slots() * BUFFER_LEN) {
            context.drops.add(TOO_LONG, 1);
            context.buffers.free(batch.remove(0));
            self.send_chains(context, batch, room, sent);
        }
    }

    /// Frees what the server has finished with, and says how many slots are free.
    #[inline(always)]
    fn reclaim(&mut self, buffers: &mut Buffers) -> Result<usize, Fault> {
        let room = self.ring.available()?;
        let still_lent = (self.ring.slots() - room) as u16;
        if still_lent > self.ring.cursor.wrapping_sub(self.reclaimed) {
            return Err("the peer's ring index went backwards");
        }
        let finished = self.ring.cursor.wrapping_sub(still_lent);
        // SAFETY: these lie between `reclaimed`, which moves past them, and the cursor.
        unsafe { take_back(&self.ring, &self.lent, self.reclaimed, finished, buffers) };
        self.reclaimed = finished;
        Ok(room)
    }

    pub fn close(self, buffers: &mut Buffers) {
        // SAFETY: the link is over, and so is this list.
        unsafe { take_back(&self.ring, &self.lent, self.reclaimed, self.ring.cursor, buffers) };
    }
}
