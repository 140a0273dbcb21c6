//! How the trie lies in memory, which is one array of 32-bit words.
//!
//! An *entry* is a value, or a link to a node that tells apart the addresses of one block. The root
//! is an entry for each value of an address's first two bytes. There are three kinds of node:
//!
//! - *Flat*: an entry for each value of the next byte.
//! - *Packed*: the same, but only the entries that differ from the one before. Eight words have a
//!   bit for each such, and eight bytes count the bits in the words before.
//! - *Range*: eight bounds and eight entries for the next four bytes, in one cache line. It crosses
//!   the long, sparse stretches of IPv6 addresses in one step.
//!
//! Flat and packed nodes store entries in 8, 16 or 32 bits, whichever is enough.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::kernels;

pub const ROOT_BYTES: u32 = 2;
pub const ROOT_WORDS: usize = 1 << (8 * ROOT_BYTES);
/// Nodes start on multiples of this many words.
pub const UNIT: usize = 8;
pub const MOST_WORDS: usize = UNIT << 25;
/// The words before a packed node's entries.
const HEADER: usize = 10;
/// The array goes on for this many words after the start of any node, so one check covers a read.
pub const REACH: usize = 512;
pub const RANGE_WORDS: usize = 16;

/// A link is the depth of its node in bytes (4 bits, and at least 2), whether it is flat (1), the
/// width of its entries or that it is a range node (2), and its place in units (25).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link(pub u32);

const RANGE: u32 = 3;
const FLAT: u32 = 4;

impl Link {
    /// Entries below this are values.
    pub const LEAST: u32 = ROOT_BYTES << 28;

    #[inline(always)]
    pub fn of(entry: u32) -> Option<Self> {
        (entry >= Self::LEAST).then_some(Self(entry))
    }

    /// The node's block is what the first so many bytes of an address name.
    #[inline(always)]
    pub fn depth(self) -> u32 {
        self.0 >> 28
    }

    #[inline(always)]
    pub fn is_flat(self) -> bool {
        self.0 >> 25 & FLAT != 0
    }

    /// Whether this, which may be any entry, links to a flat node at `depth` whose entries are `T`s.
    #[inline(always)]
    pub fn is_flat_with<T>(self, depth: u32) -> bool {
        self.0 >> 25 == depth << 3 | FLAT | size_of::<T>().ilog2()
    }

    #[inline(always)]
    pub fn is_range(self) -> bool {
        self.width() == RANGE
    }

    /// Entries have 2 to this power bytes.
    #[inline(always)]
    fn width(self) -> u32 {
        self.0 >> 25 & 3
    }

    /// The index of the node's first word.
    #[inline(always)]
    pub fn place(self) -> usize {
        self.0 as usize * UNIT % MOST_WORDS
    }

    /// The offset in the array, in bytes, of entry `n` of a flat or packed node.
    #[inline(always)]
    pub fn byte_of(self, n: u32) -> u32 {
        4 * (self.place() as u32 + if self.is_flat() { 0 } else { HEADER as u32 }) + (n << self.width())
    }

    /// The entry at that offset, given the word that holds it.
    #[inline(always)]
    pub fn entry_in(self, word: u32, byte: u32) -> u32 {
        word >> (byte % 4 * 8) & u32::MAX.wrapping_shr(32u32.wrapping_sub(8 << self.width()))
    }
}

/// A node that has yet to be given a place.
pub struct Draft {
    pub words: Vec<u32>,
    kind: u32,
}

impl Draft {
    /// A flat or packed node from each slot where the entry changes, starting with slot 0.
    pub fn radix(slots: &[(u32, u32)]) -> Self {
        let greatest = slots.iter().map(|(_, entry)| *entry).max().unwrap_or(0);
        let width = u32::from(greatest > u8::MAX.into()) + u32::from(greatest > u16::MAX.into());
        // Flat is quicker to read, so it is worth up to twice the room.
        let is_flat = 2 * (4 * HEADER + (slots.len() << width)) > 256 << width;
        let (first, count) = if is_flat { (0, 256) } else { (HEADER, slots.len()) };
        let mut words = vec![0; first + (count << width).div_ceil(4)];
        match width {
            0 => store(bytemuck::cast_slice_mut(&mut words[first..]), slots, is_flat, |entry| entry as u8),
            1 => store(bytemuck::cast_slice_mut(&mut words[first..]), slots, is_flat, |entry| entry as u16),
            _ => store(&mut words[first..], slots, is_flat, |entry| entry),
        }
        if !is_flat {
            slots[1..].iter().for_each(|&(slot, _)| words[slot as usize / 32] |= 1 << (slot % 32));
            let mut before = 0;
            for group in 0..8 {
                words[8 + group / 4] |= before << (group % 4 * 8);
                before += words[group].count_ones();
            }
        }
        Self { words, kind: if is_flat { FLAT | width } else { width } }
    }

