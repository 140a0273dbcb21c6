//! Stages from other crates.

mod flow;

pub use flow::Flow;
