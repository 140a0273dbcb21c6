//! Longest-prefix match for IPv4 and IPv6.
//!
//! The table keeps prefixes in an ordered map, for changes, and their effect in a compressed trie,
//! for look-ups. The trie knows only which ranges of addresses have which value.

mod arena;
mod direct;
mod layout;
mod lookup;
mod sorted;
#[cfg(test)]
mod tests;
mod trie;
mod two_steps;

use std::{
    cmp::Ordering,
    fmt::Debug,
    io,
    marker::PhantomData,
    ops::RangeInclusive,
    sync::{Arc, OnceLock},
};

pub use direct::Direct;
use direct::DirectStorage;
pub use lookup::PrefixLookup;
use penstock_runtime::publish::Domain;
use sorted::SortedPrefixes;
use trie::{Run, Trie};
pub use two_steps::{DenseHosts, TwoSteps};

/// What a look-up gives for an address that no prefix holds.
pub const MISS: u32 = 0;
/// The greatest value that a prefix may have.
pub const MOST_VALUE: u32 = layout::Link::LEAST - 1;

/// An address as the bytes that a packet holds.
pub trait Address: Copy + Ord + Debug + AsRef<[u8]> + Default + 'static {
    /// Its length in bits.
    const BITS: u8 = 8 * size_of::<Self>() as u8;

    /// The address in the top bits of a number.
    fn widen(self) -> u128;
}

impl Address for [u8; 4] {
    fn widen(self) -> u128 {
        u128::from(u32::from_be_bytes(self)) << 96
    }
}

impl Address for [u8; 16] {
    fn widen(self) -> u128 {
        u128::from_be_bytes(self)
    }
}

/// Ordered so that a prefix comes just before those inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(Rust, packed(4))]
struct Prefix {
    /// Packed halves, as padding would make each map entry a third larger.
    first: [u64; 2],
    len: u8,
}

impl Ord for Prefix {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.first(), self.len).cmp(&(other.first(), other.len))
    }
}

impl PartialOrd for Prefix {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Prefix {
    fn new(address: u128, len: u8) -> Self {
        let first = address & !host_bits(len.into());
        Self { first: [(first >> 64) as u64, first as u64], len }
    }

    fn of<A: Address>(address: A, len: u8) -> Self {
        Self::new(address.widen(), len.min(A::BITS))
    }

    fn first(self) -> u128 {
        u128::from(self.first[0]) << 64 | u128::from(self.first[1])
    }

    fn last(self) -> u128 {
        self.first() | host_bits(self.len.into())
    }
}

/// The bits of an address that lie beyond its first `len`.
fn host_bits(len: u32) -> u128 {
    u128::MAX.checked_shr(len).unwrap_or(0)
}

/// The writing end of a table. An error means that memory ran out; the addresses that were being
/// changed may then have either value.
pub struct PrefixTable<A> {
    prefixes: SortedPrefixes,
    trie: Trie,
    direct: Arc<OnceLock<DirectStorage>>,
    /// How many more prefixes that would have to answer for, until it has been tried.
    short_of_direct: Option<usize>,
    family: PhantomData<A>,
}

impl<A: Address> PrefixTable<A> {
    /// A table of `prefixes`, each an address, a length and a value up to [`MOST_VALUE`]. Host bits
    /// are ignored, and of two equal prefixes the later counts.
    pub fn new(domain: &Domain, prefixes: impl IntoIterator<Item = (A, u8, u32)>) -> io::Result<Self> {
        let entry = |(address, len, value)| (Prefix::of(address, len), checked(value));
        let prefixes = SortedPrefixes::new(prefixes.into_iter().map(entry));
        let trie = Trie::new(domain, A::BITS > 32, likely_words::<A>(&prefixes), runs(&prefixes))?;
        let answered =
            prefixes.iter().filter(|&(prefix, value)| DirectStorage::answers_for::<A>(prefix.len, value));
        let (answered, short_of_direct) = (answered.count(), Some(DirectStorage::LEAST_PREFIXES));
        let mut table = Self { prefixes, trie, direct: Arc::default(), short_of_direct, family: PhantomData };
        table.count_for_direct(answered as isize);
        Ok(table)
    }

    /// A reading end, which follows every later change.
    pub fn lookup(&self) -> PrefixLookup<A> {
        PrefixLookup::new(self.trie.published(), Arc::clone(&self.direct))
    }

    /// Gives a prefix `value`, and returns the one that it had.
    pub fn insert(&mut self, address: A, len: u8, value: u32) -> io::Result<Option<u32>> {
        let prefix = Prefix::of(address, len);
        self.show(prefix, checked(value))?;
        let old = self.prefixes.insert(prefix, value);
        self.note_change(prefix, old, Some(value));
        Ok(old)
    }

