use std::os::fd::BorrowedFd;

use penstock_runtime::{Batch, Context, Time};

use crate::{
    Build, Look, Outgoing,
    head::{build_and_send, receive_through_pool, send_through_pool},
};

/// One receive queue and one transmit queue of a device, used by one thread.
///
/// No method blocks on a peer. A frame that a port takes in but cannot deliver is counted in the
/// context's drops, by name.
pub trait Port: Send {
    /// Appends at most `limit` packets to `batch`.
    fn receive(&mut self, context: &mut Context, batch: &mut Batch, limit: usize);

    /// Sends packets from the front of `batch`, and leaves there those that it has no room for.
    fn send(&mut self, context: &mut Context, batch: &mut Batch) -> Sent;

    /// Whether there is a link to send on. It is as fresh as the last receive or send.
    fn is_up(&self) -> bool {
        true
    }

    /// Whether [`send`](Self::send) may be given packets with an
    /// [`Offload`](penstock_runtime::Offload). It may change with the link.
    fn takes_offloads(&self) -> bool {
        false
    }

    /// Readies the queue for its thread to sleep. [`wake`](Self::wake) must follow.
    fn sleep(&mut self) -> Sleep<'_> {
        Sleep::Silent
    }

    /// Returns to being polled.
    fn wake(&mut self) {}

    /// What a recorded input has left. Buffers are not needed to look.
    fn replay(&mut self) -> Result<Replay, PortError> {
        Ok(Replay::Live)
    }

    /// Writes out what is buffered, and reports a failure that ends the run.
    fn flush(&mut self) -> Result<(), PortError> {
        Ok(())
    }

    /// Gives back the buffers that the queue holds. It is not used again.
    fn close(&mut self, _context: &mut Context) {}

    /// The rings that it has now, as fresh as [`is_up`](Self::is_up), if it is a device with rings.
    fn rings(&self) -> Option<Rings> {
        None
    }

    /// The free slots in the ring that it sends on. A frame takes at least one.
    fn room(&self) -> usize {
        usize::MAX
    }

    /// Sends the first of `frames` that there is room for, and says how many. A device that copies
    /// anyway does so straight from `frames`. Stopping at a frame that can never fit counts a
    /// `frame-too-long` drop.
    fn send_heads(&mut self, context: &mut Context, frames: &[Outgoing]) -> usize {
        send_through_pool(self, context, frames)
    }

    /// Like [`send_heads`](Self::send_heads), for `count` frames that `build` makes a few at a time,
    /// given the place of the first. A device can fetch its next buffers meanwhile.
    fn send_built(&mut self, context: &mut Context, count: usize, build: Build) -> usize {
        build_and_send(self, context, count, build)
    }

    /// Receives at most `limit` frames, shows their heads to `look` a few at a time, and says how
    /// many there were. The rest of a frame is not read if the device allows.
    fn receive_heads(&mut self, context: &mut Context, limit: usize, look: Look) -> usize {
        receive_through_pool(self, context, limit, look)
    }

    /// Throws away at most `limit` received frames, unread if the device allows, and says how many.
    fn discard(&mut self, context: &mut Context, limit: usize) -> usize {
        receive_and_free(self, context, limit)
    }
}

pub(crate) fn receive_and_free(
    port: &mut (impl Port + ?Sized),
    context: &mut Context,
    limit: usize,
) -> usize {
    let mut batch = Batch::new();
    port.receive(context, &mut batch, limit);
    let count = batch.len();
    context.buffers.free_all(batch);
    count
}

/// The slots in a queue's rings, as agreed with the peer: 0 for a ring that it does not have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Rings {
    pub receive: usize,
    pub send: usize,
}

/// What a call to [`Port::send`] sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Sent {
    pub packets: usize,
    pub bytes: usize,
}

/// How a sleeping thread learns of a queue's next packet.
#[derive(Debug)]
pub enum Sleep<'a> {
    /// One is there already.
    Busy,
    /// This descriptor becomes readable, if the peer is so kind.
    Until(BorrowedFd<'a>),
    /// There is nothing to wait on.
    Silent,
}

/// Where an input stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replay {
    /// It is no recording: packets come when they come.
    Live,
    /// Its next frame was recorded at this time.
    Next(Time),
    /// It is a pipe whose writer has not yet sent a whole frame. [`Port::sleep`] waits for more.
    Waiting,
    /// It has no more frames.
    Ended,
}

/// Why a device did not open, or failed for good. The text names the path concerned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PortError {
    /// What the user gave is at fault: a path that cannot work, or a damaged file.
    #[error("{0}")]
    BadInput(String),
    /// The system refused.
    #[error("{0}")]
    Failed(String),
}

impl PortError {
    /// The same, with the port that it concerns named first.
    pub(crate) fn of_port(mut self, name: &str) -> Self {
        let (Self::BadInput(message) | Self::Failed(message)) = &mut self;
        message.insert_str(0, &format!("port {name}: "));
        self
    }
}
