//! A memif queue pair as a [`Port`], across however many connections it sees.

use std::{
    os::fd::AsFd,
    sync::{
        Arc,
        atomic::{Ordering::SeqCst, fence},
    },
};

use penstock_runtime::{Batch, Context, DropReason, cpu::Isa};

use super::{
    copying,
    link::{Endpoint, Lane},
    ring::{Fault, Ring, frame_slots},
    zero_copy,
};
use crate::{
    Build, Look, Outgoing, Port, Rings, Sent, Sleep,
    head::{build_and_send, receive_through_pool, send_through_pool},
    port::receive_and_free,
};

/// Read from memory that the peer took away meanwhile.
const REGION_LOST: DropReason = DropReason("memif-region-lost");

pub enum Receiver {
    Copying(copying::Receiver),
    ZeroCopy(zero_copy::Receiver),
}

pub enum Sender {
    Copying(copying::Sender),
    ZeroCopy(zero_copy::Sender),
}

impl Sender {
    #[inline(always)]
    fn ring(&self) -> &Ring {
        match self {
            Self::Copying(sender) => &sender.ring,
            Self::ZeroCopy(sender) => &sender.ring,
        }
    }
}

impl Receiver {
    fn ring(&self) -> &Ring {
        match self {
            Self::Copying(receiver) => &receiver.ring,
            Self::ZeroCopy(receiver) => &receiver.ring,
        }
    }

    /// Whether receiving would yield a frame or find a fault.
    fn has_work(&self) -> bool {
        self.ring().available().and_then(|available| frame_slots(self.ring(), available)) != Ok(None)
    }
}

pub struct Queue {
    endpoint: Arc<Endpoint>,
    index: usize,
    generation: u32,
    lane: Option<Lane>,
    /// How many more times a lane whose peer has left may be read, for what it sent last.
    last_reads: usize,
    isa: Isa,
}

impl Queue {
    pub fn new(endpoint: Arc<Endpoint>, index: usize) -> Self {
        Self { endpoint, index, generation: 0, lane: None, last_reads: 0, isa: Isa::best() }
    }

    #[inline(always)]
    fn is_current(&self) -> bool {
        self.generation == self.endpoint.generation()
    }

    /// Moves on to the endpoint's latest connection, once the last one has been emptied.
    #[cold]
    fn catch_up(&mut self, context: &mut Context) {
        if self.last_reads > 0 && self.receiver().is_some_and(Receiver::has_work) {
            self.last_reads -= 1;
            return;
        }
        self.close(context);
        (self.generation, self.lane) = self.endpoint.take_lane(self.index);
        self.last_reads = self.receiver().map_or(0, |receiver| receiver.ring().slots());
    }

    fn receiver(&self) -> Option<&Receiver> {
        self.lane.as_ref()?.receiver.as_ref()
    }

    fn sender(&self) -> Option<&Sender> {
        self.lane.as_ref()?.sender.as_ref().filter(|_| self.is_current())
    }

    /// Runs `work` on the receiver, if that copies and its link is live, and gives its count.
    #[inline(always)]
    fn skimming(
        &mut self,
        context: &mut Context,
        work: impl FnOnce(&mut copying::Receiver) -> Result<usize, Fault>,
    ) -> Option<usize> {
        let is_current = self.is_current();
        let (true, Some(Lane { receiver: Some(Receiver::Copying(receiver)), link, .. })) =
            (is_current, &mut self.lane)
        else {
            return None;
        };
        let outcome = work(receiver).and_then(|count| link.check_memory().map(|()| count));
        self.settle(context, outcome.map(drop));
        Some(outcome.unwrap_or(0))
    }

    /// Runs `work` on the sender, if there is one, and interrupts the peer if it wants that.
    #[inline(always)]
    fn sending(
        &mut self,
        context: &mut Context,
        work: impl FnOnce(&mut Sender, &mut Context, &mut Sent) -> Result<(), Fault>,
    ) -> Sent {
        if !self.is_current() {
            self.catch_up(context);
        }
        let mut sent = Sent::default();
        if let (true, Some(Lane { sender: Some(sender), link, .. })) = (self.is_current(), &mut self.lane) {
            let outcome = self.isa.run(
                #[inline(always)]
                |_| work(sender, context, &mut sent),
            );
            // The peer must see the packets before we look at whether it has gone to sleep.
            fence(SeqCst);
            if sent.packets > 0 && sender.ring().wants_interrupts() {
                link.send_bells[self.index].ring();
            }
            let outcome = link.check_memory().and(outcome);
            self.settle(context, outcome);
        }
        sent
    }

