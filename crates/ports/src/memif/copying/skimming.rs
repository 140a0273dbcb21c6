//! Receiving for a generator, which wants only the start of each frame, or only their number.

use penstock_runtime::cpu;

use super::{Receiver, copy};
use crate::{
    Incoming,
    memif::ring::{Descriptor, Fault, frame_slots},
};

/// How many slots ahead a buffer is fetched. The loop is short, so it is further than elsewhere.
const AHEAD: usize = 16;

impl Receiver {
    #[inline(always)]
    pub fn receive_heads(&mut self, heads: &mut [Incoming]) -> Result<usize, Fault> {
        let mut available = self.ring.available()?;
        let mut count = 0;
        while available > 0 && count < heads.len() {
            let wanted = available.min(heads.len() - count);
            let plain = self.read_plain(&mut heads[count..][..wanted])?;
            (count, available) = (count + plain, available - plain);
            if plain < wanted {
                let Some(slots) = frame_slots(&self.ring, available)? else { break };
                self.read_chain(&mut heads[count], slots)?;
                (count, available) = (count + 1, available - slots);
            }
        }
        self.hand_back();
        Ok(count)
    }

    /// Reads frames of one slot, up to the first that is not.
    #[inline(always)]
    fn read_plain(&mut self, heads: &mut [Incoming]) -> Result<usize, Fault> {
        let (ring, storage, wanted) = (&self.ring.clone(), self.storage.borrow(), heads.len());
        ring.prefetch(wanted, false);
        (0..wanted.min(AHEAD)).for_each(|ahead| cpu::prefetch(storage.guess(ring, ring.slot(ahead))));
        let mut count = 0;
        for head in heads {
            if count + AHEAD < wanted {
                cpu::prefetch(storage.guess(ring, ring.slot(count + AHEAD)));
            }
            let (slot, from) = storage.buffer(ring, ring.slot(count), false)?;
            if slot.has_next() {
                break;
            }
            head.len = slot.len;
            // SAFETY: the source was checked, and no more is copied than the head holds.
            unsafe { copy(from, head.bytes.as_mut_ptr(), head.known().len()) };
            count += 1;
        }
        self.ring.advance(count);
        Ok(count)
    }

    #[cold]
    fn read_chain(&mut self, head: &mut Incoming, slots: usize) -> Result<(), Fault> {
        self.has_seen_chain = true;
        head.len = 0;
        for slot in (0..slots).map(|ahead| self.ring.slot(ahead)) {
            let (descriptor, from) = self.storage.borrow().buffer(&self.ring, slot, false)?;
            let known = head.known().len();
            let rest = &mut head.bytes[known..];
            // SAFETY: as in `read_plain`.
            unsafe { copy(from, rest.as_mut_ptr(), rest.len().min(descriptor.len as usize)) };
            head.len = head.len.saturating_add(descriptor.len);
        }
        self.pass_chain(slots);
        Ok(())
    }

    #[inline(always)]
    pub fn discard(&mut self, limit: usize) -> Result<usize, Fault> {
        let available = self.ring.available()?;
        let mut frames = available.min(limit);
        if self.has_seen_chain {
            frames = self.discard_chains(available, limit)?;
        } else {
            self.ring.advance(frames);
        }
        self.hand_back();
        Ok(frames)
    }

    #[cold]
    fn discard_chains(&mut self, mut available: usize, limit: usize) -> Result<usize, Fault> {
        for frames in 0..limit {
            let Some(slots) = frame_slots(&self.ring, available)? else { return Ok(frames) };
            self.pass_chain(slots);
            available -= slots;
        }
        Ok(limit)
    }

    /// Moves past a frame of so many `slots`, and clears the flags that DPDK 22.11 would leave set.
    #[inline(always)]
    fn pass_chain(&mut self, slots: usize) {
        for slot in (0..slots - 1).map(|ahead| self.ring.slot(ahead)) {
            self.ring.write(slot, Descriptor { flags: 0, ..self.ring.read(slot) });
        }
        self.ring.advance(slots);
    }
}
