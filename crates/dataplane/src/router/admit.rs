//! The input checks in full, for packets that the quick ones could not clear.

use std::net::IpAddr;

use penstock_packet::{
    be16,
    ethernet::{self, HEADER_LEN, TAG_LEN, ether_type},
    ipv4, ipv6, protocol,
};
use penstock_runtime::{Buffers, DropReason, Packet};

use super::{Router, interface::is_link_local, reasons::*};
use crate::{
    PortIndex,
    marks::UNUSUAL,
    stage::{Edge, Scope},
};

/// Who takes a packet next.
pub enum Next {
    /// ARP too, as the packets that wait for its answers are there.
    Ipv4,
    Ipv6,
    Punt(PortIndex),
}

struct Summary {
    source: IpAddr,
    destination: IpAddr,
    len: usize,
    has_options: bool,
}

impl Router {
    /// The edge, among those for IPv4 and IPv6, of a packet that has been changed since it was checked.
    pub fn admit_again(&self, packet: &mut Packet, [ipv4, ipv6]: [Edge; 2], scope: &mut Scope) -> Edge {
        packet.marks &= !UNUSUAL;
        admit(self, packet, &mut scope.context.buffers)
            .map_or_else(|reason| scope.drop(reason), |next| next.edge(ipv4, ipv6))
    }
}

impl Next {
    pub fn edge(self, ipv4: Edge, ipv6: Edge) -> Edge {
        match self {
            Self::Ipv4 => ipv4,
            Self::Ipv6 => ipv6,
            Self::Punt(port) => Edge::port(port),
        }
    }
}

/// Checks `packet`, and takes off its padding and priority tag.
pub fn admit(router: &Router, packet: &mut Packet, buffers: &mut Buffers) -> Result<Next, DropReason> {
    let interface = &router.interfaces[usize::from(packet.port)];
    let mac = ethernet::Header::read(packet.head()).ok_or(TRUNCATED)?.destination;
    if mac != interface.mac && !mac.is_group() {
        return Err(WRONG_MAC);
    }
    remove_priority_tag(packet, buffers)?;
    // A copy, as a zero-copy peer could change the buffer between a check and a use.
    let window = std::hint::black_box(*packet.window());
    let (head, len) = (&window[HEADER_LEN..packet.len().min(window.len())], packet.len() - HEADER_LEN);
    let punt = router.punt_of(packet.port.into());
    let unless_punted = |reason| punt.map(Next::Punt).ok_or(reason);
    let Summary { source, destination, len, has_options } = match be16(&window, 12) {
        ether_type::IPV4 => check_ipv4(head, len)?,
        ether_type::IPV6 => check_ipv6(head, len)?,
        ether_type::ARP => {
            packet.marks |= UNUSUAL;
            return Ok(Next::Ipv4);
        }
        // The frames of a VLAN that is not configured are not this link's.
        ether_type::VLAN | ether_type::SERVICE_VLAN => return Err(NOT_IP),
        _ => return unless_punted(NOT_IP),
    };

    let is_our_group = destination.is_multicast() && interface.groups().any(|group| destination == group);
    // That is how a station that has no address yet asks whether one is taken (RFC 4862 §5.4.2).
    let is_nameless = is_our_group && source.is_unspecified();
    let is_to_many = mac.is_group() || destination.is_multicast() || destination == IpAddr::from([255; 4]);
    // RFC 1812 §5.3.4: what came by link-layer broadcast is not forwarded, nor answered with errors.
    if is_to_many && !is_our_group {
        // The host would take one for its own address, which no IPsec policy has seen.
        let is_unchecked = router.has_policies && router.own_addresses.contains(&destination);
        return if is_unchecked { Err(NOT_UNICAST) } else { unless_punted(NOT_UNICAST) };
    } else if (is_martian(source) && !is_nameless)
        || source.is_multicast()
        || router.false_sources.contains(&source)
        || interface.has_address(source)
    {
        return Err(MARTIAN_SOURCE);
    } else if is_martian(destination) {
        return Err(MARTIAN_DESTINATION);
    }
    if has_options || is_our_group || is_link_local(source) || is_link_local(destination) {
        packet.marks |= UNUSUAL;
    }
    buffers.truncate(packet, HEADER_LEN + len);
    Ok(if destination.is_ipv4() { Next::Ipv4 } else { Next::Ipv6 })
}

/// VLAN 0 is no VLAN: its tag only carries a priority (IEEE 802.1Q §9.6).
fn remove_priority_tag(packet: &mut Packet, buffers: &mut Buffers) -> Result<(), DropReason> {
    let head = packet.head();
    if head.len() >= HEADER_LEN + TAG_LEN && be16(head, 12) == ether_type::VLAN && be16(head, 14) & 0xfff == 0
    {
        buffers.splice(packet, 12..12 + TAG_LEN, &[])?;
    }
    Ok(())
}

fn check_ipv4(head: &[u8], len: usize) -> Result<Summary, DropReason> {
    let view = ipv4::View::of_head(head, len).map_err(|fault| match fault {
        ipv4::Malformed::Truncated => TRUNCATED,
        ipv4::Malformed::Version => BAD_VERSION,
        ipv4::Malformed::Length => BAD_LENGTH,
        ipv4::Malformed::Checksum => BAD_CHECKSUM,
    })?;
    let (source, destination) = (view.source().into(), view.destination().into());
    Ok(Summary {
        source,
        destination,
        len: view.total_len(),
        has_options: view.header_len() > ipv4::HEADER_LEN,
    })
}

fn check_ipv6(head: &[u8], len: usize) -> Result<Summary, DropReason> {
    let view = ipv6::View::of_head(head, len).map_err(|fault| match fault {
        ipv6::Malformed::Truncated => TRUNCATED,
        ipv6::Malformed::Version => BAD_VERSION,
    })?;
    // That is how a jumbogram begins (RFC 2675), and no link here can carry one.
    if view.total_len() == ipv6::HEADER_LEN && view.next_header() == protocol::HOP_BY_HOP {
        return Err(BAD_LENGTH);
    }
    let (source, destination) = (view.source().into(), view.destination().into());
    Ok(Summary { source, destination, len: view.total_len(), has_options: false })
}

/// An address that never belongs on a link (RFC 1812 §5.3.7, RFC 4291 §2.5).
pub fn is_martian(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => matches!(address.octets()[0], 0 | 127 | 240..),
        IpAddr::V6(address) => {
            address.is_unspecified() || address.is_loopback() || address.to_ipv4_mapped().is_some()
        }
    }
}
