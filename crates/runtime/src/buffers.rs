use std::{ops::Range, sync::Arc};

use crate::{BATCH, BUFFER_LEN, DropReason, MAX_FRAME, Offload, Packet, Pool, WINDOW};

/// One thread's cache of free buffers. The last freed is the first reused, while it is still warm.
pub struct Buffers {
    pool: Arc<Pool>,
    part: usize,
    /// The offsets of that part. A buffer from another memory node goes straight home.
    local: Range<usize>,
    free: Vec<u32>,
    foreign: Vec<u32>,
    /// The buffers that rings have taken in bulk since `free` was last sorted.
    taken_in_bulk: usize,
}

impl Buffers {
    /// The most buffers that a cache keeps from other threads, so what a pool must add for each.
    pub const MOST_CACHED: usize = 6 * BATCH;

    pub(crate) fn new(pool: Arc<Pool>, part: usize) -> Self {
        // Another process lends only so many, so a cache must not sit on those that it frees.
        let local = if pool.is_borrowed() { 0..0 } else { pool.parts[part].offsets.clone() };
        Self {
            pool,
            part,
            local,
            free: Vec::with_capacity(2 * Self::MOST_CACHED),
            foreign: Vec::new(),
            taken_in_bulk: 0,
        }
    }

    /// The pool behind the cache.
    #[inline(always)]
    pub fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }

    /// How many free buffers it has.
    pub fn cached(&self) -> usize {
        self.free.len() + self.foreign.len()
    }

    /// A packet of `pieces` joined together; `None` without the buffers or over [`MAX_FRAME`].
    pub fn packet_from(&mut self, pieces: &[&[u8]]) -> Option<Packet> {
        self.gather(pieces.iter().map(|piece| piece.len()).sum(), pieces.iter().copied())
    }

    /// A copy of `packet`, if there are buffers for it.
    pub fn duplicate(&mut self, packet: &Packet) -> Option<Packet> {
        let mut copy = if packet.is_chained() {
            let pool = Arc::clone(&self.pool);
            self.gather(packet.len(), pool.segments(packet))
        } else {
            self.packet_from(&[packet.head()])
        }?;
        (copy.port, copy.marks) = (packet.port, packet.marks);
        if let Some(offload) = self.pool.offload(packet) {
            self.pool.set_offload(&mut copy, offload);
        }
        Some(copy)
    }

    /// `pieces` must add up to `len`.
    fn gather<'a>(&mut self, len: usize, pieces: impl Iterator<Item = &'a [u8]>) -> Option<Packet> {
        let count = len.div_ceil(BUFFER_LEN).max(1);
        if len > MAX_FRAME || self.stock(count) < count {
            return None;
        }
        let first = self.free.len() - count;
        let chain = &self.free[first..];
        // SAFETY: free buffers are the cache's own, and their offsets are within the pool.
        let address = |n: usize| unsafe { self.pool.base().add(chain[n] as usize) };
        let mut filled = 0;
        for mut piece in pieces {
            while !piece.is_empty() {
                let (now, later) = piece.split_at(piece.len().min(BUFFER_LEN - filled % BUFFER_LEN));
                // SAFETY: `now` ends within the buffer, which nothing else refers to.
                unsafe {
                    let to = address(filled / BUFFER_LEN).add(filled % BUFFER_LEN);
                    to.as_ptr().copy_from_nonoverlapping(now.as_ptr(), now.len());
                }
                (filled, piece) = (filled + now.len(), later);
            }
        }
        // SAFETY: the buffers are linked in order and leave the cache.
        let packet = unsafe {
            chain.windows(2).for_each(|pair| self.pool.link(pair[0], pair[1]));
            Packet::from_raw(address(0), len as u32)
        };
        self.free.truncate(first);
        Some(packet)
    }

    /// Puts `inserted` in place of the bytes in `removed`, which lie in the packet's head and ahead
    /// of any checksum that is still to be completed. On failure the packet is as it was.
    #[inline]
    pub fn splice(
        &mut self,
        packet: &mut Packet,
        removed: Range<usize>,
        inserted: &[u8],
    ) -> Result<(), DropReason> {
        let (old_len, end) = (packet.len(), removed.start + inserted.len());
        assert!(removed.start <= removed.end && removed.end <= packet.head().len());
        let len = old_len - removed.len() + inserted.len();
        let moved = |offload: Offload| offload.moved(removed.end, end).ok_or(Offload::BAD);
        let offload = self.pool.offload(packet).map(moved).transpose()?;
        let shift = removed.len() as isize - inserted.len() as isize;
        // A short frame keeps its start, and so its one cache line. A long one keeps its payload still.
        if (old_len > WINDOW && self.move_front(packet, removed.start, shift, len))
            || self.move_back(packet, removed.end, end, len)
        {
            packet.head_mut()[removed.start..end].copy_from_slice(inserted);
        } else {
            let (pool, head) = (Arc::clone(&self.pool), packet.head());
            let front = [&head[..removed.start], inserted, &head[removed.end..]];
            let copy = self.gather(len, front.into_iter().chain(pool.segments(packet).skip(1)));
            let mut copy = copy.ok_or(DropReason::NO_BUFFER)?;
            (copy.port, copy.marks) = (packet.port, packet.marks);
            self.free(std::mem::replace(packet, copy));
        }
        offload.into_iter().for_each(|offload| self.pool.set_offload(packet, offload));
        Ok(())
    }

    /// Lengthens `packet` by `count` bytes at the front, which the caller must write.
    #[inline(always)]
    pub fn prepend(&mut self, packet: &mut Packet, count: usize) -> Result<(), DropReason> {
        #[inline(never)]
        fn by_copying(buffers: &mut Buffers, packet: &mut Packet, count: usize) -> Result<(), DropReason> {
            buffers.splice(packet, 0..0, [0; BUFFER_LEN].get(..count).ok_or(DropReason::NO_BUFFER)?)
        }
        if self.pool.grow(packet, count, 0) { Ok(()) } else { by_copying(self, packet, count) }
    }

    /// Moves the first `kept` bytes on by `shift`, and the start with them, if there is room.
    #[inline(always)]
    fn move_front(&self, packet: &mut Packet, kept: usize, shift: isize, len: usize) -> bool {
        let from = packet.start();
        let has_moved = self.pool.move_ends(packet, shift, len);
        if has_moved {
            // SAFETY: both the old frame and the new hold `kept` bytes, in the slot that it owns.
            unsafe { packet.start().copy_from(from, kept) };
        }
        has_moved
    }

    /// Moves the bytes from `from` on to `to`, if there is room.
    #[inline(always)]
    fn move_back(&self, packet: &mut Packet, from: usize, to: usize, len: usize) -> bool {
        let old_len = packet.len();
        let has_room = self.pool.move_ends(packet, 0, old_len.max(len));
        if has_room {
            packet.head_mut().copy_within(from..old_len, to);
            packet.set_len(len);
        }
        has_room
    }

    /// Gives `packet` the contents `pieces`, and no offload. On failure it is as it was.
    pub fn replace(&mut self, packet: &mut Packet, pieces: &[&[u8]]) -> Result<(), DropReason> {
        let mut new = self.packet_from(pieces).ok_or(DropReason::NO_BUFFER)?;
        (new.port, new.marks) = (packet.port, packet.marks & !Packet::OFFLOADED);
        self.free(std::mem::replace(packet, new));
        Ok(())
    }

    /// Shortens `packet` to `len`, if it is longer.
    #[inline(always)]
    pub fn truncate(&mut self, packet: &mut Packet, len: usize) {
        if len < packet.len() {
            if packet.is_chained() {
                self.free_chain(packet, len.div_ceil(BUFFER_LEN).max(1));
            }
            packet.set_len(len);
        }
    }

    /// Takes back the buffers of `packet`.
    #[inline]
    pub fn free(&mut self, packet: Packet) {
        self.free_all([packet]);
    }

    /// Takes back the buffers of every one of `packets`.
    #[inline]
    pub fn free_all(&mut self, packets: impl IntoIterator<Item = Packet>) {
        for packet in packets {
            if packet.is_chained() {
                self.free_chain(&packet, 0);
            } else {
                self.put(self.pool.offset_of(&packet));
            }
        }
        self.shed();
    }

    /// Fills the front of `offsets` with free buffers, which are then the caller's. Says how many.
    #[inline]
    pub fn take_raw(&mut self, offsets: &mut [u32]) -> usize {
        let count = self.stock(offsets.len());
        if count >= BATCH / 2 {
            self.sort_now_and_then(count);
        }
        let first = self.free.len() - count;
        offsets[..count].copy_from_slice(&self.free[first..]);
        self.free.truncate(first);
        count
    }

    /// Takes back single buffers.
    ///
    /// # Safety
    /// Each offset is in the slot of a buffer of this pool which the caller owns and gives up.
    #[inline]
    pub unsafe fn free_raw(&mut self, offsets: &[u32]) {
        if self.pool.parts.len() == 1 {
            self.free.extend(offsets.iter().map(|&offset| Pool::buffer_at(offset)));
        } else {
            offsets.iter().for_each(|&offset| self.put(offset));
        }
        self.shed();
    }

    /// Buffers lose their order as packets part ways. Neighbours share a small page, so a batch of
    /// them misses the TLB less. Only bulk counts, so no packet waits for this at a light load.
    #[inline]
    fn sort_now_and_then(&mut self, taken: usize) {
        self.taken_in_bulk += taken;
        if self.taken_in_bulk >= 1 << 15 {
            self.taken_in_bulk = 0;
            // Sorting takes microseconds, and is spared while most are still in order.
            let next = &self.free[self.free.len() - taken..];
            let neighbors = next.windows(2).filter(|pair| pair[0].abs_diff(pair[1]) < 2 * BUFFER_LEN as u32);
            if 8 * neighbors.count() < 7 * taken {
                self.free.sort_unstable();
            }
        }
    }

    #[cold]
    fn free_chain(&mut self, packet: &Packet, kept: usize) {
        let Self { pool, local, free, foreign, .. } = self;
        for (offset, _) in pool.chain(packet).skip(kept) {
            if local.contains(&(offset as usize)) { &mut *free } else { &mut *foreign }.push(offset);
        }
    }

    #[inline(always)]
    fn put(&mut self, offset: u32) {
        let offset = Pool::buffer_at(offset);
        if self.local.contains(&(offset as usize)) { &mut self.free } else { &mut self.foreign }.push(offset);
    }

    /// Tries to have `wanted` buffers at hand, and says how many of them there are.
    #[inline]
    fn stock(&mut self, wanted: usize) -> usize {
        if self.free.len() < wanted {
            let missing = wanted - self.free.len();
            self.pool.parts[self.part].free.pop(&mut self.free, missing.max(BATCH / 4));
        }
        wanted.min(self.free.len())
    }

    #[inline]
    fn shed(&mut self) {
        if self.free.len() + self.foreign.len() > Self::MOST_CACHED || self.foreign.len() >= BATCH {
            self.return_all_but(Self::MOST_CACHED - 2 * BATCH);
        }
    }

    /// Gives the coldest buffers back. What a busy ring does not take is offered again next time.
    #[cold]
    fn return_all_but(&mut self, kept: usize) {
        let surplus = self.free.len().saturating_sub(kept);
        self.pool.parts[self.part].free.push_some(&mut self.free, surplus);
        self.foreign.sort_unstable();
        for part in &self.pool.parts {
            let is_home = |offset: &&u32| part.offsets.contains(&(**offset as usize));
            let count = self.foreign.iter().take_while(is_home).count();
            part.free.push_some(&mut self.foreign, count);
        }
    }
}

