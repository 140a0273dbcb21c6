//! Splitting packets that are over an MTU.

use penstock_packet::{ipv4, ipv6, protocol, set_be16};

use super::options;

/// Fragments of at most `mtu` bytes (RFC 791 §3.2). A fragment may be split again. `None` if the
/// offsets would pass the largest datagram.
pub fn split_ipv4(packet: ipv4::View, mtu: usize) -> Option<Vec<Vec<u8>>> {
    if packet.fragment_offset() + packet.total_len() > usize::from(u16::MAX) {
        return None;
    }
    let later_header =
        options::header_with(packet.header(), packet.header(), |kind| kind & ipv4::option::COPIED != 0);
    let (mut fragments, mut header, mut rest) = (Vec::new(), packet.header(), packet.payload());
    let mut field = packet.flags_and_offset();
    loop {
        let room = mtu.max(ipv4::MIN_MTU) - header.len();
        let (data, after) = rest.split_at(if rest.len() <= room { rest.len() } else { room / 8 * 8 });
        let mut fragment = [header, data].concat();
        set_be16(&mut fragment, 2, (header.len() + data.len()) as u16);
        set_be16(&mut fragment, 6, if after.is_empty() { field } else { field | ipv4::MORE_FRAGMENTS });
        ipv4::set_checksum(&mut fragment[..header.len()]);
        fragments.push(fragment);
        if after.is_empty() {
            return Some(fragments);
        }
        (header, rest, field) = (&later_header, after, field + (data.len() / 8) as u16);
    }
}

/// Fragments of a packet of our own, which has no extension headers (RFC 8200 §4.5).
pub fn split_ipv6(packet: ipv6::View, mtu: usize, id: u32) -> Vec<Vec<u8>> {
    let room = (mtu.max(ipv6::MIN_MTU) - ipv6::HEADER_LEN - 8) / 8 * 8;
    let fragment = |(n, data): (usize, &[u8])| {
        let has_more = (n + 1) * room < packet.payload().len();
        let field = (n * room) as u16 | u16::from(has_more);
        let header = &packet.bytes()[..ipv6::HEADER_LEN];
        let mut fragment =
            [header, &[packet.next_header(), 0], &field.to_be_bytes(), &id.to_be_bytes(), data].concat();
        set_be16(&mut fragment, 4, (8 + data.len()) as u16);
        fragment[6] = protocol::FRAGMENT;
        fragment
    };
    packet.payload().chunks(room).enumerate().map(fragment).collect()
}
