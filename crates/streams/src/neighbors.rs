//! ARP (RFC 826) and neighbour discovery (RFC 4861), for the hosts that a port stands for.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    ops::RangeInclusive,
};

use penstock_packet::{
    Mac, be16,
    checksum::Sum,
    ethernet::{self, ether_type},
    field, icmp, ipv6, protocol,
};

/// Ethernet and IPv4, and the lengths of their addresses.
const ARP_FORMAT: [u8; 6] = [0, 1, 8, 0, 6, 4];
const ARP_REQUEST: u8 = 1;
const ARP_REPLY: u8 = 2;
const SOLICITATION: u8 = 135;
const ADVERTISEMENT: u8 = 136;
const SOLICITED_AND_OVERRIDING: u32 = 0x6000_0000;
const SHORTEST_FRAME: usize = 60;

/// The hosts behind a port, who share one MAC address.
#[derive(Clone, Debug, Default)]
pub struct Station {
    /// What it answers with.
    pub mac: Mac,
    /// What it answers for, on any VLAN.
    pub addresses: Vec<RangeInclusive<IpAddr>>,
    /// By address and VLANs.
    next_hops: BTreeMap<(IpAddr, Vec<u16>), Option<Mac>>,
}

/// One end of a question about an address.
type Party = (Mac, IpAddr);

enum Message {
    Question { asker: Party, about: IpAddr },
    Answer(Party),
}

/// What a frame is to a station.
pub(crate) enum Heard {
    NotForIt,
    Noted,
    Answered(Vec<u8>),
}

impl Station {
    /// One that answers for no address.
    pub fn new(mac: Mac) -> Self {
        Self { mac, ..Self::default() }
    }

    /// The address from which it asks for `next_hop`: its nearest, or else a stream's `source`.
    pub fn asker(&self, next_hop: IpAddr, source: Option<IpAddr>) -> Option<IpAddr> {
        let after = |ip| match ip {
            IpAddr::V4(ip) => Ipv4Addr::from_bits(ip.to_bits().wrapping_add(1)).into(),
            IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits().wrapping_add(1)).into(),
        };
        // A range may begin with the next hop itself.
        let firsts = self.addresses.iter().flat_map(|range| {
            [*range.start(), after(*range.start())].into_iter().filter(|ip| range.contains(ip))
        });
        let is_fit =
            |ip: &IpAddr| ip.is_ipv4() == next_hop.is_ipv4() && *ip != next_hop && !ip.is_unspecified();
        let unshared_bits = |&ip: &IpAddr| u128::BITS - (bits(ip) ^ bits(next_hop)).leading_zeros();
        firsts.filter(is_fit).min_by_key(unshared_bits).or(source.filter(is_fit))
    }

    /// The frame in which `own` asks for `next_hop` under these VLAN `tags`. It answers for `own` from then on.
    pub(crate) fn ask(&mut self, own: IpAddr, next_hop: IpAddr, tags: &[u8]) -> Vec<u8> {
        self.next_hops.entry((next_hop, vlans(tags))).or_default();
        if !self.addresses.iter().any(|range| range.contains(&own)) {
            self.addresses.push(own..=own);
        }
        match (own, next_hop) {
            (IpAddr::V6(own), IpAddr::V6(about)) => {
                let group = Ipv6Addr::from_bits(0xff02 << 112 | 0x1_ff00_0000 | about.to_bits() & 0xff_ffff);
                let mac = Mac::from_number(0x3333 << 32 | u64::from(group.to_bits() as u32));
                self.discovery(SOLICITATION, tags, own, (mac, group), about)
            }
            _ => self.arp(ARP_REQUEST, tags, own, (Mac::BROADCAST, next_hop)),
        }
    }

    pub(crate) fn found(&self, next_hop: IpAddr, tags: &[u8]) -> Option<Mac> {
        *self.next_hops.get(&(next_hop, vlans(tags)))?
    }

    pub(crate) fn hear(&mut self, frame: &[u8]) -> Heard {
        let tags = tags_of(frame);
        match read(frame) {
            Some(Message::Answer((mac, ip))) => match self.next_hops.get_mut(&(ip, vlans(tags))) {
                Some(found) => {
                    *found = Some(mac);
                    Heard::Noted
                }
                None => Heard::NotForIt,
            },
            // An answer to a device that probes or announces an address would make it give that up.
            Some(Message::Question { asker: (mac, ip), about })
                if !ip.is_unspecified()
                    && ip != about
                    && self.addresses.iter().any(|range| range.contains(&about))
                    && self.next_hops.keys().all(|(next_hop, _)| *next_hop != about) =>
            {
                Heard::Answered(match (about, ip) {
                    (IpAddr::V6(own), IpAddr::V6(ip)) => {
                        self.discovery(ADVERTISEMENT, tags, own, (mac, ip), own)
                    }
                    _ => self.arp(ARP_REPLY, tags, about, (mac, ip)),
                })
            }
            _ => Heard::NotForIt,
        }
    }

    fn arp(&self, operation: u8, tags: &[u8], own: IpAddr, (mac, ip): Party) -> Vec<u8> {
        let [own, ip] =
            [own, ip].map(|ip| if let IpAddr::V4(ip) = ip { ip } else { Ipv4Addr::UNSPECIFIED }.octets());
        let target = if operation == ARP_REQUEST { Mac::default() } else { mac };
        self.frame(
            mac,
            tags,
            ether_type::ARP,
            &[&ARP_FORMAT, &[0, operation], &self.mac.0, &own, &target.0, &ip],
        )
    }

    fn discovery(
        &self,
        kind: u8,
        tags: &[u8],
        own: Ipv6Addr,
        to: (Mac, Ipv6Addr),
        about: Ipv6Addr,
    ) -> Vec<u8> {
        let (word, option) = if kind == SOLICITATION { (0, 1) } else { (SOLICITED_AND_OVERRIDING, 2) };
        let body = [&about.octets()[..], &[option, 1], &self.mac.0].concat();
        let len = icmp::HEADER_LEN + body.len();
        let pseudo_header = Sum::pseudo_header(own.into(), to.1.into(), protocol::ICMPV6, len);
        let header = icmp::Header { kind, code: 0, word }.to_bytes(pseudo_header, &body);
        let ip = ipv6::Header { hop_limit: 255, ..ipv6::Header::new(own, to.1, protocol::ICMPV6) };
        self.frame(to.0, tags, ether_type::IPV6, &[&ip.to_bytes(len), &header, &body])
    }

    fn frame(&self, to: Mac, tags: &[u8], ether_type: u16, pieces: &[&[u8]]) -> Vec<u8> {
        let mut frame = [&to.0[..], &self.mac.0, tags, &ether_type.to_be_bytes(), &pieces.concat()].concat();
        frame.resize(frame.len().max(SHORTEST_FRAME), 0);
        frame
    }
}

