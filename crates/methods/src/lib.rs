//! Throughput searches over an abstract trial. They know nothing of packets, clocks or files.

#![forbid(unsafe_code)]

pub mod binary;
pub mod mlr;
pub mod mrr;
pub mod plr;
mod trial;

pub use trial::{Counts, Error, Loads, Measurer, Trial};
