//! A hash table of a fixed capacity, for one thread, with keys and values of any type.
//!
//! The entries lie in one array, and a byte of each one's hash in another that is small enough to
//! stay in a cache. So a look-up reads one entry, or none. No entry ever moves, and removing one
//! leaves no mark, so the table never has to be rebuilt.

#![allow(unsafe_code)]

mod group;

use std::{
    hash::{BuildHasher, Hash, RandomState},
    io,
    mem::MaybeUninit,
};

use foldhash::{SharedSeed, quality::SeedableRandomState};
use group::{Group, SLOTS, tag};
use penstock_runtime::{cpu::prefetch, memory::HugeSlice};

/// Of a full table. More would lengthen the searches for absent keys, after many removals.
const KEYS_PER_GROUP: usize = 10;
/// The keys whose entries are fetched together.
const OVERLAP: usize = 32;

#[repr(transparent)]
struct Entry<K, V>(MaybeUninit<(K, V)>);

// SAFETY: it may hold any bytes.
unsafe impl<K, V> bytemuck::Zeroable for Entry<K, V> {}

/// The group, and the slot in it.
#[derive(Clone, Copy)]
struct Place(usize, usize);

impl Place {
    #[inline(always)]
    fn index(self) -> usize {
        self.0 * SLOTS + self.1
    }
}

/// Values by key. A slot holds an entry exactly if its group has a tag for it.
pub struct ExactTable<K, V> {
    groups: HugeSlice<Group>,
    entries: HugeSlice<Entry<K, V>>,
    hasher: SeedableRandomState,
    len: usize,
    capacity: usize,
}

impl<K, V> ExactTable<K, V> {
    /// An empty table for exactly `capacity` keys.
    pub fn new(capacity: usize) -> io::Result<Self> {
        if !(1..=1 << 31).contains(&capacity) {
            return Err(io::Error::other("its capacity must be from 1 to 2147483648"));
        }
        let groups = capacity.div_ceil(KEYS_PER_GROUP);
        // A secret from the system, so that no sender can aim its flows at one group.
        let secret = RandomState::new().hash_one(());
        Ok(Self {
            groups: HugeSlice::zeroed(groups)?,
            entries: HugeSlice::zeroed(groups * SLOTS)?,
            hasher: SeedableRandomState::with_seed(secret, SharedSeed::global_random()),
            len: 0,
            capacity,
        })
    }

    /// How many keys it holds.
    pub fn held(&self) -> usize {
        self.len
    }

    /// How many it can.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Every key and value.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        let places = (self.groups.iter().enumerate())
            .flat_map(|(at, group)| group.filled().map(move |slot| Place(at, slot)));
        // SAFETY: each has a tag.
        places.map(|place| unsafe { self.entry(place.index()) }).map(|(key, value)| (key, value))
    }

    /// # Safety
    /// The slot has a tag.
    #[inline(always)]
    unsafe fn entry(&self, index: usize) -> &(K, V) {
        // SAFETY: so it exists, and was written.
        unsafe { self.entries.get_unchecked(index).0.assume_init_ref() }
    }

    /// # Safety
    /// The slot has a tag.
    #[inline(always)]
    unsafe fn entry_mut(&mut self, index: usize) -> &mut (K, V) {
        // SAFETY: so it exists, and was written.
        unsafe { self.entries.get_unchecked_mut(index).0.assume_init_mut() }
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        (((hash >> 32) * self.groups.len() as u64) >> 32) as usize
    }

    #[inline(always)]
    fn after(&self, group: usize) -> usize {
        if group + 1 == self.groups.len() { 0 } else { group + 1 }
    }

    /// Starts fetching each entry that `hash` may be of. One that was left out would stall the batch.
    /// Says false if there is surely none.
    #[inline(always)]
    fn prefetch_entries(&self, hash: u64) -> bool {
        let mut at = self.home(hash);
        let mut slots = self.groups[at].tagged(tag(hash));
        if slots.is_empty() {
            if !self.groups[at].was_passed() {
                return false;
            }
            at = self.after(at);
            slots = self.groups[at].tagged(tag(hash));
        }
        for slot in slots {
            let entry = self.entries.as_ptr().wrapping_add(Place(at, slot).index());
            prefetch(entry);
            if !64_usize.is_multiple_of(size_of::<(K, V)>()) {
                prefetch(entry.wrapping_add(1).wrapping_byte_sub(1));
            }
        }
        true
    }

    /// # Safety
    /// The slot has a tag.
    #[inline(always)]
    unsafe fn take(&mut self, place: Place, hash: u64) -> (K, V) {
        let mut at = self.home(hash);
        while at != place.0 {
            self.groups[at].count_passing(-1);
            at = self.after(at);
        }
        self.groups[at].vacate(place.1);
        self.len -= 1;
        // SAFETY: it was written, and without its tag is not read again.
        unsafe { self.entries[place.index()].0.assume_init_read() }
    }
}

