//! How the ends of a queue take turns at its slots. Positions have 64 bits, and never wrap round.

use std::marker::PhantomData;

use super::Sharing;
use crate::sync::{
    Patience,
    atomic::{
        AtomicU64,
        Ordering::{AcqRel, Acquire, Release},
    },
};

/// How far the producers, or the consumers, have got.
#[derive(Default)]
#[repr(align(128))]
pub struct Progress {
    /// Unused by a single end.
    claimed: AtomicU64,
    finished: AtomicU64,
}

impl Progress {
    #[inline(always)]
    pub fn finished(&self) -> u64 {
        self.finished.load(Acquire)
    }
}

/// What one end knows without asking another core.
pub struct Cursor<S> {
    /// Unused by an end that has clones.
    next: u64,
    /// The other side is known to have finished with the slots before this.
    limit: u64,
    sharing: PhantomData<S>,
}

impl<S> Cursor<S> {
    pub fn new() -> Self {
        Self { next: 0, limit: 0, sharing: PhantomData }
    }
}

impl<S: Sharing> Cursor<S> {
    /// Claims from `least` to `most` slots, and gives the first position and the count. Nothing that
    /// can panic may come between this and [`finish`](Self::finish), so it goes in `prepare`.
    #[inline(always)]
    pub fn claim(
        &mut self,
        own: &Progress,
        limit: impl Fn() -> u64,
        [least, most]: [usize; 2],
        mut prepare: impl FnMut(usize),
    ) -> Option<(u64, usize)> {
        let mut first = if S::HAS_CLONES { own.claimed.load(Acquire) } else { self.next };
        loop {
            // Clones may have gone past what this one knows.
            let known = |limit: u64| if S::HAS_CLONES { limit.saturating_sub(first) } else { limit - first };
            let mut count = most;
            if known(self.limit) < most as u64 {
                self.limit = limit();
                if known(self.limit) < most as u64 {
                    // A branch, so that a whole batch need not wait for the limit to be read.
                    std::hint::cold_path();
                    count = known(self.limit) as usize;
                }
            }
            if count < least || count == 0 {
                std::hint::cold_path();
                return None;
            }
            prepare(count);
            let end = first + count as u64;
            if !S::HAS_CLONES {
                self.next = end;
                return Some((first, count));
            }
            match own.claimed.compare_exchange(first, end, AcqRel, Acquire) {
                Ok(_) => return Some((first, count)),
                Err(_) => first = give_way(own),
            }
        }
    }

    /// Hands claimed slots to the other side, once those before them have been.
    #[inline(always)]
    pub fn finish(&self, own: &Progress, first: u64, count: usize) {
        if S::HAS_CLONES && own.finished() != first {
            wait_for(own, first);
        }
        own.finished.store(first + count as u64, Release);
    }
}

/// Lets the clone that won keep the cache line for a moment, and says how far it got.
#[cold]
fn give_way(progress: &Progress) -> u64 {
    (0..16).for_each(|_| std::hint::spin_loop());
    progress.claimed.load(Acquire)
}

#[cold]
fn wait_for(progress: &Progress, position: u64) {
    let mut patience = Patience::default();
    while progress.finished() != position {
        patience.wait();
    }
}
