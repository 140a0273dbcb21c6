//! Tables like the Internet's, and a random address within each prefix, in a random order.

use std::{
    collections::HashSet,
    net::{Ipv4Addr, Ipv6Addr},
    time::Duration,
};

use fastrand::Rng;
use penstock_kit::{
    Error,
    tables::{Address, PrefixTable},
};

use super::{BURST, Bench, trials::in_batches};

/// Each length, with its share in thousandths.
const IPV4_LENGTHS: &[(u8, usize)] =
    &[(12, 2), (16, 14), (17, 9), (18, 14), (19, 26), (20, 46), (21, 54), (22, 115), (23, 104), (24, 616)];
const IPV6_LENGTHS: &[(u8, usize)] =
    &[(29, 25), (32, 120), (33, 40), (36, 40), (40, 100), (44, 110), (46, 70), (48, 490), (64, 5)];
/// So few that DPDK can use its smallest entries.
const NEXT_HOPS: u32 = 100;

#[repr(C)]
pub struct Route {
    address: [u8; 16],
    value: u32,
    len: u8,
}

pub fn compare(bench: &mut Bench) -> Result<(), Error> {
    // These tables fit in a last-level cache, but take many passes to settle there.
    bench.warm_up = Duration::from_millis(60);
    let mut random = Rng::with_seed(1);
    let ipv4 = draw(bench.scaled(1_000_000), IPV4_LENGTHS, || random.u128(1 << 120..224 << 120));
    let address = |bits| Ipv4Addr::from_bits((bits >> 96) as u32);
    compare_family(bench, "IPv4", ipv4, address, |bits| address(bits).to_bits())?;

    // An operator announces about eight prefixes from its /29.
    let count = bench.scaled(200_000);
    let blocks = Vec::from_iter((0..count / 8).map(|_| 0x2400 << 112 | random.u128(..1 << 23) << 99));
    let ipv6 = draw(count, IPV6_LENGTHS, || blocks[random.usize(..blocks.len())] | random.u128(..1 << 99));
    compare_family(bench, "IPv6", ipv6, Ipv6Addr::from_bits, u128::to_be_bytes)?;
    bench.warm_up = Duration::ZERO;
    Ok(())
}

/// Distinct routes, shortest first, and addresses, of which one in 64 need not be within any.
fn draw(count: usize, lengths: &[(u8, usize)], mut address: impl FnMut() -> u128) -> (Vec<Route>, Vec<u128>) {
    let lengths = Vec::from_iter(lengths.iter().flat_map(|&(len, share)| vec![len; share]));
    let (mut seen, mut routes, mut addresses) = (HashSet::new(), Vec::new(), Vec::new());
    let mut random = Rng::with_seed(2);
    while routes.len() < count {
        let (within, len) = (address(), lengths[random.usize(..lengths.len())]);
        let first = within & !(u128::MAX >> len);
        if seen.insert((first, len)) {
            routes.push(Route { address: first.to_be_bytes(), value: random.u32(..NEXT_HOPS), len });
            addresses.push(if random.u8(..64) == 0 { random.u128(..) } else { within });
        }
    }
    routes.sort_by_key(|route| route.len);
    (routes, addresses)
}

/// Each side takes addresses in its own form.
fn compare_family<A: Address, Theirs>(
    bench: &mut Bench,
    family: &str,
    (routes, asked): (Vec<Route>, Vec<u128>),
    our_form: impl Fn(u128) -> A,
    their_form: impl Fn(u128) -> Theirs,
) -> Result<(), Error> {
    let (dpdk, is_ipv6) = (bench.dpdk, size_of::<A>() == 16);
    let prefix = |route: &Route| (our_form(u128::from_be_bytes(route.address)), route.len, route.value);
    let mut reader = PrefixTable::new(routes.iter().map(prefix))?.reader();
    // IPv6 sets aside up to three groups of 256 entries for each prefix. IPv4 takes none.
    let groups = if is_ipv6 { 3 * routes.len() as u32 } else { 64 };
    // SAFETY: there are that many routes.
    let fib = unsafe { (dpdk.fib_new)(is_ipv6, groups, routes.as_ptr(), routes.len()) };
    // SAFETY: it is a table of that family.
    let select = |is_vector| unsafe { (dpdk.fib_select)(fib, is_ipv6, is_vector) };
    let variants = &["scalar", "AVX-512"][..1 + usize::from(select(true))];

    let our_addresses = Vec::from_iter(asked.iter().copied().map(our_form));
    let their_addresses = Vec::from_iter(asked.iter().copied().map(their_form));
    for batch in [BURST, 256] {
        let ours = |all: Option<&mut _>| {
            in_batches(&our_addresses, batch, all, |addresses, found| reader.look_up(addresses, found))
        };
        let theirs = |variant, answers| {
            let addresses = their_addresses.as_ptr().cast();
            select(variant == 1);
            // SAFETY: there are that many addresses of that family, and room for as many answers.
            unsafe { (dpdk.fib_look_up)(fib, is_ipv6, addresses, asked.len(), batch as u32, answers) }
        };
        bench.compare_look_ups(
            &format!("Prefixes, {family}, by {batch}"),
            asked.len(),
            ours,
            variants,
            theirs,
        );
    }
    // SAFETY: it is not used again.
    unsafe { (dpdk.fib_free)(fib, is_ipv6) };
    Ok(())
}
