use std::net::IpAddr;

use penstock_packet::{
    be16,
    checksum::Sum,
    ethernet::{self, ether_type},
    field, ipv4, ipv6, protocol, set_be16,
};

/// Recomputes the checksums of an Ethernet frame whose addresses, ports or payload were changed: IPv4's, and
/// that of TCP, UDP, ICMP or ICMPv6. There may be two VLAN tags. UDP over IPv4 that has no checksum keeps none.
///
/// It says false, and changes nothing, for any other frame, a fragment, IPv6 with extension headers, or a
/// packet that is not all in `frame`. It reads the whole payload, and makes a damaged one look sound.
pub fn mend_checksums(frame: &mut [u8]) -> bool {
    mend(frame).is_some()
}

fn mend(frame: &mut [u8]) -> Option<()> {
    let (link, packet) = frame.split_at_mut_checked(ethernet::tagged_header_len(frame))?;
    let (ends, kind, header_len, len): ([IpAddr; 2], _, _, _) = match be16(link, link.len() - 2) {
        ether_type::IPV4 => {
            let header = packet.first_chunk::<{ ipv4::HEADER_LEN }>()?;
            let is_whole = be16(header, 6) & (ipv4::MORE_FRAGMENTS | ipv4::OFFSET_MASK) == 0;
            let header_len =
                (is_whole && (0x45..=0x4f).contains(&header[0])).then(|| 4 * (header[0] & 0xf))?;
            (
                [12, 16].map(|at| field::<4>(header, at).into()),
                header[9],
                header_len.into(),
                be16(header, 2).into(),
            )
        }
        ether_type::IPV6 => {
            let header = packet.first_chunk::<{ ipv6::HEADER_LEN }>()?;
            let len = ipv6::HEADER_LEN + usize::from(be16(header, 4));
            ([8, 24].map(|at| field::<16>(header, at).into()), header[6], ipv6::HEADER_LEN, len)
        }
        _ => return None,
    };
    let (header, payload) = packet.get_mut(..len)?.split_at_mut_checked(header_len)?;
    let (is_ipv4, pseudo) = (ends[0].is_ipv4(), Sum::pseudo_header(ends[0], ends[1], kind, payload.len()));
    let (at, start) = match (kind, is_ipv4) {
        (protocol::TCP, _) => (16, pseudo),
        (protocol::UDP, _) => (6, pseudo),
        (protocol::ICMP, true) => (2, Sum::default()),
        (protocol::ICMPV6, false) => (2, pseudo),
        _ => return None,
    };
    let is_absent = payload.get(at..at + 2)? == [0; 2] && kind == protocol::UDP && is_ipv4;
    if !is_absent {
        set_be16(payload, at, 0);
        let sum = start.bytes(payload).finish();
        // To UDP, 0 means that there is none (RFC 768).
        set_be16(payload, at, if sum == 0 && kind == protocol::UDP { 0xffff } else { sum });
    }
    if is_ipv4 {
        ipv4::set_checksum(header);
    }
    Some(())
}
