use penstock_runtime::{BATCH, BUFFER_LEN, Batch, Context, DropReason, MAX_FRAME, Packet, cpu};

use super::{AHEAD, Storage, copy};
use crate::{
    Incoming,
    memif::{
        TOO_LONG,
        ring::{Descriptor, Fault, Ring, frame_slots},
    },
};

pub struct Receiver {
    pub ring: Ring,
    pub(super) storage: Storage,
    /// The index of the first slot that a client has yet to offer.
    offered: u16,
    /// Until a received frame has spanned slots, discarding counts slots and reads none of them.
    pub(super) has_seen_chain: bool,
    scratch: Vec<u8>,
    /// Empty until a generator looks at frames.
    pub(super) heads: Vec<Incoming>,
}

impl Receiver {
    pub fn new(ring: Ring, storage: Storage) -> Self {
        Self { ring, storage, offered: 0, has_seen_chain: false, scratch: Vec::new(), heads: Vec::new() }
    }

    #[inline(always)]
    pub fn receive(&mut self, context: &mut Context, batch: &mut Batch, limit: usize) -> Result<(), Fault> {
        let available = self.ring.available()?;
        let wanted = available.min(limit).min(BATCH);
        if wanted > 0 && self.receive_plain(context, batch, wanted)? == 0 {
            self.receive_long(context, batch, available)?;
        }
        self.hand_back();
        Ok(())
    }

    /// Receives frames of one slot and one buffer, up to the first that is not.
    #[inline(always)]
    fn receive_plain(
        &mut self,
        context: &mut Context,
        batch: &mut Batch,
        wanted: usize,
    ) -> Result<usize, Fault> {
        let (ring, storage) = (&self.ring.clone(), self.storage.borrow());
        ring.prefetch(wanted, false);
        let mut offsets = [0; BATCH];
        let taken = context.buffers.take_raw(&mut offsets[..wanted]);
        let base = context.buffers.pool().base();
        (0..taken.min(AHEAD)).for_each(|ahead| cpu::prefetch(storage.guess(ring, ring.slot(ahead))));
        let (mut count, mut outcome) = (0, Ok(()));
        while count < taken {
            if count + AHEAD < taken {
                cpu::prefetch(storage.guess(ring, ring.slot(count + AHEAD)));
            }
            match storage.buffer(ring, ring.slot(count), false) {
                // SAFETY: the source was checked, and the buffer is ours and long enough.
                Ok((slot, from)) if !slot.has_next() && slot.len as usize <= BUFFER_LEN => unsafe {
                    let to = base.add(offsets[count] as usize);
                    copy(from, to.as_ptr(), slot.len as usize);
                    batch.push(Packet::from_raw(to, slot.len));
                },
                other => {
                    outcome = other.map(drop);
                    break;
                }
            }
            count += 1;
        }
        // SAFETY: these were taken above and not used.
        unsafe { context.buffers.free_raw(&offsets[count..taken]) };
        self.ring.advance(count);
        outcome.map(|()| count)
    }

    /// Receives one frame of any shape, if all of it has come.
    #[cold]
    fn receive_long(
        &mut self,
        context: &mut Context,
        batch: &mut Batch,
        available: usize,
    ) -> Result<(), Fault> {
        let Some(slots) = frame_slots(&self.ring, available)? else { return Ok(()) };
        self.has_seen_chain |= slots > 1;
        self.scratch.clear();
        let mut len = 0;
        for slot in (0..slots).map(|ahead| self.ring.slot(ahead)) {
            let (descriptor, from) = self.storage.borrow().buffer(&self.ring, slot, false)?;
            len += descriptor.len as usize;
            if len <= MAX_FRAME {
                self.scratch.reserve(descriptor.len as usize);
                // SAFETY: the source was checked, and the room reserved.
                unsafe {
                    copy(from, self.scratch.as_mut_ptr().add(self.scratch.len()), descriptor.len as usize);
                    self.scratch.set_len(len);
                }
            }
            // DPDK 22.11 sets this flag but never clears it.
            self.ring.write(slot, Descriptor { flags: 0, ..descriptor });
        }
        self.ring.advance(slots);
        deliver(context, batch, (len <= MAX_FRAME).then_some(&self.scratch));
        Ok(())
    }

    /// Gives the peer the slots that the cursor has passed.
    #[inline(always)]
    pub(super) fn hand_back(&mut self) {
        let mut end = self.ring.cursor;
        if let Storage::Ours { first, .. } = self.storage {
            end = end.wrapping_add(self.ring.slots() as u16);
            for slot in
                self.ring.runs(self.offered, end.wrapping_sub(self.offered).into()).into_iter().flatten()
            {
                self.ring.write(slot, Storage::ours(first, slot));
            }
        }
        // An idle ring is not written, so that the peer keeps its copy of the line.
        if std::mem::replace(&mut self.offered, end) != end {
            self.ring.publish(end);
        }
    }
}

/// Appends a packet of `frame`, which is `None` if it was too long, or counts why not.
pub fn deliver(context: &mut Context, batch: &mut Batch, frame: Option<&Vec<u8>>) {
    match frame.map(|frame| context.buffers.packet_from(&[frame])) {
        Some(Some(packet)) => batch.push(packet),
        Some(None) => context.drops.add(DropReason::NO_BUFFER, 1),
        None => context.drops.add(TOO_LONG, 1),
    }
}
