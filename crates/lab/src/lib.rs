//! Benchmark workloads, and the means to measure a data plane on them.
//!
//! The data plane is always another process, reached only through its ports and control socket.

#![forbid(unsafe_code)]

mod device;
pub mod devices;
pub mod job;
mod ledger;
mod mrr;
mod placement;
pub mod reference;
mod shell;
mod site;
mod spread;
pub mod suite;
mod workloads;

pub use device::Launcher;
pub use mrr::{Bench, Failure, Measurement};
pub use placement::{Placement, Sharing};
pub use shell::ShellMeasurer;
pub use spread::Spread;
pub use workloads::{ExpectedDrop, Setup, WORKLOADS, Workload};
