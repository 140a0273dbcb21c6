//! The lab: suites, workloads and devices under test, and the means to run one on another.
//!
//! A data plane is always another process, reached only through its ports and control socket.

#![forbid(unsafe_code)]

mod cabling;
pub mod devices;
pub mod job;
mod reference;
mod run;
mod shell;
mod site;
pub mod suite;
mod tasks;
mod workloads;

pub use cabling::Cabling;
pub use run::{Bench, Contest, Cpus, Event, Sharing, restore_frequencies};
pub use shell::ShellMeasurer;
pub use workloads::{WORKLOADS, Workload};

/// The name of the compute reference, as a workload and as a method.
pub const COMPUTE: &str = "compute";
