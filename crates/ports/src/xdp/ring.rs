//! One of the four rings that a socket shares with the kernel.

use std::{
    io,
    marker::PhantomData,
    os::fd::BorrowedFd,
    ptr::null_mut,
    sync::atomic::{
        AtomicU32,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use rustix::{
    mm::{MapFlags, ProtFlags, mmap, munmap},
    net::xdp::XdpRingOffset,
};

/// This end either only pushes or only pops. Any bits must be a `T`.
pub struct Ring<T> {
    start: *mut u8,
    len: usize,
    layout: XdpRingOffset,
    mask: u32,
    /// The next entry to push or pop.
    cursor: u32,
    entries: PhantomData<T>,
}

// SAFETY: the mapping belongs to the process, and only this value points into it.
unsafe impl<T> Send for Ring<T> {}

impl<T: Copy> Ring<T> {
    /// The ring at `place` in `socket`, which was given that many `slots`.
    pub fn map(socket: BorrowedFd, place: u64, layout: XdpRingOffset, slots: usize) -> io::Result<Self> {
        let len = layout.desc as usize + slots * size_of::<T>();
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::POPULATE);
        // SAFETY: the kernel chooses an unused range.
        let start = unsafe { mmap(null_mut(), len, access, flags, socket, place) }?.cast();
        Ok(Self { start, len, layout, mask: slots as u32 - 1, cursor: 0, entries: PhantomData })
    }

    #[inline(always)]
    fn word(&self, offset: u64) -> &AtomicU32 {
        // SAFETY: the kernel gave the offset, as that of an aligned word in the mapping.
        unsafe { AtomicU32::from_ptr(self.start.add(offset as usize).cast()) }
    }

    #[inline(always)]
    fn next_entry(&mut self) -> *mut T {
        self.cursor = self.cursor.wrapping_add(1);
        self.entry(0)
    }

    /// The entry that the cursor passed `ago` entries before the last.
    #[inline(always)]
    fn entry(&self, ago: usize) -> *mut T {
        let slot = (self.cursor.wrapping_sub(1 + ago as u32) & self.mask) as usize;
        self.start.wrapping_add(self.layout.desc as usize).cast::<T>().wrapping_add(slot)
    }

    /// Whether the kernel looks at the ring only when a system call tells it to.
    #[inline]
    pub fn needs_wakeup(&self) -> bool {
        self.layout.flags.is_none_or(|flags| self.word(flags).load(Relaxed) & libc::XDP_RING_NEED_WAKEUP != 0)
    }

    /// The entries pushed that the kernel has not taken.
    #[inline]
    pub fn untaken(&self) -> usize {
        self.cursor.wrapping_sub(self.word(self.layout.consumer).load(Acquire)) as usize
    }

    /// There must be a free slot.
    #[inline(always)]
    pub fn push(&mut self, entry: T) {
        // SAFETY: the slot is within the mapping.
        unsafe { self.next_entry().write(entry) };
    }

    /// What was pushed `ago` entries before the last.
    pub fn pushed(&self, ago: usize) -> T {
        // SAFETY: the slot is within the mapping.
        unsafe { self.entry(ago).read() }
    }

    /// Shows the kernel what was pushed.
    #[inline]
    pub fn submit(&self) {
        self.word(self.layout.producer).store(self.cursor, Release);
    }

    /// The entries that may be popped.
    #[inline]
    pub fn ready(&self) -> usize {
        self.word(self.layout.producer).load(Acquire).wrapping_sub(self.cursor) as usize
    }

    /// An entry must be [`ready`](Self::ready).
    #[inline(always)]
    pub fn pop(&mut self) -> T {
        // SAFETY: the slot is within the mapping.
        unsafe { self.next_entry().read() }
    }

    /// Gives the kernel back the slots that were popped.
    #[inline]
    pub fn release(&self) {
        self.word(self.layout.consumer).store(self.cursor, Release);
    }
}

impl<T> Drop for Ring<T> {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and nothing borrows it any more.
        let _ = unsafe { munmap(self.start.cast(), self.len) };
    }
}
