use std::time::Duration;

use super::*;

#[test]
fn each_failure_has_its_error() {
    let mut rig = router();
    for (to, ttl, reason, codes) in [
        (FAR, 1, "ttl-expired", [(11, 0), (3, 0)]),
        (FAR, 0, "ttl-expired", [(11, 0), (3, 0)]),
        (["99.0.0.1", "2002::1"], 64, "no-route", [(3, 0), (1, 0)]),
        (["61.0.0.1", "2001:dbd::1"], 64, "route-unreachable", [(3, 1), (1, 0)]),
        (["62.0.0.1", "2001:dbe::1"], 64, "route-prohibit", [(3, 13), (1, 1)]),
        (OWN, 64, "local-no-service", [(3, 3), (1, 4)]),
    ] {
        for (family, (kind, code)) in codes.into_iter().enumerate() {
            assert_error(&mut rig, &datagram(HOST[family], to[family], ttl, 61), reason, (kind, code, 0));
        }
    }
    assert_silent_drop(&mut rig, &inbound(&datagram(HOST[0], "60.0.0.1", 1, 60)), "route-blackhole");
}

#[test]
fn too_big_gives_the_mtu_and_as_long_a_quote_as_is_allowed() {
    let mut rig = router();
    let ipv4 = edited(datagram(HOST[0], NARROW[0], 64, 1281), |packet| packet[6] = 0x40);
    for (packet, header, quoted) in
        [(ipv4, (3, 4, 1280), 548), (datagram(HOST[1], NARROW[1], 64, 1281), (2, 0, 1280), 1232)]
    {
        let error = only_icmp(&rig.receive(0, &inbound(&packet)));
        assert_eq!(
            (error.header, &error.body[..], rig.drops()),
            (header, &packet[..quoted], "packet-too-big=1".into())
        );
    }
}

#[test]
fn a_link_local_source_is_told_from_a_link_local_address() {
    let error = only_icmp(&router().receive(0, &inbound(&datagram("fe80::2", FAR[1], 64, 60))));
    assert_eq!((error.from, error.header), (ip("fe80::ff:fe00:1"), (1, 2, 0)));
}

#[test]
fn an_error_follows_the_route_to_the_sender() {
    let mut rig = router();
    let output = rig.receive(0, &inbound(&datagram(NARROW[1], FAR[1], 1, 60)));
    // Port 2 has no IPv6 address, so it borrows one.
    let view = ipv6::View::new(&output[0].1[14..]).unwrap();
    assert_eq!(
        (output[0].0, view.source().into(), view.destination().into()),
        (2, ip(OWN[1]), ip(NARROW[1]))
    );
    rig.drops();
    assert_silent_drop(&mut rig, &inbound(&datagram("99.0.0.1", FAR[0], 1, 60)), "ttl-expired");
}

#[test]
fn no_error_is_sent_about_an_error_or_a_later_fragment() {
    let mut rig = router();
    let icmp4 = |kind| packet(HOST[0], FAR[0], 1, protocol::ICMP, &icmp_message(HOST[0], FAR[0], kind, &[]));
    let behind_options = |kind| {
        let payload =
            [&[protocol::ICMPV6, 0, 1, 4, 0, 0, 0, 0][..], &icmp_message(HOST[1], FAR[1], kind, &[])]
                .concat();
        packet(HOST[1], FAR[1], 1, protocol::DESTINATION_OPTIONS, &payload)
    };
    let later_fragment = edited(datagram(HOST[0], FAR[0], 1, 60), |packet| packet[7] = 1);
    for packet in [3, 4, 5, 11, 12]
        .map(icmp4)
        .into_iter()
        .chain([1, 4, 137].map(behind_options))
        .chain([later_fragment])
    {
        assert_silent_drop(&mut rig, &inbound(&packet), "ttl-expired");
    }
    assert_error(&mut rig, &icmp4(8), "ttl-expired", (11, 0, 0));
    assert_error(&mut rig, &behind_options(128), "ttl-expired", (3, 0, 0));
}

#[test]
fn errors_keep_to_a_burst_and_then_the_rate() {
    for family in [0, 1] {
        let (mut rig, expired) = (router(), vec![inbound(&datagram(HOST[family], FAR[family], 1, 60)); 200]);
        assert_eq!((rig.receive_all(0, &expired).len(), rig.drops()), (50, "ttl-expired=200".into()));
        let too_big = datagram(HOST[family], NARROW[family], 64, 1400);
        let too_big = if family == 0 { edited(too_big, |packet| packet[6] = 0x40) } else { too_big };
        assert_eq!(only_icmp(&rig.receive(0, &inbound(&too_big))).header.2, 1280);
        rig.wait(Duration::from_millis(7));
        assert_eq!(rig.receive_all(0, &expired).len(), 7);
        rig.wait(Duration::from_secs(3600));
        assert_eq!(rig.receive_all(0, &expired).len(), 50);

        let mut silent = settings();
        silent.vrfs[0].icmp_errors_per_second = 0;
        assert_silent_drop(&mut Rig::new(&silent), &expired[0], "ttl-expired");
    }
}
