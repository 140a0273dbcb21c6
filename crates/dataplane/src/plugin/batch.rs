//! What a stage may do with packets. It only borrows them, so none can be lost, kept or counted twice.

use std::{fmt, ops::Range, time::Duration};

use penstock_packet::ethernet;
use penstock_runtime::{Buffers, DropReason, Lookahead, MAX_FRAME, Packet};

use super::{Flow, PortId, hosted::Ways};
use crate::{
    stage::{Edge, Scope},
    worker::RUNT,
};

const NO_SUCH_PORT: DropReason = DropReason("no-such-port");

/// A frame could not take its new length: no buffer is free, or no frame can be so long or so short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NoRoom;

impl fmt::Display for NoRoom {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("there is no room for a frame of that length")
    }
}

impl std::error::Error for NoRoom {}

/// [`Buffers::splice`], within the lengths that an Ethernet frame can have.
#[inline]
pub fn splice(
    buffers: &mut Buffers,
    packet: &mut Packet,
    removed: Range<usize>,
    inserted: &[u8],
) -> Result<(), NoRoom> {
    let len = packet.len() - packet.head()[removed.clone()].len() + inserted.len();
    if len > MAX_FRAME || (len < ethernet::HEADER_LEN && len < packet.len()) {
        return Err(NoRoom);
    }
    buffers.splice(packet, removed, inserted).map_err(|_| NoRoom)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Open,
    Changed,
    /// Its way is decided, and the stage sees it no more.
    Settled,
}

/// The frames that a stage is given together.
pub struct Batch<'a> {
    pub(super) packets: &'a mut [Packet],
    pub(super) edges: &'a mut [Edge],
    pub(super) states: &'a mut [State],
    pub(super) ways: &'a Ways,
    pub(super) scope: Scope<'a>,
}

impl Batch<'_> {
    /// The time since the Unix epoch. In a run over files it is that of the capture.
    #[inline]
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.scope.context.now.0)
    }

    /// Has `visit` handle each frame in order, while later ones are fetched into the cache.
    #[inline(always)]
    pub fn for_each(&mut self, mut visit: impl FnMut(Frame)) {
        let lookahead = Lookahead::start(self.packets);
        for position in 0..self.packets.len() {
            lookahead.reach::<1>(self.packets, position);
            if let Some(frame) = self.get(position) {
                visit(frame);
            }
        }
    }

    /// Each frame with its position, to read. With [`get`](Self::get), it lets a stage look all up at once.
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = (usize, View<'_>)> {
        let lookahead = Lookahead::start(self.packets);
        (self.packets.iter().zip(&*self.states).enumerate()).filter_map(move |(position, (packet, state))| {
            lookahead.reach::<1>(self.packets, position);
            (*state != State::Settled).then_some((position, View { packet, ways: self.ways }))
        })
    }

    /// The frame at `position`, unless it has been dropped, consumed or sent.
    #[inline(always)]
    pub fn get(&mut self, position: usize) -> Option<Frame<'_>> {
        let state = self.states.get_mut(position).filter(|state| **state != State::Settled)?;
        let (packet, edge) = (self.packets.get_mut(position)?, self.edges.get_mut(position)?);
        Some(Frame { packet, edge, state, position, ways: self.ways, scope: self.scope.reborrow() })
    }

    /// Sends a new frame out by `port`, after those of the batch. If there is no buffer for it, that is
    /// counted as a `no-buffer` drop.
    pub fn emit(&mut self, port: PortId, frame: &[u8]) {
        let is_whole = frame.len() >= ethernet::HEADER_LEN;
        let new = |buffers: &mut Buffers| buffers.packet_from(&[frame]);
        let exit = self.ways.named(port).ok_or(NO_SUCH_PORT);
        emit(&mut self.scope, self.packets.len(), if is_whole { exit } else { Err(RUNT) }, new);
    }
}

fn emit(
    scope: &mut Scope,
    position: usize,
    exit: Result<(u16, Edge), DropReason>,
    make: impl FnOnce(&mut Buffers) -> Option<Packet>,
) {
    match exit {
        Ok((port, edge)) => {
            let mut packet = make(&mut scope.context.buffers);
            packet.iter_mut().for_each(|packet| packet.port = port);
            scope.emit(position, edge, packet);
        }
        Err(reason) => {
            scope.count_created();
            scope.drop(reason);
        }
    }
}

