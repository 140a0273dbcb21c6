//! Putting a [`Stage`] in the graph, at one of the named points.

use std::{sync::Arc, time::Duration};

use penstock_packet::{be16, ethernet::ether_type};
use penstock_runtime::{BATCH, Packet, Time, publish::Reader};

use super::{Batch, PortId, Stage, View, batch::State};
use crate::{
    Direction, PortIndex, Settings,
    graph::Graph,
    router::Router,
    stage::{self, Edge, Scope},
};

/// A timer that asked for less would keep packets from their turn.
const LEAST_PERIOD: Duration = Duration::from_micros(1);

/// The ways out that a stage may choose.
pub(super) struct Ways {
    pub settings: Arc<Settings>,
    /// By port. One that carries no Ethernet has none, as its sender trusts what it is given.
    exits: Vec<Option<Edge>>,
    /// By [`PortId`].
    named: Vec<Option<u16>>,
}

impl Ways {
    fn new(settings: &Arc<Settings>, names: &[String], exit: impl Fn(PortIndex) -> Edge) -> Self {
        let ports = settings.ports.iter().enumerate();
        let exits = ports.map(|(index, port)| port.carries_ethernet().then(|| exit(index))).collect();
        let find = |name: &String| Some(settings.ports.iter().position(|port| port.name == *name)? as u16);
        Self { settings: Arc::clone(settings), exits, named: names.iter().map(find).collect() }
    }

    #[inline]
    pub fn exit(&self, port: u16) -> Option<(u16, Edge)> {
        Some((port, (*self.exits.get(usize::from(port))?)?))
    }

    #[inline]
    pub fn named(&self, PortId(id): PortId) -> Option<(u16, Edge)> {
        self.exit((*self.named.get(id)?)?)
    }
}

/// Where the packets that a stage leaves alone go on.
enum Onward {
    /// By port.
    Ports(Arc<[Edge]>),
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
    /// A stage that stands in several VRFs has its timer in one.
    has_timer: bool,
}

/// Adds `stage` and gives its edge, to which the caller diverts ports. `exits` are the ports that it has named.
pub(super) fn add_for_ports(
    graph: &mut Graph,
    settings: &Arc<Settings>,
    direction: Direction,
    (name, stage, exits): (String, impl Stage, &[String]),
) -> Edge {
    let next = direction.edges(graph, settings.ports.len());
    // What it sends from a gate must not come to that gate again.
    let exit = |port| if direction == Direction::In { Edge::port(port) } else { next[port] };
    let ways = Ways::new(settings, exits, exit);
    graph.add_stage(name, Hosted { stage, ways, onward: Onward::Ports(next), has_timer: true })
}

/// Has what `ports` receive or send pass a built-in `stage`.
pub fn attach_to_ports(
    graph: &mut Graph,
    settings: &Arc<Settings>,
    (direction, ports): (Direction, impl Iterator<Item = PortIndex>),
    name: String,
    stage: impl Stage,
) {
    let edge = add_for_ports(graph, settings, direction, (name, stage, &[]));
    ports.for_each(|port| direction.divert(graph, port, edge));
}

/// Has the IP packets of those ports that are chosen pass `stage`, behind the input checks of `vrf`.
pub(super) fn attach_before_lookup(
    graph: &mut Graph,
    settings: &Arc<Settings>,
    (vrf, is_chosen, has_timer): (usize, Vec<bool>, bool),
    (name, stage, exits): (String, impl Stage, &[String]),
) {
    let (Some(mut edges), Some(router)) = (graph.vrfs[vrf], graph.routers[vrf].clone()) else { return };
    let (ways, onward) =
        (Ways::new(settings, exits, Edge::port), Onward::Lookup { router, next: edges.checked, is_chosen });
    edges.checked = [graph.add_stage(name, Hosted { stage, ways, onward, has_timer }); 2];
    graph.vrfs[vrf] = Some(edges);
}

impl Onward {
    #[inline(always)]
    fn of(&self, packet: &Packet) -> (Edge, State) {
        match self {
            Self::Ports(next) => (next[usize::from(packet.port)], State::Open),
            Self::Lookup { next, is_chosen, .. } => {
                let kind = be16(packet.window(), 12);
                let is_seen = kind != ether_type::ARP && is_chosen[usize::from(packet.port)];
                (
                    next[usize::from(kind == ether_type::IPV6)],
                    if is_seen { State::Open } else { State::Settled },
                )
            }
        }
    }
}

impl<S: Stage> stage::Stage for Hosted<S> {
    fn process(&mut self, packets: &mut [Packet], edges: &mut [Edge], scope: &mut Scope) {
        let mut states = [State::Open; BATCH];
        let states = &mut states[..packets.len()];
        for ((packet, edge), state) in packets.iter().zip(&mut *edges).zip(&mut *states) {
            (*edge, *state) = self.onward.of(packet);
        }
        self.stage.process(&mut Batch { packets, edges, states, ways: &self.ways, scope: scope.reborrow() });
        if let Onward::Lookup { router, next, .. } = &self.onward {
            for position in (0..states.len()).filter(|&position| states[position] == State::Changed) {
                edges[position] = router.admit_again(&mut packets[position], *next, scope);
            }
        }
    }

    fn on_timer(&mut self, scope: &mut Scope) -> Option<Time> {
        let (now, ways) = (scope.context.now, &self.ways);
        let mut batch =
            Batch { packets: &mut [], edges: &mut [], states: &mut [], ways, scope: scope.reborrow() };
        let period = self.has_timer.then(|| self.stage.on_timer(&mut batch))??;
        Some(now + period.max(LEAST_PERIOD))
    }

    fn explain(&self, packet: &Packet, _: &Reader, _: &Settings) -> Option<String> {
        (self.onward.of(packet).1 == State::Open)
            .then(|| self.stage.explain(View { packet, ways: &self.ways }))?
    }
}
