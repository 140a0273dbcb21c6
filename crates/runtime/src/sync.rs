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
