use std::net::Ipv6Addr;

use super::*;

const PORTS: [u8; 8] = [0, 7, 0, 53, 0, 8, 0, 0];

fn frame(types: &[u16], packet: &[u8]) -> Vec<u8> {
    let types: Vec<u8> = types.iter().flat_map(|word| word.to_be_bytes()).collect();
    [&[2; 12], &types[..], packet].concat()
}

fn ipv4(flags_and_offset: u16, protocol: u8) -> Vec<u8> {
    let plain = ipv4::Header::new([10, 0, 0, 1].into(), [10, 0, 0, 2].into(), protocol);
    [&ipv4::Header { flags_and_offset, ..plain }.to_bytes(8)[..], &PORTS].concat()
}

fn ipv6(first: u8, extensions: &[u8]) -> Vec<u8> {
    let header = ipv6::Header::new(Ipv6Addr::from(1 << 120), Ipv6Addr::from(2), first);
    frame(&[ether_type::IPV6], &[&header.to_bytes(extensions.len() + 8), extensions, &PORTS].concat())
}

fn upper(frame: &[u8]) -> (u8, Option<[u16; 2]>) {
    let flow = Flow::of_frame(frame).unwrap();
    (flow.protocol, flow.ports)
}

#[test]
fn tags_and_options_do_not_change_a_flow() {
    let flow = Flow {
        source: 0x0a00_0001,
        destination: 0x0a00_0002,
        ports: Some([7, 53]),
        protocol: 17,
        is_ipv6: false,
    };
    let mut packet = ipv4(ipv4::DONT_FRAGMENT, 17);
    for types in [&[0x0800][..], &[0x8100, 5, 0x0800], &[0x88a8, 5, 0x8100, 6, 0x0800]] {
        assert_eq!(Flow::of_frame(&frame(types, &packet)), Some(flow));
    }
    packet[0] = 0x46;
    packet.splice(20..20, [1; 4]);
    assert_eq!(Flow::of_frame(&frame(&[0x0800], &packet)), Some(flow));
    assert_eq!(Flow::of_frame(&frame(&[0x0806], &packet)), None);
}

#[test]
fn ports_are_found_behind_extension_headers() {
    let flow = Flow { source: 1 << 120, destination: 2, ports: Some([7, 53]), protocol: 6, is_ipv6: true };
    assert_eq!(Flow::of_frame(&ipv6(6, &[])), Some(flow));
    assert_eq!(Flow::of_frame(&ipv6(0, &[44, 0, 0, 0, 0, 0, 0, 0, 6, 0, 0, 0, 0, 0, 0, 9])), Some(flow));
}

#[test]
fn fragments_and_other_protocols_have_no_ports() {
    assert_eq!(upper(&frame(&[0x0800], &ipv4(0, 1))), (1, None));
    assert_eq!(upper(&frame(&[0x0800], &ipv4(ipv4::MORE_FRAGMENTS, 17))), (17, None));
    assert_eq!(upper(&frame(&[0x0800], &ipv4(3, 17))), (17, None));
    assert_eq!(upper(&ipv6(44, &[17, 0, 0, 1, 0, 0, 0, 9])), (17, None));
    assert_eq!(upper(&ipv6(44, &[17, 0, 0, 8, 0, 0, 0, 9])), (17, None));
}

#[test]
fn a_frame_that_is_cut_short_loses_its_ports_and_then_its_flow() {
    let tagged = frame(&[0x8100, 5, 0x0800], &ipv4(0, 17));
    for (frame, ip_ends, ports_end) in [(tagged, 38, 42), (ipv6(60, &[17, 0, 0, 0, 0, 0, 0, 0]), 54, 66)] {
        for len in 0..=frame.len() {
            let has_ports = Flow::of_frame(&frame[..len]).map(|flow| flow.ports.is_some());
            assert_eq!(has_ports, (len >= ip_ends).then_some(len >= ports_end), "{len} bytes");
        }
    }
}

#[test]
fn a_rule_with_a_port_or_a_family_matches_only_what_has_one() {
    let any = FlowRule {
        addresses: Addresses::Any,
        protocol: Some(17),
        ports: Default::default(),
        by_signature: false,
        action: Action::Drop,
    };
    let fragment = Flow { protocol: 17, ..Flow::default() };
    let to_port_0 = FlowRule { ports: [Masked::default(), Masked::new(0, !0)], ..any };
    assert!(any.matches(&fragment) && !to_port_0.matches(&fragment));
    assert!(to_port_0.matches(&Flow { ports: Some([9, 0]), ..fragment }));
    assert!(FlowRule { addresses: Addresses::V4(Default::default()), ..any }.matches(&fragment));
    assert!(!FlowRule { addresses: Addresses::V6(Default::default()), ..any }.matches(&fragment));
}
