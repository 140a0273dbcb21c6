//! A worker's side of every port: its own queues, and rings to the workers that have the others.

use std::sync::Arc;

use penstock_packet::ethernet;
use penstock_ports::Port;
use penstock_runtime::{BATCH, Batch, Context, DropReason, Packet, Ring, cycles};

use super::Alarm;
use crate::{
    Error, PortIndex,
    graph::Exits,
    meters::{Balance, PortMeters},
    offload,
};

/// Shorter than an Ethernet header.
const RUNT: DropReason = DropReason("runt-frame");
const TX_FULL: DropReason = DropReason("tx-full");
const LINK_DOWN: DropReason = DropReason("link-down");
const HANDOFF_FULL: DropReason = DropReason("handoff-full");
/// Still waiting to be sent when the data plane stopped.
const SHUTDOWN: DropReason = DropReason("shutdown");

/// A queue that this worker alone uses.
pub struct Queue {
    pub port: Box<dyn Port>,
    pub number: PortIndex,
    /// A port's first queue can send whenever any of its queues can.
    is_first: bool,
    name: String,
    has_held_up_a_recording: bool,
}

impl Queue {
    /// Queue `index` of the port with this `number` and `name`.
    pub fn new(port: Box<dyn Port>, index: usize, number: PortIndex, name: &str) -> Self {
        Self { port, number, is_first: index == 0, name: name.into(), has_held_up_a_recording: false }
    }
}

/// The way to the worker that has a port's first queue.
pub struct Handoff {
    ring: Ring<Packet>,
    alarm: Arc<Alarm>,
}

impl Handoff {
    pub const CAPACITY: usize = 4 * BATCH;

    pub fn new(alarm: Arc<Alarm>) -> Self {
        Self { ring: Ring::new(Self::CAPACITY), alarm }
    }
}

/// Packets from a recording, which wait for room and are not dropped.
struct Backlog {
    recording: usize,
    port: PortIndex,
    batch: Batch,
}

pub struct Ports {
    pub(super) queues: Vec<Queue>,
    /// For each port, the queue to send on, if this worker has one.
    senders: Vec<Option<usize>>,
    /// For each port, unless there is only one worker.
    handoffs: Arc<[Handoff]>,
    /// The ports whose handoffs this worker empties.
    served: Vec<PortIndex>,
    meters: Arc<[PortMeters]>,
    backlog: Vec<Backlog>,
    /// The queue of the recording whose frame is going through the graph, if any.
    pub(super) replaying: Option<usize>,
    spare: Batch,
    /// Where segmentation is counted, if any device gives offloads.
    offloads: Option<Arc<Balance>>,
    scratch: Vec<u8>,
}

impl Ports {
    pub fn new(
        queues: Vec<Queue>,
        handoffs: Arc<[Handoff]>,
        meters: Arc<[PortMeters]>,
        offloads: Option<Arc<Balance>>,
    ) -> Self {
        let mut senders = vec![None; meters.len()];
        queues.iter().enumerate().rev().for_each(|(index, queue)| senders[queue.number] = Some(index));
        let served = queues.iter().filter(|queue| queue.is_first && !handoffs.is_empty());
        let served = served.map(|queue| queue.number).collect();
        Self {
            queues,
            senders,
            handoffs,
            served,
            meters,
            backlog: Vec::new(),
            replaying: None,
            spare: Batch::new(),
            offloads,
            scratch: Vec::new(),
        }
    }

    /// Fills the empty `batch` from `queue`, and names the port if anything arrived.
    #[inline(always)]
    pub(super) fn receive(
        &mut self,
        queue: usize,
        context: &mut Context,
        batch: &mut Batch,
        limit: usize,
        since: &mut u64,
    ) -> Option<PortIndex> {
        let (queue, dropped_before) = (&mut self.queues[queue], context.drops.total());
        queue.port.receive(context, batch, limit);
        let count = batch.len() + (context.drops.total() - dropped_before) as usize;
        if count == 0 {
            *since = cycles();
            return None;
        }
        let (number, mut bytes, mut any_short) = (queue.number as u16, 0, 0);
        for packet in batch.iter_mut() {
            packet.port = number;
            (bytes, any_short) =
                (bytes + packet.len(), any_short | packet.len().wrapping_sub(ethernet::HEADER_LEN));
        }
        if (any_short as isize) < 0 {
            context.drop_all(
                &mut batch.extract_if(.., |packet| packet.len() < ethernet::HEADER_LEN).collect(),
                RUNT,
            );
        }
        let meters = &self.meters[queue.number];
        meters.rx_packets.add(count as u64);
        meters.rx_bytes.add(bytes as u64);
        meters.receive.record(count, since);
        Some(queue.number)
    }

