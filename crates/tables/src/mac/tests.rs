use std::collections::HashMap;

use fastrand::Rng;

use super::*;

fn key(n: u64) -> Key {
    Key::read((n << 8 | 2).to_le_bytes())
}

fn ports(table: &MacTable, reader: &Reader, isa: Isa, keys: &[Key; BATCH]) -> [Option<usize>; BATCH] {
    let mut stations = [Station::default(); BATCH];
    isa.run(|isa| table.get_batch(reader, isa, BATCH, keys, &mut stations));
    stations.map(Station::port)
}

#[test]
fn it_follows_a_map_through_learning_moving_and_ageing() {
    for (seed, universe, limit) in
        [(1, 300, 1000), (2, 5000, 700), (3, 40_000, 40_000), (4, 1 << 40, 20_000), (5, 9, 0)]
    {
        let (mut random, domain) = (Rng::with_seed(seed), Domain::default());
        let (table, mut reader) = (MacTable::new(&domain, limit).unwrap(), domain.reader());
        let (mut model, mut tick) = (HashMap::<Key, (u16, u64)>::new(), 0);
        let mut recent = [Key::default(); BATCH];
        for _ in 0..600 {
            let heard: Vec<_> =
                (0..random.usize(..400)).map(|_| (key(random.u64(..universe)), random.u16(..1024))).collect();
            table.learn(heard.iter().copied());
            for (key, port) in heard {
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
    let domain = Domain::default();
    let table = MacTable::new(&domain, 1 << 20).unwrap();
    let batch = |first: u64| -> [Key; BATCH] { std::array::from_fn(|n| key(first + n as u64)) };
    std::thread::scope(|scope| {
        for port in [0, 1] {
            let (table, mut reader) = (&table, domain.reader());
            scope.spawn(move || {
                for first in (0..1 << 19).step_by(BATCH) {
                    let keys = batch(first + (u64::from(port) << 19));
                    table.learn(keys.map(|key| (key, port)));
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
