use std::net::IpAddr;

use penstock_packet::{
    checksum::Sum,
    ethernet::{self, ether_type},
    ipv4, ipv6, protocol, set_be16, udp,
};
use penstock_ports::Outgoing;
use penstock_runtime::cpu::Isa;

use crate::{
    Traffic, Vary,
    queues::Share,
    stamp::{Stamp, Stamps},
    traffic::{low_bits_of_ip, low_bits_of_mac},
};

const UDP_PORT: u16 = 1024;
const IP_AT: usize = ethernet::HEADER_LEN;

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

/// The endless series of frames that one queue sends: sizes in turn, flows in a shuffled order.
#[derive(Clone, Copy)]
pub(crate) struct Stream<'a> {
    is_ipv6: bool,
    /// Zero in the lengths, the checksums and the parts of the IP addresses that may vary.
    template: Outgoing,
    /// What the template adds to each checksum, so that a frame need add only what it changes.
    ip_sum: Sum,
    udp_sum: Sum,
    /// Source, then destination.
    macs: [Counting; 2],
    ips: [Counting; 2],
    flows: Turns<'a, u32>,
    /// Empty, or the start of each flow's IPv6 destination.
    prefixes: &'a [[u8; 12]],
    lengths: Turns<'a, u16>,
}

impl<'a> Stream<'a> {
    /// The frames of a `share` of the flows of `port`, as they go on after `flows_done`.
    pub fn new(traffic: &'a Traffic, port: usize, share: Share, flows_done: u64) -> Self {
        let (near, far, order) =
            (traffic.endpoints[port], traffic.endpoints[port ^ 1], &traffic.orders[port]);
        let vary = Some(traffic.vary).filter(|_| !order.is_listed);
        let (ether_type, ip, addresses_at) = match (near.ip, far.ip) {
            (IpAddr::V6(source), IpAddr::V6(destination)) => {
                let [source, destination] = [source, destination].map(|ip| (ip.to_bits() >> 32 << 32).into());
                let destination = if order.is_listed { 0.into() } else { destination };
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
        let (headers, places) = ([&link.to_bytes()[..], &ip, &udp_ports].concat(), share.of(order.count()));
        let counting = |ip| Counting::new(low_bits_of_ip(ip), vary == Some(Vary::Ip));
        Self {
            is_ipv6: near.ip.is_ipv6(),
            template: Outgoing::of(&headers, 0),
            ip_sum: Sum::default().bytes(&ip),
            udp_sum: Sum::default().bytes(&ip[addresses_at..]).bytes(&[0, protocol::UDP]).bytes(&udp_ports),
            macs: [
                Counting::new(low_bits_of_mac(link.source), vary == Some(Vary::Mac)),
                Counting::new(
                    low_bits_of_mac(link.destination),
                    vary == Some(Vary::Mac) && near.next_hop.is_none(),
                ),
            ],
            ips: [counting(near.ip), if order.is_listed { Counting::new(0, true) } else { counting(far.ip) }],
            flows: Turns {
                values: &order.numbers[places.clone()],
                next: (flows_done % places.len() as u64) as usize,
            },
            prefixes: order.prefixes.get(places).unwrap_or_default(),
            lengths: Turns { values: traffic.sizes.lengths(), next: 0 },
        }
    }

    /// Writes the next frames into `heads`. They are the next until [`advance`](Self::advance).
    pub fn fill(&self, heads: &mut [Outgoing], stamps: Stamps) {
        Isa::best().run(
            #[inline(always)]
            |_| {
                if self.is_ipv6 {
                    self.fill_as::<true>(heads, stamps)
                } else {
                    self.fill_as::<false>(heads, stamps)
                }
            },
        );
    }

    pub fn advance(&mut self, frames: usize) {
        self.flows.skip(frames);
        self.lengths.skip(frames);
    }

    #[inline(always)]
    fn fill_as<const IPV6: bool>(mut self, heads: &mut [Outgoing], mut stamps: Stamps) {
        for head in heads {
            self.write::<IPV6>(head, stamps.stamp());
            stamps.advance();
        }
    }

    #[inline(always)]
    fn write<const IPV6: bool>(&mut self, head: &mut Outgoing, stamp: Stamp) {
        let prefix = self.prefixes.get(self.flows.next).filter(|_| IPV6);
        let (flow, len) = (self.flows.take(), self.lengths.take());
        let udp_at = IP_AT + if IPV6 { ipv6::HEADER_LEN } else { ipv4::HEADER_LEN };
        let stamp_at = udp_at + udp::HEADER_LEN;
        *head = Outgoing { len: len.into(), ..self.template };
        let frame = &mut head.bytes;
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
        if let Some(prefix) = prefix {
            frame[udp_at - 16..udp_at - 4].copy_from_slice(prefix);
            sum = sum.bytes(prefix);
        }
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
#[derive(Clone, Copy)]
struct Turns<'a, T> {
    values: &'a [T],
    next: usize,
}

impl<T: Copy> Turns<'_, T> {
    fn skip(&mut self, count: usize) {
        self.next = (self.next + count) % self.values.len();
    }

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
        let (mut heads, Stamp { trial, port, sequence, due }) = ([Outgoing::EMPTY], stamp);
        stream.fill(
            &mut heads,
            Stamps { sequence, due: u128::from(due) << 64, ..Stamps::untimed(trial, port.into()) },
        );
        stream.advance(1);
        heads[0].pad(&mut Vec::new()).to_vec()
    }

    #[test]
    fn incremental_checksums_equal_those_worked_out_in_full() {
        let mut random = fastrand::Rng::with_seed(1);
        for (family, is_listed) in
            [Family::Ipv4, Family::Ipv6].into_iter().flat_map(|f| [(f, false), (f, true)])
        {
            let mut anywhere = || match family {
                Family::Ipv4 => IpAddr::V4(random.u32(..).into()),
                Family::Ipv6 => IpAddr::V6(random.u128(..).into()),
            };
            let listed: HashSet<_> = (0..70_000).map(|_| anywhere()).collect();
            let mut traffic = traffic(family, 100_000, Vary::Ip);
            if is_listed {
                traffic = traffic
                    .with_destinations(vec![vec![anywhere()], Vec::from_iter(listed.clone())])
                    .unwrap();
            }
            let (mut stream, mut flows) = (Stream::new(&traffic, 1, Share::WHOLE, 0), HashSet::new());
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
            if is_listed {
                assert_eq!(flows, listed.into_iter().map(|to| (traffic.endpoints[1].ip, to)).collect());
            } else {
                assert_eq!(flows.len(), 100_000);
            }
        }
    }

    #[test]
    fn macs_count_up_unless_they_are_a_routers() {
        let mut traffic = traffic(Family::Ipv4, 300, Vary::Mac);
        traffic.endpoints[1].next_hop = Some("02:00:00:00:01:01".parse().unwrap());
        for (port, wanted) in [(0, [300, 300, 1]), (1, [1, 300, 1])] {
            let (mut stream, stamp) = (
                Stream::new(&traffic, port, Share::WHOLE, 0),
                Stamp { trial: 0, port: 0, sequence: 0, due: 0 },
            );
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
        let frame =
            next_frame(&mut Stream::new(&traffic(Family::Ipv4, 1, Vary::Ip), 0, Share::WHOLE, 0), stamp);
        let tagged = [&frame[..12], &[0x81, 0, 0, 7], &frame[12..]].concat();
        assert_eq!(Stamp::find(&tagged, tagged.len()), Some(stamp));
        assert!((0..tagged.len()).all(|len| Stamp::find(&tagged[..len], len).is_none()));
    }
}