    /// Removes a prefix, so that its addresses fall to the next longest, and returns its value.
    pub fn remove(&mut self, address: A, len: u8) -> io::Result<Option<u32>> {
        let prefix = Prefix::of(address, len);
        if self.prefixes.contains(prefix) {
            self.show(prefix, self.covering(address, prefix.len))?;
        }
        let old = self.prefixes.remove(prefix);
        self.note_change(prefix, old, None);
        Ok(old)
    }

    /// The value of the longest prefix that holds `address` and is shorter than `len`, or [`MISS`].
    /// Too slow for packets.
    pub fn covering(&self, address: A, len: u8) -> u32 {
        let (address, Some(mut most)) = (address.widen(), len.min(A::BITS + 1).checked_sub(1)) else {
            return MISS;
        };
        // The nearest prefix before it either holds it, or shares with it all the bits of any that does.
        while let Some((before, value)) = self.prefixes.last_up_to(Prefix::new(address, most)) {
            most = (before.first() ^ address).leading_zeros() as u8;
            if before.len <= most {
                return value;
            }
        }
        MISS
    }

    /// The value of each prefix.
    pub fn values(&self) -> impl Iterator<Item = u32> {
        self.prefixes.iter().map(|(_, value)| value)
    }

    fn note_change(&mut self, prefix: Prefix, old: Option<u32>, new: Option<u32>) {
        let is_answered = |value| DirectStorage::answers_for::<A>(prefix.len, value);
        self.count_for_direct(
            isize::from(new.is_some_and(is_answered)) - isize::from(old.is_some_and(is_answered)),
        );
    }

    fn count_for_direct(&mut self, added: isize) {
        let Some(short) = self.short_of_direct else { return };
        self.short_of_direct = Some(short.saturating_sub_signed(added)).filter(|&short| short > 0);
        // Without the memory for it, the table is only slower.
        if self.short_of_direct.is_none()
            && let Ok(made) = DirectStorage::of(&self.trie.arena.storage)
        {
            self.direct.get_or_init(|| made);
        }
    }

    fn assign(&mut self, addresses: RangeInclusive<u128>, value: u32) -> io::Result<()> {
        let outcome = self.trie.assign(addresses.clone(), value);
        if let Some(direct) = self.direct.get() {
            direct.refresh(&self.trie.arena.storage, addresses);
        }
        outcome
    }

    /// Gives `value` to those addresses of `prefix` that no longer prefix holds.
    fn show(&mut self, prefix: Prefix, value: u32) -> io::Result<()> {
        let mut next = Some(prefix.first());
        while let Some(first) = next.filter(|&first| first <= prefix.last()) {
            let from = Prefix { len: prefix.len + 1, ..Prefix::new(first, 128) };
            let inner = self.prefixes.first_from(from);
            let Some(inner) = inner.filter(|inner| inner.first() <= prefix.last()) else {
                return self.assign(first..=prefix.last(), value);
            };
            if first < inner.first() {
                self.assign(first..=inner.first() - 1, value)?;
            }
            next = inner.last().checked_add(1);
        }
        Ok(())
    }
}

fn checked(value: u32) -> u32 {
    assert!(value <= MOST_VALUE, "a prefix's value is too large");
    value
}

/// About how much room `prefixes` will take. Growing to it would hold two copies at a time.
fn likely_words<A: Address>(prefixes: &SortedPrefixes) -> usize {
    let bytes_per_node = if A::BITS > 32 { 4 } else { 1 };
    let mut previous = 0;
    let words = |(prefix, _): (Prefix, u32)| {
        // It needs new nodes for the bytes after the first in which it differs from the one before.
        let shared = (std::mem::replace(&mut previous, prefix.first()) ^ prefix.first()).leading_zeros() / 8;
        let own = u32::from(prefix.len).div_ceil(8).saturating_sub(layout::ROOT_BYTES.max(shared + 1));
        2 + 20 * own.div_ceil(bytes_per_node) as usize
    };
    prefixes.iter().map(words).sum()
}

/// Each address at which the longest match may change, in order. A later run at the same address
/// replaces an earlier one.
fn runs(prefixes: &SortedPrefixes) -> impl Iterator<Item = Run> {
    let mut prefixes = prefixes.iter().peekable();
    // The prefixes that hold the current address, as their last address and value.
    let mut open: Vec<(u128, u32)> = Vec::new();
    std::iter::from_fn(move || {
        let innermost_end = open.last().map_or(u128::MAX, |(last, _)| *last);
        if let Some((prefix, entry)) = prefixes.next_if(|(prefix, _)| prefix.first() <= innermost_end) {
            open.push((prefix.last(), entry));
            return Some(Run { start: prefix.first(), entry });
        }
        let start = open.pop()?.0.checked_add(1)?;
        Some(Run { start, entry: open.last().map_or(MISS, |(_, value)| *value) })
    })
}