/// The VLAN tags of `frame`, each with its type.
pub(crate) fn tags_of(frame: &[u8]) -> &[u8] {
    let rest = frame.get(12..).unwrap_or_default();
    let is_tag =
        |tag: &&[u8; 4]| matches!(be16(*tag, 0), ether_type::VLAN | ether_type::SERVICE_VLAN | 0x9100);
    &rest[..ethernet::TAG_LEN * rest.as_chunks().0.iter().take_while(is_tag).count()]
}

fn bits(ip: IpAddr) -> u128 {
    match ip {
        IpAddr::V4(ip) => ip.to_bits().into(),
        IpAddr::V6(ip) => ip.to_bits(),
    }
}

/// A tag that gives only a priority names no VLAN.
fn vlans(tags: &[u8]) -> Vec<u16> {
    tags.chunks_exact(ethernet::TAG_LEN).map(|tag| be16(tag, 2) & 0xfff).filter(|&id| id != 0).collect()
}

/// Whether `frame` is worth a station's hearing.
#[inline]
pub(crate) fn is_about_neighbors(frame: &[u8]) -> bool {
    read(frame).is_some()
}

#[inline]
fn read(frame: &[u8]) -> Option<Message> {
    let (kind, packet) = frame.get(12 + tags_of(frame).len()..)?.split_first_chunk()?;
    let message = match u16::from_be_bytes(*kind) {
        ether_type::ARP if packet.len() >= 28 && packet.starts_with(&ARP_FORMAT) => {
            let sender = (Mac(field(packet, 8)), field::<4>(packet, 14).into());
            match [packet[6], packet[7]] {
                [0, ARP_REQUEST] => Message::Question { asker: sender, about: field::<4>(packet, 24).into() },
                [0, ARP_REPLY] => Message::Answer(sender),
                _ => return None,
            }
        }
        ether_type::IPV6 if packet.len() >= 64 && packet[6..8] == [protocol::ICMPV6, 255] => {
            let has_option = packet.len() >= 72 && matches!(packet[64..66], [1 | 2, 1]);
            let mac = Mac(if has_option { field(packet, 66) } else { field(frame, 6) });
            let [source, about] = [8, 48].map(|at| IpAddr::from(field::<16>(packet, at)));
            match packet[40] {
                SOLICITATION => Message::Question { asker: (mac, source), about },
                ADVERTISEMENT => Message::Answer((mac, about)),
                _ => return None,
            }
        }
        _ => return None,
    };
    let (Message::Question { asker: (mac, _), .. } | Message::Answer((mac, _))) = message;
    mac.is_station().then_some(message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn station(number: u64, ranges: &[[&str; 2]]) -> Station {
        let addresses = ranges.iter().map(|[first, last]| ip(first)..=ip(last)).collect();
        Station { addresses, ..Station::new(Mac::from_number(2 << 40 | number)) }
    }

    fn ip(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    #[test]
    fn it_asks_from_the_next_hops_own_subnet() {
        let station = station(1, &[["10.0.0.2", "10.0.0.2"], ["10.0.1.1", "10.0.1.9"]]);
        let asker = |next_hop| station.asker(ip(next_hop), Some(ip("fd00::9")));
        assert_eq!(
            ["10.0.0.1", "10.0.1.1", "fd00::1"].map(asker),
            ["10.0.0.2", "10.0.1.2", "fd00::9"].map(ip).map(Some)
        );
    }

    #[test]
    fn an_answer_holds_for_its_vlan_and_a_probe_gets_none() {
        for [own, router, none] in [["10.0.0.2", "10.0.0.1", "0.0.0.0"], ["fd00::2", "fd00::1", "::"]] {
            let (mut host, mut far, tag) = (station(1, &[]), station(2, &[[router; 2]]), [0x81, 0, 0, 7]);
            let Heard::Answered(answer) = far.hear(&host.ask(ip(own), ip(router), &tag)) else {
                panic!("no answer")
            };
            host.ask(ip(own), ip(router), &[]);
            assert!((0..answer.len() - 14).all(|len| read(&answer[..len]).is_none_or(|_| len >= 46)));
            assert!(matches!(host.hear(&answer), Heard::Noted));
            assert_eq!([&tag[..], &[]].map(|tags| host.found(ip(router), tags)), [Some(far.mac), None]);
            assert!(matches!(far.hear(&host.ask(ip(none), ip(router), &[])), Heard::NotForIt));
        }
    }
}
