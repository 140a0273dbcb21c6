//! A learning bridge (IEEE 802.1D), with no spanning tree and no notion of VLANs.

pub mod settings;
mod stage;
#[cfg(test)]
mod tests;

use std::{io, sync::Arc, time::Duration};

use penstock_packet::{Mac, ethernet};
use penstock_tables::mac::{self, Key, MacTable};

use crate::{
    BridgeSettings, PortIndex, PortKind,
    features::{Feature, Plan},
    graph::Graph,
    stage::Edge,
};

const _: () = assert!(BridgeSettings::MOST_PORTS <= mac::MOST_PORTS);

/// A station that a bridge has learned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct MacEntry {
    pub mac: Mac,
    pub port: PortIndex,
    /// How long it has been silent, to within 2% of the bridge's `ageing`.
    pub age: Duration,
}

/// What a bridge's workers share.
pub struct Bridge {
    settings: BridgeSettings,
    /// Its ports, and then any routed interface.
    members: Vec<Member>,
    /// Each port's place in `members`.
    places: Vec<u16>,
    gateway: Option<Gateway>,
    table: Arc<MacTable>,
    nanos_per_tick: u64,
}

struct Member {
    port: PortIndex,
    edge: Edge,
    /// Without VLAN tags.
    longest_frame: u32,
}

/// The routed interface.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Gateway {
    address: Key,
    place: u16,
}

impl Bridge {
    /// The bridge at `index` in the plan. It knows the stations of its namesake among those `before`.
    pub fn new(plan: &Plan, index: usize, before: &[Arc<Self>]) -> io::Result<Arc<Self>> {
        let (settings, ports) = (&plan.settings.bridges[index], &plan.settings.ports);
        let routed = ports.iter().position(|port| port.kind == PortKind::Bridge(index));
        let member = |&port: &PortIndex| Member {
            port,
            edge: if Some(port) == routed { Edge::ARRIVE } else { Edge::port(port) },
            longest_frame: ethernet::HEADER_LEN as u32 + u32::from(ports[port].mtu),
        };
        let members: Vec<_> = settings.ports.iter().chain(&routed).map(member).collect();
        let mut places = vec![u16::MAX; ports.len()];
        members.iter().zip(0..).for_each(|(member, place)| places[member.port] = place);
        let gateway = routed.map(|port| {
            let [a, b, c, d, e, f] = ports[port].mac.0;
            Gateway { address: Key::read([a, b, c, d, e, f, 0, 0]), place: places[port] }
        });
        let mut bridge = Self {
            settings: settings.clone(),
            members,
            places,
            gateway,
            table: Arc::new(MacTable::new(plan.domain, settings.max_macs)?),
            nanos_per_tick: (settings.ageing.as_nanos() as u64).div_ceil(mac::LIFE_IN_TICKS).max(1),
        };
        if let Some(before) = before.iter().find(|before| before.settings.name == settings.name) {
            bridge.take_over(before, plan);
        }
        Ok(Arc::new(bridge))
    }

    /// Shares the table if its entries mean the same here, and else copies those that still hold.
    fn take_over(&mut self, before: &Self, plan: &Plan) {
        let place_of = |member: &Member| Some(self.places[plan.renumbered[member.port]?]);
        let places: Vec<_> = before.members.iter().map(place_of).collect();
        let limits = |bridge: &Self| (bridge.settings.max_macs, bridge.nanos_per_tick, bridge.gateway);
        if limits(self) == limits(before)
            && places.iter().copied().eq((0..self.members.len() as u16).map(Some))
        {
            self.table = Arc::clone(&before.table);
            return;
        }
        let mut reader = plan.domain.reader();
        while !self.table.age(penstock_runtime::Clock::system().now().0 / self.nanos_per_tick) {}
        for (key, place, _) in before.table.entries() {
            let is_gateway = [self.gateway, before.gateway].iter().flatten().any(|own| own.address == key);
            if let Some(place) = places[place].filter(|&place| place != u16::MAX && !is_gateway) {
                self.table.learn(&reader, key, place);
                reader.quiet_point();
            }
        }
    }

    pub fn entries(&self) -> Vec<MacEntry> {
        let entry = |(key, place, ticks): (Key, usize, u64)| MacEntry {
            mac: Mac(key.bytes()),
            port: self.members[place].port,
            age: Duration::from_nanos(ticks * self.nanos_per_tick),
        };
        self.table.entries().into_iter().map(entry).collect()
    }

    pub fn forget_all(&self) {
        self.table.forget(|_| true);
    }
}

impl Feature for Arc<Bridge> {
    fn attach(&self, graph: &mut Graph) {
        let edge = graph.add_stage(format!("bridge {}", self.settings.name), stage::Switch(Arc::clone(self)));
        self.settings.ports.iter().for_each(|&port| _ = graph.connect(port, edge));
        if let Some(gateway) = self.gateway {
            graph.send_through(self.members[usize::from(gateway.place)].port, edge);
        }
    }

    /// A station behind a lost link may turn up on another, which only flooding would find.
    fn keep_up(&mut self, lost: Option<&[PortIndex]>) {
        let places = lost.unwrap_or_default().iter().map(|&port| usize::from(self.places[port]));
        let places: Vec<_> = places.filter(|&place| place < self.members.len()).collect();
        if !places.is_empty() {
            self.table.forget(|place| places.contains(&place));
        }
    }
}
