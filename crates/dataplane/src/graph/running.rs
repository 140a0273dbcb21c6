//! Calling stages, and moving batches from edge to edge.

use penstock_runtime::{BATCH, Batch, Context, Packet};

use super::{Exits, Graph, Node, Port, inboxes::Absorb};
use crate::{
    PortIndex,
    stage::{Edge, Scope, Stage},
};

impl Graph {
    /// Calls a stage with no batch, and takes what it emits to the exits.
    #[inline(never)]
    pub(super) fn call_alone(
        &mut self,
        node: usize,
        context: &mut Context,
        exits: &mut impl Exits,
        work: impl FnOnce(&mut dyn Stage, &mut Scope),
    ) {
        self.call(node, context, |stage, _, scope| work(stage, scope));
        let mut spare = Batch::new();
        self.inboxes.merge(&mut spare, &[], &mut self.emitted);
        let since = &mut penstock_runtime::cycles();
        match self.observer {
            Some(_) => self.run_watched(None, context, exits, since),
            None => self.run(&mut spare, context, exits, since),
        }
    }

    #[inline(always)]
    pub(super) fn call(
        &mut self,
        index: usize,
        context: &mut Context,
        work: impl FnOnce(&mut dyn Stage, &mut [Edge; BATCH], &mut Scope),
    ) {
        let Self { nodes, reader, isa, balance, emitted, edges, .. } = self;
        let node = &mut nodes[index];
        let mut scope = Scope { context, reader, isa: *isa, balance, emitted, timer: None };
        work(&mut *node.stage, edges, &mut scope);
        if let Some(wanted) = scope.timer.filter(|&wanted| node.deadline.is_none_or(|set| wanted < set)) {
            node.deadline = Some(wanted);
            self.timers.set(wanted, index);
        }
    }

    /// `batch` is empty before and after. Using the caller's spares an allocation.
    #[inline]
    pub(super) fn run(
        &mut self,
        batch: &mut Batch,
        context: &mut Context,
        exits: &mut impl Exits,
        since: &mut u64,
    ) {
        while let Some(edge) = self.inboxes.waiting.pop() {
            self.step(edge, batch, context, exits, since);
        }
    }

    /// Moves on the packets that wait at `edge`.
    #[inline(always)]
    pub(super) fn step(
        &mut self,
        edge: Edge,
        batch: &mut Batch,
        context: &mut Context,
        exits: &mut impl Exits,
        since: &mut u64,
    ) {
        let inbox = &mut self.inboxes.batches[usize::from(edge.0)];
        let port = usize::from(edge.0.wrapping_sub(Edge::FIRST_PORT));
        match (edge, self.ports.get(port)) {
            (_, Some(Port { sender: None, .. })) => exits.send(port, inbox, context, since),
            (Edge::DISCARD, _) => context.buffers.free_all(inbox.drain(..)),
            (Edge::ARRIVE, _) => {
                batch.absorb(inbox);
                self.receive_virtually(batch);
            }
            (_, Some(&Port { sender: Some(stage), .. })) => {
                batch.absorb(inbox);
                self.send_virtually(port, stage, batch);
            }
            (_, None) => {
                if inbox.len() <= BATCH {
                    batch.absorb(inbox);
                } else {
                    batch.extend(inbox.drain(..BATCH));
                    self.inboxes.waiting.push(edge);
                }
                self.process(port - self.ports.len(), batch, context, since);
            }
        }
    }

    #[inline(always)]
    pub(super) fn process(&mut self, node: usize, batch: &mut Batch, context: &mut Context, since: &mut u64) {
        let count = batch.len();
        if let Node { outlet: Some(outlet), meter, .. } = &self.nodes[node] {
            outlet.hand(batch, context);
            return meter.record(count, since);
        }
        self.call(node, context, |stage, edges, scope| stage.process(batch, &mut edges[..count], scope));
        if self.emitted.is_empty() {
            self.inboxes.sort(batch, &mut self.edges[..count]);
        } else {
            self.inboxes.merge(batch, &self.edges[..count], &mut self.emitted);
        }
        self.nodes[node].meter.record(count, since);
    }

    #[inline(never)]
    fn receive_virtually(&mut self, batch: &mut Batch) {
        for packet in batch.drain(..) {
            let Port { entry, meters, .. } = &self.ports[usize::from(packet.port)];
            meters.rx_packets.add(1);
            meters.rx_bytes.add(packet.len() as u64);
            self.inboxes.open(*entry).push(packet);
        }
    }

    #[inline(never)]
    fn send_virtually(&mut self, port: PortIndex, stage: Edge, batch: &mut Batch) {
        let meters = &self.ports[port].meters;
        meters.tx_packets.add(batch.len() as u64);
        meters.tx_bytes.add(batch.iter().map(Packet::len).sum::<usize>() as u64);
        batch.iter_mut().for_each(|packet| packet.port = port as u16);
        self.inboxes.open(stage).absorb(batch);
    }
}
