//! Sleeping when there is no traffic.

use std::{
    io,
    os::fd::AsFd,
    sync::atomic::{
        AtomicBool, AtomicUsize,
        Ordering::{Relaxed, SeqCst},
        fence,
    },
    time::Duration,
};

use penstock_ports::Sleep;
use penstock_runtime::{Doorbell, wait_readable};

use super::{Ports, Queue};
use crate::graph::Inlets;

/// Shorter gaps between packets are polled through, as waking takes about as long.
const POLL_ON: Duration = Duration::from_micros(100);
/// Some peers never interrupt, and link changes do not either.
const LONGEST_SLEEP: Duration = Duration::from_millis(10);

/// Sleeps until one queue has more, or it is time to look for orders.
pub fn await_queue(queue: &mut Queue) {
    match queue.port.sleep() {
        Sleep::Busy => {}
        Sleep::Until(descriptor) => _ = wait_readable(&[descriptor], Some(LONGEST_SLEEP)),
        Sleep::Silent => std::thread::sleep(LONGEST_SLEEP),
    }
    queue.port.wake();
}

/// How a worker is woken for packets that another has handed over, or for orders.
pub struct Alarm {
    /// Those that were sent, or are about to be, and have yet to be taken.
    pub(super) orders: AtomicUsize,
    is_asleep: AtomicBool,
    bell: Doorbell,
}

impl Alarm {
    pub fn new() -> io::Result<Self> {
        Ok(Self { orders: AtomicUsize::new(0), is_asleep: AtomicBool::new(false), bell: Doorbell::new()? })
    }

    #[inline(always)]
    pub(super) fn has_orders(&self) -> bool {
        self.orders.load(Relaxed) > 0
    }

    /// Call it after handing over.
    pub(super) fn wake(&self) {
        fence(SeqCst);
        if self.is_asleep.load(SeqCst) && self.is_asleep.swap(false, SeqCst) {
            self.bell.ring();
        }
    }

    /// Sleeps for at most `longest`, which is no more than the worker has been idle. A peer that misses
    /// the request for interrupts, as memif allows, then delays a packet only briefly.
    pub(super) fn doze(&self, ports: &mut Ports, inlets: &Inlets, longest: Duration) {
        if longest < POLL_ON {
            return std::hint::spin_loop();
        }
        self.is_asleep.store(true, SeqCst);
        fence(SeqCst);
        let mut is_busy = ports.has_handoffs() || inlets.has_packets() || self.has_orders();
        let mut descriptors = vec![self.bell.as_fd()];
        for queue in &mut ports.queues {
            match queue.port.sleep() {
                Sleep::Busy => is_busy = true,
                Sleep::Until(descriptor) => descriptors.push(descriptor),
                Sleep::Silent => {}
            }
        }
        if !is_busy && wait_readable(&descriptors, Some(longest.min(LONGEST_SLEEP))) == Some(0) {
            self.bell.clear();
        }
        self.is_asleep.store(false, SeqCst);
        ports.queues.iter_mut().for_each(|queue| queue.port.wake());
    }
}
