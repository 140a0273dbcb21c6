//! The machine's CPUs and memory nodes.

#![forbid(unsafe_code)]

mod affinity;
pub mod counters;
mod cpu_list;
mod topology;

pub use affinity::{allowed_cpus, confine_thread, current_cpu};
pub use cpu_list::{BadCpuList, CpuList};
pub use topology::Topology;
