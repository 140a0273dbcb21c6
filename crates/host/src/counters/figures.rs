//! What counts come to. These are stored with results: a field may be added, but not renamed.

use serde::{Deserialize, Serialize};

/// One worker's figures. What the machine cannot count is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct CoreFigures {
    /// The core's own cycles, which follow its frequency.
    pub core_cycles_per_packet: Option<f64>,
    pub instructions_per_packet: Option<f64>,
    /// Instructions per core cycle.
    pub ipc: Option<f64>,
    pub l1d_misses_per_packet: Option<f64>,
    pub llc_misses_per_packet: Option<f64>,
    pub branch_misses_per_packet: Option<f64>,
    /// The core's mean frequency while the thread ran.
    pub ghz: Option<f64>,
    pub top_down: Option<TopDown>,
}

/// Level 1 of the top-down analysis: shares of the pipeline's slots, which add up to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct TopDown {
    pub retiring: f64,
    pub bad_speculation: f64,
    pub frontend_bound: f64,
    pub backend_bound: f64,
    /// Slots that went to the sibling thread, which only AMD counts apart.
    pub smt_contention: Option<f64>,
}

/// Bytes a second over the whole machine. What it cannot count is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Bandwidth {
    pub memory: Option<f64>,
    pub pcie: Option<f64>,
    pub inter_socket: Option<f64>,
}
