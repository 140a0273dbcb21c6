//! Ports that are joined to each other by nothing but a queue.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use penstock_ports::{Incoming, Look, Outgoing, Port, Rings, Sent};
use penstock_runtime::{Batch, Context};

use crate::Traffic;

/// The frames that can wait for a port, as in most devices' rings.
const SLOTS: usize = 1024;

#[derive(Clone, Default)]
struct Way(Arc<Mutex<Vec<Outgoing>>>);

impl Way {
    fn frames(&self) -> MutexGuard<'_, Vec<Outgoing>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// It carries a generator's frames, and no others: all but the head of a packet becomes zeroes.
struct Loop {
    inward: Way,
    outward: Way,
}

/// A port for each of `traffic`'s, which sends straight to its partner.
pub(crate) fn ports(traffic: &Traffic) -> Vec<Vec<Box<dyn Port>>> {
    let ways: Vec<_> = (0..traffic.ports).map(|_| Way::default()).collect();
    let port =
        |port: usize| Loop { inward: ways[port].clone(), outward: ways[traffic.partner(port)].clone() };
    (0..traffic.ports).map(|index| vec![Box::new(port(index)) as Box<dyn Port>]).collect()
}

impl Port for Loop {
    fn receive(&mut self, context: &mut Context, batch: &mut Batch, limit: usize) {
        let (mut frames, mut padded) = (self.inward.frames(), Vec::new());
        let count = limit.min(frames.len());
        let packet = |frame: Outgoing| context.buffers.packet_from(&[frame.pad(&mut padded)]);
        batch.extend(frames.drain(..count).filter_map(packet));
    }

    fn send(&mut self, context: &mut Context, batch: &mut Batch) -> Sent {
        let heads: Vec<_> = batch.iter().map(|packet| Outgoing::of(packet.head(), packet.len())).collect();
        let packets = self.send_heads(context, &heads);
        context.buffers.free_all(batch.drain(..packets));
        Sent { packets, bytes: heads[..packets].iter().map(|head| head.len as usize).sum() }
    }

    fn rings(&self) -> Option<Rings> {
        Some(Rings { receive: SLOTS, send: SLOTS })
    }

    fn room(&self) -> usize {
        SLOTS - self.outward.frames().len()
    }

    fn send_heads(&mut self, _: &mut Context, frames: &[Outgoing]) -> usize {
        let count = frames.len().min(self.room());
        self.outward.frames().extend_from_slice(&frames[..count]);
        count
    }

    fn receive_heads(&mut self, _: &mut Context, limit: usize, look: Look) -> usize {
        let mut frames = self.inward.frames();
        let count = limit.min(frames.len());
        if count > 0 {
            look(&Vec::from_iter(
                frames.drain(..count).map(|frame| Incoming::of(&frame.bytes, frame.len as usize)),
            ));
        }
        count
    }
}
