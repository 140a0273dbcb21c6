use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fastrand::Rng;
use penstock_runtime::{BATCH, cpu::Isa, publish::Reader};

use super::*;

fn narrow<A: Address + AsMut<[u8]>>(wide: u128) -> A {
    let mut address = A::default();
    address.as_mut().copy_from_slice(&wide.to_be_bytes()[..size_of::<A>()]);
    address
}

/// A list that is searched from end to end.
#[derive(Default)]
struct Model(Vec<(u128, u8, u32)>);

impl Model {
    fn remove(&mut self, first: u128, len: u8) -> Option<u32> {
        let at = self.0.iter().position(|route| (route.0, route.1) == (first, len))?;
        Some(self.0.swap_remove(at).2)
    }

    fn get(&self, address: u128) -> u32 {
        let holders = self.0.iter().filter(|(first, len, _)| address & !host_bits((*len).into()) == *first);
        holders.max_by_key(|route| route.1).map_or(MISS, |route| route.2)
    }

    /// Addresses at the edges of prefixes, just outside them, and within.
    fn probes(&self, random: &mut Rng) -> [u128; BATCH] {
        std::array::from_fn(|_| {
            let (first, len, _) = random.choice(&self.0).copied().unwrap_or_default();
            let last = first | host_bits(len.into());
            [first, last, first.wrapping_sub(1), last.wrapping_add(1), random.u128(first..=last)]
                [random.usize(..5)]
        })
    }
}

fn compare<A: Address + AsMut<[u8]>>(
    table: &PrefixTable<A>,
    reader: &Reader,
    model: &Model,
    random: &mut Rng,
) {
    let (addresses, lookup) = (model.probes(random).map(narrow::<A>), table.lookup());
    let wanted = addresses.map(|address| model.get(address.widen()));
    assert_eq!(addresses.map(|address| lookup.get(reader, address)), wanted);
    if let Some(direct) = lookup.direct() {
        assert!(
            addresses
                .iter()
                .zip(wanted)
                .all(|(&address, wanted)| direct.get(address).is_none_or(|found| found == wanted))
        );
    }
    assert_eq!(table.covering(addresses[0], A::BITS + 1), wanted[0]);
    for (isa, count) in [(Isa::Baseline, BATCH), (Isa::best(), BATCH), (Isa::best(), random.usize(..BATCH))] {
        let mut values = [0; BATCH];
        isa.run(|isa| lookup.get_batch(reader, isa, &addresses[..count], |address| address, &mut values));
        assert_eq!(values[..count], wanted[..count]);
    }
}

/// Prefixes gather round a few addresses, and differ from them in a few bits, so that they nest
/// and crowd nodes at every depth.
fn follows_the_model<A: Address + AsMut<[u8]>>(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let domain = Domain::default();
    let (mut reader, mut model) = (domain.reader(), Model::default());
    let mut table = PrefixTable::<A>::new(&domain, []).unwrap();
    if A::BITS == 32 && seed.is_multiple_of(3) {
        table.count_for_direct(isize::MAX);
    }
    let places: Vec<(u128, u8)> = (0..1 + seed % 5)
        .map(|_| ([0, u128::MAX, random.u128(..)][random.usize(..3)], random.u8(20..=A::BITS)))
        .collect();
    for step in 0..1500 {
        if random.usize(..100) < if step < 1000 { 20 } else { 70 } && !model.0.is_empty() {
            let (first, len, _) = model.0[random.usize(..model.0.len())];
            assert_eq!(table.remove(narrow(first), len).unwrap(), model.remove(first, len));
        } else {
            let (centre, depth) = places[random.usize(..places.len())];
            let len = match random.usize(..200) {
                0 => random.u8(8..16),
                1..40 => random.u8(16..=A::BITS),
                _ => (depth + random.u8(..4)).min(A::BITS),
            };
            let address = centre ^ u128::from(random.u16(..1024)) << (128 - depth);
            let (first, value) = (
                address & !host_bits(len.into()),
                random.u32(1..6) << [0, 7, 14, 26][random.usize(..=seed as usize % 4)],
            );
            assert_eq!(table.insert(narrow(address), len, value).unwrap(), model.remove(first, len));
            model.0.push((first, len, value));
        }
        reader.quiet_point();
        if step % 50 == 0 {
            compare(&table, &reader, &model, &mut random);
        }
        if step % 500 == 499 {
            let prefixes = model.0.iter().map(|&(first, len, value)| (narrow(first), len, value));
            let built_at_once = PrefixTable::new(&domain, prefixes).unwrap();
            compare(&built_at_once, &reader, &model, &mut random);
            if seed.is_multiple_of(2) {
                table = built_at_once;
            }
        }
    }
    drop(reader);
    for (first, len, value) in model.0 {
        assert_eq!(table.remove(narrow(first), len).unwrap(), Some(value));
    }
    table.trie.arena.finish_change(true);
    assert_eq!(table.trie.arena.in_use(), 0, "an empty table holds memory");
}

#[test]
fn ipv4_follows_the_model() {
    (0..20).for_each(follows_the_model::<[u8; 4]>);
}

#[test]
fn ipv6_follows_the_model() {
    (0..40).for_each(follows_the_model::<[u8; 16]>);
}

