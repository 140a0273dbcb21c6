//! Reads and writes TCP segments and UDP datagrams. All but the first bytes of data are zero.

use penstock_packet::{
    Mac, be16,
    checksum::Sum,
    ethernet::{self, ether_type},
    field, ipv4, protocol, set_be16, udp,
};
use penstock_ports::{Incoming, Outgoing};

pub const AFTER_IP: usize = ethernet::HEADER_LEN + ipv4::HEADER_LEN;
pub const TCP_LEN: usize = 20;
pub const SHORTEST: usize = 60;
/// The bytes at the start of a datagram that its reply repeats.
pub const ECHOED: usize = 32;

pub const FIN: u8 = 0x01;
pub const SYN: u8 = 0x02;
pub const RST: u8 = 0x04;
pub const PSH: u8 = 0x08;
pub const ACK: u8 = 0x10;
/// Data is thrown away as it comes, so the window is always open.
pub const WINDOW: u16 = u16::MAX;
const MSS_OPTION: u32 = 0x0204 << 16;

/// A frame's addresses and ports, each as source and destination.
#[derive(Clone, Copy)]
pub struct Path {
    pub macs: [Mac; 2],
    pub ips: [u32; 2],
    pub ports: [u16; 2],
}

#[derive(Clone, Copy)]
pub struct Segment {
    pub flags: u8,
    pub seq: u32,
    pub ack: u32,
    /// Of its data.
    pub len: u16,
    /// What a SYN announces.
    pub mss: u16,
}

impl Segment {
    #[inline(always)]
    pub fn new(flags: u8, seq: u32, ack: u32) -> Self {
        Self { flags, seq, ack, len: 0, mss: 0 }
    }

    #[inline(always)]
    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// The reset that answers it, if it belongs to no connection (RFC 9293 §3.5.2).
    pub fn refusal(&self) -> Option<Self> {
        (self.flags & (RST | ACK) == ACK).then(|| Self::new(RST, self.ack, 0))
    }
}

#[derive(Clone, Copy)]
pub struct Datagram {
    /// The start of its data, filled up with zeroes.
    pub start: [u8; ECHOED],
    pub len: u16,
}

pub enum Body {
    Tcp(Segment),
    Udp(Datagram),
}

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

#[inline(always)]
fn pseudo_header([source, destination]: [u32; 2], protocol: u8, len: usize) -> Sum {
    Sum::default().words([source, destination, protocol.into(), len as u32])
}

impl Path {
    #[inline(always)]
    pub fn reversed(&self) -> Self {
        let Self { macs, ips, ports } = *self;
        Self { macs: [macs[1], macs[0]], ips: [ips[1], ips[0]], ports: [ports[1], ports[0]] }
    }

    #[inline(always)]
    pub fn tcp(&self, segment: Segment, frame: &mut Outgoing) {
        let option = if segment.has(SYN) { MSS_OPTION | u32::from(segment.mss) } else { 0 };
        let header_len = TCP_LEN + if segment.has(SYN) { 4 } else { 0 };
        let len = header_len + usize::from(segment.len);
        let control = (header_len as u32) << 26 | u32::from(segment.flags) << 16 | u32::from(WINDOW);
        let mut words = [self.port_word(), segment.seq, segment.ack, control, 0, option];
        words[4] = u32::from(pseudo_header(self.ips, protocol::TCP, len).words(words).finish()) << 16;
        self.write(protocol::TCP, len, words, frame);
    }

    #[inline(always)]
    pub fn udp(&self, datagram: &Datagram, frame: &mut Outgoing) {
        let len = udp::HEADER_LEN + usize::from(datagram.len);
        let mut words = [self.port_word(), (len as u32) << 16];
        let sum = pseudo_header(self.ips, protocol::UDP, len).words(words).bytes(&datagram.start).finish();
        // Zero would mean that there is no checksum.
        words[1] |= if sum == 0 { 0xffff } else { u32::from(sum) };
        self.write(protocol::UDP, len, words, frame);
        frame.bytes[AFTER_IP + udp::HEADER_LEN..][..ECHOED].copy_from_slice(&datagram.start);
    }

    #[inline(always)]
    pub fn port_word(&self) -> u32 {
        u32::from(self.ports[0]) << 16 | u32::from(self.ports[1])
    }

    /// Fills in an empty `frame`. Checksums are summed from words, as reading back bytes would stall.
    #[inline(always)]
    fn write<const N: usize>(&self, protocol: u8, len: usize, transport: [u32; N], frame: &mut Outgoing) {
        let (first, second) = (0x4500 << 16 | (ipv4::HEADER_LEN + len) as u32, ipv4::DONT_FRAGMENT.into());
        let mut ip = [first, second, 64 << 24 | u32::from(protocol) << 16, self.ips[0], self.ips[1]];
        ip[2] |= u32::from(Sum::default().words(ip).finish());
        frame.bytes[..6].copy_from_slice(&self.macs[1].0);
        frame.bytes[6..12].copy_from_slice(&self.macs[0].0);
        set_be16(&mut frame.bytes, 12, ether_type::IPV4);
        frame.bytes[ethernet::HEADER_LEN..AFTER_IP].copy_from_slice(ip.map(u32::to_be_bytes).as_flattened());
        frame.bytes[AFTER_IP..][..4 * N].copy_from_slice(transport.map(u32::to_be_bytes).as_flattened());
        frame.len = (AFTER_IP + len).max(SHORTEST) as u32;
    }
}

/// 32 bits that follow from `value`, and differ from `key` to `key`.
#[inline(always)]
pub fn scramble(key: u64, value: u64) -> u32 {
    let product = u128::from(key ^ value) * 0x9e37_79b9_7f4a_7c15;
    (((product >> 64) as u64 ^ product as u64).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) as u32
}
