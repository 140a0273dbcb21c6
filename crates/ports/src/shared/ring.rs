//! One end of a ring of words between two processes. Nothing that the other end writes is trusted.

use std::{
    ptr::NonNull,
    sync::{
        Arc,
        atomic::{
            AtomicU64,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
};

use penstock_runtime::memory::SharedMemory;

use super::Fault;

/// The header's words, each on a pair of cache lines of its own, and then the slots.
const WRITTEN: usize = 0;
const READ: usize = 16;
const IS_ASLEEP: usize = 32;
const SLOTS: usize = 48;

const IMPOSSIBLE: Fault = "a ring has an impossible index";

pub struct Ring {
    words: NonNull<AtomicU64>,
    slots: usize,
    /// How many slots this end has written or read.
    cursor: u64,
    _memory: Arc<SharedMemory>,
}

// SAFETY: the words are atomic, and stay mapped.
unsafe impl Send for Ring {}

impl Ring {
    pub const fn bytes(slots: usize) -> usize {
        (SLOTS + slots) * size_of::<u64>()
    }

    /// The new ring of `slots`, a power of two, at byte `at` of `memory`.
    pub fn new(memory: &Arc<SharedMemory>, at: usize, slots: usize) -> Self {
        let mapping = memory.mapping();
        assert!(slots.is_power_of_two() && at.is_multiple_of(8) && at + Self::bytes(slots) <= mapping.size());
        // SAFETY: it is within the mapping.
        let words = unsafe { mapping.start().add(at) }.cast();
        Self { words, slots, cursor: 0, _memory: Arc::clone(memory) }
    }

    #[inline(always)]
    fn header(&self) -> &[AtomicU64; SLOTS] {
        // SAFETY: `new` checked the bounds and the alignment.
        unsafe { self.words.cast().as_ref() }
    }

    #[inline(always)]
    fn slot(&self) -> &AtomicU64 {
        // SAFETY: as above.
        unsafe { self.words.add(SLOTS + (self.cursor as usize & (self.slots - 1))).as_ref() }
    }

    #[inline(always)]
    fn at_most_all(&self, count: u64) -> Result<usize, Fault> {
        if count <= self.slots as u64 { Ok(count as usize) } else { Err(IMPOSSIBLE) }
    }

    pub fn slots(&self) -> usize {
        self.slots
    }

    /// For the writer: the slots that it may fill.
    #[inline(always)]
    pub fn room(&self) -> Result<usize, Fault> {
        Ok(self.slots - self.at_most_all(self.cursor.wrapping_sub(self.header()[READ].load(Acquire)))?)
    }

    #[inline(always)]
    pub fn write(&mut self, word: u64) {
        self.slot().store(word, Relaxed);
        self.cursor += 1;
    }

    #[inline(always)]
    pub fn finish_writing(&self) {
        self.header()[WRITTEN].store(self.cursor, Release);
    }

    /// For the reader: the slots that wait.
    #[inline(always)]
    pub fn waiting(&self) -> Result<usize, Fault> {
        self.at_most_all(self.header()[WRITTEN].load(Acquire).wrapping_sub(self.cursor))
    }

    #[inline(always)]
    pub fn read(&mut self) -> u64 {
        let word = self.slot().load(Relaxed);
        self.cursor += 1;
        word
    }

    #[inline(always)]
    pub fn finish_reading(&self) {
        self.header()[READ].store(self.cursor, Release);
    }

    /// For a writer whose reader has gone: the words that were never read.
    pub fn unread(mut self) -> impl Iterator<Item = u64> {
        let count = self.room().map_or(0, |room| self.slots - room).min(self.cursor as usize);
        self.cursor -= count as u64;
        (0..count).map(move |_| self.read())
    }

    #[inline(always)]
    pub fn is_reader_asleep(&self) -> bool {
        self.header()[IS_ASLEEP].load(Relaxed) != 0
    }

    pub fn set_asleep(&self, is_asleep: bool) {
        self.header()[IS_ASLEEP].store(is_asleep.into(), Relaxed);
    }
}
