//! Partial checksums and large segments, on their way to a port that takes neither.

use penstock_packet::set_be16;
use penstock_runtime::{Offload, Segment, SegmentKind};

use super::*;
use crate::BridgeSettings;

const FIN_PSH_ACK_CWR: u8 = 0x99;

/// A finished TCP packet with 12 bytes of options, `ahead` bytes into a stream whose numbers wrap.
fn tcp(family: usize, to: &str, ttl: u8, (id, ahead, flags): (u16, usize, u8), payload: &[u8]) -> Vec<u8> {
    let sequence = 0xffff_f000_u32.wrapping_add(ahead as u32).to_be_bytes();
    let mut segment =
        [&[0, 1, 0, 2][..], &sequence, &[9; 4], &[0x80, flags, 1, 1], &[0; 4], &[1; 12], payload].concat();
    let sum = Sum::pseudo_header(ip(HOST[family]), ip(to), protocol::TCP, segment.len()).bytes(&segment);
    set_be16(&mut segment, 16, sum.finish());
    let packet = packet(HOST[family], to, ttl, protocol::TCP, &segment);
    if family == 1 {
        packet
    } else {
        edited(packet, |packet| packet[4..8].copy_from_slice(&[0, id as u8, 0x40, 0]))
    }
}

/// The frame of `packet` as its sender leaves it to a device, to be cut into payloads of `size`.
fn unfinished(packet: &[u8], size: Option<u16>) -> (Vec<u8>, Offload) {
    let (from, to, protocol, start, tcp_kind): (IpAddr, IpAddr, _, _, _) = match ipv4::View::new(packet) {
        Ok(view) => (view.source().into(), view.destination().into(), view.protocol(), 34, SegmentKind::Tcp4),
        Err(_) => {
            let view = ipv6::View::new(packet).unwrap();
            (view.source().into(), view.destination().into(), view.next_header(), 54, SegmentKind::Tcp6)
        }
    };
    let (kind, offset) = if protocol == protocol::TCP { (tcp_kind, 16) } else { (SegmentKind::Udp, 6) };
    let mut frame = inbound(packet);
    let pseudo_header = Sum::pseudo_header(from, to, protocol, frame.len() - start);
    set_be16(&mut frame, start + offset, !pseudo_header.finish());
    let segment = size.map(|size| Segment { kind, size, has_ecn: false });
    (frame, Offload { checksum_start: start as u16, checksum_offset: offset as u16, segment })
}

fn receive(rig: &mut Rig, packet: &[u8], size: Option<u16>) -> Output {
    let (frame, offload) = unfinished(packet, size);
    rig.receive_offloaded(0, &frame, offload)
}

#[test]
fn a_large_segment_leaves_as_the_frames_that_its_sender_would_have_made() {
    let (mut rig, payload) = (router(), data(60_001));
    for (family, size) in [(0, 1228), (1, 1208), (0, 999)] {
        let large = tcp(family, NARROW[family], 9, (0, 0, FIN_PSH_ACK_CWR), &payload);
        let piece = |(n, data)| {
            let flags = if n == 0 {
                0x90
            } else if n == payload.len() / size {
                0x19
            } else {
                0x10
            };
            outbound(2, &tcp(family, NARROW[family], 8, (n as u16, n * size, flags), data))
        };
        let wanted: Output = payload.chunks(size).enumerate().map(piece).collect();
        assert!(receive(&mut rig, &large, Some(size as u16)) == wanted, "family {family}, size {size}");
    }
    // The payload repeats every 251 bytes.
    let output = receive(&mut rig, &datagram(HOST[1], FAR[1], 9, 48 + 251 * 9), Some(251 * 4));
    assert_eq!(output, [4, 4, 1].map(|n| outbound(1, &datagram(HOST[1], FAR[1], 8, 48 + 251 * n))));
    assert_eq!(rig.drops(), "");
}

#[test]
fn a_partial_checksum_is_completed_wherever_the_packet_goes() {
    let mut rig = router();
    for (family, len) in [(0, 61), (1, 8000)] {
        let (frame, mut offload) = unfinished(&datagram(HOST[family], FAR[family], 9, len), None);
        let wanted = [outbound(1, &datagram(HOST[family], FAR[family], 8, len))];
        assert_eq!(rig.receive_offloaded(0, &frame, offload), wanted);
        offload.checksum_start += 4;
        let tagged = [&frame[..12], &[0x81, 0, 0xa0, 0], &frame[12..]].concat();
        assert_eq!(rig.receive_offloaded(0, &tagged, offload), wanted);

        // Delivered, fragmented and quoted, it is as if it had come finished.
        for (to, ttl) in [(OWN[family], 9), (NARROW[family], 9), (FAR[family], 1)] {
            let packet = datagram(HOST[family], to, ttl, len.max(1400));
            let (mut offloading, mut plain) = (router(), router());
            assert_eq!(receive(&mut offloading, &packet, None), plain.receive(0, &inbound(&packet)));
            assert_eq!(offloading.drops(), plain.drops());
        }
    }
}

#[test]
fn the_mtu_limits_the_pieces() {
    let mut rig = router();
    for (family, size, header) in [(0, 1229, (3, 4, 1280)), (1, 1209, (2, 0, 1280))] {
        let large = tcp(family, NARROW[family], 9, (0, 0, 0x10), &data(9000));
        assert_eq!(only_icmp(&receive(&mut rig, &large, Some(size))).header, header);
        assert_eq!(rig.drops(), "packet-too-big=1");
    }
    let may_fragment = |len, id| edited(datagram(HOST[0], NARROW[0], 9, len), |packet| packet[5] = id);
    let wanted = rig.receive_all(0, &[0, 1].map(|id| inbound(&may_fragment(28 + 251 * 6, id))));
    assert_eq!(
        (receive(&mut rig, &may_fragment(28 + 251 * 12, 0), Some(251 * 6)), 4),
        (wanted.clone(), wanted.len())
    );

    let ageing = BridgeSettings::DEFAULT_AGEING;
    let mut bridge = Rig::new(&Settings {
        ports: vec![port(0, 1500, &[]), port(1, 1500, &[]), port(2, 1499, &[]), port(3, 1500, &[])],
        bridges: vec![BridgeSettings { name: "lan".into(), ports: vec![0, 1, 2, 3], max_macs: 9, ageing }],
        ..Settings::default()
    });
    let output = receive(&mut bridge, &tcp(0, FAR[0], 9, (0, 0, 0x10), &data(2 * 1448)), Some(1448));
    let lengths: Vec<_> = output.iter().map(|(port, frame)| (*port, frame.len())).collect();
    assert_eq!(lengths, [(1, 1514), (1, 1514), (3, 1514), (3, 1514)]);
}

#[test]
fn an_offload_that_does_not_match_the_headers_is_dropped() {
    let mut rig = router();
    let (frame, offload) = unfinished(&datagram(HOST[1], FAR[1], 9, 3000), Some(1000));
    let as_tcp = Some(Segment { kind: SegmentKind::Tcp6, size: 1000, has_ecn: false });
    let padded = [&frame[..], &[0; 100]].concat();
    for wrong in [
        Offload { checksum_start: 34, segment: None, ..offload },
        Offload { checksum_start: 3050, segment: None, ..offload },
        Offload { checksum_start: 62, ..offload },
        Offload { segment: as_tcp, ..offload },
    ] {
        assert_eq!((rig.receive_offloaded(0, &padded, wrong), rig.drops()), (vec![], "bad-offload=1".into()));
    }
}