    /// Sends what other workers have handed over and what is in the backlog. Says whether any went.
    #[inline(always)]
    pub(super) fn send_waiting(&mut self, context: &mut Context, since: &mut u64) -> bool {
        let mut has_sent = false;
        for n in 0..self.served.len() {
            let port = self.served[n];
            if self.handoffs[port].ring.pop(&mut self.spare, BATCH) > 0 {
                let mut batch = std::mem::take(&mut self.spare);
                self.send(port, &mut batch, context, since);
                (self.spare, has_sent) = (batch, true);
            }
        }
        if !self.backlog.is_empty() {
            for mut waiting in std::mem::take(&mut self.backlog) {
                let before = waiting.batch.len();
                self.transmit(waiting.port, &mut waiting.batch, context);
                has_sent |= waiting.batch.len() < before;
                self.backlog.extend((!waiting.batch.is_empty()).then_some(waiting));
            }
            *since = cycles();
        }
        has_sent
    }

    pub(super) fn has_handoffs(&self) -> bool {
        self.served.iter().any(|&port| !self.handoffs[port].ring.is_empty())
    }

    pub(super) fn has_backlog_from(&self, recording: usize) -> bool {
        self.backlog.iter().any(|waiting| waiting.recording == recording)
    }

    /// Writes out buffered output, and notes which links are up.
    pub(super) fn flush(&mut self) -> Result<(), Error> {
        for queue in self.queues.iter().filter(|queue| queue.is_first) {
            self.meters[queue.number].is_up.set(queue.port.is_up().into());
        }
        // Each is flushed even if another has failed.
        self.queues.iter_mut().map(|queue| queue.port.flush()).fold(Ok(()), Result::and)
    }

    pub(super) fn close(&mut self, context: &mut Context) -> Result<(), Error> {
        while self.send_waiting(context, &mut cycles()) {}
        self.backlog.drain(..).for_each(|mut waiting| context.drop_all(&mut waiting.batch, SHUTDOWN));
        let outcome = self.flush();
        self.queues.iter_mut().for_each(|queue| queue.port.close(context));
        outcome
    }

    /// Sends as much as fits on this worker's own queue, if it has one.
    #[inline(always)]
    fn transmit(&mut self, port: PortIndex, batch: &mut Batch, context: &mut Context) {
        if let Some(queue) = self.senders[port] {
            let sent = self.queues[queue].port.send(context, batch);
            self.meters[port].tx_packets.add(sent.packets as u64);
            self.meters[port].tx_bytes.add(sent.bytes as u64);
        }
    }

    /// Does in software what the port's queue will not. Full batches are sent on the way, which
    /// bounds the buffers that this takes, and the rest is left in `batch`.
    #[inline(never)]
    fn finish_offloads(&mut self, port: PortIndex, batch: &mut Batch, context: &mut Context) {
        if self.senders[port].is_none_or(|queue| self.queues[queue].port.takes_offloads())
            || batch.iter().all(|packet| packet.marks & Packet::OFFLOADED == 0)
        {
            return;
        }
        let Some(balance) = self.offloads.clone() else { return };
        for packet in std::mem::replace(batch, Batch::with_capacity(2 * BATCH)) {
            if batch.len() >= BATCH {
                self.deliver(port, batch, context);
            }
            offload::finish(packet, batch, context, &balance, &mut self.scratch);
        }
    }

    /// Empties `batch`, one way or another.
    #[inline(always)]
    fn deliver(&mut self, port: PortIndex, batch: &mut Batch, context: &mut Context) {
        self.transmit(port, batch, context);
        if !batch.is_empty() {
            self.place_rest(port, batch, context);
        }
    }

    /// Finds a way for what `transmit` left, or drops it.
    fn place_rest(&mut self, port: PortIndex, batch: &mut Batch, context: &mut Context) {
        if let Some(recording) = self.replaying {
            // With a recording there is one worker, so every port has a queue here.
            if let Some(queue) = self.senders[port].map(|queue| &mut self.queues[queue])
                && !queue.port.is_up()
                && !std::mem::replace(&mut queue.has_held_up_a_recording, true)
            {
                tracing::info!("port {}: a recording waits for its link", queue.name);
            }
            return self.backlog.push(Backlog { recording, port, batch: std::mem::take(batch) });
        }
        let reason = match self.senders[port].map(|queue| &self.queues[queue]) {
            Some(queue) if queue.port.is_up() => TX_FULL,
            Some(queue) if queue.is_first => LINK_DOWN,
            _ => {
                self.handoffs[port].ring.push(batch);
                self.handoffs[port].alarm.wake();
                HANDOFF_FULL
            }
        };
        context.drop_all(batch, reason);
    }
}

impl Exits for Ports {
    #[inline(always)]
    fn send(&mut self, port: PortIndex, batch: &mut Batch, context: &mut Context, since: &mut u64) {
        let count = batch.len();
        if self.offloads.is_some() {
            self.finish_offloads(port, batch, context);
        }
        self.deliver(port, batch, context);
        self.meters[port].send.record(count, since);
    }
}
