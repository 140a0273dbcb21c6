//! A byte for each /24 of IPv4, in front of a trie that is too large for the caches anyway.
//!
//! It answers with one read where the trie takes three, for 16 MiB. It never moves, so its readers
//! need no quiet points.

use std::{
    io,
    net::Ipv4Addr,
    sync::atomic::{AtomicU8, Ordering::Relaxed},
};

use penstock_runtime::{cpu::prefetch, memory::HugeSlice, publish::Reader};

use super::{Address, MISS, PrefixLookup, PrefixTable};

const BLOCKS: usize = 1 << 24;
/// For a block that has several values, or one that is too large.
const ASK_TRIE: u8 = u8::MAX;
/// How many reads are under way at once.
const AHEAD: usize = 32;

/// The values of an IPv4 table, as of the last [`refresh`](Self::refresh).
pub struct Direct(HugeSlice<AtomicU8>);

impl Direct {
    /// With fewer prefixes, the trie stays in a core's own cache.
    pub const LEAST_PREFIXES: usize = 1 << 16;

    /// One for `table`, unless that is not of IPv4, or most of its values are too large.
    pub fn of<A: Address>(table: &PrefixTable<A>, reader: &Reader) -> io::Result<Option<Self>> {
        let small = || table.values().filter(|&value| value < ASK_TRIE.into()).count();
        if A::BITS != 32 || 2 * small() < table.values().count() {
            return Ok(None);
        }
        let direct = Self(HugeSlice::zeroed(BLOCKS)?);
        direct.refresh(&table.lookup(), reader, A::default(), 0);
        Ok(Some(direct))
    }

    /// Takes up a change to one prefix.
    pub fn refresh<A: Address>(&self, lookup: &PrefixLookup<A>, reader: &Reader, address: A, len: u8) {
        let count = BLOCKS >> len.min(24);
        let first = block_of(address) & !(count - 1);
        for (block, byte) in (first..).zip(&self.0[first..first + count]) {
            byte.store(lookup.entry_of_block(reader, block).min(ASK_TRIE.into()) as u8, Relaxed);
        }
    }

    /// The value for `address`, or `None` if the trie must be asked.
    #[inline(always)]
    pub fn get<A: Address>(&self, address: A) -> Option<u32> {
        Some(self.0[block_of(address)].load(Relaxed)).filter(|&byte| byte != ASK_TRIE).map(u32::from)
    }

    /// Appends each address's value less 1, or `None` for [`MISS`]. Says whether any is [`UNSURE`](Self::UNSURE).
    #[inline(always)]
    pub fn get_batch(&self, items: &[Ipv4Addr], found: &mut Vec<Option<u32>>) -> bool {
        static ANSWERS: [Option<u32>; 256] = {
            let (mut answers, mut byte) = ([None; 256], MISS + 1);
            while byte < 256 {
                answers[byte as usize] = Some(byte - 1);
                byte += 1;
            }
            answers
        };
        let bytes: &[AtomicU8; BLOCKS] = self.0.first_chunk().expect("it was made so long");
        let (byte_for, mut carries) = (|item: &Ipv4Addr| &bytes[block_of(item.octets())], 0);
        let mut answer = |item: &Ipv4Addr| {
            let byte = usize::from(byte_for(item).load(Relaxed));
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

#[inline(always)]
fn block_of<A: Address>(address: A) -> usize {
    address.as_ref().first_chunk().map_or(0, |bytes| u32::from_be_bytes(*bytes) as usize >> 8)
}
