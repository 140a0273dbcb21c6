//! Reading the trie. A batch goes down it one level at a time, so that its misses overlap.

use std::{
    cell::Cell,
    convert::identity,
    marker::PhantomData,
    sync::{
        Arc, OnceLock,
        atomic::{
            AtomicU32,
            Ordering::{Acquire, Relaxed},
        },
    },
};

use penstock_runtime::{
    BATCH,
    cpu::{Isa, overlapped, prefetch},
    publish::{Published, Reader},
};

use super::{
    Address,
    arena::Storage,
    direct::{Direct, DirectStorage},
    layout::{self, Link, Node, ROOT_WORDS},
    two_steps::{DenseHosts, ipv4_bits},
};
use crate::kernels;

/// The reading end of a [`PrefixTable`](super::PrefixTable).
#[derive(Clone)]
pub struct PrefixLookup<A> {
    storage: Arc<Published<Storage>>,
    direct: Arc<OnceLock<DirectStorage>>,
    family: PhantomData<A>,
}

/// Positions in a batch. A byte needs no bounds check.
struct Pending {
    positions: [u8; BATCH],
    count: usize,
}

const _: () = assert!(BATCH == 256);

/// How many of IPv6's nodes are being fetched at once.
const AHEAD: usize = 32;

impl Pending {
    const EMPTY: Self = Self { positions: [0; BATCH], count: 0 };

    /// No branch, as which packets go deeper is anyone's guess.
    #[inline(always)]
    fn add_if(&mut self, wanted: bool, position: usize) {
        self.positions[self.count % BATCH] = position as u8;
        self.count += usize::from(wanted);
    }
}

impl<A: Address> PrefixLookup<A> {
    pub(super) fn new(storage: Arc<Published<Storage>>, direct: Arc<OnceLock<DirectStorage>>) -> Self {
        Self { storage, direct, family: PhantomData }
    }

    /// The value of the longest prefix that holds `address`, or [`MISS`](super::MISS).
    pub fn get(&self, reader: &Reader, address: A) -> u32 {
        let (words, address): (&[AtomicU32], _) = (self.storage.get(reader), address.as_ref());
        let mut entry = root_entry(root(words), address);
        while let Some(link) = Link::of(entry) {
            entry = step(Isa::Baseline, words, link, address);
        }
        entry
    }

    /// A quicker way to most values, once the table is of IPv4 and large.
    #[inline(always)]
    pub fn direct(&self) -> Option<Direct<'_>> {
        self.direct.get().map(DirectStorage::reading_end)
    }

    /// A quicker way to some values of IPv4, until the reader's next quiet point.
    #[inline(always)]
    pub fn dense_hosts<'a>(&'a self, reader: &'a Reader) -> DenseHosts<'a> {
        let words = self.storage.get(reader);
        DenseHosts { root: root(words), words }
    }

    /// [`get`](Self::get) for each of up to [`BATCH`] `items`. Call it within [`Isa::run`].
    #[inline(always)]
    pub fn get_batch<T>(
        &self,
        reader: &Reader,
        isa: Isa,
        items: &[T],
        address: impl Fn(&T) -> &A,
        values: &mut [u32; BATCH],
    ) {
        let (words, count): (&[AtomicU32], _) = (self.storage.get(reader), items.len().min(BATCH));
        let (items, root) = (&items[..count], root(words));
        if A::BITS == 32 {
            let mut addresses = [0; BATCH];
            for n in 0..count {
                addresses[n] = ipv4_bits(*address(&items[n]));
            }
            return get_ipv4(isa, words, &addresses[..count], values);
        }
        let mut deeper = Pending::EMPTY;
        for n in 0..count {
            values[n] = root_entry(root, address(&items[n]).as_ref());
            deeper.add_if(values[n] >= Link::LEAST, n);
        }
        let values = Cell::from_mut(values).as_array_of_cells();
        let (positions, mut left) = (Cell::from_mut(&mut deeper.positions).as_array_of_cells(), deeper.count);
        let position = |n: usize| usize::from(positions[n % BATCH].get());
        let fetch = |n: usize| prefetch(node_address(words, values[position(n)].get()));
        // So few prefetches can all be under way, so each starts as soon as its node is known.
        let is_short = left <= AHEAD;
        if is_short {
            (0..left).for_each(fetch);
        }
        while left > 0 {
            // Those that go deeper move to the front, over positions that are done with.
            let mut kept = 0;
            let mut descend = identity(
                #[inline(always)]
                |n: usize| {
                    let at = position(n);
                    let entry = step(isa, words, Link(values[at].get()), address(&items[at]).as_ref());
                    values[at].set(entry);
                    positions[kept % BATCH].set(at as u8);
                    kept += usize::from(entry >= Link::LEAST);
                    entry
                },
            );
            match is_short {
                true => {
                    for n in 0..left {
                        prefetch(node_address(words, descend(n)));
                    }
                }
                false => overlapped::<AHEAD, _>(
                    left,
                    fetch,
                    #[inline(always)]
                    |n, ()| _ = descend(n),
                ),
            }
            left = kept;
        }
    }
}

