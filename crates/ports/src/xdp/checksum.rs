//! Finishing the checksums that a sender on this machine left to a device.
//!
//! XDP is not told which those are. Such a field holds the sum of the pseudo-header alone, so one
//! that holds exactly that is completed. If it was right already, completing it changes nothing.
//! Nor is it told how to cut up a large TCP segment, which only generic mode sees, so the MTU decides.

use penstock_packet::{
    be16,
    checksum::Sum,
    ethernet::{self, ether_type},
    field, protocol, set_be16,
};
use penstock_runtime::{Lookahead, Offload, Packet, Pool, Segment, SegmentKind};

const TCP_CHECKSUM: usize = 16;

pub fn complete_all(pool: &Pool, packets: &mut [Packet], mtu: usize) {
    let lookahead = Lookahead::start(packets);
    for position in 0..packets.len() {
        lookahead.reach::<1>(packets, position);
        let packet = &mut packets[position];
        let Some(Unfinished { start, end, field }) = unfinished(packet.head(), packet.len()) else {
            continue;
        };
        if end > mtu
            && let Some(offload) = as_large_segment(packet, start, field, mtu).filter(|_| end == packet.len())
        {
            pool.set_offload(packet, offload);
            continue;
        }
        let (mut sum, mut at) = (Sum::default(), 0);
        // Every header and every buffer but the last has an even length.
        for segment in pool.segments(packet) {
            let within = |place: usize| place.saturating_sub(at).min(segment.len());
            sum = sum.bytes(&segment[within(start)..within(end)]);
            at += segment.len();
        }
        // To UDP a zero means no checksum, and to TCP both forms of zero are the same.
        set_be16(packet.head_mut(), field, if sum.finish() == 0 { 0xffff } else { sum.finish() });
    }
}

/// How to cut up `packet`, if it is TCP and over the `mtu`.
fn as_large_segment(packet: &Packet, start: usize, field: usize, mtu: usize) -> Option<Offload> {
    let (head, ip) = (packet.head(), ethernet::tagged_header_len(packet.head()));
    if field != start + TCP_CHECKSUM || packet.len() <= ip + mtu {
        return None;
    }
    let headers = start - ip + usize::from(head[start + 12] >> 4) * 4;
    // Linux sends no smaller ones, and the work for one frame stays bounded.
    let size = u16::try_from(mtu.checked_sub(headers)?).ok().filter(|&size| size >= 48)?;
    let kind = if be16(head, ip - 2) == ether_type::IPV4 { SegmentKind::Tcp4 } else { SegmentKind::Tcp6 };
    let segment = Some(Segment { kind, size, has_ecn: head[start + 13] & 0x80 != 0 });
    Some(Offload { checksum_start: start as u16, checksum_offset: TCP_CHECKSUM as u16, segment })
}

/// Places in a frame: those of a TCP or UDP header, of the end of its data, and of its checksum.
struct Unfinished {
    start: usize,
    end: usize,
    field: usize,
}

#[inline]
fn unfinished(head: &[u8], len: usize) -> Option<Unfinished> {
    let ip = ethernet::tagged_header_len(head);
    // The shortest of interest is an IPv4 header and a UDP one.
    let header = head.get(ip..ip + 28)?;
    let (addresses, protocol, start, end) = match be16(head, ip - 2) {
        ether_type::IPV4 if be16(header, 6) & 0x3fff == 0 => (
            &header[12..20],
            header[9],
            ip + usize::from(header[0] & 0xf) * 4,
            ip + usize::from(be16(header, 2)),
        ),
        ether_type::IPV6 => {
            let (mut protocol, mut start) = (header[6], ip + 40);
            while matches!(protocol, protocol::HOP_BY_HOP | protocol::DESTINATION_OPTIONS) {
                let [next, units] = field(head.get(start..start + 2)?, 0);
                (protocol, start) = (next, start + (usize::from(units) + 1) * 8);
            }
            (head.get(ip + 8..ip + 40)?, protocol, start, ip + 40 + usize::from(be16(header, 4)))
        }
        _ => return None,
    };
    let field = match protocol {
        protocol::TCP => start + TCP_CHECKSUM,
        protocol::UDP => start + 6,
        _ => return None,
    };
    if start < ip + 20 || end > len || field + 2 > end.min(head.len()) {
        return None;
    }
    let [high, low] = ((end - start) as u16).to_be_bytes();
    let pseudo_header = Sum::default().bytes(addresses).bytes(&[0, protocol, high, low]);
    (be16(head, field) == !pseudo_header.finish()).then_some(Unfinished { start, end, field })
}

#[cfg(test)]
mod tests {
    use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

    use penstock_packet::{ipv4, ipv6};
    use penstock_runtime::PoolPart;

    use super::*;

    fn completed(frame: &[u8]) -> Vec<u8> {
        let pool = Pool::new(&[PoolPart { node: None, buffers: 8 }]).unwrap();
        let mut buffers = pool.buffers(0);
        let mut packets = [buffers.packet_from(&[frame]).unwrap()];
        complete_all(&pool, &mut packets, 9000);
        let frame = pool.contiguous(&packets[0], &mut Vec::new()).to_vec();
        buffers.free_all(packets);
        frame
    }

    #[test]
    fn only_a_field_that_holds_the_pseudo_headers_sum_is_completed() {
        let (four, six) = (Ipv4Addr::new(10, 0, 0, 1), Ipv6Addr::LOCALHOST);
        for (protocol, field, len) in
            [(protocol::TCP, 16, 8931), (protocol::UDP, 6, 8), (protocol::UDP, 6, 33)]
        {
            let tagged_four =
                [&[0x81, 0, 0, 5, 8, 0][..], &ipv4::Header::new(four, four, protocol).to_bytes(len)];
            let options = [protocol, 0, 1, 4, 0, 0, 0, 0];
            let six_with_options =
                [&[0x86, 0xdd][..], &ipv6::Header::new(six, six, 60).to_bytes(len + 8), &options];
            for (address, headers) in
                [(IpAddr::V4(four), tagged_four.concat()), (six.into(), six_with_options.concat())]
            {
                let pseudo_header = Sum::pseudo_header(address, address, protocol, len);
                let mut segment: Vec<u8> = (0..len).map(|n| (n % 251) as u8).collect();
                set_be16(&mut segment, field, 0);
                let right = pseudo_header.bytes(&segment).finish();
                let mut with = |checksum| {
                    set_be16(&mut segment, field, checksum);
                    [&[2; 12][..], &headers, &segment, b"padding"].concat()
                };
                let unfinished = with(!pseudo_header.finish());
                assert_eq!(completed(&unfinished), with(right));
                for other in [right, right ^ 1, 0] {
                    assert_eq!(completed(&with(other)), with(other));
                }
                for cut in 0..12 + headers.len() + 8 {
                    assert_eq!(completed(&unfinished[..cut]), unfinished[..cut]);
                }
            }
        }
    }
}
