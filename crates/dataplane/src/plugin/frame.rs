//! One frame of a batch.

use std::ops::Range;

use penstock_runtime::{DropReason, Packet};

use super::{
    Flow, NoRoom, Point, PortId,
    batch::State,
    splice,
    ways::{Ways, emit},
};
use crate::stage::{Edge, Scope};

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

    /// The port that it came by or, at `port-output`, is to leave by.
    #[inline]
    pub fn port(self) -> PortId {
        self.ways.ports.ids[usize::from(self.packet.port)]
    }

    /// Which of the plugin's points it is at.
    #[inline]
    pub fn point(self) -> Point {
        self.ways.site.point
    }

    /// The name of its [`port`](Self::port).
    #[inline]
    pub fn port_name(self) -> &'a str {
        &self.ways.settings.ports[usize::from(self.packet.port)].name
    }
}

/// An Ethernet frame, to change and to decide on. A decision takes the frame, so it cannot be used afterwards.
pub struct Frame<'a> {
    pub(super) packet: &'a mut Packet,
    pub(super) edge: &'a mut Edge,
    pub(super) state: &'a mut State,
    pub(super) position: usize,
    pub(super) ways: &'a Ways,
    pub(super) scope: Scope<'a>,
}

impl Frame<'_> {
    /// The same frame, for code that only reads.
    #[inline(always)]
    pub fn view(&self) -> View<'_> {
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
    pub fn port(&self) -> PortId {
        self.view().port()
    }

    /// As [`View::port_name`].
    #[inline]
    pub fn port_name(&self) -> &str {
        self.view().port_name()
    }

    /// A copy of the whole frame.
    pub fn to_vec(&self) -> Vec<u8> {
        self.scope.context.buffers.pool().to_vec(self.packet)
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
        let exit = self.ways.exit(port);
        emit(&mut self.scope, self.position, exit, |buffers| buffers.duplicate(self.packet));
    }

    /// Drops it, for a `reason` such as `over-quota` that `show drops` and `trace` then give.
    #[inline]
    pub fn discard(self, reason: &'static str) {
        self.scope.context.drops.add(DropReason(reason), 1);
        (*self.edge, *self.state) = (Edge::DISCARD, State::Settled);
    }

    /// Ends it here as having served its purpose, which is not counted as a drop.
    #[inline]
    pub fn consume(mut self) {
        (*self.edge, *self.state) = (self.scope.consume(), State::Settled);
    }

    /// Sends it out by `port` as it is, in place of its usual way. Neither NAT nor an IPsec policy sees it.
    #[inline]
    pub fn send(self, port: PortId) {
        match self.ways.exit(port) {
            Ok(exit) => (*self.edge, *self.state) = (exit.take(self.packet), State::Settled),
            Err(DropReason(reason)) => self.discard(reason),
        }
    }

    /// Sends it out by its own [`port`](Self::port), as a reply is.
    #[inline]
    pub fn send_back(self) {
        let port = self.port();
        self.send(port);
    }
}
