//! MAC-IP bindings: a station may use only the addresses that are bound to it.

use std::{net::IpAddr, ops::RangeInclusive, sync::Arc};

use foldhash::HashMap;
use ipnet::IpNet;
use penstock_packet::{Mac, field, protocol};
use penstock_runtime::{DropReason, Packet};

use super::headers::{self, Content, Datagram, Part};
use crate::{
    PortSettings,
    plugin::{Batch, Stage, View},
    router::link_local,
};

const UNBOUND: DropReason = DropReason("unbound-source");
/// How an ARP message for IPv4 over Ethernet starts.
const ARP_KINDS: [u8; 6] = [0, 1, 8, 0, 6, 4];
const DHCP_REQUEST: [u16; 2] = [68, 67];

/// By port and MAC address.
pub struct Stations(HashMap<u64, Station>);

/// Its IPv4 and IPv6 addresses as numbers, in order and without overlaps.
#[derive(Default)]
struct Station([Vec<RangeInclusive<u128>>; 2]);

#[inline(always)]
fn station_key(port: u16, Mac([a, b, c, d, e, f]): Mac) -> u64 {
    u64::from_le_bytes([a, b, c, d, e, f, 0, 0]) | u64::from(port) << 48
}

impl Stations {
    pub fn new(ports: &[PortSettings]) -> Self {
        let mut prefixes = HashMap::<_, Vec<IpNet>>::default();
        for (port, settings) in ports.iter().enumerate() {
            for binding in &settings.filters.bindings {
                let own = prefixes.entry(station_key(port as u16, binding.mac)).or_default();
                own.push(binding.addresses);
                // No station gets by in IPv6 without a link-local address.
                if let IpNet::V6(_) = binding.addresses {
                    own.push(IpAddr::from(link_local(binding.mac)).into());
                }
            }
        }
        let station = |prefixes: Vec<IpNet>| {
            let mut station = Station::default();
            for prefix in IpNet::aggregate(&prefixes) {
                station.0[usize::from(prefix.addr().is_ipv6())]
                    .push(number(prefix.network())..=number(prefix.broadcast()));
            }
            station
        };
        Self(prefixes.into_iter().map(|(key, prefixes)| (key, station(prefixes))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    fn check(&self, packet: &Packet) -> Result<(), DropReason> {
        let mac = field(packet.window(), 6);
        let station = self.0.get(&station_key(packet.port, Mac(mac))).ok_or(UNBOUND)?;
        let is_plainly_bound =
            Datagram::ordinary(packet).is_some_and(|it| station.has(it.flow.is_ipv6, it.flow.source));
        (is_plainly_bound || station.may_send(mac, packet, headers::read(packet)?))
            .then_some(())
            .ok_or(UNBOUND)
    }
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

impl Station {
    #[inline(always)]
    fn has(&self, is_ipv6: bool, address: u128) -> bool {
        let ranges = &self.0[usize::from(is_ipv6)];
        ranges
            .get(ranges.partition_point(|range| *range.end() < address))
            .is_some_and(|it| *it.start() <= address)
    }

    #[inline(never)]
    fn may_send(&self, mac: [u8; 6], packet: &Packet, content: Content) -> bool {
        match content {
            Content::Other => true,
            Content::Arp(message) => message.first_chunk::<28>().is_some_and(|message| {
                let address = |at| u32::from_be_bytes(field(message, at)).into();
                // A probe claims its target (RFC 5227 §2.1.1).
                let claimed = if address(14) == 0 { address(24) } else { address(14) };
                message.starts_with(&ARP_KINDS) && field(message, 8) == mac && self.has(false, claimed)
            }),
            Content::Ip(datagram) => {
                let flow = datagram.flow;
                // Those are what a station sends before it has an address.
                let may_be_nameless = match flow.is_ipv6 {
                    false => flow.protocol == protocol::UDP && flow.ports == Some(DHCP_REQUEST),
                    true => matches!(datagram.icmp_type(), Some(131 | 133 | 135 | 143)),
                };
                (self.has(flow.is_ipv6, flow.source) || flow.source == 0 && may_be_nameless)
                    && (!flow.is_ipv6 || self.is_true_in_discovery(mac, packet, &datagram))
            }
        }
    }

    /// Whether what a neighbour discovery message says of its sender is so (RFC 4861 §4).
    fn is_true_in_discovery(&self, mac: [u8; 6], packet: &Packet, datagram: &Datagram) -> bool {
        let (options_at, claims_target) = match datagram.icmp_type() {
            Some(133) => (8, false),
            Some(134) => (16, false),
            Some(135) => (24, datagram.flow.source == 0),
            Some(136) => (24, true),
            _ => return true,
        };
        // Options could hide in a later fragment (RFC 6980), or beyond the first buffer.
        let Some((fixed, mut options)) = datagram.transport.split_at_checked(options_at) else {
            return false;
        };
        if datagram.part != Part::Whole || packet.is_chained() {
            return false;
        }
        while let Some(&[kind, units]) = options.first_chunk() {
            match options.split_at_checked(usize::from(units) * 8) {
                Some((option, rest)) if units > 0 && (!matches!(kind, 1 | 2) || option[2..] == mac) => {
                    options = rest
                }
                _ => return false,
            }
        }
        !claims_target || self.has(true, u128::from_be_bytes(field(fixed, 8)))
    }
}

pub struct Check {
    pub stations: Arc<Stations>,
}

impl Stage for Check {
    fn process(&mut self, batch: &mut Batch) {
        batch.for_each(|frame| {
            if let Err(DropReason(reason)) = self.stations.check(frame.view().packet) {
                frame.discard(reason);
            }
        });
    }

    fn explain(&self, View { packet, .. }: View) -> Option<String> {
        let mac = Mac(field(packet.window(), 6));
        Some(match self.stations.check(packet) {
            Ok(()) => format!("{mac} may send it"),
            Err(_) if self.stations.0.contains_key(&station_key(packet.port, mac)) => {
                format!("the bindings of {mac} do not cover it")
            }
            Err(_) => format!("{mac} has no binding"),
        })
    }
}
