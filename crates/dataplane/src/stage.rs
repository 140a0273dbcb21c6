//! The contract between a step of packet processing and the graph that runs it.

use penstock_runtime::{Context, DropReason, Packet, Time, cpu::Isa, publish::Reader};

use crate::{PortIndex, Settings, marks::CARRIED, meters::Balance};

/// Where a packet goes next: a stage, a port or nowhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge(pub(crate) u32);

impl Edge {
    /// Frees the packet. The stage has counted it as dropped or consumed.
    pub const DISCARD: Self = Self(0);

    /// Has the packet come in afresh, by the virtual port that the stage has written in it.
    pub const ARRIVE: Self = Self(1);
    pub(crate) const FIRST_PORT: u32 = 2;

    /// Out by `port`, be it a device or a virtual port.
    pub fn port(port: PortIndex) -> Self {
        Self(port as u32 + Self::FIRST_PORT)
    }

    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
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

    /// Gives up the packets that it holds. It does not run again.
    fn retire(&mut self, _scope: &mut Scope) {}

    /// What its tables say of a packet that it is about to process, for a trace. The trace sees for
    /// itself what is changed, made and dropped.
    fn explain(&self, _packet: &Packet, _reader: &Reader, _settings: &Settings) -> Option<String> {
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
    pub(crate) timer: Option<Time>,
}

pub(crate) struct Emitted {
    pub position: usize,
    pub edge: Edge,
    pub packet: Packet,
}

impl Scope<'_> {
    /// The same for a shorter time. Its timer is its own.
    #[inline(always)]
    pub(crate) fn reborrow(&mut self) -> Scope<'_> {
        let Self { context, reader, isa, balance, emitted, timer: _ } = self;
        Scope { context, reader, isa: *isa, balance, emitted, timer: None }
    }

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

    /// Adds a new packet just ahead of the one at `position`. `None` stands for one that there was
    /// no buffer for.
    pub fn emit(&mut self, position: usize, edge: Edge, packet: Option<Packet>) {
        self.count_created();
        self.pass_on(position, edge, packet);
    }

    /// A packet of `pieces`, with the port and the carried marks of `cause`.
    pub fn packet_like(&mut self, cause: &Packet, pieces: &[&[u8]]) -> Option<Packet> {
        let mut packet = self.context.buffers.packet_from(pieces)?;
        (packet.port, packet.marks) = (cause.port, cause.marks & CARRIED);
        Some(packet)
    }

    /// Emits such a packet.
    pub fn emit_like(&mut self, position: usize, edge: Edge, cause: &Packet, pieces: &[&[u8]]) {
        let packet = self.packet_like(cause, pieces);
        self.emit(position, edge, packet);
    }

    /// Counts a new packet that is then held or dropped, not emitted.
    pub fn count_created(&mut self) {
        self.balance.created.add(1);
    }

    /// Counts a packet of which the stage keeps a copy, and gives the edge for it.
    pub fn hold(&mut self) -> Edge {
        self.balance.held.add(1);
        self.balance.holds.add(1);
        Edge::DISCARD
    }

    /// Ends the holding of a packet, which the stage then drops, consumes or passes on.
    pub fn release(&mut self) {
        self.balance.held.set(self.balance.held.get().saturating_sub(1));
    }

    /// Like [`emit`](Self::emit), for a packet that has been counted before.
    pub fn pass_on(&mut self, position: usize, edge: Edge, packet: Option<Packet>) {
        match packet {
            Some(packet) => self.emitted.push(Emitted { position, edge, packet }),
            None => self.context.drops.add(DropReason::NO_BUFFER, 1),
        }
    }

    /// Has the stage's timer fire no later than `deadline`.
    pub fn set_timer(&mut self, deadline: Time) {
        self.timer = Some(self.timer.map_or(deadline, |earlier| earlier.min(deadline)));
    }
}
