//! The primitives that loom replaces when it explores interleavings.

#[cfg(loom)]
pub(crate) use loom::{
    cell::UnsafeCell,
    sync::{Arc, Mutex, atomic},
};
#[cfg(not(loom))]
pub(crate) use std::sync::{Arc, Mutex, atomic};

#[cfg(not(loom))]
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> UnsafeCell<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    #[inline(always)]
    pub(crate) fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}

/// Keeps a value off its neighbours' cache lines, and the lines that are fetched with them.
#[repr(align(128))]
pub(crate) struct Isolated<T>(pub(crate) T);

/// Waits for a thread that is a few instructions from done, unless it has lost its CPU.
#[derive(Default)]
pub(crate) struct Patience(u32);

impl Patience {
    pub(crate) fn wait(&mut self) {
        self.0 = self.0.saturating_add(1);
        #[cfg(loom)]
        loom::thread::yield_now();
        #[cfg(not(loom))]
        if self.0 < 256 { std::hint::spin_loop() } else { std::thread::yield_now() }
    }
}
