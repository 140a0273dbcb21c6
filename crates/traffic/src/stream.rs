use std::net::IpAddr;

use penstock_packet::{
    checksum::Sum,
    ethernet::{self, ether_type},
    ipv4, ipv6, protocol, set_be16, udp,
};

use crate::{
    Traffic, Vary,
    stamp::Stamp,
    traffic::{low_bits_of_ip, low_bits_of_mac},
};

const UDP_PORT: u16 = 1024;
const IP_AT: usize = ethernet::HEADER_LEN;
const LONGEST_HEADERS: usize = IP_AT + ipv6::HEADER_LEN + udp::HEADER_LEN;

/// The last 32 bits of an address, which may count up with the flow.
#[derive(Clone, Copy)]
struct Counting {
    first: u32,
    /// All ones if it counts, else zero.
    mask: u32,
}

impl Counting {
    fn new(first: u32, counts: bool) -> Self {
        Self { first, mask: if counts { u32::MAX } else { 0 } }
    }

    #[inline(always)]
    fn of(self, flow: u32) -> [u8; 4] {
        self.first.wrapping_add(flow & self.mask).to_be_bytes()
    }
}

/// The endless series of frames that one port sends: sizes in turn, flows in a shuffled order.
pub(crate) struct Stream {
    is_ipv6: bool,
    /// Zero in the lengths, the checksums and the last 32 bits of the IP addresses.
    template: [u8; LONGEST_HEADERS],
    /// What the template adds to each checksum, so that a frame need add only what it changes.
    ip_sum: Sum,
    udp_sum: Sum,
    /// Source, then destination.
    macs: [Counting; 2],
    ips: [Counting; 2],
    flows: Turns<u32>,
    lengths: Turns<u16>,
}

impl Stream {
    pub fn new(traffic: &Traffic, port: usize) -> Self {
        let (near, far, vary) = (traffic.endpoints[port], traffic.endpoints[port ^ 1], traffic.flows.vary);
        let (ether_type, ip, addresses_at) = match (near.ip, far.ip) {
            (IpAddr::V6(source), IpAddr::V6(destination)) => {
                let [source, destination] = [source, destination].map(|ip| (ip.to_bits() >> 32 << 32).into());
                (
                    ether_type::IPV6,
                    ipv6::Header::new(source, destination, protocol::UDP).to_bytes(0).to_vec(),
                    8,
                )
            }
            _ => {
                let mut header = ipv4::Header::new(0.into(), 0.into(), protocol::UDP).to_bytes(0);
                set_be16(&mut header, 2, 0);
                set_be16(&mut header, 10, 0);
                (ether_type::IPV4, header.to_vec(), 12)
            }
        };
        let link =
            ethernet::Header { destination: near.next_hop.unwrap_or(far.mac), source: near.mac, ether_type };
        let udp_ports = [UDP_PORT.to_be_bytes(); 2].concat();
        let mut template = [0; LONGEST_HEADERS];
        let headers = [&link.to_bytes()[..], &ip, &udp_ports].concat();
        template[..headers.len()].copy_from_slice(&headers);
        let mut flows: Vec<u32> = (0..traffic.flows.count).collect();
        fastrand::Rng::with_seed(port as u64).shuffle(&mut flows);
        Self {
            is_ipv6: near.ip.is_ipv6(),
            template,
            ip_sum: Sum::default().bytes(&ip),
            udp_sum: Sum::default().bytes(&ip[addresses_at..]).bytes(&[0, protocol::UDP]).bytes(&udp_ports),
            macs: [
                Counting::new(low_bits_of_mac(link.source), vary == Vary::Mac),
                Counting::new(
                    low_bits_of_mac(link.destination),
                    vary == Vary::Mac && near.next_hop.is_none(),
                ),
            ],
            ips: [near.ip, far.ip].map(|ip| Counting::new(low_bits_of_ip(ip), vary == Vary::Ip)),
            flows: Turns { values: flows, next: 0 },
            lengths: Turns { values: traffic.sizes.lengths().to_vec(), next: 0 },
        }
    }

    /// Writes the next frame at the start of `room` and returns its length. Only the headers and
    /// the stamp are written, so the bytes behind them must be zero already.
    #[inline(always)]
    pub fn write(&mut self, room: &mut [u8], stamp: Stamp) -> usize {
        let (flow, len) = (self.flows.take(), self.lengths.take());
        if self.is_ipv6 {
            self.fill::<true>(room, flow, len, stamp);
        } else {
            self.fill::<false>(room, flow, len, stamp);
        }
        len.into()
    }

