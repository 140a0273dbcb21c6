//! The contract between a step of packet processing and the graph that runs it.

use penstock_runtime::{Context, DropReason, Packet, Time, cpu::Isa, publish::Reader};

use crate::{PortIndex, meters::Balance};

/// Where a packet goes next: a stage, a port or nowhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge(pub(crate) u16);

impl Edge {
    /// Frees the packet. The stage has counted it as dropped or consumed.
    pub const DISCARD: Self = Self(0);

    pub fn port(port: PortIndex) -> Self {
        Self(port as u16 + 1)
    }
}

/// One worker's copy of a step. It edits packets and says where each goes; the graph moves them.
pub trait Stage: Send {
    /// Sets the edge of every one of at most [`BATCH`](penstock_runtime::BATCH) packets.
    fn process(&mut self, packets: &mut [Packet], edges: &mut [Edge], scope: &mut Scope);

    /// Does timed work, first before any packet and then at whatever time it returns.
    fn on_timer(&mut self, _scope: &mut Scope) -> Option<Time> {
        None
    }
}

/// What a stage may use while it runs.
pub struct Scope<'a> {
    pub context: &'a mut Context,
    pub reader: &'a Reader,
    pub isa: Isa,
    pub(crate) balance: &'a Balance,
    pub(crate) emitted: &'a mut Vec<Emitted>,
}

pub(crate) struct Emitted {
    pub position: usize,
    pub edge: Edge,
    pub packet: Packet,
}

impl Scope<'_> {
    /// Counts a drop, and gives the edge for it.
    #[cold]
    pub fn drop(&mut self, reason: DropReason) -> Edge {
        self.context.drops.add(reason, 1);
        Edge::DISCARD
    }

    /// Counts a packet as having served its purpose, and gives the edge for it.
    pub fn consume(&mut self) -> Edge {
        self.balance.consumed.add(1);
        Edge::DISCARD
    }

    /// Adds a new packet just ahead of the one at `position`, which must not be less than in the
    /// last call. `None` stands for one that there was no buffer for.
    pub fn emit(&mut self, position: usize, edge: Edge, packet: Option<Packet>) {
        self.balance.created.add(1);
        match packet {
            Some(packet) => self.emitted.push(Emitted { position, edge, packet }),
            None => self.context.drops.add(DropReason::NO_BUFFER, 1),
        }
    }
}
