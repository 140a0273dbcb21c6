//! Benchmark workloads, and the means to measure a data plane on them.
//!
//! The data plane is always another process, reached only through its ports and control socket.

#![forbid(unsafe_code)]

mod device;
mod mrr;
mod placement;
mod site;
mod spread;
mod tether;
mod workloads;

pub use device::Launcher;
pub use mrr::{Bench, Failure, Measurement};
pub use placement::{Placement, Sharing};
pub use spread::Spread;
pub use tether::exec_tethered;
pub use workloads::{Setup, WORKLOADS, Workload};