    #[inline(always)]
    fn settle(&mut self, context: &mut Context, outcome: Result<(), Fault>) {
        if let (Err(fault), Some(lane)) = (outcome, &self.lane) {
            lane.link.fail(fault);
            self.close(context);
        }
    }
}

impl Port for Queue {
    fn receive(&mut self, context: &mut Context, batch: &mut Batch, limit: usize) {
        if !self.is_current() {
            self.catch_up(context);
        }
        let Some(Lane { receiver: Some(receiver), link, .. }) = &mut self.lane else { return };
        let earlier = batch.len();
        let outcome = self.isa.run(
            #[inline(always)]
            |_| match receiver {
                Receiver::Copying(receiver) => receiver.receive(context, batch, limit),
                Receiver::ZeroCopy(receiver) => receiver.receive(context, batch, limit),
            },
        );
        let memory = link.check_memory();
        if memory.is_err() {
            context.drop_all(&mut batch.split_off(earlier), REGION_LOST);
        }
        self.settle(context, memory.and(outcome));
    }

    fn send(&mut self, context: &mut Context, batch: &mut Batch) -> Sent {
        self.sending(
            context,
            #[inline(always)]
            |sender, context, sent| match sender {
                Sender::Copying(sender) => sender.send(context, batch, sent),
                Sender::ZeroCopy(sender) => sender.send(context, batch, sent),
            },
        )
    }

    fn send_heads(&mut self, context: &mut Context, frames: &[Outgoing]) -> usize {
        if self.endpoint.spec.zero_copy {
            return send_through_pool(self, context, frames);
        }
        let sent = self.sending(
            context,
            #[inline(always)]
            |sender, context, sent| match sender {
                Sender::Copying(sender) => sender.send_heads(context, frames, sent),
                Sender::ZeroCopy(_) => Ok(()),
            },
        );
        sent.packets
    }

    fn send_built(&mut self, context: &mut Context, count: usize, build: Build) -> usize {
        if self.endpoint.spec.zero_copy {
            return build_and_send(self, context, count, build);
        }
        let sent = self.sending(context, |sender, context, sent| match sender {
            Sender::Copying(sender) => sender.send_built(context, count, build, sent),
            Sender::ZeroCopy(_) => Ok(()),
        });
        sent.packets
    }

    fn receive_heads(&mut self, context: &mut Context, limit: usize, look: Look) -> usize {
        let count = self.skimming(context, |receiver| receiver.receive_heads(limit, look));
        count.unwrap_or_else(|| receive_through_pool(self, context, limit, look))
    }

    fn discard(&mut self, context: &mut Context, limit: usize) -> usize {
        let count = self.skimming(context, |receiver| receiver.discard(limit));
        count.unwrap_or_else(|| receive_and_free(self, context, limit))
    }

    fn is_up(&self) -> bool {
        self.sender().is_some()
    }

    fn rings(&self) -> Option<Rings> {
        Some(Rings {
            receive: self.receiver().map_or(0, |receiver| receiver.ring().slots()),
            send: self.sender().map_or(0, |sender| sender.ring().slots()),
        })
    }

    fn room(&self) -> usize {
        self.sender().and_then(|sender| sender.ring().available().ok()).unwrap_or(0)
    }

    fn sleep(&mut self) -> Sleep<'_> {
        let Some(Lane { receiver: Some(receiver), link, .. }) = &self.lane else {
            return if self.is_current() { Sleep::Silent } else { Sleep::Busy };
        };
        let bell = &link.receive_bells[self.index];
        bell.clear();
        receiver.ring().ask_for_interrupts(true);
        // The peer must see the request before we look for the last time.
        fence(SeqCst);
        if receiver.has_work() || !self.is_current() { Sleep::Busy } else { Sleep::Until(bell.as_fd()) }
    }

    fn wake(&mut self) {
        if let Some(receiver) = self.receiver() {
            receiver.ring().ask_for_interrupts(false);
        }
    }

    fn close(&mut self, context: &mut Context) {
        let Some(lane) = self.lane.take() else { return };
        if let Some(Receiver::ZeroCopy(receiver)) = lane.receiver {
            receiver.close(&mut context.buffers);
        }
        if let Some(Sender::ZeroCopy(sender)) = lane.sender {
            sender.close(&mut context.buffers);
        }
    }
}
