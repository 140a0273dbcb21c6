//! IPv4 and IPv6 routing (RFC 1812, RFC 8200, RFC 4443).
//!
//! The stages handle the packet that needs nothing but a look-up and a rewrite. They leave every
//! other to plain code that handles all cases: [`admit`] on input, and [`slow`] after the look-up.

mod admit;
mod ecmp;
mod forward;
mod input;
mod interface;
mod next_hops;
mod reasons;
pub mod settings;
mod slow;
#[cfg(test)]
mod tests;

use std::{collections::HashSet, io, net::IpAddr, sync::Arc};

use forward::{Forward, Ipv4, Ipv6};
use interface::Interface;
use ipnet::IpNet;
use next_hops::{Action, NextHops};
use penstock_runtime::publish::{Domain, Reader};
use penstock_tables::prefix::{Address, PrefixLookup, PrefixTable};

use crate::{PortIndex, Settings, features::Feature, graph::Graph};

/// Set on a packet that passed the input checks but must not be forwarded by the fast path.
const UNUSUAL: u16 = 1;

/// What the router's workers share.
pub struct Router {
    /// One for each port. One that is not routed has no addresses.
    interfaces: Vec<Interface>,
    routed: Vec<PortIndex>,
    /// Our own and our subnets' broadcast addresses, from which no other station sends.
    false_sources: HashSet<IpAddr>,
    next_hops: NextHops,
    ipv4: PrefixLookup<[u8; 4]>,
    ipv6: PrefixLookup<[u8; 16]>,
    icmp_errors_per_second: u32,
}

impl Router {
    /// The router for the ports that are in no patch or bridge, if there are any.
    pub fn new(settings: &Settings, domain: &Domain) -> io::Result<Option<Arc<Self>>> {
        let patched = settings.patches.iter().flat_map(|patch| &patch.ports);
        let taken: HashSet<_> =
            patched.chain(settings.bridges.iter().flat_map(|bridge| &bridge.ports)).collect();
        let routed: Vec<_> = (0..settings.ports.len()).filter(|port| !taken.contains(port)).collect();
        let Some(&first) = routed.first() else { return Ok(None) };

        let (routing, interfaces) =
            (&settings.routing, settings.ports.iter().map(Interface::new).collect::<Vec<_>>());
        let mut next_hops = NextHops::new(&interfaces, &routing.neighbors, interfaces[first].mac);
        let targets: Vec<u32> = routing.targets.iter().map(|target| next_hops.for_target(target)).collect();
        let own = own_prefixes(&interfaces, &mut next_hops);
        // Of equal prefixes the later counts.
        let prefixes = || {
            routing
                .routes
                .iter()
                .map(|route| (route.prefix, targets[route.target as usize]))
                .chain(own.clone())
        };
        let ipv4 = table(domain, prefixes(), &next_hops, |address| match address {
            IpAddr::V4(address) => Some(address.octets()),
            IpAddr::V6(_) => None,
        })?;
        let ipv6 = table(domain, prefixes(), &next_hops, |address| match address {
            IpAddr::V4(_) => None,
            IpAddr::V6(address) => Some(address.octets()),
        })?;

        let unicast = interfaces.iter().flat_map(Interface::answers_to);
        let unicast = unicast.filter(|&address| !interface::is_link_local(address));
        let false_sources = unicast.chain(interfaces.iter().flat_map(Interface::broadcasts)).collect();
        let icmp_errors_per_second = routing.icmp_errors_per_second;
        Ok(Some(Arc::new(Self {
            interfaces,
            routed,
            false_sources,
            next_hops,
            ipv4,
            ipv6,
            icmp_errors_per_second,
        })))
    }

    /// The next hop for one address.
    fn look_up(&self, reader: &Reader, address: IpAddr) -> u32 {
        match address {
            IpAddr::V4(address) => self.ipv4.get(reader, address.octets()),
            IpAddr::V6(address) => self.ipv6.get(reader, address.octets()),
        }
    }
}

impl Feature for Arc<Router> {
    fn attach(&self, graph: &mut Graph) {
        let ipv6 = graph.add_stage("ip6-forward".into(), Forward::<Ipv6>::new(Arc::clone(self)));
        let ipv4 = graph.add_stage("ip4-forward".into(), Forward::<Ipv4>::new(Arc::clone(self)));
        let input = graph.add_stage("ip-input".into(), input::Input::new(Arc::clone(self), ipv4, ipv6));
        self.routed.iter().for_each(|&port| graph.connect(port, input));
    }
}

/// The ports' subnets, then their broadcast addresses, then the addresses that are ours.
fn own_prefixes(interfaces: &[Interface], next_hops: &mut NextHops) -> Vec<(IpNet, u32)> {
    let mut prefixes = Vec::new();
    // Backwards, so that the first port to have a subnet keeps it.
    for (port, interface) in interfaces.iter().enumerate().rev() {
        prefixes.extend(interface.addresses.iter().map(|address| (address.trunc(), next_hops.on_link(port))));
    }
    let (broadcast, local) = (next_hops.add(Action::Broadcast), next_hops.add(Action::Local));
    prefixes
        .extend(interfaces.iter().flat_map(Interface::broadcasts).map(|address| (address.into(), broadcast)));
    prefixes.extend(interfaces.iter().flat_map(Interface::answers_to).map(|address| (address.into(), local)));
    prefixes
}

/// One family's table. A neighbour that is reached directly gets an entry of its own, which keeps
/// its packets on the fast path.
fn table<A: Address>(
    domain: &Domain,
    prefixes: impl Iterator<Item = (IpNet, u32)>,
    next_hops: &NextHops,
    bytes: impl Fn(IpAddr) -> Option<A>,
) -> io::Result<PrefixLookup<A>> {
    let prefixes =
        prefixes.filter_map(|(prefix, hop)| Some((bytes(prefix.addr())?, prefix.prefix_len(), hop)));
    let mut table = PrefixTable::new(domain, prefixes)?;
    let (lookup, mut reader) = (table.lookup(), domain.reader());
    for (port, address, hop) in next_hops.neighbors() {
        if let Some(address) = bytes(address)
            && *next_hops.action(lookup.get(&reader, address)) == Action::OnLink(port)
        {
            // At rest, so that the nodes which this replaces can be reused at once.
            reader.rest(|| table.insert(address, A::BITS, hop))?;
        }
    }
    Ok(lookup)
}
