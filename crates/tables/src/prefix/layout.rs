//! How the trie lies in memory.
//!
//! An *entry* is 32 bits: a value, or a link to a node that tells apart the addresses of one block.
//!
//! A *word* covers 32 slots. Its low half has a bit for each slot whose entry differs from the one
//! before, and its high half says where those entries are. The root is words for the first 24 bits
//! of an address, and a *radix node* is a line of 8 words for one more byte.
//!
//! A *range node* is a line of 8 bounds and 8 entries for the next 32 bits. It crosses the long,
//! sparse stretches of IPv6 addresses in one step.

use std::sync::atomic::{
    AtomicU32, AtomicU64,
    Ordering::{Acquire, Relaxed},
};

use penstock_runtime::memory::HugeSlice;

use crate::Line;

/// The bytes of an address that the root decides.
pub const ROOT_BYTES: u32 = 3;
pub const ROOT_WORDS: usize = 1 << (8 * ROOT_BYTES - 5);
pub const MOST_LINES: usize = 1 << 26;

const LINK: u32 = 1 << 31;
const RANGE: u32 = 1 << 30;

/// The root's words are the first lines. Entry 0 is a miss, so a zero word is 32 misses.
pub struct Storage {
    pub lines: HugeSlice<Line>,
    pub entries: HugeSlice<AtomicU32>,
}

#[inline(always)]
pub fn word(lines: &[Line], index: usize) -> &AtomicU64 {
    &lines[index / 8].0[index % 8]
}

/// Where the entry for `slot`, taken modulo 32, of `word` is.
#[inline(always)]
pub fn entry_index(word: &AtomicU64, slot: u32) -> u32 {
    let word = word.load(Acquire);
    (word >> 32) as u32 + (word as u32).wrapping_shl(!slot).count_ones()
}

#[inline(always)]
pub fn is_link(entry: u32) -> bool {
    entry & LINK != 0
}

#[inline(always)]
pub fn is_range_link(entry: u32) -> bool {
    entry >= LINK | RANGE
}

/// A link to the node in `line`, for the block that the first `depth` bytes name.
pub fn link(is_range: bool, depth: u32, line: u32) -> u32 {
    LINK | if is_range { RANGE } else { 0 } | depth << 26 | line
}

#[inline(always)]
pub fn depth_of(link: u32) -> u32 {
    link >> 26 & 15
}

#[inline(always)]
pub fn line_of(link: u32) -> usize {
    link as usize % MOST_LINES
}

/// Turns 32 bits of an address into a number that compares rightly as a signed one.
#[inline(always)]
pub fn signed(key: u32) -> i32 {
    (key ^ 1 << 31) as i32
}

/// A range node from up to 8 first keys, in order, with their entries. Bound `n` is the last key of
/// entry `n`, so a key's entry is the number of bounds below it.
pub fn range_node(ranges: &[(u32, u32)]) -> [u64; 8] {
    let half = |n: usize| match n {
        0..8 => signed(ranges.get(n + 1).map_or(u32::MAX, |(first, _)| first - 1)) as u32,
        _ => ranges.get(n - 8).map_or(0, |(_, entry)| *entry),
    };
    std::array::from_fn(|n| u64::from(half(2 * n)) | u64::from(half(2 * n + 1)) << 32)
}

/// The last key of entry `n` of a range node.
pub fn range_bound(node: &Line, n: usize) -> u32 {
    signed(half(node, n)) as u32
}

#[inline(always)]
pub fn range_entry(node: &Line, n: usize) -> u32 {
    half(node, 8 + n % 8)
}

#[inline(always)]
fn half(node: &Line, n: usize) -> u32 {
    (node.0[n / 2].load(Relaxed) >> (n % 2 * 32)) as u32
}
