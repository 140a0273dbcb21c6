//! IPv4 look-ups in two steps, so that a caller can do other work while the value comes from memory.

use std::sync::atomic::{
    AtomicU32,
    Ordering::{Acquire, Relaxed},
};

use penstock_runtime::cpu::prefetch;

use super::{
    Address,
    layout::{Link, Node, ROOT_WORDS},
};

/// A way to the values of some addresses. The trie must be asked for the rest.
pub trait TwoSteps: Copy {
    /// Starts fetching the value for `address`, and says where that is.
    fn locate(self, address: impl Address) -> u32;

    /// The value there, if this way leads to it.
    fn read(self, place: u32) -> Option<u32>;
}

/// The way to host routes that lie close together, as those of a data centre or of subscribers do.
#[derive(Clone, Copy)]
pub struct DenseHosts<'a> {
    pub(super) root: &'a [AtomicU32; ROOT_WORDS],
    pub(super) words: &'a [AtomicU32],
}

const NOWHERE: u32 = u32::MAX;

impl TwoSteps for DenseHosts<'_> {
    #[inline(always)]
    fn locate(self, address: impl Address) -> u32 {
        let address = ipv4_bits(address);
        let (upper, slot) = (self.root[address as usize >> 16].load(Acquire), (address >> 8) as u8);
        let lower = match Link(upper).is_flat_with::<u32>(2) {
            true => self.words[Link(upper).place() + usize::from(slot)].load(Relaxed),
            false => Link::of(upper).map_or(upper, |link| Node::at(self.words, link).radix_entry(slot)),
        };
        if !Link(lower).is_flat_with::<u8>(3) {
            return NOWHERE;
        }
        let place = 4 * Link(lower).place() as u32 + (address & 0xff);
        prefetch(self.words.as_ptr().wrapping_byte_add(place as usize));
        place
    }

    #[inline(always)]
    fn read(self, place: u32) -> Option<u32> {
        Some(self.words.get(place as usize / 4)?.load(Relaxed) >> (place % 4 * 8) & 0xff)
    }
}

#[inline(always)]
pub(super) fn ipv4_bits(address: impl Address) -> u32 {
    address.as_ref().first_chunk().map_or(0, |bytes| u32::from_be_bytes(*bytes))
}
