//! Putting a [`Stage`] in the graph, at one of the named points.

use std::sync::Arc;

use penstock_packet::{be16, ethernet::ether_type};
use penstock_runtime::{BATCH, Packet, Time, publish::Reader};

use super::{Batch, PortId, Stage, View, batch::State};
use crate::{
    Direction, PortIndex, Settings,
    graph::Graph,
    marks::DIVERTED,
    router::Router,
    stage::{self, Edge, Scope},
};

/// The ports, as a stage knows them.
pub(super) struct Ways {
    pub settings: Arc<Settings>,
    /// By port.
    pub ids: Vec<PortId>,
    /// Without those that carry no Ethernet, as their senders trust what they are given.
    exits: foldhash::HashMap<PortId, u16>,
    /// Whether the stage is at a gate, and what it sends must be marked [`DIVERTED`].
    pub is_gate: bool,
}

impl Ways {
    fn new(settings: &Arc<Settings>, is_gate: bool) -> Self {
        let ids = Vec::from_iter(settings.ports.iter().map(PortId::of));
        let exits = (0..ids.len()).filter(|&port| settings.ports[port].carries_ethernet());
        let exits = exits.map(|port| (ids[port], port as u16)).collect();
        Self { settings: Arc::clone(settings), ids, exits, is_gate }
    }

    #[inline]
    pub fn exit(&self, port: PortId) -> Option<u16> {
        self.exits.get(&port).copied()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    BuiltIn,
    Plugin,
}

/// Where the packets that a stage leaves alone go on.
enum Onward {
    /// By port. It does not see a packet that has one of the marks.
    Ports {
        next: Arc<[Edge]>,
        unseen: u16,
    },
    Lookup {
        router: Arc<Router>,
        next: [Edge; 2],
        is_chosen: Vec<bool>,
    },
}

struct Hosted<S> {
    stage: S,
    ways: Ways,
    onward: Onward,
    /// A stage that stands in several VRFs has its timer started in one.
    skips_timer: bool,
}

/// Adds `stage` and gives its edge, to which the caller diverts ports.
pub(super) fn add_for_ports(
    graph: &mut Graph,
    settings: &Arc<Settings>,
    (direction, origin): (Direction, Origin),
    (name, stage): (String, impl Stage),
) -> Edge {
    let (next, is_gate) = (direction.edges(graph, settings.ports.len()), direction == Direction::Out);
    let onward =
        Onward::Ports { next, unseen: if is_gate && origin == Origin::Plugin { DIVERTED } else { 0 } };
    graph.add_stage(name, Hosted { stage, ways: Ways::new(settings, is_gate), onward, skips_timer: false })
}

/// Has what `ports` receive or send pass a built-in `stage`.
pub fn attach_to_ports(
    graph: &mut Graph,
    settings: &Arc<Settings>,
    (direction, ports): (Direction, impl Iterator<Item = PortIndex>),
    name: String,
    stage: impl Stage,
) {
    let edge = add_for_ports(graph, settings, (direction, Origin::BuiltIn), (name, stage));
    ports.for_each(|port| direction.divert(graph, port, edge));
}

/// Has the IP packets of those ports that are chosen pass `stage`, behind the input checks of `vrf`.
pub(super) fn attach_before_lookup(
    graph: &mut Graph,
    settings: &Arc<Settings>,
    (vrf, is_chosen, is_first): (usize, Vec<bool>, bool),
    (name, stage): (String, impl Stage),
) {
    let (Some(mut edges), Some(router)) = (graph.vrfs[vrf], graph.routers[vrf].clone()) else { return };
    let (ways, onward) =
        (Ways::new(settings, false), Onward::Lookup { router, next: edges.checked, is_chosen });
    edges.checked = [graph.add_stage(name, Hosted { stage, ways, onward, skips_timer: !is_first }); 2];
    graph.vrfs[vrf] = Some(edges);
}

impl Onward {
    #[inline(always)]
    fn of(&self, packet: &Packet) -> (Edge, State) {
        let (edge, is_seen) = match self {
            Self::Ports { next, unseen } => (next[usize::from(packet.port)], packet.marks & unseen == 0),
            Self::Lookup { next, is_chosen, .. } => {
                let kind = be16(packet.window(), 12);
                (
                    next[usize::from(kind == ether_type::IPV6)],
                    kind != ether_type::ARP && is_chosen[usize::from(packet.port)],
                )
            }
        };
        (edge, if is_seen { State::Open } else { State::Settled })
    }
}

impl<S: Stage> stage::Stage for Hosted<S> {
    fn process(&mut self, packets: &mut [Packet], edges: &mut [Edge], scope: &mut Scope) {
        let mut states = [State::Open; BATCH];
        let states = &mut states[..packets.len()];
        for ((packet, edge), state) in packets.iter().zip(&mut *edges).zip(&mut *states) {
            (*edge, *state) = self.onward.of(packet);
        }
        let mut batch = Batch { packets, edges, states, ways: &self.ways, scope: scope.reborrow() };
        self.stage.process(&mut batch);
        batch.scope.timer.into_iter().for_each(|deadline| scope.set_timer(deadline));
        if let Onward::Lookup { router, next, .. } = &self.onward {
            for position in (0..states.len()).filter(|&position| states[position] == State::Changed) {
                edges[position] = router.admit_again(&mut packets[position], *next, scope);
            }
        }
    }

    fn on_timer(&mut self, scope: &mut Scope) -> Option<Time> {
        if std::mem::take(&mut self.skips_timer) {
            return None;
        }
        let mut batch = Batch {
            packets: &mut [],
            edges: &mut [],
            states: &mut [],
            ways: &self.ways,
            scope: scope.reborrow(),
        };
        self.stage.on_timer(&mut batch).into_iter().for_each(|period| batch.set_timer(period));
        batch.scope.timer
    }

    fn explain(&self, packet: &Packet, _: &Reader, _: &Settings) -> Option<String> {
        (self.onward.of(packet).1 == State::Open)
            .then(|| self.stage.explain(View { packet, ways: &self.ways }))?
    }
}
