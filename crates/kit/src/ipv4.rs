//! What a router does to an IPv4 header, in an Ethernet frame with no VLAN tag. Each function leaves any other
//! frame alone, and says so.
//!
//! ```
//! # use penstock_kit as penstock;
//! use penstock::ipv4;
//!
//! let mut frame = [0; 60];
//! frame[12..34].copy_from_slice(&[8, 0, 0x45, 0, 0, 46, 0, 0, 0, 0, 2, 17, 0, 0, 10, 0, 0, 1, 10, 0, 0, 2]);
//! ipv4::set_checksum(&mut frame);
//!
//! assert!(ipv4::count_hop(&mut frame));
//! assert_eq!(ipv4::destination(&frame, frame.len()), Some([10, 0, 0, 2].into()));
//! assert!(!ipv4::count_hop(&mut frame), "its TTL is down to 1");
//! ```

use std::net::Ipv4Addr;

use penstock_packet::{
    be16, checksum,
    ethernet::{HEADER_LEN as IP, ether_type},
    field, ipv4, set_be16,
};

const PLAIN_LEN: usize = IP + ipv4::HEADER_LEN;

/// Where a frame of `len` bytes is going, if its version, lengths and checksum are right (RFC 1812 §5.2.2).
/// `head` is its `bytes`, which of a long frame are only the first.
#[inline(always)]
pub fn destination(head: &[u8], len: usize) -> Option<Ipv4Addr> {
    let frame = head.first_chunk::<PLAIN_LEN>()?;
    let word = |at: usize| u64::from(u32::from_le_bytes(field(frame, IP + at)));
    let (sum, claimed) =
        (word(0) + word(4) + word(8) + word(12) + word(16), usize::from(be16(frame, IP + 2)));
    // A right checksum makes the sum a multiple of 65,535, in either byte order.
    let is_plain = (field(frame, IP - 2) == [0x08, 0x00, 0x45])
        & (claimed >= ipv4::HEADER_LEN)
        & (IP + claimed <= len)
        & sum.is_multiple_of(0xffff);
    (is_plain || is_sound(head, len)).then(|| field(frame, IP + 16).into())
}

#[cold]
fn is_sound(head: &[u8], len: usize) -> bool {
    is_ipv4(head) && ipv4::View::of_head(&head[IP..], len.saturating_sub(IP)).is_ok()
}

#[inline(always)]
fn is_ipv4(frame: &[u8]) -> bool {
    frame.len() >= PLAIN_LEN && be16(frame, IP - 2) == ether_type::IPV4
}

/// Lowers the TTL and mends the checksum to match. Says false, and changes nothing, if the packet may go no
/// further.
#[inline(always)]
pub fn count_hop(frame: &mut [u8]) -> bool {
    let Some(frame) =
        frame.first_chunk_mut::<PLAIN_LEN>().filter(|frame| is_ipv4(*frame) && frame[IP + 8] > 1)
    else {
        return false;
    };
    let word = u32::from_le_bytes(field(frame, IP + 8));
    // One addition does both (RFC 1624), but for the checksums that would wrap.
    match word.checked_add(0x2_0000) {
        Some(raised) => frame[IP + 8..IP + 12].copy_from_slice(&(raised - 0x1_0001).to_le_bytes()),
        None => {
            std::hint::cold_path();
            let old = be16(frame, IP + 8);
            set_be16(frame, IP + 8, old - 0x100);
            let sum = checksum::adjusted(be16(frame, IP + 10), old, old - 0x100);
            set_be16(frame, IP + 10, sum);
        }
    }
    true
}

/// Recomputes the header's checksum after a change. Says false if `frame` is too short for its header.
#[inline]
pub fn set_checksum(frame: &mut [u8]) -> bool {
    let len = frame.get(IP).map_or(0, |first| usize::from(first & 0xf) * 4).max(ipv4::HEADER_LEN);
    is_ipv4(frame) && frame.get_mut(IP..IP + len).map(ipv4::set_checksum).is_some()
}
