//! A router between the ports `a` and `b`, and IPv4 frames to pass through it.

use std::net::Ipv4Addr;

use crate::wire::Wire;

/// Each link is 10.0.LINK.0/24. The router is station 1 on it, and its neighbours are the next ones.
pub const NEIGHBORS: std::ops::Range<u8> = 2..18;

pub fn address(link: u8, station: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 0, link, station)
}

/// It ends within `[routing]`.
pub fn router(wires: [&Wire; 2]) -> String {
    let (mut ports, mut neighbors) = (String::new(), Vec::new());
    for (link, wire) in (0..).zip(wires) {
        ports += &crate::common::port(wire.port().0, &wire.device);
        ports += &format!("mac = '2:0:0:0:{link}:1'\naddresses = ['{}/24']\n", address(link, 1));
        neighbors.extend(NEIGHBORS.map(|n| format!("{} lladdr 2:0:0:0:{link}:{n:x}", address(link, n))));
    }
    format!("{ports}[routing]\nneighbors = {neighbors:?}\n")
}

/// A datagram as it passes between two stations of `link`.
pub fn datagram(link: u8, [from, to]: [u8; 2], addresses: [Ipv4Addr; 2], ttl: u8) -> Vec<u8> {
    let addresses = addresses.map(|address| address.octets());
    let mut header = [&[0x45, 0, 0, 46, 0, 0, 0, 0, ttl, 17, 0, 0], addresses.as_flattened()].concat();
    let sum: u32 = header.chunks(2).map(|word| u32::from(word[0]) << 8 | u32::from(word[1])).sum();
    header[10..12].copy_from_slice(&((0xffff - sum % 0xffff) as u16 % 0xffff).to_be_bytes());
    let ethernet = [2, 0, 0, 0, link, to, 2, 0, 0, 0, link, from, 8, 0];
    [&ethernet[..], &header, &[4, 0, 4, 0, 0, 26, 0, 0], &[7; 18]].concat()
}
