//! Receiving for a generator, which wants only the start of each frame, or only their number.

use penstock_runtime::cpu;

use super::{
    AHEAD, Receiver, copy,
    heads::{CHUNK, Stretch},
};
use crate::{
    Incoming, Look,
    memif::ring::{Descriptor, Fault, frame_slots},
};

impl Receiver {
    pub fn receive_heads(&mut self, limit: usize, look: Look) -> Result<usize, Fault> {
        let (mut available, mut count) = (self.ring.available()?, 0);
        let mut heads = std::mem::take(&mut self.heads);
        heads.resize(CHUNK, Incoming::EMPTY);
        if available > 0 {
            self.ring.prefetch(available.min(limit), false);
        }
        while available > 0 && count < limit {
            let read = self.read_some(&mut heads[..CHUNK.min(limit - count)], &mut available, count == 0)?;
            if read == 0 {
                break;
            }
            look(&heads[..read]);
            count += read;
        }
        self.heads = heads;
        self.hand_back();
        Ok(count)
    }

    /// Reads frames from the `available` slots into the first of `heads`, and says how many.
    #[inline(always)]
    fn read_some(
        &mut self,
        heads: &mut [Incoming],
        available: &mut usize,
        is_first: bool,
    ) -> Result<usize, Fault> {
        let stretch = Stretch::new(&self.ring, self.storage.borrow(), 0, *available, is_first);
        if let Some(plain @ 1..) = stretch.map(|stretch| stretch.read(heads)) {
            self.ring.advance(plain);
            *available -= plain;
            return Ok(plain);
        }
        for (count, head) in heads.iter_mut().enumerate() {
            let Some(slots) = frame_slots(&self.ring, *available)? else { return Ok(count) };
            if *available > AHEAD {
                cpu::prefetch(self.storage.borrow().guess(&self.ring, self.ring.slot(AHEAD)));
            }
            self.read_any(head, slots)?;
            *available -= slots;
        }
        Ok(heads.len())
    }

    /// Reads a frame of so many `slots`, wherever they point.
    #[inline(always)]
    fn read_any(&mut self, head: &mut Incoming, slots: usize) -> Result<(), Fault> {
        self.has_seen_chain |= slots > 1;
        head.len = 0;
        for slot in (0..slots).map(|ahead| self.ring.slot(ahead)) {
            let (descriptor, from) = self.storage.borrow().buffer(&self.ring, slot, false)?;
            let known = head.known().len();
            let rest = &mut head.bytes[known..];
            // SAFETY: the source was checked, and no more is copied than the head holds.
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
