use std::sync::Arc;

use fastrand::Rng;
use ipnet::IpNet;
use penstock_runtime::cpu::Isa;
use penstock_tables::prefix::TwoSteps;

use super::*;
use crate::{Owner, RouteChange};

/// A packet of any kind that the router treats differently, often with a few bytes changed.
fn any_frame(random: &mut Rng) -> Vec<u8> {
    let family = random.usize(..2);
    let places = [FAR, FAR, OWN, OWN, NARROW, HOST, ["40.0.0.1", "2001:dba::1"], ["169.254.0.1", "ff02::1"]];
    let (from, to) = (HOST[family], random.choice(places).unwrap()[family]);
    let likely = [0, 0, 0, 1, 1, 3, 4, 5, 7, 8, 17, 43, 44, 58, 60, 68, 0x20, 0x9e];
    let mut noise = |len: usize| (0..len).map(|_| random.choice(likely).unwrap()).collect::<Vec<u8>>();
    let (choices, tail) = (noise(1), noise(64));
    let mut packet = match random.usize(..4) {
        0 => datagram(from, to, random.u8(..4), random.choice([48, 100, 1400, 5000]).unwrap()),
        1 => ping(from, to, &data(random.usize(..2000))),
        2 if family == 0 => with_options(ping(from, to, b""), &tail[..4 * random.usize(..=10)]),
        _ => packet(from, to, 64, choices[0], &tail[..random.usize(..=64)]),
    };
    for _ in 0..random.usize(..3) {
        let at = random.usize(..packet.len().min(64));
        packet[at] = if random.bool() { random.u8(..) } else { packet[at] ^ 1 << random.u8(..8) };
    }
    if family == 0 && usize::from(packet[0] & 0xf) * 4 <= packet.len() && random.usize(..10) > 0 {
        packet = edited(packet, |_| ());
    }
    inbound(&packet)
}

/// The rig also checks that nothing leaks or goes uncounted.
#[test]
fn batches_and_single_packets_meet_the_same_fate_and_only_sound_ones_leave() {
    let (mut together, mut alone) = (router(), Rig::with_isa(&settings(), Isa::Baseline));
    let (mut random, mtus, mut sent) = (Rng::with_seed(1), [1500, 9000, 1280], 0);
    for _ in 0..400 {
        let frames: Vec<_> = (0..random.usize(1..=256)).map(|_| any_frame(&mut random)).collect();
        let mut output = together.receive_all(0, &frames);
        let mut one_by_one: Output = frames.iter().flat_map(|frame| alone.receive(0, frame)).collect();
        // Order is kept within a family, but not between the two, and either may ask for a neighbour.
        for output in [&mut output, &mut one_by_one] {
            output
                .sort_by_key(|(port, frame)| (*port, (frame[0] & 1 == 1).then(|| frame.clone()), frame[12]));
        }
        assert!(output == one_by_one);
        assert_eq!(together.drops(), alone.drops());
        for (port, frame) in &output {
            let len = match be16(frame, 12) {
                0x0800 => ipv4::View::new(&frame[14..]).unwrap().total_len(),
                0x0806 => 28,
                _ => ipv6::View::new(&frame[14..]).unwrap().total_len(),
            };
            assert!(len == frame.len() - 14 && len <= mtus[*port]);
        }
        sent += output.len();
        let pause = std::time::Duration::from_millis(random.u64(..2000));
        assert_eq!(together.wait(pause), alone.wait(pause));
    }
    assert!(sent > 10_000, "only {sent} frames left");
}

#[test]
fn a_full_table_changes_the_fate_of_no_packet() {
    let mut full = with_routes((0..70_000).map(|n| (100 << 24 | n << 8, 24, 0)));
    assert!(fib(&mut full).router.ipv4.direct().is_some());
    meets_the_same_fate(router(), full);
}

/// Every other host has a route of its own to the gateway that it had anyway, but by another next hop.
#[test]
fn dense_host_routes_change_the_fate_of_no_packet() {
    let mut dense = with_routes((0..128).map(|n| (21 << 24 | n << 1, 32, 0)));
    let (router, graph) = (Arc::clone(&fib(&mut dense).router), dense.second_graph());
    let hosts = router.ipv4.dense_hosts(&graph.reader);
    assert!(hosts.read(hosts.locate([21, 0, 0, 1])).is_some());
    drop(graph);
    meets_the_same_fate(super::router(), dense);
}

/// Each has an address, a length and the number of its target.
fn with_routes(more: impl Iterator<Item = (u32, u8, u32)>) -> Rig {
    let mut settings = settings();
    settings.vrfs[0].routes.extend(more.map(|(address, len, target)| Route {
        prefix: IpNet::new_assert(address.to_be_bytes().into(), len),
        metric: 0,
        target,
    }));
    settings.vrfs[0].routes.sort_by_key(|route| route.prefix);
    Rig::new(&settings)
}

/// Batches have from none to all of their packets out of the ordinary, so that `large` takes one pass over some.
fn meets_the_same_fate(mut small: Rig, mut large: Rig) {
    let mut random = Rng::with_seed(2);
    for round in 0..300 {
        let prefix = IpNet::new_assert(ip(FAR[0]), random.choice([7, 12, 16, 23, 24, 30]).unwrap()).trunc();
        let target =
            settings().vrfs.remove(0).targets.swap_remove(random.choice([0, 0, 2, 2, 3, 4, 5]).unwrap());
        let change = match random.bool() {
            true => [RouteChange::Replace { prefix, metric: 0, target }],
            false => [RouteChange::Delete { prefix, metric: None, target: None }],
        };
        let odd_in_256 = if round % 100 == 99 { 256 } else { random.usize(..20) };
        let frame = |_| match random.usize(..256) {
            n if n < odd_in_256 => any_frame(&mut random),
            n => inbound(&datagram(HOST[0], if n < 245 { "21.0.0.1" } else { FAR[0] }, 64, 48)),
        };
        let frames = Vec::from_iter((0..[256, 1, 47, 200][round % 4]).map(frame));
        let [wanted, found] = [&mut small, &mut large].map(|rig| {
            (fib(rig).change(Owner::Api, &change).is_ok(), rig.receive_all(0, &frames), rig.drops())
        });
        assert!(found == wanted, "round {round}");
    }
}
