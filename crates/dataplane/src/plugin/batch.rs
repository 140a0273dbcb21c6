//! What a stage may do with packets. It only borrows them, so none can be lost, kept or counted twice.

use std::time::Duration;

use penstock_packet::ethernet;
use penstock_runtime::{Lookahead, Packet};

use super::{
    Frame, Point, PortId, View,
    ways::{Ways, emit},
};
use crate::{
    stage::{Edge, Scope},
    worker::RUNT,
};

/// A timer that asked for less would keep packets from their turn.
const LEAST_WAIT: Duration = Duration::from_micros(1);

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
    /// What a new frame inherits, as any of these may have caused it.
    pub(super) marks: u16,
    pub(super) ways: &'a Ways,
    pub(super) scope: Scope<'a>,
}

impl Batch<'_> {
    /// The time since the Unix epoch. In a run over files it is that of the capture.
    #[inline]
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.scope.context.now.0)
    }

    /// Which of the plugin's points its frames are at.
    #[inline]
    pub fn point(&self) -> Point {
        self.ways.site.point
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

    /// The frame at `position`, unless it has been discarded, consumed or sent.
    #[inline(always)]
    pub fn get(&mut self, position: usize) -> Option<Frame<'_>> {
        let state = self.states.get_mut(position).filter(|state| **state != State::Settled)?;
        let (packet, edge) = (self.packets.get_mut(position)?, self.edges.get_mut(position)?);
        Some(Frame { packet, edge, state, position, ways: self.ways, scope: self.scope.reborrow() })
    }

    /// Sends a new frame out by `port`, after those of the batch. If there is no buffer for it, that is
    /// counted as a `no-buffer` drop.
    pub fn emit(&mut self, port: PortId, frame: &[u8]) {
        let mut exit = if frame.len() < ethernet::HEADER_LEN { Err(RUNT) } else { self.ways.exit(port) };
        exit.iter_mut().for_each(|exit| exit.marks |= self.marks);
        emit(&mut self.scope, self.packets.len(), exit, |buffers| buffers.packet_from(&[frame]));
    }

    /// Has [`on_timer`](super::Stage::on_timer) be called in `wait`, unless it is due sooner.
    pub fn set_timer(&mut self, wait: Duration) {
        self.scope.set_timer(self.scope.context.now + wait.max(LEAST_WAIT));
    }
}