/// IPv4 has only flat and packed nodes, at two depths. Each step is a loop of its own over the whole
/// batch: those that compute have no branch and become vector instructions, and those that read the
/// table are so short that dozens of their reads are under way at once.
#[inline(always)]
fn get_ipv4(isa: Isa, words: &[AtomicU32], addresses: &[u32], values: &mut [u32]) {
    let (root, count) = (root(words), addresses.len().min(values.len()).min(BATCH));
    let (addresses, values) = (&addresses[..count], &mut values[..count]);
    for n in 0..count {
        values[n] = root[addresses[n] as usize >> 16].load(Acquire);
    }
    let (mut places, mut found) = ([0; BATCH], [0; BATCH]);
    for shift in [8, 0] {
        let (mut greatest, mut packed) = (0, 0);
        for n in 0..count {
            let is_packed = (values[n] >= Link::LEAST) & !Link(values[n]).is_flat();
            (greatest, packed) = (greatest.max(values[n]), packed + u32::from(is_packed));
            found[n] = u32::from(is_packed).wrapping_neg();
        }
        if greatest < Link::LEAST {
            return;
        }
        // Which entry of its node each address needs, and then where that is.
        for n in 0..count {
            places[n] = addresses[n] >> shift & 0xff;
        }
        let mut rank = |n: usize| {
            if let Some(link) = Link::of(values[n]).filter(|link| !link.is_flat()) {
                places[n] = Node::at(words, link).rank(places[n] as u8);
            }
        };
        if packed as usize > count / 4 {
            // A packed node is short, but seldom within one line.
            let fetch = |n: usize| {
                [0, 16]
                    .into_iter()
                    .for_each(|word| prefetch(node_address(words, values[n]).wrapping_add(word)))
            };
            overlapped::<32, _>(count, fetch, |n, ()| rank(n));
        } else if packed > 0 {
            for (first, marks) in (0..count).step_by(64).zip(found.as_chunks::<64>().0) {
                let mut bits = kernels::top_bits(isa, marks) & u64::MAX >> (first + 64).saturating_sub(count);
                while bits != 0 {
                    rank(first + bits.trailing_zeros() as usize);
                    bits &= bits - 1;
                }
            }
        }
        for n in 0..count {
            places[n] = if values[n] >= Link::LEAST { Link(values[n]).byte_of(places[n]) } else { 0 };
        }
        // What fills the last group is at offset 0.
        for (found, places) in
            found.as_chunks_mut::<8>().0.iter_mut().zip(places.as_chunks::<8>().0).take(count.div_ceil(8))
        {
            for lane in 0..8 {
                found[lane] = words[places[lane] as usize / 4].load(Relaxed);
            }
        }
        for n in 0..count {
            found[n] = if values[n] >= Link::LEAST {
                Link(values[n]).entry_in(found[n], places[n])
            } else {
                values[n]
            };
        }
        // Choosing in place would compile to a masked store, which is slow on AMD.
        values.copy_from_slice(std::hint::black_box(&found[..count]));
    }
}

/// Where the node is if `entry` is a link. Only a prefetch may use this.
#[inline(always)]
fn node_address(words: &[AtomicU32], entry: u32) -> *const AtomicU32 {
    words.as_ptr().wrapping_add(Link(entry).place())
}

#[inline(always)]
fn root(words: &[AtomicU32]) -> &[AtomicU32; ROOT_WORDS] {
    words.first_chunk().expect("storage begins with the root")
}

/// A change is published by storing one of these, so this load orders all that follow.
#[inline(always)]
fn root_entry(root: &[AtomicU32; ROOT_WORDS], address: &[u8]) -> u32 {
    root[usize::from(u16::from_be_bytes([address[0], address[1]]))].load(Acquire)
}

#[inline(always)]
fn step(isa: Isa, words: &[AtomicU32], link: Link, address: &[u8]) -> u32 {
    let (node, rest) = (Node::at(words, link), &address[link.depth() as usize..]);
    match rest.first_chunk() {
        Some(key) if link.is_range() => node.range_entry(kernels::count_below(
            isa,
            node.bounds(),
            layout::signed(u32::from_be_bytes(*key)),
        )),
        _ => node.radix_entry(rest[0]),
    }
}
