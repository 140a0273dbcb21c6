//! Putting a [`Stage`] in the graph, at one of the named points.

use std::sync::Arc;

use penstock_packet::{be16, ethernet::ether_type};
use penstock_runtime::{BATCH, Packet, Time, publish::Reader};

use super::{
    Batch, Point, Stage, View,
    batch::State,
    ways::{Site, Ways},
};
use crate::{
    Direction, PortIndex, Settings,
    graph::Graph,
    marks::DIVERTED,
    router::Router,
    stage::{self, Edge, Scope},
};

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
    has_started: bool,
}

/// Adds `stage` and gives its edge, to which the caller diverts ports.
pub(super) fn add_for_ports(
    graph: &mut Graph,
    settings: &Arc<Settings>,
    site: Site,
    name: String,
    stage: impl Stage,
) -> Edge {
    let (next, exits) = match site.point {
        Point::PortOutput => {
            let next = Direction::Out.edges(graph, settings.ports.len());
            (Arc::clone(&next), Arc::new(next.into()))
        }
        _ => (Direction::In.edges(graph, settings.ports.len()), Arc::clone(&graph.plugin_exits)),
    };
    let (ways, onward) = (Ways::new(graph, settings, site, exits), Onward::Ports(next));
    graph.add_stage(name, Hosted { stage, ways, onward, has_started: false })
}

/// Has what `ports` receive or send pass a built-in `stage`.
pub fn attach_to_ports(
    graph: &mut Graph,
    settings: &Arc<Settings>,
    (direction, ports): (Direction, impl Iterator<Item = PortIndex>),
    name: String,
    stage: impl Stage,
) {
    let point = if direction == Direction::In { Point::PortInput } else { Point::PortOutput };
    let edge = add_for_ports(graph, settings, Site { point, mark: 0, is_home: true }, name, stage);
    ports.for_each(|port| direction.divert(graph, port, edge));
}

/// Has the IP packets of those ports that are chosen pass `stage`, behind the input checks of `vrf`.
pub(super) fn attach_before_lookup(
    graph: &mut Graph,
    settings: &Arc<Settings>,
    (site, vrf, is_chosen): (Site, usize, Vec<bool>),
    name: String,
    stage: impl Stage,
) {
    let (Some(mut edges), Some(router)) = (graph.vrfs[vrf], graph.routers[vrf].clone()) else { return };
    let ways = Ways::new(graph, settings, site, Arc::clone(&graph.plugin_exits));
    let onward = Onward::Lookup { router, next: edges.checked, is_chosen };
    edges.checked = [graph.add_stage(name, Hosted { stage, ways, onward, has_started: false }); 2];
    graph.vrfs[vrf] = Some(edges);
}

impl<S: Stage> Hosted<S> {
    /// Where `packet` goes on, and whether the stage sees it first.
    #[inline(always)]
    fn way_of(&self, packet: &Packet) -> (Edge, State) {
        let port = usize::from(packet.port);
        let (edge, is_seen) = match &self.onward {
            Onward::Ports(next) => (next[port], packet.marks & self.ways.site.mark == 0),
            Onward::Lookup { next, is_chosen, .. } => {
                let kind = be16(packet.window(), 12);
                (next[usize::from(kind == ether_type::IPV6)], kind != ether_type::ARP && is_chosen[port])
            }
        };
        (edge, if is_seen { State::Open } else { State::Settled })
    }

    /// Lends `work` a batch, and gives the time that the stage wants its timer at.
    #[inline(always)]
    fn call(
        &mut self,
        (packets, edges, states, marks): (&mut [Packet], &mut [Edge], &mut [State], u16),
        scope: &mut Scope,
        work: impl FnOnce(&mut S, &mut Batch),
    ) -> Option<Time> {
        let mut batch = Batch { packets, edges, states, marks, ways: &self.ways, scope: scope.reborrow() };
        work(&mut self.stage, &mut batch);
        batch.scope.timer
    }
}

impl<S: Stage> stage::Stage for Hosted<S> {
    fn process(&mut self, packets: &mut [Packet], edges: &mut [Edge], scope: &mut Scope) {
        let (mut states, mut marks) = ([State::Open; BATCH], 0);
        let states = &mut states[..packets.len()];
        for ((packet, edge), state) in packets.iter().zip(&mut *edges).zip(&mut *states) {
            (*edge, *state) = self.way_of(packet);
            marks |= if *state == State::Open { packet.marks & DIVERTED } else { 0 };
        }
        // A stage that emits for each batch must not be woken by what it has emitted.
        if states.contains(&State::Open) {
            let timer = self.call((packets, edges, states, marks), scope, S::process);
            timer.into_iter().for_each(|deadline| scope.set_timer(deadline));
        }
        if let Onward::Lookup { router, next, .. } = &self.onward {
            for position in (0..states.len()).filter(|&position| states[position] == State::Changed) {
                edges[position] = router.admit_again(&mut packets[position], *next, scope);
            }
        }
    }

    fn on_timer(&mut self, scope: &mut Scope) -> Option<Time> {
        if !std::mem::replace(&mut self.has_started, true) && !self.ways.site.is_home {
            return None;
        }
        self.call(Default::default(), scope, |stage, batch| {
            stage.on_timer(batch).into_iter().for_each(|wait| batch.set_timer(wait))
        })
    }

    fn retire(&mut self, scope: &mut Scope) {
        if self.ways.site.is_home {
            self.call(Default::default(), scope, S::on_retire);
        }
    }

    fn explain(&self, packet: &Packet, _: &Reader, _: &Settings) -> Option<String> {
        (self.way_of(packet).1 == State::Open)
            .then(|| self.stage.explain(View { packet, ways: &self.ways }))?
    }
}
