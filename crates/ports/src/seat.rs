//! Where a queue finds its way to an interface, which another thread may replace or take away.

use std::{
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use crate::Sleep;

/// The longest that a sleeping worker is waited for, in milliseconds.
const PATIENCE: usize = 200;

/// A worker holds the lock for one batch, which costs little beside its system calls.
#[repr(align(128))]
pub struct Seat<L>(Mutex<Option<Seated<L>>>);

pub struct Seated<L> {
    /// A copy of the lane's descriptor, which a worker keeps while it sleeps.
    bell: Arc<OwnedFd>,
    lane: L,
}

impl<L> Seated<L> {
    /// `bell` becomes readable when `lane` has a frame.
    pub fn new(bell: OwnedFd, lane: L) -> Self {
        Self { bell: Arc::new(bell), lane }
    }
}

impl<L> Seat<L> {
    pub fn row(count: usize) -> Vec<Arc<Self>> {
        (0..count).map(|_| Arc::new(Self(Mutex::new(None)))).collect()
    }

    #[inline]
    fn lock(&self) -> MutexGuard<'_, Option<Seated<L>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn with<T>(&self, work: impl FnOnce(&mut L) -> T) -> Option<T> {
        self.lock().as_mut().map(|seated| work(&mut seated.lane))
    }

    /// Closes the last lane here and not on its worker, as that can take many milliseconds.
    pub fn replace(&self, new: Option<Seated<L>>) {
        let Some(old) = std::mem::replace(&mut *self.lock(), new) else { return };
        for _ in (0..PATIENCE).take_while(|_| Arc::strong_count(&old.bell) > 1) {
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// `kept` must be emptied on waking.
    pub fn sleep<'a>(&self, kept: &'a mut Option<Arc<OwnedFd>>) -> Sleep<'a> {
        *kept = self.lock().as_ref().map(|seated| Arc::clone(&seated.bell));
        kept.as_ref().map_or(Sleep::Silent, |bell| Sleep::Until(bell.as_fd()))
    }
}
