use std::{
    collections::HashMap,
    hash::{Hash, Hasher},
    net::{Ipv4Addr, Ipv6Addr},
    sync::Arc,
    thread,
};

use fastrand::Rng;
use penstock_kit::{
    Flow,
    tables::{Address, FlowTable, PrefixTable, RuleTable},
};

fn follows_a_map<K: Hash + Eq + Copy>(capacity: usize, steps: u32, key: fn(usize) -> K) {
    let (mut table, mut model) = (FlowTable::new(capacity).unwrap(), HashMap::new());
    let (mut random, tracker) = (Rng::with_seed(1), Arc::new(()));
    for step in 0..steps {
        let number = random.usize(..capacity * 5 / 4 + 2);
        match random.u16(..1000) {
            0..800 => match table.insert(key(number), (step, tracker.clone())) {
                Ok(old) => assert_eq!(old.map(|old| old.0), model.insert(number, step)),
                Err(_) => assert!(model.len() == capacity && !model.contains_key(&number)),
            },
            800..900 => assert_eq!(table.remove(&key(number)).map(|old| old.0), model.remove(&number)),
            900..990 => assert_eq!(table.get(&key(number)).map(|value| &value.0), model.get(&number)),
            990..999 => {
                let numbers: Vec<_> = (0..random.usize(..80)).map(|_| random.usize(..2 * capacity)).collect();
                let mut next = 0;
                table.look_up(&Vec::from_iter(numbers.iter().copied().map(key)), |position, value| {
                    assert_eq!(position, next);
                    assert_eq!(value.map(|value| &value.0), model.get(&numbers[position]));
                    next += 1;
                });
                assert_eq!(next, numbers.len());
            }
            _ => {
                table.retain(|_, value| value.0 % 16 != 0);
                model.retain(|_, value| *value % 16 != 0);
            }
        }
        assert!(table.len() == model.len() && table.len() <= capacity);
    }
    let listed: HashMap<_, _> = table.iter().map(|(key, value)| (*key, value.0)).collect();
    assert!(listed == model.iter().map(|(&number, &value)| (key(number), value)).collect());
    assert_eq!(Arc::strong_count(&tracker), 1 + model.len());
    drop(table);
    assert_eq!(Arc::strong_count(&tracker), 1);
}

fn flow(protocol: u8, source: &str, ports: Option<(u16, u16)>) -> Flow {
    let source = source.parse().unwrap();
    Flow::new(protocol, source, source, ports).unwrap()
}

#[test]
fn a_flow_table_behaves_as_a_bounded_map() {
    for capacity in [1, 10, 31, 2000] {
        follows_a_map(capacity, 50_000, |number| number as u32);
        follows_a_map(capacity, 20_000, usize::to_be_bytes);
        follows_a_map(capacity, 20_000, |number| flow(6, "10.0.0.1", Some((number as u16, 80))));
    }
    assert!([0, usize::MAX].into_iter().all(|capacity| FlowTable::<u8, u8>::new(capacity).is_err()));
}

#[test]
fn a_flow_table_is_right_even_if_every_key_collides() {
    #[derive(Clone, Copy, PartialEq, Eq)]
    struct Alike(usize);
    impl Hash for Alike {
        fn hash<H: Hasher>(&self, _: &mut H) {}
    }
    follows_a_map(400, 10_000, Alike);
}

/// Prefixes are in the top bits of a number.
fn follows_a_scan<A: Address>(bits: u8, address: fn(u128) -> A, most_value: u32) {
    let mut random = Rng::with_seed(2);
    let mask = |len: u8| !u128::MAX.checked_shr(len.into()).unwrap_or(0);
    // Few bits vary, so that prefixes nest.
    let near = |random: &mut Rng| random.u128(..) & 0x0181_c3c3_0000_8001_0000_0000_0100_0003;
    let mut model = HashMap::new();
    for _ in 0..200 {
        let len = random.u8(8..=bits);
        model.insert((near(&mut random) & mask(len), len), random.u32(..=most_value));
    }
    let prefixes = model.iter().map(|(&(first, len), &value)| (address(first), len, value));
    let mut table = PrefixTable::new(prefixes).unwrap();
    let (mut reader, mut found) = (table.reader(), vec![Some(1)]);
    for _ in 0..200 {
        let (within, len, value) = (near(&mut random), random.u8(4..=bits), random.u32(..=most_value));
        let prefix = (within & mask(len), len);
        match random.bool() {
            true => {
                assert_eq!(table.insert(address(within), len, value).unwrap(), model.insert(prefix, value))
            }
            false => assert_eq!(table.remove(address(within), len).unwrap(), model.remove(&prefix)),
        }
        let asked: Vec<_> = (0..random.usize(..300)).map(|_| near(&mut random)).collect();
        let longest = |&asked: &u128| {
            let holding = model.iter().filter(|&(&(first, len), _)| asked & mask(len) == first);
            holding.max_by_key(|(prefix, _)| prefix.1).map(|(_, &value)| value)
        };
        reader.look_up(&Vec::from_iter(asked.iter().copied().map(address)), &mut found);
        assert_eq!(found, Vec::from_iter(asked.iter().map(longest)));
        assert!(asked.iter().zip(&found).all(|(&asked, &found)| reader.get(address(asked)) == found));
    }
}

