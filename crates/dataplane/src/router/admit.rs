//! The input checks in full, for packets that the quick ones could not clear.

use std::net::{IpAddr, Ipv6Addr};

use penstock_packet::{
    be16,
    ethernet::{self, HEADER_LEN, TAG_LEN, ether_type},
    ipv4, ipv6, protocol,
};
use penstock_runtime::{Buffers, DropReason, Packet};

use super::{Router, UNUSUAL, interface::is_link_local, reasons::*};

/// The groups that a router belongs to on each link: all nodes and all routers.
pub const OUR_GROUPS: [Ipv6Addr; 2] =
    [Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 1), Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 2)];

struct Summary {
    source: IpAddr,
    destination: IpAddr,
    len: usize,
    has_options: bool,
}

/// Checks `packet`, takes off its padding and priority tag, and gives its destination.
pub fn admit(router: &Router, packet: &mut Packet, buffers: &mut Buffers) -> Result<IpAddr, DropReason> {
    let interface = &router.interfaces[usize::from(packet.port)];
    let mac = ethernet::Header::read(packet.head()).ok_or(TRUNCATED)?.destination;
    if mac != interface.mac && !mac.is_group() {
        return Err(WRONG_MAC);
    }
    remove_priority_tag(packet, buffers)?;
    // A copy, as a zero-copy peer could change the buffer between a check and a use.
    let window = std::hint::black_box(*packet.window());
    let (head, len) = (&window[HEADER_LEN..packet.len().min(window.len())], packet.len() - HEADER_LEN);
    let Summary { source, destination, len, has_options } = match be16(&window, 12) {
        ether_type::IPV4 => check_ipv4(head, len)?,
        ether_type::IPV6 => check_ipv6(head, len)?,
        _ => return Err(NOT_IP),
    };

    let is_our_group = matches!(destination, IpAddr::V6(group) if OUR_GROUPS.contains(&group));
    let is_to_many = mac.is_group() || destination.is_multicast() || destination == IpAddr::from([255; 4]);
    // RFC 1812 §5.3.4: what came by link-layer broadcast is not forwarded, nor answered with errors.
    if is_to_many && !is_our_group {
        return Err(NOT_UNICAST);
    } else if is_martian(source)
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
    Ok(destination)
}

/// VLAN 0 is no VLAN: its tag only carries a priority (IEEE 802.1Q §9.6).
fn remove_priority_tag(packet: &mut Packet, buffers: &mut Buffers) -> Result<(), DropReason> {
    let head = packet.head();
    if head.len() >= HEADER_LEN + TAG_LEN && be16(head, 12) == ether_type::VLAN && be16(head, 14) & 0xfff == 0
    {
        let mut scratch = Vec::new();
        let frame = buffers.pool().contiguous(packet, &mut scratch);
        let mut untagged =
            buffers.packet_from(&[&frame[..12], &frame[12 + TAG_LEN..]]).ok_or(DropReason::NO_BUFFER)?;
        untagged.port = packet.port;
        if let Some(mut offload) = buffers.pool().offload(packet) {
            offload.checksum_start = offload.checksum_start.saturating_sub(TAG_LEN as u16);
            buffers.pool().set_offload(&mut untagged, offload);
        }
        buffers.free(std::mem::replace(packet, untagged));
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
fn is_martian(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => matches!(address.octets()[0], 0 | 127 | 240..),
        IpAddr::V6(address) => {
            address.is_unspecified() || address.is_loopback() || address.to_ipv4_mapped().is_some()
        }
    }
}
