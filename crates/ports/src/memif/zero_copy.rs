//! A client's rings when the server can see the pool: only descriptors move.
//!
//! Each end keeps its own list of the buffers that it lent, so nothing that the server writes
//! decides which buffer is used or freed.

use std::mem::MaybeUninit;

use penstock_runtime::{BATCH, BUFFER_LEN, Batch, Buffers, Context, MAX_FRAME, Packet, Pool};

use super::{
    TOO_LONG,
    copying::deliver,
    ring::{Descriptor, Fault, Ring, Slot, frame_slots},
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
        let mut seen = [MaybeUninit::<Slot>::uninit(); BATCH];
        let [before_wrap, after_wrap] = self.ring.runs(self.ring.cursor, wanted.min(BATCH));
        // SAFETY: the runs are inside the ring, and together fit in `seen`. Any bits are a slot.
        let seen = unsafe {
            let to = seen.as_mut_ptr().cast::<Slot>();
            to.copy_from_nonoverlapping(self.ring.at(before_wrap.start), before_wrap.len());
            to.add(before_wrap.len()).copy_from_nonoverlapping(self.ring.at(0), after_wrap.len());
            // Keeps the compiler from reading the ring again in place of the copy.
            std::hint::black_box(std::slice::from_raw_parts(to, before_wrap.len() + after_wrap.len()))
        };
        // Nonzero for a frame that goes on, or whose length is over a buffer's.
        let oddity = |slot: &Slot| {
            slot.0 & u64::from(Descriptor::NEXT) | (BUFFER_LEN as u64).wrapping_sub(slot.0 >> 32) >> 63
        };
        let count = match seen.iter().fold(0, |any, slot| any | oddity(slot)) {
            0 => seen.len(),
            _ => seen.iter().take_while(|slot| oddity(slot) == 0).count(),
        };

        batch.reserve(count);
        let (base, mut seen) = (context.buffers.pool().base(), seen);
        for run in self.ring.runs(self.ring.cursor, count) {
            let (lent, room) = (&self.lent[run], batch.as_mut_ptr().wrapping_add(batch.len()));
            let slots = seen.split_off(..lent.len()).unwrap_or_default();
            // SAFETY: there is room. The server has given the buffers back, each length is within
            // its buffer, and the cursor moves past them.
            unsafe {
                for n in 0..slots.len() {
                    room.add(n)
                        .write(Packet::from_raw(base.add(lent[n] as usize), (slots[n].0 >> 32) as u32));
                }
                batch.set_len(batch.len() + slots.len());
            }
        }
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
            let slots = self.ring.at(run.start);
            for (n, &offset) in self.lent[run.clone()][..taken].iter().enumerate() {
                // SAFETY: the run is inside the ring.
                unsafe { slots.add(n).write(pool_buffer(offset, BUFFER_LEN, 0).into()) };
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
        // While there is room, the packets need not wait for the server's index to come.
        self.ring.prefetch_indexes();
        if self.room() < batch.len() {
            self.reclaim(&mut context.buffers)?;
        }
        let count = self.room().min(batch.len());
        if self.fill_plain(context.buffers.pool(), &batch[..count], sent) {
            // The ring has the buffers now, so their handles are dropped and not freed.
            batch.drain(..count);
            self.ring.advance(count);
        } else {
            self.reclaim(&mut context.buffers)?;
            self.send_chains(context, batch, self.room(), sent);
        }
        self.ring.publish(self.ring.cursor);
        self.reclaim(&mut context.buffers)
    }

    /// The slots that are known to be free.
    #[inline(always)]
    fn room(&self) -> usize {
        self.ring.slots() - usize::from(self.ring.cursor.wrapping_sub(self.reclaimed))
    }

    /// Puts each of `packets` in a slot, and says whether that was right: none is chained and all
    /// are of `pool`. The slots are not published, so being wrong does no harm.
    #[inline(always)]
    fn fill_plain(&mut self, pool: &Pool, mut packets: &[Packet], sent: &mut Sent) -> bool {
        let (base, last_offset) = (pool.base().addr().get(), pool.memory().mapping().size() - 1);
        let (count, mut bytes, mut any_over) = (packets.len(), 0, 0);
        for run in self.ring.runs(self.ring.cursor, count) {
            let (slots, lent) = (self.ring.at(run.start), &mut self.lent[run]);
            let packets = packets.split_off(..lent.len()).unwrap_or_default();
            for n in 0..packets.len().min(lent.len()) {
                let (offset, len) = (packets[n].start().addr().get().wrapping_sub(base), packets[n].len());
                any_over |= offset | last_offset.wrapping_sub(offset) | BUFFER_LEN.wrapping_sub(len);
                (lent[n], bytes) = (offset as u32, bytes + len);
                // SAFETY: the run is inside the ring.
                unsafe { slots.add(n).write(pool_buffer(offset as u32, len, 0).into()) };
            }
        }
        // A difference that went below zero has its top bit set.
        let is_plain = any_over as isize >= 0;
        if is_plain {
            *sent = Sent { packets: count, bytes };
        }
        is_plain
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

    /// Frees what the server has finished with.
    #[inline(always)]
    fn reclaim(&mut self, buffers: &mut Buffers) -> Result<(), Fault> {
        let still_lent = (self.ring.slots() - self.ring.available()?) as u16;
        if still_lent > self.ring.cursor.wrapping_sub(self.reclaimed) {
            return Err("the peer's ring index went backwards");
        }
        let finished = self.ring.cursor.wrapping_sub(still_lent);
        // SAFETY: these lie between `reclaimed`, which moves past them, and the cursor.
        unsafe { take_back(&self.ring, &self.lent, self.reclaimed, finished, buffers) };
        self.reclaimed = finished;
        Ok(())
    }

    pub fn close(self, buffers: &mut Buffers) {
        // SAFETY: the link is over, and so is this list.
        unsafe { take_back(&self.ring, &self.lent, self.reclaimed, self.ring.cursor, buffers) };
    }
}
