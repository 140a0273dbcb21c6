//! Handing packets to another worker, which goes on with them at a given stage.

use std::{collections::HashMap, sync::Arc};

use penstock_runtime::{Context, DropReason, Packet};

use crate::{
    PortIndex,
    graph::Graph,
    stage::{Edge, Scope, Stage},
    worker::{Alarm, Handoff},
};

/// On its way to another worker, by a ring that a change took away.
const RING_REMOVED: DropReason = DropReason("handoff-removed");

/// A place in the graph where one port's packets may change workers.
pub struct Crossing {
    /// What it is, and a number that tells it from others of that kind. One with the same key in
    /// the next graph has the same rings, so no packet is lost or overtaken meanwhile.
    pub key: (&'static str, u64),
    /// For its stages.
    pub name: String,
    /// The port that the packets arrived on.
    pub port: PortIndex,
    /// Where they go on.
    pub next: Edge,
}

/// The workers, and the rings between them.
#[derive(Default)]
pub struct Crew {
    cpus: Vec<usize>,
    alarms: Vec<Arc<Alarm>>,
    /// By crossing, and the worker that they lead to.
    rings: HashMap<((&'static str, u64), usize), Arc<Handoff>>,
}

impl Crew {
    /// The workers with these CPUs and alarms.
    pub fn new(workers: impl Iterator<Item = (usize, Arc<Alarm>)>) -> Self {
        let (cpus, alarms) = workers.unzip();
        Self { cpus, alarms, rings: HashMap::new() }
    }

    pub fn cpus(&self) -> &[usize] {
        &self.cpus
    }

    /// Has `worker`, whose `graph` this is, take what the others hand it.
    pub fn add_arrival(&mut self, graph: &mut Graph, crossing: &Crossing, worker: usize) {
        let stage = Arrival { port: crossing.port as u16, next: crossing.next };
        let edge = graph.add_stage(format!("take {}", crossing.name), stage);
        graph.add_inlet(self.ring(crossing, worker), crossing.port, edge);
    }

    /// The edge from the `graph` of worker `from` to worker `to`, which must have the arrival unless
    /// they are the same.
    pub fn add_departure(&mut self, graph: &mut Graph, crossing: &Crossing, from: usize, to: usize) -> Edge {
        if from == to {
            return crossing.next;
        }
        graph.add_outlet(format!("hand {} to CPU {}", crossing.name, self.cpus[to]), self.ring(crossing, to))
    }

    fn ring(&mut self, crossing: &Crossing, to: usize) -> Arc<Handoff> {
        let new = || Arc::new(Handoff::new(Arc::clone(&self.alarms[to])));
        Arc::clone(self.rings.entry((crossing.key, to)).or_insert_with(new))
    }

    /// Removes the rings that no graph has any more, and drops what was left in them.
    pub fn sweep(&mut self, context: &mut Context) {
        for (_, ring) in self.rings.extract_if(|_, ring| Arc::strong_count(ring) == 1) {
            ring.discard_all(context, RING_REMOVED);
        }
    }
}

/// The worker that handed a packet over may have had other numbers for the ports.
struct Arrival {
    port: u16,
    next: Edge,
}

impl Stage for Arrival {
    fn process(&mut self, packets: &mut [Packet], edges: &mut [Edge], _: &mut Scope) {
        packets.iter_mut().for_each(|packet| packet.port = self.port);
        edges.fill(self.next);
    }
}
