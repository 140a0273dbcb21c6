//! A byte for each /24 of IPv4, in front of a trie that is too large for the caches anyway.
//!
//! It answers with one read where the trie takes three, for 16 MiB. It never moves, so its readers
//! need no quiet points.

use std::{
    io,
    net::Ipv4Addr,
    ops::RangeInclusive,
    sync::atomic::{
        AtomicU8, AtomicU32,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use penstock_runtime::{cpu::prefetch, memory::HugeSlice};

use super::{
    Address, MISS,
    layout::{Link, Node},
    two_steps::{TwoSteps, ipv4_bits},
};

const BLOCKS: usize = 1 << 24;
/// For a block that has several values, or one that is too large.
const ASK_TRIE: u8 = u8::MAX;
/// How many reads are under way at once.
const AHEAD: usize = 32;

/// The writing end, which also owns the memory.
pub(super) struct DirectStorage(HugeSlice<AtomicU8>);

impl DirectStorage {
    /// With fewer prefixes that it [answers for](Self::answers_for), the trie stays in a core's own cache.
    pub const LEAST_PREFIXES: usize = 1 << 16;

    pub fn answers_for<A: Address>(len: u8, value: u32) -> bool {
        A::BITS == 32 && len <= 24 && value < ASK_TRIE.into()
    }

    /// A copy of the trie in `words`.
    pub fn of(words: &[AtomicU32]) -> io::Result<Self> {
        let direct = Self(HugeSlice::zeroed(BLOCKS)?);
        direct.refresh(words, 0..=u128::MAX);
        Ok(direct)
    }

    /// Takes up a change to `addresses`, which are [widened](Address::widen).
    pub fn refresh(&self, words: &[AtomicU32], addresses: RangeInclusive<u128>) {
        let [first, last] = [addresses.start(), addresses.end()].map(|end| (end >> 104) as usize);
        let store = |block: usize, entry: u32| self.0[block].store(entry.min(ASK_TRIE.into()) as u8, Release);
        for slot in first >> 8..=last >> 8 {
            let (entry, blocks) =
                (words[slot].load(Relaxed), first.max(slot << 8)..last.min(slot << 8 | 0xff) + 1);
            match Link::of(entry).map(|link| Node::at(words, link)) {
                Some(node) => blocks.for_each(|block| store(block, node.radix_entry(block as u8))),
                None => blocks.for_each(|block| store(block, entry)),
            }
        }
    }

    #[inline(always)]
    pub fn reading_end(&self) -> Direct<'_> {
        Direct(self.0.first_chunk().expect("it was made so long"))
    }
}

/// The quick way into a large IPv4 table.
#[derive(Clone, Copy)]
pub struct Direct<'a>(&'a [AtomicU8; BLOCKS]);

impl Direct<'_> {
    /// The value for `address`, or `None` if the trie must be asked.
    #[inline(always)]
    pub fn get<A: Address>(self, address: A) -> Option<u32> {
        self.read(block_of(address) as u32)
    }

    /// Appends each address's value less 1, or `None` for [`MISS`]. Says whether any is [`UNSURE`](Self::UNSURE).
    #[inline(always)]
    pub fn get_batch(self, items: &[Ipv4Addr], found: &mut Vec<Option<u32>>) -> bool {
        static ANSWERS: [Option<u32>; 256] = {
            let (mut answers, mut byte) = ([None; 256], MISS + 1);
            while byte < 256 {
                answers[byte as usize] = Some(byte - 1);
                byte += 1;
            }
            answers
        };
        let (byte_for, mut carries) = (|item: &Ipv4Addr| &self.0[block_of(item.octets())], 0);
        let mut answer = |item: &Ipv4Addr| {
            let byte = usize::from(byte_for(item).load(Acquire));
            carries |= byte + 1;
            ANSWERS[byte]
        };
        let (first, later) = items.split_at(items.len().min(AHEAD));
        first.iter().for_each(|item| prefetch(byte_for(item)));
        found.extend(items.iter().zip(later).map(|(item, later)| {
            prefetch(byte_for(later));
            answer(item)
        }));
        found.extend(items[later.len()..].iter().map(answer));
        carries > ASK_TRIE.into()
    }

    /// What [`get_batch`](Self::get_batch) gives where the trie must be asked.
    pub const UNSURE: Option<u32> = Some(ASK_TRIE as u32 - 1);
}

impl TwoSteps for Direct<'_> {
    #[inline(always)]
    fn locate(self, address: impl Address) -> u32 {
        prefetch(&self.0[block_of(address)]);
        block_of(address) as u32
    }

    #[inline(always)]
    fn read(self, place: u32) -> Option<u32> {
        Some(self.0[place as usize % BLOCKS].load(Acquire)).filter(|&byte| byte != ASK_TRIE).map(u32::from)
    }
}

#[inline(always)]
fn block_of(address: impl Address) -> usize {
    ipv4_bits(address) as usize >> 8
}
