//! A secondary's queue as a [`Port`].

use std::{
    os::fd::AsFd,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use penstock_runtime::{Batch, Context, Doorbell, Pool};

use super::{
    Fault,
    lane::{Custody, Lane, SPARES},
};
use crate::{Port, Rings, Sent, Sleep};

/// What all of a secondary's queues share.
pub struct Link {
    pub pool: Arc<Pool>,
    /// By queue.
    pub bells: Vec<Doorbell>,
    /// What the primary sent before may still be read.
    pub is_down: AtomicBool,
    /// Set if this end ended the link, after which the primary counts what is unread as lost.
    pub has_left: AtomicBool,
}

/// A primary owns the memory, so a record of what it has could protect nothing.
struct Trusted;

impl Custody for Trusted {
    #[inline(always)]
    fn give(&self, _: u32) {}

    #[inline(always)]
    fn take(&self, _: u32) -> Result<(), Fault> {
        Ok(())
    }
}

pub struct Queue {
    pub(super) lane: Lane,
    link: Arc<Link>,
    index: usize,
    /// Free buffers on their way into the pool, and out of it.
    coming: Vec<u32>,
    going: Vec<u32>,
}

impl Queue {
    pub fn new(lane: Lane, link: Arc<Link>, index: usize) -> Self {
        let mut queue = Self { lane, link, index, coming: Vec::new(), going: Vec::new() };
        let outcome = queue.trade();
        queue.settle(outcome);
        queue
    }

    /// Keeps the pool's free buffers between one and two rings' worth.
    #[inline]
    fn trade(&mut self) -> Result<(), Fault> {
        let (pool, spare) = (&self.link.pool, self.link.pool.spare());
        if spare < SPARES {
            self.lane.take_spares(pool, &Trusted, &mut self.coming)?;
            if !self.coming.is_empty() {
                // SAFETY: the primary has lent them.
                unsafe { pool.take_in(&mut self.coming) };
            }
        } else if spare > 2 * SPARES {
            pool.give_out(&mut self.going, self.lane.spares_out.room()?.min(spare - SPARES));
            if !self.going.is_empty() {
                self.lane.give_spares(&Trusted, &self.going);
                self.going.clear();
            }
        }
        Ok(())
    }

    fn has_trade(&self) -> bool {
        let spare = self.link.pool.spare();
        (spare < SPARES && self.lane.spares_in.waiting() != Ok(0))
            || (spare > 2 * SPARES && self.lane.spares_out.room() != Ok(0))
    }

    #[inline]
    fn settle(&self, outcome: Result<(), Fault>) {
        if let Err(fault) = outcome {
            tracing::warn!("the link to the primary is down: {fault}");
            self.link.has_left.store(true, SeqCst);
            self.link.is_down.store(true, SeqCst);
        }
    }
}

impl Port for Queue {
    fn receive(&mut self, _: &mut Context, batch: &mut Batch, limit: usize) {
        if !self.link.has_left.load(SeqCst) {
            // SAFETY: the primary gives up what it sends, until the pool's lease ends.
            let (_, outcome) = unsafe { self.lane.receive(&self.link.pool, &Trusted, batch, limit) };
            let outcome = outcome.and_then(|()| self.trade());
            self.settle(outcome);
        }
    }

    fn send(&mut self, _: &mut Context, batch: &mut Batch) -> Sent {
        if !self.is_up() {
            return Sent::default();
        }
        let room = self.trade().and_then(|()| self.lane.fitting(batch));
        self.settle(room.map(drop));
        self.lane.send(&self.link.pool, &Trusted, batch, room.unwrap_or(0)).0
    }

    fn is_up(&self) -> bool {
        !self.link.is_down.load(SeqCst)
    }

    fn rings(&self) -> Option<Rings> {
        Some(if self.is_up() { self.lane.rings() } else { Rings::default() })
    }

    fn room(&self) -> usize {
        if self.is_up() { self.lane.packets_out.room().unwrap_or(0) } else { 0 }
    }

    fn sleep(&mut self) -> Sleep<'_> {
        let bell = &self.link.bells[self.index];
        bell.clear();
        if !self.link.has_left.load(SeqCst) && (self.lane.ask_for_bell() || self.has_trade()) {
            Sleep::Busy
        } else if self.is_up() {
            Sleep::Until(bell.as_fd())
        } else {
            Sleep::Silent
        }
    }

    fn wake(&mut self) {
        self.lane.packets_in.set_asleep(false);
    }
}
