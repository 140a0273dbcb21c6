//! The counters that a worker writes and any thread reads.

use std::sync::Arc;

use penstock_runtime::{Counter, DropCounts, cycles};

use crate::{PortIndex, StageStats};

/// One stage's work on one worker. Aligned so that no two workers write one cache line.
#[derive(Default)]
#[repr(align(64))]
pub struct Meter {
    batches: Counter,
    packets: Counter,
    cycles: Counter,
}

impl Meter {
    /// Records a batch that began at the cycle count `since`, which moves on to now.
    #[inline(always)]
    pub fn record(&self, packets: usize, since: &mut u64) {
        let now = cycles();
        self.cycles.add(now.saturating_sub(std::mem::replace(since, now)));
        self.batches.add(1);
        self.packets.add(packets as u64);
    }

    pub fn read(&self, name: &str) -> StageStats {
        let (batches, packets, cycles) = (self.batches.get(), self.packets.get(), self.cycles.get());
        StageStats { name: name.into(), batches, packets, cycles }
    }
}

/// What one worker has done with one port.
#[derive(Default)]
pub struct PortMeters {
    pub receive: Meter,
    pub send: Meter,
    pub rx_packets: Counter,
    pub rx_bytes: Counter,
    pub tx_packets: Counter,
    pub tx_bytes: Counter,
    /// 1 while the port's first queue is this worker's and has a link.
    pub is_up: Counter,
}

/// The packets that came from no port, and those that left by none without being dropped.
#[derive(Default)]
#[repr(align(64))]
pub struct Balance {
    pub created: Counter,
    pub consumed: Counter,
}

/// All of one worker's counters.
pub struct WorkerMeters {
    pub cpu: usize,
    /// The ports of which it polls a queue.
    pub polled: Vec<PortIndex>,
    pub ports: Arc<[PortMeters]>,
    /// In the order that packets pass them.
    pub stages: Vec<(String, Arc<Meter>)>,
    pub balance: Arc<Balance>,
    pub drops: Arc<DropCounts>,
}
