//! Changing tables while workers read them, with no lock on the reading side.
//!
//! A writer unlinks the old part, takes a [`Stamp`], and reuses the part once every [`Reader`] has
//! passed a quiet point or gone to rest. Workers pass one between batches.

use crate::sync::{
    Arc, Isolated, Mutex,
    atomic::{
        AtomicPtr, AtomicU64,
        Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst},
        fence,
    },
};

const AT_REST: u64 = u64::MAX;

/// A set of readers, and the tables that they may read.
#[derive(Clone)]
pub struct Domain(Arc<Shared>);

struct Shared {
    epoch: Isolated<AtomicU64>,
    /// The epoch that each reader saw at its last quiet point.
    readers: Mutex<Vec<Arc<Isolated<AtomicU64>>>>,
}

/// A moment after which readers can no longer find what was unlinked before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp(u64);

impl Default for Domain {
    fn default() -> Self {
        Self(Arc::new(Shared { epoch: Isolated(AtomicU64::new(0)), readers: Mutex::new(Vec::new()) }))
    }
}

impl Domain {
    /// A new reader. It holds up reuse until it passes quiet points, rests or is dropped.
    pub fn reader(&self) -> Reader {
        let seen = Arc::new(Isolated(AtomicU64::new(AT_REST)));
        locked(&self.0.readers).push(Arc::clone(&seen));
        let mut reader = Reader { domain: self.clone(), seen };
        reader.wake();
        reader
    }

    /// Marks the moment. Call it after unlinking.
    pub fn stamp(&self) -> Stamp {
        Stamp(self.0.epoch.0.fetch_add(1, AcqRel) + 1)
    }

    /// The latest stamp that every reader has passed.
    pub fn passed(&self) -> Stamp {
        let latest = self.0.epoch.0.load(Acquire);
        // Pairs with `wake`: either we see the reader awake, or it sees what we unlinked as gone.
        fence(SeqCst);
        Stamp(locked(&self.0.readers).iter().map(|seen| seen.0.load(Acquire)).fold(latest, u64::min))
    }
}

/// One thread's right to read. What it borrows cannot outlive its next quiet point.
pub struct Reader {
    domain: Domain,
    seen: Arc<Isolated<AtomicU64>>,
}

impl Reader {
    /// Says that nothing read so far is still in use.
    #[inline]
    pub fn quiet_point(&mut self) {
        self.seen.0.store(self.domain.0.epoch.0.load(Acquire), Release);
    }

    /// Runs `wait` without holding up writers, however long it takes.
    pub fn rest<R>(&mut self, wait: impl FnOnce() -> R) -> R {
        struct Wake<'a>(&'a mut Reader);
        impl Drop for Wake<'_> {
            fn drop(&mut self) {
                self.0.wake();
            }
        }
        self.seen.0.store(AT_REST, Release);
        let _even_on_panic = Wake(self);
        wait()
    }

    #[inline]
    fn wake(&mut self) {
        self.quiet_point();
        fence(SeqCst);
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        locked(&self.domain.0.readers).retain(|seen| !Arc::ptr_eq(seen, &self.seen));
    }
}

/// A reader that is at rest except while it reads, for a thread that may stop at any time.
pub struct Visitor(Reader);

impl Visitor {
    /// A new one, at rest.
    pub fn new(domain: &Domain) -> Self {
        let reader = domain.reader();
        reader.seen.0.store(AT_REST, Release);
        Self(reader)
    }

    /// Runs `read`, at the cost of a fence. If that panics, reuse waits until the next visit.
    #[inline(always)]
    pub fn visit<R>(&mut self, read: impl FnOnce(&Reader) -> R) -> R {
        self.0.wake();
        let outcome = read(&self.0);
        self.0.seen.0.store(AT_REST, Release);
        outcome
    }
}

/// A value that writers replace whole while readers use it.
pub struct Published<T> {
    domain: Domain,
    current: AtomicPtr<T>,
    owned: Mutex<Versions<T>>,
}

struct Versions<T> {
    current: std::sync::Arc<T>,
    retired: Vec<(Stamp, std::sync::Arc<T>)>,
}

impl<T> Published<T> {
    /// Publishes a first `value` to the readers of `domain`.
    pub fn new(domain: &Domain, value: std::sync::Arc<T>) -> Self {
        Self {
            domain: domain.clone(),
            current: AtomicPtr::new(std::sync::Arc::as_ptr(&value).cast_mut()),
            owned: Mutex::new(Versions { current: value, retired: Vec::new() }),
        }
    }

    /// The current value. Panics if `reader` is of another domain.
    #[inline]
    pub fn get<'a>(&'a self, reader: &'a Reader) -> &'a T {
        assert!(Arc::ptr_eq(&self.domain.0, &reader.domain.0), "a reader of another domain");
        // SAFETY: `owned` keeps a value until every reader has passed a quiet point since it was
        // replaced, and this reader can pass none while it is borrowed.
        unsafe { &*self.current.load(Acquire) }
    }

    /// Makes `value` current. The old one goes in this or a later [`reclaim`](Self::reclaim).
    pub fn replace(&self, value: std::sync::Arc<T>) {
        let mut owned = locked(&self.owned);
        self.current.store(std::sync::Arc::as_ptr(&value).cast_mut(), Release);
        let old = std::mem::replace(&mut owned.current, value);
        owned.retired.push((self.domain.stamp(), old));
        drop(owned);
        self.reclaim();
    }

    /// Lets go of the old values that no reader can still be using.
    pub fn reclaim(&self) {
        let mut owned = locked(&self.owned);
        if !owned.retired.is_empty() {
            let passed = self.domain.passed();
            owned.retired.retain(|(stamp, _)| *stamp > passed);
        }
        debug_assert!(std::ptr::eq(self.current.load(Relaxed), &*owned.current));
    }
}

fn locked<T>(mutex: &Mutex<T>) -> impl std::ops::DerefMut<Target = T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn an_old_value_lasts_until_every_reader_has_moved_on() {
        let domain = Domain::default();
        let (mut busy, mut sleepy, gone) = (domain.reader(), domain.reader(), domain.reader());
        let old = Arc::new(1);
        let published = Published::new(&domain, old.clone());
        let is_kept = || {
            published.reclaim();
            Arc::strong_count(&old) > 1
        };
        published.replace(Arc::new(2));
        assert_eq!(*published.get(&busy), 2);
        busy.quiet_point();
        drop(gone);
        assert!(is_kept());
        assert!(!sleepy.rest(is_kept));
    }
}
