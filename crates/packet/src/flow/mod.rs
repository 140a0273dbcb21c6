//! The 5-tuple of a frame, and rules that match it.

mod rule;
#[cfg(test)]
mod tests;

use std::{
    hash::{Hash, Hasher},
    net::IpAddr,
};

pub use rule::{Action, Addresses, FlowRule, Masked};

use crate::{
    be16,
    ethernet::{self, ether_type},
    field, ipv4, ipv6, protocol,
};

/// What the packets of one flow, in one direction, have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flow {
    /// The source address as a number. IPv4's takes the low 32 bits.
    pub source: u128,
    /// The destination address, likewise.
    pub destination: u128,
    /// The source and destination ports of TCP, UDP or SCTP. A fragment has none, not even the
    /// first, so that all those of a datagram are treated alike.
    pub ports: Option<[u16; 2]>,
    /// The protocol behind any extension headers. For a fragment, what its fragment header names.
    pub protocol: u8,
    /// Whether the addresses are IPv6's.
    pub is_ipv6: bool,
}

/// Three words, where a derived one would write seven.
impl Hash for Flow {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let ports = self.ports.map_or(0, |[from, to]| 1 << 32 | u64::from(to) << 16 | u64::from(from));
        state.write_u128(self.source);
        state.write_u128(self.destination);
        state.write_u64(u64::from(self.is_ipv6) << 48 | u64::from(self.protocol) << 40 | ports);
    }
}

impl Flow {
    /// The flow of a frame with up to two VLAN tags, given its first bytes. `None` unless it holds
    /// an IP header. Checksums and total lengths are not looked at.
    #[inline(always)]
    pub fn of_frame(frame: &[u8]) -> Option<Self> {
        match be16(frame.first_chunk::<{ ethernet::HEADER_LEN }>()?, 12) {
            ether_type::IPV4 => Self::of_ipv4(&frame[ethernet::HEADER_LEN..]),
            ether_type::IPV6 => Self::of_ipv6(&frame[ethernet::HEADER_LEN..]),
            _ => Self::of_tagged(frame),
        }
    }

    /// Like [`of_frame`](Self::of_frame), for an IP packet.
    pub fn of_packet(packet: &[u8]) -> Option<Self> {
        Self::of_ipv4(packet).or_else(|| Self::of_ipv6(packet))
    }

    /// One with only addresses, which are of one family.
    pub fn between(source: IpAddr, destination: IpAddr) -> Self {
        let bits = |address| match address {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => address.to_bits(),
        };
        Self {
            source: bits(source),
            destination: bits(destination),
            is_ipv6: source.is_ipv6(),
            ..Self::default()
        }
    }

    fn of_tagged(frame: &[u8]) -> Option<Self> {
        let (header, packet) = frame.split_at_checked(ethernet::tagged_header_len(frame))?;
        match be16(header, header.len() - 2) {
            ether_type::IPV4 => Self::of_ipv4(packet),
            ether_type::IPV6 => Self::of_ipv6(packet),
            _ => None,
        }
    }

    #[inline(always)]
    fn of_ipv4(packet: &[u8]) -> Option<Self> {
        let header = packet.first_chunk::<{ ipv4::HEADER_LEN }>()?;
        let (first, protocol) = (header[0], header[9]);
        if !(0x45..=0x4f).contains(&first) {
            return None;
        }
        let is_whole = be16(header, 6) & (ipv4::MORE_FRAGMENTS | ipv4::OFFSET_MASK) == 0;
        let payload = packet.get(usize::from(first & 0xf) * 4..).filter(|_| is_whole);
        Some(Self {
            source: u32::from_be_bytes(field(header, 12)).into(),
            destination: u32::from_be_bytes(field(header, 16)).into(),
            ports: payload.and_then(|payload| ports(protocol, payload)),
            protocol,
            is_ipv6: false,
        })
    }

    #[inline(always)]
    fn of_ipv6(packet: &[u8]) -> Option<Self> {
        let (header, payload) = packet.split_first_chunk::<{ ipv6::HEADER_LEN }>()?;
        if header[0] >> 4 != 6 {
            return None;
        }
        let (protocol, ports) = match header[6] {
            protocol if has_ports(protocol) => (protocol, ports(protocol, payload)),
            _ => behind_extensions(packet)?,
        };
        Some(Self {
            source: u128::from_be_bytes(field(header, 8)),
            destination: u128::from_be_bytes(field(header, 24)),
            ports,
            protocol,
            is_ipv6: true,
        })
    }
}

/// Whether `protocol`'s header starts with two ports.
#[inline(always)]
pub fn has_ports(protocol: u8) -> bool {
    matches!(protocol, protocol::TCP | protocol::UDP | protocol::SCTP)
}

#[inline(always)]
fn ports(protocol: u8, payload: &[u8]) -> Option<[u16; 2]> {
    let bytes = payload.first_chunk::<4>().filter(|_| has_ports(protocol))?;
    Some([be16(bytes, 0), be16(bytes, 2)])
}

/// The protocol and ports at the end of an IPv6 packet's chain of headers.
fn behind_extensions(packet: &[u8]) -> Option<(u8, Option<[u16; 2]>)> {
    let mut found = None;
    for link in ipv6::View::of_head(packet, usize::MAX).ok()?.chain() {
        if let (protocol::FRAGMENT, Some(header)) = (link.protocol, link.bytes) {
            // With no offset and no more to come, the datagram is whole (RFC 6946).
            if be16(header, 2) & !0b110 != 0 {
                return Some((header[0], None));
            }
        }
        found = Some((link.protocol, link.bytes.and_then(|bytes| ports(link.protocol, bytes))));
    }
    found
}
