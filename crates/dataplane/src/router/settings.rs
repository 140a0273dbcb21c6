use std::net::IpAddr;

use ipnet::IpNet;
use penstock_packet::Mac;

use crate::PortIndex;

/// What the router knows beyond its ports' addresses, whose subnets it routes by itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoutingSettings {
    /// One for each prefix, with no host bits set, in any order. A port's subnet wins over a route
    /// for the very same prefix.
    pub routes: Vec<Route>,
    /// What the routes lead to. Many routes share each.
    pub targets: Vec<Target>,
    /// One for each address and port.
    pub neighbors: Vec<Neighbor>,
    /// The ICMP errors that each worker may send in a second, for each family; 0 for none.
    pub icmp_errors_per_second: u32,
}

impl RoutingSettings {
    /// The most routes in each family.
    pub const MOST_ROUTES: usize = 1 << 24;
    /// The most distinct targets, and the most neighbours.
    pub const MOST_TARGETS: usize = 1 << 20;
}

impl Default for RoutingSettings {
    fn default() -> Self {
        Self { routes: Vec::new(), targets: Vec::new(), neighbors: Vec::new(), icmp_errors_per_second: 1000 }
    }
}

/// A prefix and what becomes of its packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Route {
    pub prefix: IpNet,
    /// A position in [`RoutingSettings::targets`].
    pub target: u32,
}

/// What a route does with a packet.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// Sends it by one of 1 to [`Hop::MOST`] hops, chosen by its flow.
    Hops(Vec<Hop>),
    /// Drops it silently.
    Blackhole,
    /// Drops it, and says that the destination is unreachable.
    Unreachable,
    /// Drops it, and says that this is prohibited.
    Prohibit,
}

/// One way out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Hop {
    /// A routed port.
    pub port: PortIndex,
    /// The next router, of either family; `None` if destinations are on the link.
    pub gateway: Option<IpAddr>,
    /// Its share of the flows, from 1 to [`Hop::MOST_WEIGHT`].
    pub weight: u16,
}

impl Hop {
    /// The most hops of one route.
    pub const MOST: usize = 64;
    /// The greatest weight.
    pub const MOST_WEIGHT: u16 = 256;
}

/// The Ethernet address of a station on a routed port's link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Neighbor {
    pub address: IpAddr,
    pub mac: Mac,
    pub port: PortIndex,
}
