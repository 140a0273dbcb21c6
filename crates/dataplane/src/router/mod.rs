//! IPv4 and IPv6 routing (RFC 1812, RFC 8200, RFC 4443). Each VRF is a router of its own.
//!
//! The stages handle the packet that needs nothing but a look-up and a rewrite. They leave every
//! other to plain code that handles all cases: [`admit`] on input, and [`slow`] after the look-up.
//! Workers share a [`Router`], whose routes the control thread changes through its [`Fib`].

mod admit;
mod ecmp;
mod explain;
mod fib;
mod forward;
mod input;
mod interface;
mod neighbors;
mod next_hops;
mod one_pass;
mod ping;
mod reasons;
pub mod settings;
mod short_cut;
mod slow;
mod srv6;
#[cfg(test)]
pub mod tests;

use std::{
    collections::HashSet,
    io,
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32},
    },
};

pub use ecmp::flow_hash;
use fib::Fib;
pub use fib::{Owner, RouteChange, RouteEntry, RouteError};
use forward::{Forward, Ipv4, Ipv6};
use interface::Interface;
pub use interface::link_local;
use neighbors::Neighbors;
pub use neighbors::{NeighborEntry, NeighborState};
use next_hops::NextHops;
use penstock_runtime::publish::Reader;
use penstock_tables::prefix::PrefixLookup;
use ping::Pings;
pub use ping::{Echo, Outcome, Pinger, Probe};
use settings::Sid;
pub use short_cut::{KnownRoute, ShortCut};
pub use slow::split_ipv6;

use crate::{
    PortIndex, Settings,
    features::{Feature, Plan},
    graph::{Graph, VrfEdges},
    nat::Nat,
    stage::Edge,
};

/// What one VRF's workers share.
pub struct Router {
    /// One for each port, of whichever VRF.
    interfaces: Arc<[Interface]>,
    routed: Vec<PortIndex>,
    /// Those with an address of their own or a `punt`, which few among thousands of tunnels have.
    addressed: Vec<PortIndex>,
    own_addresses: HashSet<IpAddr>,
    /// Its tunnels' local addresses, and its SIDs.
    endpoints: HashSet<IpAddr>,
    /// The next hop of its own addresses, if it carries tunnels.
    tunnels_hop: Option<u32>,
    has_policies: bool,
    sids: Vec<Sid>,
    /// SIDs are numbered through all VRFs.
    first_sid: usize,
    /// By the number of each SID that sends to a station on one of its links.
    directed_hops: foldhash::HashMap<u32, u32>,
    /// Our own and our subnets' broadcast addresses, from which no other station sends.
    false_sources: HashSet<IpAddr>,
    next_hops: Arc<NextHops>,
    neighbors: Arc<Neighbors>,
    ipv4: PrefixLookup<[u8; 4]>,
    ipv6: PrefixLookup<[u8; 16]>,
    /// Raised after each change to those tables, before any next hop that it frees can be reused. From 1.
    version: AtomicU32,
    pings: Arc<Pings>,
    nat: Option<Arc<Nat>>,
    icmp_errors_per_second: u32,
    /// The ports whose MAC addresses have just changed, which one worker announces.
    readdressed: Vec<PortIndex>,
    has_announced: AtomicBool,
}

impl Router {
    /// The next hop for one address.
    fn look_up(&self, reader: &Reader, address: IpAddr) -> u32 {
        match address {
            IpAddr::V4(address) => self.ipv4.get(reader, address.octets()),
            IpAddr::V6(address) => self.ipv6.get(reader, address.octets()),
        }
    }

    /// The `punt` of `port`, unless that is another VRF's, as a port is that a SID's packet came by.
    fn punt_of(&self, port: PortIndex) -> Option<PortIndex> {
        self.interfaces[port].punt.filter(|_| self.routed.binary_search(&port).is_ok())
    }

    /// Our address towards `peer` on `port`. A port with none borrows another's.
    fn source_for(&self, port: PortIndex, peer: IpAddr) -> Option<IpAddr> {
        let mut borrowed =
            self.addressed.iter().filter_map(|&other| self.interfaces[other].address_for(peer));
        self.interfaces[port]
            .address_for(peer)
            .or_else(|| borrowed.find(|&own| !interface::is_link_local(own)))
    }
}

/// One for each VRF, unless it has no port.
pub struct Routers(Vec<Option<Fib>>, Arc<Settings>);

