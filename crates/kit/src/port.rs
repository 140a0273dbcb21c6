//! A queue of a device, as a program uses it.

use std::{
    any::Any,
    fmt, mem,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use penstock_dataplane::finish_offloads;
use penstock_packet::ethernet::HEADER_LEN;
use penstock_ports::{self as ports, Device, Replay, Sleep};
use penstock_runtime::{BATCH, Batch, Clock, Context, DropReason, Drops, wait_readable};

use crate::{
    Error, Packet,
    caches::{Memory, holds},
};

/// What keeps a device connected until the last of its queues has closed.
type Keeper = Arc<Mutex<Box<dyn Any + Send>>>;

/// One receive queue and one transmit queue of a device, for one thread at a time.
///
/// No call waits for a peer. A link comes up by itself, and comes back after it is lost.
pub struct Port {
    queue: Box<dyn ports::Port>,
    /// Before `memory`: a device's threads move buffers, and must have ended when those are counted.
    _keeper: Keeper,
    memory: Arc<Memory>,
    drops: Drops,
    clock: Clock,
    gives_offloads: bool,
    /// The numbers of its device and its queue.
    place: (usize, usize),
}

impl Port {
    /// One for each queue of `device`, which is numbered `number` and works on the pool of `memory`.
    pub(crate) fn all_of(
        device: Device,
        number: usize,
        memory: &Arc<Memory>,
        gives_offloads: bool,
    ) -> Vec<Self> {
        let keeper = Arc::new(Mutex::new(device.keeper));
        let port = |(index, queue)| {
            let (memory, _keeper, clock) = (Arc::clone(memory), Arc::clone(&keeper), Clock::system());
            Self {
                queue,
                memory,
                drops: Drops::default(),
                clock,
                gives_offloads,
                place: (number, index),
                _keeper,
            }
        };
        device.queues.into_iter().enumerate().map(port).collect()
    }

    /// Its device's place among those that the [`Builder`](crate::Builder) was given, from 0.
    pub fn device(&self) -> usize {
        self.place.0
    }

    /// Which of that device's queues it is, from 0.
    pub fn queue(&self) -> usize {
        self.place.1
    }

    #[inline(always)]
    fn with_context<R>(&mut self, work: impl FnOnce(&mut dyn ports::Port, &mut Context) -> R) -> R {
        let Self { queue, memory, drops, clock, .. } = self;
        memory.with_cache(|context| {
            context.now = clock.now();
            mem::swap(&mut context.drops, drops);
            let outcome = work(&mut **queue, context);
            mem::swap(&mut context.drops, drops);
            outcome
        })
    }

    /// Appends a batch of what has arrived to `packets`, and says how many.
    ///
    /// They are frames as a wire carries them: checksums and segmentation that Linux or a guest left
    /// undone are finished here. Each has at least the 14 bytes of an Ethernet header, and a shorter one is
    /// counted in [`drops`](Self::drops). While no buffer is free, frames wait in the device or are counted
    /// there too.
    pub fn receive(&mut self, packets: &mut Vec<Packet>) -> usize {
        let (before, gives_offloads) = (packets.len(), self.gives_offloads);
        Packet::as_batch(packets, |batch| {
            self.with_context(|queue, context| {
                queue.receive(context, batch, BATCH);
                if batch[before..].iter().fold(false, |any, packet| any | (packet.len() < HEADER_LEN)) {
                    let runts = batch.extract_if(before.., |packet| packet.len() < HEADER_LEN);
                    context.drop_all(&mut runts.collect(), DropReason::RUNT);
                }
                if gives_offloads {
                    finish_offloads(batch, context);
                }
            });
        });
        packets.len() - before
    }

    /// Takes packets from the front of `packets` and sends them, and says how many went.
    ///
    /// Those that there is no room or no link for stay in `packets`, to be tried again or dropped. One that
    /// can never go, such as a frame too long for the device, is counted in [`drops`](Self::drops).
    pub fn send(&mut self, packets: &mut Vec<Packet>) -> usize {
        let pool = self.memory.pool();
        if !packets.iter().fold(true, |all, packet| all & holds(pool, packet.raw())) {
            self.adopt(packets);
        }
        Packet::as_batch(packets, |batch| {
            self.with_context(|queue, context| queue.send(context, batch).packets)
        })
    }

    /// Copies the packets of other runtimes into buffers that the device can reach.
    #[cold]
    fn adopt(&mut self, packets: &mut Vec<Packet>) {
        packets.retain_mut(|packet| {
            if holds(self.memory.pool(), packet.raw()) {
                return true;
            }
            let frame = packet.to_vec();
            let copy = self.memory.with_cache(|context| context.buffers.packet_from(&[&frame]));
            self.drops.add(DropReason::NO_BUFFER, copy.is_none().into());
            copy.map(|copy| *packet = Packet::own(copy)).is_some()
        });
    }

    /// Whether it has a link to send on.
    pub fn is_up(&mut self) -> bool {
        // A queue learns of its link only when it is polled.
        self.with_context(|queue, context| queue.receive(context, &mut Batch::new(), 0));
        self.queue.is_up()
    }

    /// Whether it is a `pcap:` device with no frame left to receive. An error means a damaged file.
    pub fn has_ended(&mut self) -> Result<bool, Error> {
        Ok(self.queue.replay().map_err(Error::new)? == Replay::Ended)
    }

    /// The frames that the device took in and could not deliver, by reason.
    pub fn drops(&self) -> Vec<(&'static str, u64)> {
        self.drops.counts().iter().collect()
    }

    /// Sleeps until one of `ports` may have a packet, and at most for `patience`. Some peers never
    /// signal, so `patience` also bounds the delay that sleeping adds.
    pub fn wait<'a>(ports: impl IntoIterator<Item = &'a mut Self>, patience: Duration) {
        let mut ports = Vec::from_iter(ports);
        let (mut descriptors, mut is_busy) = (Vec::new(), false);
        for port in &mut ports {
            is_busy |= matches!(port.queue.replay(), Ok(Replay::Next(_)));
            match port.queue.sleep() {
                Sleep::Busy => is_busy = true,
                Sleep::Until(descriptor) => descriptors.push(descriptor),
                Sleep::Silent => {}
            }
        }
        match (is_busy, descriptors.is_empty()) {
            (true, _) => {}
            (false, true) => thread::sleep(patience),
            (false, false) => _ = wait_readable(&descriptors, Some(patience)),
        }
        ports.iter_mut().for_each(|port| port.queue.wake());
    }

    /// Writes out what a `pcap:` device has buffered. Dropping the port does too, but cannot report a failure.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.queue.flush().map_err(Error::new)
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        let _ = self.queue.flush();
        self.with_context(|queue, context| queue.close(context));
    }
}

impl fmt::Debug for Port {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Port").field("is_up", &self.queue.is_up()).finish_non_exhaustive()
    }
}
