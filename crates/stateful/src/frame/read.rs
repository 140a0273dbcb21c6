//! Checks a frame that arrived, and takes it apart.

use penstock_packet::{
    be16,
    checksum::Sum,
    ethernet::{self, ether_type},
    field, ipv4, protocol, udp,
};
use penstock_ports::Incoming;

use super::{AFTER_IP, Body, Datagram, ECHOED, MacWord, Path, SYN, Segment, TCP_LEN};

/// Where the IP addresses begin, and with them what TCP's and UDP's checksums cover.
const COVERED_AT: usize = AFTER_IP - 8;
/// As much of that as a frame's head has.
const MOST_SUMMED: usize = 96;

pub enum Unread {
    Damaged,
    Foreign,
}

/// The packet in `frame`, if it is for `mac`. Only a frame of our own making can be `verified`: another's
/// data is not all at hand, and its checksum may have been left to a NIC.
#[inline(always)]
pub fn read(frame: &Incoming, mac: MacWord, verified: bool) -> Result<(Path, Body), Unread> {
    let (head, frame_len) = (&frame.bytes, frame.len as usize);
    if frame_len < ethernet::HEADER_LEN || be16(head, 12) != ether_type::IPV4 || MacWord::at(head, 0) != mac {
        return Err(Unread::Foreign);
    }
    let ip: [u8; ipv4::HEADER_LEN] = field(head, ethernet::HEADER_LEN);
    let (end, protocol) = (ethernet::HEADER_LEN + usize::from(be16(&ip, 2)), ip[9]);
    if ip[0] != 0x45 || end < AFTER_IP || end > frame_len || sum::<5>(&ip, ip.len()).finish() != 0 {
        let has_options = (0x46..=0x4f).contains(&ip[0]);
        return Err(if has_options { Unread::Foreign } else { Unread::Damaged });
    }
    let (bytes, len) = (&head[AFTER_IP..end.min(head.len())], end - AFTER_IP);
    let body = match protocol {
        _ if be16(&ip, 6) & (ipv4::MORE_FRAGMENTS | ipv4::OFFSET_MASK) != 0 => return Err(Unread::Foreign),
        protocol::TCP => segment(bytes, len).map(Body::Tcp),
        protocol::UDP => datagram(head, len).map(Body::Udp),
        _ => return Err(Unread::Foreign),
    };
    let body = body.ok_or(Unread::Damaged)?;
    if verified && (protocol == protocol::TCP || be16(head, AFTER_IP + 6) != 0) {
        let (covered, count) = (&head[COVERED_AT..], end - COVERED_AT);
        let sum =
            if count <= 32 { sum::<8>(covered, count) } else { sum::<{ MOST_SUMMED / 4 }>(covered, count) };
        if sum.words([protocol.into(), len as u16].map(|half: u16| half.to_be().into())).finish() != 0 {
            return Err(Unread::Damaged);
        }
    }
    let path = Path {
        macs: [MacWord::at(head, 6), mac],
        ips: [12, 16].map(|at| u32::from_be_bytes(field(&ip, at))),
        ports: [be16(head, AFTER_IP), be16(head, AFTER_IP + 2)],
    };
    Ok((path, body))
}

/// `count` bytes of ones, and then zeroes. Cutting data short with it takes neither a loop nor a call.
#[inline(always)]
fn ones(count: usize) -> &'static [u8; MOST_SUMMED] {
    const MASKS: &[u8] = [[0xff; MOST_SUMMED], [0; MOST_SUMMED]].as_flattened();
    MASKS[MOST_SUMMED - count..].first_chunk().expect("the second half follows")
}

/// Of the first `count` of `bytes`, but at most `WORDS` words, in the processor's byte order (RFC 1071 §2).
#[inline(always)]
fn sum<const WORDS: usize>(bytes: &[u8], count: usize) -> Sum {
    let (words, masks) = (bytes[..4 * WORDS].as_chunks().0, ones(count.min(4 * WORDS)).as_chunks().0);
    let mut sum = Sum::default();
    for (word, mask) in words.iter().zip(masks) {
        sum = sum.words([u32::from_ne_bytes(*word) & u32::from_ne_bytes(*mask)]);
    }
    sum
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
fn datagram(head: &[u8], len: usize) -> Option<Datagram> {
    let data_len = len.checked_sub(udp::HEADER_LEN)?;
    let mut start: [u8; ECHOED] = field(head, AFTER_IP + udp::HEADER_LEN);
    for (byte, mask) in start.iter_mut().zip(ones(data_len.min(ECHOED))) {
        *byte &= mask;
    }
    (usize::from(be16(head, AFTER_IP + 4)) == len).then_some(Datagram { start, len: data_len as u16 })
}
