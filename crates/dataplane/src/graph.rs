//! One worker's stages, and the moving of batches between them.

use std::{collections::BinaryHeap, sync::Arc};

use penstock_runtime::{BATCH, Batch, Context, Time, Timers, cpu::Isa, publish::Reader, take_tagged};

use crate::{
    PortIndex,
    meters::{Balance, Meter},
    stage::{Edge, Emitted, Scope, Stage},
};

/// What takes the packets that leave the graph.
pub trait Exits {
    /// Empties `batch` into `port`, and moves `since` on to the cycle count afterwards.
    fn send(&mut self, port: PortIndex, batch: &mut Batch, context: &mut Context, since: &mut u64);
}

struct Node {
    name: String,
    stage: Box<dyn Stage>,
    meter: Arc<Meter>,
}

/// A stage needs the edges that it leads to, so it is added after them and has a higher number.
/// Running the highest waiting edge first therefore visits each once for a batch.
pub struct Graph {
    nodes: Vec<Node>,
    /// Where each port's packets go first.
    entries: Vec<Edge>,
    inboxes: Inboxes,
    timers: Timers<usize>,
    emitted: Vec<Emitted>,
    edges: [Edge; BATCH],
    balance: Arc<Balance>,
    isa: Isa,
    pub reader: Reader,
}

impl Graph {
    /// A graph in which each of `ports` ports has yet to be connected.
    pub fn new(ports: usize, reader: Reader, isa: Isa) -> Self {
        Self {
            nodes: Vec::new(),
            entries: vec![Edge::DISCARD; ports],
            inboxes: Inboxes {
                batches: (0..=ports).map(|_| Batch::new()).collect(),
                waiting: BinaryHeap::new(),
            },
            timers: Timers::default(),
            emitted: Vec::new(),
            edges: [Edge::DISCARD; BATCH],
            balance: Arc::default(),
            isa,
            reader,
        }
    }

    pub fn add_stage(&mut self, name: String, stage: impl Stage + 'static) -> Edge {
        self.timers.set(Time::default(), self.nodes.len());
        self.nodes.push(Node { name, stage: Box::new(stage), meter: Arc::default() });
        self.inboxes.batches.push(Batch::new());
        Edge(self.inboxes.batches.len() as u16 - 1)
    }

    /// Has what `port` receives go to `edge`.
    pub fn connect(&mut self, port: PortIndex, edge: Edge) {
        self.entries[port] = edge;
    }

    /// The stages' meters, in the order that packets pass them, and the balance.
    pub fn meters(&self) -> (Vec<(String, Arc<Meter>)>, Arc<Balance>) {
        let stages = self.nodes.iter().rev().map(|node| (node.name.clone(), Arc::clone(&node.meter)));
        (stages.collect(), Arc::clone(&self.balance))
    }

    /// Takes `batch`, which `port` received, all the way to the exits.
    #[inline]
    pub fn forward(
        &mut self,
        port: PortIndex,
        batch: &mut Batch,
        context: &mut Context,
        exits: &mut impl Exits,
        since: &mut u64,
    ) {
        if !batch.is_empty() {
            self.inboxes.open(self.entries[port]).absorb(batch);
            self.run(batch, context, exits, since);
        }
    }

    pub fn has_timer_due(&self, now: Time) -> bool {
        self.timers.next_deadline().is_some_and(|deadline| deadline <= now)
    }

    /// Fires one timer, if any is due, and says whether one was.
    #[inline]
    pub fn fire_timer(&mut self, context: &mut Context, exits: &mut impl Exits) -> bool {
        let Some(node) = self.timers.pop_due(context.now) else { return false };
        let Self { reader, isa, balance, emitted, .. } = self;
        if let Some(next) =
            self.nodes[node].stage.on_timer(&mut Scope { context, reader, isa: *isa, balance, emitted })
        {
            self.timers.set(next, node);
        }
        let mut spare = Batch::new();
        self.inboxes.merge(&mut spare, &[], &mut self.emitted);
        self.run(&mut spare, context, exits, &mut penstock_runtime::cycles());
        true
    }

    /// `batch` is empty before and after. Using the caller's spares an allocation.
    #[inline]
    fn run(&mut self, batch: &mut Batch, context: &mut Context, exits: &mut impl Exits, since: &mut u64) {
        while let Some(edge) = self.inboxes.waiting.pop() {
            let inbox = &mut self.inboxes.batches[usize::from(edge.0)];
            let Some(node) = usize::from(edge.0).checked_sub(1 + self.entries.len()) else {
                match edge {
                    Edge::DISCARD => context.buffers.free_all(inbox.drain(..)),
                    _ => exits.send(usize::from(edge.0) - 1, inbox, context, since),
                }
                continue;
            };
            if inbox.len() <= BATCH {
                batch.absorb(inbox);
            } else {
                batch.extend(inbox.drain(..BATCH));
                self.inboxes.waiting.push(edge);
            }
            let Self { reader, isa, balance, emitted, .. } = self;
            let (count, node) = (batch.len(), &mut self.nodes[node]);
            let edges = &mut self.edges[..count];
            node.stage.process(batch, edges, &mut Scope { context, reader, isa: *isa, balance, emitted });
            if self.emitted.is_empty() {
                self.inboxes.sort(batch, edges);
            } else {
                self.inboxes.merge(batch, edges, &mut self.emitted);
            }
            node.meter.record(count, since);
        }
    }
}

trait Absorb {
    /// Moves all of `other` to the end, by swapping storage if that will do.
    fn absorb(&mut self, other: &mut Self);
}

impl Absorb for Batch {
    #[inline(always)]
    fn absorb(&mut self, other: &mut Self) {
        if self.is_empty() { std::mem::swap(self, other) } else { self.append(other) }
    }
}

/// The packets that wait at each edge.
struct Inboxes {
    batches: Vec<Batch>,
    /// The edges whose batches are not empty.
    waiting: BinaryHeap<Edge>,
}

impl Inboxes {
    /// The batch of `edge`, to which the caller adds at least one packet.
    #[inline(always)]
    fn open(&mut self, edge: Edge) -> &mut Batch {
        let batch = &mut self.batches[usize::from(edge.0)];
        if batch.is_empty() {
            self.waiting.push(edge);
        }
        batch
    }

    /// Moves each packet to its edge. A batch that all goes one way is passed on whole.
    #[inline(always)]
    fn sort(&mut self, batch: &mut Batch, edges: &mut [Edge]) {
        const MOST_SPLITS: usize = 3;
        for _ in 0..MOST_SPLITS {
            let first = edges[0];
            if edges[..batch.len()].iter().fold(0, |difference, edge| difference | edge.0 ^ first.0) == 0 {
                return self.open(first).absorb(batch);
            }
            take_tagged(batch, edges, first, self.open(first));
        }
        for (packet, &edge) in batch.drain(..).zip(&*edges) {
            self.open(edge).push(packet);
        }
    }

    /// Like `sort`, with each new packet put in its place among the others.
    #[cold]
    fn merge(&mut self, batch: &mut Batch, edges: &[Edge], emitted: &mut Vec<Emitted>) {
        let mut emitted = emitted.drain(..).peekable();
        for (position, (packet, &edge)) in batch.drain(..).zip(edges).enumerate() {
            while let Some(new) = emitted.next_if(|new| new.position <= position) {
                self.open(new.edge).push(new.packet);
            }
            self.open(edge).push(packet);
        }
        emitted.for_each(|new| self.open(new.edge).push(new.packet));
    }
}
