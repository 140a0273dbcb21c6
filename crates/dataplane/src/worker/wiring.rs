//! What a worker is given to reach the ports: queues, and rings to the workers that have the others.

use std::sync::{Arc, atomic::AtomicBool};

use penstock_ports::Port;
use penstock_runtime::{BATCH, Batch, Context, DropReason, Packet, Ring};

use super::Alarm;
use crate::{PortIndex, meters::WorkerMeters};

const HANDOFF_FULL: DropReason = DropReason("handoff-full");

/// Names a queue for as long as its device is open.
pub type QueueId = u64;

/// A queue that this worker alone uses.
pub struct Queue {
    pub port: Box<dyn Port>,
    pub label: Label,
    pub(super) has_held_up_a_recording: bool,
}

/// Whose a queue is.
pub struct Label {
    pub id: QueueId,
    pub number: PortIndex,
    pub name: String,
    /// Where to say whether the device has a link. Only its first queue has this, which can send
    /// whenever any of its queues can.
    pub link: Option<Arc<AtomicBool>>,
}

/// A queue for a worker. One that it has already comes without its [`Port`].
pub type Assignment = (Label, Option<Box<dyn Port>>);

/// All that a worker needs to know of the ports.
#[derive(Default)]
pub struct Wiring {
    pub queues: Vec<Assignment>,
    /// For each port, unless it is no open device or there is only one worker.
    pub handoffs: Arc<[Option<Arc<Handoff>>]>,
    pub meters: WorkerMeters,
    pub has_offloads: bool,
    /// For each port of the last wiring, what it is now.
    pub renumbered: Arc<[Option<PortIndex>]>,
}

/// The way to another worker: to send on a port whose first queue it has, or to go on in its graph.
pub struct Handoff {
    ring: Ring<Packet>,
    alarm: Arc<Alarm>,
}

impl Handoff {
    pub const CAPACITY: usize = 4 * BATCH;

    pub fn new(alarm: Arc<Alarm>) -> Self {
        Self { ring: Ring::new(Self::CAPACITY), alarm }
    }

    /// Empties `batch` into the ring, and drops what does not fit.
    pub fn hand(&self, batch: &mut Batch, context: &mut Context) {
        self.ring.push(batch);
        self.alarm.wake();
        context.drop_all(batch, HANDOFF_FULL);
    }

    /// Fills the empty `batch`, and says whether there was anything.
    #[inline(always)]
    pub fn take(&self, batch: &mut Batch) -> bool {
        self.ring.pop(batch, BATCH) > 0
    }

    pub fn is_empty(&self) -> bool {
        self.ring.is_empty()
    }

    /// Drops what is left, once no worker has it.
    pub fn discard_all(&self, context: &mut Context, reason: DropReason) {
        let mut batch = Batch::new();
        self.ring.pop(&mut batch, Self::CAPACITY);
        context.drop_all(&mut batch, reason);
    }
}
