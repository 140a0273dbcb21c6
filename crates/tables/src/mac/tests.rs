use std::collections::{HashMap, HashSet};

use fastrand::Rng;

use super::*;

fn key(n: u64) -> Key {
    Key::read((n << 8 | 2).to_le_bytes())
}

const BATCH: usize = 256;

/// Also checks that the quick look-ups are never wrong, and seldom miss.
fn ports(table: &MacTable, reader: &Reader, isa: Isa, keys: &[Key; BATCH]) -> [Option<usize>; BATCH] {
    let (ports, view) = (keys.map(|key| table.port(reader, key)), table.view(reader));
    let quick = keys.map(|key| view.port(isa, view.start(key)));
    assert!(quick.iter().zip(&ports).all(|(quick, port)| quick.is_none() || quick == port));
    let missed: HashSet<_> = (0..BATCH).filter(|&n| quick[n] != ports[n]).map(|n| keys[n]).collect();
    // About one in 16 of the newest entries in a half-full table lies beyond its first bucket.
    assert!(missed.len() < BATCH / 4);
    ports
}

#[test]
fn it_follows_a_map_through_learning_moving_and_ageing() {
    for (seed, universe, limit) in
        [(1, 300, 1000), (2, 5000, 700), (3, 40_000, 40_000), (4, 1 << 40, 20_000), (5, 9, 0)]
    {
        fastrand::seed(seed);
        let (mut random, domain) = (Rng::with_seed(seed), Domain::default());
        let (table, mut reader) = (MacTable::new(&domain, limit).unwrap(), domain.reader());
        let (mut model, mut tick) = (HashMap::<Key, (u16, u64)>::new(), 0);
        let mut recent = [Key::default(); BATCH];
        for _ in 0..600 {
            let heard: Vec<_> = (0..random.usize(..400))
                .map(|_| (key(random.u64(..universe)), random.u16(..3) * 511))
                .collect();
            for (key, port) in heard {
                let view = table.view(&reader);
                let is_fresh = view.is_fresh(Isa::best(), view.start(key), port);
                assert!(!is_fresh || model.get(&key) == Some(&(port, tick)));
                table.learn(&reader, key, port);
                if model.len() < limit || model.contains_key(&key) {
                    model.insert(key, (port, tick));
                }
                if random.usize(..50) == 0 {
                    recent[random.usize(2..BATCH)] = key;
                }
            }
            tick += if random.usize(..100) == 0 { random.u64(..200) } else { random.u64(..2) };
            while !table.age(tick) {}
            model.retain(|_, (_, heard_at)| tick - *heard_at <= LIFE_IN_TICKS);

            // These two look like an empty slot and a tombstone.
            recent[..2].copy_from_slice(&[Key(0), Key(1)]);
            let wanted = recent.map(|key| model.get(&key).map(|(port, _)| usize::from(*port)));
            assert_eq!(ports(&table, &reader, Isa::Baseline, &recent), wanted);
            assert_eq!(ports(&table, &reader, Isa::best(), &recent), wanted);
            assert_eq!(table.stations(), model.len());
            reader.quiet_point();
        }
    }
}

#[test]
fn a_million_stations_learned_by_two_threads_are_all_found() {
    fastrand::seed(1);
    let domain = Domain::default();
    let table = MacTable::new(&domain, 1 << 20).unwrap();
    let batch = |first: u64| -> [Key; BATCH] { std::array::from_fn(|n| key(first + n as u64)) };
    std::thread::scope(|scope| {
        for port in [0, 1] {
            let (table, mut reader) = (&table, domain.reader());
            scope.spawn(move || {
                for first in (0..1 << 19).step_by(BATCH) {
                    let keys = batch(first + (u64::from(port) << 19));
                    keys.iter().for_each(|&key| table.learn(&reader, key, port));
                    assert_eq!(ports(table, &reader, Isa::best(), &keys), [Some(port.into()); BATCH]);
                    reader.quiet_point();
                }
            });
        }
    });
    assert_eq!((table.stations(), table.lock().buckets.lines.len()), (1 << 20, 1 << 18));
    let reader = domain.reader();
    for first in (0..1 << 20).step_by(BATCH) {
        assert_eq!(ports(&table, &reader, Isa::best(), &batch(first)), [Some(first as usize >> 19); BATCH]);
    }
}
