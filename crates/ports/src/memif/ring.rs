//! One end of a descriptor ring in shared memory.
//!
//! The client moves `head` and the server moves `tail`, whichever way the packets go: the client
//! offers slots, full or empty, and the server hands them back.

use std::{
    ops::Range,
    sync::atomic::{
        AtomicU16, AtomicU32,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use penstock_runtime::cpu;

use super::Role;
use crate::region::Span;

const COOKIE: u32 = 0x3e3_1f20;
const NO_INTERRUPTS: u16 = 1;
const HEADER_LEN: usize = 128;
const FLAGS_AT: usize = 4;
const HEAD_AT: usize = 6;
const TAIL_AT: usize = 64;

/// A way in which the peer broke the protocol.
pub type Fault = &'static str;

/// A private copy of a slot, which the peer cannot change between its check and its use.
#[derive(Clone, Copy)]
pub struct Descriptor {
    pub flags: u16,
    pub region: u16,
    pub len: u32,
    pub offset: u32,
}

impl Descriptor {
    /// The flag that says that the frame goes on in the next slot.
    pub const NEXT: u16 = 1;

    /// # Safety
    /// `slot` is one of a ring's.
    #[inline(always)]
    pub unsafe fn read(slot: *const Slot) -> Self {
        let words = slot.cast::<u64>();
        // SAFETY: the caller vouches for the slot. Volatile reads are never repeated.
        let (first, offset) = unsafe { (words.read_volatile(), words.add(1).cast::<u32>().read_volatile()) };
        Self { flags: first as u16, region: (first >> 16) as u16, len: (first >> 32) as u32, offset }
    }

    #[inline(always)]
    pub fn has_next(self) -> bool {
        self.flags & Self::NEXT != 0
    }
}

/// A slot's bytes: flags, region and length in one word, then offset and metadata in another.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Slot(pub u64, pub u64);

impl From<Descriptor> for Slot {
    #[inline(always)]
    fn from(Descriptor { flags, region, len, offset }: Descriptor) -> Self {
        Self(u64::from(flags) | u64::from(region) << 16 | u64::from(len) << 32, offset.into())
    }
}

const _: () = assert!(cfg!(target_endian = "little"), "slots are read as little-endian words");

/// A copy in a local variable stays in registers while a loop writes through raw pointers.
#[derive(Clone)]
pub struct Ring {
    header: *mut u8,
    mask: u16,
    theirs: *const AtomicU16,
    ours: *const AtomicU16,
    /// A sending client may run a whole ring ahead of `tail`.
    allowance: u16,
    /// The next slot to use.
    pub cursor: u16,
}

// SAFETY: the memory is shared by design, and whoever holds the ring keeps it mapped.
unsafe impl Send for Ring {}

impl Ring {
    pub fn bytes(log2_slots: u8) -> usize {
        HEADER_LEN + (16 << log2_slots)
    }

    /// The ring at `offset` in `region`, if it fits. A client sets its cookie; a server checks it.
    ///
    /// # Safety
    /// `region` stays mapped for as long as the ring is used. `log2_slots` is below 16.
    pub unsafe fn new(
        region: Span,
        offset: u32,
        log2_slots: u8,
        role: Role,
        sends: bool,
    ) -> Result<Self, Fault> {
        let header =
            region.locate(offset, Self::bytes(log2_slots) as u32).ok_or("a ring lies outside its region")?;
        if !header.cast::<Slot>().is_aligned() {
            return Err("a ring is not aligned");
        }
        let index = |at| header.wrapping_add(at).cast_const().cast();
        let (ours, theirs) = if role == Role::Client { (HEAD_AT, TAIL_AT) } else { (TAIL_AT, HEAD_AT) };
        let (slots, ours, theirs) = (1 << log2_slots, index(ours), index(theirs));
        let allowance = if role == Role::Client && sends { slots } else { 0 };
        let ring = Self { header, mask: slots - 1, theirs, ours, allowance, cursor: 0 };
        // SAFETY: the header is mapped and aligned.
        let cookie = unsafe { AtomicU32::from_ptr(header.cast()) };
        if role == Role::Client {
            cookie.store(COOKIE, Relaxed);
        } else if cookie.load(Relaxed) != COOKIE {
            return Err("a ring has the wrong cookie");
        }
        if !sends {
            ring.ask_for_interrupts(false);
        }
        Ok(ring)
    }

    #[inline(always)]
    pub fn slots(&self) -> usize {
        usize::from(self.mask) + 1
    }

    /// How many slots from the cursor on are ours: full ones to receive, or empty ones to send.
    #[inline(always)]
    pub fn available(&self) -> Result<usize, Fault> {
        // SAFETY: it points into the header.
        let theirs = unsafe { &*self.theirs }.load(Acquire);
        let count = usize::from(theirs.wrapping_add(self.allowance).wrapping_sub(self.cursor));
        if count <= self.slots() { Ok(count) } else { Err("the peer's ring index is impossible") }
    }

    /// Starts fetching what [`available`](Self::available) and [`publish`](Self::publish) need from the peer's cache.
    #[inline(always)]
    pub fn prefetch_indexes(&self) {
        cpu::prefetch(self.theirs);
        cpu::prefetch_for_write(self.ours);
    }

    /// Hands every slot before `index` to the peer.
    #[inline(always)]
    pub fn publish(&self, index: u16) {
        // SAFETY: it points into the header.
        unsafe { &*self.ours }.store(index, Release);
    }

    #[inline(always)]
    pub fn advance(&mut self, slots: usize) {
        self.cursor = self.cursor.wrapping_add(slots as u16);
    }

    /// The slot that lies `ahead` of the cursor.
    #[inline(always)]
    pub fn slot(&self, ahead: usize) -> usize {
        (usize::from(self.cursor) + ahead) & usize::from(self.mask)
    }

    /// The `count` slots from `index` on, at most a ringful, in two runs that do not wrap.
    #[inline(always)]
    pub fn runs(&self, index: u16, count: usize) -> [Range<usize>; 2] {
        let first = usize::from(index & self.mask);
        let end = self.slots().min(first + count);
        [first..end, 0..count - (end - first)]
    }

    /// The address of `slot`. The rest of its run follows it.
    #[inline(always)]
    pub fn at(&self, slot: usize) -> *mut Slot {
        self.header.wrapping_add(HEADER_LEN).cast::<Slot>().wrapping_add(slot & usize::from(self.mask))
    }

    #[inline(always)]
    pub fn read(&self, slot: usize) -> Descriptor {
        // SAFETY: the slot is inside the ring, which is aligned.
        unsafe { Descriptor::read(self.at(slot)) }
    }

    #[inline(always)]
    pub fn write(&self, slot: usize, descriptor: Descriptor) {
        // SAFETY: the slot is inside the ring.
        unsafe { self.at(slot).write(descriptor.into()) };
    }

    /// Starts fetching `count` slots from the cursor on, four to a line.
    #[inline(always)]
    pub fn prefetch(&self, count: usize, to_write: bool) {
        for ahead in (0..count + 3).step_by(4) {
            let line = self.at(self.slot(ahead));
            if to_write { cpu::prefetch_for_write(line) } else { cpu::prefetch(line) }
        }
    }

    #[inline(always)]
    pub fn wants_interrupts(&self) -> bool {
        self.flags().load(Relaxed) & NO_INTERRUPTS == 0
    }

    pub fn ask_for_interrupts(&self, wanted: bool) {
        self.flags().store(if wanted { 0 } else { NO_INTERRUPTS }, Release);
    }

    #[inline(always)]
    fn flags(&self) -> &AtomicU16 {
        // SAFETY: the header is mapped and aligned.
        unsafe { AtomicU16::from_ptr(self.header.add(FLAGS_AT).cast()) }
    }
}

/// The length in slots of the frame at a receiving ring's cursor, if all of it has come.
pub fn frame_slots(ring: &Ring, available: usize) -> Result<Option<usize>, Fault> {
    match (0..available).position(|ahead| !ring.read(ring.slot(ahead)).has_next()) {
        None if available == ring.slots() => Err("a chain of descriptors never ends"),
        last => Ok(last.map(|last| last + 1)),
    }
}
