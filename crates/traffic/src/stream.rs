use std::borrow::Cow;

use penstock_ports::Outgoing;
use penstock_runtime::cpu::Isa;

use crate::{
    Traffic, Vary,
    queues::Share,
    stamp::Stamps,
    template::Templates,
    traffic::{low_bits_of_ip, low_bits_of_mac},
};

/// Shorter rounds are repeated, so that the loops over them are long.
const SHORTEST_ROUND: usize = 2 * Templates::MOST_AT_ONCE;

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
    fn of(self, flow: u32) -> u32 {
        self.first.wrapping_add(flow & self.mask)
    }
}

/// The endless series of frames that one queue sends: sizes in turn, flows in a shuffled order.
pub(crate) struct Stream<'a> {
    /// Source, then destination.
    ips: [Counting; 2],
    macs: Option<[Counting; 2]>,
    flows: Cow<'a, [u32]>,
    /// Empty, or the start of each flow's IPv6 destination.
    prefixes: Cow<'a, [[u8; 12]]>,
    templates: Templates,
    /// How many flows and sizes there are in a round, before it was repeated.
    periods: [usize; 2],
    flows_done: usize,
    sizes_done: usize,
}

impl<'a> Stream<'a> {
    /// The frames of a `share` of the flows of `port`, as they go on after `flows_done`.
    pub fn new(traffic: &'a Traffic, trial: u8, port: usize, share: Share, flows_done: u64) -> Self {
        let (near, far, order) =
            (traffic.endpoints[port], traffic.endpoints[port ^ 1], &traffic.orders[port]);
        let (vary, places) = (Some(traffic.vary).filter(|_| !order.is_listed), share.of(order.count()));
        let ip = |ip| Counting::new(low_bits_of_ip(ip), vary == Some(Vary::Ip));
        let mac = |mac, counts| Counting::new(low_bits_of_mac(mac), counts);
        Self {
            ips: [ip(near.ip), if order.is_listed { Counting::new(0, true) } else { ip(far.ip) }],
            macs: (vary == Some(Vary::Mac)).then(|| {
                [mac(near.mac, true), mac(near.next_hop.unwrap_or(far.mac), near.next_hop.is_none())]
            }),
            periods: [places.len(), traffic.sizes.lengths().len()],
            flows_done: (flows_done % places.len() as u64) as usize,
            flows: repeated(&order.numbers[places.clone()]),
            prefixes: repeated(order.prefixes.get(places).unwrap_or_default()),
            templates: Templates::new(
                near,
                far,
                order.is_listed,
                Stamps::untimed(trial, port).stamp(),
                &repeated(traffic.sizes.lengths()),
            ),
            sizes_done: 0,
        }
    }

    /// Writes the next frames but for `skipped` into `heads`, with the first of `stamps`. They are
    /// the next until [`advance`](Self::advance).
    pub fn fill(&self, mut skipped: usize, mut heads: &mut [Outgoing], stamps: &mut Stamps) {
        while !heads.is_empty() {
            let [flow, size] = self.places_after(skipped);
            let count = heads
                .len()
                .min(self.flows.len() - flow)
                .min(self.templates.len() - size)
                .min(Templates::MOST_AT_ONCE);
            let (now, later) = heads.split_at_mut(count);
            Isa::best().run(
                #[inline(always)]
                |_| self.fill_straight(now, flow, size, stamps),
            );
            if let Some([source, destination]) = self.macs {
                for (head, &flow) in now.iter_mut().zip(&self.flows[flow..]) {
                    head.bytes[2..6].copy_from_slice(&destination.of(flow).to_be_bytes());
                    head.bytes[8..12].copy_from_slice(&source.of(flow).to_be_bytes());
                }
            }
            (heads, skipped) = (later, skipped + count);
        }
    }

    pub fn advance(&mut self, frames: usize) {
        [self.flows_done, self.sizes_done] = self.places_after(frames);
    }

    #[inline(always)]
    fn places_after(&self, frames: usize) -> [usize; 2] {
        [(self.flows_done + frames) % self.periods[0], (self.sizes_done + frames) % self.periods[1]]
    }

    /// Fills `heads` from places in the two rounds, neither of which ends sooner.
    #[inline(always)]
    fn fill_straight(&self, heads: &mut [Outgoing], flow: usize, size: usize, stamps: &mut Stamps) {
        let (count, [source, destination]) = (heads.len(), self.ips);
        let addresses = |flow| [source.of(flow), destination.of(flow)];
        let prefixes = self.prefixes.get(flow..flow + count).unwrap_or_default();
        self.templates.write(size, heads, &self.flows[flow..][..count], addresses, prefixes, *stamps);
        stamps.skip(count);
    }
}

fn repeated<T: Copy>(round: &[T]) -> Cow<'_, [T]> {
    match round.len() {
        len @ 1..SHORTEST_ROUND => round.repeat(SHORTEST_ROUND.div_ceil(len)).into(),
        _ => round.into(),
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::HashSet, net::IpAddr};

    use penstock_packet::{ethernet::HEADER_LEN as IP_AT, ipv4, ipv6, udp};
    use penstock_ports::Incoming;

    use super::*;
    use crate::{Endpoint, Family, Flows, SizeSpec, stamp::Stamp, template::UDP_PORT};

    fn traffic(family: Family, count: u32, vary: Vary) -> Traffic {
        let endpoints = (0..2).map(|port| Endpoint::for_port(port, family)).collect();
        Traffic::new(2, endpoints, &SizeSpec::Imix, Flows { count, vary }).unwrap()
    }

    fn next_frame(stream: &mut Stream, stamp: Stamp) -> Vec<u8> {
        let (mut heads, Stamp { trial, port, sequence, due }) = ([Outgoing::EMPTY], stamp);
        stream.fill(
            0,
            &mut heads,
            &mut Stamps { sequence, due: u64::from(due) << 32, ..Stamps::untimed(trial, port.into()) },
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
            let (mut stream, mut flows) = (Stream::new(&traffic, 7, 1, Share::WHOLE, 0), HashSet::new());
            // Enough frames for some checksums to come to zero.
            for _ in 0..200_000 {
                let stamp = Stamp { trial: 7, port: 1, sequence: random.u32(..), due: random.u32(..) };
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
                let (head, is_ipv6) = (Incoming::of(&frame, frame.len()), family == Family::Ipv6);
                let is_on = |head| [stamp.is_on_plain::<false>(&head), stamp.is_on_plain::<true>(&head)];
                assert_eq!(
                    (is_on(head), is_on(Incoming { len: head.len - 1, ..head })),
                    ([!is_ipv6, is_ipv6], [false; 2])
                );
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
                Stream::new(&traffic, 0, port, Share::WHOLE, 0),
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
        let stamp = Stamp { trial: 1, port: 0, sequence: 3, due: 4 };
        let frame =
            next_frame(&mut Stream::new(&traffic(Family::Ipv4, 1, Vary::Ip), 1, 0, Share::WHOLE, 0), stamp);
        let tagged = [&frame[..12], &[0x81, 0, 0, 7], &frame[12..]].concat();
        assert_eq!(Stamp::find(&tagged, tagged.len()), Some(stamp));
        assert!((0..tagged.len()).all(|len| Stamp::find(&tagged[..len], len).is_none()));
    }
}