#[test]
fn a_prefix_table_finds_what_a_scan_does() {
    for most_value in [3, 1000, 536_870_910] {
        follows_a_scan(32, |bits| Ipv4Addr::from_bits((bits >> 96) as u32), most_value);
        follows_a_scan(128, Ipv6Addr::from_bits, most_value);
    }
}

#[test]
fn a_large_ipv4_table_stays_right_whether_it_was_made_or_grew_so() {
    let (address, mask) = (Ipv4Addr::from_bits, |len: u8| !u32::MAX.checked_shr(len.into()).unwrap_or(0));
    for first_count in [65_500, 70_000] {
        let mut random = Rng::with_seed(3);
        let mut model = HashMap::<_, _>::from_iter((0..first_count).map(|n| ((n << 9, 24), n % 254)));
        let prefixes = model.iter().map(|(&(first, len), &value)| (address(first), len, value));
        let mut table = PrefixTable::new(prefixes).unwrap();
        let (mut reader, mut found) = (table.reader(), Vec::new());
        for _ in 0..600 {
            let (within, len, value) =
                (random.u32(..) & 0x0303_0fc1, random.u8(12..=32), random.u32(240..260));
            let prefix = (within & mask(len), len);
            match random.bool() {
                true => {
                    assert_eq!(
                        table.insert(address(within), len, value).unwrap(),
                        model.insert(prefix, value)
                    )
                }
                false => assert_eq!(table.remove(address(within), len).unwrap(), model.remove(&prefix)),
            }
            let asked =
                Vec::from_iter((0..random.usize(..300)).map(|_| within ^ random.u32(..) >> random.u8(6..32)));
            let longest =
                |&asked: &u32| (0..=32).rev().find_map(|len| model.get(&(asked & mask(len), len)).copied());
            reader.look_up(&Vec::from_iter(asked.iter().copied().map(address)), &mut found);
            assert_eq!(found, Vec::from_iter(asked.iter().map(longest)));
            assert!(asked.iter().zip(&found).all(|(&asked, &found)| reader.get(address(asked)) == found));
        }
        assert!(model.iter().filter(|&(&(_, len), &value)| len <= 24 && value < 254).count() > 65_536);
    }
}

#[test]
fn a_reader_sees_only_whole_changes_and_outlasts_its_table() {
    let hosts: Vec<_> = (0..64).map(|n| Ipv4Addr::new(10, 0, n, 1)).collect();
    let mut table = PrefixTable::new([(hosts[0], 8, 1000)]).unwrap();
    let (mut reader, mut found) = (table.reader(), Vec::new());
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for (number, &host) in (0..64).zip(&hosts).cycle().take(64 * 201) {
                if table.remove(host, 32).unwrap().is_none() {
                    table.insert(host, 32, number).unwrap();
                }
            }
        });
        while !writer.is_finished() {
            reader.look_up(&hosts, &mut found);
            assert!((0..).zip(&found).all(|(number, found)| [Some(number), Some(1000)].contains(found)));
        }
    });
    drop(table);
    assert_eq!(reader.clone().get(hosts[5]), Some(5));
}

#[test]
fn a_bad_prefix_is_an_error_and_changes_nothing() {
    let address = Ipv4Addr::new(10, 0, 0, 0);
    let error = PrefixTable::new([(address, 8, 1), (address, 33, 1)]).unwrap_err();
    assert_eq!(error.to_string(), "10.0.0.0/33 is not a prefix: its length must be at most 32");
    let mut table = PrefixTable::new([(address, 32, 536_870_910)]).unwrap();
    let error = table.insert(address, 32, 536_870_911).unwrap_err();
    assert!(error.to_string().ends_with("the greatest is 536870910"));
    assert!(table.remove(address, 33).is_err());
    assert_eq!(table.reader().get(address), Some(536_870_910));
}

#[test]
fn a_rule_table_gives_the_first_match_in_either_family() {
    let rules = ["tcp from any to any port 20-22", "ip from 10.0.0.0/8 to any", "17 from ::/1 to any"];
    let cases = [
        (flow(6, "10.0.0.1", Some((1, 22))), Some(0)),
        (flow(6, "::1", Some((1, 20))), Some(0)),
        (flow(6, "10.0.0.1", None), Some(1)),
        (flow(17, "::1", Some((1, 22))), Some(2)),
        (flow(17, "11.0.0.1", Some((1, 22))), None),
    ];
    let (flows, expected): (Vec<_>, Vec<_>) = cases.into_iter().cycle().take(700).unzip();
    let (mut table, mut found) = (RuleTable::new(rules).unwrap().clone(), vec![None]);
    table.look_up(&flows, &mut found);
    assert_eq!(found, expected);
    assert_eq!(Vec::from_iter(flows.iter().map(|flow| table.get(flow))), expected);
    assert_eq!(RuleTable::new([""; 0]).unwrap().get(&flows[0]), None);
}

#[test]
fn a_bad_rule_is_named() {
    for (rule, cause) in [
        ("", "rule 1: the rule has no protocol"),
        ("permit ip from any to any", "rule 1: unknown protocol `permit`"),
        ("icmp from any to any type 8", "rule 1: `type` comes after the end of the rule"),
    ] {
        let error = RuleTable::new(["ip from any to any", rule]).unwrap_err().to_string();
        assert!(error.starts_with(cause), "{error}");
    }
}