impl Drop for Buffers {
    fn drop(&mut self) {
        while !(self.free.is_empty() && self.foreign.is_empty()) {
            self.return_all_but(0);
            std::thread::yield_now();
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::PoolPart;

    fn pool(parts: usize) -> Arc<Pool> {
        Pool::new(&vec![PoolPart { node: None, buffers: 900 }; parts]).unwrap()
    }

    #[test]
    fn only_bulk_puts_buffers_back_in_order() {
        for (count, is_bulk) in [(BATCH, true), (BATCH / 4, false)] {
            let (mut buffers, mut offsets, mut random) =
                (pool(1).buffers(0), vec![0; count], fastrand::Rng::with_seed(1));
            let mut round = || {
                assert_eq!(buffers.take_raw(&mut offsets), count);
                let was_sorted = offsets.is_sorted();
                random.shuffle(&mut offsets);
                // SAFETY: they were just taken.
                unsafe { buffers.free_raw(&offsets) };
                was_sorted
            };
            round();
            assert_eq!((0..1000).any(|_| round()), is_bulk);
        }
    }

    #[test]
    fn frames_of_every_length_survive_copying_and_cutting() {
        let (pool, mut random, mut scratch) = (pool(1), fastrand::Rng::with_seed(1), Vec::new());
        let mut buffers = pool.buffers(0);
        for len in [0, 1, 60, 2047, 2048, 2049, 4096, 8996, MAX_FRAME] {
            let frame: Vec<u8> = (0..len).map(|_| random.u8(..)).collect();
            let (front, back) = frame.split_at(len / 3);
            let packet = buffers.packet_from(&[front, &[], back]).unwrap();
            let mut copy = buffers.duplicate(&packet).unwrap();
            assert_eq!(pool.contiguous(&packet, &mut scratch), frame);
            assert_eq!((packet.start().addr().get() % 64, packet.is_chained()), (0, len > 2048));
            buffers.free(packet);
            for len in [len, len / 2, len.min(2048), 0] {
                buffers.truncate(&mut copy, len);
                assert_eq!(pool.contiguous(&copy, &mut scratch), &frame[..copy.len()]);
                assert!(copy.len() <= len);
            }
            buffers.free(copy);
        }
        assert!(buffers.packet_from(&[&vec![0; MAX_FRAME + 1]]).is_none());
        drop(buffers);
        assert_eq!(pool.outstanding(), 0);
    }

    #[test]
    fn splicing_keeps_the_rest_of_a_frame_and_its_offload() {
        let (pool, mut random, mut scratch) = (pool(1), fastrand::Rng::with_seed(1), Vec::new());
        let mut buffers = pool.buffers(0);
        let offload = |checksum_start| Offload { checksum_start, checksum_offset: 6, segment: None };
        for len in [60, 2044, 2045, 2048, 2049, 2052, 2053, 4096, 65_000] {
            for (removed, inserted, start) in [(12..12, &[1, 2, 3, 4][..], 42), (12..16, &[], 34)] {
                let mut frame: Vec<u8> = (0..len).map(|_| random.u8(..)).collect();
                let mut packet = buffers.packet_from(&[&frame]).unwrap();
                packet.port = 7;
                pool.set_offload(&mut packet, offload(38));
                buffers.splice(&mut packet, removed.clone(), inserted).unwrap();
                frame.splice(removed, inserted.iter().copied());
                assert_eq!(pool.contiguous(&packet, &mut scratch), frame);
                assert_eq!((packet.port, pool.offload(&packet)), (7, Some(offload(start))));
                assert_eq!(buffers.splice(&mut packet, 12..50, &[]), Err(Offload::BAD));
                buffers.free(packet);
            }
        }
        drop(buffers);
        assert_eq!(pool.outstanding(), 0);
    }

    #[test]
    fn frames_whose_ends_move_stay_in_their_slots_and_go_back_whole() {
        let (pool, mut random, mut scratch) = (pool(2), fastrand::Rng::with_seed(1), Vec::new());
        let (mut buffers, mut moves) = (pool.buffers(1), 0);
        let mut all: Vec<_> = (0..200).map(|_| (buffers.packet_from(&[]).unwrap(), Vec::new())).collect();
        for _ in 0..50_000 {
            let (packet, frame) = &mut all[random.usize(..200)];
            let (front, back, byte) = (random.usize(..150), random.usize(..300), random.u8(..));
            let at = random.usize(..=frame.len().min(40));
            match random.u8(..4) {
                0 if pool.grow(packet, front, back) => {
                    *frame = [&vec![byte; front][..], frame, &vec![byte; back]].concat();
                    packet.head_mut()[..front].fill(byte);
                    packet.head_mut()[frame.len() - back..].fill(byte);
                }
                1 if pool.strip(packet, front) => drop(frame.drain(..front)),
                2 => {
                    let removed = at..frame.len().min(at + back);
                    buffers.splice(packet, removed.clone(), &vec![byte; front]).unwrap();
                    frame.splice(removed, vec![byte; front]);
                }
                _ => continue,
            }
            moves += usize::from(packet.start().addr().get() % 64 != 0);
        }
        assert!(moves > 10_000);
        for (packet, frame) in all {
            assert_eq!(pool.contiguous(&packet, &mut scratch), frame);
            buffers.free(packet);
        }
        let mut offsets = vec![0; pool.capacity()];
        let count = buffers.take_raw(&mut offsets);
        offsets[..count].sort_unstable();
        assert!(offsets[..count].iter().copied().eq(pool.offsets().skip(pool.capacity() - count)));
    }

    #[test]
    fn an_empty_pool_is_a_value_and_recovers() {
        let pool = pool(1);
        let mut buffers = pool.buffers(0);
        let mut all: Vec<_> = std::iter::from_fn(|| buffers.packet_from(&[b"x"])).collect();
        assert_eq!(all.len(), pool.capacity());
        buffers.free(all.pop().unwrap());
        assert!(buffers.packet_from(&[&[0; 3000]]).is_none());
        assert!(buffers.packet_from(&[&[0; 2048]]).is_some());
    }

    #[test]
    fn needs_on_one_node_make_one_part_which_is_found_by_that_node() {
        let needs = [(Some(1), 10), (Some(0), 600), (Some(1), 20), (Some(0), 600)];
        let parts = PoolPart::by_node(needs.map(|(node, buffers)| PoolPart { node, buffers }));
        assert!(parts.iter().map(|part| (part.node, part.buffers)).eq([(Some(1), 30), (Some(0), 1200)]));
        let pool = Pool::new(&parts).unwrap();
        assert_eq!([Some(0), Some(1), Some(7), None].map(|node| pool.buffers_on(node).part), [1, 0, 0, 0]);
    }

    #[test]
    fn buffers_go_home_to_their_own_node() {
        let pool = pool(2);
        let (mut first, mut second) = (pool.buffers(0), pool.buffers(1));
        for _ in 0..5 * pool.capacity() {
            second.free(first.packet_from(&[b"crosses over"]).unwrap());
            let own = second.packet_from(&[b"stays"]).unwrap();
            assert!(pool.parts[1].offsets.contains(&(pool.offset_of(&own) as usize)));
            first.free(own);
        }
        drop((first, second));
        assert_eq!(pool.outstanding(), 0);
    }
}
