//! Throughput searches over an abstract trial. They know nothing of packets, clocks or files.

#![forbid(unsafe_code)]

pub mod plr;
pub mod mlr;
mod trial;

pub use trial::{Counts, Error, Loads, Measurer, Trial};
