//! The stage graph and the forwarding features.

#![forbid(unsafe_code)]

mod bridge;
mod engine;
mod features;
mod graph;
mod meters;
mod offload;
mod router;
mod settings;
mod stage;
mod stats;
#[cfg(test)]
mod testing;
mod worker;

pub use bridge::settings::BridgeSettings;
pub use engine::{Dataplane, Handle};
/// Why a data plane did not start, or ended early.
pub use penstock_ports::PortError as Error;
pub use router::settings::{Hop, Neighbor, Route, RoutingSettings, Target};
pub use settings::{Idle, PatchSettings, PortIndex, PortSettings, Settings};
pub use stats::{PortStats, StageStats, Stats, WorkerStats};