impl Routers {
    pub fn new(plan: &Plan, before: Option<&Self>) -> io::Result<Self> {
        let interfaces: Arc<[_]> = plan.settings.ports.iter().map(Interface::new).collect();
        let fibs = plan.settings.vrfs.iter().enumerate().map(|(index, vrf)| {
            let mut earlier = before.iter().flat_map(|before| before.0.iter().flatten());
            let before = earlier.find(|fib| fib.rib.vrf().name == vrf.name);
            (!vrf.ports.is_empty()).then(|| Fib::new(plan, index, &interfaces, before)).transpose()
        });
        Ok(Self(fibs.collect::<io::Result<_>>()?, Arc::clone(plan.settings)))
    }

    pub fn get(&self, vrf: usize) -> Option<&Fib> {
        self.0.get(vrf)?.as_ref()
    }

    pub fn get_mut(&mut self, vrf: usize) -> Option<&mut Fib> {
        self.0.get_mut(vrf)?.as_mut()
    }

    pub fn inputs(&self) -> RouterInputs {
        let input = |(index, fib): (usize, &Option<Fib>)| {
            Some((self.1.stage_name("ip-input", index), Arc::clone(&fib.as_ref()?.router)))
        };
        RouterInputs(self.0.iter().enumerate().map(input).collect())
    }

    pub fn forget_neighbors(&self) {
        self.0.iter().flatten().for_each(|fib| fib.router.neighbors.forget(|_| true));
    }
}

impl Feature for Routers {
    fn attach(&self, graph: &mut Graph) {
        let Self(fibs, settings) = self;
        for fib in fibs {
            let edges = fib.as_ref().map(|fib| {
                let has_esp =
                    settings.esp_tunnels().any(|(_, tunnel, _)| tunnel.underlay == graph.vrfs.len());
                let other_tunnels = has_esp.then(|| graph.reserve());
                let tunnels = fib.router.tunnels_hop.map(|_| graph.reserve());
                let [ipv6, ipv4, input] = [(); 3].map(|()| graph.reserve());
                let has_sids = settings.vrfs.iter().any(|vrf| !vrf.sids.is_empty());
                let next_segment = (has_sids && fib.router.has_policies).then(|| graph.reserve());
                VrfEdges {
                    forward: [ipv4, ipv6],
                    checked: [ipv4, ipv6],
                    input,
                    tunnels,
                    other_tunnels,
                    next_segment,
                }
            });
            graph.vrfs.push(edges);
            graph.routers.push(fib.as_ref().map(|fib| Arc::clone(&fib.router)));
        }
        for (index, fib) in fibs.iter().enumerate() {
            let (Some(Fib { router, .. }), Some(edges)) = (fib, graph.vrfs[index]) else { continue };
            let exits = router.sids.iter().map(|sid| srv6::exit(sid.behavior, index, settings, &graph.vrfs));
            let ipv6 = Forward::<Ipv6>::new(Arc::clone(router), edges, exits.collect(), graph.seed());
            graph.fill(edges.forward[1], settings.stage_name("ip6-forward", index), ipv6);
            let ipv4 = Forward::<Ipv4>::new(Arc::clone(router), edges, Vec::new(), graph.seed());
            graph.fill(edges.forward[0], settings.stage_name("ip4-forward", index), ipv4);
        }
    }

    fn keep_up(&mut self, lost: Option<&[PortIndex]>) {
        self.0.iter_mut().flatten().for_each(|fib| fib.keep_up(lost));
    }
}

/// Each VRF's input checks. They are attached apart, so that features can come between them and the look-up.
pub struct RouterInputs(Vec<Option<(String, Arc<Router>)>>);

impl Feature for RouterInputs {
    fn attach(&self, graph: &mut Graph) {
        for (index, router) in self.0.iter().enumerate() {
            let (Some((name, router)), Some(VrfEdges { checked: [ipv4, ipv6], input, .. })) =
                (router, graph.vrfs[index])
            else {
                continue;
            };
            graph.fill(input, name.clone(), input::Input::new(Arc::clone(router), ipv4, ipv6));
            for &port in &router.routed {
                graph.connect(port, input);
                router.interfaces[port]
                    .punt
                    .iter()
                    .for_each(|&punt| _ = graph.connect(punt, Edge::port(port)));
            }
        }
    }
}
