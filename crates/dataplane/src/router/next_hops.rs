//! What routes lead to. A prefix table holds only an index into these lists.

use std::{collections::BTreeMap, net::IpAddr};

use penstock_packet::Mac;
use penstock_tables::prefix::MISS;

use super::{ecmp::Group, interface::Interface};
use crate::{Hop, Neighbor, PortIndex, Target, stage::Edge};

/// All that the fast path needs of a next hop, in a quarter of a cache line.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Rewrite {
    /// The destination and source of the Ethernet header.
    pub macs: [u8; 12],
    pub edge: Edge,
    /// Zero for anything but a neighbour, so that one comparison finds every exception.
    pub mtu: u16,
}

impl Rewrite {
    const NONE: Self = Self { macs: [0; 12], edge: Edge::DISCARD, mtu: 0 };

    pub fn new(port: PortIndex, interface: &Interface, to: Mac) -> Self {
        let macs = penstock_packet::field([to.0, interface.mac.0].as_flattened(), 0);
        Self { macs, edge: Edge::port(port), mtu: interface.mtu }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    NoRoute,
    /// A neighbour on this port, whose [`Rewrite`] is valid.
    Neighbor(PortIndex),
    /// The destination itself is on this port's link.
    OnLink(PortIndex),
    /// A gateway on this port whose Ethernet address is not known.
    Unresolved(PortIndex),
    Group(Group),
    Local,
    Broadcast,
    Blackhole,
    Unreachable,
    Prohibit,
}

pub struct NextHops {
    pub rewrites: Vec<Rewrite>,
    actions: Vec<Action>,
    neighbors: BTreeMap<(PortIndex, IpAddr), u32>,
    /// Each port's [`Action::OnLink`].
    links: Vec<u32>,
    pub has_groups: bool,
    /// Differs between routers, so that those in a row do not all split flows alike.
    pub flow_seed: u64,
}

impl NextHops {
    pub fn new(interfaces: &[Interface], neighbors: &[Neighbor], identity: Mac) -> Self {
        let flow_seed = identity.0.iter().fold(0, |seed, &byte| seed << 8 | u64::from(byte));
        let (rewrites, actions, links) = Default::default();
        let mut hops =
            Self { rewrites, actions, neighbors: BTreeMap::new(), links, has_groups: false, flow_seed };
        assert_eq!(hops.add(Action::NoRoute), MISS);
        hops.links = (0..interfaces.len()).map(|port| hops.add(Action::OnLink(port))).collect();
        for &Neighbor { address, mac, port } in neighbors {
            let hop = hops.add(Action::Neighbor(port));
            hops.rewrites[hop as usize] = Rewrite::new(port, &interfaces[port], mac);
            hops.neighbors.insert((port, address), hop);
        }
        hops
    }

    pub fn add(&mut self, action: Action) -> u32 {
        self.has_groups |= matches!(action, Action::Group(_));
        self.rewrites.push(Rewrite::NONE);
        self.actions.push(action);
        self.actions.len() as u32 - 1
    }

    pub fn for_target(&mut self, target: &Target) -> u32 {
        match target {
            Target::Hops(hops) => self.for_hops(hops),
            Target::Blackhole => self.add(Action::Blackhole),
            Target::Unreachable => self.add(Action::Unreachable),
            Target::Prohibit => self.add(Action::Prohibit),
        }
    }

    /// Hops that cannot be used get no share of the flows.
    fn for_hops(&mut self, hops: &[Hop]) -> u32 {
        let resolve = |hop: &Hop| match hop.gateway {
            Some(gateway) => self.neighbor(hop.port, gateway),
            None => Some(self.on_link(hop.port)),
        };
        let usable: Vec<(u32, u16)> =
            hops.iter().filter_map(|hop| Some((resolve(hop)?, hop.weight))).collect();
        match usable[..] {
            [] => hops.first().map_or(MISS, |hop| self.add(Action::Unresolved(hop.port))),
            [(only, _)] => only,
            _ => self.add(Action::Group(Group::new(&usable))),
        }
    }

    #[inline(always)]
    pub fn action(&self, hop: u32) -> &Action {
        &self.actions[hop as usize]
    }

    pub fn on_link(&self, port: PortIndex) -> u32 {
        self.links[port]
    }

    pub fn neighbor(&self, port: PortIndex, address: IpAddr) -> Option<u32> {
        self.neighbors.get(&(port, address)).copied()
    }

    pub fn neighbors(&self) -> impl Iterator<Item = (PortIndex, IpAddr, u32)> {
        self.neighbors.iter().map(|(&(port, address), &hop)| (port, address, hop))
    }

    /// Narrows `hop` to one member if it is a group. `packet` starts with a checked IP header.
    #[inline(always)]
    pub fn for_flow(&self, hop: u32, packet: &[u8]) -> u32 {
        match self.action(hop) {
            Action::Group(group) => group.choose(super::ecmp::flow_hash(self.flow_seed, packet)),
            _ => hop,
        }
    }
}
