//! The memory of a queue. It does not know which slots hold values.

use std::{
    alloc::{Layout, alloc, dealloc},
    io,
    ptr::copy_nonoverlapping,
};

pub struct Slots<T> {
    /// A `*mut`, so that no end can be taken for one of values that live less long.
    start: *mut T,
    mask: usize,
    layout: Layout,
    /// What loom watches in place of each slot.
    #[cfg(loom)]
    shadows: Vec<crate::sync::UnsafeCell<()>>,
}

// SAFETY: values only move in and out, and the callers give each slot to one thread at a time.
unsafe impl<T: Send> Send for Slots<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for Slots<T> {}

impl<T> Slots<T> {
    pub fn new(least: usize) -> io::Result<Self> {
        let count = least.checked_next_power_of_two().ok_or(io::ErrorKind::OutOfMemory)?;
        let layout = size_of::<T>()
            .checked_mul(count)
            .and_then(|bytes| Layout::from_size_align(bytes.max(1), align_of::<T>().max(128)).ok())
            .ok_or(io::ErrorKind::OutOfMemory)?;
        // SAFETY: the size is not zero.
        let start = unsafe { alloc(layout) }.cast::<T>();
        if start.is_null() {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        Ok(Self {
            start,
            mask: count - 1,
            layout,
            #[cfg(loom)]
            shadows: (0..count).map(|_| crate::sync::UnsafeCell::new(())).collect(),
        })
    }

    /// The slot for `position`.
    #[inline(always)]
    pub fn at(&self, position: u64) -> *mut T {
        self.runs(position, 1).0
    }

    /// The slot for `first`, and how many of `count` lie there before they wrap round.
    #[inline(always)]
    fn runs(&self, first: u64, count: usize) -> (*mut T, usize) {
        let index = first as usize & self.mask;
        #[cfg(loom)]
        (index..index + count).for_each(|index| self.shadows[index & self.mask].with_mut(|_| ()));
        (self.start.wrapping_add(index), count.min(self.mask + 1 - index))
    }

    /// # Safety
    /// The caller has claimed the `count` slots from `first` on, and `from` holds as many values.
    #[inline(always)]
    pub unsafe fn write(&self, first: u64, from: *const T, count: usize) {
        let (slot, unwrapped) = self.runs(first, count);
        // SAFETY: both runs lie within the slots.
        unsafe {
            copy_nonoverlapping(from, slot, unwrapped);
            if unwrapped < count {
                copy_nonoverlapping(from.add(unwrapped), self.start, count - unwrapped);
            }
        }
    }

    /// # Safety
    /// The caller has claimed the `count` slots from `first` on, and `to` has room for as many.
    #[inline(always)]
    pub unsafe fn read(&self, first: u64, to: *mut T, count: usize) {
        let (slot, unwrapped) = self.runs(first, count);
        // SAFETY: both runs lie within the slots.
        unsafe {
            copy_nonoverlapping(slot, to, unwrapped);
            if unwrapped < count {
                copy_nonoverlapping(self.start, to.add(unwrapped), count - unwrapped);
            }
        }
    }
}

impl<T> Drop for Slots<T> {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it so.
        unsafe { dealloc(self.start.cast(), self.layout) };
    }
}
