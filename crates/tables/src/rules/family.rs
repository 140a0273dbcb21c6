//! The hash tables for the rules of one address family, whose keys have `WORDS` words.

use std::{collections::HashMap, io, ops::Range};

use penstock_runtime::{
    cpu::{overlapped, prefetch},
    memory::HugeSlice,
};

use super::NO_RULE;

const SLOTS: usize = 8;
/// About one bucket in a hundred is then full, and sends a search on to the next.
const RULES_PER_BUCKET: usize = 3;
/// The signature of a free slot, which no key has.
const FREE: u32 = 0;

/// A rule, as words.
pub struct Entry<const WORDS: usize> {
    pub value: [u64; WORDS],
    pub mask: [u64; WORDS],
    pub by_signature: bool,
    pub number: u32,
}

pub struct Query<const WORDS: usize> {
    pub key: [u64; WORDS],
    pub position: usize,
}

/// One cache line, filled from the front.
#[derive(bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Bucket {
    signatures: [u32; SLOTS],
    rules: [u32; SLOTS],
}

/// The rules that have one mask, and one way to match.
struct Group<const WORDS: usize> {
    mask: [u64; WORDS],
    by_signature: bool,
    first_rule: u32,
    buckets: Range<usize>,
}

pub struct Family<const WORDS: usize> {
    /// In the order of their first rules.
    groups: Vec<Group<WORDS>>,
    buckets: HugeSlice<Bucket>,
    /// By number, for the rules that match exactly.
    values: Vec<[u64; WORDS]>,
    seed: u64,
}

impl<const WORDS: usize> Family<WORDS> {
    /// `entries` gives the rules in order, once to count them and once to store them.
    pub fn new<I: Iterator<Item = Entry<WORDS>>>(entries: impl Fn() -> I, seed: u64) -> io::Result<Self> {
        let (mut places, mut groups, mut sizes) = (HashMap::new(), Vec::new(), Vec::new());
        let mut homes = Vec::new();
        for Entry { mask, by_signature, number, .. } in entries() {
            let place = *places.entry((mask, by_signature)).or_insert_with(|| {
                groups.push(Group { mask, by_signature, first_rule: number, buckets: 0..0 });
                sizes.push(0usize);
                groups.len() - 1
            });
            sizes[place] += 1;
            homes.push(place);
        }
        let mut end = 0;
        for (group, size) in groups.iter_mut().zip(sizes) {
            group.buckets = end..end + size.div_ceil(RULES_PER_BUCKET);
            end = group.buckets.end;
        }
        let mut family = Self { groups, buckets: HugeSlice::zeroed(end.max(1))?, values: Vec::new(), seed };
        entries().zip(homes).for_each(|(entry, group)| family.insert(group, &entry));
        Ok(family)
    }

    fn insert(&mut self, group: usize, entry: &Entry<WORDS>) {
        let (group, hash) = (&self.groups[group], hash(self.seed, entry.value));
        if self.find(group, &entry.value, hash) != NO_RULE {
            return;
        }
        if !group.by_signature {
            self.values.resize(entry.number as usize, [0; WORDS]);
            self.values.push(entry.value);
        }
        let buckets = &mut self.buckets[group.buckets.clone()];
        let (before, after) = buckets.split_at_mut(home(hash, buckets.len()));
        let mut slots = after
            .iter_mut()
            .chain(before)
            .flat_map(|bucket| bucket.signatures.iter_mut().zip(&mut bucket.rules));
        let (held, rule) = slots.find(|(held, _)| **held == FREE).expect("most slots are free");
        (*held, *rule) = (signature(hash), entry.number);
    }

    /// Lowers each query's place in `found` to the number of its rule, and empties `queries`.
    #[inline(always)]
    pub fn look_up(&self, queries: &mut Vec<Query<WORDS>>, found: &mut [u32]) {
        let mut has_matched = false;
        for group in &self.groups {
            if has_matched {
                queries.retain(|query| found[query.position] > group.first_rule);
            }
            if queries.is_empty() {
                break;
            }
            let (buckets, seed, mask) = (&self.buckets[group.buckets.clone()], self.seed, group.mask);
            let masked = |n: usize| std::array::from_fn(|word| queries[n].key[word] & mask[word]);
            overlapped::<16, _>(
                queries.len(),
                #[inline(always)]
                |n| {
                    let hash = hash(seed, masked(n));
                    let bucket = &buckets[home(hash, buckets.len())];
                    prefetch(bucket);
                    (hash, bucket)
                },
                #[inline(always)]
                |n, (hash, bucket)| {
                    if bucket.slots_with(signature(hash)) != 0 || bucket.is_full() {
                        let best = &mut found[queries[n].position];
                        *best = self.find(group, &masked(n), hash).min(*best);
                        has_matched |= *best != NO_RULE;
                    }
                },
            );
        }
        queries.clear();
    }

    #[inline(always)]
    fn find(&self, group: &Group<WORDS>, masked: &[u64; WORDS], hash: u64) -> u32 {
        let buckets = &self.buckets[group.buckets.clone()];
        let mut at = home(hash, buckets.len());
        loop {
            let mut slots = buckets[at].slots_with(signature(hash));
            while slots != 0 {
                let rule = buckets[at].rules[slots.trailing_zeros() as usize % SLOTS];
                if group.by_signature || self.values[rule as usize] == *masked {
                    return rule;
                }
                slots &= slots - 1;
            }
            if !buckets[at].is_full() {
                return NO_RULE;
            }
            at = (at + 1) % buckets.len();
        }
    }
}

impl Bucket {
    /// A bit for each slot that holds `signature`.
    #[inline(always)]
    fn slots_with(&self, signature: u32) -> u32 {
        (0..SLOTS).fold(0, |slots, slot| slots | u32::from(self.signatures[slot] == signature) << slot)
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        self.signatures[SLOTS - 1] != FREE
    }
}

#[inline(always)]
pub fn hash<const WORDS: usize>(seed: u64, key: [u64; WORDS]) -> u64 {
    key.into_iter().fold(seed, |hash, word| {
        let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
        (product >> 64) as u64 ^ product as u64
    })
}

/// The hash's high half chooses the bucket, and its low half is the signature.
#[inline(always)]
fn home(hash: u64, buckets: usize) -> usize {
    (((hash >> 32) * buckets as u64) >> 32) as usize
}

#[inline(always)]
pub fn signature(hash: u64) -> u32 {
    (hash as u32).max(FREE + 1)
}
