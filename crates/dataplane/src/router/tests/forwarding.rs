use super::*;

#[test]
fn the_longest_prefix_chooses_the_next_hop() {
    let mut rig = router();
    let ipv4 = [(FAR[0], 1), ("20.9.1.1", 2), ("21.0.0.1", 1), ("10.0.1.2", 1), ("169.1.0.1", 1)];
    let ipv6 = [(FAR[1], 1), (NARROW[1], 2), ("fd00:1::2", 1), ("64:ff9b::1", 1)];
    for (to, out) in ipv4.into_iter().chain(ipv6) {
        let from = HOST[usize::from(ip(to).is_ipv6())];
        assert_eq!(
            rig.receive(0, &inbound(&datagram(from, to, 2, 80))),
            [outbound(out, &datagram(from, to, 1, 80))]
        );
    }
}

#[test]
fn a_packet_goes_back_out_of_its_own_port_with_no_redirect() {
    let output = router().receive(0, &inbound(&datagram("10.0.0.3", HOST[0], 64, 80)));
    assert_eq!(output, [outbound(0, &datagram("10.0.0.3", HOST[0], 63, 80))]);
}

#[test]
fn the_updated_checksum_equals_a_fresh_one_for_every_value() {
    let mut rig = router();
    let with_id = |ttl, id: [u8; 2]| {
        edited(datagram(HOST[0], FAR[0], ttl, 46), |packet| packet[4..6].copy_from_slice(&id))
    };
    for high in 0..=255 {
        let frames: Vec<_> = (0..=255).map(|low| inbound(&with_id(64, [high, low]))).collect();
        assert!(
            rig.receive_all(0, &frames)
                == (0..=255).map(|low| outbound(1, &with_id(63, [high, low]))).collect::<Vec<_>>()
        );
    }
}

#[test]
fn padding_and_priority_tags_come_off_and_jumbo_frames_stay_whole() {
    let mut rig = router();
    for (family, len, padding) in
        [(0, 28, 18), (1, 48, 4), (0, 2034, 1), (0, 2035, 0), (1, 9000, 0), (0, 100, 5000)]
    {
        let mut frame =
            [inbound(&datagram(HOST[family], FAR[family], 64, len)), vec![0xee; padding]].concat();
        let wanted = [outbound(1, &datagram(HOST[family], FAR[family], 63, len))];
        assert_eq!(rig.receive(0, &frame), wanted);
        frame.splice(12..12, [0x81, 0, 0xa0, 0]);
        assert_eq!(rig.receive(0, &frame), wanted);
    }
}

#[test]
fn a_malformed_packet_is_a_named_drop() {
    let mut rig = router();
    let (good4, good6) = (datagram(HOST[0], FAR[0], 64, 46), datagram(HOST[1], FAR[1], 64, 60));
    let set = |frame: &[u8], at: usize, value: u8| [&frame[..at], &[value], &frame[at + 1..]].concat();
    for (frame, reason) in [
        (inbound(&set(&good4, 8, 63)), "ip-bad-checksum"),
        (inbound(&edited(good4.clone(), |packet| packet[0] = 0x55)), "ip-bad-version"),
        (inbound(&edited(good4.clone(), |packet| packet[0] = 0x44)), "ip-bad-length"),
        (inbound(&edited(good4.clone(), |packet| packet[3] = 19)), "ip-bad-length"),
        (inbound(&good4[..45]), "ip-truncated"),
        (inbound(&good4[..1]), "ip-truncated"),
        (inbound(&good6[..59]), "ip-truncated"),
        (set(&inbound(&good6), 14, 0x40), "ip-bad-version"),
        (inbound(&packet(HOST[1], FAR[1], 64, protocol::HOP_BY_HOP, &[])), "ip-bad-length"),
        (set(&inbound(&good4), 13, 7), "not-ip"),
        (set(&inbound(&good4), 13, 6), "neighbor-malformed"),
        (framed(port_mac(1), station(0, 2), &good4), "wrong-mac"),
        (framed(Mac::BROADCAST, station(0, 2), &good4), "not-unicast"),
        (framed(Mac([0x33, 0x33, 0, 0, 0, 1]), station(0, 2), &good6), "not-unicast"),
    ] {
        // What a sound packet left in the buffer must not make up for missing bytes.
        rig.receive(0, &inbound(&good4));
        assert_silent_drop(&mut rig, &frame, reason);
    }
}

