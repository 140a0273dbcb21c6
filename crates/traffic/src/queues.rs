use std::ops::Range;

use penstock_packet::ethernet::FCS_LEN;
use penstock_ports::{Port, PortError};
use penstock_runtime::Context;

/// The queues of one of the generator's ports. A peer may use fewer, and more one way than the other.
pub(crate) struct Queues {
    pub all: Vec<Box<dyn Port>>,
    /// Whether a frame could ever arrive.
    pub can_receive: bool,
    /// How many flows each queue has been through in paced trials.
    pub flows_done: u64,
}

impl Queues {
    pub fn new(all: Vec<Box<dyn Port>>) -> Self {
        Self { all, can_receive: true, flows_done: 0 }
    }

    pub fn is_up(&self) -> bool {
        self.all.first().is_some_and(|queue| queue.is_up())
    }

    /// The shares into which so many `flows` are split: one for each queue that the device reads.
    pub fn shares(&self, flows: usize) -> impl ExactSizeIterator<Item = Share> + use<> {
        let queues = self.all.iter().take_while(|queue| queue.is_up()).count().max(1).min(flows);
        (0..queues).map(move |queue| Share { queue, queues })
    }
}

/// One queue's part of a port's flows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Share {
    pub queue: usize,
    pub queues: usize,
}

impl Share {
    pub const WHOLE: Self = Self { queue: 0, queues: 1 };

    /// Its places in the shuffled order of so many `flows`.
    pub fn of(self, flows: usize) -> Range<usize> {
        flows * self.queue / self.queues..flows * (self.queue + 1) / self.queues
    }
}

/// Has `send` offer frames to the port numbered `port`, and says how many that took. A frame that
/// can never fit is an error, since waiting for room would blame the device.
#[inline(always)]
pub fn offer(
    port: usize,
    longest: usize,
    context: &mut Context,
    send: impl FnOnce(&mut Context) -> usize,
) -> Result<usize, PortError> {
    let dropped = context.drops.total();
    let taken = send(context);
    if context.drops.total() != dropped {
        refuse_too_long(port, longest + FCS_LEN, context)?;
    }
    Ok(taken)
}

#[cold]
fn refuse_too_long(port: usize, size: usize, context: &Context) -> Result<(), PortError> {
    if context.drops.counts().iter().all(|(reason, _)| reason != "frame-too-long") {
        return Ok(());
    }
    Err(PortError::BadInput(format!(
        "port {port}: a frame of {size} bytes needs more than the whole ring; \
         use smaller frames, or a larger ring= on the link's client"
    )))
}
