//! One side's port: what waits to leave by it, and the sorting of what arrives.

mod arp;
mod next_hop;

use arp::Message;
use penstock_packet::{Mac, be16, ethernet::ether_type};
use penstock_ports::{Incoming, Outgoing, Port, PortError};
use penstock_runtime::{BATCH, BUFFER_LEN, Context, cpu::Isa};
use penstock_traffic::offer;

use crate::{
    Ignored,
    frame::{self, Body, Path, Unread},
    hosts::Hosts,
};

/// The most frames that wait for a queue which takes none. Later ones are lost.
const MOST_WAITING: usize = 1 << 15;

/// The frames that wait for each queue that the device reads.
pub struct Outbox(Vec<Vec<Outgoing>>);

impl Outbox {
    /// An empty frame to fill in. Those of one `mark` go by one queue, and so keep their order.
    #[inline(always)]
    pub fn add(&mut self, mark: u32) -> &mut Outgoing {
        let queue = (u64::from(mark) * self.0.len() as u64) >> 32;
        self.0[queue as usize].push_mut(Outgoing::EMPTY)
    }
}

pub struct Link<'a> {
    number: usize,
    queues: &'a mut [Box<dyn Port>],
    hosts: Hosts,
    /// Whether the far side is ours too.
    is_paired: bool,
    pub outbox: Outbox,
    /// The last to speak ARP from the address that is sought.
    sought: (u32, Option<Mac>),
    /// By queue: the slots and frames read since it was last found empty.
    piles: Vec<(usize, u64)>,
    /// The frames found a ringful at a time, when the device may have had no room for more.
    pub piled_up: u64,
    pub sent: u64,
    pub ignored: Ignored,
}

impl<'a> Link<'a> {
    pub fn new(number: usize, queues: &'a mut [Box<dyn Port>], hosts: Hosts, is_paired: bool) -> Self {
        let read = queues.iter().take_while(|queue| queue.is_up()).count().max(1);
        Self {
            number,
            hosts,
            is_paired,
            outbox: Outbox(vec![Vec::new(); read]),
            sought: (0, None),
            piles: vec![(0, 0); queues.len()],
            queues,
            piled_up: 0,
            sent: 0,
            ignored: Ignored::default(),
        }
    }

    pub fn is_up(&self) -> bool {
        self.queues[0].is_up()
    }

    /// Whether frames wait for room.
    pub fn is_blocked(&self) -> bool {
        self.outbox.0.iter().any(|frames| !frames.is_empty())
    }

    /// Reads a batch from each queue, and shows `take` the packets for this side's hosts. Says how
    /// many the fullest queue had.
    #[inline(always)]
    pub fn receive(
        &mut self,
        context: &mut Context,
        mut take: impl FnMut(&Path, &Body, &mut Outbox, &mut Ignored),
    ) -> usize {
        let Self { hosts, is_paired, outbox, sought, ignored, .. } = self;
        let (mac, mut most) = (hosts.mac.into(), 0);
        for (queue, (slots, pile)) in self.queues.iter_mut().zip(&mut self.piles) {
            let count = queue.receive_heads(context, BATCH, &mut |frames| {
                Isa::best().run(
                    #[inline(always)]
                    |_| {
                        for frame in frames {
                            *slots += (frame.len as usize).div_ceil(BUFFER_LEN);
                            match frame::read(frame, mac, *is_paired) {
                                Ok((path, body)) => take(&path, &body, outbox, ignored),
                                Err(Unread::Damaged) => ignored.damaged += 1,
                                Err(Unread::Foreign) => other(frame, *hosts, sought, outbox, ignored),
                            }
                        }
                    },
                )
            });
            *pile += count as u64;
            // A ring with less room than the longest frame takes is full too.
            if count > 0 && queue.rings().is_some_and(|rings| *slots + 5 > rings.receive) {
                self.piled_up += std::mem::take(pile);
            }
            if count < BATCH {
                (*slots, *pile) = (0, 0);
            }
            most = most.max(count);
        }
        most
    }

    /// Sends as many of the waiting frames as there is room for.
    pub fn flush(&mut self, context: &mut Context, longest: usize) -> Result<(), PortError> {
        for (queue, frames) in self.queues.iter_mut().zip(&mut self.outbox.0) {
            let mut gone = 0;
            for batch in frames.chunks(BATCH) {
                // A port learns of its link only when it is offered something.
                let fitting = &batch[..batch.len().min(queue.room()).max(1)];
                let taken =
                    offer(self.number, longest, context, |context| queue.send_heads(context, fitting))?;
                gone += taken;
                if taken < batch.len() {
                    break;
                }
            }
            let is_ip = |frame: &Outgoing| be16(&frame.bytes, 12) == ether_type::IPV4;
            self.sent += frames.drain(..gone).filter(is_ip).count() as u64;
            frames.truncate(MOST_WAITING);
        }
        Ok(())
    }

    /// Writes out what the port has buffered.
    pub fn finish(&mut self) -> Result<(), PortError> {
        self.queues.iter_mut().try_for_each(|queue| queue.flush())
    }
}

#[cold]
fn other(
    frame: &Incoming,
    hosts: Hosts,
    sought: &mut (u32, Option<Mac>),
    outbox: &mut Outbox,
    ignored: &mut Ignored,
) {
    let Some(message) = Message::read(frame.known()) else {
        return ignored.foreign += 1;
    };
    if message.sender.1 == sought.0 {
        sought.1 = Some(message.sender.0);
    }
    if let Some(reply) = message.reply(hosts) {
        *outbox.add(0) = reply;
    }
}
