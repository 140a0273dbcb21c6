//! UDP headers (RFC 768).

use std::net::SocketAddr;

use crate::{checksum::Sum, protocol, set_be16};

/// Bytes in a header.
pub const HEADER_LEN: usize = 8;

/// The header, with its checksum, that carries `payload` from `source` to `destination`.
pub fn header(source: SocketAddr, destination: SocketAddr, payload: &[u8]) -> [u8; HEADER_LEN] {
    let len = HEADER_LEN + payload.len();
    let mut bytes = [0; HEADER_LEN];
    set_be16(&mut bytes, 0, source.port());
    set_be16(&mut bytes, 2, destination.port());
    set_be16(&mut bytes, 4, len as u16);
    let pseudo = Sum::pseudo_header(source.ip(), destination.ip(), protocol::UDP, len);
    let checksum = pseudo.bytes(&bytes).bytes(payload).finish();
    // Zero would mean that there is no checksum.
    set_be16(&mut bytes, 6, if checksum == 0 { 0xffff } else { checksum });
    bytes
}
