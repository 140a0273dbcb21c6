//! A pair of rings as a [`Port`], across however many connections it sees.

use std::{
    os::fd::AsFd,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{Ordering::SeqCst, fence},
    },
};

use penstock_runtime::{Batch, Context, Doorbell, DropReason, cpu::Isa};

use super::{Fault, receive::Receiver, ring::Ring, send::Sender};
use crate::{Port, Rings, Sent, Sleep};

/// The place in a pair of the ring that we send on, which the driver calls its receive queue.
pub const SEND: usize = 0;
const RECEIVE: usize = 1;

/// Read from memory that the peer took away meanwhile.
const REGION_LOST: DropReason = DropReason("vhost-region-lost");
/// Sent on a ring that the front end has disabled.
const DISABLED: DropReason = DropReason("vhost-ring-disabled");

/// How a worker has a connection ended.
pub struct Alarm {
    pub fault: OnceLock<Fault>,
    pub bell: Doorbell,
}

impl Alarm {
    #[cold]
    pub fn raise(&self, fault: Fault) {
        self.fault.get_or_init(|| fault);
        self.bell.ring();
    }
}

/// Those of a queue's rings that are started.
#[derive(Default)]
pub struct Pair {
    pub rings: [Option<Ring>; 2],
    /// The driver may have missed an interrupt while a ring or its descriptor changed hands.
    pub is_new: bool,
}

/// Aligned so that no two workers' locks share a cache line.
#[derive(Default)]
#[repr(align(128))]
pub struct SharedPair(pub Mutex<Pair>);

impl SharedPair {
    #[inline(always)]
    fn lock(&self) -> MutexGuard<'_, Pair> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pair {
    fn sender(&self) -> Option<&Ring> {
        self.rings[SEND].as_ref().filter(|ring| ring.is_enabled)
    }

    /// Runs `work` on a ring, if it is started. Then tells the driver of any buffers that were used,
    /// or has the connection ended. Says whether the memory is still real.
    #[inline(always)]
    fn work_on(&mut self, which: usize, work: impl FnOnce(&mut Ring) -> Result<(), Fault>) -> bool {
        if std::mem::take(&mut self.is_new) {
            self.rings.iter().flatten().for_each(Ring::notify);
        }
        let Some(ring) = &mut self.rings[which] else { return true };
        let shown_before = ring.shown;
        let outcome = work(ring);
        if ring.shown != shown_before {
            ring.notify();
        }
        let memory = ring.memory.check();
        if let Err(fault) = memory.and(outcome) {
            ring.alarm.raise(fault);
            *self = Self::default();
        }
        memory.is_ok()
    }
}

pub struct Queue {
    pair: Arc<SharedPair>,
    receiver: Receiver,
    sender: Sender,
    /// Keeps open what a sleeping thread waits on.
    kick: Option<Arc<Doorbell>>,
    isa: Isa,
}

impl Queue {
    pub fn new(pair: Arc<SharedPair>) -> Self {
        Self { pair, receiver: Receiver::default(), sender: Sender::default(), kick: None, isa: Isa::best() }
    }
}

impl Port for Queue {
    fn receive(&mut self, context: &mut Context, batch: &mut Batch, limit: usize) {
        let (earlier, mut is_enabled) = (batch.len(), true);
        let is_real = self.pair.lock().work_on(RECEIVE, |ring| {
            is_enabled = ring.is_enabled;
            self.isa.run(
                #[inline(always)]
                |_| self.receiver.receive(ring, context, batch, limit),
            )
        });
        if !(is_real && is_enabled) {
            context.drop_all(&mut batch.split_off(earlier), if is_real { DISABLED } else { REGION_LOST });
        }
    }

    fn send(&mut self, context: &mut Context, batch: &mut Batch) -> Sent {
        let mut sent = Sent::default();
        self.pair.lock().work_on(SEND, |ring| match ring.is_enabled {
            true => self.isa.run(
                #[inline(always)]
                |_| self.sender.send(ring, context, batch, &mut sent),
            ),
            false => Ok(()),
        });
        sent
    }

    fn is_up(&self) -> bool {
        self.pair.lock().sender().is_some()
    }

    fn takes_offloads(&self) -> bool {
        self.pair.lock().sender().is_some_and(|ring| ring.features.takes_offloads())
    }

    fn rings(&self) -> Option<Rings> {
        let size = |ring: &Option<Ring>| ring.as_ref().map_or(0, |ring| ring.layout.size());
        let pair = self.pair.lock();
        Some(Rings { receive: size(&pair.rings[RECEIVE]), send: size(&pair.rings[SEND]) })
    }

    fn room(&self) -> usize {
        self.pair.lock().sender().and_then(|ring| ring.waiting().ok()).unwrap_or(0)
    }

    fn sleep(&mut self) -> Sleep<'_> {
        let mut pair = self.pair.lock();
        pair.work_on(RECEIVE, |ring| {
            ring.advance(0, 0);
            Ok(())
        });
        let Some(ring) = &pair.rings[RECEIVE] else { return Sleep::Silent };
        self.kick.clone_from(&ring.kick);
        if let Some(kick) = &self.kick {
            kick.clear();
            ring.layout.ask_for_kicks(true);
        }
        // The driver must see the request before we look for the last time.
        fence(SeqCst);
        match &self.kick {
            _ if ring.waiting() != Ok(0) => Sleep::Busy,
            Some(kick) => Sleep::Until(kick.as_fd()),
            None => Sleep::Silent,
        }
    }

    fn wake(&mut self) {
        self.kick = None;
        if let Some(ring) = &self.pair.lock().rings[RECEIVE] {
            ring.layout.ask_for_kicks(false);
        }
    }
}