impl<K: Hash + Eq, V> ExactTable<K, V> {
    #[inline(always)]
    fn hash(&self, key: &K) -> u64 {
        self.hasher.hash_one(key)
    }

    #[inline(always)]
    fn find(&self, key: &K, hash: u64) -> Option<Place> {
        let home = self.home(hash);
        let mut at = home;
        loop {
            let group = &self.groups[at];
            for slot in group.tagged(tag(hash)) {
                // SAFETY: it has a tag.
                if unsafe { self.entry(Place(at, slot).index()) }.0 == *key {
                    return Some(Place(at, slot));
                }
            }
            at = self.after(at);
            if !group.was_passed() || at == home {
                return None;
            }
        }
    }

    /// The value of `key`.
    #[inline]
    pub fn get(&self, key: &K) -> Option<&V> {
        // SAFETY: what is found has a tag.
        self.find(key, self.hash(key)).map(|place| unsafe { &self.entry(place.index()).1 })
    }

    /// The same, to change.
    #[inline]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        // SAFETY: what is found has a tag.
        self.find(key, self.hash(key)).map(|place| unsafe { &mut self.entry_mut(place.index()).1 })
    }

    /// Calls `visit` with the position and the value of each of `keys`, in order.
    #[inline]
    pub fn look_up(&mut self, keys: &[K], mut visit: impl FnMut(usize, Option<&mut V>)) {
        let (mut hashes, mut may_be_held) = ([0; OVERLAP], [false; OVERLAP]);
        for (chunk, keys) in keys.chunks(OVERLAP).enumerate() {
            for (hash, key) in hashes.iter_mut().zip(keys) {
                *hash = self.hash(key);
                prefetch(self.groups.as_ptr().wrapping_add(self.home(*hash)));
            }
            for n in 0..keys.len() {
                may_be_held[n] = self.prefetch_entries(hashes[n]);
            }
            for (n, key) in keys.iter().enumerate() {
                let place = if may_be_held[n] { self.find(key, hashes[n]) } else { None };
                // SAFETY: what is found has a tag.
                let value = place.map(|place| unsafe { &mut self.entry_mut(place.index()).1 });
                visit(chunk * OVERLAP + n, value);
            }
        }
    }

    /// Gives `key` a value and returns the one that it had, or gives both back if there is no room.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) -> Result<Option<V>, (K, V)> {
        let hash = self.hash(&key);
        if let Some(place) = self.find(&key, hash) {
            // SAFETY: what is found has a tag.
            return Ok(Some(std::mem::replace(unsafe { &mut self.entry_mut(place.index()).1 }, value)));
        } else if self.len == self.capacity {
            return Err((key, value));
        }
        let mut at = self.home(hash);
        let slot = loop {
            match self.groups[at].vacant().next() {
                Some(slot) => break slot,
                None => self.groups[at].count_passing(1),
            }
            at = self.after(at);
        };
        self.entries[Place(at, slot).index()].0.write((key, value));
        self.groups[at].fill(slot, tag(hash));
        self.len += 1;
        Ok(None)
    }

    /// Removes `key`, and returns its value.
    #[inline]
    pub fn remove(&mut self, key: &K) -> Option<V> {
        let hash = self.hash(key);
        // SAFETY: what is found has a tag.
        self.find(key, hash).map(|place| unsafe { self.take(place, hash) }.1)
    }

    /// Removes each entry for which `keep` says false.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &mut V) -> bool) {
        for at in 0..self.groups.len() {
            for place in self.groups[at].filled().map(|slot| Place(at, slot)) {
                // SAFETY: it has a tag until it is taken.
                unsafe {
                    let (key, value) = self.entry_mut(place.index());
                    if !keep(key, value) {
                        let hash = self.hash(&self.entry(place.index()).0);
                        self.take(place, hash);
                    }
                }
            }
        }
    }
}

impl<K, V> Drop for ExactTable<K, V> {
    fn drop(&mut self) {
        if std::mem::needs_drop::<(K, V)>() {
            for (at, group) in self.groups.iter().enumerate() {
                for slot in group.filled() {
                    // SAFETY: it has a tag, and is not used again.
                    unsafe { self.entries[Place(at, slot).index()].0.assume_init_drop() };
                }
            }
        }
    }
}
