//! One thread's queues, and its round of them.

use std::sync::{Arc, Mutex};

use penstock_ports::{Port, PortError, Replay};
use penstock_runtime::{BATCH, Batch, Context, Time};
use penstock_traffic::Timeline;

use super::{
    Capture, locked,
    receiver::{Receiver, Tags},
    sender::Sender,
    track::Reading,
};
use crate::pace::NEVER;

/// The most slots in a ring.
const LARGEST_RING: usize = 16_384;

pub(super) struct Queue {
    pub port: usize,
    /// Among the queues of its port, and of all ports.
    pub index: usize,
    pub number: usize,
    pub device: Box<dyn Port>,
    pub sender: Sender,
    pub receiver: Receiver,
    pub capture: Option<Arc<Mutex<Capture>>>,
}

pub(super) struct Worker {
    pub queues: Vec<Queue>,
    pub context: Context,
    pub timeline: Box<dyn Timeline>,
    pub tags: Tags,
    pub failure: Arc<Mutex<Option<PortError>>>,
    pub batch: Batch,
}

impl Worker {
    /// Goes round the queues once, and says when there is next known to be work. What fails ends
    /// the streams of its queue.
    pub fn poll(&mut self) -> Time {
        let mut next = NEVER;
        self.context.now = self.timeline.now();
        for index in 0..self.queues.len() {
            match self.send(index).and_then(|due| Ok(due.min(self.receive(index)?))) {
                Ok(due) => next = next.min(due),
                Err(error) => {
                    locked(&self.failure).get_or_insert(error);
                    let Queue { sender, device, .. } = &mut self.queues[index];
                    sender.end_where(device.as_ref(), &mut self.context, |_, _| true);
                }
            }
        }
        Time(next)
    }

    fn send(&mut self, index: usize) -> Result<u64, PortError> {
        let Queue { device, sender, receiver, .. } = &mut self.queues[index];
        let (outbox, context) = (&mut receiver.outbox, &mut self.context);
        if !outbox.is_empty() {
            outbox.truncate(BATCH);
            self.batch.extend(outbox.iter().map_while(|frame| context.buffers.packet_from(&[frame])));
            let offered = self.batch.len();
            device.send(context, &mut self.batch);
            outbox.drain(..offered - self.batch.len());
            context.buffers.free_all(self.batch.drain(..));
        }
        sender.poll(device.as_mut(), context)
    }

    /// Empties a queue, within reason, so that the device has room for what is sent next.
    fn receive(&mut self, index: usize) -> Result<u64, PortError> {
        let now = self.context.now;
        let (limit, next) = match self.queues[index].device.replay()? {
            Replay::Live => (BATCH, NEVER),
            Replay::Next(recorded) => (usize::from(recorded <= now), recorded.0),
            // Its next frame may be of this moment, so simulated time must not move on.
            Replay::Waiting => (0, now.0),
            Replay::Ended => (0, NEVER),
        };
        let (mut count, mut pile) = (BATCH, 0);
        while count == BATCH && pile < LARGEST_RING {
            count = self.read(index, limit);
            pile += count;
        }
        let Queue { device, receiver, .. } = &mut self.queues[index];
        if pile > 0 && device.rings().is_some_and(|rings| pile >= rings.receive) {
            receiver.counts.piled_up += pile as u64;
        }
        Ok(if pile > 0 { now.0 } else { next })
    }

    fn read(&mut self, index: usize, limit: usize) -> usize {
        let Queue { device, receiver, capture, number, .. } = &mut self.queues[index];
        device.receive(&mut self.context, &mut self.batch, limit);
        let count = self.batch.len();
        if count > 0 {
            let now = self.timeline.now().0;
            if let Some(capture) = capture {
                let (mut capture, mut scratch, pool) =
                    (locked(capture), Vec::new(), self.context.buffers.pool());
                self.batch.iter().for_each(|packet| capture.add(now, pool.contiguous(packet, &mut scratch)));
            }
            receiver.sort(&self.batch, &self.tags, Reading { queue: *number, now });
            self.context.buffers.free_all(self.batch.drain(..));
        }
        count
    }

    /// Reads what is left of its `rx` files, and writes out its `tx` files.
    pub fn finish_files(&mut self) -> Result<(), PortError> {
        let mut outcome = Ok(());
        for index in 0..self.queues.len() {
            let read = loop {
                match self.queues[index].device.replay() {
                    Ok(Replay::Next(_)) => self.read(index, BATCH),
                    ended => break ended.map(drop),
                };
            };
            outcome = outcome.and(read).and(self.queues[index].device.flush());
        }
        outcome
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        for Queue { device, sender, .. } in &mut self.queues {
            sender.end_where(device.as_ref(), &mut self.context, |_, _| true);
            device.close(&mut self.context);
        }
    }
}
