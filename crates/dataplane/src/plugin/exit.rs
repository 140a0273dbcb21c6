//! Sending by a port of the stage's choosing.

use penstock_runtime::{Buffers, DropReason, Packet};

use super::{PortId, hosted::Ways};
use crate::{
    marks::DIVERTED,
    stage::{Edge, Scope},
};

const NO_SUCH_PORT: DropReason = DropReason("no-such-port");

/// A way out by a port.
#[derive(Clone, Copy)]
pub struct Exit {
    pub port: u16,
    pub edge: Edge,
    pub marks: u16,
}

impl Exit {
    #[inline]
    pub fn by(ways: &Ways, port: PortId) -> Result<Self, DropReason> {
        let port = ways.exit(port).ok_or(NO_SUCH_PORT)?;
        Ok(Self { port, edge: Edge::port(port.into()), marks: if ways.is_gate { DIVERTED } else { 0 } })
    }

    #[inline]
    pub fn take(self, packet: &mut Packet) -> Edge {
        (packet.port, packet.marks) = (self.port, packet.marks | self.marks);
        self.edge
    }
}

pub fn emit(
    scope: &mut Scope,
    position: usize,
    exit: Result<Exit, DropReason>,
    make: impl FnOnce(&mut Buffers) -> Option<Packet>,
) {
    scope.count_created();
    match exit.and_then(|exit| Ok((exit, make(&mut scope.context.buffers).ok_or(DropReason::NO_BUFFER)?))) {
        Ok((exit, mut packet)) => scope.pass_on(position, exit.take(&mut packet), Some(packet)),
        Err(reason) => _ = scope.drop(reason),
    }
}
