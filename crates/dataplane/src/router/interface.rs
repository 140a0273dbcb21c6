//! A port as the router sees it.

use std::net::{IpAddr, Ipv6Addr};

use ipnet::{IpNet, Ipv6Net};
use penstock_packet::Mac;

use crate::PortSettings;

pub struct Interface {
    pub mac: Mac,
    pub mtu: u16,
    pub addresses: Vec<IpNet>,
}

impl Interface {
    /// A port with IPv6 addresses gets a link-local one too if it has none (RFC 4291 §2.1).
    pub fn new(port: &PortSettings) -> Self {
        let mut addresses = port.addresses.clone();
        let mut ipv6 = addresses.iter().map(IpNet::addr).filter(IpAddr::is_ipv6).peekable();
        if ipv6.peek().is_some() && !ipv6.any(is_link_local) {
            let [a, b, c, d, e, f] = port.mac.0;
            let address = Ipv6Addr::from([0xfe, 0x80, 0, 0, 0, 0, 0, 0, a ^ 2, b, c, 0xff, 0xfe, d, e, f]);
            addresses.push(Ipv6Net::new_assert(address, 64).into());
        }
        Self { mac: port.mac, mtu: port.mtu, addresses }
    }

    /// The first and last address of each IPv4 subnet that has such (RFC 1812 §4.2.3.1, RFC 3021).
    pub fn broadcasts(&self) -> impl Iterator<Item = IpAddr> {
        let subnets =
            self.addresses.iter().filter(|subnet| subnet.addr().is_ipv4() && subnet.prefix_len() < 31);
        subnets.flat_map(|subnet| [subnet.network(), subnet.broadcast()])
    }

    /// Its addresses, and each IPv6 subnet's anycast address for routers (RFC 4291 §2.6.1).
    pub fn answers_to(&self) -> impl Iterator<Item = IpAddr> {
        let subnets =
            self.addresses.iter().filter(|subnet| subnet.addr().is_ipv6() && subnet.prefix_len() < 127);
        self.addresses.iter().map(IpNet::addr).chain(subnets.map(IpNet::network))
    }

    pub fn has_address(&self, address: IpAddr) -> bool {
        self.addresses.iter().any(|own| own.addr() == address)
    }

    /// The best of its addresses to talk to `peer` from: one in its subnet, else one of its scope.
    pub fn address_for(&self, peer: IpAddr) -> Option<IpAddr> {
        let is_usable = |own: &&IpNet| {
            own.addr().is_ipv4() == peer.is_ipv4() && (is_link_local(peer) || !is_link_local(own.addr()))
        };
        self.addresses.iter().filter(is_usable).min_by_key(|own| !own.contains(&peer)).map(IpNet::addr)
    }
}

pub fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}
