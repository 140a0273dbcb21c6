//! The library's public items. Programs reach them through the `penstock` crate.

mod error;

pub use error::Error;
pub use penstock_dataplane::plugin::Flow;
