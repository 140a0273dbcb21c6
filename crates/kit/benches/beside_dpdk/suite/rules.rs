//! A thousand rules like a firewall's. Nine flows in ten are made to match some rule.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use fastrand::Rng;
use penstock_kit::{Error, Flow, tables::RuleTable};

use super::{BURST, Bench, trials::in_batches};

/// Each of DPDK's ways to classify, by its number in `enum rte_acl_classify_alg`.
const ALGORITHMS: [(&str, u32); 6] =
    [("scalar", 1), ("SSE", 2), ("AVX2", 3), ("NEON", 4), ("AVX-512 × 16", 6), ("AVX-512 × 32", 7)];

/// Each pair is for the source and the destination. An address is in the top bits.
#[repr(C)]
pub struct Rule {
    addresses: [[u8; 16]; 2],
    ports: [[u16; 2]; 2],
    lens: [u8; 2],
    protocol: u8,
}

pub fn compare(bench: &mut Bench) -> Result<(), Error> {
    compare_family(bench, "IPv4", false, [8, 16, 24, 24, 28, 32, 32, 32])?;
    compare_family(bench, "IPv6", true, [16, 32, 48, 48, 64, 64, 128, 128])
}

fn compare_family(bench: &mut Bench, family: &str, is_ipv6: bool, lens: [u8; 8]) -> Result<(), Error> {
    let (mut random, dpdk, count) = (Rng::with_seed(1), bench.dpdk, bench.scaled(1 << 16));
    // Rules cluster in a few sites, so that they overlap.
    let sites = Vec::from_iter((0..64).map(|_| random.u128(..)));
    let rules = Vec::from_iter((0..1000.min(count / 16)).map(|_| draw_rule(&mut random, &sites, lens)));
    let address = |bits: u128| match is_ipv6 {
        true => IpAddr::from(Ipv6Addr::from_bits(bits)),
        false => IpAddr::from(Ipv4Addr::from_bits((bits >> 96) as u32)),
    };
    let mut table = RuleTable::new(rules.iter().map(|rule| {
        let [from, to] = [0, 1].map(|end| {
            let ([first, last], bits) = (rule.ports[end], u128::from_be_bytes(rule.addresses[end]));
            format!("{}/{} port {first}-{last}", address(bits), rule.lens[end])
        });
        format!("{} from {from} to {to}", rule.protocol)
    }))?;
    // SAFETY: there are that many rules.
    let acl = unsafe { (dpdk.acl_new)(is_ipv6, rules.as_ptr(), rules.len()) };
    // SAFETY: it refuses an algorithm that this machine lacks.
    let select = |algorithm| unsafe { (dpdk.acl_select)(acl, algorithm) };
    let (names, algorithms): (Vec<_>, Vec<_>) = ALGORITHMS.into_iter().filter(|it| select(it.1)).unzip();

    let (mut flows, mut tuples) = (Vec::new(), Vec::new());
    for _ in 0..count {
        let (rule, is_stray) = (&rules[random.usize(..rules.len())], random.u8(..10) == 0);
        let [from, to] = [0, 1].map(|end| {
            let free = u128::MAX.checked_shr(if is_stray { 0 } else { rule.lens[end].into() }).unwrap_or(0);
            u128::from_be_bytes(rule.addresses[end]) ^ random.u128(..) & free
        });
        let ports = rule.ports.map(|[first, last]| random.u16(first..=last));
        flows.extend(Flow::new(rule.protocol, address(from), address(to), Some(ports.into())));
        let address_len = if is_ipv6 { 16 } else { 4 };
        tuples.extend([rule.protocol, 0, 0, 0]);
        tuples.extend([from, to].iter().flat_map(|bits| bits.to_be_bytes().into_iter().take(address_len)));
        tuples.extend(ports.map(u16::to_be_bytes).as_flattened());
    }
    let pointers = Vec::from_iter(tuples.chunks(tuples.len() / count).map(<[u8]>::as_ptr));
    for batch in [BURST, 256] {
        let ours =
            |all: Option<&mut _>| in_batches(&flows, batch, all, |flows, found| table.look_up(flows, found));
        let theirs = |variant: usize, answers| {
            select(algorithms[variant]);
            // SAFETY: there are that many tuples of that family, and room for as many answers.
            unsafe { (dpdk.acl_look_up)(acl, pointers.as_ptr(), count, batch as u32, answers) }
        };
        bench.compare_look_ups(&format!("Rules, {family}, by {batch}"), count, ours, &names, theirs);
    }
    // SAFETY: it is not used again.
    unsafe { (dpdk.acl_free)(acl) };
    Ok(())
}

/// A quarter are from anywhere. Most are to one port, and from any.
fn draw_rule(random: &mut Rng, sites: &[u128], lens: [u8; 8]) -> Rule {
    let [from, to] = [(); 2].map(|()| lens[random.usize(..lens.len())]);
    let (site_len, lens) = (lens[1], [if random.u8(..4) == 0 { 0 } else { from }, to]);
    let addresses = lens.map(|len| {
        let host = sites[random.usize(..sites.len())] ^ random.u128(..) >> site_len;
        (host & !u128::MAX.checked_shr(len.into()).unwrap_or(0)).to_be_bytes()
    });
    let (port, start) = (random.u16(1..1024), random.u16(1024..60_000));
    let source = if random.u8(..5) == 0 { [1024, u16::MAX] } else { [0, u16::MAX] };
    let destination = match random.u8(..10) {
        0..6 => [port; 2],
        6..8 => [start, start + random.u16(1..1000)],
        _ => [0, u16::MAX],
    };
    Rule { addresses, ports: [source, destination], lens, protocol: if random.bool() { 6 } else { 17 } }
}
