use std::collections::BTreeMap;

use penstock_runtime::memory::Pages;
use serde::{Deserialize, Serialize};

/// A data plane's counters since it started. Bytes leave out the FCS.
///
/// Once it has stopped, received + created = sent + consumed + dropped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    /// By name.
    pub ports: BTreeMap<String, PortStats>,
    /// By reason. One that has not occurred is left out.
    pub drops: BTreeMap<String, u64>,
    /// Packets that it made: flooded copies, fragments and ICMP messages.
    pub created: u64,
    /// Packets that ended here as they should: echo requests, fragments taken for reassembly, and
    /// those replaced by fragments.
    pub consumed: u64,
    /// In the order of their CPUs.
    pub workers: Vec<WorkerStats>,
    /// The rate at which `cycles` tick.
    pub cycles_per_second: f64,
    /// The pages under the packet buffers.
    pub pages: Pages,
}

/// One port's counters, over all its queues.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct PortStats {
    pub rx_packets: u64,
    pub rx_bytes: u64,
    pub tx_packets: u64,
    pub tx_bytes: u64,
    /// Whether it has a link.
    pub up: bool,
}

/// One worker's counters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerStats {
    /// Where it runs.
    pub cpu: usize,
    /// In the order that packets pass them.
    pub stages: Vec<StageStats>,
}

/// The cost of one stage on one worker. Polls that find nothing are not counted, so the sum of a
/// worker's `cycles` is the time that it was busy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct StageStats {
    pub name: String,
    pub batches: u64,
    pub packets: u64,
    /// Ticks of the time-stamp counter.
    pub cycles: u64,
}
