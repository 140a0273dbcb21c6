//! Which header may follow which, and how the first then names the second.

use penstock_packet::{ethernet::ether_type, protocol};

use super::Kind::{self, *};

/// For a payload that is no protocol's: IEEE 802's first for experiments, and RFC 3692's.
const EXPERIMENTAL_ETHER_TYPE: u16 = 0x88b5;
const EXPERIMENTAL_PROTOCOL: u8 = 253;

/// A header cannot follow the one before it.
pub(super) struct Misfit;

/// The field by which `kind` announces the headers `after` it, if it has one, and its value.
pub(super) fn link(kind: Kind, after: &[Kind]) -> Result<Option<(&'static str, u16)>, Misfit> {
    let next = after.first().copied().unwrap_or(Raw);
    let by_ether_type = |value| Some(("ether_type", value));
    Ok(match (kind, next) {
        (Ethernet, Vlan) if after.get(1) == Some(&Vlan) => by_ether_type(ether_type::SERVICE_VLAN),
        (Ethernet | Vlan, Vlan) => by_ether_type(ether_type::VLAN),
        (Geneve | Gre, Ethernet) => by_ether_type(ether_type::BRIDGED),
        (Ethernet | Vlan | Geneve | Gre, _) => by_ether_type(match next {
            Ipv4 => ether_type::IPV4,
            Ipv6 => ether_type::IPV6,
            Mpls => 0x8847,
            Raw => EXPERIMENTAL_ETHER_TYPE,
            _ => return Err(Misfit),
        }),
        (Ipv4, Icmpv6) | (Ipv6, Icmp) => return Err(Misfit),
        (Ipv4, _) => Some(("protocol", protocol_of(next).ok_or(Misfit)?.into())),
        (Ipv6, _) => Some(("next_header", protocol_of(next).ok_or(Misfit)?.into())),
        (Mpls, Mpls | Ipv4 | Ipv6 | Ethernet | Raw) => Some(("bottom", (next != Mpls).into())),
        (Udp, Vxlan) => Some(("dst_port", 4789)),
        (Udp, Geneve) => Some(("dst_port", 6081)),
        (Udp, Gtpu) => Some(("dst_port", 2152)),
        (Udp, Mpls) => Some(("dst_port", 6635)),
        (Udp, Gre) => Some(("dst_port", 4754)),
        (Vxlan, Ethernet) | (Gtpu, Ipv4 | Ipv6) | (Raw, _) | (_, Raw) => None,
        _ => return Err(Misfit),
    })
}

/// The number by which IP carries `kind`.
pub(super) fn protocol_of(kind: Kind) -> Option<u8> {
    Some(match kind {
        Ipv4 => protocol::IPV4,
        Ipv6 => protocol::IPV6,
        Udp => protocol::UDP,
        Tcp => protocol::TCP,
        Icmp => protocol::ICMP,
        Icmpv6 => protocol::ICMPV6,
        Gre => protocol::GRE,
        Mpls => 137,
        Ethernet => protocol::ETHERNET,
        Raw => EXPERIMENTAL_PROTOCOL,
        Vlan | Vxlan | Geneve | Gtpu => return None,
    })
}

/// The kinds that may follow `kind`, for a message.
pub(super) fn followers(kind: Kind) -> String {
    let fitting = Kind::ALL.into_iter().filter(|&next| link(kind, &[next]).is_ok());
    fitting.map(Kind::name).collect::<Vec<_>>().join(", ")
}
