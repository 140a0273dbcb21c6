//! IPv4 headers and options (RFC 791).

use std::net::Ipv4Addr;

use crate::{be16, checksum, field, set_be16};

/// Bytes in a header without options.
pub const HEADER_LEN: usize = 20;
/// The smallest MTU that a link may have.
pub const MIN_MTU: usize = 68;
/// The "don't fragment" bit of the flags and offset field.
pub const DONT_FRAGMENT: u16 = 0x4000;
/// The "more fragments" bit of that field.
pub const MORE_FRAGMENTS: u16 = 0x2000;
/// The offset in that field, in units of 8 bytes.
pub const OFFSET_MASK: u16 = 0x1fff;

/// Why bytes are not an IPv4 packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformed {
    /// There are fewer bytes than the header says.
    Truncated,
    /// The version is not 4.
    Version,
    /// The header is under 20 bytes, or longer than the packet.
    Length,
    /// The header checksum is wrong.
    Checksum,
}

/// A checked IPv4 header, with as much of the payload as is at hand.
#[derive(Clone, Copy, Debug)]
pub struct View<'a>(&'a [u8]);

#[allow(missing_docs)]
impl<'a> View<'a> {
    /// Checks a packet as RFC 1812 §5.2.2 requires. Link padding after it is left out.
    pub fn new(bytes: &'a [u8]) -> Result<Self, Malformed> {
        Self::of_head(bytes, bytes.len())
    }

    /// Like [`new`](Self::new), given only the first bytes of the `len` that arrived.
    pub fn of_head(head: &'a [u8], len: usize) -> Result<Self, Malformed> {
        let view = Self(head);
        if head.len() < HEADER_LEN {
            Err(Malformed::Truncated)
        } else if head[0] >> 4 != 4 {
            Err(Malformed::Version)
        } else if view.header_len() < HEADER_LEN || view.total_len() < view.header_len() {
            Err(Malformed::Length)
        } else if view.total_len() > len || view.header_len() > head.len() {
            Err(Malformed::Truncated)
        } else if checksum::of(view.header()) != 0 {
            Err(Malformed::Checksum)
        } else {
            Ok(Self(&head[..view.total_len().min(head.len())]))
        }
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn header(self) -> &'a [u8] {
        &self.0[..self.header_len()]
    }

    pub fn header_len(self) -> usize {
        usize::from(self.0[0] & 0xf) * 4
    }

    pub fn tos(self) -> u8 {
        self.0[1]
    }

    pub fn total_len(self) -> usize {
        be16(self.0, 2).into()
    }

    pub fn id(self) -> u16 {
        be16(self.0, 4)
    }

    pub fn flags_and_offset(self) -> u16 {
        be16(self.0, 6)
    }

    /// Where this fragment's payload belongs, in bytes.
    pub fn fragment_offset(self) -> usize {
        usize::from(self.flags_and_offset() & OFFSET_MASK) * 8
    }

    pub fn is_fragment(self) -> bool {
        self.flags_and_offset() & (MORE_FRAGMENTS | OFFSET_MASK) != 0
    }

    pub fn ttl(self) -> u8 {
        self.0[8]
    }

    pub fn protocol(self) -> u8 {
        self.0[9]
    }

    pub fn source(self) -> Ipv4Addr {
        field(self.0, 12).into()
    }

    pub fn destination(self) -> Ipv4Addr {
        field(self.0, 16).into()
    }

    pub fn payload(self) -> &'a [u8] {
        &self.0[self.header_len()..]
    }
}

/// Option types.
#[allow(missing_docs)]
pub mod option {
    pub const END: u8 = 0;
    pub const NO_OPERATION: u8 = 1;
    pub const RECORD_ROUTE: u8 = 7;
    pub const TIMESTAMP: u8 = 68;
    pub const LOOSE_SOURCE_ROUTE: u8 = 131;
    pub const STRICT_SOURCE_ROUTE: u8 = 137;
    /// Set in the type of an option that every fragment carries.
    pub const COPIED: u8 = 0x80;
}

