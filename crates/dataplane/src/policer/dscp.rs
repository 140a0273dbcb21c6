//! What a policer reads and writes in a packet.

use penstock_packet::{be16, checksum, ethernet::ether_type, ipv4, ipv6, set_be16};

use super::buckets::{Color, GREEN};
use crate::{acl::network_layer, plugin::View};

/// Ethernet pads a shorter payload.
const LEAST_PAYLOAD: usize = 46;
/// An Ethernet header with two tags.
const MOST_LINK_BYTES: usize = 22;

/// Where a packet's IP header starts, and whether it is IPv6's.
#[inline(always)]
fn ip_header(head: &[u8]) -> Option<(usize, bool)> {
    match network_layer(head)? {
        (ether_type::IPV4, at) if head.len() >= at + ipv4::HEADER_LEN => Some((at, false)),
        (ether_type::IPV6, at) if head.len() >= at + ipv6::HEADER_LEN => Some((at, true)),
        _ => None,
    }
}

/// The bytes that a packet pays for, and its DSCP. Link headers and padding are free (RFC 2697 §2),
/// but no more of either than Ethernet needs, or a sender could hide its load there.
#[inline(always)]
pub fn measure(packet: View) -> (u32, u8) {
    let head = packet.bytes();
    let Some((at, is_ipv6)) = ip_header(head) else { return (packet.len() as u32, 0) };
    let (payload, first) = (packet.len() - at.min(MOST_LINK_BYTES), be16(head, at));
    let (claimed, dscp) = match is_ipv6 {
        false => (usize::from(be16(head, at + 2)).max(ipv4::HEADER_LEN), first >> 2),
        true => (ipv6::HEADER_LEN + usize::from(be16(head, at + 4)), first >> 6),
    };
    (if payload <= LEAST_PAYLOAD { claimed.min(payload) } else { payload } as u32, dscp as u8 & 0x3f)
}

/// The drop precedence of an AF code point (RFC 2597 §6). Any other is green.
#[inline(always)]
pub fn color_of(dscp: u8) -> Color {
    if matches!(dscp >> 3, 1..=4) && dscp & 1 == 0 { (dscp >> 1 & 3).saturating_sub(1) } else { GREEN }
}

/// Leaves ECN as it is, and a wrong checksum wrong.
#[inline(always)]
pub fn mark(head: &mut [u8], dscp: u8) {
    let Some((at, is_ipv6)) = ip_header(head) else { return };
    let (old, shift) = (be16(head, at), if is_ipv6 { 6 } else { 2 });
    let new = old & !(0x3f << shift) | u16::from(dscp) << shift;
    set_be16(head, at, new);
    if !is_ipv6 {
        set_be16(head, at + 10, checksum::adjusted(be16(head, at + 10), old, new));
    }
}
