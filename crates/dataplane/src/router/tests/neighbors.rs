use NeighborState::*;

use super::*;

const SECOND: Duration = Duration::from_secs(1);
/// A host on port 1's link that the configuration does not name, and port 1's addresses.
pub const NEW: [&str; 2] = ["10.0.1.77", "fd00:1::77"];
const NEAR: [&str; 2] = ["10.0.1.1", "fd00:1::1"];
pub const NEW_MAC: Mac = Mac([6, 0, 0, 0, 1, 77]);

fn octets(address: &str) -> Vec<u8> {
    match ip(address) {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

fn arp(to: Mac, operation: u8, sender: (Mac, &str), target: (Mac, &str)) -> Vec<u8> {
    let header = [8, 6, 0, 1, 8, 0, 6, 4, 0, operation];
    [&to.0[..], &sender.0.0, &header, &sender.0.0, &octets(sender.1), &target.0.0, &octets(target.1)].concat()
}

fn discovery(to: (Mac, &str), from: (Mac, &str), kind: u8, flags: u8, target: &str) -> Vec<u8> {
    let option =
        if ip(from.1).is_unspecified() { vec![] } else { [&[kind - 134, 1][..], &from.0.0].concat() };
    let body = [octets(target), option].concat();
    let sum = Sum::pseudo_header(ip(from.1), ip(to.1), protocol::ICMPV6, 8 + body.len());
    let header = icmp::Header { kind, code: 0, word: u32::from(flags) << 24 }.to_bytes(sum, &body);
    framed(to.0, from.0, &packet(from.1, to.1, 255, protocol::ICMPV6, &[&header[..], &body].concat()))
}

/// A request by `asker` for the MAC of `address`, to the whole link or to the one it had `last`.
pub fn question(asker: (Mac, &str), address: &str, last: Option<Mac>) -> Vec<u8> {
    match (&octets(address)[..], last) {
        (&[_, _, _, _], _) => arp(last.unwrap_or(Mac::BROADCAST), 1, asker, (Mac([0; 6]), address)),
        (_, Some(last)) => discovery((last, address), asker, 135, 0, address),
        (&[.., a, b, c], _) => {
            let group = format!("ff02::1:ff{a:02x}:{b:02x}{c:02x}");
            discovery((Mac([0x33, 0x33, 0xff, a, b, c]), &group), asker, 135, 0, address)
        }
        _ => unreachable!(),
    }
}

/// That of a router, in IPv6.
pub fn answer(owner: (Mac, &str), asker: (Mac, &str)) -> Vec<u8> {
    if ip(owner.1).is_ipv4() {
        arp(asker.0, 2, owner, asker)
    } else {
        discovery(asker, owner, 136, 0xe0, owner.1)
    }
}

fn state(rig: &mut Rig, address: &str) -> Option<NeighborState> {
    fib(rig).neighbors().iter().find(|entry| entry.address == ip(address)).map(|entry| entry.state)
}

/// A packet for the new host as it comes in, and as it leaves for `mac`.
fn passage(family: usize, len: usize, mac: Mac) -> (Vec<u8>, (usize, Vec<u8>)) {
    let with_ttl = |ttl| datagram(HOST[family], NEW[family], ttl, len);
    (inbound(&with_ttl(64)), (1, framed(mac, port_mac(1), &with_ttl(63))))
}

#[test]
fn packets_wait_in_order_for_an_answer_and_a_stale_neighbour_is_checked_when_used() {
    for family in 0..2 {
        let (mut rig, us, host) = (router(), (port_mac(1), NEAR[family]), (NEW_MAC, NEW[family]));
        let (sent, wanted): (Vec<_>, Vec<_>) = (60..65).map(|len| passage(family, len, NEW_MAC)).unzip();
        assert_eq!(rig.receive_all(0, &sent), [(1, question(us, host.1, None))]);
        assert_eq!((rig.held(), state(&mut rig, host.1)), (5, Some(Incomplete)));
        assert_eq!(rig.receive(1, &answer(host, us)), wanted);
        assert_eq!(rig.receive_all(0, &sent), wanted);

        assert_eq!((rig.wait(31 * SECOND), state(&mut rig, host.1)), (vec![], Some(Stale)));
        assert_eq!(rig.receive(0, &sent[0]), [(1, question(us, host.1, Some(NEW_MAC))), wanted[0].clone()]);
        assert_eq!(rig.receive_all(0, &sent), wanted);
        let moved = station(1, 78);
        assert_eq!(rig.receive(1, &answer((moved, host.1), us)), []);
        assert_eq!(rig.receive(0, &sent[0]), [passage(family, 60, moved).1]);
        assert_eq!(rig.wait(400 * SECOND), []);
        assert_eq!((rig.wait(SECOND), state(&mut rig, host.1), rig.drops()), (vec![], None, "".into()));
    }
}

#[test]
fn held_packets_go_first_though_another_worker_heard_the_answer() {
    let (mut rig, (sent, wanted)): (_, (Vec<_>, Vec<_>)) =
        (router(), (60..64).map(|len| passage(0, len, NEW_MAC)).unzip());
    let mut other = rig.second_graph();
    rig.receive_all(0, &sent[..2]);
    rig.swap_graph(&mut other);
    assert_eq!(rig.receive(1, &answer((NEW_MAC, NEW[0]), (port_mac(1), NEAR[0]))), []);
    assert_eq!(rig.receive(0, &sent[0]), wanted[..1]);
    rig.swap_graph(&mut other);
    assert_eq!(rig.receive_all(0, &sent[2..]), wanted);
}

#[test]
fn a_silent_neighbour_is_asked_three_times_and_then_the_sender_is_told() {
    for (family, to, asked, code) in
        [(0, NEW[0], NEW[0], 1), (1, NEW[1], NEW[1], 3), (1, "2001:dbb::1", "10.0.1.9", 3)]
    {
        let (mut rig, packet) = (router(), datagram(HOST[family], to, 64, 61));
        let question = [(1, question((port_mac(1), NEAR[usize::from(ip(asked).is_ipv6())]), asked, None))];
        assert_eq!(rig.receive(0, &inbound(&packet)), question);
        assert_eq!([rig.wait(SECOND), rig.wait(SECOND)], [question.clone(), question.clone()]);
        let header = ([3, 1][family], code, 0);
        let error = only_icmp(&[rig.wait(SECOND), rig.wait(SECOND / 10)].concat());
        assert_eq!(
            (error.header, error.body, rig.drops()),
            (header, datagram(HOST[family], to, 63, 61), "no-neighbor=1".into())
        );
        assert_error(&mut rig, &packet, "no-neighbor", header);
        assert_eq!((rig.wait(3 * SECOND), rig.receive(0, &inbound(&packet))), (vec![], question.into()));
    }
}

#[test]
fn it_answers_for_its_own_addresses_on_that_link_alone() {
    let mut rig = router();
    for family in 0..2 {
        let (us, host) = ((port_mac(1), NEAR[family]), (NEW_MAC, NEW[family]));
        for address in [OWN[family], ["10.0.1.50", "fd00:9::1"][family]] {
            assert_eq!(
                (rig.receive(1, &question(host, address, None)), rig.drops()),
                (vec![], "neighbor-not-ours=1".into())
            );
        }
        assert_eq!((rig.receive(1, &answer(host, us)), state(&mut rig, host.1)), (vec![], None));
        assert_eq!(rig.receive(1, &question(host, us.1, None)), [(1, answer(us, host))]);
        assert_eq!((state(&mut rig, host.1), rig.drops()), (Some(Stale), "neighbor-not-ours=1".into()));
        // What the configuration says stands.
        rig.receive(0, &answer((NEW_MAC, HOST[family]), (port_mac(0), OWN[family])));
        only_icmp(&rig.receive(0, &inbound(&ping(HOST[family], OWN[family], b""))));
    }
    let (us, prober) = ((port_mac(1), NEAR[0]), (NEW_MAC, "0.0.0.0"));
    assert_eq!(rig.receive(1, &question(prober, us.1, None)), [(1, answer(us, prober))]);
    let defence = discovery((Mac([0x33, 0x33, 0, 0, 0, 1]), "ff02::1"), (us.0, NEAR[1]), 136, 0xa0, NEAR[1]);
    assert_eq!(rig.receive(1, &question((NEW_MAC, "::"), NEAR[1], None)), [(1, defence)]);
}

#[test]
fn unsound_discovery_is_refused() {
    let (mut rig, sound) = (router(), question((NEW_MAC, "fd00::77"), OWN[1], None));
    // A forwarded one, a bad checksum, and an option of no length with the checksum made up for.
    for edits in [&[(21, 254)][..], &[(57, sound[57] ^ 1)], &[(79, 0), (61, 1)]] {
        let mut frame = sound.clone();
        edits.iter().for_each(|&(at, byte)| frame[at] = byte);
        assert_silent_drop(&mut rig, &frame, "neighbor-malformed");
    }
    assert_silent_drop(&mut rig, &question((NEW_MAC, NEAR[0]), OWN[0], None), "martian-source");
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let mut frame =
            random.choice([&sound, &question((NEW_MAC, "10.0.0.7"), OWN[0], None)]).unwrap().clone();
        let at = random.usize(12..frame.len());
        frame[at] = random.u8(..);
        frame.truncate(random.usize(14..200));
        assert!(rig.receive(0, &frame).len() <= 1);
    }
}

#[test]
fn floods_and_scans_stay_within_bounds_and_gateways_are_still_found() {
    let mut limited = settings();
    limited.vrfs[0].max_neighbors = 3000;
    let (mut rig, us) = (Rig::new(&limited), (port_mac(1), NEAR[1]));
    for n in 0..4000 {
        assert_eq!(rig.receive(1, &question((NEW_MAC, &format!("fd00:1::1:{n:x}")), us.1, None)).len(), 1);
    }
    let scan = |n: u32| inbound(&datagram(HOST[1], &format!("fd00:1::2:{n:x}"), 64, 60));
    assert_eq!((0..4000).flat_map(|n| rig.receive(0, &scan(n))).count(), 1024);
    assert_eq!(
        (fib(&mut rig).neighbors().len(), rig.drops()),
        (6 + 1500 + 1024, "neighbor-table-full=2976".into())
    );

    assert_eq!(rig.receive(0, &inbound(&datagram(HOST[0], "10.0.2.7", 64, 60))).len(), 1, "another link");

    let big = inbound(&datagram(HOST[0], "50.0.0.1", 64, 8000));
    assert_eq!((0..100).flat_map(|_| rig.receive(0, &big)).count(), 1);
    assert_eq!(rig.drops(), "neighbor-queue-full=68");
    assert_eq!(rig.receive(1, &answer((NEW_MAC, "10.0.1.9"), (us.0, NEAR[0]))).len(), 32);
    (0..400).for_each(|_| drop(rig.wait(SECOND)));
    assert_eq!((rig.held(), fib(&mut rig).neighbors().len()), (0, 6));
}

#[test]
fn what_was_learned_outlasts_a_change_but_not_its_link() {
    let (mut rig, (sent, wanted)) = (router(), passage(0, 60, NEW_MAC));
    rig.receive(0, &sent);
    rig.receive(1, &answer((NEW_MAC, NEW[0]), (port_mac(1), NEAR[0])));
    rig.receive(0, &passage(1, 60, NEW_MAC).0);
    assert_eq!((rig.apply(&settings()), rig.held(), rig.drops()), (vec![], 0, "no-neighbor=1".into()));
    assert_eq!(rig.receive(0, &sent), [wanted]);
    rig.down = vec![1];
    (0..2).for_each(|_| drop(rig.wait(SECOND)));
    assert_eq!((state(&mut rig, NEW[0]), state(&mut rig, "10.0.1.2")), (None, Some(Permanent)));
}

#[test]
fn a_new_mac_address_is_announced_once() {
    let (mut rig, mut changed) = (router(), settings());
    changed.ports[1].mac = NEW_MAC;
    rig.apply(&changed);
    let to_all =
        |own| (1, discovery((Mac([0x33, 0x33, 0, 0, 0, 1]), "ff02::1"), (NEW_MAC, own), 136, 0xa0, own));
    let by_arp = (1, question((NEW_MAC, NEAR[0]), NEAR[0], None));
    assert_eq!(rig.wait(SECOND), [by_arp, to_all(NEAR[1]), to_all("fe80::400:ff:fe00:14d")]);
    rig.apply(&changed);
    assert_eq!(rig.wait(SECOND), []);
}
