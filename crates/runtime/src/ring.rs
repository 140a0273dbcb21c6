use std::mem::MaybeUninit;

use crate::sync::{
    Isolated, UnsafeCell,
    atomic::{
        AtomicUsize,
        Ordering::{Acquire, Relaxed, Release},
    },
};

/// A bounded first-in, first-out queue for any number of producers and consumers.
///
/// One compare-and-swap claims a whole run of slots. Each slot has its own stamp, so no thread
/// ever waits for one that was descheduled half way: the ring just looks shorter until it returns.
pub struct Ring<T> {
    slots: Box<[Slot<T>]>,
    pushed: Isolated<AtomicUsize>,
    popped: Isolated<AtomicUsize>,
}

struct Slot<T> {
    /// The position that may write this slot next, plus one once it has.
    stamp: AtomicUsize,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: the stamps give each value to exactly one thread at a time.
unsafe impl<T: Send> Sync for Ring<T> {}

impl<T> Ring<T> {
    /// An empty ring for at least `capacity` values.
    pub fn new(capacity: usize) -> Self {
        let slot = |position| Slot {
            stamp: AtomicUsize::new(position),
            value: UnsafeCell::new(MaybeUninit::uninit()),
        };
        Self {
            slots: (0..capacity.max(2).next_power_of_two()).map(slot).collect(),
            pushed: Isolated(AtomicUsize::new(0)),
            popped: Isolated(AtomicUsize::new(0)),
        }
    }

    /// Moves as many values as fit from the front of `values`, and says how many.
    pub fn push(&self, values: &mut Vec<T>) -> usize {
        self.push_some(values, values.len())
    }

    /// Like [`push`](Self::push), but moves at most `limit`.
    pub fn push_some(&self, values: &mut Vec<T>, limit: usize) -> usize {
        let (first, count) = self.claim(&self.pushed.0, 0, limit.min(values.len()));
        for (n, value) in values.drain(..count).enumerate() {
            let position = first.wrapping_add(n);
            let slot = self.slot(position);
            // SAFETY: the claim makes this thread the slot's only user until the stamp moves.
            slot.value.with_mut(|cell| unsafe { cell.write(MaybeUninit::new(value)) });
            slot.stamp.store(position.wrapping_add(1), Release);
        }
        count
    }

    /// Appends up to `limit` of the oldest values to `values`, and says how many.
    pub fn pop(&self, values: &mut Vec<T>, limit: usize) -> usize {
        let (first, count) = self.claim(&self.popped.0, 1, limit);
        values.extend((0..count).map(|n| {
            let position = first.wrapping_add(n);
            let slot = self.slot(position);
            // SAFETY: the stamp says that the value was written, and the claim that it is ours.
            let value = slot.value.with_mut(|cell| unsafe { cell.read().assume_init() });
            slot.stamp.store(position.wrapping_add(self.slots.len()), Release);
            value
        }));
        count
    }

    /// How many values it holds. Other threads may have changed that already.
    pub fn len(&self) -> usize {
        let popped = self.popped.0.load(Relaxed);
        self.pushed.0.load(Relaxed).wrapping_sub(popped).min(self.slots.len())
    }

    /// Whether it holds no value, with the same caveat.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn slot(&self, position: usize) -> &Slot<T> {
        &self.slots[position & (self.slots.len() - 1)]
    }

    /// Moves `cursor` over up to `limit` slots whose stamps are their positions plus `ready`.
    fn claim(&self, cursor: &AtomicUsize, ready: usize, limit: usize) -> (usize, usize) {
        let mut first = cursor.load(Relaxed);
        loop {
            let is_ready = |n: &usize| {
                let position = first.wrapping_add(*n);
                self.slot(position).stamp.load(Acquire) == position.wrapping_add(ready)
            };
            let count = (0..limit).take_while(is_ready).count();
            let outcome = match count {
                0 => Some(cursor.load(Relaxed)).filter(|&now| now != first).map_or(Ok(first), Err),
                _ => cursor.compare_exchange(first, first.wrapping_add(count), Relaxed, Relaxed),
            };
            match outcome {
                Ok(_) => return (first, count),
                Err(moved) => first = moved,
            }
        }
    }
}

impl<T> Drop for Ring<T> {
    fn drop(&mut self) {
        if std::mem::needs_drop::<T>() {
            self.pop(&mut Vec::new(), self.slots.len());
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::{collections::VecDeque, sync::Arc};

    use super::*;

    #[test]
    fn it_behaves_as_a_bounded_queue() {
        let mut random = fastrand::Rng::with_seed(1);
        let (ring, mut model) = (Ring::new(13), VecDeque::new());
        for _ in 0..10_000 {
            let mut values: Vec<u32> = (0..random.usize(..20)).map(|_| random.u32(..)).collect();
            let fitting = values.len().min(16 - model.len());
            model.extend(&values[..fitting]);
            let rest = values[fitting..].to_vec();
            assert_eq!((ring.push(&mut values), values), (fitting, rest));

            let (limit, mut popped) = (random.usize(..20), Vec::new());
            ring.pop(&mut popped, limit);
            assert_eq!(popped, model.drain(..limit.min(model.len())).collect::<Vec<_>>());
            assert_eq!(ring.len(), model.len());
        }
    }

    #[test]
    fn what_is_left_inside_is_dropped() {
        let (ring, value) = (Ring::new(4), Arc::new(()));
        ring.push(&mut vec![value.clone(); 3]);
        drop(ring);
        assert_eq!(Arc::strong_count(&value), 1);
    }
}