#[test]
fn neither_order_nor_deletion_hides_a_shorter_prefix() {
    let domain = Domain::default();
    let mut table = PrefixTable::new(&domain, []).unwrap();
    let get = |table: &PrefixTable<_>, address| table.lookup().get(&domain.reader(), address);
    table.insert([10, 0, 1, 0], 24, 24).unwrap();
    table.remove([10, 0, 1, 0], 24).unwrap();
    table.insert([10, 0, 0, 0], 8, 8).unwrap();
    assert_eq!(get(&table, [10, 0, 1, 1]), 8);

    table.remove([10, 0, 0, 0], 8).unwrap();
    table.insert([10, 1, 2, 0], 24, 24).unwrap();
    table.insert([10, 0, 0, 0], 8, 8).unwrap();
    assert_eq!((get(&table, [10, 1, 1, 1]), get(&table, [10, 1, 2, 1])), (8, 24));
    table.remove([10, 1, 2, 0], 24).unwrap();
    assert_eq!((get(&table, [10, 1, 2, 1]), get(&table, [11, 0, 0, 0])), (8, MISS));
}

#[test]
fn a_table_gets_its_direct_array_with_enough_short_prefixes_of_small_values() {
    let domain = Domain::default();
    let many = |count, len, value| (0..count).map(move |n: u32| ((n << 8).to_be_bytes(), len, value));
    for (len, value) in [(25, 1), (24, 255)] {
        assert!(PrefixTable::new(&domain, many(70_000, len, value)).unwrap().lookup().direct().is_none());
    }
    let mut table = PrefixTable::new(&domain, many(65_535, 24, 254)).unwrap();
    let lookup = table.lookup();
    table.insert([0; 4], 24, 7).unwrap();
    table.insert([0, 0, 1, 1], 32, 8).unwrap();
    assert!(lookup.direct().is_none());
    table.insert([0; 4], 0, 9).unwrap();
    let asked = [[0; 4], [0, 0, 1, 2], [0, 0, 2, 0], [255; 4]];
    let answers = || asked.map(|address| lookup.direct().unwrap().get(address));
    assert_eq!(answers(), [Some(7), None, Some(254), Some(9)]);
    table.remove([0; 4], 0).unwrap();
    table.remove([0, 0, 1, 1], 32).unwrap();
    assert_eq!(answers(), [Some(7), Some(254), Some(254), Some(MISS)]);
}

#[test]
fn dense_hosts_are_found_in_two_steps_and_no_others() {
    let domain = Domain::default();
    let host = |n: u32| (10 << 24 | n).to_be_bytes();
    // A full /16 and a part of the next, whose upper nodes differ in kind. Then sparse ones, and large values.
    let dense = (0..70_144).map(|n| (host(n), 32, n % 256));
    let others =
        (0..256).map(|n| (host(0x2_0000 + n), 32, 300 + n)).chain([(host(0x3_0001), 32, 1), (host(0), 8, 2)]);
    let (lookup, reader) =
        (PrefixTable::new(&domain, dense.chain(others)).unwrap().lookup(), domain.reader());
    let hosts = lookup.dense_hosts(&reader);
    for n in 0..0x5_0000 {
        assert_eq!(hosts.read(hosts.locate(host(n))), (n < 70_144).then_some(n % 256), "{n}");
    }
}

#[test]
fn a_default_route_reaches_both_ends() {
    let domain = Domain::default();
    let mut table = PrefixTable::new(&domain, [([0; 16], 0, 1), ([0xff; 16], 128, 2)]).unwrap();
    let ends = |table: &PrefixTable<_>| {
        [0, u128::MAX - 1, u128::MAX].map(|end| table.lookup().get(&domain.reader(), narrow(end)))
    };
    assert_eq!(ends(&table), [1, 1, 2]);
    table.remove([0; 16], 0).unwrap();
    assert_eq!(ends(&table), [MISS, MISS, 2]);
    table.insert([0; 16], 0, 3).unwrap();
    assert_eq!(ends(&table), [3, 3, 2]);
}

#[test]
fn changes_and_growth_never_disturb_other_addresses() {
    let domain = Domain::default();
    let host = |n: usize, odd: u128| {
        narrow::<[u8; 16]>(0x2001 << 112 | (n as u128 % 4) << 70 | (n as u128) << 1 | odd)
    };
    let mut table = PrefixTable::new(&domain, (0..BATCH).map(|n| (host(n, 0), 128, n as u32 + 1))).unwrap();
    let (lookup, mut reader, done) = (table.lookup(), domain.reader(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (addresses, mut values) = (std::array::from_fn::<_, BATCH, _>(|n| host(n, 0)), [0; BATCH]);
            while !done.load(Relaxed) {
                lookup.get_batch(&reader, Isa::best(), &addresses, |address| address, &mut values);
                assert_eq!(values, std::array::from_fn(|n| n as u32 + 1));
                reader.quiet_point();
            }
        });
        let mut random = Rng::with_seed(1);
        for _ in 0..20_000 {
            table.insert(host(random.usize(..2000), 1), 128, 9999).unwrap();
            table.remove(host(random.usize(..2000), 1), 128).unwrap();
        }
        done.store(true, Relaxed);
    });
}
