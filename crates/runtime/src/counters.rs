use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicU64, Ordering::Relaxed},
};

/// A count that one thread adds to, without a locked instruction, and any thread reads.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// Adds `amount`. Additions by a second thread could be lost.
    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    /// Replaces the count, for one that is a level and not a total.
    #[inline(always)]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    /// The count so far.
    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Why a packet was dropped, by the name that users see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DropReason(pub &'static str);

impl DropReason {
    /// The pool had no buffer for it.
    pub const NO_BUFFER: Self = Self("no-buffer");
    /// It is shorter than an Ethernet header, or than its device can send.
    pub const RUNT: Self = Self("runt-frame");
}

/// More kinds of drop than the program has. A plugin may bring any number, and the last slot takes the rest.
const MOST_REASONS: usize = 1 << u8::BITS;
const OTHERS: DropReason = DropReason("other-reasons");

/// One thread's drops by reason, for any thread to read.
#[derive(Debug)]
pub struct DropCounts([(OnceLock<DropReason>, Counter); MOST_REASONS]);

impl DropCounts {
    /// Each reason that has occurred, with its count.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.0.iter().map_while(|(reason, count)| Some((reason.get()?.0, count.get())))
    }
}

/// The writing end of a [`DropCounts`]. A reason needs no registration.
#[derive(Debug)]
pub struct Drops {
    counts: Arc<DropCounts>,
    total: u64,
    /// The latest reason and its slot, as finding a slot takes a search.
    last: Option<(DropReason, u8)>,
}

impl Default for Drops {
    fn default() -> Self {
        let counts = Arc::new(DropCounts(std::array::from_fn(|_| Default::default())));
        Self { counts, total: 0, last: None }
    }
}

impl Drops {
    /// Counts `packets` as dropped for `reason`.
    #[inline]
    pub fn add(&mut self, reason: DropReason, packets: u64) {
        if packets == 0 {
            return;
        }
        let slot = match self.last {
            Some((last, slot)) if std::ptr::eq(last.0, reason.0) => slot,
            _ => self.find(reason),
        };
        self.counts.0[usize::from(slot)].1.add(packets);
        self.total += packets;
    }

    #[cold]
    fn find(&mut self, reason: DropReason) -> u8 {
        let is_for_reason = |name: &str| std::ptr::eq(name, reason.0) || name == reason.0;
        let [named @ .., (others, _)] = &self.counts.0;
        let found = named.iter().position(|(slot, _)| is_for_reason(slot.get_or_init(|| reason).0));
        let slot = found.unwrap_or_else(|| {
            others.get_or_init(|| OTHERS);
            named.len()
        });
        self.last.insert((reason, slot as u8)).1
    }

    /// The drops of all reasons together.
    #[inline]
    pub fn total(&self) -> u64 {
        self.total
    }

    /// The reading end.
    pub fn counts(&self) -> Arc<DropCounts> {
        Arc::clone(&self.counts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drops_add_up_by_name() {
        let mut drops = Drops::default();
        [1, 2].into_iter().for_each(|packets| drops.add(DropReason("a"), packets));
        drops.add(DropReason("never"), 0);
        drops.add(DropReason("b"), 2);
        drops.add(DropReason(String::from("a").leak()), 4);
        assert_eq!(drops.counts().iter().collect::<Vec<_>>(), [("a", 7), ("b", 2)]);
        assert_eq!(drops.total(), 9);
    }

    #[test]
    fn reasons_beyond_the_last_slot_are_counted_together() {
        let mut drops = Drops::default();
        (0..300).for_each(|n| drops.add(DropReason(n.to_string().leak()), 1));
        assert_eq!((drops.total(), drops.counts().iter().last()), (300, Some(("other-reasons", 45))));
    }
}
