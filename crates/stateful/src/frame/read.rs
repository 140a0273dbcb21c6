//! Checks a frame that arrived, and takes it apart.

use penstock_packet::{
    Mac, be16,
    ethernet::{self, ether_type},
    field, ipv4, protocol, udp,
};
use penstock_ports::Incoming;

use super::{Body, Datagram, ECHOED, Path, SYN, Segment, TCP_LEN, pseudo_header};

pub enum Unread {
    Damaged,
    Foreign,
}

/// The packet in `frame`, if it is for `mac`. Only a frame of our own making can be `verified`: another's
/// data is not all at hand, and its checksum may have been left to a NIC.
#[inline(always)]
pub fn read(frame: &Incoming, mac: Mac, verified: bool) -> Result<(Path, Body), Unread> {
    let link = ethernet::Header::read(frame.known()).ok_or(Unread::Foreign)?;
    if link.ether_type != ether_type::IPV4 || link.destination != mac {
        return Err(Unread::Foreign);
    }
    let ip = ipv4::View::of_head(
        &frame.known()[ethernet::HEADER_LEN..],
        frame.len as usize - ethernet::HEADER_LEN,
    )
    .map_err(|_| Unread::Damaged)?;
    let (bytes, len) = (ip.payload(), ip.total_len() - ip.header_len());
    let body = match ip.protocol() {
        _ if ip.is_fragment() => return Err(Unread::Foreign),
        protocol::TCP => segment(bytes, len).map(Body::Tcp),
        protocol::UDP => datagram(bytes, len).map(Body::Udp),
        _ => return Err(Unread::Foreign),
    };
    let body = body.ok_or(Unread::Damaged)?;
    let ips = [ip.source().to_bits(), ip.destination().to_bits()];
    let has_checksum = ip.protocol() == protocol::TCP || be16(bytes, 6) != 0;
    if verified && has_checksum && pseudo_header(ips, ip.protocol(), len).bytes(bytes).finish() != 0 {
        return Err(Unread::Damaged);
    }
    Ok((Path { macs: [link.source, mac], ips, ports: [be16(bytes, 0), be16(bytes, 2)] }, body))
}

#[inline(always)]
fn segment(bytes: &[u8], len: usize) -> Option<Segment> {
    let fixed = bytes.first_chunk::<TCP_LEN>()?;
    let (header_len, flags) = (usize::from(fixed[12] >> 4) * 4, fixed[13]);
    let options = bytes.get(TCP_LEN..header_len)?;
    let [seq, ack] = [4, 8].map(|at| u32::from_be_bytes(field(fixed, at)));
    // RFC 9293 §3.7.1 gives the default.
    let mss = if flags & SYN != 0 { mss_in(options).unwrap_or(536) } else { 0 };
    Some(Segment { flags, seq, ack, len: (len - header_len) as u16, mss })
}

#[inline(always)]
fn mss_in(mut options: &[u8]) -> Option<u16> {
    loop {
        options = match *options {
            [2, 4, high, low, ..] => return Some(u16::from_be_bytes([high, low])),
            [1, ..] => &options[1..],
            [2..=255, len @ 2..=255, ..] => options.get(len.into()..)?,
            _ => return None,
        }
    }
}

#[inline(always)]
fn datagram(bytes: &[u8], len: usize) -> Option<Datagram> {
    let (header, data) = bytes.split_first_chunk::<{ udp::HEADER_LEN }>()?;
    let start = data.first_chunk().copied().unwrap_or_else(|| {
        let mut start = [0; ECHOED];
        start[..data.len()].copy_from_slice(data);
        start
    });
    (usize::from(be16(header, 4)) == len).then_some(Datagram { start, len: (len - udp::HEADER_LEN) as u16 })
}