/// Where each option lies in `header`, padding aside. An error is the offset of a bad length.
pub fn options(header: &[u8]) -> impl Iterator<Item = Result<std::ops::Range<usize>, usize>> {
    let mut at = HEADER_LEN;
    std::iter::from_fn(move || {
        while *header.get(at)? == option::NO_OPERATION {
            at += 1;
        }
        let start = std::mem::replace(&mut at, header.len());
        if header[start] == option::END {
            return None;
        }
        Some(match header.get(start + 1).map(|&len| start + usize::from(len)) {
            Some(end) if end >= start + 2 && end <= header.len() => {
                at = end;
                Ok(start..end)
            }
            Some(_) => Err(start + 1),
            None => Err(start),
        })
    })
}

/// Recomputes the checksum of `header`, options included.
#[inline]
pub fn set_checksum(header: &mut [u8]) {
    set_be16(header, 10, 0);
    set_be16(header, 10, checksum::of(header));
}

/// An IPv4 header without options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Header {
    pub tos: u8,
    pub id: u16,
    pub flags_and_offset: u16,
    pub ttl: u8,
    pub protocol: u8,
    pub source: Ipv4Addr,
    pub destination: Ipv4Addr,
}

impl Header {
    /// A header with a TTL of 64 and the other fields zero.
    pub fn new(source: Ipv4Addr, destination: Ipv4Addr, protocol: u8) -> Self {
        Self { tos: 0, id: 0, flags_and_offset: 0, ttl: 64, protocol, source, destination }
    }

    /// The header as it is sent before `payload_len` bytes, which must be at most 65,515.
    #[inline]
    pub fn to_bytes(self, payload_len: usize) -> [u8; HEADER_LEN] {
        let mut bytes = [0; HEADER_LEN];
        bytes[..2].copy_from_slice(&[0x45, self.tos]);
        set_be16(&mut bytes, 2, (HEADER_LEN + payload_len) as u16);
        set_be16(&mut bytes, 4, self.id);
        set_be16(&mut bytes, 6, self.flags_and_offset);
        bytes[8..10].copy_from_slice(&[self.ttl, self.protocol]);
        bytes[12..16].copy_from_slice(&self.source.octets());
        bytes[16..].copy_from_slice(&self.destination.octets());
        set_checksum(&mut bytes);
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header() -> [u8; 20] {
        let plain = Header::new([192, 168, 0, 1].into(), [192, 168, 0, 199].into(), 17);
        Header { flags_and_offset: DONT_FRAGMENT, ..plain }.to_bytes(95)
    }

    #[test]
    fn a_built_header_has_the_known_checksum() {
        assert_eq!(header()[..12], [0x45, 0, 0, 0x73, 0, 0, 0x40, 0, 0x40, 0x11, 0xb8, 0x61]);
    }

    #[test]
    fn each_fault_has_its_own_name() {
        let with = |at: usize, value: u8| {
            let mut bytes = header();
            bytes[at] = value;
            View::of_head(&bytes, 115).err()
        };
        assert_eq!(with(0, 0x45), None);
        assert_eq!(with(0, 0x65), Some(Malformed::Version));
        assert_eq!(with(0, 0x44), Some(Malformed::Length));
        assert_eq!(with(3, 19), Some(Malformed::Length));
        assert_eq!(with(3, 116), Some(Malformed::Truncated));
        assert_eq!(with(8, 1), Some(Malformed::Checksum));
    }

    #[test]
    fn options_are_walked_up_to_the_first_bad_length() {
        let walk = |tail: &[u8]| options(&[&[0; 20], tail].concat()).collect::<Vec<_>>();
        assert_eq!(walk(&[1, 148, 4, 0, 0, 0, 7, 9]), [Ok(21..25)]);
        assert_eq!(walk(&[148, 2, 7, 1]), [Ok(20..22), Err(23)]);
        assert_eq!(walk(&[7, 5, 0, 0]), [Err(21)]);
        assert_eq!(walk(&[1, 1, 1, 7]), [Err(23)]);
    }
}
