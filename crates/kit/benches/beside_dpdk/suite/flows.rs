//! A million flows, asked for in a random order. Each one's value is its number.

use std::{
    hash::Hash,
    net::{IpAddr, Ipv6Addr},
};

use fastrand::Rng;
use penstock_kit::{Error, Flow, tables::FlowTable};

use super::{BURST, Bench, trials::in_batches};

pub fn compare(bench: &mut Bench) -> Result<(), Error> {
    // An IPv4 5-tuple and an IPv6 one, padded to the lengths that DPDK compares fastest.
    compare_keys::<_, 16>(bench, "16-byte keys", |bytes| bytes)?;
    compare_keys::<_, 48>(bench, "`Flow` keys", |bytes| {
        let address = |at: usize| IpAddr::from(Ipv6Addr::from_octets(std::array::from_fn(|n| bytes[at + n])));
        let port = |at: usize| u16::from_be_bytes([bytes[at], bytes[at + 1]]);
        Flow::new(bytes[36], address(0), address(16), Some((port(32), port(34)))).expect("one family")
    })
}

fn compare_keys<K: Hash + Eq + Copy, const LEN: usize>(
    bench: &mut Bench,
    name: &str,
    key_of: fn([u8; LEN]) -> K,
) -> Result<(), Error> {
    let (count, dpdk, mut random) = (bench.scaled(1_000_000), bench.dpdk, Rng::with_seed(1));
    let tuple_len = if LEN == 16 { 13 } else { 37 };
    let mut draw = |_| std::array::from_fn(|n| if n < tuple_len { random.u8(..) } else { 0 });
    let [held, absent] = [(); 2].map(|()| Vec::<[u8; LEN]>::from_iter((0..count).map(&mut draw)));
    let mut asked = held.clone();
    random.shuffle(&mut asked);

    let mut table = FlowTable::new(count)?;
    assert!(held.iter().zip(0_u64..).all(|(&bytes, number)| table.insert(key_of(bytes), number).is_ok()));
    // SAFETY: there are that many keys of that length.
    let hash = unsafe { (dpdk.hash_new)(LEN as u32, held.as_ptr().cast(), count) };

    for (kind, bytes, batch) in [("held", &asked, BURST), ("absent", &absent, BURST), ("held", &asked, 1)] {
        let bytes = &bytes[..if batch == 1 { count / 4 } else { count }];
        let keys = Vec::from_iter(bytes.iter().copied().map(key_of));
        let ours = |all: Option<&mut _>| match batch {
            1 => in_batches(&keys, 1, all, |keys, found| {
                found.clear();
                found.push(table.get_mut(&keys[0]).map(|value| *value as u32));
            }),
            _ => in_batches(&keys, batch, all, |keys, found| {
                found.resize(keys.len(), None);
                table.look_up(keys, |position, value| found[position] = value.map(|value| *value as u32));
            }),
        };
        // SAFETY: as above, and there is room for as many answers.
        let theirs = |variant, answers| unsafe {
            let (keys, is_inline) = (bytes.as_ptr().cast(), variant == 1);
            (dpdk.hash_look_up)(hash, LEN as u32, is_inline, keys, bytes.len(), batch as u32, answers)
        };
        let case = format!("Flows, {name}, {kind}, by {batch}");
        bench.compare_look_ups(&case, keys.len(), ours, &["CRC by pointer", "CRC inline"], theirs);
    }

    // Some flows make way for new ones, and then come back. The checksum counts what succeeded.
    let (old, new) = (&asked[..count / 16], &absent[..count / 16]);
    let [old_keys, new_keys] = [old, new].map(|bytes| Vec::from_iter(bytes.iter().copied().map(key_of)));
    let mut ours = |old: &[K], new: &[K]| {
        let replace = |(old, new): &(&K, &K)| table.remove(old).is_some() & table.insert(**new, 0).is_ok();
        old.iter().zip(new).filter(replace).count() as u64
    };
    // SAFETY: as above.
    let theirs = |old: &[[u8; LEN]], new: &[[u8; LEN]]| unsafe {
        (dpdk.hash_replace)(hash, LEN as u32, old.as_ptr().cast(), new.as_ptr().cast(), old.len())
    };
    bench.compare(
        &format!("Flows, {name}, remove and insert"),
        2 * old.len(),
        || ours(&old_keys, &new_keys) + ours(&new_keys, &old_keys),
        &["CRC inline"],
        |_| theirs(old, new) + theirs(new, old),
    );
    // SAFETY: it is not used again.
    unsafe { (dpdk.hash_free)(hash) };
    Ok(())
}
