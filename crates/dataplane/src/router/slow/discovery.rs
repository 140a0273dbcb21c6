//! IPv6 neighbour solicitations and advertisements (RFC 4861).

use std::net::{IpAddr, Ipv6Addr};

use penstock_packet::{Mac, checksum::Sum, field, icmp, protocol};

use super::{Arrival, Case, Ip, errors::icmp_packet, sending::Way};
use crate::{
    PortIndex,
    router::{
        interface::{ALL_NODES, solicited_nodes},
        neighbors::Evidence,
        reasons::*,
    },
    stage::Edge,
};

const SOLICITATION: u8 = 135;
const ADVERTISEMENT: u8 = 136;
/// No router has passed on a packet that still has this hop limit.
const FROM_THIS_LINK: u8 = 255;
const LINK_LOCAL_PEER: IpAddr = IpAddr::V6(Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1));
const SOURCE_MAC: u8 = 1;
const TARGET_MAC: u8 = 2;
const ROUTER: u32 = 1 << 31;
const SOLICITED: u32 = 1 << 30;
const OVERRIDE: u32 = 1 << 29;

struct Message {
    kind: u8,
    flags: u32,
    target: Ipv6Addr,
    /// That of a solicitation's sender, or of an advertisement's target.
    mac: Option<Mac>,
}

fn mac_option(kind: u8) -> u8 {
    if kind == SOLICITATION { SOURCE_MAC } else { TARGET_MAC }
}

impl Message {
    /// Applies the checks of §7.1.
    fn read(ip: Ip, bytes: &[u8]) -> Option<Self> {
        let (header, (front, mut options)) = (icmp::Header::read(bytes)?, bytes.split_first_chunk::<24>()?);
        let (target, mut mac) = (Ipv6Addr::from(field::<16>(front, 8)), None);
        while let [kind, units, ..] = *options {
            let option = options.split_off(..8 * usize::from(units)).filter(|option| !option.is_empty())?;
            if kind == mac_option(header.kind) {
                mac = Some(Some(Mac(field(option, 2))).filter(|mac| units == 1 && mac.is_station())?);
            }
        }
        let sum =
            Sum::pseudo_header(ip.source(), ip.destination(), protocol::ICMPV6, bytes.len()).bytes(bytes);
        let suits_its_addresses = match header.kind {
            SOLICITATION if ip.source().is_unspecified() => {
                mac.is_none() && ip.destination() == solicited_nodes(target)
            }
            SOLICITATION => true,
            _ => {
                !(ip.source().is_unspecified()
                    || (ip.destination().is_multicast() && header.word & SOLICITED != 0))
            }
        };
        let is_valid = ip.hop_limit() == FROM_THIS_LINK && header.code == 0 && sum.finish() == 0;
        (is_valid && options.is_empty() && !target.is_multicast() && suits_its_addresses).then_some(Self {
            kind: header.kind,
            flags: header.word,
            target,
            mac,
        })
    }
}

impl Case<'_, '_> {
    /// Handles `ip` if it is one of these. One in fragments is not (RFC 6980).
    pub(super) fn take_discovery(&mut self, ip: Ip, arrival @ Arrival { port, .. }: Arrival) -> Option<Edge> {
        let is_discovery = |bytes: &&[u8]| matches!(bytes.first(), Some(&(SOLICITATION | ADVERTISEMENT)));
        let bytes = ip.icmp().filter(is_discovery).filter(|_| ip.source().is_ipv6())?;
        let Some(Message { kind, flags, target, mac }) = Message::read(ip, bytes) else {
            return Some(self.scope.drop(NEIGHBOR_MALFORMED));
        };
        let (router, now, interface) = (self.router, self.scope.context.now, &self.router.interfaces[port]);
        if kind == ADVERTISEMENT {
            let evidence =
                Evidence::Told { was_asked: flags & SOLICITED != 0, overrides: flags & OVERRIDE != 0 };
            let is_news = router.neighbors.hear((port, target.into()), mac, evidence, now);
            return Some(self.pass_to_host(arrival, is_news));
        } else if !interface.answers_to().any(|own| own == target) {
            return Some(self.pass_to_host(arrival, false));
        }
        // An anycast address has other owners, whose answers ours must not replace.
        let flags = ROUTER | if interface.has_address(target.into()) { OVERRIDE } else { 0 };
        let answer = |flags| Message { kind: ADVERTISEMENT, flags, target, mac: Some(interface.mac) };
        match ip.source() {
            IpAddr::V6(asker) if !asker.is_unspecified() => {
                mac.iter()
                    .for_each(|_| _ = router.neighbors.hear((port, asker.into()), mac, Evidence::Asked, now));
                self.send_discovery(port, asker, mac.unwrap_or(arrival.mac), &answer(flags | SOLICITED));
            }
            _ => self.send_discovery(port, ALL_NODES, group_mac(ALL_NODES), &answer(flags)),
        }
        Some(self.scope.consume())
    }

    /// Asks the group that `address` is in, or only the station that had it last.
    pub(super) fn solicit(&mut self, port: PortIndex, address: Ipv6Addr, last: Option<Mac>) {
        let to = if last.is_some() { address } else { solicited_nodes(address) };
        let mac = Some(self.router.interfaces[port].mac);
        let question = Message { kind: SOLICITATION, flags: 0, target: address, mac };
        self.send_discovery(port, to, last.unwrap_or(group_mac(to)), &question);
    }

    /// §7.2.6.
    pub(super) fn advertise_to_all(&mut self, port: PortIndex, own: Ipv6Addr) {
        let mac = Some(self.router.interfaces[port].mac);
        let news = Message { kind: ADVERTISEMENT, flags: ROUTER | OVERRIDE, target: own, mac };
        self.send_discovery(port, ALL_NODES, group_mac(ALL_NODES), &news);
    }

    fn send_discovery(&mut self, port: PortIndex, to: Ipv6Addr, to_mac: Mac, message: &Message) {
        let (interface, target) = (&self.router.interfaces[port], IpAddr::V6(message.target));
        let from = Some(target).filter(|&own| interface.has_address(own));
        let from = from.or_else(|| interface.address_for(target));
        let Some(from) = from.or_else(|| interface.address_for(LINK_LOCAL_PEER)) else { return };
        let mut body = message.target.octets().to_vec();
        message.mac.iter().for_each(|mac| body.extend([mac_option(message.kind), 1].iter().chain(&mac.0)));
        let header = icmp::Header { kind: message.kind, code: 0, word: message.flags };
        let mut packet = icmp_packet([from, to.into()], 0, 0, header, &body);
        packet[7] = FROM_THIS_LINK;
        // It is within any MTU that IPv6 allows, so sending cannot fail.
        let _ = self.send(Way::Ready(self.rewrite_to(port, to_mac)), &packet);
    }
}

/// RFC 2464 §7.
pub fn group_mac(group: Ipv6Addr) -> Mac {
    Mac::from_number(0x3333 << 32 | u64::from(group.to_bits() as u32))
}