    /// A range node from up to 8 first keys, in order, with their entries. Bound `n` is the last
    /// key of entry `n`, so a key's entry is the number of bounds below it.
    pub fn range(ranges: &[(u32, u32)]) -> Self {
        let bounds = (1..=8).map(|n| signed(ranges.get(n).map_or(u32::MAX, |(first, _)| first - 1)) as u32);
        let entries = (0..8).map(|n| ranges.get(n).map_or(0, |(_, entry)| *entry));
        Self { words: bounds.chain(entries).collect(), kind: RANGE }
    }

    pub fn link(&self, depth: u32, place: usize) -> Link {
        Link(depth << 28 | self.kind << 25 | (place / UNIT) as u32)
    }
}

/// Writes the entries of `slots`: one for each of those, or for a flat node one for each of the 256.
fn store<T: Copy>(entries: &mut [T], slots: &[(u32, u32)], is_flat: bool, narrow: impl Fn(u32) -> T) {
    if !is_flat {
        return entries.iter_mut().zip(slots).for_each(|(stored, &(_, entry))| *stored = narrow(entry));
    }
    // No branch depends on where the entry changes.
    let mut begins = [false; 256];
    slots[1..].iter().for_each(|&(slot, _)| begins[slot as usize] = true);
    let mut n = 0;
    for (stored, begins) in entries.iter_mut().zip(begins) {
        n += usize::from(begins);
        *stored = narrow(slots[n].1);
    }
}

/// Turns 32 bits of an address into a number that compares rightly as a signed one, and back.
#[inline(always)]
pub fn signed(key: u32) -> i32 {
    (key ^ 1 << 31) as i32
}

/// A node where it lies.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    link: Link,
    words: &'a [AtomicU32; REACH],
}

impl<'a> Node<'a> {
    #[inline(always)]
    pub fn at(words: &'a [AtomicU32], link: Link) -> Self {
        let words = words[link.place()..link.place() + REACH].first_chunk().expect("just so long");
        Self { link, words }
    }

    #[inline(always)]
    fn word(self, index: usize) -> u32 {
        self.words[index % REACH].load(Relaxed)
    }

    /// Which of a packed node's entries is for `slot`.
    #[inline(always)]
    pub fn rank(self, slot: u8) -> u32 {
        let group = usize::from(slot / 32);
        u32::from(kernels::byte_of(self.words, 32 + group))
            + self.word(group).wrapping_shl(!u32::from(slot)).count_ones()
    }

    /// A flat or packed node's entry for `slot`.
    #[inline(always)]
    pub fn radix_entry(self, slot: u8) -> u32 {
        self.entry(if self.link.is_flat() { slot.into() } else { self.rank(slot) })
    }

    /// Entry `n` of those that a flat or packed node stores.
    #[inline(always)]
    fn entry(self, n: u32) -> u32 {
        let byte = self.link.byte_of(n);
        self.link.entry_in(self.word(byte as usize / 4 - self.link.place()), byte)
    }

    /// A range node's bounds, made [`signed`].
    #[inline(always)]
    pub fn bounds(self) -> &'a [AtomicU32; 8] {
        self.words.first_chunk().expect("a longer array")
    }

    #[inline(always)]
    pub fn range_entry(self, n: usize) -> u32 {
        self.word(8 + n)
    }

    /// What [`Draft`] was given to make it, and how many words that gave.
    pub fn contents(self) -> (Vec<(u32, u32)>, usize) {
        if self.link.is_range() {
            let starts = (0..7).map_while(|n| (signed(self.word(n)) as u32).checked_add(1));
            return (
                [0].into_iter().chain(starts).zip((0..8).map(|n| self.range_entry(n))).collect(),
                RANGE_WORDS,
            );
        }
        let mut slots = Vec::with_capacity(256);
        let (first, count) = if self.link.is_flat() {
            // Each is written, and only one that differs is kept, so again nothing is mispredicted.
            slots.resize(256, (0, self.entry(0)));
            let (mut kept, mut previous) = (1, self.entry(0));
            for slot in 1..256 {
                let entry = self.entry(slot);
                slots[kept] = (slot, entry);
                kept += usize::from(std::mem::replace(&mut previous, entry) != entry);
            }
            slots.truncate(kept);
            (0, 256)
        } else {
            for group in 0..8 {
                let mut bits = self.word(group as usize) | u32::from(group == 0);
                while bits != 0 {
                    slots.push((32 * group + bits.trailing_zeros(), self.entry(slots.len() as u32)));
                    bits &= bits - 1;
                }
            }
            (HEADER, slots.len())
        };
        (slots, first + (count << self.link.width()).div_ceil(4))
    }
}
