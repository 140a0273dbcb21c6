//! What a network card does for a sender: completing checksums, and cutting up large segments.

use crate::{
    be16,
    checksum::{self, Sum},
    ethernet::{self, ether_type},
    field, ipv4, ipv6, protocol, set_be16, udp,
};

const TCP_HEADER_LEN: usize = 20;
const FIN_AND_PSH: u8 = 0x09;
const CWR: u8 = 0x80;

/// Completes the checksum that covers `frame` from `start`, and lies `offset` further on. `None` if
/// the frame ends before that.
pub fn complete_checksum(frame: &mut [u8], start: usize, offset: usize) -> Option<()> {
    let covered = frame.get_mut(start..).filter(|covered| covered.len() >= offset + 2)?;
    set_be16(covered, offset, never_zero(checksum::of(covered)));
    Some(())
}

/// To UDP zero means that there is no checksum, and to every protocol all ones is as good.
fn never_zero(checksum: u16) -> u16 {
    if checksum == 0 { 0xffff } else { checksum }
}

/// The headers of a TCP segment or UDP datagram that stands for several.
#[derive(Clone, Copy, Debug)]
pub struct Large {
    ip: usize,
    transport: usize,
    payload: usize,
    is_ipv4: bool,
    is_tcp: bool,
}

impl Large {
    /// Reads the start of a frame. `None` unless its outermost IP header leads to a whole TCP or
    /// UDP header at `transport`.
    pub fn read(head: &[u8], transport: usize, is_tcp: bool) -> Option<Self> {
        let ip = ethernet::tagged_header_len(head);
        let (packet, kind) = (head.get(ip..)?, be16(head, ip - 2));
        let found = match kind {
            ether_type::IPV4 => {
                let view = ipv4::View::of_head(packet, usize::MAX).ok().filter(|view| !view.is_fragment())?;
                (view.protocol(), view.header_len())
            }
            ether_type::IPV6 => {
                let last = ipv6::View::of_head(packet, usize::MAX).ok()?.chain().last()?;
                (last.protocol, last.at)
            }
            _ => return None,
        };
        let (protocol, header_len) = match is_tcp {
            true => (protocol::TCP, usize::from(head.get(transport + 12)? >> 4) * 4),
            false => (protocol::UDP, udp::HEADER_LEN),
        };
        let payload = transport + header_len;
        let is_whole = payload <= head.len() && (!is_tcp || header_len >= TCP_HEADER_LEN);
        (is_whole && found == (protocol, transport.checked_sub(ip)?)).then_some(Self {
            ip,
            transport,
            payload,
            is_ipv4: kind == ether_type::IPV4,
            is_tcp,
        })
    }

    /// The bytes ahead of the payload, which every piece repeats.
    pub fn headers_len(self) -> usize {
        self.payload
    }

    /// Gives `emit` the headers and payload of each finished frame, with up to `size` bytes of
    /// payload. `frame` is the one that was read, and its checksum field holds the sum of its
    /// pseudo-header.
    pub fn cut(self, frame: &[u8], size: usize, mut emit: impl FnMut(&[u8], &[u8])) {
        let (original, payload) = frame.split_at(self.payload);
        let (size, mut headers) = (size.max(1), original.to_vec());
        let count = payload.len().div_ceil(size).max(1);
        let checksum_at = if self.is_tcp { 16 } else { 6 };
        // Taking the old length out spares finding the final destination in a routing header.
        let without_length = Sum::default()
            .bytes(&field::<2>(original, self.transport + checksum_at))
            .bytes(&(!((frame.len() - self.transport) as u32)).to_be_bytes());
        for n in 0..count {
            let data = &payload[n * size..payload.len().min((n + 1) * size)];
            headers.copy_from_slice(original);
            let (ip, transport) = headers[self.ip..].split_at_mut(self.transport - self.ip);
            let len = transport.len() + data.len();
            if self.is_ipv4 {
                set_be16(ip, 2, (ip.len() + len) as u16);
                set_be16(ip, 4, be16(ip, 4).wrapping_add(n as u16));
                ipv4::set_checksum(ip);
            } else {
                set_be16(ip, 4, (ip.len() - ipv6::HEADER_LEN + len) as u16);
            }
            if self.is_tcp {
                let sequence = u32::from_be_bytes(field(transport, 4)).wrapping_add((n * size) as u32);
                transport[4..8].copy_from_slice(&sequence.to_be_bytes());
                transport[13] &= !(if n > 0 { CWR } else { 0 } | if n + 1 < count { FIN_AND_PSH } else { 0 });
            } else {
                set_be16(transport, 4, len as u16);
            }
            set_be16(transport, checksum_at, len as u16);
            let checksum = without_length.bytes(transport).bytes(data).finish();
            set_be16(transport, checksum_at, never_zero(checksum));
            emit(&headers, data);
        }
    }
}
