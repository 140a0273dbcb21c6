//! The library's pools: objects of any type that are made once, and then lent out.

mod cache;
mod store;

use std::{
    fmt, io,
    ops::{Deref, DerefMut},
    ptr::NonNull,
    sync::Arc,
};

pub use cache::Cache;
use penstock_host::Topology;
use store::{Slot, Store, stride};

/// A fixed number of objects. Its caches share it.
pub struct ObjectPool<T> {
    store: NonNull<Store<T>>,
    /// The addresses of its objects.
    addresses: std::ops::Range<usize>,
    capacity: usize,
}

// SAFETY: the store is locked, and gives each object to one thread at a time.
unsafe impl<T: Send> Send for ObjectPool<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for ObjectPool<T> {}

impl<T: Send> ObjectPool<T> {
    /// A pool of what `make` gives for each number below `capacity`, in the memory nearest to `cpu`
    /// or else to the caller.
    pub fn new(
        capacity: usize,
        cpu: Option<usize>,
        mut make: impl FnMut(usize) -> T,
    ) -> io::Result<Arc<Self>> {
        let topology = Topology::local();
        if let Some(cpu) = cpu.filter(|&cpu| !topology.online().contains(cpu)) {
            return Err(io::Error::other(format!("CPU {cpu} is not online")));
        }
        let (store, memory) = Store::new(capacity, cpu.and_then(|cpu| topology.node(cpu)))?;
        let pool = Self { store, addresses: memory.start.addr().get()..memory.end.addr().get(), capacity };
        for number in 0..capacity {
            let value = make(number);
            // SAFETY: the slot is within the memory, aligned and unused, and `pool` is the owner.
            unsafe {
                let slot = memory.start.add(number * stride::<T>()).cast();
                slot.write(Slot { value, store });
                Store::with(store, |state| {
                    state.free.push(slot);
                    state.made += 1;
                });
            }
        }
        Ok(Arc::new(pool))
    }
}

impl<T> ObjectPool<T> {
    /// How many objects there are.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// How many are neither in use nor in a cache.
    pub fn available(&self) -> usize {
        // SAFETY: this is the owner.
        unsafe { Store::with(self.store, |state| state.free.len()) }
    }

    /// An empty cache for one thread.
    pub fn cache(self: &Arc<Self>) -> Cache<T> {
        Cache::new(Arc::clone(self))
    }
}

impl<T> Drop for ObjectPool<T> {
    fn drop(&mut self) {
        // SAFETY: this is the owner, for the last time.
        unsafe { Store::with(self.store, |state| state.has_owner = false) };
    }
}

/// One object of a pool, owned like a `Box`. Dropping it returns it to that pool, as it is.
#[repr(transparent)]
pub struct Object<T>(NonNull<Slot<T>>);

// SAFETY: it owns its value, and the way back to the pool is locked.
unsafe impl<T: Send> Send for Object<T> {}
// SAFETY: a shared one gives only a shared value.
unsafe impl<T: Sync> Sync for Object<T> {}

impl<T> Deref for Object<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: it owns the slot, whose store lasts until it is back.
        unsafe { &self.0.as_ref().value }
    }
}

impl<T> DerefMut for Object<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`, and the borrow is exclusive.
        unsafe { &mut self.0.as_mut().value }
    }
}

impl<T> Drop for Object<T> {
    #[inline]
    fn drop(&mut self) {
        let slot = self.0;
        // SAFETY: this is one of that store's objects.
        unsafe { Store::with(slot.as_ref().store, |state| state.free.push(slot)) };
    }
}

impl<T: fmt::Debug> fmt::Debug for Object<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        T::fmt(self, out)
    }
}