#[test]
fn special_addresses_are_not_forwarded_even_with_a_route() {
    let mut rig = router();
    let sources = [
        "0.0.0.0",
        "0.1.1.1",
        "127.0.0.1",
        "224.0.0.1",
        "240.0.0.1",
        "255.255.255.255",
        "10.0.1.1",
        "10.0.0.255",
    ];
    for from in sources.into_iter().chain(["::", "::1", "ff02::1", "::ffff:1.2.3.4", "fd00::1", "fd00::"]) {
        let to = FAR[usize::from(ip(from).is_ipv6())];
        assert_silent_drop(&mut rig, &inbound(&datagram(from, to, 64, 60)), "martian-source");
    }
    for (destinations, reason) in [
        (&["0.0.0.0", "127.9.9.9", "240.0.0.1", "::", "::1", "::ffff:1.2.3.4"][..], "martian-destination"),
        (&["224.0.0.5", "255.255.255.255", "10.0.1.255", "10.0.1.0", "ff0e::1"], "not-unicast"),
        (&["169.254.1.1", "fe80::9"], "link-local"),
    ] {
        for to in destinations {
            let from = HOST[usize::from(ip(to).is_ipv6())];
            assert_silent_drop(&mut rig, &inbound(&datagram(from, to, 64, 60)), reason);
        }
    }
    assert_silent_drop(&mut rig, &inbound(&datagram("169.254.1.1", FAR[0], 64, 60)), "link-local");
}

#[test]
fn flows_are_split_by_weight_over_usable_hops_and_each_keeps_to_one() {
    let mut rig = router();
    for (from, to) in [(HOST[0], "40.0.0.1"), (HOST[1], "2001:dba::1")] {
        let mut way = |port: u16, tail: u8| {
            let payload = [&port.to_be_bytes()[..], &[0, 80, tail]].concat();
            rig.receive(0, &inbound(&packet(from, to, 64, protocol::TCP, &payload)))[0].0
        };
        let ways: Vec<_> = (0..2000).map(|port| [way(port, 0), way(port, 1)]).collect();
        assert!(ways.iter().all(|[first, second]| first == second));
        let light = ways.iter().filter(|ways| ways[0] == 1).count();
        assert!(
            (420..580).contains(&light),
            "{light} of 2000 flows took the hop with a quarter of the weight"
        );
    }
    let fragment = |field: u16, byte| {
        let whole = packet(HOST[0], "40.0.0.1", 64, protocol::UDP, &[byte; 8]);
        inbound(&edited(whole, |packet| penstock_packet::set_be16(packet, 6, field)))
    };
    let frames: Vec<_> =
        (0..50).flat_map(|byte| [fragment(ipv4::MORE_FRAGMENTS, byte), fragment(1, byte)]).collect();
    let output = rig.receive_all(0, &frames);
    assert!(output.len() == 100 && output[0].0 == output[99].0);
}

#[test]
fn fragments_fit_the_mtu_keep_their_place_and_carry_only_copied_options() {
    let (alert, other) = ([148, 4, 0, 0], [30, 4, 9, 9]);
    let big =
        with_options(packet(HOST[0], NARROW[0], 64, protocol::UDP, &data(3000)), &[other, alert].concat());
    // It is a fragment itself, from the middle of its datagram.
    let big = edited(big, |packet| penstock_packet::set_be16(packet, 6, ipv4::MORE_FRAGMENTS | 10));
    let small = |ttl| datagram(HOST[0], NARROW[0], ttl, 1280);
    let piece = |options: &[u8], range: std::ops::Range<usize>| {
        let field = ipv4::MORE_FRAGMENTS | (10 + range.start / 8) as u16;
        let whole = with_options(packet(HOST[0], NARROW[0], 63, protocol::UDP, &data(3000)[range]), options);
        edited(whole, |packet| penstock_packet::set_be16(packet, 6, field))
    };
    let wanted = [
        small(63),
        piece(&[other, alert].concat(), 0..1248),
        piece(&alert, 1248..2504),
        piece(&alert, 2504..3000),
        small(63),
    ];
    let output = router().receive_all(0, &[small(64), big, small(64)].map(|packet| inbound(&packet)));
    assert_eq!(output, wanted.map(|packet| outbound(2, &packet)));
}

#[test]
fn a_fragment_that_ends_past_the_largest_datagram_is_not_split() {
    let last =
        edited(datagram(HOST[0], NARROW[0], 64, 1400), |packet| penstock_packet::set_be16(packet, 6, 0x1fff));
    assert_silent_drop(&mut router(), &inbound(&last), "ip-bad-fragment");
}
