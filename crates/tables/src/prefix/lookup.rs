//! Reading the trie. A batch goes down it one level at a time, so that its misses overlap.

use std::{
    marker::PhantomData,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use penstock_runtime::{
    BATCH,
    cpu::{Isa, prefetch},
    publish::{Published, Reader},
};

use super::{
    Address,
    layout::{self, Storage, depth_of, entry_index, is_link, is_range_link, line_of},
};
use crate::{Line, kernels};

/// The reading end of a [`PrefixTable`](super::PrefixTable).
#[derive(Clone)]
pub struct PrefixLookup<A> {
    storage: Arc<Published<Storage>>,
    family: PhantomData<A>,
}

/// Positions in a batch. A byte needs no bounds check.
struct Pending {
    positions: [u8; BATCH],
    count: usize,
}

const _: () = assert!(BATCH == 256);

impl Pending {
    const EMPTY: Self = Self { positions: [0; BATCH], count: 0 };

    /// No branch, as which packets go deeper is anyone's guess.
    #[inline(always)]
    fn add_if(&mut self, wanted: bool, position: u8) {
        self.positions[self.count % BATCH] = position;
        self.count += usize::from(wanted);
    }

    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = usize> {
        self.positions[..self.count].iter().map(|&position| position.into())
    }
}

impl<A: Address> PrefixLookup<A> {
    pub(super) fn new(storage: Arc<Published<Storage>>) -> Self {
        Self { storage, family: PhantomData }
    }

    /// The value of the longest prefix that holds `address`, or [`MISS`](super::MISS).
    pub fn get(&self, reader: &Reader, address: A) -> u32 {
        let Storage { lines, entries } = self.storage.get(reader);
        let mut entry = entries[root_step(lines, &address) as usize].load(Relaxed);
        while is_link(entry) {
            entry = match is_range_link(entry) {
                true => range_step(Isa::Baseline, lines, entry, &address),
                false => entries[radix_step(lines, entry, &address) as usize].load(Relaxed),
            };
        }
        entry
    }

    /// [`get`](Self::get) for the first `count` of `addresses`. Call it within [`Isa::run`].
    #[inline(always)]
    pub fn get_batch(
        &self,
        reader: &Reader,
        isa: Isa,
        count: usize,
        addresses: &[A; BATCH],
        values: &mut [u32; BATCH],
    ) {
        let storage = self.storage.get(reader);
        let (lines, entries): (&[Line], &[AtomicU32]) = (&storage.lines, &storage.entries);
        for (value, address) in values[..count].iter_mut().zip(addresses) {
            *value = root_step(lines, address);
            prefetch(entries.as_ptr().wrapping_add(*value as usize));
        }
        let mut any = 0;
        for value in &mut values[..count] {
            *value = entries[*value as usize].load(Relaxed);
            any |= *value;
        }
        if !is_link(any) {
            return;
        }

        let mut deeper = Pending::EMPTY;
        for (position, &value) in values[..count].iter().enumerate() {
            deeper.add_if(is_link(value), position as u8);
        }
        if A::BITS == 32 {
            return radix_pass(lines, entries, &deeper, addresses, values);
        }
        while deeper.count > 0 {
            let (mut radix, mut range) = (Pending::EMPTY, Pending::EMPTY);
            for position in deeper.iter() {
                prefetch(lines.as_ptr().wrapping_add(line_of(values[position])));
                range.add_if(is_range_link(values[position]), position as u8);
                radix.add_if(!is_range_link(values[position]), position as u8);
            }
            radix_pass(lines, entries, &radix, addresses, values);
            deeper.count = 0;
            for position in range.iter() {
                values[position] = range_step(isa, lines, values[position], &addresses[position]);
                deeper.add_if(is_link(values[position]), position as u8);
            }
            for position in radix.iter() {
                deeper.add_if(is_link(values[position]), position as u8);
            }
        }
    }
}

#[inline(always)]
fn radix_pass<A: Address>(
    lines: &[Line],
    entries: &[AtomicU32],
    pending: &Pending,
    addresses: &[A; BATCH],
    values: &mut [u32; BATCH],
) {
    for position in pending.iter() {
        values[position] = radix_step(lines, values[position], &addresses[position]);
        prefetch(entries.as_ptr().wrapping_add(values[position] as usize));
    }
    for position in pending.iter() {
        values[position] = entries[values[position] as usize].load(Relaxed);
    }
}

#[inline(always)]
fn four_bytes<A: Address>(address: &A, at: u32) -> u32 {
    let at = (at as usize).min(size_of::<A>() - 4);
    address.as_ref()[at..].first_chunk().map_or(0, |bytes| u32::from_be_bytes(*bytes))
}

/// Gives the index of an entry.
#[inline(always)]
fn root_step<A: Address>(lines: &[Line], address: &A) -> u32 {
    let slot = four_bytes(address, 0) >> (32 - 8 * layout::ROOT_BYTES);
    entry_index(layout::word(lines, slot as usize / 32), slot)
}

/// Gives the index of an entry.
#[inline(always)]
fn radix_step<A: Address>(lines: &[Line], link: u32, address: &A) -> u32 {
    let depth = if A::BITS == 32 { layout::ROOT_BYTES } else { depth_of(link) };
    let slot = address.as_ref()[depth as usize];
    entry_index(&lines[line_of(link)].0[usize::from(slot / 32)], slot.into())
}

/// Gives an entry.
#[inline(always)]
fn range_step<A: Address>(isa: Isa, lines: &[Line], link: u32, address: &A) -> u32 {
    let (node, key) = (&lines[line_of(link)], layout::signed(four_bytes(address, depth_of(link))));
    layout::range_entry(node, kernels::count_below(isa, node, key))
}
