//! The library's rings: queues whose ends are owned, and which move a batch as one block of memory.
//!
//! Unlike in [`Ring`](crate::Ring), clones of one end finish in the order in which they began.

mod cursor;
mod slots;

use std::{fmt, io, sync::Arc};

use cursor::{Cursor, Progress};
use slots::Slots;

/// Marks an end that cannot be cloned, and so needs no atomic read-modify-write.
#[derive(Debug)]
pub enum Single {}

/// Marks an end that can be cloned, once for each thread.
#[derive(Debug)]
pub enum Multi {}

/// [`Single`] or [`Multi`].
pub trait Sharing: sealed::Sealed + Send + Sync + 'static {}

mod sealed {
    pub trait Sealed {
        #[doc(hidden)]
        const HAS_CLONES: bool;
    }
}

impl Sharing for Single {}
impl sealed::Sealed for Single {
    const HAS_CLONES: bool = false;
}

impl Sharing for Multi {}
impl sealed::Sealed for Multi {
    const HAS_CLONES: bool = true;
}

struct Queue<T> {
    slots: Slots<T>,
    capacity: usize,
    pushed: Progress,
    popped: Progress,
}

impl<T> Queue<T> {
    fn len(&self) -> usize {
        let popped = self.popped.finished();
        (self.pushed.finished().saturating_sub(popped) as usize).min(self.capacity)
    }
}

impl<T> Drop for Queue<T> {
    fn drop(&mut self) {
        for position in self.popped.finished()..self.pushed.finished() {
            // SAFETY: it was pushed and not popped, and no end is left.
            unsafe { self.slots.at(position).drop_in_place() };
        }
    }
}

/// The ends of an empty queue for exactly `capacity` values.
pub fn new<T: Send, P: Sharing, C: Sharing>(capacity: usize) -> io::Result<(Producer<T, P>, Consumer<T, C>)> {
    if !(1..=1 << 31).contains(&capacity) {
        return Err(io::Error::other("its capacity must be from 1 to 2147483648"));
    }
    let (pushed, popped) = Default::default();
    let queue = Arc::new(Queue { slots: Slots::new(capacity)?, capacity, pushed, popped });
    Ok((Producer::of(&queue), Consumer::of(&queue)))
}

/// The end of a ring that values go into.
#[repr(align(64))]
pub struct Producer<T, S = Single> {
    queue: Arc<Queue<T>>,
    slots: Slots<T>,
    cursor: Cursor<S>,
}

impl<T, S: Sharing> Producer<T, S> {
    /// Adds `value`, or gives it back if the ring is full.
    #[inline]
    pub fn push(&mut self, value: T) -> Result<(), T> {
        let (Queue { capacity, pushed, popped, .. }, slots) = (&*self.queue, &self.slots);
        let limit = || popped.finished() + *capacity as u64;
        let Some((position, _)) = self.cursor.claim(pushed, limit, [1, 1], drop) else { return Err(value) };
        // SAFETY: the slot is claimed, and empty.
        unsafe { slots.at(position).write(value) };
        self.cursor.finish(pushed, position, 1);
        Ok(())
    }

    /// Moves as many as fit from the front of `values`, and says how many. The rest stay there.
    #[inline]
    pub fn push_some(&mut self, values: &mut Vec<T>) -> usize {
        self.push_at_least(values, 1)
    }

    /// Moves all of `values` and says true, or moves none if they do not all fit.
    #[inline]
    #[must_use]
    pub fn push_all(&mut self, values: &mut Vec<T>) -> bool {
        let count = values.len();
        self.push_at_least(values, count) == count
    }

    #[inline(always)]
    fn push_at_least(&mut self, values: &mut Vec<T>, least: usize) -> usize {
        let (Queue { capacity, pushed, popped, .. }, slots) = (&*self.queue, &self.slots);
        let (limit, len) = (|| popped.finished() + *capacity as u64, values.len());
        let Some((first, count)) = self.cursor.claim(pushed, limit, [least, len], drop) else { return 0 };
        let front = values.as_mut_ptr();
        // SAFETY: the slots are claimed, and the vector forgets the values that went to them.
        unsafe {
            slots.write(first, front, count);
            self.cursor.finish(pushed, first, count);
            if count < len {
                std::hint::cold_path();
                front.copy_from(front.add(count), len - count);
            }
            values.set_len(len - count);
        }
        count
    }
}

/// The end of a ring that values come out of, oldest first.
#[repr(align(64))]
pub struct Consumer<T, S = Single> {
    queue: Arc<Queue<T>>,
    slots: Slots<T>,
    cursor: Cursor<S>,
}

impl<T, S: Sharing> Consumer<T, S> {
    /// Takes a value, unless the ring is empty.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        let (Queue { pushed, popped, .. }, slots) = (&*self.queue, &self.slots);
        let (position, _) = self.cursor.claim(popped, || pushed.finished(), [1, 1], drop)?;
        // SAFETY: the slot is claimed, and holds a value.
        let value = unsafe { slots.at(position).read() };
        self.cursor.finish(popped, position, 1);
        Some(value)
    }

    /// Appends up to `most` to `values`, and says how many.
    #[inline]
    pub fn pop_some(&mut self, values: &mut Vec<T>, most: usize) -> usize {
        self.pop_between(values, [1, most])
    }

    /// Appends `count` to `values` and says true, or takes none if there are fewer.
    #[inline]
    #[must_use]
    pub fn pop_exactly(&mut self, values: &mut Vec<T>, count: usize) -> bool {
        self.pop_between(values, [count, count]) == count
    }

    #[inline(always)]
    fn pop_between(&mut self, values: &mut Vec<T>, bounds: [usize; 2]) -> usize {
        let (Queue { pushed, popped, .. }, slots) = (&*self.queue, &self.slots);
        let claim = self.cursor.claim(popped, || pushed.finished(), bounds, |count| values.reserve(count));
        let Some((first, count)) = claim else { return 0 };
        let len = values.len();
        // SAFETY: the slots are claimed and hold values, for which the vector has made room.
        unsafe {
            slots.read(first, values.as_mut_ptr().add(len), count);
            values.set_len(len + count);
        }
        self.cursor.finish(popped, first, count);
        count
    }
}

macro_rules! either_end {
    ($end:ident) => {
        impl<T, S> $end<T, S> {
            fn of(queue: &Arc<Queue<T>>) -> Self {
                Self { queue: queue.clone(), slots: queue.slots.clone(), cursor: Cursor::new() }
            }

            /// How many values the ring can hold.
            pub fn capacity(&self) -> usize {
                self.queue.capacity
            }

            /// How many it holds. Other threads may have changed that already.
            pub fn len(&self) -> usize {
                self.queue.len()
            }

            /// Whether it holds none, with the same caveat.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }
        }

        impl<T> Clone for $end<T, Multi> {
            fn clone(&self) -> Self {
                Self::of(&self.queue)
            }
        }

        impl<T, S> fmt::Debug for $end<T, S> {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                write!(out, "{}({} of {})", stringify!($end), self.len(), self.capacity())
            }
        }
    };
}

either_end!(Producer);
either_end!(Consumer);
