//! The most memory that a run ever holds.

use std::{collections::HashSet, fmt::Write, net::Ipv4Addr};

use crate::{
    common::{frames, patch, process::Folder, run::Run},
    peer::{PLAIN, Terms},
    routed::{NEIGHBORS, address, datagram, router},
    wire::{Role, Wire, pass, receive, send},
};

#[track_caller]
fn assert_stayed_under(run: Run, most_mib: u64) {
    let peak = run.peak_memory_kib();
    println!("the peak was {peak} KiB");
    assert!(peak < most_mib << 10);
    run.stop().assert_drops(&[]);
}

#[test]
fn a_zero_copy_patch_stays_under_64_mib() {
    let folder = Folder::new();
    let wires = ["a", "b"].map(|name| Wire::new(&folder, name, Role::ZeroCopy));
    let run = Run::start(&folder, &patch(wires.each_ref().map(Wire::port)));
    let [a, b] = wires.each_ref().map(|wire| wire.link(&run, Terms { log2_slots: 10, ..PLAIN }));
    // Enough to fill every buffer that is in use.
    let sent = frames(vec![2048; 10_000]);
    pass(&a, &b, &sent);
    pass(&b, &a, &sent);
    assert_stayed_under(run, 64);
}

/// Loads a million random prefixes with lengths drawn from `lengths`, and forwards by a sample of them.
fn route_by_a_million(lengths: &[u32]) {
    let (mut random, mut routes, mut text) = (fastrand::Rng::with_seed(1), HashSet::new(), String::new());
    let prefix = |bits: u32, length: u32| (bits & u32::MAX << (32 - length), length);
    let gateway = |(bits, length): (u32, u32)| NEIGHBORS.start + ((bits % 65_521 + length) % 16) as u8;
    let mut samples = Vec::new();
    while routes.len() < 1_000_000 {
        let bits = random.u32(11 << 24..224 << 24);
        let route = prefix(bits, lengths[random.usize(..lengths.len())]);
        if ![127, 169].contains(&(bits >> 24)) && routes.insert(route) {
            writeln!(text, "{}/{} via {}", Ipv4Addr::from(route.0), route.1, address(1, gateway(route)))
                .unwrap();
            samples.extend(routes.len().is_multiple_of(1000).then_some(bits));
        }
    }

    let folder = Folder::new();
    folder.write("routes.txt", text);
    let wires = ["a", "b"].map(|name| Wire::new(&folder, name, Role::ZeroCopy));
    let run = Run::start(&folder, &(router(wires.each_ref()) + "route_files = ['routes.txt']"));
    let [a, b] = wires.each_ref().map(|wire| wire.link(&run, Terms { log2_slots: 10, ..PLAIN }));
    let ends = |bits: u32| [address(0, 2), bits.into()];
    samples.iter().for_each(|&bits| send(&a, &datagram(0, [2, 1], ends(bits), 64)));
    for bits in samples {
        let longest = (1..=32).rev().map(|length| prefix(bits, length)).find(|route| routes.contains(route));
        assert_eq!(receive(&b), datagram(1, [1, gateway(longest.unwrap())], ends(bits), 63));
    }
    assert_stayed_under(run, 256);
}

#[test]
fn a_million_scattered_hosts_stay_under_256_mib() {
    route_by_a_million(&[32]);
}

#[test]
fn a_million_routes_of_mixed_lengths_stay_under_256_mib() {
    route_by_a_million(&Vec::from_iter((8..=32).chain([24; 20])));
}
