//! The headers of any frame, for those who watch traffic.

use std::net::IpAddr;

use crate::{
    be16,
    ethernet::{self, ether_type},
    field, icmp, ipv4, ipv6, protocol,
};

/// Where a frame's headers lie. Unlike a view it refuses nothing, since the broken packet is often
/// the one that is looked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Layers<'a> {
    /// As much of the frame as is at hand.
    pub(crate) head: &'a [u8],
    /// The length of the whole frame.
    pub(crate) len: usize,
    pub(crate) tags: &'a [[u8; ethernet::TAG_LEN]],
    /// The one behind the tags.
    pub(crate) ether_type: Option<u16>,
    pub(crate) network: &'a [u8],
    /// Source and destination; for ARP, sender and target.
    pub(crate) addresses: Option<[IpAddr; 2]>,
    /// The last that can be known.
    pub(crate) protocol: Option<u8>,
    /// Empty in a fragment other than the first.
    pub(crate) transport: &'a [u8],
    /// The offset in bytes, if this is a fragment.
    pub(crate) fragment: Option<usize>,
}

impl<'a> Layers<'a> {
    /// Reads `head`, the start of a frame of `len` bytes.
    pub fn new(head: &'a [u8], len: usize) -> Self {
        let mut layers = Self { head, len, ..Self::default() };
        let rest = head.get(12..).unwrap_or_default();
        let words = rest.as_chunks().0;
        let is_tag =
            |word: &&[u8; 4]| matches!(be16(*word, 0), ether_type::VLAN | ether_type::SERVICE_VLAN | 0x9100);
        layers.tags = &words[..words.iter().take_while(is_tag).count()];
        if let Some((kind, network)) = rest[size_of_val(layers.tags)..].split_first_chunk() {
            (layers.ether_type, layers.network) = (Some(u16::from_be_bytes(*kind)), network);
        }
        match layers.ether_type {
            Some(ether_type::IPV4) if layers.network.len() >= ipv4::HEADER_LEN => layers.read_ipv4(),
            Some(ether_type::IPV6) => layers.read_ipv6(),
            Some(ether_type::ARP) if layers.network.len() >= 28 => {
                layers.addresses = Some([14, 24].map(|at| field::<4>(layers.network, at).into()));
            }
            _ => {}
        }
        layers
    }

    /// Whether it is an ICMP error of either family, and so quotes another packet.
    pub fn is_icmp_error(&self) -> bool {
        match (self.protocol, self.transport.first()) {
            (Some(protocol::ICMP), Some(&kind)) => !icmp::v4::is_informational(kind),
            (Some(protocol::ICMPV6), Some(&kind)) => !icmp::v6::is_informational(kind),
            _ => false,
        }
    }

    fn read_ipv4(&mut self) {
        let packet = self.network;
        self.addresses = Some([12, 16].map(|at| field::<4>(packet, at).into()));
        self.protocol = Some(packet[9]);
        let place = be16(packet, 6) & (ipv4::MORE_FRAGMENTS | ipv4::OFFSET_MASK);
        self.fragment = (place != 0).then_some(usize::from(place & ipv4::OFFSET_MASK) * 8);
        let header_len = usize::from(packet[0] & 0xf) * 4;
        if place & ipv4::OFFSET_MASK == 0 && header_len >= ipv4::HEADER_LEN {
            let end = packet.len().min(be16(packet, 2).into());
            self.transport = packet.get(header_len..end).unwrap_or_default();
        }
    }

    fn read_ipv6(&mut self) {
        let Some(packet) = self.ipv6() else { return };
        self.addresses = Some([packet.source().into(), packet.destination().into()]);
        for link in packet.chain() {
            (self.protocol, self.transport) = (Some(link.protocol), link.bytes.unwrap_or_default());
            if let (protocol::FRAGMENT, Some(header)) = (link.protocol, link.bytes) {
                self.fragment = Some(usize::from(be16(header, 2) & !7));
                (self.protocol, self.transport) = (Some(header[0]), &[]);
            }
        }
    }

    fn ipv6(&self) -> Option<ipv6::View<'a>> {
        ipv6::View::of_head(self.network, usize::MAX)
            .ok()
            .filter(|_| self.ether_type == Some(ether_type::IPV6))
    }

    /// Whether the upper layer or an IPv6 extension header is of this kind.
    pub(crate) fn has_protocol(&self, wanted: u8) -> bool {
        self.protocol == Some(wanted)
            || self.ipv6().is_some_and(|packet| packet.chain().any(|link| link.protocol == wanted))
    }

    /// From the outermost inwards.
    pub(crate) fn vlans(&self) -> impl Iterator<Item = u16> {
        self.tags.iter().map(|tag| be16(tag, 2) & 0xfff)
    }

    /// Source and destination.
    pub(crate) fn ports(&self) -> Option<[u16; 2]> {
        let has_ports = matches!(self.protocol?, protocol::TCP | protocol::UDP | protocol::SCTP);
        (has_ports && self.transport.len() >= 4).then(|| [0, 2].map(|at| be16(self.transport, at)))
    }
}

/// IP protocols by the names that filters and summaries use.
pub(crate) const PROTOCOLS: [(&str, u8); 12] = [
    ("icmp", protocol::ICMP),
    ("igmp", protocol::IGMP),
    ("tcp", protocol::TCP),
    ("udp", protocol::UDP),
    ("gre", protocol::GRE),
    ("esp", protocol::ESP),
    ("ah", protocol::AH),
    ("icmp6", protocol::ICMPV6),
    ("ospf", 89),
    ("pim", 103),
    ("vrrp", 112),
    ("sctp", protocol::SCTP),
];
