//! The addresses and routes of the pod's end. The calling thread is in the pod's namespace.

use std::{
    io::{self, ErrorKind},
    net::IpAddr,
};

use ipnet::IpNet;
use netlink_packet_core::{NLM_F_APPEND, NLM_F_CREATE};
use netlink_packet_route::{
    AddressFamily,
    address::{AddressAttribute, AddressFlags, AddressMessage},
    route::{
        RouteAddress, RouteAttribute, RouteHeader, RouteMessage, RouteMetric, RouteProtocol, RouteScope,
        RouteType,
    },
};
use penstock_host::netlink;
use penstock_ports::kernel::Interface;

use super::{set_option, set_up};
use crate::ipam::{Lease, Route};

fn family(prefix: IpNet) -> AddressFamily {
    if prefix.addr().is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 }
}

fn find(name: &str) -> io::Result<Interface> {
    Interface::named(name)?.ok_or_else(|| io::Error::other("it is gone"))
}

/// Brings it up. If it `is_routed`, only the gateway is on its link.
pub fn configure(name: &str, lease: &Lease, is_routed: bool) -> io::Result<()> {
    let index = find(name)?.index;
    let about =
        |what: String| move |error: io::Error| io::Error::new(error.kind(), format!("{what}: {error}"));
    if lease.ips.iter().any(|ip| ip.address.addr().is_ipv6()) {
        set_option("ipv6", name, "disable_ipv6", "0")?;
        // IPAM has seen to it that no address is a duplicate, and a probe would hold up the first second.
        set_option("ipv6", name, "accept_dad", "0")?;
    }
    set_up(name)?;
    let mut routes = Vec::new();
    for ip in &lease.ips {
        add_address(index, ip.address, is_routed).map_err(about(format!("address {}", ip.address)))?;
        if let (true, Some(gateway)) = (is_routed, ip.gateway) {
            routes.push(Route { dst: gateway.into(), ..Route::default() });
            routes.push(Route { dst: ip.address, gw: Some(gateway), ..Route::default() });
        }
    }
    for route in &lease.routes {
        let usual =
            lease.gateways().into_iter().find(|gateway| gateway.is_ipv4() == route.dst.addr().is_ipv4());
        let is_on_link = route.scope.is_some_and(|scope| RouteScope::from(scope) == RouteScope::Link);
        routes.push(Route { gw: route.gw.or(usual.filter(|_| !is_on_link)), ..route.clone() });
    }
    routes.iter().try_for_each(|route| match add_route(index, route) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome.map_err(about(format!("route to {}", route.dst))),
    })
}

fn add_address(index: u32, address: IpNet, is_routed: bool) -> io::Result<()> {
    let mut message = AddressMessage::default();
    (message.header.index, message.header.family) = (index, family(address));
    message.header.prefix_len = address.prefix_len();
    let mut flags = AddressFlags::empty();
    flags.set(AddressFlags::Nodad, address.addr().is_ipv6());
    flags.set(AddressFlags::Noprefixroute, is_routed);
    message.attributes = vec![
        AddressAttribute::Local(address.addr()),
        AddressAttribute::Address(address.addr()),
        AddressAttribute::Flags(flags),
    ];
    netlink::tell(libc::RTM_NEWADDR, NLM_F_CREATE, &message)
}

/// It goes behind any that another interface has for the same prefix.
fn add_route(index: u32, route: &Route) -> io::Result<()> {
    let usual_scope = if route.gw.is_some() { RouteScope::Universe } else { RouteScope::Link };
    let mut message = RouteMessage::default();
    message.header = RouteHeader {
        address_family: family(route.dst),
        destination_prefix_length: route.dst.prefix_len(),
        table: RouteHeader::RT_TABLE_MAIN,
        protocol: RouteProtocol::Boot,
        scope: route.scope.map_or(usual_scope, Into::into),
        kind: RouteType::Unicast,
        ..RouteHeader::default()
    };
    let metrics: Vec<_> =
        route.mtu.map(RouteMetric::Mtu).into_iter().chain(route.advmss.map(RouteMetric::Advmss)).collect();
    let attributes = [
        Some(RouteAttribute::Destination(route.dst.network().into())),
        Some(RouteAttribute::Oif(index)),
        route.gw.map(|gateway| RouteAttribute::Gateway(gateway.into())),
        route.priority.map(RouteAttribute::Priority),
        route.table.map(RouteAttribute::Table),
        (!metrics.is_empty()).then_some(RouteAttribute::Metrics(metrics)),
    ];
    message.attributes = attributes.into_iter().flatten().collect();
    netlink::tell(libc::RTM_NEWROUTE, NLM_F_CREATE | NLM_F_APPEND, &message)
}

/// Fails unless it is up and has all of `lease`.
pub fn check(name: &str, lease: &Lease) -> io::Result<()> {
    let Interface { index, is_running, .. } = find(name)?;
    let (mut addresses, mut routes) = (Vec::new(), Vec::new());
    netlink::dump(libc::RTM_GETADDR, &AddressMessage::default(), |message| {
        for found in message.read::<AddressMessage>().iter().filter(|found| found.header.index == index) {
            addresses.extend(found.attributes.iter().filter_map(|attribute| match *attribute {
                AddressAttribute::Address(address) => IpNet::new(address, found.header.prefix_len).ok(),
                _ => None,
            }));
        }
    })?;
    netlink::dump(libc::RTM_GETROUTE, &RouteMessage::default(), |message| {
        routes.extend(message.read::<RouteMessage>().and_then(|found| prefix_by(index, &found)));
    })?;
    let fault = if !is_running {
        "it is down".into()
    } else if let Some(ip) = lease.ips.iter().find(|ip| !addresses.contains(&ip.address)) {
        format!("it has lost the address {}", ip.address)
    } else if let Some(route) = lease.routes.iter().find(|route| !routes.contains(&route.dst.trunc())) {
        format!("it has lost the route to {}", route.dst)
    } else {
        return Ok(());
    };
    Err(io::Error::other(fault))
}

/// The prefix of `route`, if it leads out of the interface `index`.
fn prefix_by(index: u32, route: &RouteMessage) -> Option<IpNet> {
    let is_ipv4 = route.header.address_family == AddressFamily::Inet;
    let (mut address, mut is_ours) =
        (if is_ipv4 { IpAddr::from([0u8; 4]) } else { IpAddr::from([0u8; 16]) }, false);
    for attribute in &route.attributes {
        match attribute {
            RouteAttribute::Destination(RouteAddress::Inet(found)) => address = (*found).into(),
            RouteAttribute::Destination(RouteAddress::Inet6(found)) => address = (*found).into(),
            RouteAttribute::Oif(found) => is_ours = *found == index,
            RouteAttribute::MultiPath(hops) => is_ours = hops.iter().any(|hop| hop.interface_index == index),
            _ => {}
        }
    }
    IpNet::new(address, route.header.destination_prefix_length).ok().filter(|_| is_ours)
}
