//! ICMP messages for IPv4 (RFC 792) and IPv6 (RFC 4443).

/// Bytes before the body: type, code, checksum and one word whose meaning depends on the type.
pub const HEADER_LEN: usize = 8;

/// Message types for IPv4.
#[allow(missing_docs)]
pub mod v4 {
    pub const ECHO_REPLY: u8 = 0;
    pub const UNREACHABLE: u8 = 3;
    pub const ECHO_REQUEST: u8 = 8;
    pub const TIME_EXCEEDED: u8 = 11;
    pub const PARAMETER_PROBLEM: u8 = 12;

    /// Whether `kind` is known to be no error, so that an error may be sent about it.
    pub fn is_informational(kind: u8) -> bool {
        matches!(kind, ECHO_REPLY | 8..=10 | 13..=18 | 42 | 43)
    }
}

/// Message types for IPv6.
#[allow(missing_docs)]
pub mod v6 {
    pub const UNREACHABLE: u8 = 1;
    pub const PACKET_TOO_BIG: u8 = 2;
    pub const TIME_EXCEEDED: u8 = 3;
    pub const PARAMETER_PROBLEM: u8 = 4;
    pub const ECHO_REQUEST: u8 = 128;
    pub const ECHO_REPLY: u8 = 129;
    pub const REDIRECT: u8 = 137;

    /// Whether an error may be sent about a message of `kind` (RFC 4443 §2.4 e).
    pub fn is_informational(kind: u8) -> bool {
        kind >= 128 && kind != REDIRECT
    }
}

/// An ICMP header of either family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The message type.
    pub kind: u8,
    /// The code within that type.
    pub code: u8,
    /// An MTU, a pointer, or an echo's identifier and sequence number.
    pub word: u32,
}

impl Header {
    /// Reads the header of `message`, if it is long enough to have one.
    pub fn read(message: &[u8]) -> Option<Self> {
        let [kind, code, _, _, word @ ..] = *message.first_chunk::<HEADER_LEN>()?;
        Some(Self { kind, code, word: u32::from_be_bytes(word) })
    }

    /// The header as it is sent before `body`. `pseudo_header` is empty for IPv4.
    pub fn to_bytes(self, pseudo_header: crate::checksum::Sum, body: &[u8]) -> [u8; HEADER_LEN] {
        let mut bytes = [self.kind, self.code, 0, 0, 0, 0, 0, 0];
        bytes[4..].copy_from_slice(&self.word.to_be_bytes());
        let checksum = pseudo_header.bytes(&bytes).bytes(body).finish();
        crate::set_be16(&mut bytes, 2, checksum);
        bytes
    }
}