    #[inline(always)]
    fn fill<const IPV6: bool>(&self, room: &mut [u8], flow: u32, len: u16, stamp: Stamp) {
        let udp_at = IP_AT + if IPV6 { ipv6::HEADER_LEN } else { ipv4::HEADER_LEN };
        let stamp_at = udp_at + udp::HEADER_LEN;
        let frame = &mut room[..stamp_at + Stamp::LEN];
        frame[..stamp_at].copy_from_slice(&self.template[..stamp_at]);
        frame[2..6].copy_from_slice(&self.macs[1].of(flow));
        frame[8..12].copy_from_slice(&self.macs[0].of(flow));

        let (source, destination) = (self.ips[0].of(flow), self.ips[1].of(flow));
        let (source_at, udp_len) = (udp_at - if IPV6 { 20 } else { 8 }, len - udp_at as u16);
        frame[source_at..source_at + 4].copy_from_slice(&source);
        frame[udp_at - 4..udp_at].copy_from_slice(&destination);
        if IPV6 {
            set_be16(frame, IP_AT + 4, udp_len);
        } else {
            let total_len = len - IP_AT as u16;
            let sum =
                self.ip_sum.bytes(&source).bytes(&destination).bytes(&u32::from(total_len).to_be_bytes());
            set_be16(frame, IP_AT + 2, total_len);
            set_be16(frame, IP_AT + 10, sum.finish());
        }

        // The length counts twice: in the pseudo-header and in the header.
        let mut sum =
            self.udp_sum.bytes(&source).bytes(&destination).bytes(&(2 * u32::from(udp_len)).to_be_bytes());
        for (place, word) in frame[stamp_at..].as_chunks_mut().0.iter_mut().zip(stamp.words()) {
            *place = word.to_be_bytes();
            sum = sum.bytes(&word.to_be_bytes());
        }
        set_be16(frame, udp_at + 4, udp_len);
        // Zero would mean that there is no checksum.
        set_be16(frame, udp_at + 6, if sum.finish() == 0 { 0xffff } else { sum.finish() });
    }
}

/// Values handed out in order, round and round.
struct Turns<T> {
    values: Vec<T>,
    next: usize,
}

impl<T: Copy> Turns<T> {
    #[inline(always)]
    fn take(&mut self) -> T {
        let value = self.values[self.next];
        self.next = if self.next + 1 == self.values.len() { 0 } else { self.next + 1 };
        value
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::{Endpoint, Family, Flows, SizeSpec};

    fn traffic(family: Family, count: u32, vary: Vary) -> Traffic {
        let endpoints = (0..2).map(|port| Endpoint::for_port(port, family)).collect();
        Traffic::new(2, endpoints, &SizeSpec::Imix, Flows { count, vary }).unwrap()
    }

    fn next_frame(stream: &mut Stream, stamp: Stamp) -> Vec<u8> {
        let mut frame = vec![0; 1514];
        let len = stream.write(&mut frame, stamp);
        frame.truncate(len);
        frame
    }

    #[test]
    fn incremental_checksums_equal_those_worked_out_in_full() {
        let mut random = fastrand::Rng::with_seed(1);
        for family in [Family::Ipv4, Family::Ipv6] {
            let (mut stream, mut flows) =
                (Stream::new(&traffic(family, 100_000, Vary::Ip), 1), HashSet::new());
            // Enough frames for some checksums to come to zero.
            for _ in 0..200_000 {
                let stamp =
                    Stamp { trial: random.u8(..), port: 1, sequence: random.u32(..), due: random.u32(..) };
                let frame = next_frame(&mut stream, stamp);
                let (source, destination, datagram): (IpAddr, IpAddr, _) = if family == Family::Ipv4 {
                    let ip = ipv4::View::new(&frame[IP_AT..]).unwrap();
                    (ip.source().into(), ip.destination().into(), ip.payload())
                } else {
                    let ip = ipv6::View::new(&frame[IP_AT..]).unwrap();
                    (ip.source().into(), ip.destination().into(), ip.payload())
                };
                let (header, payload) = datagram.split_at(udp::HEADER_LEN);
                assert_eq!(
                    header,
                    udp::header((source, UDP_PORT).into(), (destination, UDP_PORT).into(), payload)
                );
                assert_eq!(datagram.as_ptr_range().end, frame.as_ptr_range().end);
                assert_eq!(Stamp::find(&frame, frame.len()), Some(stamp));
                flows.insert((source, destination));
            }
            assert_eq!(flows.len(), 100_000);
        }
    }

    #[test]
    fn macs_count_up_unless_they_are_a_routers() {
        let mut traffic = traffic(Family::Ipv4, 300, Vary::Mac);
        traffic.endpoints[1].next_hop = Some("02:00:00:00:01:01".parse().unwrap());
        for (port, wanted) in [(0, [300, 300, 1]), (1, [1, 300, 1])] {
            let (mut stream, stamp) =
                (Stream::new(&traffic, port), Stamp { trial: 0, port: 0, sequence: 0, due: 0 });
            let frames: Vec<_> = (0..600).map(|_| next_frame(&mut stream, stamp)).collect();
            let distinct = |at: std::ops::Range<usize>| {
                frames.iter().map(|frame| &frame[at.clone()]).collect::<HashSet<_>>().len()
            };
            assert_eq!([0..6, 6..12, 26..34].map(distinct), wanted);
            assert!(!frames[..300].is_sorted_by_key(|frame| frame[6..12].to_vec()));
        }
    }

    #[test]
    fn a_stamp_is_found_behind_a_vlan_tag_and_never_in_a_cut_frame() {
        let stamp = Stamp { trial: 1, port: 2, sequence: 3, due: 4 };
        let frame = next_frame(&mut Stream::new(&traffic(Family::Ipv4, 1, Vary::Ip), 0), stamp);
        let tagged = [&frame[..12], &[0x81, 0, 0, 7], &frame[12..]].concat();
        assert_eq!(Stamp::find(&tagged, tagged.len()), Some(stamp));
        assert!((0..tagged.len()).all(|len| Stamp::find(&tagged[..len], len).is_none()));
    }
}
