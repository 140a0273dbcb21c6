//! Makes the frame of a segment or a datagram.

use penstock_packet::{
    checksum::Sum,
    ethernet::{self, ether_type},
    ipv4, protocol, set_be16, udp,
};
use penstock_ports::Outgoing;

use super::{AFTER_IP, Datagram, ECHOED, Path, SHORTEST, SYN, Segment, TCP_LEN, WINDOW};

const MSS_OPTION: u32 = 0x0204 << 16;

impl Path {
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

    /// Fills in an empty `frame`. Checksums are summed from words, as reading back bytes would stall.
    #[inline(always)]
    fn write<const N: usize>(&self, protocol: u8, len: usize, transport: [u32; N], frame: &mut Outgoing) {
        let (first, second) = (0x4500 << 16 | (ipv4::HEADER_LEN + len) as u32, ipv4::DONT_FRAGMENT.into());
        let mut ip = [first, second, 64 << 24 | u32::from(protocol) << 16, self.ips[0], self.ips[1]];
        ip[2] |= u32::from(Sum::default().words(ip).finish());
        let [source, destination] = self.macs.map(|mac| u128::from(mac.0));
        frame.bytes[..12].copy_from_slice(&(destination | source << 48).to_le_bytes()[..12]);
        set_be16(&mut frame.bytes, 12, ether_type::IPV4);
        frame.bytes[ethernet::HEADER_LEN..AFTER_IP].copy_from_slice(ip.map(u32::to_be_bytes).as_flattened());
        frame.bytes[AFTER_IP..][..4 * N].copy_from_slice(transport.map(u32::to_be_bytes).as_flattened());
        frame.len = (AFTER_IP + len).max(SHORTEST) as u32;
    }
}

#[inline(always)]
fn pseudo_header([source, destination]: [u32; 2], protocol: u8, len: usize) -> Sum {
    Sum::default().words([source, destination, protocol.into(), len as u32])
}
