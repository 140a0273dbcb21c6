//! The [`Port`] that a thread polls, and what it shares with the rest of its device.

use std::{
    os::fd::OwnedFd,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use penstock_runtime::{Batch, Context, DropReason};

use super::{ffi, lane::Lane, nic::Nic};
use crate::{Port, Rings, Sent, Sleep, seat::Seat};

/// Frames that the device had no descriptor for, and those that it found damaged.
const LOSSES: [DropReason; 2] = [DropReason("nic-overrun"), DropReason("nic-error")];

pub struct Shared {
    nic: Mutex<Option<Nic>>,
    seats: Vec<Arc<Seat<Lane>>>,
    rings: Rings,
    is_up: AtomicBool,
    /// What no queue has counted yet, in the order of `LOSSES`.
    losses: [AtomicU64; 2],
    open_queues: AtomicUsize,
}

impl Shared {
    pub fn new(nic: Nic, seats: Vec<Arc<Seat<Lane>>>) -> Arc<Self> {
        Arc::new(Self {
            rings: nic.rings,
            nic: Mutex::new(Some(nic)),
            open_queues: AtomicUsize::new(seats.len()),
            seats,
            is_up: AtomicBool::new(false),
            losses: Default::default(),
        })
    }

    /// The device, until it is closed.
    pub fn nic(&self) -> MutexGuard<'_, Option<Nic>> {
        self.nic.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn queues(self: &Arc<Self>) -> Vec<Box<dyn Port>> {
        let queue =
            |seat| Queue { shared: Arc::clone(self), seat: Arc::clone(seat), bell: None, is_open: true };
        self.seats.iter().map(|seat| Box::new(queue(seat)) as _).collect()
    }

    /// Brings `status` up to date, and tells the queues what has changed. A driver may take long.
    pub fn look(&self, status: &mut ffi::Status) {
        if let Some(nic) = &*self.nic() {
            let before = *status;
            // SAFETY: the port is running, and the lock keeps other control functions out.
            unsafe { ffi::shim_status(nic.port, status) };
            self.is_up.store(status.is_up, Relaxed);
            self.losses[0].fetch_add(status.missed.saturating_sub(before.missed), Relaxed);
            self.losses[1].fetch_add(status.damaged.saturating_sub(before.damaged), Relaxed);
        }
    }

    /// Closes the device, which is the only way to get back the buffers in its rings.
    pub fn close(&self) {
        let mut nic = self.nic();
        self.is_up.store(false, Relaxed);
        self.seats.iter().for_each(|seat| seat.replace(None));
        *nic = None;
    }
}

struct Queue {
    shared: Arc<Shared>,
    seat: Arc<Seat<Lane>>,
    bell: Option<Arc<OwnedFd>>,
    is_open: bool,
}

impl Port for Queue {
    fn receive(&mut self, context: &mut Context, batch: &mut Batch, limit: usize) {
        for (reason, count) in LOSSES.into_iter().zip(&self.shared.losses) {
            if count.load(Relaxed) > 0 {
                context.drops.add(reason, count.swap(0, Relaxed));
            }
        }
        self.seat.with(|lane| lane.receive(context, batch, limit));
    }

    fn send(&mut self, context: &mut Context, batch: &mut Batch) -> Sent {
        let sent = self.is_up().then(|| self.seat.with(|lane| lane.send(context, batch)));
        sent.flatten().unwrap_or_default()
    }

    fn is_up(&self) -> bool {
        self.shared.is_up.load(Relaxed)
    }

    fn sleep(&mut self) -> Sleep<'_> {
        match self.is_up().then(|| self.seat.with(Lane::arm)).flatten() {
            Some(true) => Sleep::Busy,
            Some(false) => self.seat.sleep(&mut self.bell),
            None => Sleep::Silent,
        }
    }

    fn wake(&mut self) {
        self.bell = None;
        self.seat.with(Lane::disarm);
    }

    fn close(&mut self, _: &mut Context) {
        if std::mem::take(&mut self.is_open) && self.shared.open_queues.fetch_sub(1, Relaxed) == 1 {
            self.shared.close();
        }
    }

    fn rings(&self) -> Option<Rings> {
        Some(self.shared.rings)
    }
}