/// An Ethernet frame, to read.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(crate) packet: &'a Packet,
    pub(super) ways: &'a Ways,
}

impl<'a> View<'a> {
    /// The length of the whole frame, without the FCS. It is at least 14.
    #[inline(always)]
    #[allow(clippy::len_without_is_empty)]
    pub fn len(self) -> usize {
        self.packet.len()
    }

    /// The frame, or the first 2048 bytes of a longer one.
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        self.packet.head()
    }

    /// Its flow, if it is an IP packet.
    #[inline(always)]
    pub fn flow(self) -> Option<Flow> {
        Flow::of_frame(self.bytes())
    }

    /// The name of the port that it came by or, at `port-output`, is to leave by.
    #[inline]
    pub fn port(self) -> &'a str {
        &self.ways.settings.ports[usize::from(self.packet.port)].name
    }
}

/// An Ethernet frame, to change and to decide on. A decision takes the frame, so it cannot be used afterwards.
pub struct Frame<'a> {
    packet: &'a mut Packet,
    edge: &'a mut Edge,
    state: &'a mut State,
    position: usize,
    ways: &'a Ways,
    scope: Scope<'a>,
}

impl Frame<'_> {
    #[inline(always)]
    pub(crate) fn view(&self) -> View<'_> {
        View { packet: self.packet, ways: self.ways }
    }

    /// As [`View::len`].
    #[inline(always)]
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.view().len()
    }

    /// As [`View::bytes`].
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        self.view().bytes()
    }

    /// As [`View::flow`].
    #[inline(always)]
    pub fn flow(&self) -> Option<Flow> {
        self.view().flow()
    }

    /// As [`View::port`].
    #[inline]
    pub fn port(&self) -> &str {
        self.view().port()
    }

    /// A copy of the whole frame.
    pub fn to_vec(&self) -> Vec<u8> {
        self.scope.context.buffers.pool().segments(self.packet).collect::<Vec<_>>().concat()
    }

    /// [`bytes`](Self::bytes), to change. Checksums are the stage's to mend.
    #[inline(always)]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        *self.state = State::Changed;
        self.packet.head_mut()
    }

    /// Puts `inserted` in the place of the bytes in `removed`, which adds or removes a header.
    ///
    /// # Panics
    /// If `removed` is not within [`bytes`](Self::bytes).
    #[inline]
    pub fn splice(&mut self, removed: Range<usize>, inserted: &[u8]) -> Result<(), NoRoom> {
        *self.state = State::Changed;
        splice(&mut self.scope.context.buffers, self.packet, removed, inserted)
    }

    /// Sends a copy of it as it is now out by `port`.
    pub fn copy_to(&mut self, port: PortId) {
        let exit = self.ways.named(port).ok_or(NO_SUCH_PORT);
        emit(&mut self.scope, self.position, exit, |buffers| buffers.duplicate(self.packet));
    }

    /// Drops it, for a `reason` such as `over-quota` that `show drops` and `trace` then give.
    #[inline]
    pub fn drop(mut self, reason: &'static str) {
        (*self.edge, *self.state) = (self.scope.drop(DropReason(reason)), State::Settled);
    }

    /// Ends it here as having served its purpose, which is not counted as a drop.
    #[inline]
    pub fn consume(mut self) {
        (*self.edge, *self.state) = (self.scope.consume(), State::Settled);
    }

    /// Sends it out by `port` as it is, in place of its usual way.
    #[inline]
    pub fn send(self, port: PortId) {
        let exit = self.ways.named(port);
        self.leave_by(exit);
    }

    /// Sends it out by its own [`port`](Self::port), as a reply is.
    #[inline]
    pub fn send_back(self) {
        let exit = self.ways.exit(self.packet.port);
        self.leave_by(exit);
    }

    #[inline]
    fn leave_by(self, exit: Option<(u16, Edge)>) {
        match exit {
            Some((port, edge)) => (self.packet.port, *self.edge, *self.state) = (port, edge, State::Settled),
            None => self.drop(NO_SUCH_PORT.0),
        }
    }
}
