use serde::{Deserialize, Serialize};

use crate::Limit;

/// One trial. Counts are over all directions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Trial {
    /// When it ended, in seconds since 1970.
    pub ended: Option<f64>,
    /// Frames a second; `None` if the device was offered all that it would take.
    pub load: Option<f64>,
    /// Seconds.
    pub duration: f64,
    pub sent: u64,
    /// Due, but not sent.
    pub unsent: u64,
    /// For the compute reference its iterations, for iperf3 bytes, and for wrk requests.
    pub received: u64,
    pub duplicate: u64,
    pub reordered: u64,
    pub late: u64,
    pub foreign: u64,
    /// The mean one-way latency, if frames were timed.
    pub latency_ns: Option<u64>,
    /// `None` if the whole load went through.
    pub limited_by: Option<Limit>,
}

impl Trial {
    /// Millions of frames received a second.
    pub fn mpps(&self) -> f64 {
        self.received as f64 / self.duration.max(1e-9) / 1e6
    }

    /// The share of the frames due that did not come back, from 0 to 1.
    pub fn loss_ratio(&self) -> f64 {
        let due = self.sent.saturating_add(self.unsent);
        due.saturating_sub(self.received) as f64 / due.max(1) as f64
    }
}
