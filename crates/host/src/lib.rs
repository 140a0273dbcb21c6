//! The machine: its CPUs, their counters and their frequency.

#![forbid(unsafe_code)]

mod affinity;
pub mod counters;
mod cpu_list;
mod environment;
mod files;
pub mod folders;
mod frequency;
mod topology;

pub use affinity::{allowed_cpus, confine_thread, current_cpu, move_threads};
pub use cpu_list::{BadCpuList, CpuList};
pub use environment::{environment, environment_under};
pub use frequency::Frequency;
pub use topology::Topology;
