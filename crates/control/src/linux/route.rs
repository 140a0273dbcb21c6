//! A route as Linux has it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use netlink_packet_route::{
    AddressFamily,
    route::{
        RouteAddress, RouteAttribute, RouteFlags, RouteMessage, RouteNextHopFlags, RouteProtocol, RouteType,
        RouteVia,
    },
};

/// Where a route is. Linux can have several there, and uses the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub table: u32,
    pub prefix: IpNet,
    pub metric: u32,
}

/// What a route does. Many share each.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Way {
    /// An `RTN_` value.
    pub kind: u8,
    /// Sorted, since Linux gives an IPv6 route's in any order.
    pub legs: Vec<Leg>,
    /// Whether it is one of IPv6's multipath routes, whose legs come and go one by one.
    pub is_merged: bool,
    /// What else tells it from another at the same key: its protocol, source and nexthop object.
    marks: (u8, Option<IpAddr>, Option<u32>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Leg {
    pub interface: u32,
    pub gateway: Option<IpAddr>,
    pub weight: u16,
    /// Whether it puts a label or a tunnel's header on.
    pub encapsulates: bool,
}

impl Leg {
    fn read(interface: u32, weight: u16, attributes: &[RouteAttribute]) -> Self {
        let gateway = attributes.iter().find_map(|attribute| match attribute {
            RouteAttribute::Gateway(gateway) => address(gateway),
            RouteAttribute::Via(RouteVia::Inet6(gateway)) => Some((*gateway).into()),
            _ => None,
        });
        let encapsulates =
            attributes.iter().any(|attribute| matches!(attribute, RouteAttribute::EncapType(_)));
        Self { interface, gateway, weight, encapsulates }
    }
}

fn address(address: &RouteAddress) -> Option<IpAddr> {
    match *address {
        RouteAddress::Inet(address) => Some(address.into()),
        RouteAddress::Inet6(address) => Some(address.into()),
        _ => None,
    }
}

/// Leaves out what is no plain route for a destination, what Linux made for its own addresses, and
/// what a router advertisement brought, which any host on a link can send.
pub fn read(message: &RouteMessage) -> Option<(Key, Way)> {
    let (header, attributes) = (&message.header, &message.attributes);
    if matches!(header.protocol, RouteProtocol::Kernel | RouteProtocol::Ra)
        || header.flags.contains(RouteFlags::Cloned)
        || (header.tos, header.source_prefix_length) != (0, 0)
    {
        return None;
    }
    let mut destination = match header.address_family {
        AddressFamily::Inet => IpAddr::from(Ipv4Addr::UNSPECIFIED),
        AddressFamily::Inet6 => Ipv6Addr::UNSPECIFIED.into(),
        _ => return None,
    };
    let (mut table, mut metric, mut legs) = (header.table.into(), 0, Vec::new());
    let (mut source, mut object) = (None, None);
    for attribute in attributes {
        match attribute {
            RouteAttribute::Destination(found) => destination = address(found)?,
            RouteAttribute::Table(found) => table = *found,
            RouteAttribute::Priority(found) => metric = *found,
            RouteAttribute::PrefSource(found) => source = address(found),
            RouteAttribute::NhId(found) => object = Some(*found),
            RouteAttribute::Oif(interface) => legs.push(Leg::read(*interface, 1, attributes)),
            RouteAttribute::MultiPath(hops) => {
                let live = hops.iter().filter(|hop| !hop.flags.contains(RouteNextHopFlags::Dead));
                legs.extend(
                    live.map(|hop| Leg::read(hop.interface_index, u16::from(hop.hops) + 1, &hop.attributes)),
                );
            }
            _ => {}
        }
    }
    legs.sort_unstable();
    let is_merged = destination.is_ipv6()
        && header.kind == RouteType::Unicast
        && header.protocol != RouteProtocol::Ra
        && object.is_none()
        && legs.iter().all(|leg| leg.gateway.is_some());
    // Each leg of a merged route has marks of its own, and a message shows those of any one.
    let marks = if is_merged { Default::default() } else { (header.protocol.into(), source, object) };
    let prefix = IpNet::new(destination, header.destination_prefix_length).ok()?;
    Some((Key { table, prefix, metric }, Way { kind: header.kind.into(), legs, is_merged, marks }))
}
