//! The processor's own counts of what a busy thread did.

mod core;
mod figures;
mod group;
mod plan;
mod pmu;
mod processor;
#[cfg(test)]
mod tests;
mod threads;
mod top_down;
mod uncore;

pub use self::core::CoreCounters;
pub use figures::{Bandwidth, CoreFigures, TopDown};
pub use threads::{CpuTime, pinned_threads};
pub use uncore::UncoreCounters;
