use std::{fmt, mem::ManuallyDrop, ptr::NonNull, sync::Arc};

use super::{
    Object, ObjectPool,
    store::{Slot, Store},
};
use crate::mover::Mover;

/// The most objects that a cache keeps.
const MOST_KEPT: usize = 768;

/// One thread's stock of a pool's free objects, which it gets and puts without a lock.
///
/// It keeps at most 768, and at most an eighth of the pool. Dropping it returns them.
#[repr(align(64))]
pub struct Cache<T> {
    pool: Arc<ObjectPool<T>>,
    /// Its capacity is at least `most`.
    kept: Vec<NonNull<Slot<T>>>,
    most: usize,
    /// Of the pool's first and last bytes.
    addresses: [usize; 2],
    mover: Mover,
}

// SAFETY: it owns the objects that it keeps.
unsafe impl<T: Send> Send for Cache<T> {}
// SAFETY: a shared one gives no access to them.
unsafe impl<T: Send> Sync for Cache<T> {}

impl<T> Cache<T> {
    pub(super) fn new(pool: Arc<ObjectPool<T>>) -> Self {
        let most = (pool.capacity / 8).min(MOST_KEPT);
        let addresses = [pool.addresses.start, pool.addresses.end - 1];
        Self { pool, kept: Vec::with_capacity(most), most, addresses, mover: Mover::best() }
    }

    /// An object, unless all are in use or in other caches.
    #[inline]
    pub fn get(&mut self) -> Option<Object<T>> {
        self.kept.pop().or_else(|| self.refill_and_get()).map(Object)
    }

    /// Appends up to `most` objects to `objects`, and says how many.
    #[inline]
    pub fn get_some(&mut self, objects: &mut Vec<Object<T>>, most: usize) -> usize {
        self.get_between(objects, 0, most)
    }

    /// Appends `count` objects to `objects` and says true, or takes none if there are fewer.
    #[inline]
    #[must_use]
    pub fn get_exactly(&mut self, objects: &mut Vec<Object<T>>, count: usize) -> bool {
        self.get_between(objects, count, count) == count
    }

    /// Returns `object`, more quickly than dropping it. One of another pool goes to that pool.
    #[inline]
    pub fn put(&mut self, object: Object<T>) {
        let len = self.kept.len();
        if len >= self.most || !self.owns(&object) {
            return self.spill_and_put(object);
        }
        // SAFETY: there is room for `most`.
        unsafe {
            self.kept.as_mut_ptr().add(len).write(ManuallyDrop::new(object).0);
            self.kept.set_len(len + 1);
        }
    }

    /// Does [`put`](Self::put) for each of `objects`, which it leaves empty.
    #[inline]
    pub fn put_all(&mut self, objects: &mut Vec<Object<T>>) {
        let ([first, last], had, count) = (self.addresses, self.kept.len(), objects.len());
        // SAFETY: an object is a pointer. There is room for `most`, and they move only if they are
        // this pool's.
        unsafe {
            let pointers = std::slice::from_raw_parts(objects.as_ptr().cast::<*mut Slot<T>>(), count);
            let room = self.kept.as_mut_ptr().add(had).cast();
            if count > self.most - had || !self.mover.copy_and_check(pointers, room, first..=last) {
                return self.spill_and_put_all(objects);
            }
            objects.set_len(0);
            self.kept.set_len(had + count);
        }
    }

    #[inline(always)]
    fn owns(&self, object: &Object<T>) -> bool {
        (self.addresses[0]..=self.addresses[1]).contains(&object.0.addr().get())
    }

    #[inline(always)]
    fn get_between(&mut self, objects: &mut Vec<Object<T>>, least: usize, most: usize) -> usize {
        if most > self.kept.len() {
            return self.refill_and_get_between(objects, least, most);
        }
        objects.reserve(most);
        // SAFETY: there are that many, and room for them.
        unsafe { move_last(self.mover, most, &mut self.kept, objects) };
        most
    }

    #[cold]
    fn refill_and_get(&mut self) -> Option<NonNull<Slot<T>>> {
        let (kept, half, mover) = (&mut self.kept, self.most / 2, self.mover);
        // SAFETY: the pool is the owner, and the cache is empty.
        unsafe {
            Store::with(self.pool.store, |state| {
                let slot = state.free.pop();
                move_last(mover, half.min(state.free.len()), &mut state.free, kept);
                slot
            })
        }
    }

    #[inline(never)]
    fn refill_and_get_between(&mut self, objects: &mut Vec<Object<T>>, least: usize, most: usize) -> usize {
        objects.reserve(most.min(self.pool.capacity));
        let (kept, half, mover) = (&mut self.kept, self.most / 2, self.mover);
        // SAFETY: the pool is the owner. No move takes more than there are, or than there is room for.
        unsafe {
            Store::with(self.pool.store, |state| {
                let count = most.min(kept.len() + state.free.len());
                if count < least {
                    return 0;
                }
                move_last(mover, count - kept.len(), &mut state.free, objects);
                move_last(mover, kept.len(), kept, objects);
                move_last(mover, half.min(state.free.len()), &mut state.free, kept);
                count
            })
        }
    }

    #[cold]
    fn spill_and_put(&mut self, object: Object<T>) {
        if self.most > 0 && self.owns(&object) {
            self.spill(self.most / 2, &mut Vec::new());
            self.kept.push(ManuallyDrop::new(object).0);
        }
    }

    #[inline(never)]
    fn spill_and_put_all(&mut self, objects: &mut Vec<Object<T>>) {
        match objects.iter().all(|object| self.owns(object)) {
            true => self.spill(self.most / 2, objects),
            false => objects.drain(..).for_each(|object| self.put(object)),
        }
    }

    /// Gives the pool `own`, which are its own, and all but `keep` of those that are kept.
    fn spill(&mut self, keep: usize, own: &mut Vec<Object<T>>) {
        let (kept, mover) = (&mut self.kept, self.mover);
        // SAFETY: the pool is the owner, and has room for all its objects.
        unsafe {
            Store::with(self.pool.store, |state| {
                move_last(mover, kept.len().saturating_sub(keep), kept, &mut state.free);
                move_last(mover, own.len(), own, &mut state.free);
            });
        }
    }
}

/// # Safety
/// Each type is an object or a pointer to its slot. `from` has `count`, and `to` has room for them.
#[inline(always)]
unsafe fn move_last<A, B>(mover: Mover, count: usize, from: &mut Vec<A>, to: &mut Vec<B>) {
    let (left, had) = (from.len() - count, to.len());
    // SAFETY: as the caller says.
    unsafe {
        mover.copy(from.as_ptr().add(left).cast(), to.as_mut_ptr().add(had), count);
        from.set_len(left);
        to.set_len(had + count);
    }
}

impl<T> Drop for Cache<T> {
    fn drop(&mut self) {
        self.spill(0, &mut Vec::new());
    }
}

impl<T> fmt::Debug for Cache<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Cache({} of {})", self.kept.len(), self.most)
    }
}
